"""Compares LunarLander and BipedalWalker with Gymnasium's and EnvPool's, which both run Box2D itself."""

import math
import statistics
from contextlib import ExitStack

import gymnasium

import widestep
from bench.learner_targets import SEEDS, race_random_steps, seconds_to_target, train_by_command
from bench.peers import envpool_envs, race_of
from bench.planar import SYNC
from bench.results import Results
from bench.spatial import ENVS, PEER_ENVS, check_backend_targets
from bench.stepping import our_stepper
from widestep._cli.timing import make_step_function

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
            contenders = {name: (our_stepper(task, ENVS, backend=name), ENVS) for name in widestep.available_backends()}
            contenders["exact"] = our_stepper(task, PEER_ENVS, exact=True), PEER_ENVS
            contenders[SYNC] = make_step_function(gymnasium.make_vec(task, PEER_ENVS, "sync")), PEER_ENVS
            if results.has("EnvPool", "envpool"):
                contenders["EnvPool"] = envpool_envs(task, PEER_ENVS, stack, num_threads=1)
            for call, _ in contenders.values():
                for _ in range(WARM_UP_STEPS):
                    call()
            race = race_of(results, f"box2d/{task}", contenders, rounds=9)
        check_backend_targets(results, race, task, SYNC, targets)


def time_to_target(results: Results) -> None:
    if not results.has("the time to train the Box2D tasks", "Box2D"):
        return
    for task, steps in ALLOWED_STEPS.items():
        race_random_steps(results, task, steps, SCORING_EPISODES)
    seconds = seconds_to_target(results, "LunarLander-v3", _train_dqn, SEEDS[:5], name="DQN on LunarLander-v3")
    results.metrics["DQN on LunarLander-v3: seconds to its target"] = statistics.median(seconds)
    results.target(
        "DQN solves LunarLander-v3, share of seeds", statistics.mean(map(math.isfinite, seconds)), at_least=0.6
    )


def _train_dqn(task: str, seed: int) -> tuple[float, widestep.MLPPolicy]:
    return train_by_command(task, seed, "--algo", "dqn")
