// MuJoCo's soft constraints (see "Computation" in its documentation). A constraint is made of rows.
// Each row has an acceleration J a, and a target for it that would undo the violation like a damped spring. While it
// falls short the row pushes, and adds  weight (J a - target)^2 / 2  to what the accelerations minimise: that is just
// more inertia and more force. Otherwise it is slack.
//
// Each kind of constraint can `find` its rows, `add_to` the equations those that push, and `review` which do. A row
// begins as it was in the last solution, and a new one begins by pushing.
#pragma once

#include "tasks/planar/mechanics/equations.h"

namespace widestep::planar {
inline namespace {

// Every model here has solref = (0.02, 1): a critically damped spring.
constexpr double TIME_CONSTANT = std::max(0.02, 2 * WORLD.timestep);

struct Softness {
    real weight;     // 0 in lanes where the constraint is not violated
    real restoring;  // the target is this, less `damping` times the row's velocity
    real damping;
};

// `depth` is how far the constraint is within its margin. `mobility` is an estimate of J M^-1 J'.
INLINE Softness soften(Impedance shape, real depth, real mobility) {
    double least = std::max(shape.least, 1e-4);
    real impedance = shape.most;
    if (least != shape.most) {  // two parabolas that meet halfway
        real x = clip(depth * (1 / shape.width), 0.0, 1.0);
        impedance = least + (shape.most - least) * (2.0 * square(x) - square(maximum(2.0 * x - 1.0, 0.0)));
    }
    double time = shape.most * TIME_CONSTANT;
    return {
        zero_unless(depth > 0.0, impedance / ((1.0 - impedance) * mobility)),
        impedance * depth * (1 / (time * time)),
        2 / time,
    };
}

// Goes over the rows of the violated constraints, and marks as slack those that reach their targets without help.
struct Review {
    bool only_first;  // in each lane, change only the first row that is marked wrongly
    flag changed = never();

    // `excess` is J a - target.
    INLINE void operator()(flag& slack, flag violated, real excess) {
        flag wrong = slack ^ (violated & (excess > 0.0));
        slack = slack ^ (only_first ? unless(changed, wrong) : wrong);
        changed = changed | wrong;
    }
};

// The numbers of the set bits, from the lowest, for a range-based loop.
struct SetBits {
    uint32_t bits = 0;
    INLINE bool has(int k) const { return bits >> k & 1; }
    INLINE SetBits begin() const { return *this; }
    INLINE SetBits end() const { return {0}; }
    INLINE bool operator!=(SetBits other) const { return bits != other.bits; }
    INLINE void operator++() { bits &= bits - 1; }
    INLINE int operator*() const { return __builtin_ctz(bits); }
};

}  // namespace
}  // namespace widestep::planar
