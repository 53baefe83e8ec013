# The memory of a batch of envs, and the lock on it.

cdef enum:
    IDLE, IN_USE, PENDING, CLOSED


@cython.no_gc_clear
cdef class Envs:
    """Owns the arrays that kernels work on. Python reads and writes them too, inside `with envs:`.

    The rows of `state` are `stride` long, and only the first `count` entries of any array are envs.
    """

    cdef Batch batch
    cdef const Kernels* kernels
    cdef Watch watch
    cdef int phase, real_type
    cdef readonly int threads
    cdef readonly Py_ssize_t count, stride, shape_count
    cdef readonly cnp.ndarray state, steps, status, streams, generators, returns, start_times, action_bounds
    cdef public bint started
    cdef object rules, param_arrays
    cdef list owned

    def __init__(
        self, rules, size_t table, size_t kernels, Py_ssize_t count, *, Py_ssize_t first_index, int threads,
        step_limit, bint episode_stats, action_bounds, bint discrete, reset_options, **_,
    ):
        """`rules` keeps the table alive and words errors. `set_params` must come before any other call."""
        cdef const Task* t = <const Task*>table
        cdef Block* b = &self.batch.envs
        if t.version != TABLE_VERSION or t.size != sizeof(Task):
            raise RuntimeError(f"a task table of version {t.version} met an engine of version {TABLE_VERSION}")
        self.rules, self.kernels, self.count, self.owned = rules, <const Kernels*>kernels, count, []
        self.threads, self.shape_count = min(threads, count), t.shape_count
        self.real_type = cnp.NPY_FLOAT64 if t.real_size == 8 else cnp.NPY_FLOAT32
        # Rows a power of two apart would compete for the same cache sets.
        self.stride = padded(count) + (5 * GROUP if count > BLOCK else 0)
        self.batch.task, self.batch.discrete, self.batch.first_index = t, discrete, first_index
        self.batch.most_steps = INT32_MAX if step_limit is None else step_limit - 1

        self.state = aligned_zeros((t.state_size, self.stride), f"f{t.real_size}")
        self.steps = aligned_zeros((self.stride,), np.int32)
        self.status = aligned_zeros((self.stride,), np.uint8)
        self.streams = aligned_zeros((self.stride, 4), np.uint32)
        b.count, b.stride, b.state = count, self.stride, cnp.PyArray_DATA(self.state)
        b.steps, b.status = <int32_t*>cnp.PyArray_DATA(self.steps), <uint8_t*>cnp.PyArray_DATA(self.status)
        b.streams = <Stream*>cnp.PyArray_DATA(self.streams)
        b.actions = <float*>self.allocate(t.action_size * self.stride * sizeof(float))
        if t.real_size == 8:
            self.generators = aligned_zeros((self.stride, 4), np.uint64)
            b.generators = <Pcg64*>cnp.PyArray_DATA(self.generators)
        if episode_stats:
            self.returns = aligned_zeros((self.stride,), np.float64)
            self.start_times = aligned_zeros((self.stride,), np.float64)
            self.batch.returns = <double*>cnp.PyArray_DATA(self.returns)
            self.batch.start_times = <double*>cnp.PyArray_DATA(self.start_times)

        self.action_bounds = action_bounds
        self.batch.action_low = <float*>pointer(action_bounds, cnp.NPY_FLOAT32, 2 * t.action_size, False)
        self.batch.action_high = self.batch.action_low + t.action_size
        self.owned.append(reset_options)
        b.reset_options = <double*>pointer(reset_options, cnp.NPY_FLOAT64, t.option_count, False)
        self.allocate_scratch()

    cdef char* allocate(self, Py_ssize_t size) except NULL:
        cdef cnp.ndarray buffer = np.zeros(size + ALIGNMENT, np.uint8)
        self.owned.append(buffer)
        return aligned(buffer)

    cdef int allocate_scratch(self) except -1:
        cdef const Task* t = self.batch.task
        cdef Py_ssize_t rows = min(padded(self.count), <Py_ssize_t>BLOCK)
        cdef int slot
        self.batch.scratch = <Scratch*>self.allocate(self.threads * sizeof(Scratch))
        for slot in range(self.threads):
            self.batch.scratch[slot] = Scratch(
                envs=<int32_t*>self.allocate((rows + GROUP) * sizeof(int32_t)),
                observations=<float*>self.allocate(rows * t.observation_size * sizeof(float)),
                rewards=self.allocate(rows * t.real_size),
                terminated=<uint8_t*>self.allocate(rows),
                truncated=<uint8_t*>self.allocate(rows),
                log_probs=<float*>self.allocate(rows * sizeof(float)),
                shapes=<float*>self.allocate(t.shape_count * SHAPE_SIZE * sizeof(float)),
                state=self.allocate(rows * t.state_size * t.real_size),
                actions=<float*>self.allocate(rows * t.action_size * sizeof(float)),
                steps=<int32_t*>self.allocate(rows * sizeof(int32_t)),
                status=<uint8_t*>self.allocate(rows),
                generators=<Pcg64*>self.allocate(rows * sizeof(Pcg64) if t.real_size == 8 else 0),
                returns=<double*>self.allocate(rows * sizeof(double)),
            )
        return 0

    cdef inline int acquire(self) except -1:
        if self.phase != IDLE:
            raise self.refusal()
        self.phase = IN_USE
        return 0

    cdef object refusal(self):
        if self.phase == CLOSED:
            return error.ClosedEnvironmentError("these envs are closed")
        if self.phase == PENDING:
            return error.AlreadyPendingCallError("a step is pending: call step_wait first", "step")
        return RuntimeError("these envs are in use by another thread")

    def __enter__(self):
        self.acquire()

    def __exit__(self, *_):
        self.phase = IDLE

    cpdef int require_started(self) except -1:
        if not self.started:
            raise error.ResetNeeded("these envs need a reset first")
        return 0

    cdef inline Job job(self, Py_ssize_t block_size) noexcept:
        return Job(&self.batch, &self.watch, block_size, nanoseconds() * 1e-9 if self.batch.returns else 0)

    cdef int run_blocks(self, Kernel kernel, Job* job, double cost_an_env) except -1:
        run(kernel, job, block_count(self.count, job.block_size), self.threads, cost_an_env * self.count)
        return self.raise_failure()

    cdef inline int raise_failure(self) except -1:
        if self.watch.fault >= 0:
            raise self.rules.failure(self.batch.first_index + self.watch.fault, self.watch.cause)
        return 0

    def new_param_rows(self, Py_ssize_t rows):
        return aligned_zeros((rows, self.stride), self.state.dtype)

    def set_params(self, shared, row_of, rows, samplers):
        """`row_of` gives each parameter's row, or -1. `samplers` lists (parameter, is normal, table) in order."""
        cdef Py_ssize_t k, count = self.batch.task.param_count
        offsets = np.array([row * self.stride if row >= 0 else -1 for row in row_of], np.intp)
        cdef cnp.ndarray structs = np.zeros(len(samplers) * sizeof(Sampler), np.uint8)
        cdef Sampler* sampler = <Sampler*>cnp.PyArray_DATA(structs)
        for k, (param, normal, table) in enumerate(samplers):
            sampler[k] = Sampler(param, normal, len(table), NULL)
            sampler[k].table = <double*>pointer(table, cnp.NPY_FLOAT64, len(table) * SAMPLER_ROW, False)
        cdef Block b = self.batch.envs
        b.shared_params = <double*>pointer(shared, cnp.NPY_FLOAT64, count, False)
        b.param_offsets = <Py_ssize_t*>pointer(offsets, cnp.NPY_INTP, count, False)
        b.param_rows = pointer(rows, self.real_type, (max(row_of) + 1) * self.stride, True) if len(rows) else NULL
        self.batch.envs, self.batch.samplers, self.batch.sampler_count = b, sampler, len(samplers)
        self.param_arrays = shared, offsets, rows, samplers, structs

    def reset(self, options, mask):
        """Restart the masked envs, or all, and return every env's observation. Without options, restart none."""
        cdef const Task* t = self.batch.task
        cdef cnp.ndarray observations = np.empty((self.count, t.observation_size), np.float32)
        cdef ResetJob r = ResetJob(
            self.job(BLOCK),
            <uint8_t*>pointer(mask, cnp.NPY_BOOL, self.count, False),
            <double*>pointer(options, cnp.NPY_FLOAT64, t.option_count, False),
            <float*>cnp.PyArray_DATA(observations),
        )
        if options is not None:
            self.started = False  # unless it runs to its end
        self.run_blocks(self.kernels.reset, &r.job, 5)
        self.started |= options is not None
        return observations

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
