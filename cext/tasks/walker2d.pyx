"""Two of Hopper's legs under one torso, with the figures of Gymnasium's walker2d_v5.xml."""

cdef extern from *:
    """
    #include "planar/model.h"
    namespace widestep::planar {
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
    constexpr Joint JOINTS[] = {  // armature, damping, stiffness, gear, range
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
    constexpr Capsule CAPSULES[] = {  // from, to, radius, friction
        {TORSO, {0, 0.2}, {0, -0.2}, 0.05, 0.9},
        {THIGH, {0, 0}, {0, -0.45}, 0.05, 0.9},
        {LEG, {0, 0}, {0, -0.5}, 0.04, 0.9},
        {FOOT, {0, 0}, {0.2, 0}, 0.06, 1.9},
        {THIGH_LEFT, {0, 0}, {0, -0.45}, 0.05, 0.9},
        {LEG_LEFT, {0, 0}, {0, -0.5}, 0.04, 0.9},
        {FOOT_LEFT, {0, 0}, {0.2, 0}, 0.06, 1.9},
    };
    constexpr World WORLD = {.timestep = 0.002, .floor_friction = 0.7};
    }
    """

include "planar/header.pxi"

cdef struct HealthyRanges:
    Interval z, angle

include "planar/upright.pxi"

DEFINITION = define_upright(healthy_z_range=(0.8, 2.0), healthy_angle_range=(-1.0, 1.0))


cdef inline flag is_healthy(State& s, HealthyRanges& ranges) noexcept nogil:
    return inside(ranges.z, s.qpos[ROOT_Z]) & inside(ranges.angle, s.qpos[ROOT_ANGLE])


include "planar/footer.pxi"
