"""Tasks that have a model, against a plain loop over MuJoCo, and wherever a typed task can go."""

import copy
import dataclasses
import os
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from support import FIXTURES, assert_same_bits, play, random_actions, run_python

import widestep

mujoco = pytest.importorskip("mujoco")
pytest.importorskip("numba")

import robots  # noqa: E402
from physics_oracle import edit_model, errors, renew_cached_masses  # noqa: E402
from robots import MODEL, TRUNK, XML, hopper  # noqa: E402

from widestep._user.api.rng import Rng  # noqa: E402
from widestep._user.api.task import robot_of  # noqa: E402

IMPORT_PATHS = os.pathsep.join(str(Path(file).parents[1]) for file in (__file__, widestep.__file__))
DATA, SPEEDS = mujoco.MjData(MODEL), (-0.6, 0.6)
PHYSICS = ["widestep", "mujoco"]
WRITABLE = "qpos", "qvel", "act", "ctrl", "qfrc_applied", "xfrc_applied", "mocap_pos", "mocap_quat"


@pytest.fixture(scope="module", autouse=True)
def _registered(_tidy_registry):
    widestep.register(hopper())


def started(count=20, **keywords):
    envs = widestep.make_vec("Hop-v0", count, **keywords)
    envs.reset(seed=0)
    return envs


class DataWithFields:
    """An MjData that also has the task's own fields, which is what a user would write without widestep."""

    def __init__(self, data):
        self.data = data

    def __getattr__(self, name):
        return getattr(self.data, name)

    __getitem__ = __getattr__


def episode_in_mujoco(model, env, actions):
    """The observations and rewards of one env's first episode, with the first observation as that of a step too."""
    data, rows = mujoco.MjData(model), []
    s, p = DataWithFields(data), SimpleNamespace(strength=1.0, gravity=-model.opt.gravity[2], **hopper().tables)

    def record(reward):
        robots.observe(s, p, out := np.zeros(21))
        rows.append([*out, reward])

    robots.reset(s, p, Rng((0, 0, env, 1), "reset"))
    mujoco.mj_forward(model, data)
    record(0)
    for count, action in enumerate(actions):
        robots.control(s, np.clip(action, -1, 1), p, Rng((0, 0, env, 1), "control", count))
        mujoco.mj_step(model, data, 4)
        mujoco.mj_rnePostConstraint(model, data)
        record(robots.step(s, action, p, Rng((0, 0, env, 1), "step", count))[0])
    return np.array(rows)


@pytest.mark.parametrize("physics", PHYSICS)
def test_episodes_are_those_of_a_plain_loop_over_mujoco(physics):
    parameters = {"gravity": 7.0, "trunk_mass": 4.0, "friction_scale": 0.5, "gain_scale": 2.0, "gear_scale": 0.8}
    parameters |= {"mass_scale": 1.25, "damping_scale": 1.5, "armature_scale": 2.0, "frictionloss_scale": 3.0}
    is_edited = np.arange(24) % 2 == 1
    defaults = widestep.make_vec("Hop-v0", 1).params
    per_env = {name: np.where(is_edited, value, defaults[name]) for name, value in parameters.items()}
    envs = widestep.make_vec("Hop-v0", 24, physics=physics, **per_env)
    first, actions = envs.reset(seed=0)[0], random_actions(envs, 10)
    observations, rewards, terminated, _ = play(envs, actions)
    ours = np.dstack([np.concatenate([first[None], observations]), np.pad(rewards, [(1, 0), (0, 0)])])

    edited = renew_cached_masses(edit_model(copy.copy(MODEL), MODEL, parameters))
    theirs = [episode_in_mujoco(edited if is_edited[env] else MODEL, env, actions[:, env]) for env in range(24)]
    found = errors(ours.swapaxes(0, 1), np.array(theirs))[~terminated.any(axis=0)]
    assert len(found) > 20
    assert np.quantile(found, 0.9) < (1e-4 if physics == "mujoco" else 3e-3)
    assert observations[..., 12].max() > 10, "no foot touched the floor"
    assert np.abs(observations[..., 14:20]).max() > 10, "nothing pushed the trunk"


