# The losses of SAC (Haarnoja et al., 2018) and TD3 (Fujimoto, van Hoof and Meger, 2018), with the constants of
# Stable-Baselines3. Both have an actor whose actions lie in [-1, 1], and two critics Q1 and Q2 of a state and an
# action.
#
#   The critics' target   r + gamma (min Q_target(s', a') - ent_coef log p(a')), where the actor chooses a'
#   SAC's actor's loss    ent_coef log p(a) - min Q(s, a), with a = tanh(mean + std noise)
#   TD3's actor's loss    -Q1(s, a), with a = tanh(mean). It has no entropy, but adds clipped noise to a'.
#
# Uses passes.pxi: backward_pass, blank_inputs, forward_pass, input_gradients, move_sample, own_tape
# Uses calls.pxi: store_samples
# Uses distributions.pxi: exp_of_any
# Uses replay.pxi: Transitions, draw_transitions, load_inputs, next_observation_at, only_samples

from learners.jobs cimport ACTOR_LOSS, CRITIC_LOSS, LOG_PROB, REPLAY_METRIC_COUNT, ReplayJob
from libc.string cimport memcpy
from nn.matrices cimport ADD, REPLACE, Matrix
from nn.training cimport TILE, Mlp
from simd.lanes cimport WIDTH, absolute, clip, exp, load, log, minimum, real, square, store, sum_of_lanes, where


cdef double MIN_LOG_STD = -20.0, MAX_LOG_STD = 2.0
cdef double SLOPE_FLOOR = 1e-6  # This is added to the derivative of tanh before its logarithm is taken.

# A tile's actions, and what their gradients need. All but the last have a row of TILE samples for each component.
cdef struct ActionRows:
    float* actions
    float* slopes  # The derivative of tanh, which is 1 - action^2.
    float* deviations  # std * noise
    float* gradients  # The loss's gradient with respect to the actions.
    float* packed  # The same, for only the samples that go back through one critic.
    float* log_probs


cdef inline ActionRows action_rows(const ReplayJob* job, int slot) noexcept nogil:
    cdef ActionRows rows
    cdef Py_ssize_t size = job.replay.action_size * TILE
    rows.actions = job.rows + slot * job.rows_size
    rows.slopes, rows.deviations, rows.log_probs = rows.actions + size, rows.actions + 2 * size, rows.actions + 5 * size
    rows.gradients, rows.packed = rows.actions + 3 * size, rows.actions + 4 * size
    return rows


cdef void choose_actions(
    const ReplayJob* job, const Transitions* tile, const float* outputs, ActionRows rows, double target_noise
) noexcept nogil:
    """Turn the actor's outputs into actions and their log-probabilities, which are 0 for TD3."""
    cdef Py_ssize_t lane, k, at, size = job.replay.action_size
    cdef real draw, noise, log_std, deviation, tail, inverse, action, slope, log_prob
    for lane from 0 <= lane < tile.count by WIDTH:
        log_prob = real(0.0)
        for k in range(size):
            at = k * TILE + lane
            draw = only_samples(tile, lane, load(outputs + at))
            noise = load(job.noise + k * job.count + tile.first + lane)
            if job.is_gaussian:
                log_std = clip(load(outputs + size * TILE + at), MIN_LOG_STD, MAX_LOG_STD)
                deviation = exp_of_any(log_std) * noise
                store(rows.deviations + at, deviation)
                draw = draw + deviation
            # A smaller tail would make later products subnormal, which is slow.
            tail = exp(-2.0 * minimum(absolute(draw), 15.0))
            inverse = 1.0 / (1.0 + tail)
            action, slope = where(draw < 0.0, tail - 1.0, 1.0 - tail) * inverse, 4.0 * tail * square(inverse)
            if job.is_gaussian:  # The constant is log(2 pi) / 2.
                log_prob = log_prob - (0.5 * square(noise) + log_std + 0.9189385332046727 + log(slope + SLOPE_FLOOR))
            else:
                noise = clip(target_noise * noise, -job.target_noise_clip, job.target_noise_clip)
                action = clip(action + noise, -1.0, 1.0)
            store(rows.actions + at, action + (draw - draw))  # The last term passes on a NaN that clipping hid.
            store(rows.slopes + at, slope)
        store(rows.log_probs + lane, log_prob)


