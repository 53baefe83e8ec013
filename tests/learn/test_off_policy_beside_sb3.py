"""Stable-Baselines3's SAC, TD3 and DQN, given our weights, batches and noise, must take the steps that ours take."""

import gymnasium
import numpy as np
import pytest
import stable_baselines3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples

import widestep

HIDDEN, BATCH = (37, 20), 150  # The batch has two groups, and the last tile is not full.
SHARED = {"learning_rate": 1e-3, "gamma": 0.9, "batch_size": BATCH, "buffer_size": 1000, "gradient_steps": 6}


def linear_layers(policy):
    """For each of our networks, the modules of each of its layers. SAC's last layer is two modules there."""

    def of(sequential):
        return [[module] for module in sequential if isinstance(module, torch.nn.Linear)]

    if hasattr(policy, "q_net"):
        return {"critic": of(policy.q_net.q_net), "target_critic": of(policy.q_net_target.q_net)}
    layers = {f"critic{k + 1}": of(policy.critic.q_networks[k]) for k in range(2)}
    layers |= {f"target_critic{k + 1}": of(policy.critic_target.q_networks[k]) for k in range(2)}
    if hasattr(policy, "actor_target"):
        return layers | {"actor": of(policy.actor.mu), "target_actor": of(policy.actor_target.mu)}
    return layers | {"actor": [*of(policy.actor.latent_pi), [policy.actor.mu, policy.actor.log_std]]}


class Twins:
    """Our agent and theirs. Ours learns from rollouts, and theirs is then handed the same batches and noise."""

    def __init__(self, algorithm, task, monkeypatch, **settings):
        keywords = {"max_episode_steps": 12}
        self.ours = getattr(widestep, algorithm)(task, seed=0, preset="sb3", hidden=HIDDEN, **SHARED, **settings)
        self.theirs = getattr(stable_baselines3, algorithm)(
            "MlpPolicy",
            gymnasium.make(task),
            policy_kwargs={"net_arch": list(HIDDEN)},
            device="cpu",
            **SHARED,
            **settings,
        )
        self.theirs.set_logger(Logger(None, []))
        # In float32, their log-probabilities are mere rounding error at the clip of log_std.
        self.theirs.policy.double()
        self.collector, self.monkeypatch = (
            widestep.Collector(widestep.make_vec(task, 10, **keywords), seed=0),
            monkeypatch,
        )
        self.model, self.transitions = self.ours._model, []

    def layers(self):
        for name, layers in linear_layers(self.theirs.policy).items():
            yield from zip(self.model.networks[name].layers, layers, strict=True)

    def share_weights(self):
        for network in self.model.networks.values():
            network.native.weights_changed()
        for (weight, bias), modules in self.layers():
            for module, *parts in zip(
                modules, np.split(weight, len(modules)), np.split(bias, len(modules)), strict=True
            ):
                module.load_state_dict(dict(zip(("weight", "bias"), map(torch.tensor, parts), strict=True)))

    def update(self):
        """Update both, and return our metrics and their log."""
        rollout, theirs = self.collector.collect(20), self.theirs
        metrics = self.ours.update(rollout)
        is_box = rollout.actions.ndim == 3
        actions = theirs.policy.scale_action(rollout.actions) if is_box else rollout.actions[..., None]
        flags = rollout.terminated[..., None].astype(np.float32)
        columns = rollout.observations, actions, rollout.next_observations, flags, rollout.rewards[..., None]
        self.transitions.append([torch.tensor(column[rollout.valid]).double() for column in columns])
        buffer = [torch.cat(column) for column in zip(*self.transitions, strict=True)]

        rows = iter((self.model.draws * len(buffer[0])).astype(int))
        normals = (
            torch.tensor(self.model.noise[:-64]).double().reshape(6, 2, -1, BATCH).transpose(2, 3) if is_box else []
        )
        # They draw SAC's noise for the actor first, and TD3's only for the next actions.
        gaussians, smoothings = (each for step in normals for each in step.flip(0)), (step[0] for step in normals)
        with self.monkeypatch.context() as patch:

            def sample(*_, **__):
                chosen = next(rows)
                return ReplayBufferSamples(*(column[chosen] for column in buffer))

            patch.setattr(torch.Tensor, "float", torch.Tensor.double)
            patch.setattr(theirs.replay_buffer, "sample", sample)
            patch.setattr(torch.distributions.normal, "_standard_normal", lambda *_, **__: next(gaussians))
            patch.setattr(torch.Tensor, "normal_", lambda _, mean, std: std * next(smoothings))
            theirs.train(6, BATCH)
        return metrics, theirs.logger.name_to_value

    def assert_same_updates(self, metrics):
        self.share_weights()
        first = [weight.copy() for (weight, _), _ in self.layers()]
        for _ in range(3):
            ours, theirs = self.update()
            assert {name: ours[name] for name in metrics} == pytest.approx(
                {name: theirs[f"train/{name}"] for name in metrics}, rel=2e-4, abs=1e-5
            )
        moved = [np.abs(weight - old).max() > 1e-3 for ((weight, _), _), old in zip(self.layers(), first, strict=True)]
        # DQN's target network, which has half of the layers, follows the env steps and not the updates.
        assert sum(moved) == len(moved) // (2 if isinstance(self.ours, widestep.DQN) else 1)
        for (weight, bias), modules in self.layers():
            np.testing.assert_allclose(weight, torch.cat([module.weight for module in modules]).detach(), atol=2e-5)
            np.testing.assert_allclose(bias, torch.cat([module.bias for module in modules]).detach(), atol=2e-5)


