# Uniformly random actions: in place of a network's, with the chance epsilon, or with no network at all.
#
# Uses forward.pxi: Lanes, lanes_from
# Uses choices.pxi: choices_of, log_prob_of_choice, uniform_choice
# Uses gaussians.pxi: across_span, log_density_at

from driver.table cimport Block
from libc.math cimport INFINITY, log1p
from nn.actor cimport Actor, Component, Network
from simd.lanes cimport (
    WIDTH, Random, RandomStorage, absolute, clip, exp, flag, load, log, maximum, real, round_down, store, where,
)
from simd.streams cimport FOR_ACTIONS


cdef extern from "<cmath>" nogil:
    double log_of "std::log"(double)

cdef enum:
    FIRST_EXPLORING_DRAW = 1 << 25  # far past the network's own, which epsilon therefore does not move


cdef inline real mixed(double epsilon, real by_network, real by_chance) noexcept nogil:
    """The log-probability of an action that has these two. At most one of them is -inf."""
    cdef real first = by_network + log1p(-epsilon), second = by_chance + log_of(epsilon)
    return maximum(first, second) + log(1.0 + exp(-absolute(first - second)))


cdef real explore_choices(
    const Actor* actor, const Lanes* lanes, const float* logits, float* spare, Random& random
) noexcept nogil:
    """Replace some of the actions, and return the log-probabilities of all."""
    cdef flag explores = random.unit() < actor.network.epsilon
    cdef real choice, allowed, by_network = real(0.0), by_chance = real(0.0)
    cdef Py_ssize_t k, count, first_choice = 0
    cdef float* row
    for k in range(actor.action_size):
        count, row = choices_of(actor.components + k), lanes.actions + k * lanes.stride
        choice = uniform_choice(lanes, first_choice, count, random.unit(), allowed)
        choice = where(explores, choice, load(row) - actor.components[k].low)
        store(row, choice + actor.components[k].low)
        by_network = by_network + log_prob_of_choice(actor.network, logits, count, choice, spare)
        by_chance = by_chance - log(allowed)
        first_choice += count
        logits += count * WIDTH
    return mixed(actor.network.epsilon, by_network, by_chance)


cdef real explore_box(
    const Actor* actor, const Lanes* lanes, const float* outputs, Random& random, real log_prob
) noexcept nogil:
    """The same. A deterministic network's own action has a probability, where any other has only a density."""
    cdef const Network* net = actor.network
    cdef const Component* component
    cdef flag explores = random.unit() < net.epsilon
    cdef real position, action, by_network = real(-INFINITY if net.deterministic else 0.0), by_chance = real(0.0)
    cdef Py_ssize_t k
    for k in range(actor.action_size):
        component = actor.components + k
        position = (2.0 * random.unit() - 1.0) + 5.9604644775390625e-08  # the middle of its cell, and so never -1
        action = where(explores, across_span(component, position), load(lanes.actions + k * lanes.stride))
        store(lanes.actions + k * lanes.stride, action)
        by_chance = by_chance - component.log_span
        by_chance = where((action < component.span_low) | (action > component.span_high), -INFINITY, by_chance)
        if not net.deterministic:
            by_network = by_network + log_density_at(actor, lanes, outputs, k, position)
    if net.deterministic:
        by_chance = where(explores, by_chance, -INFINITY)
    return mixed(net.epsilon, where(explores, by_network, log_prob), by_chance)


cdef inline real nearest_whole(real value) noexcept nogil:
    cdef real size = absolute(value)
    size = where(size < 8388608.0, size + 8388608.0 - 8388608.0, size)  # from 2**23 on, floats are whole
    return where(value < 0.0, -size, size)


cdef inline real draw_in_box(const Actor* actor, const Component* component, Random& random) noexcept nogil:
    """Unbounded sides get Gymnasium's distributions."""
    cdef double low = component.span_low, high = component.span_high
    if high - low < 3e38:
        return low + round_down(random.unit() * (high - low + 1)) if actor.whole else random.uniform(low, high)
    if low > -1e38:
        return low - log(1.0 - random.unit())
    if high < 1e38:
        return high + log(1.0 - random.unit())
    return random.normal()


cdef void choose_at_random(const Actor* actor, Block* b) noexcept nogil:
    cdef RandomStorage storage
    cdef Random random
    cdef Lanes lanes
    cdef const Component* component
    cdef real action, allowed
    cdef Py_ssize_t i, k, count, first_choice
    for i from 0 <= i < b.count by WIDTH:
        lanes = lanes_from(actor, b, i, 1)
        random = Random(storage, b.streams + i, NULL, b.steps + i, FOR_ACTIONS)
        first_choice = 0
        for k in range(actor.action_size):
            component = actor.components + k
            if actor.choice_count:
                count = choices_of(component)
                action = component.low + uniform_choice(&lanes, first_choice, count, random.unit(), allowed)
                first_choice += count
            else:
                action = draw_in_box(actor, component, random)
                if actor.whole:
                    action = nearest_whole(action)
            store(b.actions + k * b.stride + i, clip(action, component.low, component.high))
