"""Every public callable documents its arguments and its result, and the examples in the docstrings run."""

import doctest
import importlib
import inspect
import re

import pytest

import widestep
from widestep.wrappers._base import Wrapper

MODULES = ["widestep", "widestep.spaces", "widestep.wrappers", "widestep.sb3", "widestep.distributed"]
# Users get instances of these classes from a function, or as the members of an enum, and do not call them.
NOT_CALLED = {"Snapshot", "Study", "Stats", "widestep.Curriculum", "widestep.Status"}
# These take the arguments of another callable, and their docstrings point to it.
DOCUMENTED_AT = {
    "Create one with `make_vec`. The constructor takes the same arguments": widestep.make_vec,
    "See `Wrapper.step`": Wrapper.step,
}


def own_members(cls):
    """Yield the public methods and properties that widestep defines for the class."""
    for name in dir(cls):
        owner = next((base for base in cls.__mro__ if name in vars(base)), None)
        if not name.startswith("_") and owner and owner.__module__.startswith("widestep"):
            member = inspect.getattr_static(cls, name)
            member = getattr(member, "__func__", member)
            if inspect.isfunction(member) or isinstance(member, property):
                yield name, member


def public_objects():
    returned = {"Snapshot": "_env.snapshot", "Study": "_learn.sweeps.study", "Stats": "_rollouts.stats"}
    found = {name: getattr(importlib.import_module(f"widestep.{home}"), name) for name, home in returned.items()}
    for module in map(importlib.import_module, MODULES):
        found |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    for name, value in found.items():
        if inspect.isclass(value) or inspect.isfunction(value):
            yield pytest.param(value, name not in NOT_CALLED, id=name)
        for member_name, member in own_members(value) if inspect.isclass(value) else ():
            yield pytest.param(member, True, id=f"{name}.{member_name}")


OBJECTS = list(public_objects())


@pytest.mark.parametrize(("value", "users_call_it"), OBJECTS)
def test_arguments_and_results_are_documented(value, users_call_it):
    text = inspect.getdoc(value)
    assert text
    if isinstance(value, property) or not users_call_it:
        return
    value = next((other for pointer, other in DOCUMENTED_AT.items() if pointer in text), value)
    text, signature = inspect.getdoc(value), inspect.signature(value)
    arguments = [name for name in signature.parameters if name not in ("self", "cls") and not name.startswith("_")]
    assert [name for name in arguments if not re.search(rf"^ +\**{name}:", text, re.MULTILINE)] == []
    if inspect.isfunction(value) and signature.return_annotation not in (None, inspect.Signature.empty):
        assert re.search(r"^(Returns|Yields):", text, re.MULTILINE)


@pytest.mark.parametrize(
    "value", [pytest.param(each.values[0], id=each.id) for each in OBJECTS if ">>>" in (each.values[0].__doc__ or "")]
)
def test_the_example_runs(value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(value.__doc__, {}, repr(value), None, None)
    assert doctest.DocTestRunner().run(example).failed == 0
