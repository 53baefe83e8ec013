# The loss of Mnih et al., "Human-level control through deep reinforcement learning" (2015). It is the Huber loss
# between Q(s, a) and r + gamma max Q_target(s', a'), where the maximum is over the actions that the next state allows.
#
# Uses passes.pxi: backward_pass, forward_pass, own_tape
# Uses replay.pxi: Transitions, draw_transitions, load_inputs, next_observation_at, record_of

from learners.jobs cimport CRITIC_LOSS, REPLAY_METRIC_COUNT, ReplayJob
from libc.math cimport INFINITY, fabsf
from libc.stdint cimport uint8_t
from libc.string cimport memset
from nn.matrices cimport ADD, REPLACE, Matrix
from nn.training cimport TILE, Mlp, last_layer
from runtime.debug cimport debug_assert


cdef inline float best_allowed(const float* values, Py_ssize_t choices, const uint8_t* forbidden) noexcept nogil:
    """Return the largest allowed value in one sample's lane. A mask that allows nothing counts as allowing all."""
    cdef float best = -INFINITY
    cdef Py_ssize_t k
    if forbidden:
        for k in range(choices):
            best = best if forbidden[k] else max(best, values[k * TILE])
    if best == -INFINITY:
        for k in range(choices):
            best = max(best, values[k * TILE])
    return best


cdef void dqn_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Write the gradient for one group of the batch, and that group's share of the loss."""
    cdef const ReplayJob* job = <const ReplayJob*>argument
    cdef const Mlp* net = job.critics[0]
    cdef Py_ssize_t i, first, start = item * job.group_size, end = min(start + job.group_size, job.count)
    cdef Py_ssize_t size = job.replay.observation_size, choices = last_layer(net).outputs
    cdef Py_ssize_t[<int>TILE] taken
    cdef float[<int>TILE] errors
    cdef float* tape = own_tape(net, slot)
    cdef float* values
    cdef const uint8_t* forbidden
    cdef double loss = 0
    cdef Transitions tile
    cdef Matrix inputs
    for first from start <= first < end by TILE:
        if job.watch.should_stop(slot):
            return
        draw_transitions(job, first, end, &tile)
        inputs = load_inputs(job, &tile, net, tape, next_observation_at(&job.replay), size)
        values = forward_pass(job.target_critics[0], inputs, tape, tile.count)
        for i in range(tile.count):
            forbidden = job.replay.forbidden + tile.indices[i] * choices if job.replay.forbidden else NULL
            errors[i] = -(tile.rewards[i] + tile.discounts[i] * best_allowed(values + i, choices, forbidden))

        inputs = load_inputs(job, &tile, net, tape, 0, size)
        values = forward_pass(net, inputs, tape, tile.count)
        for i in range(tile.count):
            taken[i] = <Py_ssize_t>record_of(&job.replay, tile.indices[i])[size]
            debug_assert(0 <= taken[i] < choices, "an action is the index of a choice")
            errors[i] += values[taken[i] * TILE + i]
            loss += 0.5 * errors[i] * errors[i] if fabsf(errors[i]) < 1 else fabsf(errors[i]) - 0.5
        memset(values, 0, choices * TILE * sizeof(float))
        for i in range(tile.count):
            values[taken[i] * TILE + i] = (1 if errors[i] > 1 else -1 if errors[i] < -1 else errors[i]) / job.count
        backward_pass(
            net, inputs, tape, tile.count, slot, net.gradients + item * net.size, REPLACE if first == start else ADD
        )
    job.metrics[item * REPLAY_METRIC_COUNT + CRITIC_LOSS] = loss / job.count
