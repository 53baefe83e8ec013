// The kernel of `Physics.rollout`. One item of the job is WIDTH sequences, which it takes through all of their steps.
#pragma once

#include "driver/physics_job.h"
#include "tasks/spatial/mechanics/fields.h"
#include "tasks/spatial/mechanics/integrators.h"
#include "tasks/spatial/mechanics/parameters.h"

namespace widestep::spatial {
inline namespace {

// Returns each lane's PhysicsFailure, or 0 if it has none.
INLINE real failures_of(const Data& d) {
    return where(d.overflowed, TOO_MANY_CONTACTS, zero_unless(d.diverged, DIVERGED));
}

// Loads entry k of `lanes` records, which lie `stride` apart. The lanes past those repeat the last.
OUT_OF_LINE real load_column(const scalar* records, int64_t stride, int lanes, int k) {
    scalar values[WIDTH];
    for (int lane = 0; lane < WIDTH; lane++) values[lane] = records[std::min(lane, lanes - 1) * stride + k];
    return load(values);
}

INLINE void load_records(real* to, const void* array, int64_t first, int size, int lanes) {
    for (int k = 0; k < size; k++)
        to[k] = load_column(static_cast<const scalar*>(array) + first * size, size, lanes, k);
}

OUT_OF_LINE void store_records(void* array, int64_t first, int64_t size, int lanes, const real* columns) {
    scalar *records = static_cast<scalar*>(array) + first * size, values[WIDTH];
    for (int64_t k = 0; k < size; k++) {
        store(values, without_negative_zero(columns[k]));
        for (int lane = 0; lane < lanes; lane++) records[lane * size + k] = values[lane];
    }
}

inline void rollout_kernel(const void* argument, ptrdiff_t item, int slot) {
    const PhysicsJob& job = *static_cast<const PhysicsJob*>(argument);
    const Model& m = *static_cast<const Model*>(job.model);
    if (job.watch->should_stop(slot)) return;
    Data& d = data_in(job.workspaces + slot * job.workspace_bytes, m, job.watch, slot);
    const int64_t first = item * WIDTH, stride = job.shares_parameters ? 0 : parameter_count(m);
    const int lanes = int(std::min<int64_t>(WIDTH, job.count - first));
    const RecordedField *fields = job.fields, *fields_end = fields + job.field_count;
    const bool needs_centres =
        std::any_of(fields, fields_end, [](auto f) { return needs_centres_of_mass(Field(f.field)); });
    const bool senses = std::any_of(fields, fields_end, [](auto f) { return Field(f.field) == Field::sensordata; });

    set_parameters(m, d, [&](int k) {
        return load_column(static_cast<const scalar*>(job.parameters) + first * stride, stride, lanes, k);
    });
    load_records(d.qpos, job.qpos, first, m.nq(), lanes);
    load_records(d.qvel, job.qvel, first, m.nv(), lanes);
    load_records(d.act, job.act, first, m.na(), lanes);
    begin_envs(m, d, lane_numbers() < double(lanes));
    scalar failures[WIDTH] = {};
    for (int64_t t = 0; t < job.steps && any_lane(d.running); t++) {
        load_records(d.ctrl, job.ctrl, t * job.count + first, m.nu(), lanes);
        d.time = double(t * job.frame_skip) * m.option().timestep;
        if (!simulate(m, d, int(job.frame_skip), senses)) return;
        if (needs_centres) find_centres_of_mass(m, d);
        for (const RecordedField* f = fields; f != fields_end; f++)
            store_records(f->values, t * job.count + first, f->size, lanes, compute_field(m, d, Field(f->field)));
        store(failures, failures_of(d));
        for (int lane = 0; lane < lanes; lane++) job.good_steps[first + lane] += failures[lane] == 0;
    }
    for (int lane = 0; lane < lanes; lane++) job.failures[first + lane] = uint8_t(failures[lane]);
}

}  // namespace
}  // namespace widestep::spatial
