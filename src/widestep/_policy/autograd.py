"""Puts a pass of a `Network` into PyTorch's autograd graph. Only a call with a tensor imports this module."""

from collections.abc import Callable
from typing import Any

import torch

# A network's weights are not tensors, so this stands in for them. Without it, autograd would skip a network whose
# inputs need no gradient.
_WEIGHTS = torch.zeros((), requires_grad=True)


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weights: torch.Tensor, forward: Callable[..., Any]) -> torch.Tensor:
        y, ctx.backward_pass = forward(x, records=True)
        return torch.from_numpy(y)

    @staticmethod
    def backward(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor | None, None, None]:
        if torch.is_grad_enabled():
            raise RuntimeError("a widestep.Network has no second derivatives, so it cannot take create_graph=True")
        dx = ctx.backward_pass(dy, True, ctx.needs_input_grad[0])
        return None if dx is None else torch.from_numpy(dx), None, None


def call_on_tensor(forward: Callable[..., Any], x: torch.Tensor) -> torch.Tensor:
    """Return a network's outputs as a tensor. `forward` is the network's `_forward`."""
    if torch.is_grad_enabled():
        return _Pass.apply(x, _WEIGHTS, forward)  # type: ignore[no-untyped-call]
    return torch.from_numpy(forward(x, records=False)[0])
