"""What SAC, TD3 and DQN collect, learn, save and refuse."""

import pickle
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support import FIXTURES
from user_tasks import registered

import widestep

SMALL = {"hidden": (16,), "batch_size": 32, "learning_starts": 100, "buffer_size": 700}
TASKS = {widestep.SAC: "Pendulum-v1", widestep.TD3: "InvertedPendulum-v5", widestep.DQN: "CartPole-v1"}
every_algorithm = pytest.mark.parametrize("algorithm", TASKS)


def contents(agent):
    """All that an agent would save, apart from the times."""
    header, arrays = agent.__reduce__()[1][2:]
    return header["model"], {name: array for name, array in arrays.items() if name != "history.time"}


def buffer_of(agent):
    return contents(agent)[1]["model.replay.records"]


@pytest.mark.parametrize(
    ("algorithm", "task", "steps", "score"),
    [
        (widestep.SAC, "Pendulum-v1", 16_000, -200),
        (widestep.TD3, "Pendulum-v1", 24_000, -200),
        (widestep.DQN, "Acrobot-v1", 100_000, -120),
    ],
)
def test_it_reaches_a_target_with_its_defaults(algorithm, task, steps, score):
    agent = algorithm(task, seed=0).learn(2 * steps, target=score)
    assert agent.num_timesteps < 2 * steps
    assert widestep.evaluate(widestep.make_vec(task, 200), agent.policy(), seed=0).mean() > score - 15


@every_algorithm
def test_a_saved_agent_goes_on_bit_for_bit_with_its_buffer(algorithm, mode, tmp_path):
    def new():
        envs = widestep.make_vec(TASKS[algorithm], 3, autoreset_mode=mode, max_episode_steps=20)
        return algorithm(widestep.wrappers.NormalizeReward(envs), seed=0, anneal=True, **SMALL)

    agent = new().learn(2000, lambda agent: agent.num_timesteps < 900)  # The buffer has wrapped around by then.
    agent.save(tmp_path / "agent.npz")
    expected = contents(new().learn(2000))
    for other in (widestep.load(tmp_path / "agent.npz"), pickle.loads(pickle.dumps(agent))):
        assert type(other) is algorithm
        np.testing.assert_equal(contents(other.learn(2000 - other.num_timesteps)), expected)


@every_algorithm
def test_a_stored_agent_still_loads_and_learns(algorithm):
    agent = widestep.load(FIXTURES / f"agent-{algorithm.__name__.lower()}-2.npz")
    before = buffer_of(agent).copy()
    assert (agent.num_timesteps, len(before)) == (128, 128)
    np.testing.assert_array_equal(buffer_of(agent.learn(64))[:128], before)
    assert np.isfinite([column[-1] for name, column in agent.history.items() if "loss" in name]).all()


@every_algorithm
def test_threads_and_evaluations_change_no_bit(algorithm):
    settings = SMALL | {"hidden": (64, 64), "batch_size": 400, "gradient_steps": 4}
    one = algorithm(TASKS[algorithm], seed=0, num_threads=1, **settings).learn(512)
    other = algorithm(TASKS[algorithm], seed=0, num_threads=2, evaluate_every=256, **settings).learn(512)
    np.testing.assert_equal(one.policy().layers, other.policy().layers)
    assert other.evaluations["timesteps"].tolist() == [256, 512]


