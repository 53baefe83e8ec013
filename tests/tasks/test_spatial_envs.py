"""The 3D tasks' starts, episodes, model files, failures and pictures."""

import copy
import pickle
import shutil
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from physics_oracle import converge
from scipy import stats
from support import SPATIAL_TASKS, assert_same_bits, assert_same_info, play, random_actions, sync_envs

import widestep

QUADRUPED = Path(__file__).parents[2] / "examples" / "quadruped.xml"
every_task = pytest.mark.parametrize("task", SPATIAL_TASKS)
every_runner = pytest.mark.parametrize("task", [task for task in SPATIAL_TASKS if task != "Pusher-v5"])


def without_diverged(info):
    return {
        key: without_diverged(values) if key == "final_info" else values
        for key, values in info.items()
        if "diverged" not in key
    }


@every_task
def test_the_spaces_and_limits_are_gymnasiums(task):
    ours, theirs = gymnasium.make(f"widestep/{task}"), gymnasium.make(task)
    assert ours.action_space == theirs.action_space
    assert ours.observation_space.shape == theirs.observation_space.shape
    assert ours.metadata["render_fps"] == theirs.metadata["render_fps"]
    for name in ("max_episode_steps", "reward_threshold"):
        assert getattr(ours.spec, name) == getattr(theirs.spec, name)


@every_task
def test_short_episodes_in_exact_mode_follow_gymnasiums(task, mode):
    ours = widestep.make_vec(task, 3, exact=True, autoreset_mode=mode, max_episode_steps=6)
    theirs = sync_envs(task, 3, mode, max_episode_steps=6)
    for env in theirs.envs:
        converge(env.unwrapped.model)
    (observations, info), (expected, expected_info) = ours.reset(seed=1), theirs.reset(seed=1)
    np.testing.assert_array_equal(ours.get_state(), theirs.call("state_vector"))
    np.testing.assert_allclose(observations, expected, rtol=1e-6, atol=1e-12)
    assert_same_info(info, expected_info)
    for actions in random_actions(ours, 30):
        (*arrays, info), (*expected, expected_info) = ours.step(actions), theirs.step(actions)
        for array, other in zip(arrays, expected, strict=True):
            np.testing.assert_allclose(array, other, rtol=1e-5, atol=1e-6)
        assert_same_info(without_diverged(info), expected_info)
        ended = expected[2] | expected[3]
        if mode == "Disabled" and ended.any():
            assert_same_info(*(envs.reset(options={"reset_mask": ended.copy()})[1] for envs in (ours, theirs)))


@every_task
def test_float32_starts_have_the_same_distribution(task):
    starts = []
    for exact in (False, True):
        envs = widestep.make_vec(task, 4000, exact=exact)
        envs.reset(seed=0)
        starts.append(envs.get_state())
    for ours, theirs in zip(starts[0].T, starts[1].T, strict=True):
        assert stats.ks_2samp(ours, theirs).pvalue > 1e-4
    drawn = starts[0][:, starts[0].std(axis=0) > 0]
    np.testing.assert_allclose(np.corrcoef(drawn.T), np.eye(drawn.shape[1]), atol=0.07)


@every_runner
def test_float32_loses_nothing_far_along_the_floor(task):
    near, far = (widestep.make_vec(task, 20) for _ in range(2))
    for envs, distance in ((near, 0), (far, 1e5)):
        envs.reset(seed=0)
        state = envs.get_state()
        state[:, :2] += distance
        envs.set_state(state)
    actions = random_actions(near, 8)
    assert_same_bits(play(far, actions), play(near, actions))


@every_task
def test_snapshots_and_copies_keep_what_the_last_step_left(task):
    envs, twin = (widestep.make_vec(task, 5, mass_scale=widestep.Uniform(0.8, 1.2)) for _ in range(2))
    envs.reset(seed=0)
    actions = random_actions(envs, 30)
    observations = play(envs, actions[:14])[0][-1]
    assert_same_bits([twin.restore(envs.snapshot())], [observations])
    copies = [twin, copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))]
    expected = play(envs, actions)
    for other in copies:
        assert_same_bits(play(other, actions), expected)


