// Lets the threads of one job learn of Ctrl-C, and report what went wrong. It also has the clocks that jobs read.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>

#include "runtime/debug.h"

namespace widestep {

// Returns the time on a monotonic clock.
inline int64_t nanoseconds() {
    return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

// Returns a monotonic time that may be some milliseconds old, but is cheap enough to read on every step.
inline int64_t coarse_nanoseconds() {
#if defined(CLOCK_MONOTONIC_COARSE)
    timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * int64_t(1'000'000'000) + now.tv_nsec;
#else
    return nanoseconds();
#endif
}

// All the threads of a job share one Watch. Kernels cannot raise, so the caller reads it once the job is over.
class Watch {
    static constexpr int64_t POLL_INTERVAL = 50'000'000;  // The nanoseconds between two checks for Ctrl-C.

    std::atomic<bool> stopped{false}, episode_ended{false};
    std::atomic<uint32_t> notices{0};
    std::atomic<bool> report_lock{false};  // This spin lock guards `failed_index` and `cause`.
    int (*poll)() = nullptr;
    int64_t next_poll = 0;  // The time at which `poll` is next due.

public:
    // These are the lowest index that was reported, or -1, and the cause given with it. Read them only after the job.
    int64_t failed_index = -1, cause = 0;

    // Prepares for a new job. Unless `interrupted` is null, it is called now and then on the thread that started the
    // job, and stops the job by returning anything but 0.
    void begin(int (*interrupted)()) {
        stopped.store(false, std::memory_order_relaxed);
        episode_ended.store(false, std::memory_order_relaxed);
        notices.store(0, std::memory_order_relaxed);
        failed_index = -1;
        poll = interrupted;
        if (poll) next_poll = coarse_nanoseconds() + POLL_INTERVAL;
    }

    // Returns true if the job is to end early. A long kernel calls this often, with its thread's slot.
    bool should_stop(int slot) {
        if (slot == 0 && poll && !was_stopped() && coarse_nanoseconds() >= next_poll) {
            if (poll()) stop();
            next_poll = coarse_nanoseconds() + POLL_INTERVAL;
        }
        return was_stopped();
    }

    void stop() { stopped.store(true, std::memory_order_relaxed); }
    bool was_stopped() const { return stopped.load(std::memory_order_relaxed); }

    // Records that some episode has ended in this step. Any thread may call this. It reads before it writes, so that
    // later calls do not take the cache line from the other cores.
    void note_episode_end() {
        if (!any_episode_ended()) episode_ended.store(true, std::memory_order_relaxed);
    }

    bool any_episode_ended() const { return episode_ended.load(std::memory_order_relaxed); }

    // Records something that the caller should warn of, as bits whose meaning is up to the task. The job goes on.
    void add_notices(uint32_t bits) { notices.fetch_or(bits, std::memory_order_relaxed); }
    uint32_t all_notices() const { return notices.load(std::memory_order_relaxed); }

    // Records a failure. The lowest index is kept, so that the error does not depend on which thread came first.
    void report(int64_t index, int64_t new_cause) {
        DEBUG_ASSERT(index >= 0, "a failure has an index, since -1 means that there is none");
        while (report_lock.exchange(true, std::memory_order_acquire)) {}
        if (failed_index < 0 || index < failed_index) failed_index = index, cause = new_cause;
        report_lock.store(false, std::memory_order_release);
    }
};

}  // namespace widestep
