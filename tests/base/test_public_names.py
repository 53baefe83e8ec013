"""Tests that public classes and functions go by their public names, and that Python's tools still understand them."""

import dataclasses
import doctest
import inspect
import pickle
import pydoc
import typing

import pytest
from support import run_python

import widestep

PUBLIC = {name: member for name in widestep.__all__ if not inspect.ismodule(member := getattr(widestep, name))}


@pytest.mark.parametrize(
    "package", ["widestep", "widestep.spaces", "widestep.wrappers", "widestep.sb3", "widestep.distributed"]
)
def test_every_public_name_pickles_under_its_public_path(package):
    """This runs in a new process, because forking is unsafe once Ray has been imported."""
    code = """
        import importlib, inspect, pickle, sys

        package = importlib.import_module(sys.argv[1])
        for name in package.__all__:
            if not inspect.ismodule(member := getattr(package, name)):
                pickled = pickle.dumps(member, protocol=0)
                assert pickled.startswith(f"c{package.__name__}\\n{name}\\n".encode()), pickled
                assert pickle.loads(pickled) is member
    """
    run_python(code, package)


def test_instances_and_methods_pickle_without_a_private_path():
    for thing in (widestep.Uniform(0, 1), widestep.Status.TRUNCATED, widestep.VectorEnv.step):
        assert b"widestep._" not in pickle.dumps(thing)
        assert pickle.loads(pickle.dumps(thing)) == thing


@pytest.mark.parametrize("name", PUBLIC)
def test_help_and_type_hints_work(name):
    member = PUBLIC[name]
    assert pydoc.render_doc(member).splitlines()[0].endswith(f"{name} in module widestep")
    if dataclasses.is_dataclass(member):
        typing.get_type_hints(member)  # It looks quoted annotations up in the module that the class names.


def test_the_source_of_functions_and_methods_is_found():
    assert "def make_vec(" in inspect.getsource(widestep.make_vec)
    assert "def from_yaml(" in inspect.getsource(widestep.Curriculum.from_yaml)


def test_dataclasses_and_reprs_are_unchanged():
    assert repr(dataclasses.replace(widestep.Uniform(0, 1), high=2)) == repr(widestep.Uniform(0, 2))
    assert repr(widestep.Status.TRUNCATED) == "<Status.TRUNCATED: 2>"


def test_doctest_finds_the_docstring_of_every_public_name_and_method():
    found = {test.name for test in doctest.DocTestFinder(exclude_empty=False).find(widestep)}
    expected = {f"widestep.{name}" for name in PUBLIC}
    for name, cls in PUBLIC.items():
        for attribute, member in vars(cls).items() if inspect.isclass(cls) else ():
            if not attribute.startswith("_") and (inspect.isroutine(member) or isinstance(member, property)):
                expected.add(f"widestep.{name}.{attribute}")
    assert expected - found == set()
