"""Builds the engine's table of equality constraints, which mechanics/coupled_rows.h explains."""

import numpy as np

from widestep._physics.model import MjModel, Table, table_of
from widestep._physics.mounts import SITE, MountTable
from widestep._physics.options import is_disabled
from widestep._physics.poses import Pose
from widestep._physics.softness import TINY, SoftnessTable
from widestep._physics.tendons import TendonTables

CONNECT, WELD, JOINTS, TENDONS = range(4)  # These are the values of MuJoCo's mjtEq.
_ROWS = np.array([3, 6, 1, 1])


def active_equalities(model: MjModel) -> np.ndarray:
    """Return whether each equality acts. As in MuJoCo, one between two bodies that cannot move does not."""
    acts = model.eq_active0 & (not is_disabled(model, "equality", "constraint"))
    for each in np.flatnonzero(model.eq_type <= WELD).tolist():
        acts[each] &= model.body_dofnum[model.body_weldid[_bodies(model, each)]].any()
    return acts


def _bodies(model: MjModel, equality: int) -> np.ndarray:
    ends = np.array([model.eq_obj1id[equality], model.eq_obj2id[equality]])
    return model.site_bodyid[ends] if model.eq_objtype[equality] == SITE else ends


def equality_table(
    model: MjModel, tendons: TendonTables, mounts: MountTable, softnesses: SoftnessTable
) -> tuple[Table, int]:
    """Return the table, and the number of its rows of constraint."""
    active = np.flatnonzero(active_equalities(model))
    kinds, data = model.eq_type[active], model.eq_data[active]
    ends = [
        _attachment(model, mounts, each) if model.eq_type[each] <= WELD else _lengths(model, tendons, each)
        for each in active.tolist()
    ]
    rows = _ROWS[kinds]
    table = {
        **table_of(("object1", "object2", "inverse_weight", "rest"), ends),
        "type": np.where(kinds == JOINTS, TENDONS, kinds),
        "softness": softnesses.add(model.eq_solref[active], model.eq_solimp[active]),
        "first_row": np.cumsum(rows) - rows,
        "polynomial": data[:, :5],
        "torque_scale": data[:, 10],
    }
    return table, int(rows.sum())


def _attachment(model: MjModel, mounts: MountTable, equality: int) -> tuple[object, ...]:
    bodies, data = _bodies(model, equality), model.eq_data[equality]
    if model.eq_objtype[equality] == SITE:
        ends = [mounts.of_element(SITE, sites[equality]) for sites in (model.eq_obj1id, model.eq_obj2id)]
    elif model.eq_type[equality] == CONNECT:
        ends = [mounts.in_body(bodies[0], Pose.of(data[:3])), mounts.in_body(bodies[1], Pose.of(data[3:6]))]
    else:
        ends = [mounts.in_body(bodies[0], Pose.of(data[3:6], data[6:10])), mounts.in_body(bodies[1], Pose.of(data[:3]))]
    return *ends, np.maximum(model.body_invweight0[bodies].sum(axis=0), TINY), (0, 0)


def _lengths(model: MjModel, tendons: TendonTables, equality: int) -> tuple[object, ...]:
    ends, rest, weight = [model.eq_obj1id[equality], model.eq_obj2id[equality]], [0, 0], 0
    for side, index in enumerate(ends):
        if index >= 0 and model.eq_type[equality] == JOINTS:
            dof = model.jnt_dofadr[index]
            ends[side], rest[side] = tendons.add(dof, 1), model.qpos0[model.jnt_qposadr[index]]
            weight += model.dof_invweight0[dof]
        elif index >= 0:
            rest[side], weight = model.tendon_length0[index], weight + model.tendon_invweight0[index]
    return *ends, (max(weight, TINY), 0), rest
