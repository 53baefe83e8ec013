"""Works out how many threads this process can really run at once."""

import functools
import math
import os

from widestep._base import windows
from widestep._base.cgroups import cpu_quotas
from widestep._base.inputs import whole_number

MAX_THREADS = 256  # This must equal MAX_THREADS in pool.h.


@functools.cache
def _cpu_quota() -> float:
    return min(cpu_quotas(), default=math.inf)


def _allowed_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return windows.allowed_cpus() or os.cpu_count() or 1


def choose_threads(num_threads: int | None = None) -> int:
    """Return the maximum number of threads to use, given the user's `num_threads`.

    It is never more than the CPU affinity mask and the container's CPU quota allow. None asks for that many.
    """
    wanted = MAX_THREADS if num_threads is None else whole_number(num_threads, "num_threads", 1)
    return max(1, int(min(wanted, MAX_THREADS, _allowed_cpus(), _cpu_quota())))
