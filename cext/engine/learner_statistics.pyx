"""What the learner's normalisation needs of a rollout, in one pass each."""

from libc.stdint cimport uint8_t


def column_sums(
    const float[:, ::1] rows, const uint8_t[::1] valid, const double[::1] origin, double[::1] sums, double[::1] squares
):
    """Add up the valid rows' offsets from `origin`, and their squares."""
    cdef Py_ssize_t i, k
    cdef double offset
    with nogil:
        for i in range(rows.shape[0]):
            if valid[i]:
                for k in range(rows.shape[1]):
                    offset = rows[i, k] - origin[k]
                    sums[k] += offset
                    squares[k] += offset * offset


def discounted_sums(
    const float[:, ::1] rewards, const uint8_t[:, ::1] ended, const uint8_t[:, ::1] valid, double gamma,
    double[::1] running, float[:, ::1] out,
):
    """Each step's discounted sum of its episode's rewards so far. `running` carries them between rollouts."""
    cdef Py_ssize_t t, i
    cdef double total
    with nogil:
        for t in range(rewards.shape[0]):
            for i in range(rewards.shape[1]):
                total = gamma * running[i] + rewards[t, i] if valid[t, i] else running[i]
                out[t, i] = total
                running[i] = 0 if ended[t, i] else total
