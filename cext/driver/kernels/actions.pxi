# Checks the caller's actions while it converts them into the rows of floats that tasks read.

from cython cimport floating
from driver.convert cimport convert_continuous, convert_discrete, convert_whole
from driver.jobs cimport Actions, Batch
from driver.table cimport Block
from libc.stdint cimport int32_t, int64_t, uint8_t
from nn.inference.policy cimport FLOAT32, FLOAT64, INT32, INT64, UINT8
from runtime.debug cimport debug_assert


ctypedef fused action_number:
    uint8_t
    int32_t
    int64_t
    float
    double


cdef inline Py_ssize_t action_item_size(Actions actions) noexcept nogil:
    return 8 if actions.dtype in (INT64, FLOAT64) else 1 if actions.dtype == UINT8 else 4


cdef bint convert_from(
    const Batch* batch, const action_number* source, floating* to, Py_ssize_t stride, Py_ssize_t count
) noexcept nogil:
    """Convert `count` envs' actions into rows that lie `stride` apart. Return False if any is bad."""
    cdef Py_ssize_t k, size = batch.task.actions.rows
    cdef bint good = True
    if floating is float:
        if size == 1 and batch.whole_actions:
            return convert_discrete(source, to, count, <int>batch.action_low[0], <int>batch.action_high[0])
        if size == 1:
            return convert_continuous(source, to, count, 1)
    for k in range(size):
        if batch.whole_actions:
            good &= convert_whole(source + k, to + k * stride, count, size, batch.action_low[k], batch.action_high[k])
        else:
            good &= convert_continuous(source + k, to + k * stride, count, size)
    return good


cdef inline bint convert_into(
    const Batch* batch, const action_number* source, Block* b, Py_ssize_t env, Py_ssize_t count
) noexcept nogil:
    if batch.task.actions.item_size == sizeof(double):
        return convert_from(batch, source, <double*>b.actions + env, b.stride, count)
    return convert_from(batch, source, b.actions + env, b.stride, count)


cdef bint take_actions(
    const Batch* batch, Actions actions, Py_ssize_t row, Block* b, Py_ssize_t env, Py_ssize_t count
) noexcept nogil:
    """Give `count` envs, from the block's `env` on, the actions from `row` on. Return False if any is bad."""
    cdef Py_ssize_t first = row * batch.task.actions.rows
    debug_assert(0 <= env and env + count <= b.count, "actions go only to envs of the block")
    if actions.dtype == INT64:
        return convert_into(batch, <const int64_t*>actions.data + first, b, env, count)
    if actions.dtype == FLOAT32:
        return convert_into(batch, <const float*>actions.data + first, b, env, count)
    if actions.dtype == FLOAT64:
        return convert_into(batch, <const double*>actions.data + first, b, env, count)
    if actions.dtype == INT32:
        return convert_into(batch, <const int32_t*>actions.data + first, b, env, count)
    debug_assert(actions.dtype == UINT8, "the binding has converted actions of any other dtype")
    return convert_into(batch, <const uint8_t*>actions.data + first, b, env, count)
