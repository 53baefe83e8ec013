// A pendulum whose motor is too weak to lift it without swinging, with the equations of Gymnasium's Pendulum.

#include "tasks/classic/task.h"

namespace widestep {
inline namespace {

struct Pendulum : ClassicTask {
    struct State {
        NAMED(real, theta, theta_dot);  // theta is 0 when the pendulum is upright.
    };

    struct Observation {
        real cosine, sine, theta_dot;
    };

    struct Action {
        real torque;
    };

    struct Options {
        NAMED(real, x_init, y_init);
    };

    struct Params {
        NAMED(real, g, m, l, dt, max_speed, max_torque);
    };

    static INLINE State reset(const Params&, const Options& start, Random& random) {
        State s;
        s.theta = random.uniform(-start.x_init, start.x_init);
        s.theta_dot = random.uniform(-start.y_init, start.y_init);
        return s;
    }

    static INLINE StepResult step(State& s, const Action& a, const Params& p, Step<Pendulum>) {
        // The action is a float32, so NumPy rounds to float32 whatever is computed from the action alone.
        real torque = clip(a.torque, round32(-p.max_torque), round32(p.max_torque));
        real torque_cost = round32(round32(0.001) * pow2_32(torque));
        real cost = pow2(wrap_by_modulo(s.theta)) + 0.1 * pow2(s.theta_dot) + torque_cost;

        real from_gravity = 3.0 * p.g / (2.0 * p.l) * sin(s.theta);
        real from_torque = round32(round32(3.0 / (p.m * pow2(p.l))) * torque);
        s.theta_dot = clip(s.theta_dot + (from_gravity + from_torque) * p.dt, -p.max_speed, p.max_speed);
        s.theta = wrap_for_precision(s.theta + s.theta_dot * p.dt);
        return StepResult(-cost, never());
    }

    static INLINE Observation observe(const State& s, const Params&) {
        real sine, cosine;
        sincos(s.theta, sine, cosine);
        return {cosine, sine, s.theta_dot};
    }

    static INLINE void draw(const State& s, const Params& p, Scene& scene) {
        real sine, cosine;
        sincos(s.theta, sine, cosine);
        real rod = 1.1 * p.l / (p.l + 0.6);  // A rod of any length fits the view.
        real bob = 0.4 * sqrt(p.m) / (sqrt(p.m) + 0.7);
        scene.add(TRIANGLE, 0.0, rod + 0.2, PI, 0.16, 0.12, GREEN);
        scene.add(CAPSULE, -0.5 * rod * sine, 0.5 * rod * cosine, s.theta, 0.11, rod + 0.11, ORANGE);
        scene.add(ELLIPSE, -rod * sine, rod * cosine, 0.0, bob, bob, BLUE);
        scene.add(ELLIPSE, 0.0, 0.0, 0.0, 0.16, 0.16, INK);
        scene.add(ELLIPSE, 0.0, 0.0, 0.0, 0.06, 0.06, WHITE);
    }
};

REGISTER_TASK("pendulum", Pendulum);

}  // namespace
}  // namespace widestep
