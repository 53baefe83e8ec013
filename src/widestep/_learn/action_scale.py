"""Maps `Box` actions to the range from -1 to 1, in which an actor with the usual initialisation can learn them."""

from typing import NamedTuple, Self

import numpy as np
from gymnasium import Space

from widestep._base.files import Arrays, require_layout
from widestep._policy.action_space import ActionSpec

_NO_BOUND = 1e30  # People write bounds such as the largest float32 when they mean that there is none.


def _no_bound(spec: ActionSpec) -> float:
    """Return the magnitude from which a bound of these actions counts as missing."""
    return float(np.iinfo(spec.dtype).max) if spec.is_integer and spec.dtype.itemsize >= 4 else _NO_BOUND


class ActionScale(NamedTuple):
    """The units in which an actor works: an action is `centre + half_width * output`. Both are (components,) arrays."""

    centre: np.ndarray
    half_width: np.ndarray

    @classmethod
    def of_space(cls, space: Space) -> Self:
        """Return the scale that maps -1 and 1 to the bounds of a `Box`.

        A component with a missing bound starts from the action nearest to 0, and takes its unit from that action.
        """
        spec = ActionSpec.from_space(space)
        no_bound = _no_bound(spec)
        low, high = np.clip([spec.low, spec.high], -no_bound, no_bound)
        has_range = (-no_bound < low) & (low < high) & (high < no_bound)
        centre = np.where(has_range, (low + high) / 2, np.clip(0, low, high))
        return cls(centre, np.where(has_range, (high - low) / 2, np.maximum(np.abs(centre), 1)))

    @staticmethod
    def has_bounds(space: Space) -> bool:
        """Return True if no component of a `Box` has a bound that `of_space` takes to be missing."""
        spec = ActionSpec.from_space(space)
        return all(abs(bound) < _no_bound(spec) for bound in (*spec.low, *spec.high))

    @classmethod
    def from_arrays(cls, arrays: Arrays, components: int) -> Self:
        """Return the scale whose fields were stored by name, or raise ValueError if it is invalid."""
        scale = cls(*(require_layout(arrays, name, (components,), np.float64) for name in cls._fields))
        if not (np.isfinite(scale).all() and scale.half_width.min() > 0):
            raise ValueError("its scale of actions is impossible")
        return scale

    def state(self) -> Arrays:
        """Return the arrays that store the scale in a file."""
        return self._asdict()

    @property
    def log_volume(self) -> float:
        """The amount by which a log density is greater in the actor's units than in the envs'."""
        return float(np.log(self.half_width).sum())

    def to_actor_units(self, actions: np.ndarray) -> np.ndarray:
        """Convert (samples, components) actions to float32 ones in the actor's units."""
        return ((actions - self.centre) / self.half_width).astype(np.float32)

    def output_layer(self, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the actor's last layer, changed so that it gives actions in the envs' units."""
        return weight * self.half_width[:, None], bias * self.half_width + self.centre
