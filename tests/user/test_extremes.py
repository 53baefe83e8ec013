"""Tests tasks that are huge, that are slow, or whose functions never return."""

import math
import signal
import time

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box
from user_tasks import scratch, slider, started

import widestep

pytest.importorskip("numba")

SCREEN = (720, 1280, 3)


def test_a_screen_for_the_state_and_the_observation():
    def step(s, action, p, rng):
        s.pixels[-1, -1] = action
        return 0, False

    def observe(s, p, out):
        out[:] = s.pixels

    changes = {"state": {"pixels": (np.uint8, SCREEN)}, "observation_space": Box(0, 255, SCREEN, np.uint8)}
    envs = started(scratch(step, reset=lambda s, p, rng: None, observe=observe, **changes), 2, num_threads=2)
    assert envs.step([5, 7])[0].sum((1, 2, 3)).tolist() == [15, 21]


def test_a_screen_for_the_observation_in_the_tuple_form():
    size = math.prod(SCREEN)
    envs = started(slider(observe=lambda state, p: np.full(size, state[0]), observation_space=Box(0, 9, (size,))), 2)
    assert envs.step([0, 1])[0].mean(1).tolist() == [1, 1.5]


def test_functions_see_only_states_that_they_made():
    def observe(state, p):
        if state[0] <= 0:
            raise ValueError("a state that was never made")
        return state

    def step(state, action, p, rng):
        return (1 + 1 / state[0], 0), 1, rng.uniform() < 0.02

    envs = started(slider(step=step, observe=observe, max_episode_steps=400), 70)
    returns = widestep.evaluate(envs, widestep.MLPPolicy([(np.ones((3, 2)), np.zeros(3))]), seed=0)
    assert returns.min() < 64 < returns.max()


def test_a_nan_in_the_tuple_form_is_warned_of_once_for_each_batch():
    task = slider(observe=lambda state, p: (math.nan if state[0] > 1 else 0, 0))
    for env in (1050, 3):
        envs, actions = started(task, 1100), np.arange(1100) == env
        with pytest.warns(RuntimeWarning, match=f"observe in env {env}: the observation has a NaN") as caught:
            assert [np.isnan(envs.step(actions)[0]).sum() for _ in range(2)] == [1, 1]
        assert len(caught) == 1


DATA = np.random.default_rng(0).random(2_000_000)


def dawdle(how):
    """Return at once for 0. Run an endless `while` for 1, an endless `for` for 2, and a slow NumPy call for 3."""
    total = 0.0
    while how == 1 and total >= 0:
        total += 1
    for _ in range(10**15 if how == 2 else 0):
        total = math.sin(total + 1)
    return total + (DATA[int(total) :].sum() if how == 3 else 0)


@pytest.fixture(scope="module")
def slow():
    def reset(s, p, rng):
        s.x = dawdle(p.reset)

    def observe(s, p, out):
        out[0] = dawdle(p.observe)

    params = dict.fromkeys(("reset", "step", "observe"), 0)
    return scratch(lambda s, action, p, rng: (dawdle(p.step), False), reset=reset, observe=observe, params=params)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
@pytest.mark.parametrize("how", [1, 2, 3], ids=["endless while", "endless for", "slow call"])
@pytest.mark.parametrize("role", ["reset", "step", "observe"])
def test_ctrl_c_is_answered(slow, role, how):
    envs = started(slow, 8000)
    envs.set_params(**{role: how})
    earlier, start = signal.signal(signal.SIGALRM, signal.default_int_handler), time.process_time()
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    try:
        with pytest.raises(KeyboardInterrupt):
            envs.reset() if role == "reset" else envs.step(np.zeros(8000))
    finally:
        signal.signal(signal.SIGALRM, earlier)
    assert time.process_time() - start < 0.8
    envs.set_params(**{role: 0})
    with pytest.raises(ResetNeeded):
        envs.step(np.zeros(8000))
    envs.reset()
    assert not envs.step(np.zeros(8000))[1].any()
