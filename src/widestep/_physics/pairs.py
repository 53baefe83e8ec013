"""Lists the pairs of geoms that can touch, with the parameters of their contacts."""

from dataclasses import dataclass, fields

import numpy as np

from widestep._physics.model import MAX_CONTACTS, MAX_PAIRS, MjModel, Table
from widestep._physics.options import is_disabled, is_enabled
from widestep._physics.packing import engine_description
from widestep._physics.softness import SoftnessTable, coefficients, mixed_solimp, mixed_solref

PLANE, HFIELD, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX, MESH, SDF = range(9)  # These are the values of mjtGeom.

# A contact's D is at most this many times the mass that it acts on. Beyond that, float32 would lose the mass itself.
_MAX_STIFFNESS = 3e4


def _max_points() -> np.ndarray:
    """Return the most points of contact for each pair of types, with the lower type as the row."""
    points = np.full((SDF, SDF), 4)
    points[[SPHERE, ELLIPSOID], :] = points[:, [SPHERE, ELLIPSOID]] = 1
    points[PLANE, CAPSULE] = points[CAPSULE, BOX] = 2
    points[CAPSULE, CAPSULE] = 3  # One is for crossed axes, and two are for parallel ones.
    points[BOX, BOX], points[HFIELD, :] = 8, engine_description()["sizes"]["points"]
    return points


