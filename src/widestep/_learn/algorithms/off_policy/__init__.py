"""The agents that learn from a replay buffer: SAC, TD3 and DQN."""

from widestep._learn.algorithms.off_policy.dqn import DQN
from widestep._learn.algorithms.off_policy.sac import SAC
from widestep._learn.algorithms.off_policy.td3 import TD3

__all__ = ["DQN", "SAC", "TD3"]
