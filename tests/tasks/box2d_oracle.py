"""Plays whole episodes of the Box2D tasks here and in Gymnasium, from the same random draws.

`PYTHONPATH=tests python tests/tasks/box2d_oracle.py` makes the full comparisons of docs/reference/box2d.md.
"""

import argparse
from types import SimpleNamespace

import gymnasium
import numpy as np
from gymnasium.envs.box2d import bipedal_walker, lunar_lander

import widestep
from widestep._user.api.rng import Rng

WIND = {"enable_wind": True, "gravity": -8.5, "wind_power": 12.0, "turbulence_power": 1.25}
LANDERS = [(task, keywords) for task in ("LunarLander-v3", "LunarLanderContinuous-v3") for keywords in ({}, WIND)]
WALKERS = [("BipedalWalker-v3", {}), ("BipedalWalkerHardcore-v3", {})]


def random_policy(task, seed):
    rng, size = np.random.default_rng(seed), 4 if "Walker" in task else 2
    if task == "LunarLander-v3":
        return lambda observation: rng.integers(4)
    return lambda observation: rng.uniform(-1.2, 1.2, size).astype(np.float32)


def heuristic(task, seed):
    """Return Gymnasium's own controller, which for the walker has a memory."""
    if "Walker" in task:
        controller = bipedal_walker.BipedalWalkerHeuristics()
        return lambda observation: controller.step_heuristic(observation).astype(np.float32)
    env = SimpleNamespace(unwrapped=SimpleNamespace(continuous="Continuous" in task))
    dtype = np.float32 if env.unwrapped.continuous else np.int64
    return lambda observation: dtype(lunar_lander.heuristic(env, observation))


class OurDraws:
    """Stands in for the generator of Gymnasium's env, and gives it the draws of our env `index` under the seed 0."""

    def __init__(self, index):
        self.stream = 0, 0, index, 1
        self.rng = Rng(self.stream, "reset")

    def begin_step(self, count):
        self.rng = Rng(self.stream, "step", count)

    def random(self):
        return self.rng.uniform()  # This takes one draw, as the tasks do, where `random` would take two.

    def uniform(self, low, high, size=None):
        return low + (high - low) * self.rng.uniform(size=size)

    def integers(self, low, high):
        return low + int(self.random() * (high - low)) if high - low > 1 else low  # NumPy draws nothing for one choice.


def episode_in_gymnasium(task, index, policy, exact, **keywords):
    """Return the observations, the rewards and whether it terminated. A used walker would differ from this new one."""
    env = gymnasium.make(task, disable_env_checker=True, **keywords)
    if not exact:
        draws = env.unwrapped._np_random = OurDraws(index)
        env.unwrapped._generate_clouds = lambda: None  # They would use up draws.
    observations, rewards, act = [env.reset(seed=index if exact else None)[0]], [], policy(task, index)
    while True:
        if not exact:
            draws.begin_step(len(rewards))
        observation, reward, terminated, truncated, _ = env.step(act(observations[-1]))
        observations.append(observation), rewards.append(reward)
        if terminated or truncated:
            return SimpleNamespace(
                observations=np.array(observations), rewards=np.array(rewards, float), end=terminated
            )


def our_episodes(task, count, policy, exact, **keywords):
    envs = widestep.make_vec(task, count, exact=exact, num_threads=1, **keywords)
    observations, acts = envs.reset(seed=0)[0], [policy(task, index) for index in range(count)]
    episodes = [SimpleNamespace(observations=[each], rewards=[], end=None) for each in observations]
    while running := [index for index, episode in enumerate(episodes) if episode.end is None]:
        actions = np.array([acts[index](episodes[index].observations[-1]) for index in running])
        for index, *step in zip(running, *envs.step(actions, env_ids=running)[:4], strict=True):
            episodes[index].observations.append(step[0]), episodes[index].rewards.append(step[1])
            episodes[index].end = bool(step[2]) if step[2] or step[3] else None
    for episode in episodes:
        episode.observations, episode.rewards = np.array(episode.observations), np.array(episode.rewards, float)
    return episodes


def paired_episodes(task, count, policy, exact, **keywords):
    """Return (ours, Gymnasium's) for each of `count` episodes. The policy acts on each side's observations."""
    theirs = (episode_in_gymnasium(task, index, policy, exact, **keywords) for index in range(count))
    return list(zip(our_episodes(task, count, policy, exact, **keywords), theirs, strict=True))


def are_identical(ours, theirs):
    same_rewards = np.array_equal(ours.rewards, theirs.rewards)
    return same_rewards and ours.end == theirs.end and np.array_equal(ours.observations, theirs.observations)


def outcome(episode):
    """Return the last reward of a landing or a crash, and None for an episode that ends otherwise."""
    return episode.rewards[-1] if episode.end and abs(episode.rewards[-1]) == 100 else None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=["exact", "landers", "walker"], help="make only this comparison")
    part = parser.parse_args().part
    for task, keywords in [*LANDERS, *WALKERS] if part in (None, "exact") else ():
        for policy in (random_policy, heuristic):
            pairs = paired_episodes(task, 20 if "Walker" in task else 200, policy, True, **keywords)
            identical = sum(are_identical(*pair) for pair in pairs)
            print(f"{task} {keywords} under {policy.__name__}: {identical} of {len(pairs)} are identical", flush=True)
    counts = {"LunarLander-v3": 2000, "LunarLanderContinuous-v3": 2000} if part in (None, "landers") else {}
    for task, count in (counts | ({"BipedalWalker-v3": 1000} if part in (None, "walker") else {})).items():
        pairs = paired_episodes(task, count, heuristic, False)
        ours, theirs = np.array([[episode.rewards.sum() for episode in pair] for pair in pairs]).T
        same = np.mean([outcome(one) == outcome(other) for one, other in pairs])
        error = (ours - theirs).std() / count**0.5
        print(
            f"| {task} | {count:,} | {same:.1%} | {ours.mean():.1f} | {theirs.mean():.1f} | {error:.1f} |", flush=True
        )


if __name__ == "__main__":
    main()
