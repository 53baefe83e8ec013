# Copies listed envs from block to block. A null list stands for 0, 1, 2 and so on.

cdef void copy_array(
    const PerEnv* array, Block* to, const int32_t* places, const Block* source, const int32_t* envs, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k, size = array.field.item_size
    for k in range(array.field.rows):
        copy_items(
            offset(array_in(to, array)[0], k * to.stride, size), places,
            offset(array_in(source, array)[0], k * source.stride, size), envs, count, size,
        )


cdef void copy_played(
    const Batch* batch, Block* to, const Block* source, const int32_t* envs, Py_ssize_t count
) noexcept nogil:
    """All that a step changes of the envs, and what it shows of them, to the same places."""
    cdef const Task* task = batch.task
    cdef Py_ssize_t k
    for k in range(batch.array_count):
        if batch.arrays[k].played:
            copy_array(batch.arrays + k, to, envs, source, envs, count)
    if to.observations and source.observations:
        copy_items(to.observations, envs, source.observations, envs, count, task.observations.item_size)
    if to.action_masks and source.action_masks:
        copy_items(to.action_masks, envs, source.action_masks, envs, count, task.action_masks.item_size)
    if to.info and source.info:
        copy_items(to.info, envs, source.info, envs, count, task.info.item_size)


cdef Block gather_envs(const Job* job, const int32_t* ids, Py_ssize_t first, Py_ssize_t count, int slot) noexcept nogil:
    """A block, in scratch, of the envs `ids[first:]`. Their actions lie in the batch's rows from `first` on."""
    cdef const Batch* batch = job.batch
    cdef const PerEnv* array
    cdef Block b = batch.scratch[slot].copy
    cdef Block taken = slice_envs(job, first, slot)
    cdef Py_ssize_t k
    b.count, b.watch, b.slot = count, job.watch, slot
    b.first_index, b.ids = batch.first_index, ids + first
    b.shared_params, b.reset_options = taken.shared_params, taken.reset_options
    b.param_offsets = batch.scratch_param_offsets
    if not taken.param_rows:
        b.param_rows = NULL
    for k in range(batch.array_count):
        array = batch.arrays + k
        if array_in(&b, array) == <void**>&b.actions:
            copy_array(array, &b, NULL, &taken, NULL, count)
        elif array_in(&b, array) == &b.param_rows:  # spare lanes compute too
            copy_array(array, &b, NULL, &batch.envs, ids + first, whole_groups(count))
        else:
            copy_array(array, &b, NULL, &batch.envs, ids + first, count)
    return b


cdef void scatter_envs(const Batch* batch, const Block* b, const int32_t* ids) noexcept nogil:
    cdef Block envs = batch.envs
    cdef Py_ssize_t k
    for k in range(batch.array_count):
        if array_in(b, batch.arrays + k) != <void**>&b.actions:
            copy_array(batch.arrays + k, &envs, ids, b, NULL, b.count)
