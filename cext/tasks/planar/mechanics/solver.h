// Computes the forward dynamics: the accelerations at one state, with the constraints.
//
// MuJoCo defines them as the minimum of a convex cost, in what it calls the reduced primal problem. That cost is
// quadratic once the active set is known. So the solver guesses the active set, solves the equations, corrects the
// guess, and repeats until nothing changes. This is Newton's method with full steps.
//
// All lanes iterate until the slowest has converged, yet no lane's result depends on its neighbours. Further iterations
// give a converged lane the same answer again, and a constraint that only other lanes have adds zeros to it.
#pragma once

#include "tasks/planar/mechanics/floor.h"
#include "tasks/planar/mechanics/forces.h"
#include "tasks/planar/mechanics/limits.h"
#include "tasks/planar/mechanics/pairs.h"

namespace widestep::planar {
inline namespace {

// For this many iterations the solver corrects every wrong row at once, which is quick but can cycle. After that it
// corrects only the first wrong row, which cannot cycle. That is Murty's least-index rule for linear complementarity
// problems with a positive definite matrix.
constexpr int FULL_UPDATE_ITERATIONS = 6;

// Rounding can still make a row whose force is almost 0 flip between its states for ever. Either state is then right,
// so the solver just stops after this many iterations.
constexpr int MAX_ITERATIONS = 100;

// A Solver lasts for one step of the env. Each solution's active set is the first guess for the next.
struct Solver {
    Equations equations;
    StepConstants constants;
    Frames frames;
    Limits limits;
    FloorContacts floor;
    PairContacts pairs;
    Accelerations accelerations;

    INLINE Solver(const Physics& physics, const Controls& controls) : constants(physics, controls, equations) {}

    // Fills in `frames` and `accelerations` for this state, as MuJoCo's mj_forward does.
    OUT_OF_LINE void forward_dynamics(const Joints& qpos, const Joints& qvel) {
        forward_kinematics(qpos, qvel, frames);
        write_smooth_terms(constants, frames, qpos, qvel, equations);
        limits.find(qpos, qvel);
        floor.find(frames, constants.friction_scale);
        pairs.find(frames, qvel);
        for (int iteration = 1; iteration <= MAX_ITERATIONS; iteration++) {
            equations.clear_additions();
            limits.add_to(equations);
            floor.add_to(equations);
            solve(frames, equations, accelerations);
            if (pairs.any()) pairs.correct(frames, equations, accelerations);

            ActiveSetUpdate update = {iteration > FULL_UPDATE_ITERATIONS};
            limits.update_active_set(accelerations, update);
            floor.update_active_set(accelerations, update);
            pairs.update_active_set(accelerations, update);
            if (!any_lane(update.changed)) return;
        }
    }
};

}  // namespace
}  // namespace widestep::planar
