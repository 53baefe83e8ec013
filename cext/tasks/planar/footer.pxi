# Included at the end of every planar task: wraps its functions of lanes as the table of functions over a block.

from jobs cimport Watch
from libc.float cimport FLT_MAX

include "task_table.pxi"

cdef double DIVERGED = 1e10  # where MuJoCo too gives a state up


cdef inline Py_ssize_t hidden_rows() noexcept nogil:
    return sizeof(State) // sizeof(real) - 2 * JOINT_COUNT


cdef inline Py_ssize_t info_size() noexcept nogil:
    return sizeof(Info) // sizeof(real)


cdef inline Py_ssize_t observation_size(const Block* b) noexcept nogil:
    """The last of the Params is `sampling.unobserved`."""
    return sizeof(Observation) // sizeof(real) - <Py_ssize_t>b.shared_params[sizeof(Params) // sizeof(real) - 1]


cdef void write_records(
    float* observations, Py_ssize_t size, scalar* infos, State& state, Params& p, Info& info
) noexcept nogil:
    cdef Observation seen
    if observations:
        seen = observe(state, p)
        store_last_fields(observations, size, seen)
    if infos:
        report(state, info)
        store_last_fields(infos, info_size(), info)


cdef inline void write_start_records(
    float* observations, Py_ssize_t size, scalar* infos, State& state, Params& p
) noexcept nogil:
    cdef double zero = 0
    cdef Info info
    broadcast_fields(info, &zero, 0)
    write_records(observations, size, infos, state, p, info)


cdef inline flag running_lanes(const Block* b, Py_ssize_t first) noexcept nogil:
    cdef int32_t[WIDTH] idle
    cdef Py_ssize_t lane
    for lane in range(WIDTH):
        idle[lane] = (b.status[first + lane] & ENDED) | (first + lane >= b.count)
    return is_zero(idle)


cdef inline void park_idle_lanes(State& s, flag running) noexcept nogil:
    """At rest, and clear of the floor and the limits, they give the solver no work that other lanes would wait for."""
    cdef int j
    cdef double midway
    for j in range(JOINT_COUNT):
        midway = (JOINTS[j].range.low + JOINTS[j].range.high) / 2
        s.qpos[j] = where(running, s.qpos[j], 10.0 if HAS_FLOOR and j == 1 else midway)
        s.qvel[j] = zero_unless(running, s.qvel[j])


cdef inline flag is_sound(State& s) noexcept nogil:
    cdef real size = real(0.0)
    cdef size_t k
    for k in range(sizeof(State) // sizeof(real)):
        size = size + absolute((<real*>&s)[k])
    return size < DIVERGED


cdef int step_block(Block* b) noexcept nogil:
    cdef Params p
    cdef State state
    cdef Action action
    cdef Info info
    cdef Outcome outcome
    cdef ParamRows[Params] param_rows
    cdef flag running, failed
    cdef Py_ssize_t i, size = observation_size(b)

    broadcast_fields(p, b.shared_params, 1)
    param_rows.point_at(<scalar*>b.param_rows, b.param_offsets)
    for i from 0 <= i < b.count by WIDTH:
        running = running_lanes(b, i)
        if not any_lane(running):
            store(<scalar*>b.rewards + i, real(0.0))
            continue
        if (<Watch*>b.watch).should_stop(<int>b.slot):
            return 0
        param_rows.load_into(p, i)
        load_fields(state, <scalar*>b.state + i, b.stride)
        load_fields(action, b.actions + i, b.stride)
        park_idle_lanes(state, running)
        outcome = step(state, action, p, info)
        failed = unless(is_sound(state) & (absolute(outcome.reward) < FLT_MAX), running)
        if any_lane(failed):
            return fail(b, i + lowest_lane(failed))
        store_fields(<scalar*>b.state + i, b.stride, state)
        store(<scalar*>b.rewards + i, outcome.reward)
        store_flags(b.terminated + i, outcome.terminated)
        write_records(observations_from(b, i), size, infos_from(b, i), state, p, info)
    return 1


cdef int complete_block(Block* b, const int32_t* envs, Py_ssize_t count) noexcept nogil:
    cdef Params p
    cdef State state
    cdef scalar[WIDTH] values
    cdef scalar* rows = <scalar*>b.state
    cdef Py_ssize_t first, lane, k, size = sizeof(State) // sizeof(real)
    for first from 0 <= first < count by WIDTH:
        gather_params(p, b.shared_params, <scalar*>b.param_rows, b.param_offsets, envs + first)
        for k in range(size):
            (<real*>&state)[k] = gather(rows + k * b.stride, envs + first)
        complete(state, p)
        for k in range(2 * JOINT_COUNT, size):
            store(values, (<real*>&state)[k])
            for lane in range(min(<Py_ssize_t>WIDTH, count - first)):
                if not isfinite(values[lane]):
                    return fail(b, envs[first + lane])
                rows[k * b.stride + envs[first + lane]] = values[lane]
    return 1


table.hidden_rows = hidden_rows()
if table.hidden_rows:
    table.complete = complete_block
table.step_cost = JOINT_COUNT * (100 if HAS_FLOOR else 25) * (8 if EXACT else 1)  # a rough fit

# The same table, for observations without the root's place.
cdef Task short_table = table
cdef size_t short_size = len(DEFINITION.observation_bounds(None))
short_table.observations.item_size = short_size * sizeof(float)
TABLE_ADDRESSES[short_size] = <size_t>&short_table
