"""The specifications of Gymnasium's classic-control tasks. Their physics is in cext/tasks/classic/."""

from collections.abc import Sequence
from math import inf, pi
from types import SimpleNamespace

from widestep._base.compiled import Description
from widestep._base.parameters import Choice, Parameter
from widestep._tasks.definition import Attribute, Bounds, Definition, Option
from widestep._tasks.gymnasium_attributes import COMPILED, DRAWING, FOLLOWS, absent, constants, pygame_window, read_only
from widestep._tasks.specification import Family, Specification, Variant, tuned

CLASSIC = Family("classic", quick=True)

_OBSERVE = Attribute(COMPILED, is_live=True)


def _cartpole(compiled: Description) -> Definition:
    def observation_bounds(p: SimpleNamespace) -> Sequence[tuple[float, float]]:
        # Twice each threshold holds the step that crosses it, unless the threshold is small.
        x = p.x_threshold + max(p.x_threshold, 0.5)
        theta = p.theta_threshold_radians + max(p.theta_threshold_radians, 0.2)
        return [(-x, x), (-inf, inf), (-theta, theta), (-inf, inf)]

    return Definition(
        state=tuple(compiled["state"]),
        parameters=(
            Parameter("gravity", 9.8, -1e3, 1e3, "m/s^2", "downward acceleration"),
            Parameter("masscart", 1.0, 1e-4, 1e4, "kg", "mass of the cart"),
            Parameter("masspole", 0.1, 1e-4, 1e4, "kg", "mass of the pole"),
            Parameter("length", 0.5, 1e-3, 1e3, "m", "half the length of the pole"),
            Parameter("force_mag", 10.0, 0, 1e4, "N", "force of a push"),
            Parameter("tau", 0.02, 1e-6, 1, "s", "time step"),
            Parameter("theta_threshold_radians", 12 * 2 * pi / 360, 1e-4, 1e6, "rad", "tilt that ends the episode"),
            Parameter("x_threshold", 2.4, 1e-4, 1e6, "m", "distance that ends the episode"),
            Choice(
                "kinematics_integrator",
                ("euler", "semi-implicit"),
                "semi-implicit moves the positions by the new velocities",
                symbol="semi_implicit",
            ),
            Choice("sutton_barto_reward", (False, True), "True pays 0 for a step and -1 for the fall, not 1 for both"),
            Parameter(
                "fall_reward",
                lambda p: 1.0 - 2.0 * p.sutton_barto_reward,
                -1e9,
                1e9,
                meaning="reward of the step that terminates; None follows sutton_barto_reward",
            ),
        ),
        derived={"total_mass": lambda p: p.masspole + p.masscart, "polemass_length": lambda p: p.masspole * p.length},
        options=(Option("low", -0.05), Option("high", 0.05, at_least="low")),
        observation_bounds=observation_bounds,
        actions=2,
        frame_size=(400, 600),
        fps=50,
        aliases={"_sutton_barto_reward": "sutton_barto_reward"},
        attributes=pygame_window(screen_width=600, screen_height=400)
        | constants("a step after the end of an episode pays the usual reward", {"steps_beyond_terminated": None}),
    )


CARTPOLE = Specification(
    "cartpole",
    CLASSIC,
    (Variant("CartPole-v0", 200, 195.0), Variant("CartPole-v1", 500, 475.0)),
    _cartpole,
    tuned("es", 500_000, width=32, num_envs=64, n_steps=64, n_epochs=6, learning_rate=3e-3, normalize=False),
)


