"""Measures the methods of `Box`, drawing and `simulate`."""

import os

import gymnasium
import numpy as np

import widestep
from bench.results import Results


def boxes(results: Results) -> None:
    """Compare our `Box` with Gymnasium's, or with plain NumPy where Gymnasium has no such method."""
    high = np.array([4.8, np.inf, 0.42, np.inf], np.float32)
    low = -high
    box, theirs = widestep.spaces.Box(low, high), gymnasium.spaces.Box(low, high)
    batch = np.random.default_rng(0).normal(0, 0.3, (4096, 4)).astype(np.float32)
    one = np.zeros(4, np.float32)
    actions = widestep.make_vec("Pendulum-v1", 4096).action_space
    their_actions = gymnasium.spaces.Box(-2, 2, (4096, 1))
    for name, times, own, other in [
        ("contains", 15, lambda: box.contains(one), lambda: theirs.contains(one)),
        ("contains_batch", 15, lambda: box.contains_batch(batch), lambda: ((batch >= low) & (batch <= high)).all(1)),
        ("sample", 4, lambda: actions.sample(), lambda: their_actions.sample()),
    ]:
        race = results.race(f"box/{name}", {"widestep": own, "peer": other}, seconds_each=0.4)
        results.target(f"Box.{name}, times Gymnasium's or NumPy's", race.ratio("widestep", "peer"), at_least=times)


def drawing(results: Results) -> None:
    """Compare `render_batch` with Gymnasium's `render`, frame for frame."""
    if not results.has("drawing", "pygame"):
        return
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # Otherwise Gymnasium's render looks for a display.
    envs, single = (
        widestep.make_vec("CartPole-v1", 1024, num_threads=1),
        gymnasium.make("CartPole-v1", render_mode="rgb_array"),
    )
    single.reset(seed=0)
    widestep.Collector(envs, seed=0).collect(15)
    small, large = envs.render_batch(), envs.render_batch((400, 600))
    calls = {
        "84 by 84": lambda: envs.render_batch(out=small),
        "full size": lambda: envs.render_batch((400, 600), out=large),
        "Gymnasium": single.render,
    }
    race = results.race("drawing", calls, {"84 by 84": 1024, "full size": 1024, "Gymnasium": 1})
    results.target("frames of 84 by 84, times Gymnasium's render", race.ratio("84 by 84", "Gymnasium"), at_least=200)
    results.target("full-size frames, times Gymnasium's render", race.ratio("full size", "Gymnasium"), at_least=5)


def simulation(results: Results) -> None:
    """Compare `simulate` with a Python loop over our own `step`."""
    for size, times in ((4096, 1.3), (64, 3)):
        actions = np.random.default_rng(0).uniform(-2, 2, (200, size, 1)).astype(np.float32)
        still, moving = (widestep.make_vec("Pendulum-v1", size, num_threads=1) for _ in range(2))
        still.reset(seed=0)
        moving.reset(seed=0)

        def loop(envs=moving, actions=actions):
            for action in actions:
                envs.step(action)

        calls = {"simulate": lambda envs=still, actions=actions: envs.simulate(actions), "loop": loop}
        race = results.race(f"simulate/{size}", calls, 200 * size, rounds=31)
        results.target(f"simulate at {size} envs, times a loop of step", race.ratio("simulate", "loop"), at_least=times)
