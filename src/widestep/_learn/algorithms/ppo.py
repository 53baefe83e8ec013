"""Proximal policy optimisation (Schulman et al., 2017): collect, update, and repeat."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any, Self

import gymnasium
import numpy as np
from tqdm import tqdm

from widestep._base.files import Arrays, Stored
from widestep._base.flattening import flatten_alike
from widestep._base.inputs import boolean, finite_number, whole_number
from widestep._base.threads import choose_threads
from widestep._curriculum.curriculum import Curriculum
from widestep._env.seeding import checked_seed, fresh_seed
from widestep._learn.experience import Experience, StoredExperience, envs_and_settings
from widestep._learn.history import History
from widestep._learn.model import Model
from widestep._learn.nesting import nested, within
from widestep._learn.settings import Settings, checked_settings, step_count
from widestep._learn.targets import can_be_copied, in_last_lessons, surely_reaches
from widestep._policy.mlp import MLPPolicy, with_observation_space
from widestep._rollouts.python_policies import require_policy
from widestep._rollouts.python_steps import require_vector_env
from widestep._rollouts.rollout import Rollout

_WEIGHTS, _ENVS, _ORDERS, _ACTIONS, _TRIALS = range(5)  # what a stream of random numbers is for
_FIRST_TRIAL, _SECOND_TRIAL = 32, 128  # episodes: a few to see whether the target is near, and more to be sure
_STEPS_A_TRIAL_STEP = 3  # of training, between trials. A trial's step costs a fraction of one of those.
_UNSEEN_BY_POLICIES = ("RecordEpisodeStatistics", "NormalizeReward", "ClipReward", "ClipAction")


class PPO(Stored):
    """An agent whose collection and updates are compiled. It needs no PyTorch.

    Args:
        envs: A task's id, or any Gymnasium vector env.
        seed: Decides the whole run, for any number of threads.
        curriculum: Applied to the envs now, and updated after each rollout.
        num_threads: The most threads for the updates, and for envs made from an id.
        settings: `num_envs`, `hidden`, `activation`, `n_steps`, `batch_size`, `n_epochs`, `learning_rate`, `anneal`,
            `gamma`, `gae_lambda`, `clip_range`, `ent_coef`, `vf_coef`, `max_grad_norm`, `log_std_init` and
            `normalize`, with Stable-Baselines3's meanings. One left out takes the task's tuned value, or a general one.
    """

    _KIND = "agent"
    _FORMAT_VERSION = 1

    def __init__(
        self,
        envs: str | gymnasium.vector.VectorEnv,
        *,
        seed: int | None = None,
        curriculum: Curriculum | None = None,
        num_threads: int | None = None,
        **settings: Any,
    ) -> None:
        seed, threads = checked_seed(seed), choose_threads(num_threads)
        envs, chosen = envs_and_settings(envs, settings, num_threads)
        model = Model(envs.single_observation_space, envs.single_action_space, chosen, threads)
        self._begin(model, chosen, fresh_seed() if seed is None else seed)
        model.networks.initialize(self._rng(_WEIGHTS))
        self._experience: Experience | StoredExperience = Experience.begin(envs, self._draw_seed(_ENVS), curriculum)
        model.action_space = envs.single_action_space  # the first lessons may have widened it

    def _begin(self, model: Model, settings: Settings, seed: int) -> None:
        self._model, self._settings, self._seed = model, settings, seed
        self._history, self._lock = History(), threading.RLock()
        self._updates = 0
        self._start = self._end = self._next_trial = 0  # in timesteps: of the last `learn`, and its look at the target

    @property
    def num_timesteps(self) -> int:
        """The env steps that `learn` has learned from."""
        return int(self._history.latest("timesteps"))

    @property
    def history(self) -> dict[str, np.ndarray]:
        """Equally long arrays, with an entry for each update of `learn`."""
        return self._history.columns()

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting in force, as keywords for `PPO`."""
        return dict(vars(self._settings))

    @property
    def curriculum(self) -> Curriculum | None:
        return self._experience.curriculum

    def __repr__(self) -> str:
        return f"PPO({self._experience.name}, num_timesteps={self.num_timesteps})"

    def learn(
        self,
        total_timesteps: int,
        callback: Callable[[Self], Any] | None = None,
        progress_bar: bool = False,
        *,
        target: float | None = None,
    ) -> Self:
        """Take this many further env steps, rounded up to whole rollouts. Raise FloatingPointError on diverging.

        Args:
            total_timesteps: With `anneal`, the rate falls to 0 over them. If they are just those that an earlier call
                left untaken, it falls on from where it was.
            callback: Called with the agent after each update. It stops learning by returning False.
            target: Stop once the deterministic policy surely reaches this mean return.
        """
        total = step_count(total_timesteps, "total_timesteps")
        target = None if target is None else finite_number(target, "target")
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback must be callable, not {type(callback).__name__}")
        shown = boolean(progress_bar, "progress_bar")
        with self._lock:
            name = self._live().name
            if (end := self.num_timesteps + total) != self._end:
                self._start, self._end, self._next_trial = self.num_timesteps, end, 0

        # Even a disabled bar takes tqdm's global lock, which Ctrl-C can leave taken. A sweep's threads would then hang.
        with tqdm(desc=name, total=total, unit="step", unit_scale=True) if shown else contextlib.nullcontext() as bar:
            while self.num_timesteps < end:
                with self._lock:
                    experience = self._live()  # a callback may have set other envs
                    self._collect_and_update(experience)
                    reached = target is not None and self._reaches(target, experience)
                if bar is not None:
                    bar.set_postfix_str(f"return {self.history['return_mean'][-1]:.1f}", refresh=False)
                    bar.update(total - max(end - self.num_timesteps, 0) - bar.n)
                answer = callback and callback(self)
                if reached or answer is False or answer is np.False_:
                    break
        return self

    def _live(self) -> Experience:
        self._experience = self._experience.live()
        return self._experience

    def _collect_and_update(self, experience: Experience) -> None:
        settings, began = self._settings, time.perf_counter()
        steps, span = settings.n_steps * settings.num_envs, max(self._end - self._start, 1)
        done = self.num_timesteps - self._start
        rate = settings.learning_rate * (max(1 - done / span, 0) if settings.anneal else 1)

        self._model.action_space = experience.envs.single_action_space  # parameters can move its bounds
        rollout, ended = experience.collect(self._model.policy(False, 0), settings.n_steps)
        try:
            figures = self._update(rollout, rate)
        except ValueError as error:  # all that can be wrong with our own rollout is a number that is not finite
            raise FloatingPointError(
                f"PPO diverged after {self.num_timesteps} steps: in the rollout, {error}"
            ) from None
        self._history.add(steps, time.perf_counter() - began, ended.returns, ended.lengths, figures)
        experience.advance_lessons(ended.returns, (done + steps) / span)

    def _update(self, rollout: Rollout, learning_rate: float) -> dict[str, float]:
        try:
            figures = self._model.update(rollout, learning_rate, self._rng(_ORDERS))
        except FloatingPointError as error:
            advice = "The agent is as it was before this update. Try a lower learning_rate, or normalize=True"
            raise FloatingPointError(f"PPO diverged after {self.num_timesteps} steps: {error}. {advice}") from None
        self._updates += 1
        return figures

    def _reaches(self, target: float, experience: Experience) -> bool:
        if self.num_timesteps < self._next_trial or not in_last_lessons(experience.curriculum):
            return False
        policy, rng = self.policy(), self._rng(_TRIALS)
        returns = experience.trial(policy, _FIRST_TRIAL, rng)
        length = self._history.latest("length_mean", self.num_timesteps / self._settings.num_envs)
        pause = _STEPS_A_TRIAL_STEP * len(returns) * length
        if can_be_copied(experience.envs):  # then a trial is quick and disturbs nothing, so a short run gets more
            pause = min(pause, self.num_timesteps / 3)
        self._next_trial = self.num_timesteps + int(pause)
        return surely_reaches(returns, target) and surely_reaches(experience.trial(policy, _SECOND_TRIAL, rng), target)

    def update(self, rollout: Rollout) -> dict[str, float]:
        """One round of epochs, at the full `learning_rate`, on a rollout with log-probabilities. Return its figures.

        It adds nothing to `history` or `num_timesteps`.
        """
        if not isinstance(rollout, Rollout):
            raise TypeError(f"rollout must be a widestep.Rollout, not {type(rollout).__name__}")
        if len(rollout.batch_shape) != 2:
            raise ValueError(f"the rollout has the batch shape {rollout.batch_shape}, but must have (T, N)")
        if rollout.log_probs is None:
            raise ValueError("the rollout has no log_probs: collect it with agent.policy(deterministic=False)")
        with self._lock:
            return self._update(rollout, self._settings.learning_rate)

    def policy(self, deterministic: bool = True) -> MLPPolicy:
        """A copy of the actor, with the normalisation and the action space in it."""
        with self._lock:
            policy = self._model.policy(deterministic, self._draw_seed(_ACTIONS))
        return with_observation_space(policy, self._model.observation_space)

    def value(self, observations: Any) -> np.ndarray:
        """The critic's estimate of each observation's discounted return, in the units of the rewards that PPO gets."""
        with self._lock:
            return self._model.values(observations)

    def get_env(self) -> gymnasium.vector.VectorEnv:
        """The envs that `learn` steps."""
        with self._lock:
            return self._live().envs

    def set_env(self, envs: gymnasium.vector.VectorEnv) -> None:
        """Reset these envs, and learn on them from now on. Their number and their spaces' shapes must be the same."""
        with self._lock:
            require_vector_env(envs)
            if envs.num_envs != self._settings.num_envs:
                raise ValueError(
                    f"there are {envs.num_envs} envs, but the agent has num_envs={self._settings.num_envs}"
                )
            require_policy(envs, self.policy())
            theirs, ours = envs.single_observation_space, self._model.observation_space
            if not flatten_alike(theirs, ours):
                raise ValueError(f"the envs' observations are {theirs}, but the agent's are {ours}")
            self._experience = Experience.begin(envs, self._draw_seed(_ENVS), self._experience.curriculum)
            self._model.action_space = envs.single_action_space

    def _rng(self, purpose: int) -> np.random.Generator:
        """Decided by the seed and the number of updates, so there is no generator to save."""
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(purpose, self._updates)))

    def _draw_seed(self, purpose: int) -> int:
        return int(self._rng(purpose).integers(2**62))

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        with self._lock:
            (model, model_arrays), (envs, env_arrays) = self._model.parts(), self._experience.parts()
            counts = {"updates": self._updates, "start": self._start, "end": self._end, "next_trial": self._next_trial}
            header = {"seed": self._seed, "settings": self.settings, "model": model, "envs": envs, **counts}
            return header, nested(model=model_arrays, envs=env_arrays, history=self._history.state())

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        agent, settings = cls.__new__(cls), checked_settings(header["settings"])
        model = Model.from_parts(header["model"], within(arrays, "model"), settings, choose_threads())
        agent._begin(model, settings, whole_number(header["seed"], "seed", 0))
        agent._history.restore(within(arrays, "history"))
        agent._updates, agent._start, agent._end, agent._next_trial = (
            whole_number(header[name], name, 0) for name in ("updates", "start", "end", "next_trial")
        )
        agent._experience = StoredExperience(header["envs"], within(arrays, "envs"))
        return agent


def wrappers_before_policy(agent: PPO) -> list[str]:
    """The names of those in a loaded agent's file that change what its policy sees or does."""
    stored = agent._experience
    names = stored.wrapper_names() if isinstance(stored, StoredExperience) else []
    return [name for name in names if name not in _UNSEEN_BY_POLICIES]
