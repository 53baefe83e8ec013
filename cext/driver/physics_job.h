// The contract between `Physics.rollout` and the 3D engine. physics.pyx declares the same types to Cython.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/watch.h"

namespace widestep {

// These are the reasons for which the engine gives up on an env. They are also the notices that its tasks report.
enum PhysicsFailure : uint8_t { DIVERGED = 1, TOO_MANY_CONTACTS = 2 };

// This is a block's `failure_cause` when the engine cannot evaluate a state that it was given.
enum { STATE_OVERFLOWED = -2 };

struct RecordedField {
    int64_t field, size;  // The field's number in the engine's list, and its entries for one env.
    void* values;         // (steps, count, size)
};

// The arrays of numbers are float32, or float64 in exact mode.
struct PhysicsJob {
    const void* model;
    Watch* watch;
    char* workspaces;  // Each thread has one.
    int64_t workspace_bytes;

    int64_t count, steps, frame_skip;
    const void *qpos, *qvel, *act;  // (count, nq), (count, nv) and (count, na)
    const void* ctrl;               // (steps, count, nu)
    const void* parameters;         // (count, parameters), or only one row if `shares_parameters`
    int64_t shares_parameters;

    const RecordedField* fields;
    int64_t field_count;
    int64_t* good_steps;  // For each sequence, how many steps it took before it failed. Later outputs are not valid.
    uint8_t* failures;
};

struct PhysicsEngine {
    int64_t width;  // The sequences in one item of a job.
    size_t (*workspace_bytes)(const void* model);
    void (*rollout)(const void* job, ptrdiff_t item, int slot);
};

}  // namespace widestep
