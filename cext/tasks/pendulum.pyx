"""A pendulum to swing up with too weak a motor, with the equations of Gymnasium's Pendulum."""

include "task_header.pxi"

cdef struct State:
    real theta, theta_dot  # theta is 0 when upright

cdef struct Observation:
    real cosine, sine, theta_dot

cdef struct Action:
    real torque

cdef struct Options:
    real x_init, y_init

cdef struct Params:
    real g, m, length, dt, max_speed, max_torque


def observation_bounds(p):
    speed = max(p.max_speed, 1.0)  # an episode starts at up to 1 rad/s, whatever the limit
    return [(-1.0, 1.0), (-1.0, 1.0), (-speed, speed)]


DEFINITION = Definition(
    state=("theta", "theta_dot"),
    parameters=(
        Parameter("g", 10.0, -1e3, 1e3, "m/s^2", "downward acceleration"),
        Parameter("m", 1.0, 1e-4, 1e4, "kg", "mass of the rod"),
        Parameter("l", 1.0, 1e-3, 1e3, "m", "length of the rod"),
        Parameter("dt", 0.05, 1e-6, 1, "s", "time step"),
        Parameter("max_speed", 8.0, 1e-3, 1e4, "rad/s", "speed limit"),
        Parameter("max_torque", 2.0, 0, 1e4, "N m", "torque limit"),
    ),
    options=(Option("x_init", PI, at_least=0.0), Option("y_init", 1.0, at_least=0.0)),
    observation_bounds=observation_bounds,
    actions=lambda p: [(-p.max_torque, p.max_torque)],
    frame_size=(500, 500),
    fps=30,
)


cdef inline State reset(Params p, Options start, Random& random) noexcept nogil:
    cdef State s
    s.theta = random.uniform(-start.x_init, start.x_init)
    s.theta_dot = random.uniform(-start.y_init, start.y_init)
    return s


cdef inline Outcome step(State& s, Action a, Params& p, Random& random, flag fresh) noexcept nogil:
    # The action is a float32, and NumPy keeps what is computed from it alone in float32.
    cdef real torque = clip(a.torque, round32(-p.max_torque), round32(p.max_torque))
    cdef real torque_cost = round32(round32(real(0.001)) * pow2_32(torque))
    cdef real cost = pow2(wrap_by_modulo(s.theta)) + 0.1 * pow2(s.theta_dot) + torque_cost

    cdef real from_gravity = 3.0 * p.g / (2.0 * p.length) * sin(s.theta)
    cdef real from_torque = round32(round32(3.0 / (p.m * pow2(p.length))) * torque)
    s.theta_dot = clip(s.theta_dot + (from_gravity + from_torque) * p.dt, -p.max_speed, p.max_speed)
    s.theta = wrap_for_precision(s.theta + s.theta_dot * p.dt)
    return Outcome(-cost, never())


cdef inline Observation observe(State s, Params p) noexcept nogil:
    cdef real sine, cosine
    sincos(s.theta, sine, cosine)
    return Observation(cosine, sine, s.theta_dot)


cdef inline void draw(State s, Params p, Scene& scene) noexcept nogil:
    cdef real sine, cosine
    sincos(s.theta, sine, cosine)
    cdef real rod = 1.1 * p.length / (p.length + 0.6)  # any length fits the view
    cdef real bob = 0.4 * sqrt(p.m) / (sqrt(p.m) + 0.7)
    scene.add(TRIANGLE, 0.0, rod + 0.2, PI, 0.16, 0.12, GREEN)
    scene.add(CAPSULE, -0.5 * rod * sine, 0.5 * rod * cosine, s.theta, 0.11, rod + 0.11, ORANGE)
    scene.add(ELLIPSE, -rod * sine, rod * cosine, 0.0, bob, bob, BLUE)
    scene.add(ELLIPSE, 0.0, 0.0, 0.0, 0.16, 0.16, INK)
    scene.add(ELLIPSE, 0.0, 0.0, 0.0, 0.06, 0.06, WHITE)


include "task_footer.pxi"
