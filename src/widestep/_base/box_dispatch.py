"""Makes Gymnasium's functions on spaces take a subclass of Box for a Box, where they go by the exact type."""

from collections.abc import Sequence
from typing import Any

from gymnasium.spaces import Box
from gymnasium.spaces.utils import is_space_dtype_shape_equiv
from gymnasium.vector.utils import batch_differing_spaces, batch_space, iterate


def register_box(subclass: type[Box]) -> None:
    """No result changes for spaces among which there is none of the subclass."""
    batch_one, alike = batch_space.dispatch(Box), is_space_dtype_shape_equiv.dispatch(Box)
    batch_several, batch_any = batch_differing_spaces.dispatch(Box), batch_differing_spaces.dispatch(object)

    def plain(space: Any) -> Any:
        return _seen_as(Box, space) if type(space) is subclass else space

    def batch_list(spaces: Sequence[Any]) -> Any:
        """Gymnasium wants every space to be of the first one's class, which a plain Box after ours is not."""
        mixed = any(type(space) is not subclass for space in spaces)
        return batch_any([plain(space) for space in spaces] if mixed else spaces)

    iterate.register(subclass, iterate.dispatch(Box))  # a Tuple looks its parts' types up in the registry
    batch_space.register(subclass, lambda space, n=1: _seen_as(subclass, batch_one(space, n)))
    batch_differing_spaces.register(subclass, lambda spaces: _seen_as(subclass, batch_several(spaces)))
    batch_differing_spaces.register(list, batch_list)
    batch_differing_spaces.register(tuple, batch_list)
    is_space_dtype_shape_equiv.register(Box, lambda space_1, space_2: alike(plain(space_1), plain(space_2)))


def _seen_as(cls: type[Box], box: Any) -> Box:
    view = cls.__new__(cls)
    view.__dict__ = box.__dict__
    return view
