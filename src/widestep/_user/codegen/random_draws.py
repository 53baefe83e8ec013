"""Emits the code that prepares the `rng` argument of a task's functions. `dialect/rng.py` emits the draws from it.

The kernels compute random numbers fastest for many envs at once. So the draws that a function is expected to make are
precomputed for a whole group. The expectation comes from a dry run in Python, and affects only speed.
"""

from llvmlite import ir

from widestep._native.task_table import DRAW_PURPOSES, GROUP_SIZE
from widestep._user.api.dry_run import DrawPattern
from widestep._user.dialect.emit import BYTE, FLOAT, INT32, INT64, VOID, call_kernel, stack_buffer
from widestep._user.dialect.rng import RNG_FIELDS, RNG_STRUCT, RUN_LENGTH, rng_field


def precompute_draws(
    builder: ir.IRBuilder,
    role: str,
    expected: DrawPattern,
    streams: ir.Value,
    steps: ir.Value,
    envs: ir.Value | None,
    count: ir.Value,
) -> ir.Value:
    """Return a pointer to the expected draws of `count` envs, as float32 of shape (draws, 2, GROUP_SIZE).

    For a reset, `envs` points to the indices of the envs. For a step it is None, and the envs are consecutive.
    """
    draws = stack_buffer(builder, FLOAT, 2 * expected.count * GROUP_SIZE)
    if expected.count:
        indices = INT32.as_pointer()(None) if envs is None else envs
        pattern = INT64(expected.count), INT64(expected.normal_mask), INT32(DRAW_PURPOSES[role])
        call_kernel(builder, "draw_rows", VOID, [streams, steps, indices, count, *pattern, draws])
    return draws


def new_rng(
    builder: ir.IRBuilder, role: str, column: ir.Value, expected: DrawPattern, stream: ir.Value, step: ir.Value
) -> ir.Value:
    """Return the `rng` for one call, given the env's column of the precomputed draws."""
    rng, runs = stack_buffer(builder, RNG_STRUCT), stack_buffer(builder, FLOAT, 2 * RUN_LENGTH)
    values = {
        "precomputed": column,
        "precomputed_count": expected.count,
        "precomputed_normals": expected.normal_mask,
        "stream": stream,
        "step": step,
        "purpose": DRAW_PURPOSES[role],
        "drawn": 0,
        "runs": runs,
        "uniform_run_start": -1,
        "normal_run_start": -1,
    }
    for name, llvm_type in RNG_FIELDS.items():
        value = values[name]
        builder.store(llvm_type(value) if isinstance(value, int) else value, rng_field(builder, rng, name))
    return builder.bitcast(rng, BYTE.as_pointer())
