"""The base classes of widestep's wrappers, and the functions through which rollouts use a stack of wrappers.

"Raw" rewards are those that the envs gave, before any of widestep's wrappers clipped or scaled them.
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, TypeAlias

import gymnasium
import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike, NDArray

from widestep._base.backends import choose_backend, load_native
from widestep._base.files import Arrays, require_readable_version
from widestep._base.inputs import env_mask, finite_number
from widestep._env.batch import Batch, batch_of
from widestep._env.batched_spaces import batched
from widestep._env.inspection import autoreset_mode_of, layers_of
from widestep._env.seeding import Seeds
from widestep._env.snapshot import Snapshot
from widestep._env.step_results import Observations, StepResult
from widestep._env.vector import VectorEnv, batch_behind
from widestep.wrappers._attributes import GuardedWrapper, not_forwarded
from widestep.wrappers._kernel_setup import KernelSetup, RolloutSteps
from widestep.wrappers._old_pickles import upgraded_from_version_1
from widestep.wrappers._snapshot import WrappedSnapshot, matching_parts

_FORMAT_VERSION = 2  # This is the version of a pickled wrapper.
_NOT_PICKLED = ("_kernels", "_last_raw_rewards", "_raw_reward_sums")

_USE_UNWRAPPED = "use envs.unwrapped.{}"
_BYPASSES = "envs.unwrapped.{} exists, but the wrappers neither transform nor learn of what it does"

# Selects envs: a slice for all of them, or else a bool mask or an array of ids.
EnvIndex: TypeAlias = slice | np.ndarray


class Wrapper(GuardedWrapper):
    """A vector wrapper that works both from Python and inside a compiled rollout.

    From Python, `step` and `reset` apply the wrapper's compiled arithmetic to whole arrays. A compiled rollout calls
    neither of them. It calls `_before_rollout` and `_after_rollout`, and does the same arithmetic in the kernel.
    """

    # Maps each name in a pickle to the attribute that holds the value. Each subclass lists only what it adds. The keys
    # are part of the file format, whereas the private attributes may be renamed.
    _PICKLED_STATE: ClassVar[Mapping[str, str]] = {
        "env": "env",
        "observation_space": "_observation_space",
        "action_space": "_action_space",
        "single_observation_space": "_single_observation_space",
        "single_action_space": "_single_action_space",
        "metadata": "_metadata",
        "resets_next_step": "_resets_next_step",
        "resets_same_step": "_resets_same_step",
        "frozen": "_frozen",
        "records_raw_rewards": "_records_raw_rewards",
    }
    # In the kernel, a wrapper inside `RepeatAction` sees only the last step of each repeated action. A wrapper that
    # must see every step sets this to False, and such a stack is then stepped from Python.
    _FITS_KERNEL_INSIDE_REPEAT: ClassVar[bool] = True

    _resets_next_step: bool
    _resets_same_step: bool
    _last_raw_rewards: np.ndarray  # These are the last step's, and exist only if `_records_raw_rewards` is True.
    _raw_reward_sums: np.ndarray | None = None

    get_attr = not_forwarded(_USE_UNWRAPPED)
    set_attr = not_forwarded(_USE_UNWRAPPED)
    set_params = not_forwarded(_USE_UNWRAPPED)
    get_state = not_forwarded(_USE_UNWRAPPED)
    set_state = not_forwarded(_BYPASSES)
    simulate = not_forwarded(_BYPASSES)
    step_async = not_forwarded("use step, because envs.unwrapped.{} would bypass the wrappers")
    reset_async = not_forwarded("use reset, because envs.unwrapped.{} would bypass the wrappers")

    def __init__(self, env: gymnasium.vector.VectorEnv) -> None:
        if not isinstance(env, gymnasium.vector.VectorEnv):
            raise TypeError(f"{type(self).__name__} wraps a Gymnasium vector env, not {type(env).__name__}")
        super().__init__(env)
        self._frozen = False
        self._records_raw_rewards = False
        self._read_inner_envs()
        self._load_kernels()

    def _replace_env(self, env: gymnasium.vector.VectorEnv) -> None:
        old_count = self.num_envs
        super()._replace_env(env)
        self._read_inner_envs()
        self._load_kernels()
        if env.num_envs != old_count:
            for name in ("observation_space", "action_space"):
                if (own := getattr(self, f"_single_{name}")) is not None:
                    self._set_space(name, own)

    def _read_inner_envs(self) -> None:
        """Note what this wrapper must know about the layers inside it. A subclass adds what it needs."""
        mode = autoreset_mode_of(self.env)
        self.__dict__["_resets_next_step"] = mode == AutoresetMode.NEXT_STEP
        self.__dict__["_resets_same_step"] = mode == AutoresetMode.SAME_STEP

    def _load_kernels(self) -> None:
        """Load the wrappers' compiled arithmetic, for the envs' own backend if they have one."""
        batch = batch_of(self.env.unwrapped)
        self._kernels = load_native("wrappers", batch.backend if batch else choose_backend())

    def step(self, actions: ArrayLike, env_ids: ArrayLike | None = None) -> StepResult:
        """Step the wrapped envs.

        Args:
            actions: One action for each env that is stepped.
            env_ids: The indices of the envs to step, or None for all. The wrapped envs must take this argument too,
                as widestep's do.

        Returns:
            `(observations, rewards, terminated, truncated, info)`, with one row for each env that was stepped.
        """
        return self.env.step(actions) if env_ids is None else self.env.step(actions, env_ids=env_ids)

    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        """Reset the wrapped envs, and clear what this wrapper keeps about their running episodes.

        Args:
            seed: The seed, or list of seeds, for the wrapped envs.
            options: Options for the wrapped envs. If "reset_mask" holds an (N,) bool array, only the envs that it
                marks are reset.

        Returns:
            `(observations, info)`. The observations cover all envs, even after a partial reset.

        Raises:
            TypeError: If the reset mask does not hold bools.
            ValueError: If the reset mask does not have the shape (N,).
        """
        reset_envs: EnvIndex = slice(None)
        if isinstance(options, dict) and "reset_mask" in options:
            reset_envs = env_mask(options["reset_mask"], "options['reset_mask']", self.num_envs)
            # Pass a copy of the options, because Gymnasium's envs remove the mask from the dict.
            options = options | {"reset_mask": reset_envs.copy()}
        observations, info = self.env.reset(seed=seed, options=options)
        if isinstance(reset_envs, slice):
            self._read_inner_envs()  # A wrapper inside this one may have been given other envs.
        return self._after_reset(observations, reset_envs), info

    def _after_reset(self, observations: Observations, reset_envs: EnvIndex) -> Observations:
        """Start new episodes in the selected envs, and return the wrapped observations of all envs."""
        return observations

    def snapshot(self) -> WrappedSnapshot:
        """Return a copy of the state of the envs, of this wrapper and of every wrapper inside it, for `restore`.

        Besides the envs' own snapshot, it holds the stacked frames, the sums of the running episodes, the queues of
        finished ones, and the normalisation statistics. It leaves out the wrappers' settings, such as `gamma`, and any
        attributes that you or a subclass added.

        Returns:
            A snapshot, which can be restored any number of times, pickled, or written with its `save(path)` method for
            `widestep.load`.

        Raises:
            TypeError: If the envs, or a wrapper inside this one, are not widestep's.

        Examples:
            >>> import widestep
            >>> envs = widestep.wrappers.FrameStackObservation(widestep.make_vec("CartPole-v1", 3), 4)
            >>> observations, info = envs.reset(seed=0)
            >>> snapshot = envs.snapshot()
            >>> first = envs.step([0, 1, 1])[0]
            >>> observations = envs.restore(snapshot)
            >>> print((envs.step([0, 1, 1])[0] == first).all())
            True
        """
        bare, wrappers = self._snapshot_layers()
        envs = bare.snapshot()
        states = [{name: array.copy() for name, array in each._running_state().items()} for each in wrappers]
        return WrappedSnapshot(envs, [type(each).__name__ for each in wrappers], states)

    def restore(self, snapshot: WrappedSnapshot | Snapshot) -> Observations:
        """Put the envs and the wrappers in the state that a snapshot recorded. A refused snapshot changes nothing.

        Args:
            snapshot: The result of `snapshot` or `widestep.load`. It must come from the same wrappers in the same
                order, around envs that match as for `VectorEnv.restore`. A snapshot of bare envs is enough if none of
                the wrappers keeps any state.

        Returns:
            The observations of the restored envs, as this wrapper gives them.

        Raises:
            TypeError: If the argument is not a snapshot, or the envs or a wrapper inside this one are not widestep's.
            ValueError: If the snapshot is damaged, or comes from envs or wrappers that do not match.
        """
        bare, wrappers = self._snapshot_layers()
        names, current = [type(each).__name__ for each in wrappers], [each._running_state() for each in wrappers]
        envs, states = matching_parts(snapshot, names, current)
        observations = bare.restore(envs)
        for wrapper, state in zip(wrappers, states, strict=True):
            observations = wrapper._restore_state(state, observations)
        return observations

    def _snapshot_layers(self) -> tuple[VectorEnv, list["Wrapper"]]:
        """Return the bare envs and the wrappers, innermost first, or raise TypeError unless all are widestep's."""
        *wrappers, bare = layers_of(self)
        if not isinstance(bare, VectorEnv):
            raise TypeError(f"snapshots need envs from widestep.make_vec, not {type(bare).__name__}")
        for wrapper in wrappers:
            if not isinstance(wrapper, Wrapper):
                raise TypeError(f"a snapshot cannot hold {type(wrapper).__name__}, which is not from widestep.wrappers")
        return bare, wrappers[::-1]

    def _running_state(self) -> Arrays:
        """Return what this wrapper adds to a snapshot. The names are part of the file format."""
        return {}

    def _restore_state(self, state: Arrays, observations: Observations) -> Observations:
        """Copy a checked `_running_state` into this wrapper, and return the restored envs' wrapped observations."""
        return self._observe_again(observations)

    def _record_raw_rewards(self, rewards: np.ndarray, env_ids: ArrayLike | None) -> None:
        self.__dict__["_last_raw_rewards"] = rewards
        if self._raw_reward_sums is not None:
            self._raw_reward_sums[slice(None) if env_ids is None else as_ids(env_ids)] += rewards

    def _set_space(self, name: str, single: Space) -> None:
        """Set both the single and the batched form of "observation_space" or "action_space"."""
        setattr(self, f"single_{name}", single)
        setattr(self, name, batched(single, self.num_envs))

    def _local_batch(self) -> Batch:
        """Return the batch behind the wrapped envs, or raise TypeError if they are not from `make_vec`."""
        if not isinstance(bare := self.env.unwrapped, VectorEnv):
            raise TypeError(f"{type(self).__name__} needs envs from widestep.make_vec, not {type(bare).__name__}")
        return batch_behind(bare)

    @classmethod
    def _pickled_attributes(cls) -> dict[str, str]:
        """Return the `_PICKLED_STATE` tables of this class and all its bases, merged."""
        tables = (vars(base).get("_PICKLED_STATE", {}) for base in reversed(cls.__mro__))
        return {name: attribute for table in tables for name, attribute in table.items()}

    def _owns(self, name: str) -> bool:
        return super()._owns(name) or name in _NOT_PICKLED or name in self._pickled_attributes().values()

    def __getstate__(self) -> dict[str, Any]:
        """Return the wrapper's own named "state", and as "attributes" whatever a user or a subclass has added."""
        attributes = {name: value for name, value in vars(self).items() if name not in _NOT_PICKLED}
        state = {
            name: attributes.pop(attribute)
            for name, attribute in self._pickled_attributes().items()
            if attribute in attributes  # A subclass may have replaced a public attribute with a property.
        }
        return {"format_version": _FORMAT_VERSION, "state": state, "attributes": attributes}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        require_readable_version("pickled wrapper", pickled.get("format_version"), _FORMAT_VERSION)
        attribute_for = self._pickled_attributes()
        if pickled["format_version"] == 1:
            pickled = upgraded_from_version_1(pickled, attribute_for)
        vars(self).update(pickled["attributes"])
        vars(self).update({attribute_for[name]: value for name, value in pickled["state"].items()})
        self._frozen = False  # An evaluation that is under way will thaw only the original.
        self._load_kernels()

    def __del__(self) -> None:
        """Do nothing. Older versions of Gymnasium would close the envs, which their owner may still be using."""

    # `WrapperStack` calls the methods below on behalf of rollouts.

    def _repeats(self) -> int:
        """Return the maximum number of steps that the wrapped envs take in one step of this wrapper."""
        return 1

    def _fits_kernel(self) -> bool:
        """Return True if the kernel can do this wrapper's work for these envs' spaces."""
        return True

    def _needs_warm_up(self) -> bool:
        """Return True if the statistics cover only a reset, so that normalising by them would give huge values."""
        return False

    def _before_rollout(self, setup: KernelSetup) -> None:
        """Add this wrapper's part to the setup of a rollout that is about to run in the kernel."""

    def _after_rollout(self, setup: KernelSetup, steps: RolloutSteps) -> None:
        """Update this wrapper from a finished rollout, and change `steps` to what the next wrapper out would see."""

    def _observe_again(self, observations: Observations) -> Observations:
        """Return the wrapped observations of envs that have not stepped since this wrapper last saw them."""
        return observations


