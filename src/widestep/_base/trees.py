"""Observations and actions may be dicts and tuples of arrays, nested to any depth."""

from collections.abc import Callable, Mapping
from typing import Any


def map_tree(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply `function` to the leaves that stand in the same place. None in `first` stays None."""
    if isinstance(first, Mapping):
        if any(not isinstance(other, Mapping) or other.keys() != first.keys() for other in others):
            raise ValueError(f"expected the keys {list(first)} throughout")
        return {key: map_tree(function, first[key], *(other[key] for other in others)) for key in first}
    if isinstance(first, tuple):
        return tuple(map_tree(function, *children) for children in zip(first, *others, strict=True))
    return None if first is None else function(first, *others)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_tree(found.append, tree)
    return found
