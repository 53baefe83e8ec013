# Included in every planar task, below its tables: what its reset, reward and observation are written with.

include "task_header.pxi"

from mechanics cimport *

from widestep._tasks import planar

ctypedef Controls Action
ctypedef NoFields Options

# The last field of every task's Params. Like an Interval, it comes from keywords, and is the same for all envs.
cdef struct Sampling:
    real frame_skip
    real unobserved  # how many numbers are left off the front of an Observation

cdef struct Interval:
    real low, high

if EXACT:
    numpy_normal = <void*><size_t>planar.numpy_normal_address()


def define(**task):
    """The Definition, from the tables and from the arguments of `planar.define` that only the task can give."""
    return planar.define(
        joints=[JOINTS[j].name.decode() for j in range(<int>JOINT_COUNT)],
        masses={BODIES[b].name.decode(): SOLIDS[b].mass for b in range(<int>BODY_COUNT)},
        controls=[(-WORLD.largest_control, WORLD.largest_control)] * <int>MOTOR_COUNT,
        timestep=WORLD.timestep,
        has_floor=HAS_FLOOR,
        seen_from_above=WORLD.seen_from_above,
        observation_size=sizeof(Observation) // sizeof(real),
        hidden_state=hidden_rows(),
        **task,
    )


cdef inline Aftermath simulate(State& s, Action& a, Params& p) noexcept nogil:
    cdef Aftermath after
    integrate(s.qpos, s.qvel, a, p.physics, <int>first_lane(p.sampling.frame_skip), after)
    return after


cdef inline Aftermath evaluate(State& s, Params& p) noexcept nogil:
    """The dynamics with the motors off and no time passing, as after Gymnasium's `set_state`."""
    cdef Aftermath after
    cdef Action off
    cdef int k
    for k in range(MOTOR_COUNT):
        off[k] = real(0.0)
    integrate(s.qpos, s.qvel, off, p.physics, 0, after)
    return after


cdef Joints uniform_noise(Random& random, real scale) noexcept nogil:
    cdef Joints noise
    cdef int j
    for j in range(JOINT_COUNT):
        noise[j] = random.uniform(-scale, scale)
    return noise


cdef inline Joints normal_noise(Random& random, real scale) noexcept nogil:
    cdef Joints noise
    cdef int j
    for j in range(JOINT_COUNT):
        noise[j] = scale * random.normal()
    return noise


cdef inline Joints near_start(Random& random, real scale) noexcept nogil:
    cdef Joints qpos = uniform_noise(random, scale)
    cdef int j
    for j in range(JOINT_COUNT):
        qpos[j] = JOINTS[j].start + qpos[j]
    return qpos


cdef inline real effort(Action& a) noexcept nogil:
    """The sum of the actions' squares. Only the motors clip them."""
    cdef real total = square(a[0])
    cdef int k
    for k in range(1, MOTOR_COUNT):
        total = total + square(a[k])
    return total


cdef inline flag inside(Interval interval, real x) noexcept nogil:
    return (interval.low < x) & (x < interval.high)


include "picture.pxi"
