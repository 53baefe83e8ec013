"""Compares users' tasks with what a user would otherwise write: a Gymnasium env, or NumPy over the whole batch."""

import functools
import itertools
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np

import widestep
from bench.peers import NUMPY, our_stepper
from bench.results import Results
from bench.stepping import numpy_cartpole

EXAMPLES = Path(__file__).parents[1] / "examples"
ENVS = 4096

FIRST_STEP = """
import runpy, sys, time, widestep
start = time.perf_counter()
task = runpy.run_path(sys.argv[1])["TASK"]
if task.id not in widestep.task_ids():
    widestep.register(task)
envs = widestep.make_vec(task.id)
envs.reset()
envs.step(envs.action_space.sample())
print(time.perf_counter() - start)
"""


class NumPyInventory:
    """A vectorised NumPy version of examples/inventory.py. Its episodes all end together, so it needs no masks."""

    def __init__(self, example: SimpleNamespace) -> None:
        self.example, self.p, self.rng = example, SimpleNamespace(**example.TASK.params), np.random.default_rng(0)
        self.stock, self.cash, self.steps = np.full((ENVS, example.PRODUCTS), 10), np.zeros(ENVS), 0
        self.ones = np.ones(example.PRODUCTS, int)  # A dot product sums short rows faster than `sum` does.

    def step(self, actions: np.ndarray) -> tuple:
        example, p, stock = self.example, self.p, self.stock
        bought = example.CASE * actions
        stock += bought
        np.minimum(stock, example.SHELF, out=stock)
        sold = self.rng.poisson(example.MEAN_DEMAND, stock.shape)
        np.minimum(sold, stock, out=sold)
        stock -= sold
        profit = p.price * (sold @ self.ones) - p.cost * (bought @ self.ones) - p.holding * (stock @ self.ones)
        self.cash += profit
        self.steps += 1
        truncated, info = np.full(ENVS, self.steps == example.TASK.max_episode_steps), {"cash": self.cash.copy()}
        if truncated[0]:
            stock[:], self.cash[:], self.steps = 10, 0, 0
        return stock.astype(np.float32), profit, np.zeros(ENVS, bool), truncated, info


class NumPyReplay:
    """A vectorised NumPy version of examples/replay.py, which takes its price windows from a strided view."""

    def __init__(self, example: SimpleNamespace) -> None:
        self.example, self.prices, self.rng = example, example.TASK.tables["prices"], np.random.default_rng(0)
        self.windows = np.lib.stride_tricks.sliding_window_view(self.prices, example.WINDOW)
        self.reset()

    def reset(self) -> None:
        self.day = self.rng.integers(self.example.WINDOW, len(self.prices) - self.example.EPISODE, ENVS)
        self.position, self.wealth, self.steps = np.zeros(ENVS, int), np.full(ENVS, 1e6), 0

    def step(self, actions: np.ndarray) -> tuple:
        window, before = self.example.WINDOW, self.prices[self.day]
        self.day += 1
        fees = self.example.TASK.params["fee"] * np.abs(actions - self.position)
        gain = actions * (self.prices[self.day] / before - 1) - fees
        self.position = actions
        self.wealth *= 1 + gain
        self.steps += 1
        truncated, info = np.full(ENVS, self.steps == self.example.EPISODE), {"wealth": self.wealth.copy()}
        if truncated[0]:
            self.reset()
        seen, observations = self.windows[self.day - window], np.empty((ENVS, window + 1), np.float32)
        seen *= (1 / self.prices[self.day])[:, None]
        seen -= 1
        observations[:, :window], observations[:, window] = seen, self.position
        return observations, 100 * gain, np.zeros(ENVS, bool), truncated, info


@functools.cache  # An example may register its task, which can be done only once.
def load_example(name: str) -> SimpleNamespace:
    """Run a file of examples/, register its task, and return its globals."""
    example = SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))
    if example.TASK.id not in widestep.task_ids():
        widestep.register(example.TASK)
    return example


def race_example(results: Results, example: SimpleNamespace, who: str, other: object, at_least: float) -> None:
    """Race the example's task against `other` on the same actions, with a target for the speed-up."""
    envs = widestep.make_vec(example.TASK.id, ENVS, num_threads=1)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    actions = [envs.action_space.sample() for _ in range(16)]
    calls = {name: map(one.step, itertools.cycle(actions)).__next__ for name, one in (("Task", envs), (who, other))}
    race = results.race(example.TASK.id, calls, ENVS, seconds_each=1.5)
    results.target(f"{example.TASK.id}, times {who}", race.ratio("Task", who), at_least=at_least)


def own_tasks(results: Results) -> None:
    if not results.has("users' tasks", "numba"):
        return
    for name in ("cartpole_task", "inventory"):
        seconds = float(subprocess.check_output([sys.executable, "-c", FIRST_STEP, EXAMPLES / f"{name}.py"]))
        results.target(f"seconds from register to the first step: {name}.py", seconds, at_most=5)

    race = results.race(
        "user's task", {"Task": our_stepper(load_example("cartpole_task").TASK.id, ENVS), NUMPY: numpy_cartpole()}, ENVS
    )
    results.target("CartPole as a Task, times NumPy CartPole", race.ratio("Task", NUMPY), at_least=14)
    inventory, replay = load_example("inventory"), load_example("replay")
    race_example(results, inventory, "vectorised NumPy", NumPyInventory(inventory), at_least=3)
    race_example(results, replay, "vectorised NumPy", NumPyReplay(replay), at_least=3)
    taxi_id = max(id for id in gymnasium.registry if id.startswith("Taxi-"))
    taxis = gymnasium.make_vec(taxi_id, ENVS, vectorization_mode="sync")
    taxis.reset(seed=0)
    race_example(results, load_example("taxi"), "SyncVectorEnv", taxis, at_least=200)
