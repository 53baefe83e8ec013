"""Train on CartPole with Double DQN (Mnih et al., 2015; van Hasselt et al., 2016).

widestep runs the epsilon-greedy policy inside its kernel, and PyTorch updates the Q-network.

python examples/dqn.py [--seed N]
"""

import argparse
import copy
import time

import torch
from torch import nn

import widestep

TASK, TARGET = "CartPole-v1", 475
ENVS, STEPS = 64, 16  # Each iteration collects this many steps from each of this many envs.
UPDATES, BATCH = 12, 256  # Each iteration takes this many gradient steps, and then refreshes the target network.
MAX_ITERATIONS, EPSILON_DECAY_ITERATIONS, FINAL_EPSILON = 1000, 30, 0.1
CAPACITY = 64 * ENVS * STEPS
GAMMA, LEARNING_RATE = 0.98, 0.003
SCALE = torch.tensor([1.0, 1.0, 0.1, 1.0])  # Observations are divided by these typical magnitudes.
TEST_EPISODES = 400  # With this many, a lucky score seldom ends training too early.


class ReplayBuffer:
    """A ring buffer that holds the latest transitions, with one tensor for each field."""

    def __init__(self) -> None:
        self.columns: list[torch.Tensor] = []
        self.added = 0

    def add(self, *columns: torch.Tensor) -> None:
        if not self.columns:
            self.columns = [column.new_empty(CAPACITY, *column.shape[1:]) for column in columns]
        rows = (self.added + torch.arange(len(columns[0]))) % CAPACITY
        for kept, column in zip(self.columns, columns, strict=True):
            kept[rows] = column
        self.added += len(rows)

    def sample(self) -> list[torch.Tensor]:
        rows = torch.randint(min(self.added, CAPACITY), (BATCH,))
        return [column[rows] for column in self.columns]


def epsilon_greedy(q: nn.Sequential, epsilon: float) -> widestep.MLPPolicy:
    """Return a policy that takes the action with the largest Q-value, or with probability epsilon a random one."""
    return widestep.MLPPolicy.from_torch(q, deterministic=True, epsilon=epsilon, normalize=(0, SCALE))


def learn(q: nn.Sequential, optimizer: torch.optim.Optimizer, replay: ReplayBuffer) -> None:
    """Update the Q-network on batches from the replay buffer."""
    target_q = copy.deepcopy(q)
    for _ in range(UPDATES):
        observations, actions, rewards, terminated, next_observations = replay.sample()
        with torch.no_grad():
            best = q(next_observations).argmax(1, keepdim=True)
            # A truncated episode would have continued, so only a termination stops the bootstrapping.
            targets = rewards + GAMMA * ~terminated * target_q(next_observations).gather(1, best)[:, 0]
        loss = nn.functional.mse_loss(q(observations).gather(1, actions[:, None])[:, 0], targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def train(seed: int) -> widestep.MLPPolicy:
    """Return a greedy policy as soon as it reaches the target on the test episodes. Raise if it never does."""
    torch.manual_seed(seed)
    q = nn.Sequential(
        nn.Linear(4, 64), nn.LayerNorm(64), nn.ReLU(), nn.Linear(64, 64), nn.LayerNorm(64), nn.ReLU(), nn.Linear(64, 2)
    )
    optimizer, replay = torch.optim.Adam(q.parameters(), LEARNING_RATE, fused=True), ReplayBuffer()
    # In same-step autoreset mode, every step is a real transition, so none has to be masked out.
    collector = widestep.Collector(widestep.make_vec(TASK, ENVS, autoreset_mode="SameStep"), seed=seed)
    test_envs = widestep.make_vec(TASK, TEST_EPISODES)
    test_envs.reset(seed=seed + 1)

    start = time.perf_counter()
    for iteration in range(1, MAX_ITERATIONS + 1):
        collector.set_policy(epsilon_greedy(q, max(FINAL_EPSILON, 1 - iteration / EPSILON_DECAY_ITERATIONS)))
        rollout = collector.collect(STEPS).to_torch()
        rewards = rollout.rewards * (1 - GAMMA)  # This scaling keeps the Q-values below 1.
        fields = rollout.observations / SCALE, rollout.actions, rewards, rollout.terminated
        replay.add(*(field.flatten(0, 1) for field in (*fields, rollout.next_observations / SCALE)))
        learn(q, optimizer, replay)

        if iteration % 5 == 0:
            policy = epsilon_greedy(q, epsilon=0)
            score, steps = widestep.evaluate(test_envs, policy).mean(), replay.added
            seconds = time.perf_counter() - start
            print(f"{steps:9,} steps  {seconds:5.2f} s  {steps / seconds:9,.0f} steps a second  return {score:7.1f}")
            if score >= TARGET:
                return policy
    raise RuntimeError(f"{TASK} did not reach {TARGET} in {MAX_ITERATIONS} iterations")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    torch.set_num_threads(1)  # The network is too small to gain from more threads.
    train(parser.parse_args().seed)
