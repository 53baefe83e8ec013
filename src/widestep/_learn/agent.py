"""The part of an agent that does not depend on its algorithm: the envs, the `learn` loop, the history and saving."""

import contextlib
import enum
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import gymnasium
import numpy as np
from gymnasium import Space
from numpy.typing import NDArray
from tqdm import tqdm

from widestep._base.descriptors import overridable
from widestep._base.files import Arrays, Stored
from widestep._base.flattening import flatten_alike
from widestep._base.guards import ReentrantGuard
from widestep._base.inputs import boolean, finite_number, whole_number
from widestep._base.stored_trees import under_prefix, with_prefixes
from widestep._curriculum.curriculum import Curriculum
from widestep._env.seeding import checked_seed, fresh_seed
from widestep._env.step_results import Observations
from widestep._env.vector import make_vec
from widestep._learn.evaluation import can_be_copied, require_copyable
from widestep._learn.history import Evaluations, History
from widestep._learn.old_agents import upgraded_header
from widestep._learn.saved_envs import SavedEnvs, checked_thread_limit, store_envs
from widestep._learn.setting_attributes import SettingAttributes
from widestep._learn.settings import AgentSettings, checked_step_count
from widestep._learn.targets import in_last_lessons, surely_reaches
from widestep._learn.training_envs import TrainingEnvs, requested_backend, task_id_of
from widestep._learn.wrapper_warnings import warn_of_wrappers
from widestep._policy.mlp import MLPPolicy, with_observation_space
from widestep._rollouts.python_policies import require_policy
from widestep._rollouts.python_steps import require_vector_env
from widestep._rollouts.rollout import Rollout
from widestep._rollouts.runner import EndedEpisodes
from widestep._tasks.registry import find_task

# An evaluation is short. Only if it shows that the target is reached does a longer one confirm that.
_EVALUATION_EPISODES = 32
_CONFIRMING_EPISODES = 128
# This sets the time between evaluations. An evaluation step costs only a fraction of a training step.
_TRAINING_STEPS_PER_EVALUATION_STEP = 3
# A policy behaves the same with and without these wrappers.
_WRAPPERS_INVISIBLE_TO_POLICIES = ("RecordEpisodeStatistics", "NormalizeReward", "ClipReward", "ClipAction")


class RandomStream(enum.IntEnum):
    """What an agent draws random numbers for. The values are mixed into the seed, so they must never change."""

    INITIAL_WEIGHTS = 0
    ENVS = 1
    MINIBATCHES = 2
    ACTIONS = 3
    EVALUATION = 4


class AgentModel(Protocol):
    """Everything that an algorithm learns, such as its networks and the state of their optimiser."""

    observation_space: Space
    action_space: Space

    def initialize(self, rng: np.random.Generator) -> None:
        """Draw the first weights."""

    def policy(self, deterministic: bool, seed: int) -> MLPPolicy:
        """Return a copy of the current policy."""

    def values(self, observations: Observations) -> np.ndarray:
        """Return the values of observations of any batch shape."""

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        """Return the header and the arrays that store the model in a file."""


class Hardware(NamedTuple):
    """The backend and the thread limit that an agent's updates were asked to use. None means the default."""

    backend: str | None
    num_threads: int | None


class Iteration(NamedTuple):
    """The result of one round of collecting and updating, which becomes one row of the history."""

    num_steps: int
    ended_episodes: EndedEpisodes
    metrics: Mapping[str, float]


