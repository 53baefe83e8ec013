"""The planar tasks' starts, info, keywords and limits."""

import copy
import itertools
import pickle

import gymnasium
import numpy as np
import pytest
from scipy import stats
from support import PLANAR_TASKS, assert_same_bits, assert_same_info, play, random_actions, sync_envs

import widestep

every_task = pytest.mark.parametrize("task", PLANAR_TASKS)


@every_task
def test_exact_mode_starts_where_gymnasium_does(task):
    ours, theirs = widestep.make_vec(task, 3, exact=True), sync_envs(task, 3)
    for seed in [5, *[None] * 150]:  # enough normals to reach the ziggurat's rare branches
        (observations, info), (expected, expected_info) = ours.reset(seed=seed), theirs.reset(seed=seed)
        np.testing.assert_array_equal(ours.get_state(), theirs.call("state_vector"))
        np.testing.assert_allclose(observations, expected, rtol=1e-6, atol=1e-12)
        assert_same_info(info, expected_info)


@every_task
def test_short_episodes_in_exact_mode_follow_gymnasiums(task, mode):
    ours = widestep.make_vec(task, 3, exact=True, autoreset_mode=mode, max_episode_steps=6)
    theirs = sync_envs(task, 3, mode, max_episode_steps=6)
    for envs in (ours, theirs):
        envs.reset(seed=1)
    for actions in random_actions(ours, 30):
        (*arrays, info), (*expected, expected_info) = ours.step(actions), theirs.step(actions)
        for array, other in zip(arrays, expected, strict=True):
            np.testing.assert_allclose(array, other, rtol=1e-5, atol=1e-6)
        assert_same_info(info, expected_info)
        ended = expected[2] | expected[3]
        if mode == "Disabled" and ended.any():
            assert_same_info(*(envs.reset(options={"reset_mask": ended.copy()})[1] for envs in (ours, theirs)))


@every_task
def test_float32_starts_have_the_same_distribution(task):
    starts = []
    for exact in (False, True):
        envs = widestep.make_vec(task, 4000, exact=exact)
        envs.reset(seed=0)
        state = envs.get_state()
        starts.append(np.column_stack([state, np.hypot(state[:, 2], state[:, 3])]))  # Reacher's target is in a disc
    for ours, theirs in zip(starts[0].T, starts[1].T, strict=True):
        assert stats.ks_2samp(ours, theirs).pvalue > 1e-4
    varying = starts[0][:, :-1][:, starts[0][:, :-1].any(axis=0)]
    np.testing.assert_allclose(np.corrcoef(varying.T), np.eye(varying.shape[1]), atol=0.07)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("task", "state"),
    [("InvertedDoublePendulum-v5", [0.9901, 0.1, -0.2, 0.01, 0, 0]), ("Reacher-v5", [1, 2, 0.1, 0.15, 0, 0, 0, 0])],
)
def test_set_state_brings_what_is_observed_besides_the_joints_up_to_date(task, state, exact):
    envs, theirs = widestep.make_vec(task, 70, exact=exact), gymnasium.make(task).unwrapped
    before, chosen = envs.reset(seed=0)[0], np.arange(70) % 3 == 1
    theirs.reset(seed=0)
    theirs.set_state(*np.split(np.array(state, float), 2))
    expected = theirs._get_obs()
    assert 0 < abs(expected[-1]) < 10
    after = envs.set_state(state, mask=chosen)
    np.testing.assert_allclose(after[chosen], np.tile(expected, (chosen.sum(), 1)), rtol=2e-3, atol=1e-6)
    assert_same_bits([after[~chosen]], [before[~chosen]])


@pytest.mark.parametrize("task", ["Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Swimmer-v5"])
def test_float32_loses_nothing_far_along_the_floor(task):
    near, far = (widestep.make_vec(task, 20, autoreset_mode="Disabled", max_episode_steps=-1) for _ in range(2))
    for envs in (near, far):
        envs.reset(seed=0)
    state = far.get_state()
    state[:, 0] += 1e5
    far.set_state(state)
    actions = random_actions(near, 5)
    assert_same_bits(play(far, actions), play(near, actions))


