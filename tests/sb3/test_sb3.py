"""Compares widestep.sb3 with the envs that Stable-Baselines3's own make_vec_env makes."""

import inspect
import pickle
import re
import sys

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CLASSIC_TASKS, FIXTURES, run_python

import widestep

pytest.importorskip("stable_baselines3")

import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common import env_util
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
    VecVideoRecorder,
)

from widestep.sb3 import make_vec_env

TASKS = CLASSIC_TASKS


@pytest.fixture(autouse=True)
def one_torch_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def make_pair(id, n_envs, seed=0, limit=20):
    ours = make_vec_env(id, n_envs, seed, exact=True, max_episode_steps=limit)
    return ours, env_util.make_vec_env(id, n_envs, seed, env_kwargs={"max_episode_steps": limit})


def assert_same(ours, theirs, atol=0.0):
    """Assert that the values and their types are equal, apart from the wall-clock time of an episode."""
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for key in ours.keys() - {"t"}:
            assert_same(ours[key], theirs[key], atol)
    elif isinstance(ours, list | tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other, atol)
    elif isinstance(ours, np.ndarray):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=atol, strict=True)
    else:
        assert ours == theirs


def step_both(ours, theirs, steps, atol=0.0):
    """Step both envs alike, compare their results, and return the infos of the episodes that ended."""
    ended = []
    for _ in range(steps):
        actions = np.array([theirs.action_space.sample() for _ in range(theirs.num_envs)])
        result = ours.step(actions)
        assert_same(result, theirs.step(actions), atol)
        ended += [info for info in result[3] if "episode" in info]
    return ended


@pytest.mark.parametrize("id", TASKS)
def test_exact_outputs_equal_dummy_vec_envs(id):
    ours, theirs = make_pair(id, 5, seed=3)
    atol = 1.2e-7 if id == "Acrobot-v1" else 0.0  # Gymnasium's first observation uses NumPy's float32 sine.
    assert_same(ours.observation_space, theirs.observation_space)
    assert_same(ours.action_space, theirs.action_space)
    assert_same(ours.action_space.sample(), theirs.action_space.sample())
    assert ours.render_mode == theirs.render_mode
    for _ in range(2):  # The second reset has no seed, and cuts episodes short.
        assert_same(ours.reset(), theirs.reset(), atol)
        assert len(step_both(ours, theirs, 50, atol)) >= 10
        assert ours.reset_infos == theirs.reset_infos


def test_a_fall_on_the_step_of_the_limit_is_not_a_truncation():
    ended = step_both(*started_pair("CartPole-v1", 16, limit=14), 100)
    assert {info["TimeLimit.truncated"] for info in ended if info["episode"]["l"] == 14} == {False, True}


def started_pair(*arguments, **keywords):
    ours, theirs = make_pair(*arguments, **keywords)
    assert_same(ours.reset(), theirs.reset())
    return ours, theirs


OPTIONS = st.sampled_from([{}, {"low": -0.2, "high": 0.1}, {"high": 0.15}])
CALLS = st.one_of(
    st.tuples(st.just("seed"), st.integers(0, 2**40)),
    st.tuples(st.just("set_options"), st.none() | OPTIONS | st.lists(OPTIONS, min_size=3, max_size=3)),
    st.tuples(st.just("reset")),
    st.tuples(st.just("step")),
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(OPTIONS, min_size=3, max_size=3), st.lists(CALLS, max_size=10))
def test_seeds_and_options_apply_to_the_next_reset_alone(first_options, calls):
    ours, theirs = make_pair("CartPole-v1", 3, limit=4)
    for name, *arguments in [("set_options", first_options), ("reset",), *calls, ("reset",), ("step",), ("reset",)]:
        if name == "step":
            step_both(ours, theirs, 5)
        else:
            assert_same(getattr(ours, name)(*arguments), getattr(theirs, name)(*arguments))


