"""Tests stepping a subset of the envs with `step(actions, env_ids=...)`."""

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_bits, play, random_actions

import widestep


def assert_rows(info, whole, ids):
    """Assert that `info` holds the rows `ids` of the whole batch's info, apart from wall-clock times."""
    for key, value in whole.items():
        if isinstance(value, dict):
            assert_rows(info.get(key, {}), value, ids)
        elif key in info and key != "t":
            np.testing.assert_array_equal(info[key], value[ids], strict=True)
        elif key.startswith("_"):
            assert not value[ids].any()


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_steps_in_groups_are_the_steps_of_all(task, mode, exact, backend):
    keywords = {"exact": exact, "autoreset_mode": mode, "backend": backend, "episode_stats": True}
    envs, twin = (widestep.make_vec(task, 150, max_episode_steps=6, **keywords) for _ in range(2))
    name, values = next(iter(envs.params.items()))
    for each in (envs, twin):
        each.set_params(**{name: widestep.Uniform(*sorted([0.9 * values[0], values[0]]))})
        each.reset(seed=0)
    rng = np.random.default_rng(0)
    for action in random_actions(envs, 15):
        *expected, whole = twin.step(action)
        for ids in np.split(rng.permutation(150), [1, 1, 70]):
            *found, info = envs.step(action[ids], env_ids=ids)
            assert_same_bits(found, [array[ids] for array in expected])
            assert_rows(info, whole, ids)
    np.testing.assert_array_equal(envs.params[name], twin.params[name])


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from([1, 65, 5000]))
def test_an_env_has_the_same_episodes_at_any_pace(seed, count):
    envs, twin = (widestep.make_vec("CartPole-v1", count) for _ in range(2))
    envs.reset(seed=seed), twin.reset(seed=seed)
    actions, rng, taken = random_actions(envs, 30, seed), np.random.default_rng(seed), np.zeros(count, int)
    expected = play(twin, actions)
    for _ in range(30):
        ids = rng.permutation(count)[: rng.integers(count + 1)]
        found = envs.step(actions[taken[ids], ids], env_ids=ids.tolist())[:4]
        assert_same_bits(found, [array[taken[ids], ids] for array in expected])
        taken[ids] += 1


@pytest.mark.parametrize(
    ("actions", "ids", "error", "words"),
    [
        ([0, 0], [3, 3], ValueError, r"env_ids\[1\] is 3 again"),
        ([0, 0], [0, 5], ValueError, r"env_ids\[1\] is 5, but there are 5 envs"),
        ([0], [-1], ValueError, r"env_ids\[0\] is -1"),
        ([0], [0.0], TypeError, "list of integers"),
        ([0] * 5, [True] * 5, TypeError, "list of integers"),
        ([0], 0, TypeError, "list of integers"),
        ([0] * 5, [1, 2], ValueError, "there are 2 env_ids"),
        ([0, 7], [4, 2], ValueError, r"actions\[1\] is 7"),
    ],
)
def test_bad_input_moves_nothing(actions, ids, error, words):
    envs, twin = (widestep.make_vec("CartPole-v1", 5) for _ in range(2))
    envs.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(error, match=words):
        envs.step(actions, env_ids=ids)
    assert_same_bits(envs.step([1] * 5)[:4], twin.step([1] * 5)[:4])
    assert_same_bits(envs.step([1, 0], env_ids=[3, 4])[:4], twin.step([1, 0], env_ids=[3, 4])[:4])


def test_without_autoreset_only_the_listed_envs_must_be_running():
    envs = widestep.make_vec("CartPole-v1", 3, autoreset_mode="Disabled", max_episode_steps=1)
    envs.reset(seed=0)
    assert envs.step([0], env_ids=[2])[3].tolist() == [True]
    with pytest.raises(ResetNeeded, match="env 2 has ended"):
        envs.step([0, 0], env_ids=[0, 2])
    assert envs.step([0, 0], env_ids=[1, 0])[3].tolist() == [True, True]
