"""Builds the engine's tables of fixed tendons, with their springs, dampers, limits and dry friction."""

import numpy as np
from numpy.typing import ArrayLike

from widestep._physics.joints import friction_rows, limit_rows
from widestep._physics.model import MjModel, Table, table_of
from widestep._physics.options import is_disabled
from widestep._physics.softness import SoftnessTable

FIXED_TENDON = 0  # This is its value in `tendon_type`.


class TendonTables:
    """Holds the model's own tendons, and any hidden ones that are added. A spatial tendon has no terms."""

    def __init__(self, model: MjModel) -> None:
        self._model = model
        self._tendons: list[tuple[object, ...]] = []
        self._terms: list[tuple[object, ...]] = []
        stiffness = model.tendon_stiffness * (not is_disabled(model, "spring"))
        damping = model.tendon_damping * (not is_disabled(model, "damper"))
        for tendon, first in enumerate(model.tendon_adr):
            terms = slice(first, first + model.tendon_num[tendon] * (model.tendon_type[tendon] == FIXED_TENDON))
            passive = stiffness[tendon], damping[tendon], model.tendon_lengthspring[tendon]
            self.add(model.jnt_dofadr[model.wrap_objid[terms]], model.wrap_prm[terms], passive=passive)

    def add(
        self, dofs: ArrayLike, coefficients: ArrayLike, has_length: bool = True, passive: tuple = (0, 0, (0, 0))
    ) -> int:
        """Add a tendon, and return its row. `passive` is its stiffness, its damping and its two lengths of rest."""
        first, dofs = len(self._terms), np.ravel(dofs).tolist()
        self._terms += [(dof, has_length, each) for dof, each in zip(dofs, np.ravel(coefficients), strict=True)]
        branch = [max(dofs, default=-1)]
        while branch[-1] >= 0:
            branch.append(self._model.dof_parentid[branch[-1]])
        self._tendons.append((first, len(self._terms), set(dofs) <= set(branch), *passive))
        return len(self._tendons) - 1

    def tables(self, softnesses: SoftnessTable) -> dict[str, Table]:
        model, weights = self._model, self._model.tendon_invweight0
        limited = np.flatnonzero(model.tendon_limited)
        limits = model.tendon_range, model.tendon_margin, model.tendon_solref_lim, model.tendon_solimp_lim, weights
        return {
            "tendons": table_of(
                ("first_term", "end_term", "is_implicit", "stiffness", "damping", "rest"), self._tendons
            ),
            "tendon_terms": table_of(("dof", "has_length", "coefficient"), self._terms),
            "tendon_limits": limit_rows(model, softnesses, limited, *(column[limited] for column in limits)),
            "tendon_frictions": friction_rows(
                model, model.tendon_frictionloss, model.tendon_solref_fri, model.tendon_solimp_fri, weights
            ),
        }
