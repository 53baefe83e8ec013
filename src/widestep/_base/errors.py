"""Builds the error messages that several modules share."""

import importlib
import re
from collections.abc import Iterable
from types import ModuleType


def closest_name(name: object, valid: Iterable[str]) -> str | None:
    """Return the one valid name of which `name` is a misspelling, or None.

    The two may differ in case and separators, or by one typing error in each word. A name that is merely similar, as
    `mass_scale` is to `gear_scale`, has another meaning and is never returned.
    """
    given, words = _words(str(name)), {choice: _words(choice) for choice in valid}
    matches = [choice for choice, own in words.items() if "".join(own) == "".join(given)] or [
        choice for choice, own in words.items() if len(own) == len(given) and all(map(_is_typed_for, given, own))
    ]
    return matches[0] if len(matches) == 1 else None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _is_typed_for(given: str, word: str) -> bool:
    """Return True if `given` is the word, or the word with one letter swapped, doubled, added, dropped or replaced."""
    if given == word:
        return True
    short, long = sorted((given, word), key=len)
    at = next(index for index, letter in enumerate(long) if short[index : index + 1] != letter)
    letters = {short[at : at + 1], long[at]}
    is_added = short[at:] == long[at + 1 :]
    if long[at].isdigit() or (not is_added and any(map(str.isdigit, letters))):
        return False
    if len(long) > 2 and short[at:] == long[at : at + 2][::-1] + long[at + 2 :]:
        return True
    if is_added and at and long[at] == long[at - 1]:
        return True
    # One letter tells real names apart in a short word, at the start of a word (elu, gelu) and as an axis (posx, posy).
    is_replaced = len(short) == len(long) and short[at + 1 :] == long[at + 1 :] and not letters <= set("xyz")
    return len(long) > 3 and at > 0 and (is_added or is_replaced)


def suggestion(name: object, valid: Iterable[str]) -> str:
    """Return the end of a message about an unknown name: the valid name that it misspells, or else a list of all."""
    choices = list(dict.fromkeys(valid))
    if nearest := closest_name(name, choices):
        return f"did you mean {nearest!r}?"
    return f"the choices are {', '.join(choices)}" if choices else "there are none"


def import_extra(module: str, extra: str, feature: str) -> ModuleType:
    """Import an optional dependency, or raise an ImportError that names the extra which installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{feature} needs {module}: install widestep with its extra, widestep[{extra}]") from error
