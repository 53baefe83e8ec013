"""Reads an MjModel into the tables of the 3D engine. MuJoCo parses models, and takes no part in a step."""

import errno
import functools
import importlib.metadata
import importlib.util
import os
from types import ModuleType

import numpy as np

from widestep._base.errors import import_extra
from widestep._physics import joints, shapes
from widestep._physics.actuators import SITE_DRIVE, actuator_table
from widestep._physics.coverage import warn_of_unknown_fields
from widestep._physics.equalities import equality_table
from widestep._physics.model import MjModel, Model, Table
from widestep._physics.mounts import MountTable
from widestep._physics.options import is_disabled, label_of, name_of
from widestep._physics.pairs import find_pairs, pair_table
from widestep._physics.refusals import INTEGRATORS, require_supported, require_within_limits
from widestep._physics.sensors import SensorTables, has_rangefinder, missing_sensors
from widestep._physics.softness import SoftnessTable
from widestep._physics.tendons import FIXED_TENDON, TendonTables
from widestep._physics.tree import BALL, FREE, Tree
from widestep._physics.validity import require_valid_values

_OLDEST_MUJOCO = 4, 2
# These name the positions, and then the velocities, of each joint that has several.
_JOINT_PARTS = {
    FREE: (("x", "y", "z", "qw", "qx", "qy", "qz"), ("vx", "vy", "vz", "wx", "wy", "wz")),
    BALL: (("qw", "qx", "qy", "qz"), ("wx", "wy", "wz")),
}


def has_mujoco() -> bool:
    """Return True if a MuJoCo that can read our models is installed, without importing it."""
    return importlib.util.find_spec("mujoco") is not None and not _installed_mujoco_is_too_old()


@functools.cache
def _installed_mujoco_is_too_old() -> bool:
    try:
        return _is_too_old(importlib.metadata.version("mujoco"))
    except importlib.metadata.PackageNotFoundError:  # It was not installed as a package, so only an import can tell.
        return False


def _is_too_old(version: str) -> bool:
    return tuple(map(int, version.split(".")[:2])) < _OLDEST_MUJOCO


def import_mujoco(feature: str) -> ModuleType:
    """Return MuJoCo, or raise an ImportError that says what to install for this feature."""
    mujoco = import_extra("mujoco", "mujoco", feature)
    if _is_too_old(mujoco.__version__):
        raise ImportError(f"{feature} needs MuJoCo 4.2 or later, not {mujoco.__version__}: install widestep[mujoco]")
    return mujoco


def as_mujoco_model(source: "MjModel | str | os.PathLike[str]", feature: str) -> MjModel:
    """Return the MjModel that was given, or the one in a file. `feature` is what needs it."""
    mujoco = import_mujoco(feature)
    model = _compile(mujoco, os.fsdecode(source)) if isinstance(source, str | os.PathLike) else source
    if not isinstance(model, mujoco.MjModel):
        raise TypeError(f"model must be a mujoco.MjModel or the path of its file, not {type(model).__name__}")
    return model


def read_model(source: "MjModel | str | os.PathLike[str]", feature: str) -> Model:
    """Return a copy of an MjModel, or of the model in a file, for the engine. `feature` is what needs it."""
    model = as_mujoco_model(source, feature)
    require_within_limits(model)
    require_valid_values(model)
    warn_of_unknown_fields(model)
    return Model(
        _tables(model),
        timestep=float(model.opt.timestep),
        gravity=0.0 - float(model.opt.gravity[2]),
        body_names=tuple(name_of(model, "body", body) for body in range(model.nbody)),
        body_mass=model.body_mass.copy(),
        qpos0=model.qpos0.copy(),
        state_names=_state_names(model),
        ctrlrange=model.actuator_ctrlrange.copy(),
        field_shapes=_field_shapes(model),
        missing_sensors=tuple(missing_sensors(model)),
        spatial_tendons=tuple(
            label_of(model, "tendon", each) for each in np.flatnonzero(model.tendon_type != FIXED_TENDON)
        ),
    )


def _compile(mujoco: ModuleType, path: str) -> MjModel:
    if path.lstrip().startswith("<"):
        raise ValueError("model is XML text, not a path: pass mujoco.MjModel.from_xml_string(text)")
    if not os.path.isfile(path):
        raise FileNotFoundError(errno.ENOENT, "there is no such model file", path)
    try:
        return (mujoco.MjModel.from_binary_path if path.endswith(".mjb") else mujoco.MjModel.from_xml_path)(path)
    except ValueError as error:
        raise ValueError(f"MuJoCo cannot read {path}: {error}") from None


