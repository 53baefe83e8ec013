"""Measures `envs.step` on the classic-control tasks, for each batch size, backend and thread count."""

from collections.abc import Callable
from contextlib import ExitStack

import gymnasium

import widestep
from bench.peers import FLOOR, NUMPY, SYNC, our_stepper, peers
from bench.results import Race, Results
from widestep._base.threads import choose_threads
from widestep._cli.timing import make_step_function

SIZES = (1, 16, 256, 4096, 65_536, 1_048_576)
BEST = widestep.available_backends()[0]
ONE_THREAD, AUTOMATIC = f"{BEST}, 1 thread", f"{BEST}, automatic"

# These are the target speeds at 4,096 envs on one thread, as multiples of the speed of Gymnasium's NumPy CartPole.
TARGET_SPEEDUPS = {
    "CartPole-v1": {"avx512": 25, "avx2": 12, "baseline": 6},
    "Pendulum-v1": {"avx512": 15, "avx2": 8, "baseline": 4},
    "Acrobot-v1": {"avx512": 5, "avx2": 2.5, "baseline": 1.2},
    "MountainCar-v0": {"avx512": 30, "avx2": 15, "baseline": 7},
    "MountainCarContinuous-v0": {"avx512": 30, "avx2": 15, "baseline": 7},
}
TASKS = list(TARGET_SPEEDUPS)  # planar.py measures the MuJoCo tasks.


def numpy_cartpole(num_envs: int = 4096) -> Callable[[], object]:
    """Return a function that steps Gymnasium's NumPy CartPole once. Most targets are multiples of its speed."""
    return make_step_function(gymnasium.make_vec("CartPole-v1", num_envs))


def sweep(results: Results) -> None:
    """Race every backend against the other libraries, for each task and batch size."""
    for task in TASKS:
        for size in SIZES:
            own = {
                f"{backend}, 1 thread": our_stepper(task, size, backend=backend)
                for backend in widestep.available_backends()
            }
            own[AUTOMATIC] = our_stepper(task, size, num_threads=None)
            with ExitStack() as stack:
                others = peers(results, task, size, stack)
                calls = own | {who: call for who, (call, _) in others.items()}
                work = dict.fromkeys(own, size) | {who: steps for who, (_, steps) in others.items()}
                race = results.race(f"step/{task}/{size}", calls, work, seconds_each=0.25, rounds=7)
            if size == 4096:
                fastest = max(others.keys() - {FLOOR}, key=race.rate)
                results.target(
                    f"goal: {task}, times its fastest peer ({fastest})", race.ratio(ONE_THREAD, fastest), at_least=25
                )


def against_numpy_cartpole(results: Results) -> None:
    """Compare each task and backend with Gymnasium's NumPy CartPole at 4,096 envs, and CartPole at small sizes too."""
    for task, targets in TARGET_SPEEDUPS.items():
        own = {backend: our_stepper(task, 4096, backend=backend) for backend in widestep.available_backends()}
        race = results.race(f"yardstick/{task}", own | {NUMPY: numpy_cartpole()}, 4096, rounds=45)
        for backend in own:
            results.target(
                f"{task} on {backend}, times NumPy CartPole", race.ratio(backend, NUMPY), at_least=targets[backend]
            )
        if task == "CartPole-v1" and "avx512" in own:
            results.target("CartPole-v1 on avx512, tuned", race.ratio("avx512", NUMPY), at_least=48)
            results.target("goal: CartPole-v1 on avx512", race.ratio("avx512", NUMPY), at_least=60)
    for size in (1, 16):
        race = results.race(
            f"small/{size}", {"widestep": our_stepper("CartPole-v1", size), NUMPY: numpy_cartpole(size)}, size
        )
        results.target(f"CartPole-v1 at {size} envs, times NumPy CartPole", race.ratio("widestep", NUMPY), at_least=20)


def scaling(results: Results) -> None:
    """Measure how CartPole's speed changes with the number of threads and of envs."""
    races: dict[int, Race] = {}
    for size in (1, 16, 256, 2048, 4096, 8192, 16_384, 32_768, 65_536, 262_144, 1_048_576):
        calls = {
            ONE_THREAD: our_stepper("CartPole-v1", size),
            AUTOMATIC: our_stepper("CartPole-v1", size, num_threads=None),
        }
        calls |= {"2 threads": our_stepper("CartPole-v1", size, num_threads=2), NUMPY: numpy_cartpole(size)}
        races[size] = results.race(f"threads/{size}", calls, size, seconds_each=0.5, rounds=21)
    worst = min(race.ratio(AUTOMATIC, ONE_THREAD) for race in races.values())
    results.target("automatic threads, times one thread, at the worst size", worst, at_least=0.9)
    if choose_threads() < 2:
        results.skip("two threads", "there is one usable core")
    else:
        results.target(
            "two threads, times one, at 65,536 envs", races[65_536].ratio("2 threads", ONE_THREAD), at_least=1.6
        )
        best = max(races, key=lambda size: races[size].rate("2 threads"))
        name = f"two threads at their best size ({best:,}), times NumPy CartPole"
        results.target(name, races[best].ratio("2 threads", NUMPY), at_least=70)
        results.target(f"goal: {name}", races[best].ratio("2 threads", NUMPY), at_least=100)

    sizes = {str(size): size for size in (4096, 1_048_576)}
    race = results.race(
        "large", {name: our_stepper("CartPole-v1", size) for name, size in sizes.items()}, sizes, seconds_each=1.5
    )
    results.target("time an env at a million envs, over that at 4,096", race.ratio(*sizes), at_most=2.5)


def options(results: Results) -> None:
    """Measure the cost of exact mode, of episode statistics and of parameters."""
    for task in TASKS:
        sync = make_step_function(gymnasium.make_vec(task, 4096, vectorization_mode="sync"))
        race = results.race(f"exact/{task}", {"exact": our_stepper(task, 4096, exact=True), SYNC: sync}, 4096, rounds=5)
        results.target(f"{task} in exact mode, times SyncVectorEnv", race.ratio("exact", SYNC), at_least=50)

    numbers = {"length": 0.5001, "masspole": 0.1001, "force_mag": 10.001}
    samplers = {name: widestep.Uniform(0.8 * value, 1.2 * value) for name, value in numbers.items()}
    keywords = {"plain": {}, "statistics": {"episode_stats": True}, "numbers": numbers, "samplers": samplers}
    race = results.race(
        "options",
        {name: our_stepper("CartPole-v1", 4096, **given) for name, given in keywords.items()},
        4096,
        rounds=45,
    )
    results.target("time with episode_stats, over plain", race.ratio("plain", "statistics"), at_most=2)
    results.target(
        "time with numbers as parameters, over plain (5% for noise)", race.ratio("plain", "numbers"), at_most=1.05
    )
    results.target("time with three sampled parameters, over plain", race.ratio("plain", "samplers"), at_most=1.5)
