"""Two one-thread Ray workers on this machine beside one local thread, and an estimate for more machines."""

import itertools
import pickle

import numpy as np

import widestep
from bench.results import Results
from bench.stepping import ours
from widestep._cli.racing import stepper

TASK, EPISODE = "Pendulum-v1", 200
MEMBERS, EPISODES_EACH = 1024, 32
LINK = 1.25e9  # bytes a second into and out of the driver, assumed: 10 Gbit/s


def population(seed: int) -> widestep.MLPPolicy:
    rng, sizes = np.random.default_rng(seed), itertools.pairwise((3, 32, 32, 1))
    layers = [(rng.normal(0, 0.3, (MEMBERS, after, before)), np.zeros((MEMBERS, after))) for before, after in sizes]
    return widestep.MLPPolicy(layers, deterministic=True)


def cluster(results: Results) -> None:
    if not results.has("Ray", "ray"):
        return
    from widestep import distributed

    trip = 0.0
    for size in (2, 65_536, 1_048_576):
        envs = distributed.make_vec(TASK, size, num_workers=2)
        race = results.race(
            f"Ray step/{size}", {"two workers": stepper(envs), "local": ours(TASK, size)}, size, rounds=7
        )
        trip = trip or size / race.rate("two workers")
        envs.close()
    results.figures["milliseconds for a round trip to two workers"] = 1e3 * trip

    policies = [population(seed) for seed in range(2)]  # in turns, so that every call sends its weights
    for size in (MEMBERS, 4 * MEMBERS, MEMBERS * EPISODES_EACH):
        local, theirs, own = widestep.make_vec(TASK, size, num_threads=1), *map(itertools.cycle, [policies] * 2)
        with distributed.Collector(TASK, size, num_workers=2) as collector:
            calls = {
                "two workers": lambda collector=collector, theirs=theirs: collector.evaluate(next(theirs), seed=0),
                "local": lambda local=local, own=own: widestep.evaluate(local, next(own), seed=0),
            }
            race = results.race(f"Ray evaluate/{size}", calls, size * EPISODE, rounds=9)
    results.target("evaluate on two one-thread workers, times one local thread", race.ratio(*calls), least=1.6)

    compute, weights, returns = size * EPISODE / race.rate("local"), len(pickle.dumps(policies[0])), 8 * size
    results.figures |= {"seconds of that evaluate on one thread": compute, "bytes of its weights": weights}
    for machines in (8, 64):  # each of one thread, and each sent all the weights by the driver
        seconds = trip + compute / machines + (machines * weights + returns) / LINK
        results.figures[f"estimate: its speed-up on {machines} machines"] = compute / seconds
        seconds = trip + compute + (machines * weights + machines * returns) / LINK
        results.figures[f"estimate: the same with {machines} times the episodes"] = machines * compute / seconds
