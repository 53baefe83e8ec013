"""A batch of envs, and the Gymnasium interfaces to it: a vector env and a single env."""
