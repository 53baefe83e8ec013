"""Gives classes and functions the name of their public module, which is the name that a pickle then stores."""

import inspect
import sys
from types import ModuleType


def publish(module_name: str) -> None:
    """Set `__module__` on everything that the module lists in `__all__`, so that its source file can move later.

    This has two side effects. doctest finds the examples of these names in the public module, and no longer in their
    source files. And `inspect.getsource` fails on a published class, because it searches the public module's file,
    though it still works on functions and methods.
    """
    module = sys.modules[module_name]
    for name in module.__all__:
        member = getattr(module, name)
        if isinstance(member, type):
            _publish_methods(member, module_name)
        if not isinstance(member, ModuleType):
            member.__module__ = module_name


def _publish_methods(cls: type, module_name: str) -> None:
    """Move the methods along with their class, because doctest skips a method whose module is not its class's."""
    for attribute in vars(cls).values():
        method = attribute.__func__ if isinstance(attribute, classmethod | staticmethod) else attribute
        if inspect.isfunction(method):
            # A function that was defined elsewhere and only assigned in the class must keep its own module.
            if method.__qualname__.startswith(f"{cls.__qualname__}."):
                method.__module__ = module_name
        elif hasattr(method, "__get__") and hasattr(method, "__dict__"):  # This is a custom kind of property.
            method.__module__ = module_name
