"""A sample that is not finite raises an error that names its env, and leaves the statistics sound."""

import gymnasium
import numpy as np
import pytest

import widestep
from widestep.wrappers import FrameStackObservation, NormalizeObservation, NormalizeReward

SPACES = {
    "observation_space": gymnasium.spaces.Box(-np.inf, np.inf, (2,)),
    "action_space": gymnasium.spaces.Discrete(2),
}


def reset(s, p, rng):
    s.n = 0


def step(s, action, p, rng):
    s.n += 1
    return (np.inf if s.n == 3 and p.bad > 0 else 1.0), False


def observe(s, p, out):
    out[0], out[1] = s.n, -np.inf if s.n == 3 and p.bad > 0 else 0.0


@pytest.fixture(scope="module")
def task_id():
    functions = {"reset": reset, "step": step, "observe": observe}
    widestep.register(widestep.Task("Spike-v0", state={"n": int}, params={"bad": 0.0}, **functions, **SPACES))
    return "Spike-v0"


def statistics_of(envs):
    wrapper = envs.env if isinstance(envs, FrameStackObservation) else envs
    statistics = wrapper.return_rms if isinstance(wrapper, NormalizeReward) else wrapper.obs_rms
    return np.hstack([statistics.mean, statistics.var])


@pytest.mark.parametrize("policy", [None, lambda _: np.zeros(100, int)], ids=["kernel", "python"])
@pytest.mark.parametrize(
    "wrap", [NormalizeObservation, NormalizeReward, lambda e: FrameStackObservation(NormalizeObservation(e, clip=5), 2)]
)
def test_in_a_users_task(task_id, wrap, policy):
    envs = wrap(widestep.make_vec(task_id, 100, bad=(np.arange(100) == 77) * 1.0))
    collector = widestep.Collector(envs, policy, seed=0)
    with pytest.raises(ValueError, match="of env 77 "):
        collector.collect(5)
    envs.unwrapped.set_params(bad=0)
    rollout = collector.collect(5)
    assert all(np.isfinite(array).all() for array in (statistics_of(envs), rollout.observations, rollout.rewards))


@pytest.mark.parametrize("value", [np.inf, np.nan, -1e200])
@pytest.mark.parametrize("wrap", [NormalizeObservation, NormalizeReward])
def test_in_gymnasiums_envs(wrap, value):
    class Constant(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), float), SPACES["action_space"]

        def reset(self, *, seed=None, options=None):
            return np.zeros(1), {}

        def step(self, action):
            return np.array([value if action else 1.0]), value if action else 1.0, False, False, {}

    envs = wrap(gymnasium.vector.SyncVectorEnv([Constant] * 3))
    envs.reset()
    before = statistics_of(envs)
    with pytest.raises(ValueError, match="of env 2 "):
        envs.step([0, 0, 1])
    np.testing.assert_array_equal(statistics_of(envs), before)
