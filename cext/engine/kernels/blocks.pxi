# Views of part of a batch, and lists of its envs.

cdef inline void* offset(const void* array, Py_ssize_t index, Py_ssize_t item_size) noexcept nogil:
    return <char*>array + index * item_size


cdef inline Py_ssize_t whole_groups(Py_ssize_t count) noexcept nogil:
    return (count + GROUP - 1) & -<Py_ssize_t>GROUP


cdef inline Block slice_envs(const Batch* batch, Py_ssize_t first, Py_ssize_t most) noexcept nogil:
    cdef Block b = batch.envs
    b.count = min(most, b.count - first)
    b.state = offset(b.state, first, batch.task.real_size)
    b.actions += first
    b.steps += first
    b.status += first
    b.streams += first
    if b.param_rows:
        b.param_rows = offset(b.param_rows, first, batch.task.real_size)
    if b.generators:
        b.generators += first
    return b


cdef inline void use_scratch_outputs(Block* b, const Scratch* scratch) noexcept nogil:
    b.observations = scratch.observations
    b.rewards = scratch.rewards
    b.terminated = scratch.terminated


cdef inline void copy_rows(
    void* to, Py_ssize_t first, const void* rows, Py_ssize_t count, Py_ssize_t size
) noexcept nogil:
    if to:
        memcpy(offset(to, first, size), rows, count * size)


cdef inline double get_real(const void* array, Py_ssize_t index, Py_ssize_t size) noexcept nogil:
    return (<const float*>array)[index] if size == 4 else (<const double*>array)[index]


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
    job.watch.report(first + b.failed_env, b.failure_cause)
