import gymnasium
import numpy as np
import pytest
from gymnasium.error import InvalidBound

import widestep
from widestep import wrappers


def pendulums(**keywords):
    return widestep.make_vec("Pendulum-v1", 3, **keywords)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "words"),
    [
        ("RescaleAction", (1, 1), InvalidBound, "must be below max_action"),
        ("RescaleAction", (np.nan, 1), ValueError, "min_action is nan"),
        ("RescaleAction", (0, np.inf), ValueError, "max_action is inf"),
        ("RescaleAction", ([0, 0], 1), ValueError, r"min_action has shape \(2,\)"),
        ("NormalizeObservation", (0,), InvalidBound, "epsilon is 0"),
        ("NormalizeReward", (1.5,), ValueError, "gamma is 1.5"),
        ("ClipReward", (), InvalidBound, "needs min_reward"),
        ("ClipReward", (2, 1), ValueError, "must not exceed"),
        ("ClipReward", (np.nan,), ValueError, "one number"),
        ("RecordEpisodeStatistics", (-1,), ValueError, "buffer_length is -1"),
        ("RepeatAction", (0,), ValueError, "num_repeats is 0"),
        ("RepeatAction", (2.0,), TypeError, "num_repeats"),
        ("FrameStackObservation", (0,), ValueError, "stack_size is 0"),
        ("FrameStackObservation", (10**15,), MemoryError, "stacks of"),
        ("ObservationNoise", ([1, -1, 1],), ValueError, r"std\[1\] is -1"),
        ("ObservationNoise", ([1, 1],), ValueError, "std has shape"),
    ],
)
def test_bad_arguments(name, arguments, error, words):
    with pytest.raises(error, match=words):
        getattr(wrappers, name)(pendulums(), *arguments)


def test_unsuitable_envs():
    others = gymnasium.make_vec("Blackjack-v1", 2, vectorization_mode="sync")
    for make, words in [
        (lambda: wrappers.ClipAction(gymnasium.make("Pendulum-v1")), "wraps a Gymnasium vector env"),
        (lambda: wrappers.ClipAction(others), "needs a Box of actions"),
        (lambda: wrappers.NormalizeObservation(others), "observations that are arrays"),
        (lambda: wrappers.RepeatAction(others, 2), "needs envs from widestep.make_vec"),
        (lambda: wrappers.ObservationNoise(others, 1), "needs envs from widestep.make_vec"),
        (lambda: wrappers.RepeatAction(gymnasium.wrappers.vector.ClipReward(pendulums(), 0), 2), "put it around"),
    ]:
        with pytest.raises(TypeError, match=words):
            make()
    with pytest.raises(ValueError, match="padding_type is 'same'"):
        wrappers.FrameStackObservation(pendulums(), 2, padding_type="same")


@pytest.mark.parametrize(
    ("actions", "words"), [([0, np.nan, 0], r"actions\[1\] is nan"), (np.zeros((3, 2)), "shape"), (0.5, "shape")]
)
def test_a_bad_action_changes_nothing(actions, words):
    envs = wrappers.NormalizeObservation(wrappers.ClipAction(pendulums()))
    envs.reset(seed=0)
    state, count = envs.unwrapped.get_state(), envs.obs_rms.count
    with pytest.raises(ValueError, match=words):
        envs.step(actions)
    np.testing.assert_array_equal(envs.unwrapped.get_state(), state)
    assert envs.obs_rms.count == count


def test_statistics_of_another_shape_are_refused():
    envs = wrappers.NormalizeObservation(pendulums())
    collector = widestep.Collector(envs)
    envs.obs_rms = gymnasium.wrappers.utils.RunningMeanStd(shape=(2,))
    for call in (lambda: envs.step(np.zeros(3)), lambda: collector.collect(1)):
        with pytest.raises(ValueError, match="obs_rms has 2 means"):
            call()


def test_episode_statistics_twice_need_two_keys():
    envs = wrappers.RecordEpisodeStatistics(pendulums(episode_stats=True, max_episode_steps=1))
    envs.reset()
    with pytest.raises(ValueError, match="another stats_key"):
        envs.step(np.zeros(3))


def test_clip_action_follows_a_parameter_that_widens_the_space():
    envs, bare = wrappers.ClipAction(pendulums()), pendulums(max_torque=5)
    envs.unwrapped.set_params(max_torque=5)
    envs.reset(seed=0), bare.reset(seed=0)
    np.testing.assert_array_equal(envs.step([4, -np.inf, 9])[0], bare.step([4, -5, 5])[0])
