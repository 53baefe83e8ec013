"""A batch of envs, and the Gymnasium faces over it."""
