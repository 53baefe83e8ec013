"""Trains with other libraries, by running the examples in the docs.

`make test-trainers` runs this file. Its name keeps a plain `pytest` from collecting it. Each test imports its
own trainer, so that `-k tianshou` runs where only Tianshou is installed.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import widestep

PAGES = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").rglob("*trainers.md"))


@pytest.fixture(autouse=True)
def in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def example(heading):
    section = PAGES.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    (code,) = re.findall(r"<!-- trainers -->\n```python\n(.*?)```", section, re.DOTALL)
    return code


def run_example(heading):
    names = {}
    exec(example(heading), names)
    return names


def mean_return_in_gymnasium(logits_of):
    """Return the greedy policy's mean return on Gymnasium's CartPole, where the random policy gets about 22."""
    env, total = gymnasium.make("CartPole-v1"), 0.0
    for seed in range(5):
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            action = logits_of(torch.from_numpy(observation)[None]).argmax().item()
            observation, reward, terminated, truncated, _ = env.step(action)
            total, ended = total + reward, terminated or truncated
    return total / 5


def make_pair(id, mode):
    theirs = gymnasium.make_vec(id, 4, "sync", {"autoreset_mode": mode}, max_episode_steps=15)
    return widestep.make_vec(id, 4, exact=True, autoreset_mode=mode, max_episode_steps=15), theirs


def test_torchrl_learns():
    assert mean_return_in_gymnasium(run_example("TorchRL")["network"]) > 150


@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
@pytest.mark.parametrize("id", ["CartPole-v1", "Pendulum-v1"])
def test_torchrl_sees_what_it_sees_of_gymnasium(id, mode):
    from torchrl.envs import GymWrapper
    from torchrl.envs.utils import check_env_specs

    rollouts = []
    for envs in make_pair(id, mode):
        env = GymWrapper(envs)
        check_env_specs(env)
        env.set_seed(0)
        torch.manual_seed(0)
        rollouts.append(env.rollout(50, break_when_any_done=False))
    ours, theirs = rollouts
    assert ours["next", "done"].sum() >= 12
    assert set(ours.keys(True, True)) == set(theirs.keys(True, True))
    for key in theirs.keys(True, True):
        torch.testing.assert_close(ours[key], theirs[key], rtol=0, atol=0)


def test_skrl_learns():
    policy = run_example("skrl")["agent"].policy
    assert mean_return_in_gymnasium(lambda observations: policy.compute({"observations": observations})[0]) > 150


@pytest.mark.parametrize("id", ["CartPole-v1", "Pendulum-v1"])
def test_skrl_sees_what_it_sees_of_gymnasium(id):
    from skrl.envs.wrappers.torch import wrap_env

    pair = make_pair(id, "SameStep")
    ours, theirs = map(wrap_env, pair)
    for env, envs in zip((ours, theirs), pair, strict=True):
        env.reset()
        envs.reset(seed=0)
    assert ours.state() is None
    for actions in np.random.default_rng(0).integers(2, size=(50, 4, 1)):
        actions = torch.as_tensor(actions, dtype=torch.float32 if id == "Pendulum-v1" else torch.int64)
        torch.testing.assert_close(ours.step(actions)[:4], theirs.step(actions)[:4], rtol=0, atol=0)


def test_rllib_learns_on_a_remote_runner_and_stays_on_loopback(tmp_path):
    # Without this file Ray asks cloud metadata addresses where it runs, even with usage statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    paths = [Path(__file__).parent / "loopback_only", Path(widestep.__file__).parents[1]]
    variables = {
        "HOME": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "SOCKET_LOG": str(tmp_path / "sockets.log"),
    }
    code = example("RLlib") + "import numpy; numpy.save('returns', returns)"
    subprocess.run([sys.executable, "-c", code], env=os.environ | variables, check=True, timeout=600)
    returns = np.load(tmp_path / "returns.npy")
    assert returns[0] < 30
    assert returns[-1] > 60
    hosts = {line.split()[1] for line in (tmp_path / "sockets.log").read_text().splitlines()}
    assert hosts
    assert hosts <= {"'127.0.0.1'", "'::1'", "'localhost'"}


def test_rl_zoo_trains_and_replays_with_the_manuals_commands(tmp_path):
    section = PAGES.split("\n## RL Zoo\n")[1].split("\n## ")[0]
    (config,) = re.findall(r"```yaml\n(.*?)```", section, re.DOTALL)
    (tmp_path / "hopper.yml").write_text(config)
    variables = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    for command in re.findall(r"^python (-m rl_zoo3.*)", section, re.MULTILINE):
        subprocess.run(
            [sys.executable, *command.split(), "-n", "256"], env=os.environ | variables, check=True, timeout=600
        )
    runs = [tmp_path / "logs" / "ppo" / f"widestep-Hopper-v5_{number}" for number in (1, 2)]
    assert all((run / "widestep-Hopper-v5.zip").exists() for run in runs)
    assert [len(list(run.glob("*.monitor.csv"))) for run in runs] == [1, 8]


def test_tianshou_learns():
    network = run_example("Tianshou")["network"]
    assert mean_return_in_gymnasium(lambda observations: network(observations)[0]) > 150


@pytest.mark.parametrize("id", ["CartPole-v1", "Pendulum-v1"])
def test_tianshou_sees_what_it_sees_of_gymnasium(id):
    import tianshou

    ours = widestep.tianshou.make_vec_env(id, 4, seed=3, exact=True, max_episode_steps=9)
    theirs = tianshou.env.DummyVectorEnv([lambda: gymnasium.make(id, max_episode_steps=9)] * 4)
    assert ours.seed(3) == theirs.seed(3)
    assert (len(ours), ours.action_space, ours.observation_space) == (4, theirs.action_space, theirs.observation_space)
    np.testing.assert_equal(ours.reset(), theirs.reset())
    rng, name = np.random.default_rng(0), "gravity" if id == "CartPole-v1" else "g"
    for envs in (ours, theirs):
        envs.set_env_attr(name, 5.0, [1, 3])
    assert ours.get_env_attr(name, [3, 0]) == theirs.get_env_attr(name, [3, 0])
    for step in range(60):
        ids = rng.permutation(4)[: rng.integers(1, 5)]
        actions = np.array([theirs.action_space[0].sample() for _ in ids])
        result = theirs.step(actions, ids)
        np.testing.assert_equal(ours.step(actions, ids), result)
        if len(ended := ids[result[2] | result[3]]):
            keywords = {"seed": step} if step % 3 == 0 else {}
            np.testing.assert_equal(ours.reset(ended, **keywords), theirs.reset(ended, **keywords))


@pytest.mark.parametrize("name", ["shop", "Hopper-v5"])
def test_tianshou_collects_dicts_and_info(name):
    import tianshou
    from user_tasks import shop

    if name == "shop":
        widestep.register(task := shop())
    envs = widestep.tianshou.make_vec_env(task.id if name == "shop" else name, 3, seed=0, max_episode_steps=5)

    class Constant(tianshou.algorithm.algorithm_base.Policy):
        def forward(self, batch, state=None):
            return tianshou.data.Batch(act=np.zeros((len(batch), *self.action_space.shape), self.action_space.dtype))

    buffer = tianshou.data.VectorReplayBuffer(300, 3)
    collector = tianshou.data.Collector(Constant(envs.action_space[0], action_bound_method=None), envs, buffer)
    assert collector.collect(n_episode=7, reset_before_collect=True).n_collected_episodes == 7
    assert ("overflows" if name == "shop" else "x_velocity") in buffer.info


@pytest.mark.parametrize("id", ["CartPole-v1", "Pendulum-v1"])
def test_tianshou_gets_spaces_for_each_env(id):
    import tianshou

    def draws(envs):
        found = []
        for seed in (3, [9, 9, 2], np.array([4, 5, 6])):
            envs.seed(seed.tolist() if envs is theirs and isinstance(seed, np.ndarray) else seed)
            found.append([[space.sample() for _ in range(20)] for space in envs.action_space])
        for index in range(3):
            envs.action_space[index].seed(10 + index)
            envs.observation_space[index].seed(20 + index)
        return found, [[space.sample() for _ in range(20)] for space in envs.action_space + envs.observation_space]

    ours = widestep.tianshou.make_vec_env(id, 3, exact=True)
    theirs = tianshou.env.DummyVectorEnv([lambda: gymnasium.make(id)] * 3)
    np.testing.assert_equal(draws(ours), draws(theirs))
    ours.metadata[0]["label"] = "first"
    assert ["label" in metadata for metadata in ours.metadata] == [True, False, False]


def test_tianshou_assignments_take_effect_or_are_refused():
    envs = widestep.tianshou.make_vec_env("CartPole-v1", 3, seed=0, length=widestep.Uniform(0.4, 0.6))
    envs.set_env_attr("reward_range", (0, 1), 1)
    assert envs.reward_range == [(-np.inf, np.inf), (0, 1), (-np.inf, np.inf)]
    before = envs.get_env_attr("state")
    envs.set_env_attr("state", np.zeros(4), [2])
    np.testing.assert_array_equal(envs.get_env_attr("state"), [*before[:2], np.zeros(4)])
    with pytest.raises(ValueError, match="sampler"):
        envs.set_env_attr("length", 0.5, 0)
    for name in ("step", "reset", "action_space"):
        with pytest.raises(AttributeError, match=name):
            envs.set_env_attr(name, None)


def test_rsl_rl_learns():
    from tensordict import TensorDict

    policy = run_example("rsl_rl")["runner"].get_inference_policy()
    envs = widestep.make_vec("InvertedPendulum-v5", 50, max_episode_steps=200)
    returns = widestep.evaluate(envs, lambda seen: policy(TensorDict({"policy": torch.from_numpy(seen)}, [50])), seed=1)
    assert returns.mean() > 100  # The random policy gets about 5.


def test_jax_sees_the_steps_of_a_plain_loop():
    names = run_example("JAX")
    envs = widestep.make_vec("CartPole-v1", 4096, autoreset_mode="SameStep")
    observations, _ = envs.reset(seed=0)
    assert names["dones"].any()
    for seen, dones in zip(names["seen"], names["dones"], strict=True):
        observations, _, terminated, truncated, _ = envs.step(observations[:, 2] > 0)
        np.testing.assert_array_equal(seen, observations)
        np.testing.assert_array_equal(dones, terminated | truncated)
