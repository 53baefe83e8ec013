"""Tests the manual's way to move a model between Gymnasium's float64 envs and widestep's float32 ones."""

import numpy as np
import pytest
from manual import function_in

import widestep

sb3 = pytest.importorskip("stable_baselines3")
pytest.importorskip("mujoco")

from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.vec_env import VecNormalize  # noqa: E402

SETTINGS = {"PPO": {"n_steps": 8, "batch_size": 8, "n_epochs": 1}, "SAC": {"buffer_size": 99, "learning_starts": 12}}


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("to_widestep", [False, True])
def test_a_hopper_model_acts_the_same_and_trains_on(name, normalized, to_widestep, tmp_path):
    makers = (make_vec_env, widestep.sb3.make_vec_env)[:: 1 if to_widestep else -1]
    source, target = (make("Hopper-v5", count, seed=0) for make, count in zip(makers, (2, 4), strict=True))
    assert source.observation_space.dtype != target.observation_space.dtype
    algorithm, source = getattr(sb3, name), VecNormalize(source) if normalized else source
    model = algorithm("MlpPolicy", source, seed=0, device="cpu", policy_kwargs={"net_arch": [8]}, **SETTINGS[name])
    model.learn(16).save(tmp_path / "model")
    statistics = tmp_path / "statistics.pkl" if normalized else None
    if normalized:
        source.save(statistics)

    loaded = function_in("trainers.md", "load", VecNormalize=VecNormalize)(
        algorithm, tmp_path / "model", target, statistics
    )
    raw = target.reset()
    actions = [
        each.predict(each.get_vec_normalize_env().normalize_obs(raw) if normalized else raw, deterministic=True)[0]
        for each in (model, loaded)
    ]
    np.testing.assert_array_equal(*actions)
    assert loaded.get_env().observation_space == target.observation_space
    assert loaded.learn(32, reset_num_timesteps=False).num_timesteps == 48
