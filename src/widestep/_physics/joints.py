"""Builds the engine's tables of what acts in the joints: springs, dampers, limits and dry friction."""

import numpy as np

from widestep._physics.model import MjModel, Table
from widestep._physics.options import is_disabled
from widestep._physics.softness import TINY, SoftnessTable, coefficients
from widestep._physics.tree import BALL, FREE, Tree


def bounds(is_limited: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Return the lower and the upper bounds as two rows, which are infinite where there is no limit."""
    return np.where(is_limited[:, None], ranges, (-np.inf, np.inf)).T


def dof_table(model: MjModel, tree: Tree) -> Table:
    joints = model.dof_jntid
    is_limited = model.jnt_actfrclimited[joints] & (not is_disabled(model, "actuation"))
    min_force, max_force = bounds(is_limited, model.jnt_actfrcrange[joints])
    return {
        "limb": tree.dof_limbs(),
        "qpos": model.jnt_qposadr[joints],
        "is_free": model.jnt_type[joints] == FREE,
        "is_ball": model.jnt_type[joints] == BALL,
        "turn": np.array([turn.columns for turn in tree.turns]),
        "turn_quaternion": np.array([turn.quaternion for turn in tree.turns]),
        "stiffness": model.jnt_stiffness[joints] * (not is_disabled(model, "spring")),
        "damping": model.dof_damping * (not is_disabled(model, "damper")),
        "armature": model.dof_armature.copy(),
        "min_force": min_force,
        "max_force": max_force,
    }


def joint_tables(model: MjModel, softnesses: SoftnessTable) -> dict[str, Table]:
    """Return the tables of the joints' limits and dry friction."""
    weights = model.dof_invweight0

    def limits(is_chosen: np.ndarray, ranges: np.ndarray) -> Table:
        joints = np.flatnonzero(model.jnt_limited & is_chosen)
        columns = ranges, model.jnt_margin, model.jnt_solref, model.jnt_solimp, weights[model.jnt_dofadr]
        return limit_rows(model, softnesses, model.jnt_dofadr[joints], *(column[joints] for column in columns))

    angles = np.stack([np.full(model.njnt, -np.inf), model.jnt_range.max(axis=1)], axis=1)
    return {
        "limits": limits(model.jnt_type > BALL, model.jnt_range),
        "ball_limits": limits(model.jnt_type == BALL, angles),
        "frictions": friction_rows(model, model.dof_frictionloss, model.dof_solref, model.dof_solimp, weights),
    }


def limit_rows(model: MjModel, softnesses: SoftnessTable, targets: np.ndarray, *columns: np.ndarray) -> Table:
    """Return the limits of some dofs or tendons, from each one's range, margin, solref, solimp and inverse weight."""
    ranges, margins, solref, solimp, weights = columns
    rows = np.arange(0 if is_disabled(model, "limit", "constraint") else len(targets))
    low, high = (ranges + margins[:, None] * (1, -1))[rows].T
    # If the margins overlap, both ends can act at once. The upper one then gets a row of its own.
    overlap = low > high
    rows = np.concatenate([rows, rows[overlap]])
    return {
        "dof": targets[rows],
        "softness": softnesses.add(solref[rows], solimp[rows]),
        "low": np.concatenate([low, np.full(overlap.sum(), -np.inf)]),
        "high": np.concatenate([np.where(overlap, np.inf, high), high[overlap]]),
        "inverse_weight": np.maximum(weights[rows], TINY),
    }


def friction_rows(
    model: MjModel, loss: np.ndarray, solref: np.ndarray, solimp: np.ndarray, weights: np.ndarray
) -> Table:
    """Return the dry friction of those dofs, or those tendons, that have any."""
    rows = np.flatnonzero((loss > 0) & (not is_disabled(model, "frictionloss", "constraint")))
    soft = coefficients(model, solref[rows], solimp[rows])
    impedance = soft["min_impedance"]  # Friction has no depth.
    return {
        "dof": rows,
        "loss": loss[rows],
        "D": impedance / np.maximum((1 - impedance) * weights[rows], TINY),
        "damping": soft["damping"],
    }
