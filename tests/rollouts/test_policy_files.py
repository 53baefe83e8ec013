"""Tests that stored policies, and seeds from earlier releases, still give the same actions."""

import hashlib
import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box
from support import FIXTURES, assert_same_bits

import widestep
from widestep._base.files import parts_of, rebuild


def digest_of_draws(members):
    """Return a hash of sampled actions. The weights are zero, so that fused multiply-adds cannot change it."""
    digest, lead = hashlib.sha256(), () if members is None else (members,)
    for task, inputs, outputs, log_std in [("Acrobot-v1", 6, 3, None), ("Pendulum-v1", 3, 1, -0.3)]:
        bias = np.arange(outputs * (members or 1)).reshape(*lead, outputs) % 7 / 4
        policy = widestep.MLPPolicy([(np.zeros((*lead, outputs, inputs)), bias)], "relu", log_std, False, 5)
        rollout = widestep.Collector(widestep.make_vec(task, 70), policy, seed=1).collect(4)
        for array in (rollout.actions, rollout.log_probs, *map(policy, rollout.observations)):
            digest.update(array.tobytes())
    return digest.hexdigest()[:16]


@pytest.mark.parametrize(
    ("members", "digest"), [(None, "7993ff429721caaa"), (2, "ccd1f2ae1c856f76"), (40, "3fd7f8e18c6fa14b")]
)
def test_draws_are_those_of_the_first_release(backend, monkeypatch, members, digest):
    monkeypatch.setenv("WIDESTEP_BACKEND", backend)
    assert digest_of_draws(members) == digest


def with_everything():
    """Return the policy that policy-2.npz holds, which uses nearly every option."""
    weights = np.arange(36).reshape(2, 18) % 7 / 4 - 0.75
    policy = widestep.MLPPolicy(
        [(weights[:, :6].reshape(2, 3, 2), weights[:, 6:9]), (weights[:, 9:15].reshape(2, 2, 3), weights[:, 15:17])],
        "silu",
        [[-1, 0], [0.5, -2]],
        seed=7,
        action_space=Box(np.float32([-1, 0]), np.float32([1, 5])),
        normalize=([1, -1], [2, 0.5], 3),
        layer_norm=[([1, 2, 3], [0, 0.5, -0.5])],
        epsilon=0.25,
        squash=True,
    )
    policy([[0, 0]])
    return policy


OBSERVATIONS = np.linspace(-9, 9, 200).reshape(100, 2)


def test_the_format_2_policy_loads_whole():
    found, expected = widestep.load(FIXTURES / "policy-2.npz"), with_everything()
    np.testing.assert_equal(parts_of(found), parts_of(expected))
    assert_same_bits([found(OBSERVATIONS)], [expected(OBSERVATIONS)])


def test_a_file_and_a_pickle_keep_everything(tmp_path):
    two_halves = widestep.MLPPolicy([(np.eye(2), [0, 0])], log_std="outputs", normalize=(0, 9))
    for policy in (with_everything(), two_halves):
        policy.save(tmp_path / "policy.npz")
        copies = [widestep.load(tmp_path / "policy.npz"), pickle.loads(pickle.dumps(policy))]
        assert_same_bits([copy(OBSERVATIONS) for copy in copies], [policy(OBSERVATIONS)] * 2)


def test_a_policy_that_lacks_any_part_is_refused():
    header, arrays = parts_of(with_everything())
    for name in header | arrays:
        parts = ({key: value for key, value in part.items() if key != name} for part in (header, arrays))
        with pytest.raises(ValueError, match="damaged"):
            rebuild("policy", 2, *parts)
