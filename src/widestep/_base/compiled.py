"""Loads a built-in task's compiled physics, and reads what that says about itself."""

import ctypes
import functools
import importlib
from collections import defaultdict
from collections.abc import Mapping

from widestep._base.backends import load_native

# For each topic, such as "parameters" or "sizes", the names in the order of the C++ struct, each with a number.
Description = Mapping[str, Mapping[str, float]]


@functools.cache
def description_of(family: str, name: str, variant: str = "exact") -> Description:
    """Return what the task's `describe` in cext/tasks/ reports.

    The variant is a backend or "exact". Only the cost of a step depends on it, and every build has the exact one.
    """
    topics: dict[str, dict[str, float]] = defaultdict(dict)
    for topic, names, value in load_native(family, variant).describe(name.encode()):
        topics[topic.decode()].update(dict.fromkeys(names.decode().replace(",", " ").split(), value))
    return dict(topics)


def engine_of(family: str, name: str, variant: str) -> int:
    """Return the address of the PhysicsEngine that a family's module has under this name."""
    return load_native(family, variant).engine(name.encode())


def functions_of(family: str, name: str, variant: str) -> dict[str, int]:
    """Return the addresses of the task's functions, as keywords for `TaskTable`."""
    module = load_native(family, variant)
    if variant == "exact":
        module.set_numpy_normal(_numpy_normal())
    return module.functions(name.encode())


@functools.cache
def _numpy_normal() -> int | None:
    """Return the address of the C function that NumPy exports for normal draws, with which exact mode follows it."""
    numpy_random = ctypes.CDLL(importlib.import_module("numpy.random._generator").__file__)
    return ctypes.cast(numpy_random.random_standard_normal, ctypes.c_void_p).value
