"""Saved agents and studies, and agents after Ctrl-C."""

import json
import os
import pickle
import signal
import threading
import time

import gymnasium
import numpy as np
import pytest
from support import FIXTURES, run_python

import widestep
from widestep import wrappers
from widestep._base.files import parts_of
from widestep._env.inspection import layers_of

SMALL = {"n_steps": 16, "hidden": (9, 5), "batch_size": 50}
LESSONS = """
environment_parameters:
  length:
    curriculum:
      - {value: 0.5, completion_criteria: {measure: progress, threshold: 0.7}}
      - {value: {sampler_type: uniform, sampler_parameters: {min_value: 0.6, max_value: 0.9}}}
"""


def contents(agent):
    header, arrays = parts_of(agent)
    timed = ("history.time", "envs.snapshot.episode_seconds")
    return json.dumps(header), {name: array for name, array in arrays.items() if name not in timed}


def reloaded(agent, folder):
    agent.save(folder / "agent.npz")
    return widestep.load(folder / "agent.npz")


def test_a_saved_agent_resumes_bit_for_bit_in_another_process(tmp_path):
    agent = widestep.PPO("Pendulum-v1", seed=0, num_envs=8, **SMALL).learn(1000)
    agent.save(tmp_path / "agent.npz")
    with np.load(tmp_path / "agent.npz", allow_pickle=False) as file:
        assert not any(array.dtype.hasobject for array in file.values())
    run_python("import sys, widestep; widestep.load(sys.argv[1]).learn(3000).save(sys.argv[1])", tmp_path / "agent.npz")
    np.testing.assert_equal(contents(widestep.load(tmp_path / "agent.npz")), contents(agent.learn(3000)))


@pytest.mark.parametrize(
    ("task", "keywords"),
    [
        ("CartPole-v1", {"length": widestep.Uniform(0.3, 0.8), "masspole": np.linspace(0.1, 0.2, 8, dtype="f")}),
        ("Acrobot-v1", {"exact": True, "max_episode_steps": 30, "episode_stats": True}),
        ("Hopper-v5", {"exclude_current_positions_from_observation": False, "healthy_z_range": (0.8, np.inf)}),
        ("Ant-v5", {"xml_file": "humanoid.xml", "main_body": "pelvis", "mass_scale": widestep.Uniform(0.9, 1.1)}),
    ],
)
def test_the_envs_go_on_as_they_were_made(tmp_path, mode, task, keywords):
    if task == "Ant-v5":
        pytest.importorskip("mujoco")
    agent = widestep.PPO(widestep.make_vec(task, 8, autoreset_mode=mode, **keywords), seed=0, **SMALL).learn(500)
    copies = reloaded(agent, tmp_path), pickle.loads(pickle.dumps(agent))
    agent.learn(1000)
    for copy in copies:
        np.testing.assert_equal(contents(copy.learn(1000)), contents(agent))


def test_an_agent_resumes_under_our_wrappers(tmp_path, mode):
    envs = widestep.make_vec("Pendulum-v1", 8, autoreset_mode=mode, max_episode_steps=21)
    envs = wrappers.RecordEpisodeStatistics(wrappers.RepeatAction(envs, 2), 5)
    envs = wrappers.ClipAction(wrappers.RescaleAction(envs, -1, 1))
    envs = wrappers.FrameStackObservation(wrappers.NormalizeObservation(wrappers.ObservationNoise(envs, 0.1)), 3)
    agent = widestep.PPO(
        wrappers.ClipReward(wrappers.NormalizeReward(envs), -1), seed=0, normalize=True, **SMALL
    ).learn(500)
    loaded = reloaded(agent, tmp_path).learn(1000, target=0)
    np.testing.assert_equal(loaded.policy().layers, agent.learn(1000).policy().layers)
    np.testing.assert_equal(loaded.history | {"time": 0}, agent.history | {"time": 0})
    ours, theirs = (list(layers_of(each.get_env())) for each in (loaded, agent))
    assert list(map(type, ours)) == list(map(type, theirs))
    assert {type(layer).__name__ for layer in ours[:-1]} == set(wrappers.__all__)
    assert ours[-3].return_queue == theirs[-3].return_queue


