// A leg that hops forward (Erez, Tassa and Todorov), with the model of Gymnasium's hopper.xml.

#include "tasks/planar/mechanics/model.h"

namespace widestep::planar {
inline namespace {

enum { TORSO, THIGH, LEG, FOOT };

constexpr Body BODIES[] = {
    {"torso", GROUND, {0, 0}},
    {"thigh", TORSO, {0, -0.2}},
    {"leg", THIGH, {0, -0.45}},
    {"foot", LEG, {0, -0.5}},
};

constexpr Joint JOINTS[] = {  // After the motion: armature, damping, stiffness, gear, range.
    {"rootx", TORSO, ALONG_X},
    starting_at(1.25, {"rootz", TORSO, ALONG_Y}),
    {"rooty", TORSO, CLOCKWISE},
    {"thigh_joint", THIGH, ANTICLOCKWISE, 1, 1, 0, 200, {-150 * DEGREE, 0}},
    {"leg_joint", LEG, ANTICLOCKWISE, 1, 1, 0, 200, {-150 * DEGREE, 0}},
    {"foot_joint", FOOT, ANTICLOCKWISE, 1, 1, 0, 200, {-45 * DEGREE, 45 * DEGREE}},
};

constexpr Capsule CAPSULES[] = {  // After the body: from, to, radius, friction.
    {TORSO, {0, 0.2}, {0, -0.2}, 0.05, 0.9},
    {THIGH, {0, 0}, {0, -0.45}, 0.05, 0.9},
    {LEG, {0, 0}, {0, -0.5}, 0.04, 0.9},
    {FOOT, {-0.13, 0}, {0.26, 0}, 0.06, 2.0},
};

constexpr World WORLD = {
    .timestep = 0.002,
    .floor_friction = 1.0,
    .collides_with_itself = true,
    .contact_margin = 0.002,
    .contact_impedance = {0.8, 0.8, 0.01},
};

}  // namespace
}  // namespace widestep::planar

#include "tasks/planar/upright.h"

namespace widestep::planar {
inline namespace {

struct Hopper : UprightTask<Hopper> {
    struct Settings {
        NAMED(double, frame_skip, unobserved, healthy_state_low, healthy_state_high, healthy_z_low, healthy_z_high,
              healthy_angle_low, healthy_angle_high);
    };

    static INLINE flag is_healthy(const State& s, const Settings& limits) {
        flag healthy = between(limits.healthy_z_low, s.qpos[ROOT_Z], limits.healthy_z_high)
                       & between(limits.healthy_angle_low, s.qpos[ROOT_ANGLE], limits.healthy_angle_high);
        for (int j = 0; j < JOINT_COUNT; j++) {
            healthy = healthy & between(limits.healthy_state_low, s.qvel[j], limits.healthy_state_high);
            if (j >= ROOT_ANGLE)
                healthy = healthy & between(limits.healthy_state_low, s.qpos[j], limits.healthy_state_high);
        }
        return healthy;
    }
};

REGISTER_TASK("hopper", Hopper);

}  // namespace
}  // namespace widestep::planar