class Agent(Stored, SettingAttributes):
    """The base class of all agents.

    An algorithm subclasses it, sets `_SETTINGS` and `_METRICS`, and implements the methods that raise
    NotImplementedError.
    """

    _KIND = "agent"
    _FORMAT_VERSION = 2
    _SETTINGS: ClassVar[type[AgentSettings]]
    _METRICS: ClassVar[tuple[str, ...]]  # The algorithm adds these columns to the history.
    _algorithms: ClassVar[dict[str, type["Agent"]]] = {}

    # A loaded agent holds `SavedEnvs` until it first needs to step them.
    _training_envs: TrainingEnvs | SavedEnvs

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "_SETTINGS" in vars(cls):  # A user's subclass must not take over the loading of files.
            cls._ALGORITHM = cls._SETTINGS.ALGORITHM
            Agent._algorithms[cls._ALGORITHM] = cls

    def __init__(
        self,
        envs: str | gymnasium.vector.VectorEnv,
        *,
        seed: int | None = None,
        curriculum: Curriculum | None = None,
        num_threads: int | None = None,
        **settings: Any,
    ) -> None:
        seed, thread_limit = checked_seed(seed), checked_thread_limit(num_threads)
        envs, all_settings = _envs_and_settings(envs, settings, self._SETTINGS, num_threads)
        warn_of_wrappers(envs, self._ALGORITHM, all_settings.normalize and settings.get("normalize") is None)
        hardware = Hardware(requested_backend(envs), thread_limit)
        model = self._new_model((envs.single_observation_space, envs.single_action_space), all_settings, hardware)
        self._init_agent_state(model, all_settings, fresh_seed() if seed is None else seed, hardware)
        model.initialize(self._rng(RandomStream.INITIAL_WEIGHTS))
        self._start_envs(envs, curriculum)

    def _collect_and_update(self, envs: TrainingEnvs, steps_done: int, steps_planned: int) -> Iteration:
        """Step the envs, learn from those steps, and add 1 to `_updates`. The counts are of this call of `learn`."""
        raise NotImplementedError

    def _learn_from(self, rollout: Rollout) -> dict[str, float]:
        """Train on a user's (T, N) rollout, add 1 to `_updates`, and return the metrics."""
        raise NotImplementedError

    @classmethod
    def _new_model(cls, spaces: tuple[Space, Space], settings: Any, hardware: Hardware) -> AgentModel:
        """Return a model for an observation space and an action space, whose weights are still to be drawn."""
        raise NotImplementedError

    @classmethod
    def _load_model(cls, settings: Any, header: dict[str, Any], arrays: Arrays, hardware: Hardware) -> AgentModel:
        """Rebuild the model from what its `parts` method returned."""
        raise NotImplementedError

    def _with_settings(self, settings: Any) -> AgentModel:
        """Return a model that has learned the same as this one, and that goes on with other settings."""
        return self._load_model(settings, *self._model.parts(), self._hardware)

    def _init_agent_state(self, model: AgentModel, settings: AgentSettings, seed: int, hardware: Hardware) -> None:
        """Set up an agent that has not learned yet, except for its envs."""
        self._model, self._settings, self._seed, self._hardware = model, settings, seed, hardware
        self._history, self._guard = History(self._METRICS), ReentrantGuard("agent")
        self._evaluation_table, self._updates = Evaluations(), 0
        # These are values of `num_timesteps`: the span of the latest `learn`, and when it next checks its target.
        self._learn_start = self._learn_end = self._next_evaluation = 0
        self._sampling_policies = 0, 0  # After this many updates, `policy` has returned this many that sample.
        self._expose_settings(vars(settings))

    def _change_setting(self, name: str, value: object) -> object:
        with self._guard():
            settings = self._SETTINGS.checked(vars(self._settings) | {name: value})
            if isinstance(self._training_envs, TrainingEnvs):
                require_copyable(self._training_envs.envs, settings.evaluate_every)
            self._model, self._settings = self._with_settings(settings), settings
        return getattr(settings, name)

    def _already_uses(self, name: str, value: object) -> bool:
        in_use = {"seed": self._seed, "backend": self._hardware.backend, "num_threads": self._hardware.num_threads}
        in_use |= {space: getattr(self._model, space) for space in ("observation_space", "action_space")}
        if name in ("env", "envs"):
            return isinstance(self._training_envs, TrainingEnvs) and value is self._training_envs.envs
        return name in in_use and (in_use[name] == value) is True

    def _start_envs(self, envs: gymnasium.vector.VectorEnv, curriculum: Curriculum | None) -> None:
        """Reset the envs, and train on them from now on."""
        require_copyable(envs, self._settings.evaluate_every)
        self._training_envs = TrainingEnvs.start(envs, self._draw_seed(RandomStream.ENVS), curriculum)
        self._model.action_space = envs.single_action_space  # The curriculum's lessons may have widened its bounds.

    @property
    def num_timesteps(self) -> int:
        """The total number of env steps that `learn` has trained on, summed over all envs."""
        return int(self._history.latest("timesteps"))

    @property
    def history(self) -> dict[str, np.ndarray]:
        """The training metrics by name, as read-only 1-D arrays with one entry for each update that `learn` made.

        "timesteps" and "episodes" are int64 totals. "time", "return_mean", "length_mean" and the algorithm's own
        metrics, such as its losses, are float64. So is "info/<name>", the mean over the update's steps of each
        single number in a widestep task's info.
        """
        return self._history.columns()

    @overridable
    def evaluations(self) -> dict[str, np.ndarray]:
        """The deterministic policy's scores, as read-only 1-D arrays with one entry for each evaluation.

        "timesteps" is int64, and "return_mean" and "return_std" are float64. They are empty without `evaluate_every`.
        The scores are NaN for an evaluation in which the task's numbers stopped being finite.
        """
        return self._evaluation_table.columns()

    @property
    def settings(self) -> dict[str, Any]:
        """A new dict of all the settings in use, which can be passed to the constructor as keywords."""
        return dict(vars(self._settings))

    @property
    def curriculum(self) -> Curriculum | None:
        """The curriculum that `learn` advances, or None if there is none."""
        return self._training_envs.curriculum

    def __repr__(self) -> str:
        return f"{self._ALGORITHM}({self._training_envs.name}, num_timesteps={self.num_timesteps})"

    def learn(
        self,
        total_timesteps: int,
        callback: Callable[[Self], object] | None = None,
        progress_bar: bool = False,
        *,
        target: float | None = None,
    ) -> Self:
        """Train for a further number of env steps.

        Args:
            total_timesteps: The number of env steps to take, summed over all envs and rounded up to whole rollouts.
                With the `anneal` setting, the learning rate falls to 0 over these steps. If you pass the steps that
                remain from an interrupted call, the learning-rate schedule resumes. With 0, nothing changes.
            callback: A function that is called with the agent after each update. If it returns False, training stops.
            progress_bar: Whether to show a progress bar.
            target: If given, training stops once evaluations show that the deterministic policy reaches this mean
                return, with a margin for noise.

        Returns:
            The agent itself.

        Raises:
            FloatingPointError: If training diverges. The agent stays as it was before the failed update.
            TypeError: If an argument has the wrong type.
            ValueError: If `total_timesteps` is negative, if `target` is not finite, or if it needs a step limit that
                the envs lack. Also if this is a loaded agent whose envs cannot be rebuilt: see `get_env`.

        Examples:
            >>> import widestep
            >>> agent = widestep.PPO("CartPole-v1", seed=0, num_envs=8, n_steps=16)
            >>> agent.learn(200).history["timesteps"].tolist()
            [128, 256]
        """
        total = checked_step_count(total_timesteps, "total_timesteps")
        target = None if target is None else finite_number(target, "target")
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback must be callable, not {type(callback).__name__}")
        shown = boolean(progress_bar, "progress_bar")
        if total == 0:  # The schedule of an interrupted call must survive this.
            return self
        with self._guard():
            name = self._live_envs().name
            if (end := self.num_timesteps + total) != self._learn_end:  # Otherwise this resumes an interrupted call.
                self._learn_start, self._learn_end, self._next_evaluation = self.num_timesteps, end, 0

        # Even a disabled bar takes tqdm's global lock, which Ctrl-C can leave taken. A sweep's threads would then hang.
        with tqdm(desc=name, total=total, unit="step", unit_scale=True) if shown else contextlib.nullcontext() as bar:
            while self.num_timesteps < end:
                with self._guard():
                    envs = self._live_envs()  # The callback may have called `set_env`.
                    self._run_iteration(envs)
                    reached = self._evaluate_if_due(envs, target)
                if bar is not None:
                    bar.set_postfix_str(f"return {self.history['return_mean'][-1]:.1f}", refresh=False)
                    bar.update(total - max(end - self.num_timesteps, 0) - bar.n)
                answer = callback and callback(self)
                if reached or answer is False or answer is np.False_:
                    break
        return self

    def _live_envs(self) -> TrainingEnvs:
        """Return the training envs, after rebuilding them if they are still in their saved form."""
        if isinstance(self._training_envs, SavedEnvs):
            self._training_envs = self._training_envs.restore()
        return self._training_envs

    def _run_iteration(self, envs: TrainingEnvs) -> None:
        """Collect and update once, then add a row to the history and advance the curriculum."""
        start_time = time.perf_counter()
        steps_done, steps_planned = self.num_timesteps - self._learn_start, max(self._learn_end - self._learn_start, 1)
        self._model.action_space = envs.envs.single_action_space  # A change of parameters can move its bounds.
        self._require_num_envs(envs.envs)  # The user may have put other envs inside a wrapper.
        envs.restart_if_moved(lambda: self._draw_seed(RandomStream.ENVS))
        num_steps, ended, metrics = self._collect_and_update(envs, steps_done, steps_planned)
        self._history.add(num_steps, time.perf_counter() - start_time, ended.returns, ended.lengths, metrics)
        envs.advance_curriculum(ended.returns, (steps_done + num_steps) / steps_planned)

    def _evaluate_if_due(self, envs: TrainingEnvs, target: float | None) -> bool:
        """Evaluate the policy if `evaluate_every` or the target calls for it, and return True if that is reached.

        The two keep separate schedules, so that `evaluate_every` does not change when a run stops.
        """
        records = self._evaluation_table.is_due(self.num_timesteps, self._settings.evaluate_every)
        checks = target is not None and self.num_timesteps >= self._next_evaluation and in_last_lessons(envs.curriculum)
        if not (records or checks):
            return False
        policy, rng = self.policy(), self._rng(RandomStream.EVALUATION)
        try:
            returns = envs.evaluate(policy, _EVALUATION_EPISODES, rng)
        except FloatingPointError:
            if checks:  # The check of the target would have raised this without `evaluate_every` too.
                raise
            returns = np.full(1, np.nan)  # Looking at a run must not end it.
        if records:
            self._evaluation_table.add(self.num_timesteps, returns)
        if not checks:
            return False
        episode_length = self._history.latest("length_mean", self.num_timesteps / self._settings.num_envs)
        interval = _TRAINING_STEPS_PER_EVALUATION_STEP * len(returns) * episode_length
        if can_be_copied(envs.envs):
            # Evaluating on a copy is quick and does not disturb training, so a short run can afford more evaluations.
            interval = min(interval, self.num_timesteps / 3)
        self._next_evaluation = self.num_timesteps + int(interval)
        if not surely_reaches(returns, target):
            return False
        return surely_reaches(envs.evaluate(policy, _CONFIRMING_EPISODES, rng), target)

    def policy(self, deterministic: bool = True) -> MLPPolicy:
        """Return a copy of the current policy, which further training does not change.

        Args:
            deterministic: If True, the policy takes the most likely action. Otherwise it samples one, and each policy
                that this method returns has random numbers of its own.

        Returns:
            An `MLPPolicy` that includes the agent's observation normalisation and its action space.

        Raises:
            TypeError: If it is called on observations, as if it were the policy.
        """
        if np.size(deterministic) > 1:
            raise TypeError("agent.policy() returns the policy, so write agent.policy()(observations)")
        with self._guard():
            seed = self._draw_seed(RandomStream.ACTIONS)
            if not deterministic:
                earlier = self._sampling_policies[1] if self._sampling_policies[0] == self._updates else 0
                seed, self._sampling_policies = seed + earlier, (self._updates, earlier + 1)
            return with_observation_space(self._model.policy(deterministic, seed), self._model.observation_space)

    def value(self, observations: Observations) -> NDArray[np.float32]:
        """Return the agent's estimate of the discounted return from each observation.

        Args:
            observations: Observations with any leading batch shape. For a `Dict` or `Tuple` space, pass a dict or
                tuple of such arrays.

        Returns:
            A float32 array of that batch shape, in the units of the rewards that the agent receives. PPO gives its
            critic's value. SAC and TD3 give the smaller of their critics' values for the deterministic action, and DQN
            the largest value of any action.

        Raises:
            TypeError: If the observations are not numeric.
            ValueError: If the observations do not fit the observation space, or are not finite.
        """
        with self._guard():
            return self._model.values(observations)

    def update(self, rollout: Rollout) -> dict[str, float]:
        """Train on a rollout that you collected yourself.

        PPO trains on it for `n_epochs` epochs. The other agents add it to their replay buffer, and then take
        `gradient_steps` steps. The update uses the full `learning_rate`, without annealing, and changes neither
        `history` nor `num_timesteps`.

        Args:
            rollout: A rollout of batch shape (T, N). For PPO it must have `log_probs`, so collect it with
                `agent.policy(deterministic=False)`.

        Returns:
            The algorithm's own metrics, which mean the same as in `history`.

        Raises:
            TypeError: If `rollout` is not a `Rollout`.
            ValueError: If the rollout does not fit the agent's spaces, has non-finite numbers, or lacks `log_probs`
                that PPO needs.
            FloatingPointError: If the update diverges. The networks stay as they were before the call.

        Examples:
            >>> import widestep
            >>> agent = widestep.PPO("CartPole-v1", seed=0)
            >>> envs = widestep.make_vec("CartPole-v1", 8)
            >>> rollout = widestep.Collector(envs, agent.policy(deterministic=False), seed=0).collect(32)
            >>> agent.update(rollout)["entropy"] > 0
            True
        """
        if not isinstance(rollout, Rollout):
            raise TypeError(f"rollout must be a widestep.Rollout, not {type(rollout).__name__}")
        if len(rollout.batch_shape) != 2:
            raise ValueError(f"the rollout has the batch shape {rollout.batch_shape}, but must have (T, N)")
        with self._guard():
            return self._learn_from(rollout)

    def get_env(self) -> gymnasium.vector.VectorEnv:
        """Return the envs that `learn` steps.

        Returns:
            The envs, with their wrappers. A loaded agent rebuilds them on the first call.

        Raises:
            ValueError: If this is a loaded agent whose envs cannot be rebuilt, because they were not widestep's, their
                task is not registered, or the file is damaged.
        """
        with self._guard():
            return self._live_envs().envs

    def set_env(self, envs: gymnasium.vector.VectorEnv) -> None:
        """Reset the given envs, and train on them from now on. Any curriculum carries over to them.

        Args:
            envs: A Gymnasium vector env with the same number of envs as before, and spaces of the same shapes.

        Raises:
            TypeError: If `envs` is not a vector env whose observations and actions are made of arrays.
            ValueError: If the number of envs or their spaces do not match the agent's, or if `evaluate_every` is set
                and the envs or their wrappers are not widestep's.
        """
        with self._guard():
            require_vector_env(envs)
            self._require_num_envs(envs)
            require_policy(envs, self.policy())
            theirs, ours = envs.single_observation_space, self._model.observation_space
            if not flatten_alike(theirs, ours):
                raise ValueError(f"the envs' observations are {theirs}, but the agent's are {ours}")
            self._start_envs(envs, self._training_envs.curriculum)
            if (hardware := self._hardware._replace(backend=requested_backend(envs))) != self._hardware:
                self._model, self._hardware = self._load_model(self._settings, *self._model.parts(), hardware), hardware

    def _require_num_envs(self, envs: gymnasium.vector.VectorEnv) -> None:
        if envs.num_envs != self._settings.num_envs:
            raise ValueError(f"there are {envs.num_envs} envs, but the agent has num_envs={self._settings.num_envs}")

    def _rng(self, stream: RandomStream) -> np.random.Generator:
        """Return a generator that depends only on the seed, the stream and the update count, so none must be saved."""
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(stream.value, self._updates)))

    def _draw_seed(self, stream: RandomStream) -> int:
        return int(self._rng(stream).integers(2**62))

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        with self._guard():
            model_header, model_arrays = self._model.parts()
            if isinstance(envs := self._training_envs, SavedEnvs):
                env_header, env_arrays = envs.header, envs.arrays
            else:
                env_header, env_arrays, omissions = store_envs(envs)
                for message in omissions:
                    warnings.warn(message, stacklevel=3)
            header = {
                "algorithm": self._ALGORITHM,
                "seed": self._seed,
                "num_threads": self._hardware.num_threads,
                "settings": self.settings,
                "model": model_header,
                "envs": env_header,
                "updates": self._updates,
                "start": self._learn_start,
                "end": self._learn_end,
                "next_evaluation": self._next_evaluation,
            }
            tables = {"history": self._history.state(), "evaluations": self._evaluation_table.state()}
            return header, with_prefixes(model=model_arrays, envs=env_arrays, **tables)

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> "Agent":
        header = upgraded_header(header)
        if (algorithm := cls._algorithms.get(header["algorithm"])) is None:
            raise ValueError(f"its algorithm is {header['algorithm']!r}, which is none of {', '.join(cls._algorithms)}")
        envs = SavedEnvs(header["envs"], under_prefix(arrays, "envs"))
        hardware = Hardware(envs.backend, checked_thread_limit(header.get("num_threads")))
        settings = algorithm._SETTINGS.checked(header["settings"])
        model = algorithm._load_model(settings, header["model"], under_prefix(arrays, "model"), hardware)
        agent = algorithm.__new__(algorithm)
        agent._init_agent_state(model, settings, whole_number(header["seed"], "seed", 0), hardware)
        agent._history.restore(under_prefix(arrays, "history"))
        if evaluations := under_prefix(arrays, "evaluations"):  # Older files have none.
            agent._evaluation_table.restore(evaluations)
        agent._updates, agent._learn_start, agent._learn_end, agent._next_evaluation = (
            whole_number(header[name], name, 0) for name in ("updates", "start", "end", "next_evaluation")
        )
        agent._training_envs = envs
        return agent


