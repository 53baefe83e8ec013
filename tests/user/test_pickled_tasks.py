"""Tests that a pickled task keeps every kind of space, in the present format and in the earlier ones."""

import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from support import FIXTURES
from user_tasks import dot

import widestep
from widestep._base.archives import read_arrays, write_arrays
from widestep._base.space_trees import leaf_spaces
from widestep._base.stored_spaces import store_space, stored_space

pytest.importorskip("cloudpickle")

HALF_BOUNDED = widestep.spaces.Box(np.array([-np.inf, 0]), np.array([5, np.inf]), dtype=np.int16)
EVERY_SPACE = Dict(
    [
        ("z", HALF_BOUNDED),
        ("scalar", Box(-np.inf, 1, (), np.float64)),
        ("flags", Box(0, 1, (2,), np.bool_)),
        ("inner", Dict([("b", MultiBinary(3)), ("a", MultiBinary([2, 2]))])),
        ("choice", Discrete(4, start=-2, dtype=np.int8)),
        ("choices", MultiDiscrete([[2, 3], [4, 1]], np.int32, start=[[0, 1], [-1, 5]])),
    ]
)


def task_with_every_space():
    """Return the task of `task-spaces-<version>.pickle`. Each file was written by code that had that format."""
    return dot(id="StoredSpaces-v0", observation_space=EVERY_SPACE, action_space=HALF_BOUNDED)


def assert_same_space(actual, expected):
    """Compare what `==` leaves out as well: the order of keys, and which sides of a Box are bounded."""
    assert (actual, repr(actual)) == (expected, repr(expected))
    for one, other in zip(leaf_spaces(actual).values(), leaf_spaces(expected).values(), strict=True):
        assert one.dtype == other.dtype
        if isinstance(other, Box):
            np.testing.assert_equal((one.bounded_below, one.bounded_above), (other.bounded_below, other.bounded_above))


@pytest.mark.parametrize("version", [2, 3, None], ids=["version 2", "version 3", "new"])
def test_a_pickled_task_keeps_its_spaces(version):
    if version:
        task = pickle.loads((FIXTURES / f"task-spaces-{version}.pickle").read_bytes())
    else:
        task = pickle.loads(pickle.dumps(task_with_every_space()))
    assert_same_space(task.observation_space, EVERY_SPACE)
    assert_same_space(task.action_space, HALF_BOUNDED)
    assert type(task.observation_space["z"]) is type(task.action_space) is widestep.spaces.Box


def test_a_file_keeps_the_unbounded_sides_of_an_integer_box(tmp_path):
    arrays = {}
    outline = store_space(EVERY_SPACE, "space", arrays)
    assert [name for name in arrays if "bounded" in name] == ["space.0.bounded_below", "space.0.bounded_above"]
    with open(tmp_path / "space.npz", "wb") as file:
        write_arrays(file, arrays)
    assert_same_space(stored_space(outline, "space", read_arrays(tmp_path / "space.npz")), EVERY_SPACE)
    with pytest.raises(ValueError, match=r"space\.0\.bounded_below is bool of shape \(3,\)"):
        stored_space(outline, "space", arrays | {"space.0.bounded_below": np.ones(3, bool)})


def test_envs_pickled_in_an_earlier_format_find_their_task_registered():
    pytest.importorskip("numba")
    saved = (FIXTURES / "user-envs-1.pickle").read_bytes()
    first, second = pickle.loads(saved), pickle.loads(saved)
    np.testing.assert_equal(first.step([1, -1]), second.step([1, -1]))
