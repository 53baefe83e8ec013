"""Composes rigid poses, for expressing a model's parts in the frames of the engine's links."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Pose:
    """A frame within another: the position of its origin, and its orientation as a quaternion (w, x, y, z)."""

    position: np.ndarray
    quaternion: np.ndarray

    @classmethod
    def of(cls, position: ArrayLike = (0, 0, 0), quaternion: ArrayLike = (1, 0, 0, 0)) -> "Pose":
        turn = np.array(quaternion, np.float64)
        return cls(np.array(position, np.float64), turn / np.linalg.norm(turn))

    @classmethod
    def with_z_along(cls, axis: np.ndarray) -> "Pose":
        """Return a rotation that takes z to the unit vector `axis`."""
        x, y, z = axis
        # The second form first makes a half turn about x, which keeps it accurate near -z.
        return cls.of(quaternion=(1 + z, -y, x, 0) if z >= 0 else (-y, 1 - z, 0, x))

    @property
    def rotation(self) -> np.ndarray:
        """The orientation as a matrix."""
        w, x, y, z = self.quaternion
        cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        matrix = np.eye(3) + 2 * w * cross + 2 * cross @ cross
        # Quarter turns are made exact. Otherwise rounding would sink a geom that was placed to just touch the floor.
        whole = np.rint(matrix)
        return whole if np.abs(matrix - whole).max() < 1e-14 else matrix

    @property
    def columns(self) -> np.ndarray:
        """The nine entries of the rotation, in the order in which the engine stores them."""
        return self.rotation.T.ravel()

    def locate(self, point: np.ndarray) -> np.ndarray:
        """Return where a point of this frame lies in the outer frame."""
        return self.position + self.rotation @ point

    def inverse(self) -> "Pose":
        return Pose(-self.position @ self.rotation, self.quaternion * (1, -1, -1, -1))

    def __matmul__(self, inner: "Pose") -> "Pose":
        w, x, y, z = self.quaternion
        left = np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
        return Pose(self.locate(inner.position), left @ inner.quaternion)
