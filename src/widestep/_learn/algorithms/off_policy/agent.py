"""The loop that SAC, TD3 and DQN share: step the envs, keep the transitions, and take gradient steps on old ones."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from widestep._base.files import Arrays
from widestep._base.threads import choose_threads
from widestep._learn.agent import Agent, Hardware, Iteration
from widestep._learn.algorithms.off_policy.model import OffPolicyModel
from widestep._learn.algorithms.off_policy.settings import OffPolicySettings
from widestep._learn.algorithms.off_policy.transitions import checked_transitions, own_transitions
from widestep._learn.history import InfoMeans
from widestep._learn.training_envs import TrainingEnvs
from widestep._native.policies import OverflowedOutputs
from widestep._rollouts.rollout import Rollout
from widestep._rollouts.runner import EndedEpisodes

# One row of the history covers about this many env steps. A row for each update would cost as much as a small update.
_STEPS_PER_ROW = 256


class OffPolicyAgent(Agent):
    """The base class of the agents that learn from a replay buffer."""

    _MODEL: ClassVar[type[OffPolicyModel]]

    _model: OffPolicyModel
    _settings: OffPolicySettings

    def _with_settings(self, settings: Any) -> OffPolicyModel:
        self._model.settings = settings  # Rebuilding the model would copy its buffer.
        return self._model

    def _lock_for_saving(self) -> contextlib.AbstractContextManager[object]:
        return self._guard()  # The buffer is written without a copy, so `learn` must wait.

    def _gradient_steps(self, env_steps: int) -> int:
        return env_steps if self._settings.gradient_steps < 0 else self._settings.gradient_steps

    def _collect_and_update(self, envs: TrainingEnvs, steps_done: int, steps_planned: int) -> Iteration:
        model, settings = self._model, self._settings
        steps = settings.num_envs * settings.train_freq
        if not steps_done and model.steps_seen + steps_planned <= settings.learning_starts:
            message = f"this call of learn will train nothing, since learning_starts is {settings.learning_starts:,}"
            warnings.warn(message, stacklevel=4)
        # If a callback has called `learn` too, the outer call goes on past the end of that call's plan.
        updates = max(min(_STEPS_PER_ROW // steps, -((steps_done - steps_planned) // steps)), 1)
        gradient_steps, spaces, ended = self._gradient_steps(steps), (model.observation_space, model.action_space), []
        wants_masks, info = "actor" not in model.networks, InfoMeans()
        with self._rolled_back_if_diverged():
            policy = model.live_policy
            for done in range(steps_done, steps_done + updates * steps, steps):
                progress = min(done / steps_planned, 1.0)
                model.explore(progress)
                rollout, episodes = envs.collect(policy, settings.train_freq, next_masks=wants_masks)
                ended.append(episodes)
                info.add(rollout)
                try:
                    model.remember(own_transitions(rollout, *spaces), steps)
                except ValueError as error:
                    raise FloatingPointError(f"in the rollout, {error}") from None
                learning_rate = settings.learning_rate * (1 - progress if settings.anneal else 1)
                if model.steps_seen > settings.learning_starts:
                    model.train(gradient_steps, learning_rate)
        self._updates += 1
        metrics = model.take_metrics() | {"learning_rate": learning_rate} | info.columns()
        return Iteration(updates * steps, _joined(ended), metrics)

    def _learn_from(self, rollout: Rollout) -> dict[str, float]:
        model, steps = self._model, int(np.prod(rollout.batch_shape))
        transitions = checked_transitions(rollout, model.observation_space, model.action_space)
        with self._rolled_back_if_diverged():
            model.remember(transitions, steps)
            model.train(self._gradient_steps(steps), self._settings.learning_rate)
        self._updates += 1
        return model.take_metrics() | {"learning_rate": self._settings.learning_rate}

    @contextlib.contextmanager
    def _rolled_back_if_diverged(self) -> Iterator[None]:
        """Prepare the model to train, and put its networks back as they were if their numbers stop being finite."""
        model = self._model
        model.prepare()
        model.take_metrics()  # An interrupted call may have left some.
        backup = model.backup()
        try:
            yield
            if model.has_overflowed():
                raise FloatingPointError("a weight has overflowed")
        except (FloatingPointError, OverflowedOutputs) as error:
            model.roll_back(backup)
            raise FloatingPointError(
                f"{self._ALGORITHM} diverged after {self.num_timesteps} steps: {error}. Its networks are as they were "
                "at that count. Try a lower learning_rate, or smaller rewards"
            ) from None

    @classmethod
    def _new_model(cls, spaces: tuple[Any, Any], settings: Any, hardware: Hardware) -> OffPolicyModel:
        return cls._MODEL(*spaces, settings, choose_threads(hardware.num_threads), hardware.backend)

    @classmethod
    def _load_model(
        cls, settings: Any, header: Mapping[str, Any], arrays: Arrays, hardware: Hardware
    ) -> OffPolicyModel:
        return cls._MODEL.from_parts(
            dict(header), arrays, settings, choose_threads(hardware.num_threads), hardware.backend
        )


def _joined(parts: list[EndedEpisodes]) -> EndedEpisodes:
    """Return the episodes of several rollouts. Their `steps` stay counted within each."""
    with_ends = [part for part in parts if len(part.returns)] or parts[:1]
    returns, lengths, steps = (
        np.concatenate([getattr(part, name) for part in with_ends]) for name in ("returns", "lengths", "steps")
    )
    return EndedEpisodes(returns, lengths, steps, sum(part.valid_steps for part in parts))
