"""An arm of two links that reaches for a target, with the figures of Gymnasium's reacher.xml."""

cdef extern from *:
    """
    #include "planar/model.h"
    namespace widestep::planar {
    enum { BODY0, BODY1, FINGERTIP, TARGET };
    constexpr Body BODIES[] = {
        {"body0", GROUND, {0, 0}},
        {"body1", BODY0, {0.1, 0}},
        {"fingertip", BODY1, {0.11, 0}},
        {"target", GROUND, {0, 0}},
    };
    constexpr Joint JOINTS[] = {  // armature, damping, stiffness, gear, range
        {"joint0", BODY0, ANTICLOCKWISE, 1, 1, 0, 200},
        {"joint1", BODY1, ANTICLOCKWISE, 1, 1, 0, 200, {-3, 3}},
        starting_at(0.1, {"target_x", TARGET, ALONG_X, 0, 0, 0, 0, {-0.27, 0.27}}),
        starting_at(-0.1, {"target_y", TARGET, ALONG_Y, 0, 0, 0, 0, {-0.27, 0.27}}),
    };
    constexpr Capsule CAPSULES[] = {  // from, to, radius
        {BODY0, {0, 0}, {0.1, 0}, 0.01},
        {BODY1, {0, 0}, {0.1, 0}, 0.01},
        {FINGERTIP, {0, 0}, {0, 0}, 0.01},
        {TARGET, {0, 0}, {0, 0}, 0.009},
    };
    constexpr World WORLD = {.timestep = 0.01, .seen_from_above = true};
    }
    """

include "planar/header.pxi"

cdef extern from * namespace "widestep::planar":
    enum: FINGERTIP, TARGET

cdef enum:
    SHOULDER, ELBOW, TARGET_X, TARGET_Y

cdef struct State:
    Joints qpos, qvel
    Vector miss  # from the target to the fingertip

cdef struct Observation:
    real cos0, cos1, sin0, sin1, target_x, target_y, speed0, speed1
    Vector miss

cdef struct Params:
    Physics physics
    real reward_dist_weight, reward_control_weight
    Sampling sampling

cdef struct Info:
    real reward_dist, reward_ctrl

DEFINITION = define(
    frame_skip=2,
    numbers=dict(reward_dist_weight=1.0, reward_control_weight=1.0),
    step_info=("reward_dist", "reward_ctrl"),
)


cdef inline State reset(Params& p, Options start, Random& random) noexcept nogil:
    cdef State s
    s.qpos = near_start(random, real(0.1))
    random.within_disc(0.2, s.qpos[TARGET_X], s.qpos[TARGET_Y])
    s.qvel = uniform_noise(random, real(0.005))
    s.qvel[TARGET_X] = real(0.0)
    s.qvel[TARGET_Y] = real(0.0)
    complete(s, p)
    return s


cdef inline Vector miss_in(Frames& frames) noexcept nogil:
    return frames.locate(FINGERTIP, 0, 0) - frames.locate(TARGET, 0, 0)


cdef inline void complete(State& s, Params& p) noexcept nogil:
    cdef Frames frames
    place_bodies(s.qpos, s.qvel, frames)
    s.miss = miss_in(frames)


cdef inline Outcome step(State& s, Action& a, Params& p, Info& info) noexcept nogil:
    cdef Aftermath after = simulate(s, a, p)
    s.miss = miss_in(after.frames)
    info.reward_dist = -p.reward_dist_weight * sqrt(square(s.miss.x) + square(s.miss.y))
    info.reward_ctrl = -p.reward_control_weight * effort(a)
    return Outcome(info.reward_dist + info.reward_ctrl, never())


cdef inline void report(State& s, Info& info) noexcept nogil:
    pass


cdef inline Observation observe(State& s, Params& p) noexcept nogil:
    cdef real sin0, cos0, sin1, cos1
    sincos(s.qpos[SHOULDER], sin0, cos0)
    sincos(s.qpos[ELBOW], sin1, cos1)
    return Observation(
        cos0, cos1, sin0, sin1, s.qpos[TARGET_X], s.qpos[TARGET_Y], s.qvel[SHOULDER], s.qvel[ELBOW], s.miss
    )


cdef inline void draw(State& s, Params& p, Scene& scene) noexcept nogil:
    cdef Frames frames
    place_bodies(s.qpos, s.qvel, frames)
    scene.add(RECTANGLE, 0.0, 0.0, 0.0, 1.9, 1.9, MEADOW)
    draw_bodies(scene, Camera(0, 0, 0.3), frames)


include "planar/footer.pxi"
