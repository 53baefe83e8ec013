"""Builds the engine's tables of what acts in the joints: springs, dampers, limits, dry friction and actuators."""

import numpy as np

from widestep._physics.model import MjModel, Table
from widestep._physics.options import is_disabled
from widestep._physics.softness import TINY, SoftnessTable, coefficients
from widestep._physics.tree import FREE, Tree

_AFFINE = 1  # This is the value of an affine gain or bias in MuJoCo's mjtGain and mjtBias.
FIXED_TENDON = 0


def _bounds(is_limited: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Return the lower and the upper bounds as two rows, which are infinite where there is no limit."""
    return np.where(is_limited[:, None], ranges, (-np.inf, np.inf)).T


def dof_table(model: MjModel, tree: Tree) -> Table:
    joints = model.dof_jntid
    is_limited = model.jnt_actfrclimited[joints] & (not is_disabled(model, "actuation"))
    min_force, max_force = _bounds(is_limited, model.jnt_actfrcrange[joints])
    return {
        "limb": tree.dof_limbs(),
        "qpos": model.jnt_qposadr[joints],
        "is_free": model.jnt_type[joints] == FREE,
        "turn": np.array([turn.columns for turn in tree.turns]),
        "turn_quaternion": np.array([turn.quaternion for turn in tree.turns]),
        "stiffness": model.jnt_stiffness[joints] * (not is_disabled(model, "spring")),
        "damping": model.dof_damping * (not is_disabled(model, "damper")),
        "armature": model.dof_armature.copy(),
        "min_force": min_force,
        "max_force": max_force,
    }


def limit_table(model: MjModel, softnesses: SoftnessTable) -> Table:
    joints = np.flatnonzero(
        model.jnt_limited & (model.jnt_type != FREE) & (not is_disabled(model, "limit", "constraint"))
    )
    low, high = (model.jnt_range[joints] + model.jnt_margin[joints, None] * (1, -1)).T
    # If the margins overlap, both ends can act at once. The upper one then gets a row of its own.
    overlap = low > high
    joints = np.concatenate([joints, joints[overlap]])
    low = np.concatenate([low, np.full(overlap.sum(), -np.inf)])
    high = np.concatenate([np.where(overlap, np.inf, high), high[overlap]])
    dofs = model.jnt_dofadr[joints]
    return {
        "dof": dofs,
        "softness": softnesses.add(model.jnt_solref[joints], model.jnt_solimp[joints]),
        "low": low,
        "high": high,
        "inverse_weight": np.maximum(model.dof_invweight0[dofs], TINY),
    }


def friction_table(model: MjModel) -> Table:
    dofs = np.flatnonzero((model.dof_frictionloss > 0) & (not is_disabled(model, "frictionloss", "constraint")))
    soft = coefficients(model, model.dof_solref[dofs], model.dof_solimp[dofs])
    impedance = soft["min_impedance"]  # Friction has no depth.
    return {
        "dof": dofs,
        "loss": model.dof_frictionloss[dofs],
        "D": impedance / np.maximum((1 - impedance) * model.dof_invweight0[dofs], TINY),
        "damping": soft["damping"],
    }


def actuator_table(model: MjModel) -> Table:
    groups = model.actuator_group
    is_in_disabled_group = (
        (groups >= 0) & (groups <= 30) & (model.opt.disableactuator >> np.clip(groups, 0, 30) & 1 == 1)
    )
    is_on = ~is_in_disabled_group & (not is_disabled(model, "actuation"))
    gain = model.actuator_gainprm[:, :3] * is_on[:, None]
    gain[model.actuator_gaintype != _AFFINE, 1:] = 0
    bias = model.actuator_biasprm[:, :3] * (is_on & (model.actuator_biastype == _AFFINE))[:, None]
    is_clamped = model.actuator_ctrllimited & (not is_disabled(model, "clampctrl"))
    min_control, max_control = _bounds(is_clamped, model.actuator_ctrlrange)
    min_force, max_force = _bounds(model.actuator_forcelimited & is_on, model.actuator_forcerange)
    return {
        "dof": model.jnt_dofadr[model.actuator_trnid[:, 0]],
        "has_stiffness": bias[:, 1] != 0,
        "gear": model.actuator_gear[:, 0].copy(),
        "gain": gain,
        "bias": bias,
        "min_control": min_control,
        "max_control": max_control,
        "min_force": min_force,
        "max_force": max_force,
        "damping": model.actuator_damping * (not is_disabled(model, "damper")),
        "armature": model.actuator_armature.copy(),
    }


def tendon_table(model: MjModel) -> Table:
    """Return the terms of the tendons' lengths, or none at all if some tendon is not a fixed one."""
    terms = slice(None if np.all(model.tendon_type == FIXED_TENDON) else 0)
    return {
        "tendon": np.repeat(np.arange(model.ntendon), model.tendon_num)[terms],
        "dof": model.jnt_dofadr[model.wrap_objid[terms]],
        "coefficient": model.wrap_prm[terms].copy(),
    }