def _pendulum(compiled: Description) -> Definition:
    def observation_bounds(p: SimpleNamespace) -> Sequence[tuple[float, float]]:
        speed = max(p.max_speed, 1.0)  # An episode starts at up to 1 rad/s, whatever the limit.
        return [(-1.0, 1.0), (-1.0, 1.0), (-speed, speed)]

    return Definition(
        state=tuple(compiled["state"]),
        parameters=(
            Parameter("g", 10.0, -1e3, 1e3, "m/s^2", "downward acceleration"),
            Parameter("m", 1.0, 1e-4, 1e4, "kg", "mass of the rod"),
            Parameter("l", 1.0, 1e-3, 1e3, "m", "length of the rod"),
            Parameter("dt", 0.05, 1e-6, 1, "s", "time step"),
            Parameter("max_speed", 8.0, 1e-3, 1e4, "rad/s", "speed limit"),
            Parameter("max_torque", 2.0, 0, 1e4, "N m", "torque limit"),
        ),
        options=(Option("x_init", pi, at_least=0.0), Option("y_init", 1.0, at_least=0.0)),
        observation_bounds=observation_bounds,
        actions=lambda p: [(-p.max_torque, p.max_torque)],
        frame_size=(500, 500),
        fps=30,
        attributes=pygame_window(screen_dim=500) | constants(DRAWING, {"last_u": None}) | {"_get_obs": _OBSERVE},
    )


PENDULUM = Specification(
    "pendulum",
    CLASSIC,
    (Variant("Pendulum-v1", 200, None, target=-200.0),),
    _pendulum,
    # All of its episodes begin together, so a rollout must be a whole episode to hold both swinging and balancing.
    tuned(
        "es", 1_000_000, width=32, num_envs=32, n_steps=200,
        activation="relu", n_epochs=5, learning_rate=3e-3, gamma=0.97, ent_coef=0.02, log_std_init=0.7,
    )
    .also("sac", 100_000, num_envs=16, learning_rate=3e-3, gamma=0.98)
    .also("td3", 100_000, num_envs=16, learning_rate=3e-3, gamma=0.98),
)  # fmt: skip


def _acrobot(compiled: Description) -> Definition:
    def observation_bounds(p: SimpleNamespace) -> Sequence[tuple[float, float]]:
        speeds = max(p.MAX_VEL_1, 0.1), max(p.MAX_VEL_2, 0.1)  # An episode starts at up to 0.1 rad/s in any case.
        return [(-1.0, 1.0)] * 4 + [(-speed, speed) for speed in speeds]

    return Definition(
        state=tuple(compiled["state"]),
        parameters=(
            Parameter("LINK_LENGTH_1", 1.0, 1e-3, 1e2, "m", "length of the upper link", "l1"),
            Parameter("LINK_LENGTH_2", 1.0, 1e-3, 1e2, "m", "length of the lower link, used only in drawing", "l2"),
            Parameter("LINK_MASS_1", 1.0, 1e-3, 1e3, "kg", "mass of the upper link", "m1"),
            Parameter("LINK_MASS_2", 1.0, 1e-3, 1e3, "kg", "mass of the lower link", "m2"),
            Parameter(
                "LINK_COM_POS_1", 0.5, 0, 1e2, "m", "from the shoulder to the upper link's centre of mass", "lc1"
            ),
            Parameter("LINK_COM_POS_2", 0.5, 0, 1e2, "m", "from the elbow to the lower link's centre of mass", "lc2"),
            Parameter("LINK_MOI", 1.0, 1e-3, 1e3, "kg m^2", "moment of inertia of each link", "inertia"),
            Parameter("MAX_VEL_1", 4 * pi, 1e-3, 1e3, "rad/s", "speed limit of the shoulder", "max_vel1"),
            Parameter("MAX_VEL_2", 9 * pi, 1e-3, 1e3, "rad/s", "speed limit of the elbow", "max_vel2"),
            Parameter("g", 9.8, -1e3, 1e3, "m/s^2", "downward acceleration"),
            Parameter("dt", 0.2, 1e-6, 1, "s", "time step"),
            Parameter("max_torque", 1.0, 0, 1e3, "N m", "torque of actions 0 and 2"),
            Parameter("torque_noise_max", 0.0, 0, 1e3, "N m", "largest uniform noise added to the torque"),
            Choice("book_or_nips", ("book", "nips"), "the NIPS paper's equations lack one of the book's terms", "nips"),
        ),
        derived={"AVAIL_TORQUE": lambda p: [-p.max_torque, 0.0, p.max_torque]},
        options=(Option("low", -0.1), Option("high", 0.1, at_least="low")),
        observation_bounds=observation_bounds,
        actions=3,
        frame_size=(500, 500),
        fps=15,
        attributes=pygame_window(SCREEN_DIM=500)
        | constants(DRAWING, {"action_arrow": None, "domain_fig": None})
        | constants(COMPILED, {"actions_num": 3})
        | absent(COMPILED, "_dsdt", "_terminal")
        | {"_get_ob": _OBSERVE},
    )


