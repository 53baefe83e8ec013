"""What a saved agent keeps of its envs and its hardware, and what it warns of."""

import pickle
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.utils import RunningMeanStd

import widestep
from widestep import wrappers

pytestmark = pytest.mark.filterwarnings("error")

SMALL = {"seed": 0, "n_steps": 16, "hidden": (9, 5), "batch_size": 50}


def pendulums(**keywords):
    return widestep.make_vec("Pendulum-v1", 8, **keywords)


def reloaded(agent, folder):
    agent.save(folder / "agent.npz")
    return widestep.load(folder / "agent.npz")


def assert_same_weights(first, second):
    np.testing.assert_equal(first.policy().layers, second.policy().layers)


@pytest.mark.parametrize("make", [pendulums, lambda: wrappers.NormalizeReward(pendulums(episode_stats=True))])
def test_an_agent_is_saved_after_its_envs_are_closed(tmp_path, make):
    agent, twin = (widestep.PPO(make(), **SMALL).learn(200) for _ in range(2))
    agent.get_env().close()
    twin.learn(200)
    for loaded in (reloaded(agent, tmp_path), pickle.loads(pickle.dumps(agent))):
        assert_same_weights(loaded.learn(200), twin)


def test_gymnasiums_statistics_in_a_wrapper_are_kept(tmp_path):
    envs = wrappers.NormalizeReward(wrappers.NormalizeObservation(pendulums()))
    envs.return_rms, envs.env.obs_rms = RunningMeanStd(), RunningMeanStd(shape=(3,), dtype=np.float32)
    agent = widestep.PPO(envs, normalize=False, **SMALL).learn(200)
    assert_same_weights(reloaded(agent, tmp_path).learn(200), agent.learn(200))


def test_an_attribute_that_cannot_be_stored_is_the_only_thing_left_out(tmp_path):
    envs = wrappers.ClipReward(pendulums(), -1, 0)
    envs.scores, envs.lock, envs.loop = [1.5, ["a"]], threading.Lock(), []
    envs.loop.append(envs.loop)
    with pytest.warns(UserWarning, match=r"without ClipReward\.lo(ck|op)") as caught:
        loaded = reloaded(widestep.PPO(envs, **SMALL), tmp_path).get_env()
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert (loaded.scores, hasattr(loaded, "lock"), hasattr(envs, "lock")) == ([1.5, ["a"]], False, True)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gymnasium.make_vec("Pendulum-v1", 2, vectorization_mode="sync"), "SyncVectorEnv"),
        (lambda: gymnasium.wrappers.vector.ClipReward(pendulums(), -1, 0), "ClipReward"),
    ],
)
def test_envs_are_never_left_out_in_silence(tmp_path, make, cause):
    with pytest.warns(UserWarning, match=f"without its envs, because {cause}"):
        reloaded(widestep.PPO(make(), **SMALL), tmp_path)


def test_training_for_no_steps_leaves_the_schedule():
    whole, cut = (widestep.PPO(pendulums(), **SMALL) for _ in range(2))
    before = pickle.dumps(cut.learn(1000, lambda agent: agent.num_timesteps < 500))
    assert pickle.dumps(cut.learn(0)) == before
    assert_same_weights(cut.learn(1000 - cut.num_timesteps), whole.learn(1000))


def test_the_learner_follows_the_envs_backend(tmp_path, monkeypatch, backend):
    monkeypatch.setenv("WIDESTEP_BACKEND", backend)
    expected = widestep.PPO(pendulums(), **SMALL).learn(300).learn(300)
    monkeypatch.delenv("WIDESTEP_BACKEND")
    agent, moved = widestep.PPO(pendulums(backend=backend), **SMALL), widestep.PPO(pendulums(), **SMALL)
    moved.set_env(pendulums(backend=backend))
    for each in (reloaded(agent.learn(300), tmp_path), agent, moved.learn(300)):
        assert each.get_env().backend == backend
        assert_same_weights(each.learn(300), expected)


def test_thread_limits_are_kept_and_a_missing_backend_is_replaced(tmp_path):
    envs = pendulums(backend=widestep.available_backends()[-1], num_threads=np.int64(3))
    widestep.PPO(envs, num_threads=5, **SMALL).save(tmp_path / "agent.npz")
    with np.load(tmp_path / "agent.npz") as file:
        entries = dict(file)
    np.savez(tmp_path / "agent.npz", **entries | {"header": entries["header"].item().replace(envs.backend, "other")})
    loaded = widestep.load(tmp_path / "agent.npz").learn(1)
    assert (loaded.get_env().backend, loaded.get_env().spec.kwargs["num_threads"]) == (pendulums().backend, 3)
    loaded.save(tmp_path / "agent.npz")
    with np.load(tmp_path / "agent.npz") as file:
        assert '"num_threads": 5' in file["header"].item()
