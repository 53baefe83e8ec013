"""Gives one env of a MuJoCo task the methods and the live attributes that Gymnasium's `MujocoEnv` has."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from widestep._base.inputs import finite_array, real_array
from widestep._env.batch import Batch, batch_of


class MujocoView:
    """One env of a batch. Each public member is an attribute of that env, if the task's definition lists it."""

    def __init__(self, envs: Any, index: int) -> None:
        self._envs, self._index = envs, index

    @property
    def _batch(self) -> Batch:
        batch = batch_of(self._envs)  # A batch cannot be pickled, so the view holds only the envs.
        assert batch is not None
        return batch

    def _value(self, parameter: str) -> float:
        value = self._batch.settings[parameter].value
        return float(value[self._index] if isinstance(value, np.ndarray) else value)

    @property
    def _nq(self) -> int:
        """The number of positions, which come first in the state."""
        definition = self._batch.task.definition
        return definition.model.nq if definition.model else len(definition.state) // 2

    def live_joints(self) -> list[np.ndarray]:
        """Return `qpos` and `qvel`, each as a view of the memory that the physics steps."""
        return np.split(self.live_state(), [self._nq])

    def live_state(self) -> np.ndarray:
        """Return `qpos` and `qvel` as a view of the memory that the physics steps."""
        batch = self._batch
        with batch.lock:
            batch.ensure_seeded()
            return batch.arrays["state"][:, self._index]

    def state_vector(self) -> np.ndarray:
        """Return a float64 copy of `qpos` followed by `qvel`."""
        return self.live_state().astype(np.float64)

    def set_state(self, qpos: ArrayLike, qvel: ArrayLike | None = None) -> None:
        """Set the joints' positions and velocities. Without `qvel`, the first argument is a whole state vector."""
        batch = self._batch
        size, dtype = batch.fields.state.size, batch.fields.state.dtype
        parts = [("state", qpos, size)] if qvel is None else [("qpos", qpos, self._nq), ("qvel", qvel, size - self._nq)]
        state = np.concatenate([finite_array(part, name, dtype, shapes=[(length,)]) for name, part, length in parts])
        if batch.count == 1 and not batch.started:  # Gymnasium lets `set_state` take the place of the first reset.
            self._envs.reset()
        self._envs.set_state(state, np.arange(batch.count) == self._index)

    def control_cost(self, action: ArrayLike) -> float:
        """Return what a step with this action would cost."""
        return self._value("ctrl_cost_weight") * float(np.square(real_array(action, "action"), dtype=float).sum())

    @property
    def is_healthy(self) -> bool:
        """Whether the state is strictly inside all the healthy ranges."""
        state, definition = self.live_state(), self._batch.task.definition
        settings, height = definition.settings, state[2 if definition.model else 1]
        parts = {"healthy_z": height, "healthy_angle": state[2], "healthy_state": state[2:]}
        return all(
            np.all((settings[f"{name}_low"] < part) & (part < settings[f"{name}_high"]))
            for name, part in parts.items()
            if f"{name}_low" in settings
        )

    @property
    def goal(self) -> np.ndarray:
        """The position of Reacher's target."""
        goal = self.state_vector()[2:4]
        goal.flags.writeable = False
        return goal

    @property
    def data(self) -> "Data":
        """The stand-in for MuJoCo's `MjData`."""
        return Data(self)

    @property
    def model(self) -> "Model":
        """The stand-in for MuJoCo's `MjModel`."""
        fields = self._batch.fields
        return Model(nq=self._nq, nv=fields.state.size - self._nq, nu=fields.actions.size)


class Data:
    """Has `qpos` and `qvel`. As in MuJoCo they follow the simulation, and a write to them changes it."""

    _view: MujocoView

    def __init__(self, view: MujocoView) -> None:
        vars(self)["_view"] = view

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in ("qpos", "qvel"):
            raise AttributeError(f"data has only qpos and qvel, and no {name!r}, because MuJoCo does not run this task")
        return self._view.live_joints()[name == "qvel"]

    def __setattr__(self, name: str, value: ArrayLike) -> None:
        joints = self.__getattr__(name)
        joints[:] = finite_array(value, name, joints.dtype, shapes=[joints.shape, ()])


class Model:
    """Has the sizes `nq`, `nv` and `nu`, and points to the parameters for everything else."""

    _ADVICE = "MuJoCo does not run it, and parameters such as gravity, <body>_mass and friction_scale change it"

    def __init__(self, **sizes: int) -> None:
        vars(self).update(sizes)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"model has only nq, nv and nu, and no {name!r}: {self._ADVICE}")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"model.{name} cannot be set: {self._ADVICE}")
