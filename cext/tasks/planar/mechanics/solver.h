// The accelerations at one state. MuJoCo defines them as the minimum of a convex function, which is quadratic once it
// is known which rows push. So guess that, solve, correct the guess, and repeat until it holds: Newton's method.
//
// A lane's result does not depend on its neighbours. More rounds give a lane that has settled the same answer again,
// and a constraint that only other lanes have adds zeros to it.
#pragma once

#include "tasks/planar/mechanics/floor.h"
#include "tasks/planar/mechanics/forces.h"
#include "tasks/planar/mechanics/limits.h"
#include "tasks/planar/mechanics/pairs.h"

namespace widestep::planar {
inline namespace {

// Changing every wrong row at once is quick, but can go round in a cycle. Changing only the first cannot: that is
// Murty's least-index rule for linear complementarity problems with a positive definite matrix.
constexpr int BOLD_ROUNDS = 6;

// Rounding can still leave a row that exerts no force flickering on and off. Either way is then right.
constexpr int MAX_ROUNDS = 100;

struct Solver {
    Equations equations;
    Mechanism mechanism;
    Frames frames;
    Limits limits;
    FloorContacts floor;
    PairContacts pairs;
    Accelerations accelerations;

    INLINE Solver(const Physics& physics, const Controls& controls) : mechanism(physics, controls, equations) {}

    OUT_OF_LINE void accelerate(const Joints& qpos, const Joints& qvel) {
        place_bodies(qpos, qvel, frames);
        write_free_motion(mechanism, frames, qpos, qvel, equations);
        limits.find(qpos, qvel);
        floor.find(frames, mechanism.friction_scale);
        pairs.find(frames, qvel);
        for (int round = 1; round <= MAX_ROUNDS; round++) {
            equations.take_back();
            limits.add_to(equations);
            floor.add_to(equations);
            solve(frames, equations, accelerations);
            if (pairs.any()) pairs.correct(frames, equations, accelerations);

            Review review = {round > BOLD_ROUNDS};
            limits.review(accelerations, review);
            floor.review(accelerations, review);
            pairs.review(accelerations, review);
            if (!any_lane(review.changed)) return;
        }
    }
};

}  // namespace
}  // namespace widestep::planar
