"""Tests time limits, autoreset, partial resets, `set_state` and episode statistics."""

import time

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from support import assert_same_bits, play, random_actions

import widestep

FALLING = (0, 0, 0.2, 5)


def cartpoles(num_envs=1, **keywords):
    envs = widestep.make_vec("CartPole-v1", num_envs, **keywords)
    envs.reset(seed=0)
    return envs


def alternating(steps, num_envs=1):
    """Return (steps, num_envs) CartPole actions that push left and right in turn."""
    return np.repeat(np.arange(steps)[:, None] % 2, num_envs, 1)


def test_reset_restarts_the_time_limit():
    envs = cartpoles(max_episode_steps=3)
    play(envs, alternating(2))
    envs.reset()
    assert list(np.flatnonzero(play(envs, alternating(8))[3]) + 1) == [3, 7]


def test_no_limit():
    envs = widestep.make_vec("Pendulum-v1", max_episode_steps=-1)
    envs.reset(seed=0)
    assert not play(envs, random_actions(envs, 300))[3].any()
    assert envs.spec.max_episode_steps is None


def test_both_ends_at_once(mode):
    envs = cartpoles(max_episode_steps=1, autoreset_mode=mode)
    envs.set_state(FALLING)
    assert [flag[0] for flag in envs.step([0])[2:4]] == [True, True]


def test_the_autoreset_step_starts_the_next_episode():
    envs = cartpoles()
    envs.set_state(FALLING)
    envs.step([0])
    observations, rewards, terminated, truncated, info = envs.step([1])
    assert np.abs(observations).max() <= 0.05
    assert (rewards[0], terminated[0], truncated[0], info) == (0, False, False, {})


def test_same_step_gives_the_final_observation():
    envs, reference = cartpoles(2, autoreset_mode="SameStep"), cartpoles(2)
    assert envs.step([0, 0])[4] == {}
    for each in (envs, reference):
        each.set_state([FALLING, (0, 0, 0, 0)])
    observations, *_, info = envs.step([0, 0])
    assert list(info["_final_obs"]) == [True, False]
    assert_same_bits([info["final_obs"][0]], [reference.step([0, 0])[0][0]])
    assert np.abs(observations[0]).max() <= 0.05


def test_the_modes_play_the_same_episodes(task):
    runs = []
    for mode in ("SameStep", "Disabled", "NextStep"):
        envs = widestep.make_vec(task, 5, autoreset_mode=mode, max_episode_steps=4)
        envs.reset(seed=0)
        actions = random_actions(envs, 12)
        if mode == "NextStep":
            rewards = np.delete(play(envs, np.insert(actions, [4, 8, 12], 0, 0))[1], [4, 9, 14], 0)
        else:
            rewards = play(envs, actions)[1]
        runs.append([rewards, envs.get_state()])
    assert_same_bits(runs[0], runs[1])
    assert_same_bits(runs[0], runs[2])


def test_reset_cancels_a_pending_autoreset():
    envs = cartpoles(max_episode_steps=2)
    play(envs, alternating(2))
    envs.reset(seed=1)
    assert envs.step([0])[1][0] == 1


def test_set_state_cancels_a_pending_autoreset_and_keeps_step_counts():
    envs = cartpoles(2, max_episode_steps=2)
    envs.set_state(FALLING)
    assert envs.step([0, 0])[2].all()
    observations = envs.set_state(np.zeros((2, 4)), mask=np.array([True, False]))
    assert not observations[0].any()
    assert_same_bits([observations], [envs.get_state()])
    _, rewards, _, truncated, _ = envs.step([0, 0])
    assert (list(rewards), list(truncated)) == ([1, 0], [True, False])


@pytest.mark.parametrize(
    ("state", "mask", "words"),
    [
        ([[0, 0, 0, 0], [0, np.nan, 0, 0]], None, r"state\[1, 1\] is nan"),
        ([0, 0, 1e39, 0], None, r"state\[2\] is 1e\+39"),
        (np.zeros((3, 4)), None, r"shape \(3, 4\)"),
        ("abcd", None, "real numbers"),
        (np.zeros(4), [1, 0], "bools"),
        (np.zeros(4), [True], "there are 2 envs"),
    ],
)
def test_set_state_refuses(state, mask, words):
    envs = cartpoles(2)
    before = envs.get_state()
    with pytest.raises((TypeError, ValueError), match=words):
        envs.set_state(state, mask)
    assert_same_bits([envs.get_state()], [before])


def test_partial_reset():
    envs = cartpoles(2, max_episode_steps=3, episode_stats=True)
    moved = envs.step([0, 0])[0]
    mask = np.array([True, False])
    options = {"reset_mask": mask}
    observations, _ = envs.reset(options=options)
    assert options == {"reset_mask": mask}
    assert list((observations == moved).all(1)) == [False, True]
    envs.step([1, 1])
    *_, truncated, info = envs.step([0, 0])
    assert list(truncated) == [False, True]
    assert list(info["episode"]["l"]) == [0, 3]


