"""No module touches another's private names, and each .pxi file names what it uses.

import-linter, in `make lint`, checks the order of imports.
"""

import ast
import re
from pathlib import Path

import pytest

import widestep

PACKAGE = Path(widestep.__file__).parent
CEXT = Path(__file__).parents[1] / "cext"
# These private names belong to Gymnasium's classes, to Ray, to Numba and to named tuples.
FOREIGN = {"_definitions", "_getvalue", "_np_random", "_np_random_seed", "_shape", "_private", "_fields", "_replace"}
FOREIGN |= {"_asdict", "_make", "_code", "_exit"}  # The last is that of `os`.
FOREIGN |= {"_con", "_get_callee_args", "_replace_args_with", "_replace_freevars", "_replace_returns", "_the_max_label"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def trespasses(source):
    nodes = list(ast.walk(ast.parse(source)))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute) and is_private(node.attr)]
    on_self = [node for node in attributes if isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")]
    own = {node.attr for node in on_self if isinstance(node.ctx, ast.Store)}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    found = [node.attr for node in attributes if node not in on_self and node.attr not in own | FOREIGN]
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("widestep."):
            folder = PACKAGE.joinpath(*node.module.split(".")[1:])
            found += [one.name for one in node.names if is_private(one.name) and not folder.is_dir()]
    return found


@pytest.mark.parametrize("path", sorted(PACKAGE.rglob("*.py")), ids=lambda path: str(path.relative_to(PACKAGE)))
def test_privates_stay_in_their_module(path):
    assert trespasses(path.read_text(encoding="utf-8")) == []


def test_a_trespass_is_found():
    source = "from widestep._env.batch import _MODES\ndef count(envs): return envs._batch.count"
    assert trespasses(source) == ["_batch", "_MODES"]


def without_prose(path):
    return re.sub(r'""".*?"""|#[^\n]*|"[^"\n]*"', "", path.read_text(encoding="utf-8"), flags=re.DOTALL)


def functions_and_types(path):
    """Return the names of the functions, structs and fused types that a Cython file defines."""
    pattern = r"^(?:cdef struct|ctypedef fused) (\w+)|^cdef (?!extern)[^\n(=]*?(\w+)\("
    return {first or second for first, second in re.findall(pattern, without_prose(path), re.MULTILINE)}


def includes():
    """Yield each included file, with the other files that make up its module."""
    for module in sorted(CEXT.glob("*/*.pyx")):
        parts = [CEXT / name for name in re.findall(r'^include "(.+)"', module.read_text(), re.MULTILINE)]
        for part in parts:
            yield pytest.param(part, {module, *parts} - {part}, id=part.name)


@pytest.mark.parametrize(("path", "others"), list(includes()))
def test_an_included_file_names_what_it_takes_from_the_others(path, others):
    header = path.read_text(encoding="utf-8").partition("\n\n")[0].replace("\n#     ", " ")
    listed = {file: set(names.split(", ")) for file, names in re.findall(r"^# Uses (\S+): (.+)", header, re.MULTILINE)}
    used = set(re.findall(r"(?<![\w.])\w+", without_prose(path)))
    for other in others:
        assert used & functions_and_types(other) <= listed.get(other.name, set()) <= used, other.name
