// A car too weak to drive straight up a hill (Moore, 1990), with the equations of Gymnasium's MountainCar.

#include "tasks/classic/valley.h"

namespace widestep {
inline namespace {

struct MountainCar : Valley {
    struct Action {
        real choice;  // 0 pushes left, 1 coasts, and 2 pushes right.
    };

    struct Params {
        NAMED(real, min_position, max_position, max_speed, goal_position, goal_velocity, gravity, force);
    };

    static INLINE StepResult step(State& s, const Action& a, const Params& p, Step<MountainCar>) {
        real acceleration = (a.choice - 1.0) * p.force + cos(3.0 * s.position) * -p.gravity;
        real velocity = clip(s.velocity + acceleration, -p.max_speed, p.max_speed);
        s.position = clip(s.position + velocity, p.min_position, p.max_position);
        s.velocity = where((s.position == p.min_position) & (velocity < 0.0), 0.0, velocity);
        return StepResult(-1.0, (s.position >= p.goal_position) & (s.velocity >= p.goal_velocity));
    }
};

REGISTER_TASK("mountain_car", MountainCar);

}  // namespace
}  // namespace widestep
