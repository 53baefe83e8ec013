"""Two links driven at the elbow (Sutton, 1996; Sutton and Barto, 1998), with the equations of Gymnasium's Acrobot."""

include "task_header.pxi"

cdef struct State:
    real theta1, theta2, dtheta1, dtheta2  # theta1 is 0 when hanging, and theta2 is measured from the first link

cdef struct Observation:
    real cos1, sin1, cos2, sin2, dtheta1, dtheta2

cdef struct Action:
    real choice

cdef struct Options:
    real low, high

cdef struct Params:
    real l1, l2, m1, m2, lc1, lc2, inertia, max_vel1, max_vel2, g, dt, max_torque, torque_noise_max, nips


def observation_bounds(p):
    speeds = max(p.MAX_VEL_1, 0.1), max(p.MAX_VEL_2, 0.1)  # an episode starts at up to 0.1 rad/s, whatever the limits
    return [(-1.0, 1.0)] * 4 + [(-speed, speed) for speed in speeds]


DEFINITION = Definition(
    state=("theta1", "theta2", "dtheta1", "dtheta2"),
    parameters=(
        Parameter("LINK_LENGTH_1", 1.0, 1e-3, 1e2, "m", "length of the upper link"),
        Parameter("LINK_LENGTH_2", 1.0, 1e-3, 1e2, "m", "length of the lower link, which only the picture uses"),
        Parameter("LINK_MASS_1", 1.0, 1e-3, 1e3, "kg", "mass of the upper link"),
        Parameter("LINK_MASS_2", 1.0, 1e-3, 1e3, "kg", "mass of the lower link"),
        Parameter("LINK_COM_POS_1", 0.5, 0, 1e2, "m", "from the shoulder to the upper link's centre of mass"),
        Parameter("LINK_COM_POS_2", 0.5, 0, 1e2, "m", "from the elbow to the lower link's centre of mass"),
        Parameter("LINK_MOI", 1.0, 1e-3, 1e3, "kg m^2", "moment of inertia of each link"),
        Parameter("MAX_VEL_1", 4 * PI, 1e-3, 1e3, "rad/s", "speed limit of the shoulder"),
        Parameter("MAX_VEL_2", 9 * PI, 1e-3, 1e3, "rad/s", "speed limit of the elbow"),
        Parameter("g", 9.8, -1e3, 1e3, "m/s^2", "downward acceleration"),
        Parameter("dt", 0.2, 1e-6, 1, "s", "time step"),
        Parameter("max_torque", 1.0, 0, 1e3, "N m", "torque of actions 0 and 2"),
        Parameter("torque_noise_max", 0.0, 0, 1e3, "N m", "largest uniform noise added to the torque"),
        Choice("book_or_nips", ("book", "nips"), "the paper's equations lack one term of the book's"),
    ),
    derived={"AVAIL_TORQUE": lambda p: [-p.max_torque, 0.0, p.max_torque]},
    options=(Option("low", -0.1), Option("high", 0.1, at_least="low")),
    observation_bounds=observation_bounds,
    actions=3,
    frame_size=(500, 500),
    fps=15,
)


cdef inline State reset(Params p, Options start, Random& random) noexcept nogil:
    cdef State s
    s.theta1 = round32(random.uniform(start.low, start.high))
    s.theta2 = round32(random.uniform(start.low, start.high))
    s.dtheta1 = round32(random.uniform(start.low, start.high))
    s.dtheta2 = round32(random.uniform(start.low, start.high))
    return s


