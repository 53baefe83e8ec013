"""An assignment to a wrapper takes effect, or is refused."""

import copy

import gymnasium
import numpy as np
import pytest
from support import assert_same_bits
from test_in_rollouts import all_nine, fields, layers, made

import widestep
from widestep import Collector, wrappers


@pytest.mark.parametrize("policy", [None, lambda _: np.ones((70, 1))], ids=["kernel", "python"])
@pytest.mark.parametrize(
    ("wrap", "name", "old", "new"),
    [
        (wrappers.RepeatAction, "num_repeats", 2, 5),
        (lambda envs, **given: wrappers.RepeatAction(wrappers.ClipReward(envs, -1), **given), "num_repeats", 1, 3),
        (wrappers.NormalizeObservation, "clip", None, 0.5),
        (wrappers.NormalizeObservation, "epsilon", 1e-8, 2.0),
        (wrappers.NormalizeReward, "gamma", 0.99, 0.5),
        (lambda envs, **given: wrappers.FrameStackObservation(envs, 3, **given), "padding_type", "reset", np.ones(3)),
    ],
)
def test_a_setting_changed_under_a_collector_acts_as_the_argument_does(wrap, name, old, new, policy):
    new = new.astype(np.float32) if isinstance(new, np.ndarray) else new
    changed, expected = (made(lambda envs, value=value: wrap(envs, **{name: value})) for value in (old, new))
    collectors = [Collector(envs, policy, seed=0) for envs in (changed, expected)]
    setattr(changed, name, new)
    assert changed.single_observation_space == expected.single_observation_space
    assert collectors[0].runs_in_kernel == collectors[1].runs_in_kernel
    assert_same_bits(*(fields(collector.collect(15), collector.collect(15)) for collector in collectors))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        ("RepeatAction", "num_repeats", 0),
        ("FrameStackObservation", "stack_size", 5),
        ("FrameStackObservation", "padding_type", "same"),
        ("FrameStackObservation", "padding_value", 0),
        ("NormalizeObservation", "clip", -1),
        ("NormalizeObservation", "epsilon", np.nan),
        ("NormalizeObservation", "obs_rms", None),
        ("NormalizeObservation", "update_running_mean", "False"),
        ("NormalizeReward", "gamma", 2),
        ("NormalizeReward", "accumulated_reward", [0, 0]),
        ("RecordEpisodeStatistics", "episode_lengths", 0.5),
        ("RecordEpisodeStatistics", "return_queue", []),
        ("RecordEpisodeStatistics", "buffer_length", 5),
        ("ObservationNoise", "std", 0),
        ("RescaleAction", "max_action", 3),
        ("ClipReward", "min_reward", 0),
        *[("ClipReward", name, 5) for name in ("env", "g", "state", "max_episode_steps", "autoreset_mode")],
        *[("ClipReward", name, 5) for name in ("_np_random", "copy", "screen_dim")],
        *[("ClipReward", name, 1) for name in ("obs_rms", "update_running_mean", "gamma", "num_repeats", "std")],
    ],
)
def test_a_refused_assignment_names_the_attribute_and_changes_nothing(kind, name, value):
    [wrapper] = layers(all_nine(), getattr(wrappers, kind))
    before = dict(vars(wrapper))
    with pytest.raises((AttributeError, TypeError, ValueError), match=name):
        setattr(wrapper, name, value)
    assert vars(wrapper).keys() == before.keys()
    assert all(vars(wrapper)[key] is before[key] for key in before)


def pendulums(count=70, **keywords):
    return widestep.make_vec("Pendulum-v1", count, max_episode_steps=4, **keywords)


def stacked(envs):
    return wrappers.RecordEpisodeStatistics(wrappers.FrameStackObservation(envs, 2))


def test_a_wrapper_given_other_envs_acts_as_one_made_around_them():
    changed, expected = stacked(pendulums()), stacked(pendulums(g=2, autoreset_mode="SameStep"))
    changed.reset(seed=1)
    changed.env.env = pendulums(g=2, autoreset_mode="SameStep")
    assert_same_bits(*(envs.reset(seed=0)[0] for envs in (changed, expected)))
    for _ in range(10):
        assert_same_bits(*(envs.step(np.ones((70, 1)))[:4] for envs in (changed, expected)))
    assert list(changed.length_queue) == list(expected.length_queue) == [4] * 100


