"""Parses the `name=value` arguments of `--set` and `--grid`."""

import argparse
import ast
import re
from collections.abc import Iterable, Mapping
from typing import Any

from widestep._learn.sweeps.env_sources import PARAMETER_PREFIX

_BOOLEANS = {"true": True, "false": False}
_INFINITY = re.compile(r"\binf\b", re.IGNORECASE)
# This matches a number such as 1e3 or 2.5e4, which people write for counts although Python makes it a float.
_POWER_OF_TEN = re.compile(r"(?<![\w.])\d+(\.\d*)?[eE]\+?\d{1,2}(?![\w.])")
_OUTER_COMMA = re.compile(r",(?![^(\[]*[)\]])")  # This matches a comma that is not inside brackets.


def add_set_option(parser: argparse.ArgumentParser, what: str) -> None:
    """Add `--set`, which gathers a list of (name, value) pairs. `what` tells the help what it can set."""
    help_text = f"set {what}; can be repeated"
    parser.add_argument("--set", type=assignment, action="append", default=[], metavar="NAME=VALUE", help=help_text)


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


def refuse_names(names: Iterable[str], option: str, alternatives: Mapping[str, str]) -> None:
    """Raise ValueError if the option gives a name for which the command has an argument of its own."""
    for name in names:
        if name in alternatives:
            raise ValueError(f"{option} cannot give {name}: use {alternatives[name]}")


def _split(text: str) -> tuple[str, str]:
    name, _, value = map(str.strip, text.partition("="))
    if not (name.removeprefix(PARAMETER_PREFIX).isidentifier() and value):
        raise argparse.ArgumentTypeError(f"must be name=value, not {text!r}")
    return name, value


def _parse_value(name: str, text: str) -> Any:
    """Return the Python literal that the text spells, or else the text itself.

    "inf", "true" and "false" are literals too, and 1e3 is an int. One number for `hidden` means one hidden layer.
    """
    text = text.strip()
    try:
        value = ast.literal_eval(_INFINITY.sub("1e999", _POWER_OF_TEN.sub(_as_int_if_whole, text)))
    except (ValueError, SyntaxError):
        value = _BOOLEANS.get(text.lower(), text)
    return (value,) if name == "hidden" and isinstance(value, int) else value


def _as_int_if_whole(match: re.Match[str]) -> str:
    number = float(match[0])
    return str(int(number)) if number.is_integer() and number < 2**53 else match[0]
