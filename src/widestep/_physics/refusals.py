"""Refuses a model that has features which the engine lacks, and says which they are and how to switch them off."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from widestep._physics import actuators
from widestep._physics.equalities import TENDONS, active_equalities
from widestep._physics.joints import bounds
from widestep._physics.model import MAX_BODIES, MAX_DOFS, MAX_GEOMS, MjModel, Model
from widestep._physics.options import is_disabled, is_enabled, label_of
from widestep._physics.pairs import CAPSULE, HFIELD, MESH, SDF, Pairs
from widestep._physics.tendons import FIXED_TENDON
from widestep._physics.tree import BALL, FREE

INTEGRATORS = {"Euler": 0, "RK4": 1, "implicitfast": 3}  # These are the values of MuJoCo's mjtIntegrator.
_REFUSED_FLAGS = ("sleep", "diagexact", "speculative")
_LISTED_ELEMENTS = 8  # A message names this many elements for each feature, and counts the rest.


class _Feature(NamedTuple):
    name: str
    elements: Sequence[str]  # The feature is in use unless this is empty.
    remedy: str


def require_within_limits(model: MjModel) -> None:
    """Raise ValueError if the model is too large, or has nothing to simulate."""
    sizes = {"bodies": (model.nbody, MAX_BODIES), "dofs": (model.nv, MAX_DOFS), "geoms": (model.ngeom, MAX_GEOMS)}
    for what, (count, limit) in sizes.items():
        if count > limit:
            raise ValueError(f"the model has {count:,} {what}, but the limit is {limit:,}")
    if model.nv == 0 and model.nflex == 0:
        raise ValueError("the model has no joints, so nothing in it can move")
    if not 0 < model.opt.timestep < np.inf:
        raise ValueError(f"the model's timestep is {model.opt.timestep}, but must be positive and finite")


def require_supported(model: MjModel, pairs: Pairs) -> None:
    """Raise NotImplementedError with a line for each feature of the model that the engine lacks."""
    features = (*_options(model), *_bodies(model), *_actuators(model), *_tendons(model), *_contacts(model, pairs))
    lines = [f"\n- {name}, in {listed(elements)}: {remedy}" for name, elements, remedy in features if elements]
    if lines:
        raise NotImplementedError("widestep's 3D engine lacks these features of the model:" + "".join(lines))


def require_sensors(model: Model) -> None:
    """Raise NotImplementedError unless the engine can compute all of the model's `sensordata`."""
    if model.missing_sensors:
        raise NotImplementedError(
            f"widestep's 3D engine cannot compute sensordata, as it lacks {listed(model.missing_sensors)}: "
            "remove those sensors, or use the other fields"
        )


def listed(elements: Sequence[str]) -> str:
    """Return the first few elements as a list in words."""
    rest = len(elements) - _LISTED_ELEMENTS
    return ", ".join(elements[:_LISTED_ELEMENTS]) + (f" and {rest} more" if rest > 0 else "")


def _labels(model: MjModel, kind: str, *values: np.ndarray) -> list[str]:
    """Return a label for each element that has anything but zeros in any of these arrays."""
    used = np.concatenate([np.nonzero(each)[0] for each in values])
    return [label_of(model, kind, index) for index in np.unique(used)]


def _options(model: MjModel) -> Iterator[_Feature]:
    option = model.opt

    def in_option(is_used: object) -> list[str]:
        return ["<option>"] if is_used else []

    integrators = ", ".join(INTEGRATORS)
    yield _Feature(
        "its integrator", in_option(option.integrator not in INTEGRATORS.values()), f"choose one of {integrators}"
    )
    if option.density > 0 or option.viscosity > 0:
        yield _Feature("the ellipsoid fluid model", _labels(model, "geom", model.geom_fluid[:, 0]), "remove fluidshape")
    yield _Feature("the noslip solver", in_option(option.noslip_iterations > 0), "set noslip_iterations to 0")
    for flag in _REFUSED_FLAGS:
        yield _Feature(f"the flag {flag}", in_option(is_enabled(model, flag)), f'set <flag {flag}="disable"/>')
    yield _Feature("plugins", _labels(model, "plugin", np.ones(model.nplugin)), "remove them")
    yield _Feature("flexes", _labels(model, "flex", np.ones(model.nflex)), "remove them")
    others = _labels(model, "equality", active_equalities(model) & (model.eq_type > TENDONS))
    yield _Feature("equalities other than connect, weld, joint and tendon", others, "remove them")


