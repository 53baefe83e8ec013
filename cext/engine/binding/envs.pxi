# The memory of a batch of envs, and the lock on it.

cdef extern from "sharing.h" namespace "widestep":
    cdef cppclass Phase:
        int move(int start, int end)
        void set(int phase)

cdef enum:
    IDLE, IN_USE, PENDING, DEFERRED, CLOSED

cdef enum:
    BLOCK_NANOSECONDS = 16_000  # a block with more work than this is better split between threads
    BLOCK_BYTES = 1 << 19  # of state and records; more would not stay in the cache


cdef Py_ssize_t choose_block_size(const Task* t) noexcept:
    """A power of two, which cuts the usual numbers of envs into equal shares."""
    cdef Py_ssize_t envs = GROUP
    cdef Py_ssize_t size = t.state.rows * t.state.item_size + t.observations.item_size + t.info.item_size
    cdef Py_ssize_t most = min(BLOCK_NANOSECONDS // max(t.step_cost, 1), BLOCK_BYTES // size, <Py_ssize_t>BLOCK)
    while 2 * envs <= most:
        envs *= 2
    return envs


@cython.no_gc_clear
cdef class Envs:
    """Owns the arrays that kernels work on. Python reads and writes them too, as `arrays`, inside `with envs:`."""

    cdef Batch batch
    cdef const Kernels* kernels
    cdef Watch watch
    cdef Phase phase
    cdef int real_type
    cdef Py_ssize_t stride, block_size, listed_arrays
    cdef readonly int threads
    cdef readonly Py_ssize_t count, shape_count
    cdef readonly dict arrays
    cdef readonly cnp.ndarray action_bounds
    cdef public bint started
    cdef public uint64_t moves  # counts the calls that have moved the envs within their episodes
    cdef object rules, fields, param_arrays
    cdef list owned
    cdef tuple deferred

    def __init__(
        self, rules, size_t table, size_t kernels, Py_ssize_t count, *, fields, arrays, Py_ssize_t first_index,
        int threads, step_limit, action_bounds, bint whole_actions, reset_options, **_,
    ):
        """`rules` keeps the table alive and words errors. `set_params` must come before any other call."""
        cdef const Task* t = <const Task*>table
        cdef Block* b = &self.batch.envs
        require_match(t, fields)
        self.rules, self.fields, self.kernels, self.count = rules, fields, <const Kernels*>kernels, count
        self.threads, self.shape_count, self.block_size = min(threads, count), t.shape_count, choose_block_size(t)
        self.real_type = fields.rewards.dtype.num
        # Rows a power of two apart would compete for the same cache sets.
        self.stride = padded(count) + (5 * GROUP if count > BLOCK else 0)
        self.batch.task, self.batch.whole_actions, self.batch.first_index = t, whole_actions, first_index
        self.batch.most_steps = INT32_MAX if step_limit is None else step_limit - 1
        b.count, b.first_index, b.stride = count, first_index, self.stride

        self.action_bounds, self.owned = action_bounds, [reset_options]
        self.batch.action_low = <double*>pointer(action_bounds, cnp.NPY_FLOAT64, 2 * t.actions.rows, False)
        self.batch.action_high = self.batch.action_low + t.actions.rows
        b.reset_options = <double*>pointer(reset_options, cnp.NPY_FLOAT64, t.option_count, False)
        self.allocate_arrays(arrays)
        self.allocate_scratch()

    cdef char* allocate(self, Py_ssize_t size) except? NULL:
        if not size:
            return NULL
        cdef cnp.ndarray buffer = np.zeros(size + ALIGNMENT, np.uint8)
        self.owned.append(buffer)
        return aligned(buffer)

    cdef int allocate_arrays(self, arrays) except -1:
        cdef cnp.ndarray whole
        cdef Py_ssize_t k
        if len(arrays) >= MAX_ARRAYS:
            raise RuntimeError(f"a batch has room for {MAX_ARRAYS - 1} arrays")
        self.arrays = {}
        for k, entry in enumerate(arrays):
            field = entry.field
            if field.in_rows:
                whole = aligned_zeros((field.rows, self.stride), field.dtype)
                self.arrays[entry.name] = whole[:, :self.count]
            else:
                whole = aligned_zeros((self.stride, *field.shape), field.dtype)
                self.arrays[entry.name] = whole[:self.count]
            self.owned.append(whole)
            self.batch.arrays[k] = PerEnv(BLOCK_OFFSETS[entry.name], sized(field), entry.played)
            (<void**>(<char*>&self.batch.envs + self.batch.arrays[k].member))[0] = cnp.PyArray_DATA(whole)
        self.batch.array_count = self.listed_arrays = len(arrays)
        return 0

    cdef int allocate_scratch(self) except -1:
        cdef const Task* t = self.batch.task
        cdef Py_ssize_t slot, rows = min(padded(self.count), self.block_size)
        cdef Scratch* scratch
        self.batch.scratch = <Scratch*>self.allocate(self.threads * sizeof(Scratch))
        for slot in range(self.threads):
            scratch = self.batch.scratch + slot
            scratch.envs = <int32_t*>self.allocate((rows + GROUP) * sizeof(int32_t))
            scratch.records = self.allocate_records(rows)
            scratch.rewards = self.allocate(rows * t.rewards.item_size)
            scratch.terminated, scratch.truncated = <uint8_t*>self.allocate(rows), <uint8_t*>self.allocate(rows)
            scratch.chosen = <float*>self.allocate(rows * t.actions.rows * sizeof(float))
            scratch.log_probs = <float*>self.allocate(rows * sizeof(float))
            scratch.shapes = <float*>self.allocate(t.shape_count * SHAPE_SIZE * sizeof(float))
            scratch.returns = <double*>self.allocate(rows * sizeof(double))
            self.allocate_block(&scratch.copy, rows)
            scratch.copy.param_rows = self.allocate(rows * t.param_count * t.rewards.item_size)
        return 0

    cdef int allocate_for_repeats(self) except -1:
        """At first use, since few envs ever repeat an action."""
        cdef Py_ssize_t slot, rows = self.batch.scratch[0].copy.stride
        cdef Scratch* scratch
        cdef Records records
        for slot in range(self.threads):
            scratch = self.batch.scratch + slot
            if scratch.running:
                continue
            self.allocate_block(&scratch.held, rows)
            records = self.allocate_records(rows)
            scratch.held.observations, scratch.held.info = records.observations, records.info
            scratch.held.action_masks = records.action_masks
            scratch.held.rewards = self.allocate(rows * self.batch.task.rewards.item_size)
            scratch.held_envs = <int32_t*>self.allocate((rows + GROUP) * sizeof(int32_t))
            scratch.repeats_taken = <int32_t*>self.allocate(rows * sizeof(int32_t))
            scratch.running = <uint8_t*>self.allocate(rows)
        return 0

    cdef Records allocate_records(self, Py_ssize_t rows) except *:
        cdef const Task* t = self.batch.task
        return Records(
            self.allocate(rows * t.observations.item_size),
            <uint8_t*>self.allocate(rows * t.action_masks.item_size),
            self.allocate(rows * t.info.item_size),
        )

    cdef int allocate_block(self, Block* b, Py_ssize_t rows) except -1:
        cdef PerEnv array
        b.stride = rows
        for array in self.batch.arrays[:self.listed_arrays]:
            (<void**>(<char*>b + array.member))[0] = self.allocate(rows * array.field.rows * array.field.item_size)
        return 0

    cdef inline int acquire(self) except -1:
        cdef int found = self.phase.move(IDLE, IN_USE)
        if found != IDLE:
            raise self.refusal(found)
        return 0

    cdef object refusal(self, int phase):
        if phase == CLOSED:
            return error.ClosedEnvironmentError("these envs are closed")
        if phase == PENDING:
            return error.AlreadyPendingCallError("a step is pending: call step_wait first", "step")
        if phase == DEFERRED:
            with cython.critical_section(self):  # the one object that is read without the lock
                call = self.deferred[0]
            return error.AlreadyPendingCallError(f"a {call} is pending: call {call}_wait first", call)
        return RuntimeError("these envs are in use by another thread")

    def __enter__(self):
        self.acquire()

    def __exit__(self, *_):
        self.phase.set(IDLE)

    def defer(self, str call, result):
        """Refuse all else until `deferred_result` has taken this result, of a call too quick for a thread."""
        self.acquire()
        with cython.critical_section(self):
            self.deferred = call, result
        self.phase.set(DEFERRED)

    def deferred_result(self, str call):
        cdef int found = self.phase.move(DEFERRED, IN_USE)
        if found == CLOSED or found == IN_USE:
            raise self.refusal(found)
        if found != DEFERRED or self.deferred[0] != call:
            if found == DEFERRED:
                self.phase.set(DEFERRED)
            raise error.NoAsyncCallError(f"{call}_wait needs a call to {call}_async first", call)
        result = self.deferred[1]
        with cython.critical_section(self):
            self.deferred = call, None
        self.phase.set(IDLE)
        return result

    cpdef int require_started(self) except -1:
        if not self.started:
            raise self.rules.reset_needed()
        return 0

    cdef inline Job job(self, Py_ssize_t block_size) noexcept:
        return Job(&self.batch, &self.watch, block_size, nanoseconds() * 1e-9 if self.batch.envs.start_times else 0)

    cdef int run_blocks(self, Kernel kernel, Job* job, double cost_an_env) except -1:
        run(kernel, job, block_count(self.count, job.block_size), self.threads, cost_an_env * self.count)
        return self.raise_failure()

    cdef inline int raise_failure(self) except -1:
        if self.watch.fault >= 0:
            if self.watch.cause == POLICY_OVERFLOWED:
                raise overflow_error(self.batch.first_index + self.watch.fault)
            raise self.rules.failure(self.batch.first_index + self.watch.fault, self.watch.cause)
        return 0

    def new_param_rows(self, Py_ssize_t rows):
        return aligned_zeros((rows, self.stride), self.fields.rewards.dtype)

    def set_params(self, shared, row_of, rows, samplers):
        """`row_of` gives each parameter's row, or -1. `samplers` lists (parameter, is normal, table) in order."""
        cdef Py_ssize_t k, count = self.batch.task.param_count
        strides = self.stride, self.batch.scratch[0].copy.stride
        offsets = np.array([[row * stride if row >= 0 else -1 for row in row_of] for stride in strides], np.intp)
        cdef cnp.ndarray structs = np.zeros(len(samplers) * sizeof(Sampler), np.uint8)
        cdef Sampler* sampler = <Sampler*>cnp.PyArray_DATA(structs)
        for k, (param, normal, table) in enumerate(samplers):
            sampler[k] = Sampler(param, normal, len(table), NULL)
            sampler[k].table = <double*>pointer(table, cnp.NPY_FLOAT64, len(table) * SAMPLER_ROW, False)
        cdef Block b = self.batch.envs
        b.shared_params = <double*>pointer(shared, cnp.NPY_FLOAT64, count, False)
        b.param_offsets = <Py_ssize_t*>pointer(offsets, cnp.NPY_INTP, 2 * count, False)
        b.param_rows = pointer(rows, self.real_type, (max(row_of) + 1) * self.stride, True) if len(rows) else NULL
        self.batch.envs, self.batch.samplers, self.batch.sampler_count = b, sampler, len(samplers)
        self.batch.scratch_param_offsets = b.param_offsets + count
        self.batch.arrays[self.listed_arrays] = PerEnv(
            BLOCK_OFFSETS["param_rows"], Field(len(rows), self.batch.task.rewards.item_size), False
        )
        self.batch.array_count = self.listed_arrays + (len(rows) > 0)
        self.param_arrays = shared, offsets, rows, samplers, structs

    cdef Records records_in(self, observations, action_masks, info, Py_ssize_t count) except *:
        return Records(
            field_pointer(observations, self.fields.observations, count),
            <uint8_t*>field_pointer(action_masks, self.fields.action_masks, count),
            field_pointer(info, self.fields.info, count),
        )

    def observe(self, options=None, mask=None, bint completes=False):
        """Return every env's observations, action masks and info, as records, with None for what the task lacks.

        First, the masked envs, or all, are restarted if there are `options`, or get their hidden state if `completes`.
        """
        observations, action_masks, info = [
            field and np.empty((self.count, *field.shape), field.dtype) for field in self.fields.records
        ]
        cdef ResetJob r = ResetJob(
            self.job(self.block_size),
            <uint8_t*>pointer(mask, cnp.NPY_BOOL, self.count, False),
            <double*>pointer(options, cnp.NPY_FLOAT64, self.batch.task.option_count, False),
            completes,
            self.records_in(observations, action_masks, info, self.count),
        )
        if options is not None:
            self.started = False  # unless it runs to its end
        self.run_blocks(self.kernels.reset, &r.job, 3 + self.batch.task.step_cost // 2)
        self.started |= options is not None
        return observations, action_masks, info

    def draw(self, env_ids, cnp.ndarray images not None):
        cdef Py_ssize_t k, count = len(env_ids), height = images.shape[1], width = images.shape[2]
        cdef DrawJob d = DrawJob(
            self.job(1),
            <int64_t*>pointer(env_ids, cnp.NPY_INT64, count, False),
            Canvas(<uint8_t*>pointer(images, cnp.NPY_UINT8, count * height * width * 3, True), height, width),
        )
        for k in range(count):
            if not 0 <= d.envs[k] < self.count:
                raise ValueError(f"env_ids[{k}] is {d.envs[k]}, but there are {self.count} envs")
        run(self.kernels.draw, &d.job, count, self.threads, count * (2000 + 0.2 * height * width))
        self.raise_failure()