def _envs_and_settings(
    envs: str | gymnasium.vector.VectorEnv, given: Mapping[str, Any], kind: type[AgentSettings], num_threads: int | None
) -> tuple[gymnasium.vector.VectorEnv, AgentSettings]:
    """Return the envs and the complete settings for the arguments of an agent's constructor."""
    if isinstance(envs, str):
        task = find_task(envs)
        for entry in (*task.definition.parameters, *task.definition.keywords):
            if entry.name in given and entry.name not in kind.names():
                advice = "so give it to widestep.make_vec, and pass those envs in place of the id"
                raise kind.no_such_setting(entry.name, f"that is a parameter of {task.id}, {advice}")
        settings = kind.for_task(task.id, task.default_spaces()[1], given)
        return make_vec(task.id, settings.num_envs, autoreset_mode="SameStep", num_threads=num_threads), settings
    if not isinstance(envs, gymnasium.vector.VectorEnv):
        advice = "; use gymnasium.make_vec, even for one env" if isinstance(envs, gymnasium.Env) else ""
        raise TypeError(f"envs must be a task's id or a Gymnasium vector env, not {type(envs).__name__}{advice}")
    require_vector_env(envs)
    if given.get("num_envs") not in (None, envs.num_envs):
        raise ValueError(f"num_envs is {given['num_envs']!r}, but there are {envs.num_envs} envs")
    return envs, kind.for_task(task_id_of(envs), envs.single_action_space, {**given, "num_envs": envs.num_envs})


def settings_class(algorithm: object) -> type[AgentSettings] | None:
    """Return the class of an algorithm's settings, or None unless it is one of our agents' classes or a subclass."""
    return algorithm._SETTINGS if isinstance(algorithm, type) and issubclass(algorithm, Agent) else None


def wrappers_before_policy(agent: Agent) -> list[str]:
    """Return the names of the wrappers in a freshly loaded agent that change its policy's observations or actions."""
    envs = agent._training_envs
    names = envs.wrapper_names() if isinstance(envs, SavedEnvs) else []
    return [name for name in names if name not in _WRAPPERS_INVISIBLE_TO_POLICIES]
