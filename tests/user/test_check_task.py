"""Tests that `check_task` passes sound tasks, and names the mistake in faulty ones."""

import math
import random

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict
from user_tasks import scratch, slider

import widestep


def test_built_in_tasks_pass(task):
    assert widestep.check_task(task) is None


def test_a_sound_task_passes_and_stays_unregistered():
    pytest.importorskip("numba")
    known = widestep.task_ids()
    task = slider(
        reset=lambda p, rng: (rng.normal(), rng.integers(5)),
        step=lambda s, a, p, rng: ((math.cos(s[0]) + a[0], rng.uniform()), a[1], s[1] > 0.9),
        draw=lambda s, p: ((1, s[0], 0, 0, 0.1, 0.1, 0, 0, 1),),
        action_space=Box(-1, 1, (2,)),
    )
    assert widestep.check_task(task) is None
    assert widestep.task_ids() == known


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"observation_space": Box(-5, 15, (2,))}, r"observe, for the state \(x=.*outside observation_space"),
        (
            {"step": lambda s, a, p, rng: (s, np.log(a), False)},
            "step, for the state .* and action -1, gives reward = nan",
        ),
        ({"reset": lambda p, rng: (1e39, 0)}, "reset gives x = inf"),
        ({"reset": lambda p, rng: (random.random(), 0)}, "reset is not deterministic"),
        (
            {"step": lambda s, a, p, rng: (s, (a + 3) * 2**61 * 5, False)},
            "gives reward = .* when compiled, but .* as plain",
        ),
        ({"observe": lambda s, p: (math.sqrt(s[0]) > 0, 0)}, "observe.* raises ValueError.* as plain Python"),
        ({"draw": lambda s, p: ((0, 0, 0, 0, 1, 1, 255, 0, 0),)}, "draw.*colours from 0 to 1"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_fault_is_named(changes, words):
    pytest.importorskip("numba")
    task, known = slider(**changes), widestep.task_ids()
    with pytest.raises(ValueError, match=f"{task.id}'s .*{words}"):
        widestep.check_task(task)
    assert widestep.task_ids() == known


@pytest.mark.parametrize(("start", "change"), [(18_000_000, 1), (1_000_000, -0.02)])
def test_a_change_that_float32_loses_is_found(start, change):
    pytest.importorskip("numba")
    task = slider(reset=lambda p, rng: (start, 0), step=lambda s, a, p, rng: ((s[0] + change, 1234567.89), 0, False))
    with pytest.raises(ValueError, match=f"changes x by {change}, but at {start} a float32 loses.*typed state"):
        widestep.check_task(task)


def test_a_constant_or_a_settled_value_is_no_loss():
    pytest.importorskip("numba")
    widestep.check_task(slider(step=lambda s, a, p, rng: ((s[0] + 0.2 * (0.3 - s[0]), 1234567.89), 0, False),
                               max_episode_steps=300))  # fmt: skip


def fraction(s, action, p, rng):
    s.row[2] = 2.5
    return 0, False


def savings(s, action, p, rng):
    s.cash = max(s.cash, 18e6) + 1
    return 0, False


def outside(s, p, out):
    out["a"][1] = 7


@pytest.mark.parametrize(
    ("step", "changes", "words"),
    [
        (fraction, {}, "step .*a value for s.row is 2.5, which does not fit"),
        (
            savings,
            {"state": {"cash": np.float32}, "reset": lambda s, p, rng: None},
            "changes cash by 1.*make it a float",
        ),
        (
            lambda s, action, p, rng: (0, False),
            {"observe": outside, "observation_space": Dict(a=Box(0, 5, (2,), np.uint8))},
            r"observation\['a'\]\[1\] = 7, outside observation_space, which allows 0 to 5",
        ),
    ],
)
def test_a_value_that_does_not_fit_its_field_or_its_space(step, changes, words):
    pytest.importorskip("numba")
    with pytest.raises(ValueError, match=words):
        widestep.check_task(scratch(step, **changes))
