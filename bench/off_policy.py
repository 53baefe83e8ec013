"""Measures SAC on one thread, against the peak FMA rate and against Stable-Baselines3."""

import functools

import widestep
from bench.peers import peak, race_of
from bench.results import Results

# These are the settings of RLtools' benchmark of SAC on Pendulum (Eschmann et al., 2024), and the cost of one update.
SMALL_RUN = {"preset": "sb3", "hidden": (64, 64), "batch_size": 100, "buffer_size": 10_000}
SMALL_RUN_STEPS, SMALL_UPDATE_MULTIPLY_ADDS = 10_000, 7.0e6
WARM_UP = 100  # Under Stable-Baselines3's defaults, this many steps come before the first update.

TIMES_SB3 = {64: (10, 20), 256: (2.5, 4)}  # These are the target and the goal, by the width of the hidden layers.
STEPS_IN_A_CALL = 50


def small_run(results: Results) -> None:
    """Compare a whole run on one Pendulum, with an update after each step, with the peak rate of multiply-adds."""
    if not (entries := peak(results, SMALL_UPDATE_MULTIPLY_ADDS)):
        return
    steps = max(round(SMALL_RUN_STEPS * results.effort), 2 * WARM_UP)

    def run():
        widestep.SAC("Pendulum-v1", seed=0, num_threads=1, **SMALL_RUN).learn(steps)

    entries["widestep"] = run, steps - WARM_UP
    share = race_of(results, "a small SAC run", entries, rounds=5).ratio("widestep", "peak FMA")
    for prefix, minimum in (("", 0.42), ("goal: ", 0.56)):
        results.target(f"{prefix}a whole SAC run on one Pendulum, share of the peak FMA rate", share, at_least=minimum)


def against_sb3(results: Results) -> None:
    """Compare steps of training on HalfCheetah, each library with its own env and Stable-Baselines3's settings."""
    if not results.has("Stable-Baselines3's SAC", "stable_baselines3", "mujoco"):
        return
    import stable_baselines3
    import torch

    torch.set_num_threads(1)
    for width, minima in TIMES_SB3.items():
        ours = widestep.SAC("HalfCheetah-v5", seed=0, num_threads=1, preset="sb3", hidden=(width, width))
        theirs = stable_baselines3.SAC(
            "MlpPolicy", "HalfCheetah-v5", seed=0, device="cpu", policy_kwargs={"net_arch": [width, width]}
        )
        calls = {
            "widestep": functools.partial(ours.learn(WARM_UP + 1).learn, STEPS_IN_A_CALL),
            "Stable-Baselines3": functools.partial(
                theirs.learn(WARM_UP + 1).learn, STEPS_IN_A_CALL, reset_num_timesteps=False
            ),
        }
        times = results.race(f"SAC on HalfCheetah/{width}", calls, STEPS_IN_A_CALL, rounds=7).ratio(*calls)
        for prefix, minimum in zip(("", "goal: "), minima, strict=True):
            name = f"{prefix}SAC with {width}x{width} on HalfCheetah, times Stable-Baselines3's"
            results.target(name, times, at_least=minimum)


def sac(results: Results) -> None:
    small_run(results)
    against_sb3(results)
