# The losses of Schulman et al., "Proximal Policy Optimization Algorithms" (2017). Each takes a network's outputs for
# the `count` samples that `indices` lists. It replaces them with the loss's gradient with respect to them, and adds
# those samples' share of the minibatch's means to the metrics.
#
# Uses distributions.pxi: Likelihood, LossRows, MIN_LOG_PROB, apply_mask, bernoulli, bernoulli_gradient, categorical,
#     categorical_gradient, gaussian, gaussian_gradient

from learners.jobs cimport (
    APPROX_KL, CATEGORICAL, CLIP_FRACTION, ENTROPY, GAUSSIAN, POLICY_LOSS, VALUE_LOSS, ActorCritic, GradientJob,
    Samples,
)
from libc.stdint cimport int32_t
from nn.matrices cimport Matrix
from runtime.debug cimport debug_assert
from simd.lanes cimport WIDTH, absolute, clip, exp, lane_numbers, load, maximum, minimum, real, sum_of_lanes, where


cdef inline real exp_of_any(real x) noexcept nogil:
    """Return e^x for an x of either sign. The lanes' own `exp` takes no positive argument."""
    cdef real small = exp(-absolute(x))
    return where(x > 0.0, 1.0 / small, small)


cdef void value_loss(
    const GradientJob* job, const int32_t* indices, Py_ssize_t count, Matrix values, double* metrics
) noexcept nogil:
    """Differentiate the critic's loss, which is `vf_coef` times the mean squared error of its values."""
    cdef float error, squares = 0, gradient_scale = 2 * job.settings.vf_coef / job.count
    cdef Py_ssize_t i
    for i in range(count):
        error = values.data[i * values.stride] - job.samples.returns[indices[i]]
        squares += error * error
        values.data[i * values.stride] = gradient_scale * error
    metrics[<int>VALUE_LOSS] += <double>squares / job.count


cdef void policy_loss(
    const GradientJob* job, const int32_t* indices, Py_ssize_t count, Matrix outputs, LossRows rows, double* metrics
) noexcept nogil:
    """Differentiate the actor's loss, which is -(clipped surrogate objective + ent_coef * entropy).

    The distributions need a sample in each lane, so the outputs are transposed into `rows` and back, WIDTH samples at
    a time.
    """
    cdef const ActorCritic* model = job.model
    cdef Py_ssize_t first, lane, lanes, k, i, size = model.networks.layers[model.networks.depth - 1].outputs
    cdef Py_ssize_t row, components = model.components
    cdef double clip_range = job.settings.clip_range
    cdef float[WIDTH] old_log_probs, advantages
    cdef real weight, advantage, log_ratio, ratio, gain, clipped_gain
    cdef real loss = real(0.0), entropy = real(0.0), approx_kl = real(0.0), clip_fraction = real(0.0)
    cdef Samples samples = job.samples
    cdef Likelihood current, d_loss

    debug_assert(components <= size <= outputs.stride, "each component has at least one of the actor's outputs")
    debug_assert(not samples.masks or model.distribution == CATEGORICAL, "only categorical actions have masks")
    for first from 0 <= first < count by WIDTH:
        lanes = min(<Py_ssize_t>WIDTH, count - first)
        weight = where(lane_numbers() < <double>lanes, 1.0 / job.count, 0.0)
        for lane in range(WIDTH):
            i = first + min(lane, lanes - 1)  # Spare lanes repeat the last sample, with a weight of 0.
            row = indices[i]
            old_log_probs[lane], advantages[lane] = samples.log_probs[row], samples.advantages[row]
            for k in range(size):
                rows.outputs[k * WIDTH + lane] = outputs.data[i * outputs.stride + k]
            for k in range(components):
                rows.actions[k * WIDTH + lane] = samples.actions[row * components + k]
            if samples.masks:
                apply_mask(model, samples.masks + row * size, rows.outputs + lane)

        if model.distribution == CATEGORICAL:
            current = categorical(model, rows)
        elif model.distribution == GAUSSIAN:
            current = gaussian(model, rows, job.inverse_std)
        else:
            current = bernoulli(model, rows)

        advantage = (load(advantages) - job.advantage_mean) * job.advantage_scale
        log_ratio = current.log_prob - load(old_log_probs)
        ratio = exp_of_any(maximum(real(MIN_LOG_PROB), log_ratio))
        gain, clipped_gain = advantage * ratio, advantage * clip(ratio, 1 - clip_range, 1 + clip_range)
        # Where the clipped term is the smaller, the loss does not depend on the log-probability.
        d_loss = Likelihood(where(clipped_gain < gain, 0.0, -weight * gain), -job.settings.ent_coef * weight)

        loss = loss - weight * minimum(gain, clipped_gain)
        entropy = entropy + weight * current.entropy
        approx_kl = approx_kl + weight * (ratio - 1.0 - log_ratio)
        clip_fraction = clip_fraction + where(absolute(ratio - 1.0) > clip_range, weight, 0.0)

        if model.distribution == CATEGORICAL:
            categorical_gradient(model, rows, d_loss)
        elif model.distribution == GAUSSIAN:
            gaussian_gradient(model, rows, job.inverse_std, d_loss)
        else:
            bernoulli_gradient(model, rows, d_loss)
        for k in range(size):
            for lane in range(lanes):
                outputs.data[(first + lane) * outputs.stride + k] = rows.outputs[k * WIDTH + lane]

    metrics[<int>POLICY_LOSS] += sum_of_lanes(loss)
    metrics[<int>ENTROPY] += sum_of_lanes(entropy)
    metrics[<int>APPROX_KL] += sum_of_lanes(approx_kl)
    metrics[<int>CLIP_FRACTION] += sum_of_lanes(clip_fraction)
