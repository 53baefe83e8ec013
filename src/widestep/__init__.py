"""Thousands of reinforcement-learning environments, stepped in one call."""

from widestep._backends import available_backends
from widestep._samplers import MultiUniform, Normal, Uniform

__all__ = ["MultiUniform", "Normal", "Uniform", "available_backends"]
