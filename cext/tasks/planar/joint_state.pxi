# For the tasks that observe nothing but their joints.

cdef struct State:
    Joints qpos, qvel

cdef struct Observation:
    Joints qpos, qvel


cdef inline void complete(State& s, Params& p) noexcept nogil:
    pass
