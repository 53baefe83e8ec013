"""Refuses a request that cannot fit in memory, before the system grants it and then kills the process."""

import functools
import os
import sys
from decimal import Decimal

from widestep._base import windows
from widestep._base.cgroups import memory_limits

_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def require_memory(num_bytes: int, what: str) -> None:
    """Raise MemoryError if `what`, which needs `num_bytes`, is more than this process could ever hold."""
    limit = memory_limit()
    if num_bytes > limit:
        raise MemoryError(f"{what} would need {_in_units(num_bytes)} of memory, but the limit is {_in_units(limit)}")


@functools.cache
def memory_limit() -> int:
    """The bytes of physical memory, or the limit of the process's control group if that is lower."""
    return min([_physical_memory(), *memory_limits()])


def _physical_memory() -> int:
    """Where the system does not tell, the size of the address space."""
    try:
        pages, page_size = os.sysconf("SC_PHYS_PAGES"), os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        return windows.physical_memory() or sys.maxsize
    return pages * page_size if pages > 0 and page_size > 0 else sys.maxsize


def _in_units(num_bytes: int) -> str:
    power = min(max(int(num_bytes).bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{Decimal(int(num_bytes)) / 1024**power:.4g} {_UNITS[power]}"  # a float would overflow on an absurd size
