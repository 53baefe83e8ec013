# Copies listed envs from one block to another. A null list stands for 0, 1, 2 and so on.
#
# Uses blocks.pxi: array_in, attach_thread, offset, slice_envs

from driver.convert cimport copy_items
from driver.jobs cimport Batch, EnvArray, Job
from driver.table cimport Block, Task, whole_groups
from libc.stdint cimport int32_t
from runtime.debug cimport ASSERTIONS_ARE_ON, debug_assert


cdef void copy_array(
    const EnvArray* array, Block* to, const int32_t* places, const Block* source, const int32_t* envs, Py_ssize_t count
) noexcept nogil:
    """Copy one array's entries for the `envs` of `source` to the `places` of `to`."""
    cdef Py_ssize_t k, size = array.field.item_size
    for k in range(array.field.rows):
        copy_items(
            offset(array_in(to, array)[0], k * to.stride, size), places,
            offset(array_in(source, array)[0], k * source.stride, size), envs, count, size,
        )


cdef void copy_stepped(
    const Batch* batch, Block* to, const Block* source, const int32_t* envs, Py_ssize_t count
) noexcept nogil:
    """Copy all that a step changes in the listed envs, and their records, to the same places in `to`."""
    cdef const Task* task = batch.task
    cdef Py_ssize_t k
    for k in range(batch.array_count):
        if batch.arrays[k].copied:
            copy_array(batch.arrays + k, to, envs, source, envs, count)
    if to.observations and source.observations:
        copy_items(to.observations, envs, source.observations, envs, count, task.observations.item_size)
    if to.action_masks and source.action_masks:
        copy_items(to.action_masks, envs, source.action_masks, envs, count, task.action_masks.item_size)
    if to.info and source.info:
        copy_items(to.info, envs, source.info, envs, count, task.info.item_size)


cdef Block gather_envs(const Job* job, const int32_t* ids, Py_ssize_t first, Py_ssize_t count, int slot) noexcept nogil:
    """Copy the envs `ids[first:first + count]` into the thread's scratch block, and return that block.

    Their actions were checked in the caller's order, so those lie in the batch's rows from `first` on.
    """
    cdef const Batch* batch = job.batch
    cdef const EnvArray* array
    cdef Block b = batch.scratch[slot].copy
    cdef Block taken = slice_envs(job, first, slot)
    cdef Py_ssize_t k
    if ASSERTIONS_ARE_ON:
        for k in range(whole_groups(count)):
            debug_assert(0 <= ids[first + k] < batch.envs.count, "each id, and the padding after them, names an env")
    attach_thread(&b, job, slot)
    b.count, b.first_index, b.ids = count, batch.first_index, ids + first
    b.shared_params, b.reset_options, b.context = taken.shared_params, taken.reset_options, taken.context
    b.param_offsets = batch.scratch_param_offsets
    if not taken.param_rows:
        b.param_rows = NULL
    for k in range(batch.array_count):
        array = batch.arrays + k
        if array_in(&b, array) == <void**>&b.actions:
            copy_array(array, &b, NULL, &taken, NULL, count)
        elif array_in(&b, array) == &b.param_rows:  # The padding lanes compute too, so they need valid values.
            copy_array(array, &b, NULL, &batch.envs, ids + first, whole_groups(count))
        else:
            copy_array(array, &b, NULL, &batch.envs, ids + first, count)
    return b


cdef void scatter_envs(const Batch* batch, const Block* b, const int32_t* ids) noexcept nogil:
    """Copy a block from `gather_envs` back to its places in the batch."""
    cdef Block envs = batch.envs
    cdef Py_ssize_t k
    for k in range(batch.array_count):
        if array_in(b, batch.arrays + k) != <void**>&b.actions:
            copy_array(batch.arrays + k, &envs, ids, b, NULL, b.count)
