// Runs one call at a time on a thread of its own, for step_async. The process does not fork until the call is over.
#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <mutex>
#include <system_error>
#include <thread>

#if !defined(_WIN32)
#include <pthread.h>
#endif

namespace widestep {

class Background {
    static inline std::atomic<int> running{0};  // Only the pool's module starts calls, so this counts them all.
    // A thread must not end before it is detached. If one does under MinGW, the next may end without running at all.
    // The mutex is never freed, so that a thread can outlive the static destructors.
    static inline std::mutex& detaching = *new std::mutex;
    std::future<void> call;

public:
    static void start(Background* background, void (*function)(void*), void* argument) {
        running++;
        try {
            std::packaged_task<void()> task([=] { function(argument); });
            background->call = task.get_future();
            const std::lock_guard lock(detaching);
            std::thread([task = std::move(task)]() mutable {
                task();
                { const std::lock_guard wait_until_detached(detaching); }
                running--;
            }).detach();
        } catch (const std::system_error&) {  // The system has no thread to give, so the caller does the work.
            function(argument);
            background->call = {};
            running--;
        }
    }

    // Waits for at most `seconds`, and returns true once the call is over.
    bool wait(double seconds) {
        return !call.valid() || call.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready;
    }

    static void wait_for_all() {
        while (running.load()) std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
};

// Makes every fork wait for the calls in the background, and then run `in_child` in the new process.
inline void prepare_for_forks([[maybe_unused]] void (*in_child)()) {
#if !defined(_WIN32)
    pthread_atfork(Background::wait_for_all, nullptr, in_child);
#endif
}

}  // namespace widestep
