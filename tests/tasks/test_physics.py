"""One step from the same state as Gymnasium, so that chaos cannot build up."""

import itertools

import gymnasium
import numpy as np
import pytest
from scipy import stats
from support import CLASSIC_TASKS, assert_same_bits, play, random_actions

import widestep
from widestep._tasks.registry import find_task

PI = np.pi
AROUND_THE_WRAP = [-PI - 1e-3, -PI + 1e-3, PI - 1e-3, PI + 1e-3, 0]
VALLEY = ([-1.2, -0.07], [0.6, 0.07]), [[-1.2, -1.19, -0.5, 0.44, 0.49, 0.59, 0.6], [-0.07, -0.05, 0, 0.05, 0.07]]
STATES = {  # a box to draw from, and the edges to combine
    "CartPole-v1": (
        ([-2.5, -4, -0.25, -4], [2.5, 4, 0.25, 4]),
        [[-2.39, 0, 2.39], [-2, 0, 2], [-3, -0.8, -0.2, 0, 0.2, 0.77, 3], [-2, 0, 2]],
    ),
    "Pendulum-v1": (([-PI, -8], [PI, 8]), [[*AROUND_THE_WRAP, 20], [-8, -7.9, 0, 7.9, 8]]),
    "Acrobot-v1": (
        ([-PI, -PI, -3, -5], [PI, PI, 3, 5]),
        [AROUND_THE_WRAP, AROUND_THE_WRAP, [-1, 0, 1], [-1, 0, 1]],
    ),
    "MountainCar-v0": VALLEY,
    "MountainCarContinuous-v0": VALLEY,
}


@pytest.fixture(params=CLASSIC_TASKS)
def task(request):
    """The planar tasks meet MuJoCo in test_planar_*.py."""
    return request.param


def both_steps(task, backend, states):
    states = np.asarray(states, np.float32)
    envs = widestep.make_vec(task, len(states), backend=backend)
    envs.reset(seed=0)
    envs.set_state(states)
    actions = random_actions(envs, 1)[0]
    single, expected = gymnasium.make(task).unwrapped, []
    for state, action in zip(states, actions, strict=True):
        single.reset()
        single.state = state.astype(np.float64)
        expected.append(single.step(action)[:3])
    return envs.step(actions)[:3], [np.array(column) for column in zip(*expected, strict=True)]


@pytest.mark.parametrize("where", ["inside", "edges"])
def test_one_step_matches_gymnasium(task, backend, where):
    (low, high), edges = STATES[task]
    states = np.random.default_rng(0).uniform(low, high, (1000, len(low)))
    ours, theirs = both_steps(task, backend, states if where == "inside" else list(itertools.product(*edges)))
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(ours[2], theirs[2])


def test_acrobot_at_full_speed_matches_gymnasium_within_a_wider_bound(backend):
    # A link turns by more than 5 rad in such a step, and Runge-Kutta's stages overshoot the speed limits, which
    # magnifies float32's rounding.
    limits = np.array([PI, PI, 4 * PI, 9 * PI])
    states = np.random.default_rng(0).uniform(-limits, limits, (1000, 4))
    states[:200, 2:] = np.sign(states[:200, 2:]) * limits[2:]
    ours, theirs = both_steps("Acrobot-v1", backend, states)
    np.testing.assert_allclose(ours[0], theirs[0], rtol=5e-4, atol=5e-4)
    assert np.median(np.abs(ours[0] - theirs[0]).max(1)) < 1e-5
    assert (np.abs(ours[0][:, 4:]) <= limits[2:].astype(np.float32)).all()


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("task", "state", "action", "after", "reward", "terminated"),
    [
        ("Pendulum-v1", (1, 8), 2, (1.4, 8), -7.404, False),
        ("MountainCarContinuous-v0", (-0.5, 0), 5, (-0.4986768, 0.0013232), -2.5, False),
        ("MountainCarContinuous-v0", (0.44, 0.05), 1, (0.4908796, 0.0508796), 99.9, True),
        ("MountainCar-v0", (-1.19, -0.05), 0, (-1.2, 0), -1, False),
    ],
)
def test_known_steps(task, state, action, after, reward, terminated, exact):
    envs = widestep.make_vec(task, exact=exact)
    envs.reset()
    envs.set_state([state])
    _, rewards, terminations, _, _ = envs.step([action])
    np.testing.assert_allclose(envs.get_state()[0], after, atol=1e-6)
    assert rewards[0] == pytest.approx(reward, rel=1e-6)
    assert terminations[0] == terminated


