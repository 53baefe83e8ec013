"""Our own wrappers in an agent's file: what their pickles hold, but as JSON and arrays, which can name no code."""

from collections import deque
from typing import Any

import gymnasium
import numpy as np

from widestep import wrappers
from widestep._base.files import Arrays
from widestep._base.moments import RunningMeanStd
from widestep._base.stored_spaces import store_space, stored_space
from widestep._env.any_env import layers_of


def store_wrappers(envs: gymnasium.vector.VectorEnv) -> tuple[list[Any], Arrays]:
    """An outline of each wrapper, from the innermost on, and their arrays. TypeError if one cannot be stored."""
    layers, arrays, outlines = list(layers_of(envs))[::-1], Arrays(), []
    for index, wrapper in enumerate(layers[1:]):
        name = type(wrapper).__name__
        if name not in wrappers.__all__ or type(wrapper) is not getattr(wrappers, name):
            raise TypeError(f"{name} is not one of widestep's wrappers")
        outlines.append([name, _outline(wrapper.__getstate__(), str(index), arrays, layers)])
    return outlines, arrays


def wrapped_again(bare: gymnasium.vector.VectorEnv, outlines: list[Any], arrays: Arrays) -> gymnasium.vector.VectorEnv:
    layers = [bare]
    for name, outline in outlines:
        if name not in wrappers.__all__:
            raise ValueError(f"there is no wrapper {name!r}")
        wrapper = object.__new__(getattr(wrappers, name))
        wrapper.__setstate__(_filled(outline, arrays, layers))
        layers.append(wrapper)
    return layers[-1]


def _outline(value: Any, name: str, arrays: Arrays, layers: list[Any]) -> Any:
    """A plain value as it is, and any other as [kind, ...]."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        arrays[name] = np.array(value)
        return ["array" if isinstance(value, np.ndarray) else "scalar", name]
    if isinstance(value, int | float | str | None):
        return value
    if isinstance(value, gymnasium.Space):
        return ["space", name, store_space(value, name, arrays)]
    if isinstance(value, deque):
        return [
            "deque",
            [_outline(item, f"{name}.{at}", arrays, layers) for at, item in enumerate(value)],
            value.maxlen,
        ]
    if type(value) is RunningMeanStd:
        return ["moments", _outline(vars(value), name, arrays, layers)]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        items = enumerate(value.items())
        return ["dict", {key: _outline(item, f"{name}.{at}", arrays, layers) for at, (key, item) in items}]
    if any(value is layer for layer in layers):
        return ["layer", layers.index(value)]
    raise TypeError(f"a wrapper holds a {type(value).__name__}")


def _filled(outline: Any, arrays: Arrays, layers: list[Any]) -> Any:
    match outline:
        case ["array", name]:
            return arrays[name].copy()
        case ["scalar", name]:
            return arrays[name][()]
        case ["space", name, space]:
            return stored_space(space, name, arrays)
        case ["deque", items, maxlen]:
            return deque((_filled(item, arrays, layers) for item in items), maxlen)
        case ["moments", attributes]:
            moments = RunningMeanStd()
            vars(moments).update(_filled(attributes, arrays, layers))
            return moments
        case ["dict", items]:
            return {key: _filled(item, arrays, layers) for key, item in items.items()}
        case ["layer", index]:
            return layers[index]
        case int() | float() | str() | None:
            return outline
    raise ValueError(f"a wrapper holds {outline!r}")
