"""Sweeps of other algorithms than PPO, and of envs that a function makes."""

import functools
import threading
import warnings

import gymnasium
import numpy as np
import pytest
from manual import function_in

import widestep

PPO = {"num_envs": 8, "n_steps": 16, "hidden": (8,)}
OFF_POLICY = {"num_envs": 8, "hidden": (8,), "batch_size": 16, "learning_starts": 64, "buffer_size": 1000}


class Constant:
    """An agent with no more than a sweep needs, which always pushes one way."""

    def __init__(self, envs, seed, action=0):
        self.action = action

    def learn(self, steps):
        pass

    def policy(self):
        return lambda observations: np.full(len(observations), self.action)


def cart_poles(num_envs, **parameters):
    return widestep.make_vec("CartPole-v1", num_envs, autoreset_mode="SameStep", **parameters)


def timeless(study):
    return [[row | {"time": 0} for row in rows] for rows in (study.runs, study.curves, study.evaluations)]


def saved_and_loaded(study, folder):
    study.save(folder / "study.npz")
    loaded = widestep.load(folder / "study.npz")
    np.testing.assert_equal(
        (loaded.runs, loaded.curves, loaded.evaluations), (study.runs, study.curves, study.evaluations)
    )
    return loaded


@pytest.mark.parametrize(("name", "task"), [("SAC", "Pendulum-v1"), ("TD3", "Pendulum-v1"), ("DQN", "CartPole-v1")])
def test_each_run_is_the_agent_of_its_seed_and_point(name, task, tmp_path):
    algorithm = getattr(widestep, name)
    study = widestep.sweep(task, 600, algorithm=algorithm, seeds=[3], grid={"train_freq": [1, 2]}, **OFF_POLICY)
    alone = algorithm(task, seed=3, train_freq=2, **OFF_POLICY).learn(600)
    np.testing.assert_equal(study.curves[1] | {"time": 0}, alone.history | {"time": 0})
    assert study.evaluations[1]["timesteps"].tolist() == [256, 512, 608]
    assert saved_and_loaded(study, tmp_path).summary() == study.summary()


def test_every_way_to_name_ppo_and_its_envs_gives_the_same_study():
    class Subclass(widestep.PPO):
        def __init__(self, envs, *, rate, **settings):
            super().__init__(envs, learning_rate=rate, **settings)

    def function(envs, seed, **settings):
        return widestep.PPO(envs, seed=seed, **settings)

    shared = {"total_timesteps": 512, "seeds": range(2), "grid": {"length": [0.5, 2.0]}}
    expected = timeless(widestep.sweep("CartPole-v1", **shared, **PPO, learning_rate=0.01))
    for source, algorithm, settings in [
        ("CartPole-v1", functools.partial(widestep.PPO, **PPO, learning_rate=1), {"learning_rate": 0.01}),
        ("CartPole-v1", Subclass, PPO | {"rate": 0.01}),
        ("CartPole-v1", function, PPO | {"learning_rate": 0.01}),
        (cart_poles, widestep.PPO, PPO | {"learning_rate": 0.01}),
    ]:
        np.testing.assert_equal(timeless(widestep.sweep(source, algorithm=algorithm, **shared, **settings)), expected)


@pytest.mark.parametrize("preset", [None, "cleanrl"])
def test_a_function_is_asked_for_the_tasks_usual_number_of_envs(preset):
    made = []

    def make_envs(num_envs):
        made.append(cart_poles(num_envs))
        return made[-1]

    widestep.sweep(make_envs, 1, seeds=[0], preset=preset)
    assert made[-1].num_envs == widestep.PPO("CartPole-v1", preset=preset).num_envs
    assert all(envs.closed for envs in made)


def test_an_agent_needs_only_learn_and_policy(tmp_path):
    class Direct(Constant):
        def policy(self, observations):
            return np.full(len(observations), self.action)

    for algorithm in (Constant, Direct):
        study = widestep.sweep("CartPole-v1", 99, algorithm=algorithm, seeds=[0], grid={"action": [0, 1]}, force_mag=99)
        assert [(run["timesteps"], 2 < run["return"] < 6) for run in study.runs] == [(99, True)] * 2
    pytest.importorskip("matplotlib")
    axes = saved_and_loaded(study, tmp_path).plot(tmp_path / "scores.png", x="seconds")
    assert [line.get_ydata().tolist() for line in axes.lines] == [[run["return"]] for run in study.runs]