@pytest.mark.parametrize(("reach", "bound"), [(PI, 1.2e-7), (400, 1.2e-7), (1e6, 2.5e-7)])
def test_sine_and_cosine(backend, reach, bound):
    angles = np.linspace(-reach, reach, 200_001, dtype=np.float32)
    envs = widestep.make_vec("Pendulum-v1", len(angles), backend=backend)
    envs.reset(seed=0)
    observations = envs.set_state(np.stack([angles, np.zeros_like(angles)], 1))[:, :2]
    wide = angles.astype(np.float64)
    assert np.abs(observations - np.stack([np.cos(wide), np.sin(wide)], 1)).max() < bound
    assert np.abs(observations).max() <= 1


def test_an_endless_spin_keeps_its_precision():
    envs = widestep.make_vec("Pendulum-v1", max_episode_steps=-1)
    envs.reset()
    result = envs.simulate(np.full((200_000, 1), 2.0), state=(0, 8))
    assert result.final_state[0, 1] > 5
    assert abs(result.final_state[0, 0]) < PI + 1e-6


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("size", [1e4, 1e20, 3e38])
def test_huge_states_neither_hang_nor_touch_other_envs(task, exact, size):
    calm, wild = (widestep.make_vec(task, 2, exact=exact) for _ in range(2))
    for envs in (calm, wild):
        envs.reset(seed=0)
    wild.set_state(np.full(wild.get_state().shape, size), mask=[False, True])
    actions = random_actions(calm, 5)
    assert_same_bits([array[:, 0] for array in play(wild, actions)], [array[:, 0] for array in play(calm, actions)])


@pytest.mark.parametrize(
    ("task", "options", "ranges"),
    [
        ("CartPole-v1", None, [(-0.05, 0.05)] * 4),
        ("CartPole-v1", {"low": 0.1, "high": 0.2}, [(0.1, 0.2)] * 4),
        ("Pendulum-v1", None, [(-PI, PI), (-1, 1)]),
        ("Pendulum-v1", {"x_init": 0.5, "y_init": 3}, [(-0.5, 0.5), (-3, 3)]),
        ("Acrobot-v1", None, [(-0.1, 0.1)] * 4),
        ("MountainCar-v0", None, [(-0.6, -0.4)]),
        ("MountainCarContinuous-v0", {"high": 0.0}, [(-0.6, 0.0)]),
    ],
)
def test_start_distribution(task, options, ranges):
    envs = widestep.make_vec(task, 20_000)
    envs.reset(seed=0, options=options)
    states = envs.get_state()
    for values, (low, high) in zip(states.T, ranges, strict=False):
        assert np.float32(low) <= values.min()
        assert values.max() <= np.float32(high)
        assert stats.kstest(values, "uniform", (low, high - low)).pvalue > 1e-3
    assert not states[:, len(ranges) :].any()
    correlations = np.atleast_2d(np.corrcoef(states.T[: len(ranges)]))
    np.testing.assert_allclose(correlations, np.eye(len(ranges)), atol=0.03)


@pytest.mark.parametrize("task", widestep.task_ids())
def test_spaces_and_limits_are_gymnasiums(task):
    if oracle := find_task(task).family.oracle:
        pytest.importorskip(oracle)  # an installed wheel is tested without it
    envs, theirs = widestep.make_vec(task, 3), gymnasium.make_vec(task, 3, vectorization_mode="sync")
    for name in ("single_observation_space", "single_action_space", "observation_space", "action_space"):
        expected = getattr(theirs, name)
        if expected.dtype == np.float64:  # MuJoCo's observations
            expected = gymnasium.spaces.Box(expected.low.astype(np.float32), expected.high.astype(np.float32))
        assert getattr(envs, name) == expected
    np.testing.assert_array_equal(envs.single_observation_space.high, theirs.single_observation_space.high)
    assert isinstance(envs.observation_space, widestep.spaces.Box)
    assert envs.spec.max_episode_steps == theirs.spec.max_episode_steps
    assert envs.spec.reward_threshold == theirs.spec.reward_threshold
    assert envs.metadata["render_fps"] == theirs.metadata["render_fps"]


def test_observations_stay_in_their_space(task):
    envs = widestep.make_vec(task, 256)
    envs.reset(seed=0)
    assert envs.single_observation_space.contains_batch(play(envs, random_actions(envs, 600))[0]).all()
