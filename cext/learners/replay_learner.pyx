"""Runs the gradient steps of SAC, TD3 and DQN on batches from a replay buffer."""

cimport cython
cimport numpy as cnp
from learners.jobs cimport ACTOR_LOSS, CRITIC_LOSS, LOG_PROB, REPLAY_METRIC_COUNT, LearnerKernels, Replay, ReplayJob
from libc cimport math
from libc.stdint cimport int64_t, uint8_t
from nn.training cimport MAX_GROUPS, TILE, NetworkInputs, group_size_for, last_layer
from runtime.threads cimport Kernel, Watch
from widestep._native.arrays cimport aligned_zeros, divide_up, pointer
from widestep._native.networks cimport NativeNetwork, Optimizer, floats
from widestep._native.pool cimport Pacer, begin_watch, raise_if_interrupted, run_on_pool

import numpy as np

cnp.import_array()

cdef enum:
    GROUP_SIZE = 128  # A group has work for several networks, so it can be smaller than PPO's.

cdef double ADAM_EPSILON = 1e-8

NOISE_PADDING = TILE  # The kernels may read this many floats past the noise.


@cython.final
cdef class ReplayLearner:
    """The networks of an off-policy agent, and the sums of their losses. It has no lock.

    DQN has one critic and no actor. SAC has no target actor. The public attributes are the settings for the next call.
    """

    cdef const LearnerKernels* kernels
    cdef Optimizer actor, target_actor, critics, target_critics
    cdef ReplayJob job
    cdef Pacer pacer  # This times the gradient steps, and shares them between threads only while that is faster.
    cdef object arrays  # The arrays that `job` points to.
    cdef int threads
    cdef double[<int>MAX_GROUPS * <int>REPLAY_METRIC_COUNT] shares

    cdef public double learning_rate, gamma, tau, max_grad_norm, target_policy_noise, target_noise_clip
    cdef public double ent_coef, target_entropy  # `ent_coef` is NaN if it is learned.
    cdef public int64_t policy_delay  # The actor takes a step on every this many of the critics'.
    cdef public int64_t target_interval  # Likewise for the target networks. With 0, only `update_targets` moves them.
    # This has the logarithm of the learned `ent_coef`, Adam's two moments for it, and Adam's number of steps.
    cdef readonly cnp.ndarray entropy_state
    # These have the sums of the critics' loss, the actor's loss and `ent_coef`, and the number of terms in each.
    cdef readonly cnp.ndarray sums, terms

    def __init__(self, size_t kernels, critics, target_critics, NativeNetwork actor, NativeNetwork target_actor):
        """Take lists of one or two critics and of their targets. The actor and its target may each be None."""
        cdef NativeNetwork critic = critics[0]
        cdef ReplayJob* job = &self.job
        self.kernels, self.threads = <const LearnerKernels*>kernels, critic.threads
        self.critics = Optimizer(critic, critics[1] if actor is not None else None, ADAM_EPSILON)
        self.target_critics = Optimizer(target_critics[0], target_critics[1] if actor is not None else None, 0)
        job.critics, job.target_critics = self.critics.job.networks, self.target_critics.job.networks
        job.replay.observation_size, job.replay.action_size = critic.mlp.layers.inputs, 1
        if actor is not None:
            self.actor, job.actor, job.next_actor = Optimizer(actor, None, ADAM_EPSILON), &actor.mlp, &actor.mlp
            job.replay.observation_size = actor.mlp.layers.inputs
            job.replay.action_size = critic.mlp.layers.inputs - actor.mlp.layers.inputs
            job.is_gaussian = last_layer(job.actor).outputs == 2 * job.replay.action_size
        if target_actor is not None:
            self.target_actor, job.next_actor = Optimizer(target_actor, None, 0), &target_actor.mlp
        job.replay.record_size = 2 * job.replay.observation_size + job.replay.action_size + 2
        job.rows_size, job.metrics = (5 * job.replay.action_size + 1) * TILE, self.shares
        self.arrays = aligned_zeros((self.threads, job.rows_size), np.float32)
        job.rows = <float*>cnp.PyArray_DATA(self.arrays)
        self.entropy_state, self.sums, self.terms = np.zeros(4), np.zeros(3), np.zeros(3)
        self.max_grad_norm, self.policy_delay = math.INFINITY, 1

    def update_targets(self):
        """Move the target networks a fraction `tau` of the way to their own."""
        cdef Watch watch
        self.blend(1, &watch)

    def train(self, records, Py_ssize_t count, forbidden, normalization, cnp.ndarray draws not None, noise):
        """Take one gradient step for each row of the (steps, batch) `draws`, on the first `count` records.

        `normalization` is (mean, scale, limit). `noise` is flat, and has (steps, 2, action size, batch) normal draws
        and then NOISE_PADDING more. Return False as soon as a gradient is not finite. That step is not taken.
        """
        cdef ReplayJob* job = &self.job
        cdef Replay* replay = &job.replay
        cdef Py_ssize_t step, steps = draws.shape[0], capacity = len(records)
        cdef Py_ssize_t size = job.critics[0].layers.inputs, choices = last_layer(job.critics[0]).outputs
        cdef Watch watch
        if not 0 < count <= capacity:
            raise ValueError("the replay buffer is empty")
        mean, scale, limit = normalization
        replay.records = NetworkInputs(
            floats(records, capacity * replay.record_size), floats(mean, size), floats(scale, size), limit
        )
        replay.count, replay.forbidden = count, <uint8_t*>pointer(forbidden, cnp.NPY_BOOL, capacity * choices, False)
        job.watch, job.count, job.group_size = &watch, draws.shape[1], group_size_for(draws.shape[1], GROUP_SIZE)
        job.gamma = self.gamma
        job.target_noise, job.target_noise_clip = self.target_policy_noise, self.target_noise_clip
        job.draws = <double*>pointer(draws, cnp.NPY_FLOAT64, steps * job.count, False)
        cdef Py_ssize_t groups = divide_up(job.count, job.group_size), noise_size = replay.action_size * job.count
        cdef const float* normals = floats(noise, 2 * steps * noise_size + TILE) if job.actor else NULL
        self.critics.first.reserve_groups(groups)
        if job.actor:
            self.critics.second.reserve_groups(groups)
            self.actor.first.reserve_groups(groups)

        cdef double* arrays[3]
        arrays[0], arrays[1] = <double*>cnp.PyArray_DATA(self.sums), <double*>cnp.PyArray_DATA(self.terms)
        arrays[2] = <double*>cnp.PyArray_DATA(self.entropy_state)
        cdef bint succeeded = True
        begin_watch(&watch)
        with nogil:
            for step in range(steps):
                job.noise = normals + 2 * step * noise_size if normals else NULL
                succeeded = self.step(groups, arrays[0], arrays[1], arrays[2])
                if not succeeded:
                    break
                job.draws += job.count
        raise_if_interrupted(&watch)
        return succeeded

    cdef bint step(self, Py_ssize_t groups, double* sums, double* terms, double* entropy_state) noexcept nogil:
        """Take one step for the critics, and one for the actor and the targets if they are due."""
        cdef ReplayJob* job = &self.job
        cdef bint learns_ent_coef = math.isnan(self.ent_coef)
        cdef int threads = self.pacer.begin(self.threads if groups > 1 else 1)
        job.ent_coef = math.exp(entropy_state[0]) if learns_ent_coef else self.ent_coef
        if not self.descend(self.critics, self.kernels.critics if job.actor else self.kernels.dqn, groups, threads):
            return False
        sums[0] += self.mean_of(CRITIC_LOSS, groups)
        terms[0] += 1
        if job.actor and self.critics.first.steps % self.policy_delay == 0:
            job.noise += job.replay.action_size * job.count
            if not self.descend(self.actor, self.kernels.actor, groups, threads):
                return False
            sums[1], sums[2] = sums[1] + self.mean_of(ACTOR_LOSS, groups), sums[2] + job.ent_coef
            terms[1] = terms[2] = terms[1] + 1
            if learns_ent_coef:
                scalar_adam(entropy_state, -(self.mean_of(LOG_PROB, groups) + self.target_entropy), self.learning_rate)
        # As in Stable-Baselines3, SAC's targets move on the first step of each interval, and TD3's on the last.
        if self.target_interval and (self.critics.first.steps - job.is_gaussian) % self.target_interval == 0:
            self.blend(threads, job.watch)
        self.pacer.end()
        return True

    cdef bint descend(self, Optimizer adam, Kernel gradients, Py_ssize_t groups, int threads) noexcept nogil:
        """Compute some networks' gradients and step them. Return False if that is interrupted or not finite."""
        run_on_pool(gradients, &self.job, groups, threads, self.job.watch)
        if self.job.watch.was_stopped():
            return False
        return adam.step(groups, self.learning_rate, self.max_grad_norm, threads, self.job.watch)

    cdef double mean_of(self, int metric, Py_ssize_t groups) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t group
        for group in range(groups):
            total += self.shares[group * REPLAY_METRIC_COUNT + metric]
        return total

    cdef void blend(self, int threads, Watch* watch) noexcept nogil:
        self.critics.blend_into(self.target_critics, self.tau, threads, watch)
        if self.job.next_actor != self.job.actor:
            self.actor.blend_into(self.target_actor, self.tau, threads, watch)


cdef void scalar_adam(double* state, double gradient, double learning_rate) noexcept nogil:
    """Take a step of Adam for one number. `state` has that number, its two moments, and the count of steps."""
    state[1], state[2], state[3] = 0.9 * state[1] + 0.1 * gradient, 0.999 * state[2] + 0.001 * gradient**2, state[3] + 1
    cdef double first = state[1] / (1 - math.pow(0.9, state[3])), second = state[2] / (1 - math.pow(0.999, state[3]))
    state[0] -= learning_rate * first / (math.sqrt(second) + ADAM_EPSILON)