cdef Matrix critic_inputs(
    const ReplayJob* job, const Transitions* tile, Matrix observations, ActionRows rows, int slot
) noexcept nogil:
    """Return the inputs for both critics: the actor's inputs, followed by the actions that it chose."""
    cdef Matrix inputs = blank_inputs(job.critics[0], own_tape(job.critics[0], slot), tile.count)
    cdef Py_ssize_t i, size = job.replay.observation_size
    for i in range(tile.count):
        memcpy(inputs.data + i * inputs.stride, observations.data + i * observations.stride, size * sizeof(float))
    store_samples(rows.actions, job.replay.action_size, tile.count, inputs.data + size, inputs.stride)
    return inputs


cdef void write_targets(const ReplayJob* job, const Transitions* tile, float* targets, int slot) noexcept nogil:
    """Write the values towards which the critics are trained. A target network uses the tape of its own network."""
    cdef ActionRows rows = action_rows(job, slot)
    cdef float* tape = own_tape(job.actor, slot)
    cdef Py_ssize_t k, lane, start = next_observation_at(&job.replay)
    cdef Matrix inputs = load_inputs(job, tile, job.actor, tape, start, job.replay.observation_size)
    cdef float* values[2]
    cdef real value
    choose_actions(job, tile, forward_pass(job.next_actor, inputs, tape, tile.count), rows, job.target_noise)
    inputs = critic_inputs(job, tile, inputs, rows, slot)
    for k in range(2):
        values[k] = forward_pass(job.target_critics[k], inputs, own_tape(job.critics[k], slot), tile.count)
    for lane from 0 <= lane < tile.count by WIDTH:
        value = minimum(load(values[0] + lane), load(values[1] + lane)) - job.ent_coef * load(rows.log_probs + lane)
        store(targets + lane, load(tile.rewards + lane) + load(tile.discounts + lane) * value)


cdef void critics_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Write both critics' gradients for one group. The loss is the sum of their mean squared errors, halved in SAC."""
    cdef const ReplayJob* job = <const ReplayJob*>argument
    cdef Py_ssize_t k, lane, first, start = item * job.group_size, end = min(start + job.group_size, job.count)
    cdef double weight = (0.5 if job.is_gaussian else 1.0) / job.count
    cdef const Mlp* critic = job.critics[0]
    cdef float[<int>TILE] targets
    cdef float* values
    cdef real error, squares = real(0.0)
    cdef Transitions tile
    cdef Matrix inputs
    for first from start <= first < end by TILE:
        if job.watch.should_stop(slot):
            return
        draw_transitions(job, first, end, &tile)
        write_targets(job, &tile, targets, slot)
        critic = job.critics[0]
        inputs = load_inputs(job, &tile, critic, own_tape(critic, slot), 0, next_observation_at(&job.replay))
        for k in range(2):
            critic = job.critics[k]
            values = forward_pass(critic, inputs, own_tape(critic, slot), tile.count)
            for lane from 0 <= lane < tile.count by WIDTH:
                error = only_samples(&tile, lane, load(values + lane) - load(targets + lane))
                squares = squares + square(error)
                store(values + lane, (2 * weight) * error)
            backward_pass(
                critic, inputs, own_tape(critic, slot), tile.count, slot, critic.gradients + item * critic.size,
                REPLACE if first == start else ADD,
            )
    job.metrics[item * REPLAY_METRIC_COUNT + CRITIC_LOSS] = weight * sum_of_lanes(squares)


cdef void back_through_critic(
    const ReplayJob* job, const Mlp* critic, Matrix inputs, const Py_ssize_t* samples, Py_ssize_t count,
    ActionRows rows, int slot,
) noexcept nogil:
    """Write the gradient of minus the mean value with respect to the actions, for the listed samples of the tile."""
    cdef float* tape = own_tape(critic, slot)
    cdef Py_ssize_t i, k
    for i in range(count):
        tape[critic.outputs_at + i] = -1.0 / job.count
        if samples[i] != i:
            move_sample(critic, tape, samples[i], i)
    cdef Matrix deltas = backward_pass(critic, inputs, tape, count, slot, NULL, REPLACE)
    input_gradients(critic, deltas, count, job.replay.observation_size, job.replay.action_size, rows.packed)
    for k in range(job.replay.action_size):
        for i in range(count):
            rows.gradients[k * TILE + samples[i]] = rows.packed[k * TILE + i]