def test_keywords_go_with_copies_and_guard_snapshots():
    keywords = {"frame_skip": 2, "healthy_z_range": [0.5, np.inf], "exclude_current_positions_from_observation": False}
    envs = widestep.make_vec("Hopper-v5", 3, **keywords)
    envs.reset(seed=0)
    twin = widestep.make_vec("Hopper-v5", 3, **keywords)
    twin.restore(envs.snapshot())
    with pytest.raises(ValueError, match="frame_skip"):
        widestep.make_vec("Hopper-v5", 3, **keywords | {"frame_skip": 4}).restore(envs.snapshot())
    copies, actions = [twin, copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))], random_actions(envs, 40)
    expected = play(envs, actions)
    for other in copies:
        assert_same_bits(play(other, actions), expected)


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"xml_file": "hopper.xml"}, TypeError, "does not take 'xml_file'"),
        ({"default_camera_config": {}}, TypeError, "does not take 'default_camera_config'"),
        ({"width": 64}, TypeError, "does not take 'width'.*render_batch"),
        ({"frame_skip": 0}, ValueError, "frame_skip is 0, but must be from 1 to 1000"),
        ({"frame_skip": 2.5}, TypeError, "frame_skip must be an integer"),
        ({"frameskip": 2}, TypeError, "did you mean 'frame_skip'"),
        ({"healthy_z_range": (1, 0)}, ValueError, "healthy_z_range"),
        ({"healthy_z_range": (np.nan, 1)}, ValueError, "healthy_z_range"),
        ({"healthy_z_range": 1}, ValueError, "healthy_z_range"),
        ({"healthy_z_range": "ab"}, TypeError, "healthy_z_range"),
        ({"exclude_current_positions_from_observation": "no"}, TypeError, "must be True or False"),
        ({"torso_mass": 0}, ValueError, "torso_mass is 0"),
    ],
)
def test_bad_keywords(keywords, error, words):
    with pytest.raises(error, match=words):
        widestep.make_vec("Hopper-v5", **keywords)


def test_a_keyword_cannot_change_later():
    with pytest.raises(TypeError, match="'frame_skip' cannot change"):
        widestep.make_vec("Hopper-v5").set_params(frame_skip=2)


# Found among a million steps of tumbling. Without the solver's safeguard, they are wrong by 2 to 10%.
CYCLING = [
    (
        [0.6943321, 0.2062056, 0.41647273, -1.1888244, -0.4847343, -0.42318985, -1.2932317, -1.6109939, -1.3420306],
        [4.1702976, -1.023587, 19.746626, 22.898924, 5.9712076, -63.98985, 16.490349, 3.3409514, 2.8822494],
        [1, 1, -1, 1, -1, -1],
    ),
    (
        [-0.53257, 0.04088717, 1.5550065, -1.40504, -2.12491, 0.8885045, -0.4987839, -2.2290912, 0.4506915],
        [0.054045327, -0.055755243, 1.4888476, 13.330168, -4.6659675, 22.165375, 15.061886, 8.358336, -56.979614],
        [1, 1, -1, -1, 1, 1],
    ),
    (
        [-0.71869826, 0.038492378, 1.621462, -2.7571974, -0.6124664, 0.8769039, -2.4783726, 0.095006146, -0.852573],
        [-0.072593324, 0.43675387, -0.5361906, 2.5077176, -5.6868725, -1.3330245, -0.63780105, -2.0428514, -40.18437],
        [1, -1, -1, -1, -1, -1],
    ),
]


@pytest.mark.parametrize(("qpos", "qvel", "action"), CYCLING)
def test_the_solver_converges_where_newtons_method_cycles(qpos, qvel, action, backend):
    ours, theirs = widestep.make_vec("Walker2d-v5", backend=backend), gymnasium.make("Walker2d-v5").unwrapped
    ours.reset(), theirs.reset()
    ours.set_state(qpos + qvel), theirs.set_state(np.array(qpos), np.array(qvel))
    ours.step([action]), theirs.step(action)
    np.testing.assert_allclose(ours.get_state()[0], theirs.state_vector(), rtol=2e-5, atol=2e-5)


@every_task
def test_the_picture_shows_the_body_wherever_it_has_gone(task):
    envs = widestep.make_vec(task, 4)
    envs.reset(seed=0)
    state = np.tile(envs.get_state()[0], (4, 1))
    roams = "x_position" in envs.reset()[1]
    state[:, 0] = np.array([0, 0.25, 0.5, 1000 if roams else 0.75])
    envs.set_state(state)
    frames = envs.render_batch((96, 96))
    bodies = (frames == (0x26, 0x34, 0x45)).all(axis=-1)
    assert bodies.any(axis=(1, 2)).all()
    assert len({frame.tobytes() for frame in frames[:3]}) == 3  # if the camera follows, by the marks
    assert (bodies == bodies[0]).all() == roams


def test_no_array_of_info_shares_memory_with_another_or_with_the_reset_mask():
    envs = widestep.make_vec("HalfCheetah-v5", 3, autoreset_mode="SameStep", max_episode_steps=1)
    envs.reset(seed=0)
    mask = np.array([True, False, True])
    after_reset = envs.reset(options={"reset_mask": mask})[1]
    after_step = envs.step(np.zeros((3, 6)))[4]
    final = after_step.pop("final_info")
    assert after_reset.keys() == {"x_position", "_x_position"}
    assert "reward_ctrl" in final
    arrays = [mask, *after_reset.values(), *after_step.values(), *final.values()]
    assert not any(np.shares_memory(*pair) for pair in itertools.combinations(arrays, 2))
