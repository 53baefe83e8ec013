"""Proximal policy optimisation (Schulman et al., 2017)."""

from widestep._learn.algorithms.ppo.algorithm import PPO

__all__ = ["PPO"]
