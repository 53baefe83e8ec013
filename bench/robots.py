"""Measures the quadruped of examples/quadruped.py: its registration, its step and its training."""

import functools
import importlib
import math
import statistics
import subprocess
import sys
import time
from pathlib import Path
from types import ModuleType

import numpy as np

import widestep
from bench.peers import race_of
from bench.results import Results
from bench.spatial import ENVS, FRAME_SKIP, PEER_ENVS, mujoco_rollout
from widestep._native.pool import time_jobs

EXAMPLES = Path(__file__).parents[1] / "examples"
UNTUNED_SEEDS = range(101, 106)
_STEPS = 25  # The robots stay on their feet for this half second of random actions.


def quadruped_example() -> ModuleType:
    """Import the example, which registers its task."""
    if str(EXAMPLES) not in sys.path:
        sys.path.append(str(EXAMPLES))
    return importlib.import_module("quadruped")


def robot(results: Results) -> None:
    if not results.has("a robot of your own", "mujoco", "numba"):
        return
    code = "import time, widestep; t = time.perf_counter(); import quadruped; print(time.perf_counter() - t)"
    seconds = float(subprocess.check_output([sys.executable, "-c", code], cwd=EXAMPLES))
    results.target("seconds to register the quadruped", seconds, at_most=10)

    example, actions = quadruped_example(), _random_actions()
    envs, home = widestep.make_vec("Trot-v0", ENVS, num_threads=1), example.MODEL.key("home")
    physics, ctrl = widestep.Physics(example.MODEL, num_threads=1), _controls(example, actions)

    def step_envs() -> None:
        envs.reset(seed=0)
        for action in actions:
            envs.step(action)

    def roll_out() -> None:
        physics.rollout(home.qpos, np.zeros(example.MODEL.nv), ctrl, frame_skip=FRAME_SKIP)

    race = results.race("robot/Trot-v0", {"envs.step": step_envs, "Physics.rollout": roll_out}, _STEPS * ENVS, rounds=9)
    results.target("a step of Trot-v0, times Physics.rollout", race.ratio("envs.step", "Physics.rollout"), at_least=0.7)


def _random_actions() -> np.ndarray:
    return np.random.default_rng(0).uniform(-0.5, 0.5, (_STEPS, ENVS, 12)).astype(np.float32)


def _controls(example: ModuleType, actions: np.ndarray) -> np.ndarray:
    return (example.MODEL.key("home").ctrl + example.ACTION_SCALE * actions).astype(np.float32)


def robot_training(results: Results) -> None:
    """Train on seeds that were not tuned on, and score each policy in MuJoCo itself."""
    if not results.has("training a robot", "mujoco", "numba"):
        return
    example = quadruped_example()
    states = np.tile(np.concatenate([example.MODEL.key("home").qpos, np.zeros(example.MODEL.nv)]), (PEER_ENVS, 1))
    bare = mujoco_rollout(example.MODEL, states, _controls(example, _random_actions()[:, :PEER_ENVS]))
    allowed = 2e6 / race_of(results, "robot/mj_step", {"mj_step": bare}).rate("mj_step")

    runs = []
    for seed in UNTUNED_SEEDS:
        start = time.perf_counter()
        policy = example.train(seed=seed).policy()
        runs.append((time.perf_counter() - start, *example.score("Trot-v0", policy)))
    seconds, error, falls = map(statistics.median, zip(*runs, strict=True))
    results.target("seconds to train Trot-v0, against two million control steps of mj_step", seconds, at_most=allowed)
    results.target("goal: seconds to train Trot-v0", seconds, at_most=60)
    results.target("Trot-v0's mean error in speed in MuJoCo, in m/s", float(error), at_most=0.15)
    results.target("share of Trot-v0's episodes in MuJoCo that end in a fall", float(falls), at_most=0.05)


def terrain_training(results: Results) -> None:
    """Train once on rough ground, and score the policy in MuJoCo itself."""
    if not results.has("training a robot on rough ground", "mujoco", "numba"):
        return
    example = quadruped_example()
    task, start = example.register("RoughTrot-v0", example.on_rough_ground(example.PATH)), time.perf_counter()
    policy = example.train(task, seed=UNTUNED_SEEDS[0]).policy()
    results.metrics["seconds to train RoughTrot-v0"] = time.perf_counter() - start
    error, falls = example.score(task, policy)
    results.target("RoughTrot-v0's mean error in speed in MuJoCo, in m/s", float(error), at_most=0.2)
    results.target("share of RoughTrot-v0's episodes in MuJoCo that end in a fall", float(falls), at_most=0.1)


def many_cores(results: Results) -> None:
    """Measure the share of the quadruped's training that is on one thread, and estimate what more cores would gain."""
    if not results.has("the estimate for many cores", "mujoco", "numba"):
        return
    example = quadruped_example()
    for num_envs, batch_size in ((256, 1024), (example.NUM_ENVS, 1024), (1024, 4096)):
        envs = widestep.make_vec("Trot-v0", num_envs, num_threads=1)
        agent = widestep.PPO(envs, seed=0, num_threads=1, batch_size=batch_size, **example.SETTINGS).learn(30_000)
        start = time.perf_counter()
        jobs = time_jobs(functools.partial(agent.learn, round(600_000 * results.effort)))
        seconds, what = time.perf_counter() - start, f"training {num_envs} quadrupeds"
        serial = seconds - sum(spent for items, spent in jobs.items() if items > 1)
        # The target is for the example's number of envs, and for more.
        kind = "goal: " if num_envs < example.NUM_ENVS else ""
        results.target(f"{kind}{what}, share of the time that is on one thread", serial / seconds, at_most=0.05)
        for cores in (2, 8, 16):
            # A job takes as long as the thread that gets the most items. They are assumed to be alike.
            shared = sum(spent * math.ceil(items / cores) / items for items, spent in jobs.items() if items > 1)
            results.metrics[f"{what}, estimated speed-up on {cores} cores"] = seconds / (serial + shared)
