"""Spaces in files: an outline for the JSON header, and arrays beside it."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from widestep._base.files import Arrays


def store_space(space: Space, name: str, arrays: Arrays) -> dict[str, Any]:
    """Return the outline, and add to `arrays` under names that begin with `name`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = space.values() if isinstance(space, spaces.Dict) else space
        parts = [store_space(child, f"{name}.{index}", arrays) for index, child in enumerate(children)]
        return (
            {"kind": "Dict", "keys": list(space), "parts": parts}
            if isinstance(space, spaces.Dict)
            else {"kind": "Tuple", "parts": parts}
        )
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
    if isinstance(space, spaces.Box):
        arrays |= {f"{name}.low": space.low, f"{name}.high": space.high}
        return {"kind": "Box"}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        arrays |= {f"{name}.counts": np.asarray(counts), f"{name}.start": np.asarray(space.start)}
        return {"kind": "Discrete" if isinstance(space, spaces.Discrete) else "MultiDiscrete"}
    raise TypeError(f"{space} cannot be saved")


def stored_space(outline: dict[str, Any], name: str, arrays: Arrays) -> Space:
    """The inverse of `store_space`. Damage raises what `Stored._from_parts` may."""
    kind = outline["kind"]
    try:
        if kind in ("Dict", "Tuple"):
            parts = [stored_space(part, f"{name}.{index}", arrays) for index, part in enumerate(outline["parts"])]
            return (
                spaces.Dict(list(zip(outline["keys"], parts, strict=True))) if kind == "Dict" else spaces.Tuple(parts)
            )
        if kind == "MultiBinary":
            return spaces.MultiBinary(outline["n"])
        if kind == "Box":
            low = arrays[f"{name}.low"]
            return spaces.Box(low, arrays[f"{name}.high"], low.shape, low.dtype.type)
        counts, start = arrays[f"{name}.counts"], arrays[f"{name}.start"]
        if kind == "MultiDiscrete":
            return spaces.MultiDiscrete(counts, counts.dtype.type, start=start)
        if kind == "Discrete":
            dtype: Any = (
                {} if counts.dtype == np.int64 else {"dtype": counts.dtype.type}
            )  # not every Gymnasium takes one
            return spaces.Discrete(counts.item(), start=start.item(), **dtype)
    except AssertionError as error:  # as Gymnasium refuses bad arguments
        raise ValueError(f"{name} is no space: {error}") from None
    raise ValueError(f"{name} is of the unknown kind {kind!r}")
