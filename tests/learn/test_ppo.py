"""The agent: what it learns, on which envs, and what it reports."""

import math

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import widestep
from widestep._base.files import parts_of
from widestep._learn.targets import target_return

SMALL = {"num_envs": 16, "n_steps": 16, "hidden": (16,), "batch_size": 64}


def weights(agent):
    return {name: array for name, array in parts_of(agent)[1].items() if name.startswith("model.")}


class Echo(gymnasium.Env):
    """One step, which pays for each component of the action that repeats the cue."""

    def __init__(self, action_space, observation_space=None):
        self.action_space, self.observation_space = action_space, observation_space or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        return self.observation(self.cue), {}

    def observation(self, cue):
        if isinstance(self.observation_space, spaces.Dict):
            return {"cue": np.array([2 * cue, 0]), "scale": np.float32([1000])}
        return cue

    def step(self, action):
        assert self.action_space.contains(action)
        error = np.abs(np.asarray(action, float) - getattr(self.action_space, "start", 0) - self.cue).mean()
        return self.observation(self.cue), 1 - error, True, False, {}


class Menu(Echo):
    """The best choice is forbidden, and taking it is an error."""

    def __init__(self):
        super().__init__(spaces.Discrete(3))

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"action_mask": np.array([True, True, False])}

    def step(self, action):
        assert action != 2
        return 0, float(action), True, False, {"action_mask": np.array([True, True, False])}


class Steady(gymnasium.Env):
    """Pays 1 on every step, and ends on the third in one way or the other."""

    action_space, observation_space = spaces.Discrete(2), spaces.Box(-1, 1, (1,))

    def __init__(self, terminates):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        over = self.steps == 3
        return np.zeros(1, np.float32), 1.0, over and self.terminates, over and not self.terminates, {}


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "InvertedPendulum-v5"])
def test_the_tuned_settings_reach_the_target_and_stop(task):
    agent = widestep.PPO(task, seed=0).learn(1_000_000, target=target_return(task))
    assert agent.num_timesteps < 500_000
    assert widestep.evaluate(widestep.make_vec(task, 200), agent.policy(), seed=1).mean() >= target_return(task)


def test_it_learns_in_gymnasiums_own_env():
    envs = gymnasium.make_vec("CartPole-v1", 16, vectorization_mode="sync")
    agent = widestep.PPO(envs, seed=0).learn(20_000)
    assert agent.settings["hidden"] == widestep.PPO("CartPole-v1").settings["hidden"]
    assert widestep.evaluate(envs, agent.policy(), seed=0).mean() > 200


@pytest.mark.parametrize(
    ("action_space", "observation_space"),
    [
        (spaces.Discrete(3, start=-1), None),
        (spaces.MultiDiscrete([2, 4], start=[5, 0]), None),
        (spaces.MultiBinary(3), None),
        (spaces.Box(-2, 2, (2, 2)), None),
        (spaces.Discrete(2), spaces.Dict(cue=spaces.MultiDiscrete([3, 2]), scale=spaces.Box(0, 1e4, (1,)))),
    ],
    ids=str,
)
def test_it_learns_with_every_kind_of_space(action_space, observation_space):
    envs = SyncVectorEnv([lambda: Echo(action_space, observation_space)] * 16, autoreset_mode="SameStep")
    agent = widestep.PPO(envs, seed=0, **SMALL, learning_rate=0.02).learn(4000)
    rollout = widestep.Collector(envs, agent.policy(), seed=0).collect(4)
    assert rollout.rewards.mean() > 0.9
    assert agent.value(rollout.observations).shape == (4, 16)


def test_it_never_takes_a_masked_action():
    agent = widestep.PPO(SyncVectorEnv([Menu] * 16), seed=0, **SMALL, learning_rate=0.02).learn(3000)
    assert agent.history["entropy"][0] <= math.log(2)
    assert agent.history["return_mean"][-1] > 0.9


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(("terminates", "value"), [(False, 2.0), (True, 1.5)])
def test_values_bootstrap_through_truncations_only(mode, terminates, value, normalize):
    # With gamma 1/2, V = 1 + V / 2 on every step, or else on two steps in three, with V = 1 on the other.
    envs = SyncVectorEnv([lambda: Steady(terminates)] * 4, autoreset_mode=mode)
    settings = {"n_steps": 12, "gamma": 0.5, "gae_lambda": 0, "hidden": (), "learning_rate": 0.1, "n_epochs": 20}
    agent = widestep.PPO(envs, seed=0, normalize=normalize, **settings).learn(1500)
    assert agent.value([[0.0]]) == pytest.approx([value], abs=0.03)
    assert agent.history["return_mean"][-1] == agent.history["length_mean"][-1] == 3


