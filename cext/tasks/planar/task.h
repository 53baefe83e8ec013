// The base of the planar MuJoCo tasks. A task includes it after its tables BODIES, JOINTS, CAPSULES and WORLD, which
// mechanics/model.h explains. Everything here is compiled for those tables, so it is private to the task's file.
#pragma once

#include <cstdio>

#include "tasks/glue/block_functions.h"
#include "tasks/planar/mechanics/integrators.h"
#include "tasks/planar/picture.h"

namespace widestep::planar {
inline namespace {

// Returns noise for each joint, uniform from -scale to scale.
OUT_OF_LINE Joints uniform_noise(Random& random, real scale) {
    Joints noise;
    for (int j = 0; j < JOINT_COUNT; j++) noise[j] = random.uniform(-scale, scale);
    return noise;
}

INLINE Joints normal_noise(Random& random, real scale) {
    Joints noise;
    for (int j = 0; j < JOINT_COUNT; j++) noise[j] = scale * random.normal();
    return noise;
}

// Returns the model's initial positions, with uniform noise added.
INLINE Joints near_start(Random& random, real scale) {
    Joints qpos = uniform_noise(random, scale);
    for (int j = 0; j < JOINT_COUNT; j++) qpos[j] = JOINTS[j].qpos0 + qpos[j];
    return qpos;
}

// Returns the sum of the squares of the actions. As in Gymnasium, only the motors clip them.
INLINE real effort(const Controls& a) {
    real total = square(a.values[0]);
    for (int k = 1; k < MOTOR_COUNT; k++) total = total + square(a.values[k]);
    return total;
}

INLINE flag between(double low, real x, double high) { return (low < x) & (x < high); }

struct PlanarTask : Task {
    // A task whose State has more than this declares its own, with these two fields first.
    struct State {
        Joints qpos, qvel;
    };

    using Observation = State;
    using Action = Controls;

    // A task's own Settings also have these two. `unobserved` counts the positions that an observation leaves out.
    struct Settings {
        NAMED(double, frame_skip, unobserved);
    };

    static constexpr bool IS_CHEAP = false;
    static constexpr int STEP_COST = JOINT_COUNT * (HAS_FLOOR ? 100 : 25) * (EXACT ? 8 : 1);  // This is a rough fit.

    template <class Params>
    static INLINE Observation observe(const State& s, const Params&) {
        return s;
    }

    // Advances the joints by one step of the env.
    template <class State, class Params, class T>
    static INLINE LastEvaluation simulate(State& s, const Action& a, const Params& p, const Step<T>& now) {
        LastEvaluation last;
        integrate(s.qpos, s.qvel, a, p.physics, int(now.settings.frame_skip), last);
        return last;
    }

    // Evaluates the dynamics with the motors off and no time passing, as Gymnasium's `set_state` does.
    template <class State, class Params>
    static INLINE LastEvaluation evaluate(State& s, const Params& p) {
        LastEvaluation last;
        integrate(s.qpos, s.qvel, zeros<Action>(), p.physics, 0, last);
        return last;
    }

    // Puts the idle lanes at rest, clear of the floor and the limits. There they give the solver no work, which the
    // running lanes would have to wait for.
    template <class State>
    static INLINE void park(State& s, flag running) {
        for (int j = 0; j < JOINT_COUNT; j++) {
            double midway = (JOINTS[j].range.low + JOINTS[j].range.high) / 2;
            bool is_height = HAS_FLOOR && j == 1;
            s.qpos[j] = where(running, s.qpos[j], is_height ? 10.0 : midway);
            s.qvel[j] = zero_unless(running, s.qvel[j]);
        }
    }

    template <class State>
    static INLINE flag is_sound(State& s) {
        constexpr double DIVERGED = 1e10;  // MuJoCo also gives up on a state at this size.
        real size = 0.0;
        for (int k = 0; k < FIELDS<State>; k++) size = size + absolute(field(s, k));
        return size < DIVERGED;
    }

    template <class Settings>
    static INLINE ptrdiff_t unobserved(const Settings& settings) {
        return ptrdiff_t(settings.unobserved);
    }

    // A task's Params begin with a `Physics`, which its own named parameters follow.
    template <class T>
    static void describe(const Description& d) {
        char name[64];
        for (Joint joint : JOINTS) d.add("state", joint.name);
        for (Joint joint : JOINTS) std::snprintf(name, sizeof name, "%s_velocity", joint.name), d.add("state", name);

        d.add("parameters", "gravity");
        for (int b = 0; b < BODY_COUNT; b++) {
            std::snprintf(name, sizeof name, "%s_mass", BODIES[b].name);
            d.add("parameters", name);
            d.add("masses", BODIES[b].name, MASS_PROPERTIES[b].mass);
        }
        d.add("parameters", "friction_scale, damping_scale, gear_scale, mass_scale");
        d.add("parameters", T::Params::NAMES);

        d.add("world", "timestep", WORLD.timestep);
        d.add("world", "max_control", WORLD.max_control);
        d.add("world", "has_floor", HAS_FLOOR);
        d.add("world", "seen_from_above", WORLD.seen_from_above);
    }
};

}  // namespace
}  // namespace widestep::planar
