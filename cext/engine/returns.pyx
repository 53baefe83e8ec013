"""Passes over the (T, N) arrays of a rollout, whoever collected it."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint8_t

ctypedef fused real:
    float
    double

cdef enum:
    BETWEEN_SIGNALS = 10_000_000  # values, some tens of milliseconds


def advantages(
    const real[:, ::1] rewards, const real[:, ::1] values, const real[:, ::1] next_values,
    const uint8_t[:, ::1] terminated, const uint8_t[:, ::1] truncated, const uint8_t[:, ::1] valid,
    real gamma, real lam, real[:, ::1] out, real[::1] later,
):
    """Generalised advantage estimation (Schulman et al., 2016). All shapes agree, and `later` is (N,) zeros."""
    cdef Py_ssize_t t, i, count = rewards.shape[1], stop = rewards.shape[0], start
    cdef real advantage, zero = 0
    while stop > 0 and count > 0:
        start = max(stop - 1 - BETWEEN_SIGNALS // count, 0)
        with nogil:
            for t in range(stop - 1, start - 1, -1):
                for i in range(count):
                    advantage = rewards[t, i] + gamma * (zero if terminated[t, i] else next_values[t, i]) - values[t, i]
                    advantage += gamma * lam * (zero if terminated[t, i] | truncated[t, i] else later[i])
                    later[i] = out[t, i] = advantage if valid[t, i] else zero
        stop = start
        PyErr_CheckSignals()
