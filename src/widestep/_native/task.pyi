"""The stub of every <task>_<backend> and <task>_exact."""

from widestep._tasks.definition import Definition

DEFINITION: Definition
TABLE_ADDRESSES: dict[int, int]