def test_an_agent_keeps_the_attributes_that_a_user_set_on_a_wrapper(tmp_path):
    envs = wrappers.ClipReward(widestep.make_vec("CartPole-v1", 8), 0, 1)
    envs.notes = {"name": "first", "scale": np.float32(2), "weights": np.arange(3), "bare": envs.unwrapped}
    loaded = reloaded(widestep.PPO(envs, seed=0, **SMALL), tmp_path).get_env()
    assert loaded.notes.pop("bare") is loaded.unwrapped
    np.testing.assert_equal(loaded.notes, {"name": "first", "scale": 2, "weights": np.arange(3)})
    assert type(loaded.notes["scale"]) is np.float32


def test_an_agent_of_an_unknown_algorithm_is_refused(tmp_path):
    with np.load(FIXTURES / "agent-2.npz") as file:
        entries = dict(file)
    np.savez(tmp_path / "agent.npz", **entries | {"header": entries["header"].item().replace('"PPO"', '"Other"')})
    with pytest.raises(ValueError, match="its algorithm is 'Other'"):
        widestep.load(tmp_path / "agent.npz")


def test_a_subclass_does_not_take_over_the_loading_of_files():
    class Custom(widestep.PPO):
        pass

    assert type(widestep.load(FIXTURES / "agent-2.npz")) is widestep.PPO


def test_a_run_that_was_cut_short_ends_as_a_whole_one_does(tmp_path):
    (tmp_path / "lessons.yaml").write_text(LESSONS)
    whole, cut = (
        widestep.PPO(
            "CartPole-v1",
            seed=0,
            num_envs=8,
            curriculum=widestep.Curriculum.from_yaml(tmp_path / "lessons.yaml"),
            **SMALL,
        )
        for _ in range(2)
    )
    whole.learn(5000, target=1e6)
    cut = reloaded(cut.learn(5000, lambda agent: agent.num_timesteps < 2000, target=1e6), tmp_path)
    assert cut.curriculum.lessons == {"length": 0}
    cut.learn(5000 - cut.num_timesteps, target=1e6)
    assert cut.curriculum.lessons == {"length": 1}
    np.testing.assert_equal(contents(cut), contents(whole))


def test_an_agent_moves_between_backends(tmp_path, monkeypatch, backend):
    agent = widestep.PPO("Pendulum-v1", seed=0, num_envs=8, **SMALL).learn(500)
    monkeypatch.setenv("WIDESTEP_BACKEND", backend)
    moved, observations = reloaded(agent, tmp_path), np.random.default_rng(0).normal(size=(20, 3))
    np.testing.assert_equal(contents(moved), contents(agent))
    np.testing.assert_allclose(moved.value(observations), agent.value(observations), atol=1e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gymnasium.make_vec("CartPole-v1", 4, vectorization_mode="sync"),
        lambda: gymnasium.wrappers.vector.ClipReward(widestep.make_vec("CartPole-v1", 4), 0, 1),
    ],
)
def test_an_agent_of_other_envs_acts_at_once_and_learns_when_given_some(tmp_path, make):
    envs = make()
    agent = widestep.PPO(envs, seed=0, **SMALL).learn(128)
    with pytest.warns(UserWarning, match="without its envs"):
        loaded, observations = reloaded(agent, tmp_path), envs.reset(seed=0)[0]
    np.testing.assert_array_equal(loaded.value(observations), agent.value(observations))
    np.testing.assert_array_equal(loaded.policy()(observations), agent.policy()(observations))
    with pytest.raises(ValueError, match="set_env"):
        loaded.learn(1)
    for wrong, message in (
        (widestep.make_vec("CartPole-v1", 5), "5 envs"),
        (widestep.make_vec("Acrobot-v1", 4), "inputs"),
    ):
        with pytest.raises(ValueError, match=message):
            loaded.set_env(wrong)
    loaded.set_env(envs)
    assert loaded.learn(128).num_timesteps == 256


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("model.networks.weights.actor.0.weight", np.zeros((9, 5), np.float32)),
        ("model.networks.weights.critic.2.bias", np.float32([np.nan])),
        ("model.networks.second_moments.critic.2.bias", np.float32([-1])),
        ("model.networks.adam_steps", np.int64(-1)),
        ("model.normalizer.returns.var", np.array([-1.0])),
        ("history.entropy", np.zeros(77)),
        ("envs.running_returns", np.zeros(3)),
        ("envs.snapshot.streams", None),
    ],
)
def test_a_damaged_agent_is_refused(tmp_path, name, value):
    widestep.PPO("CartPole-v1", seed=0, num_envs=8, **SMALL).learn(1).save(tmp_path / "agent.npz")
    with np.load(tmp_path / "agent.npz") as file:
        entries = dict(file)
    del entries[name]
    np.savez(tmp_path / "agent.npz", **entries, **({} if value is None else {name: value}))
    with pytest.raises(ValueError, match="damaged"):
        widestep.load(tmp_path / "agent.npz")