def test_fast_mode_gives_the_episodes_of_make_vec():
    ours, envs = make_vec_env("CartPole-v1", 300, 7), widestep.make_vec("CartPole-v1", 300, autoreset_mode="SameStep")
    assert_same(ours.reset(), envs.reset(seed=7)[0])
    for actions in np.random.default_rng(0).integers(2, size=(40, 300)):
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        assert_same(ours.step(actions)[:3], (observations, rewards, terminated | truncated))


def test_unseeded_envs_differ():
    assert not np.array_equal(make_vec_env("CartPole-v1", 2).reset(), make_vec_env("CartPole-v1", 2).reset())


def test_outputs_can_be_edited_and_kept():
    ours, theirs = started_pair("CartPole-v1", 4, limit=3)
    actions, kept = np.ones(4, int), []
    for step in range(7):
        observations, rewards, _, infos = result = ours.step(actions)
        assert_same(result, theirs.step(actions))
        observations[:], rewards[:] = step, step
        for env, info in enumerate(infos):
            info["TimeLimit.truncated"] = step, env
            info.get("terminal_observation", np.empty(0))[:] = env
        kept.append(result)
    for step, (observations, rewards, dones, infos) in enumerate(kept):
        assert (observations == step).all()
        assert (rewards == step).all()
        assert [info["TimeLimit.truncated"] for info in infos] == [(step, env) for env in range(4)]
        assert all((infos[env]["terminal_observation"] == env).all() for env in np.flatnonzero(dones))


def test_attributes_and_methods_of_chosen_envs():
    ours, theirs = started_pair("CartPole-v1", 4)
    for envs in (ours, theirs):
        envs.env_method("set_wrapper_attr", "gravity", 3.0, indices=[1, -1])
        envs.set_attr("label", [1, 2, 3, 4])
        envs.set_attr("double", lambda x: 2 * x, indices=2)
    for call in (
        lambda envs: envs.get_attr("gravity"),
        lambda envs: envs.get_attr("label", [3, 0]),
        lambda envs: envs.env_method("get_wrapper_attr", "gravity", indices=1),
        lambda envs: envs.env_method("double", 4, indices=2),
        lambda envs: envs.env_method("reset", seed=5, options={"low": 0.0}, indices=[1, 2]),
        lambda envs: [envs.has_attr(name) for name in ("gravity", "state", "label", "double", "action_masks")],
        lambda envs: envs.env_method("set_wrapper_attr", "gravity", 5.0, force=False, indices=[0, 1]),
        lambda envs: envs.env_method("set_wrapper_attr", "double", 7, force=False),
        lambda envs: envs.env_method("set_wrapper_attr", "gravty", 7, force=False),
        lambda envs: [envs.env_method("has_wrapper_attr", name) for name in ("double", "gravity", "gravty")],
        lambda envs: envs.get_attr("double", 2),
        lambda envs: envs.env_is_wrapped(Monitor),
        lambda envs: envs.env_is_wrapped(gymnasium.wrappers.TimeLimit, 0),
        lambda envs: envs.env_is_wrapped(gymnasium.wrappers.ClipAction, [0, 1]),
    ):
        assert_same(call(ours), call(theirs))
    assert step_both(ours, theirs, 30)
    for envs in (ours, theirs):
        envs.close()
    for name in ("gravity", "label", "render_mode", "state"):
        assert_same(ours.get_attr(name), theirs.get_attr(name))


