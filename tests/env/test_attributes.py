"""Tests that an assignment to an env takes effect or is refused, and that Gymnasium's attributes can be read."""

import pickle

import gymnasium
import numpy as np
import pytest
from support import CLASSIC_TASKS, MUJOCO_TASKS, SPATIAL_TASKS

import widestep

TASKS = [*CLASSIC_TASKS, *MUJOCO_TASKS]
# These are plain members of every env object, in Gymnasium too, or belong to its pickling.
MEMBERS = {"spec", "metadata", "action_space", "observation_space", "render_mode", "_np_random", "_np_random_seed"}
MEMBERS |= {"_ezpickle_args", "_ezpickle_kwargs", "step", "reset", "render", "close", "get_keys_to_action"}
UNREADABLE = {"fullpath", "mujoco_renderer", "reset_model", "_get_rew", "_get_reset_info", "_dsdt", "_terminal"}
UNREADABLE |= {"_height", "contact_cost", "contact_forces", "cylinder_pos", "goal_pos"}


def make(task, **keywords):
    return gymnasium.make(f"widestep:widestep/{task}", **keywords)


def both(task, **keywords):
    if task in MUJOCO_TASKS:
        pytest.importorskip("mujoco")
    pair = make(task, exact=True, **keywords).unwrapped, gymnasium.make(task, **keywords).unwrapped
    if task in MUJOCO_TASKS:
        pair[1].model.opt.solver = 2  # This is Newton's. The humanoids' own solver stops short of convergence.
    for env in pair:
        env.reset(seed=3)
    if task == "Pusher-v5":  # Gymnasium's reset writes the object's place into its init_qpos.
        pair[1].init_qpos = pair[1].model.qpos0.copy()
    return pair


def names_of(env):
    return sorted(name for name in {*vars(env), *vars(type(env))} - MEMBERS if not name.startswith("__"))


