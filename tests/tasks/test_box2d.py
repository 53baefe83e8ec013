"""LunarLander and BipedalWalker against Gymnasium's, by whole episodes, and their states, limits and pictures."""

import pickle
import sys

import gymnasium
import numpy as np
import pytest
from support import BOX2D_TASKS, FIXTURES, assert_same_bits, play, random_actions, sync_envs

import widestep

pytest.importorskip("Box2D")

from box2d_oracle import (
    LANDERS,
    WALKERS,
    WIND,
    are_identical,
    episode_in_gymnasium,
    heuristic,
    our_episodes,
    outcome,
    paired_episodes,
    random_policy,
)
from gymnasium.envs.box2d import bipedal_walker, lunar_lander

every_task = pytest.mark.parametrize("task", BOX2D_TASKS)
needs_the_same_libm = pytest.mark.skipif(sys.platform != "linux", reason="Box2D's wheel may have its own sine.")


def started(task, count, **keywords):
    envs = widestep.make_vec(task, count, **keywords)
    envs.reset(seed=0)
    return envs


@needs_the_same_libm
@pytest.mark.parametrize("policy", [random_policy, heuristic])
@pytest.mark.parametrize(("task", "keywords"), [*LANDERS, *WALKERS])
def test_exact_episodes_are_gymnasiums_bit_for_bit(task, keywords, policy):
    pairs = paired_episodes(task, 2 if "Walker" in task else 6, policy, True, **keywords)
    assert [are_identical(*pair) for pair in pairs] == [True] * len(pairs)


@needs_the_same_libm
def test_later_episodes_of_a_lander_go_on_with_gymnasiums_generator():
    ours = widestep.make_vec("LunarLander-v3", 3, exact=True, enable_wind=True)
    theirs = gymnasium.make_vec("LunarLander-v3", 3, "sync", enable_wind=True)
    assert_same_bits(ours.reset(seed=5)[:1], theirs.reset(seed=5)[:1])
    actions = random_actions(ours, 400)
    assert_same_bits(play(ours, actions), play(theirs, actions))


@needs_the_same_libm
@pytest.mark.parametrize(
    ("task", "module", "name", "value"),
    [
        ("LunarLander-v3", lunar_lander, "main_engine_power", 9.5),
        ("LunarLanderContinuous-v3", lunar_lander, "side_engine_power", 1.25),
    ],
)
def test_an_engines_power_is_gymnasiums_constant(task, module, name, value, monkeypatch):
    monkeypatch.setattr(module, name.upper(), value)
    (ours,) = our_episodes(task, 1, random_policy, True, **{name: value})
    assert are_identical(ours, episode_in_gymnasium(task, 0, random_policy, True))


@needs_the_same_libm
def test_the_walkers_torque_is_gymnasiums_constant_but_for_its_cost(monkeypatch):
    monkeypatch.setattr(bipedal_walker, "MOTORS_TORQUE", 50)
    (ours,) = our_episodes("BipedalWalker-v3", 1, heuristic, True, motors_torque=50)
    assert_same_bits([ours.observations], [episode_in_gymnasium("BipedalWalker-v3", 0, heuristic, True).observations])


@pytest.mark.parametrize(("task", "keywords"), LANDERS)
def test_default_landers_follow_gymnasiums_from_the_same_draws(task, keywords):
    pairs = paired_episodes(task, 10, heuristic, False, **keywords)
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours.observations[:40], theirs.observations[:40], atol=1e-4)
    assert sum(outcome(ours) == outcome(theirs) for ours, theirs in pairs) >= 9


@pytest.mark.parametrize("task", ["BipedalWalker-v3", "BipedalWalkerHardcore-v3"])
def test_default_walkers_begin_as_gymnasiums_from_the_same_draws(task):
    pairs = paired_episodes(task, 5, random_policy, False, max_episode_steps=30)
    errors = [np.abs(ours.observations[:20] - theirs.observations[:20]).max() for ours, theirs in pairs]
    assert np.median(errors) < 1e-3


@every_task
def test_the_bits_depend_on_no_backend_thread_count_or_neighbour(task, backend):
    wide, narrow = started(task, 70, backend="baseline", num_threads=2), started(task, 5, backend=backend)
    actions = random_actions(wide, 150)
    assert_same_bits(play(narrow, actions[:, :5]), [array[:, :5] for array in play(wide, actions)])


@every_task
@pytest.mark.parametrize("exact", [False, True])
def test_snapshots_and_pickles_hold_the_terrain_and_the_contacts(task, exact, tmp_path):
    envs, other = started(task, 4, exact=exact), widestep.make_vec(task, 4, exact=exact)
    actions = random_actions(envs, 160)
    play(envs, actions[:70])
    envs.snapshot().save(tmp_path / "snapshot.npz")
    other.restore(widestep.load(tmp_path / "snapshot.npz"))
    twin, expected = pickle.loads(pickle.dumps(envs)), play(envs, actions[70:])
    assert_same_bits(play(other, actions[70:]), expected)
    assert_same_bits(play(twin, actions[70:]), expected)