def test_a_parameter_takes_a_sampler_for_all_envs_only():
    envs = make_vec_env("CartPole-v1", 8, 0)
    envs.set_attr("length", widestep.Uniform(0.6, 0.7))
    with pytest.raises(ValueError, match="sampler"):
        envs.set_attr("length", 0.5, indices=0)
    envs.reset()
    assert len({length for length in envs.get_attr("length") if 0.6 <= length <= 0.7}) == 8


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda envs: envs.step(np.array([0, 5, 0])), ValueError, r"actions\[1\] is 5"),
        (lambda envs: envs.step_wait(), gymnasium.error.NoAsyncCallError, "step_async"),
        (lambda envs: envs.seed(-1), ValueError, "seed is -1"),
        (lambda envs: envs.set_options([{}]), ValueError, "length 1"),
        (lambda envs: envs.set_options([{"low": 0.0}, {}, {"low": 9.0}]), ValueError, "must be at least"),
        (lambda envs: envs.set_options({"reset_mask": np.ones(3, bool)}), ValueError, "env_method"),
        (lambda envs: envs.set_attr("gravity", 1.0, [0, 3]), ValueError, "index is 3"),
        (lambda envs: envs.set_attr("gravty", 1.0, 0), AttributeError, "did you mean 'gravity'"),
        (lambda envs: envs.env_method("fly"), AttributeError, "fly"),
    ],
)
def test_bad_calls_change_nothing(call, error, words):
    ours, theirs = started_pair("CartPole-v1", 3)
    with pytest.raises(error, match=words):
        call(ours)
    step_both(ours, theirs, 3)
    assert_same(ours.reset(), theirs.reset())


@pytest.mark.parametrize(
    ("keywords", "name"),
    [
        ({"copy": False}, "copy"),
        ({"env_kwargs": {"autoreset_mode": "NextStep"}}, "autoreset_mode"),
        ({"env_kwargs": {"length": 1}, "length": 2}, "length"),
        ({"env_kwargs": [1]}, "env_kwargs"),
        ({"env_id": lambda: gymnasium.make("CartPole-v1")}, "env_id"),
        ({"id": "CartPole-v1"}, "env_id"),
        ({"wrapper_class": gymnasium.wrappers.TimeAwareObservation}, "wrapper_class"),
        ({"wrapper_kwargs": {"flatten": True}}, "wrapper_kwargs"),
        ({"vec_env_cls": SubprocVecEnv}, "vec_env_cls"),
        ({"vec_env_kwargs": {"start_method": "fork"}}, "vec_env_kwargs"),
        ({"monitor_kwargs": {"reset_keywords": ("options",)}}, "reset_keywords"),
        ({"monitor_kwargs": {"info_keywords": ("is_success",)}}, "info_keywords has 'is_success'"),
        ({"monitor_kwargs": {"info_keyword": ()}}, "monitor_kwargs.*did you mean 'info_keywords'"),
        ({"monitor_dir": 3}, "monitor_dir"),
        ({"start_index": -1}, "start_index"),
    ],
)
def test_what_cannot_work_is_refused_by_its_own_name(keywords, name, tmp_path):
    with pytest.raises((TypeError, ValueError), match=name):
        make_vec_env(**{"env_id": "CartPole-v1", "monitor_dir": tmp_path / "logs"} | keywords)
    assert not list(tmp_path.iterdir())


def test_the_arguments_are_those_of_stable_baselines3():
    theirs = inspect.signature(env_util.make_vec_env).parameters
    assert list(inspect.signature(make_vec_env).parameters)[: len(theirs)] == list(theirs)
    defaults = {name: parameter.default for name, parameter in theirs.items()} | {"env_id": "CartPole-v1"}
    assert make_vec_env(**defaults).num_envs == make_vec_env(id="CartPole-v1", vec_env_cls=DummyVecEnv).num_envs == 1