class RewardWrapper(Wrapper):
    """A wrapper that changes rewards, and so passes on the raw ones of the nearest such wrapper inside it."""

    _PICKLED_STATE: ClassVar = {"inner_reward_wrapper": "_inner_reward_wrapper"}
    _FITS_KERNEL_INSIDE_REPEAT = False

    def _read_inner_envs(self) -> None:
        super()._read_inner_envs()
        self._inner_reward_wrapper = outermost_reward_wrapper(self.env)
        self._records_raw_rewards = True


class EpisodeWrapper(Wrapper):
    """A wrapper that keeps state for each running episode.

    In next-step autoreset mode, the step after the end of an episode only resets the env. That step belongs to no
    episode, so this class tracks which envs are about to take one.
    """

    _PICKLED_STATE: ClassVar = {"in_episode": "_in_episode"}

    def __init__(self, env: gymnasium.vector.VectorEnv) -> None:
        super().__init__(env)
        self._in_episode = np.ones(self.num_envs, np.bool_)

    def _replace_env(self, env: gymnasium.vector.VectorEnv) -> None:
        if env.num_envs != self.num_envs:
            raise ValueError(
                f"env has {env.num_envs} envs, but this {type(self).__name__} keeps the episodes of {self.num_envs}; "
                "make a new wrapper"
            )
        super()._replace_env(env)

    def _after_reset(self, observations: Observations, reset_envs: EnvIndex) -> Observations:
        self._in_episode[reset_envs] = True
        return observations

    def _running_state(self) -> Arrays:
        return {"in_episode": self._in_episode}

    def _restore_state(self, state: Arrays, observations: Observations) -> Observations:
        self._in_episode = state["in_episode"].copy()
        return observations

    def _track_step(self, terminated: np.ndarray, truncated: np.ndarray, ids: np.ndarray | None) -> np.ndarray:
        """Record which episodes ended, and return a mask of the rows that were real steps rather than resets."""
        valid = self._in_episode if ids is None else self._in_episode[ids]
        if self._resets_next_step:
            in_episode = self._kernels.still_running(terminated, truncated)
            if ids is None:
                self.__dict__["_in_episode"] = in_episode
            else:
                self._in_episode[ids] = in_episode
        return valid

    def _after_rollout(self, setup: KernelSetup, steps: RolloutSteps) -> None:
        self._track_step(steps.terminated[-1], steps.truncated[-1], None)


