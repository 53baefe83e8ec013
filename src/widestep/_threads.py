"""How many threads this process can really run at once."""

import functools
import math
import os
from pathlib import Path
from typing import Any

from widestep._inputs import whole_number

MOST_THREADS = 256  # MAX_THREADS in pool.h


def quota_cpus(root: Path, own_groups: str) -> float:
    """The tightest CPU quota on the process's control groups and their parents, in CPUs."""
    quota = math.inf
    paths = {"", *(line.split(":", 2)[-1].strip("/") for line in own_groups.splitlines())}
    for group in {folder for path in paths for folder in (Path(path), *Path(path).parents)}:
        version_1 = [root / "cpu" / group / name for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")]
        for files in ([root / group / "cpu.max"], version_1):
            try:
                allowed, period = map(int, " ".join(file.read_text() for file in files).split())
            except (OSError, ValueError):  # no such controller, or "max"
                continue
            if allowed > 0 and period > 0:
                quota = min(quota, allowed / period)
    return quota


@functools.cache
def _own_quota() -> float:
    try:
        return quota_cpus(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup").read_text())
    except OSError:
        return math.inf


def choose_threads(num_threads: Any = None) -> int:
    """The most threads to use: never more than the affinity mask and the container's quota allow."""
    wanted = MOST_THREADS if num_threads is None else whole_number(num_threads, "num_threads", 1)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(wanted, MOST_THREADS, cpus, _own_quota())))
