"""Compares PPO's learning curves with Stable-Baselines3's, under that library's defaults. Exits with 1 if they differ.

Both learn in Gymnasium's own env. It takes about twenty minutes.
"""

import argparse
import sys

import gymnasium
import numpy as np
import stable_baselines3
import torch
from scipy import stats
from stable_baselines3.common.callbacks import BaseCallback

import widestep

ROLLOUT = 2048
DEFAULTS = {
    "hidden": (64, 64),
    "activation": "tanh",
    "n_steps": ROLLOUT,
    "batch_size": 64,
    "n_epochs": 10,
    "learning_rate": 3e-4,
    "anneal": False,
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "clip_range": 0.2,
    "ent_coef": 0.0,
    "vf_coef": 0.5,
    "max_grad_norm": 0.5,
    "log_std_init": 0.0,
    "normalize": False,
}
UPDATES = {"CartPole-v1": 12, "Pendulum-v1": 28}
# Ours and theirs. They log their entropy negated. Their approx_kl is of the last epoch alone, so it is left out.
FIGURES = {"entropy": "train/entropy_loss", "value_loss": "train/value_loss", "clip_fraction": "train/clip_fraction"}
QUARTERS = 4
FALSE_ALARMS = 0.05  # over all the comparisons together


def ours(task: str, seed: int, updates: int) -> dict[str, np.ndarray]:
    envs = gymnasium.make_vec(task, 1, vectorization_mode="sync", vector_kwargs={"autoreset_mode": "SameStep"})
    return widestep.PPO(envs, seed=seed, num_threads=1, **DEFAULTS).learn(updates * ROLLOUT).history


def theirs(task: str, seed: int, updates: int) -> dict[str, np.ndarray]:
    curves = {name: [] for name in ("return_mean", *FIGURES)}

    class Record(BaseCallback):
        def _on_step(self):
            return True

        def _on_rollout_end(self):  # the figures of the update before this rollout have not been written out yet
            curves["return_mean"].append(np.mean([episode["r"] for episode in self.model.ep_info_buffer]))
            if self.num_timesteps > ROLLOUT:
                self._on_training_end()

        def _on_training_end(self):
            for name, key in FIGURES.items():
                curves[name].append(self.logger.name_to_value[key] * (-1 if name == "entropy" else 1))

    stable_baselines3.PPO("MlpPolicy", task, seed=seed, device="cpu").learn(updates * ROLLOUT, Record())
    return {name: np.array(curve) for name, curve in curves.items()}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.learning_curves", description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--tasks", nargs="+", choices=UPDATES, default=list(UPDATES))
    parser.add_argument("--updates", type=int, choices=range(QUARTERS, 401, QUARTERS), metavar="N", help="for each run")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)  # quicker, with the same results

    chances = []
    print("| Task | Figure | Up to step | widestep | Stable-Baselines3 | p |\n|---|---|---|---|---|---|")
    for task in arguments.tasks:
        updates = arguments.updates or UPDATES[task]
        runs = [[train(task, seed, updates) for seed in range(arguments.seeds)] for train in (ours, theirs)]
        for name in ("return_mean", *FIGURES):
            # By library, seed and quarter of the run.
            means = np.array([[run[name].reshape(QUARTERS, -1).mean(axis=1) for run in side] for side in runs])
            for quarter in range(QUARTERS):
                sides, steps = means[..., quarter], (quarter + 1) * updates * ROLLOUT // QUARTERS
                chances.append(stats.ttest_ind(*sides, equal_var=False).pvalue)
                cells = " | ".join(f"{side.mean():.4g} ± {stats.sem(side):.2g}" for side in sides)
                print(f"| {task} | {name} | {steps:,} | {cells} | {chances[-1]:.2g} |", flush=True)
    agree = bool(np.min(chances) > FALSE_ALARMS / len(chances))
    print(f"\nThe curves {'agree' if agree else 'DIFFER'}: the least p of {len(chances)} is {np.min(chances):.2g}.")
    return not agree


if __name__ == "__main__":
    sys.exit(main())
