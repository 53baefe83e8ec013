"""Proximal policy optimisation (Schulman et al., 2017)."""

from widestep._learn.agent import wrappers_before_policy
from widestep._learn.algorithms.ppo.algorithm import PPO

__all__ = ["PPO", "wrappers_before_policy"]
