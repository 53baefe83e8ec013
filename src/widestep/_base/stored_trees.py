"""Stores nested dicts and tuples in a file, as an outline in the JSON header and named arrays beside it.

In an outline, a dict is `{"dict": [[key, outline], ...]}`, a tuple is `{"tuple": [outline, ...]}`, and None is null.
Anything else is a leaf. `store_tree` turns every leaf into an array, as a rollout needs. `store_state` keeps the type
of each leaf, as the state of an object needs. No outline can name a class or a function, so loading runs no code.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Space

from widestep._base.files import Arrays
from widestep._base.moments import RunningMeanStd
from widestep._base.stored_spaces import store_space, stored_space

Outline: TypeAlias = Any  # This is any JSON value, since it may come from a damaged file.


def store_tree(tree: object, name: str, arrays: Arrays) -> Outline:
    """Return the outline of a tree of arrays. Each leaf is added to `arrays`, and the outline holds its name there.

    Raises:
        TypeError: If a dict has a key that is neither a string nor an int.
    """

    def store_leaf(leaf: object, name: str) -> str:
        arrays[name] = np.asarray(leaf)
        return name

    return _outline_of(tree, name, store_leaf)


def stored_tree(outline: Outline, arrays: Arrays) -> Any:
    """Rebuild the tree that `store_tree` described."""
    return _tree_from(outline, arrays.__getitem__)


def store_state(state: object, name: str, arrays: Arrays, references: Sequence[object] = ()) -> Outline:
    """Return the outline of a tree whose leaves must keep their types, and add copies of its arrays to `arrays`.

    A leaf may be a Python number or string, which the outline holds as it is. It may also be a NumPy array or scalar,
    a space, a list, a deque or a `RunningMeanStd`, which becomes a list that starts with its kind. Another library's
    `RunningMeanStd` comes back as ours. Finally, a leaf may be one of the `references`, which are objects that the
    caller stores elsewhere. The outline then holds only its index.

    Raises:
        TypeError: If a leaf is anything else, or a dict has a key that is neither a string nor an int.
    """

    def store_leaf(leaf: object, name: str) -> Outline:
        if isinstance(leaf, np.ndarray | np.generic) and not leaf.dtype.hasobject:
            arrays[name] = np.array(leaf)
            return ["array" if isinstance(leaf, np.ndarray) else "scalar", name]
        if isinstance(leaf, int | float | str):
            return leaf
        if isinstance(leaf, Space):
            return ["space", name, store_space(leaf, name, arrays)]
        if isinstance(leaf, deque | list):
            items = [_outline_of(item, f"{name}.{index}", store_leaf) for index, item in enumerate(leaf)]
            return ["deque", items, leaf.maxlen] if isinstance(leaf, deque) else ["list", items]
        if type(leaf) is RunningMeanStd or getattr(leaf, "__dict__", {}).keys() == {"mean", "var", "count"}:
            return ["moments", _outline_of(vars(leaf), name, store_leaf)]
        for index, reference in enumerate(references):
            if leaf is reference:
                return ["reference", index]
        raise TypeError(f"{name} is a {type(leaf).__name__}, which cannot be saved")

    return _outline_of(state, name, store_leaf)


def stored_state(outline: Outline, arrays: Arrays, references: Sequence[object] = ()) -> Any:
    """Rebuild the tree that `store_state` described."""

    def read_leaf(outline: Outline) -> object:
        match outline:
            case int() | float() | str():
                return outline
            case ["array", name]:
                return arrays[name].copy()
            case ["scalar", name]:
                return arrays[name][()]
            case ["space", name, space]:
                return stored_space(space, name, arrays)
            case ["list", items]:
                return [_tree_from(item, read_leaf) for item in items]
            case ["deque", items, maxlen]:
                return deque((_tree_from(item, read_leaf) for item in items), maxlen)
            case ["moments", attributes]:
                moments = RunningMeanStd()
                vars(moments).update(_tree_from(attributes, read_leaf))
                return moments
            case ["reference", index]:
                return references[index]
        raise ValueError(f"{outline!r} does not describe a stored value")

    return _tree_from(outline, read_leaf)


def _outline_of(tree: object, name: str, store_leaf: Callable[[object, str], Outline]) -> Outline:
    """Return the outline of the dicts and tuples, in which `store_leaf(leaf, unique_name)` describes each leaf."""
    if isinstance(tree, dict):
        if not all(isinstance(key, str | int) for key in tree):
            raise TypeError(f"{name} has the keys {list(tree)}, but only strings and ints can be saved")
        items = enumerate(tree.items())
        return {"dict": [[key, _outline_of(child, f"{name}.{index}", store_leaf)] for index, (key, child) in items]}
    if isinstance(tree, tuple):
        return {"tuple": [_outline_of(child, f"{name}.{index}", store_leaf) for index, child in enumerate(tree)]}
    return None if tree is None else store_leaf(tree, name)


def _tree_from(outline: Outline, read_leaf: Callable[[Outline], object]) -> Any:
    """Rebuild the dicts and tuples of an outline, in which `read_leaf` rebuilds each leaf."""
    if not isinstance(outline, dict):
        return None if outline is None else read_leaf(outline)
    if "dict" in outline:
        if not all(isinstance(key, str | int) for key, _ in outline["dict"]):
            raise ValueError("a dict has a key that is no string or int")
        return {key: _tree_from(child, read_leaf) for key, child in outline["dict"]}
    return tuple(_tree_from(child, read_leaf) for child in outline["tuple"])


def with_prefixes(**groups: Arrays) -> Arrays:
    """Merge groups of arrays into the flat namespace of a file, where each is named "<group>.<name>"."""
    return {f"{prefix}.{name}": array for prefix, arrays in groups.items() for name, array in arrays.items()}


def under_prefix(arrays: Arrays, prefix: str) -> Arrays:
    """Return one of the groups that `with_prefixes` merged, under its original names."""
    return {name.removeprefix(f"{prefix}."): array for name, array in arrays.items() if name.startswith(f"{prefix}.")}
