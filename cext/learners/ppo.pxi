# The losses of Schulman et al., "Proximal Policy Optimization Algorithms" (2017). Each takes a network's outputs for
# some rows of the minibatch, replaces them with the loss's gradient, and adds the rows' share to the figures.
#
# Uses distributions.pxi: Columns, Likelihood, NEGLIGIBLE, bernoulli, bernoulli_gradient, categorical,
#     categorical_gradient, forbid, gaussian, gaussian_gradient

from learners.jobs cimport (
    APPROX_KL, CATEGORICAL, CLIP_FRACTION, ENTROPY, GAUSSIAN, POLICY_LOSS, VALUE_LOSS, GradientJob, Model, Samples,
)
from libc.stdint cimport int32_t
from nn.matrices cimport Matrix
from simd.lanes cimport WIDTH, absolute, clip, exp, lane_numbers, load, maximum, minimum, real, sum_of_lanes, where


cdef inline real exp_of_any(real x) noexcept nogil:
    cdef real small = exp(-absolute(x))
    return where(x > 0.0, 1.0 / small, small)


cdef void value_loss(
    const GradientJob* job, const int32_t* rows, Py_ssize_t count, Matrix values, double* figures
) noexcept nogil:
    cdef float error, squares = 0, slope = 2 * job.objective.vf_coef / job.count
    cdef Py_ssize_t i
    for i in range(count):
        error = values.data[i * values.stride] - job.samples.returns[rows[i]]
        squares += error * error
        values.data[i * values.stride] = slope * error
    figures[<int>VALUE_LOSS] += <double>squares / job.count


cdef void policy_loss(
    const GradientJob* job, const int32_t* rows, Py_ssize_t count, Matrix outputs, Columns c, double* figures
) noexcept nogil:
    cdef const Model* model = job.model
    cdef Py_ssize_t first, lane, lanes, k, i, size = model.layers[model.depth - 1].outputs
    cdef Py_ssize_t row, components = model.components
    cdef double clip_range = job.objective.clip_range
    cdef float[WIDTH] old_log_probs, advantages
    cdef real weight, advantage, log_ratio, ratio, gain, clipped_gain
    cdef real loss = real(0.0), entropy = real(0.0), divergence = real(0.0), clipped = real(0.0)
    cdef Samples samples = job.samples
    cdef Likelihood now, slope

    for first from 0 <= first < count by WIDTH:
        lanes = min(<Py_ssize_t>WIDTH, count - first)
        weight = where(lane_numbers() < <double>lanes, 1.0 / job.count, 0.0)
        for lane in range(WIDTH):
            i = first + min(lane, lanes - 1)  # spare lanes repeat the last sample, with no weight
            row = rows[i]
            old_log_probs[lane], advantages[lane] = samples.log_probs[row], samples.advantages[row]
            for k in range(size):
                c.outputs[k * WIDTH + lane] = outputs.data[i * outputs.stride + k]
            for k in range(components):
                c.actions[k * WIDTH + lane] = samples.actions[row * components + k]
            if samples.masks:
                forbid(model, samples.masks + row * size, c.outputs + lane)

        if model.distribution == CATEGORICAL:
            now = categorical(model, c)
        elif model.distribution == GAUSSIAN:
            now = gaussian(model, c, job.inverse_std)
        else:
            now = bernoulli(model, c)

        advantage = (load(advantages) - job.advantage_mean) * job.advantage_scale
        log_ratio = now.log_prob - load(old_log_probs)
        ratio = exp_of_any(maximum(real(NEGLIGIBLE), log_ratio))
        gain, clipped_gain = advantage * ratio, advantage * clip(ratio, 1 - clip_range, 1 + clip_range)
        slope = Likelihood(where(clipped_gain < gain, 0.0, -weight * gain), -job.objective.ent_coef * weight)

        loss = loss - weight * minimum(gain, clipped_gain)
        entropy = entropy + weight * now.entropy
        divergence = divergence + weight * (ratio - 1.0 - log_ratio)
        clipped = clipped + where(absolute(ratio - 1.0) > clip_range, weight, 0.0)

        if model.distribution == CATEGORICAL:
            categorical_gradient(model, c, slope)
        elif model.distribution == GAUSSIAN:
            gaussian_gradient(model, c, job.inverse_std, slope)
        else:
            bernoulli_gradient(model, c, slope)
        for k in range(size):
            for lane in range(lanes):
                outputs.data[(first + lane) * outputs.stride + k] = c.outputs[k * WIDTH + lane]

    figures[<int>POLICY_LOSS] += sum_of_lanes(loss)
    figures[<int>ENTROPY] += sum_of_lanes(entropy)
    figures[<int>APPROX_KL] += sum_of_lanes(divergence)
    figures[<int>CLIP_FRACTION] += sum_of_lanes(clipped)
