"""Measures how long training takes to produce a policy that reaches its target return in Gymnasium's own env."""

import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np

import widestep
from bench.results import Results
from widestep._learn.targets import target_return

SEEDS = range(1000, 1010)  # None of these seeds was used to tune the settings.
MUJOCO = ("HalfCheetah", "Walker2d", "Hopper", "Swimmer", "Reacher", "InvertedPendulum", "InvertedDoublePendulum")
CLASSIC = ("CartPole-v1", "Pendulum-v1", "Acrobot-v1")
RANDOM_STEPS = 100_000
RANDOM_STEPS_IN_3D = {"Ant-v5": 300_000, "Humanoid-v5": 1_000_000}  # Training may take as long as these do.
GOAL_SECONDS_IN_3D = {"Ant-v5": 30, "Humanoid-v5": 120}
SCORING_STEPS, SCORING_ENVS = 50_000, 200  # This gives 50 episodes of 1,000 steps, or more shorter ones.


def seconds_for_random_steps(task: str, effort: float) -> float:
    """Return the time that Gymnasium's `SyncVectorEnv` takes for 100,000 steps with random actions made beforehand."""
    envs = gymnasium.make_vec(task, 16, vectorization_mode="sync")
    envs.reset(seed=0)
    envs.action_space.seed(0)
    actions = [envs.action_space.sample() for _ in range(math.ceil(min(effort, 1) * RANDOM_STEPS / envs.num_envs))]
    start = time.perf_counter()
    for batch in actions:
        envs.step(batch)
    return (time.perf_counter() - start) * RANDOM_STEPS / (len(actions) * envs.num_envs)


def train_by_command(task: str, seed: int, *flags: str) -> tuple[float, widestep.MLPPolicy]:
    """Run `widestep train` as a new process, and return its seconds, start-up included, and its policy."""
    with tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder, "policy.npz"), time.perf_counter()
        command = [sys.executable, "-m", "widestep", "train", task, "--seed", str(seed), "--out", path, *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start, widestep.load(path)


def train_in_process(task: str, seed: int) -> tuple[float, widestep.MLPPolicy]:
    """Train `PPO` to the task's target in this process, and return its seconds and its policy."""
    start = time.perf_counter()
    policy = widestep.PPO(task, seed=seed).learn(1_000_000, target=target_return(task)).policy()
    return time.perf_counter() - start, policy


def seconds_to_target(
    results: Results,
    task: str,
    train: Callable[[str, int], tuple[float, widestep.MLPPolicy]],
    seeds: range = SEEDS,
    episodes: int | None = None,
    name: str | None = None,
) -> list[float]:
    """Return each seed's training time, or infinity if its policy misses the target in Gymnasium's env.

    It also checks that the policies score the same in our env, within sampling error.
    """
    episodes = episodes or min(SCORING_STEPS // gymnasium.spec(task).max_episode_steps, SCORING_ENVS)
    count, name = max(round(episodes * results.effort), 2), name or task
    theirs, ours = gymnasium.make_vec(task, count, vectorization_mode="sync"), widestep.make_vec(task, 4 * count)
    seconds, scores, difference, variance = [], [], 0.0, 0.0
    for seed in seeds[: max(round(len(seeds) * results.effort), 1)]:
        spent, policy = train(task, seed)
        there, here = (widestep.evaluate(envs, policy, seed=1000 * seed) for envs in (theirs, ours))
        scores.append(float(there.mean()))
        seconds.append(spent if scores[-1] >= target_return(task) else math.inf)
        difference += here.mean() - there.mean()
        variance += np.concatenate([here, there]).var() * (1 / len(here) + 1 / len(there))
        print(f"{name}, seed {seed}: {spent:.2f} s, {there.mean():.1f} there, {here.mean():.1f} here", file=sys.stderr)
    results.metrics[f"{name}: median return in Gymnasium"] = statistics.median(scores)
    results.metrics[f"{name}: seeds that reach the target, of {len(seconds)}"] = sum(map(math.isfinite, seconds))
    errors = abs(difference) / math.sqrt(variance) if variance else 0
    results.target(f"{name}: standard errors between the returns here and in Gymnasium", errors, at_most=3)
    return seconds


def time_to_target(results: Results) -> None:
    for task in CLASSIC:
        median = statistics.median(seconds_to_target(results, task, train_in_process)[:5])
        results.target(f"PPO solves {task}, seconds", median, at_most=1)
    if not results.has("the time to train MuJoCo's tasks", "mujoco"):
        return
    for task in (f"{name}-v5" for name in MUJOCO):
        allowed = seconds_for_random_steps(task, results.effort)
        results.metrics[f"{task}: Gymnasium's seconds for 100,000 random steps"] = allowed
        seconds = seconds_to_target(results, task, train_by_command)
        median = results.metrics[f"{task}: seconds to its target"] = statistics.median(seconds[:5])
        results.target(f"train {task}, over Gymnasium's time for 100,000 random steps", median / allowed, at_most=1)
        in_time = statistics.mean(each <= 3 * allowed for each in seconds)
        results.target(f"train {task}, share of seeds within three times that", in_time, at_least=0.9)


def check_training_time(results: Results, task: str, steps: int, episodes: int | None = None) -> float:
    """Check that `widestep train` takes no longer than Gymnasium does for these random steps. Return its seconds."""
    # A fifth of the usual steps takes long enough to time.
    allowed = seconds_for_random_steps(task, results.effort / 5) * steps / RANDOM_STEPS
    results.metrics[f"{task}: Gymnasium's seconds for {steps:,} random steps"] = allowed
    median = statistics.median(seconds_to_target(results, task, train_by_command, SEEDS[:5], episodes))
    results.metrics[f"{task}: seconds to its target"] = median
    results.target(f"train {task}, over Gymnasium's time for {steps:,} random steps", median / allowed, at_most=1)
    return median


def time_to_3d_target(results: Results) -> None:
    if not results.has("the time to train the 3D tasks", "mujoco"):
        return
    for task, steps in RANDOM_STEPS_IN_3D.items():
        seconds = check_training_time(results, task, steps)
        results.target(f"goal: train {task}, seconds", seconds, at_most=GOAL_SECONDS_IN_3D[task])