@every_algorithm
def test_the_buffer_holds_real_transitions_and_only_terminations_end_a_return(algorithm, mode):
    task = TASKS[algorithm]
    envs = widestep.make_vec(task, 4, autoreset_mode=mode, max_episode_steps=9)
    agent = algorithm(envs, seed=0, **SMALL).learn(600)
    size = envs.single_observation_space.shape[0]
    observations, actions, next_observations, rewards, goes_on = np.split(buffer_of(agent), [size, size + 1, -2, -1], 1)
    fillers = agent.history["episodes"][-1] * (mode == "NextStep")
    assert 600 - fillers <= len(rewards) <= 600 - fillers + 4 * (mode == "NextStep")

    replay = widestep.make_vec(task, len(rewards))
    replay.reset()
    angles = np.arctan2(observations[:, 1], observations[:, 0])
    replay.set_state(np.column_stack([angles, observations[:, 2]]) if task == "Pendulum-v1" else observations)
    expected = replay.step(actions)
    np.testing.assert_allclose(next_observations, expected[0], atol=1e-5)
    np.testing.assert_allclose(rewards[:, 0], expected[1], atol=1e-4)
    np.testing.assert_array_equal(goes_on[:, 0], ~expected[2])


class OneState(gymnasium.Env):
    """It pays 1 on every step, and is cut short or terminates after each."""

    observation_space = spaces.Dict(place=spaces.Discrete(2, start=3), speed=spaces.Box(0, 1))

    def __init__(self, action_space, terminates):
        self.action_space, self.terminates = action_space, terminates

    def reset(self, *, seed=None, options=None):
        return {"place": 3, "speed": np.ones(1, np.float32)}, {}

    def step(self, action):
        assert action in self.action_space
        return self.reset()[0], 1.0, self.terminates, not self.terminates, {}


@every_algorithm
@pytest.mark.parametrize(("terminates", "value"), [(True, 1), (False, 2)])
def test_values_bootstrap_through_a_truncation_on_gymnasiums_envs(algorithm, terminates, value):
    space = spaces.Discrete(2, start=-1) if algorithm is widestep.DQN else spaces.Box(20, 100, (2, 1))
    envs = gymnasium.vector.SyncVectorEnv([lambda: OneState(space, terminates)] * 8)
    own = {widestep.SAC: {"ent_coef": 0}, widestep.DQN: {"target_update_interval": 8}}.get(algorithm, {})
    settings = SMALL | {"gamma": 0.5, "tau": 0.5, "learning_rate": 0.01, "gradient_steps": 10, "anneal": True}
    agent = algorithm(envs, seed=0, **settings, **own).learn(640)
    observations = envs.reset()[0]
    np.testing.assert_allclose(agent.value(observations), value, atol=0.05)
    assert agent.policy()(observations) in envs.action_space


def masked_task():
    """The state alternates. Action 2 is allowed only in state 1, and pays most. Any other pays its index."""

    def reset(s, p, rng):
        s.n = rng.integers(2)

    def step(s, action, p, rng):
        reward = 10.0 if action == 2 else action - 5.0
        s.n = 1 - s.n
        return reward, False

    def observe(s, p, out):
        out[0] = s.n

    def action_mask(s, p, out):
        out[:] = True
        out[2] = s.n == 1

    return widestep.Task(
        "Alternating-v0",
        state={"n": int},
        reset=reset,
        step=step,
        observe=observe,
        action_mask=action_mask,
        observation_space=spaces.Box(0, 1, (1,)),
        action_space=spaces.Discrete(3),
        max_episode_steps=1,
    )


@pytest.fixture(scope="module")
def alternating():
    with registered(masked_task()) as task_id:
        yield task_id


@pytest.mark.parametrize("in_kernel", [True, False])
def test_dqn_neither_takes_a_forbidden_action_nor_counts_on_one(alternating, mode, in_kernel):
    if in_kernel:
        envs = widestep.make_vec(alternating, 8, autoreset_mode=mode)
    else:
        envs = gymnasium.vector.SyncVectorEnv(
            [lambda: gymnasium.make(f"widestep/{alternating}")] * 8, autoreset_mode=mode
        )
    settings = {"gamma": 0.5, "learning_rate": 0.03, "anneal": True, "gradient_steps": 20, "target_update_interval": 8}
    agent = widestep.DQN(envs, seed=0, exploration_final_eps=0.5, **SMALL | settings).learn(800)
    states, actions, next_states, *_ = buffer_of(agent).T
    assert set(zip(states, actions, strict=True)) == {(0, 0), (0, 1), (1, 0), (1, 1), (1, 2)}
    np.testing.assert_array_equal(contents(agent)[1]["model.replay.forbidden"][:, 2], next_states == 0)
    # The values solve V0 = -4 + V1 / 2 and V1 = 10 + V0 / 2. The agent's last layer has the forbidden action's too.
    policy = agent.policy()
    assert policy([[0], [1]], action_mask=[[1, 1, 0], [1, 1, 1]]).tolist() == [1, 2]
    assert agent.value([[1]]) == pytest.approx(32 / 3, abs=0.1)