def test_control_and_step_draw_different_numbers():
    envs = started()
    envs.step(np.zeros((20, 2)))
    state = envs.get_state()
    assert (np.abs(state["control_draw"] - state["step_draw"]) > 1e-6).all()


def test_the_bits_depend_on_no_backend_thread_count_or_neighbour(backend, mode):
    keywords = {"autoreset_mode": mode, "friction_scale": widestep.Uniform(0.5, 1.5)}
    reference = started(150, num_threads=1, backend="baseline", **keywords)
    actions = random_actions(reference, 40)
    expected = play(reference, actions)
    assert expected[2].any()
    assert expected[3].any()
    for count in (150, 3):
        ours = play(started(count, num_threads=2, backend=backend, **keywords), actions[:, :count])
        assert_same_bits(ours, [each[:, :count] for each in expected])


def test_the_state_has_the_writable_fields_and_the_tasks_own():
    state = started(3).get_state()
    assert state.dtype.names == (*WRITABLE, "nearness", "control_draw", "step_draw")
    data = mujoco.MjData(MODEL)
    assert [state[name].shape[1:] for name in WRITABLE] == [getattr(data, name).shape for name in WRITABLE]
    np.testing.assert_array_equal(state["mocap_quat"], np.tile([1, 0, 0, 0], (3, 1, 1)))


@pytest.mark.parametrize("physics", PHYSICS)
def test_set_state_computes_the_other_fields_anew(physics):
    envs, data = started(4, physics=physics), mujoco.MjData(MODEL)
    state = envs.get_state()
    state["qpos"][:, 2], state["xfrc_applied"][:, TRUNK, 0] = 0.24, 5
    observations = envs.set_state(state)
    for name in WRITABLE:
        setattr(data, name, state[name][3])
    mujoco.mj_forward(MODEL, data)
    np.testing.assert_allclose(observations[3, 9:20], [*data.sensordata, *data.cfrc_ext[TRUNK]], rtol=1e-3, atol=1e-3)
    assert data.sensordata[3] > 1

    state["qvel"][2, 0] = np.inf
    with pytest.raises(FloatingPointError, match="gave env 2: one of its numbers is not finite"):
        envs.set_state(state)
    assert np.isfinite(envs.get_state()["qvel"]).all()


@pytest.mark.parametrize("physics", PHYSICS)
def test_snapshots_and_pickles_go_on_with_the_same_bits(physics, tmp_path):
    envs = started(5, physics=physics, mass_scale=widestep.Uniform(0.8, 1.2))
    actions = random_actions(envs, 40)
    play(envs, actions[:7])
    envs.snapshot().save(tmp_path / "snapshot.npz")
    copies = [pickle.loads(pickle.dumps(envs)), widestep.make_vec("Hop-v0", 5, physics=physics)]
    copies[1].restore(widestep.load(tmp_path / "snapshot.npz"))
    expected = play(envs, actions[7:])
    for other in copies:
        assert_same_bits(play(other, actions[7:]), expected)


def test_simulate_subsets_and_repeats_agree_with_stepping():
    envs, others = started(autoreset_mode="Disabled"), started(autoreset_mode="Disabled")
    actions = np.repeat(random_actions(envs, 1), 4, axis=0)
    simulated = envs.simulate(actions, record=["observations"])
    from_state = envs.simulate(actions, state=envs.get_state(), record=["observations"])
    repeated = widestep.wrappers.RepeatAction(started(), 4).step(actions[0])[0]
    expected = play(envs, actions)[0]
    ids = np.array([17, 3, 8])
    subset = [others.step(action[ids], env_ids=ids)[0] for action in actions]
    assert_same_bits([simulated.observations, from_state.observations], [expected, expected])
    assert_same_bits([repeated, np.array(subset)], [expected[-1], expected[:, ids]])


