// Defines the process's one thread pool. A job is a number of items, and a kernel that is called once for each.
//
// The calling thread works too. Each thread has a share of the items, and steals from the other shares when its own is
// empty. So a job finishes even if no worker wakes in time, and the caller never waits for a worker that has not begun.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <system_error>
#include <thread>

#include "runtime/debug.h"
#include "runtime/watch.h"

namespace widestep {

// A kernel does one item of a job. `slot` numbers the job's threads, so that each can have its own scratch memory. It
// is 0 on the calling thread, and always less than the job's thread count.
using Kernel = void (*)(const void* job, ptrdiff_t item, int slot);

constexpr int MAX_THREADS = 256;  // _base/threads.py has the same number.

// Spins until `done()` is true or about `budget` nanoseconds have passed, and returns true in the first case. After 8
// microseconds it starts to offer the core to other threads.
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

// Completes any stores that a kernel made past the cache. Atomic operations do not order such stores, so without this
// another thread could learn that a job is over before it could see the results.
inline void fence_stores() {
#if defined(__x86_64__)
    __builtin_ia32_sfence();
#endif
}

class Pool {
public:
    // Calls the kernel once for each item, on at most `threads` threads, and returns when all are done. If another
    // caller is using the pool, this one does all of its items itself.
    static void run(Kernel kernel, const void* job, ptrdiff_t items, int threads, Watch* watch) {
        threads = int(std::min<ptrdiff_t>(std::min(threads, MAX_THREADS), items));
        if (threads > 1) {
            Pool& pool = instance();
            if (!pool.in_use.exchange(true, std::memory_order_acquire)) {
                pool.run_shared(kernel, job, items, threads, watch);
                pool.in_use.store(false, std::memory_order_release);
                return;
            }
        }
        for (ptrdiff_t item = 0; item < items; item++) kernel(job, item, 0);
        fence_stores();
    }

    // Abandons the pool, so that the next job makes a new one. A forked child must call this, because it has none of
    // the workers, and their locks may be held for ever.
    static void forget() { current.store(nullptr); }

private:
    static constexpr int64_t SPIN_TIME = 60'000;  // A waiting thread spins for this many nanoseconds before it sleeps.

    // `gate` packs three fields into one word, so that a worker can check them and join a job in one atomic operation.
    static constexpr uint64_t JOINED = 0xffff;     // These bits count the workers that are in the job.
    static constexpr uint64_t OPEN = 1 << 16;      // This bit is set while workers may join.
    static constexpr uint64_t NEXT_JOB = 1 << 17;  // The bits from here up are the job's number.

    // A share is a range of items that nobody has taken yet. A thread is given the same range from call to call, which
    // keeps that data in its cache. It takes items from the front, while other threads steal from the back.
    struct alignas(64) Share {
        std::atomic<uint64_t> range{0};  // The low half is the first item, and the high half is one past the last.

        void assign(uint64_t front, uint64_t back) { range.store(back << 32 | front, std::memory_order_relaxed); }

        // Takes `count` items that begin at `first`. Returns false if the share is empty.
        bool take(bool is_owner, uint32_t& first, uint32_t& count) {
            uint64_t seen = range.load(std::memory_order_relaxed);
            do {
                uint32_t front = uint32_t(seen), back = uint32_t(seen >> 32);
                DEBUG_ASSERT(front <= back, "the two ends of a share never cross");
                if (front == back) return false;
                // Take several at once, because each atomic operation waits for all of the kernel's earlier stores.
                count = std::clamp((back - front) / 8, 1u, 16u);
                first = is_owner ? front : back - count;
            } while (!range.compare_exchange_weak(
                seen, is_owner ? seen + count : seen - (uint64_t(count) << 32), std::memory_order_relaxed
            ));
            return true;
        }
    };

    static inline std::atomic<Pool*> current{nullptr};

    // These describe the current job. Spinning workers read them, so they have a cache line of their own.
    alignas(64) std::atomic<uint64_t> gate{0};
    std::atomic<int> team_size{0};  // The number of threads that may work on the job, including the caller.
    Kernel kernel = nullptr;
    const void* job = nullptr;

