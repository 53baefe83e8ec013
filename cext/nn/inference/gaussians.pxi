# Samples continuous actions from diagonal Gaussians. A policy may squash its samples with tanh, as Soft Actor-Critic
# does (Haarnoja et al., 2018, appendix C).
#
# Uses forward.pxi: EnvLanes, parameter

from nn.inference.policy cimport ActionComponent, Policy, PolicyNetwork
from simd.lanes cimport WIDTH, Random, absolute, clip, exp, load, log, maximum, minimum, real, square, store, where


cdef inline void read_std(
    const Policy* policy, const EnvLanes* lanes, const float* outputs, Py_ssize_t k, real& std, real& log_scale
) noexcept nogil:
    """Set `std` to the standard deviation of component k, and `log_scale` to log(std * sqrt(2 pi))."""
    cdef const PolicyNetwork* net = policy.network
    cdef real log_std, smaller
    if net.outputs_log_std:
        log_std = minimum(load(outputs + (policy.action_size + k) * WIDTH), net.max_log_std)
        smaller = exp(-absolute(log_std))  # The lanes' `exp` takes no positive argument.
        (&std)[0] = where(log_std > 0.0, 1.0 / smaller, smaller)
        (&log_scale)[0] = log_std + 0.9189385332046727  # This is log(2 pi) / 2.
    else:
        (&std)[0] = parameter(net, lanes.parameters, net.parameter_count - 2 * policy.action_size + k)
        (&log_scale)[0] = parameter(net, lanes.parameters, net.parameter_count - policy.action_size + k)


cdef inline real scale_to_span(const ActionComponent* component, real position) noexcept nogil:
    """Map a position in [-1, 1] linearly onto the component's span."""
    cdef double low = component.span_low, high = component.span_high
    return clip(position * (0.5 * (high - low)) + 0.5 * (high + low), low, high)


cdef inline real squash(const ActionComponent* component, real draw, real& log_jacobian) noexcept nogil:
    """Return tanh(draw) scaled to the component's span, and set `log_jacobian` to the log of that map's derivative.

    The derivative is computed from the draw itself, because the tanh of a large draw rounds to 1.
    """
    cdef real size = minimum(absolute(draw), 1e30)
    cdef real tail = exp(-2.0 * size)
    cdef real position = (1.0 - tail) / (1.0 + tail)
    # The derivative is (span / 2) * 4 * tail / (1 + tail)^2, and the constant below is log(2).
    (&log_jacobian)[0] = (component.log_span + 0.6931471805599453) - 2.0 * (size + log(1.0 + tail))
    return scale_to_span(component, where(draw < 0.0, -position, position))


cdef inline real perturbed(const ActionComponent* component, real action, real noise) noexcept nogil:
    """Move an action by `noise` times half of its span, but not beyond the span."""
    cdef double low = component.span_low, high = component.span_high
    return clip(action + noise * (0.5 * (high - low)), low, high)


cdef inline real draw_gaussians(
    const Policy* policy, const EnvLanes* lanes, const float* outputs, Random& random
) noexcept nogil:
    """Write the lanes' actions, and return their log-densities, which are 0 for a deterministic network."""
    cdef const PolicyNetwork* net = policy.network
    cdef real action, noise, std, log_scale, log_jacobian, log_prob = real(0.0)
    cdef Py_ssize_t k
    for k in range(policy.action_size):
        action = load(outputs + k * WIDTH)
        if not net.deterministic:
            read_std(policy, lanes, outputs, k, std, log_scale)
            noise = random.normal()
            action = action + noise * std
            log_prob = log_prob - 0.5 * square(noise) - log_scale
        if net.squashes:
            action = squash(policy.components + k, action, log_jacobian)
            if not net.deterministic:
                log_prob = log_prob - log_jacobian
        if net.action_noise:
            action = perturbed(policy.components + k, action, net.action_noise * random.normal())
        store(lanes.actions + k * lanes.stride, action)
    return log_prob


cdef inline real log_density_at(
    const Policy* policy, const EnvLanes* lanes, const float* outputs, Py_ssize_t k, real position
) noexcept nogil:
    """Return the network's log-density for component k, at a position in (-1, 1) across the component's span."""
    cdef real draw, std, log_scale, log_jacobian = real(0.0)
    if policy.network.squashes:
        draw = 0.5 * log((1.0 + position) / (1.0 - position))
        squash(policy.components + k, draw, log_jacobian)
    else:
        draw = scale_to_span(policy.components + k, position)
    read_std(policy, lanes, outputs, k, std, log_scale)
    return -0.5 * square((draw - load(outputs + k * WIDTH)) / maximum(std, 1e-37)) - log_scale - log_jacobian
