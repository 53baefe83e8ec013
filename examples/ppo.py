"""Train with PPO (Schulman et al., 2017) and an auxiliary loss, to show how to change an algorithm and stay fast.

Beside the value, the critic learns to predict the next reward. The losses are plain PyTorch, so edit them
as you like. The rollouts, the networks' matrix products and Adam run in widestep's compiled code. For another
task, add an entry to SETTINGS.

python examples/ppo.py [HalfCheetah-v5 | Pendulum-v1 | CartPole-v1] [--seed N]
"""

import argparse
import math
import time
from dataclasses import dataclass

import gymnasium
import torch
from torch.nn.functional import mse_loss

import widestep

CLIP, MAX_GRAD_NORM = 0.2, 0.5
CRITIC_WEIGHTS = torch.tensor([1.0, 0.5])  # These weigh the squared errors of the value and of the predicted reward.
MAX_ROLLOUTS = 2000


@dataclass(frozen=True)
class Settings:
    """The hyperparameters for one task."""

    target: float  # Training stops when the mean return of the test episodes reaches this.
    test_episodes: int
    test_every: int  # This counts rollouts.
    learning_rate: float
    reward_scale: float  # Rewards are multiplied by this, to bring the critic's targets near 1.
    hidden: tuple[int, ...] = (64, 64)
    envs: int = 128
    steps: int = 32  # Each env takes this many steps in a rollout.
    epochs: int = 4
    batch_size: int = 1024
    gamma: float = 0.98
    lam: float = 0.9
    log_std: float = 0.0


SETTINGS = {
    "HalfCheetah-v5": Settings(4000, 16, 25, learning_rate=1.5e-3, reward_scale=0.02, log_std=-1.0),
    "Pendulum-v1": Settings(-200, 400, 5, learning_rate=5e-3, reward_scale=0.02, gamma=0.95),
    "CartPole-v1": Settings(475, 400, 1, learning_rate=0.02, reward_scale=0.05, hidden=(16,), envs=32, steps=64),
}


class Agent:
    """An actor and a critic. The actor is categorical for discrete actions, and Gaussian for continuous ones."""

    def __init__(self, envs, settings, seed, num_threads):
        inputs, space = envs.single_observation_space.shape[0], envs.single_action_space
        is_discrete = isinstance(space, gymnasium.spaces.Discrete)
        outputs = int(space.n) if is_discrete else space.shape[0]
        shared = {"learning_rate": settings.learning_rate, "max_grad_norm": MAX_GRAD_NORM, "num_threads": num_threads}
        seed *= 2  # Each network takes a seed, and no two runs should share one.
        self.actor = widestep.Network(inputs, settings.hidden, outputs, activation="tanh", seed=seed, **shared)
        self.critic = widestep.Network(inputs, settings.hidden, 2, activation="tanh", seed=seed + 1, **shared)
        *hidden_layers, (weight, bias) = self.actor.layers
        self.actor.layers = [*hidden_layers, (0.01 * weight, 0 * bias)]  # The first policy favours no action.

        # Parameters outside the networks are ordinary tensors, with an optimiser of their own.
        self.log_std = None if is_discrete else torch.full((outputs,), settings.log_std, requires_grad=True)
        self.optimizer = None if is_discrete else torch.optim.Adam([self.log_std], settings.learning_rate, fused=True)
        self.mean, self.std = torch.zeros(inputs), torch.ones(inputs)

    def normalized(self, observations):
        return (observations - self.mean) / self.std

    def track(self, observations, rate):
        """Move the mean and the standard deviation, by which the inputs are normalised, toward these observations'."""
        self.mean.lerp_(observations.mean(0), rate)
        self.std.lerp_(observations.std(0) + 1e-3, rate)

    def log_probs(self, inputs, actions):
        outputs = self.actor(inputs)
        if self.log_std is None:
            return outputs.log_softmax(-1).gather(-1, actions[:, None])[:, 0]
        # This is a Gaussian's log-density. `torch.distributions` gives the same in twice as many operations.
        constant = self.log_std.sum() + len(self.log_std) * math.log(2 * math.pi) / 2
        return mse_loss(outputs, actions, reduction="none") @ (-0.5 * (-2 * self.log_std).exp()) - constant

    def policy(self, deterministic=False):
        """Return a copy of the actor that runs inside the kernel."""
        return self.actor.policy(log_std=self.log_std, normalize=(self.mean, self.std), deterministic=deterministic)