def test_dqn_takes_the_next_masks_of_a_rollout_from_its_next_steps(alternating):
    envs = widestep.make_vec(alternating, 4, autoreset_mode="SameStep", max_episode_steps=3)
    agent = widestep.DQN(alternating, seed=0, **SMALL)
    agent.update(widestep.Collector(envs, seed=0).collect(8))
    assert len(buffer_of(agent)) == 4 * 5  # The masks after two truncations and after the last step are unknown.
    np.testing.assert_array_equal(contents(agent)[1]["model.replay.forbidden"][:, 2], buffer_of(agent)[:, 2] == 0)


def test_actions_are_uniform_at_first_and_then_the_live_policys_with_its_noise():
    settings = {"num_envs": 100, "learning_starts": 2000, "gradient_steps": 0, "normalize": False, "action_noise": 0.1}
    agent = widestep.TD3("Pendulum-v1", seed=0, **settings).learn(4000)
    observations, actions = np.split(buffer_of(agent)[:, :4], [3], axis=1)
    assert np.histogram(actions[:2000], 4, (-2, 2))[0] == pytest.approx([500] * 4, abs=70)
    noise = actions[2000:] - agent.policy()(observations[2000:])
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.2), abs=0.015)

    agent.gradient_steps, agent.action_noise = 20, 0
    policy = agent.learn(100).policy()
    observations, actions = np.split(buffer_of(agent.learn(100))[-100:, :4], [3], axis=1)
    np.testing.assert_allclose(actions, policy(observations), atol=1e-6)


def test_dqn_explores_less_and_less_and_moves_its_target_on_schedule():
    settings = {
        "num_envs": 256,
        "exploration_fraction": 0.5,
        "exploration_final_eps": 0.2,
        "target_update_interval": 800,
    }
    synced = []

    def note(agent):
        arrays = contents(agent)[1]
        synced.append(arrays["model.networks.weights.target_critic.0.bias"].tobytes())

    agent = widestep.DQN("CartPole-v1", seed=0, gradient_steps=1, **SMALL, **settings).learn(8 * 256, note)
    np.testing.assert_allclose(agent.history["exploration_rate"], [1, 0.8, 0.6, 0.4, 0.2, 0.2, 0.2, 0.2])
    assert [synced.index(each) for each in synced] == [0, 0, 2, 2, 2, 5, 5, 5]


@every_algorithm
def test_assigned_settings_take_effect(algorithm):
    agent = algorithm(TASKS[algorithm], seed=0, **SMALL).learn(256)
    before = agent.policy().layers
    agent.learning_rate, agent.batch_size = 0, 300
    np.testing.assert_equal(agent.learn(256).policy().layers, before)
    assert agent.history["learning_rate"][-1] == agent.settings["learning_rate"] == 0
    with pytest.raises(AttributeError, match="buffer_size cannot be changed"):
        agent.buffer_size = 5
    with pytest.warns(UserWarning, match="use learning_rate"):
        agent.lr = 0.1
    assert algorithm(TASKS[algorithm], **agent.settings).settings == agent.settings


