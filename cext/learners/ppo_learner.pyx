"""Runs PPO's loop over epochs and minibatches."""

cimport cython
cimport numpy as cnp
from learners.jobs cimport (
    APPROX_KL, BERNOULLI, CATEGORICAL, GAUSSIAN, METRIC_COUNT, ActorCritic, GradientJob, LearnerKernels, LossSettings,
)
from libc cimport math
from libc.stdint cimport int32_t, uint8_t
from nn.training cimport MAX_GROUPS, SAMPLES_PER_GROUP, TILE, Mlp, extras_of, group_size_for, last_layer
from runtime.debug cimport ASSERTIONS_ARE_ON, debug_assert
from runtime.threads cimport Watch
from widestep._native.arrays cimport aligned_zeros, divide_up, pointer
from widestep._native.networks cimport NativeNetwork, Optimizer, floats
from widestep._native.pool cimport Pacer, begin_watch, raise_if_interrupted, run_on_pool

import numpy as np

cnp.import_array()

DISTRIBUTIONS = {"categorical": CATEGORICAL, "gaussian": GAUSSIAN, "bernoulli": BERNOULLI}

cdef enum:  # A minibatch ends in one of these ways.
    STEPPED, REACHED_KL, FAILED


cdef void measure_advantages(GradientJob* job) noexcept nogil:
    """Set the mean and scale that normalise the minibatch's advantages. A single sample is left as it is."""
    # The sums are taken relative to the first advantage, so that a large mean costs no precision.
    cdef double origin = job.samples.advantages[job.minibatch[0]], offset, total = 0, squares = 0
    cdef Py_ssize_t i
    if job.count > 1:
        for i in range(job.count):
            offset = job.samples.advantages[job.minibatch[i]] - origin
            total += offset
            squares += offset * offset
        job.advantage_mean = origin + total / job.count
        job.advantage_scale = 1 / (math.sqrt(max(squares - total * total / job.count, 0) / (job.count - 1)) + 1e-8)


