"""An assignment to a wrapper takes effect, or is refused."""

import copy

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
