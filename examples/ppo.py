"""Train with proximal policy optimization (Schulman et al., 2017).

widestep collects the rollouts inside its kernel, and PyTorch updates the networks.

python examples/ppo.py [CartPole-v1 | Pendulum-v1] [--seed N]
"""

import argparse
import itertools
import time
from dataclasses import dataclass

import gymnasium
import torch
from torch import nn

import widestep

CLIP = 0.2
MAX_ROLLOUTS = 300
TEST_EPISODES = 400  # With this many, a lucky score seldom ends training too early.


@dataclass(frozen=True)
class Settings:
    """The hyperparameters for one task."""

    target: float  # Training stops when the mean return of the test episodes reaches this.
    envs: int
    steps: int  # Each env takes this many steps in a rollout.
    epochs: int  # Each epoch is one gradient step on the whole rollout, since PyTorch's cost is mostly per call.
    hidden: tuple[int, ...]
    learning_rate: float
    gamma: float
    lam: float
    reward_scale: float  # Rewards are multiplied by this, to bring the critic's targets near 1.
    observation_scale: tuple[float, ...]  # The initial input weights are divided by these typical magnitudes.


SETTINGS = {
    "CartPole-v1": Settings(
        target=475,
        envs=32,
        steps=64,
        epochs=4,
        hidden=(16,),
        learning_rate=0.02,
        gamma=0.98,
        lam=0.98,
        reward_scale=0.05,
        observation_scale=(1, 1, 0.1, 1),
    ),
    "Pendulum-v1": Settings(
        target=-200,
        envs=256,
        steps=8,
        epochs=8,
        hidden=(32, 32),
        learning_rate=0.01,
        gamma=0.95,
        lam=0.8,
        reward_scale=0.02,
        observation_scale=(0.5, 0.5, 2),
    ),
}


def network(inputs, hidden, outputs):
    """Return a tanh MLP whose outputs start at zero."""
    layers = nn.Sequential()
    for before, after in itertools.pairwise((inputs, *hidden)):
        layers.extend([nn.Linear(before, after), nn.Tanh()])
    layers.append(nn.Linear(hidden[-1], outputs))
    nn.init.zeros_(layers[-1].weight)
    nn.init.zeros_(layers[-1].bias)
    return layers


class Agent(nn.Module):
    """An actor and a critic. The actor is categorical for discrete actions, and Gaussian for continuous ones."""

    def __init__(self, envs, settings):
        super().__init__()
        inputs, actions = envs.single_observation_space.shape[0], envs.single_action_space
        discrete = isinstance(actions, gymnasium.spaces.Discrete)
        self.actor = network(inputs, settings.hidden, int(actions.n) if discrete else actions.shape[0])
        self.critic = network(inputs, settings.hidden, 1)
        self.log_std = None if discrete else nn.Parameter(torch.zeros(actions.shape))
        with torch.no_grad():
            for layers in (self.actor, self.critic):
                layers[0].weight /= torch.tensor(settings.observation_scale)

    def log_probs(self, observations, actions):
        outputs = self.actor(observations)
        if self.log_std is None:
            return outputs.log_softmax(-1).gather(-1, actions[..., None])[..., 0]
        return torch.distributions.Normal(outputs, self.log_std.exp(), validate_args=False).log_prob(actions).sum(-1)

    def values(self, observations):
        return self.critic(observations)[..., 0]

    def policy(self, deterministic=False):
        """Return a copy of the actor that runs inside the kernel."""
        return widestep.MLPPolicy.from_torch(self.actor, log_std=self.log_std, deterministic=deterministic)


def learn(agent, optimizer, rollout, settings):
    """Update the agent on one rollout, with PPO's clipped objective."""
    rollout.rewards *= settings.reward_scale
    with torch.no_grad():
        values, next_values = agent.values(rollout.observations), agent.values(rollout.next_observations)
    advantages = rollout.advantages(values, next_values, settings.gamma, settings.lam)
    value_targets = values + advantages
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

    for _ in range(settings.epochs):
        ratios = (agent.log_probs(rollout.observations, rollout.actions) - rollout.log_probs).exp()
        clipped = ratios.clamp(1 - CLIP, 1 + CLIP)
        policy_loss = -torch.minimum(ratios * advantages, clipped * advantages).mean()
        value_loss = (agent.values(rollout.observations) - value_targets).square().mean()
        optimizer.zero_grad()
        (policy_loss + value_loss).backward()
        optimizer.step()


def train(task="CartPole-v1", seed=0, log=print, num_threads=None):
    """Return a policy as soon as it reaches the task's target on the test episodes. Raise if it never does."""
    settings = SETTINGS[task]
    torch.manual_seed(seed)
    # In same-step autoreset mode, every step is a real transition, so none has to be masked out.
    envs = widestep.make_vec(task, settings.envs, autoreset_mode="SameStep", num_threads=num_threads)
    test_envs = widestep.make_vec(task, TEST_EPISODES, num_threads=num_threads)
    test_envs.reset(seed=seed + 1)
    agent = Agent(envs, settings)
    optimizer = torch.optim.Adam(agent.parameters(), settings.learning_rate, fused=True)
    collector = widestep.Collector(envs, seed=seed)

    start = time.perf_counter()
    for rollouts in range(1, MAX_ROLLOUTS + 1):
        collector.set_policy(agent.policy())
        learn(agent, optimizer, collector.collect(settings.steps).to_torch(), settings)

        policy = agent.policy(deterministic=True)
        score = widestep.evaluate(test_envs, policy).mean()
        steps, seconds = rollouts * settings.envs * settings.steps, time.perf_counter() - start
        log(f"{steps:9,} steps  {seconds:5.2f} s  {steps / seconds:9,.0f} steps a second  return {score:7.1f}")
        if score >= settings.target:
            return policy
    raise RuntimeError(f"{task} did not reach {settings.target} in {MAX_ROLLOUTS} rollouts")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", nargs="?", choices=SETTINGS, default="CartPole-v1")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # The networks are too small to gain from more threads.
    train(arguments.task, arguments.seed)