@cython.final
cdef class PPOLearner:
    """PPO's actor and critic, which one optimiser trains. It has no lock."""

    cdef const LearnerKernels* kernels
    cdef NativeNetwork actor, critic
    cdef Optimizer adam
    cdef ActorCritic model
    cdef Pacer pacer  # This times the minibatches, and shares them between threads only while that is faster.
    cdef object arrays  # The arrays that `model` points to.

    def __init__(
        self, size_t kernels, NativeNetwork actor not None, NativeNetwork critic not None, int distribution, choices
    ):
        """`choices` has the number of actor outputs for each component of an action."""
        self.kernels, self.actor, self.critic = <const LearnerKernels*>kernels, actor, critic
        self.adam = Optimizer(actor, critic, 1e-5)  # This is the epsilon of Stable-Baselines3's PPO.
        choices = np.array(choices, np.intp)
        rows = aligned_zeros((actor.threads, 3, last_layer(&actor.mlp).outputs, TILE), np.float32)
        self.arrays = choices, rows
        self.model = ActorCritic(
            &actor.mlp, &critic.mlp, distribution, len(choices), <Py_ssize_t*>cnp.PyArray_DATA(choices),
            <float*>cnp.PyArray_DATA(rows),
        )

    def train(
        self, actor_inputs, critic_inputs, actions, masks, log_probs, advantages, returns, values, orders, *,
        Py_ssize_t batch_size, double learning_rate, double clip_range, double clip_range_vf, double ent_coef,
        double vf_coef, double max_grad_norm, double max_kl, bint normalize_advantage,
    ):
        """Run one epoch for each row of `orders`, and take one step of Adam for each minibatch.

        Each network's inputs are its rows and their (mean, scale, limit). A row of `orders` lists indices of samples,
        which are trusted to be in range. Training stops before the step of a minibatch whose KL divergence is above
        `max_kl`. Return the means of the metrics over the minibatches, or None as soon as a gradient is not finite.
        """
        cdef Py_ssize_t count = len(actions), outputs = last_layer(self.model.actor).outputs
        cdef Py_ssize_t k, first, done = 0, epochs = orders.shape[0], used = orders.shape[1]
        cdef Py_ssize_t minibatches = divide_up(used, batch_size)
        cdef const int32_t* order = <int32_t*>pointer(orders, cnp.NPY_INT32, epochs * used, False)
        cdef Watch watch
        inverse_std = np.zeros(outputs, np.float32)
        shares, totals = np.zeros((2 * MAX_GROUPS, METRIC_COUNT)), np.zeros(METRIC_COUNT)
        cdef double* sums = <double*>cnp.PyArray_DATA(totals)

        if ASSERTIONS_ARE_ON:
            for k in range(epochs * used):
                debug_assert(0 <= order[k] < count, "a minibatch lists only rows of the samples")
        if not len(actor_inputs[0]) == len(critic_inputs[0]) == count:
            raise ValueError("the samples differ in number")
        k = min(divide_up(min(batch_size, used), SAMPLES_PER_GROUP), <Py_ssize_t>MAX_GROUPS)
        self.actor.reserve_groups(k)
        self.critic.reserve_groups(k)

        cdef GradientJob job
        job.model, job.watch = &self.model, &watch
        job.settings = LossSettings(clip_range, clip_range_vf, ent_coef, vf_coef)
        job.samples.observations[0] = self.actor.inputs_from(actor_inputs[0], actor_inputs[1])
        job.samples.observations[1] = self.critic.inputs_from(critic_inputs[0], critic_inputs[1])
        job.samples.actions = floats(actions, count * self.model.components)
        job.samples.masks = <uint8_t*>pointer(masks, cnp.NPY_BOOL, count * outputs, False)
        job.samples.log_probs, job.samples.advantages = floats(log_probs, count), floats(advantages, count)
        job.samples.returns, job.samples.values = floats(returns, count), floats(values, count)
        job.inverse_std, job.metrics = floats(inverse_std, outputs), <double*>cnp.PyArray_DATA(shares)

        cdef int outcome = STEPPED
        begin_watch(&watch)
        with nogil:
            while outcome == STEPPED and done < epochs * minibatches:
                first = done % minibatches * batch_size
                job.minibatch, job.count = order + done // minibatches * used + first, min(batch_size, used - first)
                job.advantage_mean, job.advantage_scale = 0, 1
                if normalize_advantage:
                    measure_advantages(&job)
                outcome = self.step(&job, learning_rate, max_grad_norm, max_kl, sums)
                done += 1
        raise_if_interrupted(&watch)
        return None if outcome == FAILED else totals / done

    cdef int step(
        self, GradientJob* job, double learning_rate, double max_grad_norm, double max_kl, double* totals
    ) noexcept nogil:
        """Train on one minibatch, and add its metrics to `totals`. Either all weights are updated or none are."""
        cdef const Mlp* actor = self.model.actor
        cdef Py_ssize_t k
        cdef double kl = 0
        for k in range(extras_of(actor).outputs):
            job.inverse_std[k] = math.exp(-actor.weights[extras_of(actor).start + k])
        job.group_size = group_size_for(job.count, SAMPLES_PER_GROUP)
        job.groups = divide_up(job.count, job.group_size)

        cdef int threads = self.pacer.begin(self.actor.threads)
        run_on_pool(self.kernels.ppo, job, 2 * job.groups, threads, job.watch)
        if job.watch.was_stopped():
            return FAILED
        for k in range(2 * job.groups * METRIC_COUNT):
            totals[k % METRIC_COUNT] += job.metrics[k]
        for k in range(job.groups):
            kl += job.metrics[k * METRIC_COUNT + APPROX_KL]
        if kl > max_kl:
            return REACHED_KL
        if not self.adam.step(job.groups, learning_rate, max_grad_norm, threads, job.watch):
            return FAILED
        self.pacer.end()
        return FAILED if job.watch.was_stopped() else STEPPED
