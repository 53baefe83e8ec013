"""Refuses an allocation that cannot fit in memory, which the system might grant and then kill the process for."""

import functools
import os
import sys
from decimal import Decimal

from widestep._base import windows
from widestep._base.cgroups import memory_limits

_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def require_memory(num_bytes: int, what: str) -> None:
    """Raise MemoryError if `num_bytes` is more than this process could ever hold. `what` names the request."""
    limit = memory_limit()
    if num_bytes > limit:
        raise MemoryError(
            f"{what} would need {_format_bytes(num_bytes)} of memory, but the limit is {_format_bytes(limit)}"
        )


@functools.cache
def memory_limit() -> int:
    """Return the size of physical memory in bytes, or the limit of the process's cgroup if that is lower."""
    return min([_physical_memory(), *memory_limits()])


def _physical_memory() -> int:
    """Return the size of physical memory in bytes, or `sys.maxsize` if the system does not report it."""
    try:
        pages, page_size = os.sysconf("SC_PHYS_PAGES"), os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        return windows.physical_memory() or sys.maxsize
    return pages * page_size if pages > 0 and page_size > 0 else sys.maxsize


def _format_bytes(num_bytes: int) -> str:
    power = min(max(int(num_bytes).bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    # Decimal can represent an absurdly large request, on which a float would overflow.
    return f"{Decimal(int(num_bytes)) / 1024**power:.4g} {_UNITS[power]}"
