"""LunarLander and BipedalWalker against Gymnasium's, by whole episodes."""

import sys

import gymnasium
import numpy as np
import pytest
from support import assert_same_bits, play, random_actions, sync_envs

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

needs_the_same_libm = pytest.mark.skipif(sys.platform != "linux", reason="Box2D's wheel may have its own sine.")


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


def test_the_state_is_each_bodys_in_box2d():
    ours, theirs = widestep.make_vec("BipedalWalker-v3", 1, exact=True), gymnasium.make("BipedalWalker-v3").unwrapped
    ours.reset(seed=3), theirs.reset(seed=3)
    bodies = [theirs.hull, *theirs.legs]
    expected = [[*body.worldCenter, body.angle, *body.linearVelocity, body.angularVelocity] for body in bodies]
    np.testing.assert_allclose(ours.get_state()[0], np.ravel(expected), atol=1e-5)


def test_the_landers_attributes_read_as_gymnasiums():
    ours, theirs = widestep.make_vec("LunarLander-v3", 2, **WIND), sync_envs("LunarLander-v3", 2, **WIND)
    for name in (*WIND, "continuous"):
        assert ours.get_attr(name) == theirs.get_attr(name)


@needs_the_same_libm
def test_later_terrains_of_a_walker_go_on_with_gymnasiums_generator():
    ours, theirs = (
        widestep.make_vec("BipedalWalkerHardcore-v3", 4, exact=True),
        sync_envs("BipedalWalkerHardcore-v3", 4),
    )
    for seed in (0, None, None, None):
        assert_same_bits(ours.reset(seed=seed)[:1], theirs.reset(seed=seed)[:1])  # The first push is the last draw.


@needs_the_same_libm
def test_a_push_through_the_state_is_one_in_box2d():
    ours, theirs = widestep.make_vec("LunarLander-v3", 1, exact=True), gymnasium.make("LunarLander-v3").unwrapped
    act, observation, terminated = heuristic("LunarLander-v3", 0), theirs.reset(seed=1)[0], False
    ours.reset(seed=1)
    while not terminated and not observation[6:].all():
        state = ours.get_state()
        state[0, 5] += 0.001
        ours.set_state(state)
        theirs.lander.angularVelocity = state[0, 5]
        action = act(observation)
        observation, _, terminated, _, _ = theirs.step(action)
        assert_same_bits(ours.step([action])[0], [observation])
    assert observation[6:].all()
