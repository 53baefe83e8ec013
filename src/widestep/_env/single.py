"""One env, as a `gymnasium.Env`: what `gymnasium.make("widestep:widestep/<id>")` builds."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from widestep._base.inputs import real_array
from widestep._env import drawing
from widestep._env.reporting import info_of_env, observation_of_env
from widestep._env.seeding import checked_seed
from widestep._env.vector import VectorEnv, batch_behind
from widestep._native.engine import STATUS_ENDED

_FOR_BATCHES = ("num_envs", "autoreset_mode", "episode_stats", "copy")


def _single_space(name: str) -> Any:
    """A property for the batch's space of this name, which parameters may widen."""
    return property(lambda env: getattr(env._envs, name), lambda env, space: setattr(env._envs, name, space))


class Env(gymnasium.Env):
    """A batch of one env, with no step limit: `gymnasium.make` adds its own.

    Its keywords are those of `make_vec` that suit one env. `state` and the physics parameters are attributes.
    """

    metadata: dict[str, Any] = {"render_modes": list(drawing.MODES)}  # noqa: RUF012
    observation_space = _single_space("single_observation_space")
    action_space = _single_space("single_action_space")

    def __init__(self, _task: str, **keywords: Any) -> None:
        for name in _FOR_BATCHES:
            if name in keywords:
                raise TypeError(f"one env takes no {name!r}: for a batch, use make_vec")
        keywords.setdefault("max_episode_steps", -1)
        self._envs = envs = VectorEnv(_task, 1, autoreset_mode="Disabled", copy=False, **keywords)
        self._ended = self._warned = False
        self.render_mode = envs.render_mode
        self.metadata = {key: envs.metadata[key] for key in ("render_modes", "render_fps")}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        seed = checked_seed(seed)
        observations, info = self._envs.reset(seed=seed, options=options)
        super().reset(seed=seed)
        self._ended = self._warned = False
        return observation_of_env(observations, 0), info_of_env(info, 0)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._ended:
            self._go_on()
        actions = np.array([action]) if type(action) in (int, np.int64) else real_array(action, "action")[None]
        observations, rewards, terminated, truncated, info = self._envs.step(actions)
        observation = (
            observations[0].copy() if type(observations) is np.ndarray else observation_of_env(observations, 0)
        )
        terminated, truncated = terminated.item(), truncated.item()
        if terminated or truncated:
            self._ended = True
        return observation, rewards.item(), terminated, truncated, info and info_of_env(info, 0)

    def _go_on(self) -> None:
        """Gymnasium's own envs let a program step past the end of an episode."""
        if not self._warned:
            gymnasium.logger.warn("step was called after the episode had ended: call reset first")
        batch = batch_behind(self._envs)
        with batch.lock:
            batch.arrays["status"] &= ~np.uint8(STATUS_ENDED)
        self._ended, self._warned = False, True

    def render(self) -> Any:
        frames = self._envs.render()
        return frames and frames[0]

    def _has_attribute(self, name: str) -> bool:
        if "_envs" not in vars(self):  # while it is made or unpickled
            return False
        batch = batch_behind(self._envs)
        return name == "state" or name in batch.settings or name in batch.task.definition.derived

    def __getattr__(self, name: str) -> Any:
        if not self._has_attribute(name):
            raise AttributeError(f"this env has no attribute {name!r}")
        if name != "state":
            return self._envs.get_attr(name)[0]
        if not batch_behind(self._envs).started:
            return None
        states = self._envs.get_state()
        states.flags.writeable = False  # it is a copy, so an edit would do nothing
        return states[0]

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or not self._has_attribute(name):
            super().__setattr__(name, value)
        elif name == "state":
            self._envs.set_state(value)
        else:
            self._envs.set_attr(name, value)
