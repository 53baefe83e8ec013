# Included at the end of a task: wraps its functions of lanes as the table of functions over a block.
# The planar tasks have a footer of their own.

from streams cimport FOR_NOISE
from table cimport UNCACHED

ctypedef NoFields Info

include "task_table.pxi"


cdef inline Py_ssize_t info_size() noexcept nogil:
    return 0


cdef inline Py_ssize_t observation_size(const Block* b) noexcept nogil:
    return sizeof(Observation) // sizeof(real)


cdef inline void write_start_records(
    float* observations, Py_ssize_t size, scalar* infos, State& state, Params& p
) noexcept nogil:
    if observations:
        store_transposed(observations, observe(state, p))


cdef inline void step_lanes(Block b, bint shared) noexcept nogil:
    cdef Params p
    cdef State state
    cdef Action action
    cdef Outcome outcome
    cdef ParamRows[Params] param_rows
    cdef RandomStorage storage
    cdef Random random
    cdef Py_ssize_t k, i = 0, state_size = sizeof(State) // sizeof(real)

    broadcast_fields(p, b.shared_params, 1)
    if not shared:
        param_rows.point_at(<scalar*>b.param_rows, b.param_offsets)
    while i < b.count:
        if b.stride >= UNCACHED:  # a block's rows are too short for the CPU to see them coming
            for k in range(state_size):
                prefetch_ahead(<scalar*>b.state, k * b.stride + i)
            prefetch_ahead(b.actions, i)
            prefetch_ahead(b.steps, i)
        if not (EXACT and b.status[i] & ENDED):  # a draw would move the env's generator on
            if not shared:
                param_rows.load_into(p, i)
            load_fields(state, <scalar*>b.state + i, b.stride)
            load_fields(action, b.actions + i, b.stride)
            random = Random(storage, b.streams + i, b.generators + i * EXACT, b.steps + i, FOR_NOISE)
            outcome = step(state, action, p, random, is_zero(b.steps + i))
            store_fields(<scalar*>b.state + i, b.stride, state)
            store(<scalar*>b.rewards + i, outcome.reward)
            store_flags(b.terminated + i, outcome.terminated)
            if b.observations:
                store_transposed(<float*>b.observations + i * observation_size(NULL), observe(state, p))
        i += WIDTH


cdef inline bint may_overflow(const Block* b) noexcept nogil:
    """Whether any parameter is far from its default. `BuiltInTask.constants` puts the answer after them."""
    return b.shared_params[sizeof(Params) // sizeof(real)] != 0


cdef int check_finite(Block* b) noexcept nogil:
    """Fail for the first running env whose state or reward is not finite. Their sum rules that out quickly."""
    cdef const scalar* state = <scalar*>b.state
    cdef const scalar* rewards = <scalar*>b.rewards
    cdef Py_ssize_t i, k, state_size = sizeof(State) // sizeof(real)
    cdef real total = real(0.0), part
    for i from 0 <= i < b.count by WIDTH:
        part = load(rewards + i)
        for k in range(state_size):
            part = part + load(state + k * b.stride + i)
        total = total + part
    if not any_lane(negated(total - total == 0.0)):
        return 1
    for i in range(b.count):
        for k in range(state_size):
            if not b.status[i] & ENDED and not (isfinite(rewards[i]) and isfinite(state[k * b.stride + i])):
                return fail(b, i)
    return 1


cdef int step_block(Block* block) noexcept nogil:
    # Two copies of the loop: with shared parameters, all that derives from them is computed once.
    if block.param_rows:
        step_lanes(block[0], False)
    else:
        step_lanes(block[0], True)
    return not may_overflow(block) or check_finite(block)
