// What a task on the 3D engine is written with. Its model is data, so its sizes are known only at run time, and
// block_functions.h in this folder takes the place of the one in glue/. A task is a struct with these members:
//
//   Params, Info                      structs of `real`
//   start(m, d, random, p)            draws qpos and qvel for a new episode
//   tracked_point(m, d, settings)     the point whose speed is measured
//   StepResult step(now, p, info)     the reward and the termination, once the physics has run
//   report(m, qpos, info)             fills in the entries of `info` that follow from the first three of qpos
#pragma once

#include "tasks/glue/task.h"
#include "tasks/spatial/mechanics/fields.h"

namespace widestep::spatial {
inline namespace {

// An observation begins with a range of qpos, and the first `observed_velocities` of qvel. `bodies` are those that the
// task measures, and `tendon_entries` counts the entries of `info` that belong to tendons. `contact_range` bounds each
// contact force of Ant, and the whole contact cost of the humanoids.
struct Settings {
    INTEGERS(frame_skip, observed_positions[2], observed_velocities, bodies[3], tendon_entries, carried_size);
    NUMBERS(healthy_z_range[2], contact_range[2]);
};

// This is a part of a field that the task keeps from the last evaluation, clipped to a range. The carried state is the
// tracked point's horizontal position, measured from the robot's, and then these parts. Those of the tendons come
// first, and an observation ends with the rest.
struct KeptField {
    INTEGERS(field, first, count);
    NUMBERS(low, high);
};

constexpr int TRACKED_SIZE = 2;

#define TASK_TABLES(TABLE) TABLE(Settings, settings) TABLE(KeptField, kept_fields)

// This is what a block's context points to.
struct Context {
    Model model;
    TASK_TABLES(DECLARE_TABLE)
};

// Draws positions that are uniform within `scale` of the model's own.
INLINE void start_near_qpos0(const Model& m, Data& d, Random& random, const real& scale) {
    for (int k = 0; k < m.nq(); k++) d.qpos[k] = m.coordinates[k].initial + random.uniform(-scale, scale);
}

// Returns where one of the task's bodies was at the last evaluation, as Gymnasium's `get_body_com` does.
INLINE Vector body_position(const Model& m, const Data& d, int body) {
    return point_of(d, m.bodies[body].link, m.bodies[body].position);
}

// This is what a task knows after the physics of a step.
struct AfterPhysics {
    const Model& m;
    Data& d;
    const Settings& settings;
    const real* qpos;
    real x_velocity, y_velocity;  // The tracked point's mean velocity over the step.
    real effort;                  // The sum of the squares of the actions. As in Gymnasium, only the motors clip them.

    // Returns the sum of the squares of all the entries of cfrc_ext, each clipped to a range.
    INLINE real contact_effort(real low, real high) const {
        const real* cfrc_ext = compute_field(m, d, Field::cfrc_ext);
        real sum = 0.0;
        for (int k = 0; k < 6 * m.nbody(); k++) sum = sum + square(clip(cfrc_ext[k], low, high));
        return sum;
    }
};

}  // namespace
}  // namespace widestep::spatial
