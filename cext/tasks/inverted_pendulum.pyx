"""A pole to balance on a cart, with the figures of Gymnasium's inverted_pendulum.xml."""

cdef extern from *:
    """
    #include "planar/model.h"
    namespace widestep::planar {
    enum { CART, POLE };
    constexpr Body BODIES[] = {
        {"cart", GROUND, {0, 0}},
        {"pole", CART, {0, 0}},
    };
    constexpr Joint JOINTS[] = {  // armature, damping, stiffness, gear, range
        {"slider", CART, ALONG_X, 0, 1, 0, 100, {-1, 1}},
        {"hinge", POLE, CLOCKWISE, 0, 1, 0, 0, {-90 * DEGREE, 90 * DEGREE}},
    };
    constexpr Capsule CAPSULES[] = {  // from, to, radius
        {CART, {-0.1, 0}, {0.1, 0}, 0.1},
        {POLE, {0, 0}, {0.001, 0.6}, 0.049},
    };
    constexpr World WORLD = {.timestep = 0.02, .largest_control = 3};
    }
    """

include "planar/header.pxi"
include "planar/joint_state.pxi"

cdef struct Params:
    Physics physics
    real reset_noise_scale
    Sampling sampling

cdef struct Info:
    real reward_survive

DEFINITION = define(frame_skip=2, numbers=dict(reset_noise_scale=0.01), step_info=("reward_survive",))


cdef inline State reset(Params& p, Options start, Random& random) noexcept nogil:
    cdef State s
    s.qpos = near_start(random, p.reset_noise_scale)
    s.qvel = uniform_noise(random, p.reset_noise_scale)
    return s


cdef inline Outcome step(State& s, Action& a, Params& p, Info& info) noexcept nogil:
    simulate(s, a, p)
    cdef flag fallen = absolute(s.qpos[1]) > 0.2
    info.reward_survive = where(fallen, 0.0, 1.0)
    return Outcome(info.reward_survive, fallen)


cdef inline void report(State& s, Info& info) noexcept nogil:
    pass


cdef inline Observation observe(State& s, Params& p) noexcept nogil:
    return Observation(s.qpos, s.qvel)


cdef inline void draw(State& s, Params& p, Scene& scene) noexcept nogil:
    draw_on_rail(scene, s, Camera(0, 0.25, 1.25))


include "planar/footer.pxi"
