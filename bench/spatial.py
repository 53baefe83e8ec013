"""Compares the 3D engine with MuJoCo itself: through Gymnasium and EnvPool, and through `mujoco.rollout`."""

import time
from contextlib import ExitStack
from pathlib import Path

import gymnasium
import numpy as np

import widestep
from bench.peers import MUJOCO, SYNC, Contender, on_one_thread, our_stepper, race_of
from bench.planar import FIXTURES, TRAINED, replay_of_trained_policy
from bench.results import Race, Results
from widestep._base.threads import choose_threads

QUADRUPED = Path(__file__).parents[1] / "examples" / "quadruped.xml"

# Each of these has the target for avx512, that for avx2, and the goal for avx512.
TIMES_SYNC = {
    "Ant-v5": (75, 46.5, 100),
    "Humanoid-v5": (55, 34, 75),
    "HumanoidStandup-v5": (33, 22, 60),
    "Pusher-v5": (40, 25, 40),
}
QUADRUPED_TIMES_MUJOCO = 16, 11, 40

ENVS = 1024
PEER_ENVS = 16  # The peers step one env at a time, so more envs would only push their models out of the cache.
ENV_COUNTS = {"envs": ENVS, "exact_envs": PEER_ENVS, "peer_envs": PEER_ENVS}
FRAME_SKIP = 5


def spatial(results: Results) -> None:
    if results.has("the 3D engine", "mujoco"):
        for task in TIMES_SYNC:
            _beside_peers(results, task)
            _two_threads(results, task)
        _quadruped(results)


def check_backend_targets(results: Results, race: Race, what: str, peer: str, targets: tuple[float, ...]) -> None:
    for backend, target in zip(("avx512", "avx2"), targets, strict=False):
        if backend in widestep.available_backends():
            results.target(f"{what} on {backend}, times {peer}", race.ratio(backend, peer), at_least=target)
    if "avx512" in widestep.available_backends():
        results.target(f"goal: {what} on avx512, times {peer}", race.ratio("avx512", peer), at_least=targets[2])


def _beside_peers(results: Results, task: str) -> None:
    """Race each backend and exact mode against the peers under random actions, all on one thread."""
    with ExitStack() as stack:
        # The warm-up lets the bodies reach the floor, so that the timed steps have contacts.
        contenders = on_one_thread(results, task, stack, **ENV_COUNTS, warm_up=40)
        contenders[MUJOCO] = _mujoco_on_task(task)
        contenders[TRAINED] = replay_of_trained_policy(task, FIXTURES / "spatial", ENVS, steps=4)
        race = race_of(results, f"spatial/{task}", contenders, rounds=9)
    check_backend_targets(results, race, task, SYNC, TIMES_SYNC[task])


def _mujoco_on_task(task: str, steps: int = 4) -> Contender:
    """Return MuJoCo's bare physics, from the states that the task reaches under random actions."""
    model, envs = gymnasium.make(task).unwrapped.model, widestep.make_vec(task, 4 * PEER_ENVS)
    envs.action_space.seed(0)
    envs.reset(seed=0)
    for _ in range(60):
        envs.step(envs.action_space.sample())
    return mujoco_rollout(model, envs.get_state(), np.stack([envs.action_space.sample() for _ in range(steps)]))


def mujoco_rollout(model: object, states: np.ndarray, ctrl: np.ndarray) -> Contender:
    """Return a C loop around mj_step, which holds each of the (T, N, nu) controls for FRAME_SKIP steps."""
    import mujoco
    import mujoco.rollout

    data, starts = mujoco.MjData(model), np.column_stack([np.zeros(len(states)), states])  # Its state begins with time.
    held = np.ascontiguousarray(ctrl.repeat(FRAME_SKIP, axis=0).swapaxes(0, 1), np.float64)
    return lambda: mujoco.rollout.rollout(model, data, starts, held), len(ctrl) * len(states)


def _two_threads(results: Results, task: str) -> None:
    if choose_threads() < 2:
        results.skip("two threads", "there is one usable core")
        return
    calls = {"1 thread": our_stepper(task, 256), "2 threads": our_stepper(task, 256, num_threads=2)}
    # Use few, long rounds, so that the time to wake a worker thread is negligible.
    race = results.race(f"spatial/{task}/256", calls, 256, seconds_each=1.5, rounds=5)
    results.target(f"two threads, times one, at 256 envs of {task}", race.ratio("2 threads", "1 thread"), at_least=1.8)


def _quadruped(results: Results, steps: int = 25) -> None:
    """Race rollouts of half a second, in which the servos' targets are drawn around the standing pose."""
    import mujoco

    start = time.perf_counter()
    widestep.Physics(QUADRUPED)
    results.target("seconds to load the quadruped", time.perf_counter() - start, at_most=1)

    model = mujoco.MjModel.from_xml_path(str(QUADRUPED))
    home, qvel = model.key("home"), np.zeros(model.nv)
    ctrl = (home.ctrl + np.random.default_rng(0).uniform(-0.5, 0.5, (steps, ENVS, model.nu))).astype(np.float32)

    def ours(backend: str) -> Contender:
        physics = widestep.Physics(model, num_threads=1, backend=backend)
        return lambda: physics.rollout(home.qpos, qvel, ctrl, frame_skip=FRAME_SKIP), steps * ENVS

    contenders = {backend: ours(backend) for backend in widestep.available_backends()}
    states = np.tile(np.concatenate([home.qpos, qvel]), (PEER_ENVS, 1))
    contenders[MUJOCO] = mujoco_rollout(model, states, ctrl[:, :PEER_ENVS])
    race = race_of(results, "spatial/quadruped", contenders, rounds=9)
    check_backend_targets(results, race, "Physics.rollout of a quadruped", MUJOCO, QUADRUPED_TIMES_MUJOCO)
