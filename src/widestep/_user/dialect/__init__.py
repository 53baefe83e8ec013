"""Turns a Task into the table of cext/engine/table.pxd, with Numba and its LLVM."""

import contextlib
import importlib
from collections.abc import Iterator

_TESTED_WITH = "0.68"

# Parts of Numba that it does not promise to keep, and that we override or set: their loss would raise no error.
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
    def __init__(self, cause: object) -> None:
        version = importlib.import_module("numba").__version__
        super().__init__(
            f"widestep cannot compile tasks with Numba {version}, which differs from what it was built on ({cause}); "
            f"install numba=={_TESTED_WITH}.*"
        )


@contextlib.contextmanager
def require_known_numba() -> Iterator[None]:
    """Faults in a user's functions are worded within, so a missing name that gets this far is one of Numba's."""
    try:
        for path in _RELIED_ON:
            module, _, names = path.partition(":")
            found = importlib.import_module(module)
            for name in names.split("."):
                found = getattr(found, name)
        yield
    except (ImportError, AttributeError) as error:
        raise UnknownNumba(error) from error
