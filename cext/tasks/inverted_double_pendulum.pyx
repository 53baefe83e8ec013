"""Two poles, end to end, to balance on a cart, with the figures of Gymnasium's inverted_double_pendulum.xml."""

cdef extern from *:
    """
    #include "planar/model.h"
    namespace widestep::planar {
    enum { CART, POLE, POLE2 };
    constexpr Body BODIES[] = {
        {"cart", GROUND, {0, 0}},
        {"pole", CART, {0, 0}},
        {"pole2", POLE, {0, 0.6}},
    };
    constexpr Joint JOINTS[] = {  // armature, damping, stiffness, gear, range and its margin
        {"slider", CART, ALONG_X, 0, 0.05, 0, 500, {-1, 1, 0.01}},
        {"hinge", POLE, CLOCKWISE, 0, 0.05},
        {"hinge2", POLE2, CLOCKWISE, 0, 0.05},
    };
    constexpr Capsule CAPSULES[] = {  // from, to, radius
        {CART, {-0.1, 0}, {0.1, 0}, 0.1},
        {POLE, {0, 0}, {0, 0.6}, 0.045},
        {POLE2, {0, 0}, {0, 0.6}, 0.045},
    };
    constexpr World WORLD = {.timestep = 0.01, .sideways_gravity = 1e-5};
    }
    """

include "planar/header.pxi"

cdef struct State:
    Joints qpos, qvel
    real stop_force  # of the rail's ends on the cart

cdef struct Observation:
    real x, sin1, sin2, cos1, cos2
    Joints qvel
    real stop_force

cdef struct Params:
    Physics physics
    real healthy_reward, reset_noise_scale
    Sampling sampling

cdef struct Info:
    real reward_survive, distance_penalty, velocity_penalty

DEFINITION = define(
    frame_skip=5,
    numbers=dict(healthy_reward=10.0, reset_noise_scale=0.1),
    step_info=("reward_survive", "distance_penalty", "velocity_penalty"),
)


cdef inline State reset(Params& p, Options start, Random& random) noexcept nogil:
    cdef State s
    s.qpos = near_start(random, p.reset_noise_scale)
    s.qvel = normal_noise(random, p.reset_noise_scale)
    complete(s, p)
    return s


cdef inline void complete(State& s, Params& p) noexcept nogil:
    s.stop_force = evaluate(s, p).first_limit_force


cdef inline Outcome step(State& s, Action& a, Params& p, Info& info) noexcept nogil:
    cdef Aftermath after = simulate(s, a, p)
    cdef Vector tip = after.frames.locate(BODY_COUNT - 1, 0, 0.6)
    cdef flag fallen = tip.y <= 1.0
    s.stop_force = after.first_limit_force
    info.reward_survive = where(fallen, 0.0, p.healthy_reward)
    info.distance_penalty = -(0.01 * square(tip.x) + square(tip.y - 2.0))
    info.velocity_penalty = -(1e-3 * square(s.qvel[1]) + 5e-3 * square(s.qvel[2]))
    return Outcome(info.reward_survive + info.distance_penalty + info.velocity_penalty, fallen)


cdef inline void report(State& s, Info& info) noexcept nogil:
    pass


cdef inline Observation observe(State& s, Params& p) noexcept nogil:
    cdef Observation seen
    cdef int j
    seen.x = s.qpos[0]
    sincos(s.qpos[1], seen.sin1, seen.cos1)
    sincos(s.qpos[2], seen.sin2, seen.cos2)
    for j in range(JOINT_COUNT):
        seen.qvel[j] = clip(s.qvel[j], -10.0, 10.0)
    seen.stop_force = clip(s.stop_force, -10.0, 10.0)
    return seen


cdef inline void draw(State& s, Params& p, Scene& scene) noexcept nogil:
    draw_on_rail(scene, s, Camera(0, 0.4, 1.5))


include "planar/footer.pxi"