def test_monitor_dir_gets_the_logs_that_stable_baselines3_writes(tmp_path):
    for override in (True, False):
        keywords = {"env_id": "CartPole-v1", "n_envs": 3, "seed": 1, "start_index": 9}
        keywords |= {"env_kwargs": {"sutton_barto_reward": True}, "monitor_kwargs": {"override_existing": override}}
        ours = make_vec_env(**keywords, monitor_dir=tmp_path / "ours" / "new", exact=True)
        theirs = env_util.make_vec_env(**keywords, monitor_dir=str(tmp_path / "theirs"))
        assert_same(ours.action_space.sample(), theirs.action_space.sample())
        assert_same(ours.reset(), theirs.reset())
        assert step_both(ours, theirs, 60)
        theirs.close()
    logs = [
        {path.name: re.sub(rb'(?<="t_start": )[\d.]+|[\d.e-]+(?=\r)', b"", path.read_bytes()) for path in paths}
        for paths in ((tmp_path / "ours" / "new").iterdir(), (tmp_path / "theirs").iterdir())
    ]  # The times are removed.
    assert logs[0] == logs[1]
    assert sorted(logs[0]) == ["10.monitor.csv", "11.monitor.csv", "9.monitor.csv"]
    assert logs[0]["9.monitor.csv"].count(b"-1.0,") >= 4


def test_early_resets_can_be_forbidden():
    for make in (make_vec_env, env_util.make_vec_env):
        envs = make("CartPole-v1", monitor_kwargs={"allow_early_resets": False})
        envs.reset()
        with pytest.raises(RuntimeError, match="allow_early_resets"):
            envs.reset()


def test_a_copy_goes_on_the_same():
    envs, _ = started_pair("CartPole-v1", 3)
    twin = pickle.loads(pickle.dumps(envs))
    for each in (envs, twin):
        each.set_attr("length", 0.3, indices=1)
    assert twin.get_attr("length") == [0.5, 0.3, 0.5]
    assert step_both(twin, envs, 30)


def test_a_pickle_of_the_first_release_goes_on():
    # The fixture holds three CartPoles that were reset with seed 0. The first has the attribute x.
    old, new = pickle.loads((FIXTURES / "sb3-envs-1.pickle").read_bytes()), make_vec_env("CartPole-v1", 3, 0)
    new.reset()
    assert old.env_method("has_wrapper_attr", "x") == [True, False, False]
    assert step_both(old, new, 30)


def test_make_vec_env_pickles_under_its_public_name():
    assert pickle.dumps(make_vec_env, 0).startswith(b"cwidestep.sb3\nmake_vec_env\n")


@pytest.mark.parametrize(
    "path",
    ["_make.make_vec_env", "_vec_env.VecEnv", "_vec_env.Unset", "_vec_env._SingleEnv", "_monitor.EpisodeMonitor"],
)
def test_the_paths_in_released_pickles_still_load(path):
    module, name = path.split(".")
    assert pickle.loads(f"cwidestep.sb3.{module}\n{name}\n.".encode()).__name__ == name


