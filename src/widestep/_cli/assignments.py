"""`name=value` on the command line."""

import argparse
import ast
import re
from typing import Any

_WORDS = {"true": True, "false": False}
_INFINITY = re.compile(r"\binf\b", re.IGNORECASE)
_OUTER_COMMA = re.compile(r",(?![^(\[]*[)\]])")


def assignment(text: str) -> tuple[str, Any]:
    """An argparse type for `name=value`."""
    name, value = _sides(text)
    return name, _value(name, value)


def alternatives(text: str) -> tuple[str, list[Any]]:
    """An argparse type for `name=value,value,...`."""
    name, values = _sides(text)
    return name, [_value(name, value) for value in _OUTER_COMMA.split(values)]


def by_name(pairs: list[tuple[str, Any]], option: str) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{option} gives {repeated[0]} twice")
    return dict(pairs)


def _sides(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name.isidentifier() and value):
        raise argparse.ArgumentTypeError(f"must be name=value, not {text!r}")
    return name, value


def _value(name: str, text: str) -> Any:
    """A Python literal, or else the text itself."""
    try:
        value = ast.literal_eval(_INFINITY.sub("1e999", text.strip()))
    except (ValueError, SyntaxError):
        value = _WORDS.get(text.lower(), text)
    return (value,) if name == "hidden" and isinstance(value, int) else value
