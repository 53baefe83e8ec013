// Defines MuJoCo's soft constraint model, as "Constraint model" in its "Computation" chapter describes it.
//
// A joint limit or a contact takes effect once it is within its margin. It then adds one or more rows J to the
// constraint Jacobian. Each row has an acceleration J a, and a reference acceleration `aref` that would undo the
// violation as a damped spring does. A row is in one of two states:
//
//   - If J a exceeds aref, the row is satisfied, and exerts no force.
//   - Otherwise it is in the active set. It pushes with the force D (aref - J a), where D = 1 / R is the inverse of
//     MuJoCo's regulariser. This adds D (J a - aref)^2 / 2 to the cost in equations.h, which just amounts to more
//     inertia and more force.
//
// Each kind of constraint is a class with the same three methods:
//
//   find               builds the rows for a new state. A row stays satisfied or active as it was in the last solution,
//                      and a new one starts out active.
//   add_to             adds the active rows to the equations. Contacts between capsules have `correct` in its place.
//   update_active_set  checks each row's state against a solution.
#pragma once

#include "runtime/debug.h"
#include "tasks/planar/mechanics/equations.h"

namespace widestep::planar {
inline namespace {

// Every model here has solref = (0.02, 1), which is a critically damped spring with that time constant. As in MuJoCo,
// the time constant is raised to two time steps if it is shorter.
constexpr double TIME_CONSTANT = std::max(0.02, 2 * WORLD.timestep);

// A row's reference acceleration is aref = spring - damping * J qvel. MuJoCo writes that as -k r - b v.
struct SoftConstraint {
    real D;  // This is 0 in the lanes where the constraint is outside its margin, so the row does nothing there.
    real spring, damping;
};

// Returns the coefficients of a row. `depth` is how far the constraint is inside its margin, which is MuJoCo's -r.
// `inverse_weight` is MuJoCo's estimate of J M^-1 J', which it calls efc_diagApprox.
INLINE SoftConstraint soft_constraint(Impedance solimp, real depth, real inverse_weight) {
    double min = std::max(solimp.min, 1e-4);
    real impedance = solimp.max;
    if (min != solimp.max) {  // The impedance follows an S-shaped curve, made of two parabolas that meet halfway.
        real x = clip(depth * (1 / solimp.width), 0.0, 1.0);
        impedance = min + (solimp.max - min) * (2.0 * square(x) - square(maximum(2.0 * x - 1.0, 0.0)));
    }
    double time = solimp.max * TIME_CONSTANT;
    return {
        zero_unless(depth > 0.0, impedance / ((1.0 - impedance) * inverse_weight)),
        impedance * depth * (1 / (time * time)),
        2 / time,
    };
}

// This is one pass over all the rows, which corrects the state of those that disagree with the latest solution.
struct ActiveSetUpdate {
    bool only_first;         // If set, only the first wrong row in each lane is corrected.
    flag changed = never();  // The lanes in which some row was wrong.

    // Checks one row, and updates `satisfied` in place. `residual` is J a - aref.
    INLINE void check_row(flag& satisfied, flag in_margin, real residual) {
        DEBUG_ASSERT(!any_lane(unless(in_margin, satisfied)), "only a row within its margin is marked as satisfied");
        flag wrong = satisfied ^ (in_margin & (residual > 0.0));
        satisfied = satisfied ^ (only_first ? unless(changed, wrong) : wrong);
        changed = changed | wrong;
    }
};

// This is a set of indices below 32, with one bit for each. A range-based loop visits them in rising order.
struct SetBits {
    uint32_t bits = 0;

    INLINE bool has(int k) const {
        DEBUG_ASSERT(0 <= k && k < 32, "the index has a bit");
        return bits >> k & 1;
    }

    INLINE SetBits begin() const { return *this; }
    INLINE SetBits end() const { return {0}; }
    INLINE bool operator!=(SetBits other) const { return bits != other.bits; }
    INLINE void operator++() { bits &= bits - 1; }
    INLINE int operator*() const { return __builtin_ctz(bits); }
};

}  // namespace
}  // namespace widestep::planar
