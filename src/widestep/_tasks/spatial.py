"""The specifications of the MuJoCo tasks on the 3D engine. Their rewards are in cext/tasks/spatial/."""

import errno
import functools
import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import gymnasium

from widestep._base.compiled import Description
from widestep._base.errors import suggestion
from widestep._base.inputs import boolean, finite_number, whole_number
from widestep._physics.model import MAX_BODIES, Model, Table
from widestep._physics.packing import engine_description, field_number
from widestep._physics.reading import read_model
from widestep._physics.refusals import listed
from widestep._tasks import mujoco_env
from widestep._tasks.definition import Attribute, Definition, Keyword
from widestep._tasks.gymnasium_attributes import FOLLOWS, absent, constants
from widestep._tasks.mujoco_env import EXCLUDE_POSITIONS, TERMINATE_WHEN_UNHEALTHY
from widestep._tasks.specification import Family, Specification, Variant, tuned

SPATIAL = Family("spatial", quick=False, oracle="mujoco", reads_models=True)
TENDON_INFO = {"tendon_length": "ten_length", "tendon_velocity": "ten_velocity"}  # These name fields of MjData.

_GYMNASIUM_MODELS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"
_CHANGE_MODEL = "change parameters such as gravity and the masses, or give an xml_file of your own"
_FEATURE = "each of Ant, Humanoid, HumanoidStandup and Pusher"
_UNBOUNDED = -math.inf, math.inf


@dataclass(frozen=True)
class _KeptField:
    """A row of the table of that name in cext/tasks/spatial/task.h."""

    field: int
    first: int
    count: int
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class _Layout:
    """What a task observes and measures, as cext/tasks/spatial/task.h explains.

    Attributes:
        positions: The range of `qpos` that an observation begins with.
        velocities: How many entries of `qvel` follow.
        fields: The parts of fields that it ends with.
        bodies: The three bodies that the task may measure.
        structure: Gymnasium's `observation_structure`, if the task has one.
    """

    positions: tuple[int, int]
    velocities: int
    fields: list[_KeptField]
    bodies: tuple[int, ...]
    structure: dict[str, int] | None = None

    @property
    def size(self) -> int:
        return self.positions[1] - self.positions[0] + self.velocities + sum(each.count for each in self.fields)


