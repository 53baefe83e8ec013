"""The single `gymnasium.Env` that `gymnasium.make("widestep:widestep/<id>")` builds."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from widestep._base.inputs import real_array
from widestep._env import drawing
from widestep._env.seeding import checked_seed
from widestep._env.step_results import Info, Observations, info_of_env, observation_of_env
from widestep._env.vector import VectorEnv, batch_behind
from widestep._native.task_table import STATUS_ENDED

_BATCH_ONLY_KEYWORDS = ("num_envs", "autoreset_mode", "episode_stats", "copy")


def _single_space(name: str) -> Any:
    """Return a property that forwards to a space of the inner vector env, which a parameter change may replace."""
    return property(lambda env: getattr(env._envs, name), lambda env, space: setattr(env._envs, name, space))


class Env(gymnasium.Env):
    """A single env of a widestep task, which `gymnasium.make("widestep:widestep/<id>")` returns inside its wrappers.

    It runs a batch of one env. By default it has no step limit of its own, because `gymnasium.make` adds a `TimeLimit`.

    The physics parameters and `state` are attributes that can be read and assigned. `state` is None before the first
    reset, and afterwards a read-only copy: assign a whole array to change it.

    Args:
        _task: The task's id, which Gymnasium's registry supplies.
        **keywords: The keywords of `make_vec`, except `num_envs`, `autoreset_mode`, `episode_stats` and `copy`.

    Raises:
        TypeError: If one of those four keywords is given. `make_vec` lists the other errors.

    Examples:
        >>> import gymnasium
        >>> env = gymnasium.make("widestep:widestep/CartPole-v1", length=0.6)
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, info = env.step(1)
        >>> observation.shape, reward, env.unwrapped.length
        ((4,), 1.0, 0.6)
    """

    metadata: dict[str, Any] = {"render_modes": list(drawing.RENDER_MODES)}  # noqa: RUF012
    observation_space = _single_space("single_observation_space")
    action_space = _single_space("single_action_space")

    def __init__(self, _task: str, **keywords: Any) -> None:
        for name in _BATCH_ONLY_KEYWORDS:
            if name in keywords:
                raise TypeError(f"one env takes no {name!r}: for a batch, use make_vec")
        keywords.setdefault("max_episode_steps", -1)
        self._envs = envs = VectorEnv(_task, 1, autoreset_mode="Disabled", copy=False, **keywords)
        self._ended = self._warned = False
        self.render_mode = envs.render_mode
        self.metadata = {key: envs.metadata[key] for key in ("render_modes", "render_fps")}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Observations, Info]:
        """Start a new episode.

        Args:
            seed: A non-negative integer, or None to continue the current random stream. It also seeds `np_random`,
                although the task does not draw from that generator.
            options: The task's reset options, which hold for this call only.

        Returns:
            The first observation and an info dict.

        Raises:
            TypeError: If `seed` is not an integer, or `options` is not a dict.
            ValueError: If `seed` is negative, or an option has an invalid value.
        """
        seed = checked_seed(seed)
        observations, info = self._envs.reset(seed=seed, options=options)
        super().reset(seed=seed)
        self._ended = self._warned = False
        return observation_of_env(observations, 0), info_of_env(info, 0)

    def step(self, action: ArrayLike) -> tuple[Observations, SupportsFloat, bool, bool, Info]:
        """Advance the env by one step. After the end of an episode it warns once, and keeps stepping.

        Args:
            action: A member of the action space, in any real dtype.

        Returns:
            The observation, the reward as a float, `terminated` and `truncated` as bools, and an info dict.

        Raises:
            TypeError: If the action does not hold real numbers.
            ValueError: If the action has the wrong shape or an invalid value.
            ResetNeeded: If the env has not been reset.
            FloatingPointError: If the physics overflows.
        """
        if self._ended:
            self._resume_ended_episode()
        # Integer actions and plain array observations skip the general helpers, which would slow a step noticeably.
        actions = np.array([action]) if type(action) in (int, np.int64) else real_array(action, "action")[None]
        observations, rewards, terminated, truncated, info = self._envs.step(actions)
        observation = (
            observations[0].copy() if type(observations) is np.ndarray else observation_of_env(observations, 0)
        )
        terminated, truncated = terminated.item(), truncated.item()
        if terminated or truncated:
            self._ended = True
        return observation, rewards.item(), terminated, truncated, info and info_of_env(info, 0)

    def _resume_ended_episode(self) -> None:
        """Clear the mark that the episode has ended, since Gymnasium's own envs let a program step past the end."""
        if not self._warned:
            gymnasium.logger.warn("step was called after the episode had ended: call reset first")
        batch = batch_behind(self._envs)
        with batch.lock:
            batch.arrays["status"] &= ~np.uint8(STATUS_ENDED)
        self._ended, self._warned = False, True

    def render(self) -> Any:
        """Draw the env.

        Returns:
            A (height, width, 3) uint8 image in "rgb_array" mode, or a string in "ansi" mode. Without a render mode it
            warns and returns None.
        """
        frames = self._envs.render()
        return frames and frames[0]

    def _is_task_attribute(self, name: str) -> bool:
        """Return True for `state`, a physics parameter or a derived value, which all live in the batch."""
        if "_envs" not in vars(self):  # The env is still being constructed or unpickled.
            return False
        batch = batch_behind(self._envs)
        return name == "state" or name in batch.settings or name in batch.task.definition.derived

    def __getattr__(self, name: str) -> Any:
        if not self._is_task_attribute(name):
            raise AttributeError(f"this env has no attribute {name!r}")
        if name != "state":
            return self._envs.get_attr(name)[0]
        if not batch_behind(self._envs).started:
            return None
        states = self._envs.get_state()
        states.flags.writeable = False  # Editing this copy in place would silently do nothing, so make that an error.
        return states[0]

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or not self._is_task_attribute(name):
            super().__setattr__(name, value)
        elif name == "state":
            self._envs.set_state(value)
        else:
            self._envs.set_attr(name, value)