ACROBOT = Specification(
    "acrobot",
    CLASSIC,
    (Variant("Acrobot-v1", 500, -100.0),),
    _acrobot,
    tuned("es", 500_000, width=32, num_envs=128, n_steps=32, learning_rate=3e-3, gae_lambda=0.9),
)


def _valley(compiled: Description, goal_position: float, actions: int | Bounds, *own: Parameter) -> Definition:
    """Return the definition of either mountain car, given the parameters that only it has."""
    suffix = "" if isinstance(actions, int) else "_state"
    bounds = {
        f"low{suffix}": Attribute(FOLLOWS, lambda p: read_only([p.min_position, -p.max_speed], "float32")),
        f"high{suffix}": Attribute(FOLLOWS, lambda p: read_only([p.max_position, p.max_speed], "float32")),
    }
    return Definition(
        state=tuple(compiled["state"]),
        parameters=(
            Parameter("min_position", -1.2, -1e2, -0.6, "", "position of the left wall"),
            Parameter("max_position", 0.6, -0.4, 1e2, "", "position of the right wall"),
            Parameter("max_speed", 0.07, 1e-6, 1e2, "1/step", "speed limit"),
            Parameter("goal_position", goal_position, -1e2, 1e2, "", "position of the flag"),
            Parameter("goal_velocity", 0.0, -1e2, 1e2, "1/step", "minimum velocity at the flag"),
            Parameter("gravity", 0.0025, -1, 1, "1/step^2", "acceleration down the steepest slope"),
            *own,
        ),
        options=(Option("low", -0.6), Option("high", -0.4, at_least="low")),
        observation_bounds=lambda p: [(p.min_position, p.max_position), (-p.max_speed, p.max_speed)],
        actions=actions,
        frame_size=(400, 600),
        fps=30,
        attributes=pygame_window(screen_width=600, screen_height=400) | absent(COMPILED, "_height") | bounds,
    )


MOUNTAIN_CAR = Specification(
    "mountain_car",
    CLASSIC,
    (Variant("MountainCar-v0", 200, -110.0),),
    lambda compiled: _valley(compiled, 0.5, 3, Parameter("force", 0.001, 0, 1, "1/step^2", "acceleration of a push")),
    tuned("es", 2_000_000, width=32, num_envs=64, n_steps=32, learning_rate=3e-3, gae_lambda=0.98),
)

MOUNTAIN_CAR_CONTINUOUS = Specification(
    "mountain_car_continuous",
    CLASSIC,
    (Variant("MountainCarContinuous-v0", 999, 90.0),),
    lambda compiled: _valley(
        compiled,
        0.45,
        lambda p: [(p.min_action, p.max_action)],
        Parameter("power", 0.0015, 0, 1, "1/step^2", "acceleration at a throttle of 1"),
        Parameter("min_action", -1.0, -1e3, 0, "", "minimum throttle"),
        Parameter("max_action", 1.0, 0, 1e3, "", "maximum throttle"),
    ),
    tuned(
        "es", 1_000_000, width=32, num_envs=64, n_steps=32,
        learning_rate=3e-3, gamma=0.999, gae_lambda=0.98, log_std_init=1.0,
    ),
)  # fmt: skip

SPECIFICATIONS = (CARTPOLE, PENDULUM, ACROBOT, MOUNTAIN_CAR, MOUNTAIN_CAR_CONTINUOUS)