@pytest.mark.parametrize("task", ["LunarLander-v3", "BipedalWalkerHardcore-v3"])
def test_stored_snapshots_go_on_as_new_envs_do(task):
    envs, stored = started(task, 2), widestep.make_vec(task, 2)
    actions = random_actions(envs, 120)
    play(envs, actions[:60])
    stored.restore(widestep.load(FIXTURES / f"snapshot-{task}.npz"))
    assert_same_bits(play(stored, actions[60:]), play(envs, actions[60:]))


def test_the_state_is_each_bodys_in_box2d():
    ours, theirs = widestep.make_vec("BipedalWalker-v3", 1, exact=True), gymnasium.make("BipedalWalker-v3").unwrapped
    ours.reset(seed=3), theirs.reset(seed=3)
    bodies = [theirs.hull, *theirs.legs]
    expected = [[*body.worldCenter, body.angle, *body.linearVelocity, body.angularVelocity] for body in bodies]
    np.testing.assert_allclose(ours.get_state()[0], np.ravel(expected), atol=1e-5)


def test_set_state_moves_the_bodies_over_the_same_terrain():
    envs, reference = started("LunarLander-v3", 3), started("LunarLander-v3", 3)
    state = envs.get_state()
    state[:, 1::6] += 2
    envs.set_state(state)
    observations, expected = (each.step(np.zeros(3, int))[0] for each in (envs, reference))
    np.testing.assert_allclose(observations[:, 1] - expected[:, 1], 2 / (400 / 30 / 2), atol=1e-3)


def test_a_given_state_needs_the_terrain_of_a_reset():
    state = started("LunarLander-v3", 2).get_state()
    with pytest.raises(gymnasium.error.ResetNeeded):
        widestep.make_vec("LunarLander-v3", 2).simulate(np.zeros((3, 2), int), state=state)


def test_the_landers_attributes_read_as_gymnasiums():
    ours, theirs = widestep.make_vec("LunarLander-v3", 2, **WIND), sync_envs("LunarLander-v3", 2, **WIND)
    for name in (*WIND, "continuous"):
        assert ours.get_attr(name) == theirs.get_attr(name)


def test_parameters_differ_between_envs():
    values = {"gravity": [-10, -4, -10, -10], "enable_wind": [False, False, True, False]}
    values |= {"main_engine_power": [13, 13, 13, 20]}
    together = started("LunarLander-v3", 4, **values)
    actions = random_actions(together, 30)
    observations = play(together, actions)[0]
    for env in range(4):
        alike = started("LunarLander-v3", 4, **{name: each[env] for name, each in values.items()})
        assert (play(alike, actions)[0] == observations).all(axis=(0, 2)).tolist() == [k == env for k in range(4)]


def test_the_keywords_choose_the_other_variants():
    for task, keywords, other in [
        ("LunarLander-v3", {"continuous": True}, "LunarLanderContinuous-v3"),
        ("BipedalWalkerHardcore-v3", {"hardcore": False}, "BipedalWalker-v3"),
    ]:
        envs, expected = started(task, 3, **keywords), started(other, 3)
        actions = random_actions(expected, 40)
        assert_same_bits(play(envs, actions), play(expected, actions))
        assert envs.get_attr(*keywords) == (*keywords.values(),) * 3


def test_too_many_contacts_are_an_error():
    envs = started("BipedalWalker-v3", 2)
    state = envs.get_state()
    state[1, 1::6], state[1, 3::6] = 4.5, 100  # Low and fast, each body's bounds reach over many pieces of the ground.
    envs.set_state(state)
    with pytest.raises(RuntimeError, match="env 1 of BipedalWalker-v3 has more contacts"):
        play(envs, np.zeros((5, 2, 4)))


@every_task
@pytest.mark.parametrize("size", [1e3, 1e9, 1e30])
def test_an_extreme_state_steps_or_raises(task, size):
    envs = started(task, 20)
    try:
        envs.set_state(np.random.default_rng(0).uniform(-size, size, envs.get_state().shape))
        observations = play(envs, random_actions(envs, 5))[0]
    except (FloatingPointError, RuntimeError) as error:
        assert "too extreme" in str(error)  # noqa: PT017
    else:
        assert np.isfinite(observations).all()


def orange_pixels(envs):
    red, green, blue = np.moveaxis(envs.render_batch().astype(int), -1, 0)
    return ((red > green + 60) & (green > blue)).sum(axis=(1, 2))


def test_the_picture_shows_the_flame_of_the_engine_that_fires():
    envs = started("LunarLander-v3", 4)
    play(envs, np.zeros((30, 4), int))
    envs.step(np.arange(4))
    assert (orange_pixels(envs) > 0).tolist() == [False, True, True, True]
