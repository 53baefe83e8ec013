"""Snapshots of wrapped envs."""

import copy

import gymnasium
import numpy as np
import pytest
from support import FIXTURES, assert_same_bits, play, random_actions
from test_in_rollouts import STACKS, all_nine, layers, made

import widestep
from widestep import wrappers


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("stack", STACKS.values(), ids=STACKS)
def test_restored_envs_go_on_as_a_copy_does(stack, mode, tmp_path):
    envs, fresh = (made(stack, autoreset_mode=mode) for _ in range(2))
    actions = random_actions(made(lambda e: e), 20)
    envs.reset(seed=0)
    last = [envs.step(action)[0] for action in actions[:13]][-1]
    snapshot, twin = envs.snapshot(), copy.deepcopy(envs)
    snapshot.save(tmp_path / "s.npz")
    expected = play(twin, actions)
    play(envs, actions[:7])
    for target, source in [(envs, snapshot), (envs, snapshot), (fresh, widestep.load(tmp_path / "s.npz"))]:
        np.testing.assert_array_equal(target.restore(source), last)
        assert_same_bits(play(target, actions), expected)
        for one, other in zip(
            *(layers(each, wrappers.RecordEpisodeStatistics) for each in (target, twin)), strict=True
        ):
            assert (one.episode_count, one.return_queue) == (other.episode_count, other.return_queue)


def test_the_stored_snapshot_goes_on():
    envs, actions = all_nine(), np.linspace(0, 1, 60).reshape(20, 3, 1)
    expected = play(envs, actions)
    envs.restore(widestep.load(FIXTURES / "wrapped-snapshot-1.npz"))
    assert_same_bits(play(envs, actions), expected)


def test_a_snapshot_that_does_not_fit_changes_nothing():
    def stacked(size, **keywords):
        envs = made(lambda e: wrappers.FrameStackObservation(e, size), **keywords)
        envs.reset(seed=size)
        return envs

    envs, twin, actions = stacked(2), stacked(2), np.ones((3, 70, 1))
    for other, words in [
        (stacked(3), "does not fit this FrameStackObservation"),
        (stacked(2, max_episode_steps=5), "max_episode_steps"),
        (stacked(3).unwrapped, "bare envs"),
        (wrappers.ClipAction(stacked(2)), "wrappers are"),
    ]:
        with pytest.raises(ValueError, match=words):
            envs.restore(other.snapshot())
    with pytest.raises(TypeError, match="WrappedSnapshot"):
        envs.unwrapped.restore(envs.snapshot())
    with pytest.raises(TypeError, match="cannot hold NormalizeReward"):
        wrappers.ClipAction(gymnasium.wrappers.vector.NormalizeReward(envs)).snapshot()
    assert_same_bits(play(envs, actions), play(twin, actions))