def test_a_model_file_is_read_anew_and_goes_with_copies(tmp_path, monkeypatch):
    path = Path(shutil.copy(QUADRUPED, tmp_path / "robot.xml"))
    monkeypatch.chdir(tmp_path)
    envs = widestep.make_vec("Ant-v5", 2, xml_file="./robot.xml", main_body="trunk")
    envs.reset(seed=0)
    monkeypatch.chdir("..")
    twin, actions = pickle.loads(pickle.dumps(envs)), random_actions(envs, 5)
    assert_same_bits(play(twin, actions), play(envs, actions))
    with pytest.raises(ValueError, match=r"the snapshot's (main_body|xml_file)"):
        widestep.make_vec("Ant-v5", 2).restore(envs.snapshot())
    path.write_text(path.read_text().replace('mass="5.2"', 'mass="7"'))
    assert widestep.make_vec("Ant-v5", xml_file=path).params["trunk_mass"] == 7


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"xml_file": "ants.xml"}, FileNotFoundError, "xml_file is neither"),
        ({"xml_file": 3}, TypeError, "xml_file must be the path"),
        ({"xml_file": "inverted_pendulum.xml"}, ValueError, "has 2 dofs"),
        ({"main_body": "torsoo"}, ValueError, "did you mean 'torso'"),
        ({"main_body": 14}, ValueError, "main_body is 14, but must be from 0 to 13"),
        ({"contact_force_range": (1, -1)}, ValueError, "contact_force_range"),
        ({"include_cinert_in_observation": False}, TypeError, "no parameter 'include_cinert_in_observation'"),
        ({"width": 64}, TypeError, "does not take 'width'"),
    ],
)
def test_bad_keywords(keywords, error, words):
    with pytest.raises(error, match=words):
        widestep.make_vec("Ant-v5", **keywords)


def test_a_model_that_does_not_suit_the_task_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Pusher needs a model with the bodies tips_arm"):
        widestep.make_vec("Pusher-v5", xml_file="ant.xml")
    (tmp_path / "slow.xml").write_text(QUADRUPED.read_text().replace('kp="35"', 'kp="35" timeconst="0.01"'))
    with pytest.raises(NotImplementedError, match="actuators with an activation"):
        widestep.make_vec("Ant-v5", xml_file=tmp_path / "slow.xml")


def test_the_weight_that_gymnasium_never_uses_warns():
    with pytest.warns(UserWarning, match="uph_cost_weight has no effect"):
        widestep.make_vec("HumanoidStandup-v5", uph_cost_weight=2)


@every_task
@pytest.mark.parametrize("exact", [False, True])
def test_an_env_that_diverges_terminates_alone_with_one_warning(task, exact):
    envs, clean = (widestep.make_vec(task, 20, exact=exact) for _ in range(2))
    envs.reset(seed=0), clean.reset(seed=0)
    wild, actions = np.arange(20) == 5, random_actions(envs, 1)[0]
    state = envs.get_state()
    state[:, -8 if task == "Pusher-v5" else -3 :] = 1e8  # Its last four joints slide, and are stable.
    envs.set_state(state, wild)
    with pytest.warns(RuntimeWarning, match=f"an env of {task} diverged"):
        observations, rewards, terminated, _, info = envs.step(actions)
    assert terminated.tolist() == info["diverged"].tolist() == wild.tolist()
    assert all(np.isfinite(array).all() for array in (observations, rewards, envs.get_state(), *info.values()))
    assert_same_bits([observations[~wild]], [clean.step(actions)[0][~wild]])

    envs.set_state(state, wild)
    with warnings.catch_warnings(action="error"):
        assert envs.step(actions)[4]["diverged"][5]
        envs.step(actions)  # This starts its next episode.
        assert not envs.step(actions)[4]["diverged"].any()


def test_gymnasiums_own_vector_env_reports_divergence_as_bools():
    envs = gymnasium.make_vec("widestep/Ant-v5", 2, vectorization_mode="sync")
    envs.reset(seed=0)
    assert envs.step(envs.action_space.sample())[4]["diverged"].dtype == np.bool_


