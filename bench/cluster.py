"""Compares two one-thread Ray workers with one local thread, and estimates the speed-up on more machines."""

import functools
import itertools
import pickle
from collections.abc import Callable

import numpy as np

import widestep
from bench.peers import our_stepper
from bench.results import Results
from widestep._cli.timing import make_step_function

TASK, EPISODE = "Pendulum-v1", 200
MEMBERS, EPISODES_EACH = 1024, 32
LINK_BYTES_PER_SECOND = 1.25e9  # The estimate assumes that the driver has a 10 Gbit/s link.


def population(seed: int) -> widestep.MLPPolicy:
    """Return a population of random 3-32-32-1 networks as one policy."""
    rng, sizes = np.random.default_rng(seed), itertools.pairwise((3, 32, 32, 1))
    layers = [(rng.normal(0, 0.3, (MEMBERS, after, before)), np.zeros((MEMBERS, after))) for before, after in sizes]
    return widestep.MLPPolicy(layers, deterministic=True)


def alternating(evaluate: Callable[..., object], policies: list[widestep.MLPPolicy]) -> Callable[[], object]:
    """Return a function that evaluates the policies in turn, so that every call has to send new weights."""
    turns = itertools.cycle(policies)
    return lambda: evaluate(next(turns), seed=0)


def cluster(results: Results) -> None:
    if not results.has("Ray", "ray"):
        return
    from widestep import distributed

    round_trip = 0.0
    for size in (2, 65_536, 1_048_576):
        envs = distributed.make_vec(TASK, size, num_workers=2)
        race = results.race(
            f"Ray step/{size}",
            {"two workers": make_step_function(envs), "local": our_stepper(TASK, size)},
            size,
            rounds=7,
        )
        round_trip = round_trip or size / race.rate("two workers")
        envs.close()
    results.metrics["milliseconds for a round trip to two workers"] = 1e3 * round_trip

    policies = [population(seed) for seed in range(2)]
    for size in (MEMBERS, 4 * MEMBERS, MEMBERS * EPISODES_EACH):
        local = widestep.make_vec(TASK, size, num_threads=1)
        with distributed.Collector(TASK, size, num_workers=2) as collector:
            calls = {
                "two workers": alternating(collector.evaluate, policies),
                "local": alternating(functools.partial(widestep.evaluate, local), policies),
            }
            race = results.race(f"Ray evaluate/{size}", calls, size * EPISODE, rounds=9)
    results.target("evaluate on two one-thread workers, times one local thread", race.ratio(*calls), at_least=1.6)

    compute, weights, returns = size * EPISODE / race.rate("local"), len(pickle.dumps(policies[0])), 8 * size
    results.metrics |= {"seconds of that evaluate on one thread": compute, "bytes of its weights": weights}
    for machines in (8, 64):  # Each machine has one thread, and the driver sends it all the weights.
        seconds = round_trip + compute / machines + (machines * weights + returns) / LINK_BYTES_PER_SECOND
        results.metrics[f"estimate: its speed-up on {machines} machines"] = compute / seconds
        seconds = round_trip + compute + (machines * weights + machines * returns) / LINK_BYTES_PER_SECOND
        results.metrics[f"estimate: the same with {machines} times the episodes"] = machines * compute / seconds
