# The losses of Schulman et al., "Proximal Policy Optimization Algorithms" (2017), and the kernel that takes samples
# through them. Each loss takes a network's outputs for the `count` samples that `indices` lists. It replaces them with
# the loss's gradient with respect to them, and adds those samples' share of the minibatch's means to the metrics.
#
# Uses passes.pxi: backward_pass, blank_inputs, forward_pass, load_sample, own_tape
# Uses distributions.pxi: Likelihood, LossRows, MIN_LOG_PROB, apply_mask, bernoulli, bernoulli_gradient, categorical,
#     categorical_gradient, exp_of_any, gaussian, gaussian_gradient

from learners.jobs cimport (
    ACTOR, APPROX_KL, CATEGORICAL, CLIP_FRACTION, CRITIC, ENTROPY, GAUSSIAN, METRIC_COUNT, POLICY_LOSS, VALUE_LOSS,
    ActorCritic, GradientJob, Samples,
)
from libc.stdint cimport int32_t
from libc.string cimport memset
from nn.matrices cimport ADD, REPLACE, Matrix, prefetch
from nn.training cimport TILE, Mlp, NetworkInputs, extras_of, last_layer
from runtime.debug cimport debug_assert
from simd.lanes cimport WIDTH, absolute, clip, lane_numbers, load, maximum, minimum, real, sum_of_lanes, where


cdef enum:
    PREFETCH_DISTANCE = 12  # Shuffled samples lie anywhere in memory, so each is prefetched this many samples early.


cdef void value_loss(
    const GradientJob* job, const int32_t* indices, Py_ssize_t count, float* values, double* metrics
) noexcept nogil:
    """Differentiate the critic's loss, which is `vf_coef` times the mean squared error of its values.

    As in Stable-Baselines3, a value that has moved more than `clip_range_vf` is clipped, and so has no gradient.
    """
    cdef Samples samples = job.samples
    cdef float value, old, error, squares = 0, gradient_scale = 2 * job.settings.vf_coef / job.count
    cdef float limit = job.settings.clip_range_vf
    cdef bint is_clipped = False
    cdef Py_ssize_t i
    for i in range(count):
        value = values[i]
        if samples.values:
            old = samples.values[indices[i]]
            is_clipped = value > old + limit or value < old - limit
            if is_clipped:
                value = old + limit if value > old else old - limit
        error = value - samples.returns[indices[i]]
        squares += error * error
        values[i] = 0 if is_clipped else gradient_scale * error
    metrics[<int>VALUE_LOSS] += <double>squares / job.count


cdef void policy_loss(
    const GradientJob* job, const int32_t* indices, Py_ssize_t count, LossRows rows, double* metrics
) noexcept nogil:
    """Differentiate the actor's loss, which is -(clipped surrogate objective + ent_coef * entropy)."""
    cdef const ActorCritic* model = job.model
    cdef Py_ssize_t first, lane, lanes, k, size = last_layer(model.actor).outputs
    cdef Py_ssize_t row, components = model.components
    cdef double clip_range = job.settings.clip_range
    cdef float[WIDTH] old_log_probs, advantages
    cdef real weight, advantage, log_ratio, ratio, gain, clipped_gain
    cdef real loss = real(0.0), entropy = real(0.0), approx_kl = real(0.0), clip_fraction = real(0.0)
    cdef Samples samples = job.samples
    cdef Likelihood current, d_loss

    debug_assert(components <= size, "each component has at least one of the actor's outputs")
    debug_assert(not samples.masks or model.distribution == CATEGORICAL, "only categorical actions have masks")
    for first from 0 <= first < count by WIDTH:
        lanes = min(<Py_ssize_t>WIDTH, count - first)
        weight = where(lane_numbers() < <double>lanes, 1.0 / job.count, 0.0)
        for lane in range(lanes, WIDTH):  # Spare lanes repeat the last sample, with a weight of 0.
            for k in range(size):
                rows.outputs[k * TILE + lane] = rows.outputs[k * TILE + lanes - 1]
        for lane in range(WIDTH):
            row = indices[first + min(lane, lanes - 1)]
            old_log_probs[lane], advantages[lane] = samples.log_probs[row], samples.advantages[row]
            for k in range(components):
                rows.actions[k * TILE + lane] = samples.actions[row * components + k]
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
        rows.outputs += WIDTH

    metrics[<int>POLICY_LOSS] += sum_of_lanes(loss)
    metrics[<int>ENTROPY] += sum_of_lanes(entropy)
    metrics[<int>APPROX_KL] += sum_of_lanes(approx_kl)
    metrics[<int>CLIP_FRACTION] += sum_of_lanes(clip_fraction)


