"""Measures rollout collection, the time to solve CartPole and the Stable-Baselines3 adapter, all on one thread."""

import functools
import itertools
import runpy
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np

import widestep
from bench.peers import peak
from bench.results import Results
from widestep._learn.algorithms.evolution import evolve

EXAMPLES = Path(__file__).parents[1] / "examples"
MULTIPLY_ADDS = 4 * 64 + 64 * 64 + 64 * 2

# These are the RL Baselines3 Zoo's settings for CartPole-v1, whose schedules run over 100,000 steps.
ZOO_STEPS = 100_000
ZOO_PPO = {"n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20, "ent_coef": 0.0}


def torch_loop(network, num_envs: int, steps: int) -> Callable[[], object]:
    """Return a function that collects a rollout the usual way, with PyTorch and Gymnasium's NumPy CartPole."""
    import torch

    envs = gymnasium.make_vec("CartPole-v1", num_envs)
    current = envs.reset(seed=0)[0]
    observations, fields = torch.empty(steps, num_envs, 4), torch.empty(5, steps, num_envs)

    @torch.no_grad()
    def collect():
        nonlocal current
        for step in range(steps):
            observations[step] = torch.from_numpy(current)
            distribution = torch.distributions.Categorical(logits=network(observations[step]))
            actions = distribution.sample()
            current, *outcome, _ = envs.step(actions.numpy())
            for field, values in zip(fields, (actions, distribution.log_prob(actions), *outcome), strict=True):
                field[step] = torch.as_tensor(values)

    return collect


def collection(results: Results) -> None:
    """Compare `Collector.collect` with a PyTorch loop, and with the peak rate of multiply-adds."""
    if not results.has("collect", "torch"):
        return
    import torch
    from torch.nn import Linear, Sequential, Tanh

    torch.set_num_threads(1)
    torch.manual_seed(0)
    network = Sequential(Linear(4, 64), Tanh(), Linear(64, 64), Tanh(), Linear(64, 2))
    mlp = widestep.MLPPolicy.from_torch(network)
    for size, steps, times in ((4096, 32, 8), (16, 128, 40)):
        calls = {"PyTorch": torch_loop(network, size, steps)}
        for name, policy in (("widestep", mlp), ("random actions", None)):
            collector = widestep.Collector(widestep.make_vec("CartPole-v1", size, num_threads=1), policy, seed=0)
            calls[name] = lambda collector=collector, steps=steps: collector.collect(steps)
        refilling = widestep.Collector(widestep.make_vec("CartPole-v1", size, num_threads=1), mlp, seed=0)
        calls["into out"] = functools.partial(refilling.collect, steps, refilling.collect(steps))
        work = dict.fromkeys(calls, size * steps)
        if size == 4096:
            for who, entry in peak(results, MULTIPLY_ADDS).items():
                calls[who], work[who] = entry
        race = results.race(f"collect/{size}", calls, work, seconds_each=1)
        results.target(
            f"collect at {size} envs, times a PyTorch loop", race.ratio("widestep", "PyTorch"), at_least=times
        )
        if "peak FMA" in calls:
            results.target("collect's share of the peak FMA rate", race.ratio("widestep", "peak FMA"), at_least=0.65)
            results.target(
                "goal: collect's share of the peak FMA rate", race.ratio("widestep", "peak FMA"), at_least=0.8
            )
            results.metrics["collect's share of the peak FMA rate, into out"] = race.ratio("into out", "peak FMA")


def zoo_ppo_seconds(seed: int) -> float:
    """Return Stable-Baselines3's time to solve CartPole, leaving out the evaluation after each update."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from torch.nn import Sequential

    test_envs = widestep.make_vec("CartPole-v1", 100, num_threads=1)

    class StopWhenSolved(BaseCallback):
        solved, paused = False, 0.0

        def _on_rollout_start(self):
            start, policy = time.perf_counter(), self.model.policy
            actor = Sequential(policy.mlp_extractor.policy_net, policy.action_net)
            self.solved = (
                widestep.evaluate(test_envs, widestep.MLPPolicy.from_torch(actor, deterministic=True)).mean() >= 475
            )
            self.paused += time.perf_counter() - start

        def _on_step(self):
            return not self.solved

    start, callback = time.perf_counter(), StopWhenSolved()
    schedules = {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left}
    PPO("MlpPolicy", make_vec_env("CartPole-v1", 8, seed), seed=seed, **ZOO_PPO, **schedules).learn(ZOO_STEPS, callback)
    if not callback.solved:
        raise RuntimeError(f"Stable-Baselines3 did not solve CartPole with seed {seed}")
    return time.perf_counter() - start - callback.paused


def seconds_of(function, *arguments, **keywords) -> float:
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def time_to_solve(results: Results) -> None:
    """Compare the time that our PPO example, `widestep train` and Stable-Baselines3 take to solve CartPole."""
    if not results.has("time to solve", "torch", "stable_baselines3"):
        return
    import torch

    torch.set_num_threads(1)
    ppo = runpy.run_path(str(EXAMPLES / "ppo.py"))["train"]

    def train(seed):
        if evolve("CartPole-v1", seed, num_threads=1).score < 475:
            raise RuntimeError(f"widestep train did not solve CartPole with seed {seed}")

    solvers = {
        "Stable-Baselines3": zoo_ppo_seconds,
        "PPO example": lambda seed: seconds_of(ppo, "CartPole-v1", seed, log=lambda _: None, num_threads=1),
        "widestep train": lambda seed: seconds_of(train, seed),
    }
    solvers["PPO example"](0)  # Warm up, because PyTorch imports many modules on its first optimiser step.
    rates = {who: [] for who in solvers}
    for seed in range(5):
        for who, solve in solvers.items():
            rates[who].append(1 / solve(seed))
    race = results.record("solving CartPole", rates)
    for who, times in (("PPO example", 3), ("widestep train", 20)):
        speed_up = race.rate(who) / race.rate("Stable-Baselines3")
        results.target(f"{who} solves CartPole, times as fast as Stable-Baselines3", speed_up, at_least=times)
    results.metrics |= {f"seconds to solve CartPole: {who}": 1 / race.rate(who) for who in solvers}


def sb3_adapter(results: Results) -> None:
    """Compare the step of our Stable-Baselines3 `VecEnv` with that library's own."""
    if not results.has("the Stable-Baselines3 adapter", "stable_baselines3"):
        return
    from stable_baselines3.common.env_util import make_vec_env

    actions = list(np.random.default_rng(0).integers(2, size=(64, 1024)))
    calls = {}
    for who, envs in (
        ("widestep", widestep.sb3.make_vec_env("CartPole-v1", 1024, 0, num_threads=1)),
        ("Stable-Baselines3", make_vec_env("CartPole-v1", 1024, 0)),
    ):
        envs.reset()
        calls[who] = map(envs.step, itertools.cycle(actions)).__next__
    race = results.race("VecEnv", calls, 1024, seconds_each=1.5)
    results.target("VecEnv at 1,024 envs, times Stable-Baselines3's", race.ratio(*calls), at_least=30)
