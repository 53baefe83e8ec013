"""Tests the flattening of batches of observations, and the storage of spaces in files."""

import json

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from widestep._base.flattening import flatten_alike, flattened
from widestep._base.stored_spaces import store_space, stored_space

SIMPLE = [
    spaces.Box(-1, 1, (3,)),
    spaces.Box(0, 255, (2, 3), np.uint8),
    spaces.Box(-np.inf, np.inf, (), np.float64),
    spaces.Discrete(4, start=-2),
    spaces.MultiDiscrete([[2, 3], [4, 1]], np.int8, start=[[0, 1], [-1, 5]]),
    spaces.MultiBinary(3),
    spaces.MultiBinary([2, 2]),
]
SPACES = [*SIMPLE, spaces.Dict([("z", SIMPLE[3]), ("a", spaces.Tuple(SIMPLE))])]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_batch_is_flattened_as_gymnasium_flattens_each_member(space):
    batched = batch_space(space, 7)
    batched.seed(0)
    batch = batched.sample()
    expected = np.array([spaces.flatten(space, one) for one in iterate(batched, batch)], np.float32)
    np.testing.assert_array_equal(flattened(space, batch), expected, strict=True)
    np.testing.assert_array_equal(flattened(space, next(iterate(batched, batch))), expected[0], strict=True)


@pytest.mark.parametrize(
    ("space", "observations", "message"),
    [
        (SIMPLE[0], np.zeros((5, 4)), r"must end with \(3,\)"),
        (SIMPLE[0], [[0, np.nan, 0]], r"observations\[0, 1\] is nan"),
        (SIMPLE[3], [0, 2], r"observations\[1\] is 2, which is not in Discrete"),
        (SIMPLE[3], [0.5], "is 0.5"),
        (SPACES[-1], {"z": 0}, "keys"),
        (spaces.Tuple([SIMPLE[3]] * 2), ([0], [0, 0]), "batch shapes"),
        (spaces.Dict(a=spaces.Tuple([SIMPLE[3]] * 2)), {"a": ([0], [0, 0])}, r"parts of observations\['a'\] have"),
        (spaces.Dict(a=spaces.Tuple([SIMPLE[3]])), {"a": ([7],)}, r"observations\['a'\]\[0\]\[0\] is 7"),
    ],
)
def test_a_bad_observation_is_named(space, observations, message):
    with pytest.raises(ValueError, match=message):
        flattened(space, observations)


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        (spaces.Dict(a=SIMPLE[0]), spaces.Dict(a=spaces.Box(0, 9, (3,), np.uint8)), True),
        (spaces.Dict(a=SIMPLE[0]), spaces.Dict(a=spaces.MultiBinary(3)), False),
        (spaces.Dict([("a", SIMPLE[0]), ("b", SIMPLE[0])]), spaces.Dict([("b", SIMPLE[0]), ("a", SIMPLE[0])]), False),
        (spaces.Dict({0: SIMPLE[0]}), spaces.Tuple([SIMPLE[0]]), False),
        (spaces.Tuple([SIMPLE[0]]), SIMPLE[0], False),
        (SIMPLE[3], spaces.Discrete(4), False),
    ],
)
def test_which_spaces_flatten_alike(one, other, alike):
    assert flatten_alike(one, other) == flatten_alike(other, one) == alike


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_stored_space_comes_back(space):
    arrays = {}
    outline = json.loads(json.dumps(store_space(space, "space", arrays)))
    restored = stored_space(outline, "space", arrays)
    assert (restored, repr(restored)) == (space, repr(space))
