"""The specifications of the MuJoCo tasks that move in a plane. Their models and physics are in cext/tasks/planar/."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from widestep._base.compiled import Description
from widestep._base.parameters import Choice, Parameter
from widestep._physics.model import scale_parameter
from widestep._tasks import mujoco_env
from widestep._tasks.definition import Attribute, Definition, Keyword
from widestep._tasks.mujoco_env import EXCLUDE_POSITIONS, TERMINATE_WHEN_UNHEALTHY
from widestep._tasks.specification import Family, Specification, Variant, tuned

PLANAR = Family("planar", quick=False, oracle="mujoco")

_CHANGE_MODEL = "its model is compiled in, and parameters such as gravity and the masses change it"


@dataclass(frozen=True)
class _Defaults:
    """The defaults of one of Gymnasium's planar tasks. Calling this returns the task's definition.

    Attributes:
        frame_skip: The physics steps in one step of the env.
        numbers: The defaults of the parameters that weigh its reward, or size its noise.
        choices: Its parameters that are choices.
        ranges: The defaults of its keywords that are ranges.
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
        skipped = self.unobserved if values.get(EXCLUDE_POSITIONS.name) else 0
        settings = {"frame_skip": values["frame_skip"], "unobserved": skipped}
        dt, control = world["timestep"] * values["frame_skip"], world["max_control"]
        rest_state = tuple(self.qpos0.get(name, 0.0) for name in compiled["state"])
        names = [*self.numbers, *(choice.name for choice in self.choices), *values]
        return Definition(
            state=tuple(compiled["state"]),
            parameters=self._parameters(compiled),
            derived=mujoco_env.fixed_values({"dt": dt, **values}),
            observation_bounds=lambda p: [(-math.inf, math.inf)] * int(sizes["observation"] - skipped),
            actions=lambda p: [(-control, control)] * int(sizes["action"]),
            frame_size=mujoco_env.FRAME_SIZE,
            fps=max(round(1 / dt), 1),
            start_info=self.start_info,
            step_info=tuple(name for name in compiled["info"] if name not in self.start_info),
            keywords=keywords,
            settings=settings | mujoco_env.range_settings({name: values[name] for name in self.ranges}),
            refused={"xml_file": _CHANGE_MODEL, **mujoco_env.CAMERA_REFUSALS},
            aliases={f"_{name}": name for name in names if name != "frame_skip"},
            attributes=self._attributes(compiled, names, rest_state, skipped),
            rest_state=rest_state,
        )

    def _attributes(
        self, compiled: Description, names: Sequence[str], rest_state: Sequence[float], skipped: int
    ) -> dict[str, Attribute]:
        joints = len(rest_state) // 2
        structure = ({"skipped_qpos": skipped} if self.unobserved else {}) | {"qpos": joints - skipped, "qvel": joints}
        attributes = mujoco_env.env_attributes(
            names, rest_state[:joints], joints, structure if self.has_structure else None, _CHANGE_MODEL
        )
        if "target_x" in compiled["state"]:
            attributes["goal"] = Attribute(mujoco_env.SET_STATE, is_live=True)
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
            *mujoco_env.number_parameters(self.numbers),
            *self.choices,
            scale_parameter("mass_scale"),
        )

    def _keywords(self) -> tuple[Keyword, ...]:
        exclude = [EXCLUDE_POSITIONS] if self.unobserved else []
        return mujoco_env.frame_skip_keyword(self.frame_skip), *mujoco_env.range_keywords(self.ranges), *exclude


def _upright(**ranges: tuple[float, float]) -> _Defaults:
    """Return the defaults of Hopper or Walker2d, which differ only in their healthy ranges."""
    return _Defaults(
        frame_skip=4,
        numbers={
            "forward_reward_weight": 1.0,
            "ctrl_cost_weight": 1e-3,
            "healthy_reward": 1.0,
            "reset_noise_scale": 5e-3,
        },
        choices=[TERMINATE_WHEN_UNHEALTHY],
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
        ).also("sac", 2_000_000, num_envs=64),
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
        )
        .also(
            "sac", 2_000_000, num_envs=128,
            batch_size=256, learning_starts=10_000, learning_rate=3e-3, gamma=0.98, tau=0.05,
        )
        .also("td3", 2_000_000, num_envs=64, learning_starts=10_000, gamma=0.98),
    ),
)
# fmt: on