class WrapperStack:
    """Widestep envs together with their wrappers, if any, all of which are widestep's. `stack_of` makes one.

    Attributes:
        envs: The outermost wrapper, or the bare envs.
        batch: The batch behind the bare envs.
    """

    def __init__(self, envs: gymnasium.vector.VectorEnv) -> None:
        *wrappers, bare = layers_of(envs)
        self.envs: Any = envs  # Gymnasium's type would not allow a list of seeds in `reset`.
        self.batch = batch_behind(bare)
        self._wrappers: list[Wrapper] = wrappers[::-1]  # The innermost wrapper comes first.

    # A user may change `num_repeats` between rollouts, so neither of these two properties is cached.

    @property
    def repeats(self) -> int:
        """The maximum number of steps that the bare envs take for each action."""
        repeats = 1
        for wrapper in self._wrappers:
            repeats *= wrapper._repeats()
        return repeats

    @property
    def fits_kernel(self) -> bool:
        """Whether a rollout through these wrappers can run in the kernel."""
        can_repeat = True
        for wrapper in self._wrappers:
            if not (wrapper._fits_kernel() and (can_repeat or wrapper._repeats() == 1)):
                return False
            can_repeat &= wrapper._FITS_KERNEL_INSIDE_REPEAT
        return True

    def needs_warm_up(self) -> bool:
        """Return True if a normalising wrapper needs warm-up steps before its statistics are usable."""
        return any(wrapper._needs_warm_up() for wrapper in self._wrappers)

    def spaces(self) -> tuple[Space, Space]:
        """Return the observation space and the action space of one env, as a policy sees them."""
        if self._wrappers:
            return self.envs.single_observation_space, self.envs.single_action_space
        return self.batch.observation_space, self.batch.action_space

    def kernel_setup(self, updates_wrappers: bool) -> KernelSetup:
        """Return the kernel's setup for a rollout, which changes the wrappers only if `updates_wrappers`."""
        setup = KernelSetup(self.batch.count, self.batch.fields.observations, updates_wrappers, repeats=self.repeats)
        for wrapper in self._wrappers:
            wrapper._before_rollout(setup)
        return setup

    def after_rollout(self, setup: KernelSetup, steps: RolloutSteps) -> None:
        """Update the wrappers from a finished rollout, and overwrite its rewards with the outermost wrapper's."""
        rewards = steps.rewards
        for wrapper in self._wrappers:
            wrapper._after_rollout(setup, steps)
        if steps.rewards is not rewards:
            rewards[...] = steps.rewards

    def observe(self) -> tuple[Observations, dict[str, Any]]:
        """Return the current observations and info without stepping. The caller must hold the batch's lock."""
        observations, info = self.batch.observe()
        for wrapper in self._wrappers:
            observations = wrapper._observe_again(observations)
        return observations, info


