"""PPO's update in PyTorch, as the oracle: autograd, `torch.distributions`, `clip_grad_norm_` and `torch.optim.Adam`."""

import numpy as np
import torch
from gymnasium import spaces
from torch import distributions, nn

ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU, "silu": nn.SiLU, "gelu": nn.GELU}


def network(weights, name, activation, dtype):
    modules = []
    for index in range(sum(key.startswith(f"{name}.") for key in weights) // 2):
        weight, bias = (torch.tensor(weights[f"{name}.{index}.{part}"], dtype=dtype) for part in ("weight", "bias"))
        linear = nn.Linear(*weight.shape[::-1])
        linear.weight, linear.bias = nn.Parameter(weight), nn.Parameter(bias)
        modules += [linear, ACTIVATIONS[activation]()]
    return nn.Sequential(*modules[:-1])


def weights_in(arrays, row="weights"):
    """One row of a learner's state, by the names of its parameters."""
    return {name.removeprefix(f"{row}."): array for name, array in arrays.items() if name.startswith(f"{row}.")}


class TorchPPO:
    def __init__(self, weights, space, settings, dtype=torch.float64):
        self.space, self.settings, self.dtype = space, settings, dtype
        self.actor, self.critic = (network(weights, name, settings.activation, dtype) for name in ("actor", "critic"))
        self.log_std = nn.Parameter(torch.tensor(weights["log_std"], dtype=dtype))
        self.parameters = {"log_std": self.log_std} if isinstance(space, spaces.Box) else {}
        for name, layers in (("actor", self.actor), ("critic", self.critic)):
            for index, linear in enumerate(layers[::2]):
                self.parameters |= {f"{name}.{index}.weight": linear.weight, f"{name}.{index}.bias": linear.bias}
        self.optimizer = torch.optim.Adam(self.parameters.values(), settings.learning_rate, eps=1e-5)

    def tensor(self, array):
        return torch.as_tensor(np.asarray(array)).to(self.dtype)

    def likelihood(self, observations, actions, masks):
        """Log-probabilities and entropies. A choice is given by its index."""
        outputs = self.actor(observations)
        if isinstance(self.space, spaces.Box | spaces.MultiBinary):
            if isinstance(self.space, spaces.Box):
                each = distributions.Normal(outputs, self.log_std.exp(), validate_args=False)
            else:
                each = distributions.Bernoulli(logits=outputs)
            return each.log_prob(actions).sum(1), each.entropy().sum(1)
        if masks is not None:
            outputs = outputs.masked_fill(~masks, -1e30)
        counts = np.ravel(self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec).tolist()
        parts = [distributions.Categorical(logits=logits) for logits in outputs.split(counts, 1)]
        log_probs = sum(part.log_prob(actions[:, index]) for index, part in enumerate(parts))
        return log_probs, sum(part.entropy() for part in parts)

    def step(self, observations, actions, masks, old_log_probs, advantages, returns, old_values=None):
        settings = self.settings
        if settings.normalize_advantage and len(advantages) > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        log_probs, entropies = self.likelihood(observations, actions, masks)
        ratio = (log_probs - old_log_probs).exp()
        clipped = ratio.clamp(1 - settings.clip_range, 1 + settings.clip_range)
        policy_loss = -torch.min(advantages * ratio, advantages * clipped).mean()
        values = self.critic(observations)[:, 0]
        if settings.clip_range_vf:
            values = old_values + (values - old_values).clamp(-settings.clip_range_vf, settings.clip_range_vf)
        value_loss = nn.functional.mse_loss(values, returns)
        entropy = entropies.mean()
        self.optimizer.zero_grad()
        (policy_loss - settings.ent_coef * entropy + settings.vf_coef * value_loss).backward()
        nn.utils.clip_grad_norm_(self.parameters.values(), settings.max_grad_norm)
        self.optimizer.step()
        approx_kl, clip_fraction = (ratio - 1 - ratio.log()).mean(), (ratio != clipped).double().mean()
        return [figure.item() for figure in (policy_loss, value_loss, entropy, approx_kl, clip_fraction)]

    def train(self, samples, orders):
        """The figures' means over the minibatches."""
        columns = [None if array is None else torch.as_tensor(array) for array in samples]
        columns = [
            column if column is None or column.dtype == torch.bool else column.to(self.dtype) for column in columns
        ]
        figures = [
            self.step(*(None if column is None else column[rows] for column in columns))
            for order in torch.as_tensor(orders).long()
            for rows in order.split(self.settings.batch_size)
        ]
        return np.mean(figures, axis=0)