def is_simple_pair(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return which pairs of types have a collider that needs neither a hull nor all the axes of a placed geom."""
    return np.where(first == PLANE, second != MESH, (first != HFIELD) & (second <= CAPSULE))


@dataclass(frozen=True)
class Pairs:
    """Pairs of geoms, with a row for each in every array. In `geoms`, the one of the lower type comes first."""

    geoms: np.ndarray
    condim: np.ndarray
    margin: np.ndarray
    friction: np.ndarray  # This has two coefficients for sliding, one for spinning, and two for rolling.
    solref: np.ndarray
    solreffriction: np.ndarray
    solimp: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Pairs":
        return Pairs(*(getattr(self, each.name)[rows] for each in fields(self)))

    def __add__(self, other: "Pairs") -> "Pairs":
        return Pairs(*(np.concatenate([getattr(self, each.name), getattr(other, each.name)]) for each in fields(self)))


def find_pairs(model: MjModel) -> Pairs:
    """Return the pairs whose contacts can move something: the explicit ones, and those that pass MuJoCo's filters."""
    explicit = Pairs(
        _by_type(model, np.stack([model.pair_geom1, model.pair_geom2], axis=1)),
        *(model.pair_dim, model.pair_margin, model.pair_friction),
        *(model.pair_solref, model.pair_solreffriction, model.pair_solimp),
    )
    pairs = explicit + _mixed(model, _by_type(model, _filtered(model)))
    has_solid = model.geom_type[pairs.geoms[:, 1]] > HFIELD  # Planes and height fields do not meet one another.
    pairs = pairs[has_solid & can_move(model, pairs.geoms) & (not is_disabled(model, "contact", "constraint"))]
    _require_few(len(pairs.geoms))
    if is_enabled(model, "override"):  # These arrays are copies by now.
        option = model.opt
        pairs.margin[:], pairs.friction[:], pairs.solimp[:] = option.o_margin, option.o_friction, option.o_solimp
        pairs.solref[:] = pairs.solreffriction[:] = option.o_solref
    return pairs


def can_move(model: MjModel, geoms: np.ndarray) -> np.ndarray:
    """Return, for each row of two geoms, whether a force between them would move anything."""
    welds = model.body_weldid[model.geom_bodyid[geoms]]
    return (welds[:, 0] != welds[:, 1]) & (model.body_dofnum[welds] > 0).any(axis=1)


def _require_few(count: int) -> None:
    if count > MAX_PAIRS:
        raise ValueError(
            f"the model has {count:,} pairs of geoms that could touch, but the limit is {MAX_PAIRS:,}: "
            "leave some out with contype and conaffinity"
        )


def _by_type(model: MjModel, geoms: np.ndarray) -> np.ndarray:
    types = model.geom_type[geoms]
    return np.where(types[:, :1] > types[:, 1:], geoms[:, ::-1], geoms)


def _match(contype: np.ndarray, conaffinity: np.ndarray) -> np.ndarray:
    """Return a square array that is True where the type of either element shares a bit with the other's affinity."""
    matches = (contype[:, None] & conaffinity) != 0
    return matches | matches.T


def _filtered(model: MjModel) -> np.ndarray:
    """Return the (pairs, 2) geoms that MuJoCo tests without being given an explicit pair for them."""
    if is_disabled(model, "contact", "constraint"):
        return np.zeros((0, 2), np.intp)
    weld = model.body_weldid
    moves = model.body_dofnum[weld] > 0
    bodies = (weld[:, None] != weld) & (moves[:, None] | moves) & _match(model.body_contype, model.body_conaffinity)
    if not is_disabled(model, "filterparent"):
        is_parent = (weld[model.body_parentid[weld]][:, None] == weld) & (weld != 0) & (weld[:, None] != 0)
        bodies &= ~(is_parent | is_parent.T)
    one, other = divmod(model.exclude_signature, 1 << 16)
    bodies[one, other] = bodies[other, one] = False

    geoms = _match(model.geom_contype, model.geom_conaffinity) & bodies[np.ix_(model.geom_bodyid, model.geom_bodyid)]
    geoms[model.pair_geom1, model.pair_geom2] = geoms[model.pair_geom2, model.pair_geom1] = False
    _require_few(int(np.count_nonzero(geoms)) // 2)
    return np.argwhere(np.triu(geoms))


def _mixed(model: MjModel, geoms: np.ndarray) -> Pairs:
    """Return the pairs with parameters from their geoms. A geom of higher priority decides all but the margin."""
    one, other = geoms.T
    is_tied = model.geom_priority[one] == model.geom_priority[other]
    winner = np.where(model.geom_priority[one] > model.geom_priority[other], one, other)
    friction = model.geom_friction[:, (0, 0, 1, 2, 2)]
    mixes = (
        np.maximum(friction[one], friction[other]),
        np.sqrt(friction[one] * friction[other]),
        np.minimum(friction[one], friction[other]),
    )

    def chosen(mixed: np.ndarray, own: np.ndarray) -> np.ndarray:
        return np.where(is_tied, mixed.T, own[winner].T).T

    return Pairs(
        geoms,
        condim=chosen(model.geom_condim[geoms].max(axis=1), model.geom_condim),
        margin=model.geom_margin[geoms].sum(axis=1),
        friction=chosen(mixes[model.opt.fricmix], friction),
        solref=chosen(mixed_solref(model, model.geom_solref[one], model.geom_solref[other]), model.geom_solref),
        solreffriction=np.zeros((len(geoms), 2)),
        solimp=chosen(mixed_solimp(model, model.geom_solimp[one], model.geom_solimp[other]), model.geom_solimp),
    )


def pair_table(model: MjModel, pairs: Pairs, body_links: np.ndarray, softnesses: SoftnessTable) -> tuple[Table, Table]:
    """Return the engine's table of pairs, and the options that count the contacts which they need memory for."""
    links = body_links[model.geom_bodyid[pairs.geoms]]
    pairs = pairs[np.lexsort((links.max(axis=1), links.min(axis=1) > 0))]
    bodies = model.geom_bodyid[pairs.geoms]
    is_flipped = body_links[bodies[:, 1]] == 0
    bodies = np.where(is_flipped[:, None], bodies[:, ::-1], bodies)
    links = body_links[bodies]
    # These have a column for the sliding contacts, and one for the rolling ones.
    is_of_kind = (pairs.condim[:, None] > 3) == (False, True)
    points = _max_points()[tuple(model.geom_type[pairs.geoms].T)][:, None] * is_of_kind
    world_points = points * (links[:, :1] == 0)

    # A body whose centre of mass cannot move has an inverse weight of 0, so the mass itself sets the scale there.
    inverse_weight = model.body_invweight0[bodies, 0].sum(axis=1)
    inverse_mass = 1 / np.maximum(model.body_subtreemass[model.body_weldid[bodies[:, 1]]], 1e-15)
    has_own_solref = pairs.solreffriction.any(axis=1, keepdims=True) & (model.opt.cone == 1)
    friction_solref = np.where(has_own_solref, pairs.solreffriction, pairs.solref)
    table = {
        **dict(
            zip(
                ("geom1", "geom2", "link1", "link2", "body1", "body2"),
                (*pairs.geoms.T, *links.T, *bodies.T),
                strict=True,
            )
        ),
        "is_flipped": is_flipped,
        "condim": pairs.condim,
        "softness": softnesses.add(pairs.solref, pairs.solimp),
        "first_point": (np.cumsum(world_points, axis=0) - world_points)[is_of_kind],
        "reach": model.geom_rbound[pairs.geoms].sum(axis=1) + pairs.margin,
        "margin": pairs.margin,
        "inverse_weight": inverse_weight,
        "max_D": _MAX_STIFFNESS / np.where(inverse_weight > 1e-6 * inverse_mass, inverse_weight, inverse_mass),
        "friction": pairs.friction,
        "friction_damping": coefficients(model, friction_solref, pairs.solimp)["damping"],
    }
    slots = np.minimum((points - world_points).sum(axis=0), MAX_CONTACTS)
    return table, {"world_points": [world_points.sum(axis=0)], "slots": [slots]}
