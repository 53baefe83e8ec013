"""Converts action masks from the forms in which envs and users give them into one row of bools for each env."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widestep._base.inputs import first_entry, real_array
from widestep._policy.action_space import ActionSpec

# These are the usual names of a mask in an info or an observation. The first one that is present counts.
MASK_NAMES = ("action_mask", "action_masks", "legal_action_mask", "legal_actions_mask", "valid_action_mask")


def mask_name_in(entries: object) -> str | None:
    """Return the key under which a dict holds an action mask, or None if it holds none or is no dict."""
    if not isinstance(entries, Mapping):
        return None
    return next((name for name in MASK_NAMES if entries.get(name) is not None), None)


def mask_rows(
    spec: ActionSpec,
    masks: Any,
    name: str,
    count: int,
    *,
    given: NDArray[np.bool_] | None = None,
    ended: NDArray[np.bool_] | None = None,
) -> NDArray[np.bool_]:
    """Return a batch of masks as new (count, mask_size) bools, or raise an error that calls them `name`.

    The batch has a mask for each env, or is a tuple with a (count, choices) array for each component. An env may take
    any action if its mask is None or is not marked in `given`, or if its episode has `ended` and its mask is malformed.
    """
    if spec.is_box:
        raise ValueError(f"there is an {name}, but actions are {spec}, which has no choices")
    if isinstance(masks, tuple) and _shapes(masks) == [(count, choices) for choices in spec.choices]:
        masks = np.concatenate([real_array(part, name) for part in masks], axis=1)
    if not _is_sequence(masks):
        masks = real_array(masks, name)
    elif isinstance(masks, list):
        with contextlib.suppress(TypeError, ValueError):  # Masks of unequal lengths are converted one by one, below.
            masks = real_array(masks, name)
    if not (isinstance(masks, list | tuple) or masks.ndim) or len(masks) != count:
        found = f"length {len(masks)}" if isinstance(masks, list | tuple) else f"shape {masks.shape}"
        raise ValueError(f"{name} has {found}, but {count} rows of {spec} need {(count, spec.mask_size)}")
    if isinstance(masks, np.ndarray) and masks.dtype != object and masks.shape == (count, spec.mask_size):
        rows = _bools(real_array(masks, name), name)
        return rows if given is None else rows | ~given[:, None]
    rows = np.ones((count, spec.mask_size), np.bool_)
    for env, mask in enumerate(masks):
        if mask is not None and (given is None or given[env]):
            try:
                rows[env] = _row(spec, mask, f"{name}[{env}]")
            except (TypeError, ValueError):
                # No action follows the end of an episode, so envs give anything there, such as an empty list.
                if ended is None or not ended[env]:
                    raise
    return rows


def direct_call_mask(spec: ActionSpec, observations: Any, masks: Any, count: int) -> NDArray[np.bool_] | None:
    """Return the checked masks of a direct call, which are those given or else those in the observations, or None."""
    if masks is not None:
        rows = mask_rows(spec, masks, "action_mask", count)
        spec.require_allowed_choice(rows)
        return rows
    if spec.distribution != "categorical" or not (name := mask_name_in(observations)):
        return None
    try:
        rows = mask_rows(spec, observations[name], name, count)
    except (TypeError, ValueError):  # The entry is an ordinary input that is only named like a mask.
        return None
    # The last observation of an episode often allows nothing, and a loop over vector envs passes that one too.
    return rows | ~spec.has_allowed_choice(rows).all(axis=1, keepdims=True)


def _is_sequence(values: object) -> bool:
    """Return True for a container whose items may differ in length."""
    return isinstance(values, list | tuple) or (
        isinstance(values, np.ndarray) and values.dtype == object and values.ndim > 0
    )


def _shapes(parts: tuple[Any, ...]) -> list[tuple[int, ...]]:
    return [tuple(getattr(part, "shape", ())) for part in parts]


def _row(spec: ActionSpec, mask: Any, name: str) -> NDArray[np.bool_]:
    """Return one env's mask, which is either flat or has a part for each component."""
    parts = _parts(mask, name)
    if (lengths := [len(part) for part in parts]) not in ([spec.mask_size], spec.choices):
        found = f"shape ({lengths[0]},)" if len(lengths) == 1 else f"parts of lengths {lengths}"
        by_component = f", or parts of lengths {spec.choices}" if spec.size > 1 else ""
        raise ValueError(
            f"{name} has {found}, but {spec} needs a 0 or 1 for each of its {spec.mask_size} choices{by_component}"
        )
    return _bools(np.concatenate(parts), name)


def _parts(mask: Any, name: str) -> list[np.ndarray]:
    """Return the innermost sequences of a nested mask, in order."""
    if _is_sequence(mask) and len(mask) and (_is_sequence(mask[0]) or np.ndim(mask[0])):
        return [part for item in mask for part in _parts(item, name)]
    if isinstance(mask, Mapping | set | frozenset | str):
        raise TypeError(f"{name} is a {type(mask).__name__}, but must be a sequence with a 0 or 1 for each choice")
    array = np.atleast_1d(real_array(mask, name))
    return list(array.reshape(-1, array.shape[-1])) if array.size else [array.ravel()]


def _bools(values: np.ndarray, name: str) -> NDArray[np.bool_]:
    if values.dtype != np.bool_ and (wrong := (values != 0) & (values != 1)).any():
        raise ValueError(f"{first_entry(name, values, wrong)}, but must be true or false, or 1 or 0")
    return values.astype(np.bool_, order="C")
