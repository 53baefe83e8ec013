"""Builds the engine's tables of bodies, geoms and sites, each in the frame of its link, and sizes the picture."""

import numpy as np

from widestep._physics.model import MjModel, Table
from widestep._physics.pairs import GEOM_TYPES
from widestep._physics.poses import Pose
from widestep._physics.tree import Tree

_DRAWN_TYPES = [GEOM_TYPES.index(name) for name in ("sphere", "capsule", "ellipsoid", "cylinder", "box")]
_DEFAULT_RGBA = (0.5, 0.5, 0.5, 1.0)  # MuJoCo uses a geom's material unless its own colour differs from this.


def body_table(model: MjModel, tree: Tree) -> Table:
    poses = tree.body_poses
    principal = [
        pose @ Pose.of(*inertial) for pose, *inertial in zip(poses, model.body_ipos, model.body_iquat, strict=True)
    ]
    axes = np.array([frame.rotation for frame in principal])
    inertias = np.einsum("bik,bk,bjk->bij", axes, model.body_inertia, axes)
    return {
        "link": tree.body_links,
        "parent": model.body_parentid.copy(),
        "root": model.body_rootid.copy(),
        "end_body": tree.subtree_ends,
        "first_geom": np.searchsorted(model.geom_bodyid, np.arange(model.nbody)),
        "end_geom": np.searchsorted(model.geom_bodyid, np.arange(model.nbody), side="right"),
        "position": np.array([pose.position for pose in poses]),
        "quaternion": np.array([pose.quaternion for pose in poses]),
        "rotation": np.array([pose.columns for pose in poses]),
        "centre": np.array([frame.position for frame in principal]),
        "inertia": inertias[:, (0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)],
    }


def mocap_table(model: MjModel) -> Table:
    is_mocap = model.body_mocapid >= 0
    return {"position": model.body_pos[is_mocap], "quaternion": model.body_quat[is_mocap]}


def _placed(model: MjModel, tree: Tree, kind: str) -> Table:
    """Return the table of the geoms or of the sites, as things that neither collide nor are drawn."""
    bodies, positions, quaternions = (getattr(model, f"{kind}_{name}") for name in ("bodyid", "pos", "quat"))
    poses = [tree.body_poses[body] @ Pose.of(*own) for body, *own in zip(bodies, positions, quaternions, strict=True)]
    return {
        "link": np.array(tree.body_links)[bodies],
        "type": getattr(model, f"{kind}_type").copy(),
        "collides": np.zeros(len(bodies)),
        "is_visible": np.zeros(len(bodies)),
        "position": np.array([pose.position for pose in poses]),
        "rotation": np.array([pose.columns for pose in poses]),
        "size": getattr(model, f"{kind}_size").copy(),
        "colour": np.zeros((len(bodies), 3)),
    }


def site_table(model: MjModel, tree: Tree) -> Table:
    return _placed(model, tree, "site")


def geom_table(model: MjModel, tree: Tree, pairs: Table) -> Table:
    geoms = np.stack([pairs["geom1"], pairs["geom2"]], axis=1)
    collides = np.zeros(model.ngeom, np.intp)  # This has the values of `Collides`, in mechanics/collision.h.
    collides[geoms], collides[geoms[np.asarray(pairs["link1"]) > 0]] = 1, 2
    rgba = model.geom_rgba.copy()
    uses_material = (model.geom_matid >= 0) & (rgba == _DEFAULT_RGBA).all(axis=1)
    rgba[uses_material] = model.mat_rgba[model.geom_matid[uses_material]]
    # Meshes are not drawn, so a robot is shown by the shapes that it collides with, even if MuJoCo would hide them.
    is_shown = (collides > 0) | ((rgba[:, 3] > 0) & (model.geom_group <= 2))
    is_visible = is_shown & np.isin(model.geom_type, _DRAWN_TYPES)
    return {**_placed(model, tree, "geom"), "collides": collides, "is_visible": is_visible, "colour": rgba[:, :3]}


def picture_options(model: MjModel) -> Table:
    """Return the body that a picture follows, which is the root of the first tree, and the metres that it shows."""
    import mujoco

    root, data = model.body_rootid[model.dof_bodyid[0]], mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    own = model.body_rootid[model.geom_bodyid] == root
    extents = np.linalg.norm(data.geom_xpos[own] - data.subtree_com[root], axis=1) + model.geom_rbound[own]
    return {"followed_body": [root], "picture_reach": [1.5 * extents.max(initial=0.01)]}