def assert_same_step(ours, theirs):
    action = theirs.action_space.high * np.float32(0.5)
    for own, expected in zip(ours.step(action)[:3], theirs.step(action)[:3], strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_gymnasiums_attributes_have_its_values(task):
    ours, theirs = both(task)
    if task in MUJOCO_TASKS:
        theirs.data.ctrl = theirs.action_space.high  # Humanoid's `control_cost` reads this, and not its argument.
    for name in set(names_of(theirs)) - UNREADABLE:
        own, expected = getattr(ours, name), getattr(theirs, name)
        if callable(expected):
            arguments = [theirs.action_space.high] if name == "control_cost" else []
            np.testing.assert_allclose(own(*arguments), expected(*arguments), atol=1e-6, err_msg=name)
        elif name not in ("model", "data"):
            assert own == pytest.approx(expected), name


@pytest.mark.parametrize("task", TASKS)
def test_no_way_of_assigning_keeps_a_value_that_the_task_never_sees(task):
    env, envs = make(task), widestep.make_vec(task, 2)
    env.reset(seed=0), envs.reset(seed=0)
    ours = ["num_envs", "max_episode_steps", "exact", "backend", "num_threads", "autoreset_mode", "copy"]
    ours += ["episode_stats", "render_mode", "np_random", "np_random_seed", *envs.params]
    for name in [*names_of(both(task)[1]), *ours]:
        for assign in (env.unwrapped.__setattr__, env.set_wrapper_attr, envs.__setattr__, envs.set_attr):
            if assign == env.set_wrapper_attr and name in ("render_mode", "np_random_seed"):
                continue  # Gymnasium's wrappers refuse these themselves.
            with pytest.raises((AttributeError, TypeError, ValueError), match=name.lstrip("_")):
                assign(name, "nonsense")


@pytest.mark.parametrize("task", MUJOCO_TASKS)
def test_gymnasiums_private_weights_have_its_effect(task):
    ours, theirs = both(task)
    envs = widestep.make_vec(task, 2)
    names = [name for name in vars(theirs) if name[0] == "_" and name[1:] in envs.params]
    assert names
    for name in names:
        value = False if name == "_terminate_when_unhealthy" else 0.125
        setattr(ours, name, value), setattr(theirs, name, value), envs.set_attr(name, value)
        assert envs.params[name[1:]].tolist() == [value] * 2
    np.testing.assert_allclose(ours.reset(seed=1)[0], theirs.reset(seed=1)[0], atol=1e-6)
    assert_same_step(ours, theirs)


def test_refusals_say_what_to_do():
    env, envs = make("Hopper-v5").unwrapped, widestep.make_vec("Hopper-v5", 3)
    for target, name, value, words in [
        (env, "_healthy_z_range", (0.1, 2.0), "keyword to make_vec or gymnasium.make"),
        (env, "frame_skip", 1, "keyword to make_vec or gymnasium.make"),
        (env, "init_qpos", np.zeros(6), "set_state"),
        (env.model, "nq", 3, "parameters"),
        (env.data, "ctrl", np.zeros(3), "only qpos and qvel"),
        (envs, "_ctrl_cost_weight", 5, r"set_params\(ctrl_cost_weight="),
        (envs, "max_episode_steps", 5, "make_vec"),
    ]:
        with pytest.raises((AttributeError, ValueError), match=words):
            setattr(target, name, value)
    with pytest.raises(AttributeError, match="parameters such as gravity"):
        env.model.opt.gravity[2] = -1
    with pytest.raises(ValueError, match="read-only"):
        env.init_qpos[1] = 2


def test_own_attributes_and_unchanged_values_are_allowed():
    env, envs = make("CartPole-v1").unwrapped, widestep.make_vec("CartPole-v1", 2)
    for target in (env, envs):
        for name in ("model", "data", "lengths", "_gravity", "x"):
            setattr(target, name, [name])
            assert getattr(pickle.loads(pickle.dumps(target)), name) == [name]
    env.steps_beyond_terminated, env.screen_width, env.num_envs, envs.num_envs = None, 600, 1, 2
    assert (env.num_envs, envs.get_attr("max_episode_steps")) == (1, (500, 500))


def test_an_assigned_render_mode_is_used():
    env, envs = make("CartPole-v1").unwrapped, widestep.make_vec("CartPole-v1", 1)
    for target in (env, envs):
        target.reset(seed=0)
        target.render_mode = "rgb_array"
    np.testing.assert_array_equal(env.render(), envs.render()[0])
    assert env.render().shape == (400, 600, 3)


def test_an_assigned_generator_decides_the_episodes():
    def first_observation(env, seed):
        env.np_random = np.random.default_rng(seed)
        return env.reset()[0].tolist()

    assert first_observation(make("CartPole-v1", exact=True), 7) == first_observation(gymnasium.make("CartPole-v1"), 7)
    for new in (lambda: make("CartPole-v1"), lambda: widestep.make_vec("CartPole-v1", 3)):
        assert first_observation(new(), 7) == first_observation(new(), 7) != first_observation(new(), 8)


@pytest.mark.parametrize("task", MUJOCO_TASKS)
def test_the_joints_are_read_and_written_as_in_mujoco(task):
    ours, theirs = both(task)
    held = ours.data.qvel
    for env in (ours, theirs):
        env.set_state(env.init_qpos + 0.01, np.full(env.model.nv, 0.02))
    np.testing.assert_array_equal(ours.state_vector(), theirs.state_vector())
    for env in (ours, theirs):
        env.data.qpos[2 if task in SPATIAL_TASKS else 0] += 0.05
        env.data.qvel = env.data.qvel * 2
    assert_same_step(ours, theirs)
    np.testing.assert_allclose(held, theirs.data.qvel, atol=1e-6)
    with pytest.raises(ValueError, match="qvel has shape"):
        ours.set_state(ours.init_qpos, [0.0])
    ours.data.qpos[:] = np.nan
    with pytest.warns(match="diverged") if task in SPATIAL_TASKS else pytest.raises(FloatingPointError):
        ours.step(ours.action_space.high)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("task", ["Hopper-v5", "Walker2d-v5"])
def test_health_follows_the_state(task):
    ours, theirs = both(task, healthy_reward=3.0)
    for joint, value in [(1, 0.5), (1, 2.5), (2, 0.5), (2, -1.5), (-1, 200.0), (0, 200.0)]:
        state = np.concatenate([theirs.init_qpos, theirs.init_qvel])
        state[joint] = value
        for env in (ours, theirs):
            env.set_state(*np.split(state, 2))
        assert (ours.is_healthy, ours.healthy_reward) == (theirs.is_healthy, theirs.healthy_reward)
        assert ours._healthy_reward == 3
        ours.step(ours.action_space.high)


def test_a_mujoco_env_has_a_state_before_its_first_reset():
    env = make("Hopper-v5").unwrapped
    assert env.state_vector().tolist() == [0, 1.25, *[0] * 10]
    env.set_state(env.init_qpos + 0.125, env.init_qvel)
    assert env.step(np.zeros(3))[4]["x_position"] == pytest.approx(0.125, abs=0.01)


def test_a_batch_has_the_mujoco_attributes_of_each_env():
    envs = widestep.make_vec("Hopper-v5", 2, ctrl_cost_weight=[1, 2])
    envs.reset(seed=0)
    envs.get_attr("data")[1].qpos[1] = 0.1
    np.testing.assert_array_equal(envs.call("state_vector"), envs.get_state())
    assert (envs.get_attr("is_healthy"), envs.call("control_cost", [1, 1, 1])) == ((True, False), (3, 6))


@pytest.mark.parametrize(
    "make_vec", [widestep.make_vec, lambda id, *n, **k: gymnasium.make_vec(f"widestep/{id}", *n, **k)]
)
def test_an_envs_spec_makes_that_env(make_vec):
    keywords = {"exact": True, "frame_skip": 2, "healthy_z_range": (0.5, 3.0), "max_episode_steps": 7}
    envs = make_vec("Hopper-v5", 2, gravity=[3.0, 4.0], params={"torso_mass": np.array([2.0, 5.0])}, **keywords)
    observations = envs.reset(seed=0)[0], envs.step(np.ones((2, 3)))[0]
    for index, spec in enumerate(pickle.loads(pickle.dumps(envs)).get_attr("spec")):
        env = gymnasium.make(spec)
        np.testing.assert_array_equal(env.reset(seed=index)[0], observations[0][index])
        np.testing.assert_array_equal(env.step(np.ones(3))[0], observations[1][index])
        assert (env.spec.max_episode_steps, env.unwrapped.healthy_z_range) == (7, (0.5, 3.0))
    sampled = make_vec("CartPole-v1", 2, length=widestep.Uniform(0.6, 0.7))
    assert 0.6 <= gymnasium.make(sampled.get_attr("spec")[0]).unwrapped.length <= 0.7
