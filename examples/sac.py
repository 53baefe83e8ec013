"""Train on Pendulum with Soft Actor-Critic (Haarnoja et al., 2018), written out so that you can change it.

The losses are plain PyTorch. The rollouts, the networks' matrix products, Adam and the target networks' updates run in
widestep's compiled code. To use SAC as it is, `widestep.SAC` is shorter and faster.

python examples/sac.py [--seed N]
"""

import argparse
import math
import time

import torch
from torch.nn.functional import mse_loss, softplus

import widestep

TASK, TARGET, TEST_EPISODES = "Pendulum-v1", -200, 400
ENVS, STEPS, UPDATES = 16, 8, 32  # Each iteration steps all the envs STEPS times, and then takes the gradient steps.
MAX_ITERATIONS, RANDOM_ITERATIONS, TEST_EVERY = 1000, 10, 20
CAPACITY, BATCH = 100_000, 256
HIDDEN, LEARNING_RATE, GAMMA, TAU = (64, 64), 2e-3, 0.98, 0.02


class ReplayBuffer:
    """A ring buffer that holds the latest transitions, with one tensor for each field."""

    def __init__(self):
        self.columns, self.added = [], 0

    def add(self, *fields):
        columns = [field.flatten(0, 1) for field in fields]
        self.columns = self.columns or [column.new_empty(CAPACITY, *column.shape[1:]) for column in columns]
        rows = (self.added + torch.arange(len(columns[0]))) % CAPACITY
        for kept, column in zip(self.columns, columns, strict=True):
            kept[rows] = column
        self.added += len(rows)

    def sample(self):
        rows = torch.randint(min(self.added, CAPACITY), (BATCH,))
        return [column.index_select(0, rows) for column in self.columns]


class Agent:
    """An actor, two critics with their targets, and the entropy's coefficient. The critics see actions from -1 to 1."""

    def __init__(self, inputs, actions, seed):
        seed *= 3  # Each network takes a seed, and no two runs should share one.
        # The actor's outputs are a Gaussian's means, and then its log standard deviations.
        self.actor = widestep.Network(inputs, HIDDEN, 2 * actions, seed=seed, learning_rate=LEARNING_RATE)
        self.critics = [
            widestep.Network(inputs + actions, HIDDEN, 1, seed=seed + k, learning_rate=LEARNING_RATE) for k in (1, 2)
        ]
        self.targets = [critic.copy() for critic in self.critics]
        self.log_alpha, self.target_entropy = torch.tensor(math.log(0.1), requires_grad=True), -actions
        self.alpha_optimizer = torch.optim.Adam([self.log_alpha], LEARNING_RATE, fused=True)

    def sample(self, observations):
        """Return actions that have gone through tanh, and their log-probabilities."""
        mean, log_std = self.actor(observations).chunk(2, dim=1)
        gaussian = torch.distributions.Normal(mean, log_std.clamp(-20, 2).exp(), validate_args=False)
        draws = gaussian.rsample()
        log_slope = 2 * (math.log(2) - draws - softplus(-2 * draws))  # This is the log of tanh's derivative.
        return draws.tanh(), (gaussian.log_prob(draws) - log_slope).sum(1)

    def update(self, observations, actions, rewards, terminated, next_observations):
        """Take one gradient step for the critics, the actor and the entropy's coefficient."""
        alpha = self.log_alpha.detach().exp()
        with torch.no_grad():
            next_actions, log_probs = self.sample(next_observations)
            next_values = torch.minimum(*q_values(self.targets, next_observations, next_actions)) - alpha * log_probs
            # A truncated episode would have continued, so only a termination stops the bootstrapping.
            returns = rewards + GAMMA * ~terminated * next_values
        sum(mse_loss(values, returns) for values in q_values(self.critics, observations, actions)).backward()
        for critic, target in zip(self.critics, self.targets, strict=True):
            critic.step()
            target.move_toward(critic, TAU)

        new_actions, log_probs = self.sample(observations)
        actor_loss = (alpha * log_probs - torch.minimum(*q_values(self.critics, observations, new_actions))).mean()
        alpha_loss = -self.log_alpha * (log_probs.detach().mean() + self.target_entropy)
        (actor_loss + alpha_loss).backward()
        self.actor.step()
        self.alpha_optimizer.step()
        self.alpha_optimizer.zero_grad()
        for critic in self.critics:
            critic.zero_grad()  # The actor's loss went through the critics, but must not train them.


def q_values(critics, observations, actions):
    inputs = torch.cat([observations, actions], dim=1)
    return [critic(inputs)[:, 0] for critic in critics]


def train(seed):
    """Return a policy as soon as it reaches the target on the test episodes. Raise if it never does."""
    torch.manual_seed(seed)
    # In same-step autoreset mode, every step is a real transition, so none has to be masked out.
    envs = widestep.make_vec(TASK, ENVS, autoreset_mode="SameStep")
    test_envs = widestep.make_vec(TASK, TEST_EPISODES)
    test_envs.reset(seed=seed + 1)
    space = envs.single_action_space
    low, high = torch.tensor(space.low), torch.tensor(space.high)
    agent, replay = Agent(envs.single_observation_space.shape[0], space.shape[0], seed), ReplayBuffer()
    collector = widestep.Collector(envs, seed=seed)  # Until it has a policy, it takes random actions.
    acting = {"log_std": "outputs", "squash": True, "action_space": space}

    start = time.perf_counter()
    for iteration in range(1, MAX_ITERATIONS + 1):
        rollout = collector.collect(STEPS).to_torch()
        actions = 2 * (rollout.actions - low) / (high - low) - 1
        replay.add(rollout.observations, actions, rollout.rewards, rollout.terminated, rollout.next_observations)
        if iteration < RANDOM_ITERATIONS:
            continue
        for _ in range(UPDATES):
            agent.update(*replay.sample())
        collector.set_policy(agent.actor.policy(**acting))

        if iteration % TEST_EVERY == 0:
            policy = agent.actor.policy(**acting, deterministic=True)
            score = widestep.evaluate(test_envs, policy).mean()
            print(f"{replay.added:7,} steps  {time.perf_counter() - start:5.2f} s  return {score:7.1f}")
            if score >= TARGET:
                return policy
    raise RuntimeError(f"{TASK} did not reach {TARGET} in {MAX_ITERATIONS} iterations")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    torch.set_num_threads(1)  # The losses are too small to gain from more threads.
    train(parser.parse_args().seed)
