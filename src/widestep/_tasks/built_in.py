"""Joins each built-in task's specification to its compiled physics, matching the two by name."""

import functools
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from widestep._base.compiled import Description, description_of, functions_of
from widestep._native.task_table import TaskTable
from widestep._physics.model import Model
from widestep._physics.packing import pack
from widestep._physics.reading import has_mujoco
from widestep._tasks import box2d, classic, planar, spatial
from widestep._tasks.definition import Definition
from widestep._tasks.engine_tasks import failure_warning, table_sizes
from widestep._tasks.fields import Field, Fields
from widestep._tasks.registered_task import RegisteredTask
from widestep._tasks.specification import Family, Specification, Variant

# The keywords that are not at their defaults, as (name, value) pairs.
Chosen = tuple[tuple[str, Any], ...]


class BuiltInTask(RegisteredTask):
    """One id of a built-in task, with one choice of its keywords."""

    def __init__(self, specification: Specification, variant: Variant, chosen: Chosen = ()) -> None:
        self._specification, self._variant, self._chosen = specification, variant, chosen
        self.id, self.max_episode_steps = variant.id, variant.max_episode_steps
        self.reward_threshold, self.training = variant.reward_threshold, specification.training
        self.family, self.quick = specification.family, specification.family.quick

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self.id, self.keywords)

    @property
    def is_available(self) -> bool:
        return not self.family.reads_models or has_mujoco()

    @property
    def _compiled(self) -> Description:
        return description_of(self.family.name, self._specification.name)

    @property
    def definition(self) -> Definition:
        return _definition(self._specification, self._chosen)

    def table(self, backend: str, exact: bool) -> TaskTable:
        where = self.family.name, self._specification.name, "exact" if exact else backend
        return TaskTable(
            self.fields(exact),
            param_count=len(self.definition.parameters),
            option_count=len(self.definition.options),
            **self._sizes(backend, exact),
            **functions_of(*where),
        )

    def _sizes(self, backend: str, exact: bool) -> dict[str, int]:
        """Return the sizes that the task's table needs, apart from those of its arrays."""
        sizes = description_of(self.family.name, self._specification.name, "exact" if exact else backend)["sizes"]
        return {"shape_count": int(sizes["shapes"]), "step_cost": int(sizes["step_cost"])}

    def context(self, lowest: SimpleNamespace, highest: SimpleNamespace, exact: bool) -> np.ndarray:
        # No classic task overflows while each parameter is within half of its default, so it then skips the check.
        may_overflow = any(
            abs(getattr(end, name) - default) > abs(default) / 2
            for name, default in vars(self.definition.defaults()).items()
            for end in (lowest, highest)
        )
        settings = {**self.definition.settings, "may_overflow": may_overflow}
        return np.array([settings[name] for name in self._compiled["settings"]], np.float64)

    @functools.cached_property
    def parameter_order(self) -> tuple[str, ...]:
        return self._own_parameter_order()

    def _own_parameter_order(self) -> tuple[str, ...]:
        """Return the names of the parameters in the task's C++ struct."""
        names = {entry.symbol or entry.name: entry.name for entry in self.definition.parameters}
        return tuple(names[symbol] for symbol in self._compiled["parameters"])

    @property
    def target(self) -> float | None:
        return self.reward_threshold if self._variant.target is None else self._variant.target

    def configured(self, keywords: Mapping[str, Any]) -> tuple[RegisteredTask, dict[str, Any]]:
        rest, chosen = dict(keywords), []
        for name, reason in self.definition.refused.items():
            if name in rest:
                raise TypeError(f"{self.id} does not take {name!r}: {reason}")
        for entry in self.definition.keywords:
            value = entry.check(rest.pop(entry.name, self.keywords.get(entry.name, entry.default)), entry.name)
            if value != entry.default:
                chosen.append((entry.name, value))
        if tuple(chosen) == self._chosen:
            return self, rest
        return type(self)(self._specification, self._variant, tuple(chosen)), rest

    @property
    def keywords(self) -> dict[str, Any]:
        return dict(self._chosen)

    @property
    def identity(self) -> dict[str, Any]:
        return {name: str(value) for name, value in self._chosen}

    def fields(self, exact: bool) -> Fields:
        fields, carried = super().fields(exact), self._carried_size
        info = self._info_members(fields.rewards.dtype)
        return replace(
            fields,
            carried=replace(fields.state, shape=(carried,)) if carried else None,
            info=Field(np.dtype(info, align=True)) if info else None,
            start_info=self.definition.start_info,
        )

    @property
    def _carried_size(self) -> int:
        return int(self._compiled["sizes"]["carried"])

    def _info_members(self, real: np.dtype) -> list[tuple[Any, ...]]:
        """Return the members of a record of `info`, as NumPy's structured dtypes take them."""
        return [(name, real) for name in self._compiled["info"]]

    def failure(self, env: int, cause: int) -> Exception:
        return FloatingPointError(
            f"the physics of {self.id} overflowed in env {env}: its parameters, state or action are too extreme"
        )


