# Draws from categorical distributions, one for each component. Where a mask allows none of a component's choices, as
# an ended env's may, it allows them all.
#
# Uses forward.pxi: Lanes, gather_rows

from driver.table cimport Block
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from nn.actor cimport Actor, Component, Network
from simd.lanes cimport WIDTH, Random, exp, flag, load, log, maximum, minimum, real, round_down, store, where


cdef inline Py_ssize_t choices_of(const Component* component) noexcept nogil:
    return <Py_ssize_t>(component.span_high - component.span_low) + 1


cdef void pair_logits(const float* logits, Py_ssize_t count, float* pairs) noexcept nogil:
    """A binary component's logit is that of 1 against 0."""
    cdef Py_ssize_t k
    for k in range(count):
        store(pairs + 2 * k * WIDTH, real(0.0))
        store(pairs + (2 * k + 1) * WIDTH, load(logits + k * WIDTH))


cdef void mask_logits(
    const Actor* actor, const Block* b, const Lanes* lanes, float* logits, float* allowed
) noexcept nogil:
    """`allowed` is room for as many rows."""
    cdef Py_ssize_t k, choice, count
    cdef real total
    cdef const uint8_t* end = b.action_masks + b.count * actor.choice_count
    gather_rows(lanes.masks, lanes.mask_step, lanes.count, end, actor.choice_count, allowed)
    for k in range(actor.action_size):
        count, total = choices_of(actor.components + k), real(0.0)
        for choice in range(count):
            total = total + load(allowed + choice * WIDTH)
        for choice in range(count):
            store(logits, where((load(allowed) > 0.0) | (total == 0.0), load(logits), -INFINITY))
            logits += WIDTH
            allowed += WIDTH


cdef inline real most_likely(const float* logits, Py_ssize_t count, real& best) noexcept nogil:
    cdef real choice = real(0.0), logit
    cdef Py_ssize_t k
    (&best)[0] = load(logits)
    for k in range(1, count):
        logit = load(logits + k * WIDTH)
        choice = where(logit > best, <double>k, choice)
        (&best)[0] = maximum(logit, best)
    return choice


cdef inline real softmax_total(const float* logits, Py_ssize_t count, real best, float* before) noexcept nogil:
    """`before` gets a row for each choice: the part of the total that comes ahead of it."""
    cdef real total = real(0.0)
    cdef Py_ssize_t k
    for k in range(count):
        store(before + k * WIDTH, total)
        total = total + exp(load(logits + k * WIDTH) - best)
    return total


cdef inline real draw_choices(
    const Actor* actor, const Lanes* lanes, const float* logits, float* spare, Random& random
) noexcept nogil:
    """Write the actions, and return their log-probability."""
    cdef Py_ssize_t k, index, count
    cdef real unit, best, choice, logit, chosen_logit, threshold, total, log_prob = real(0.0)
    cdef flag here
    for k in range(actor.action_size):
        count = choices_of(actor.components + k)
        unit = real(0.0) if actor.network.deterministic else random.unit()  # first, as its call spills every lane
        choice = most_likely(logits, count, best)
        if not actor.network.deterministic:
            total = softmax_total(logits, count, best, spare)
            threshold, chosen_logit = unit * total, real(0.0)
            for index in range(count):
                logit = load(logits + index * WIDTH) - best
                here = (load(spare + index * WIDTH) <= threshold) & (logit > -80.0)  # never an impossible one
                choice = where(here, <double>index, choice)
                chosen_logit = where(here, logit, chosen_logit)
            log_prob = log_prob + (chosen_logit - log(total))
        store(lanes.actions + k * lanes.stride, choice + actor.components[k].low)
        logits += count * WIDTH
    return log_prob


cdef inline real log_prob_of_choice(
    const Network* net, const float* logits, Py_ssize_t count, real choice, float* spare
) noexcept nogil:
    cdef Py_ssize_t k
    cdef real best, chosen_logit = real(0.0)
    cdef real greedy = most_likely(logits, count, best)
    if net.deterministic:
        return where(choice == greedy, 0.0, -INFINITY)
    for k in range(count):
        chosen_logit = where(choice == <double>k, load(logits + k * WIDTH), chosen_logit)
    return chosen_logit - best - log(softmax_total(logits, count, best, spare))


cdef inline real uniform_choice(
    const Lanes* lanes, Py_ssize_t first_choice, Py_ssize_t count, real unit, real& allowed
) noexcept nogil:
    """One of the allowed choices of a component, counted from 0, and how many there are."""
    cdef float[WIDTH] choices, totals
    cdef const uint8_t* mask
    cdef Py_ssize_t lane, k
    cdef int32_t total, rank, seen, choice
    (&allowed)[0] = real(<double>count)
    if not lanes.masks:
        return minimum(round_down(unit * allowed), allowed - 1.0)
    store(choices, unit)
    store(totals, allowed)
    for lane in range(lanes.count):
        mask, total, seen, choice = lanes.masks + lane * lanes.mask_step + first_choice, 0, 0, 0
        for k in range(count):
            total += mask[k] != 0
        totals[lane] = total or <int32_t>count
        rank = <int32_t>min(choices[lane] * totals[lane], totals[lane] - 1)
        for k in range(count):
            seen += mask[k] != 0
            choice += seen <= rank
        choices[lane] = choice if total else rank
    (&allowed)[0] = load(totals)
    return load(choices)
