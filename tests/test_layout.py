"""No module touches another's private names. import-linter, in `make lint`, holds the order of imports."""

import ast
from pathlib import Path

import pytest

import widestep

PACKAGE = Path(widestep.__file__).parent
# Those of Gymnasium's classes, of Ray, of Numba and of named tuples.
FOREIGN = {"_definitions", "_getvalue", "_np_random", "_np_random_seed", "_shape", "_private", "_fields", "_replace"}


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
