"""Makes random networks for tests, and computes their outputs in plain NumPy as a reference."""

import itertools

import gymnasium
import numpy as np

import widestep


def random_layers(sizes, members=None, seed=0):
    """Return float32 (W, b) pairs for these layer sizes, with a leading axis if there are `members`."""
    rng, lead = np.random.default_rng(seed), () if members is None else (members,)
    return [
        (
            np.float32(rng.normal(0, inputs**-0.5, (*lead, outputs, inputs))),
            np.float32(rng.normal(0, 0.3, (*lead, outputs))),
        )
        for inputs, outputs in itertools.pairwise(sizes)
    ]


def forward(layers, observations):
    """Return the float64 outputs of a tanh network, for (..., N, in) observations."""
    values = np.asarray(observations, np.float64)
    for index, (weight, bias) in enumerate(layers):
        if weight.ndim == 3:
            members = np.arange(values.shape[-2]) % len(weight)
            weight, bias = weight[members], bias[members]
        values = (weight @ (np.tanh(values) if index else values)[..., None])[..., 0] + bias
    return values


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def policy_for(envs, members=None, deterministic=False, seed=0):
    """Return a small policy with random weights that fits the envs, and its layers."""
    space = envs.single_action_space
    discrete = isinstance(space, gymnasium.spaces.Discrete)
    sizes = [envs.single_observation_space.shape[0], 9, space.n if discrete else space.shape[0]]
    layers = random_layers(sizes, members, seed)
    log_std = None if discrete or (deterministic and sizes[-1] == 1) else 0.5
    return widestep.MLPPolicy(layers, log_std=log_std, deterministic=deterministic), layers