def test_calls_out_of_order():
    envs = make_vec_env("CartPole-v1", 2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step(np.zeros(2, int))
    envs.close()
    with pytest.raises(gymnasium.error.ClosedEnvironmentError):
        envs.reset()


@pytest.mark.parametrize("wrap", [VecNormalize, lambda envs: VecFrameStack(envs, 3)], ids=["normalize", "stack"])
def test_wrappers_give_the_same_outputs(wrap):
    ours, theirs = map(wrap, make_pair("Pendulum-v1", 4))
    assert_same(ours.reset(), theirs.reset())
    assert step_both(ours, theirs, 45)


def test_vec_monitor_logs_the_episodes(tmp_path):
    with pytest.warns(UserWarning, match="already wrapped"):  # Stable-Baselines3's own envs warn too.
        ours, theirs = (
            VecMonitor(envs, path)
            for envs, path in zip(make_pair("CartPole-v1", 4), [str(tmp_path / "log"), None], strict=True)
        )
    assert_same(ours.reset(), theirs.reset())
    ended = step_both(ours, theirs, 45)
    ours.close()
    lines = (tmp_path / "log.monitor.csv").read_text().splitlines()[2:]
    assert [int(line.split(",")[1]) for line in lines] == [info["episode"]["l"] for info in ended] != []


def test_vec_video_recorder_needs_no_opencv(tmp_path, monkeypatch):
    pytest.importorskip("moviepy")
    av = pytest.importorskip("av")
    monkeypatch.setitem(sys.modules, "cv2", None)
    envs = VecVideoRecorder(make_vec_env("CartPole-v1", 2, 0), str(tmp_path), lambda step: step == 0, video_length=5)
    envs.reset()
    for _ in range(5):
        envs.step(np.ones(2, int))
    last = np.concatenate(envs.env_method("render")).astype(int)
    envs.close()
    with av.open(envs.video_path) as video:
        assert video.streams.video[0].average_rate == 50
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    errors = [np.abs(frame - last).mean() for frame in frames]
    assert len(frames) == 6
    assert np.argmin(errors) == 5


def test_without_a_render_mode_there_are_no_images():
    with pytest.warns(UserWarning, match="rgb_array"):
        assert make_vec_env("CartPole-v1", 2, render_mode=None).get_images() == [None, None]


@pytest.mark.filterwarnings("error")
def test_evaluate_policy_reports_returns_from_before_normalisation():
    ours, theirs = map(VecNormalize, make_pair("Pendulum-v1", 3))
    model = PPO("MlpPolicy", env_util.make_vec_env("Pendulum-v1"), seed=0, device="cpu")
    assert_same(*(evaluate_policy(model, envs, 6, return_episode_rewards=True) for envs in (ours, theirs)))


def test_ppo_learns_cartpole():
    envs = make_vec_env("CartPole-v1", 64)
    model = PPO("MlpPolicy", envs, n_steps=32, batch_size=512, n_epochs=8, learning_rate=3e-3, seed=0, device="cpu")
    judge = env_util.make_vec_env("CartPole-v1", 8, seed=1)  # These are Gymnasium's envs.
    before, _ = evaluate_policy(model, judge, 8, deterministic=False)
    after, _ = evaluate_policy(model.learn(30_000), judge, 8)
    assert before < 50
    assert after > 300


def test_sac_trains_on_pendulum_as_on_gymnasiums():
    weights = []
    for envs in make_pair("Pendulum-v1", 4):
        model = SAC("MlpPolicy", envs, batch_size=32, policy_kwargs={"net_arch": [16]}, seed=0, device="cpu")
        start = model.policy.parameters_to_vector()
        weights.append(model.learn(240).policy.parameters_to_vector())
        assert not np.array_equal(start, weights[-1])
        assert model.replay_buffer.timeouts.sum() == 12
    assert_same(*weights)


def test_a_saved_model_loads_without_widestep(tmp_path):
    envs = VecNormalize(make_vec_env("Pendulum-v1", 2, max_episode_steps=5))
    model = PPO("MlpPolicy", envs, n_steps=8, batch_size=16, n_epochs=1, seed=0, device="cpu").learn(16)
    model.save(tmp_path / "model")
    envs.save(tmp_path / "statistics")
    code = """
import sys, warnings
sys.modules["widestep"] = None
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
warnings.simplefilter("error", UserWarning)  # Stable-Baselines3 only warns of what it cannot unpickle.
envs = VecNormalize.load(sys.argv[1] + "/statistics", make_vec_env("Pendulum-v1"))
print(PPO.load(sys.argv[1] + "/model", envs, device="cpu").predict([1.0, 0.0, 0.5], deterministic=True)[0].item())
"""
    expected = model.predict([1.0, 0.0, 0.5], deterministic=True)[0].item()
    assert float(run_python(code, tmp_path)) == pytest.approx(expected)


def test_the_module_is_imported_on_first_use_and_names_its_extra():
    code = """
import sys, widestep
assert not {"widestep.sb3", "widestep.distributed", "stable_baselines3", "torch", "ray"} & set(sys.modules)
assert not hasattr(widestep, "sb4")
sys.modules["stable_baselines3"] = None
try:
    widestep.sb3
except ImportError as error:
    print(error)
"""
    assert "widestep[sb3]" in run_python(code)
