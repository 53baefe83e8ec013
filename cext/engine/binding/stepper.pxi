# `step`, at once or in the background. At small sizes this file's own cost is most of a step's.

cdef struct Stepping:
    StepJob job
    const Kernels* kernels
    Py_ssize_t blocks
    int threads


cdef void run_step(void* argument) noexcept nogil:
    cdef Stepping* s = <Stepping*>argument
    run_on_pool(s.kernels.step, &s.job, s.blocks, s.threads, s.job.job.watch)


cdef inline bint run_check(Stepping* s) noexcept nogil:
    run_on_pool(s.kernels.check_actions, &s.job, s.blocks, s.threads, s.job.job.watch)
    return s.job.job.watch.fault < 0


@cython.final
@cython.no_gc_clear
cdef class Engine(Envs):
    cdef Stepping stepping
    cdef Pacer pacer
    cdef Background background
    cdef bint keeps_gil
    cdef tuple result
    cdef Output observations, rewards, terminated, truncated, ended
    cdef Output final_observations, episode_returns, episode_lengths, episode_times
    cdef Output action_masks, info, final_action_masks, final_info
    cdef object ended_array, final_array, episode_arrays, extra_records, reporter

    def __init__(self, *arguments, int mode, bint copy, bint quick, reporter, **keywords):
        """`quick` promises that a few hundred envs step in microseconds. A `reporter` turns records into dicts."""
        Envs.__init__(self, *arguments, **keywords)
        cdef Py_ssize_t n = self.count
        self.stepping.job.mode, self.stepping.kernels = mode, self.kernels
        self.stepping.blocks, self.reporter = block_count(n, self.block_size), reporter
        # With another thread busy, getting the GIL back takes milliseconds.
        self.keeps_gil = quick and n <= BLOCK

        def outputs(*dtypes):
            return [Output((n,), dtype, not copy) for dtype in dtypes]

        def records():
            return [field and Output((n, *field.shape), field.dtype, not copy) for field in self.fields.records]

        self.observations, self.action_masks, self.info = records()
        self.rewards, self.terminated, self.truncated = outputs(self.fields.rewards.dtype, bool, bool)
        if mode == SAME_STEP or self.batch.envs.returns:
            (self.ended,) = outputs(bool)
        if mode == SAME_STEP:
            self.final_observations, self.final_action_masks, self.final_info = records()
        if self.batch.envs.returns:
            self.episode_returns, self.episode_lengths, self.episode_times = outputs(np.float64, np.int64, np.float64)

    def __dealloc__(self):
        if not self.background.wait(0):
            self.watch.stop()
            with nogil:  # a user's step takes the GIL to print
                while not self.background.wait(1):
                    pass

    cdef inline bint point_at(self, actions) noexcept:
        """False unless the kernels can read `actions` as they lie."""
        if not cnp.PyArray_CheckExact(actions):
            return False
        cdef cnp.ndarray array = <cnp.ndarray>actions
        cdef int dimensions = cnp.PyArray_NDIM(array), dtype = action_dtype(array)
        if dtype < 0 or not 1 <= dimensions <= 2 or array.shape[0] != self.count:
            return False
        if (array.shape[1] if dimensions == 2 else 1) != self.batch.task.actions.rows:
            return False
        self.stepping.job.actions = Actions(<char*>cnp.PyArray_DATA(array), dtype)
        self.stepping.job.job = self.job(self.block_size)
        return True

    cdef object take(self, actions):
        """Point the job at the actions, and return the array to keep alive."""
        if not self.point_at(actions):
            actions = self.rules.step_actions(actions, self.count)
            if not self.point_at(actions):
                raise TypeError("the actions were not converted")
        return actions

    cdef int refuse(self, actions) except -1:
        if self.watch.cause == BAD_ACTION:
            raise self.rules.bad_action(actions, self.watch.fault)
        raise self.rules.episode_over(self.batch.first_index + self.watch.fault)

    cdef int prepare_outputs(self) except -1:
        cdef StepJob* job = &self.stepping.job
        self.result = (self.observations.next(), self.rewards.next(), self.terminated.next(), self.truncated.next(), {})
        job.records.observations, job.rewards = self.observations.data, self.rewards.data
        job.terminated, job.truncated = <uint8_t*>self.terminated.data, <uint8_t*>self.truncated.data
        if self.reporter is not None:
            self.extra_records = (
                next_or_none(self.action_masks, <void**>&job.records.action_masks),
                next_or_none(self.info, &job.records.info),
                next_or_none(self.final_action_masks, <void**>&job.final_records.action_masks),
                next_or_none(self.final_info, &job.final_records.info),
            )
        if self.ended is None:
            return 0
        self.ended_array = self.ended.next()
        job.ended = <uint8_t*>self.ended.data
        if self.final_observations is not None:
            self.final_array = self.final_observations.next()
            job.final_records.observations = self.final_observations.data
        if self.episode_returns is not None:
            self.episode_arrays = {
                "r": self.episode_returns.next(), "l": self.episode_lengths.next(), "t": self.episode_times.next()
            }
            job.episode_returns = <double*>self.episode_returns.data
            job.episode_lengths = <int64_t*>self.episode_lengths.data
            job.episode_times = <double*>self.episode_times.data
        return 0

    cdef tuple take_result(self):
        cdef tuple result = self.result
        cdef dict info = <dict>result[4]
        if self.watch.is_marked():
            if self.final_array is not None:
                info["final_obs"] = self.final_array
                info["_final_obs"] = cnp.PyArray_Copy(self.ended_array)
                info["final_info"] = {}
                info["_final_info"] = cnp.PyArray_Copy(self.ended_array)
            if self.episode_arrays is not None:
                info["episode"] = self.episode_arrays
                info["_episode"] = self.ended_array
        extra_records = self.extra_records
        self.result = self.ended_array = self.final_array = self.episode_arrays = self.extra_records = None
        if self.watch.fault >= 0:
            self.started = False
            self.raise_failure()
        if self.reporter is not None:
            return self.reporter.step(result, self.arrays["steps"], *extra_records)
        return result

    def step(self, actions):
        cdef Stepping* s = &self.stepping
        cdef bint good
        self.acquire()
        try:
            self.require_started()
            actions = self.take(actions)
            self.prepare_outputs()
            s.threads = self.pacer.begin(self.threads if s.blocks > 1 else 1)
            if self.keeps_gil:
                self.watch.begin(NULL)
                good = run_check(s)
                if good:
                    run_step(s)
            else:
                begin_watch(&self.watch)
                with nogil:
                    good = run_check(s)
                    if good:
                        run_step(s)
            if not good:
                self.refuse(actions)
            self.moves += 1
            self.pacer.end()
            if self.watch.was_stopped():
                self.started = False
                raise_if_interrupted(&self.watch)
            return self.take_result()
        finally:
            self.phase = IDLE

    cpdef int check_actions(self, actions) except -1:
        """Take the actions in, or raise. It needs the lock, and moves no env."""
        cdef Stepping* s = &self.stepping
        cdef bint good
        actions = self.take(actions)
        s.threads = self.threads if self.count * self.batch.task.step_cost > WORTH_WAKING else 1
        self.watch.begin(NULL)
        good = run_check(s)
        return 0 if good else self.refuse(actions)

    def step_async(self, actions):
        self.acquire()
        try:
            self.require_started()
            self.check_actions(actions)
            self.prepare_outputs()
            self.background.start(run_step, &self.stepping)
            self.phase = PENDING
            self.moves += 1
        except BaseException:
            self.phase = IDLE
            raise

    cdef bint wait(self, double timeout) except -1:
        """Wait for the pending step. Return holding the lock if it ends in time."""
        cdef double left, deadline = nanoseconds() * 1e-9 + timeout
        cdef bint done = False
        self.phase = IN_USE
        try:
            while True:
                left = deadline - nanoseconds() * 1e-9
                with nogil:
                    done = self.background.wait(min(max(left, 0), 0.05))
                if done or left <= 0:
                    return done
                PyErr_CheckSignals()
        finally:
            if not done:
                self.phase = PENDING

    def step_wait(self, double timeout):
        """None if the step is still running after `timeout` seconds."""
        if self.phase == IDLE:
            raise error.NoAsyncCallError("step_wait needs a call to step_async first", "step")
        if self.phase != PENDING:
            raise self.refusal()
        if not self.wait(timeout):
            return None
        try:
            return self.take_result()
        finally:
            self.phase = IDLE

    def close(self, double timeout):
        """A pending step gets `timeout` seconds to end. After that it stops at its next block."""
        if self.phase == IN_USE:
            raise self.refusal()
        if self.phase == PENDING and not self.wait(timeout):
            self.watch.stop()
        self.phase = CLOSED
