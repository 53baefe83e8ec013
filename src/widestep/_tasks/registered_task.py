"""The interface between a batch of envs and its task, whether that is built in or a user's."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType, SimpleNamespace
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, Space
from numpy.typing import ArrayLike

from widestep._base.inputs import finite_array
from widestep._native.engine import Engine
from widestep._native.task_table import TaskTable
from widestep._physics.model import Model
from widestep._tasks.definition import Bounds, Definition
from widestep._tasks.fields import Field, Fields, field_of
from widestep._tasks.specification import Training
from widestep.spaces import Box

MAX_STEPS = 2**31 - 1  # An episode's steps are counted in an int32.


class RegisteredTask(ABC):
    """A task that `make_vec` can make envs of.

    Some methods take `lowest` and `highest`. Those hold, as attributes, the smallest and the largest value that each
    parameter has had in a batch or can be drawn.
    """

    id: str
    max_episode_steps: int | None
    reward_threshold: float | None = None
    quick = False  # Whether a few hundred envs are sure to step in microseconds.
    keeps_to_its_space = True  # Whether random actions leave the observations within their bounds.
    training = Training()
    tables: Mapping[str, np.ndarray] = MappingProxyType({})  # The data tables of a user's task.

    @property
    @abstractmethod
    def definition(self) -> Definition:
        """The task's parameters, options and spaces."""

    @abstractmethod
    def table(self, backend: str, exact: bool) -> TaskTable:
        """Return the table through which the driver calls the task. Its code must live as long as this object."""

    def context(self, lowest: SimpleNamespace, highest: SimpleNamespace, exact: bool) -> np.ndarray:
        """Return the memory that the task's functions find at `Block.context`."""
        return np.zeros(0)

    @property
    def parameter_order(self) -> tuple[str, ...]:
        """The names of the parameters, in the order in which the compiled code reads them."""
        return tuple(entry.name for entry in self.definition.parameters)

    @property
    def target(self) -> float | None:
        """The mean return at which training counts the task as solved, if there is one."""
        return self.reward_threshold

    @property
    def is_available(self) -> bool:
        """Whether the packages that the task needs are installed."""
        return True

    @property
    def draws(self) -> bool:
        """Whether the task can be rendered."""
        return True

    def configured(self, keywords: Mapping[str, Any]) -> tuple["RegisteredTask", dict[str, Any]]:
        """Apply those keywords of `make_vec` that are not physics parameters. Return the new task, and the rest."""
        return self, dict(keywords)

    @property
    def keywords(self) -> dict[str, Any]:
        """The keywords that `configured` applied."""
        return {}

    @property
    def identity(self) -> dict[str, Any]:
        """What a snapshot must agree with besides the id, as values that JSON keeps unchanged."""
        return {}

    def fields(self, exact: bool) -> Fields:
        """Return the dtypes and shapes of the arrays that the task reads and writes."""
        real = np.dtype(np.float64 if exact else np.float32)
        observation_space, action_space = self.default_spaces()
        return Fields(
            state=Field(real, (len(self.definition.state),), in_rows=True),
            actions=Field(np.dtype(np.float32), (field_of(action_space).size,), in_rows=True),
            observations=field_of(observation_space),
            rewards=Field(real),
        )

    def checked_state(self, state: ArrayLike, field: Field, num_envs: int) -> np.ndarray:
        """Return a user's state as a contiguous array of the field, with an entry for each env or one for all."""
        return finite_array(state, "state", field.dtype, shapes=[(num_envs, *field.shape), field.shape], copy=False)

    @property
    def model(self) -> Model | None:
        """The model that a checkpoint must hold, if the task is a user's robot."""
        return None

    def with_model(self, model: Model) -> "RegisteredTask":
        """Return the task with the model from a stored file in place of its own."""
        raise ValueError(f"{self.id} was stored with a model, but is now registered without one")

    def paint(self, engine: Engine, env_ids: np.ndarray, images: np.ndarray) -> None:
        """Draw the listed envs into `images`, which is (len(env_ids), height, width, 3)."""
        engine.draw(env_ids, images)

    def failure(self, env: int, cause: int) -> BaseException:
        """Return the exception to raise when a function of the table has failed for this env."""
        return RuntimeError(f"{self.id} failed in env {env}")

    def warning(self, notice: int) -> str:
        """Return the warning for one of the bits that a function of the table can give notice of."""
        raise NotImplementedError

    def spaces(self, lowest: SimpleNamespace, highest: SimpleNamespace) -> tuple[Space, Space]:
        """Return the observation and action spaces of one env, which hold for all parameters between the two."""

        def enclosing(bounds: Bounds) -> Box:
            ends = np.array([bounds(lowest), bounds(highest)], np.float32)
            return Box(ends[..., 0].min(0), ends[..., 1].max(0))

        actions = self.definition.actions
        return (
            enclosing(self.definition.observation_bounds),
            Discrete(actions) if isinstance(actions, int) else enclosing(actions),
        )

    def default_spaces(self) -> tuple[Space, Space]:
        """Return the observation and action spaces for the default parameters."""
        defaults = self.definition.defaults()
        return self.spaces(defaults, defaults)