def test_divergence_warns_from_a_rollout_too():
    envs = widestep.make_vec("Humanoid-v5", 8, gear_scale=100, armature_scale=0, damping_scale=100, mass_scale=0.01)
    with pytest.warns(RuntimeWarning, match="diverged"):
        rollout = widestep.Collector(envs, seed=0).collect(10)
    assert rollout.terminated.any()
    assert np.isfinite(rollout.observations).all()


def test_too_many_contacts_end_an_episode_with_a_warning(tmp_path):
    ball = '<body><freejoint/><geom size="0.1"/></body>'
    motor = '<body><joint name="j"/><geom size="0.1"/></body></worldbody><actuator><motor joint="j"/></actuator>'
    (tmp_path / "heap.xml").write_text(f"<mujoco><worldbody>{ball * 18}{motor}</mujoco>")
    envs = widestep.make_vec("Ant-v5", xml_file=tmp_path / "heap.xml", reset_noise_scale=0.01)
    envs.reset(seed=0)
    with pytest.warns(RuntimeWarning, match="more than 128 contacts"):
        assert envs.step([[0]])[4]["diverged"].all()


@every_runner
def test_the_picture_follows_the_body_over_a_marked_floor_with_its_shadow(task):
    envs = widestep.make_vec(task, 4)
    envs.reset(seed=0)
    state = np.tile(envs.get_state()[0], (4, 1))
    state[:, 0] = [0, 0.1, 0.2, 1000]
    envs.set_state(state)
    frames = envs.render_batch((128, 128)).astype(int)
    bodies, shadows = frames[..., 0] > frames[..., 2] + 30, (np.abs(frames - (148, 171, 163)) < 3).all(axis=-1)
    assert (bodies.sum(axis=(1, 2)) > 150).all()
    assert (bodies != bodies[0]).sum() < 20
    assert (shadows.sum(axis=(1, 2)) > 5).all()
    assert len({frame.tobytes() for frame in frames[:3]}) == 3


def test_a_picture_is_the_same_at_any_height_of_the_floor(tmp_path):
    frames = []
    for height in (0, -2):
        (path := tmp_path / "low.xml").write_text(
            QUADRUPED.read_text()
            .replace('name="floor"', f'name="floor" pos="0 0 {height}"')
            .replace('pos="0 0 0.45"', f'pos="0 0 {height + 0.45}"')
        )
        envs = widestep.make_vec("Ant-v5", xml_file=path, reset_noise_scale=0)
        envs.reset(seed=0)
        frames.append(envs.render_batch((96, 96)).astype(int))
    assert np.abs(frames[0] - frames[1]).max() <= 1


@pytest.mark.parametrize("kind", ["sphere", "capsule", "ellipsoid", "cylinder", "box"])
def test_a_nearer_shape_hides_a_farther_one(kind, tmp_path):
    def colours_in_the_middle(red_y):
        shape = f'type="{kind}" size="0.2 0.2 0.2" contype="0"'
        geoms = (
            f'<geom {shape} pos="{-0.466 * y} {y} {-0.4 * y}" rgba="{rgba}"/>'  # These are in line with the camera.
            for y, rgba in ((red_y, "1 0 0 1"), (-red_y, "0 0 1 1"))
        )
        body = (
            f'<body pos="0 0 0.5"><freejoint/>{"".join(geoms)}<body><joint name="j"/><geom size="0.01"/></body></body>'
        )
        path = tmp_path / "two.xml"
        path.write_text(f'<mujoco><worldbody>{body}</worldbody><actuator><motor joint="j"/></actuator></mujoco>')
        envs = widestep.make_vec("Ant-v5", xml_file=path, reset_noise_scale=0)
        envs.reset(seed=0)
        frame = envs.render_batch((100, 100))[0]
        return ((frame[..., 1] == 0)[..., None] & (frame[..., ::2] > 100)).sum(axis=(0, 1))

    (red, blue), (hidden_red, near_blue) = colours_in_the_middle(-0.5), colours_in_the_middle(0.5)
    assert min(red, near_blue) > 100
    assert blue == hidden_red == 0


def test_a_model_without_tendons_has_empty_arrays_for_them_in_info():
    info = widestep.make_vec("Humanoid-v5", 2, xml_file="ant.xml").reset(seed=0)[1]
    assert info["tendon_length"].shape == info["tendon_velocity"].shape == (2, 0)
