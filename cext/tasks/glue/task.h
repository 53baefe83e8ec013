// What a built-in task is written with. docs/development/adding-a-task.md walks through one.
//
// A task is a struct that inherits from its family's base, and has these members. Each function works on WIDTH envs at
// once, or on one in exact mode.
//
//   State, Observation, Action, Params    structs of `real`
//   State reset(p, options, random)       draws the state at the start of an episode
//   StepResult step(s, a, p, now)         advances the state in place
//   Observation observe(s, p)
//   void draw(s, p, scene)                adds the same number of shapes for every state
//
// It can also replace the defaults in `Task`. Its file ends with REGISTER_TASK, from block_functions.h.
#pragma once

#include "tasks/glue/compiled_task.h"
#include "tasks/glue/fields.h"
#include "tasks/glue/scene.h"

namespace widestep {
inline namespace {

struct StepResult {
    real reward;
    flag terminated;
    INLINE StepResult(real reward, flag terminated) : reward(reward), terminated(terminated) {}
};

// What a step is given besides its state, action and parameters.
template <class T>
struct Step {
    const typename T::Settings& settings;
    Random& random;
    typename T::Info& info;  // The step fills in the entries that depend on more than the new state.
    flag is_first;           // Whether this is the first step of the episode.
};

struct Task {
    using Options = NoFields;  // The `options` of `reset`, as `real`s.
    using Info = NoFields;     // The entries of `info`, as `real`s.

    // The last fields of the State can be carried ones, which `get_state` leaves out. A task that has any also has
    // `void renew(s, p)`, which derives them from the others.
    static constexpr int CARRIED = 0;

    // Fills in the entries of `info` that follow from the state alone. Only these are reported by a reset.
    template <class State, class Info>
    static INLINE void report(const State&, Info&) {}
};

// A family's base adds these to the members of `Task`:
//
//   Settings                    a struct of doubles that hold for all envs. It is the block's context.
//   IS_CHEAP                    whether a step takes only nanoseconds, so that a branch would show in its time
//   STEP_COST                   an estimate of one env's step in nanoseconds
//   unobserved(settings)        the number of fields at the front of an Observation that are left out
//   describe<T>(description)    tells Python the names of the parameters and of the state
//
// A cheap task is stepped without any test of its lanes. Its idle lanes are parked at zero now and then, and its
// Settings have `may_overflow`, which turns on a check of each whole block. Any other task has `park(s, running)` and
// `is_sound(s)`, which are called for each vector of envs.

}  // namespace
}  // namespace widestep
