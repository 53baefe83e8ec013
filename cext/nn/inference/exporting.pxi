# Clips a policy's actions for the task, and copies them from the block's rows into the caller's array.
#
# Uses blocks.pxi: copy_rows
# Uses forward.pxi: number
# Uses exploration.pxi: nearest_whole

from cython cimport floating
from driver.table cimport Block
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from nn.inference.policy cimport (
    FLOAT32, FLOAT64, INT16, INT32, INT64, INT8, UINT16, UINT32, UINT8, ActionComponent, Policy,
)
from simd.lanes cimport WIDTH, clip, load, real, store


cdef void clip_actions(const Policy* policy, Block* b) noexcept nogil:
    """Clip the actions of a Box to its bounds, after rounding them if it holds integers. Leave other actions alone."""
    cdef Py_ssize_t i, k
    cdef real action, low, high
    cdef float* row
    if policy.choice_count:
        return
    for k in range(policy.action_size):
        row, low, high = b.actions + k * b.stride, real(policy.components[k].low), real(policy.components[k].high)
        for i from 0 <= i < b.count by WIDTH:
            action = nearest_whole(load(row + i)) if policy.whole_actions else load(row + i)
            store(row + i, clip(action, low, high))


cdef inline void export_as(const Policy* policy, const Block* b, number* to, Py_ssize_t row) noexcept nogil:
    """Do the work of `export_actions` for one dtype."""
    cdef Py_ssize_t i, k, count = b.count, size = policy.action_size
    cdef const float* actions
    cdef int64_t origin
    to += row * size
    for k in range(size):
        actions, origin = b.actions + k * b.stride, <int64_t>policy.components[k].origin
        if number in floating:
            for i in range(count):
                to[i * size + k] = actions[i]
        else:
            for i in range(count):
                to[i * size + k] = <number>(<int64_t>actions[i] + origin)


cdef void export_actions(const Policy* policy, const Block* b, void* to, Py_ssize_t row) noexcept nogil:
    """Write the block's actions to `to[row:]`, as one record for each env in the policy's `recorded_dtype`."""
    cdef Py_ssize_t i, count = b.count
    cdef const float* actions = b.actions
    cdef const ActionComponent* only = policy.components if policy.action_size == 1 else NULL
    cdef int dtype = policy.recorded_dtype
    if only and dtype == FLOAT32:  # The first two cases are the commonest, and copy whole vectors at a time.
        copy_rows(to, row, actions, count, sizeof(float))
    elif only and dtype == INT64 and only.origin == 0 and -2e9 < only.low and only.high < 2e9:
        for i in range(count):
            (<int64_t*>to)[row + i] = <int32_t>actions[i]
    elif dtype == FLOAT32:
        export_as(policy, b, <float*>to, row)
    elif dtype == FLOAT64:
        export_as(policy, b, <double*>to, row)
    elif dtype in (UINT8, INT8):  # Signed and unsigned integers get the same bits.
        export_as(policy, b, <uint8_t*>to, row)
    elif dtype in (UINT16, INT16):
        export_as(policy, b, <uint16_t*>to, row)
    elif dtype in (UINT32, INT32):
        export_as(policy, b, <uint32_t*>to, row)
    else:
        export_as(policy, b, <uint64_t*>to, row)