def _bodies(model: MjModel) -> Iterator[_Feature]:
    yield _Feature("gravity compensation", _labels(model, "body", model.body_gravcomp), "set gravcomp to 0")
    has_polynomial_damping = np.isin(np.arange(model.njnt), model.dof_jntid[np.nonzero(model.dof_dampingpoly)[0]])
    polynomial = _labels(model, "joint", model.jnt_stiffnesspoly, has_polynomial_damping)
    polynomial += _labels(model, "actuator", model.actuator_dampingpoly)
    polynomial += _labels(model, "tendon", model.tendon_stiffnesspoly, model.tendon_dampingpoly)
    yield _Feature("polynomial stiffness or damping", polynomial, "give only the linear coefficient")
    plastic = _labels(model, "joint", model.jnt_plasticadr >= 0) + _labels(
        model, "tendon", model.tendon_plasticadr >= 0
    )
    yield _Feature("plastic springs", plastic, "remove springyield")


def _actuators(model: MjModel) -> Iterator[_Feature]:
    def feature(name: str, is_used: np.ndarray, remedy: str) -> _Feature:
        return _Feature(name, _labels(model, "actuator", is_used), remedy)

    drives, joints = model.actuator_trntype, actuators.driven_joint_types(model)
    is_on_site, is_on_one_dof = drives == actuators.SITE_DRIVE, joints > BALL
    is_known = is_on_one_dof | np.isin(drives, (actuators.JOINT_DRIVE, actuators.TENDON_DRIVE))
    is_known |= is_on_site & (model.actuator_trnid[:, 1] < 0)
    yield feature(
        "transmissions by a slider-crank, a body, a refsite, or jointinparent on a ball or free joint",
        ~is_known | (model.actuator_ctrlnum != 1) | (model.actuator_outnum != 1),
        "drive a joint, a fixed tendon or a site",
    )
    simple = "use a motor, a position servo or a velocity servo"
    is_special = (model.actuator_dyntype > actuators.EXACT_FILTER) | (model.actuator_actnum > 1)
    is_special |= (model.actuator_gaintype > actuators.AFFINE) | (model.actuator_biastype > actuators.AFFINE)
    yield feature("muscles, and other actuators that are not affine with at most a filter", is_special, simple)
    yield feature("delayed controls", model.actuator_delay, "set delay to 0")

    has_term = (model.actuator_gainprm[:, :3] != 0) & (model.actuator_gaintype == actuators.AFFINE)[:, None]
    has_term |= (model.actuator_biasprm[:, :3] != 0) & (model.actuator_biastype == actuators.AFFINE)[:, None]
    yield feature("position servos on ball joints", has_term[:, 1] & (joints == BALL), "use a motor, or three hinges")
    if model.opt.integrator == INTEGRATORS["implicitfast"]:
        is_used = has_term[:, 2] & (is_on_site | (joints == FREE))
        yield feature("velocity feedback on a site or a free joint with implicitfast", is_used, "choose Euler or RK4")
        is_used = _may_undamp(model) & ((drives == actuators.TENDON_DRIVE) | (joints == BALL))
        name = "velocity feedback that can be positive, on a tendon or a ball joint with implicitfast"
        yield feature(name, is_used, "choose Euler or RK4")
    has_own = (model.actuator_damping != 0) | (model.actuator_armature != 0)
    yield feature("an actuator's damping or armature on more than one dof", has_own & ~is_on_one_dof, "set them to 0")