@dataclass(frozen=True)
class _Defaults:
    """The defaults of one of Gymnasium's 3D tasks. Calling this returns the task's definition.

    Attributes:
        xml_file: The name of the model that Gymnasium ships.
        numbers: The defaults of the parameters that weigh its reward, or size its noise.
        ranges: The defaults of its keywords that are ranges. The last one bounds its contacts.
        observed: The fields of MjData that an observation may have after the state, in order.
        start_info: The entries of `info` that a reset reports.
        keywords: Any further keywords.
    """

    xml_file: str
    numbers: Mapping[str, float]
    ranges: Mapping[str, tuple[float, float]]
    observed: tuple[str, ...]
    start_info: tuple[str, ...]
    keywords: tuple[Keyword, ...] = ()

    def __call__(self, compiled: Description, **chosen: Any) -> Definition:
        keywords = self._keywords()
        values: dict[str, Any] = {entry.name: entry.default for entry in keywords} | chosen
        model = self._checked_model(values["xml_file"])
        choices = [TERMINATE_WHEN_UNHEALTHY] if "healthy_z_range" in self.ranges else []
        names = [*self.numbers, *(choice.name for choice in choices), *values]
        layout, dt = self._layout(model, values), model.timestep * values["frame_skip"]
        controls = [(low, high) for low, high in model.ctrlrange.tolist()]
        tendon_info = tuple(TENDON_INFO) if self._reports_tendons else ()
        path = str(_GYMNASIUM_MODELS / values["xml_file"])
        return Definition(
            state=model.state_names,
            parameters=(*model.parameters(), *mujoco_env.number_parameters(self.numbers), *choices),
            derived=mujoco_env.fixed_values({"dt": dt, **values}),
            observation_bounds=lambda p: [_UNBOUNDED] * layout.size,
            actions=lambda p: controls,
            frame_size=mujoco_env.FRAME_SIZE,
            fps=max(round(1 / dt), 1),
            start_info=(*self.start_info, *tendon_info),
            step_info=(*(name for name in compiled["info"] if name not in self.start_info), "diverged"),
            keywords=keywords,
            settings=mujoco_env.range_settings({name: values[name] for name in self.ranges}),
            refused=mujoco_env.CAMERA_REFUSALS,
            aliases={f"_{name}": name for name in names if name not in ("frame_skip", "xml_file")},
            attributes={
                **mujoco_env.env_attributes(names, model.qpos0, model.nv, layout.structure, _CHANGE_MODEL),
                **constants(FOLLOWS, {"fullpath": path}),
                **self._absent_attributes(),
            },
            rest_state=(*model.qpos0.tolist(), *[0.0] * model.nv),
            model=replace(model, tables={**model.tables, **self._tables(model, values, layout)}),
        )

    @property
    def _reports_tendons(self) -> bool:
        return "cinert" in self.observed  # The two humanoids do.

    def _absent_attributes(self) -> dict[str, Attribute]:
        return {
            **absent("a step reports the forces in its observation and their cost in its info", "contact_forces"),
            **absent("a step reports it in its info", "contact_cost"),
        }

    def _keywords(self) -> tuple[Keyword, ...]:
        included = (
            Keyword(f"include_{name}_in_observation", True, boolean, f"whether observations have MuJoCo's {name}")
            for name in self.observed
        )
        return (
            Keyword("xml_file", self.xml_file, _model_file, "the model, as a path or as one of Gymnasium's files"),
            mujoco_env.frame_skip_keyword(5),
            *mujoco_env.range_keywords(self.ranges),
            *([EXCLUDE_POSITIONS] if self.observed else []),
            *included,
            *self.keywords,
        )

    def _checked_model(self, xml_file: str) -> Model:
        model = read_model(xml_file, _FEATURE) if os.path.isabs(xml_file) else _gymnasium_model(xml_file)
        if model.nq < 3 or model.nu == 0 or ("qfrc_actuator" in self.observed and model.nv < 6):
            raise ValueError(
                f"{xml_file} has {model.nv} dofs and {model.nu} actuators, but this task needs a robot with an "
                "actuator, whose qpos begins with its position in space"
            )
        if model.na:
            raise NotImplementedError(
                f"{xml_file} has actuators with an activation, which is no part of this task's state: "
                "remove their dyntype or timeconst, or write a task of your own around the model"
            )
        if self._reports_tendons and model.spatial_tendons:
            raise NotImplementedError(
                "this task reports the lengths of tendons, but widestep's 3D engine lacks spatial ones: "
                f"remove {listed(model.spatial_tendons)}"
            )
        return model

    def _layout(self, model: Model, values: Mapping[str, Any]) -> _Layout:
        skipped, kept = 2 * values[EXCLUDE_POSITIONS.name], []
        structure = {"skipped_qpos": skipped, "qpos": model.nq - skipped, "qvel": model.nv}
        for name in self.observed:
            first = _first_observed(model, name)
            structure[name] = (math.prod(model.field_shapes[name]) - first) * values[f"include_{name}_in_observation"]
            bounds = values.get("contact_force_range", _UNBOUNDED) if name == "cfrc_ext" else _UNBOUNDED
            kept.append(_KeptField(field_number(name), first, structure[name], *bounds))
        structure |= dict.fromkeys(TENDON_INFO.values() if self._reports_tendons else (), 0)
        bodies = _body_index(model, values.get("main_body", 1)), 0, 0
        return _Layout((skipped, model.nq), model.nv, kept, bodies, structure)

    def _tables(self, model: Model, values: Mapping[str, Any], layout: _Layout) -> dict[str, Table]:
        """Return the task's own tables, which cext/tasks/spatial/task.h explains."""
        tendons = model.field_shapes["ten_length"][0] * self._reports_tendons
        kept = [*(_KeptField(field_number(name), 0, tendons) for name in TENDON_INFO.values()), *layout.fields]
        kept = [each for each in kept if each.count]
        settings = {
            "frame_skip": values["frame_skip"],
            "observed_positions": layout.positions,
            "observed_velocities": layout.velocities,
            "bodies": layout.bodies,
            "tendon_entries": len(TENDON_INFO) * tendons,
            "carried_size": int(engine_description()["sizes"]["tracked"]) + sum(each.count for each in kept),
            "healthy_z_range": values.get("healthy_z_range", _UNBOUNDED),
            "contact_range": values[list(self.ranges)[-1]] if self.ranges else _UNBOUNDED,
        }
        return {
            "settings": {name: [value] for name, value in settings.items()},
            "kept_fields": {column.name: [getattr(row, column.name) for row in kept] for column in fields(_KeptField)},
        }


class _PusherDefaults(_Defaults):
    """Pusher observes its arm's seven joints, and the positions of three bodies."""

    def _absent_attributes(self) -> dict[str, Attribute]:
        return absent(
            "it is in the last four entries of data.qpos, which set_state changes", "cylinder_pos", "goal_pos"
        )

    def _layout(self, model: Model, values: Mapping[str, Any]) -> _Layout:
        names, joints = ("tips_arm", "object", "goal"), 7
        if not set(names) <= set(model.body_names) or model.nq != model.nv or model.nq < joints + 4:
            raise ValueError(
                f"Pusher needs a model with the bodies {', '.join(names)}, whose joints are {joints} or more hinges or "
                f"slides and then two slides each for the object and the goal, but {values['xml_file']} is not one"
            )
        bodies = tuple(map(model.body_names.index, names))
        return _Layout((0, joints), joints, [_KeptField(field_number("xpos"), 3 * body, 3) for body in bodies], bodies)


@functools.cache
def _gymnasium_model(name: str) -> Model:
    return read_model(_GYMNASIUM_MODELS / name, _FEATURE)


def _first_observed(model: Model, name: str) -> int:
    """Return how many entries of a field come before the observed ones. They are the world's, or the free joint's."""
    return 6 if name == "qfrc_actuator" else model.field_shapes[name][1]


