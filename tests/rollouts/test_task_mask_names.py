"""Tests the warning for a task that reports something named like a mask, which the kernel does not obey."""

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary

import widestep
from widestep._tasks.registry import remove_task

pytest.importorskip("numba")


def reset(s, p, rng):
    s.n = 0


def step(s, action, p, rng):
    return 0.0, True


def observe(s, p, out):
    out.action_mask[:] = 1


def test_an_observation_named_like_a_mask_causes_a_warning(request):
    spaces = {"observation_space": Dict(action_mask=MultiBinary(2)), "action_space": Discrete(2)}
    widestep.register(widestep.Task("Named-v0", state={"n": int}, reset=reset, step=step, observe=observe, **spaces))
    request.addfinalizer(lambda: remove_task("Named-v0"))
    with pytest.warns(UserWarning, match=r"Task\(action_mask=\.\.\.\)"):
        collector = widestep.Collector(widestep.make_vec("Named-v0", 2))
    rollout = collector.collect(1)
    assert np.all(rollout.observations["action_mask"])
    assert rollout.action_masks is None