def test_names_are_split_between_the_algorithm_and_the_envs():
    seen = []

    def algorithm(envs, seed, **settings):
        seen.append((envs.num_envs, settings, envs.get_attr("gravity")[0], threading.current_thread()))
        return Constant(envs, seed)

    grid = {"layers": [[4, 4]], "gravity": [2.0], "num_envs": [3]}
    widestep.sweep("CartPole-v1", 1, algorithm=algorithm, seeds=range(2), grid=grid, max_episode_steps=5, other=len)
    assert seen == [(3, {"layers": (4, 4), "other": len}, 2.0, threading.main_thread())] * 3
    with pytest.warns(UserWarning, match="'gravity' is taken to mean algorithm's setting"):
        widestep.sweep(cart_poles, 1, algorithm=algorithm, seeds=[0], gravity=2.0)
    with warnings.catch_warnings(action="error"):
        widestep.sweep(cart_poles, 1, algorithm=algorithm, seeds=[0], grid={"params.gravity": [3.0]})
    assert seen[-1][:3] == (64, {}, 3.0)


def test_a_tasks_keyword_reaches_the_envs_past_an_algorithm_that_takes_any_name():
    def algorithm(envs, seed, **settings):
        return widestep.PPO(envs, seed=seed, **settings)

    study = widestep.sweep("Hopper-v5", 1, algorithm=algorithm, seeds=[0], healthy_z_range=(2, 3), **PPO)
    assert study.runs[0]["return"] < 2  # It is unhealthy from the start.


def test_runs_with_different_columns_share_a_study(tmp_path):
    class Recording(Constant):
        history = {"timesteps": [1, 9], "train/loss": [0.5, 0.25], "lengths": [1, 2]}  # noqa: RUF012
        evaluations = {"timesteps": [5], "return_mean": [7]}  # noqa: RUF012

    def choose(envs, seed, name):
        return {"ppo": widestep.PPO, "dqn": widestep.DQN, "own": Recording, "bare": Constant}[name](envs, seed=seed)

    grid = {"name": ["ppo", "own", "bare", "dqn"]}
    study = saved_and_loaded(widestep.sweep("CartPole-v1", 4096, algorithm=choose, seeds=[0], grid=grid), tmp_path)
    assert len({tuple(curve) for curve in study.curves}) == 4
    assert study.evaluations[1]["return_mean"].tolist() == [7, study.runs[1]["return"]]
    pytest.importorskip("matplotlib")
    assert len(study.plot(tmp_path / "curves.png", x="seconds").lines) == 4


@pytest.mark.parametrize("history", [[1.0], {"loss": [1]}, {"timesteps": [1], "loss": []}, {"timesteps": ["a"]}])
def test_a_history_of_another_form_costs_no_run(history):
    with pytest.warns(UserWarning, match=r"leaves out Odd\.history"):
        study = widestep.sweep("CartPole-v1", 1, algorithm=type("Odd", (Constant,), {"history": history}), seeds=[0])
    assert study.runs[0]["return"] > 5


def test_gymnasiums_envs_are_scored_at_the_end_and_plot_their_training(tmp_path):
    study = widestep.sweep(lambda count: gymnasium.make_vec("CartPole-v1", count, "sync"), 512, seeds=[0], **PPO)
    assert study.evaluations[0]["timesteps"].tolist() == [512]
    pytest.importorskip("matplotlib")
    axes = study.plot(tmp_path / "curves.png")
    assert axes.get_title().startswith("PPO on CartPole-v1")
    np.testing.assert_equal(axes.lines[0].get_ydata(), study.curves[0]["return_mean"])


def test_wrapped_envs_follow_a_curriculum(tmp_path):
    (tmp_path / "c.yaml").write_text("environment_parameters: {fall_reward: -1000}")
    curriculum = widestep.Curriculum.from_yaml(tmp_path / "c.yaml")

    def stacked(num_envs):
        return widestep.wrappers.FrameStackObservation(cart_poles(num_envs), 2)

    assert widestep.sweep(stacked, 1, seeds=[0], curriculum=curriculum, **PPO).runs[0]["return"] < -500
    with pytest.raises(TypeError, match="Constant has no keyword 'curriculum'"):
        widestep.sweep(stacked, 1, algorithm=Constant, curriculum=curriculum)


