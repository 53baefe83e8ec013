"""Parses the `name=value` arguments of `--set` and `--grid`."""

import argparse
import ast
import re
from typing import Any

_BOOLEANS = {"true": True, "false": False}
_INFINITY = re.compile(r"\binf\b", re.IGNORECASE)
_OUTER_COMMA = re.compile(r",(?![^(\[]*[)\]])")  # This matches a comma that is not inside brackets.


def assignment(text: str) -> tuple[str, Any]:
    """Parse `name=value`, as an argparse type."""
    name, value = _split(text)
    return name, _parse_value(name, value)


def alternatives(text: str) -> tuple[str, list[Any]]:
    """Parse `name=value,value,...` into the name and a list of values, as an argparse type."""
    name, values = _split(text)
    return name, [_parse_value(name, value) for value in _OUTER_COMMA.split(values)]


def by_name(pairs: list[tuple[str, Any]], option: str) -> dict[str, Any]:
    """Return the pairs of a repeated option as a dict, and raise ValueError if a name comes twice."""
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{option} gives {repeated[0]} twice")
    return dict(pairs)


def _split(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name.isidentifier() and value):
        raise argparse.ArgumentTypeError(f"must be name=value, not {text!r}")
    return name, value


def _parse_value(name: str, text: str) -> Any:
    """Return the Python literal that the text spells, or else the text itself.

    "inf", "true" and "false" count as literals too. A single number for `hidden` means one hidden layer.
    """
    try:
        value = ast.literal_eval(_INFINITY.sub("1e999", text.strip()))
    except (ValueError, SyntaxError):
        value = _BOOLEANS.get(text.lower(), text)
    return (value,) if name == "hidden" and isinstance(value, int) else value