def _tables(model: MjModel) -> dict[str, Table]:
    pairs = find_pairs(model)
    require_supported(model, pairs)
    tree, softnesses = Tree(model), SoftnessTable(model)
    tendons, mounts = TendonTables(model), MountTable(model, tree)
    pair_rows, contact_memory = pair_table(model, pairs, tree.moving_links(), softnesses)
    equalities, equality_rows = equality_table(model, tendons, mounts, softnesses)
    tables = {
        "coordinates": {"initial": model.qpos0.copy(), "spring_rest": model.qpos_spring.copy()},
        "limbs": tree.limb_table(),
        "links": tree.link_table(),
        "dofs": joints.dof_table(model, tree),
        "bodies": shapes.body_table(model, tree),
        "sites": shapes.site_table(model, tree),
        "mocaps": shapes.mocap_table(model),
        "fluid_boxes": shapes.fluid_table(model, tree),
        "actuators": actuator_table(model, tree, tendons, mounts),
        "equalities": equalities,
        "pairs": pair_rows,
        **shapes.geom_tables(model, tree, pair_rows, has_rangefinder(model)),
        **joints.joint_tables(model, softnesses),
        **SensorTables(model, tree, mounts).tables(),
    }
    options = {
        **_options(model, tables["dofs"], tables["actuators"]),
        **contact_memory,
        **shapes.picture_options(model),
        "equality_rows": [equality_rows],
    }
    tables |= tendons.tables(softnesses)
    return tables | {"options": options, "mounts": mounts.table(), "softnesses": softnesses.table()}


def _options(model: MjModel, dofs: Table, actuators: Table) -> Table:
    option = model.opt
    # In MuJoCo, a joint's negative damping is implicit only if some other damping makes the step so.
    has_damping = np.any(np.greater(dofs["damping"], 0)) or np.any(actuators["damping"])
    is_euler_damped = option.integrator == INTEGRATORS["Euler"] and has_damping and not is_disabled(model, "eulerdamp")
    has_feedback = any(np.asarray(actuators[name])[:, 1:].any() for name in ("gain", "bias"))
    values = {
        "integrator": option.integrator,
        "is_elliptic": option.cone,
        "is_implicit": is_euler_damped or option.integrator == INTEGRATORS["implicitfast"],
        "has_servos": has_feedback or model.na > 0 or SITE_DRIVE in model.actuator_trntype,
        "has_multiccd": not is_disabled(model, "multiccd"),
        "na": model.na,
        "ntendon": model.ntendon,
        "nsensordata": model.nsensordata,
        "timestep": option.timestep,
        "impratio": max(option.impratio, 1e-15),
        "has_gravity": not is_disabled(model, "gravity"),
        "sideways_gravity": option.gravity[:2],
        "density": max(option.density, 0),
        "viscosity": max(option.viscosity, 0),
        "wind": option.wind,
    }
    return {name: np.array([value]) for name, value in values.items()}


def _state_names(model: MjModel) -> tuple[str, ...]:
    positions, velocities = [], []
    for joint in range(model.njnt):
        name, parts = name_of(model, "joint", joint) or f"joint{joint}", _JOINT_PARTS.get(model.jnt_type[joint])
        positions += [f"{name}_{part}" for part in parts[0]] if parts else [name]
        velocities += [f"{name}_{part}" for part in (parts[1] if parts else ["velocity"])]
    return *positions, *velocities


def _field_shapes(model: MjModel) -> dict[str, tuple[int, ...]]:
    of_bodies = {"xpos": 3, "xquat": 4, "xmat": 9, "xipos": 3, "subtree_com": 3, "cinert": 10, "cvel": 6, "cfrc_ext": 6}
    return {
        "time": (),
        "qpos": (model.nq,),
        "qvel": (model.nv,),
        "act": (model.na,),
        "ctrl": (model.nu,),
        **{name: (model.nbody, size) for name, size in of_bodies.items()},
        "site_xpos": (model.nsite, 3),
        "site_xmat": (model.nsite, 9),
        "geom_xpos": (model.ngeom, 3),
        "actuator_force": (model.nu,),
        "qfrc_actuator": (model.nv,),
        "sensordata": (model.nsensordata,),
        "ten_length": (model.ntendon,),
        "ten_velocity": (model.ntendon,),
    }