@pytest.fixture(autouse=True)
def _on_backend(backend, monkeypatch):
    monkeypatch.setenv("WIDESTEP_BACKEND", backend)


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("Pendulum-v1", {"ent_coef": "auto"}),
        ("Hopper-v5", {"ent_coef": "auto_0.3", "target_entropy": 5.0, "target_update_interval": 2}),
        ("InvertedPendulum-v5", {"ent_coef": 0.2}),
    ],
)
def test_sac(task, settings, monkeypatch):
    twins = Twins("SAC", task, monkeypatch, tau=0.1, **settings)
    if task == "Hopper-v5":  # Two components' log_std are then beyond its clip, one on each side.
        twins.model.networks["actor"].layers[-1][1][-2:] = -25, 3
    twins.assert_same_updates(["critic_loss", "actor_loss", "ent_coef"])


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("Hopper-v5", {}),
        ("InvertedPendulum-v5", {"policy_delay": 3, "target_policy_noise": 1, "target_noise_clip": 1.2}),
    ],
)
def test_td3(task, settings, monkeypatch):
    Twins("TD3", task, monkeypatch, tau=0.1, **settings).assert_same_updates(["critic_loss", "actor_loss"])


@pytest.mark.parametrize(("task", "max_grad_norm"), [("CartPole-v1", 10), ("Acrobot-v1", 0.05)])
def test_dqn(task, max_grad_norm, monkeypatch):
    twins = Twins("DQN", task, monkeypatch, max_grad_norm=max_grad_norm)
    twins.model.networks["target_critic"].initialize_uniform(np.random.default_rng(1))
    twins.assert_same_updates(["loss"])


@pytest.mark.parametrize("algorithm", ["PPO", "SAC", "TD3", "DQN"])
def test_the_preset_has_their_defaults(algorithm):
    task = "CartPole-v1" if algorithm == "DQN" else "Pendulum-v1"
    ours = getattr(widestep, algorithm)(task, preset="sb3").settings
    theirs = getattr(stable_baselines3, algorithm)("MlpPolicy", task, device="cpu")
    values = vars(theirs.policy) | vars(theirs)
    widths = values["net_arch"]["pi"] if algorithm == "PPO" else values["net_arch"]
    values |= {"hidden": tuple(widths), "activation": values["activation_fn"].__name__.lower(), "num_envs": 1}
    values |= {"anneal": False, "normalize": False, "evaluate_every": None, "actor_keys": None, "action_noise": 0}
    if algorithm == "PPO":
        values["clip_range"] = values["clip_range"](1)
    else:
        values["train_freq"] = values["train_freq"].frequency
    if algorithm == "SAC":
        values["target_entropy"] = "auto"
    assert ours == {name: values[name] for name in ours}
