"""Says why a function does not compile: the cause, what to write instead, and the user's line.

Numba's message nests the account of each call within its caller's, so the first of the user's lines in it is the
innermost, and the cause is the last one given before that line, or else the first.
"""

import re
import traceback
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from widestep._base.errors import suggestion
from widestep._user.api.plain import out_dtype
from widestep._user.api.references import place
from widestep._user.api.rng import METHODS
from widestep._user.api.state import record_dtype
from widestep._user.api.task import Task
from widestep._user.dialect.code import Refusal
from widestep._user.dialect.words import split_types, words_for

_LOOP = "write it with loops, or with simpler NumPy calls"
_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "neg": "-",
    "and_": "&", "or_": "|", "xor": "^", "invert": "~", "lshift": "<<", "rshift": ">>", "contains": "in",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=",
}  # fmt: skip
_READ_ONLY = (
    "this array is read-only: tables, global arrays and the action always are, and so is s outside reset and step; "
    "keep what changes in the state, or change a copy"
)
_FIXED = {
    r"Can't unify return type": (
        "it returns different things on different paths; every return must give the same number and kinds of values"
    ),
    r"Cannot infer the type of variable|imprecise type": (
        "the type of an empty list or dict cannot be told; use an array of a fixed size, such as np.zeros(n)"
    ),
    r"NumPyRandomGeneratorType": "it has a generator of its own; draw from the argument rng",
    r"lowering Params\(|setattr: \(Params\(": "p is read-only; keep what changes in the state",
    r"IMPORT_NAME": "it has an import; move that to the top of the file",
    r"STORE_GLOBAL|STORE_DEREF|nonlocal": "it assigns to an outer variable; keep what changes in the state",
    r"yield in a closure": "it has a generator expression; use a list in brackets, or a loop",
    r"format spec in f-strings": "an f-string has a format; pass the values themselves, as in print('x', x)",
    r"[Uu]nsupported opcode|context manager|DICT_MERGE|CALL_FUNCTION_EX": (
        "this Python construct is not supported; write it with plain assignments, calls and loops"
    ),
    r"failed to unpack|wrong tuple length": "the number of names on the left is not the number of values on the right",
}


def fault_of_ours(error: Exception) -> Exception | None:
    """The error, if our own passes met a Numba that lacks something."""
    frames = traceback.extract_tb(error.__traceback__)
    is_ours = bool(frames) and Path(frames[-1].filename).parent == Path(__file__).parent
    return error if is_ours and isinstance(error, AttributeError | ImportError) else None


def explain(task: Task, error: Exception, files: Collection[str]) -> str:
    if isinstance(error, Refusal):
        return str(error)
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    names = {Path(file).name: file for file in files}
    for found in re.finditer(r'File "(.+?)", line (\d+)|(?:at|Raised from) (\S+?)(?: \(|:)(\d+)', text):
        if (name := Path(found[1] or found[3]).name) in names:
            where = place(names[name], int(found[2] or found[4]))
            return _cause(task, text[: found.start()] if _is_told(text[: found.start()]) else text, where) + where
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    locations: list[Any] = [getattr(error, "loc", None)]
    locations += [frame.f_locals.get("loc") or getattr(frame.f_locals.get("self"), "loc", None) for frame in frames]
    known = [loc for loc in locations if getattr(loc, "filename", None) in files]
    where = place(known[-1].filename, known[-1].line) if known else ""
    return _cause(task, text, where) + where


def _is_told(text: str) -> bool:
    return bool(re.sub(r"Failed in nopython mode pipeline.*|\s", "", text))


def _cause(task: Task, text: str, where: str) -> str:
    for pattern, words in _FIXED.items():
        if re.search(pattern, text):
            return words
    if found := re.search(r"Cannot resolve setattr: \((.*)\)\.(\w+) =", text):
        return _unknown_attribute(task, found[2], found[1])
    if found := re.search(r"No implementation of function Function\((.*)\) found.*\s+>>> (\w+)\((.*)\)\s*\n", text):
        return _bad_call(task, found[2], split_types(found[3]), text)
    if found := re.search(r"Unknown attribute '(\w+)' of type (.*)", text):
        return _unknown_attribute(task, found[1], found[2])
    if found := re.search(r"Cannot unify (.*) and (.*) for '(.*?)(\.\d+)?'", text):
        name = "a value" if found[3].startswith("$") else found[3]
        return f"{name} is {words_for(found[1])} on one path and {words_for(found[2])} on another; keep to one type"
    if found := re.search(r"unsupported NumPy function 'numpy\.(\S+?)'", text):
        return f"np.{found[1]} is not available in compiled code; {_LOOP}"
    if found := re.search(r"name '(\w+)' is not defined|undefined variable '?(\w+)", text):
        return f"{found[1] or found[2]} is not defined"
    if found := re.search(r"Untyped global name '(\w+)'.*?(?:<class '([\w.]+)'>)?$", text, re.MULTILINE):
        return _bad_global(found[1], found[2] or "")
    if found := re.search(r"Invalid use of BoundFunction\((?:\(.*'(\w+)'\)|\w+\.(\w+)) for (.*?)\) with", text):
        return _bad_method(found[1] or found[2], found[3])
    if found := re.search(r"callee type: BoundFunction\((?:\(.*'(\w+)'\)|\w+\.(\w+)) for (.*)\)", text):
        return _bad_method(found[1] or found[2], found[3])
    if found := re.search(r"Invalid use of getiter with parameters \((.*)\)", text):
        hint = "its items must be of one type" if "Tuple" in found[1] else "loop over a range or an array"
        return f"{words_for(found[1])} cannot be looped over; {hint}"
    if found := re.search(
        r"(missing a required argument|too many positional arguments|unexpected keyword)[^\"\n]*", text
    ):
        return f"a call does not match its function: {found[0]}"
    if found := re.search(r"Invalid use of (.*) with parameters \((.*)\)", text):
        return f"{words_for(found[1])} cannot be called with {_listed(split_types(found[2]))}"
    if found := re.search(r"\brng\.(\w+)\(", where):
        return _bad_method(found[1], "rng")
    if re.search(r"[-+*/%&|^]=", where):
        return "in place, an array cannot take a result of a wider kind, as ints cannot floats; nor may it be read-only"
    return f"this is not supported in compiled code; {_LOOP}" if where else text.strip() or "it is not supported"