def loss(agent, inputs, actions, old_log_probs, advantages, targets):
    """Return the loss of one minibatch. The critic's two targets are the return and the reward."""
    ratios = (agent.log_probs(inputs, actions) - old_log_probs).exp()
    gains = torch.minimum(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages)
    critic_losses = mse_loss(agent.critic(inputs), targets, reduction="none") @ CRITIC_WEIGHTS
    return (critic_losses - gains).mean()


def learn(agent, rollout, settings):
    """Update the agent on one rollout."""
    inputs = agent.normalized(rollout.observations)
    rollout.rewards *= settings.reward_scale
    with torch.no_grad():
        values = agent.critic(inputs)[..., 0]
        # The next value is that of the following step, except after a truncation and at the end of the rollout.
        next_values, unknown = values.roll(-1, 0), rollout.truncated.clone()
        unknown[-1] = True
        next_values[unknown] = agent.critic(agent.normalized(rollout.next_observations[unknown]))[:, 0]
    advantages = rollout.advantages(values, next_values, settings.gamma, settings.lam)
    targets = torch.stack([values + advantages, rollout.rewards], dim=-1)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    columns = [inputs, rollout.actions, rollout.log_probs, advantages, targets]
    columns = [column.flatten(0, 1) for column in columns]

    for _ in range(settings.epochs):
        order = torch.randperm(values.numel())
        pieces = [column.index_select(0, order).split(settings.batch_size) for column in columns]
        for minibatch in zip(*pieces, strict=True):
            loss(agent, *minibatch).backward()
            agent.actor.step()
            agent.critic.step()
        # A step of PyTorch's optimiser is slow, and `log_std` changes slowly, so it takes only one in each epoch.
        if agent.optimizer:
            agent.optimizer.step()
            agent.optimizer.zero_grad()


def rollouts(task, settings, seed, num_threads=None):
    """Collect a rollout and learn from it, again and again. Yield the agent after each."""
    torch.manual_seed(seed)
    # In same-step autoreset mode, every step is a real transition, so none has to be masked out.
    envs = widestep.make_vec(task, settings.envs, autoreset_mode="SameStep", num_threads=num_threads)
    agent, collector = Agent(envs, settings, seed, num_threads), widestep.Collector(envs, seed=seed)
    agent.track(collector.collect(settings.steps).to_torch().observations.flatten(0, 1), rate=1.0)
    for count in range(1, MAX_ROLLOUTS + 1):
        collector.set_policy(agent.policy())
        rollout = collector.collect(settings.steps).to_torch()
        learn(agent, rollout, settings)
        agent.track(rollout.observations[-1], rate=1 / (count + 1))  # One step of every env is sample enough.
        yield agent


def train(task="HalfCheetah-v5", seed=0, log=print, num_threads=None):
    """Return a policy as soon as it reaches the task's target on the test episodes. Raise if it never does."""
    settings, start = SETTINGS[task], time.perf_counter()
    test_envs = widestep.make_vec(task, settings.test_episodes, num_threads=num_threads)
    test_envs.reset(seed=seed + 1)
    for count, agent in enumerate(rollouts(task, settings, seed, num_threads), start=1):
        if count % settings.test_every == 0:
            policy = agent.policy(deterministic=True)
            score = widestep.evaluate(test_envs, policy).mean()
            steps, seconds = count * settings.envs * settings.steps, time.perf_counter() - start
            log(f"{steps:9,} steps  {seconds:5.2f} s  {steps / seconds:9,.0f} steps a second  return {score:7.1f}")
            if score >= settings.target:
                return policy
    raise RuntimeError(f"{task} did not reach {settings.target} in {MAX_ROLLOUTS} rollouts")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", nargs="?", choices=SETTINGS, default="HalfCheetah-v5")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # The losses are too small to gain from more threads.
    train(arguments.task, arguments.seed)