def test_filler_steps_teach_nothing():
    agents = [widestep.PPO("CartPole-v1", seed=0, **SMALL) for _ in range(2)]
    rollout = widestep.Collector(widestep.make_vec("CartPole-v1", 8), agents[0].policy(False), seed=0).collect(60)
    figures = agents[0].update(rollout)
    filler = ~rollout.valid
    assert filler.sum() > 8
    rollout.observations[filler], rollout.rewards[filler], rollout.log_probs[filler] = 50, 1e6, -30
    assert agents[1].update(rollout) == figures
    np.testing.assert_equal(weights(agents[0]), weights(agents[1]))


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("activation", ["tanh", "relu", "elu", "silu", "gelu"])
def test_the_update_sees_the_policy_that_acted(task, activation):
    agent = widestep.PPO(task, seed=0, **SMALL, activation=activation, n_epochs=1).learn(1000)
    rollout = widestep.Collector(widestep.make_vec(task, 8), agent.policy(False), seed=0).collect(8)
    assert agent.update(rollout)["approx_kl"] < 1e-7  # a single minibatch, whose ratios are all 1


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_an_update_is_pytorchs_from_the_rollout_on(task, mode):
    torch_ppo = pytest.importorskip("torch_ppo")
    from widestep._learn.algorithms.ppo.settings import Settings

    envs = widestep.make_vec(task, 6, autoreset_mode=mode, max_episode_steps=17)
    agent = widestep.PPO(envs, seed=0, normalize=False, batch_size=1000, n_epochs=3, ent_coef=0.01, activation="tanh")
    settings, start = Settings(**agent.settings), torch_ppo.weights_in(weights(agent), "model.networks.weights")
    oracle = torch_ppo.TorchPPO(start, envs.single_action_space, settings)
    rollout = widestep.Collector(envs, agent.policy(False), seed=0).collect(50)

    values, next_values = (
        oracle.critic(oracle.tensor(seen))[..., 0].detach().numpy()
        for seen in (rollout.observations, rollout.next_observations)
    )
    advantages, later = np.zeros_like(values), 0
    for t in reversed(range(50)):
        error = rollout.rewards[t] + settings.gamma * next_values[t] * ~rollout.terminated[t] - values[t]
        goes_on = ~(rollout.terminated[t] | rollout.truncated[t])
        later = advantages[t] = error + settings.gamma * settings.gae_lambda * goes_on * later
    columns = (
        rollout.observations,
        rollout.actions.reshape(50, 6, 1),
        rollout.log_probs,
        advantages,
        advantages + values,
    )
    observations, actions, *rest = (column[rollout.valid] for column in columns)
    oracle.train((observations, actions, None, *rest), np.tile(np.arange(len(actions)), (3, 1)))

    figures = agent.update(rollout)
    assert figures["explained_variance"] == pytest.approx(1 - rest[1].var() / rest[2].var(), abs=1e-4)
    after = torch_ppo.weights_in(weights(agent), "model.networks.weights")
    for name, parameter in oracle.parameters.items():
        np.testing.assert_allclose(after[name], parameter.detach().numpy(), atol=1e-5, rtol=0, err_msg=name)


