"""Walks trees of values: dicts and tuples, nested to any depth, whose leaves are usually arrays."""

from collections.abc import Callable, Mapping
from typing import Any


def map_tree(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Return a tree of the results of calling `function` on the corresponding leaves of all the trees.

    The trees must have the same structure. Where `first` has None, the result has None and `function` is not called.
    """
    if isinstance(first, Mapping):
        if any(not isinstance(other, Mapping) or other.keys() != first.keys() for other in others):
            raise ValueError(f"expected the keys {list(first)} throughout")
        return {key: map_tree(function, first[key], *(other[key] for other in others)) for key in first}
    if isinstance(first, tuple):
        return tuple(map_tree(function, *children) for children in zip(first, *others, strict=True))
    return None if first is None else function(first, *others)


def leaves(tree: Any) -> list[Any]:
    """Return the leaves of the tree in order, without those that are None."""
    found: list[Any] = []
    map_tree(found.append, tree)
    return found
