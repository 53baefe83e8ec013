// The contract between the driver and a task. The driver calls the task's functions on one block of envs at a time.
// table.pxd declares the same types to Cython, and task_table.pyx tells users' compiled tasks where each member lies.
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/streams.h"

namespace widestep {

// Every array of a block is padded to a whole number of groups of envs, so a task may load and store whole vectors.
constexpr int GROUP = 64;

// A batch of this many envs takes some tens of megabytes, and is assumed not to fit in the cache.
constexpr int UNCACHED = 1 << 19;

// These are the bits of an env's status.
enum Status : uint8_t {
    TERMINATED = 1,
    TRUNCATED = 2,
    INVALID = 4,  // A simulated sequence met a bad action.
    ENDED = TERMINATED | TRUNCATED | INVALID,
    CUT_SHORT = 8,  // The episode is to be truncated on its next step.
};

// A block is up to 1,024 envs, which one thread steps while they are in its cache.
//
// An array is laid out in one of two ways. "In rows" means a row of envs for each number, which is how lanes load it.
// "In records" means that each env's numbers lie together, which is how Gymnasium returns them.
struct Block {
    ptrdiff_t count;        // The number of envs.
    ptrdiff_t first_index;  // Env i is number first_index + (ids ? ids[i] : i) in the whole batch.
    const int32_t* ids;
    ptrdiff_t stride;  // The number of items from one row to the next, in each array that is in rows.

    // A task keeps its state in these three arrays, and a snapshot holds them all. All but `state` may be null.
    void* state;    // This is what get_state and set_state see.
    void* carried;  // This passes from step to step, as a solver's warm start does. `renew` derives it afresh.
    void* episode;  // This is fixed for an episode, as terrain is. Only `reset` writes it.

    float* actions;  // In rows. They are doubles if the task's field says so, and a discrete action is a whole number.

    // A parameter that differs between envs has a row, of the same type as the rewards. The others are shared.
    const double* shared_params;
    void* param_rows;                // This is null if every parameter is shared.
    const ptrdiff_t* param_offsets;  // Where each parameter's row begins, or -1 for a shared parameter.
    const double* reset_options;

    const void* context;  // Whatever else the task reads, such as its settings or its model. The driver never looks.
    void* workspace;      // Scratch memory of the size that the task asked for. Each thread has its own.

    int32_t* steps;  // The number of steps so far in each episode.
    uint8_t* status;
    Stream* streams;
    Pcg64* generators;  // Only exact mode has these.

    // These belong to the driver, and are null unless it keeps episode statistics.
    double* returns;
    double* start_times;

    // These three outputs are in records. Each is null when nobody needs it.
    void* observations;
    uint8_t* action_masks;
    void* info;

    void* rewards;  // They are float32, or float64 in exact mode.
    uint8_t* terminated;

    // A slow task calls `watch->should_stop(slot)` now and then, so that Ctrl-C can end a long step.
    void* watch;
    int64_t slot;

    // A function that fails sets these two.
    int64_t failed_env;
    int64_t failure_cause;
};

// Each function returns 0 if it fails or is told to stop, and otherwise 1.
using BlockFunction = int (*)(Block*);
using ListFunction = int (*)(Block*, const int32_t* envs, ptrdiff_t count);  // The list is padded to a whole GROUP.
using DrawFunction = int (*)(Block*, ptrdiff_t env, float* shapes);

struct TaskFunctions {
    // Starts new episodes for the listed envs, and writes their observations, masks and info. If a user's functions
    // surround physics on lanes, `reset` only sets the state. `renew` follows, and `after_reset` writes the outputs.
    ListFunction reset, after_reset;

    // A step has three phases, so that a user's functions of one env can surround physics on lanes. A task leaves null
    // the phases that it lacks. Together they move every env that has not ENDED, and write all of its outputs.
    //
    // Physics on lanes also moves the idle lanes, which hold ENDED envs or lie past `count`. That must affect nothing
    // but those lanes' own state and outputs.
    BlockFunction before_physics, physics, after_physics;

    // Writes every env's observation and mask. Like `reset`, it writes only the info that an episode starts with.
    BlockFunction observe;

    // Brings the carried state of the listed envs up to date, after a user has set their visible state. It may be null.
    ListFunction renew;

    // Puts the listed envs, which have ENDED, into a state that is cheap to step. Left alone, an idle lane could drift
    // to numbers that slow its neighbours. It is null if the task skips such envs, or parks them as it steps.
    ListFunction park;

    // Writes the shapes that make up one env's picture. It is null if the task has none.
    DrawFunction draw;
};

}  // namespace widestep
