"""A specification holds all that Python knows of one built-in task. Each family has a file of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from widestep._tasks.definition import Definition


@dataclass(frozen=True)
class Family:
    """Tasks that share a folder of cext/tasks/, and so a compiled module.

    Attributes:
        name: The folder's name.
        quick: Whether a few hundred envs step in microseconds.
        oracle: The package that Gymnasium needs for its versions of these tasks, if any.
        reads_models: Whether its tasks are MuJoCo models that the `mujoco` extra reads, so that they need that extra.
    """

    name: str
    quick: bool
    oracle: str | None = None
    reads_models: bool = False


@dataclass(frozen=True)
class Variant:
    """One of the ids under which a task is registered.

    Attributes:
        id: Gymnasium's id.
        max_episode_steps: Gymnasium's step limit.
        reward_threshold: The return at which Gymnasium counts the task as solved, if it names one.
        target: The return that widestep trains to, where Gymnasium names none or its own is out of practical reach.
    """

    id: str
    max_episode_steps: int
    reward_threshold: float | None
    target: float | None = None


@dataclass(frozen=True)
class Tuning:
    """How one algorithm trains a task by default.

    Attributes:
        steps: The most env steps that `widestep train` takes. It stops sooner if it reaches the target.
        settings: The algorithm's settings, where they differ from its general ones.
    """

    steps: int = 1_000_000
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Training:
    """How a task is trained by default. The defaults here are those of a user's task.

    Attributes:
        algorithm: The algorithm that `widestep train` uses.
        tunings: What was tuned for each algorithm, by its name in lower case.
    """

    algorithm: str = "es"
    tunings: Mapping[str, Tuning] = field(default_factory=dict)

    def tuning(self, algorithm: str) -> Tuning:
        return self.tunings.get(algorithm, Tuning())

    def also(self, algorithm: str, steps: int, **settings: Any) -> "Training":
        """Return this training with a tuning for one more algorithm."""
        return Training(self.algorithm, {**self.tunings, algorithm: Tuning(steps, settings)})


def tuned(algorithm: str, steps: int, *, width: int, **settings: Any) -> Training:
    """Return a `Training` with a tuning for PPO, whose networks have two hidden layers of this width.

    The built-in tasks are tuned for the time to their targets on two cores. Their small networks and few epochs take
    more steps than the usual settings do, but less time.
    """
    return Training(algorithm).also("ppo", steps, hidden=(width, width), **settings)


@dataclass(frozen=True, eq=False)
class Specification:
    """One built-in task.

    Attributes:
        name: The name under which its C++ file registers it.
        family: The family whose module holds it.
        variants: Its ids.
        define: Returns its spaces and parameters, given the compiled task's description and, as keyword arguments,
            the checked values of any of its keywords.
        training: How it is trained by default.
    """

    name: str
    family: Family
    variants: tuple[Variant, ...]
    define: Callable[..., Definition]
    training: Training
