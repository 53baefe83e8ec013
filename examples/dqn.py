"""Double DQN (Mnih et al., 2015; van Hasselt et al., 2016): widestep explores inside its kernel, and PyTorch learns.

python examples/dqn.py [--seed N]
"""

import argparse
import copy
import time

import torch
from torch import nn

import widestep

TASK, TARGET = "CartPole-v1", 475
ENVS, STEPS = 64, 16  # of each round
UPDATES, BATCH = 12, 256  # of each round, after which the target network catches up
MAX_ROUNDS, EXPLORING_ROUNDS, LAST_EPSILON = 1000, 30, 0.1
CAPACITY = 64 * ENVS * STEPS
GAMMA, LEARNING_RATE = 0.98, 0.003
SCALE = torch.tensor([1.0, 1.0, 0.1, 1.0])  # typical sizes of the observations
TEST_EPISODES = 400  # enough that a lucky score seldom stops training


class Replay:
    """The latest transitions."""

    def __init__(self) -> None:
        self.columns: list[torch.Tensor] = []
        self.added = 0

    def add(self, *columns: torch.Tensor) -> None:
        if not self.columns:
            self.columns = [column.new_empty(CAPACITY, *column.shape[1:]) for column in columns]
        places = (self.added + torch.arange(len(columns[0]))) % CAPACITY
        for kept, column in zip(self.columns, columns, strict=True):
            kept[places] = column
        self.added += len(places)

    def sample(self) -> list[torch.Tensor]:
        rows = torch.randint(min(self.added, CAPACITY), (BATCH,))
        return [column[rows] for column in self.columns]


def policy_of(q: nn.Sequential, epsilon: float) -> widestep.MLPPolicy:
    """Takes the action of the largest value, or with the chance epsilon a random one."""
    return widestep.MLPPolicy.from_torch(q, deterministic=True, epsilon=epsilon, normalize=(0, SCALE))


def learn(q: nn.Sequential, optimizer: torch.optim.Optimizer, replay: Replay) -> None:
    target_q = copy.deepcopy(q)
    for _ in range(UPDATES):
        observations, actions, rewards, terminated, successors = replay.sample()
        with torch.no_grad():
            best = q(successors).argmax(1, keepdim=True)
            # An episode that was only truncated would have gone on, so its successor still has a value.
            targets = rewards + GAMMA * ~terminated * target_q(successors).gather(1, best)[:, 0]
        loss = nn.functional.mse_loss(q(observations).gather(1, actions[:, None])[:, 0], targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def train(seed: int) -> widestep.MLPPolicy:
    torch.manual_seed(seed)
    q = nn.Sequential(
        nn.Linear(4, 64), nn.LayerNorm(64), nn.ReLU(), nn.Linear(64, 64), nn.LayerNorm(64), nn.ReLU(), nn.Linear(64, 2)
    )
    optimizer, replay = torch.optim.Adam(q.parameters(), LEARNING_RATE, fused=True), Replay()
    # In same-step mode every step of a rollout is a true transition.
    collector = widestep.Collector(widestep.make_vec(TASK, ENVS, autoreset_mode="SameStep"), seed=seed)
    test_envs = widestep.make_vec(TASK, TEST_EPISODES)
    test_envs.reset(seed=seed + 1)

    start = time.perf_counter()
    for rounds in range(1, MAX_ROUNDS + 1):
        collector.set_policy(policy_of(q, max(LAST_EPSILON, 1 - rounds / EXPLORING_ROUNDS)))
        rollout = collector.collect(STEPS).to_torch()
        rewards = rollout.rewards * (1 - GAMMA)  # keeps values below 1
        fields = rollout.observations / SCALE, rollout.actions, rewards, rollout.terminated
        replay.add(*(field.flatten(0, 1) for field in (*fields, rollout.next_observations / SCALE)))
        learn(q, optimizer, replay)

        if rounds % 5 == 0:
            policy = policy_of(q, epsilon=0)
            score, steps = widestep.evaluate(test_envs, policy).mean(), replay.added
            seconds = time.perf_counter() - start
            print(f"{steps:9,} steps  {seconds:5.2f} s  {steps / seconds:9,.0f} steps a second  return {score:7.1f}")
            if score >= TARGET:
                return policy
    raise RuntimeError(f"{TASK} did not reach {TARGET} in {MAX_ROUNDS} rounds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    torch.set_num_threads(1)  # the network is too small to gain from more
    train(parser.parse_args().seed)
