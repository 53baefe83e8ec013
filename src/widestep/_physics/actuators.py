"""Builds the engine's table of actuators."""

import numpy as np

from widestep._physics.joints import bounds
from widestep._physics.model import MjModel, Table
from widestep._physics.mounts import SITE, MountTable
from widestep._physics.options import is_disabled
from widestep._physics.poses import Pose
from widestep._physics.softness import TINY
from widestep._physics.tendons import TendonTables
from widestep._physics.tree import BALL, FREE, Tree

# These are values of MuJoCo's mjtTrn, mjtDyn, and mjtGain or mjtBias.
JOINT_DRIVE, JOINT_IN_PARENT_DRIVE, TENDON_DRIVE, SITE_DRIVE = 0, 1, 3, 4
INTEGRATOR, FILTER, EXACT_FILTER = 1, 2, 3
AFFINE = 1
_ON_JOINT, _ON_TENDON, _ON_SITE = range(3)  # These are the values of `Transmission`, in mechanics/model.h.


def driven_joint_types(model: MjModel) -> np.ndarray:
    """Return the type of the joint that each actuator drives, or -1 if it drives something else."""
    types, is_on_joint = np.full(model.nactuator, -1), model.actuator_trntype <= JOINT_IN_PARENT_DRIVE
    types[is_on_joint] = model.jnt_type[model.actuator_trnid[is_on_joint, 0]]
    return types


def actuator_table(model: MjModel, tree: Tree, tendons: TendonTables, mounts: MountTable) -> Table:
    groups = model.actuator_group
    is_in_disabled_group = (
        (groups >= 0) & (groups <= 30) & (model.opt.disableactuator >> np.clip(groups, 0, 30) & 1 == 1)
    )
    is_on = ~is_in_disabled_group & (not is_disabled(model, "actuation"))
    gain = model.actuator_gainprm[:, :3] * is_on[:, None]
    gain[model.actuator_gaintype != AFFINE, 1:] = 0
    bias = model.actuator_biasprm[:, :3] * (is_on & (model.actuator_biastype == AFFINE))[:, None]
    is_clamped = model.actuator_ctrllimited & (not is_disabled(model, "clampctrl"))
    min_control, max_control = bounds(is_clamped, model.actuator_ctrlrange)
    # MuJoCo clips the force even in a disabled group, so a range that leaves out 0 still acts there.
    is_limited = model.actuator_forcelimited & (not is_disabled(model, "actuation"))
    min_force, max_force = bounds(is_limited, model.actuator_forcerange)
    return {
        **_transmissions(model, tree, tendons, mounts),
        **_activations(model, is_on),
        "has_stiffness": bias[:, 1] != 0,
        "gain": gain,
        "bias": bias,
        "min_control": min_control,
        "max_control": max_control,
        "min_force": min_force,
        "max_force": max_force,
        "damping": model.actuator_damping * (not is_disabled(model, "damper")),
        "armature": model.actuator_armature.copy(),
    }


def _transmissions(model: MjModel, tree: Tree, tendons: TendonTables, mounts: MountTable) -> Table:
    """Return the columns that say what each actuator acts on. A gear of several entries goes into its target."""
    kinds, targets = np.full(model.nu, _ON_TENDON), model.actuator_trnid[:, 0].copy()
    gears, wrenches = model.actuator_gear[:, 0].copy(), np.zeros((model.nu, 6))
    for k, (joint_type, gear) in enumerate(zip(driven_joint_types(model), model.actuator_gear, strict=True)):
        index = targets[k]
        if model.actuator_trntype[k] == SITE_DRIVE:
            site = tree.body_poses[model.site_bodyid[index]] @ Pose.of(quaternion=model.site_quat[index])
            kinds[k], targets[k], gears[k] = _ON_SITE, mounts.of_element(SITE, index), 1
            wrenches[k] = (gear.reshape(2, 3) @ site.rotation.T).ravel()
        elif joint_type in (FREE, BALL):
            dofs = np.flatnonzero(model.dof_jntid == index)
            targets[k], gears[k] = tendons.add(dofs, gear[: len(dofs)], has_length=False), 1
        elif joint_type >= 0:
            kinds[k], targets[k] = _ON_JOINT, model.jnt_dofadr[index]
    return {"transmission": kinds, "target": targets, "gear": gears, "wrench": wrenches}


def _activations(model: MjModel, is_on: np.ndarray) -> Table:
    kinds, step = model.actuator_dyntype, model.opt.timestep
    time = np.maximum(model.actuator_dynprm[:, 0], TINY)
    decay_rate = np.isin(kinds, (FILTER, EXACT_FILTER)) / time
    is_limited = model.actuator_actlimited & (not is_disabled(model, "actuation"))
    min_act, max_act = bounds(is_limited, model.actuator_actrange)
    return {
        "act": model.actuator_actadr.copy(),
        "is_early": model.actuator_actearly.copy(),
        "input_rate": np.where(kinds == INTEGRATOR, 1, decay_rate) * is_on,
        "decay_rate": decay_rate * is_on,
        "act_step": np.where(kinds == EXACT_FILTER, -time * np.expm1(-step / time), step),
        "min_act": min_act,
        "max_act": max_act,
    }
