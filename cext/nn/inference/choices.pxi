# Samples discrete actions. Each component of an action has its own categorical distribution, with a row of logits for
# each choice. A mask that allows none of a component's choices, as that of an ended env may, counts as allowing all.
#
# Uses forward.pxi: EnvLanes, gather_rows

from driver.table cimport Block
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from nn.inference.policy cimport ActionComponent, Policy, PolicyNetwork
from runtime.debug cimport debug_assert
from simd.lanes cimport WIDTH, Random, exp, flag, load, log, maximum, minimum, real, round_down, store, where


cdef inline Py_ssize_t count_choices(const ActionComponent* component) noexcept nogil:
    return <Py_ssize_t>(component.span_high - component.span_low) + 1


cdef void pair_logits(const float* logits, Py_ssize_t count, float* pairs) noexcept nogil:
    """Expand the one logit of each binary component into the pair (0, logit), which belong to choices 0 and 1."""
    cdef Py_ssize_t k
    for k in range(count):
        store(pairs + 2 * k * WIDTH, real(0.0))
        store(pairs + (2 * k + 1) * WIDTH, load(logits + k * WIDTH))


cdef void mask_logits(
    const Policy* policy, const Block* b, const EnvLanes* lanes, float* logits, float* allowed
) noexcept nogil:
    """Set the logits of forbidden choices to -inf. `allowed` is scratch memory with a row for each choice."""
    cdef Py_ssize_t k, choice, count
    cdef real total
    cdef const uint8_t* end = b.action_masks + b.count * policy.choice_count
    gather_rows(lanes.masks, lanes.mask_spacing, lanes.count, end, policy.choice_count, allowed)
    for k in range(policy.action_size):
        count, total = count_choices(policy.components + k), real(0.0)
        for choice in range(count):
            total = total + load(allowed + choice * WIDTH)
        for choice in range(count):
            store(logits, where((load(allowed) > 0.0) | (total == 0.0), load(logits), -INFINITY))
            logits += WIDTH
            allowed += WIDTH


cdef inline real argmax(const float* logits, Py_ssize_t count, real& best) noexcept nogil:
    """Return the index of the first largest of `count` logits, and set `best` to that logit."""
    cdef real choice = real(0.0), logit
    cdef Py_ssize_t k
    (&best)[0] = load(logits)
    for k in range(1, count):
        logit = load(logits + k * WIDTH)
        choice = where(logit > best, <double>k, choice)
        (&best)[0] = maximum(logit, best)
    return choice


cdef inline real softmax_total(const float* logits, Py_ssize_t count, real best, float* before) noexcept nogil:
    """Return the sum of exp(logit - best). `before` gets a row for each choice, with the sum over earlier choices."""
    cdef real total = real(0.0)
    cdef Py_ssize_t k
    for k in range(count):
        store(before + k * WIDTH, total)
        total = total + exp(load(logits + k * WIDTH) - best)
    return total


cdef inline real draw_choices(
    const Policy* policy, const EnvLanes* lanes, const float* logits, float* scratch, Random& random
) noexcept nogil:
    """Write the lanes' actions, and return their log-probabilities, which are 0 for a deterministic network."""
    cdef Py_ssize_t k, index, count
    cdef real unit, best, choice, logit, chosen_logit, threshold, total, log_prob = real(0.0)
    cdef flag is_reached
    for k in range(policy.action_size):
        count = count_choices(policy.components + k)
        # The random number is drawn first, because that call spills every vector register.
        unit = real(0.0) if policy.network.deterministic else random.uniform01()
        choice = argmax(logits, count, best)
        if not policy.network.deterministic:
            total = softmax_total(logits, count, best, scratch)
            threshold, chosen_logit = unit * total, real(0.0)
            # Take the last choice whose interval begins at or below the threshold. The test of the logit keeps out
            # masked choices, whose exponentials are tiny but not 0.
            for index in range(count):
                logit = load(logits + index * WIDTH) - best
                is_reached = (load(scratch + index * WIDTH) <= threshold) & (logit > -80.0)
                choice = where(is_reached, <double>index, choice)
                chosen_logit = where(is_reached, logit, chosen_logit)
            log_prob = log_prob + (chosen_logit - log(total))
        store(lanes.actions + k * lanes.stride, choice + policy.components[k].low)
        logits += count * WIDTH
    return log_prob


cdef inline real log_prob_of_choice(
    const PolicyNetwork* net, const float* logits, Py_ssize_t count, real choice, float* scratch
) noexcept nogil:
    """Return the log-probability that the network makes this choice for a component with `count` logits."""
    cdef Py_ssize_t k
    cdef real best, chosen_logit = real(0.0)
    cdef real greedy = argmax(logits, count, best)
    if net.deterministic:
        return where(choice == greedy, 0.0, -INFINITY)
    for k in range(count):
        chosen_logit = where(choice == <double>k, load(logits + k * WIDTH), chosen_logit)
    return chosen_logit - best - log(softmax_total(logits, count, best, scratch))


cdef inline real uniform_choice(
    const EnvLanes* lanes, Py_ssize_t first_choice, Py_ssize_t count, real unit, real& allowed
) noexcept nogil:
    """Return a uniformly random allowed choice of one component, counted from 0, and set `allowed` to their number.

    The component has `count` choices, which begin at `first_choice` in a mask. `unit` is uniform in [0, 1).
    """
    cdef float[WIDTH] choices, totals
    cdef const uint8_t* mask
    cdef Py_ssize_t lane, k
    cdef int32_t total, rank, seen, choice
    (&allowed)[0] = real(<double>count)
    if not lanes.masks:
        return minimum(round_down(unit * allowed), allowed - 1.0)
    debug_assert(first_choice + count <= lanes.mask_spacing, "a component's choices lie within the mask")
    store(choices, unit)
    store(totals, allowed)
    for lane in range(lanes.count):
        mask, total, seen, choice = lanes.masks + lane * lanes.mask_spacing + first_choice, 0, 0, 0
        for k in range(count):
            total += mask[k] != 0
        totals[lane] = total or <int32_t>count
        rank = <int32_t>min(choices[lane] * totals[lane], totals[lane] - 1)
        for k in range(count):  # Find the allowed choice of that rank, with no branch to mispredict.
            seen += mask[k] != 0
            choice += seen <= rank
        choices[lane] = choice if total else rank
    (&allowed)[0] = load(totals)
    return load(choices)
