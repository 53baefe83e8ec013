// Stresses the thread pool, for tools/sanitize.sh to run under ThreadSanitizer. Several callers share the pool, with
// changing thread counts, workers that sleep or spin, slow items and background calls. The kernel's writes are not
// atomic, so ThreadSanitizer reports a race unless the pool orders them.

#define WIDESTEP_DEBUG  // This turns on the pool's own assertions.

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "runtime/background.h"
#include "runtime/pool.h"

using namespace widestep;

struct Job {
    std::vector<int>* counts;          // How many times each item has been done.
    std::vector<long>* items_by_slot;  // How many items each thread has done.
    Watch* watch;
    int threads;
    bool slow;  // Workers then take so long over an item that the caller goes to sleep waiting for them.
};

static void kernel(const void* argument, ptrdiff_t item, int slot) {
    auto& job = *static_cast<const Job*>(argument);
    (*job.counts)[item]++;
    job.items_by_slot->at(slot)++;  // This throws if the slot is not less than the job's thread count.
    job.watch->should_stop(slot);
    job.watch->note_episode_end();
    if (item % 3 == 1) job.watch->report(item, slot);  // The watch must keep the lowest of these, which is 1.
    if (job.slow) std::this_thread::sleep_for(std::chrono::microseconds(slot ? 400 : 50));
}

static void run_job(void* argument) {
    auto& job = *static_cast<Job*>(argument);
    Pool::run(kernel, &job, ptrdiff_t(job.counts->size()), job.threads, job.watch);
}

static std::atomic<long> done_by_workers{0};

// Runs many random jobs, and aborts if an item is not done exactly once or the wrong failure is kept.
static void post_jobs(unsigned seed) {
    Watch watch;
    Background background;
    for (int iteration = 0; iteration < 4000; iteration++) {
        int threads = 1 + rand_r(&seed) % (iteration % 4 ? 6 : 16);
        std::vector<int> counts(rand_r(&seed) % (iteration % 50 ? 400 : 20));
        std::vector<long> items_by_slot(threads);
        Job job{&counts, &items_by_slot, &watch, threads, iteration % 50 == 0};
        watch.begin(nullptr);
        if (iteration % 7) {
            run_job(&job);
        } else {
            Background::start(&background, run_job, &job);
            while (!background.wait(1)) {}
        }
        bool once_each = std::all_of(counts.begin(), counts.end(), [](int count) { return count == 1; });
        if (!once_each || watch.failed_index != (counts.size() > 1 ? 1 : -1)) std::abort();
        done_by_workers += long(counts.size()) - items_by_slot[0];
        // A pause lets the workers go to sleep, so that the next job has to wake them.
        if (iteration % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

int main() {
    // One caller has the pool to itself, and then two compete for it.
    post_jobs(0);
    std::thread first(post_jobs, 1), second(post_jobs, 2);
    first.join(), second.join();
    Background::wait_for_all();
    std::printf("The pool ran every item once, %ld of them on workers.\n", done_by_workers.load());
    return done_by_workers ? 0 : 1;  // The run proves nothing if no worker ever took part.
}
