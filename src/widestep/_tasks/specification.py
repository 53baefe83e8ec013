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
class Training:
    """How a task is trained by default. The defaults here are those of a user's task.

    Attributes:
        algorithm: The algorithm that `widestep train` uses.
        steps: The most env steps that it takes. It stops sooner if it reaches the target.
        settings: PPO's settings, where they differ from the general ones.
    """

    algorithm: str = "es"
    steps: int = 1_000_000
    settings: Mapping[str, Any] = field(default_factory=dict)


def tuned(algorithm: str, steps: int, *, width: int, **settings: Any) -> Training:
    """Return a `Training` whose networks have two hidden layers of this width.

    The built-in tasks are tuned for the time to their targets on two cores. Their small networks and few epochs take
    more steps than the usual settings do, but less time.
    """
    return Training(algorithm, steps, {"hidden": (width, width), **settings})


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
