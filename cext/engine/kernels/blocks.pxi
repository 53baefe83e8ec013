# Views of part of a batch, and lists of its envs.

cdef inline void* offset(const void* array, Py_ssize_t index, Py_ssize_t item_size) noexcept nogil:
    return <char*>array + index * item_size


cdef inline Py_ssize_t whole_groups(Py_ssize_t count) noexcept nogil:
    return (count + GROUP - 1) & -<Py_ssize_t>GROUP


cdef inline void** array_in(const Block* b, const PerEnv* array) noexcept nogil:
    return <void**>offset(b, array.member, 1)


cdef inline Block slice_envs(const Job* job, Py_ssize_t first, int slot) noexcept nogil:
    """The job's block that begins with env `first`."""
    cdef const Batch* batch = job.batch
    cdef Block b = batch.envs
    cdef void** array
    cdef Py_ssize_t k
    b.count, b.watch, b.slot = min(job.block_size, b.count - first), job.watch, slot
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
    if to:
        memcpy(offset(to, first, size), rows, count * size)


cdef inline void copy_item(void* to, Py_ssize_t at, const void* items, Py_ssize_t k, Py_ssize_t size) noexcept nogil:
    if size == sizeof(float):  # the commonest, with no call
        memcpy(<float*>to + at, <const float*>items + k, sizeof(float))
    else:
        memcpy(offset(to, at, size), offset(items, k, size), size)


cdef inline void* item_or_null(void* array, Py_ssize_t index, Field field) noexcept nogil:
    return offset(array, index, field.item_size) if array else NULL


cdef inline Records records_from(const Task* task, Records records, Py_ssize_t first) noexcept nogil:
    return Records(
        item_or_null(records.observations, first, task.observations),
        <uint8_t*>item_or_null(records.action_masks, first, task.action_masks),
        item_or_null(records.info, first, task.info),
    )


cdef inline void write_records_to(Block* b, Records records) noexcept nogil:
    b.observations, b.action_masks, b.info = records.observations, records.action_masks, records.info


cdef inline void copy_records(const Task* task, Records to, Py_ssize_t first, const Block* b) noexcept nogil:
    copy_rows(to.observations, first, b.observations, b.count, task.observations.item_size)
    copy_rows(to.action_masks, first, b.action_masks, b.count, task.action_masks.item_size)
    copy_rows(to.info, first, b.info, b.count, task.info.item_size)


cdef inline void use_scratch_outputs(Block* b, const Scratch* scratch) noexcept nogil:
    write_records_to(b, scratch.records)
    b.rewards = scratch.rewards
    b.terminated = scratch.terminated


cdef inline void set_real(void* array, Py_ssize_t index, double value, Py_ssize_t size) noexcept nogil:
    if size == 4:
        (<float*>array)[index] = <float>value
    else:
        (<double*>array)[index] = value


cdef inline Py_ssize_t list_envs(int32_t* envs, Py_ssize_t first, Py_ssize_t count, octets chosen) noexcept nogil:
    """Append the chosen envs of the group at `first`, short of `count`, and return how many."""
    cdef uint64_t bits = chosen.nonzero()
    if not bits:
        return 0
    if count - first < GROUP:
        bits &= (<uint64_t>1 << (count - first)) - 1
    return append_set_bits(envs, <int32_t>first, bits)


cdef inline Py_ssize_t list_ended(const Block* b, int32_t* envs) noexcept nogil:
    cdef Py_ssize_t i, found = 0
    for i from 0 <= i < b.count by GROUP:
        found += list_envs(envs + found, i, b.count, load_octets(b.status + i) & ENDED)
    return found


cdef inline void report_failure(const Job* job, const Block* b, Py_ssize_t first) noexcept nogil:
    if not job.watch.was_stopped():
        job.watch.report(first + b.failed_env, b.failure_cause)


cdef inline void mark_running(const Block* b, uint8_t* to) noexcept nogil:
    cdef Py_ssize_t i, count = b.count
    cdef const uint8_t* status = b.status
    for i in range(count):
        to[i] = status[i] & ENDED == 0
