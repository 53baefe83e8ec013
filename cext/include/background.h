// One call at a time on a thread of its own, for step_async. It is over before the process forks.
#pragma once

#include <future>

#include "pool.h"

namespace widestep {

class Background {
    static inline std::atomic<int> running{0};
    std::future<void> call;

public:
    void start(void (*function)(void*), void* argument) {
        running++;
        try {
            std::packaged_task<void()> task([=] { function(argument); });
            call = task.get_future();
            std::thread([task = std::move(task)]() mutable { task(), running--; }).detach();
        } catch (const std::system_error&) {  // no thread to be had
            function(argument);
            call = {};
            running--;
        }
    }

    // True once the call is over.
    bool wait(double seconds) {
        return !call.valid() || call.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready;
    }

    static void wait_for_all() {
        while (running.load()) std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
};

inline void prepare_for_forks() {
#if !defined(_WIN32)
    pthread_atfork(Background::wait_for_all, nullptr, Pool::forget);
#endif
}

}  // namespace widestep