def test_the_statistics_are_those_of_the_observations_and_of_the_discounted_rewards():
    agent = widestep.PPO("Pendulum-v1", seed=0, **SMALL, gamma=0.9)
    envs = widestep.make_vec("Pendulum-v1", 5, max_episode_steps=7)
    collector, seen, sums, running = widestep.Collector(envs, agent.policy(False), seed=0), [], [], np.zeros(5)
    for _ in range(3):
        agent.update(rollout := collector.collect(10))
        seen.append(rollout.observations[rollout.valid])
        for rewards, truncated, valid in zip(rollout.rewards, rollout.truncated, rollout.valid, strict=True):
            running = 0.9 * running + rewards
            sums.extend(running[valid])
            running[truncated] = 0
    state, seen = weights(agent), np.concatenate(seen)
    np.testing.assert_allclose(state["model.normalizer.observations.mean"], seen.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(state["model.normalizer.observations.var"], seen.var(axis=0), rtol=1e-4)
    np.testing.assert_allclose(state["model.normalizer.returns.var"], np.var(sums), rtol=1e-4)


def test_the_seed_decides_the_weights_and_the_threads_do_not():
    settings = {"num_envs": 256, "n_steps": 16, "batch_size": 1000}
    one, two, other = (
        weights(widestep.PPO("Pendulum-v1", seed=seed, num_threads=threads, **settings).learn(20_000))
        for seed, threads in ((5, 1), (5, 2), (6, 1))
    )
    np.testing.assert_equal(one, two)
    assert not np.array_equal(one["model.networks.weights.log_std"], other["model.networks.weights.log_std"])


def test_history_has_a_row_for_each_update():
    agent = widestep.PPO("Pendulum-v1", seed=0, **SMALL, learning_rate=0.004)
    assert all(len(column) == 0 for column in agent.history.values())
    history = agent.learn(1024).learn(1e4).history
    assert agent.num_timesteps == 1024 + 10240
    np.testing.assert_array_equal(history["timesteps"], 256 * np.arange(1, 45))
    np.testing.assert_allclose(history["learning_rate"][:6], [0.004, 0.003, 0.002, 0.001, 0.004, 0.004 * 0.9744])
    assert np.isnan(history["return_mean"][:12]).all()  # the first episodes end on step 200
    assert (history["return_mean"][12:] < -500).all()
    assert (history["length_mean"][12:] == 200).all()
    assert history["episodes"][-1] == 48
    assert (np.diff(history["time"]) > 0).all()
    figures = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction", "explained_variance")
    assert np.isfinite([history[name] for name in figures]).all()


def test_a_callback_sees_each_update_and_can_stop(capsys):
    seen = []

    def callback(agent):
        seen.append(agent.num_timesteps)
        return False if len(seen) == 3 else None

    widestep.PPO("CartPole-v1", seed=0, **SMALL).learn(10_000, callback, progress_bar=True)
    assert seen == [256, 512, 768]
    assert "return" in capsys.readouterr().err


def test_a_target_changes_nothing_until_it_is_reached():
    with_target, without = (
        widestep.PPO("CartPole-v1", seed=0, **SMALL).learn(3000, target=target) for target in (1e6, None)
    )
    np.testing.assert_equal(weights(with_target), weights(without))


def test_a_target_is_tried_under_the_envs_own_parameters():
    envs = widestep.make_vec("CartPole-v1", 64, force_mag=np.full(64, 1e-3))
    assert widestep.PPO(envs, seed=0).learn(60_000, target=100).num_timesteps >= 60_000


def test_a_target_is_tried_in_envs_that_cannot_be_copied():
    envs = gymnasium.make_vec("CartPole-v1", 2, vectorization_mode="async", max_episode_steps=15)
    agent = widestep.PPO(envs, seed=0, n_steps=32).learn(256, target=100)
    assert agent.num_timesteps == 256
    assert (agent.history["return_mean"] == agent.history["length_mean"]).all()  # no episode went on through a trial
    assert agent.learn(10_000, target=5).num_timesteps == 256 + 64
    envs.close()


def test_a_target_is_tried_under_other_wrappers():
    envs = gymnasium.wrappers.vector.TransformReward(widestep.make_vec("CartPole-v1", 64), lambda reward: 10 * reward)
    assert widestep.PPO(envs, seed=0).learn(200_000, target=1000).num_timesteps < 100_000


@pytest.mark.parametrize(("measure", "threshold"), [("reward", 100), ("progress", 0.2)])
def test_it_trains_through_to_the_last_lesson(tmp_path, measure, threshold):
    (tmp_path / "lessons.yaml").write_text(f"""
environment_parameters:
  length:
    curriculum:
      - {{value: 0.5, completion_criteria: {{measure: {measure}, threshold: {threshold}}}}}
      - {{value: 3.0}}
""")
    curriculum = widestep.Curriculum.from_yaml(tmp_path / "lessons.yaml")
    agent = widestep.PPO("CartPole-v1", seed=0, curriculum=curriculum).learn(500_000, target=475)
    assert curriculum.lessons == {"length": 1}
    assert widestep.evaluate(widestep.make_vec("CartPole-v1", 100, length=3.0), agent.policy(), seed=0).mean() >= 475


@pytest.mark.parametrize(("task", "rate"), [("Pendulum-v1", 100.0), ("CartPole-v1", 1e30)])
def test_a_run_that_diverges_says_so_and_leaves_a_sound_agent(task, rate, tmp_path):
    agent = widestep.PPO(task, seed=0, **SMALL, learning_rate=rate)
    with pytest.raises(FloatingPointError, match=r"diverged after \d+ steps"):
        agent.learn(100_000)
    agent.save(tmp_path / "agent.npz")
    assert np.isfinite(
        widestep.evaluate(widestep.make_vec(task, 4), widestep.load(tmp_path / "agent.npz").policy())
    ).all()


def test_a_reward_that_is_not_finite_is_named():
    envs = gymnasium.wrappers.vector.TransformReward(
        widestep.make_vec("CartPole-v1", 16), lambda reward: reward * np.inf
    )
    with pytest.raises(FloatingPointError, match=r"rewards\[0, 0\] is inf"):
        widestep.PPO(envs, seed=0, n_steps=4).learn(1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[(name, 0) for name in ("num_envs", "n_steps", "batch_size", "n_epochs", "clip_range", "max_grad_norm")],
        *[(name, -1) for name in ("learning_rate", "gamma", "vf_coef", "seed", "num_threads")],
        *[(name, math.nan) for name in ("learning_rate", "ent_coef", "log_std_init", "clip_range")],
        *[("hidden", value) for value in (64, (64, 0), "64", (1.5,), (10**9,))],
        ("gae_lambda", 1.5),
        ("learning_rate", math.inf),
        ("learning_rate", True),
        ("n_steps", 2**31 - 1),
        ("n_epochs", 2.5),
        ("activation", "swish"),
        ("anneal", "linear"),
        ("normalize", 2),
        ("curriculum", "lessons.yaml"),
        ("learning_rat", 0.1),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        widestep.PPO("CartPole-v1", **{name: value})


def test_bad_envs_are_refused():
    with pytest.raises(TypeError, match="vector env"):
        widestep.PPO(gymnasium.make("CartPole-v1"))
    with pytest.raises(ValueError, match="num_envs is 3, but there are 4"):
        widestep.PPO(widestep.make_vec("CartPole-v1", 4), num_envs=3)
    with pytest.raises(TypeError, match="PPO takes Discrete"):
        widestep.PPO(SyncVectorEnv([lambda: Echo(spaces.Tuple([spaces.Discrete(2)] * 2))]))
    with pytest.raises(MemoryError, match="hidden"):
        widestep.PPO("CartPole-v1", hidden=[16384] * 64, batch_size=10**6)


@pytest.mark.parametrize(
    "keywords", [{"total_timesteps": -1}, {"callback": 3}, {"target": math.nan}, {"progress_bar": 7}]
)
def test_a_bad_argument_of_learn_is_refused_by_name(keywords):
    with pytest.raises((TypeError, ValueError), match=next(iter(keywords))):
        widestep.PPO("CartPole-v1", **SMALL).learn(**{"total_timesteps": 10, **keywords})


@pytest.mark.parametrize(
    ("field", "change", "message"),
    [
        ("log_probs", lambda _: None, "no log_probs"),
        ("actions", lambda actions: actions + 1, r"actions\[\d+, \d+\] is 2"),
        ("observations", lambda observations: observations[..., :3], "must end with"),
        ("observations", lambda observations: observations[1:], "batch shape"),
        ("next_observations", lambda observations: observations[1:], "next_observations"),
        ("next_observations", lambda observations: observations * np.nan, "next_observations"),
        ("rewards", lambda rewards: rewards * np.nan, r"rewards\[0, 0\] is nan"),
        ("extras", lambda _: {"action_mask": np.ones((5, 4, 3), bool)}, "action_masks has shape"),
        ("extras", lambda _: {"action_mask": np.tile([True, False], (5, 4, 1))}, "forbids"),
    ],
)
def test_a_bad_rollout_is_refused_and_changes_nothing(field, change, message):
    agent = widestep.PPO("CartPole-v1", seed=0, **SMALL)
    rollout = widestep.Collector(widestep.make_vec("CartPole-v1", 4), agent.policy(False), seed=0).collect(5)
    setattr(rollout, field, change(getattr(rollout, field)))
    before = weights(agent)
    with pytest.raises(ValueError, match=message):
        agent.update(rollout)
    np.testing.assert_equal(weights(agent), before)


def test_a_rollout_of_tensors_will_do():
    pytest.importorskip("torch")
    agents = [widestep.PPO("Pendulum-v1", seed=0, **SMALL) for _ in range(2)]
    rollout = widestep.Collector(widestep.make_vec("Pendulum-v1", 4), agents[0].policy(False), seed=0).collect(5)
    assert agents[0].update(rollout) == agents[1].update(rollout.to_torch())


def test_actions_reach_the_bounds_of_each_lesson_and_of_new_envs(tmp_path):
    (tmp_path / "c.yaml").write_text("""
        environment_parameters:
          max_torque:
            curriculum:
              - {value: 4, completion_criteria: {measure: progress, threshold: 0.1}}
              - {value: 8}
    """)

    def widest(agent):
        return np.abs(agent.policy(deterministic=False)(np.zeros((100, 3)))).max()

    curriculum = widestep.Curriculum.from_yaml(tmp_path / "c.yaml")
    agent = widestep.PPO("Pendulum-v1", seed=0, curriculum=curriculum, log_std_init=4, **SMALL)
    assert widest(agent) == 4
    assert widest(agent.learn(1024)) == 8
    agent.set_env(widestep.make_vec("Pendulum-v1", 16, max_torque=9))
    assert widest(agent) == 9


def test_envs_set_in_a_callback_are_learned_on_at_once():
    heavy = widestep.make_vec("CartPole-v1", 16, fall_reward=-1000)
    agent = widestep.PPO("CartPole-v1", seed=0, **SMALL)
    agent.learn(4096, lambda agent: agent.set_env(heavy) if agent.num_timesteps == 1024 else None)
    assert agent.history["return_mean"][3] > 0 > agent.history["return_mean"][-1]


def reshaped_pendulums(shape, pick):
    space = spaces.Box(-8, 8, shape)
    return SyncVectorEnv([lambda: gymnasium.wrappers.TransformObservation(gymnasium.make("Pendulum-v1"), pick, space)])


def test_envs_whose_observations_have_another_shape_are_refused():
    agent = widestep.PPO(envs := widestep.make_vec("Pendulum-v1", 1))
    with pytest.raises(ValueError, match="the envs' observations are Box"):
        agent.set_env(reshaped_pendulums((1, 3), lambda seen: seen[None]))
    assert agent.get_env() is envs


def test_a_policy_takes_observations_that_are_single_numbers():
    agent = widestep.PPO(reshaped_pendulums((), lambda seen: np.asarray(seen[2])), seed=0, n_steps=64).learn(64)
    assert agent.policy()(np.zeros(5, np.float32)).shape == (5, 1)
    assert agent.settings["gamma"] == widestep.PPO("Pendulum-v1").settings["gamma"] != 0.99  # known by its spec


def test_an_unknown_setting_is_refused_even_as_none():
    with pytest.raises(TypeError, match="did you mean 'clip_range'"):
        widestep.PPO("CartPole-v1", clip_rang=None)


@pytest.mark.parametrize("library", [widestep.wrappers, gymnasium.wrappers.vector])
def test_normalising_twice_is_warned_of(library):
    envs = library.RecordEpisodeStatistics(library.NormalizeObservation(widestep.make_vec("Pendulum-v1", 4)))
    with pytest.warns(UserWarning, match="drop the wrapper, or pass normalize=False") as caught:
        widestep.PPO(envs)
    assert caught[0].filename == __file__
