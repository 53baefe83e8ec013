"""Refuses values that make no physical sense. MuJoCo's compiler stops most of them, but an MjModel can be edited."""

import operator

import numpy as np

from widestep._base.inputs import first_entry
from widestep._physics.coverage import IMPLEMENTED
from widestep._physics.model import MjModel

# A negative gap would end a contact before its margin does, so gaps are harmless only if they are not negative.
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


def _require(name: str, values: np.ndarray, good: np.ndarray, rule: str) -> None:
    if not good.all():
        raise ValueError(f"in the model, {first_entry(name, values, ~good)}, but must {rule}")
