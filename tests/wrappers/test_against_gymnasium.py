"""Each wrapper beside Gymnasium's class of its name, over envs that give the same episodes."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers as single
from gymnasium.wrappers import vector
from support import random_actions, sync_envs

import widestep
from widestep import wrappers

N, LIMIT = 5, 11
needs_repeat = pytest.mark.skipif(not hasattr(single, "RepeatAction"), reason="this Gymnasium has no RepeatAction")


def ours(task, mode, **keywords):
    return widestep.make_vec(task, N, exact=True, autoreset_mode=mode, max_episode_steps=LIMIT, **keywords)


def theirs(task, mode, *wrap):
    return sync_envs(task, N, mode, max_episode_steps=LIMIT, wrappers=wrap)


@pytest.fixture(params=["widestep", "gymnasium"])
def bare(request):
    return ours if request.param == "widestep" else theirs


def episodes(envs, steps=40, scale=1):
    """All that the envs give, with a partial reset in the middle, and resets by hand where the mode needs them."""
    actions = random_actions(ours(envs.unwrapped.get_attr("spec")[0].name + "-v1", "NextStep"), steps) * scale
    seen = {"observations": [envs.reset(seed=3)[0]], "rewards": [], "flags": [], "finals": [], "episodes": []}
    for step, action in enumerate(actions):
        observations, rewards, terminated, truncated, info = envs.step(action)
        seen["observations"].append(observations.copy())
        seen["rewards"].append(rewards.copy())
        seen["flags"].append([terminated.copy(), truncated.copy()])
        ended = terminated | truncated
        seen["finals"] += [info["final_obs"][env] for env in np.flatnonzero(ended) if "final_obs" in info]
        if "episode" in info:
            seen["episodes"].append([info["episode"]["r"], info["episode"]["l"], info["_episode"]])
        mask = ended & (envs.unwrapped.autoreset_mode.value == "Disabled") | (np.arange(N) == 1) & (step == 15)
        if mask.any():
            seen["observations"].append(envs.reset(options={"reset_mask": mask})[0].copy())
    return {name: np.array(values) for name, values in seen.items()}


def assert_equal_runs(one, other, **keywords):
    np.testing.assert_equal(episodes(one, **keywords), episodes(other, **keywords))
    assert one.single_observation_space == other.single_observation_space
    assert one.single_action_space == other.single_action_space
    assert one.observation_space == other.observation_space
    assert one.action_space == other.action_space


def test_clip_action(bare, mode):
    assert_equal_runs(wrappers.ClipAction(bare("Pendulum-v1", mode)), theirs("Pendulum-v1", mode, single.ClipAction))


class Echo(gymnasium.Env):
    """It observes its action."""

    def __init__(self, action_space):
        self.action_space = action_space
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, action_space.shape, np.float64)

    def reset(self, *, seed=None, options=None):
        return np.zeros(self.action_space.shape), {}

    def step(self, action):
        return np.array(action, np.float64), 0.0, False, False, {}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3,), (2, 3), (100, 3)])
@pytest.mark.parametrize("name", ["ClipAction", "RescaleAction"])
def test_actions_reach_the_envs_as_gymnasiums_do(name, shape, dtype):
    low, high = (np.broadcast_to(np.array(end, dtype), shape).copy() for end in ([-0.3, 1, -np.inf], [0.7, np.inf, 4]))
    space = gymnasium.spaces.Box(low, high, dtype=dtype)
    ends = (low * 3 - 1, high * 2) if name == "RescaleAction" else ()
    one = getattr(wrappers, name)(gymnasium.vector.SyncVectorEnv([lambda: Echo(space)] * 70), *ends)
    other = gymnasium.vector.SyncVectorEnv([lambda: getattr(single, name)(Echo(space), *ends)] * 70)
    assert one.single_action_space == other.single_action_space
    actions = np.random.default_rng(0).normal(0, 3, (70, *shape)).astype(dtype)
    one.reset(), other.reset()
    tolerance = 0 if name == "ClipAction" else 8 * np.finfo(dtype).eps
    np.testing.assert_allclose(one.step(actions)[0], other.step(actions)[0], rtol=tolerance, atol=tolerance)


def test_rescale_action(bare, mode):
    other = theirs("Pendulum-v1", mode, lambda env: single.RescaleAction(env, np.float32(0), np.float32(1)))
    assert_equal_runs(wrappers.RescaleAction(bare("Pendulum-v1", mode), 0, 1), other)


@pytest.mark.parametrize("bounds", [(-3.3, -1.1), (None, -2), (-2, None)])
def test_clip_reward(bare, mode, bounds):
    other = vector.ClipReward(theirs("Pendulum-v1", mode), *bounds)
    one, other = episodes(wrappers.ClipReward(bare("Pendulum-v1", mode), *bounds)), episodes(other)
    np.testing.assert_equal(one, other)


@pytest.mark.parametrize("padding", ["reset", "zero", np.float32([0.1, 0.2, 0.3, 0.4])], ids=str)
@pytest.mark.parametrize("size", [1, 3])
def test_frame_stack(bare, mode, size, padding):
    other = theirs("CartPole-v1", mode, lambda env: single.FrameStackObservation(env, size, padding_type=padding))
    assert_equal_runs(wrappers.FrameStackObservation(bare("CartPole-v1", mode), size, padding_type=padding), other)


def test_frame_stack_of_tuples(mode):
    one = wrappers.FrameStackObservation(sync_envs("Blackjack-v1", 3, mode), 2)
    other = sync_envs("Blackjack-v1", 3, mode, wrappers=[lambda env: single.FrameStackObservation(env, 2)])
    np.testing.assert_equal(one.reset(seed=0)[0], other.reset(seed=0)[0])
    for _ in range(1 if mode == "Disabled" else 12):
        (*found, info), (*expected, their_info) = one.step(np.ones(3, int)), other.step(np.ones(3, int))
        np.testing.assert_equal(found, expected)
        np.testing.assert_equal(list(info.get("final_obs", [])), list(their_info.get("final_obs", [])))


@needs_repeat
@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("repeats", [1, 4, 30])
def test_repeat_action(task, mode, repeats):
    other = theirs(task, mode, lambda env: single.RepeatAction(env, repeats))
    assert_equal_runs(wrappers.RepeatAction(ours(task, mode), repeats), other)


@needs_repeat
@pytest.mark.parametrize("copy", [True, False])
def test_repeat_action_around_other_wrappers(mode, copy):
    other = theirs(
        "CartPole-v1",
        mode,
        lambda env: single.ClipReward(env, None, 0.5),
        lambda env: single.FrameStackObservation(env, 2),
        lambda env: single.RepeatAction(env, 3),
    )
    inner = wrappers.FrameStackObservation(wrappers.ClipReward(ours("CartPole-v1", mode, copy=copy), None, 0.5), 2)
    assert_equal_runs(wrappers.RepeatAction(inner, 3), other)


def test_record_episode_statistics(bare, mode):
    one = wrappers.RecordEpisodeStatistics(bare("Pendulum-v1", mode), 7)
    found, episode_sums = episodes(one), episodes(ours("Pendulum-v1", mode, episode_stats=True))
    np.testing.assert_equal(found, episode_sums)
    returns, lengths, ended = np.moveaxis(found["episodes"], 1, 0)
    assert list(one.return_queue) == returns[ended == 1][-7:].tolist()
    assert list(one.length_queue) == lengths[ended == 1][-7:].tolist()
    assert (one.episode_count, len(one.time_queue)) == (ended.sum(), 7)


def plain_run(envs, actions):
    observations = [envs.reset(seed=3)[0]]
    steps = [envs.step(action) for action in actions]
    return np.array(observations + [step[0] for step in steps]), np.array([step[1] for step in steps]), steps


def test_record_episode_statistics_gives_gymnasiums_info(bare):
    one, other = (kind.RecordEpisodeStatistics(bare("CartPole-v1", "NextStep"), 4, "e") for kind in (wrappers, vector))
    actions = np.zeros((30, N), int)
    for (*_, info), (*_, expected) in zip(plain_run(one, actions)[2], plain_run(other, actions)[2], strict=True):
        assert info.keys() == expected.keys()
        if info:
            np.testing.assert_array_equal(info["_e"], expected["_e"], strict=True)
            for key in "rl":
                np.testing.assert_array_equal(info["e"][key], expected["e"][key], strict=True)
            np.testing.assert_array_equal(info["e"]["t"] > 0, info["_e"])
    assert (list(one.return_queue), one.episode_count) == (list(other.return_queue), other.episode_count)


def test_normalize_observation(bare):
    one, other = (kind.NormalizeObservation(bare("Pendulum-v1", "NextStep"), 1e-3) for kind in (wrappers, vector))
    actions = random_actions(one, 60)
    for update in (True, False):
        one.update_running_mean = other.update_running_mean = update
        found, expected = plain_run(one, actions)[0], plain_run(other, actions)[0]
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=2e-6)
        np.testing.assert_allclose(one.obs_rms.var, other.obs_rms.var, rtol=1e-5)
        assert one.obs_rms.count == pytest.approx(other.obs_rms.count)


def test_normalize_observation_in_every_mode(bare, mode):
    """Gymnasium's refuses two of the modes, and partial resets."""
    envs = wrappers.NormalizeObservation(bare("Pendulum-v1", mode), clip=1.2)
    raw = episodes(bare("Pendulum-v1", mode))
    episodes(envs)
    resets = (envs.obs_rms.count - 41 * N) // 1
    assert resets == (1 if mode != "Disabled" else raw["flags"].sum() + 1)
    envs.update_running_mean = False
    found, std = episodes(envs), np.sqrt(envs.obs_rms.var + 1e-8)
    for name in ("observations", "finals") if mode == "SameStep" else ("observations",):
        np.testing.assert_allclose(found[name], np.clip((raw[name] - envs.obs_rms.mean) / std, -1.2, 1.2), atol=1e-6)


