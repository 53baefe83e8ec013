"""Tests the advantages, stacking and tensor conversion of `Rollout`."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import widestep
from widestep import Rollout


def collector(count=6, mode="NextStep", exact=False):
    rng = np.random.default_rng(0)

    def policy(observations):
        extras = {"log_probs": rng.random(count), "memory": {"pair": (observations[:, :2], observations[:, 3])}}
        return rng.integers(2, size=count), extras

    envs = widestep.make_vec("CartPole-v1", count, autoreset_mode=mode, max_episode_steps=15, exact=exact)
    return widestep.Collector(envs, policy, seed=0)


def value_pair(rollout):
    return np.random.default_rng(1).normal(size=(2, *rollout.batch_shape))


def advantages_by_definition(rollout, values, next_values, gamma, lam):
    errors = rollout.rewards + gamma * next_values * ~rollout.terminated - values
    result = np.zeros(errors.shape)
    for start, env in np.argwhere(rollout.valid):
        for step in range(start, len(errors)):
            result[start, env] += (gamma * lam) ** (step - start) * errors[step, env]
            if rollout.terminated[step, env] or rollout.truncated[step, env]:
                break
    return result


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(1, 50),
    st.integers(1, 20),
    st.sampled_from(["NextStep", "SameStep"]),
    st.booleans(),
    st.floats(0, 1),
    st.floats(0, 1),
)
def test_advantages_equal_their_definition(steps, count, mode, exact, gamma, lam):
    rollout = collector(count, mode, exact).collect(steps)
    found = rollout.advantages(*value_pair(rollout), gamma, lam)
    expected = advantages_by_definition(rollout, *value_pair(rollout), gamma, lam)
    assert found.dtype == rollout.rewards.dtype
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12 if exact else 1e-5)


def test_advantages_bootstrap_through_a_truncation_and_not_a_termination():
    flags = {"terminated": np.array([[False, True, True]]), "truncated": np.array([[True, False, True]])}
    rollout = replace(collector(3).collect(1), **flags)
    assert rollout.advantages(np.zeros((1, 3)), np.full((1, 3), 10), gamma=0.5).tolist() == [[6, 1, 1]]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"values": np.zeros((6, 4))}, "values has shape"),
        ({"next_values": np.full((4, 6), np.nan)}, r"next_values\[0, 0\] is nan"),
        ({"gamma": 1.1}, "gamma"),
        ({"lam": np.nan}, "lam"),
    ],
)
def test_advantages_refuse(keywords, words):
    with pytest.raises(ValueError, match=words):
        collector().collect(4).advantages(**{"values": np.zeros((4, 6)), "next_values": np.zeros((4, 6)), **keywords})


def test_stack_keeps_every_field():
    source = collector()
    parts = [source.collect(20) for _ in range(3)]
    parts[2].policy_version = 5
    stacked = Rollout.stack(iter(parts))
    assert stacked.batch_shape == (3, 20, 6)
    assert Rollout.stack([stacked] * 2).batch_shape == (2, 3, 20, 6)
    values = value_pair(stacked)
    for index, part in enumerate(parts):
        for name in vars(part).keys() - {"extras"}:
            np.testing.assert_array_equal(getattr(stacked, name)[index], getattr(part, name), strict=True)
        np.testing.assert_equal(
            [both[index] for both in stacked.extras["memory"]["pair"]], part.extras["memory"]["pair"]
        )
        np.testing.assert_array_equal(stacked.advantages(*values)[index], part.advantages(*values[:, index]))


def test_stack_refuses_rollouts_that_differ():
    rollout = collector().collect(4)
    for other, words in [
        (collector().collect(5), "differ in observations"),
        (replace(rollout, log_probs=None), "differ in log_probs"),
        (replace(rollout, extras={}), "differ in extras"),
        (3, "one or more rollouts"),
    ]:
        for pair in ([rollout, other], [other, rollout]):
            with pytest.raises(ValueError, match=words):
                Rollout.stack(pair)
    with pytest.raises(ValueError, match="one or more rollouts"):
        Rollout.stack([])


def test_to_torch_shares_memory():
    torch = pytest.importorskip("torch")
    rollout = collector().collect(20)
    tensors = rollout.to_torch()
    for name in vars(rollout).keys() - {"extras", "policy_version"}:
        assert getattr(tensors, name).data_ptr() == getattr(rollout, name).ctypes.data
    assert tensors.extras["memory"]["pair"][1].data_ptr() == rollout.extras["memory"]["pair"][1].ctypes.data
    values = torch.tensor(value_pair(rollout), requires_grad=True)[..., None]  # A critic gives this shape.
    assert torch.equal(tensors.advantages(*values), torch.from_numpy(rollout.advantages(*value_pair(rollout))))
    assert torch.equal(Rollout.stack([tensors] * 2).rewards[1], tensors.rewards)