def _may_undamp(model: MjModel) -> np.ndarray:
    """Return whether each actuator has an input at which its force grows with its velocity."""
    is_clamped = model.actuator_ctrllimited & (not is_disabled(model, "clampctrl"))
    controls = bounds(is_clamped, model.actuator_ctrlrange)
    low, high = np.where(
        model.actuator_actadr < 0, controls, bounds(model.actuator_actlimited, model.actuator_actrange)
    )
    gain = model.actuator_gainprm[:, 2] * (model.actuator_gaintype == actuators.AFFINE)
    bias = model.actuator_biasprm[:, 2] * (model.actuator_biastype == actuators.AFFINE)
    return bias + gain * np.select([gain > 0, gain < 0], [high, low]) > 0


def _tendons(model: MjModel) -> Iterator[_Feature]:
    """Yield the ways in which a tendon needs more than the engine has. One that is only drawn does no harm."""
    is_equated = active_equalities(model) & (model.eq_type == TENDONS)
    driven = model.actuator_trnid[model.actuator_trntype == actuators.TENDON_DRIVE, 0]
    acts = np.isin(np.arange(model.ntendon), [*driven, *model.eq_obj1id[is_equated], *model.eq_obj2id[is_equated]])
    acts |= model.tendon_limited & (not is_disabled(model, "limit", "constraint"))
    for name in ("stiffness", "damping", "frictionloss", "capnum"):
        acts |= getattr(model, f"tendon_{name}") != 0
    spatial = _labels(model, "tendon", acts & (model.tendon_type != FIXED_TENDON))
    yield _Feature("spatial tendons that exert a force", spatial, "use a fixed tendon, or an equality")
    yield _Feature("a tendon's armature", _labels(model, "tendon", model.tendon_armature), "set it to 0")
    limited = _labels(model, "tendon", model.tendon_actfrclimited)
    yield _Feature("a tendon's actuatorfrcrange", limited, "give each actuator a forcerange")
    if model.opt.integrator == INTEGRATORS["implicitfast"]:
        negative = _labels(model, "tendon", model.tendon_damping < 0)
        yield _Feature("a tendon's negative damping with implicitfast", negative, "choose Euler or RK4")


def _contacts(model: MjModel, pairs: Pairs) -> Iterator[_Feature]:
    collides, types = np.isin(np.arange(model.ngeom), pairs.geoms), model.geom_type
    yield _Feature("signed distance fields", _labels(model, "geom", collides & (types == SDF)), "use convex meshes")
    lacks_hull = collides & (types == MESH)
    lacks_hull[lacks_hull] = (model.mesh_graphadr < 0)[model.geom_dataid[lacks_hull]]
    remedy = "set contype or conaffinity in the XML, so that MuJoCo's compiler finds it"
    yield _Feature("meshes that collide without a convex hull", _labels(model, "geom", lacks_hull), remedy)
    is_thin = types == HFIELD
    is_thin[is_thin] = (np.minimum(model.hfield_nrow, model.hfield_ncol) < 2)[model.geom_dataid[is_thin]]
    yield _Feature("height fields of one row or column", _labels(model, "geom", is_thin), "give them two or more")
    # On a height field, the contacts within a gap exert no force, but change which of the others MuJoCo keeps.
    on_terrain = np.isin(np.arange(model.ngeom), pairs.geoms[types[pairs.geoms[:, 0]] == HFIELD])
    has_terrain = (types[model.pair_geom1] == HFIELD) | (types[model.pair_geom2] == HFIELD)
    gaps = _labels(model, "geom", model.geom_gap * on_terrain) + _labels(model, "pair", model.pair_gap * has_terrain)
    yield _Feature("a gap in contacts with a height field", gaps, "set gap to 0")
    if is_disabled(model, "nativeccd") and np.any(types[pairs.geoms[:, 1]] > CAPSULE):
        yield _Feature("the libccd collider", ["<option>"], 'remove <flag nativeccd="disable"/>')
    adhesive = _labels(model, "geom", model.geom_adhesion * collides) + _labels(model, "pair", model.pair_adhesion)
    yield _Feature("adhesion", adhesive, "set adhesion to 0")
    yield _Feature(
        "moving surfaces", _labels(model, "geom", model.geom_surfacevel * collides[:, None]), "remove surfacevel"
    )
