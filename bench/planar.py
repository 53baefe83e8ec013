"""Compares the planar MuJoCo tasks with Gymnasium's and EnvPool's, which both run MuJoCo itself."""

from contextlib import ExitStack
from pathlib import Path

import gymnasium

import widestep
from bench.peers import SYNC, Contender, on_one_thread, our_stepper, race_of
from bench.results import Results
from widestep._base.threads import choose_threads
from widestep._tasks.built_in import ids_in
from widestep._tasks.planar import PLANAR

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
TASKS = ids_in(PLANAR)
TIMES_SYNC = {task: {"avx512": 250, "avx2": 120, "baseline": 60} for task in TASKS} | {
    "HalfCheetah-v5": {"avx512": 200, "avx2": 124, "baseline": 35},
    "Walker2d-v5": {"avx512": 150, "avx2": 70, "baseline": 35},
}

ENVS = 4096
PEER_ENVS = 64  # The peers step one env at a time, so more envs would only push their models out of the cache.
TRAINED = "under a trained policy"


def planar(results: Results) -> None:
    if results.has("the planar tasks", "mujoco"):
        for task in TASKS:
            _beside_peers(results, task)
            _few_envs(results, task)


def _beside_peers(results: Results, task: str) -> None:
    """Race each backend and exact mode against the peers, all on one thread."""
    backends = widestep.available_backends()
    with ExitStack() as stack:
        # The warm-up lets the bodies reach the floor, so that the timed steps have contacts.
        contenders = on_one_thread(results, task, stack, envs=ENVS, exact_envs=ENVS, peer_envs=PEER_ENVS, warm_up=20)
        contenders[TRAINED] = replay_of_trained_policy(task, FIXTURES / "planar", ENVS)
        race = race_of(results, f"planar/{task}", contenders, rounds=9)
    targets = TIMES_SYNC[task]
    for backend in backends:
        results.target(
            f"{task} on {backend}, times SyncVectorEnv", race.ratio(backend, SYNC), at_least=targets[backend]
        )
    if task == "HalfCheetah-v5":
        results.target(
            f"goal: {task} on {backends[0]}, times SyncVectorEnv", race.ratio(backends[0], SYNC), at_least=300
        )


def replay_of_trained_policy(task: str, policies: Path, num_envs: int, steps: int = 16) -> Contender:
    """Return a contender that replays a trained policy's actions from mid-episode, without the policy's own cost."""
    envs, policy = widestep.make_vec(task, num_envs, num_threads=1), widestep.load(policies / f"{task}.npz")
    observations = envs.reset(seed=0)[0]
    for _ in range(120):
        observations = envs.step(policy(observations))[0]
    start, recorded = envs.snapshot(), []
    for _ in range(steps):
        recorded.append(policy(observations))
        observations = envs.step(recorded[-1])[0]

    def replay() -> None:
        envs.restore(start)
        for actions in recorded:
            envs.step(actions)

    return replay, steps * num_envs


def _few_envs(results: Results, task: str) -> None:
    """Measure small batches: one env against Gymnasium's, and two threads against one at 512 envs."""
    single = gymnasium.make(task)
    single.reset(seed=0)
    action = single.action_space.sample()

    def step_single() -> None:
        if any(single.step(action)[2:4]):
            single.reset()

    race = results.race(
        f"planar/{task}/1", {"widestep": our_stepper(task, 1), "Gymnasium": step_single}, seconds_each=0.2
    )
    results.target(f"one {task}, times Gymnasium's single env", race.ratio("widestep", "Gymnasium"), at_least=1)
    if choose_threads() < 2:
        results.skip("two threads", "there is one usable core")
        return
    calls = {"1 thread": our_stepper(task, 512), "2 threads": our_stepper(task, 512, num_threads=2)}
    # Use few, long rounds, so that the time to wake a worker thread is negligible.
    race = results.race(f"planar/{task}/512", calls, 512, seconds_each=1.5, rounds=5)
    results.target(f"two threads, times one, at 512 envs of {task}", race.ratio("2 threads", "1 thread"), at_least=1.7)
