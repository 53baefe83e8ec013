"""Walks nested `Dict` and `Tuple` spaces, so that other modules need to handle only the spaces at the leaves."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from gymnasium import Space, spaces

T = TypeVar("T")

# The dict keys and tuple indices that lead from the root of a space to one of its parts.
KeyPath = tuple[Any, ...]


def is_nested(space: Space) -> bool:
    """Return True for a `Dict` or a `Tuple`."""
    return isinstance(space, spaces.Dict | spaces.Tuple)


def children(space: Space) -> dict[Any, Space]:
    """Return the parts of a `Dict` by key, or of a `Tuple` by index. Any other space has none."""
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    return dict(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else {}


def as_container(space: Space, parts: Mapping[Any, Any], path: KeyPath = ()) -> Any:
    """Return the parts as a dict if the space is a `Dict`, and as a tuple if it is a `Tuple`."""
    return dict(parts) if isinstance(space, spaces.Dict) else tuple(parts.values())


def as_space(space: Space, parts: Mapping[Any, Space], path: KeyPath = ()) -> Space:
    """Return a new `Dict` or `Tuple`, of the same kind as the space, that holds the parts in their order."""
    return spaces.Dict(list(parts.items())) if isinstance(space, spaces.Dict) else spaces.Tuple(parts.values())


def map_space(
    at_leaf: Callable[[Any, KeyPath], T],
    space: Space,
    combine: Callable[[Any, dict[Any, T], KeyPath], T] = as_container,
    path: KeyPath = (),
) -> T:
    """Call `at_leaf(leaf, path)` on each leaf space in order, and join the results from the bottom up.

    `combine(nested_space, results_by_key, path)` joins the results for one `Dict` or `Tuple`. By default the result
    has the structure of a member of the space.
    """
    if not is_nested(space):
        return at_leaf(space, path)
    parts = {key: map_space(at_leaf, child, combine, (*path, key)) for key, child in children(space).items()}
    return combine(space, parts, path)


def leaf_spaces(space: Space) -> dict[KeyPath, Any]:
    """Return the leaf spaces by path, in the order in which Gymnasium flattens them."""
    found: dict[KeyPath, Any] = {}
    map_space(lambda leaf, path: found.setdefault(path, leaf), space)
    return found


def leaf_values(space: Space, value: Any, name: str) -> dict[KeyPath, Any]:
    """Return the part of `value` that belongs to each leaf space, by path.

    Raises:
        ValueError: If `value`, which the message calls `name`, does not have the keys and lengths of the space.
    """
    if not is_nested(space):
        return {(): value}
    parts = children(space)
    if isinstance(space, spaces.Dict):
        if not isinstance(value, Mapping) or value.keys() != parts.keys():
            raise ValueError(f"{name} must be a dict with the keys {list(parts)}")
    elif not isinstance(value, tuple | list) or len(value) != len(parts):
        raise ValueError(f"{name} must be a tuple of {len(parts)} parts")
    found: dict[KeyPath, Any] = {}
    for key, child in parts.items():
        if is_nested(child):
            for path, leaf in leaf_values(child, value[key], name_at(name, (key,))).items():
                found[(key, *path)] = leaf
        else:
            found[(key,)] = value[key]
    return found


def name_at(name: str, path: KeyPath) -> str:
    """Return the expression for a part, for use in messages: for example `observations['arm'][0]`."""
    for key in path:
        name += f"[{key!r}]"
    return name
