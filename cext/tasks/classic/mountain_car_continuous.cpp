// The mountain car with a throttle (Moore, 1990), with the equations of Gymnasium's MountainCarContinuous.

#include "tasks/classic/valley.h"

namespace widestep {
inline namespace {

struct MountainCarContinuous : Valley {
    struct Action {
        real throttle;
    };

    struct Params {
        NAMED(real, min_position, max_position, max_speed, goal_position, goal_velocity, gravity, power, min_action,
              max_action);
    };

    static INLINE StepResult step(State& s, const Action& a, const Params& p, Step<MountainCarContinuous> now) {
        // NumPy rounds to float32 whatever meets a float32, and exact mode must round in the same places. Gymnasium's
        // state is float64 on an episode's first step, and float32 after it. The action is a float32 too, unless
        // clipping has replaced it with a bound.
        flag first = now.is_first;
        flag too_low = a.throttle < round32(p.min_action);
        flag too_high = a.throttle > round32(p.max_action);
        flag clipped = too_low | too_high;
        real throttle = where(too_low, p.min_action, where(too_high, p.max_action, a.throttle));
        real push = round32_unless(clipped, throttle * round32_unless(clipped, p.power));
        real pull = round32_unless(clipped, p.gravity * cos(round32_unless(first, 3.0 * s.position)));
        real acceleration = round32_unless(first & clipped, push - pull);

        real max_speed = round32_unless(first, p.max_speed);
        real left_wall = round32_unless(first, p.min_position);
        real right_wall = round32_unless(first, p.max_position);
        real velocity = clip(round32_unless(first, s.velocity + acceleration), -max_speed, max_speed);
        real position = clip(round32_unless(first, s.position + velocity), left_wall, right_wall);
        velocity = where((position == left_wall) & (velocity < 0.0), 0.0, velocity);
        flag arrived = position >= round32_unless(first, p.goal_position);
        flag won = arrived & (velocity >= round32_unless(first, p.goal_velocity));

        s.position = round32(position);
        s.velocity = round32(velocity);
        // The cost uses the unclipped action.
        return StepResult(where(won, 100.0, 0.0) - square(a.throttle) * 0.1, won);
    }
};

REGISTER_TASK("mountain_car_continuous", MountainCarContinuous);

}  // namespace
}  // namespace widestep
