"""A leg that hops forward (Erez, Tassa and Todorov), with the figures of Gymnasium's hopper.xml."""

cdef extern from *:
    """
    #include "planar/model.h"
    namespace widestep::planar {
    enum { TORSO, THIGH, LEG, FOOT };
    constexpr Body BODIES[] = {
        {"torso", GROUND, {0, 0}},
        {"thigh", TORSO, {0, -0.2}},
        {"leg", THIGH, {0, -0.45}},
        {"foot", LEG, {0, -0.5}},
    };
    constexpr Joint JOINTS[] = {  // armature, damping, stiffness, gear, range
        {"rootx", TORSO, ALONG_X},
        starting_at(1.25, {"rootz", TORSO, ALONG_Y}),
        {"rooty", TORSO, CLOCKWISE},
        {"thigh_joint", THIGH, ANTICLOCKWISE, 1, 1, 0, 200, {-150 * DEGREE, 0}},
        {"leg_joint", LEG, ANTICLOCKWISE, 1, 1, 0, 200, {-150 * DEGREE, 0}},
        {"foot_joint", FOOT, ANTICLOCKWISE, 1, 1, 0, 200, {-45 * DEGREE, 45 * DEGREE}},
    };
    constexpr Capsule CAPSULES[] = {  // from, to, radius, friction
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
    }
    """

include "planar/header.pxi"

cdef struct HealthyRanges:
    Interval state, z, angle

include "planar/upright.pxi"

DEFINITION = define_upright(
    healthy_state_range=(-100.0, 100.0), healthy_z_range=(0.7, float("inf")), healthy_angle_range=(-0.2, 0.2)
)


cdef inline flag is_healthy(State& s, HealthyRanges& ranges) noexcept nogil:
    cdef flag healthy = inside(ranges.z, s.qpos[ROOT_Z]) & inside(ranges.angle, s.qpos[ROOT_ANGLE])
    cdef int j
    for j in range(JOINT_COUNT):
        healthy = healthy & inside(ranges.state, s.qvel[j])
        if j >= ROOT_ANGLE:
            healthy = healthy & inside(ranges.state, s.qpos[j])
    return healthy


include "planar/footer.pxi"
