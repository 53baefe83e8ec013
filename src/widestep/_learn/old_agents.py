"""Converts the header of an agent's file from format version 1. The arrays are the same in both versions."""

from typing import Any

from widestep._base.stored_trees import Outline


def upgraded_header(header: dict[str, Any]) -> dict[str, Any]:
    """Return the header in the current format. Version 1 is recognised by the absence of an algorithm's name."""
    if "algorithm" in header:
        return header
    envs = header["envs"]
    if (batch := envs["batch"]) is not None:
        # The state inside each outline has a format version of its own, and the wrapper upgrades that itself.
        wrappers = [[name, _upgraded_outline(outline)] for name, outline in batch["wrappers"]]
        envs = envs | {"batch": batch | {"wrappers": wrappers}}
    return header | {"algorithm": "PPO", "next_evaluation": header["next_trial"], "envs": envs}


def _upgraded_outline(outline: Outline) -> Outline:
    """Return a wrapper's outline in the form that `stored_state` reads. Only dicts and references have changed."""
    match outline:
        case ["dict", dict(items)]:
            return {"dict": [[key, _upgraded_outline(item)] for key, item in items.items()]}
        case ["layer", index]:
            return ["reference", index]
        case ["deque", list(items), maxlen]:
            return ["deque", [_upgraded_outline(item) for item in items], maxlen]
        case ["moments", attributes]:
            return ["moments", _upgraded_outline(attributes)]
    return outline