def _listed(kinds: list[str]) -> str:
    named = [re.sub(r"^(\w+=)?(.*)", lambda found: (found[1] or "") + words_for(found[2]), kind) for kind in kinds]
    return " and ".join(named) or "no arguments"


def _fields_of(task: Any, label: str) -> Any:
    root, *path = label.split(".")
    dtype: np.dtype = record_dtype(task.state) if root == "s" else out_dtype(task.observation_space)
    for name in path:
        dtype = dtype[name]
    return dtype.names


def _unknown_attribute(task: Task, name: str, owner: str) -> str:
    if owner.startswith("Params("):
        return f"there is no parameter {name!r}; {suggestion(name, [*task.params, *task.tables])}"
    if owner.strip() == "rng":
        return f"rng has no method {name!r}; {suggestion(name, METHODS)}"
    if record := re.match(r"record<(.*?)>", owner):
        return f"{record[1]} has no field {name!r}; {suggestion(name, _fields_of(task, record[1]))}"
    if module := re.match(r"Module\(<module '([\w.]+)'", owner):
        return f"{module[1]}.{name} is not available in compiled code; {_LOOP}"
    return f"{words_for(owner)} has no attribute {name!r} in compiled code; {_LOOP}"


def _bad_global(name: str, kind: str) -> str:
    if kind.endswith(("dict", "set")):
        return (
            f"{name} is a {kind}, which compiled code cannot read; use a list, a tuple or an array, indexed by an int"
        )
    if kind.endswith(("Generator", "RandomState")):
        return f"{name} is a generator of its own; draw from the argument rng"
    if kind in ("type", "function") or "function" in kind.lower():
        return f"{name} is not available in compiled code; use plain functions of numbers and arrays"
    return f"{name} is of a kind that compiled code cannot read; use numbers, tuples and arrays, or params and tables"


def _bad_method(name: str, owner: str) -> str:
    if owner == "rng":
        return f"rng.{name} cannot take these arguments; they must be numbers or arrays, and a size must be of ints"
    return f"the method {name} of {words_for(owner)} cannot take these arguments in compiled code; {_LOOP}"


def _bad_call(task: Task, name: str, kinds: list[str], text: str) -> str:
    if name.endswith(("getitem", "setitem")):
        return _bad_index(task, name.endswith("setitem"), kinds)
    if kinds[:1] == ["rng"] and name in METHODS:
        return f"rng.{name} cannot take {_listed(kinds[1:])}; it has the arguments of NumPy's Generator.{name}"
    name = name.removeprefix("array_")
    symbol = _OPERATORS.get(name) or _OPERATORS.get(name[1:] if name.startswith("i") else "")
    if symbol and any("Tuple(" in kind for kind in kinds):
        return "a tuple, such as the state or a Box action, cannot be used as a number; index it, or use np.array(...)"
    if name == "range" and any(kind.startswith("float") for kind in kinds):
        return "range needs ints, and got a float, as every parameter is; write int(...)"
    has_float = any(kind.startswith("float") for kind in kinds)
    hint = f"if a float is a size, make it an int; or {_LOOP}" if has_float else _LOOP
    return f"{symbol or name} cannot take {_listed(kinds)}" + ("" if symbol else f" in compiled code; {hint}")


def _bad_index(task: Task, is_store: bool, kinds: list[str]) -> str:
    container, index = kinds[:2]
    if container.startswith("record<"):
        name = re.search(r"Literal\[str\]\((.*)\)", index)
        return _unknown_attribute(task, name[1], container) if name else "a field must be named outright, as in s.cash"
    if re.search(r"float\d\d", index):
        return "an index must be an int, but this one is a float; write int(...) around it, or keep it in an int field"
    if is_store and "Tuple(" in container:
        return "a tuple, such as the state or a Box action, cannot be changed; make a new one"
    if is_store and container.startswith("readonly"):
        return _READ_ONLY
    if container.startswith("Tuple("):
        return "a variable can index only a tuple whose items are of one type and length; use an array"
    if not re.search(r"array\(|Tuple\(|list\(|Dict|unicode", container):
        return f"{words_for(container)} cannot be indexed"
    value = f", and given {words_for(kinds[2])}" if is_store else ""
    count = f"{len(split_types(index[6:-1]))} indices" if index.startswith("Tuple(") else words_for(index)
    if uniform := re.fullmatch(r"UniTuple\(.* x (\d+)\)", index):
        count = f"{uniform[1]} indices"
    return f"{words_for(container)} cannot be indexed with {count}{value}"
