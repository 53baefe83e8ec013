# What the two mountain cars share: a valley of height sin(3 * position), their start, and their picture.

cdef struct State:
    real position, velocity

ctypedef State Observation

cdef struct Options:
    real low, high


def valley_definition(goal_position, actions, *own_parameters):
    return Definition(
        state=("position", "velocity"),
        parameters=(
            Parameter("min_position", -1.2, -1e2, -0.6, "", "the left wall"),
            Parameter("max_position", 0.6, -0.4, 1e2, "", "the right wall"),
            Parameter("max_speed", 0.07, 1e-6, 1e2, "1/step", "speed limit"),
            Parameter("goal_position", goal_position, -1e2, 1e2, "", "where the flag stands"),
            Parameter("goal_velocity", 0.0, -1e2, 1e2, "1/step", "least velocity at the flag"),
            Parameter("gravity", 0.0025, -1, 1, "1/step^2", "pull down the steepest slope"),
            *own_parameters,
        ),
        options=(Option("low", -0.6), Option("high", -0.4, at_least="low")),
        observation_bounds=lambda p: [(p.min_position, p.max_position), (-p.max_speed, p.max_speed)],
        actions=actions,
        frame_size=(400, 600),
        fps=30,
    )


cdef inline State reset(Params p, Options start, Random& random) noexcept nogil:
    return State(random.uniform(start.low, start.high), real(0.0))


cdef inline Observation observe(State s, Params p) noexcept nogil:
    return s


cdef inline void draw(State s, Params p, Scene& scene) noexcept nogil:
    cdef real scale = 1.7 / maximum(p.max_position - p.min_position, 1.2)  # any closer, the hills leave the view
    cdef real origin = -0.5 * (p.max_position + p.min_position) * scale
    cdef real rise = 0.4 * scale
    scene.add(WAVE, origin, -0.18, 0.0, 2.0 * PI / 3.0 * scale, 2.0 * rise, GREEN)
    scene.add(WAVE, origin, -0.22, 0.0, 2.0 * PI / 3.0 * scale, 2.0 * rise, MEADOW)

    cdef real x = origin + p.goal_position * scale
    cdef real y = -0.18 + rise * sin(3.0 * p.goal_position)
    scene.add(TRIANGLE, x + 0.1, y + 0.29, -PI / 2.0, 0.16, 0.2, ORANGE)
    scene.add(CAPSULE, x, y + 0.18, 0.0, 0.03, 0.4, INK)

    # The slope is at most 1.2, where this rational function is within 0.003 of its arctangent.
    cdef real slope = 1.2 * cos(3.0 * s.position)
    cdef real tilt = slope * (15.0 + 4.0 * square(slope)) / (15.0 + 9.0 * square(slope))
    cdef real c = cos(tilt)
    cdef real n = sin(tilt)
    x = origin + s.position * scale
    y = -0.18 + rise * sin(3.0 * s.position)
    scene.add(CAPSULE, x - 0.17 * n - 0.015 * c, y + 0.17 * c - 0.015 * n, tilt, 0.18, 0.13, BLUE)
    scene.add(CAPSULE, x - 0.115 * n, y + 0.115 * c, tilt, 0.32, 0.11, BLUE)
    scene.add(ELLIPSE, x - 0.05 * n - 0.085 * c, y + 0.05 * c - 0.085 * n, 0.0, 0.095, 0.095, INK)
    scene.add(ELLIPSE, x - 0.05 * n + 0.085 * c, y + 0.05 * c + 0.085 * n, 0.0, 0.095, 0.095, INK)
