"""Three links in a thick fluid (Coulom), with the figures of Gymnasium's swimmer.xml."""

cdef extern from *:
    """
    #include "planar/model.h"
    namespace widestep::planar {
    enum { TORSO, MID, BACK };
    constexpr Body BODIES[] = {
        {"torso", GROUND, {0, 0}},
        {"mid", TORSO, {0.5, 0}},
        {"back", MID, {-1, 0}},
    };
    constexpr Joint JOINTS[] = {  // armature, damping, stiffness, gear, range
        {"slider1", TORSO, ALONG_X, 0.1},
        {"slider2", TORSO, ALONG_Y, 0.1},
        {"free_body_rot", TORSO, ANTICLOCKWISE, 0.1},
        {"motor1_rot", MID, ANTICLOCKWISE, 0.1, 0, 0, 150, {-100 * DEGREE, 100 * DEGREE}},
        {"motor2_rot", BACK, ANTICLOCKWISE, 0.1, 0, 0, 150, {-100 * DEGREE, 100 * DEGREE}},
    };
    constexpr Capsule CAPSULES[] = {  // from, to, radius
        {TORSO, {1.5, 0}, {0.5, 0}, 0.1},
        {MID, {0, 0}, {-1, 0}, 0.1},
        {BACK, {0, 0}, {-1, 0}, 0.1},
    };
    constexpr World WORLD = {.timestep = 0.01, .seen_from_above = true, .fluid_density = 4000, .fluid_viscosity = 0.1};
    }
    """

include "planar/header.pxi"
include "planar/joint_state.pxi"

cdef struct Params:
    Physics physics
    real forward_reward_weight, ctrl_cost_weight, reset_noise_scale
    Sampling sampling

cdef struct Info:
    real x_position, y_position, distance_from_origin, x_velocity, y_velocity, reward_forward, reward_ctrl

DEFINITION = define(
    frame_skip=4,
    numbers=dict(forward_reward_weight=1.0, ctrl_cost_weight=1e-4, reset_noise_scale=0.1),
    unobserved=2,
    start_info=("x_position", "y_position", "distance_from_origin"),
    step_info=("x_velocity", "y_velocity", "reward_forward", "reward_ctrl"),
)


cdef inline State reset(Params& p, Options start, Random& random) noexcept nogil:
    cdef State s
    s.qpos = near_start(random, p.reset_noise_scale)
    s.qvel = uniform_noise(random, p.reset_noise_scale)
    return s


cdef inline Outcome step(State& s, Action& a, Params& p, Info& info) noexcept nogil:
    cdef Joints velocity = simulate(s, a, p).mean_velocity
    info.x_velocity = velocity[0]
    info.y_velocity = velocity[1]
    info.reward_forward = p.forward_reward_weight * info.x_velocity
    info.reward_ctrl = -p.ctrl_cost_weight * effort(a)
    return Outcome(info.reward_forward + info.reward_ctrl, never())


cdef inline void report(State& s, Info& info) noexcept nogil:
    info.x_position = s.qpos[0]
    info.y_position = s.qpos[1]
    info.distance_from_origin = sqrt(square(s.qpos[0]) + square(s.qpos[1]))


cdef inline Observation observe(State& s, Params& p) noexcept nogil:
    return Observation(s.qpos, s.qvel)


cdef inline void draw(State& s, Params& p, Scene& scene) noexcept nogil:
    draw_in_water(scene, s, 2.2)


include "planar/footer.pxi"
