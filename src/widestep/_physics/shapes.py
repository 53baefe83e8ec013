"""Builds the engine's tables of bodies, geoms and sites, each in the frame of its link, and sizes the picture."""

import numpy as np

from widestep._physics.model import MjModel, Table
from widestep._physics.options import is_disabled
from widestep._physics.pairs import BOX, CAPSULE, CYLINDER, HFIELD, MESH, SDF, SPHERE, is_simple_pair
from widestep._physics.poses import Pose
from widestep._physics.shortcuts import WITH_LINKS, WITH_WORLD_ONLY
from widestep._physics.softness import TINY
from widestep._physics.surfaces import SurfaceTables
from widestep._physics.tree import Tree

_GEOM_COLUMNS = "collides", "needs_rotation", "is_visible", "stops_rays", "data", "mesh_node", "radius"
_DEFAULT_RGBA = (0.5, 0.5, 0.5, 1.0)  # MuJoCo uses a geom's material unless its own colour differs from this.


def _principal_frames(model: MjModel, tree: Tree) -> list[Pose]:
    poses = zip(tree.body_poses, model.body_ipos, model.body_iquat, strict=True)
    return [pose @ Pose.of(*inertial) for pose, *inertial in poses]


def body_table(model: MjModel, tree: Tree) -> Table:
    poses, principal = tree.body_poses, _principal_frames(model, tree)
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


def fluid_table(model: MjModel, tree: Tree) -> Table:
    # MuJoCo has no passive force at all if both springs and dampers are disabled.
    has_passive_forces = not (is_disabled(model, "spring") and is_disabled(model, "damper"))
    has_fluid = has_passive_forces and bool(model.opt.density or model.opt.viscosity)
    bodies = np.flatnonzero((model.body_mass >= TINY) & (tree.moving_links() > 0) & has_fluid)
    inertia = model.body_inertia[bodies]
    return {
        "body": bodies,
        "rotation": np.array([frame.columns for frame in _principal_frames(model, tree)])[bodies],
        "size_by_root_mass": np.sqrt(1.5 * np.maximum(inertia.sum(axis=1, keepdims=True) - 2 * inertia, TINY)),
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
        **dict.fromkeys(_GEOM_COLUMNS, np.zeros(len(bodies))),
        "position": np.array([pose.position for pose in poses]),
        "rotation": np.array([pose.columns for pose in poses]),
        "size": getattr(model, f"{kind}_size").copy(),
        **dict.fromkeys(("box_centre", "half_box", "colour"), np.zeros((len(bodies), 3))),
    }


def site_table(model: MjModel, tree: Tree) -> Table:
    return _placed(model, tree, "site")


def geom_tables(model: MjModel, tree: Tree, pairs: Table, has_rays: bool) -> dict[str, Table]:
    """Return the table of the geoms, and those of the surfaces that contacts or rays can meet."""
    geoms, types = np.stack([pairs["geom1"], pairs["geom2"]], axis=1), model.geom_type
    collides = np.zeros(model.ngeom, np.intp)
    collides[geoms], collides[geoms[np.asarray(pairs["link1"]) > 0]] = WITH_WORLD_ONLY, WITH_LINKS
    needs_rotation = np.isin(np.arange(model.ngeom), geoms[~is_simple_pair(*types[geoms].T)])

    has_material, rgba = model.geom_matid >= 0, model.geom_rgba.copy()
    rgba[has_material] = model.mat_rgba[model.geom_matid[has_material]]
    stops_rays = (rgba[:, 3] != 0) & has_rays & (types != SDF)
    rgba = np.where((model.geom_rgba == _DEFAULT_RGBA).all(axis=1, keepdims=True), rgba, model.geom_rgba)
    # A robot is shown by the shapes that it collides with, even if MuJoCo would hide them, and not by its other meshes.
    is_shown = (collides > 0) | ((rgba[:, 3] > 0) & (model.geom_group <= 2) & (types <= BOX))

    surfaces, has_solid = SurfaceTables(model), needs_rotation | (stops_rays & (types == HFIELD))
    table = {
        **_placed(model, tree, "geom"),
        **_bounding_boxes(model),
        "collides": collides,
        "needs_rotation": needs_rotation,
        "is_visible": is_shown & (types >= SPHERE),
        "stops_rays": stops_rays,
        "data": [surfaces.solid(geom) if has_solid[geom] else -1 for geom in range(model.ngeom)],
        "mesh_node": [
            surfaces.root_node(mesh) if is_met else -1
            for mesh, is_met in zip(model.geom_dataid, stops_rays & (types == MESH), strict=True)
        ],
        "radius": model.geom_rbound.copy(),
        "colour": rgba[:, :3],
    }
    return {"geoms": table, **surfaces.tables()}


def _bounding_boxes(model: MjModel) -> Table:
    """Return each geom's box. MuJoCo's own would be out of date for a geom whose size has been edited."""
    types, size = model.geom_type[:, None], model.geom_size
    radius, half_length = size[:, :1], size[:, 1:2]
    is_asset = np.isin(types, (HFIELD, MESH))
    half_box = np.select(
        [is_asset, types == SPHERE, types == CAPSULE, types == CYLINDER],
        [model.geom_aabb[:, 3:], radius, radius + half_length * (0, 0, 1), size[:, (0, 0, 1)]],
        size,
    )
    return {"box_centre": model.geom_aabb[:, :3] * is_asset, "half_box": half_box}


def picture_options(model: MjModel) -> Table:
    """Return the body that a picture follows, the metres that it shows, and the height of its floor.

    It follows the root of the largest tree. The floor is the first plane or height field, or else lies under that tree.
    """
    import mujoco

    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    roots = model.body_rootid[model.geom_bodyid]
    extents = np.linalg.norm(data.geom_xpos - data.subtree_com[roots], axis=1) + model.geom_rbound
    sizes = {root: extents[roots == root].max(initial=0.01) for root in model.body_rootid[model.dof_bodyid].tolist()}
    root = max(sizes, key=sizes.__getitem__)
    floors = data.geom_xpos[model.geom_type <= HFIELD, 2]
    floor = floors[0] if len(floors) else min(data.subtree_com[root, 2] - sizes[root], 0)
    return {"followed_body": [root], "picture_reach": [1.5 * sizes[root]], "floor_height": [floor]}
