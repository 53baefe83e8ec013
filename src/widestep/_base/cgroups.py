"""Reads the memory and CPU limits of Linux control groups (cgroups), which is how containers are limited."""

import os
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limits(membership: Path = MEMBERSHIP, mount: Path = MOUNT) -> Iterator[int]:
    """Yield each memory limit, in bytes, that is set on this process's cgroup or on one of its ancestors."""
    for folder, version in _groups("memory", membership, mount):
        limit = _read(folder / ("memory.max" if version == 2 else "memory.limit_in_bytes")).strip()
        if limit.isdecimal():
            yield int(limit)


def cpu_quotas(membership: Path = MEMBERSHIP, mount: Path = MOUNT) -> Iterator[float]:
    """Yield each CPU quota, as a number of CPUs, that is set on this process's cgroup or on one of its ancestors."""
    for folder, version in _groups("cpu", membership, mount):
        names = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        words = " ".join(_read(folder / name) for name in names).split()
        # A group without a quota has "max" in version 2, and -1 in version 1.
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            yield int(words[0]) / int(words[1])


def _groups(controller: str, membership: Path, mount: Path) -> Iterator[tuple[Path, int]]:
    """Yield the folder and cgroup version of this process's group for a controller, and of each of its ancestors."""
    yield mount / controller, 1  # Some containers expose only this folder.
    for line in _read(membership).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        group = Path(path.lstrip("/"))
        if not controllers:
            yield from ((mount / level, 2) for level in (group, *group.parents))
        elif controller in controllers.split(","):
            # When controllers share a hierarchy, such as "cpu,cpuacct", each usually has its own link to it.
            root = mount / controller if (mount / controller).exists() else mount / controllers
            yield from ((root / level, 1) for level in (group, *group.parents) if root / level != mount / controller)


def _read(path: Path) -> str:
    """Return the file's text, or an empty string if it cannot be read."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
