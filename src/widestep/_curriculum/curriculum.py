"""Defines `Curriculum`, which decides when each physics parameter advances to its next lesson."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from widestep._base.files import require_readable_version
from widestep._base.guards import Guard
from widestep._base.inputs import finite_array, finite_number
from widestep._base.paths import FilePath
from widestep._curriculum.lessons import Criteria, Lesson, LessonValue, read_lessons
from widestep._env.batch import batch_of, cut_episodes_short
from widestep._tasks.params import changed, default_settings
from widestep._tasks.samplers import Sampler, Uniform, sampler_from_json, sampler_to_json

# The version of the pickled state. That state holds only built-in types, so it can also be saved as JSON.
_FORMAT_VERSION = 1
# With `signal_smoothing`, the newest mean return gets this weight and the previous smoothed mean gets the rest.
_NEW_MEAN_WEIGHT = 0.75


@dataclass(frozen=True)
class _LessonState:
    """The current lesson of one parameter, and what has been counted towards completing it.

    The counts and the sum restart after each check of the reward threshold. Pickles store these field names.

    Attributes:
        lesson: The index of the current lesson.
        episodes: The number of episodes that count towards `min_lesson_length`.
        judged: The number of returns that are summed in `total`.
        total: The sum of the returns that the next check will average.
        signal: The smoothed mean return at the previous check, or None before the lesson's first check.
    """

    lesson: int = 0
    episodes: int = 0
    judged: int = 0
    total: float = 0.0
    signal: float | None = None


class Curriculum:
    """A sequence of lessons for each of some physics parameters. Create one with `Curriculum.from_yaml`.

    A lesson gives its parameter a value or a sampler, until the agent meets the lesson's completion criteria. Each
    parameter advances on its own. Pass the curriculum to a `Collector` or to `PPO`, or call `update` in your own loop.

    Examples:
        >>> import pathlib, tempfile
        >>> import widestep
        >>> text = '''
        ... environment_parameters:
        ...   length:
        ...     curriculum:
        ...       - value: 1.0
        ...         completion_criteria: {measure: progress, threshold: 0.5}
        ...       - value: 0.25
        ... '''
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "lessons.yaml")
        ...     _ = path.write_text(text)
        ...     curriculum = widestep.Curriculum.from_yaml(path)
        >>> envs = widestep.make_vec("CartPole-v1", 4, **curriculum.params)
        >>> curriculum.update(envs, returns=[], progress=0.6)
        True
        >>> curriculum.params
        {'length': 0.25}
    """

    def __init__(self, plan: Mapping[str, tuple[Lesson, ...]]) -> None:
        if not isinstance(plan, Mapping) or not all(isinstance(lessons, tuple) for lessons in plan.values()):
            raise TypeError("make a curriculum with Curriculum.from_yaml(path)")
        self._lesson_plan = dict(plan)
        self._states = dict.fromkeys(plan, _LessonState())
        self._progress = 0.0
        # This counts the episodes that have ended since any parameter advanced, or since `begin_lessons`.
        self._episodes_since_change = 0
        self._checked_task: str | None = None
        self._guard = Guard("curriculum")

    @classmethod
    def from_yaml(cls, path: FilePath) -> Self:
        """Read a curriculum from the `environment_parameters` section of a Unity ML-Agents configuration.

        Args:
            path: A YAML file of at most 256 KiB. Its other sections are ignored.

        Returns:
            A curriculum in which every parameter is at its first lesson.

        Raises:
            OSError: If the file cannot be read.
            TypeError: If `path` is not a string or a path.
            ValueError: If the file is too large, is not YAML, or has a bad key or value. For a bad key or value, the
                message gives the line.
        """
        return cls(read_lessons(path))

    @property
    def params(self) -> dict[str, Any]:
        """The value or sampler of each parameter's current lesson, as keywords for `make_vec` or `set_params`."""
        return {name: self._lesson_plan[name][lesson].value for name, lesson in self.lessons.items()}

    @property
    def lessons(self) -> dict[str, int]:
        """The index of each parameter's current lesson, counted from 0, by parameter name."""
        return {name: state.lesson for name, state in self._states.items()}

    @property
    def progress(self) -> float:
        """The fraction of training that is done, which lessons with `measure: progress` compare with a threshold.

        Any thread may assign to it, and the next `update` acts on the new value. It never decreases: assigning a
        smaller value has no effect.
        """
        return self._progress

    @progress.setter
    def progress(self, progress: float) -> None:
        progress = _checked_progress(progress)
        with self._guard.in_turn():
            self._progress = max(self._progress, progress)

    def __repr__(self) -> str:
        return f"Curriculum(lessons={self.lessons})"

    def update(self, envs: gymnasium.vector.VectorEnv, returns: ArrayLike, progress: float = 0.0) -> bool:
        """Count newly ended episodes, and advance each parameter whose lesson is complete by one lesson.

        A new value applies to each env from that env's next reset. If this raises, nothing has changed.

        Args:
            envs: The widestep envs, bare or wrapped, that were given `params`.
            returns: The returns of the episodes that ended since the last call, oldest first. It may be empty.
            progress: The fraction of training that is done. The largest value given so far is used.

        Returns:
            True if any parameter advanced to its next lesson.

        Raises:
            TypeError: If `envs` are not widestep envs, or a lesson names a parameter that their task lacks.
            ValueError: If a lesson's value is out of range for the task, `returns` is not a flat list of finite
                numbers, or `progress` is negative or not finite.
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
            # The first num_envs episodes to end are a biased sample: they are the shortest ones, or they began under
            # the previous lesson.
            unbiased = ended[max(0, bare.num_envs - self._episodes_since_change) :]
            episodes = len(unbiased if any(self.lessons.values()) else ended)
            states, changes, truncate = dict(self._states), {}, False
            for name, state in self._states.items():
                if (criteria := self._lesson_plan[name][state.lesson].criteria) is None:
                    continue
                state = replace(state, episodes=state.episodes + episodes)
                if criteria.measure == "reward":
                    state, complete = _check_reward(state, criteria, unbiased, bare.num_envs)
                else:
                    complete = state.episodes >= criteria.min_lesson_length and progress > criteria.threshold
                if complete:
                    state = _LessonState(state.lesson + 1)
                    changes[name] = _from_next_reset(self._lesson_plan[name][state.lesson].value)
                    truncate |= criteria.require_reset
                states[name] = state
            if changes:
                bare.set_params(**changes)
            if truncate:
                cut_episodes_short(bare)
            since_change = 0 if changes else self._episodes_since_change + len(ended)
            self._states, self._progress, self._episodes_since_change = states, progress, since_change
            return bool(changes)

    def __getstate__(self) -> dict[str, Any]:
        with self._guard.in_turn():
            return {
                "version": _FORMAT_VERSION,
                "plan": {
                    name: [_lesson_to_dict(lesson) for lesson in lessons] for name, lessons in self._lesson_plan.items()
                },
                "standings": {name: asdict(state) for name, state in self._states.items()},
                "progress": self._progress,
                "since_change": self._episodes_since_change,
            }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        require_readable_version("curriculum", stored["version"], _FORMAT_VERSION)
        Curriculum.__init__(
            self, {name: tuple(map(_lesson_from_dict, lessons)) for name, lessons in stored["plan"].items()}
        )
        self._states = {name: _LessonState(**state) for name, state in stored["standings"].items()}
        self._progress, self._episodes_since_change = stored["progress"], stored["since_change"]


def begin_lessons(curriculum: Curriculum, envs: gymnasium.vector.VectorEnv) -> None:
    """Apply the current lessons to the envs immediately. The caller must then reset all of the envs."""
    check_lessons(curriculum, envs)
    bare: Any = envs.unwrapped
    with curriculum._guard.in_turn():
        bare.set_params(**curriculum.params)
        curriculum._episodes_since_change = 0


def check_lessons(curriculum: Curriculum, envs: gymnasium.vector.VectorEnv) -> None:
    """Raise unless every lesson is valid for the envs' task, so that a bad one does not fail hours into training."""
    batch = batch_of(getattr(envs, "unwrapped", None))
    if batch is None:
        raise TypeError(f"a curriculum needs widestep envs, not {type(envs).__name__}")
    if batch.task.id == curriculum._checked_task:
        return
    defaults = default_settings(batch.task)
    for name, lessons in curriculum._lesson_plan.items():
        for index, lesson in enumerate(lessons):
            try:
                changed(batch.task, defaults, {name: lesson.value}, 1)
            except ValueError as error:
                raise ValueError(f"in lesson {index} of the curriculum, {error}") from None
    curriculum._checked_task = batch.task.id


