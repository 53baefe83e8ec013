"""The single `gymnasium.Env` that `gymnasium.make("widestep:widestep/<id>")` builds."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from widestep._base.inputs import real_array
from widestep._env import attributes, drawing
from widestep._env.numpy_generator import NP_RANDOM, NP_RANDOM_SEED, seed_np_random
from widestep._env.seeding import checked_seed
from widestep._env.specs import BATCH_ONLY_KEYWORDS
from widestep._env.step_results import Info, Observations, info_of_env, observation_of_env
from widestep._env.vector import VectorEnv, batch_behind
from widestep._native.task_table import STATUS_ENDED

_OWN_FIELDS = ("_envs", "_ended", "_warned", "_np_random_seed")


def _single_space(name: str) -> Any:
    """Return a property that forwards to a space of the inner vector env, which a parameter change may replace."""
    return property(lambda env: getattr(env._envs, name), lambda env, space: setattr(env._envs, name, space))


class Env(gymnasium.Env):
    """A single env of a widestep task, which `gymnasium.make("widestep:widestep/<id>")` returns inside its wrappers.

    It runs a batch of one env. By default it has no step limit of its own, because `gymnasium.make` adds a `TimeLimit`.

    The physics parameters and `state` are attributes that can be read and assigned. `state` is None before the first
    reset, and afterwards a read-only copy: assign a whole array to change it. A MuJoCo task also has Gymnasium's
    `set_state`, `state_vector`, `data.qpos` and so on. Any other attribute of Gymnasium's env refuses a new value.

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
    np_random, np_random_seed = NP_RANDOM, NP_RANDOM_SEED

    def __init__(self, _task: str = "", **keywords: Any) -> None:
        for name in BATCH_ONLY_KEYWORDS:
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
        if seed is not None:
            seed_np_random(self, seed)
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
        batch = batch_behind(self._envs)
        if not self._warned and batch.ended()[0]:  # Setting the state has cleared the mark already.
            gymnasium.logger.warn("step was called after the episode had ended: call reset first")
            self._warned = True
        with batch.lock:
            batch.arrays["status"] &= ~np.uint8(STATUS_ENDED)
        self._ended = False

    def render(self) -> Any:
        """Draw the env.

        Returns:
            A (height, width, 3) uint8 image in "rgb_array" mode, or a string in "ansi" mode. Without a render mode it
            warns and returns None.
        """
        frames = self._envs.render()
        return frames and frames[0]

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Assign an attribute, as Gymnasium's wrappers ask the env inside them to.

        Args:
            name: The attribute's name.
            value: Its new value.
            force: Whether to create an attribute that does not exist.

        Returns:
            True if it was assigned.

        Raises:
            AttributeError: If the attribute cannot be changed. Otherwise a wrapper would keep the value, to no effect.
        """
        if is_set := force or attributes.is_reserved(batch_behind(self._envs), name) or hasattr(self, name):
            setattr(self, name, value)
        return is_set

    def __getattr__(self, name: str) -> Any:
        # There are no envs yet during construction and unpickling.
        if "_envs" not in vars(self) or not attributes.is_task_attribute(batch := batch_behind(self._envs), name):
            raise AttributeError(f"this env has no attribute {name!r}")
        if name != "state":
            value = attributes.read_attribute(self._envs, batch, name)[0]
            if name == "healthy_reward" and "is_healthy" in batch.task.definition.attributes:
                return value * self.is_healthy  # Gymnasium keeps the parameter itself in `_healthy_reward`.
            return value
        if not batch.started:
            return None
        states = self._envs.get_state()
        states.flags.writeable = False  # Editing this copy in place would silently do nothing, so make that an error.
        return states[0]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OWN_FIELDS or "_envs" not in vars(self):
            return super().__setattr__(name, value)
        batch = batch_behind(self._envs)
        if name == "state":
            self._envs.set_state(value)
        elif attributes.is_reserved(batch, name) and attributes.is_task_attribute(batch, name):
            # A list is this env's own value, but a parameter also takes a sampler, which cannot be in a list.
            is_parameter = batch.task.definition.aliases.get(name, name) in batch.settings
            self._envs.set_attr(name, value if is_parameter else [value])
        else:
            if name in ("render_mode", "_np_random"):
                setattr(self._envs, name, value)
            attributes.check_own_attribute(batch, name, value)
            super().__setattr__(name, value)
