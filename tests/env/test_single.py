"""Tests the single env that `gymnasium.make` builds for our tasks."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from support import CLASSIC_TASKS, PLANAR_TASKS

import widestep


def make(task, **keywords):
    return gymnasium.make(f"widestep:widestep/{task}", **keywords)


def episodes(env, steps=260):
    """Return the results of every reset and step of a seeded run with random actions."""
    env.action_space.seed(0)
    seen = [env.reset(seed=5)]
    for _ in range(steps):
        seen.append(env.step(env.action_space.sample()))
        if any(seen[-1][2:4]):
            seen.append(env.reset())
    return seen


@pytest.mark.filterwarnings("error", "ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("task", [*CLASSIC_TASKS, *PLANAR_TASKS])
def test_it_passes_gymnasiums_checks(task):
    check_env(make(task).unwrapped)


@pytest.mark.parametrize("task", CLASSIC_TASKS)
def test_exact_mode_gives_gymnasiums_episodes_under_its_wrappers(task):
    def wrapped(env):
        return gymnasium.wrappers.FrameStackObservation(gymnasium.wrappers.TimeAwareObservation(env), 2)

    ours, theirs = wrapped(make(task, exact=True)), wrapped(gymnasium.make(task))
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    np.testing.assert_equal(episodes(ours), episodes(theirs))


def test_a_mujoco_task_has_gymnasiums_info():
    pytest.importorskip("mujoco")
    keywords = {"frame_skip": 2, "max_episode_steps": 4}
    ours, theirs = (
        episodes(make("Hopper-v5", exact=True, **keywords), 9),
        episodes(gymnasium.make("Hopper-v5", **keywords), 9),
    )
    for (observation, *_, info), (expected, *_, their_info) in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(observation, expected, atol=1e-6)
        assert info == pytest.approx(their_info)


def test_results_have_plain_types_and_stay_as_they_are():
    env = make("CartPole-v1").unwrapped
    env.reset(seed=0)
    first, *rest = env.step(np.int8(1))
    kept = first.copy()
    env.step(np.array(0))
    assert list(map(type, rest)) == [float, bool, bool, dict]
    np.testing.assert_array_equal(first, kept)


def test_state_and_parameters_are_attributes():
    ours, theirs = make("CartPole-v1", exact=True), gymnasium.make("CartPole-v1")
    assert ours.unwrapped.state is None
    for env in (ours, theirs):
        env.reset(seed=0)
        env.set_wrapper_attr("gravity", 3.0)
        env.unwrapped.state = np.array([0.1, 0, 0.05, 0])
    np.testing.assert_equal(ours.step(1), theirs.step(1))
    np.testing.assert_array_equal(ours.unwrapped.state, theirs.unwrapped.state)
    assert (ours.unwrapped.gravity, ours.unwrapped.total_mass) == (3.0, 1.1)
    assert not hasattr(ours.unwrapped, "weight")


def test_a_step_past_the_end_warns_and_goes_on():
    ours, theirs = make("CartPole-v1", exact=True), gymnasium.make("CartPole-v1")
    ours.reset(seed=0), theirs.reset(seed=0)
    with pytest.warns(UserWarning, match="after the episode had ended|already returned"):
        np.testing.assert_equal(*([env.step(1)[::2] for _ in range(20)] for env in (ours, theirs)))


@pytest.mark.parametrize("action", [2, 0.5, 2**70, None, "1", [0, 1], np.nan])
def test_a_bad_action_changes_nothing(action):
    env = make("CartPole-v1").unwrapped
    observation, _ = env.reset(seed=0)
    with pytest.raises((TypeError, ValueError), match="action"):
        env.step(action)
    np.testing.assert_array_equal(env.state, observation)


def test_copies_go_on_alike():
    env = make("Pendulum-v1")
    env.reset(seed=0)
    steps = [each.step([0.3]) for each in (pickle.loads(pickle.dumps(env)), copy.deepcopy(env), env)]
    assert all(data_equivalence(step, steps[0], exact=True) for step in steps)


def test_make_vec_still_gives_the_batch_unless_told_otherwise():
    assert type(gymnasium.make_vec("widestep:widestep/CartPole-v1", 2)) is widestep.VectorEnv
    ours = gymnasium.make_vec("widestep:widestep/CartPole-v1", 2, "sync", exact=True)
    np.testing.assert_array_equal(ours.reset(seed=0)[0], gymnasium.make_vec("CartPole-v1", 2, "sync").reset(seed=0)[0])
    with pytest.raises(TypeError, match="one env takes no 'autoreset_mode'"):
        make("CartPole-v1", autoreset_mode="SameStep")


@pytest.mark.filterwarnings("error::UserWarning", "ignore:.*(infinity|symmetric and normalized|unconventional)")
@pytest.mark.parametrize("name", ["slider", "walk", "shop", "dot"])
def test_a_users_task_passes_gymnasiums_checks(name):
    pytest.importorskip("numba")
    import user_tasks

    widestep.register(task := getattr(user_tasks, name)())
    try:
        env = make(task.id)
        check_env(env.unwrapped)
        if name == "walk":
            mask = env.reset(seed=0)[1]["action_mask"]
            assert mask[env.action_space.sample(mask)]
    finally:
        user_tasks.remove_task(task.id)
