"""Runs a model in MuJoCo itself, with widestep's physics parameters, for comparison with the engine."""

import copy
import functools
from collections.abc import Sequence

import numpy as np

from widestep._physics.model import MjModel, Model
from widestep._physics.reading import import_mujoco

_SCALED_FIELDS = {
    "friction_scale": ("geom_friction", "pair_friction"),
    "damping_scale": ("dof_damping",),
    "gear_scale": ("actuator_gear",),
    "armature_scale": ("dof_armature",),
    "frictionloss_scale": ("dof_frictionloss",),
}
# These sums of masses would otherwise misplace centres of mass, and misweigh a lone free body.
_CACHED_MASSES = "body_subtreemass", "dof_M0"
_QUIET_COUNT = 2  # This differs from the 0 or 1 that a count of warnings has after MuJoCo has reset its data.


class MujocoSimulation:
    """One MjModel and its MjData, which serve one env after another. Only one thread may use it at a time.

    Attributes:
        model: A copy of the model, with the edits that the latest parameters stand for.
        data: Its MjData.
    """

    def __init__(self, original: MjModel, ours: Model) -> None:
        self._mujoco = import_mujoco('physics="mujoco"')
        self._original, self.model = original, copy.copy(original)
        self.data = self._mujoco.MjData(self.model)
        self._names = [entry.name for entry in ours.parameters()]
        self._parameters = tuple(entry.default for entry in ours.parameters())
        self._edits = functools.lru_cache(maxsize=1024)(self._edited_fields)

    def use_parameters(self, values: Sequence[float]) -> None:
        """Edit the model as these parameters say. They are in the order of `Model.parameters`."""
        if tuple(values) == self._parameters:
            return
        self._parameters, named = tuple(values), dict(zip(self._names, values, strict=True))
        for name, array in self._edits(self._parameters).items():
            setattr(self.model, name, array)
        self.model.opt.gravity[2] = -named["gravity"]
        self.model.opt.o_friction = self._original.opt.o_friction * named["friction_scale"]

    @functools.cached_property
    def _scratch(self) -> tuple[MjModel, object]:
        model = copy.copy(self._original)
        return model, self._mujoco.MjData(model)

    def _edited_fields(self, values: tuple[float, ...]) -> dict[str, np.ndarray]:
        original, named = self._original, dict(zip(self._names, values, strict=True))
        fields = {
            name: getattr(original, name) * named[scale] for scale, names in _SCALED_FIELDS.items() for name in names
        }
        fields["body_mass"] = np.array([0.0, *values[len(values) + 1 - original.nbody :]]) * named["mass_scale"]
        gain, bias = original.actuator_gainprm.copy(), original.actuator_biasprm.copy()
        is_servo = (bias[:, 1] != 0) & (original.actuator_biastype != 0)
        gain[is_servo, 0] *= named["gain_scale"]
        bias[is_servo, 1] *= named["gain_scale"]
        fields |= {"actuator_gainprm": gain, "actuator_biasprm": bias}

        model, data = self._scratch
        for name, array in fields.items():
            setattr(model, name, array)
        self._mujoco.mj_setConst(model, data)
        return fields | {name: getattr(model, name).copy() for name in _CACHED_MASSES}

    def run(self, steps: int) -> bool:
        """Take some steps, or with 0 only evaluate the present state. Return False if the simulation diverged."""
        mujoco, model, data = self._mujoco, self.model, self.data
        # MuJoCo notices a bad number when a step begins. It then counts a warning, and starts again from qpos0, which
        # also resets the counts. It prints a warning, and writes MUJOCO_LOG.TXT, only if that count was 0.
        bad_numbers = data.warning.number[mujoco.mjtWarning.mjWARN_BADQPOS.value :]
        bad_numbers[:] = quiet = [_QUIET_COUNT] * len(bad_numbers)
        for _ in range(steps):
            mujoco.mj_step(model, data)
            if bad_numbers.tolist() != quiet:
                return False
        if not steps:
            mujoco.mj_forward(model, data)
        mujoco.mj_rnePostConstraint(model, data)
        size = np.abs(data.qpos).sum() + np.abs(data.qvel).sum()
        return bad_numbers.tolist() == quiet and bool(size < mujoco.mjMAXVAL)