def stack_of(envs: gymnasium.vector.VectorEnv) -> WrapperStack | None:
    """Return the envs as a `WrapperStack`, or None if the bare envs or any wrapper are not widestep's.

    A user's subclass does not count as widestep's, because it may override `step`, which the kernel would not call.
    """
    *wrappers, bare = layers_of(envs)
    are_ours = all(type(wrapper).__module__ == "widestep.wrappers" for wrapper in wrappers)  # `publish` sets this.
    return WrapperStack(envs) if are_ours and type(bare) is VectorEnv else None


def outermost_reward_wrapper(envs: gymnasium.vector.VectorEnv) -> Wrapper | None:
    """Return the outermost wrapper that records raw rewards, or None if none of widestep's changes the rewards."""
    return next((layer for layer in layers_of(envs) if isinstance(layer, Wrapper) and layer._records_raw_rewards), None)


def raw_rewards(reward_wrapper: Wrapper | None, rewards: np.ndarray) -> np.ndarray:
    """Return the raw rewards of the step that has just returned `rewards`."""
    return rewards if reward_wrapper is None else reward_wrapper._last_raw_rewards


@contextlib.contextmanager
def summing_raw_rewards(reward_wrapper: Wrapper | None) -> Iterator[np.ndarray | None]:
    """Yield an (N,) array that sums each env's raw rewards during the block, or None if there is no reward wrapper.

    A sum is needed because another library's wrapper may step the envs several times within one of its own steps.
    """
    if reward_wrapper is None:
        yield None
        return
    try:
        reward_wrapper.__dict__["_raw_reward_sums"] = np.zeros(reward_wrapper.num_envs)
        yield reward_wrapper._raw_reward_sums
    finally:
        reward_wrapper.__dict__["_raw_reward_sums"] = None


@contextlib.contextmanager
def frozen(envs: gymnasium.vector.VectorEnv) -> Iterator[None]:
    """Stop widestep's wrappers around the envs from updating their statistics during the block."""
    wrappers = [layer for layer in layers_of(envs) if isinstance(layer, Wrapper) and not layer._frozen]
    try:
        for wrapper in wrappers:
            wrapper._frozen = True
        yield
    finally:
        for wrapper in wrappers:
            wrapper._frozen = False


def as_ids(env_ids: ArrayLike | None) -> NDArray[np.int64] | None:
    """Return the ids as an index array. They are not checked, because the wrapped envs have already accepted them."""
    return None if env_ids is None else np.asarray(env_ids, np.int64)


def positive_number(value: object, name: str) -> float:
    """Return the value as a float, or raise if it is not a finite number above 0."""
    if (number := finite_number(value, name)) <= 0:
        raise BadBound(f"{name} is {number}, but must be above 0")
    return number


class BadBound(gymnasium.error.InvalidBound, ValueError):
    """An invalid bound. Callers can catch it as ValueError, or as the InvalidBound that Gymnasium's wrappers raise."""
