# Draws from diagonal Gaussians, and squashes them as in Soft Actor-Critic (Haarnoja et al., 2018, appendix C).
#
# Uses forward.pxi: Lanes, parameter

from nn.actor cimport Actor, Component, Network
from simd.lanes cimport WIDTH, Random, absolute, clip, exp, load, log, maximum, minimum, real, square, store, where


cdef inline void spread_of(
    const Actor* actor, const Lanes* lanes, const float* outputs, Py_ssize_t k, real& std, real& log_scale
) noexcept nogil:
    """Component k's deviation, and the logarithm of that times sqrt(2 pi)."""
    cdef const Network* net = actor.network
    cdef real log_std, smaller
    if net.outputs_log_std:
        log_std = load(outputs + (actor.action_size + k) * WIDTH)
        smaller = exp(-absolute(log_std))
        (&std)[0] = where(log_std > 0.0, 1.0 / smaller, smaller)
        (&log_scale)[0] = log_std + 0.9189385332046727
    else:
        (&std)[0] = parameter(net, lanes.parameters, net.parameter_count - 2 * actor.action_size + k)
        (&log_scale)[0] = parameter(net, lanes.parameters, net.parameter_count - actor.action_size + k)


cdef inline real across_span(const Component* component, real position) noexcept nogil:
    """From [-1, 1]."""
    cdef double low = component.span_low, high = component.span_high
    return clip(position * (0.5 * (high - low)) + 0.5 * (high + low), low, high)


cdef inline real squashed(const Component* component, real draw, real& log_slope) noexcept nogil:
    """The slope comes from the draw and not from its tanh, which rounds to 1."""
    cdef real size = minimum(absolute(draw), 1e30)
    cdef real tail = exp(-2.0 * size)
    cdef real position = (1.0 - tail) / (1.0 + tail)
    (&log_slope)[0] = (component.log_span + 0.6931471805599453) - 2.0 * (size + log(1.0 + tail))
    return across_span(component, where(draw < 0.0, -position, position))


cdef inline real draw_gaussians(
    const Actor* actor, const Lanes* lanes, const float* outputs, Random& random
) noexcept nogil:
    """Write the actions, and return their log-probability."""
    cdef const Network* net = actor.network
    cdef real action, noise, std, log_scale, log_slope, log_prob = real(0.0)
    cdef Py_ssize_t k
    for k in range(actor.action_size):
        action = load(outputs + k * WIDTH)
        if not net.deterministic:
            spread_of(actor, lanes, outputs, k, std, log_scale)
            noise = random.normal()
            action = action + noise * std
            log_prob = log_prob - 0.5 * square(noise) - log_scale
        if net.squashes:
            action = squashed(actor.components + k, action, log_slope)
            if not net.deterministic:
                log_prob = log_prob - log_slope
        store(lanes.actions + k * lanes.stride, action)
    return log_prob


cdef inline real log_density_at(
    const Actor* actor, const Lanes* lanes, const float* outputs, Py_ssize_t k, real position
) noexcept nogil:
    """Of component k, at a position in (-1, 1) across its span."""
    cdef real draw, std, log_scale, log_slope = real(0.0)
    if actor.network.squashes:
        draw = 0.5 * log((1.0 + position) / (1.0 - position))
        squashed(actor.components + k, draw, log_slope)
    else:
        draw = across_span(actor.components + k, position)
    spread_of(actor, lanes, outputs, k, std, log_scale)
    return -0.5 * square((draw - load(outputs + k * WIDTH)) / maximum(std, 1e-37)) - log_scale - log_slope
