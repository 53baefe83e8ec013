# Chooses actions for a block, with a network or the random policy, and leaves them in the block's rows of actions.
#
# Uses blocks.pxi: copy_rows, offset, report_failure
# Uses forward.pxi: EnvLanes, clear_overflows, env_lanes, read_inputs, run_network
# Uses choices.pxi: draw_choices, mask_logits, pair_logits
# Uses gaussians.pxi: draw_gaussians
# Uses exploration.pxi: FIRST_EXPLORING_DRAW, choose_at_random, explore_box, explore_choices
# Uses exporting.pxi: export_actions

from driver.jobs cimport ActJob
from driver.table cimport ENDED, GROUP, Block, whole_groups
from libc.stdint cimport int32_t, uint32_t, uint64_t, uint8_t
from nn.inference.policy cimport MAX_WIDTH, POLICY_OVERFLOWED, InferenceBuffers, Policy, PolicyCall, PolicyNetwork
from runtime.debug cimport debug_assert
from simd.lanes cimport WIDTH, Random, RandomStorage, real, store
from simd.streams cimport FOR_ACTIONS, Stream


cdef inline void note_overflows(Block* b, const EnvLanes* lanes, uint64_t overflows) noexcept nogil:
    """Lower the block's `failed_env` to the first env whose lane has its bit set in `overflows`.

    An env that has ended does not count, because its observation can be anything and its action is ignored.
    """
    cdef Py_ssize_t lane, env
    for lane in range(lanes.count if overflows else 0):
        env = lanes.first + lane * lanes.spacing
        if overflows >> lane & 1 and not (b.status and b.status[env] & ENDED):
            b.failed_env = min(b.failed_env, env)


cdef void choose_for_lanes(
    const Policy* policy, Block* b, const EnvLanes* lanes, const Stream* streams, const int32_t* steps,
    float* log_probs, const InferenceBuffers* buffers,
) noexcept nogil:
    """Run the network on some lanes, and sample their actions. The other arrays have an entry for each lane."""
    cdef const PolicyNetwork* net = policy.network
    cdef RandomStorage storage
    cdef Random random = Random(storage, streams, NULL, steps, FOR_ACTIONS)
    cdef float* scratch = buffers.layers[1]
    cdef real log_prob

    read_inputs(policy, b, lanes, buffers.inputs)
    cdef float* outputs = run_network(net, lanes, buffers)
    note_overflows(b, lanes, clear_overflows(net, outputs))
    if policy.binary:
        pair_logits(outputs, policy.action_size, scratch)
        outputs, scratch = scratch, outputs
    if lanes.masks:
        mask_logits(policy, b, lanes, outputs, scratch)

    if policy.choice_count:
        log_prob = draw_choices(policy, lanes, outputs, scratch, random)
    else:
        log_prob = draw_gaussians(policy, lanes, outputs, random)
    if net.epsilon:
        random.skip_to(FIRST_EXPLORING_DRAW)
        if policy.choice_count:
            log_prob = explore_choices(policy, lanes, outputs, scratch, random)
        else:
            log_prob = explore_box(policy, lanes, outputs, random, log_prob)
    store(log_probs, log_prob)


cdef void choose_member_by_member(
    const Policy* policy, Block* b, Py_ssize_t first_index, float* log_probs, const InferenceBuffers* buffers
) noexcept nogil:
    """Choose actions for a small population. Each member in turn runs on its own envs, which lie `members` apart."""
    cdef const PolicyNetwork* net = policy.network
    cdef Stream[WIDTH] streams
    cdef int32_t[WIDTH] steps
    cdef float[WIDTH] own_log_probs
    cdef EnvLanes lanes
    cdef Py_ssize_t k, lane, env, start, first, envs_per_pass = net.members * WIDTH
    for start in range(min(net.members, b.count)):
        for first from start <= first < b.count by envs_per_pass:
            lanes = env_lanes(policy, b, first, net.members)
            lanes.parameters = net.parameters + (first_index + start) % net.members * net.parameter_count
            lanes.actions, lanes.stride = buffers.actions, WIDTH
            for lane in range(WIDTH):  # Spare lanes repeat the last env.
                env = first + min(lane, lanes.count - 1) * lanes.spacing
                streams[lane], steps[lane] = b.streams[env], b.steps[env]
            choose_for_lanes(policy, b, &lanes, streams, steps, own_log_probs, buffers)
            for lane in range(lanes.count):
                env = first + lane * lanes.spacing
                log_probs[env] = own_log_probs[lane]
                for k in range(policy.action_size):
                    b.actions[k * b.stride + env] = buffers.actions[k * WIDTH + lane]


cdef bint choose_actions(
    const Policy* policy, Block* b, Py_ssize_t first_index, float* log_probs, int slot
) noexcept nogil:
    """Write the block's actions, given its observations, masks, streams and steps. A network also writes `log_probs`.

    `first_index` is the index of the block's first env in the whole batch, which picks a population's members. Return
    False, with the block's failure set, if the network's outputs overflow for a running env.
    """
    cdef const PolicyNetwork* net = policy.network
    cdef EnvLanes lanes
    cdef Py_ssize_t i
    debug_assert(whole_groups(b.count) <= b.stride, "each row of actions is padded to whole groups")
    if not net:
        choose_at_random(policy, b)
        return True
    debug_assert(<int>WIDTH <= <int>MAX_WIDTH, "the policy's buffers are wide enough for this backend")
    debug_assert(not net.member_row or net.member_row >= net.members + WIDTH - 1, "a load can begin at any member")
    b.failed_env, b.failure_cause = b.count, POLICY_OVERFLOWED
    if net.members > 1 and not net.member_row:
        choose_member_by_member(policy, b, first_index, log_probs, policy.buffers + slot)
    else:
        for i from 0 <= i < b.count by WIDTH:
            lanes = env_lanes(policy, b, i, 1)
            lanes.parameters = net.parameters + ((first_index + i) % net.members if net.member_row else 0)
            choose_for_lanes(policy, b, &lanes, b.streams + i, b.steps + i, log_probs + i, policy.buffers + slot)
    if b.failed_env < b.count:
        return False
    b.failed_env = b.failure_cause = 0
    return True


cdef void act_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Run a policy on one GROUP of the caller's observations, by presenting them to it as a block of envs."""
    cdef const ActJob* job = <const ActJob*>argument
    cdef const PolicyCall* call = &job.call
    cdef Py_ssize_t i, first = item * GROUP
    cdef Stream[GROUP] streams
    cdef int32_t[GROUP] steps
    cdef float[GROUP] log_probs
    cdef Block b

    if job.job.watch.should_stop(slot):
        return
    for i in range(GROUP):
        streams[i] = call.stream
        streams[i].index += <uint32_t>(first + i)
        steps[i] = 0
    b.count, b.stride = min(<Py_ssize_t>GROUP, call.count - first), GROUP
    b.streams = streams
    b.steps = steps
    b.status = NULL
    b.observations = offset(call.observations, first, call.policy.observation_bytes)
    b.action_masks = <uint8_t*>call.action_masks + first * call.policy.choice_count if call.action_masks else NULL
    b.actions = call.chosen + slot * call.policy.action_size * GROUP
    if not choose_actions(call.policy, &b, first, log_probs, slot):
        report_failure(&job.job, &b, first)
    export_actions(call.policy, &b, call.actions, first)
    copy_rows(call.log_probs, first, log_probs, b.count, sizeof(float))
