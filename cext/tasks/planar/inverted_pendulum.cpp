// A pole to balance on a cart, with the model of Gymnasium's inverted_pendulum.xml.

#include "tasks/planar/mechanics/model.h"

namespace widestep::planar {
inline namespace {

enum { CART, POLE };

constexpr Body BODIES[] = {
    {"cart", GROUND, {0, 0}},
    {"pole", CART, {0, 0}},
};

constexpr Joint JOINTS[] = {  // After the motion: armature, damping, stiffness, gear, range.
    {"slider", CART, ALONG_X, 0, 1, 0, 100, {-1, 1}},
    {"hinge", POLE, CLOCKWISE, 0, 1, 0, 0, {-90 * DEGREE, 90 * DEGREE}},
};

constexpr Capsule CAPSULES[] = {  // After the body: from, to, radius.
    {CART, {-0.1, 0}, {0.1, 0}, 0.1},
    {POLE, {0, 0}, {0.001, 0.6}, 0.049},
};

constexpr World WORLD = {.timestep = 0.02, .max_control = 3};

}  // namespace
}  // namespace widestep::planar

#include "tasks/planar/task.h"

namespace widestep::planar {
inline namespace {

struct InvertedPendulum : PlanarTask {
    struct Params {
        Physics physics;
        NAMED(real, reset_noise_scale);
    };

    struct Info {
        NAMED(real, reward_survive);
    };

    static INLINE State reset(const Params& p, const Options&, Random& random) {
        State s;
        s.qpos = near_start(random, p.reset_noise_scale);
        s.qvel = uniform_noise(random, p.reset_noise_scale);
        return s;
    }

    static INLINE StepResult step(State& s, const Action& a, const Params& p, Step<InvertedPendulum> now) {
        simulate(s, a, p, now);
        flag fallen = absolute(s.qpos[1]) > 0.2;
        now.info.reward_survive = where(fallen, 0.0, 1.0);
        return StepResult(now.info.reward_survive, fallen);
    }

    static INLINE void draw(const State& s, const Params&, Scene& scene) {
        draw_on_rail(scene, s.qpos, s.qvel, {0, 0.25, 1.25});
    }
};

REGISTER_TASK("inverted_pendulum", InvertedPendulum);

}  // namespace
}  // namespace widestep::planar
