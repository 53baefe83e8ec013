// A runner with two springy legs (Wawrzynski), with the model of Gymnasium's half_cheetah.xml.

#include "tasks/planar/mechanics/model.h"

namespace widestep::planar {
inline namespace {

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

constexpr Joint JOINTS[] = {  // After the motion: armature, damping, stiffness, gear, range.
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

constexpr Capsule CAPSULES[] = {  // After the body: centre, angle, half length, radius.
    tilted_capsule(TORSO, {0, 0}, 90 * DEGREE, 0.5, 0.046),
    tilted_capsule(TORSO, {0.6, 0.1}, 0.87, 0.15, 0.046),
    tilted_capsule(BTHIGH, {0.1, -0.13}, -3.8, 0.145, 0.046),
    tilted_capsule(BSHIN, {-0.14, -0.07}, -2.03, 0.15, 0.046),
    tilted_capsule(BFOOT, {0.03, -0.097}, -0.27, 0.094, 0.046),
    tilted_capsule(FTHIGH, {-0.07, -0.12}, 0.52, 0.133, 0.046),
    tilted_capsule(FSHIN, {0.065, -0.09}, -0.6, 0.106, 0.046),
    tilted_capsule(FFOOT, {0.045, -0.07}, -0.6, 0.07, 0.046),
};

constexpr World WORLD = {
    .timestep = 0.01,
    .integrator = EULER,
    .total_mass = 14,
    .floor_friction = 0.4,
    .contact_impedance = {0, 0.8, 0.01},
    .limit_impedance = {0, 0.8, 0.03},
};

}  // namespace
}  // namespace widestep::planar

#include "tasks/planar/task.h"

namespace widestep::planar {
inline namespace {

struct HalfCheetah : PlanarTask {
    struct Params {
        Physics physics;
        NAMED(real, forward_reward_weight, ctrl_cost_weight, reset_noise_scale);
    };

    struct Info {
        NAMED(real, x_position, x_velocity, reward_forward, reward_ctrl);
    };

    static INLINE State reset(const Params& p, const Options&, Random& random) {
        State s;
        s.qpos = near_start(random, p.reset_noise_scale);
        s.qvel = normal_noise(random, p.reset_noise_scale);
        return s;
    }

    static INLINE StepResult step(State& s, const Action& a, const Params& p, Step<HalfCheetah> now) {
        Info& info = now.info;
        info.x_velocity = simulate(s, a, p, now).mean_velocity[0];
        info.reward_forward = p.forward_reward_weight * info.x_velocity;
        info.reward_ctrl = -p.ctrl_cost_weight * effort(a);
        return StepResult(info.reward_forward + info.reward_ctrl, never());
    }

    static INLINE void report(const State& s, Info& info) { info.x_position = s.qpos[0]; }

    static INLINE void draw(const State& s, const Params&, Scene& scene) { draw_on_floor(scene, s.qpos, s.qvel, 1.3); }
};

REGISTER_TASK("half_cheetah", HalfCheetah);

}  // namespace
}  // namespace widestep::planar