    alignas(64) std::atomic<bool> in_use{false};  // Whether some caller is using the pool.
    std::atomic<int> sleepers{0};                 // The number of workers that are waiting on `job_posted`.
    std::atomic<bool> caller_sleeps{false};       // Whether the caller is waiting on `workers_left`.
    int worker_count = 0;                         // The number of workers that have been started.
    std::mutex mutex;                             // This is only for the two condition variables.
    std::condition_variable job_posted, workers_left;
    Share shares[MAX_THREADS];

    // Returns the pool, which is made on first use. It is never freed, so workers can outlive the static destructors.
    static Pool& instance() {
        Pool* pool = current.load();
        if (pool) return *pool;
        Pool* created = new Pool;
        if (current.compare_exchange_strong(pool, created)) return *created;
        delete created;
        return *pool;
    }

    // Posts a job, works on it, and waits for the workers that joined it.
    void run_shared(Kernel new_kernel, const void* new_job, ptrdiff_t items, int threads, Watch* watch) {
        DEBUG_ASSERT(1 < threads && threads <= MAX_THREADS, "each thread has a share");
        DEBUG_ASSERT(threads <= items && items <= UINT32_MAX, "an item's number fits in half of a share's range");
        DEBUG_ASSERT(!(gate.load(std::memory_order_relaxed) & (OPEN | JOINED)), "every worker has left the last job");
        try {
            for (; worker_count < threads - 1; worker_count++)
                std::thread(&Pool::worker_loop, this, worker_count + 1).detach();
        } catch (const std::system_error&) {  // The system has no more threads to give, so use those that exist.
            threads = worker_count + 1;
        }
        kernel = new_kernel, job = new_job;
        team_size.store(threads, std::memory_order_relaxed);
        for (int slot = 0; slot < threads; slot++)
            shares[slot].assign(items * slot / threads, items * (slot + 1) / threads);
        gate.fetch_add(NEXT_JOB + OPEN);
        if (sleepers.load()) notify(job_posted);

        do_items(0);

        // Every item has now been taken. Close the gate, and wait for the workers that are still busy with theirs.
        auto all_left = [&] { return !(gate.load() & JOINED); };
        if (!(gate.fetch_sub(OPEN) & JOINED) || spin_until(all_left, SPIN_TIME)) return;
        caller_sleeps.store(true);
        while (!all_left()) {
            watch->should_stop(0);  // Only this thread can notice Ctrl-C, and the workers need to hear of it.
            std::unique_lock lock(mutex);
            workers_left.wait_until(lock, std::chrono::system_clock::now() + std::chrono::milliseconds(20), all_left);
        }
        caller_sleeps.store(false);
    }

    // Wakes the threads that wait on the condition. Taking the mutex first ensures that none of them is between
    // checking its condition and going to sleep, where it would miss the signal.
    void notify(std::condition_variable& condition) {
        { std::lock_guard lock(mutex); }
        condition.notify_all();
    }

    // Does the items of this thread's share, and then steals from each of the other shares in turn.
    void do_items(int slot) {
        int threads = team_size.load(std::memory_order_relaxed);
        if (slot >= threads) return;  // This worker woke for one job, but joined a later one that has fewer threads.
        uint32_t first, count;
        for (int k = 0; k < threads; k++)
            while (shares[(slot + k) % threads].take(k == 0, first, count))
                for (uint32_t item = first; item < first + count; item++) kernel(job, item, slot);
        fence_stores();
    }

    // Runs for ever on a worker's thread. It waits for a job, joins it if it is still open, works, and leaves.
    void worker_loop(int slot) {
        DEBUG_ASSERT(0 < slot && slot < MAX_THREADS, "a worker has a share, and slot 0 is the caller's");
        uint64_t last_job = 0;
        auto posted = [&] {
            return gate.load() / NEXT_JOB != last_job && slot < team_size.load(std::memory_order_relaxed);
        };
        for (;;) {
            if (!spin_until(posted, SPIN_TIME)) {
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
            do_items(slot);
            if ((gate.fetch_sub(1) & JOINED) == 1 && caller_sleeps.load()) notify(workers_left);
        }
    }
};

}  // namespace widestep
