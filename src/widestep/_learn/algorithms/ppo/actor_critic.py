"""The Python interface to PPO's compiled update, with its actor and its critic."""

import math
from typing import NamedTuple

import numpy as np

from widestep._base.files import Arrays
from widestep._learn.action_encoder import ActionEncoder
from widestep._learn.algorithms.ppo.settings import Settings
from widestep._native.ppo_learner import DISTRIBUTIONS, PPOLearner
from widestep._policy.trainable import InputScaling, TrainableMLP, learner_kernels

# The compiled learner returns its metrics in this order.
LOSS_METRICS = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")
_MAX_LOG_STD = 40.0  # Much beyond this magnitude, a variance overflows or underflows in float32.
_KL_MARGIN = 1.5  # As in Stable-Baselines3, an update stops only at this multiple of `target_kl`.


class Samples(NamedTuple):
    """The training data, with one row for each step of each env. The masks are bool, and the rest are float32."""

    observations: np.ndarray
    actions: np.ndarray
    masks: np.ndarray | None
    log_probs: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray
    values: np.ndarray | None = None  # Only `clip_range_vf` needs the critic's values from before the update.


class ActorCritic:
    """An actor and a critic that share no layers, and are trained together by Adam.

    The actor sees only the `actor_columns` of an observation, if they are given.

    Attributes:
        actor: Views of the actor's live weights and biases, in PyTorch's layout.
        critic: Views of the critic's live weights and biases.
        log_std: A view of the Gaussian policy's log standard deviations. It is empty for other distributions.
    """

    def __init__(
        self,
        inputs: int,
        encoder: ActionEncoder,
        settings: Settings,
        threads: int,
        backend: str | None = None,
        actor_columns: np.ndarray | None = None,
    ) -> None:
        self._settings, self._actor_columns = settings, actor_columns
        outputs = int(encoder.outputs_per_component.sum())

        def network(inputs: int, outputs: int, extras: int = 0) -> TrainableMLP:
            sizes = inputs, *settings.hidden, outputs
            return TrainableMLP(
                sizes, settings.activation, threads, backend, extras=extras, batch_size=settings.batch_size
            )

        seen = inputs if actor_columns is None else len(actor_columns)
        self._actor, self._critic = (
            network(seen, outputs, outputs * (encoder.distribution == "gaussian")),
            network(inputs, 1),
        )
        self._natives = self._actor.native, self._critic.native
        self._learner = PPOLearner(
            learner_kernels(backend).TABLE_ADDRESS,
            *self._natives,
            DISTRIBUTIONS[encoder.distribution],
            encoder.outputs_per_component,
        )
        self.actor, self.critic, self.log_std = self._actor.layers, self._critic.layers, self._actor.extras

    def initialize(self, rng: np.random.Generator) -> None:
        """Draw the weights as Stable-Baselines3 does. With `ortho_init`, the actor's first outputs are near zero."""
        for network, last_gain in ((self._actor, 0.01), (self._critic, 1.0)):
            if self._settings.ortho_init:
                network.initialize_orthogonal(rng, last_gain)
            else:
                network.initialize_uniform(rng)
        self.log_std[...] = self._settings.log_std_init or 0

    def values(self, observations: np.ndarray, scaling: InputScaling) -> np.ndarray:
        """Return the critic's (samples,) outputs for float32 observations of shape (samples, inputs)."""
        return self._critic.native.forward(observations, scaling)[:, 0]

    def train(
        self, samples: Samples, scaling: InputScaling, orders: np.ndarray, learning_rate: float
    ) -> dict[str, float]:
        """Run one epoch for each row of `orders`, and return the mean metrics over all minibatches.

        Each row lists the indices of the samples in the order in which they fill the minibatches. If training diverges
        or is interrupted, the networks and Adam are restored to their earlier state before the exception propagates.
        """
        settings, actor_inputs = self._settings, (samples.observations, scaling)
        if (columns := self._actor_columns) is not None:
            seen = InputScaling(scaling.mean[columns], scaling.scale[columns], scaling.limit)
            actor_inputs = _columns_of(samples.observations, columns), seen
        earlier = [(native.state.copy(), native.steps) for native in self._natives]
        for native in self._natives:
            native.weights_changed()
        try:
            metrics = self._learner.train(
                actor_inputs,
                (samples.observations, scaling),
                samples.actions,
                samples.masks,
                samples.log_probs,
                samples.advantages,
                samples.returns,
                None if settings.clip_range_vf is None else samples.values,
                orders,
                batch_size=settings.batch_size,
                learning_rate=learning_rate,
                clip_range=settings.clip_range,
                clip_range_vf=settings.clip_range_vf or math.inf,
                ent_coef=settings.ent_coef,
                vf_coef=settings.vf_coef,
                max_grad_norm=settings.max_grad_norm,
                max_kl=_KL_MARGIN * (settings.target_kl or math.inf),
                normalize_advantage=settings.normalize_advantage,
            )
            if metrics is None or not np.isfinite(metrics).all():
                raise FloatingPointError("a loss or its gradient is not finite")
            self._require_no_overflow()
        except BaseException:
            for native, (state, steps) in zip(self._natives, earlier, strict=True):
                native.state[...], native.steps = state, steps
            raise
        return dict(zip(LOSS_METRICS, metrics.tolist(), strict=True))

    def _require_no_overflow(self) -> None:
        """Raise FloatingPointError if a weight or `log_std` has grown too large to compute with."""
        if self._actor.has_overflowed() or self._critic.has_overflowed():
            raise FloatingPointError("a weight has overflowed")
        if np.abs(self.log_std).max(initial=0) > _MAX_LOG_STD:
            raise FloatingPointError(f"log_std has reached {self.log_std[np.abs(self.log_std).argmax()]:.3g}")

    def state(self) -> Arrays:
        """Return copies of the parameters and of Adam's state, in a form that does not depend on the backend."""
        arrays = self._actor.state("actor", "log_std") | self._critic.state("critic")
        return arrays | {"adam_steps": np.array(self._actor.native.steps, np.int64)}

    def restore(self, arrays: Arrays) -> None:
        """Load the arrays that `state` returned, or raise ValueError if they are invalid."""
        self._actor.restore(arrays, "actor", "log_std")
        self._critic.restore(arrays, "critic")
        self._actor.restore_steps(arrays, "adam_steps")


def _columns_of(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return a contiguous copy of some columns, which are in order. Neighbouring ones copy much faster as a slice."""
    if len(columns) and columns[-1] - columns[0] + 1 == len(columns):
        return np.ascontiguousarray(rows[:, columns[0] : columns[-1] + 1])
    return rows.take(columns, axis=1)
