"""The Python interface to the compiled learner, which holds PPO's actor, its critic and the state of Adam."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from widestep._base.backends import choose_backend, load_native
from widestep._base.files import Arrays, require_layout
from widestep._base.memory import require_memory
from widestep._learn.action_encoder import ActionEncoder
from widestep._learn.algorithms.ppo.settings import Settings
from widestep._learn.normalizer import InputScaling
from widestep._native.learner import DISTRIBUTIONS, Learner, max_gradient_groups
from widestep._policy.frozen_mlp import ACTIVATIONS

# The compiled learner returns its metrics in this order, and has these three rows in its `state`.
LOSS_METRICS = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")
_STATE_ROWS = ("weights", "first_moments", "second_moments")
_MAX_LOG_STD = 40.0  # Much beyond this magnitude, a variance overflows or underflows in float32.

Layers = list[tuple[np.ndarray, np.ndarray]]  # Each layer has an (outputs, inputs) weight and an (outputs,) bias.


class Samples(NamedTuple):
    """The training data, with one row for each step of each env. The masks are bool, and the rest are float32."""

    observations: np.ndarray
    actions: np.ndarray
    masks: np.ndarray | None
    log_probs: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray


class ActorCritic:
    """An actor and a critic that share no layers, and are trained together by Adam.

    Attributes:
        actor: Views of the actor's live weights and biases, in PyTorch's layout.
        critic: Views of the critic's live weights and biases.
        log_std: A view of the Gaussian policy's log standard deviations. It is empty for other distributions.
    """

    def __init__(
        self, inputs: int, encoder: ActionEncoder, settings: Settings, threads: int, backend: str | None = None
    ) -> None:
        sizes, outputs = [inputs, *settings.hidden], int(encoder.outputs_per_component.sum())
        self._settings = settings
        self._shapes = [
            (fan_out, fan_in) for last in (outputs, 1) for fan_in, fan_out in itertools.pairwise([*sizes, last])
        ]
        self._num_log_stds = outputs if encoder.distribution == "gaussian" else 0
        # Training needs several float32 vectors as long as the parameters, and a gradient for each group of samples.
        vectors = 5 + max_gradient_groups(settings.batch_size)
        require_memory(4 * vectors * sum(map(math.prod, self._shapes)), f"networks with hidden={settings.hidden}")
        self._learner = Learner(
            load_native("learner_kernels", choose_backend(backend)).TABLE_ADDRESS,
            sizes,
            ACTIVATIONS[settings.activation],
            DISTRIBUTIONS[encoder.distribution],
            encoder.outputs_per_component,
            settings.batch_size,
            threads,
        )
        *weights, self.log_std = self._views(self._learner.state[0]).values()
        layers: Layers = list(zip(weights[::2], weights[1::2], strict=True))
        self.actor, self.critic = layers[: len(sizes)], layers[len(sizes) :]

    def initialize(self, rng: np.random.Generator) -> None:
        """Draw orthogonal weights with Stable-Baselines3's gains, so that the actor's first outputs are near zero."""
        for layers, last_gain in ((self.actor, 0.01), (self.critic, 1.0)):
            for index, (weight, _) in enumerate(layers, 1):
                q, r = np.linalg.qr(rng.standard_normal((max(weight.shape), min(weight.shape))))
                q *= np.sign(np.diagonal(r)) * (last_gain if index == len(layers) else math.sqrt(2))
                weight[...] = q if q.shape == weight.shape else q.T
        self.log_std[...] = self._settings.log_std_init or 0

    def values(self, observations: np.ndarray, scaling: InputScaling) -> np.ndarray:
        """Return the critic's (samples,) outputs for float32 observations of shape (samples, inputs)."""
        return self._learner.values(observations, tuple(scaling))

    def train(
        self, samples: Samples, scaling: InputScaling, orders: np.ndarray, learning_rate: float
    ) -> dict[str, float]:
        """Run one epoch for each row of `orders`, and return the mean metrics over all minibatches.

        Each row lists the indices of the samples in the order in which they fill the minibatches. If training diverges
        or is interrupted, the networks and Adam are restored to their earlier state before the exception propagates.
        """
        learner, settings = self._learner, self._settings
        earlier_state, earlier_steps = learner.state.copy(), learner.steps
        try:
            metrics = learner.train(
                samples.observations,
                tuple(scaling),
                *samples[1:],
                orders,
                learning_rate=learning_rate,
                clip_range=settings.clip_range,
                ent_coef=settings.ent_coef,
                vf_coef=settings.vf_coef,
                max_grad_norm=settings.max_grad_norm,
            )
            if metrics is None or not np.isfinite(metrics).all():
                raise FloatingPointError("a loss or its gradient is not finite")
            self._require_no_overflow()
        except BaseException:
            learner.state[...], learner.steps = earlier_state, earlier_steps
            raise
        return dict(zip(LOSS_METRICS, metrics.tolist(), strict=True))

    def _require_no_overflow(self) -> None:
        """Raise FloatingPointError if a weight or `log_std` has grown too large to compute with."""
        with np.errstate(over="ignore"):
            if not np.isfinite(np.square(self._learner.state[0])).all():
                raise FloatingPointError("a weight has overflowed")
        if self._num_log_stds and np.abs(self.log_std).max() > _MAX_LOG_STD:
            raise FloatingPointError(f"log_std has reached {self.log_std[np.abs(self.log_std).argmax()]:.3g}")

    def _views(self, vector: np.ndarray) -> Arrays:
        """Return named views of the weights, biases and `log_std` in a flat vector, without the backend's padding."""
        views: Arrays = {}
        depth = len(self._shapes) // 2
        *layout, (log_std_start, _, _) = self._learner.layout
        for index, ((start, rows, width), (outputs, inputs)) in enumerate(zip(layout, self._shapes, strict=True)):
            matrix = vector[start : start + (rows + 1) * width].reshape(rows + 1, width)
            name = f"{'actor' if index < depth else 'critic'}.{index % depth}"
            views |= {f"{name}.weight": matrix[:inputs, :outputs].T, f"{name}.bias": matrix[rows, :outputs]}
        return views | {"log_std": vector[log_std_start : log_std_start + self._num_log_stds]}

    def _state_views(self) -> Arrays:
        """Return named views of all parameters, and of Adam's two moments for each."""
        rows = zip(_STATE_ROWS, self._learner.state, strict=True)
        return {f"{row}.{name}": view for row, vector in rows for name, view in self._views(vector).items()}

    def state(self) -> Arrays:
        """Return copies of the parameters and of Adam's state, in a form that does not depend on the backend."""
        arrays = {name: view.copy() for name, view in self._state_views().items()}
        return arrays | {"adam_steps": np.array(self._learner.steps, np.int64)}

    def restore(self, arrays: Arrays) -> None:
        """Load the arrays that `state` returned, or raise ValueError if they are invalid."""
        for name, view in self._state_views().items():
            view[...] = require_layout(arrays, name, view.shape, np.float32)
        self._learner.steps = int(require_layout(arrays, "adam_steps", (), np.int64))
        if self._learner.steps < 0 or not np.isfinite(self._learner.state).all() or self._learner.state[2].min() < 0:
            raise ValueError("its weights or their moments are impossible")