def pushing(action):
    def algorithm(envs, seed):
        return Constant(envs, seed, action)

    return algorithm


@pytest.mark.parametrize(
    ("name", "first", "second", "message"),
    [
        ("algorithm", widestep.PPO, widestep.DQN, "the algorithm is PPO there and DQN here. Choose"),
        ("algorithm", widestep.PPO, type("PPO", (widestep.PPO,), {}), "the algorithm is PPO there and .*[.]PPO here"),
        ("algorithm", Constant, functools.partial(Constant, action=1), "action is not given there and 1 here"),
        ("algorithm", pushing(0), pushing(1), r"action=0\) there"),
        (
            "algorithm",
            lambda envs, seed: Constant(envs, 0),
            lambda envs, seed: Constant(envs, 0, 1),
            "the algorithm is",
        ),
        ("id", cart_poles, functools.partial(cart_poles, length=1), "the task is"),
        ("id", cart_poles, "CartPole-v1", "the task is"),
    ],
)
def test_a_checkpoint_notices_another_algorithm_or_other_envs(name, first, second, message, tmp_path):
    keywords = {"id": "CartPole-v1", "total_timesteps": 1, "seeds": [0], "checkpoint": tmp_path / "study.npz"}
    assert widestep.sweep(**keywords | {name: first}).runs == widestep.sweep(**keywords | {name: first}).runs
    with pytest.raises(ValueError, match=message):
        widestep.sweep(**keywords | {name: second})


def without_limit(num_envs):
    return gymnasium.vector.SyncVectorEnv([lambda: gymnasium.make("CartPole-v1").unwrapped] * num_envs)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"algorithm": "sac"}, "algorithm must be a class or a function"),
        ({"algorithm": widestep.SAC}, "SAC takes Box actions"),
        ({"algorithm": widestep.DQN, "n_epochs": 2}, "a setting of PPO, but the algorithm is DQN"),
        ({"algorithm": widestep.DQN, "grid": {"buffer_siz": [9]}}, "did you mean 'buffer_size'"),
        ({"algorithm": Constant, "acton": 1}, "did you mean 'action'"),
        ({"algorithm": Constant, "gamma": 1}, "Constant's settings are num_envs, action"),
        ({"algorithm": Constant, "grid": {"action": [len]}}, "a study can store only"),
        ({"algorithm": Constant, "num_envs": 0}, "num_envs"),
        ({"algorithm": lambda envs, seed: None}, "has no 'learn'"),
        ({"algorithm": functools.partial(widestep.PPO, seed=1)}, "binds seed"),
        ({"grid": {"algorithm": [widestep.PPO, widestep.DQN]}}, "run a sweep for each"),
        ({"id": lambda count: gymnasium.make("CartPole-v1")}, "must return a Gymnasium vector env"),
        ({"id": lambda count: cart_poles(5), "num_envs": 8}, "num_envs=8, but returned 5"),
        ({"id": lambda count: cart_poles(count), "length": 1}, "unexpected keyword argument 'length'"),
        ({"id": cart_poles, "length": 1, "params": {"length": 2}}, "both by itself and in params"),
        ({"id": without_limit, "num_envs": 2}, "need a step limit"),
    ],
)
def test_a_mistake_is_refused_before_any_run(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        widestep.sweep(**{"id": "CartPole-v1", "total_timesteps": 10**12} | keywords)


def test_the_manuals_envs_for_cleanrl_report_unscaled_returns():
    make_envs = function_in("trainers.md", "make_envs", widestep=widestep, wrappers=widestep.wrappers)
    envs, bare = make_envs("Pendulum-v1", 2, 0.99), widestep.make_vec("Pendulum-v1", 2)
    envs.reset(seed=0)
    for _ in range(200):
        infos = envs.step(np.full((2, 1), 9.0, np.float32))[-1]
    expected = widestep.evaluate(bare, lambda _: np.full((2, 1), 2.0), seed=0)
    np.testing.assert_allclose(infos["episode"]["r"][infos["_episode"]], expected, rtol=1e-5)
