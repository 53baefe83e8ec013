// An arm of two links that reaches for a target, with the model of Gymnasium's reacher.xml.

#include "tasks/planar/mechanics/model.h"

namespace widestep::planar {
inline namespace {

enum { BODY0, BODY1, FINGERTIP, TARGET };

constexpr Body BODIES[] = {
    {"body0", GROUND, {0, 0}},
    {"body1", BODY0, {0.1, 0}},
    {"fingertip", BODY1, {0.11, 0}},
    {"target", GROUND, {0, 0}},
};

constexpr Joint JOINTS[] = {  // After the motion: armature, damping, stiffness, gear, range.
    {"joint0", BODY0, ANTICLOCKWISE, 1, 1, 0, 200},
    {"joint1", BODY1, ANTICLOCKWISE, 1, 1, 0, 200, {-3, 3}},
    starting_at(0.1, {"target_x", TARGET, ALONG_X, 0, 0, 0, 0, {-0.27, 0.27}}),
    starting_at(-0.1, {"target_y", TARGET, ALONG_Y, 0, 0, 0, 0, {-0.27, 0.27}}),
};

constexpr Capsule CAPSULES[] = {  // After the body: from, to, radius.
    {BODY0, {0, 0}, {0.1, 0}, 0.01},
    {BODY1, {0, 0}, {0.1, 0}, 0.01},
    {FINGERTIP, {0, 0}, {0, 0}, 0.01},
    {TARGET, {0, 0}, {0, 0}, 0.009},
};

constexpr World WORLD = {.timestep = 0.01, .seen_from_above = true};

}  // namespace
}  // namespace widestep::planar

#include "tasks/planar/task.h"

namespace widestep::planar {
inline namespace {

enum { SHOULDER, ELBOW, TARGET_X, TARGET_Y };

struct Reacher : PlanarTask {
    struct State {
        Joints qpos, qvel;
        Vector miss;  // This points from the target to the fingertip.
    };

    static constexpr int CARRIED = FIELDS<Vector>;

    struct Observation {
        real cos0, cos1, sin0, sin1, target_x, target_y, speed0, speed1;
        Vector miss;
    };

    struct Params {
        Physics physics;
        NAMED(real, reward_dist_weight, reward_control_weight);
    };

    struct Info {
        NAMED(real, reward_dist, reward_ctrl);
    };

    static INLINE State reset(const Params& p, const Options&, Random& random) {
        State s;
        s.qpos = near_start(random, 0.1);
        random.within_disc(0.2, s.qpos[TARGET_X], s.qpos[TARGET_Y]);
        s.qvel = uniform_noise(random, 0.005);
        s.qvel[TARGET_X] = s.qvel[TARGET_Y] = 0.0;
        renew(s, p);
        return s;
    }

    static INLINE Vector miss_in(const Frames& frames) {
        return frames.locate(FINGERTIP, 0, 0) - frames.locate(TARGET, 0, 0);
    }

    static INLINE void renew(State& s, const Params&) {
        Frames frames;
        forward_kinematics(s.qpos, s.qvel, frames);
        s.miss = miss_in(frames);
    }

    static INLINE StepResult step(State& s, const Action& a, const Params& p, Step<Reacher> now) {
        Info& info = now.info;
        s.miss = miss_in(simulate(s, a, p, now).frames);
        info.reward_dist = -p.reward_dist_weight * sqrt(square(s.miss.x) + square(s.miss.y));
        info.reward_ctrl = -p.reward_control_weight * effort(a);
        return StepResult(info.reward_dist + info.reward_ctrl, never());
    }

    static INLINE Observation observe(const State& s, const Params&) {
        real sin0, cos0, sin1, cos1;
        sincos(s.qpos[SHOULDER], sin0, cos0);
        sincos(s.qpos[ELBOW], sin1, cos1);
        return {cos0, cos1, sin0, sin1, s.qpos[TARGET_X], s.qpos[TARGET_Y], s.qvel[SHOULDER], s.qvel[ELBOW], s.miss};
    }

    static INLINE void draw(const State& s, const Params&, Scene& scene) {
        Frames frames;
        forward_kinematics(s.qpos, s.qvel, frames);
        scene.add(RECTANGLE, 0.0, 0.0, 0.0, 1.9, 1.9, MEADOW);
        draw_bodies(scene, {0, 0, 0.3}, frames);
    }
};

REGISTER_TASK("reacher", Reacher);

}  // namespace
}  // namespace widestep::planar
