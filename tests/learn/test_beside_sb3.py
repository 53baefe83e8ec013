"""Stable-Baselines3's PPO, given our first weights and every one of our draws, must learn what ours does."""

import gymnasium
import numpy as np
import pytest
import stable_baselines3
import torch

import widestep

SETTINGS = {"n_steps": 256, "batch_size": 64, "n_epochs": 4, "learning_rate": 1e-3, "ent_coef": 0.01, "gamma": 0.97}
UPDATES = 3


class Witness(gymnasium.Wrapper):
    """A CartPole with the same starts for both learners, and so short a limit that both kinds of ending occur."""

    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1", max_episode_steps=25))
        self.actions = []

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=len(self.actions))

    def step(self, action):
        self.actions.append(int(action))
        return super().step(action)


@pytest.mark.parametrize(
    "more", [{}, {"clip_range_vf": 0.3, "normalize_advantage": False}, {"target_kl": 0.001}], ids=str
)
def test_the_same_draws_give_the_same_weights_and_returns(more, monkeypatch):
    witness = Witness()
    envs = gymnasium.vector.SyncVectorEnv([lambda: witness], autoreset_mode="SameStep")
    own = {"hidden": (64, 64), "activation": "tanh", "anneal": False, "normalize": False, "gae_lambda": 0.95}
    ours = widestep.PPO(envs, seed=0, **own, **SETTINGS, **more)
    theirs = stable_baselines3.PPO("MlpPolicy", Witness(), device="cpu", **SETTINGS, **more)
    networks, policy = ours._model.networks, theirs.policy
    hidden = policy.mlp_extractor
    layers = [*hidden.policy_net[::2], policy.action_net, *hidden.value_net[::2], policy.value_net]
    for layer, (weight, bias) in zip(layers, networks.actor + networks.critic, strict=True):
        layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})

    orders, train = [], networks.train

    def train_and_note_orders(samples, scaling, given, rate):
        orders.append(list(given.astype(int)))
        return train(samples, scaling, given, rate)

    def act_as_ours_did(observations):
        action = torch.tensor([witness.actions.pop(0)])
        return action, *policy.evaluate_actions(observations, action)[:2]

    monkeypatch.setattr(networks, "train", train_and_note_orders)
    ours.learn(UPDATES * SETTINGS["n_steps"])
    monkeypatch.setattr(policy, "forward", act_as_ours_did)
    monkeypatch.setattr(
        np.random, "permutation", lambda _: orders[theirs.num_timesteps // SETTINGS["n_steps"] - 1].pop(0)
    )
    theirs.learn(UPDATES * SETTINGS["n_steps"])

    assert any(orders) == ("target_kl" in more)  # Only then does an update skip some epochs.
    episodes = list(theirs.ep_info_buffer)
    assert {episode["l"] == 25 for episode in episodes} == {True, False}
    assert ours.history["return_mean"][-1] == pytest.approx(np.mean([episode["r"] for episode in episodes]))
    for layer, (weight, bias) in zip(layers, networks.actor + networks.critic, strict=True):
        np.testing.assert_allclose(weight, layer.weight.detach(), atol=1e-5)
        np.testing.assert_allclose(bias, layer.bias.detach(), atol=1e-5)
