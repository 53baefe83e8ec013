"""Refuses a model that has features which the engine lacks, and says which they are and how to switch them off."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from widestep._physics.model import MAX_BODIES, MAX_DOFS, MAX_GEOMS, MjModel, Model
from widestep._physics.options import is_disabled, is_enabled, label_of
from widestep._physics.pairs import COLLIDERS, Pairs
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
    yield _Feature(
        "fluid forces", in_option(option.density > 0 or option.viscosity > 0), "set density and viscosity to 0"
    )
    yield _Feature("the noslip solver", in_option(option.noslip_iterations > 0), "set noslip_iterations to 0")
    for flag in _REFUSED_FLAGS:
        yield _Feature(f"the flag {flag}", in_option(is_enabled(model, flag)), f'set <flag {flag}="disable"/>')
    yield _Feature("plugins", _labels(model, "plugin", np.ones(model.nplugin)), "remove them")
    yield _Feature("flexes", _labels(model, "flex", np.ones(model.nflex)), "remove them")
    is_active = model.eq_active0 & (not is_disabled(model, "equality", "constraint"))
    yield _Feature("equality constraints", _labels(model, "equality", is_active), 'set <flag equality="disable"/>')


def _bodies(model: MjModel) -> Iterator[_Feature]:
    yield _Feature("ball joints", _labels(model, "joint", model.jnt_type == BALL), "replace each with three hinges")
    yield _Feature("gravity compensation", _labels(model, "body", model.body_gravcomp), "set gravcomp to 0")
    has_polynomial_damping = np.isin(np.arange(model.njnt), model.dof_jntid[np.nonzero(model.dof_dampingpoly)[0]])
    polynomial = _labels(model, "joint", model.jnt_stiffnesspoly, has_polynomial_damping)
    polynomial += _labels(model, "actuator", model.actuator_dampingpoly)
    yield _Feature("polynomial stiffness or damping", polynomial, "give only the linear coefficient")
    yield _Feature("plastic springs", _labels(model, "joint", model.jnt_plasticadr >= 0), "remove springyield")


def _actuators(model: MjModel) -> Iterator[_Feature]:
    is_on_joint = model.actuator_trntype <= 1  # That is `joint` or `jointinparent`, which agree on a hinge or a slide.
    joint_types = model.jnt_type[model.actuator_trnid[is_on_joint, 0]]
    is_on_joint[is_on_joint] = ~np.isin(joint_types, (FREE, BALL))
    remedy = "use a motor, a position servo or a velocity servo"
    yield _Feature(
        "actuators that do not drive one hinge or slide", _labels(model, "actuator", ~is_on_joint), "remove them"
    )
    with_state = _labels(model, "actuator", model.actuator_dyntype, model.actuator_actnum)
    yield _Feature("actuators with an activation state", with_state, f"{remedy}, without dyntype or timeconst")
    special = _labels(model, "actuator", model.actuator_gaintype > 1, model.actuator_biastype > 1)
    yield _Feature("gains or biases that are not affine, such as those of muscles", special, remedy)
    yield _Feature("delayed controls", _labels(model, "actuator", model.actuator_delay), "set delay to 0")


def _tendons(model: MjModel) -> Iterator[_Feature]:
    """Yield the ways in which a tendon exerts a force. One that is only measured does no harm."""
    is_limited = model.tendon_limited & (not is_disabled(model, "limit", "constraint"))
    yield _Feature("tendon limits", _labels(model, "tendon", is_limited), 'set limited="false"')
    names = "stiffness", "stiffnesspoly", "damping", "dampingpoly", "armature", "frictionloss", "capnum"
    passive = _labels(model, "tendon", *(getattr(model, f"tendon_{name}") for name in names))
    yield _Feature("tendon forces", passive, "set their stiffness, damping, armature and friction to 0")


def _contacts(model: MjModel, pairs: Pairs) -> Iterator[_Feature]:
    types = pairs.types(model)
    switch_off = "keep them apart with contype and conaffinity or <exclude>, or use spheres and capsules"

    def geoms_of(chosen: np.ndarray) -> np.ndarray:
        return np.isin(np.arange(model.ngeom), pairs.geoms[chosen])

    for missing in sorted(set(types) - COLLIDERS.keys()):
        geoms = geoms_of(np.array([each == missing for each in types]))
        yield _Feature(f"{missing[0]}-{missing[1]} collisions", _labels(model, "geom", geoms), switch_off)
    for condim in np.unique(pairs.condim[pairs.condim > 3]):
        # A geom that only meets one with a higher condim is not the cause, but those of an explicit pair are.
        geoms = geoms_of(pairs.condim == condim)
        causes = geoms & (model.geom_condim == condim)
        yield _Feature(f"condim {condim}", _labels(model, "geom", causes if causes.any() else geoms), "set condim to 3")
    collides = geoms_of(np.ones(len(types), np.bool_))
    adhesive = _labels(model, "geom", model.geom_adhesion * collides) + _labels(model, "pair", model.pair_adhesion)
    yield _Feature("adhesion", adhesive, "set adhesion to 0")
    yield _Feature(
        "moving surfaces", _labels(model, "geom", model.geom_surfacevel * collides[:, None]), "remove surfacevel"
    )
