# Draws random actions. The random policy takes nothing else, and an epsilon-greedy policy takes one in place of its
# network's action with probability epsilon.
#
# Uses forward.pxi: EnvLanes, env_lanes
# Uses choices.pxi: count_choices, log_prob_of_choice, uniform_choice
# Uses gaussians.pxi: log_density_at, scale_to_span

from driver.table cimport Block
from libc.math cimport INFINITY, log1p
from nn.inference.policy cimport ActionComponent, Policy, PolicyNetwork
from simd.lanes cimport (
    WIDTH, Random, RandomStorage, absolute, clip, exp, flag, load, log, maximum, real, round_down, store, where,
)
from simd.streams cimport FOR_ACTIONS


cdef extern from "<cmath>" nogil:
    double scalar_log "std::log"(double)

cdef enum:
    # Exploration's random numbers begin far past the network's own, so setting epsilon does not change those.
    FIRST_EXPLORING_DRAW = 1 << 25


cdef inline real mixture_log_prob(double epsilon, real network_log_p, real uniform_log_p) noexcept nogil:
    """Return an action's log-probability under the epsilon-greedy policy.

    The arguments are its log-probabilities under the network and under a uniform draw. At most one of them is -inf.
    """
    cdef real first = network_log_p + log1p(-epsilon), second = uniform_log_p + scalar_log(epsilon)
    return maximum(first, second) + log(1.0 + exp(-absolute(first - second)))


cdef real explore_choices(
    const Policy* policy, const EnvLanes* lanes, const float* logits, float* scratch, Random& random
) noexcept nogil:
    """Replace each lane's discrete action with probability epsilon, and return every lane's log-probability."""
    cdef flag explores = random.uniform01() < policy.network.epsilon
    cdef real choice, allowed, network_log_p = real(0.0), uniform_log_p = real(0.0)
    cdef Py_ssize_t k, count, first_choice = 0
    cdef float* row
    for k in range(policy.action_size):
        count, row = count_choices(policy.components + k), lanes.actions + k * lanes.stride
        choice = uniform_choice(lanes, first_choice, count, random.uniform01(), allowed)
        choice = where(explores, choice, load(row) - policy.components[k].low)
        store(row, choice + policy.components[k].low)
        network_log_p = network_log_p + log_prob_of_choice(policy.network, logits, count, choice, scratch)
        uniform_log_p = uniform_log_p - log(allowed)
        first_choice += count
        logits += count * WIDTH
    return mixture_log_prob(policy.network.epsilon, network_log_p, uniform_log_p)


cdef real explore_box(
    const Policy* policy, const EnvLanes* lanes, const float* outputs, Random& random, real log_prob
) noexcept nogil:
    """Replace each lane's continuous action with probability epsilon, and return every lane's log-probability.

    `log_prob` belongs to the network's own action. If the network is deterministic, that action has a probability
    while a random one has only a density, so the two are never added.
    """
    cdef const PolicyNetwork* net = policy.network
    cdef const ActionComponent* component
    cdef flag explores = random.uniform01() < net.epsilon
    cdef real position, action, network_log_p = real(-INFINITY if net.deterministic else 0.0), uniform_log_p = real(0.0)
    cdef Py_ssize_t k
    for k in range(policy.action_size):
        component = policy.components + k
        # Adding 2**-24 moves a draw to the middle of the interval that it stands for, so it is never -1.
        position = (2.0 * random.uniform01() - 1.0) + 5.9604644775390625e-08
        action = where(explores, scale_to_span(component, position), load(lanes.actions + k * lanes.stride))
        store(lanes.actions + k * lanes.stride, action)
        uniform_log_p = uniform_log_p - component.log_span
        uniform_log_p = where((action < component.span_low) | (action > component.span_high), -INFINITY, uniform_log_p)
        if not net.deterministic:
            network_log_p = network_log_p + log_density_at(policy, lanes, outputs, k, position)
    if net.deterministic:
        uniform_log_p = where(explores, uniform_log_p, -INFINITY)
    return mixture_log_prob(net.epsilon, where(explores, network_log_p, log_prob), uniform_log_p)


cdef inline real nearest_whole(real value) noexcept nogil:
    """Round to the nearest whole number, with ties to even."""
    cdef real size = absolute(value)
    # Every float from 2**23 on is whole, so adding that much rounds away the fraction.
    size = where(size < 8388608.0, size + 8388608.0 - 8388608.0, size)
    return where(value < 0.0, -size, size)


cdef inline real draw_in_box(const Policy* policy, const ActionComponent* component, Random& random) noexcept nogil:
    """Sample one component of a Box from the distribution that Gymnasium uses.

    That is uniform between two bounds, exponential from a single bound, and normal if there is none.
    """
    cdef double low = component.span_low, high = component.span_high
    if high - low < 3e38:
        if policy.whole_actions:
            return low + round_down(random.uniform01() * (high - low + 1))
        return random.uniform(low, high)
    if low > -1e38:
        return low - log(1.0 - random.uniform01())
    if high < 1e38:
        return high + log(1.0 - random.uniform01())
    return random.normal()


cdef void choose_at_random(const Policy* policy, Block* b) noexcept nogil:
    """Write the random policy's actions for every env of the block."""
    cdef RandomStorage storage
    cdef Random random
    cdef EnvLanes lanes
    cdef const ActionComponent* component
    cdef real action, allowed
    cdef Py_ssize_t i, k, count, first_choice
    for i from 0 <= i < b.count by WIDTH:
        lanes = env_lanes(policy, b, i, 1)
        random = Random(storage, b.streams + i, NULL, b.steps + i, FOR_ACTIONS)
        first_choice = 0
        for k in range(policy.action_size):
            component = policy.components + k
            if policy.choice_count:
                count = count_choices(component)
                action = component.low + uniform_choice(&lanes, first_choice, count, random.uniform01(), allowed)
                first_choice += count
            else:
                action = draw_in_box(policy, component, random)
                if policy.whole_actions:
                    action = nearest_whole(action)
            store(b.actions + k * b.stride + i, clip(action, component.low, component.high))