def test_reset_options_hold_for_one_call():
    envs = cartpoles(50, max_episode_steps=1)
    assert envs.reset(options={"low": 0.1, "high": 0.15})[0].min() >= 0.1
    assert np.abs(play(envs, alternating(2, 50))[0][1]).max() <= 0.05


def test_unread_reset_options_warn():
    with pytest.warns(UserWarning, match=r"\['low'\].*'x_init', 'y_init'"):
        widestep.make_vec("Pendulum-v1").reset(options={"low": -0.1})


@pytest.mark.parametrize(
    "options", [{"low": 1}, {"high": np.nan}, {"low": "x"}, {"high": 1e38}, {"reset_mask": np.ones(3, bool)}, [1], 5]
)
def test_bad_reset_options_change_nothing(options):
    envs, reference = cartpoles(2), cartpoles(2)
    with pytest.raises((TypeError, ValueError), match="options"):
        envs.reset(seed=9, options=options)
    assert_same_bits(envs.reset()[:1], reference.reset()[:1])


def test_disabled_autoreset_names_the_ended_env():
    envs = cartpoles(3000, autoreset_mode="Disabled")
    envs.set_state(FALLING, mask=np.arange(3000) >= 2017)
    envs.step(np.zeros(3000, int))
    before = envs.get_state()
    with pytest.raises(ResetNeeded, match="env 2017 "):
        envs.step(np.zeros(3000, int))
    assert_same_bits([envs.get_state()], [before])


def test_calls_before_reset():
    envs = widestep.make_vec("CartPole-v1", 2, length=widestep.Uniform(0.4, 0.6))
    assert envs.params["length"].std() > 0
    for call in (
        lambda: envs.step([0, 0]),
        lambda: envs.step_async([0, 0]),
        envs.get_state,
        envs.render_batch,
        lambda: envs.reset(options={"reset_mask": np.array([True, False])}),
    ):
        with pytest.raises(ResetNeeded):
            call()


def test_calls_after_close():
    envs = cartpoles()
    envs.close()
    envs.close()
    assert envs.closed
    for call in (envs.reset, lambda: envs.step([0]), envs.step_wait, envs.get_state, envs.snapshot, envs.set_params):
        with pytest.raises(ClosedEnvironmentError):
            call()


def test_statistics_of_short_episodes(mode):
    envs, episodes = cartpoles(episode_stats=True, max_episode_steps=3, autoreset_mode=mode), []
    for actions in alternating(12):
        *_, truncated, info = envs.step(actions)
        assert ("episode" in info) == truncated[0]
        if truncated[0]:
            episodes.append((info["episode"]["r"][0], info["episode"]["l"][0]))
            if mode == "Disabled":
                envs.reset(options={"reset_mask": truncated})
    assert episodes == [(3, 3)] * (3 if mode == "NextStep" else 4)


@pytest.mark.parametrize("exact", [False, True])
def test_statistics_match_a_plain_count(task, mode, exact):
    envs = widestep.make_vec(task, 70, exact=exact, autoreset_mode=mode, max_episode_steps=17, episode_stats=True)
    envs.reset(seed=0)
    returns, lengths, resetting = np.zeros(70), np.zeros(70, np.int64), np.zeros(70, bool)
    for index, actions in enumerate(random_actions(envs, 120)):
        _, rewards, terminated, truncated, info = envs.step(actions)
        returns, lengths, ended = returns + rewards, lengths + ~resetting, terminated | truncated
        assert ("episode" in info) == ended.any()
        if ended.any():
            found = [info["episode"]["r"], info["episode"]["l"], info["_episode"]]
            assert_same_bits(found, [np.where(ended, returns, 0), np.where(ended, lengths, 0), ended])
        restarted = (ended & (mode == "Disabled")) | ((np.arange(70) + index) % 41 == 0)
        envs.reset(options={"reset_mask": restarted})
        returns[ended | restarted], lengths[ended | restarted] = 0, 0
        resetting = ended & ~restarted & (mode == "NextStep")


def test_statistics_have_the_layout_of_gymnasiums_wrapper():
    start = time.perf_counter()
    ours = cartpoles(2, episode_stats=True)
    theirs = gymnasium.wrappers.vector.RecordEpisodeStatistics(widestep.make_vec("CartPole-v1", 2))
    theirs.reset(seed=0)
    for envs in (ours, theirs.unwrapped):
        envs.set_state(FALLING, mask=[True, False])
    time.sleep(0.01)
    mine, expected = ours.step([0, 0])[4], theirs.step(np.array([0, 0]))[4]
    assert mine.keys() == expected.keys()
    assert {key: value.dtype for key, value in mine["episode"].items()} == {
        key: value.dtype for key, value in expected["episode"].items()
    }
    assert 0.01 <= mine["episode"]["t"][0] <= time.perf_counter() - start
    assert mine["episode"]["t"][1] == 0
