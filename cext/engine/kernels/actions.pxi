# Checks the caller's actions while turning them into the rows of floats that tasks read.

ctypedef fused given:
    uint8_t
    int32_t
    int64_t
    float
    double


cdef inline Py_ssize_t item_size(Actions actions) noexcept nogil:
    return 8 if actions.dtype in (FROM_INT64, FROM_FLOAT64) else 1 if actions.dtype == FROM_UINT8 else 4


cdef bint convert_from(
    const Batch* batch, const given* source, Block* b, Py_ssize_t env, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k, size = batch.task.action_size
    cdef bint good = True
    if batch.discrete:
        return convert_discrete(source, b.actions + env, count, <int>batch.action_low[0], <int>batch.action_high[0])
    if size == 1:
        return convert_continuous(source, b.actions + env, count, 1)
    for k in range(size):
        good &= convert_continuous(source + k, b.actions + k * b.stride + env, count, size)
    return good


cdef bint take_actions(
    const Batch* batch, Actions actions, Py_ssize_t row, Block* b, Py_ssize_t env, Py_ssize_t count
) noexcept nogil:
    """Give `count` envs, from the block's `env` on, the actions from `row` on. False if any is bad."""
    cdef Py_ssize_t first = row * batch.task.action_size
    if actions.dtype == FROM_INT64:
        return convert_from(batch, <const int64_t*>actions.data + first, b, env, count)
    if actions.dtype == FROM_FLOAT32:
        return convert_from(batch, <const float*>actions.data + first, b, env, count)
    if actions.dtype == FROM_FLOAT64:
        return convert_from(batch, <const double*>actions.data + first, b, env, count)
    if actions.dtype == FROM_INT32:
        return convert_from(batch, <const int32_t*>actions.data + first, b, env, count)
    return convert_from(batch, <const uint8_t*>actions.data + first, b, env, count)
