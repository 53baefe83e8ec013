"""Gives classes and functions their public module's name, which is the name that a pickle then stores."""

import sys
from types import ModuleType


def publish(module_name: str) -> None:
    """Set `__module__` on all that the module lists in `__all__`, so that its source file can move later."""
    module = sys.modules[module_name]
    for name in module.__all__:
        if not isinstance(member := getattr(module, name), ModuleType):
            member.__module__ = module_name
