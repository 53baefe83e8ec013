"""Stores a space in a file or a pickle, as an outline that JSON can hold and named arrays beside it."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from widestep._base.files import Arrays, require_layout
from widestep._base.space_trees import children, is_nested

# An integer Box holds an infinite bound as the limit of its dtype, so only these attributes show that it is unbounded.
_BOUNDED_FLAGS = ("bounded_below", "bounded_above")


def store_space(space: Space, name: str, arrays: Arrays) -> dict[str, Any]:
    """Return the outline of a space, and add its arrays to `arrays` under names that begin with `name`.

    Raises:
        TypeError: If the space is not a Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of those.
    """
    if is_nested(space):
        parts = children(space)
        outlines = [store_space(part, f"{name}.{index}", arrays) for index, part in enumerate(parts.values())]
        if isinstance(space, spaces.Dict):
            return {"kind": "Dict", "keys": list(parts), "parts": outlines}
        return {"kind": "Tuple", "parts": outlines}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
    values: dict[str, Any]
    if isinstance(space, spaces.Box):
        kind, values = "Box", {"low": space.low, "high": space.high}
    elif isinstance(space, spaces.Discrete):
        kind, values = "Discrete", {"counts": space.n, "start": space.start}
    elif isinstance(space, spaces.MultiDiscrete):
        kind, values = "MultiDiscrete", {"counts": space.nvec, "start": space.start}
    else:
        raise TypeError(f"{space} cannot be saved")
    # The outline has no dtype, because these arrays carry it.
    arrays |= {f"{name}.{key}": np.asarray(value, space.dtype) for key, value in values.items()}
    if isinstance(space, spaces.Box) and space.dtype.kind != "f" and not space.is_bounded():
        arrays |= {f"{name}.{flag}": np.broadcast_to(getattr(space, flag), space.shape) for flag in _BOUNDED_FLAGS}
    return {"kind": kind}


def stored_space(outline: dict[str, Any], name: str, arrays: Arrays) -> Space:
    """Rebuild the space that `store_space` described. A Box comes back as Gymnasium's, not as widestep's.

    A damaged outline or array raises one of the errors that `files.rebuild` reports as damage.
    """
    kind = outline["kind"]
    try:
        if kind in ("Dict", "Tuple"):
            parts = [stored_space(part, f"{name}.{index}", arrays) for index, part in enumerate(outline["parts"])]
            if kind == "Tuple":
                return spaces.Tuple(parts)
            return spaces.Dict(list(zip(outline["keys"], parts, strict=True)))
        if kind == "MultiBinary":
            return spaces.MultiBinary(outline["n"])
        if kind == "Box":
            return _stored_box(name, arrays)
        counts, start = arrays[f"{name}.counts"], arrays[f"{name}.start"]
        if kind == "MultiDiscrete":
            return spaces.MultiDiscrete(counts, counts.dtype.type, start=start)
        if kind == "Discrete":
            # Not every version of Gymnasium takes a dtype here, so the default one is left out.
            keywords: dict[str, Any] = {} if counts.dtype == np.int64 else {"dtype": counts.dtype.type}
            return spaces.Discrete(counts.item(), start=start.item(), **keywords)
    except AssertionError as error:  # Some versions of Gymnasium check their arguments with assertions.
        raise ValueError(f"{name} is no space: {error}") from None
    raise ValueError(f"{name} is of the unknown kind {kind!r}")


def _stored_box(name: str, arrays: Arrays) -> spaces.Box:
    low = arrays[f"{name}.low"]
    box = spaces.Box(low, arrays[f"{name}.high"], low.shape, low.dtype.type)
    for flag in _BOUNDED_FLAGS:
        if f"{name}.{flag}" in arrays:
            setattr(box, flag, require_layout(arrays, f"{name}.{flag}", low.shape, np.bool_).copy())
    return box
