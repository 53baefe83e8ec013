"""Collects the frames that sensors measure, and that actuators and equalities act on."""

import numpy as np
from numpy.typing import ArrayLike

from widestep._physics.model import MjModel, Table, table_of
from widestep._physics.poses import Pose
from widestep._physics.tree import Tree

BODY, XBODY, JOINT, GEOM, SITE, CAMERA = 1, 2, 3, 5, 6, 7  # These are the values of MuJoCo's mjtObj.
_PREFIXES = {GEOM: "geom", SITE: "site", CAMERA: "cam"}
_COLUMNS = "link", "body", "type", "position", "quaternion", "rotation", "size"


class MountTable:
    """The engine's table of mounts. Each method returns the row of a mount, which it adds if need be."""

    def __init__(self, model: MjModel, tree: Tree) -> None:
        self._model, self._tree = model, tree
        self._rows: list[tuple[object, ...]] = []
        self._known: dict[tuple[int, int], int] = {}  # This has the row of each element, by its kind and index.

    def of_element(self, kind: int, index: int) -> int:
        model, key = self._model, (int(kind), int(index))
        if key not in self._known:
            if kind in _PREFIXES:
                body, *own = (getattr(model, f"{_PREFIXES[kind]}_{name}")[index] for name in ("bodyid", "pos", "quat"))
            else:  # To a sensor, "body" means the frame of its inertia, and "xbody" its own.
                body, own = index, [model.body_ipos[index], model.body_iquat[index]] if kind == BODY else []
            shape = (model.site_type[index], model.site_size[index]) if kind == SITE else ()
            self._known[key] = self.in_body(body, Pose.of(*own), *shape)
        return self._known[key]

    def in_body(self, body: int, own: Pose, shape: int = 0, size: ArrayLike = (0, 0, 0)) -> int:
        pose, link = self._tree.body_poses[body] @ own, self._tree.body_links[body]
        self._rows.append((link, body, shape, pose.position, pose.quaternion, pose.columns, np.array(size, float)))
        return len(self._rows) - 1

    def table(self) -> Table:
        return table_of(_COLUMNS, self._rows)
