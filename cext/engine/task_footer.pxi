# Included at the end of every task: wraps its functions of lanes as the table of functions over a block.

from libc.stdint cimport int32_t
from libc.string cimport memcpy
from streams cimport FOR_NOISE, FOR_START
from table cimport ENDED, TABLE_VERSION, UNCACHED, Block, Field, Task


cdef extern from "task.h" namespace "widestep" nogil:
    void broadcast_fields(...)
    void load_fields(...)
    void store_fields(...)
    void store_transposed(...)
    void gather_params(...)
    void broadcast_params(...)
    void prefetch "__builtin_prefetch"(...)
    void prefetch_ahead(...)

    cdef cppclass ParamRows[Struct]:
        void point_at(const scalar* rows, const Py_ssize_t* offsets)
        void load_into(Struct&, Py_ssize_t env)


cdef int reset_block(Block* block, const int32_t* envs, Py_ssize_t count) noexcept nogil:
    cdef Block b = block[0]
    cdef Params p
    cdef Options options
    cdef State state, spilled
    cdef Observation spilled_observations  # room for WIDTH rows
    cdef RandomStorage storage
    cdef Random random
    cdef float* observations = <float*>b.observations
    cdef Py_ssize_t first = 0, lane, lanes, env, k
    cdef Py_ssize_t state_size = sizeof(State) // sizeof(real), size = sizeof(Observation) // sizeof(real)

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
        store_transposed(<float*>&spilled_observations, observe(state, p))
        for lane in range(lanes):
            env = envs[first + lane]
            for k in range(state_size):
                (<scalar*>b.state)[k * b.stride + env] = (<scalar*>&spilled)[k * WIDTH + lane]
            if b.observations:
                memcpy(observations + env * size, <float*>&spilled_observations + lane * size, size * sizeof(float))
        first += WIDTH
    return 1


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
                store_transposed(<float*>b.observations + i * (sizeof(Observation) // sizeof(real)), observe(state, p))
        i += WIDTH


cdef int step_block(Block* block) noexcept nogil:
    # Two copies of the loop: with shared parameters, all that derives from them is computed once.
    if block.param_rows:
        step_lanes(block[0], False)
    else:
        step_lanes(block[0], True)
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
        store_transposed(<float*>b.observations + i * (sizeof(Observation) // sizeof(real)), observe(state, p))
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
    info=Field(0, 0),
    rewards=Field(1, sizeof(scalar)),
    hidden_rows=0,
    param_count=sizeof(Params) // sizeof(real),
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

TABLE_ADDRESS = <size_t>&table
