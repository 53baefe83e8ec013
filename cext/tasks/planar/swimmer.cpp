// Three links in a thick fluid (Coulom), with the model of Gymnasium's swimmer.xml.

#include "tasks/planar/mechanics/model.h"

namespace widestep::planar {
inline namespace {

enum { TORSO, MID, BACK };

constexpr Body BODIES[] = {
    {"torso", GROUND, {0, 0}},
    {"mid", TORSO, {0.5, 0}},
    {"back", MID, {-1, 0}},
};

constexpr Joint JOINTS[] = {  // After the motion: armature, damping, stiffness, gear, range.
    {"slider1", TORSO, ALONG_X, 0.1},
    {"slider2", TORSO, ALONG_Y, 0.1},
    {"free_body_rot", TORSO, ANTICLOCKWISE, 0.1},
    {"motor1_rot", MID, ANTICLOCKWISE, 0.1, 0, 0, 150, {-100 * DEGREE, 100 * DEGREE}},
    {"motor2_rot", BACK, ANTICLOCKWISE, 0.1, 0, 0, 150, {-100 * DEGREE, 100 * DEGREE}},
};

constexpr Capsule CAPSULES[] = {  // After the body: from, to, radius.
    {TORSO, {1.5, 0}, {0.5, 0}, 0.1},
    {MID, {0, 0}, {-1, 0}, 0.1},
    {BACK, {0, 0}, {-1, 0}, 0.1},
};

constexpr World WORLD = {.timestep = 0.01, .seen_from_above = true, .fluid_density = 4000, .fluid_viscosity = 0.1};

}  // namespace
}  // namespace widestep::planar

#include "tasks/planar/task.h"

namespace widestep::planar {
inline namespace {

struct Swimmer : PlanarTask {
    struct Params {
        Physics physics;
        NAMED(real, forward_reward_weight, ctrl_cost_weight, reset_noise_scale);
    };

    struct Info {
        NAMED(real, x_position, y_position, distance_from_origin, x_velocity, y_velocity, reward_forward, reward_ctrl);
    };

    static INLINE State reset(const Params& p, const Options&, Random& random) {
        State s;
        s.qpos = near_start(random, p.reset_noise_scale);
        s.qvel = uniform_noise(random, p.reset_noise_scale);
        return s;
    }

    static INLINE StepResult step(State& s, const Action& a, const Params& p, Step<Swimmer> now) {
        Info& info = now.info;
        Joints velocity = simulate(s, a, p, now).mean_velocity;
        info.x_velocity = velocity[0];
        info.y_velocity = velocity[1];
        info.reward_forward = p.forward_reward_weight * info.x_velocity;
        info.reward_ctrl = -p.ctrl_cost_weight * effort(a);
        return StepResult(info.reward_forward + info.reward_ctrl, never());
    }

    static INLINE void report(const State& s, Info& info) {
        info.x_position = s.qpos[0];
        info.y_position = s.qpos[1];
        info.distance_from_origin = sqrt(square(s.qpos[0]) + square(s.qpos[1]));
    }

    static INLINE void draw(const State& s, const Params&, Scene& scene) { draw_in_water(scene, s.qpos, s.qvel, 2.2); }
};

REGISTER_TASK("swimmer", Swimmer);

}  // namespace
}  // namespace widestep::planar
