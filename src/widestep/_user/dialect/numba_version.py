"""Reports a version of Numba that lacks the internals on which the compiler is built.

This module does not import Numba at the top, so that it still loads when the rest of the compiler cannot.
"""

import contextlib
import importlib
import traceback
from collections.abc import Iterator
from pathlib import Path

_TESTED_WITH = "0.68"

# Numba does not promise to keep these. We override or set most of them, so if one were removed, nothing would raise and
# our checks would be skipped in silence.
_RELIED_ON = (
    "numba.core.config:BOUNDSCHECK",
    "numba.core.lowering:Lower.lower_inst",
    "numba.core.lowering:Lower.lower_expr",
    "numba.core.lowering:Lower.pre_block",
    "numba.core.typed_passes:NativeLowering.lowering_class",
    "numba.core.callconv:Status",
    "numba.core.callconv:excinfo_ptr_t",
    "numba.core.callconv:RETCODE_USEREXC",
)


class UnknownNumba(RuntimeError):
    """An error that says that the installed Numba cannot be used, and which version to install."""

    def __init__(self, cause: object) -> None:
        version = importlib.import_module("numba").__version__
        super().__init__(
            f"widestep cannot compile tasks with Numba {version}, which differs from what it was built on ({cause}); "
            f"install numba=={_TESTED_WITH}.*"
        )


@contextlib.contextmanager
def require_known_numba() -> Iterator[None]:
    """Raise `UnknownNumba` if Numba lacks a name that we rely on, or one that the body of the `with` needs.

    A mistake in a user's function has become a `TypeError` before it gets here. So an `ImportError` or an
    `AttributeError` from the body is taken to be about Numba.
    """
    try:
        for path in _RELIED_ON:
            module, _, names = path.partition(":")
            found = importlib.import_module(module)
            for name in names.split("."):
                found = getattr(found, name)
        yield
    except (ImportError, AttributeError) as error:
        raise UnknownNumba(error) from error


def is_numba_mismatch(error: Exception) -> bool:
    """Return True if the error is a missing name that this package ran into, and so is not the user's mistake."""
    frames = traceback.extract_tb(error.__traceback__)
    is_raised_here = bool(frames) and Path(frames[-1].filename).parent == Path(__file__).parent
    return is_raised_here and isinstance(error, AttributeError | ImportError)
