"""What a seed promises."""

import json

import numpy as np
import pytest
from fixtures.write import digest_of_run
from support import FIXTURES, assert_same_bits, play, random_actions

import widestep


def starts(seed, num_envs=4, **keywords):
    return widestep.make_vec("CartPole-v1", num_envs, **keywords).reset(seed=seed)[0]


def philox(counter, key):
    """Philox4x32-10, from the paper."""
    (a, b, c, d), (k, m) = counter, key
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ k, second & 0xFFFFFFFF, first >> 32 ^ d ^ m, first & 0xFFFFFFFF
        k, m = k + 0x9E3779B9 & 0xFFFFFFFF, m + 0xBB67AE85 & 0xFFFFFFFF
    return a, b, c, d


def test_starts_are_the_documented_philox_draws(backend):
    assert philox((0, 0, 0, 0), (0, 0)) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)  # its authors' test vector
    envs = widestep.make_vec("CartPole-v1", 100, backend=backend)
    for episode, seed in enumerate([(9 << 32) + 5, None], 1):
        expected = [[(word >> 8) / 2**24 for word in philox((env, episode, 0, 0), (5, 9))] for env in range(100)]
        np.testing.assert_array_equal(envs.reset(seed=seed, options={"low": 0, "high": 1})[0], expected)


@pytest.mark.parametrize("task", widestep.task_ids())
def test_stored_vectors(task, backend):
    assert digest_of_run(task, backend) == json.loads((FIXTURES / "vectors.json").read_text())[task]


@pytest.mark.parametrize("num_envs", [1, 2, 3, 4, 5, 15, 16, 17, 31, 33, 63, 64, 65, 129, 1023, 1024, 1025])
def test_an_env_depends_on_neither_the_batch_size_nor_the_backend(task, backend, num_envs):
    wide = widestep.make_vec(task, 1100, backend="baseline", max_episode_steps=11)
    narrow = widestep.make_vec(task, num_envs, backend=backend, max_episode_steps=11)
    assert_same_bits([narrow.reset(seed=4)[0]], [wide.reset(seed=4)[0][:num_envs]])
    actions = random_actions(wide, 26)
    assert_same_bits(play(narrow, actions[:, :num_envs]), [array[:, :num_envs] for array in play(wide, actions)])


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_a_batch_whose_outputs_bypass_the_cache_equals_smaller_ones(task, backend, mode):
    size, part = 2**19 + 77, 1100
    keywords = {"backend": backend, "autoreset_mode": mode, "max_episode_steps": 2}
    whole, small = widestep.make_vec(task, size, **keywords), widestep.make_vec(task, part, **keywords)
    seeds, actions = np.arange(size) % part, random_actions(small, 4)
    whole.reset(seed=seeds)
    small.reset(seed=seeds[:part])
    assert_same_bits(play(whole, actions[:, seeds]), [array[:, seeds] for array in play(small, actions)])


@pytest.mark.parametrize("exact", [False, True])
def test_seeds(exact):
    assert (starts(None, exact=exact) != starts(None, exact=exact)).all()
    assert_same_bits([starts(np.int64(3), exact=exact)], [starts(3, exact=exact)])
    assert_same_bits([starts(2**70, exact=exact)], [starts(2**70, exact=exact)])
    assert (starts(2**70, exact=exact) != starts(0, exact=exact)).all()


def test_different_seeds_share_no_rows():
    assert len(np.unique(np.concatenate([starts(seed, 5000) for seed in (0, 1, 2**32, 2**64)]), axis=0)) == 20_000


@pytest.mark.parametrize("seed", [-1, 1.0, "1", True, [1, 2], [0, 1, -2, 3], np.zeros((4, 2), int)])
def test_bad_seeds(seed):
    with pytest.raises((TypeError, ValueError), match="seed"):
        starts(seed)


def test_with_a_list_an_env_depends_on_its_seed_and_not_its_index():
    rows = starts([7, 8, 7, 9])
    assert_same_bits([rows[0], rows[1]], [rows[2], starts(np.array([8, 0, 0, 0]))[0]])
    assert (rows[0] != rows[1]).all()


def test_none_in_a_list_and_a_mask_keep_an_envs_stream():
    listed, masked, reference = (widestep.make_vec("CartPole-v1", 2) for _ in range(3))
    for envs in (listed, masked, reference):
        envs.reset(seed=0)
    expected = reference.reset()[0]
    assert_same_bits([listed.reset(seed=[5, None])[0][1]], [expected[1]])
    assert_same_bits([masked.reset(seed=5, options={"reset_mask": np.array([True, False])})[0][0]], [starts(5)[0]])
    assert_same_bits([masked.reset()[0][1]], [expected[1]])
