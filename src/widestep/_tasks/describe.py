"""Describes tasks from their definitions: as text for `widestep info`, and as the page docs/reference/tasks.md."""

from gymnasium.spaces import Box, Discrete, Space

from widestep._base.parameters import Choice
from widestep._base.tables import markdown_table, text_table
from widestep._tasks.built_in import BUILT_IN
from widestep._tasks.registered_task import RegisteredTask
from widestep._tasks.registry import find_task

COLUMNS = ("Parameter", "Default", "Range", "Unit", "Meaning")

_PAGE_HEADER = """\
# Tasks

The spaces below hold for the default parameters. [Parameters](../guides/parameters.md) says how to change them, and
how the spaces follow. Ranges include their ends. Numbers are rounded to six digits.

This page is generated from the tasks' specifications in `src/widestep/_tasks/`. After changing one, run
`python -m widestep._tasks.describe > docs/reference/tasks.md`.
"""


def parameter_rows(task_id: str) -> list[tuple[str, ...]]:
    """Return the cells under COLUMNS for each of the task's parameters."""
    task = find_task(task_id)
    defaults = task.definition.defaults()
    rows: list[tuple[str, ...]] = []
    for entry in task.definition.parameters:
        if isinstance(entry, Choice):
            cells = repr(entry.values[0]), " or ".join(map(repr, entry.values)), ""
        else:
            cells = f"{getattr(defaults, entry.name):g}", f"{entry.low:g} to {entry.high:g}", entry.unit
        rows.append((entry.name, *cells, entry.meaning))
    return rows


def describe_task(task_id: str) -> str:
    """Return a task's spaces, limits, state, reset options and parameters, as aligned text."""
    task = find_task(task_id)
    rows = parameter_rows(task_id)
    parameters = text_table([COLUMNS, *rows]) if rows else "It has no parameters."
    return "\n\n".join([task.id, text_table(_facts(task)), parameters])


def tasks_page() -> str:
    """Return the text of docs/reference/tasks.md."""
    parts = [_PAGE_HEADER]
    for task in BUILT_IN:
        facts = "".join(f"- {label}: {text}\n" for label, text in _facts(task))
        rows = [(f"`{name}`", *rest) for name, *rest in parameter_rows(task.id)]
        parts += [f"## {task.id}\n", facts, markdown_table(COLUMNS, rows)]
    return "\n".join(parts)


def _facts(task: RegisteredTask) -> list[tuple[str, str]]:
    """Return a label and a text for each fact about the task, apart from its parameters."""
    definition, defaults = task.definition, task.definition.defaults()
    observation_space, action_space = task.spaces(defaults, defaults)
    keywords = {entry.name: entry for entry in definition.keywords}
    facts = {
        "Observations": _describe_space(observation_space),
        "Actions": _describe_space(action_space),
        "Step limit": str(task.max_episode_steps or "none"),
        "Solved at a return of": "" if task.reward_threshold is None else f"{task.reward_threshold:g}",
        "State": ", ".join(definition.state),
        "Reset options": ", ".join(f"{option.name} = {option.default:g}" for option in definition.options) or "none",
        "Derived": ", ".join(name for name in definition.derived if name not in keywords),
        "Info from reset and step": ", ".join(definition.start_info),
        "Info from step": ", ".join(definition.step_info),
        **{f"Keyword {name}": f"{entry.meaning}; {entry.default} by default" for name, entry in keywords.items()},
    }
    return [(label, text) for label, text in facts.items() if text]


def _describe_space(space: Space) -> str:
    if isinstance(space, Discrete):
        return f"Discrete({space.n}, start={space.start})" if space.start else f"Discrete({space.n})"
    if not isinstance(space, Box) or len(space.shape) != 1 or space.dtype != "float32":  # Only a user's task has such.
        return " ".join(repr(space).split())
    bounds = [f"[{low:g}, {high:g}]" for low, high in zip(space.low, space.high, strict=True)]
    alike = len(bounds) > 1 and len(set(bounds)) == 1
    return "Box of " + (f"{len(bounds)} numbers, each in {bounds[0]}" if alike else ", ".join(bounds))


if __name__ == "__main__":
    print(tasks_page(), end="")