@pytest.mark.parametrize("physics", PHYSICS)
@pytest.mark.parametrize("strength", [5e9, 1e15, 1e30])
def test_an_env_that_diverges_terminates_and_warns_once(physics, strength, capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    envs, calm = started(6, physics=physics, strength=[1, 1, strength, 1, 1, 1]), started(6, physics=physics)
    actions = np.ones((4, 6, 2))
    with pytest.warns(RuntimeWarning, match="diverged") as caught:
        steps = [envs.step(action) for action in actions]
    assert len(caught) == 1
    assert (capfd.readouterr(), list(tmp_path.iterdir())) == (("", ""), []), "MuJoCo has logged the divergence"
    observations, rewards, terminated, _, info = steps[0]
    assert info["diverged"].tolist() == terminated.tolist() == [False, False, True, False, False, False]
    assert np.isfinite(observations).all()
    assert rewards[2] == 0
    assert not steps[1][4]["diverged"].any()
    others = [0, 1, 3, 4, 5]
    assert_same_bits([steps[-1][0][others]], [play(calm, actions)[0][-1, others]])


def test_a_control_of_nan_counts_as_diverged():
    def control(s, action, p, rng):
        s.ctrl[:] = np.sqrt(action)

    widestep.register(hopper("NaN-v0", control=control))
    for physics in PHYSICS:
        envs = widestep.make_vec("NaN-v0", 2, physics=physics)
        envs.reset(seed=0)
        with pytest.warns(RuntimeWarning, match="diverged"):
            assert envs.step([[1, 1], [1, -1]])[4]["diverged"].tolist() == [False, True]
        assert np.isfinite(envs.get_state()["ctrl"]).all()
    message = r"NaN-v0's control, .* gives ctrl\[\d\] = nan, but it must be finite"
    with pytest.warns(RuntimeWarning, match="diverged"), pytest.raises(ValueError, match=message):
        widestep.check_task("NaN-v0")


def test_without_control_the_action_is_ctrl_and_the_state_may_be_empty(tmp_path):
    def reset(s, p, rng):
        pass

    def step(s, action, p, rng):
        return s.actuator_force[1], False

    def observe(s, p, out):
        out[:2] = s.ctrl

    (tmp_path / "hop.xml").write_text(XML)
    functions = {"reset": reset, "control": None, "step": step, "observe": observe}
    widestep.register(hopper("Bare-v0", model=tmp_path / "hop.xml", state={}, info=(), **functions))
    for physics in PHYSICS:
        env = pickle.loads(pickle.dumps(gymnasium.make("widestep:widestep/Bare-v0", physics=physics)))
        env.reset(seed=0)
        observation, reward, *_, info = env.step(np.array([0.25, 3], np.float32))
        assert (observation[:2].tolist(), reward, info) == ([0.25, 1], 1, {"diverged": False})


@pytest.mark.parametrize("algorithm", [widestep.PPO, widestep.SAC, widestep.TD3])
def test_history_has_the_mean_of_each_number_in_info(algorithm, tmp_path):
    settings = {"n_steps": 10} if algorithm is widestep.PPO else {"learning_starts": 20, "hidden": (8,)}
    agent = algorithm(widestep.make_vec("Hop-v0", 4), seed=0, **settings).learn(40)
    assert agent.history["info/time"].tolist() == pytest.approx([0.02 * 5.5])
    assert -0.6 < agent.history["info/nearness"][0] < -0.3
    agent.save(tmp_path / "agent.npz")
    assert widestep.load(tmp_path / "agent.npz").learn(40).history["info/diverged"].tolist() == [0, 0]


def test_infinities_in_info_give_the_history_a_nan_and_no_warning(recwarn):
    def step(s, action, p, rng):
        s.nearness = np.inf * rng.normal()
        return 0.0, False

    widestep.register(hopper("Infinite-v0", step=step))
    off_policy = widestep.SAC("Infinite-v0", num_envs=4, learning_starts=20, hidden=(8,))
    for agent in (widestep.PPO("Infinite-v0", num_envs=4, n_steps=10), off_policy):
        assert np.isnan(agent.learn(40).history["info/nearness"]).all()
    assert not recwarn.list


@pytest.mark.parametrize("edit", [('damping="5"', 'damping="1"'), ('pos="0 0 0.3"', 'pos="0 0 0.9"')])
def test_a_checkpoint_keeps_its_model_when_the_registered_one_changes(edit, run, tmp_path):
    widestep.register(task := hopper("Edited-v0"), replace=True)
    agent = widestep.PPO("Edited-v0", seed=0, num_envs=8, n_steps=8).learn(64)
    agent.save(tmp_path / "agent.npz")
    expected = agent.learn(256).history["info/nearness"]
    play_line = f"play Edited-v0 --policy {tmp_path}/agent.npz --size 16 16"
    played = run(play_line)
    edited = mujoco.MjModel.from_xml_string(XML.replace(*edit))
    widestep.register(dataclasses.replace(task, model=edited), replace=True)
    with pytest.warns(UserWarning, match="stored model of Edited-v0 differs"):
        resumed = widestep.load(tmp_path / "agent.npz").learn(256)
    assert_same_bits([resumed.history["info/nearness"]], [expected])
    with pytest.warns(UserWarning, match="stored model of Edited-v0 differs"):
        assert run(play_line) == played


def test_a_checkpoint_on_mujoco_goes_on_with_all_of_the_registered_model(tmp_path):
    widestep.register(task := hopper("Slower-v0"))
    widestep.PPO(widestep.make_vec("Slower-v0", 2, physics="mujoco"), n_steps=4).learn(8).save(tmp_path / "agent.npz")
    edited = mujoco.MjModel.from_xml_string(XML.replace('timestep="0.005"', 'timestep="0.002"'))
    widestep.register(dataclasses.replace(task, model=edited), replace=True)
    with pytest.warns(UserWarning, match="physics='mujoco' can run only the registered one"):
        envs = widestep.load(tmp_path / "agent.npz").get_env()
    envs.reset(seed=0)
    clock, time = envs.step(np.zeros((2, 2)))[0][0, [13, 20]]
    assert (clock, time) == pytest.approx((0.006, 0.008))


def test_a_stored_robot_runs_where_mujoco_is_missing(tmp_path):
    def reset(s, p, rng):
        s.qvel[: MODEL.nv] = MODEL.opt.timestep

    def step(s, action, p, rng):
        return s.xpos[2, 2], False

    def observe(s, p, out):
        out[:9] = s.qpos

    widestep.register(hopper("Alone-v0", reset=reset, control=None, step=step, observe=observe))
    envs = widestep.make_vec("Alone-v0", 2)
    envs.reset(seed=0)
    (tmp_path / "envs.pickle").write_bytes(pickle.dumps(envs))
    code = """
        import pickle, sys, widestep
        sys.modules["mujoco"] = None
        print(pickle.loads(open(sys.argv[1], "rb").read()).step([[0.5, 0.5]] * 2)[1].tolist())
        try:
            widestep.make_vec("Alone-v0", 1, physics="mujoco")
        except ValueError as error:
            print(error)
    """
    rewards, message = run_python(code, tmp_path / "envs.pickle").splitlines()
    assert rewards == str(envs.step([[0.5, 0.5]] * 2)[1].tolist())
    assert "first import the module that registers the task" in message


@pytest.mark.filterwarnings("ignore:the stored model")  # Another MuJoCo may compile the XML to other last digits.
def test_stored_files_load():
    envs, agent = (
        pickle.loads((FIXTURES / "robot-envs-1.pickle").read_bytes()),
        widestep.load(FIXTURES / "robot-agent-2.npz"),
    )
    fresh = started(3)
    fresh.step(np.zeros((3, 2)))
    np.testing.assert_allclose(envs.step(np.ones((3, 2)))[0], fresh.step(np.ones((3, 2)))[0], atol=1e-3)
    assert agent.learn(32).history["timesteps"].tolist() == [32, 64]


def test_curricula_sweeps_and_stable_baselines(tmp_path):
    from widestep.sb3 import make_vec_env

    (tmp_path / "lessons.yaml").write_text("environment_parameters:\n  trunk_mass: 3.0\n")
    agent = widestep.PPO(
        "Hop-v0", num_envs=4, n_steps=8, curriculum=widestep.Curriculum.from_yaml(tmp_path / "lessons.yaml")
    )
    assert agent.learn(32).get_env().params["trunk_mass"].tolist() == [3] * 4
    study = widestep.sweep("Hop-v0", 64, grid={"gravity": [1, 20]}, seeds=[0], num_envs=4, n_steps=8)
    study.save(tmp_path / "study.npz")
    light, heavy = (curve["info/nearness"] for curve in widestep.load(tmp_path / "study.npz").curves)
    assert (light != heavy).all()
    envs = make_vec_env("Hop-v0", 2, seed=0)
    envs.reset()
    assert envs.step(np.zeros((2, 2), np.float32))[3][0]["time"] == pytest.approx(0.02)


def test_the_engine_draws_the_robot_and_its_mocap_body():
    envs = started(2)
    state = envs.get_state()
    state[1] = state[0]
    state["mocap_pos"][1, 0] = 0.2, 0, 0.3
    envs.set_state(state)
    home, moved = envs.render_batch((96, 96)).astype(int)
    assert 50 < np.count_nonzero((home != moved).any(axis=2)) < 96 * 96 / 4


def run_with_egl(arguments, folder):
    """Run Python, which must succeed and print no error, with MuJoCo's renderer on EGL."""
    environment = os.environ | {"PYTHONPATH": IMPORT_PATHS, "MUJOCO_GL": "egl"}
    probe = "import mujoco; mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>')).close()"
    if subprocess.run([sys.executable, "-c", probe], env=environment, capture_output=True).returncode:
        pytest.skip("MuJoCo cannot render with EGL here")
    done = subprocess.run([sys.executable, *arguments], env=environment, cwd=folder, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")
def test_without_a_display_mujocos_renderer_gives_one_clear_error(tmp_path):
    (tmp_path / "hop.py").write_text("import robots, widestep\nwidestep.register(robots.hopper())\n")
    environment = {name: value for name, value in os.environ.items() if not name.endswith("DISPLAY")}
    environment |= {"PYTHONPATH": IMPORT_PATHS, "MUJOCO_GL": "glfw"}
    command = [sys.executable, "-m", "widestep", "play", "hop:Hop-v0", "--physics", "mujoco"]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert "set MUJOCO_GL=egl" in done.stderr
    assert "Traceback" not in done.stderr


def test_any_thread_can_use_and_free_mujocos_renderer(tmp_path):
    code = """
import concurrent.futures, gc, robots, widestep
widestep.register(robots.hopper())
envs, thread = widestep.make_vec("Hop-v0", 1, physics="mujoco"), concurrent.futures.ThreadPoolExecutor(1)
envs.reset(seed=0)
images = envs.render_batch((32, 32))
assert images.any() and (thread.submit(envs.render_batch, (32, 32)).result() == images).all()
assert (envs.render_batch((32, 32)) == images).all()
del envs
thread.submit(gc.collect).result()
"""
    run_with_egl(["-c", code], tmp_path)


def test_the_command_line_trains_and_plays_on_mujoco(run, tmp_path):
    run(f"train Hop-v0 --steps 256 --set num_envs=8 --set n_steps=8 --out {tmp_path}/hop.npz")
    (tmp_path / "hop.py").write_text("import robots, widestep\nwidestep.register(robots.hopper())\n")
    command = "-m widestep play hop:Hop-v0 --policy hop.npz --physics mujoco --steps 3 --size 64 64 --video hop.gif"
    run_with_egl(command.split(), tmp_path)
    frames = pytest.importorskip("imageio").mimread(tmp_path / "hop.gif")
    assert frames[0][0].max() < 20 < frames[0][-1].max(), "MuJoCo's sky is black, and its floor is not"


@pytest.mark.parametrize("options", ["--physics mujoco", "--set physics=mujoco", "--policy agent.npz"])
def test_play_gives_mujocos_viewer_one_env_however_the_physics_was_chosen(options, run, monkeypatch, tmp_path):
    counts = []
    monkeypatch.setattr("widestep._cli.play.show_in_window", lambda envs, *_: counts.append(envs.num_envs))
    monkeypatch.chdir(tmp_path)
    widestep.PPO(widestep.make_vec("Hop-v0", 2, physics="mujoco"), n_steps=4).learn(8).save("agent.npz")
    run(f"play Hop-v0 --window {options}")
    assert counts == [1]


def test_check_task_passes_and_says_when_a_policy_would_not_carry_over(recwarn):
    widestep.check_task("Hop-v0")
    assert not recwarn.list
    hasty = mujoco.MjModel.from_xml_string(XML.replace('tolerance="1e-12"', 'iterations="1" ls_iterations="2"'))
    with pytest.warns(
        UserWarning, match="may not carry over to MuJoCo.*stops MuJoCo's solver early, with iterations=1"
    ):
        widestep.check_task(hopper(model=hasty))


def test_check_task_warns_of_zeros_that_look_like_mistakes():
    def reset(s, p, rng):
        s.mocap_pos[0] = s.site_xpos[0] + 1

    def observe(s, p, out):
        out.pose[:9], out.pose[9], out.gear[0] = s.qpos, 0, 0

    spaces = gymnasium.spaces
    observed = spaces.Dict(pose=spaces.Box(-np.inf, np.inf, (12,)), gear=spaces.Discrete(2))
    with pytest.warns(UserWarning, match="Hop-v0's") as caught:
        widestep.check_task(hopper(reset=reset, observe=observe, observation_space=observed))
    first, second = (str(each.message) for each in caught)
    assert "reset reads s.site_xpos, which is zero" in first
    assert "never wrote 2 of the 12 entries of observation['pose'], starting at observation['pose'][10]" in second


def test_check_task_names_a_control_that_differs_in_plain_python():
    gain = np.ones(2)

    def control(s, action, p, rng):
        s.ctrl[:] = gain * action

    widestep.register(hopper("Changed-v0", control=control))
    gain[:] = 2
    with pytest.raises(ValueError, match=r"Changed-v0's control, for the state \(qpos=.* gives ctrl\[0\]"):
        widestep.check_task("Changed-v0")


def test_an_exception_on_mujoco_keeps_its_traceback():
    def reset(s, p, rng):
        s.qpos[int(p.strength)] = 0

    widestep.register(hopper("Raises-v0", reset=reset))
    with pytest.raises(IndexError, match="in env 1 of Raises-v0") as caught:
        widestep.make_vec("Raises-v0", 2, physics="mujoco", strength=[0, 9]).reset()
    assert "reset" in [entry.name for entry in caught.traceback]


def test_ctrl_c_is_not_lost_at_the_start_of_a_callback():
    def interrupt(frame, event, argument):
        if event == "call" and frame.f_code.co_filename.endswith("callbacks.py"):
            raise KeyboardInterrupt  # A pending signal is raised at this same point.

    envs = started(1, physics="mujoco")
    sys.setprofile(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            envs.step(np.zeros((1, 2)))
    finally:
        sys.setprofile(None)


def test_bad_outputs_raise_on_either_physics():
    def control(s, action, p, rng):
        pass

    def step(s, action, p, rng):
        return np.nan if p.mistake == 1 else 0.0, p.mistake == 5

    def observe(s, p, out):
        out.height[0] = np.nan if p.mistake == 2 and s.time > 0 else s.qpos[2]
        out.gear[0] = 3 if p.mistake == 3 and s.time > 0 else -1

    def action_mask(s, p, out):
        out[0], out[2] = True, p.mistake < 4 or s.time == 0

    spaces = gymnasium.spaces
    functions = {"control": control, "step": step, "observe": observe, "action_mask": action_mask}
    observed = spaces.Dict(height=spaces.Box(-9, 9, (1,)), gear=spaces.Discrete(4, start=-1))
    arguments = {"observation_space": observed, "action_space": spaces.MultiDiscrete([2, 2]), "params": {"mistake": 0}}
    widestep.register(hopper("Faulty-v0", **functions, **arguments))
    messages = "the reward is NaN", "the observation has a NaN", "is outside observation_space", "allows no choice"
    for physics in PHYSICS:
        envs = widestep.make_vec("Faulty-v0", 2, physics=physics)
        for mistake, message in enumerate(messages, 1):
            envs.set_params(mistake=[0, mistake])
            envs.reset(seed=0)
            with pytest.raises(ValueError, match=message):
                envs.step(np.zeros((2, 2), int))
        envs.set_params(mistake=[0, 5])  # An env that has terminated needs no allowed action.
        envs.reset(seed=0)
        assert envs.step(np.zeros((2, 2), int))[2].tolist() == [False, True]


def test_a_reset_that_has_failed_draws_new_numbers_when_it_is_repeated():
    def reset(s, p, rng):
        if rng.random() < 0.5:
            s.qvel[int(p.strength)] = np.nan

    widestep.register(hopper("Unlucky-v0", reset=reset))
    for physics in PHYSICS:
        for index, error in [(0, FloatingPointError), (99, IndexError)]:
            envs, outcomes = widestep.make_vec("Unlucky-v0", 1, physics=physics, strength=index), ""
            for seed in [0, *[None] * 20]:
                try:
                    envs.reset(seed=seed)
                    outcomes += "+"
                except error:
                    outcomes += "-"
            assert "+-+" in outcomes.replace("--", "-").replace("--", "-")


def test_a_field_is_computed_for_a_helper_in_a_list():
    terms = [(lambda s: s.xipos[TRUNK, 2], 2.0), (lambda s: s.qpos[2], -1.0)]

    def step(s, action, p, rng):
        return sum(weight * term(s) for term, weight in terms), False

    widestep.check_task(hopper(step=step))


def write_an_entry(s, p, rng):
    s.xpos[TRUNK, 2] = 1.0


def write_a_field(s, p, rng):
    s.time = 1.0


def add_in_place(s, p, rng):
    s.sensordata[:] += 1.0


def write_a_mass(s, p, rng):
    MODEL.body_mass[TRUNK] = 2.0


def scale_gravity(s, p, rng):
    MODEL.opt.gravity[:] *= 2.0


def read_a_global_data(s, p, rng):
    s.qpos[:] = DATA.qpos


def write_a_parameter(s, p, rng):
    p.mass_scale = 2.0


def add_to_a_global(s, p, rng):
    pose = MODEL.qpos0
    pose += rng.uniform(-0.1, 0.1, 9)


def misspell(s, p, rng):
    s.qpos[0] = s.xposs[0, 0]


@pytest.mark.parametrize(
    ("reset", "message", "line"),
    [
        (write_an_entry, "s.xpos is read-only: the physics computes it", "s.xpos[TRUNK, 2] = 1.0"),
        (write_a_field, "s.time is read-only here: the physics computes it", "s.time = 1.0"),
        (add_in_place, "s.sensordata is read-only: the physics computes it", "s.sensordata[:] += 1.0"),
        (write_a_mass, "cannot change the model.*Uniform", "MODEL.body_mass[TRUNK] = 2.0"),
        (scale_gravity, "cannot change the model.*Uniform", "MODEL.opt.gravity[:] *= 2.0"),
        (read_a_global_data, "DATA is MuJoCo's data.*s.qpos", "s.qpos[:] = DATA.qpos"),
        (misspell, "s has no field 'xposs'; did you mean 'xpos'", "s.qpos[0] = s.xposs[0, 0]"),
    ],
)
def test_a_mistake_in_a_function_gets_its_line(reset, message, line):
    with pytest.raises(TypeError, match=message) as caught:
        widestep.register(hopper("Mistaken-v0", reset=reset))
    assert str(caught.value).endswith(line)


@pytest.mark.parametrize(
    ("reset", "message"),
    [
        (lambda s, p, rng: MODEL.site("imu").id, "find the index outside the function"),
        (lambda s, p, rng: mujoco.mj_forward(MODEL, s), "delete this call"),
        (lambda s, p, rng: mujoco.mj_resetDataKeyframe(MODEL, s, 0), "= KEY.qpos"),
        (lambda s, p, rng: s.xmat[TRUNK][2, 2], r"reshape\(3, 3\)"),
        (lambda s, p, rng: s.sensordata[MODEL.sensor_adr :], r"adr\[0\]"),
        (lambda s, p, rng: rng.uniform(*SPEEDS, size=2), "cannot both unpack with . and have keywords"),
        (add_to_a_global, "read-only, as a global array is"),
        (write_a_parameter, "p is read-only.*Uniform"),
    ],
)
def test_a_habit_from_mujoco_gets_its_equivalent(reset, message):
    with pytest.raises(TypeError, match=message):
        widestep.register(hopper("Mistaken-v0", reset=reset))


def test_step_may_return_arrays_with_no_axes():
    def step(s, action, p, rng):
        return np.where(s.qpos[2] > 0.2, 1.0, -1.0), np.where(s.qpos[2] < 0.25, True, False)

    widestep.check_task(hopper(step=step))


def model_with(extra):
    return mujoco.MjModel.from_xml_string(XML.replace("</mujoco>", extra + "</mujoco>"))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"state": {"qpos": float}, "info": ()}, ValueError, "state has 'qpos', but with a model s.qpos belongs"),
        ({"state": {"time": float}, "info": ()}, ValueError, "state has 'time'"),
        ({"state": ("x",)}, TypeError, "with a model, state must be a dict"),
        ({"params": {"gravity": 1.0}}, ValueError, "the model has that parameter already"),
        ({"control": None, "action_space": gymnasium.spaces.Box(-1, 1, (3,))}, ValueError, "has 2 actuators"),
        ({"control": None, "action_space": gymnasium.spaces.Discrete(2)}, ValueError, "the action is ctrl"),
        ({"control": robots.reset}, TypeError, r"is called as control\(s, action, p, rng\)"),
        ({"frame_skip": 0}, ValueError, "frame_skip"),
        ({"model": None}, TypeError, "control is for a task that has a model"),
        ({"model": None, "control": None}, TypeError, "frame_skip is for a task that has a model"),
        ({"model": XML}, ValueError, "XML text, not a path"),
        ({"model": model_with('<option noslip_iterations="1"/>')}, NotImplementedError, "noslip"),
        ({"model": model_with("<sensor><e_kinetic/></sensor>")}, NotImplementedError, "the type e_kinetic"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        hopper(**changes)


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_task_keeps_the_model_for_mujoco(copied):
    assert robot_of(copied(hopper())).mujoco_model.nq == MODEL.nq


def test_check_task_says_that_it_cannot_compare_a_stored_task_with_mujoco():
    with pytest.warns(UserWarning, match="Hop-v0 was not compared with MuJoCo"):
        widestep.check_task(pickle.loads(pickle.dumps(hopper())))


def test_bad_keywords():
    with pytest.raises(ValueError, match="no exact mode; for float64 physics, give physics='mujoco'"):
        widestep.make_vec("Hop-v0", 1, exact=True)
    with pytest.raises(TypeError, match=r"for an agent, pass agent\.policy\(\)"):
        widestep.evaluate(started(2), widestep.PPO(started(2)))
    with pytest.raises(TypeError, match=r"call widestep.register\(task\), and pass task.id"):
        widestep.make_vec(hopper(), 1)
    with pytest.raises(ValueError, match=r"there are 3 envs; to draw from a range, give widestep\.Uniform"):
        widestep.make_vec("Hop-v0", 3, mass_scale=(0.8, 1.2))
    with pytest.raises(ValueError, match="physics is 'Mujoco', but must be 'widestep' or 'mujoco'"):
        widestep.make_vec("Hop-v0", 1, physics="Mujoco")
    with pytest.raises(TypeError, match="'physics' cannot change"):
        started(1).set_params(physics="mujoco")
    with pytest.raises(TypeError, match="only a task of your own that has a model"):
        widestep.make_vec("CartPole-v1", 1, physics="mujoco")
    with pytest.raises(ValueError, match="the snapshot's physics is the default, but these envs have 'mujoco'"):
        started(1, physics="mujoco").restore(started(1).snapshot())