@pytest.mark.parametrize("policy", [None, lambda _: np.ones((70, 1))], ids=["kernel", "python"])
@pytest.mark.parametrize("wrap", [lambda envs: envs, gymnasium.vector.VectorWrapper], ids=["ours", "theirs"])
def test_a_collector_goes_on_from_new_episodes_of_the_other_envs(wrap, policy):
    changed, expected = stacked(pendulums()), stacked(wrap(pendulums(g=2)))
    collector = Collector(changed, policy, seed=0)
    collector.collect(3)
    old, changed.env.env = changed.unwrapped, wrap(pendulums(g=2))
    state = old.get_state()
    for envs in (changed, expected):
        envs.reset(seed=5)
    fresh = Collector(expected, policy)
    assert collector.runs_in_kernel == fresh.runs_in_kernel
    ours, theirs = collector.collect(9), fresh.collect(9)
    assert_same_bits(ours.observations[0], theirs.observations[0])
    assert_same_bits(ours.episode_steps, theirs.episode_steps)
    assert_same_bits(old.get_state(), state)


def test_an_agent_trains_on_the_other_envs_if_there_are_as_many():
    envs = wrappers.ClipAction(pendulums(2))
    agent = widestep.PPO(envs, seed=0, n_steps=10, hidden=(4,)).learn(20)
    envs.env = widestep.make_vec("Pendulum-v1", 2, max_episode_steps=10)
    assert np.diff(agent.learn(20).history["episodes"]).tolist() == [2]
    envs.env = pendulums(3)
    with pytest.raises(ValueError, match="there are 3 envs"):
        agent.learn(20)


@pytest.mark.parametrize("wrap", [wrappers.NormalizeReward, lambda envs: wrappers.RepeatAction(envs, 2)])
@pytest.mark.parametrize("depth", [0, 1])
def test_returns_stay_raw_when_an_inner_reward_wrapper_comes_or_goes(wrap, depth):
    def returns(envs):
        return widestep.evaluate(envs, lambda _: np.ones((2, 1)), seed=0)

    def clipped():
        return wrappers.ClipReward(pendulums(2), -0.01)

    envs = wrap(wrappers.ClipAction(pendulums(2)))
    target, expected = envs.env if depth else envs, returns(envs)
    for other in (clipped(), clipped(), pendulums(2)):
        target.env = other
        np.testing.assert_allclose(returns(envs), expected, rtol=1e-6)


def test_only_a_wrapper_that_keeps_no_episodes_takes_another_number_of_envs():
    envs = wrappers.NormalizeObservation(pendulums())
    envs.env = pendulums(3)
    assert envs.reset(seed=0)[0].shape == envs.observation_space.shape == (3, 3)
    with pytest.raises(ValueError, match="env has 3 envs"):
        stacked(pendulums()).env = envs
    with pytest.raises(ValueError, match="cannot wrap itself"):
        envs.env = wrappers.ClipAction(envs)


def test_a_recorder_draws_the_other_envs(tmp_path):
    for name, first in [("changed", widestep.make_vec("CartPole-v1", 2)), ("expected", pendulums(2))]:
        with widestep.VideoRecorder(first, tmp_path / f"{name}.cast", size=(16, 16), fps=10) as recorder:
            recorder.env = pendulums(2)
            recorder.reset(seed=0)
            recorder.step(np.ones((2, 1)))
    changed, expected = ((tmp_path / f"{name}.cast").read_text().splitlines()[1:] for name in ("changed", "expected"))
    assert len(changed) >= 2
    assert changed == expected


def test_errors_say_where_to_go(tmp_path):
    envs = wrappers.ClipAction(wrappers.NormalizeReward(widestep.make_vec("Hopper-v5", 2)))
    with widestep.VideoRecorder(envs, tmp_path / "run.cast") as recorder:
        for target, name, words in [
            (envs, "_ctrl_cost_weight", "unwrapped.set_params"),
            (envs, "frame_skip", "make_vec"),
            (recorder, "gravity", "unwrapped.set_params"),
            (recorder, "gamma", r"envs\.env\.env"),
            (recorder, "fps", "new wrapper"),
        ]:
            with pytest.raises(AttributeError, match=words):
                setattr(target, name, 5)
        recorder.reset(seed=0)
    for name in ("set_attr", "set_state", "simulate", "step_async"):
        with pytest.raises(AttributeError, match=f"unwrapped.{name}"):
            getattr(envs, name)


def test_a_subclass_may_use_any_name():
    class Own(wrappers.ClipAction):
        pass

    envs = made(Own)
    envs.g = envs.min_action = 1
    assert (envs.g, envs.min_action) == (1, 1)


def test_gymnasiums_private_switch_holds_the_statistics():
    envs = made(wrappers.NormalizeObservation)
    envs._update_running_mean = False
    envs.reset(seed=0)
    assert envs.obs_rms.count < 1


def test_a_copy_made_during_an_evaluation_updates_its_statistics():
    envs, copies = made(wrappers.NormalizeObservation, max_episode_steps=1), []

    def policy(observations):
        copies.append(copy.deepcopy(envs))
        return np.zeros((70, 1))

    widestep.evaluate(envs, policy, seed=0)
    copies[0].reset(seed=0)
    assert round(copies[0].obs_rms.count) == 70
