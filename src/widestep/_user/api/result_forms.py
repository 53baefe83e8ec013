"""Describes what each of a task's functions must return.

Calls in plain Python and compiled calls are both checked against these descriptions, so their errors read the same.
"""

from dataclasses import dataclass

from widestep._native.task_table import SHAPE_FLOATS
from widestep._tasks.fields import field_of
from widestep._user.api.task import Task, is_typed


@dataclass(frozen=True)
class NumberForm:
    """A single number, which messages call `name`. With `is_flag`, it must be True or False."""

    name: str
    is_flag: bool = False


@dataclass(frozen=True)
class SequenceForm:
    """A tuple, list or array that holds `items`, repeated `times` times.

    Only a tuple can hold items of different forms. `meaning` tells the user what the values are, in error messages.
    """

    name: str
    items: tuple["NumberForm | SequenceForm", ...]
    meaning: str
    times: int = 1

    def __len__(self) -> int:
        return len(self.items) * self.times

    def __getitem__(self, index: int) -> "NumberForm | SequenceForm":
        return self.items[index % len(self.items)]

    @property
    def expected(self) -> str:
        """Return the length and the meaning for a message, as in "2 values: x, v"."""
        return f"{len(self)} value{'s' * (len(self) != 1)}: {self.meaning}"


@dataclass(frozen=True)
class NoneForm:
    """The result of a function that must return None. `instead` tells the user where its output belongs."""

    instead: str
    name: str = "the result"


ResultForm = NumberForm | SequenceForm | NoneForm


class WrongResult(ValueError):
    """The error for a function that returns the wrong kind or number of values."""


def size_of(form: ResultForm) -> int:
    """Return how many numbers a result of this form holds in all."""
    return (
        form.times * sum(map(size_of, form.items))
        if isinstance(form, SequenceForm)
        else int(isinstance(form, NumberForm))
    )


def wrong_kind(form: ResultForm, kind: str) -> str:
    """Return the message for a value of the wrong type. `kind` describes that value, as in "of type str"."""
    if isinstance(form, NoneForm):
        return f"{form.name} is {kind}, but must be None: {form.instead}"
    expected = "a number" if isinstance(form, NumberForm) else f"a tuple of {form.expected}"
    return f"{form.name} is {kind}, but must be {expected}"


def wrong_length(form: SequenceForm, length: int | None) -> str:
    """Return the message for a sequence of the wrong length, which is None if it is not known."""
    found = "the wrong number of values" if length is None else f"{length} value{'s' * (length != 1)}"
    return f"{form.name} has {found}, but must have {form.expected}"


def result_form(task: Task, role: str, length: int = 0) -> ResultForm:
    """Return the form of what the function with this role must return.

    `length` is the number of items that the function was seen to return. It matters for `draw`, which chooses its
    number of shapes, and for a typed `step`, which may add `truncated`.
    """
    reward_and_terminated = NumberForm("the reward"), NumberForm("terminated", True)
    if role == "draw":
        meaning = "kind, x, y, angle, width, height, r, g, b"
        shape = SequenceForm("a shape", (NumberForm("a value of a shape"),), meaning, SHAPE_FLOATS)
        return SequenceForm("the picture", (shape,), "the same number of shapes every time", length)
    if is_typed(task) and role == "step":
        truncated = (NumberForm("truncated", True),) * (length == 3)
        return SequenceForm(
            "the result", reward_and_terminated + truncated, "reward, terminated, and if you wish a third, truncated"
        )
    if is_typed(task):
        has_out = role in ("observe", "action_mask")
        return NoneForm("write into out, as in out[:] = ..." if has_out else "set the fields of s in place")
    if role == "observe":
        field = field_of(task.observation_space)
        meaning = f"observation_space has shape {field.shape}"
        return SequenceForm("the observation", (NumberForm("a value of the observation"),), meaning, field.size)
    state = SequenceForm(
        "the state", tuple(NumberForm(f"the state's {name}") for name in task.state), ", ".join(task.state)
    )
    return (
        state
        if role == "reset"
        else SequenceForm("the result", (state, *reward_and_terminated), "state, reward, terminated")
    )