def lesson_counts(curriculum: Curriculum) -> dict[str, int]:
    """Return the number of lessons that each parameter has."""
    return {name: len(lessons) for name, lessons in curriculum._lesson_plan.items()}


def last_params(curriculum: Curriculum) -> dict[str, Any]:
    """Return what `curriculum.params` will be once every parameter has reached its last lesson."""
    return {name: lessons[-1].value for name, lessons in curriculum._lesson_plan.items()}


def _checked_progress(progress: float) -> float:
    if finite_number(progress, "progress") < 0:
        raise ValueError(f"progress is {progress}, but must not be negative")
    return float(progress)


def _check_reward(
    state: _LessonState, criteria: Criteria, unbiased: np.ndarray, num_envs: int
) -> tuple[_LessonState, bool]:
    """Add the returns to the state. Return the new state, and whether the lesson is complete.

    The mean return is compared with the threshold only once enough episodes have ended. Each episode enters just one
    such check, so that the smoothing does not depend on how often `update` is called.
    """
    state = replace(state, judged=state.judged + len(unbiased), total=state.total + float(unbiased.sum()))
    if state.judged < num_envs or state.episodes < criteria.min_lesson_length:
        return state, False
    signal = state.total / state.judged
    if criteria.signal_smoothing and state.signal is not None:
        signal = _NEW_MEAN_WEIGHT * signal + (1 - _NEW_MEAN_WEIGHT) * state.signal
    return _LessonState(state.lesson, signal=signal), signal > criteria.threshold


def _from_next_reset(value: LessonValue) -> LessonValue:
    """Turn a number into a constant sampler, so that it takes effect at each env's next reset.

    `set_params` would apply a plain number immediately, in the middle of episodes.
    """
    return Uniform(value, value) if isinstance(value, float) else value


def _lesson_to_dict(lesson: Lesson) -> dict[str, Any]:
    return {
        "value": sampler_to_json(lesson.value) if isinstance(lesson.value, Sampler) else lesson.value,
        "criteria": lesson.criteria and asdict(lesson.criteria),
    }


def _lesson_from_dict(stored: dict[str, Any]) -> Lesson:
    value, criteria = stored["value"], stored["criteria"]
    return Lesson(sampler_from_json(value) if isinstance(value, list) else value, criteria and Criteria(**criteria))
