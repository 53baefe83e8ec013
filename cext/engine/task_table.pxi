# The table of a built-in task, and all its functions but `step_block`. A footer gives that, and says what records are.

from libc.math cimport isfinite
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from streams cimport FOR_START
from table cimport ENDED, TABLE_VERSION, Block, Field, Task


cdef extern from "task.h" namespace "widestep" nogil:
    void broadcast_fields(...)
    void load_fields(...)
    void store_fields(...)
    void store_transposed(...)
    void store_last_fields(...)
    real gather(...)
    void gather_params(...)
    void broadcast_params(...)
    void prefetch "__builtin_prefetch"(...)
    void prefetch_ahead(...)

    cdef cppclass ParamRows[Struct]:
        void point_at(const scalar* rows, const Py_ssize_t* offsets)
        void load_into(Struct&, Py_ssize_t env)


cdef inline int fail(Block* b, Py_ssize_t env) noexcept nogil:
    """There is only one cause: the env's numbers have overflowed."""
    b.failed_env, b.failure_cause = env, 1
    return 0


cdef inline float* observations_from(const Block* b, Py_ssize_t env) noexcept nogil:
    return <float*>b.observations + env * observation_size(b) if b.observations else NULL


cdef inline scalar* infos_from(const Block* b, Py_ssize_t env) noexcept nogil:
    return <scalar*>b.info + env * info_size() if info_size() and b.info else NULL


cdef int reset_block(Block* block, const int32_t* envs, Py_ssize_t count) noexcept nogil:
    cdef Block b = block[0]
    cdef Params p
    cdef Options options
    cdef State state, spilled
    cdef Observation spilled_observations  # these two are room for WIDTH records
    cdef Info spilled_infos
    cdef RandomStorage storage
    cdef Random random
    cdef float* observations = <float*>b.observations
    cdef Py_ssize_t first = 0, lane, lanes, env, k
    cdef Py_ssize_t state_size = sizeof(State) // sizeof(real), size = observation_size(&b)

    broadcast_fields(options, b.reset_options, 1)
    while first < count:
        gather_params(p, b.shared_params, <scalar*>b.param_rows, b.param_offsets, envs + first)
        lanes = min(<Py_ssize_t>WIDTH, count - first)
        for lane in range(lanes):  # stores that miss the cache wait in line, but these arrive while the draws are made
            env = envs[first + lane]
            for k in range(state_size):
                prefetch(<scalar*>b.state + k * b.stride + env)
            if b.observations:
                prefetch(observations + env * size)
        random = Random.gathered(storage, b.streams, b.generators, envs + first, <int>lanes, FOR_START)
        state = reset(p, options, random)
        store_fields(<scalar*>&spilled, WIDTH, state)
        write_start_records(<float*>&spilled_observations, size, <scalar*>&spilled_infos, state, p)
        for lane in range(lanes):
            env = envs[first + lane]
            for k in range(state_size):
                (<scalar*>b.state)[k * b.stride + env] = (<scalar*>&spilled)[k * WIDTH + lane]
            if b.observations:
                memcpy(observations + env * size, <float*>&spilled_observations + lane * size, size * sizeof(float))
            if infos_from(&b, 0):
                memcpy(infos_from(&b, env), <scalar*>&spilled_infos + lane * info_size(), info_size() * sizeof(scalar))
        first += WIDTH
    return 1


cdef int observe_block(Block* b) noexcept nogil:
    cdef Params p
    cdef State state
    cdef ParamRows[Params] param_rows
    cdef Py_ssize_t i = 0
    broadcast_fields(p, b.shared_params, 1)
    param_rows.point_at(<scalar*>b.param_rows, b.param_offsets)
    while i < b.count:
        param_rows.load_into(p, i)
        load_fields(state, <scalar*>b.state + i, b.stride)
        write_start_records(observations_from(b, i), observation_size(b), infos_from(b, i), state, p)
        i += WIDTH
    return 1


cdef int draw_env(Block* b, Py_ssize_t env, float* shapes) noexcept nogil:
    cdef Params p
    cdef State state
    cdef Scene scene
    scene.rows = shapes
    scene.count = 0
    broadcast_params(p, b.shared_params, <scalar*>b.param_rows + env, b.param_offsets)
    broadcast_fields(state, <scalar*>b.state + env, b.stride)
    draw(state, p, scene)
    return 1


cdef int count_shapes() noexcept:
    cdef double zero = 0
    cdef Params p
    cdef State state
    cdef Scene scene
    scene.rows = NULL
    scene.count = 0
    broadcast_fields(p, &zero, 0)
    broadcast_fields(state, &zero, 0)
    draw(state, p, scene)
    return scene.count


cdef Task table = Task(
    version=TABLE_VERSION,
    size=sizeof(Task),
    state=Field(sizeof(State) // sizeof(real), sizeof(scalar)),
    actions=Field(sizeof(Action) // sizeof(real), sizeof(float)),
    observations=Field(1, sizeof(Observation) // sizeof(real) * sizeof(float)),
    action_masks=Field(0, 0),
    info=Field(info_size() > 0, info_size() * sizeof(scalar)),
    rewards=Field(1, sizeof(scalar)),
    hidden_rows=0,
    param_count=sizeof(Params) // sizeof(real) + 1,  # see `may_overflow`
    option_count=sizeof(Options) // sizeof(real),
    shape_count=count_shapes(),
    step_cost=2,
    steps_idle_lanes=True,
    reset=reset_block,
    step=step_block,
    observe=observe_block,
    complete=NULL,
    draw=draw_env,
)

TABLE_ADDRESSES = {sizeof(Observation) // sizeof(real): <size_t>&table}  # by the size of an observation
