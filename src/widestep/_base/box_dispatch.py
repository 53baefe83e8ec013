"""Makes Gymnasium's space utilities treat a subclass of Box as a Box, even those that check the exact type."""

from collections.abc import Sequence

from gymnasium.spaces import Box, Space
from gymnasium.spaces.utils import is_space_dtype_shape_equiv
from gymnasium.vector.utils import batch_differing_spaces, batch_space, iterate


def register_box(subclass: type[Box]) -> None:
    """Register the subclass with Gymnasium's single-dispatch functions on spaces.

    Their results stay the same for any spaces that do not include an instance of the subclass.
    """
    batch_one, alike = batch_space.dispatch(Box), is_space_dtype_shape_equiv.dispatch(Box)
    batch_several, batch_any = batch_differing_spaces.dispatch(Box), batch_differing_spaces.dispatch(object)

    def plain(space: Space) -> Space:
        return _view_as(Box, space) if type(space) is subclass else space

    def batch_list(spaces: Sequence[Space]) -> Space:
        """Batch spaces that may mix our boxes with plain ones.

        Gymnasium requires every space to be an instance of the first one's class, which fails if a plain Box
        follows one of ours.
        """
        mixed = any(type(space) is not subclass for space in spaces)
        return batch_any([plain(space) for space in spaces] if mixed else spaces)

    # Iterating over a Tuple looks up the exact type of each part in the registry, so inheritance is not enough.
    iterate.register(subclass, iterate.dispatch(Box))
    batch_space.register(subclass, lambda space, n=1: _view_as(subclass, batch_one(space, n)))
    batch_differing_spaces.register(subclass, lambda spaces: _view_as(subclass, batch_several(spaces)))
    batch_differing_spaces.register(list, batch_list)
    batch_differing_spaces.register(tuple, batch_list)
    is_space_dtype_shape_equiv.register(Box, lambda space_1, space_2: alike(plain(space_1), plain(space_2)))


def _view_as(cls: type[Box], box: Space) -> Box:
    """Return an instance of `cls` that shares all its attributes with `box`."""
    view = cls.__new__(cls)
    view.__dict__ = box.__dict__
    return view