def test_another_number_of_envs_keeps_the_steps_for_each_update():
    def ratio(**settings):
        chosen = widestep.SAC("Pendulum-v1", **settings).settings
        return chosen["num_envs"] * chosen["train_freq"] / chosen["gradient_steps"]

    assert ratio(num_envs=1) == ratio(num_envs=256) == ratio(train_freq=10) == ratio()


def test_a_curriculum_advances_and_wider_actions_are_followed(tmp_path):
    (tmp_path / "lessons.yaml").write_text("""
environment_parameters:
  max_torque:
    curriculum: [{value: 1.0, completion_criteria: {measure: progress, threshold: 0.4}}, {value: 5.0}]
""")
    curriculum = widestep.Curriculum.from_yaml(tmp_path / "lessons.yaml")
    agent = widestep.SAC("Pendulum-v1", seed=0, curriculum=curriculum, **SMALL).learn(1280)
    assert agent.curriculum.lessons == {"max_torque": 1}
    assert np.abs(buffer_of(agent)[:, 3]).max() > 4


def test_another_threads_learning_does_not_change_a_file_that_is_being_saved(tmp_path, monkeypatch):
    agent = widestep.SAC("Pendulum-v1", seed=0, gradient_steps=0, **SMALL).learn(1024)
    before, learner = buffer_of(agent).copy(), threading.Thread(target=agent.learn, args=(256,))
    write_array = np.lib.format.write_array

    def write_while_learning(*arguments, **keywords):
        if learner.ident is None:
            learner.start()
            learner.join(0.2)
        write_array(*arguments, **keywords)

    monkeypatch.setattr(np.lib.format, "write_array", write_while_learning)
    agent.save(tmp_path / "agent.npz")
    learner.join()
    np.testing.assert_array_equal(buffer_of(widestep.load(tmp_path / "agent.npz")), before)


@every_algorithm
def test_a_callback_may_call_learn(algorithm):
    agent = algorithm(TASKS[algorithm], seed=0, anneal=True, **SMALL)
    agent.learn(512, lambda agent: agent.learn(64) if agent.num_timesteps == 256 else None)
    assert pickle.loads(pickle.dumps(agent)).num_timesteps == 512
    assert agent.history["learning_rate"].min() == 0


def test_assigning_a_new_first_ent_coef_restarts_the_learned_one():
    agent = widestep.SAC("Pendulum-v1", seed=0, learning_rate=1e-4, **SMALL).learn(256)
    for assigned, expected in (("auto_0.5", 0.5), (0.2, 0.2), ("auto", 0.5)):
        agent.ent_coef = assigned
        assert agent.learn(256).history["ent_coef"][-1] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("algorithm", "name"),
    [
        (widestep.SAC, "max_grad_norm"),
        (widestep.SAC, "policy_delay"),
        (widestep.TD3, "max_grad_norm"),
        (widestep.TD3, "target_update_interval"),
    ],
)
def test_assigning_a_setting_of_a_similar_algorithm_warns(algorithm, name):
    with pytest.warns(UserWarning, match=f"assigning {name} does not affect training"):
        setattr(algorithm("Pendulum-v1", **SMALL), name, 2)


