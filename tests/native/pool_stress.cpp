// For ThreadSanitizer: several callers share the pool, with changing team sizes, workers that sleep or spin, slow
// items and background calls. The kernel's plain writes race unless the pool orders them.

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "runtime/background.h"
#include "runtime/pool.h"

using namespace widestep;

struct Job {
    std::vector<int>* counts;
    std::vector<long>* by_slot;
    Watch* watch;
    int threads;
    bool slow;
};

static void kernel(const void* argument, ptrdiff_t item, int slot) {
    auto& job = *static_cast<const Job*>(argument);
    (*job.counts)[item]++;
    job.by_slot->at(slot)++;
    job.watch->should_stop(slot);
    job.watch->mark();
    if (item % 3 == 1) job.watch->report(item, slot);
    if (job.slow) std::this_thread::sleep_for(std::chrono::microseconds(slot ? 400 : 50));
}

static void run(void* argument) {
    auto& job = *static_cast<Job*>(argument);
    Pool::run(kernel, &job, ptrdiff_t(job.counts->size()), job.threads, job.watch);
}

static std::atomic<long> done_by_workers{0};

static void caller(unsigned seed) {
    Watch watch;
    Background background;
    for (int round = 0; round < 4000; round++) {
        int threads = 1 + rand_r(&seed) % 6;
        std::vector<int> counts(rand_r(&seed) % (round % 50 ? 400 : 20));
        std::vector<long> by_slot(threads);
        Job job{&counts, &by_slot, &watch, threads, round % 50 == 0};
        watch.begin(nullptr);
        if (round % 7) {
            run(&job);
        } else {
            Background::start(&background, run, &job);
            while (!background.wait(1)) {}
        }
        bool once_each = std::all_of(counts.begin(), counts.end(), [](int count) { return count == 1; });
        if (!once_each || watch.fault != (counts.size() > 1 ? 1 : -1)) std::abort();
        done_by_workers += long(counts.size()) - by_slot[0];
        if (round % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

int main() {
    caller(0);
    std::thread first(caller, 1), second(caller, 2);
    first.join(), second.join();
    Background::wait_for_all();
    std::printf("The pool ran every item once, %ld of them on workers.\n", done_by_workers.load());
    return done_by_workers ? 0 : 1;
}
