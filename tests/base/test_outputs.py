"""Arrays that a call fills may not share memory."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import widestep
from widestep._base.outputs import require_separate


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


@pytest.mark.parametrize("policy", [None, lambda _: [1] * 4], ids=["kernel", "python"])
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


def test_simulate_reads_inputs_that_lie_in_its_out_as_they_were():
    envs, rng = widestep.make_vec("Pendulum-v1", 3000), np.random.default_rng(0)
    envs.reset(seed=0)
    out = envs.simulate(np.zeros((5, 3000, 1)), record=["rewards"])
    memory = rng.uniform(-1, 1, 24_000).astype(np.float32)  # each output lies ahead of an input that is yet to be read
    actions, out.rewards = memory[:15_000].reshape(5, -1, 1), memory[3000:18_000].reshape(5, -1)
    other = rng.uniform(-1, 1, (4500, 2)).astype(np.float32)
    state, out.final_state = other[:3000], other[1500:]
    expected = envs.simulate(actions.copy(), state=state.copy(), record=["rewards"])
    np.testing.assert_equal(vars(envs.simulate(actions, state=state, record=["rewards"], out=out)), vars(expected))
