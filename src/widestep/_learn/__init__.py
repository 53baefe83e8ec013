"""Agents, the learning algorithms that they run, and sweeps over many agents."""