cdef real differentiate_critics(
    const ReplayJob* job, const Transitions* tile, Matrix inputs, ActionRows rows, int slot
) noexcept nogil:
    """Write the gradient of the actor's loss with respect to its actions. Return the sums of the actions' values.

    Only the critic with the lower value passes on a gradient, so each sample goes back through that one alone.
    """
    cdef Py_ssize_t i, k, lane, last = 1 if job.is_gaussian else 0
    cdef Py_ssize_t[2] counts = [0, 0]
    cdef Py_ssize_t[2][<int>TILE] samples
    cdef float* values[2]
    cdef real total = real(0.0)
    for k in range(last + 1):
        values[k] = forward_pass(job.critics[k], inputs, own_tape(job.critics[k], slot), tile.count)
    for lane from 0 <= lane < tile.count by WIDTH:
        total = total + only_samples(tile, lane, minimum(load(values[0] + lane), load(values[last] + lane)))
    for i in range(tile.count):
        k = values[last][i] < values[0][i]
        samples[k][counts[k]] = i
        counts[k] += 1
    for k in range(last + 1):
        if counts[k]:
            back_through_critic(job, job.critics[k], inputs, samples[k], counts[k], rows, slot)
    return total


cdef void differentiate_actions(
    const ReplayJob* job, const Transitions* tile, ActionRows rows, float* outputs
) noexcept nogil:
    """Replace the actor's outputs with its loss's gradient with respect to them."""
    cdef Py_ssize_t lane, k, at, size = job.replay.action_size
    cdef double entropy_weight = job.ent_coef / job.count
    cdef real of_action, of_draw, of_log_std, slope, log_std
    for lane from 0 <= lane < tile.count by WIDTH:
        for k in range(size):
            at = k * TILE + lane
            of_action, slope = load(rows.gradients + at), load(rows.slopes + at)
            if not job.is_gaussian:
                store(outputs + at, of_action * slope)
                continue
            of_draw = (of_action + (2 * entropy_weight) * load(rows.actions + at) / (slope + SLOPE_FLOOR)) * slope
            of_log_std = of_draw * load(rows.deviations + at) - entropy_weight
            log_std = load(outputs + size * TILE + at)
            store(outputs + at, of_draw)
            store(outputs + size * TILE + at, where((log_std < MIN_LOG_STD) | (log_std > MAX_LOG_STD), 0.0, of_log_std))


cdef void actor_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Write the actor's gradient for one group, and that group's share of its loss and of its log-probabilities."""
    cdef const ReplayJob* job = <const ReplayJob*>argument
    cdef const Mlp* actor = job.actor
    cdef Py_ssize_t lane, first, start = item * job.group_size, end = min(start + job.group_size, job.count)
    cdef ActionRows rows = action_rows(job, slot)
    cdef float* tape = own_tape(actor, slot)
    cdef float* outputs
    cdef real values = real(0.0), log_probs = real(0.0)
    cdef Transitions tile
    cdef Matrix inputs
    for first from start <= first < end by TILE:
        if job.watch.should_stop(slot):
            return
        draw_transitions(job, first, end, &tile)
        inputs = load_inputs(job, &tile, actor, tape, 0, job.replay.observation_size)
        outputs = forward_pass(actor, inputs, tape, tile.count)
        choose_actions(job, &tile, outputs, rows, 0)
        values = values + differentiate_critics(job, &tile, critic_inputs(job, &tile, inputs, rows, slot), rows, slot)
        differentiate_actions(job, &tile, rows, outputs)
        backward_pass(
            actor, inputs, tape, tile.count, slot, actor.gradients + item * actor.size,
            REPLACE if first == start else ADD,
        )
        for lane from 0 <= lane < tile.count by WIDTH:
            log_probs = log_probs + only_samples(&tile, lane, load(rows.log_probs + lane))
    cdef double* metrics = job.metrics + item * REPLAY_METRIC_COUNT
    metrics[<int>LOG_PROB] = sum_of_lanes(log_probs) / job.count
    metrics[<int>ACTOR_LOSS] = job.ent_coef * metrics[<int>LOG_PROB] - sum_of_lanes(values) / job.count
