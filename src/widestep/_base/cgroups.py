"""Reads the limits of Linux's control groups, through which containers share a machine."""

import os
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limits(membership: Path = MEMBERSHIP, mount: Path = MOUNT) -> Iterator[int]:
    """In bytes."""
    for folder, version in _groups("memory", membership, mount):
        limit = _read(folder / ("memory.max" if version == 2 else "memory.limit_in_bytes")).strip()
        if limit.isdecimal():
            yield int(limit)


def cpu_quotas(membership: Path = MEMBERSHIP, mount: Path = MOUNT) -> Iterator[float]:
    """In CPUs."""
    for folder, version in _groups("cpu", membership, mount):
        names = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        words = " ".join(_read(folder / name) for name in names).split()
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):  # not "max" or -1
            yield int(words[0]) / int(words[1])


def _groups(controller: str, membership: Path, mount: Path) -> Iterator[tuple[Path, int]]:
    """The folder and the cgroup version of the process's group for a controller, and of every group above it."""
    yield mount / controller, 1  # all that some containers show
    for line in _read(membership).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        group = Path(path.lstrip("/"))
        if not controllers:
            yield from ((mount / level, 2) for level in (group, *group.parents))
        elif controller in controllers.split(","):
            # Controllers that share a hierarchy, as "cpu,cpuacct", usually have a link to it each.
            root = mount / controller if (mount / controller).exists() else mount / controllers
            yield from ((root / level, 1) for level in (group, *group.parents) if root / level != mount / controller)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
