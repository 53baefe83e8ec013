"""Converts the pickled state of a wrapper from format version 1, which held `vars(wrapper)` as it was."""

from collections.abc import Iterable
from typing import Any

# For each name in version 2, the private attribute that held the value in version 1. Public attributes kept theirs.
_VERSION_1_NAMES = {
    "observation_space": "_observation_space",
    "action_space": "_action_space",
    "single_observation_space": "_single_observation_space",
    "single_action_space": "_single_action_space",
    "metadata": "_metadata",
    "resets_next_step": "_resets_next_step",
    "resets_same_step": "_resets_same_step",
    "frozen": "_frozen",
    "records_raw_rewards": "_keeps_own_rewards",
    "inner_reward_wrapper": "_keeper",
    "in_episode": "_running",
    "inner_action_space": "_space",
    "maps": "_maps",
    "stats_key": "_stats_key",
    "padding": "_padding",
    "stacks": "_stacks",
    "observation_size": "_size",
    "std": "_std",
    "random_purpose": "_purpose",
}
_VERSION_1_SCRATCH = ("_own_rewards", "_tally")  # These were always stored as None.


def upgraded_from_version_1(pickled: dict[str, Any], state_names: Iterable[str]) -> dict[str, Any]:
    """Return the "state" and "attributes" of version 2, for a wrapper class whose state has these names."""
    attributes = {name: value for name, value in pickled["attributes"].items() if name not in _VERSION_1_SCRATCH}
    old_names = {name: _VERSION_1_NAMES.get(name, name) for name in state_names}
    state = {name: attributes.pop(old) for name, old in old_names.items() if old in attributes}
    return {"state": state, "attributes": attributes}
