"""Tests the statistics and the timers of a collector."""

import itertools
import json
import math
import threading
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

import widestep
from widestep._rollouts import timers as timers_module


@pytest.fixture
def collector():
    return widestep.Collector(widestep.make_vec("CartPole-v1", 2, max_episode_steps=3), seed=0)


@pytest.fixture
def timers(collector, monkeypatch):
    """Return timers whose clock advances by one second each time that it is read."""
    monkeypatch.setattr(timers_module, "time", SimpleNamespace(perf_counter=itertools.count().__next__))
    return collector.timers


def test_clear_forgets_ended_episodes_but_not_running_ones(collector):
    collector.collect(6)
    collector.stats.add("loss", 1)
    collector.stats.clear()
    summary = collector.stats.summary()
    assert (summary.pop("episodes"), summary.pop("steps")) == (0, 0)
    assert [math.isnan(value) for value in summary.values()] == [True] * 5
    collector.collect(1)
    returns = {"return_mean": 3, "return_std": 0, "return_min": 3, "return_max": 3}
    assert collector.stats.summary() == {"episodes": 2, "steps": 2, "length_mean": 3, **returns}


def test_a_large_mean_does_not_upset_the_deviation():
    envs = widestep.make_vec("Pendulum-v1", 9, exact=True, max_episode_steps=1, autoreset_mode="SameStep")
    collector = widestep.Collector(gymnasium.wrappers.vector.TransformReward(envs, lambda r: r + 1e9), seed=0)
    returns = [collector.collect(2).rewards for _ in range(20)]
    assert collector.stats.summary()["return_std"] == pytest.approx(np.std(returns), rel=1e-6)


@pytest.mark.parametrize(("reduce", "expected"), [("mean", 3), ("sum", 12), ("last", 2)])
def test_added_values(collector, reduce, expected):
    for value in (1, np.float32([4, 5]), 2.0, []):
        collector.stats.add("value", value, reduce)
    assert collector.stats.summary()["value"] == expected


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(("steps", 1), "other than"), (("a", 1, "max"), "reduce"), (("a", "x"), "real"), (("a", 1, "sum"), "already")],
)
def test_add_refuses(collector, arguments, words):
    collector.stats.add("a", 5)
    with pytest.raises((TypeError, ValueError), match=words):
        collector.stats.add(*arguments)
    assert collector.stats.summary()["a"] == 5


def test_timers_nest_export_and_merge(timers):
    with timers("learn"):
        for _ in range(2):
            with timers("backward"):
                pass
    backward = {"total": 2, "count": 2, "self_time": 2, "children": {}}
    learn = {"total": 5, "count": 1, "self_time": 3, "children": {"backward": backward}}
    assert json.loads(timers.to_json()) == {"total": 5, "count": 0, "self_time": 0, "children": {"learn": learn}}

    merged = type(timers)()
    merged.merge(timers)
    merged.merge(timers)
    assert (merged.total, merged["learn"].self_time, merged["learn"]["backward"].count) == (10, 6, 4)
    assert timers["learn"].count == 1


def test_an_exception_closes_its_timer(timers):
    with pytest.raises(KeyError), timers("first"):
        raise KeyError
    with timers("second"):
        pass
    assert [(name, timers[name].total) for name in timers] == [("first", 1), ("second", 1)]


def test_each_thread_nests_on_its_own(collector):
    with collector.timers("learn"):
        thread = threading.Thread(target=collector.collect, args=(2,))
        thread.start()
        thread.join()
    assert list(collector.timers) == ["learn", "collect"]
    assert "collect" not in collector.timers["learn"]


def test_the_collectors_own_timers(collector):
    collector.collect(4)
    collector.set_policy(lambda _: [0, 1])
    collector.collect(4)
    tree = collector.timers["collect"]
    assert {name: tree[name].count for name in tree} == {"kernel": 1, "statistics": 2, "policy": 4, "step": 4}


def test_timers_refuse(timers):
    with pytest.raises(TypeError, match="name"), timers(3):
        pass
    with pytest.raises(TypeError, match="merge takes"):
        timers.merge({})
