"""Stores nested dicts and tuples of arrays in a file, as an outline in the JSON header and arrays beside it."""

from typing import Any

import numpy as np

from widestep._base.files import Arrays


def store_tree(tree: Any, name: str, arrays: Arrays) -> Any:
    """Return the tree as JSON. Each leaf is added to `arrays`, and the JSON holds its name there."""
    if isinstance(tree, dict):
        if not all(isinstance(key, str | int) for key in tree):
            raise TypeError(f"{name} has the keys {list(tree)}, but only strings and ints can be saved")
        return {
            "dict": [[key, store_tree(child, f"{name}.{at}", arrays)] for at, (key, child) in enumerate(tree.items())]
        }
    if isinstance(tree, tuple):
        return {"tuple": [store_tree(child, f"{name}.{at}", arrays) for at, child in enumerate(tree)]}
    if tree is None:
        return None
    arrays[name] = np.asarray(tree)
    return name


def stored_tree(outline: Any, arrays: Arrays) -> Any:
    """Rebuild the tree that `store_tree` described."""
    if not isinstance(outline, dict):
        return None if outline is None else arrays[outline]
    if "dict" in outline:
        if not all(isinstance(key, str | int) for key, _ in outline["dict"]):
            raise ValueError("a dict has a key that is no string or int")
        return {key: stored_tree(child, arrays) for key, child in outline["dict"]}
    return tuple(stored_tree(child, arrays) for child in outline["tuple"])
