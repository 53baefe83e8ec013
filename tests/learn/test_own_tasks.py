"""PPO, sweeps and `widestep train` on users' typed tasks."""

import tracemalloc

import numpy as np
import pytest

import widestep
from widestep._cli import main
from widestep._tasks.registry import remove_task

pytest.importorskip("numba")
import user_tasks

SETTINGS = {"n_steps": 20, "hidden": (16,), "learning_rate": 0.01}


@pytest.fixture(scope="module")
def shop():
    """Dict observations, masked MultiDiscrete actions, a table, and no step limit."""
    widestep.register(task := user_tasks.shop())
    yield task.id
    remove_task(task.id)


def test_it_learns_and_takes_no_masked_action(shop):
    agent = widestep.PPO(shop, seed=0, **SETTINGS).learn(40_000)
    assert agent.history["return_mean"][-1] > agent.history["return_mean"][0] + 2
    rollout = widestep.Collector(envs := widestep.make_vec(shop, 8), agent.policy(False), seed=0).collect(25)
    assert not rollout.action_masks.all()
    assert not rollout.info["overflows"].any()
    assert agent.update(rollout)["approx_kl"] < 0.1
    observations, info = envs.reset(seed=0)
    assert envs.action_space.contains(agent.policy()(observations, info["action_mask"]))


def test_a_saved_agent_keeps_its_table_and_needs_its_task_only_to_learn(shop, tmp_path, monkeypatch):
    agent = widestep.PPO(widestep.make_vec(shop, 8, prices=np.full((7, 2), 3.0)), seed=0, **SETTINGS).learn(300)
    agent.save(tmp_path / "agent.npz")
    with monkeypatch.context() as patch:
        patch.setattr("widestep._learn.saved_envs.is_registered", lambda id: False)
        loaded = widestep.load(tmp_path / "agent.npz")
        with pytest.raises(ValueError, match="register it first"):
            loaded.learn(1)
    assert loaded.learn(1000, target=1e6).history["length_mean"][-1] == 7
    np.testing.assert_equal(loaded.policy().layers, agent.learn(1000).policy().layers)


def test_a_sweep_varies_its_parameters(shop):
    assert widestep.sweep(shop, 5000, seeds=range(2), grid={"cost": [5.0, 0.1]}, **SETTINGS).best == {"cost": 0.1}


def test_train_takes_ppo_where_the_evolution_strategy_cannot_go(shop, capsys):
    assert main(["train", shop, "--target", "0"]) == 0
    assert "(steps: " in capsys.readouterr().out
    assert main(["train", shop, "--algo", "es"]) == 2
    assert "use PPO" in capsys.readouterr().err


def test_evaluations_under_a_wrapper_share_the_table(shop):
    prices = np.full((1_000_000, 2), 3.0)
    envs = widestep.wrappers.ClipReward(widestep.make_vec(shop, 8, prices=prices, max_episode_steps=5), -9, 9)
    agent = widestep.PPO(envs, seed=0, evaluate_every=1, **SETTINGS).learn(1)
    tracemalloc.start()
    agent.learn(1, target=1e6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < prices.nbytes / 4
