"""Tests that `reset_async` and `call_async` behave like those of Gymnasium's `AsyncVectorEnv`."""

import gymnasium
import numpy as np
import pytest
from gymnasium.error import AlreadyPendingCallError, ClosedEnvironmentError, NoAsyncCallError

import widestep


@pytest.mark.parametrize("library", ["widestep", "gymnasium"])
def test_the_same_program_runs_on_both(library):
    envs = widestep.make_vec("CartPole-v1", 2, exact=True) if library == "widestep" else None
    envs = envs or gymnasium.make_vec("CartPole-v1", 2, "async")
    for wait in (envs.reset_wait, envs.call_wait):
        with pytest.raises(NoAsyncCallError):
            wait()
    envs.reset_async(seed=3)
    for call in (envs.reset_async, lambda: envs.step_async([0, 0]), lambda: envs.call_async("gravity")):
        with pytest.raises(AlreadyPendingCallError, match="reset"):
            call()
    for wait in (envs.step_wait, envs.call_wait):
        with pytest.raises(NoAsyncCallError):
            wait()
    np.testing.assert_equal(envs.reset_wait(timeout=60), gymnasium.make_vec("CartPole-v1", 2, "sync").reset(seed=3))
    envs.call_async("gravity")
    with pytest.raises(AlreadyPendingCallError, match="call"):
        envs.reset()
    assert envs.call_wait() == (9.8, 9.8)
    envs.close()
    for call in (envs.reset_async, envs.call_wait):
        with pytest.raises(ClosedEnvironmentError):
            call()


def test_the_error_of_a_call_comes_from_its_wait():
    envs = widestep.make_vec("CartPole-v1", 2)
    envs.call_async("weight")
    with pytest.raises(AttributeError, match="weight"):
        envs.call_wait()
    envs.reset_async()
    envs.close()