def _model_file(given: object, name: str) -> str:
    """Return the name of a file that Gymnasium ships, or else an absolute path."""
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"{name} must be the path of a model's file, not {type(given).__name__}")
    path = os.fsdecode(given)
    if isinstance(given, str) and not os.path.dirname(path) and (_GYMNASIUM_MODELS / path).is_file():
        return path
    if not os.path.isfile(path := os.path.abspath(os.path.expanduser(path))):
        raise FileNotFoundError(errno.ENOENT, f"{name} is neither one of Gymnasium's models nor a file", path)
    return path


def _body_name_or_index(given: object, name: str) -> int | str:
    return given if isinstance(given, str) else whole_number(given, name, 0, MAX_BODIES)


def _body_index(model: Model, body: int | str) -> int:
    if isinstance(body, int):
        return whole_number(body, "main_body", 0, len(model.body_names) - 1)
    if not body or body not in model.body_names:
        raise ValueError(
            f"main_body is {body!r}, which the model lacks; {suggestion(body, filter(None, model.body_names))}"
        )
    return model.body_names.index(body)


def _unused_weight(given: object, name: str) -> float:
    if (weight := finite_number(given, name)) != 1:
        warnings.warn(f"{name} has no effect, as in Gymnasium's HumanoidStandup-v5", stacklevel=6)
    return weight


_HUMANOID_FIELDS = "cinert", "cvel", "qfrc_actuator", "cfrc_ext"

# fmt: off
SPECIFICATIONS = (
    Specification(
        "ant",
        SPATIAL,
        (Variant("Ant-v5", 1000, 6000.0, target=4000.0),),
        _Defaults(
            "ant.xml",
            numbers={
                "forward_reward_weight": 1.0, "ctrl_cost_weight": 0.5, "contact_cost_weight": 5e-4,
                "healthy_reward": 1.0, "reset_noise_scale": 0.1,
            },
            ranges={"healthy_z_range": (0.2, 1.0), "contact_force_range": (-1.0, 1.0)},
            observed=("cfrc_ext",),
            start_info=("x_position", "y_position", "distance_from_origin"),
            keywords=(Keyword("main_body", 1, _body_name_or_index, "the body whose speed is paid, by name or index"),),
        ),
        # With a lower `log_std_init`, `ent_coef` and `gamma`, some seeds settle on a gait that is slow or falls over.
        tuned(
            "ppo", 10_000_000, width=64, num_envs=128, n_steps=32, batch_size=1024, n_epochs=3,
            learning_rate=6e-4, gamma=0.99, gae_lambda=0.95, log_std_init=-1.0, ent_coef=0.002,
        ),
    ),
    Specification(
        "humanoid",
        SPATIAL,
        (Variant("Humanoid-v5", 1000, None, target=6000.0),),
        _Defaults(
            "humanoid.xml",
            numbers={
                "forward_reward_weight": 1.25, "ctrl_cost_weight": 0.1, "contact_cost_weight": 5e-7,
                "healthy_reward": 5.0, "reset_noise_scale": 1e-2,
            },
            ranges={"healthy_z_range": (1.0, 2.0), "contact_cost_range": (-math.inf, 10.0)},
            observed=_HUMANOID_FIELDS,
            start_info=("x_position", "y_position", "distance_from_origin"),
        ),
        tuned(
            "ppo", 10_000_000, width=64, num_envs=128, n_steps=32,
            batch_size=1024, n_epochs=3, learning_rate=8e-4, gamma=0.99, gae_lambda=0.9, log_std_init=-1.5,
        ),
    ),
    Specification(
        "humanoid_standup",
        SPATIAL,
        (Variant("HumanoidStandup-v5", 1000, None, target=140_000.0),),
        _Defaults(
            "humanoidstandup.xml",
            numbers={"ctrl_cost_weight": 0.1, "impact_cost_weight": 5e-7, "reset_noise_scale": 1e-2},
            ranges={"impact_cost_range": (-math.inf, 10.0)},
            observed=_HUMANOID_FIELDS,
            start_info=("x_position", "y_position", "z_distance_from_origin"),
            keywords=(Keyword("uph_cost_weight", 1.0, _unused_weight, "a weight that Gymnasium takes but never uses"),),
        ),
        tuned(
            "ppo", 6_000_000, width=64, num_envs=128, n_steps=32,
            batch_size=1024, n_epochs=3, learning_rate=8e-4, gamma=0.99, gae_lambda=0.9, log_std_init=-1.2,
        ),
    ),
    Specification(
        "pusher",
        SPATIAL,
        (Variant("Pusher-v5", 100, 0.0, target=-35.0),),
        _PusherDefaults(
            "pusher_v5.xml",
            numbers={"reward_near_weight": 0.5, "reward_dist_weight": 1.0, "reward_control_weight": 0.1},
            ranges={},
            observed=(),
            start_info=(),
        ),
        tuned(
            "ppo", 8_000_000, width=64, num_envs=128, n_steps=32,
            batch_size=1024, n_epochs=3, learning_rate=1e-3, gamma=0.95, gae_lambda=0.9, log_std_init=-1.0,
        ),
    ),
)
# fmt: on
