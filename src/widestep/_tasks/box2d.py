"""The specifications of Gymnasium's LunarLander and BipedalWalker. Their physics is in cext/tasks/box2d/."""

from functools import partial
from math import pi

from widestep._base.compiled import Description
from widestep._base.inputs import boolean
from widestep._base.parameters import Choice, Parameter
from widestep._tasks.definition import Attribute, Definition, Keyword
from widestep._tasks.gymnasium_attributes import DRAWING, absent, pygame_window
from widestep._tasks.specification import Family, Specification, Variant, tuned

BOX2D = Family("box2d", quick=False, oracle="Box2D")

_NO_WORLD = "there is no Box2D world; read and move the bodies with a single env's `state`, or get_state and set_state"
_NOT_SHOWN = "the terrain and the wind's phase cannot be read"
_NO_FLAG = "an episode that ends badly has a last reward of -100"


def _state_of(*bodies: str) -> tuple[str, ...]:
    """Return the names of the visible state. A body's x and y are those of its centre of mass."""
    return tuple(f"{body}_{name}" for body in bodies for name in ("x", "y", "angle", "vx", "vy", "spin"))


def _attributes(drawn: tuple[str, ...], bodies: tuple[str, ...], hidden: tuple[str, ...]) -> dict[str, Attribute]:
    """Return Gymnasium's attributes that these tasks lack, each with the reason that its error gives."""
    return (
        pygame_window()
        | absent(DRAWING, "drawlist", *drawn)
        | absent(_NO_WORLD, "world", "legs", "prev_shaping", *bodies)
        | absent(_NOT_SHOWN, *hidden)
        | absent(_NO_FLAG, "game_over")
    )


def _lander(is_continuous_by_default: bool, compiled: Description, **chosen: bool) -> Definition:
    continuous = chosen.get("continuous", is_continuous_by_default)
    ends = 2.5, 2.5, 10.0, 10.0, 2 * pi, 10.0
    return Definition(
        state=_state_of("hull", "right_leg", "left_leg"),
        parameters=(
            Parameter("gravity", -10.0, -12, 0, "m/s^2", "upward acceleration"),
            Choice("enable_wind", (False, True), "whether wind and turbulence act in flight", "has_wind"),
            Parameter("wind_power", 15.0, 0, 1e3, "N", "largest force of the wind"),
            Parameter("turbulence_power", 1.5, 0, 1e3, "N m", "largest torque of the turbulence"),
            Parameter("main_engine_power", 13.0, 0, 1e3, "", "Gymnasium's constant MAIN_ENGINE_POWER"),
            Parameter("side_engine_power", 0.6, 0, 1e3, "", "Gymnasium's constant SIDE_ENGINE_POWER"),
        ),
        keywords=(Keyword("continuous", is_continuous_by_default, boolean, "whether the actions are two throttles"),),
        settings={"actions": 1 + continuous},
        derived={"continuous": lambda p: continuous},
        observation_bounds=lambda p: [*((-end, end) for end in ends), (0.0, 1.0), (0.0, 1.0)],
        actions=(lambda p: [(-1.0, 1.0)] * 2) if continuous else 4,
        frame_size=(400, 600),
        fps=50,
        attributes=_attributes(
            drawn=("particles", "sky_polys", "helipad_x1", "helipad_x2"),
            bodies=("lander", "prev_reward"),
            hidden=("moon", "wind_idx", "torque_idx", "helipad_y"),
        ),
    )


def _walker(is_hardcore_by_default: bool, compiled: Description, **chosen: bool) -> Definition:
    hardcore = chosen.get("hardcore", is_hardcore_by_default)
    angle, speed = (-pi, pi), (-5.0, 5.0)
    leg = [angle, speed, angle, speed, (0.0, 5.0)]
    return Definition(
        state=_state_of("hull", "first_thigh", "first_shin", "second_thigh", "second_shin"),
        parameters=(
            Parameter("gravity", -10.0, -100, 0, "m/s^2", "upward acceleration"),
            Parameter("motors_torque", 80.0, 0, 1e3, "N m", "torque of a motor at an action of 1"),
        ),
        keywords=(Keyword("hardcore", is_hardcore_by_default, boolean, "whether there are stumps, stairs and pits"),),
        settings={"actions": 4, "hardcore": hardcore},
        derived={"hardcore": lambda p: hardcore},
        observation_bounds=lambda p: [angle, speed, speed, speed, *leg, *leg, *[(-1.0, 1.0)] * 10],
        actions=lambda p: [(-1.0, 1.0)] * 4,
        frame_size=(400, 600),
        fps=50,
        attributes=_attributes(
            drawn=("cloud_poly", "terrain_poly", "lidar_render", "scroll"),
            bodies=("hull", "joints", "lidar"),
            hidden=("terrain", "terrain_x", "terrain_y", "fd_edge", "fd_polygon"),
        ),
    )


# fmt: off
_LANDER_TRAINING = tuned(
    "ppo", 4_000_000, width=32, num_envs=128, n_steps=64,
    batch_size=512, n_epochs=4, learning_rate=4e-3, gamma=0.999, gae_lambda=0.98, ent_coef=0.01,
)
_WALKER_TRAINING = tuned(
    "ppo", 6_000_000, width=48, num_envs=256, n_steps=32, batch_size=512, n_epochs=4, learning_rate=2e-3, gamma=0.98,
)
_HARDCORE_TRAINING = tuned(
    "ppo", 20_000_000, width=64, num_envs=256, n_steps=32, batch_size=512, n_epochs=4, learning_rate=1e-3,
)
# fmt: on

SPECIFICATIONS = (
    Specification(
        "lunar_lander", BOX2D, (Variant("LunarLander-v3", 1000, 200.0),), partial(_lander, False), _LANDER_TRAINING
    ),
    Specification(
        "lunar_lander",
        BOX2D,
        (Variant("LunarLanderContinuous-v3", 1000, 200.0),),
        partial(_lander, True),
        _LANDER_TRAINING,
    ),
    Specification(
        "bipedal_walker", BOX2D, (Variant("BipedalWalker-v3", 1600, 300.0),), partial(_walker, False), _WALKER_TRAINING
    ),
    Specification(
        "bipedal_walker",
        BOX2D,
        (Variant("BipedalWalkerHardcore-v3", 2000, 300.0),),
        partial(_walker, True),
        _HARDCORE_TRAINING,
    ),
)
