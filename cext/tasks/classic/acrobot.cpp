// Two links driven at the elbow (Sutton, 1996; Sutton and Barto, 1998), with the equations of Gymnasium's Acrobot.

#include "tasks/classic/task.h"

namespace widestep {
inline namespace {

struct Acrobot : ClassicTask {
    // theta1 is 0 when the upper link hangs straight down, and theta2 is measured from that link.
    struct State {
        NAMED(real, theta1, theta2, dtheta1, dtheta2);
    };

    struct Observation {
        real cos1, sin1, cos2, sin2, dtheta1, dtheta2;
    };

    struct Action {
        real choice;
    };

    struct Options {
        NAMED(real, low, high);
    };

    struct Params {
        NAMED(real, l1, l2, m1, m2, lc1, lc2, inertia, max_vel1, max_vel2, g, dt, max_torque, torque_noise_max, nips);
    };

    static INLINE State reset(const Params&, const Options& start, Random& random) {
        State s;
        s.theta1 = round32(random.uniform(start.low, start.high));
        s.theta2 = round32(random.uniform(start.low, start.high));
        s.dtheta1 = round32(random.uniform(start.low, start.high));
        s.dtheta2 = round32(random.uniform(start.low, start.high));
        return s;
    }

    static INLINE State derivative(State s, real torque, const Params& p) {
        real sin2, cos2;
        sincos(s.theta2, sin2, cos2);
        divisor d1(
            p.m1 * pow2(p.lc1) + p.m2 * (pow2(p.l1) + pow2(p.lc2) + 2.0 * p.l1 * p.lc2 * cos2) + p.inertia + p.inertia
        );
        real d2 = p.m2 * (pow2(p.lc2) + p.l1 * p.lc2 * cos2) + p.inertia;
        real phi2 = p.m2 * p.lc2 * p.g * sin_by_cos(s.theta1 + s.theta2);
        real phi1 = -p.m2 * p.l1 * p.lc2 * pow2(s.dtheta2) * sin2
                    - 2.0 * p.m2 * p.l1 * p.lc2 * s.dtheta2 * s.dtheta1 * sin2
                    + (p.m1 * p.lc1 + p.m2 * p.l1) * p.g * sin_by_cos(s.theta1)
                    + phi2;
        real centrifugal = where(p.nips == 1.0, 0.0, p.m2 * p.l1 * p.lc2) * pow2(s.dtheta1) * sin2;
        real elbow_inertia = p.m2 * pow2(p.lc2) + p.inertia - pow2(d2) / d1;
        real ddtheta2 = (torque + d2 / d1 * phi1 - centrifugal - phi2) / elbow_inertia;
        real ddtheta1 = -(d2 * ddtheta2 + phi1) / d1;
        return {s.dtheta1, s.dtheta2, ddtheta1, ddtheta2};
    }

    // Returns s + time * rate.
    static INLINE State moved(State s, real time, State rate) {
        return {
            s.theta1 + time * rate.theta1, s.theta2 + time * rate.theta2,
            s.dtheta1 + time * rate.dtheta1, s.dtheta2 + time * rate.dtheta2,
        };
    }

    static INLINE StepResult step(State& s, const Action& a, const Params& p, Step<Acrobot> now) {
        real torque = (a.choice - 1.0) * p.max_torque;
        if (any_lane(p.torque_noise_max > 0.0))
            torque = torque + now.random.uniform(-p.torque_noise_max, p.torque_noise_max);

        // Take one step of the fourth-order Runge-Kutta method.
        State k1 = derivative(s, torque, p);
        State k2 = derivative(moved(s, p.dt / 2.0, k1), torque, p);
        State k3 = derivative(moved(s, p.dt / 2.0, k2), torque, p);
        State k4 = derivative(moved(s, p.dt, k3), torque, p);
        State end = moved(s, p.dt / 6.0, moved(moved(moved(k1, 2.0, k2), 2.0, k3), 1.0, k4));

        s.theta1 = wrap_by_turns(end.theta1);
        s.theta2 = wrap_by_turns(end.theta2);
        s.dtheta1 = clip(end.dtheta1, -p.max_vel1, p.max_vel1);
        s.dtheta2 = clip(end.dtheta2, -p.max_vel2, p.max_vel2);
        flag reached = -cos(s.theta1) - cos(s.theta2 + s.theta1) > 1.0;
        return StepResult(where(reached, 0.0, -1.0), reached);
    }

    static INLINE Observation observe(const State& s, const Params&) {
        real sin1, cos1, sin2, cos2;
        sincos(s.theta1, sin1, cos1);
        sincos(s.theta2, sin2, cos2);
        return {cos1, sin1, cos2, sin2, s.dtheta1, s.dtheta2};
    }

    static INLINE void draw(const State& s, const Params& p, Scene& scene) {
        real scale = 0.93 / (p.l1 + p.l2 + 0.1);  // Links of any lengths fit the view.
        real upper = p.l1 * scale, lower = p.l2 * scale;
        real angle = s.theta1 + s.theta2;
        real x = upper * sin(s.theta1), y = -upper * cos(s.theta1);
        real lower_x = x + 0.5 * lower * sin(angle), lower_y = y - 0.5 * lower * cos(angle);
        scene.add(CAPSULE, 0.0, 0.5 * (upper + lower), 0.0, 1.9, 0.025, GREEN);
        scene.add(CAPSULE, 0.5 * x, 0.5 * y, s.theta1, 0.11, upper + 0.11, BLUE);
        scene.add(CAPSULE, lower_x, lower_y, angle, 0.11, lower + 0.11, ORANGE);
        scene.add(ELLIPSE, 0.0, 0.0, 0.0, 0.15, 0.15, INK);
        scene.add(ELLIPSE, 0.0, 0.0, 0.0, 0.055, 0.055, WHITE);
        scene.add(ELLIPSE, x, y, 0.0, 0.055, 0.055, WHITE);
    }
};

REGISTER_TASK("acrobot", Acrobot);

}  // namespace
}  // namespace widestep
