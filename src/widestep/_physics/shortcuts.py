"""Derives the columns that only make the engine faster, from a model's other tables.

A stored model does not hold them, so the engine can be tuned without a new version of any file format.
"""

from collections.abc import Mapping

import numpy as np

from widestep._physics.model import Table

# These are the values of a geom's `collides`, which is 0 if it touches nothing.
WITH_WORLD_ONLY, WITH_LINKS = 1, 2


def with_shortcuts(tables: Mapping[str, Table]) -> dict[str, Table]:
    """Return the tables with the derived columns added. cext/tasks/spatial/mechanics/model.h explains those."""
    links, dofs, geoms, pairs = (tables[name] for name in ("links", "dofs", "geoms", "pairs"))
    can_sleep, has_odometer = _sleeping_pairs(geoms, pairs)
    return {
        **tables,
        "dofs": {**dofs, "source_axes": _source_axes(dofs)},
        "geoms": {**geoms, "has_odometer": has_odometer},
        "sites": {**tables["sites"], "has_odometer": np.zeros_like(tables["sites"]["collides"])},
        "pairs": {**pairs, "can_sleep": can_sleep},
        "links_by_depth": {"value": _by_depth(links)},
    }


def _source_axes(dofs: Table) -> np.ndarray:
    """Return, for each axis that a dof's turn gives, the axis before the turn that it lies along, or else -1."""
    turns = np.reshape(dofs["turn"], (-1, 3, 3))
    only_swaps_axes = np.count_nonzero(turns, axis=(1, 2)) == 3
    return np.where(only_swaps_axes[:, None], np.abs(turns).argmax(axis=2), -1)


def _sleeping_pairs(geoms: Table, pairs: Table) -> tuple[np.ndarray, np.ndarray]:
    """Return which pairs can sleep, and which geoms need an odometer for that.

    An odometer costs about as much as testing one pair. So a link's geom that can touch only the world goes without.
    """
    meets_links = np.equal(geoms["collides"], WITH_LINKS)
    members = np.column_stack([pairs["geom1"], pairs["geom2"]]).astype(np.intp)
    can_sleep = meets_links[members[:, 0]] | meets_links[members[:, 1]]
    return can_sleep, np.isin(np.arange(len(meets_links)), members[can_sleep])


def _by_depth(links: Table) -> np.ndarray:
    """Return the links other than the world: first its children, then theirs, and so on."""
    depths = [0]
    for parent in np.asarray(links["parent"])[1:]:
        depths.append(depths[parent] + 1)
    return np.argsort(depths, kind="stable")[1:]
