"""Tests the order, the depth limit, the errors and the shutdown of `prefetch`."""

import itertools
import sys
import threading
import time

import numpy as np
import pytest
from support import run_python

import widestep


def collector(task="CartPole-v1", policy=None):
    return widestep.Collector(widestep.make_vec(task, 4), policy, seed=0)


def workers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("prefetch")]


def settle_at(source, rollouts):
    """Wait for that many rollouts of one step, and give the worker a chance to make more."""
    deadline = time.monotonic() + 30
    while source.stats.summary()["steps"] < 4 * rollouts and time.monotonic() < deadline:
        time.sleep(0.005)
    time.sleep(0.1)
    assert source.timers["collect"].count == rollouts


def test_each_collectors_rollouts_come_in_order():
    tasks = {"pole": "CartPole-v1", "swing": "Pendulum-v1"}
    twins, seen = {name: collector(task) for name, task in tasks.items()}, dict.fromkeys(tasks, 0)
    with widestep.prefetch({name: collector(task) for name, task in tasks.items()}, steps=16) as stream:
        for name, rollout in stream:
            np.testing.assert_array_equal(rollout.observations, twins[name].collect(16).observations)
            seen[name] += 1
            if min(seen.values()) == 5:
                break
    assert not workers()
    assert list(stream) == []


@pytest.mark.parametrize("depth", [1, 3])
def test_a_collector_runs_ahead_by_depth_and_no_more(depth):
    source = collector()
    with widestep.prefetch({"pole": source}, steps=1, depth=depth) as stream:
        settle_at(source, depth)
        next(stream)
        settle_at(source, depth + 1)
    assert source.timers["collect"].count == depth + 1


def test_set_policy_applies_from_the_next_rollout():
    def old_policy(_):
        if source.timers["collect"]["policy"].count == 2:
            source.set_policy(lambda _: [1] * 4)
        return [0] * 4

    source = collector(policy=old_policy)
    with widestep.prefetch({"pole": source}, steps=5) as stream:
        rollouts = [rollout for _, rollout in itertools.islice(stream, 3)]
    assert [rollout.policy_version for rollout in rollouts] == [0, 1, 1]
    assert all((rollout.actions == rollout.policy_version).all() for rollout in rollouts)


def test_a_workers_exception_reaches_the_consumer():
    sources = {"good": collector(), "bad": collector(policy=lambda _: 1 / 0)}
    with pytest.raises(ZeroDivisionError) as caught, widestep.prefetch(sources, steps=2) as stream:
        all(stream)
    assert caught.value.__notes__ == ["raised by the collector 'bad'"]
    assert not workers()


def test_the_consumers_exception_stops_the_threads():
    source = collector()
    with pytest.raises(KeyboardInterrupt), widestep.prefetch({"pole": source}):
        raise KeyboardInterrupt
    assert not workers()
    assert source.collect(2).batch_shape == (2, 4)


def test_refusals():
    source = collector()
    for arguments, words in [
        (({},), "one or more"),
        (([source],), "dict"),
        (({"a": 3},), "must be a collector"),
        (({"a": source, "b": source},), "twice"),
        (({"a": source}, 0), "steps"),
        (({"a": source}, 8, 0), "depth"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            widestep.prefetch(*arguments)


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_forked_child_is_refused_and_the_parent_goes_on():
    script = """
    import os, warnings, widestep
    warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
    source = widestep.Collector(widestep.make_vec("CartPole-v1", 4))
    with widestep.prefetch({"pole": source}, steps=1, depth=1) as stream:
        next(stream)
        with source.stats._guard.in_turn():  # as the collector's thread may hold it
            child = os.fork()
            if not child:
                source.stats.summary()
        if child:
            os.waitpid(child, 0)
        try:
            print(next(stream)[0])
        except RuntimeError as error:
            print("fork" in str(error))
    """
    assert run_python(script).split() == ["True", "pole"]
