"""Compares our versions of the wrappers in a typical PPO script with Gymnasium's."""

import gymnasium
import numpy as np

import widestep
from bench.results import Results
from widestep._cli.timing import make_step_function

ENVS = 4096
USUAL = ("RecordEpisodeStatistics", "ClipAction", "NormalizeObservation", "NormalizeReward")


def wrapped(library, names=USUAL):
    """Return widestep's Pendulum envs under the named wrappers of the module `library`, innermost first."""
    envs = widestep.make_vec("Pendulum-v1", ENVS, num_threads=1)
    for name in names:
        envs = getattr(library, name)(envs)
    return envs


def wrappers(results: Results) -> None:
    theirs = gymnasium.wrappers.vector
    contenders = {
        "bare": wrapped(None, ()),
        "our four": wrapped(widestep.wrappers),
        "Gymnasium's four": wrapped(theirs),
    }
    for name in USUAL:
        contenders |= {
            f"our {name}": wrapped(widestep.wrappers, [name]),
            f"Gymnasium's {name}": wrapped(theirs, [name]),
        }
    race = results.race(
        "Wrappers, Pendulum", {who: make_step_function(envs) for who, envs in contenders.items()}, ENVS, 0.3
    )
    results.target("Time of a step under our four wrappers, over bare", race.ratio("bare", "our four"), at_most=6)
    results.target("Our four wrappers over Gymnasium's", race.ratio("our four", "Gymnasium's four"), at_least=200)

    rng, steps = np.random.default_rng(0), 32
    layers = [(rng.normal(0, 0.1, (after, before)), np.zeros(after)) for before, after in [(3, 64), (64, 64), (64, 1)]]

    def collecting(envs):
        collector = widestep.Collector(envs, widestep.MLPPolicy(layers, log_std=0.0), seed=0)
        rollout = collector.collect(steps)
        return lambda: collector.collect(steps, out=rollout)

    contenders = {"bare": collecting(wrapped(None, ())), "our four": collecting(wrapped(widestep.wrappers))}
    race = results.race("collect under wrappers, Pendulum, 64x64", contenders, steps * ENVS)
    results.target("collect under our four wrappers, over bare", race.ratio("our four", "bare"), at_least=0.85)
