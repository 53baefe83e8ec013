"""A car too weak to drive straight up a hill (Moore, 1990), with the equations of Gymnasium's MountainCar."""

include "task_header.pxi"

cdef struct Action:
    real choice  # left, coast or right

cdef struct Params:
    real min_position, max_position, max_speed, goal_position, goal_velocity, gravity, force

include "valley.pxi"

DEFINITION = valley_definition(0.5, 3, Parameter("force", 0.001, 0, 1, "1/step^2", "acceleration of a push"))


cdef inline Outcome step(State& s, Action a, Params& p, Random& random, flag fresh) noexcept nogil:
    cdef real acceleration = (a.choice - 1.0) * p.force + cos(3.0 * s.position) * -p.gravity
    cdef real velocity = clip(s.velocity + acceleration, -p.max_speed, p.max_speed)
    s.position = clip(s.position + velocity, p.min_position, p.max_position)
    s.velocity = where((s.position == p.min_position) & (velocity < 0.0), 0.0, velocity)
    return Outcome(real(-1.0), (s.position >= p.goal_position) & (s.velocity >= p.goal_velocity))


include "task_footer.pxi"
