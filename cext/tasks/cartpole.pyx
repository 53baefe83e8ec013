"""A pole balanced on a cart (Barto, Sutton and Anderson, 1983), with the equations of Gymnasium's CartPole."""

include "task_header.pxi"

cdef struct State:
    real x, x_dot, theta, theta_dot

ctypedef State Observation

cdef struct Action:
    real push_right

cdef struct Options:
    real low, high

cdef struct Params:
    real gravity, masscart, masspole, length, force_mag, tau, theta_threshold_radians, x_threshold
    real semi_implicit, sutton_barto_reward, fall_reward


def observation_bounds(p):
    # Twice each threshold, to hold the step that crosses it; a small threshold needs more room than that.
    x = p.x_threshold + max(p.x_threshold, 0.5)
    theta = p.theta_threshold_radians + max(p.theta_threshold_radians, 0.2)
    return [(-x, x), (-float("inf"), float("inf")), (-theta, theta), (-float("inf"), float("inf"))]


DEFINITION = Definition(
    state=("x", "x_dot", "theta", "theta_dot"),
    parameters=(
        Parameter("gravity", 9.8, -1e3, 1e3, "m/s^2", "downward acceleration"),
        Parameter("masscart", 1.0, 1e-4, 1e4, "kg", "mass of the cart"),
        Parameter("masspole", 0.1, 1e-4, 1e4, "kg", "mass of the pole"),
        Parameter("length", 0.5, 1e-3, 1e3, "m", "half the length of the pole"),
        Parameter("force_mag", 10.0, 0, 1e4, "N", "force of a push"),
        Parameter("tau", 0.02, 1e-6, 1, "s", "time step"),
        Parameter("theta_threshold_radians", 12 * 2 * PI / 360, 1e-4, 1e6, "rad", "tilt that ends the episode"),
        Parameter("x_threshold", 2.4, 1e-4, 1e6, "m", "distance that ends the episode"),
        Choice("kinematics_integrator", ("euler", "semi-implicit"), "semi-implicit moves by the new velocities"),
        Choice("sutton_barto_reward", (False, True), "reward 0 a step and -1 for the fall, not 1 for both"),
        Parameter("fall_reward", lambda p: 1.0 - 2.0 * p.sutton_barto_reward, -1e9, 1e9, "",
                  "reward of the step that terminates; None follows sutton_barto_reward"),
    ),
    derived={"total_mass": lambda p: p.masspole + p.masscart, "polemass_length": lambda p: p.masspole * p.length},
    options=(Option("low", -0.05), Option("high", 0.05, at_least="low")),
    observation_bounds=observation_bounds,
    actions=2,
    frame_size=(400, 600),
    fps=50,
)


cdef inline State reset(Params p, Options start, Random& random) noexcept nogil:
    cdef State s
    s.x = random.uniform(start.low, start.high)
    s.x_dot = random.uniform(start.low, start.high)
    s.theta = random.uniform(start.low, start.high)
    s.theta_dot = random.uniform(start.low, start.high)
    return s


cdef inline Outcome step(State& s, Action a, Params& p, Random& random, flag fresh) noexcept nogil:
    cdef real sine, cosine
    sincos_of_small(s.theta, sine, cosine)
    cdef divisor total_mass = as_divisor(p.masspole + p.masscart)
    cdef real polemass_length = p.masspole * p.length
    cdef real force = where(a.push_right == 1.0, p.force_mag, -p.force_mag)

    cdef real thrust = (force + polemass_length * square(s.theta_dot) * sine) / total_mass
    cdef real inertia = p.length * (4.0 / 3.0 - p.masspole * square(cosine) / total_mass)
    cdef real theta_acc = (p.gravity * sine - cosine * thrust) / inertia
    cdef real x_acc = thrust - polemass_length * theta_acc * cosine / total_mass

    cdef real x_dot = s.x_dot + p.tau * x_acc
    cdef real theta_dot = s.theta_dot + p.tau * theta_acc
    if any_lane(p.semi_implicit == 1.0):
        s.x_dot = where(p.semi_implicit == 1.0, x_dot, s.x_dot)
        s.theta_dot = where(p.semi_implicit == 1.0, theta_dot, s.theta_dot)
    s.x = s.x + p.tau * s.x_dot
    s.theta = s.theta + p.tau * s.theta_dot
    s.x_dot = x_dot
    s.theta_dot = theta_dot

    cdef flag fell = (absolute(s.x) > p.x_threshold) | (absolute(s.theta) > p.theta_threshold_radians)
    return Outcome(where(fell, p.fall_reward, 1.0 - p.sutton_barto_reward), fell)


cdef inline Observation observe(State s, Params p) noexcept nogil:
    return s


cdef inline void draw(State s, Params p, Scene& scene) noexcept nogil:
    cdef real sine, cosine
    sincos(s.theta, sine, cosine)
    cdef real x = 0.8 * s.x / p.x_threshold
    cdef real half_pole = 0.68 * p.length / (p.length + 0.35)  # any length fits the view
    scene.add(RECTANGLE, 0.0, -0.62, 0.0, 2.0, 0.03, GREY)
    scene.add(RECTANGLE, -0.985, -0.55, 0.0, 0.03, 0.17, GREY)
    scene.add(RECTANGLE, 0.985, -0.55, 0.0, 0.03, 0.17, GREY)
    scene.add(RECTANGLE, x, -0.48, 0.0, 0.34, 0.15, BLUE)
    scene.add(ELLIPSE, x - 0.1, -0.56, 0.0, 0.09, 0.09, INK)
    scene.add(ELLIPSE, x + 0.1, -0.56, 0.0, 0.09, 0.09, INK)
    scene.add(CAPSULE, x + half_pole * sine, -0.43 + half_pole * cosine, -s.theta, 0.07, 2.0 * half_pole + 0.07, ORANGE)
    scene.add(ELLIPSE, x, -0.43, 0.0, 0.04, 0.04, WHITE)


include "task_footer.pxi"
