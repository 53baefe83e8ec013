"""Regroups an MjModel's bodies and joints into the engine's links and limbs, which mechanics/model.h defines."""

from dataclasses import dataclass, field

import numpy as np

from widestep._physics.model import MjModel, Table
from widestep._physics.poses import Pose

FREE, BALL, SLIDE, HINGE = range(4)  # These are the values of MuJoCo's mjtJoint.
_SAME_POINT = 1e-12  # Anchors that are this many metres apart differ only by rounding.


@dataclass
class _Link:
    parent: int
    offset: np.ndarray
    first_dof: int
    slides: int = 0
    hinges: int = 0
    is_free: bool = False
    is_ball: bool = False
    mocap: int = -1
    has_mass: bool = False  # It has if any body moves with it. Otherwise it lies between two joints of one body.
    children: list[int] = field(default_factory=list)


def _subtree_ends(parents: list[int]) -> list[int]:
    """Return the end of each node's subtree, in a tree that is numbered depth first."""
    ends = list(range(1, len(parents) + 1))
    for index in reversed(range(1, len(parents))):
        ends[parents[index]] = max(ends[parents[index]], ends[index])
    return ends


class Tree:
    """The links of a model.

    Attributes:
        body_links: The link that each body moves with.
        body_poses: Each body's pose in the frame of that link.
        turns: For each dof, the rotation from the frame before it to one whose z is its axis.
        subtree_ends: For each body, the first that comes after its subtree.
    """

    def __init__(self, model: MjModel) -> None:
        self._links = [_Link(0, np.zeros(3), 0)]
        self.body_links, self.body_poses, self.turns = [0], [Pose.of()], list[Pose]()
        for body in range(1, model.nbody):
            self._add_body(model, body)
        self.subtree_ends = _subtree_ends(model.body_parentid.tolist())

    def _add_link(self, parent: int, offset: np.ndarray) -> int:
        self._links[parent].children.append(len(self._links))
        self._links.append(_Link(parent, offset, len(self.turns)))
        return len(self._links) - 1

    def _add_body(self, model: MjModel, body: int) -> None:
        """Go through the body's joints, keeping its pose in the frame of the latest dof."""
        parent = model.body_parentid[body]
        link, pose = (
            self.body_links[parent],
            self.body_poses[parent] @ Pose.of(model.body_pos[body], model.body_quat[body]),
        )
        if model.body_mocapid[body] >= 0:
            link, pose = self._add_link(0, np.zeros(3)), Pose.of()
            self._links[link].mocap = model.body_mocapid[body]
        joints = range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body])
        for joint in joints:
            kind = model.jnt_type[joint]
            if kind == FREE:
                link, pose = self._add_link(0, np.zeros(3)), Pose.of()
                self._links[link].slides, self._links[link].hinges, self._links[link].is_free = 3, 3, True
                self.turns += [Pose.of()] * 6
                continue
            # A slide can have any anchor, so it takes that of the next joint that turns, and the two share a link.
            anchored = next((later for later in joints if later >= joint and model.jnt_type[later] != SLIDE), joint)
            anchor = pose.locate(model.jnt_pos[anchored])
            is_shared = joint != joints[0] and not (kind != HINGE and self._links[link].hinges)
            if not is_shared or (kind != SLIDE and np.linalg.norm(anchor) > _SAME_POINT):
                link, pose = self._add_link(link, anchor), Pose(pose.position - anchor, pose.quaternion)
            turn = Pose.of(quaternion=pose.quaternion)
            if kind == BALL:
                self._links[link].hinges, self._links[link].is_ball = 3, True
                self.turns += [turn, Pose.of(), Pose.of()]
            else:
                self.turns.append(turn := turn @ Pose.with_z_along(model.jnt_axis[joint]))
                self._links[link].slides += kind == SLIDE
                self._links[link].hinges += kind == HINGE
            pose = turn.inverse() @ pose
        self._links[link].has_mass = True
        self.body_links.append(link)
        self.body_poses.append(pose)

    def moving_links(self) -> np.ndarray:
        """Return the link through which a force moves each body. That is the world's for one on a mocap body."""
        return np.array([0 if self._links[link].mocap >= 0 else link for link in self.body_links])

    def link_limbs(self) -> list[int]:
        """Return each link's limb, or -1 for the world. A link continues its parent's limb if it is an only child."""
        limbs, count = [-1], 0
        for link in self._links[1:]:
            count += link.parent == 0 or len(self._links[link.parent].children) > 1
            limbs.append(count - 1)
        return limbs

    def dof_limbs(self) -> np.ndarray:
        """Return each dof's limb."""
        return np.repeat(self.link_limbs(), [link.slides + link.hinges for link in self._links])

    def link_table(self) -> Table:
        links = self._links
        return {
            "parent": [link.parent for link in links],
            "limb": self.link_limbs(),
            "end_link": _subtree_ends([link.parent for link in links]),
            "first_dof": [link.first_dof for link in links],
            "first_hinge": [link.first_dof + link.slides for link in links],
            "end_dof": [link.first_dof + link.slides + link.hinges for link in links],
            "is_free": [link.is_free for link in links],
            "is_ball": [link.is_ball for link in links],
            "has_mass": [link.has_mass for link in links],
            "mocap": [link.mocap for link in links],
            "offset": np.array([link.offset for link in links]),
        }

    def limb_table(self) -> Table:
        link_limbs = self.link_limbs()
        firsts = [link_limbs.index(limb) for limb in range(link_limbs[-1] + 1)]
        parents = [link_limbs[self._links[first].parent] for first in firsts]

        def child_after(parent: int, limb: int) -> int:
            return next((later for later in range(limb + 1, len(parents)) if parents[later] == parent), -1)

        return {
            "parent": parents,
            "first_child": [child_after(limb, limb) for limb in range(len(parents))],
            "next_sibling": [child_after(parent, limb) for limb, parent in enumerate(parents)],
            "first_link": firsts,
            "end_link": [*firsts[1:], len(link_limbs)],
        }
