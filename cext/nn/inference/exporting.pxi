# From the block's rows of actions to the task, and to the caller's arrays.
#
# Uses blocks.pxi: copy_rows
# Uses forward.pxi: number
# Uses exploration.pxi: nearest_whole

from cython cimport floating
from driver.table cimport Block
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from nn.actor cimport FLOAT32, FLOAT64, INT16, INT32, INT64, INT8, UINT16, UINT32, UINT8, Actor, Component
from simd.lanes cimport WIDTH, clip, load, real, store


cdef void clip_actions(const Actor* actor, Block* b) noexcept nogil:
    """Bring them into their space."""
    cdef Py_ssize_t i, k
    cdef real action, low, high
    cdef float* row
    if actor.choice_count:
        return
    for k in range(actor.action_size):
        row, low, high = b.actions + k * b.stride, real(actor.components[k].low), real(actor.components[k].high)
        for i from 0 <= i < b.count by WIDTH:
            action = nearest_whole(load(row + i)) if actor.whole else load(row + i)
            store(row + i, clip(action, low, high))


cdef inline void export_as(const Actor* actor, const Block* b, number* to, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t i, k, count = b.count, size = actor.action_size
    cdef const float* actions
    cdef int64_t origin
    to += row * size
    for k in range(size):
        actions, origin = b.actions + k * b.stride, <int64_t>actor.components[k].origin
        if number in floating:
            for i in range(count):
                to[i * size + k] = actions[i]
        else:
            for i in range(count):
                to[i * size + k] = <number>(<int64_t>actions[i] + origin)


cdef void export_actions(const Actor* actor, const Block* b, void* to, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t i, count = b.count
    cdef const float* actions = b.actions
    cdef const Component* only = actor.components if actor.action_size == 1 else NULL
    cdef int dtype = actor.recorded_dtype
    if only and dtype == FLOAT32:  # this and the next are the commonest, and take whole vectors
        copy_rows(to, row, actions, count, sizeof(float))
    elif only and dtype == INT64 and only.origin == 0 and -2e9 < only.low and only.high < 2e9:
        for i in range(count):
            (<int64_t*>to)[row + i] = <int32_t>actions[i]
    elif dtype == FLOAT32:
        export_as(actor, b, <float*>to, row)
    elif dtype == FLOAT64:
        export_as(actor, b, <double*>to, row)
    elif dtype in (UINT8, INT8):  # signed or not, the bits are the same
        export_as(actor, b, <uint8_t*>to, row)
    elif dtype in (UINT16, INT16):
        export_as(actor, b, <uint16_t*>to, row)
    elif dtype in (UINT32, INT32):
        export_as(actor, b, <uint32_t*>to, row)
    else:
        export_as(actor, b, <uint64_t*>to, row)