def discounted_scales(raw, gamma, skips_fillers):
    """A plain loop, in which no return outlasts its episode."""
    statistics, returns, valid = gymnasium.wrappers.utils.RunningMeanStd(), np.zeros(N), np.ones(N, bool)
    for _, rewards, terminated, truncated, _ in raw:
        returns = np.where(terminated, 0, returns * gamma) + rewards
        if valid.any():
            statistics.update(returns[valid])
        returns[terminated | truncated] = 0
        valid = ~(terminated | truncated) if skips_fillers else valid
        yield rewards / np.sqrt(statistics.var + 1e-8)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_normalize_reward(bare, task, mode):
    actions = random_actions(ours(task, mode), 50) * (np.arange(N) > 1).reshape(N, *[1] * (task == "Pendulum-v1"))
    found = plain_run(wrappers.NormalizeReward(bare(task, mode), 0.9), actions)[1]
    raw = plain_run(bare(task, mode), actions)[2]
    np.testing.assert_allclose(found, list(discounted_scales(raw, 0.9, mode == "NextStep")), rtol=1e-9)
    # Gymnasium's carries a return over into the next episode in next-step mode, so they agree only until then.
    expected = plain_run(vector.NormalizeReward(bare(task, mode), 0.9), actions)[1]
    first_end = next(step for step, result in enumerate(raw) if (result[2] | result[3]).any())
    np.testing.assert_allclose(found[: first_end + 1], expected[: first_end + 1], rtol=1e-5)


def test_observation_noise_is_gaussian_and_fresh(mode):
    from scipy import stats

    std = np.array([0.5, 0, 2])
    envs, clean = (widestep.make_vec("Pendulum-v1", 500, autoreset_mode=mode, max_episode_steps=4) for _ in range(2))
    envs = wrappers.ObservationNoise(envs, std)
    noises = [envs.reset(seed=0)[0] - clean.reset(seed=0)[0]]
    for _ in range(4 if mode == "Disabled" else 9):
        (noisy, *_, info), (exact, *_, clean_info) = envs.step(np.zeros(500)), clean.step(np.zeros(500))
        noises += [noisy - exact, *([info["final_obs"] - clean_info["final_obs"]] if info else [])]
    noises = np.array(noises)
    assert not noises[..., 1].any()
    draws = np.concatenate([noises[..., 0] / 0.5, noises[..., 2] / 2])
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.01
    assert np.abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 0.2
