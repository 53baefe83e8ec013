"""The form of what each function must return. Plain and compiled calls are both held to it, in the same words."""

from dataclasses import dataclass

from widestep._native.engine import SHAPE_FLOATS
from widestep._user.task import Task


@dataclass(frozen=True)
class Number:
    name: str
    is_flag: bool = False


@dataclass(frozen=True)
class Row:
    """A tuple, list or array. Only a tuple can hold items of different forms."""

    name: str
    items: tuple["Number | Row", ...]
    meaning: str

    @property
    def expected(self) -> str:
        return f"{len(self.items)} value{'s' * (len(self.items) != 1)}: {self.meaning}"


Form = Number | Row


def size_of(form: Form) -> int:
    return 1 if isinstance(form, Number) else sum(map(size_of, form.items))


def wrong_kind(form: Form, kind: str) -> str:
    expected = "a number" if isinstance(form, Number) else f"a tuple of {form.expected}"
    return f"{form.name} is {kind}, but must be {expected}"


def wrong_length(form: Row, length: int | None) -> str:
    found = "the wrong number of values" if length is None else f"{length} value{'s' * (length != 1)}"
    return f"{form.name} has {found}, but must have {form.expected}"


def result_form(task: Task, role: str, shape_count: int = 0) -> Row:
    if role == "observe":
        numbers = (Number("a value of the observation"),) * task.observation_space.shape[0]
        return Row("the observation", numbers, f"observation_space has shape {task.observation_space.shape}")
    if role == "draw":
        shape = Row(
            "a shape", (Number("a value of a shape"),) * SHAPE_FLOATS, "kind, x, y, angle, width, height, r, g, b"
        )
        return Row("the picture", (shape,) * shape_count, "the same number of shapes every time")
    state = Row("the state", tuple(Number(f"the state's {name}") for name in task.state), ", ".join(task.state))
    if role == "reset":
        return state
    return Row("the result", (state, Number("the reward"), Number("terminated", True)), "state, reward, terminated")
