"""Refuses a request that cannot fit in memory, before the system grants it and then kills the process."""

import functools
import os
import sys
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def require_memory(num_bytes: int, what: str) -> None:
    """Raise MemoryError if `what`, which needs `num_bytes`, is more than this process could ever hold."""
    limit = memory_limit()
    if num_bytes > limit:
        raise MemoryError(f"{what} would need {_in_units(num_bytes)} of memory, but the limit is {_in_units(limit)}")


@functools.cache
def memory_limit() -> int:
    """The bytes of physical memory, or the limit of the process's control group if that is lower."""
    return min([_physical_memory(), *_cgroup_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))])


def _physical_memory() -> int:
    """Where the system does not tell, the size of the address space."""
    try:
        pages, page_size = os.sysconf("SC_PHYS_PAGES"), os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        return sys.maxsize
    return pages * page_size if pages > 0 and page_size > 0 else sys.maxsize


def _cgroup_limits(membership: Path, mount: Path) -> Iterator[int]:
    """The limits on the process's group and on every group above it, in cgroup v1 or v2."""
    for line in _read(membership).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            root, name = mount, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = mount / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            limit = _read(root / level / name).strip()
            if limit.isdecimal():
                yield int(limit)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _in_units(num_bytes: int) -> str:
    power = min(max(int(num_bytes).bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{Decimal(int(num_bytes)) / 1024**power:.4g} {_UNITS[power]}"  # a float would overflow on an absurd size