cdef inline void load_tile(
    const GradientJob* job, int network, Py_ssize_t size, Py_ssize_t first, Py_ssize_t count, Matrix inputs
) noexcept nogil:
    """Load the observations of `count` samples of the minibatch, and prefetch what the network's loss will read."""
    cdef Samples samples = job.samples
    cdef NetworkInputs observations = samples.observations[network]
    cdef const int32_t* minibatch = job.minibatch
    cdef Py_ssize_t i, k, row, components = job.model.components, last = job.count - 1
    cdef const float* upcoming
    for i in range(count):
        upcoming = observations.rows + minibatch[min(first + i + PREFETCH_DISTANCE, last)] * size
        for k from 0 <= k < size by 16:
            prefetch(upcoming + k)
        prefetch(upcoming + size - 1)
        row = minibatch[first + i]
        if network == ACTOR:
            prefetch(samples.actions + row * components)
            prefetch(samples.log_probs + row)
        else:
            prefetch(samples.returns + row)
        load_sample(observations, observations.rows + row * size, size, inputs, i)


cdef void ppo_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Write one network's gradient for one group of the minibatch, and that group's share of the metrics."""
    cdef const GradientJob* job = <const GradientJob*>argument
    cdef int network = item // job.groups
    cdef const Mlp* net = job.model.actor if network == ACTOR else job.model.critic
    cdef Py_ssize_t k, first, count, group = item % job.groups
    cdef Py_ssize_t start = group * job.group_size, end = min(start + job.group_size, job.count)
    cdef Py_ssize_t size = last_layer(job.model.actor).outputs * TILE
    cdef float* tape = own_tape(net, slot)
    cdef float* gradient = net.gradients + group * net.size
    cdef float* scratch = job.model.loss_rows + slot * 3 * size
    cdef LossRows rows = LossRows(NULL, scratch, scratch + size, scratch + 2 * size)
    cdef double[<int>METRIC_COUNT] metrics
    cdef Matrix inputs

    debug_assert(network == ACTOR or network == CRITIC, "a job has two items for each group")
    debug_assert(start < end, "every group has a sample, so its gradient from the last minibatch is replaced")
    memset(metrics, 0, sizeof(metrics))
    memset(rows.totals, 0, extras_of(net).outputs * TILE * sizeof(float))
    for first from start <= first < end by TILE:
        if job.watch.should_stop(slot):
            return
        count = min(<Py_ssize_t>TILE, end - first)
        inputs = blank_inputs(net, tape, count)
        load_tile(job, network, net.layers.inputs, first, count, inputs)
        rows.outputs = forward_pass(net, inputs, tape, count)
        if network == ACTOR:
            policy_loss(job, job.minibatch + first, count, rows, metrics)
        else:
            value_loss(job, job.minibatch + first, count, rows.outputs, metrics)
        backward_pass(net, inputs, tape, count, slot, gradient, REPLACE if first == start else ADD)

    for k in range(extras_of(net).outputs):
        gradient[extras_of(net).start + k] = sum_of_lanes(load(rows.totals + k * TILE))
    for k in range(METRIC_COUNT):
        job.metrics[item * METRIC_COUNT + k] = metrics[k]
