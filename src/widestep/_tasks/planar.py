"""The specifications of the MuJoCo tasks that move in a plane. Their models and physics are in cext/tasks/planar/."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from widestep._base.inputs import boolean, real_array, whole_number
from widestep._tasks.compiled import Description
from widestep._tasks.definition import Attribute, Choice, Definition, Keyword, Parameter
from widestep._tasks.gymnasium_attributes import COMPILED, DRAWING, FOLLOWS, absent, constants, read_only
from widestep._tasks.params import require_no_string
from widestep._tasks.specification import Family, Specification, Variant, tuned

PLANAR = Family("planar", quick=False, oracle="mujoco")
MAX_FRAME_SKIP = 1000

_EXCLUDE = "exclude_current_positions_from_observation"
_NUMBERS = {  # These keywords of Gymnasium's are parameters here. Each has its low, high, unit and meaning.
    "forward_reward_weight": (-1e6, 1e6, "", "reward for each m/s of forward speed"),
    "ctrl_cost_weight": (-1e6, 1e6, "", "cost of the sum of the actions' squares"),
    "healthy_reward": (-1e6, 1e6, "", "reward for a step that ends healthy"),
    "reward_dist_weight": (-1e6, 1e6, "", "cost of each metre from the fingertip to the target"),
    "reward_control_weight": (-1e6, 1e6, "", "cost of the sum of the actions' squares"),
    "reset_noise_scale": (0, 10, "", "size of the noise in the start state"),
}
_RANGES = {
    "healthy_state_range": "bounds on every angle and every velocity",
    "healthy_z_range": "bounds on the torso's height",
    "healthy_angle_range": "bounds on the torso's angle",
}
_CAMERA = ("default_camera_config", "camera_id", "camera_name", "width", "height", "max_geom", "visual_options")
_REFUSED = {
    "xml_file": "its model is compiled in, and parameters such as gravity and the masses change it",
    **dict.fromkeys(_CAMERA, "it is drawn without MuJoCo's camera, and envs.render_batch gives frames of any size"),
}
_SET_STATE = "to change the state, call set_state"


@dataclass(frozen=True)
class _Defaults:
    """The defaults of one of Gymnasium's planar tasks. Calling this returns the task's definition.

    Attributes:
        frame_skip: The physics steps in one step of the env.
        numbers: The defaults of its parameters from `_NUMBERS`.
        choices: Its parameters that are choices.
        ranges: The defaults of its keywords from `_RANGES`.
        unobserved: The number of positions that Gymnasium leaves out of an observation, unless told not to.
        start_info: The entries of `info` that a reset reports.
        qpos0: The joints whose positions in the model are not zero.
        has_structure: Whether Gymnasium's env has an `observation_structure`.
    """

    frame_skip: int
    numbers: Mapping[str, float]
    choices: Sequence[Choice] = ()
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    unobserved: int = 0
    start_info: tuple[str, ...] = ()
    qpos0: Mapping[str, float] = field(default_factory=dict)
    has_structure: bool = True

    def __call__(self, compiled: Description, **chosen: Any) -> Definition:
        keywords, world, sizes = self._keywords(), compiled["world"], compiled["sizes"]
        values: dict[str, Any] = {entry.name: entry.default for entry in keywords} | chosen
        settings = {"frame_skip": values["frame_skip"], "unobserved": self.unobserved if values.get(_EXCLUDE) else 0}
        for name in self.ranges:
            settings[name.replace("_range", "_low")], settings[name.replace("_range", "_high")] = values[name]
        dt, control = world["timestep"] * values["frame_skip"], world["max_control"]
        rest_state = tuple(self.qpos0.get(name, 0.0) for name in compiled["state"])
        private = [*self.numbers, *(choice.name for choice in self.choices), *values.keys() - {"frame_skip"}]
        return Definition(
            state=tuple(compiled["state"]),
            parameters=self._parameters(compiled),
            derived={name: partial(_constant, value) for name, value in {"dt": dt, **values}.items()},
            observation_bounds=lambda p: [(-math.inf, math.inf)] * int(sizes["observation"] - settings["unobserved"]),
            actions=lambda p: [(-control, control)] * int(sizes["action"]),
            frame_size=(480, 480),
            fps=max(round(1 / dt), 1),
            start_info=self.start_info,
            step_info=tuple(name for name in compiled["info"] if name not in self.start_info),
            keywords=keywords,
            settings=settings,
            refused=_REFUSED,
            aliases={f"_{name}": name for name in private},
            attributes=self._attributes(compiled, rest_state, settings["unobserved"]),
            rest_state=rest_state,
        )

    def _attributes(self, compiled: Description, rest_state: Sequence[float], skipped: int) -> dict[str, Attribute]:
        qpos, qvel = np.split(read_only(rest_state), 2)
        live = {"data": _SET_STATE, "model": _REFUSED["xml_file"]}
        live |= dict.fromkeys(("set_state", "state_vector", "_get_obs"), COMPILED)
        if "ctrl_cost_weight" in self.numbers:
            live["control_cost"] = "set the parameter ctrl_cost_weight"
        if self.ranges:
            live["is_healthy"] = "give the healthy ranges as keywords when you make the envs"
        if "target_x" in compiled["state"]:
            live["goal"] = _SET_STATE
        attributes = {
            **{name: Attribute(advice, is_live=True) for name, advice in live.items()},
            **constants("to start elsewhere, call set_state after the reset", {"init_qpos": qpos, "init_qvel": qvel}),
            **constants(DRAWING, {"width": 480, "height": 480, "camera_id": None, "camera_name": None}),
            **absent(DRAWING, "mujoco_renderer"),
            **absent(_REFUSED["xml_file"], "fullpath"),
            **absent(COMPILED, "do_simulation", "reset_model", "_get_rew", "_get_reset_info"),
            **absent("only the joints' positions and velocities are kept, in data.qpos and data.qvel", "get_body_com"),
        }
        if self.has_structure:
            structure = {"skipped_qpos": skipped} if self.unobserved else {}
            structure |= {"qpos": len(qpos) - skipped, "qvel": len(qvel)}
            attributes["observation_structure"] = Attribute(FOLLOWS, lambda p: dict(structure))
        return attributes

    def _parameters(self, compiled: Description) -> tuple[Parameter | Choice, ...]:
        no_effect = ", which has no effect here"
        gravity = "downward acceleration" + (no_effect if compiled["world"]["seen_from_above"] else "")
        friction = "factor on the floor's friction" + ("" if compiled["world"]["has_floor"] else no_effect)
        return (
            Parameter("gravity", 9.81, -100, 100, "m/s^2", gravity),
            *(
                Parameter(f"{body}_mass", mass, 1e-4, 1e3, "kg", f"mass of the body {body}")
                for body, mass in compiled["masses"].items()
            ),
            Parameter("friction_scale", 1.0, 0.01, 10, "", friction),
            Parameter("damping_scale", 1.0, 0, 100, "", "factor on the joints' damping"),
            Parameter("gear_scale", 1.0, 0, 100, "", "factor on the motors' strength"),
            *(Parameter(name, default, *_NUMBERS[name]) for name, default in self.numbers.items()),
            *self.choices,
        )

    def _keywords(self) -> tuple[Keyword, ...]:
        check_frame_skip = partial(whole_number, low=1, high=MAX_FRAME_SKIP)
        keywords = [Keyword("frame_skip", self.frame_skip, check_frame_skip, "physics steps in one env step")]
        keywords += [Keyword(name, default, _interval, _RANGES[name]) for name, default in self.ranges.items()]
        if self.unobserved:
            keywords.append(Keyword(_EXCLUDE, True, boolean, "whether observations leave out the distance travelled"))
        return tuple(keywords)


def _constant(value: object, parameters: object) -> object:
    return value


def _interval(given: ArrayLike, name: str) -> tuple[float, float]:
    require_no_string(given, name, "a pair of numbers (low, high)")
    ends = real_array(given, name).astype(np.float64)
    if ends.shape != (2,) or not ends[0] <= ends[1]:
        raise ValueError(f"{name} is {given!r}, but must be a pair (low, high) with low <= high")
    return float(ends[0]), float(ends[1])


def _upright(**ranges: tuple[float, float]) -> _Defaults:
    """Return the defaults of Hopper or Walker2d, which differ only in their healthy ranges."""
    meaning = "whether leaving a healthy range ends an episode"
    return _Defaults(
        frame_skip=4,
        numbers={
            "forward_reward_weight": 1.0,
            "ctrl_cost_weight": 1e-3,
            "healthy_reward": 1.0,
            "reset_noise_scale": 5e-3,
        },
        choices=[Choice("terminate_when_unhealthy", (True, False), meaning, symbol="survives_unhealthy")],
        ranges=ranges,
        unobserved=1,
        start_info=("x_position", "z_distance_from_origin"),
        qpos0={"rootz": 1.25},
    )


# fmt: off
SPECIFICATIONS = (
    Specification(
        "inverted_pendulum",
        PLANAR,
        (Variant("InvertedPendulum-v5", 1000, 950.0),),
        _Defaults(frame_skip=2, numbers={"reset_noise_scale": 0.01}),
        tuned(
            "ppo", 500_000, width=32, num_envs=128, n_steps=32,
            learning_rate=3e-3, gamma=0.98, gae_lambda=0.9, log_std_init=-0.5,
        ),
    ),
    Specification(
        "inverted_double_pendulum",
        PLANAR,
        (Variant("InvertedDoublePendulum-v5", 1000, 9100.0),),
        _Defaults(frame_skip=5, numbers={"healthy_reward": 10.0, "reset_noise_scale": 0.1}, has_structure=False),
        tuned("ppo", 2_000_000, width=32, num_envs=64, n_steps=64, ent_coef=0.005, log_std_init=-0.5),
    ),
    Specification(
        "reacher",
        PLANAR,
        (Variant("Reacher-v5", 50, -3.75, target=-5.0),),
        _Defaults(
            frame_skip=2,
            numbers={"reward_dist_weight": 1.0, "reward_control_weight": 1.0},
            qpos0={"target_x": 0.1, "target_y": -0.1},
            has_structure=False,
        ),
        tuned(
            "ppo", 3_000_000, width=32, num_envs=64, n_steps=50,
            activation="relu", learning_rate=3e-3, gamma=0.9, gae_lambda=0.9, log_std_init=-1.5,
        ),
    ),
    Specification(
        "swimmer",
        PLANAR,
        (Variant("Swimmer-v5", 1000, 360.0, target=300.0),),
        _Defaults(
            frame_skip=4,
            numbers={"forward_reward_weight": 1.0, "ctrl_cost_weight": 1e-4, "reset_noise_scale": 0.1},
            unobserved=2,
            start_info=("x_position", "y_position", "distance_from_origin"),
        ),
        # A good stroke pays off only much later, so it needs a discount very near 1.
        tuned(
            "ppo", 4_000_000, width=32, num_envs=32, n_steps=250,
            batch_size=512, n_epochs=3, learning_rate=3e-3, gamma=0.9995, gae_lambda=0.995,
        ),
    ),
    Specification(
        "hopper",
        PLANAR,
        (Variant("Hopper-v5", 1000, 3800.0, target=2500.0),),
        _upright(healthy_state_range=(-100.0, 100.0), healthy_z_range=(0.7, math.inf), healthy_angle_range=(-0.2, 0.2)),
        tuned(
            "ppo", 6_000_000, width=32, num_envs=64, n_steps=64,
            batch_size=512, n_epochs=3, learning_rate=1.5e-3, log_std_init=-0.3,
        ),
    ),
    Specification(
        "walker2d",
        PLANAR,
        (Variant("Walker2d-v5", 1000, None, target=4000.0),),
        _upright(healthy_z_range=(0.8, 2.0), healthy_angle_range=(-1.0, 1.0)),
        tuned(
            "ppo", 8_000_000, width=48, num_envs=64, n_steps=64,
            batch_size=512, n_epochs=3, learning_rate=1.2e-3, log_std_init=-0.7,
        ),
    ),
    Specification(
        "half_cheetah",
        PLANAR,
        (Variant("HalfCheetah-v5", 1000, 4800.0),),
        _Defaults(
            frame_skip=5,
            numbers={"forward_reward_weight": 1.0, "ctrl_cost_weight": 0.1, "reset_noise_scale": 0.1},
            unobserved=1,
            start_info=("x_position",),
        ),
        tuned(
            "ppo", 5_000_000, width=48, num_envs=128, n_steps=32,
            batch_size=512, n_epochs=3, learning_rate=1.5e-3, gamma=0.98, gae_lambda=0.9, log_std_init=-1.2,
        ),
    ),
)
# fmt: on
