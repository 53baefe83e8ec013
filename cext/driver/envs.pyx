"""Owns the memory of a batch of envs, and the lock on it. It also resets, observes and draws them."""

cimport cython
cimport numpy as cnp
from driver.jobs cimport (
    MAX_ARRAYS, MAX_BLOCK, SAMPLER_ROW, DrawJob, EnvArray, Job, Kernels, Records, ResetJob, Sampler, Scratch,
)
from driver.table cimport GROUP, Block, Field, Task, whole_groups
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from nn.inference.policy cimport POLICY_OVERFLOWED
from render.shapes cimport SHAPE_SIZE, Canvas
from runtime.threads cimport Kernel, nanoseconds
from widestep._native.arrays cimport ALIGNMENT, aligned, aligned_zeros, divide_up, field_pointer, pointer
from widestep._native.pool cimport run_job
from widestep._native.task_table cimport TaskTable, size_of

import numpy as np
from gymnasium import error

from widestep._native.policies import overflow_error
from widestep._native.task_table import BLOCK_OFFSETS

cnp.import_array()

cdef enum:
    MAX_BLOCK_NANOSECONDS = 16_000  # A block with more work than this is better split between threads.
    MAX_BLOCK_BYTES = 1 << 19  # More state and records than this would not stay in the cache.


