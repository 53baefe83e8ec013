"""Refuses values that make no physical sense. MuJoCo's compiler stops most of them, but an MjModel can be edited."""

import operator

import numpy as np

from widestep._base.inputs import first_entry
from widestep._physics.actuators import JOINT_IN_PARENT_DRIVE, SITE_DRIVE, TENDON_DRIVE
from widestep._physics.coverage import IMPLEMENTED
from widestep._physics.equalities import JOINTS, TENDONS, WELD
from widestep._physics.model import MjModel
from widestep._physics.mounts import BODY
from widestep._physics.pairs import HFIELD, MESH

# A negative gap would end a contact before its margin does, which the engine knows nothing of.
_NOT_NEGATIVE = (
    *("body_mass", "body_inertia", "body_invweight0", "dof_invweight0", "dof_frictionloss"),
    *("geom_rbound", "geom_gap", "pair_gap"),
)
_UNIT_VECTORS = "body_quat", "body_iquat", "geom_quat", "site_quat", "jnt_axis"
_CHOICES = {
    "geom_condim": (1, 3, 4, 6),
    "pair_dim": (1, 3, 4, 6),
    "opt.cone": (0, 1),
    "opt.fricmix": (0, 1, 2),
    "opt.solmix": (0, 1),
}


def require_valid_values(model: MjModel) -> None:
    """Raise ValueError for the first entry of the model that the engine could not give a meaning to."""
    for name in dict.fromkeys((*IMPLEMENTED, *_NOT_NEGATIVE, "mesh_vert")):
        if name == "opt" or name.startswith("mj"):  # These are the struct of the options, and its flags.
            continue
        values = np.asarray(operator.attrgetter(name)(model))
        if name.endswith("range"):
            _require(name, values, ~np.isnan(values), "be a number")
        else:
            _require(name, values, np.isfinite(values), "be finite")
        if name in _NOT_NEGATIVE:
            _require(name, values, values >= 0, "not be negative")
        if name in _CHOICES:
            _require(name, values, np.isin(values, _CHOICES[name]), f"be one of {_CHOICES[name]}")
        if name in _UNIT_VECTORS:
            lengths = np.linalg.norm(values, axis=1)
            _require(f"the length of {name}", lengths, np.abs(lengths - 1) < 1e-3, "be 1")
    _require_valid_height_fields(model)
    _require_valid_references(model)
    lengths = np.linalg.norm(model.eq_data[:, 6:10], axis=1)
    has_quaternion = (model.eq_type == WELD) & (model.eq_objtype == BODY) & model.eq_active0
    _require("the length of the quaternion in eq_data", lengths, ~has_quaternion | (np.abs(lengths - 1) < 1e-3), "be 1")


def _require_valid_height_fields(model: MjModel) -> None:
    heights, first, rows = model.hfield_data, model.hfield_adr, model.hfield_nrow
    _require("hfield_size", model.hfield_size, model.hfield_size > 0, "be positive")
    _require("hfield_data", heights, (heights >= 0) & (heights <= 1), "be from 0 to 1, as hfield_size scales it")
    _require("hfield_adr", first, first >= 0, "not be negative")
    fits = first + rows.astype(np.int64) * model.hfield_ncol <= len(heights)
    _require("hfield_nrow", rows, fits, "be small enough for that many rows of hfield_ncol to fit in hfield_data")


def _require_valid_references(model: MjModel) -> None:
    """Check the indices that the engine follows as they are."""
    drives, targets, ends = model.actuator_trntype, model.actuator_trnid[:, 0], model.eq_obj1id
    references = (
        ("geom_dataid", model.geom_dataid, model.geom_type == HFIELD, model.nhfield, "a height field"),
        ("geom_dataid", model.geom_dataid, model.geom_type == MESH, model.nmesh, "a mesh"),
        ("actuator_trnid", targets, drives <= JOINT_IN_PARENT_DRIVE, model.njnt, "a joint"),
        ("actuator_trnid", targets, drives == TENDON_DRIVE, model.ntendon, "a tendon"),
        ("actuator_trnid", targets, drives == SITE_DRIVE, model.nsite, "a site"),
        ("actuator_actadr", model.actuator_actadr, model.actuator_actadr != -1, model.na, "an activation"),
        ("eq_obj1id", ends, model.eq_type == JOINTS, model.njnt, "a joint"),
        ("eq_obj1id", ends, model.eq_type == TENDONS, model.ntendon, "a tendon"),
    )
    for name, indices, is_used, count, what in references:
        _require(name, indices, ~is_used | ((indices >= 0) & (indices < count)), f"be the index of {what}")


def _require(name: str, values: np.ndarray, good: np.ndarray, rule: str) -> None:
    if not good.all():
        raise ValueError(f"in the model, {first_entry(name, values, ~good)}, but must {rule}")
