"""Lays out the state of a task that has a model. cext/tasks/spatial/robot.h reads the same two records."""

import functools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from widestep._physics.model import MjModel, Model
from widestep._physics.physics import FIELDS
from widestep._user.api.state import record_dtype

WRITABLE_FIELDS = "qpos", "qvel", "act", "ctrl", "qfrc_applied", "xfrc_applied", "mocap_pos", "mocap_quat"
READ_ONLY_FIELDS = tuple(name for name in FIELDS if name not in WRITABLE_FIELDS)


def physics_dtypes(model: Model) -> dict[str, np.dtype]:
    """Return the dtype of each field of MjData that a task can use. All are float64, as in MuJoCo."""
    mocaps = len(np.asarray(model.tables["mocaps"]["position"]))
    shapes = {
        **model.field_shapes,
        "qfrc_applied": (model.nv,),
        "xfrc_applied": (len(model.body_names), 6),
        "mocap_pos": (mocaps, 3),
        "mocap_quat": (mocaps, 4),
    }
    return {name: np.dtype((np.float64, shapes[name])) for name in (*WRITABLE_FIELDS, *READ_ONLY_FIELDS)}


@dataclass(frozen=True, eq=False)
class Robot:
    """A task's model, with the parts of it that the task's functions use.

    Attributes:
        model: The model, as the engine reads it.
        mujoco_model: The same as an MjModel, or None if the task was loaded from a file.
        own_fields: The dtype of each field that the task declares.
        read_fields: The read-only fields that the functions name, apart from `time`. Only these are computed.
        read_parameters: The physics parameters that the functions name. Only these are members of `p`.
    """

    model: Model
    mujoco_model: MjModel | None
    own_fields: Mapping[str, np.dtype]
    read_fields: tuple[str, ...]
    read_parameters: tuple[str, ...]

    @classmethod
    def using(
        cls, names: Collection[str], model: Model, mujoco_model: MjModel | None, own_fields: Mapping[str, np.dtype]
    ) -> "Robot":
        """Return the robot of a task in whose functions these names appear."""
        fields = tuple(name for name in READ_ONLY_FIELDS if name in names and name != "time")
        parameters = tuple(entry.name for entry in model.parameters() if entry.name in names)
        return cls(model, mujoco_model, own_fields, fields, parameters)

    @functools.cached_property
    def state_dtype(self) -> np.dtype:
        """The record that `get_state` returns: the fields of the physics that can be written, and the task's own."""
        physics = physics_dtypes(self.model)
        return record_dtype({name: physics[name] for name in WRITABLE_FIELDS} | dict(self.own_fields))

    @functools.cached_property
    def carried_dtype(self) -> np.dtype:
        """The record that the physics fills in."""
        physics = physics_dtypes(self.model)
        fields = {name: physics[name] for name in ("time", *self.read_fields)}
        return record_dtype({"diverged": np.dtype(np.bool_), **fields})

    @functools.cached_property
    def whole_dtype(self) -> np.dtype:
        """The two records end to end, which is all that the functions can see of an env."""
        parts = (self.state_dtype, 0), (self.carried_dtype, self.state_dtype.itemsize)
        members = {name: (dtype, start + at) for part, start in parts for name, (dtype, at, *_) in _members(part)}
        formats, offsets = map(list, zip(*members.values(), strict=True))
        size = self.state_dtype.itemsize + self.carried_dtype.itemsize
        return np.dtype({"names": list(members), "formats": formats, "offsets": offsets, "itemsize": size})

    def whole(self, state: np.ndarray, carried: np.ndarray) -> np.ndarray:
        """Return the records of `whole_dtype` for two contiguous (N,) arrays. `carried` may have more fields."""
        first, second = (part.view(np.uint8).reshape(len(part), -1) for part in (state, carried))
        return np.concatenate([first, second[:, : self.carried_dtype.itemsize]], axis=1).view(self.whole_dtype)[:, 0]

    def split(self, whole: np.ndarray, state: np.ndarray, carried: np.ndarray) -> None:
        """Copy one whole record back into two arrays of one record each."""
        first, second = np.split(whole[None].view(np.uint8), [self.state_dtype.itemsize])
        state.view(np.uint8)[:], carried.view(np.uint8)[: len(second)] = first, second

    @functools.cached_property
    def start(self) -> np.ndarray:
        """The state that `reset` is given: the model's own pose, and zero elsewhere."""
        state, mocaps = np.zeros((), self.state_dtype), self.model.tables["mocaps"]
        state["qpos"], state["mocap_pos"], state["mocap_quat"] = (
            self.model.qpos0,
            mocaps["position"],
            mocaps["quaternion"],
        )
        return state

    def field_sizes(self) -> list[int]:
        """Return the number of entries in each of the `read_fields`."""
        return [math.prod(self.model.field_shapes[name]) for name in self.read_fields]


def _members(dtype: np.dtype) -> list[tuple[str, tuple]]:
    assert dtype.fields
    return list(dtype.fields.items())
