"""A runner with two springy legs (Wawrzynski), with the figures of Gymnasium's half_cheetah.xml."""

cdef extern from *:
    """
    #include "planar/model.h"
    namespace widestep::planar {
    enum { TORSO, BTHIGH, BSHIN, BFOOT, FTHIGH, FSHIN, FFOOT };
    constexpr Body BODIES[] = {
        {"torso", GROUND, {0, 0.7}},
        {"bthigh", TORSO, {-0.5, 0}},
        {"bshin", BTHIGH, {0.16, -0.25}},
        {"bfoot", BSHIN, {-0.28, -0.14}},
        {"fthigh", TORSO, {0.5, 0}},
        {"fshin", FTHIGH, {-0.14, -0.24}},
        {"ffoot", FSHIN, {0.13, -0.18}},
    };
    constexpr Joint JOINTS[] = {  // armature, damping, stiffness, gear, range
        {"rootx", TORSO, ALONG_X},
        {"rootz", TORSO, ALONG_Y},
        {"rooty", TORSO, CLOCKWISE},
        {"bthigh", BTHIGH, CLOCKWISE, 0.1, 6.0, 240, 120, {-0.52, 1.05}},
        {"bshin", BSHIN, CLOCKWISE, 0.1, 4.5, 180, 90, {-0.785, 0.785}},
        {"bfoot", BFOOT, CLOCKWISE, 0.1, 3.0, 120, 60, {-0.4, 0.785}},
        {"fthigh", FTHIGH, CLOCKWISE, 0.1, 4.5, 180, 120, {-1.0, 0.7}},
        {"fshin", FSHIN, CLOCKWISE, 0.1, 3.0, 120, 60, {-1.2, 0.87}},
        {"ffoot", FFOOT, CLOCKWISE, 0.1, 1.5, 60, 30, {-0.5, 0.5}},
    };
    constexpr Capsule CAPSULES[] = {  // centre, angle, half length, radius
        leaning(TORSO, {0, 0}, 90 * DEGREE, 0.5, 0.046),
        leaning(TORSO, {0.6, 0.1}, 0.87, 0.15, 0.046),
        leaning(BTHIGH, {0.1, -0.13}, -3.8, 0.145, 0.046),
        leaning(BSHIN, {-0.14, -0.07}, -2.03, 0.15, 0.046),
        leaning(BFOOT, {0.03, -0.097}, -0.27, 0.094, 0.046),
        leaning(FTHIGH, {-0.07, -0.12}, 0.52, 0.133, 0.046),
        leaning(FSHIN, {0.065, -0.09}, -0.6, 0.106, 0.046),
        leaning(FFOOT, {0.045, -0.07}, -0.6, 0.07, 0.046),
    };
    constexpr World WORLD = {
        .timestep = 0.01,
        .integrator = EULER,
        .total_mass = 14,
        .floor_friction = 0.4,
        .contact_impedance = {0, 0.8, 0.01},
        .limit_impedance = {0, 0.8, 0.03},
    };
    }
    """

include "planar/header.pxi"
include "planar/joint_state.pxi"

cdef struct Params:
    Physics physics
    real forward_reward_weight, ctrl_cost_weight, reset_noise_scale
    Sampling sampling

cdef struct Info:
    real x_position, x_velocity, reward_forward, reward_ctrl

DEFINITION = define(
    frame_skip=5,
    numbers=dict(forward_reward_weight=1.0, ctrl_cost_weight=0.1, reset_noise_scale=0.1),
    unobserved=1,
    start_info=("x_position",),
    step_info=("x_velocity", "reward_forward", "reward_ctrl"),
)


cdef inline State reset(Params& p, Options start, Random& random) noexcept nogil:
    cdef State s
    s.qpos = near_start(random, p.reset_noise_scale)
    s.qvel = normal_noise(random, p.reset_noise_scale)
    return s


cdef inline Outcome step(State& s, Action& a, Params& p, Info& info) noexcept nogil:
    info.x_velocity = simulate(s, a, p).mean_velocity[0]
    info.reward_forward = p.forward_reward_weight * info.x_velocity
    info.reward_ctrl = -p.ctrl_cost_weight * effort(a)
    return Outcome(info.reward_forward + info.reward_ctrl, never())


cdef inline void report(State& s, Info& info) noexcept nogil:
    info.x_position = s.qpos[0]


cdef inline Observation observe(State& s, Params& p) noexcept nogil:
    return Observation(s.qpos, s.qvel)


cdef inline void draw(State& s, Params& p, Scene& scene) noexcept nogil:
    draw_on_floor(scene, s, 1.3)


include "planar/footer.pxi"
