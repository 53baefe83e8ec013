// How the threads of one job hear of Ctrl-C, and report what went wrong.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>

namespace widestep {

inline int64_t nanoseconds() {
    return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

// Good to some milliseconds, and cheap enough to read on every step.
inline int64_t coarse_nanoseconds() {
#if defined(CLOCK_MONOTONIC_COARSE)
    timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * int64_t(1'000'000'000) + now.tv_nsec;
#else
    return nanoseconds();
#endif
}

class Watch {
    static constexpr int64_t POLL_INTERVAL = 50'000'000;
    std::atomic<bool> stopped{false}, marked{false}, reporting{false};
    int (*poll)() = nullptr;
    int64_t next_poll = 0;

public:
    int64_t fault = -1, cause = 0;  // the lowest index reported; read these only after the job

    // `interrupted`, if not null, is called now and then on the thread that started the job.
    void begin(int (*interrupted)()) {
        stopped.store(false, std::memory_order_relaxed);
        marked.store(false, std::memory_order_relaxed);
        fault = -1;
        poll = interrupted;
        if (poll) next_poll = coarse_nanoseconds() + POLL_INTERVAL;
    }

    bool should_stop(int slot) {
        if (slot == 0 && poll && !was_stopped() && coarse_nanoseconds() >= next_poll) {
            if (poll()) stop();
            next_poll = coarse_nanoseconds() + POLL_INTERVAL;
        }
        return was_stopped();
    }

    void stop() { stopped.store(true, std::memory_order_relaxed); }
    bool was_stopped() const { return stopped.load(std::memory_order_relaxed); }

    // One bit that any thread may set. Reading first leaves the cache line shared.
    void mark() {
        if (!is_marked()) marked.store(true, std::memory_order_relaxed);
    }

    bool is_marked() const { return marked.load(std::memory_order_relaxed); }

    void report(int64_t index, int64_t why) {
        while (reporting.exchange(true, std::memory_order_acquire)) {}
        if (fault < 0 || index < fault) fault = index, cause = why;
        reporting.store(false, std::memory_order_release);
    }
};

}  // namespace widestep