cdef inline State derivative(State s, real torque, Params p) noexcept nogil:
    cdef real sin2, cos2
    sincos(s.theta2, sin2, cos2)
    cdef divisor d1 = as_divisor(
        p.m1 * pow2(p.lc1) + p.m2 * (pow2(p.l1) + pow2(p.lc2) + 2.0 * p.l1 * p.lc2 * cos2) + p.inertia + p.inertia
    )
    cdef real d2 = p.m2 * (pow2(p.lc2) + p.l1 * p.lc2 * cos2) + p.inertia
    cdef real phi2 = p.m2 * p.lc2 * p.g * sin_by_cos(s.theta1 + s.theta2)
    cdef real phi1 = (
        -p.m2 * p.l1 * p.lc2 * pow2(s.dtheta2) * sin2
        - 2.0 * p.m2 * p.l1 * p.lc2 * s.dtheta2 * s.dtheta1 * sin2
        + (p.m1 * p.lc1 + p.m2 * p.l1) * p.g * sin_by_cos(s.theta1)
        + phi2
    )
    cdef real centrifugal = where(p.nips == 1.0, 0.0, p.m2 * p.l1 * p.lc2) * pow2(s.dtheta1) * sin2
    cdef real elbow_inertia = p.m2 * pow2(p.lc2) + p.inertia - pow2(d2) / d1
    cdef real ddtheta2 = (torque + d2 / d1 * phi1 - centrifugal - phi2) / elbow_inertia
    cdef real ddtheta1 = -(d2 * ddtheta2 + phi1) / d1
    return State(s.dtheta1, s.dtheta2, ddtheta1, ddtheta2)


cdef inline State moved(State s, real time, State rate) noexcept nogil:
    return State(
        s.theta1 + time * rate.theta1, s.theta2 + time * rate.theta2,
        s.dtheta1 + time * rate.dtheta1, s.dtheta2 + time * rate.dtheta2,
    )


cdef inline Outcome step(State& s, Action a, Params& p, Random& random, flag fresh) noexcept nogil:
    cdef real torque = (a.choice - 1.0) * p.max_torque
    if any_lane(p.torque_noise_max > 0.0):
        torque = torque + random.uniform(-p.torque_noise_max, p.torque_noise_max)

    # One step of fourth-order Runge-Kutta.
    cdef State k1 = derivative(s, torque, p)
    cdef State k2 = derivative(moved(s, p.dt / 2.0, k1), torque, p)
    cdef State k3 = derivative(moved(s, p.dt / 2.0, k2), torque, p)
    cdef State k4 = derivative(moved(s, p.dt, k3), torque, p)
    cdef State end = moved(s, p.dt / 6.0, moved(moved(moved(k1, real(2.0), k2), real(2.0), k3), real(1.0), k4))

    s.theta1 = wrap_by_turns(end.theta1)
    s.theta2 = wrap_by_turns(end.theta2)
    s.dtheta1 = clip(end.dtheta1, -p.max_vel1, p.max_vel1)
    s.dtheta2 = clip(end.dtheta2, -p.max_vel2, p.max_vel2)
    cdef flag reached = -cos(s.theta1) - cos(s.theta2 + s.theta1) > 1.0
    return Outcome(where(reached, 0.0, -1.0), reached)


cdef inline Observation observe(State s, Params p) noexcept nogil:
    cdef real sin1, cos1, sin2, cos2
    sincos(s.theta1, sin1, cos1)
    sincos(s.theta2, sin2, cos2)
    return Observation(cos1, sin1, cos2, sin2, s.dtheta1, s.dtheta2)


cdef inline void draw(State s, Params p, Scene& scene) noexcept nogil:
    cdef real scale = 0.93 / (p.l1 + p.l2 + 0.1)  # any lengths fit the view
    cdef real upper = p.l1 * scale
    cdef real lower = p.l2 * scale
    cdef real angle = s.theta1 + s.theta2
    cdef real x = upper * sin(s.theta1)
    cdef real y = -upper * cos(s.theta1)
    scene.add(CAPSULE, 0.0, 0.5 * (upper + lower), 0.0, 1.9, 0.025, GREEN)
    scene.add(CAPSULE, 0.5 * x, 0.5 * y, s.theta1, 0.11, upper + 0.11, BLUE)
    scene.add(CAPSULE, x + 0.5 * lower * sin(angle), y - 0.5 * lower * cos(angle), angle, 0.11, lower + 0.11, ORANGE)
    scene.add(ELLIPSE, 0.0, 0.0, 0.0, 0.15, 0.15, INK)
    scene.add(ELLIPSE, 0.0, 0.0, 0.0, 0.055, 0.055, WHITE)
    scene.add(ELLIPSE, x, y, 0.0, 0.055, 0.055, WHITE)


include "task_footer.pxi"
