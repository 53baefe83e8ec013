import math
import random

import numpy as np
import pytest
from gymnasium.spaces import Box
from user_tasks import forget_tasks_afterwards, slider

import widestep

_tidy_registry = pytest.fixture(autouse=True, name="_tidy_registry")(forget_tasks_afterwards)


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
def test_a_fault_is_named(changes, words):
    pytest.importorskip("numba")
    task, known = slider(**changes), widestep.task_ids()
    with pytest.raises(ValueError, match=f"{task.id}'s .*{words}"):
        widestep.check_task(task)
    assert widestep.task_ids() == known
