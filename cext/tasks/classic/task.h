// The base of the classic-control tasks, whose steps are a few dozen operations.
#pragma once

// Their equations are one long chain of dependent operations, and four vectors side by side hide its latency.
#if !defined(WIDESTEP_PARTS)
#define WIDESTEP_PARTS 4
#endif

#include "tasks/glue/block_functions.h"

namespace widestep {
inline namespace {

struct ClassicTask : Task {
    struct Settings {
        NAMED(double, may_overflow);  // This is 1 if any parameter is far from its default.
    };

    static constexpr bool IS_CHEAP = true;
    static constexpr int STEP_COST = 2;

    static INLINE ptrdiff_t unobserved(const Settings&) { return 0; }

    template <class T>
    static void describe(const Description& d) {
        d.add("state", T::State::NAMES);
        d.add("parameters", T::Params::NAMES);
    }
};

}  // namespace
}  // namespace widestep