class SpatialTask(BuiltInTask):
    """A built-in task on the 3D engine. Its sizes come from its model, and not from its compiled code."""

    # Each such task reads its own definition, as a user may edit a model's file between two calls of `make_vec`.
    @functools.cached_property
    def definition(self) -> Definition:
        return self._specification.define(self._compiled, **self.keywords)

    @property
    def _model(self) -> Model:
        assert self.definition.model is not None
        return self.definition.model

    @functools.cached_property
    def _packed_models(self) -> dict[bool, np.ndarray]:
        return {exact: pack(self._model.tables, exact) for exact in (False, True)}

    def _setting(self, name: str) -> int:
        return int(np.ravel(self._model.tables["settings"][name])[0])

    def _sizes(self, backend: str, exact: bool) -> dict[str, int]:
        return table_sizes(self._model, self._packed_models[exact], self._setting("frame_skip"), backend, exact)

    def context(self, lowest: SimpleNamespace, highest: SimpleNamespace, exact: bool) -> np.ndarray:
        return self._packed_models[exact]

    @functools.cached_property
    def parameter_order(self) -> tuple[str, ...]:
        return *(entry.name for entry in self._model.parameters()), *self._own_parameter_order()

    @property
    def identity(self) -> dict[str, Any]:
        # A snapshot stays valid if its model's file moves to another folder.
        return {name: os.path.basename(text) if name == "xml_file" else text for name, text in super().identity.items()}

    @property
    def _carried_size(self) -> int:
        return self._setting("carried_size")

    def _info_members(self, real: np.dtype) -> list[tuple[Any, ...]]:
        tendons = [name for name in spatial.TENDON_INFO if name in self.definition.start_info]
        shape = self._model.field_shapes["ten_length"]
        return [*super()._info_members(real), *((name, real, shape) for name in tendons), ("diverged", np.bool_)]

    def warning(self, notice: int) -> str:
        return failure_warning(self.id, notice)


class Box2DTask(BuiltInTask):
    """A built-in task on the Box2D solver. Python sees its contacts and its terrain only as opaque words."""

    keeps_to_its_space = False  # The bounds are Gymnasium's, which a tumbling body leaves there too.
    _CAUSE_TOO_MANY_CONTACTS = 2  # This is from cext/tasks/box2d/block_functions.h.

    def _sizes(self, backend: str, exact: bool) -> dict[str, int]:
        sizes = description_of(self.family.name, self._specification.name, "exact" if exact else backend)["sizes"]
        return super()._sizes(backend, exact) | {name: int(sizes[name]) for name in ("workspace_bytes", "sorted_envs")}

    def fields(self, exact: bool) -> Fields:
        def words(name: str) -> Field:
            return Field(np.dtype(np.uint32), (int(self._compiled["sizes"][f"{name}_bytes"]) // 4,))

        return replace(RegisteredTask.fields(self, exact), carried=words("carried"), episode=words("episode"))

    def failure(self, env: int, cause: int) -> Exception:
        if cause != self._CAUSE_TOO_MANY_CONTACTS:
            return super().failure(env, cause)
        return RuntimeError(
            f"env {env} of {self.id} has more contacts with the ground than there is memory for: its parameters or "
            "its state are too extreme"
        )


@functools.lru_cache(maxsize=64)
def _definition(specification: Specification, chosen: Chosen) -> Definition:
    """Return the task's definition, after checking that it fits the compiled code, which would trust a wrong one."""
    compiled = description_of(specification.family.name, specification.name)
    definition = specification.define(compiled, **dict(chosen))
    defaults, sizes, actions = definition.defaults(), compiled["sizes"], definition.actions

    def require_same(what: str, specified: object, built: object) -> None:
        if specified != built:
            raise RuntimeError(f"{specification.name} specifies {what} {specified}, but was compiled with {built}")

    symbols = [entry.symbol or entry.name for entry in definition.parameters]
    observed = len(definition.observation_bounds(defaults)) + definition.settings.get("unobserved", 0)
    require_same("the parameters", sorted(symbols), sorted(compiled["parameters"]))
    require_same("a parameter count of", len(symbols), sizes["parameters"])
    require_same("the options", [option.name for option in definition.options], list(compiled["options"]))
    for struct in ("options", "settings", "info"):  # Python sizes these arrays by their names.
        require_same(f"a count of {struct} of", len(compiled.get(struct, ())), sizes[struct])
    require_same("a state size of", len(definition.state), sizes["state"])
    require_same("an observation size of", observed, sizes["observation"])
    # A Box2D task is compiled for its largest action, and a setting says how many of those numbers it reads.
    action_size = min(sizes["action"], definition.settings.get("actions", sizes["action"]))
    require_same("an action size of", 1 if isinstance(actions, int) else len(actions(defaults)), action_size)
    return definition


def _variants(specifications: Iterable[Specification]) -> tuple[BuiltInTask, ...]:
    classes = {spatial.SPATIAL: SpatialTask, box2d.BOX2D: Box2DTask}
    return tuple(
        classes.get(each.family, BuiltInTask)(each, variant) for each in specifications for variant in each.variants
    )


BUILT_IN = _variants((*classic.SPECIFICATIONS, *planar.SPECIFICATIONS, *spatial.SPECIFICATIONS, *box2d.SPECIFICATIONS))


def ids_in(family: Family) -> list[str]:
    """Return the ids of a family's tasks."""
    return [task.id for task in BUILT_IN if task.family == family]


def _load(id: str, keywords: Mapping[str, Any]) -> RegisteredTask:
    return next(task for task in BUILT_IN if task.id == id).configured(keywords)[0]
