"""Builds the error messages that several modules share."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


def suggestion(name: object, valid: Iterable[str]) -> str:
    """Return the end of a message about an unknown name: the closest valid name, or else a list of all of them."""
    by_lower_case = {choice.lower(): choice for choice in valid}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    if nearest:
        return f"did you mean {by_lower_case[nearest[0]]!r}?"
    return f"the choices are {', '.join(by_lower_case.values())}" if by_lower_case else "there are none"


def import_extra(module: str, extra: str, feature: str) -> ModuleType:
    """Import an optional dependency, or raise an ImportError that names the extra which installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{feature} needs {module}: install widestep with its extra, widestep[{extra}]") from error
