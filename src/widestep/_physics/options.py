"""Reads the option flags of an MjModel, and names its elements for messages."""

import numpy as np

from widestep._physics.model import MjModel


def is_disabled(model: MjModel, *flags: str) -> bool:
    """Return True if the model disables any of these features, which are named as in MJCF's <flag>."""
    import mujoco

    return any(model.opt.disableflags & getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag.upper()}").value for flag in flags)


def is_enabled(model: MjModel, flag: str) -> bool:
    """Return True if the model enables a feature that is off by default."""
    import mujoco

    return bool(model.opt.enableflags & getattr(mujoco.mjtEnableBit, f"mjENBL_{flag.upper()}").value)


def name_of(model: MjModel, kind: str, index: int | np.integer) -> str:
    """Return the name of an element, such as a "body" or a "geom", or "" if it has none."""
    import mujoco

    return mujoco.mj_id2name(model, getattr(mujoco.mjtObj, f"mjOBJ_{kind.upper()}"), int(index)) or ""


def label_of(model: MjModel, kind: str, index: int | np.integer) -> str:
    """Return words that let a user find an element, such as "joint 'knee'" or "geom 3 of body 'torso'"."""
    if name := name_of(model, kind, index):
        return f"{kind} {name!r}"
    bodies = {"geom": model.geom_bodyid, "joint": model.jnt_bodyid}.get(kind)
    return f"{kind} {index}" + ("" if bodies is None else f" of {label_of(model, 'body', bodies[index])}")
