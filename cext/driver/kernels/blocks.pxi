# Cuts a batch into blocks, copies their outputs, and lists the envs of a block that have some status.

from driver.jobs cimport MAX_BLOCK, Batch, EnvArray, Job, Records, Scratch
from driver.table cimport ENDED, GROUP, Block, Field, Task, whole_groups
from libc.stdint cimport int32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset
from runtime.debug cimport ASSERTIONS_ARE_ON, debug_assert
from runtime.threads cimport Watch
from simd.bytes cimport GroupBytes, append_set_bits, load_bytes


cdef inline void* offset(const void* array, Py_ssize_t index, Py_ssize_t item_size) noexcept nogil:
    return <char*>array + index * item_size


cdef inline void** array_in(const Block* b, const EnvArray* array) noexcept nogil:
    """Return the address of the block's pointer to this array."""
    return <void**>offset(b, array.member, 1)


cdef inline void attach_thread(Block* b, const Job* job, int slot) noexcept nogil:
    """Give the block what belongs to the thread that is about to work on it."""
    b.watch, b.slot, b.workspace = job.watch, slot, job.batch.scratch[slot].workspace


cdef inline Block slice_envs(const Job* job, Py_ssize_t first, int slot) noexcept nogil:
    """Return the job's block that begins with env `first`. It is a view of the batch, not a copy."""
    cdef const Batch* batch = job.batch
    cdef Block b = batch.envs
    cdef void** array
    cdef Py_ssize_t k
    debug_assert(0 <= first < b.count and first % GROUP == 0, "a block begins at a group of the batch")
    debug_assert(job.block_size <= MAX_BLOCK, "a block has at most MAX_BLOCK envs")
    b.count = min(job.block_size, b.count - first)
    debug_assert(whole_groups(b.count) <= batch.scratch[slot].copy.stride, "a block fits in its thread's buffers")
    attach_thread(&b, job, slot)
    b.first_index += first
    for k in range(batch.array_count if first else 0):
        array = array_in(&b, batch.arrays + k)
        array[0] = offset(array[0], first, batch.arrays[k].field.item_size)
    return b


cdef int should_stop(const Block* b) noexcept nogil:
    return (<Watch*>b.watch).should_stop(<int>b.slot)


cdef inline void copy_rows(
    void* to, Py_ssize_t first, const void* rows, Py_ssize_t count, Py_ssize_t size
) noexcept nogil:
    """Copy `count` rows of `size` bytes to `to[first:]`, unless `to` is null."""
    if to:
        memcpy(offset(to, first, size), rows, count * size)


cdef inline void copy_item(void* to, Py_ssize_t at, const void* items, Py_ssize_t k, Py_ssize_t size) noexcept nogil:
    """Copy `items[k]` to `to[at]`, for items of `size` bytes."""
    if size == sizeof(float):  # This is the commonest size, and a constant size needs no call.
        memcpy(<float*>to + at, <const float*>items + k, sizeof(float))
    else:
        memcpy(offset(to, at, size), offset(items, k, size), size)


cdef inline void* item_or_null(void* array, Py_ssize_t index, Field field) noexcept nogil:
    return offset(array, index, field.item_size) if array else NULL


cdef inline Records records_from(const Task* task, Records records, Py_ssize_t first) noexcept nogil:
    """Return the records from env `first` on."""
    return Records(
        item_or_null(records.observations, first, task.observations),
        <uint8_t*>item_or_null(records.action_masks, first, task.action_masks),
        item_or_null(records.info, first, task.info),
    )


cdef inline void write_records_to(Block* b, Records records) noexcept nogil:
    b.observations, b.action_masks, b.info = records.observations, records.action_masks, records.info


cdef inline void copy_records(const Task* task, Records to, Py_ssize_t first, const Block* b) noexcept nogil:
    """Copy the block's records to `to`, from env `first` on."""
    copy_rows(to.observations, first, b.observations, b.count, task.observations.item_size)
    copy_rows(to.action_masks, first, b.action_masks, b.count, task.action_masks.item_size)
    copy_rows(to.info, first, b.info, b.count, task.info.item_size)


cdef inline void use_scratch_outputs(Block* b, const Scratch* scratch) noexcept nogil:
    write_records_to(b, scratch.records)
    b.rewards = scratch.rewards
    b.terminated = scratch.terminated


cdef inline void set_real(void* array, Py_ssize_t index, double value, Py_ssize_t size) noexcept nogil:
    """Store a value in an array of floats or of doubles, as `size` says."""
    if size == 4:
        (<float*>array)[index] = <float>value
    else:
        (<double*>array)[index] = value


cdef inline Py_ssize_t list_envs(int32_t* envs, Py_ssize_t first, Py_ssize_t count, GroupBytes chosen) noexcept nogil:
    """List the chosen envs of the group that begins at `first`, and return how many. Lanes past `count` are skipped."""
    cdef uint64_t bits = chosen.nonzero()
    if not bits:
        return 0
    if count - first < GROUP:
        bits &= (<uint64_t>1 << (count - first)) - 1
    return append_set_bits(envs, <int32_t>first, bits)


cdef inline Py_ssize_t list_ended(const Block* b, int32_t* envs) noexcept nogil:
    """List the envs whose episodes have ended, and return how many there are."""
    cdef Py_ssize_t i, found = 0
    for i from 0 <= i < b.count by GROUP:
        found += list_envs(envs + found, i, b.count, load_bytes(b.status + i) & ENDED)
    return found


cdef inline void report_failure(const Job* job, const Block* b, Py_ssize_t first) noexcept nogil:
    """Report the block's failed env, unless the task only gave up because the job was stopped."""
    if not job.watch.was_stopped():
        debug_assert(0 <= b.failed_env < b.count, "a task that fails names an env of its block")
        job.watch.report(first + b.failed_env, b.failure_cause)


cdef inline void mark_running(const Block* b, uint8_t* to) noexcept nogil:
    """Write 1 for each env whose episode is running, and 0 for the others."""
    cdef Py_ssize_t i, count = b.count
    cdef const uint8_t* status = b.status
    for i in range(count):
        to[i] = status[i] & ENDED == 0


cdef inline void pad_list(const Block* b, int32_t* envs, Py_ssize_t count) noexcept nogil:
    """Pad a list of envs with env 0 before a task gets it, since a task reads a whole vector of entries at a time."""
    cdef Py_ssize_t k
    if ASSERTIONS_ARE_ON:
        for k in range(count):
            debug_assert(0 <= envs[k] < b.count, "a list names only envs of its block")
    memset(envs + count, 0, GROUP * sizeof(int32_t))
