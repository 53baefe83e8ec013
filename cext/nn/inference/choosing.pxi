# Chooses actions for a block, by a network or at random, and leaves them in the block's rows of actions.
#
# Uses blocks.pxi: copy_rows, offset, report_failure
# Uses forward.pxi: Lanes, clear_overflows, forward, lanes_from, read_inputs
# Uses choices.pxi: draw_choices, mask_logits, pair_logits
# Uses gaussians.pxi: draw_gaussians
# Uses exploration.pxi: FIRST_EXPLORING_DRAW, choose_at_random, explore_box, explore_choices
# Uses exporting.pxi: export_actions

from driver.jobs cimport ActJob
from driver.table cimport ENDED, GROUP, Block
from libc.stdint cimport int32_t, uint32_t, uint64_t, uint8_t
from nn.actor cimport POLICY_OVERFLOWED, Acting, Actor, Network, Room
from simd.lanes cimport WIDTH, Random, RandomStorage, real, store
from simd.streams cimport FOR_ACTIONS, Stream


cdef inline void note_overflows(Block* b, const Lanes* lanes, uint64_t overflows) noexcept nogil:
    """Keep the first such env. One that has ended may show anything, and its action is ignored."""
    cdef Py_ssize_t lane, env
    for lane in range(lanes.count if overflows else 0):
        env = lanes.first + lane * lanes.step
        if overflows >> lane & 1 and not (b.status and b.status[env] & ENDED):
            b.failed_env = min(b.failed_env, env)


cdef void choose_for_lanes(
    const Actor* actor, Block* b, const Lanes* lanes, const Stream* streams, const int32_t* steps, float* log_probs,
    const Room* room,
) noexcept nogil:
    cdef const Network* net = actor.network
    cdef RandomStorage storage
    cdef Random random = Random(storage, streams, NULL, steps, FOR_ACTIONS)
    cdef float* spare = room.layers[1]
    cdef real log_prob

    read_inputs(actor, b, lanes, room.inputs)
    cdef float* outputs = forward(net, lanes, room)
    note_overflows(b, lanes, clear_overflows(net, outputs))
    if actor.binary:
        pair_logits(outputs, actor.action_size, spare)
        outputs, spare = spare, outputs
    if lanes.masks:
        mask_logits(actor, b, lanes, outputs, spare)

    if actor.choice_count:
        log_prob = draw_choices(actor, lanes, outputs, spare, random)
    else:
        log_prob = draw_gaussians(actor, lanes, outputs, random)
    if net.epsilon:
        random.skip_to(FIRST_EXPLORING_DRAW)
        if actor.choice_count:
            log_prob = explore_choices(actor, lanes, outputs, spare, random)
        else:
            log_prob = explore_box(actor, lanes, outputs, random, log_prob)
    store(log_probs, log_prob)


cdef void choose_member_by_member(
    const Actor* actor, Block* b, Py_ssize_t first_index, float* log_probs, const Room* room
) noexcept nogil:
    """Each member of a small population takes its own envs, which lie `members` apart, as a single network would."""
    cdef const Network* net = actor.network
    cdef Stream[WIDTH] streams
    cdef int32_t[WIDTH] steps
    cdef float[WIDTH] own_log_probs
    cdef Lanes lanes
    cdef Py_ssize_t k, lane, env, start, first, apart = net.members * WIDTH
    for start in range(min(net.members, b.count)):
        for first from start <= first < b.count by apart:
            lanes = lanes_from(actor, b, first, net.members)
            lanes.parameters = net.parameters + (first_index + start) % net.members * net.parameter_count
            lanes.actions, lanes.stride = room.actions, WIDTH
            for lane in range(WIDTH):
                env = first + min(lane, lanes.count - 1) * lanes.step
                streams[lane], steps[lane] = b.streams[env], b.steps[env]
            choose_for_lanes(actor, b, &lanes, streams, steps, own_log_probs, room)
            for lane in range(lanes.count):
                env = first + lane * lanes.step
                log_probs[env] = own_log_probs[lane]
                for k in range(actor.action_size):
                    b.actions[k * b.stride + env] = room.actions[k * WIDTH + lane]


cdef bint choose_actions(
    const Actor* actor, Block* b, Py_ssize_t first_index, float* log_probs, int slot
) noexcept nogil:
    """From the block's observations, masks, streams and steps. `first_index` picks a population's members.

    False, with the block's failure set, if the network's sums overflow for a running env.
    """
    cdef const Network* net = actor.network
    cdef Lanes lanes
    cdef Py_ssize_t i
    if not net:
        choose_at_random(actor, b)
        return True
    b.failed_env, b.failure_cause = b.count, POLICY_OVERFLOWED
    if net.members > 1 and not net.member_row:
        choose_member_by_member(actor, b, first_index, log_probs, actor.rooms + slot)
    else:
        for i from 0 <= i < b.count by WIDTH:
            lanes = lanes_from(actor, b, i, 1)
            lanes.parameters = net.parameters + ((first_index + i) % net.members if net.member_row else 0)
            choose_for_lanes(actor, b, &lanes, b.streams + i, b.steps + i, log_probs + i, actor.rooms + slot)
    if b.failed_env < b.count:
        return False
    b.failed_env = b.failure_cause = 0
    return True


cdef void act_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    cdef const ActJob* job = <const ActJob*>argument
    cdef const Acting* a = &job.acting
    cdef Py_ssize_t i, first = item * GROUP
    cdef Stream[GROUP] streams
    cdef int32_t[GROUP] steps
    cdef float[GROUP] log_probs
    cdef Block b

    if job.job.watch.should_stop(slot):
        return
    for i in range(GROUP):
        streams[i] = a.stream
        streams[i].index += <uint32_t>(first + i)
        steps[i] = 0
    b.count, b.stride = min(<Py_ssize_t>GROUP, a.count - first), GROUP
    b.streams = streams
    b.steps = steps
    b.status = NULL
    b.observations = offset(a.observations, first, a.actor.observation_bytes)
    b.action_masks = <uint8_t*>a.action_masks + first * a.actor.choice_count if a.action_masks else NULL
    b.actions = a.chosen + slot * a.actor.action_size * GROUP
    if not choose_actions(a.actor, &b, first, log_probs, slot):
        report_failure(&job.job, &b, first)
    export_actions(a.actor, &b, a.actions, first)
    copy_rows(a.log_probs, first, log_probs, b.count, sizeof(float))
