// Chooses between one thread and the pool for a short job that runs again and again.
#pragma once

#include <algorithm>
#include <utility>

#include "runtime/watch.h"

namespace widestep {

// A Pacer times the job on one thread now and then, and keeps a balance of the time that the pool has saved against
// that. If the balance falls too far below zero, it stops using the pool for a while. So a batch that is too small,
// workers that fall asleep between calls, and cores that are busy all lead to one thread. All times are in nanoseconds.
class Pacer {
    static constexpr int64_t MIN_SHARED_TIME = 4'000;  // A job that is quicker than this never uses the pool.

    // The balance may range from -MAX_LOSS to MAX_SAVED, and one serial run further in each direction. The upper
    // limit ensures that old savings cannot hide new losses for long.
    static constexpr int64_t MAX_LOSS = 300'000, MAX_SAVED = 10'000'000;

    // After a loss, the pool goes unused for BACKOFF_FACTOR times as long as was lost, up to MAX_BACKOFF.
    static constexpr int64_t BACKOFF_FACTOR = 40, MAX_BACKOFF = 1'000'000'000;

    static constexpr int64_t STALL_WINDOW = 100'000'000;  // A stall counts only if it comes this soon after another.

    // The serial time is the fastest of SAMPLES runs on one thread. It is measured anew after this many shared runs.
    static constexpr int SAMPLES = 3, SHARED_BETWEEN_SAMPLES = 500;

    int64_t serial_time = 0;             // The estimate of a run on one thread, or 0 until there is one.
    int64_t fastest_sample = INT64_MAX;  // The fastest of the samples for the next estimate.
    int64_t saved = 0;                   // The balance, which is negative if the pool has cost time.
    int64_t backoff_until = 0;           // The pool is not used before this time.
    int64_t started = 0;                 // When the current run began, or 0 if it is not being timed.
    int64_t last_stall = 0;              // When the last stalled run ended.
    int samples = 0, shared_runs = 0;    // These count the runs of each kind since the last estimate.
    bool sharing = false;                // Whether the current run uses the pool.

public:
    // Returns the number of threads for the next run, which is 1 or `limit`. Call `end` when the run is over.
    int begin(int limit) {
        started = limit > 1 ? nanoseconds() : 0;
        sharing = started && serial_time > MIN_SHARED_TIME && started >= backoff_until
                  && shared_runs < SHARED_BETWEEN_SAMPLES;
        return sharing ? limit : 1;
    }

    // Records how long the run took.
    void end() {
        if (!started) return;
        int64_t now = nanoseconds(), elapsed = now - started;
        if (!sharing) {
            fastest_sample = std::min(fastest_sample, elapsed);
            if (++samples == SAMPLES)
                serial_time = fastest_sample, fastest_sample = INT64_MAX, samples = shared_runs = 0;
            return;
        }
        shared_runs++;
        // Ignore an isolated stall. The OS or hypervisor takes a core away now and then, which says nothing about the
        // next run. If the cores really are busy, another stall soon follows.
        if (elapsed > 2 * serial_time + MAX_LOSS && started - std::exchange(last_stall, now) > STALL_WINDOW) return;
        saved = std::min(saved + serial_time - elapsed, MAX_SAVED + serial_time);
        if (saved < -MAX_LOSS - serial_time)
            backoff_until = now + std::min(-saved * BACKOFF_FACTOR, MAX_BACKOFF), saved = 0;
    }
};

}  // namespace widestep
