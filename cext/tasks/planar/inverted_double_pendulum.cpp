// Two poles, end to end, to balance on a cart, with the model of Gymnasium's inverted_double_pendulum.xml.

#include "tasks/planar/mechanics/model.h"

namespace widestep::planar {
inline namespace {

enum { CART, POLE, POLE2 };

constexpr Body BODIES[] = {
    {"cart", GROUND, {0, 0}},
    {"pole", CART, {0, 0}},
    {"pole2", POLE, {0, 0.6}},
};

constexpr Joint JOINTS[] = {  // After the motion: armature, damping, stiffness, gear, range and its margin.
    {"slider", CART, ALONG_X, 0, 0.05, 0, 500, {-1, 1, 0.01}},
    {"hinge", POLE, CLOCKWISE, 0, 0.05},
    {"hinge2", POLE2, CLOCKWISE, 0, 0.05},
};

constexpr Capsule CAPSULES[] = {  // After the body: from, to, radius.
    {CART, {-0.1, 0}, {0.1, 0}, 0.1},
    {POLE, {0, 0}, {0, 0.6}, 0.045},
    {POLE2, {0, 0}, {0, 0.6}, 0.045},
};

constexpr World WORLD = {.timestep = 0.01, .sideways_gravity = 1e-5};

}  // namespace
}  // namespace widestep::planar

#include "tasks/planar/task.h"

namespace widestep::planar {
inline namespace {

struct InvertedDoublePendulum : PlanarTask {
    struct State {
        Joints qpos, qvel;
        real stop_force;  // This is the force of the rail's ends on the cart.
    };

    static constexpr int CARRIED = 1;

    struct Observation {
        real x, sin1, sin2, cos1, cos2;
        Joints qvel;
        real stop_force;
    };

    struct Params {
        Physics physics;
        NAMED(real, healthy_reward, reset_noise_scale);
    };

    struct Info {
        NAMED(real, reward_survive, distance_penalty, velocity_penalty);
    };

    static INLINE State reset(const Params& p, const Options&, Random& random) {
        State s;
        s.qpos = near_start(random, p.reset_noise_scale);
        s.qvel = normal_noise(random, p.reset_noise_scale);
        renew(s, p);
        return s;
    }

    static INLINE void renew(State& s, const Params& p) { s.stop_force = evaluate(s, p).first_limit_force; }

    static INLINE StepResult step(State& s, const Action& a, const Params& p, Step<InvertedDoublePendulum> now) {
        LastEvaluation last = simulate(s, a, p, now);
        Vector tip = last.frames.locate(POLE2, 0, 0.6);
        flag fallen = tip.y <= 1.0;
        s.stop_force = last.first_limit_force;

        Info& info = now.info;
        info.reward_survive = where(fallen, 0.0, p.healthy_reward);
        info.distance_penalty = -(0.01 * square(tip.x) + square(tip.y - 2.0));
        info.velocity_penalty = -(1e-3 * square(s.qvel[1]) + 5e-3 * square(s.qvel[2]));
        return StepResult(info.reward_survive + info.distance_penalty + info.velocity_penalty, fallen);
    }

    static INLINE Observation observe(const State& s, const Params&) {
        Observation seen;
        seen.x = s.qpos[0];
        sincos(s.qpos[1], seen.sin1, seen.cos1);
        sincos(s.qpos[2], seen.sin2, seen.cos2);
        for (int j = 0; j < JOINT_COUNT; j++) seen.qvel[j] = clip(s.qvel[j], -10.0, 10.0);
        seen.stop_force = clip(s.stop_force, -10.0, 10.0);
        return seen;
    }

    static INLINE void draw(const State& s, const Params&, Scene& scene) {
        draw_on_rail(scene, s.qpos, s.qvel, {0, 0.4, 1.5});
    }
};

REGISTER_TASK("inverted_double_pendulum", InvertedDoublePendulum);

}  // namespace
}  // namespace widestep::planar
