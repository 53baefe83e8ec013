# What Hopper and Walker2d share: they are paid to go forward, and for each step on which they are healthy.

include "joint_state.pxi"

cdef enum:
    ROOT_X, ROOT_Z, ROOT_ANGLE

cdef struct Params:
    Physics physics
    real forward_reward_weight, ctrl_cost_weight, healthy_reward, reset_noise_scale, goes_on_unhealthy
    HealthyRanges healthy
    Sampling sampling

cdef struct Info:
    real x_position, z_distance_from_origin, x_velocity, reward_forward, reward_ctrl, reward_survive


def define_upright(**ranges):
    return define(
        frame_skip=4,
        numbers=dict(forward_reward_weight=1.0, ctrl_cost_weight=1e-3, healthy_reward=1.0, reset_noise_scale=5e-3),
        choices=(Choice("terminate_when_unhealthy", (True, False), "whether leaving a healthy range ends an episode"),),
        ranges=ranges,
        unobserved=1,
        start_info=("x_position", "z_distance_from_origin"),
        step_info=("x_velocity", "reward_forward", "reward_ctrl", "reward_survive"),
    )


cdef inline State reset(Params& p, Options start, Random& random) noexcept nogil:
    cdef State s
    s.qpos = near_start(random, p.reset_noise_scale)
    s.qvel = uniform_noise(random, p.reset_noise_scale)
    return s


cdef inline Outcome step(State& s, Action& a, Params& p, Info& info) noexcept nogil:
    info.x_velocity = simulate(s, a, p).mean_velocity[ROOT_X]
    cdef flag healthy = is_healthy(s, p.healthy)
    info.reward_forward = p.forward_reward_weight * info.x_velocity
    info.reward_ctrl = -p.ctrl_cost_weight * effort(a)
    info.reward_survive = zero_unless(healthy, p.healthy_reward)
    return Outcome(
        info.reward_forward + info.reward_survive + info.reward_ctrl, unless(healthy, p.goes_on_unhealthy == 0.0)
    )


cdef inline void report(State& s, Info& info) noexcept nogil:
    info.x_position = s.qpos[ROOT_X]
    info.z_distance_from_origin = s.qpos[ROOT_Z] - JOINTS[<int>ROOT_Z].start


cdef inline Observation observe(State& s, Params& p) noexcept nogil:
    cdef Observation seen = Observation(s.qpos, s.qvel)
    cdef int j
    for j in range(JOINT_COUNT):
        seen.qvel[j] = clip(s.qvel[j], -10.0, 10.0)
    return seen


cdef inline void draw(State& s, Params& p, Scene& scene) noexcept nogil:
    draw_on_floor(scene, s, 1.25)
