"""An agent's settings as attributes, and the names of other libraries' settings."""

import inspect
import pickle

import gymnasium
import numpy as np
import pytest

import widestep

pytestmark = pytest.mark.filterwarnings("error")

SMALL = {"seed": 0, "num_envs": 8, "n_steps": 16, "hidden": (8,), "batch_size": 64, "activation": "tanh"}
CHANGES = {
    "n_steps": 24,
    "batch_size": 100,
    "n_epochs": 3,
    "learning_rate": 0.02,
    "anneal": False,
    "gamma": 0.5,
    "gae_lambda": 0.3,
    "clip_range": 0.001,
    "ent_coef": 0.5,
    "vf_coef": 3.0,
    "max_grad_norm": 0.01,
    "evaluate_every": 100,
    "clip_range_vf": 0.001,
    "normalize_advantage": False,
    "target_kl": 1e-7,
}
FIXED = {"num_envs": 4, "hidden": (3, 3), "activation": "relu", "log_std_init": -3.0, "normalize": False}
FIXED |= {"ortho_init": False, "actor_keys": ("angle",)}


def small_agent(kind=widestep.PPO, **settings):
    return kind("Pendulum-v1", **SMALL | settings)


def results(agent):
    return agent.policy().layers, agent.history | {"time": 0}, agent.evaluations


def test_every_setting_can_be_read():
    agent = small_agent()
    assert {name: getattr(agent, name) for name in CHANGES | FIXED} == agent.settings


@pytest.mark.parametrize(("name", "value"), CHANGES.items())
def test_an_assignment_acts_as_the_keyword_does_and_is_saved(name, value):
    agent = small_agent()
    setattr(agent, name, value)
    loaded, expected = pickle.loads(pickle.dumps(agent)), results(small_agent(**{name: value}).learn(400))
    assert getattr(agent, name) == getattr(loaded, name) == loaded.settings[name] == value
    np.testing.assert_equal(results(agent.learn(400)), expected)
    np.testing.assert_equal(results(loaded.learn(400)), expected)


def test_a_callback_can_follow_a_schedule():
    def halve(agent):
        agent.learning_rate /= 2

    agent = small_agent(anneal=False, learning_rate=0.008).learn(384, halve)
    assert agent.history["learning_rate"].tolist() == [0.008, 0.004, 0.002]


def test_assigning_the_same_values_in_mid_run_changes_nothing():
    def assign_all(agent):
        for name, value in agent.settings.items():
            setattr(agent, name, value)

    np.testing.assert_equal(results(small_agent().learn(500, assign_all)), results(small_agent().learn(500)))


@pytest.mark.parametrize(
    ("name", "value"),
    [*FIXED.items(), ("gamma", 2), ("ent_coef", None), ("n_steps", 2**30), ("learning_rate", lambda _: 0.1)],
)
def test_a_refused_assignment_changes_nothing(name, value):
    agent = small_agent()
    with pytest.raises(AttributeError if name in FIXED else (TypeError, ValueError), match=name):
        setattr(agent, name, value)
    assert getattr(agent, name) == agent.settings[name] == small_agent().settings[name]


def test_evaluations_cannot_be_switched_on_for_envs_that_cannot_be_copied():
    agent = widestep.PPO(gymnasium.make_vec("Pendulum-v1", 2, vectorization_mode="sync"))
    with pytest.raises(ValueError, match="needs a copy"):
        agent.evaluate_every = 100


@pytest.mark.parametrize(
    ("name", "advice"),
    [("env", "set_env"), ("lr_schedule", "callback"), ("seed", "pass it"), ("use_sde", "state-dependent")],
)
def test_assigning_a_name_of_stable_baselines3_warns(name, advice):
    agent = small_agent()
    with pytest.warns(UserWarning, match=f"{name} does not affect training.*{advice}") as caught:
        setattr(agent, name, 7)
    assert (getattr(agent, name), caught[0].filename) == (7, __file__)


def test_a_program_keeps_its_own_attributes():
    agent = small_agent()
    agent.notes, agent.evaluations, agent.seed, agent.env = "first", [], 0, agent.get_env()
    agent.learn(200, lambda agent: agent.evaluations.append(agent.num_timesteps))
    assert (agent.notes, agent.evaluations, agent.seed) == ("first", [128, 256], 0)


def test_a_subclass_keeps_its_own_attributes():
    class Custom(widestep.PPO):
        vf_coef = "of the class"

        def __init__(self, envs, **settings):
            self.env, self.gamma = envs, "early"
            super().__init__(envs, **settings)
            with pytest.warns(UserWarning, match="hidden does not affect training"):
                self.hidden = "late"
            self.ent_coef = 0.5

    agent = small_agent(Custom).learn(200)
    assert (agent.env, agent.gamma, agent.hidden, agent.vf_coef) == ("Pendulum-v1", "early", "late", "of the class")
    np.testing.assert_equal(results(agent), results(small_agent(ent_coef=0.5).learn(200)))


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("norm_adv", "use normalize_advantage"),
        ("clip_vloss", "use clip_range_vf"),
        ("clip_coef", "use clip_range"),
        ("num_steps", "use n_steps"),
        ("num_minibatches", "use batch_size"),
    ],
)
def test_another_librarys_keyword_gets_true_advice(name, advice):
    with pytest.raises(TypeError, match=f"no setting '{name}'.*{advice}"):
        widestep.PPO("CartPole-v1", **{name: False})


def test_no_keyword_of_stable_baselines3_is_taken_for_a_misspelling():
    theirs = inspect.signature(pytest.importorskip("stable_baselines3").PPO).parameters
    for name in theirs.keys() - {*CHANGES, "seed", "_init_setup_model"}:
        with pytest.raises(TypeError, match=f"no setting '{name}'; (?!did you mean)"):
            widestep.PPO("CartPole-v1", **{name: 1})


def test_other_envs_another_backend_and_a_log_std_are_warned_of():
    envs = widestep.make_vec("Pendulum-v1", 2, backend="baseline")
    agent = widestep.PPO(envs, seed=0)
    agent.envs, agent.backend = envs, "baseline"
    for name, value in {"envs": widestep.make_vec("Pendulum-v1", 2), "backend": "avx2", "log_std": -1.0}.items():
        with pytest.warns(UserWarning, match=f"assigning {name} does not affect training"):
            setattr(agent, name, value)
