// Chooses between one thread and the pool for a short job that runs again and again.
#pragma once

#include <algorithm>
#include <utility>

#include "runtime/watch.h"

namespace widestep {

// Decides whether a short job that is run again and again should use the pool, by what that has been saving.
// So a batch that is too small, workers that sleep between calls and cores that are busy all lead to one thread.
class Pacer {
    static constexpr int64_t WORTH_SHARING = 4'000, ALLOWANCE = 300'000, MAX_SAVED = 10'000'000;
    static constexpr int64_t REST_FACTOR = 40, LONGEST_REST = 1'000'000'000, RARE = 100'000'000;
    static constexpr int SAMPLES = 3, SHARED_BETWEEN_SAMPLES = 500;
    int64_t serial = 0, fastest = INT64_MAX;  // ns on one thread: the estimate, and the best of the samples so far
    int64_t saved = 0, rest_until = 0, started = 0, last_stall = 0;
    int samples = 0, shared_runs = 0;
    bool sharing = false;

public:
    // How many threads this run should have. Follow the run with `end`.
    int begin(int limit) {
        started = limit > 1 ? nanoseconds() : 0;
        sharing = started && serial > WORTH_SHARING && started >= rest_until && shared_runs < SHARED_BETWEEN_SAMPLES;
        return sharing ? limit : 1;
    }

    void end() {
        if (!started) return;
        int64_t now = nanoseconds(), took = now - started;
        if (!sharing) {
            fastest = std::min(fastest, took);
            if (++samples == SAMPLES) serial = fastest, fastest = INT64_MAX, samples = shared_runs = 0;
            return;
        }
        shared_runs++;
        // A host takes a core away now and then, which says nothing of the next run. Busy cores stall it again soon.
        if (took > 2 * serial + ALLOWANCE && started - std::exchange(last_stall, now) > RARE) return;
        saved = std::min(saved + serial - took, MAX_SAVED + serial);
        if (saved < -ALLOWANCE - serial) rest_until = now + std::min(-saved * REST_FACTOR, LONGEST_REST), saved = 0;
    }
};

}  // namespace widestep
