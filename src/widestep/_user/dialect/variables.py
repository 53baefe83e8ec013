"""Catches two mistakes with local variables that Numba would compile in silence.

Numba reads a variable that has no value yet as zero, where Python raises `UnboundLocalError`. And `out = ...` in place
of `out[:] = ...` is valid code, but leaves the observation at zero.
"""

import dis
from collections.abc import Mapping

from numba import types
from numba.core import ir as numba_ir
from numba.core.analysis import compute_use_defs
from numba.extending import type_callable

from widestep._user.api.references import source_line
from widestep._user.dialect.compile_errors import UnsupportedCode
from widestep._user.dialect.statements import StatementInserter


def require_assigned(is_assigned: bool, name: str) -> None:
    """Stand for a check that raises `UnboundLocalError`. `lowering.py` emits it, as that knows the user's line."""


type_callable(require_assigned)(lambda context: lambda is_assigned, name: types.none)


def guard_unassigned_variables(function: numba_ir.FunctionIR) -> None:
    """Give a flag to each variable that might be read before it has a value. Assignments set it, and reads check it."""
    blocks, entry = function.blocks, function.blocks[min(function.blocks)]
    code = function.func_id.code
    # From Python 3.12 on, a comprehension saves and restores any outer variable with the name of its loop variable.
    # That looks like a read, but is allowed when the variable has no value.
    saved = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_FAST_AND_CLEAR"}
    doubtful = _read_before_assigned(blocks) & ({*code.co_varnames, *code.co_cellvars} - saved)
    flags = {name: entry.scope.redefine("$assigned", entry.loc) for name in sorted(doubtful)}
    for block in blocks.values():
        for statement in list(block.body):
            loc, inserter = statement.loc, StatementInserter(block, statement)
            target = statement.target.name if isinstance(statement, numba_ir.Assign) else None
            source = statement.value if target else statement
            read = [source] if isinstance(source, numba_ir.Var) else getattr(source, "list_vars", list)()
            for name in sorted({variable.name for variable in read} & flags.keys()):
                inserter.insert_call(require_assigned, flags[name], inserter.insert(numba_ir.Const(name, loc)))
            if target in flags:
                block.insert_after(numba_ir.Assign(numba_ir.Const(True, loc), flags[target], loc), statement)
    for flag in flags.values():
        entry.prepend(numba_ir.Assign(numba_ir.Const(False, entry.loc), flag, entry.loc))


def _read_before_assigned(blocks: Mapping[int, numba_ir.Block]) -> set[str]:
    """Return the variables that are read before they are assigned, on some path from the start of the function.

    This is liveness analysis. Each block inherits the needs of its successors, until no set grows any more.
    """
    live, assigned = compute_use_defs(blocks)
    total = -1
    while total != (total := sum(map(len, live.values()))):
        for label in sorted(blocks, reverse=True):
            for successor in blocks[label].terminator.get_targets():
                live[label] |= live[successor] - assigned[label]
    return live[min(blocks)]


def refuse_rebound_output(function: numba_ir.FunctionIR) -> None:
    """Raise `UnsupportedCode` if the function assigns to its argument `out` and never uses it in any other way."""
    statements = [statement for block in function.blocks.values() for statement in block.body]
    stores = [
        each for each in statements if isinstance(each, numba_ir.Assign) and each.target.unversioned_name == "out"
    ]
    mentions = sum(variable.unversioned_name == "out" for each in statements for variable in each.list_vars())
    if "out" in function.arg_names and mentions == len(stores) > 1:  # Receiving the argument counts as one store.
        location = source_line(stores[-1].loc.filename, stores[-1].loc.line)
        raise UnsupportedCode(
            f"this gives the name out to something else, and fills nothing in; write out[:] = ...{location}"
        )
