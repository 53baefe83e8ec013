"""Compares LunarLander and BipedalWalker with Gymnasium's and EnvPool's, which both run Box2D itself."""

import math
import statistics
from contextlib import ExitStack

import widestep
from bench.learner_targets import SEEDS, check_training_time, seconds_to_target, train_by_command
from bench.peers import SYNC, on_one_thread, race_of
from bench.results import Results
from bench.spatial import ENV_COUNTS, check_backend_targets

# Each of these has the target for avx512, that for avx2, and the goal for avx512.
TIMES_SYNC = {
    "LunarLander-v3": (65, 40, 90),
    "BipedalWalker-v3": (30, 22, 70),
    "BipedalWalkerHardcore-v3": (30, 22, 70),
}
# Training may take as long as Gymnasium does for these many random steps.
ALLOWED_STEPS = {"LunarLander-v3": 150_000, "LunarLanderContinuous-v3": 150_000, "BipedalWalker-v3": 500_000}
SCORING_EPISODES = 100  # With fewer, one fall of the walker decides its mean.
WARM_UP_STEPS = 300  # By then the episodes are out of step, as they are in a long run.


def box2d(results: Results) -> None:
    """Race each backend and exact mode against the peers under random actions, all on one thread."""
    if not results.has("the Box2D tasks", "Box2D"):
        return
    for task, targets in TIMES_SYNC.items():
        with ExitStack() as stack:
            contenders = on_one_thread(results, task, stack, **ENV_COUNTS, warm_up=WARM_UP_STEPS)
            race = race_of(results, f"box2d/{task}", contenders, rounds=9)
        check_backend_targets(results, race, task, SYNC, targets)


def time_to_target(results: Results) -> None:
    if not results.has("the time to train the Box2D tasks", "Box2D"):
        return
    for task, steps in ALLOWED_STEPS.items():
        check_training_time(results, task, steps, SCORING_EPISODES)
    seconds = seconds_to_target(results, "LunarLander-v3", _train_dqn, SEEDS[:5], name="DQN on LunarLander-v3")
    results.metrics["DQN on LunarLander-v3: seconds to its target"] = statistics.median(seconds)
    results.target(
        "DQN solves LunarLander-v3, share of seeds", statistics.mean(map(math.isfinite, seconds)), at_least=0.6
    )


def _train_dqn(task: str, seed: int) -> tuple[float, widestep.MLPPolicy]:
    return train_by_command(task, seed, "--algo", "dqn")