@pytest.fixture
def interrupt_after():
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda seconds: threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT)).start()
    signal.signal(signal.SIGINT, handler)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_ends_a_long_update_and_undoes_it(interrupt_after):
    agent = widestep.PPO("Pendulum-v1", seed=0, hidden=(256, 256), n_epochs=5000)
    rollout = widestep.Collector(widestep.make_vec("Pendulum-v1", 64), agent.policy(False), seed=0).collect(16)
    before, start = contents(agent), time.monotonic()
    interrupt_after(0.5)
    with pytest.raises(KeyboardInterrupt):
        agent.update(rollout)
    assert time.monotonic() - start < 5  # a tenth of the whole update
    np.testing.assert_equal(contents(agent), before)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_after_ctrl_c_at_any_moment_an_agent_can_be_saved_and_go_on(tmp_path, interrupt_after):
    agent = widestep.PPO("CartPole-v1", seed=0, num_envs=64, n_epochs=1, **SMALL)
    for delay in np.random.default_rng(0).uniform(0.002, 0.02, 30):
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            interrupt_after(delay)
            agent.learn(10**9)
        steps = agent.num_timesteps
        assert reloaded(agent, tmp_path).learn(1).num_timesteps == agent.learn(1).num_timesteps == steps + 1024


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_an_agent_of_each_format_loads_and_learns(tmp_path, version, saved_again):
    agent = widestep.load(FIXTURES / f"agent-{version}.npz")
    agent = reloaded(agent, tmp_path) if saved_again else agent
    expected = json.loads((FIXTURES / f"agent-{version}.json").read_text())
    assert (agent.num_timesteps, agent.curriculum.lessons) == (expected["num_timesteps"], expected["lessons"])
    np.testing.assert_allclose(agent.value(expected["observations"]), expected["values"], rtol=1e-4)
    np.testing.assert_allclose(agent.policy()(expected["observations"]), expected["actions"], atol=1e-5)
    later = agent.learn(400).history
    np.testing.assert_allclose(later["return_mean"][-1], expected["later_return_mean"], rtol=1e-3)
    np.testing.assert_allclose(later["value_loss"][-1], expected["later_value_loss"], rtol=1e-2)


def test_a_study_of_format_1_still_loads():
    study = widestep.load(FIXTURES / "study-1.npz")
    assert [(run["hidden"], run["length"], run["seed"]) for run in study.runs] == [
        (hidden, widestep.Uniform(0.4, 0.6), seed) for hidden in ((4,), (4, 4)) for seed in (0, 1)
    ]
    assert [curve["timesteps"].tolist() for curve in study.curves] == [[128, 256]] * 4
    assert [row["iqm"] for row in study.summary()] == [
        pytest.approx((study.runs[first]["return"] + study.runs[first + 1]["return"]) / 2) for first in (0, 2)
    ]
