// Two of Hopper's legs under one torso, with the model of Gymnasium's walker2d_v5.xml.

#include "tasks/planar/mechanics/model.h"

namespace widestep::planar {
inline namespace {

enum { TORSO, THIGH, LEG, FOOT, THIGH_LEFT, LEG_LEFT, FOOT_LEFT };

constexpr Body BODIES[] = {
    {"torso", GROUND, {0, 0}},
    {"thigh", TORSO, {0, -0.2}},
    {"leg", THIGH, {0, -0.45}},
    {"foot", LEG, {0, -0.5}},
    {"thigh_left", TORSO, {0, -0.2}},
    {"leg_left", THIGH_LEFT, {0, -0.45}},
    {"foot_left", LEG_LEFT, {0, -0.5}},
};

constexpr Joint JOINTS[] = {  // After the motion: armature, damping, stiffness, gear, range.
    {"rootx", TORSO, ALONG_X},
    starting_at(1.25, {"rootz", TORSO, ALONG_Y}),
    {"rooty", TORSO, CLOCKWISE},
    {"thigh_joint", THIGH, ANTICLOCKWISE, 0.01, 0.1, 0, 100, {-150 * DEGREE, 0}},
    {"leg_joint", LEG, ANTICLOCKWISE, 0.01, 0.1, 0, 100, {-150 * DEGREE, 0}},
    {"foot_joint", FOOT, ANTICLOCKWISE, 0.01, 0.1, 0, 100, {-45 * DEGREE, 45 * DEGREE}},
    {"thigh_left_joint", THIGH_LEFT, ANTICLOCKWISE, 0.01, 0.1, 0, 100, {-150 * DEGREE, 0}},
    {"leg_left_joint", LEG_LEFT, ANTICLOCKWISE, 0.01, 0.1, 0, 100, {-150 * DEGREE, 0}},
    {"foot_left_joint", FOOT_LEFT, ANTICLOCKWISE, 0.01, 0.1, 0, 100, {-45 * DEGREE, 45 * DEGREE}},
};

constexpr Capsule CAPSULES[] = {  // After the body: from, to, radius, friction.
    {TORSO, {0, 0.2}, {0, -0.2}, 0.05, 0.9},
    {THIGH, {0, 0}, {0, -0.45}, 0.05, 0.9},
    {LEG, {0, 0}, {0, -0.5}, 0.04, 0.9},
    {FOOT, {0, 0}, {0.2, 0}, 0.06, 1.9},
    {THIGH_LEFT, {0, 0}, {0, -0.45}, 0.05, 0.9},
    {LEG_LEFT, {0, 0}, {0, -0.5}, 0.04, 0.9},
    {FOOT_LEFT, {0, 0}, {0.2, 0}, 0.06, 1.9},
};

constexpr World WORLD = {.timestep = 0.002, .floor_friction = 0.7};

}  // namespace
}  // namespace widestep::planar

#include "tasks/planar/upright.h"

namespace widestep::planar {
inline namespace {

struct Walker2d : UprightTask<Walker2d> {
    struct Settings {
        NAMED(double, frame_skip, unobserved, healthy_z_low, healthy_z_high, healthy_angle_low, healthy_angle_high);
    };

    static INLINE flag is_healthy(const State& s, const Settings& limits) {
        return between(limits.healthy_z_low, s.qpos[ROOT_Z], limits.healthy_z_high)
               & between(limits.healthy_angle_low, s.qpos[ROOT_ANGLE], limits.healthy_angle_high);
    }
};

REGISTER_TASK("walker2d", Walker2d);

}  // namespace
}  // namespace widestep::planar
