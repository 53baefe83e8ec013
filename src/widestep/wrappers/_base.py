"""What all our wrappers share, and what rollouts ask of a stack of them."""

import contextlib
from collections.abc import Iterator
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from widestep._base.backends import choose_backend, load_native
from widestep._base.files import require_readable_version
from widestep._base.inputs import env_mask, finite_number
from widestep._env.any_env import autoreset_mode_of, layers_of
from widestep._env.batch import Batch, batch_of
from widestep._env.batched_spaces import batched
from widestep._env.vector import VectorEnv, batch_behind
from widestep.wrappers._stages import Outcome, Plan

_FORMAT_VERSION = 1  # of a pickle, which holds the attributes by name

StepResult = tuple[Any, Any, Any, Any, dict[str, Any]]


class Wrapper(gymnasium.vector.VectorWrapper):
    """`step` and `reset` apply a wrapper's compiled stage to whole arrays. A rollout calls the hooks at the end."""

    env: Any
    _tally: np.ndarray | None = None
    _can_be_repeated: ClassVar[bool] = True  # in the kernel, which shows it only the last of an action's repeats

    def __init__(self, env: gymnasium.vector.VectorEnv) -> None:
        if not isinstance(env, gymnasium.vector.VectorEnv):
            raise TypeError(f"{type(self).__name__} wraps a Gymnasium vector env, not {type(env).__name__}")
        super().__init__(env)
        mode = autoreset_mode_of(env)
        self._resets_next_step, self._resets_same_step = (
            mode == AutoresetMode.NEXT_STEP,
            mode == AutoresetMode.SAME_STEP,
        )
        self._frozen = False
        self._own_rewards: Any = None  # of the last step, if this wrapper or one beneath has changed them
        self._keeps_own_rewards = False
        self._load_stages()

    def _load_stages(self) -> None:
        batch = batch_of(self.env.unwrapped)
        self._stages: Any = load_native("stages", batch.backend if batch else choose_backend())

    def step(self, actions: Any, env_ids: Any = None) -> StepResult:
        """Step all envs, or those of `env_ids` if the wrapped envs can."""
        return self.env.step(actions) if env_ids is None else self.env.step(actions, env_ids=env_ids)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Reset all envs, or those of `options["reset_mask"]`."""
        chosen: Any = slice(None)
        if isinstance(options, dict) and "reset_mask" in options:
            chosen = env_mask(options["reset_mask"], "options['reset_mask']", self.num_envs)
            options = options | {"reset_mask": chosen.copy()}  # Gymnasium's envs remove it from the dict
        observations, info = self.env.reset(seed=seed, options=options)
        return self._after_reset(observations, chosen), info

    def _after_reset(self, observations: Any, chosen: Any) -> Any:
        """`chosen` indexes the envs that were reset. Return all envs' observations."""
        return observations

    def _keep_own(self, rewards: Any, env_ids: Any) -> None:
        self._own_rewards = rewards
        if self._tally is not None:
            self._tally[slice(None) if env_ids is None else as_ids(env_ids)] += rewards

    def _set_space(self, name: str, single: gymnasium.Space) -> None:
        setattr(self, f"single_{name}", single)
        setattr(self, name, batched(single, self.num_envs))

    def _local_batch(self) -> Batch:
        if not isinstance(bare := self.env.unwrapped, VectorEnv):
            raise TypeError(f"{type(self).__name__} needs envs from widestep.make_vec, not {type(bare).__name__}")
        return batch_behind(bare)

    def __getstate__(self) -> dict[str, Any]:
        attributes = vars(self) | {"_own_rewards": None, "_tally": None}
        del attributes["_stages"]
        return {"format_version": _FORMAT_VERSION, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_readable_version("pickled wrapper", state.get("format_version"), _FORMAT_VERSION)
        vars(self).update(state["attributes"])
        self._load_stages()

    def __del__(self) -> None:
        """Older Gymnasiums would close the envs, which their owner may still be using."""

    def _repeats(self) -> int:
        return 1

    def _fits_kernel(self) -> bool:
        return True

    def _is_untaught(self) -> bool:
        """Whether it has seen only a reset, and would magnify what follows."""
        return False

    def _join(self, plan: Plan) -> None:
        """Add this wrapper's part to a rollout that is about to run in the kernel."""

    def _finish(self, plan: Plan, outcome: Outcome) -> None:
        """Learn from that rollout, and leave in `outcome` what the next wrapper would have been given."""

    def _observe_again(self, observations: Any) -> Any:
        """What it shows of envs that have not moved since it last saw them."""
        return observations


class EpisodeFollower(Wrapper):
    """A wrapper that keeps something for each running episode, and so must know next-step mode's filler steps."""

    def __init__(self, env: gymnasium.vector.VectorEnv) -> None:
        super().__init__(env)
        self._running = np.ones(self.num_envs, np.bool_)

    def _after_reset(self, observations: Any, chosen: Any) -> Any:
        self._running[chosen] = True
        return observations

    def _note_step(self, terminated: Any, truncated: Any, ids: np.ndarray | None) -> np.ndarray:
        """Return which rows of the step were valid: not the filler that resets an env."""
        valid = self._running if ids is None else self._running[ids]
        if self._resets_next_step:
            running = ~(terminated | truncated)
            if ids is None:
                self._running = running
            else:
                self._running[ids] = running
        return valid

    def _finish(self, plan: Plan, outcome: Outcome) -> None:
        self._note_step(outcome.terminated[-1], outcome.truncated[-1], None)


class Stack:
    """Widestep envs, bare or in our own wrappers alone. Get one from `stack_of`."""

    def __init__(self, envs: Any) -> None:
        *wrappers, bare = layers_of(envs)
        self.envs, self.batch = envs, batch_behind(bare)
        self._wrappers: list[Wrapper] = wrappers[::-1]  # the innermost first
        self.repeats, self.fits_kernel, repeatable = 1, True, True
        for wrapper in self._wrappers:
            self.fits_kernel &= wrapper._fits_kernel() and (repeatable or wrapper._repeats() == 1)
            self.repeats *= wrapper._repeats()
            repeatable &= wrapper._can_be_repeated

    def is_untaught(self) -> bool:
        return any(wrapper._is_untaught() for wrapper in self._wrappers)

    def spaces(self) -> tuple[Any, Any]:
        """The single observation and action spaces that a policy meets."""
        if self._wrappers:
            return self.envs.single_observation_space, self.envs.single_action_space
        return self.batch.observation_space, self.batch.action_space

    def plan(self, learns: bool) -> Plan:
        plan = Plan(self.batch.count, self.batch.fields.observations, learns, repeats=self.repeats)
        for wrapper in self._wrappers:
            wrapper._join(plan)
        return plan

    def finish(self, plan: Plan, outcome: Outcome) -> None:
        """The rewards become the outermost wrapper's, in place."""
        rewards = outcome.rewards
        for wrapper in self._wrappers:
            wrapper._finish(plan, outcome)
        if outcome.rewards is not rewards:
            rewards[...] = outcome.rewards

    def observe(self) -> tuple[Any, dict[str, Any]]:
        """Observations and info of the envs as they are. It needs the batch's lock."""
        observations, info = self.batch.observe()
        for wrapper in self._wrappers:
            observations = wrapper._observe_again(observations)
        return observations, info


def stack_of(envs: Any) -> Stack | None:
    """A subclass may have changed `step`, so only our classes themselves count."""
    *wrappers, bare = layers_of(envs)
    are_ours = all(type(wrapper).__module__.startswith(f"{__package__}.") for wrapper in wrappers)
    return Stack(envs) if are_ours and type(bare) is VectorEnv else None


def keeper_of_own_rewards(envs: Any) -> Wrapper | None:
    """The outermost of our wrappers that gives other rewards than the envs' own, if any does."""
    return next((layer for layer in layers_of(envs) if isinstance(layer, Wrapper) and layer._keeps_own_rewards), None)


def own_rewards(keeper: Wrapper | None, rewards: Any) -> Any:
    """Those of the step that has just given `rewards`, before any of our wrappers changed them."""
    return rewards if keeper is None else keeper._own_rewards


@contextlib.contextmanager
def tally_of_own_rewards(keeper: Wrapper | None) -> Iterator[np.ndarray | None]:
    """Each env's sum of them during the block, in which another library's wrapper may take several steps."""
    if keeper is None:
        yield None
        return
    try:
        keeper._tally = np.zeros(keeper.num_envs)
        yield keeper._tally
    finally:
        keeper._tally = None


@contextlib.contextmanager
def frozen(envs: Any) -> Iterator[None]:
    """Meanwhile, our wrappers around the envs keep their statistics as they are."""
    wrappers = [layer for layer in layers_of(envs) if isinstance(layer, Wrapper) and not layer._frozen]
    try:
        for wrapper in wrappers:
            wrapper._frozen = True
        yield
    finally:
        for wrapper in wrappers:
            wrapper._frozen = False


def as_ids(env_ids: Any) -> np.ndarray | None:
    """Ids that the envs have accepted, as an index."""
    return None if env_ids is None else np.asarray(env_ids, np.int64)


def as_flags(flags: Any) -> np.ndarray:
    return np.ascontiguousarray(flags, np.bool_)


def as_floats(values: Any) -> np.ndarray:
    """Contiguous, and float64 unless they are float32."""
    array = np.ascontiguousarray(values)
    return (
        array if array.dtype.char in "fd" and array.flags.aligned and array.dtype.isnative else array.astype(np.float64)
    )


def positive_number(value: Any, name: str) -> float:
    if (number := finite_number(value, name)) <= 0:
        raise BadBound(f"{name} is {number}, but must be above 0")
    return number


class BadBound(gymnasium.error.InvalidBound, ValueError):
    """Caught both as what Gymnasium's wrappers raise and as the built-in."""
