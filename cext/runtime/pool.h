// The process's one thread pool. The caller works too, and never waits for a worker that has not begun.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <system_error>
#include <thread>

#include "runtime/watch.h"

namespace widestep {

// Does one item of a job. `slot` is 0 on the calling thread, and below the job's thread count on any.
using Kernel = void (*)(const void* job, ptrdiff_t item, int slot);

constexpr int MAX_THREADS = 256;

// Spins until `done` or for about `budget` ns. After the first microseconds it lets other threads have the core.
template <class Condition>
bool spin_until(Condition done, int64_t budget) {
    for (int64_t start = 0;;) {
        for (int i = 0; i < 32; i++) {
            if (done()) return true;
#if defined(__x86_64__)
            __builtin_ia32_pause();
#else
            __asm__ volatile("yield");
#endif
        }
        int64_t now = nanoseconds();
        if (!start) start = now;
        if (now - start > budget) return false;
        if (now - start > 8'000) std::this_thread::yield();
    }
}

// A kernel may store past the cache, and such stores are otherwise in no order with what tells other threads of them.
inline void order_stores() {
#if defined(__x86_64__)
    __builtin_ia32_sfence();
#endif
}

class Pool {
public:
    static void run(Kernel kernel, const void* job, ptrdiff_t items, int threads, Watch* watch) {
        threads = int(std::min<ptrdiff_t>(std::min(threads, MAX_THREADS), items));
        if (threads > 1) {
            Pool& pool = instance();
            if (!pool.taken.exchange(true, std::memory_order_acquire)) {
                pool.share(kernel, job, items, threads, watch);
                pool.taken.store(false, std::memory_order_release);
                return;
            }
        }
        for (ptrdiff_t item = 0; item < items; item++) kernel(job, item, 0);
        order_stores();
    }

    // A forked child has none of the workers, and their locks may be held: it abandons the pool and makes another.
    static void forget() { current.store(nullptr); }

private:
    static constexpr int64_t SPIN = 60'000;
    static constexpr uint64_t INSIDE = 0xffff, OPEN = 1 << 16, NEXT_JOB = 1 << 17;

    // Each thread has the same items from call to call, which keeps them in its cache. It takes them from the
    // front, and a thread that has run out takes from the back.
    struct alignas(64) Share {
        std::atomic<uint64_t> range{0};

        void assign(uint64_t front, uint64_t back) { range.store(back << 32 | front, std::memory_order_relaxed); }

        bool take(bool own, uint32_t& first, uint32_t& count) {
            uint64_t seen = range.load(std::memory_order_relaxed);
            do {
                uint32_t front = uint32_t(seen), back = uint32_t(seen >> 32);
                if (front == back) return false;
                count = std::clamp((back - front) / 8, 1u, 16u);  // an atomic operation waits for all earlier stores
                first = own ? front : back - count;
            } while (!range.compare_exchange_weak(
                seen, own ? seen + count : seen - (uint64_t(count) << 32), std::memory_order_relaxed
            ));
            return true;
        }
    };

    static inline std::atomic<Pool*> current{nullptr};

    alignas(64) std::atomic<uint64_t> gate{0};  // the job's number, whether it may be joined, and the workers inside
    std::atomic<int> team{0};
    Kernel kernel = nullptr;
    const void* job = nullptr;
    alignas(64) std::atomic<bool> taken{false};
    std::atomic<int> sleepers{0};
    std::atomic<bool> caller_sleeps{false};
    int workers = 0;
    std::mutex mutex;
    std::condition_variable job_posted, job_left;
    Share shares[MAX_THREADS];

    // Never freed, so that workers can outlive the static destructors.
    static Pool& instance() {
        Pool* pool = current.load();
        if (pool) return *pool;
        Pool* made = new Pool;
        if (current.compare_exchange_strong(pool, made)) return *made;
        delete made;
        return *pool;
    }

    void share(Kernel new_kernel, const void* new_job, ptrdiff_t items, int threads, Watch* watch) {
        try {
            for (; workers < threads - 1; workers++) std::thread(&Pool::serve, this, workers + 1).detach();
        } catch (const std::system_error&) {
            threads = workers + 1;
        }
        kernel = new_kernel, job = new_job;
        team.store(threads, std::memory_order_relaxed);
        for (int slot = 0; slot < threads; slot++)
            shares[slot].assign(items * slot / threads, items * (slot + 1) / threads);
        gate.fetch_add(NEXT_JOB + OPEN);
        if (sleepers.load()) notify(job_posted);

        work(0);
        auto all_left = [&] { return !(gate.load() & INSIDE); };
        if (!(gate.fetch_sub(OPEN) & INSIDE) || spin_until(all_left, SPIN)) return;
        caller_sleeps.store(true);
        while (!all_left()) {
            watch->should_stop(0);
            std::unique_lock lock(mutex);
            job_left.wait_until(lock, std::chrono::system_clock::now() + std::chrono::milliseconds(20), all_left);
        }
        caller_sleeps.store(false);
    }

    void notify(std::condition_variable& condition) {
        { std::lock_guard lock(mutex); }
        condition.notify_all();
    }

    void work(int slot) {
        int threads = team.load(std::memory_order_relaxed);
        if (slot >= threads) return;
        uint32_t first, count;
        for (int k = 0; k < threads; k++)
            while (shares[(slot + k) % threads].take(k == 0, first, count))
                for (uint32_t item = first; item < first + count; item++) kernel(job, item, slot);
        order_stores();
    }

    void serve(int slot) {
        uint64_t last_job = 0;
        auto posted = [&] { return gate.load() / NEXT_JOB != last_job && slot < team.load(std::memory_order_relaxed); };
        for (;;) {
            if (!spin_until(posted, SPIN)) {
                std::unique_lock lock(mutex);
                sleepers++;
                while (!posted())
                    job_posted.wait_until(lock, std::chrono::system_clock::now() + std::chrono::hours(24));
                sleepers--;
            }
            uint64_t seen = gate.load();
            while ((seen & OPEN) && !gate.compare_exchange_weak(seen, seen + 1)) {}
            last_job = seen / NEXT_JOB;
            if (!(seen & OPEN)) continue;
            work(slot);
            if ((gate.fetch_sub(1) & INSIDE) == 1 && caller_sleeps.load()) notify(job_left);
        }
    }
};

}  // namespace widestep
