"""Arrays that a call fills may not share memory."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import widestep
from widestep._base.inputs import require_separate


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12), st.integers(0, 4)), min_size=2, max_size=5))
def test_arrays_are_refused_just_when_they_overlap(pieces):
    first = np.zeros(16, np.uint8)
    buffers = [first, np.frombuffer(memoryview(first), np.uint8), np.zeros(16, np.uint8)]
    arrays = [buffers[which][start : start + length] for which, start, length in pieces]
    out = {"none": None, "first": arrays[0], "tree": {"a": tuple(arrays[1:])}}
    if any(np.shares_memory(one, other) for at, one in enumerate(arrays) for other in arrays[:at]):
        with pytest.raises(ValueError, match="share memory"):
            require_separate(out)
    else:
        require_separate(out)


@pytest.mark.parametrize("policy", [None], ids=["kernel"])
@pytest.mark.parametrize(("one", "other"), [("truncated", "terminated"), ("next_observations", "observations")])
def test_collect_refuses_an_overlapping_out_and_moves_nothing(policy, one, other):
    envs = widestep.make_vec("CartPole-v1", 4)
    collector = widestep.Collector(envs, policy, seed=0)
    rollout, state = collector.collect(8), envs.get_state()
    with pytest.raises(ValueError, match=rf"out\.({one} and out\.{other}|{other} and out\.{one}) share memory"):
        collector.collect(8, out=replace(rollout, **{one: getattr(rollout, other)[:]}))
    np.testing.assert_array_equal(envs.get_state(), state)


def test_parts_of_one_buffer_may_be_filled():
    collector, twin = (widestep.Collector(widestep.make_vec("CartPole-v1", 4), seed=0) for _ in range(2))
    flags = np.zeros((3, 40, 4), bool)
    out = replace(collector.collect(40), terminated=flags[0], truncated=flags[1], valid=flags[2])
    twin.collect(40)
    np.testing.assert_equal(vars(collector.collect(40, out=out)), vars(twin.collect(40)))


def test_simulate_refuses_an_overlapping_out():
    envs, actions = widestep.make_vec("CartPole-v1", 4), np.ones((30, 4), int)
    envs.reset(seed=0)
    result = envs.simulate(actions)
    with pytest.raises(ValueError, match=r"out\.lengths and out\.returns share memory"):
        envs.simulate(actions, out=replace(result, lengths=result.returns.view(np.int64)))
