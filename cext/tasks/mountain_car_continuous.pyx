"""The mountain car with a throttle (Moore, 1990), with the equations of Gymnasium's MountainCarContinuous."""

include "task_header.pxi"

cdef struct Action:
    real throttle

cdef struct Params:
    real min_position, max_position, max_speed, goal_position, goal_velocity, gravity, power, min_action, max_action

include "valley.pxi"

DEFINITION = valley_definition(
    0.45,
    lambda p: [(p.min_action, p.max_action)],
    Parameter("power", 0.0015, 0, 1, "1/step^2", "acceleration at a throttle of 1"),
    Parameter("min_action", -1.0, -1e3, 0, "", "least throttle"),
    Parameter("max_action", 1.0, 0, 1e3, "", "greatest throttle"),
)


cdef inline Outcome step(State& s, Action a, Params& p, Random& random, flag fresh) noexcept nogil:
    # Gymnasium's state is float64 when fresh and float32 from then on, and NumPy rounds whatever meets a float32.
    # The action is one too, unless clipping has replaced it with a bound.
    cdef flag too_low = a.throttle < round32(p.min_action)
    cdef flag too_high = a.throttle > round32(p.max_action)
    cdef flag clipped = too_low | too_high
    cdef real throttle = where(too_low, p.min_action, where(too_high, p.max_action, a.throttle))
    cdef real push = round32_unless(clipped, throttle * round32_unless(clipped, p.power))
    cdef real pull = round32_unless(clipped, p.gravity * cos(round32_unless(fresh, 3.0 * s.position)))
    cdef real acceleration = round32_unless(fresh & clipped, push - pull)

    cdef real max_speed = round32_unless(fresh, p.max_speed)
    cdef real left_wall = round32_unless(fresh, p.min_position)
    cdef real right_wall = round32_unless(fresh, p.max_position)
    cdef real velocity = clip(round32_unless(fresh, s.velocity + acceleration), -max_speed, max_speed)
    cdef real position = clip(round32_unless(fresh, s.position + velocity), left_wall, right_wall)
    velocity = where((position == left_wall) & (velocity < 0.0), 0.0, velocity)
    cdef flag arrived = position >= round32_unless(fresh, p.goal_position)
    cdef flag won = arrived & (velocity >= round32_unless(fresh, p.goal_velocity))

    s.position = round32(position)
    s.velocity = round32(velocity)
    return Outcome(where(won, 100.0, 0.0) - square(a.throttle) * 0.1, won)  # the cost ignores the clipping


include "task_footer.pxi"
