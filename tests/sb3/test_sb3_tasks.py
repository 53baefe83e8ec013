"""Tests widestep.sb3 on tasks with info, masks and other spaces, against a DummyVecEnv where that is possible."""

import gymnasium
import numpy as np
import pytest
import user_tasks
from physics_oracle import converge

import widestep

pytest.importorskip("stable_baselines3")
pytest.importorskip("numba")

import torch
from stable_baselines3 import PPO
from stable_baselines3.common import env_util
from stable_baselines3.common.vec_env import VecNormalize

from widestep.sb3 import make_vec_env


@pytest.fixture(scope="module")
def tasks():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for _ in user_tasks.forget_tasks_afterwards():
        made = {"walk": user_tasks.walk(), "shop": user_tasks.shop(), "dot": user_tasks.dot()}
        for task in made.values():
            widestep.register(task)
        yield {name: task.id for name, task in made.items()}
    torch.set_num_threads(threads)


def assert_close(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs.keys() - {"t"}:
            assert_close(ours[key], theirs[key])
    elif isinstance(theirs, list | tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_close(one, other)
    else:
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def test_a_planar_tasks_infos_are_those_of_mujoco(tmp_path):
    pytest.importorskip("mujoco")
    keywords = {"env_kwargs": {"max_episode_steps": 4}, "monitor_kwargs": {"info_keywords": ("x_position",)}}
    ours = make_vec_env("Hopper-v5", 3, 0, **keywords, exact=True, monitor_dir=tmp_path)
    theirs = env_util.make_vec_env("Hopper-v5", 3, 0, **keywords)
    assert_close(ours.reset(), theirs.reset())
    assert_close(*(envs.env_method("reset", indices=1) for envs in (ours, theirs)))
    for step, actions in enumerate(np.random.default_rng(0).uniform(-1, 1, (9, 3, 3)).astype(np.float32)):
        assert_close(ours.reset_infos, theirs.reset_infos)
        assert_close(ours.step(actions), theirs.step(actions))
        if step == 1:  # This makes the episodes end at different steps.
            assert_close(*(envs.env_method("reset", indices=0) for envs in (ours, theirs)))
    assert (tmp_path / "0.monitor.csv").read_text().splitlines()[1] == "r,l,t,x_position"


@pytest.mark.parametrize("task", ["Ant-v5", "Humanoid-v5"])
def test_a_3d_tasks_steps_are_those_of_mujoco(task):
    keywords = {"env_kwargs": {"max_episode_steps": 4}}
    ours, theirs = make_vec_env(task, 2, 0, **keywords, exact=True), env_util.make_vec_env(task, 2, 0, **keywords)
    for env in theirs.envs:
        converge(env.unwrapped.model)
    assert_close(ours.reset(), theirs.reset())
    for actions in np.random.default_rng(0).uniform(-0.4, 0.4, (9, 2, *ours.action_space.shape)).astype(np.float32):
        *arrays, infos = ours.step(actions)
        assert [info.pop("diverged") for info in infos] == [False, False]
        assert_close((*arrays, infos), theirs.step(actions))


class OneEnv(gymnasium.Env):
    """A Gymnasium env over one widestep env, with no autoreset and none of the adapter's code."""

    def __init__(self, task):
        self.envs = widestep.make_vec(task, autoreset_mode="Disabled")
        self.observation_space, self.action_space = self.envs.single_observation_space, self.envs.single_action_space

    def first(self, batch):
        if isinstance(batch, dict):
            return {key: self.first(value) for key, value in batch.items() if not key.startswith("_")}
        return batch[0]

    def shown(self, result):
        *rest, self.info = map(self.first, result)
        return *rest, dict(self.info)

    def reset(self, *, seed=None, options=None):
        return self.shown(self.envs.reset(seed=seed))

    def step(self, action):
        return self.shown(self.envs.step([action]))

    def action_masks(self):
        return self.info["action_mask"]


@pytest.mark.parametrize("name", ["walk", "shop", "dot"])
def test_a_typed_task_acts_as_in_a_dummy_vec_env(tasks, name):
    ours, theirs = make_vec_env(tasks[name], 1, 5), env_util.make_vec_env(lambda: OneEnv(tasks[name]), 1, 5)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.has_attr("action_masks") == (name != "dot")
    assert_close(ours.reset(), theirs.reset())
    ends = 0
    for _ in range(45):
        assert_close(ours.reset_infos, theirs.reset_infos)
        if name != "dot":
            assert_close(ours.env_method("action_masks"), theirs.env_method("action_masks"))
        actions = np.array([theirs.action_space.sample()])
        result, expected = ours.step(actions), theirs.step(actions)
        assert type(result[0]) is type(expected[0])
        assert_close(result, expected)
        ends += result[2].sum()
    assert ends >= 2


def test_each_env_has_its_own_mask_also_after_its_state_is_set(tasks):
    envs = make_vec_env(tasks["walk"], 20, 0)

    def assert_masks_fit():
        places = [(state["row"], state["column"]) for state in envs.get_attr("state")]
        expected = [[column < 3, row < 3, column > 0, row > 0] for row, column in places]
        np.testing.assert_array_equal(envs.env_method("action_masks"), expected)
        np.testing.assert_array_equal(envs.get_attr("action_masks", 7)[0](), expected[7])

    envs.reset()
    for actions in np.random.default_rng(0).integers(2, size=(8, 20)):
        envs.step(actions)
        assert_masks_fit()
    envs.set_attr("state", envs.get_attr("state", 0)[0], indices=range(10))
    assert_masks_fit()
    envs.env_method("reset", indices=range(10))
    assert_masks_fit()


def test_maskable_ppo_learns_and_never_takes_a_masked_action(tasks):
    contrib = pytest.importorskip("sb3_contrib")
    from sb3_contrib.common.maskable.evaluation import evaluate_policy

    settings = {"n_steps": 16, "batch_size": 256, "n_epochs": 4, "learning_rate": 5e-3, "seed": 0, "device": "cpu"}
    envs, masked_moves = make_vec_env(tasks["walk"], 32), []

    def count(found, _):
        masked_moves.extend(info.get("bumps", info.get("overflows")) for info in found["infos"])
        return True

    model = contrib.MaskablePPO("MlpPolicy", envs, **settings)
    before, _ = evaluate_policy(model, envs, 64, deterministic=False)
    after, _ = evaluate_policy(model.learn(6000, count), envs, 64)
    assert before < 0
    assert after > 6  # The shortest paths give 7 on average.
    shop = VecNormalize(make_vec_env(tasks["shop"], 32), norm_obs_keys=["prices"])
    contrib.MaskablePPO("MultiInputPolicy", shop, **settings).learn(512, count)
    assert set(masked_moves) == {0}


def test_a_model_of_dict_observations_holds_none_of_our_spaces(tasks):
    model = PPO("MultiInputPolicy", make_vec_env(tasks["shop"], 2), n_steps=16, batch_size=32, device="cpu").learn(32)
    assert {type(part).__module__.partition(".")[0] for part in model.observation_space.values()} == {"gymnasium"}