cdef Py_ssize_t choose_block_size(const Task* t, Py_ssize_t count, int threads) noexcept:
    """Return the envs in a block. It is a power of two, which cuts the usual numbers of envs into equal shares."""
    cdef Py_ssize_t envs = GROUP, env_bytes = t.state_bytes + t.observations.item_size + t.info.item_size
    cdef Py_ssize_t limit = min(MAX_BLOCK_NANOSECONDS // max(t.step_cost, 1), MAX_BLOCK_BYTES // env_bytes)
    if t.sorted_envs:  # Threads need two blocks each, so that the quicker can take over from the slower.
        limit = min(t.sorted_envs, count // (2 * threads)) if threads > 1 else t.sorted_envs
    while 2 * envs <= min(limit, <Py_ssize_t>MAX_BLOCK):
        envs *= 2
    return envs


@cython.no_gc_clear
cdef class Envs:
    """The arrays that kernels work on. Python reads and writes them too, as `arrays`, inside `with envs:`."""

    def __init__(
        self, rules, TaskTable table not None, size_t kernels, Py_ssize_t count, *, arrays, Py_ssize_t first_index,
        int threads, step_limit, action_bounds, bint whole_actions, reset_options,
    ):
        """Allocate the envs. `rules` converts actions and builds errors. Call `set_params` before anything else."""
        cdef const Task* t = &table.task
        cdef Block* b = &self.batch.envs
        self.rules, self.fields, self.kernels, self.count = rules, table.fields, <const Kernels*>kernels, count
        self.threads, self.shape_count = min(threads, count), t.shape_count
        self.block_size = choose_block_size(t, count, self.threads)
        self.real_type = self.fields.rewards.dtype.num
        # Rows that lay a power of two apart would compete for the same sets of the cache.
        self.stride = whole_groups(count) + (5 * GROUP if count > MAX_BLOCK else 0)
        self.batch.task, self.batch.whole_actions, self.batch.first_index = t, whole_actions, first_index
        self.batch.max_untruncated_steps = INT32_MAX if step_limit is None else step_limit - 1
        b.count, b.first_index, b.stride = count, first_index, self.stride

        self.action_bounds, self.owned = action_bounds, [table, reset_options]
        self.batch.action_low = <double*>pointer(action_bounds, cnp.NPY_FLOAT64, 2 * t.actions.rows, False)
        self.batch.action_high = self.batch.action_low + t.actions.rows
        b.reset_options = <double*>pointer(reset_options, cnp.NPY_FLOAT64, t.option_count, False)
        self.allocate_arrays(arrays)
        self.allocate_scratch()

    cdef char* allocate(self, Py_ssize_t size) except? NULL:
        """Return aligned, zeroed memory that lives as long as the envs, or null for a size of 0."""
        if not size:
            return NULL
        cdef cnp.ndarray buffer = np.zeros(size + ALIGNMENT, np.uint8)
        self.owned.append(buffer)
        return aligned(buffer)

    cdef int allocate_arrays(self, arrays) except -1:
        """Allocate the arrays that _env/arrays.py lists. Python gets views of them without the padding."""
        cdef cnp.ndarray whole
        cdef Py_ssize_t k
        if len(arrays) >= MAX_ARRAYS:
            raise RuntimeError(f"a batch can have at most {MAX_ARRAYS - 1} arrays")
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
            self.batch.arrays[k] = EnvArray(BLOCK_OFFSETS[entry.name], size_of(field), entry.copied)
            (<void**>(<char*>&self.batch.envs + self.batch.arrays[k].member))[0] = cnp.PyArray_DATA(whole)
        self.batch.array_count = self.listed_arrays = len(arrays)
        return 0

    cdef int allocate_scratch(self) except -1:
        cdef const Task* t = self.batch.task
        cdef Py_ssize_t slot, rows = min(whole_groups(self.count), self.block_size)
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
            scratch.workspace = self.allocate(t.workspace_bytes)
            self.allocate_block(&scratch.copy, rows)
            scratch.copy.param_rows = self.allocate(rows * t.param_count * t.rewards.item_size)
        return 0

    cdef int allocate_for_repeats(self) except -1:
        """Allocate the buffers for repeated actions, unless that is done. Most batches never need them."""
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
        """Give a block its own copy of each listed array, for `rows` envs."""
        cdef EnvArray array
        b.stride = rows
        for array in self.batch.arrays[:self.listed_arrays]:
            (<void**>(<char*>b + array.member))[0] = self.allocate(rows * array.field.rows * array.field.item_size)
        return 0

    cdef int acquire(self) except -1:
        """Take the lock, or raise. It never waits."""
        cdef int found = self.phase.move(IDLE, IN_USE)
        if found != IDLE:
            raise self.refusal(found)
        return 0

    cdef object refusal(self, int phase):
        """Return the error for a call that found the lock in this phase."""
        if phase == CLOSED:
            return error.ClosedEnvironmentError("these envs are closed")
        if phase == PENDING:
            return error.AlreadyPendingCallError("a step is pending: call step_wait first", "step")
        if phase == DEFERRED:
            with cython.critical_section(self):  # This is the only object that is read without the lock.
                call = self.deferred[0]
            return error.AlreadyPendingCallError(f"a {call} is pending: call {call}_wait first", call)
        return RuntimeError("these envs are in use by another thread")

    def __enter__(self):
        self.acquire()

    def __exit__(self, *_):
        self.phase.set(IDLE)

    def defer(self, str call, result):
        """Keep the result of an asynchronous call that was too quick to need a thread.

        Every other call is refused until `deferred_result` has taken it.
        """
        self.acquire()
        with cython.critical_section(self):
            self.deferred = call, result
        self.phase.set(DEFERRED)

    def deferred_result(self, str call):
        """Return the result that `defer` kept for this call, and release the lock."""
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

    cdef Job job(self, Py_ssize_t block_size) noexcept:
        return Job(&self.batch, &self.watch, block_size, nanoseconds() * 1e-9 if self.batch.envs.start_times else 0)

    cdef int run_blocks(self, Kernel kernel, Job* job, double cost_per_env) except -1:
        """Run a kernel on every block, and raise if it fails. `cost_per_env` is an estimate in nanoseconds."""
        run_job(kernel, job, divide_up(self.count, job.block_size), self.threads, job.watch, cost_per_env * self.count)
        return self.raise_failure()

    cdef int raise_failure(self) except -1:
        """Raise the error of the first env that failed in the last job, if any did, or else give its warnings."""
        if self.watch.failed_index >= 0:
            if self.watch.cause == POLICY_OVERFLOWED:
                raise overflow_error(self.batch.first_index + self.watch.failed_index)
            raise self.rules.failure(self.batch.first_index + self.watch.failed_index, self.watch.cause)
        if self.watch.all_notices():
            self.rules.warn(self.watch.all_notices())
        return 0

    def new_param_rows(self, Py_ssize_t rows):
        """Return padded rows for `set_params`, one for each parameter that differs between envs."""
        return aligned_zeros((rows, self.stride), self.fields.rewards.dtype)

    def set_params(self, shared, row_of, rows, samplers, cnp.ndarray context not None):
        """Point the envs at new parameters, and at the task's context for them.

        `shared` has each parameter's value, and `row_of` its index in `rows`, or -1 if it is shared. Both are in the
        order in which the physics reads them. `samplers` lists (parameter, draw, is normal, table), by rising draw.
        """
        cdef Py_ssize_t k, count = self.batch.task.param_count
        strides = self.stride, self.batch.scratch[0].copy.stride
        offsets = np.array([[row * stride if row >= 0 else -1 for row in row_of] for stride in strides], np.intp)
        cdef cnp.ndarray structs = np.zeros(len(samplers) * sizeof(Sampler), np.uint8)
        cdef Sampler* sampler = <Sampler*>cnp.PyArray_DATA(structs)
        for k, (param, draw, normal, table) in enumerate(samplers):
            sampler[k] = Sampler(param, draw, normal, len(table), NULL)
            sampler[k].table = <double*>pointer(table, cnp.NPY_FLOAT64, len(table) * SAMPLER_ROW, False)
        cdef Block b = self.batch.envs
        b.shared_params = <double*>pointer(shared, cnp.NPY_FLOAT64, count, False)
        b.param_offsets = <Py_ssize_t*>pointer(offsets, cnp.NPY_INTP, 2 * count, False)
        b.param_rows = pointer(rows, self.real_type, (max(row_of) + 1) * self.stride, True) if len(rows) else NULL
        b.context = pointer(context, cnp.PyArray_TYPE(context), cnp.PyArray_SIZE(context), False)
        self.batch.envs, self.batch.samplers, self.batch.sampler_count = b, sampler, len(samplers)
        self.batch.scratch_param_offsets = b.param_offsets + count
        self.batch.arrays[self.listed_arrays] = EnvArray(
            BLOCK_OFFSETS["param_rows"], Field(len(rows), self.batch.task.rewards.item_size), False
        )
        self.batch.array_count = self.listed_arrays + (len(rows) > 0)
        self.param_arrays = shared, offsets, rows, samplers, structs, context

    cdef Records records_in(self, observations, action_masks, info, Py_ssize_t count) except *:
        """Return checked pointers into arrays of `count` records. An array may be None."""
        return Records(
            field_pointer(observations, self.fields.observations, count),
            <uint8_t*>field_pointer(action_masks, self.fields.action_masks, count),
            field_pointer(info, self.fields.info, count),
        )

    def observe(self, options=None, mask=None, bint renews=False):
        """Return every env's observation, action mask and info as arrays of records, with None for what the task lacks.

        First, the envs of `mask` (or all) are reset if `options` are given, or get new carried state if `renews`.
        """
        observations, action_masks, info = [
            field and np.empty((self.count, *field.shape), field.dtype) for field in self.fields.records
        ]
        cdef ResetJob r = ResetJob(
            self.job(self.block_size),
            <uint8_t*>pointer(mask, cnp.NPY_BOOL, self.count, False),
            <double*>pointer(options, cnp.NPY_FLOAT64, self.batch.task.option_count, False),
            renews,
            self.records_in(observations, action_masks, info, self.count),
        )
        if options is not None:
            self.started = False  # A reset that is cut off leaves some envs unstarted.
        self.run_blocks(self.kernels.reset, &r.job, 3 + self.batch.task.step_cost // 2)
        self.started |= options is not None
        return observations, action_masks, info

    def draw(self, env_ids, cnp.ndarray images not None):
        """Paint the listed envs into `images`, which is (len(env_ids), height, width, 3)."""
        cdef Py_ssize_t k, count = len(env_ids), height = images.shape[1], width = images.shape[2]
        cdef DrawJob d = DrawJob(
            self.job(1),
            <int64_t*>pointer(env_ids, cnp.NPY_INT64, count, False),
            Canvas(<uint8_t*>pointer(images, cnp.NPY_UINT8, count * height * width * 3, True), height, width),
        )
        for k in range(count):
            if not 0 <= d.envs[k] < self.count:
                raise ValueError(f"env_ids[{k}] is {d.envs[k]}, but there are {self.count} envs")
        run_job(self.kernels.draw, &d, count, self.threads, &self.watch, count * (2000 + 0.2 * height * width))
        self.raise_failure()