def test_a_copy_goes_on_alike_after_ctrl_c_during_a_change_of_statistics(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    agent = widestep.SAC("Pendulum-v1", seed=0, **SMALL).learn(256)
    with monkeypatch.context() as patch:
        patch.setattr(agent._model, "_use_statistics", interrupt)
        with pytest.raises(KeyboardInterrupt):
            agent.learn(256)
    twin = pickle.loads(pickle.dumps(agent))
    np.testing.assert_equal(contents(agent.learn(256)), contents(twin.learn(256)))


@pytest.mark.parametrize("algorithm", [widestep.PPO, widestep.DQN])
def test_a_copy_goes_on_alike_after_ctrl_c_just_before_the_envs_step(algorithm, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    agent = algorithm("CartPole-v1", seed=0, hidden=(8,)).learn(256)
    with monkeypatch.context() as patch:
        patch.setattr("widestep._rollouts.kernel_steps.KernelStepper.collect", interrupt)
        with pytest.raises(KeyboardInterrupt):
            agent.learn(256)
    twin = pickle.loads(pickle.dumps(agent))
    np.testing.assert_equal(contents(agent.learn(256)), contents(twin.learn(256)))


@every_algorithm
def test_divergence_leaves_the_networks_as_they_were(algorithm):
    agent = algorithm(TASKS[algorithm], seed=0, **SMALL).learn(256)
    before, agent.learning_rate = agent.policy().layers, 1e30
    with pytest.raises(FloatingPointError, match=f"{algorithm.__name__} diverged after 256 steps"):
        agent.learn(256)
    np.testing.assert_equal(agent.policy().layers, before)
    agent.learning_rate = 1e-3
    assert agent.learn(256).num_timesteps == 512


@pytest.mark.parametrize(
    ("algorithm", "task", "settings", "error", "words"),
    [
        (widestep.SAC, "CartPole-v1", {}, TypeError, "SAC takes Box actions"),
        (widestep.DQN, "Pendulum-v1", {}, TypeError, "DQN takes Discrete actions"),
        (
            widestep.SAC,
            "Pendulum-v1",
            {"buffer_size": 1e12},
            MemoryError,
            "buffer_size=1,000,000,000,000 would need 32.74 TiB",
        ),
        (widestep.SAC, "Pendulum-v1", {"ent_coef": "auto_0"}, ValueError, "ent_coef is 'auto_0'"),
        (widestep.SAC, "Pendulum-v1", {"train_freq": (1, "episode")}, ValueError, "only in steps"),
        (widestep.SAC, "Pendulum-v1", {"preset": "cleanrl"}, ValueError, "SAC has 'sb3'"),
        (widestep.TD3, "Pendulum-v1", {"action_noise": lambda: 0}, TypeError, "standard deviation"),
        (widestep.TD3, "Pendulum-v1", {"policy_noise": 0.1}, TypeError, "use target_policy_noise"),
        (widestep.DQN, "CartPole-v1", {"tua": 0.1}, TypeError, "DQN has no setting 'tua'"),
        (widestep.DQN, "LunarLander-v3", {"enable_wind": True}, TypeError, "give it to widestep.make_vec"),
        (widestep.DQN, "CartPole-v1", {"gradient_steps": -2}, ValueError, "gradient_steps is -2"),
    ],
)
def test_bad_arguments(algorithm, task, settings, error, words):
    with pytest.raises(error, match=words):
        algorithm(task, **settings)


@pytest.mark.parametrize(
    "space", [spaces.Box(0, np.inf), spaces.Box(-1e35, 1e35), spaces.Box(0, 2**31 - 1, dtype=np.int32)]
)
def test_unbounded_actions_are_refused(space):
    envs = gymnasium.vector.SyncVectorEnv([lambda: OneState(space, True)])
    with pytest.raises(ValueError, match="finite bounds"):
        widestep.SAC(envs)


def test_none_switches_off_what_it_does_in_stable_baselines3():
    assert widestep.TD3("Pendulum-v1", action_noise=None).action_noise == 0
    assert widestep.PPO("Pendulum-v1", preset="cleanrl", clip_range_vf=None).clip_range_vf is None


def test_a_run_that_ends_before_learning_starts_warns():
    with pytest.warns(UserWarning, match="train nothing, since learning_starts is 1,000") as caught:
        widestep.SAC("Pendulum-v1", seed=0).learn(500)
    assert [warning.filename for warning in caught] == [__file__]


def test_the_usual_mistakes_of_newcomers_get_advice():
    with pytest.raises(TypeError, match=r"write agent.policy\(\)\(observations\)"):
        widestep.SAC("Pendulum-v1").policy(np.zeros((1, 3)))
    with pytest.raises(TypeError, match="make_vec, even for one env"):
        widestep.SAC(gymnasium.make("Pendulum-v1"))
