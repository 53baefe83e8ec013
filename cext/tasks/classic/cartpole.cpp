// A pole balanced on a cart (Barto, Sutton and Anderson, 1983), with the equations of Gymnasium's CartPole.

// Four vectors of this task do not fit in the 16 registers that x86 has without AVX-512.
#if defined(__x86_64__) && !defined(__AVX512F__)
#define WIDESTEP_PARTS 2
#endif

#include "tasks/classic/task.h"

namespace widestep {
inline namespace {

struct CartPole : ClassicTask {
    struct State {
        NAMED(real, x, x_dot, theta, theta_dot);
    };

    using Observation = State;

    struct Action {
        real push_right;
    };

    struct Options {
        NAMED(real, low, high);
    };

    struct Params {
        NAMED(real, gravity, masscart, masspole, length, force_mag, tau, theta_threshold_radians, x_threshold,
              semi_implicit, sutton_barto_reward, fall_reward);
    };

    static INLINE State reset(const Params&, const Options& start, Random& random) {
        State s;
        s.x = random.uniform(start.low, start.high);
        s.x_dot = random.uniform(start.low, start.high);
        s.theta = random.uniform(start.low, start.high);
        s.theta_dot = random.uniform(start.low, start.high);
        return s;
    }

    static INLINE StepResult step(State& s, const Action& a, const Params& p, Step<CartPole>) {
        real sine, cosine;
        sincos_of_small(s.theta, sine, cosine);
        divisor total_mass(p.masspole + p.masscart);
        real polemass_length = p.masspole * p.length;
        real force = where(a.push_right == 1.0, p.force_mag, -p.force_mag);

        real thrust = (force + polemass_length * square(s.theta_dot) * sine) / total_mass;
        real inertia = p.length * (4.0 / 3.0 - p.masspole * square(cosine) / total_mass);
        real theta_acc = (p.gravity * sine - cosine * thrust) / inertia;
        real x_acc = thrust - polemass_length * theta_acc * cosine / total_mass;

        real x_dot = s.x_dot + p.tau * x_acc;
        real theta_dot = s.theta_dot + p.tau * theta_acc;
        if (any_lane(p.semi_implicit == 1.0)) {
            s.x_dot = where(p.semi_implicit == 1.0, x_dot, s.x_dot);
            s.theta_dot = where(p.semi_implicit == 1.0, theta_dot, s.theta_dot);
        }
        s.x = s.x + p.tau * s.x_dot;
        s.theta = s.theta + p.tau * s.theta_dot;
        s.x_dot = x_dot;
        s.theta_dot = theta_dot;

        flag fell = (absolute(s.x) > p.x_threshold) | (absolute(s.theta) > p.theta_threshold_radians);
        return StepResult(where(fell, p.fall_reward, 1.0 - p.sutton_barto_reward), fell);
    }

    static INLINE Observation observe(const State& s, const Params&) { return s; }

    static INLINE void draw(const State& s, const Params& p, Scene& scene) {
        real sine, cosine;
        sincos(s.theta, sine, cosine);
        real x = 0.8 * s.x / p.x_threshold;
        real half_pole = 0.68 * p.length / (p.length + 0.35);  // A pole of any length fits the view.
        real pole_x = x + half_pole * sine, pole_y = -0.43 + half_pole * cosine;
        scene.add(RECTANGLE, 0.0, -0.62, 0.0, 2.0, 0.03, GREY);
        scene.add(RECTANGLE, -0.985, -0.55, 0.0, 0.03, 0.17, GREY);
        scene.add(RECTANGLE, 0.985, -0.55, 0.0, 0.03, 0.17, GREY);
        scene.add(RECTANGLE, x, -0.48, 0.0, 0.34, 0.15, BLUE);
        scene.add(ELLIPSE, x - 0.1, -0.56, 0.0, 0.09, 0.09, INK);
        scene.add(ELLIPSE, x + 0.1, -0.56, 0.0, 0.09, 0.09, INK);
        scene.add(CAPSULE, pole_x, pole_y, -s.theta, 0.07, 2.0 * half_pole + 0.07, ORANGE);
        scene.add(ELLIPSE, x, -0.43, 0.0, 0.04, 0.04, WHITE);
    }
};

REGISTER_TASK("cartpole", CartPole);

}  // namespace
}  // namespace widestep
