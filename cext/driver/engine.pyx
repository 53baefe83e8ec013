"""Steps a batch of envs, at once or in the background. For a small batch, this file takes most of a step's time."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from driver.jobs cimport BAD_ACTION, MAX_BLOCK, SAME_STEP, Actions
from driver.table cimport whole_groups
from libc.stdint cimport int32_t, int64_t, uint8_t
from runtime.threads cimport nanoseconds
from widestep._native.arrays cimport divide_up, pointer
from widestep._native.envs cimport CLOSED, DEFERRED, IDLE, IN_USE, PENDING, Envs, action_dtype
from widestep._native.outputs cimport Outputs
from widestep._native.pool cimport WORTH_WAKING, begin_watch, raise_if_interrupted, run_on_pool, start_in_background

import numpy as np
from gymnasium import error

cnp.import_array()

cdef enum:
    # Checking actions that have this many numbers in all takes less time than sharing a job between threads.
    MAX_NUMBERS_FOR_ONE_THREAD = 2048


cdef void run_step(void* argument) noexcept nogil:
    cdef Stepping* s = <Stepping*>argument
    run_on_pool(s.kernels.step, &s.job, s.blocks, s.threads, s.job.job.watch)


cdef inline bint run_check(Stepping* s) noexcept nogil:
    """Copy the actions into the envs, and return False if any env cannot step."""
    cdef bint are_few = s.job.count * s.job.job.batch.task.actions.rows <= MAX_NUMBERS_FOR_ONE_THREAD
    run_on_pool(s.kernels.check_actions, &s.job, s.blocks, 1 if are_few else s.threads, s.job.job.watch)
    return s.job.job.watch.failed_index < 0


@cython.final
@cython.no_gc_clear
cdef class Engine(Envs):
    """A batch of envs that can step. Its `step` methods take the lock themselves."""

    def __init__(self, *arguments, int mode, bint copy, bint quick, reporter, **keywords):
        """Allocate the envs, as `Envs` does.

        `quick` promises that a few hundred envs step in microseconds. A `reporter` turns the records into dicts.
        """
        Envs.__init__(self, *arguments, **keywords)
        self.stepping.job.mode, self.stepping.kernels, self.copies, self.reporter = mode, self.kernels, copy, reporter
        # A short step keeps the GIL, because getting it back from a busy thread takes milliseconds.
        self.keeps_gil = quick and self.count <= MAX_BLOCK
        self.outputs_of_all = self.new_outputs(self.count)
        self.choose_all()

    cdef Outputs new_outputs(self, Py_ssize_t count):
        cdef bint same_step = self.stepping.job.mode == SAME_STEP
        return Outputs(count, self.fields, same_step, self.batch.envs.returns != NULL, not self.copies)

    cdef void choose_all(self) noexcept:
        """Make the next step move every env once."""
        self.stepping.job.ids = NULL
        self.stepping.job.count, self.stepping.job.repeats = self.count, 1
        self.stepping.blocks = divide_up(self.count, self.block_size)
        self.outputs = self.outputs_of_all

    cdef int choose_some(self, env_ids) except -1:
        """Make the next step move only these envs, at a cost in proportion to their number."""
        cdef cnp.ndarray given = self.rules.env_ids(env_ids, self.count)
        cdef Py_ssize_t k, repeated = -1, count = len(given)
        cdef const int64_t* numbers = <int64_t*>pointer(given, cnp.NPY_INT64, count, False)
        if self.listed is None:
            self.listed = np.zeros(self.count, np.uint8)
        if self.outputs_of_some is None or self.outputs_of_some.count != count:
            self.ids, self.outputs_of_some = np.zeros(whole_groups(count), np.int32), self.new_outputs(count)
        cdef uint8_t* listed = <uint8_t*>cnp.PyArray_DATA(self.listed)
        cdef int32_t* ids = <int32_t*>cnp.PyArray_DATA(self.ids)
        for k in range(count):
            ids[k] = <int32_t>numbers[k]
            if listed[ids[k]] and repeated < 0:
                repeated = k
            listed[ids[k]] = True
        for k in range(count):
            listed[ids[k]] = False
        if repeated >= 0:
            raise ValueError(f"env_ids[{repeated}] is {ids[repeated]} again, but an env can take only one action")
        self.stepping.job.ids, self.stepping.job.count = ids, count
        self.stepping.blocks = divide_up(count, self.block_size)
        self.outputs = self.outputs_of_some
        return 0

    cdef Py_ssize_t env_in_row(self, Py_ssize_t row) noexcept:
        """Return the index in the whole batch of the env that this row of the actions is for."""
        return self.batch.first_index + (self.stepping.job.ids[row] if self.stepping.job.ids else row)

    def __dealloc__(self):
        if not self.background.wait(0):
            self.watch.stop()
            with nogil:  # A user's step needs the GIL in order to print.
                while not self.background.wait(1):
                    pass

    cdef bint point_at(self, actions) noexcept:
        """Point the job at the actions. Return False if the kernels cannot read them in place."""
        if not cnp.PyArray_CheckExact(actions):
            return False
        cdef cnp.ndarray array = <cnp.ndarray>actions
        cdef int dimensions = cnp.PyArray_NDIM(array), dtype = action_dtype(array)
        if dtype < 0 or not 1 <= dimensions <= 2 or array.shape[0] != self.stepping.job.count:
            return False
        if (array.shape[1] if dimensions == 2 else 1) != self.batch.task.actions.rows:
            return False
        self.stepping.job.actions = Actions(<char*>cnp.PyArray_DATA(array), dtype)
        self.stepping.job.job = self.job(self.block_size)
        return True

    cdef object take(self, actions):
        """Point the job at the actions, converted if need be, and return the array that must be kept alive."""
        if not self.point_at(actions):
            actions = self.rules.step_actions(actions, self.stepping.job.count, self.stepping.job.ids != NULL)
            if not self.point_at(actions):
                raise TypeError("the actions were not converted")
        return actions

    cdef int refuse(self, actions) except -1:
        """Raise the error for the env that the check of the actions reported."""
        if self.watch.cause == BAD_ACTION:
            raise self.rules.bad_action(actions, self.watch.failed_index)
        raise self.rules.episode_over(self.env_in_row(self.watch.failed_index))

    cdef tuple take_result(self):
        """Return the finished step's results, or raise if the task failed."""
        cdef tuple result = self.outputs.take_result(self.watch.any_episode_ended())
        if self.watch.failed_index >= 0:
            self.started = False
            raise self.rules.failure(self.env_in_row(self.watch.failed_index), self.watch.cause)
        if self.watch.all_notices():
            self.rules.warn(self.watch.all_notices())
        if self.reporter is None:
            return result
        steps = self.arrays["steps"]
        if self.stepping.job.ids:
            steps = steps[self.ids[:self.stepping.job.count]]
        return self.reporter.step(result, steps, *self.outputs.take_records())

    def step(self, actions, env_ids=None, Py_ssize_t repeats=1):
        """Step all envs, or those of `env_ids`, taking each action `repeats` times or until its episode ends."""
        cdef Stepping* s = &self.stepping
        cdef bint good, plain = env_ids is None and repeats == 1
        self.acquire()
        try:
            self.require_started()
            if env_ids is not None:
                self.choose_some(env_ids)
            if repeats > 1:
                self.allocate_for_repeats()
                s.job.repeats = repeats
            actions = self.take(actions)
            self.outputs.prepare(&s.job)
            s.threads = self.pacer.begin(self.threads if s.blocks > 1 else 1)
            if self.keeps_gil and repeats == 1:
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
            if not plain:
                self.choose_all()
            self.phase.set(IDLE)

    cpdef int check_actions(self, actions) except -1:
        """Copy the actions into the envs, or raise if any is bad. It moves no env. The caller must hold the lock."""
        cdef Stepping* s = &self.stepping
        cdef bint good
        actions = self.take(actions)
        s.threads = self.threads if self.count * self.batch.task.step_cost > WORTH_WAKING else 1
        self.watch.begin(NULL)
        good = run_check(s)
        return 0 if good else self.refuse(actions)

    def step_async(self, actions):
        """Check the actions, and start the step on another thread."""
        self.acquire()
        try:
            self.require_started()
            self.check_actions(actions)
            self.outputs.prepare(&self.stepping.job)
            start_in_background(&self.background, run_step, &self.stepping)
            self.moves += 1
            self.phase.set(PENDING)
        except BaseException:
            self.phase.set(IDLE)
            raise

    cdef bint wait(self, double timeout) except -1:
        """Return True if the pending step ends in time. If Ctrl-C comes, release the caller's lock and raise."""
        cdef double left, deadline = nanoseconds() * 1e-9 + timeout
        cdef bint done
        try:
            while True:
                left = deadline - nanoseconds() * 1e-9
                with nogil:
                    done = self.background.wait(min(max(left, 0), 0.05))
                if done or left <= 0:
                    return done
                PyErr_CheckSignals()
        except BaseException:
            self.phase.set(PENDING)
            raise

    def step_wait(self, double timeout):
        """Return the pending step's results, or None if it is still running after `timeout` seconds."""
        cdef int found = self.phase.move(PENDING, IN_USE)
        if found == IDLE or found == DEFERRED:
            raise error.NoAsyncCallError("step_wait needs a call to step_async first", "step")
        if found != PENDING:
            raise self.refusal(found)
        if not self.wait(timeout):
            self.phase.set(PENDING)
            return None
        try:
            return self.take_result()
        finally:
            self.phase.set(IDLE)

    def close(self, double timeout):
        """Refuse all later calls. A pending step has `timeout` seconds to end, and then stops at its next block."""
        cdef int found = self.phase.move(IDLE, CLOSED)
        if found == IDLE or found == CLOSED:
            return
        if found == IN_USE or self.phase.move(found, IN_USE) != found:
            raise self.refusal(IN_USE)
        if found == PENDING and not self.wait(timeout):
            self.watch.stop()
        self.phase.set(CLOSED)
