"""Moves physics parameters from lesson to lesson as the agent learns."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import gymnasium
import numpy as np

from widestep._base.files import require_readable_version
from widestep._base.guards import Guard
from widestep._base.inputs import finite_array, finite_number
from widestep._curriculum.lessons import Criteria, Lesson, Value, read_lessons
from widestep._env.batch import batch_of, cut_episodes_short
from widestep._tasks.params import changed, default_settings
from widestep._tasks.samplers import Sampler, Uniform, sampler_from_json, sampler_to_json

_FORMAT_VERSION = 1  # of the pickled state, which holds only built-in types
_NEW_MEAN_WEIGHT = 0.75


@dataclass(frozen=True)
class _Standing:
    """How far one parameter has come. The counts and the sum start again after each verdict on the reward."""

    lesson: int = 0
    episodes: int = 0  # towards min_lesson_length
    judged: int = 0  # the episodes in `total`
    total: float = 0.0
    signal: float | None = None  # the last verdict's smoothed mean


class Curriculum:
    """Lessons for physics parameters, each parameter moving on by its own criteria. Make one with `from_yaml`."""

    def __init__(self, plan: Mapping[str, tuple[Lesson, ...]]) -> None:
        if not isinstance(plan, Mapping) or not all(isinstance(lessons, tuple) for lessons in plan.values()):
            raise TypeError("make a curriculum with Curriculum.from_yaml(path)")
        self._plan = dict(plan)
        self._standings = dict.fromkeys(plan, _Standing())
        self._progress = 0.0
        self._since_change = 0  # episodes that have ended since any lesson began, or all envs were reset
        self._checked_task: str | None = None
        self._guard = Guard("curriculum")

    @classmethod
    def from_yaml(cls, path: str | os.PathLike[str]) -> Self:
        """Read the `environment_parameters` section of a Unity ML-Agents configuration of at most 256 KiB."""
        return cls(read_lessons(path))

    @property
    def params(self) -> dict[str, Any]:
        """The current lessons' values, as keywords for `make_vec` or `set_params`."""
        return {name: self._plan[name][lesson].value for name, lesson in self.lessons.items()}

    @property
    def lessons(self) -> dict[str, int]:
        """The index of each parameter's current lesson."""
        return {name: standing.lesson for name, standing in self._standings.items()}

    @property
    def progress(self) -> float:
        """The share of training that is done. Any thread may raise it, and the next `update` acts on that."""
        return self._progress

    @progress.setter
    def progress(self, progress: float) -> None:
        progress = _checked_progress(progress)
        with self._guard.in_turn():
            self._progress = max(self._progress, progress)

    def __repr__(self) -> str:
        return f"Curriculum(lessons={self.lessons})"

    def update(self, envs: gymnasium.vector.VectorEnv, returns: Any, progress: float = 0.0) -> bool:
        """Count newly ended episodes, and move each parameter whose lesson is complete to its next one.

        New values apply from each env's next reset. If this raises, nothing has changed.

        Args:
            envs: The widestep envs, bare or wrapped, that were given `params`.
            returns: Of the episodes that ended since the last call, oldest first. It may be empty.
            progress: The share of training that is done. The largest so far counts.

        Returns:
            True if a lesson advanced.
        """
        check_lessons(self, envs)
        bare: Any = envs.unwrapped
        ended = finite_array(returns, "returns", np.float64, copy=False)
        if ended.ndim > 1:
            raise ValueError(f"returns has shape {ended.shape}, but must be a list with a number for each episode")
        ended = ended.reshape(-1)
        progress = _checked_progress(progress)

        with self._guard.in_turn():
            progress = max(self._progress, progress)
            # The first num_envs to end are no fair sample: they are the shortest, or began under the last lesson.
            fair = ended[max(0, bare.num_envs - self._since_change) :]
            episodes = len(fair if any(self.lessons.values()) else ended)
            standings, changes, cut_short = dict(self._standings), {}, False
            for name, standing in self._standings.items():
                if (criteria := self._plan[name][standing.lesson].criteria) is None:
                    continue
                standing = replace(standing, episodes=standing.episodes + episodes)
                if criteria.measure == "reward":
                    standing, complete = _judge_reward(standing, criteria, fair, bare.num_envs)
                else:
                    complete = standing.episodes >= criteria.min_lesson_length and progress > criteria.threshold
                if complete:
                    standing = _Standing(standing.lesson + 1)
                    changes[name] = _from_next_reset(self._plan[name][standing.lesson].value)
                    cut_short |= criteria.require_reset
                standings[name] = standing
            if changes:
                bare.set_params(**changes)
            if cut_short:
                cut_episodes_short(bare)
            since_change = 0 if changes else self._since_change + len(ended)
            self._standings, self._progress, self._since_change = standings, progress, since_change
            return bool(changes)

    def __getstate__(self) -> dict[str, Any]:
        with self._guard.in_turn():
            return {
                "version": _FORMAT_VERSION,
                "plan": {name: [_stored(lesson) for lesson in lessons] for name, lessons in self._plan.items()},
                "standings": {name: asdict(standing) for name, standing in self._standings.items()},
                "progress": self._progress,
                "since_change": self._since_change,
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_readable_version("curriculum", state["version"], _FORMAT_VERSION)
        Curriculum.__init__(self, {name: tuple(map(_restored, lessons)) for name, lessons in state["plan"].items()})
        self._standings = {name: _Standing(**standing) for name, standing in state["standings"].items()}
        self._progress, self._since_change = state["progress"], state["since_change"]


def begin_lessons(curriculum: Curriculum, envs: gymnasium.vector.VectorEnv) -> None:
    """Give the current lessons to envs that are about to be reset, all at once."""
    check_lessons(curriculum, envs)
    bare: Any = envs.unwrapped
    with curriculum._guard.in_turn():
        bare.set_params(**curriculum.params)
        curriculum._since_change = 0


def check_lessons(curriculum: Curriculum, envs: gymnasium.vector.VectorEnv) -> None:
    """Raise unless every lesson suits the envs' task, so that a bad one does not surface hours into training."""
    batch = batch_of(getattr(envs, "unwrapped", None))
    if batch is None:
        raise TypeError(f"a curriculum needs widestep envs, not {type(envs).__name__}")
    if batch.task.id == curriculum._checked_task:
        return
    defaults = default_settings(batch.task)
    for name, lessons in curriculum._plan.items():
        for index, lesson in enumerate(lessons):
            try:
                changed(batch.task, defaults, {name: lesson.value}, 1)
            except ValueError as error:
                raise ValueError(f"in lesson {index} of the curriculum, {error}") from None
    curriculum._checked_task = batch.task.id


def lesson_counts(curriculum: Curriculum) -> dict[str, int]:
    """How many lessons each parameter has."""
    return {name: len(lessons) for name, lessons in curriculum._plan.items()}


def last_params(curriculum: Curriculum) -> dict[str, Any]:
    """What `params` is once every parameter has reached its last lesson."""
    return {name: lessons[-1].value for name, lessons in curriculum._plan.items()}


def _checked_progress(progress: Any) -> float:
    if finite_number(progress, "progress") < 0:
        raise ValueError(f"progress is {progress}, but must not be negative")
    return float(progress)


def _judge_reward(standing: _Standing, criteria: Criteria, fair: np.ndarray, num_envs: int) -> tuple[_Standing, bool]:
    """Each episode goes into one verdict only, so that the smoothing does not depend on how often `update` runs."""
    standing = replace(standing, judged=standing.judged + len(fair), total=standing.total + float(fair.sum()))
    if standing.judged < num_envs or standing.episodes < criteria.min_lesson_length:
        return standing, False
    signal = standing.total / standing.judged
    if criteria.signal_smoothing and standing.signal is not None:
        signal = _NEW_MEAN_WEIGHT * signal + (1 - _NEW_MEAN_WEIGHT) * standing.signal
    return _Standing(standing.lesson, signal=signal), signal > criteria.threshold


def _from_next_reset(value: Value) -> Value:
    """`set_params` would apply a number at once, in the middle of episodes."""
    return Uniform(value, value) if isinstance(value, float) else value


def _stored(lesson: Lesson) -> dict[str, Any]:
    return {
        "value": sampler_to_json(lesson.value) if isinstance(lesson.value, Sampler) else lesson.value,
        "criteria": lesson.criteria and asdict(lesson.criteria),
    }


def _restored(stored: dict[str, Any]) -> Lesson:
    value, criteria = stored["value"], stored["criteria"]
    return Lesson(sampler_from_json(value) if isinstance(value, list) else value, criteria and Criteria(**criteria))
