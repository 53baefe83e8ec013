"""The states, stored forms, limits and pictures of LunarLander and BipedalWalker."""

import pickle

import gymnasium
import numpy as np
import pytest
from support import BOX2D_TASKS, FIXTURES, assert_same_bits, play, random_actions

import widestep

every_task = pytest.mark.parametrize("task", BOX2D_TASKS)


def started(task, count, **keywords):
    envs = widestep.make_vec(task, count, **keywords)
    envs.reset(seed=0)
    return envs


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


def test_a_given_state_needs_the_terrain_of_a_reset():
    state = started("LunarLander-v3", 2).get_state()
    with pytest.raises(gymnasium.error.ResetNeeded):
        widestep.make_vec("LunarLander-v3", 2).simulate(np.zeros((3, 2), int), state=state)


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


def test_set_state_moves_the_bodies_over_the_same_terrain():
    envs = started("BipedalWalkerHardcore-v3", 3)
    rays = envs.step(np.zeros((3, 4)))[0][:, 14:]
    state, moved = envs.get_state(), envs.get_state()
    moved[:, 0::6] += 12
    moved[:, 1::6] += 2
    elsewhere = envs.set_state(moved)[:, 14:]
    assert len({row.tobytes() for row in elsewhere}) == 3  # Each env has obstacles of its own.
    assert_same_bits([envs.set_state(state)[:, 14:]], [rays])


@every_task
def test_setting_the_same_state_changes_nothing(task):
    envs, twin = started(task, 20), started(task, 20)
    for actions in random_actions(envs, 130):
        observations, rewards, terminated, _, _ = twin.step(actions)
        assert_same_bits(envs.step(actions)[:3], [observations, rewards, terminated])
        assert_same_bits([envs.set_state(envs.get_state(), ~terminated)], [observations])


@pytest.mark.parametrize("task", ["LunarLander-v3", "BipedalWalker-v3"])
def test_a_state_from_just_before_a_crash_has_not_crashed(task):
    envs = started(task, 12)
    states, ends, actions = [], np.full(12, -1), random_actions(envs, 200)
    for step, action in enumerate(actions):
        states.append(envs.get_state())
        ids = np.flatnonzero(ends < 0)
        ends[ids[envs.step(action[ids], env_ids=ids)[2]]] = step
    crashed = np.flatnonzero(ends >= 0)
    envs.set_state(np.array(states)[ends - 3, np.arange(12)])
    assert len(crashed) > 3
    assert not envs.step(actions[ends - 3, np.arange(12)])[2][crashed].any()


def test_a_nudge_keeps_the_impulses_and_a_larger_move_forgets_them():
    nudged, moved, twin = (started("BipedalWalker-v3", 30) for _ in range(3))
    actions = random_actions(twin, 41)
    for envs in (nudged, moved, twin):
        play(envs, actions[:40])
    state, upward = twin.get_state(), np.arange(30) % 6 == 1
    for envs, distance in ((nudged, 1e-4), (moved, 1.0)):
        envs.set_state(state + distance * upward), envs.set_state(state)
    *results, expected = (envs.step(actions[40])[0] for envs in (nudged, moved, twin))
    warm, cold = (np.quantile(np.abs(result - expected).max(axis=1), 0.8) for result in results)
    assert warm < 1e-6
    assert cold > 1e-4


def test_a_nudge_upward_lifts_the_feet():
    envs = started("BipedalWalker-v3", 30)
    feet, state = play(envs, np.zeros((30, 30, 4)))[0][-1][:, [8, 13]], envs.get_state()
    state[:, 1::6] += 0.09
    assert feet.any()
    assert not envs.set_state(state)[:, [8, 13]].any()


def test_a_list_of_one_seed_gives_a_planner_the_real_terrain():
    real, model = started("BipedalWalkerHardcore-v3", 1), widestep.make_vec("BipedalWalkerHardcore-v3", 5)
    model.reset(seed=[0] * 5)
    state = real.get_state()[0]
    state[0::6] += 15
    state[1::6] += 2
    real.set_state(state)
    planned = model.simulate(np.zeros((40, 5, 4)), state=state)
    assert (planned.final_state == real.simulate(np.zeros((40, 1, 4))).final_state).all()


def test_wind_that_is_switched_on_later_has_a_phase_for_each_env():
    windy, calm = started("LunarLander-v3", 8), started("LunarLander-v3", 8)
    windy.set_params(enable_wind=True)
    drift = np.subtract(*(play(envs, np.zeros((20, 8), int))[0][-1, :, 2] for envs in (windy, calm)))
    assert drift.min() < 0 < drift.max()


def test_a_reward_that_overflows_is_an_error():
    envs = started("LunarLander-v3", 2)
    state = envs.get_state()
    state[1, 4::6] = 1e38
    envs.set_state(state)
    with pytest.raises(FloatingPointError, match="overflowed in env 1"):
        envs.step([0, 0])


def test_an_old_version_of_the_id_points_to_ours():
    with pytest.raises(ValueError, match="did you mean 'LunarLander-v3'"):
        widestep.make_vec("LunarLander-v2")


def colour_at(frame, x, y):
    """Return the pixel of a 400 by 600 frame at a point, in metres from its lower left corner."""
    return frame[399 - int(30 * y), int(30 * x)].tolist()


def test_the_landers_picture_shows_the_pad_and_its_flags():
    (frame,) = started("LunarLander-v3", 1).render_batch((400, 600))
    sky, ground = colour_at(frame, 10, 3.6), colour_at(frame, 10, 3.0)
    assert sky == [250, 250, 250] != ground
    assert colour_at(frame, 8.2, 4.8) == colour_at(frame, 12.2, 4.8) not in (sky, ground)


def test_the_walkers_picture_shows_its_rays_as_long_as_it_observes_them():
    envs = started("BipedalWalkerHardcore-v3", 6)
    state = envs.get_state()
    state[:, 0::6] += np.arange(6)[:, None] * 16
    state[:, 1::6] += 1.5
    result = envs.simulate(np.zeros((1, 6, 4)), state=state, record=("objects", "observations"))
    rays = result.objects[0, :, 286:296]  # They follow 60 edges, 44 obstacles and the flag, in every env.
    metres = (rays[..., 4] - rays[..., 5]) * (400 / 30 / 2)
    np.testing.assert_allclose(metres, result.observations[0, :, 14:] * 160 / 30, atol=1e-3)


def test_a_square_frame_shows_the_whole_walker():
    shapes = started("BipedalWalker-v3", 1).simulate(np.zeros((1, 1, 4)), record="objects").objects[0, 0, 286:]
    assert (np.abs(shapes[:, 1]) + shapes[:, 4] / 2).max() < 1
