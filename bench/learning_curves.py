"""Compares our PPO's learning curves with those of Stable-Baselines3, and exits with 1 if they differ.

Both use Stable-Baselines3's default settings, and train on Gymnasium's own env. It takes about twenty minutes.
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
from widestep._base.tables import markdown_table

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
# This maps our metrics to those of Stable-Baselines3, which logs the entropy negated. Its approx_kl covers only the
# last epoch, so that metric cannot be compared.
METRICS = {"entropy": "train/entropy_loss", "value_loss": "train/value_loss", "clip_fraction": "train/clip_fraction"}
QUARTERS = 4
SIGNIFICANCE_LEVEL = 0.05  # This holds for all the t-tests together, by the Bonferroni correction.


def train_widestep(task: str, seed: int, updates: int) -> dict[str, np.ndarray]:
    """Train our PPO, and return its metrics for each update."""
    envs = gymnasium.make_vec(task, 1, vectorization_mode="sync", vector_kwargs={"autoreset_mode": "SameStep"})
    return widestep.PPO(envs, seed=seed, num_threads=1, **DEFAULTS).learn(updates * ROLLOUT).history


def train_sb3(task: str, seed: int, updates: int) -> dict[str, np.ndarray]:
    """Train Stable-Baselines3's PPO, and return its metrics for each update under our names."""
    curves = {name: [] for name in ("return_mean", *METRICS)}

    class Record(BaseCallback):
        def _on_step(self):
            return True

        def _on_rollout_end(self):
            # The logger still holds the metrics of the update before this rollout.
            curves["return_mean"].append(np.mean([episode["r"] for episode in self.model.ep_info_buffer]))
            if self.num_timesteps > ROLLOUT:
                self._on_training_end()

        def _on_training_end(self):
            for name, key in METRICS.items():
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
    torch.distributions.Distribution.set_default_validate_args(False)  # This is faster, and changes no result.

    p_values, rows = [], []
    for task in arguments.tasks:
        print(f"training on {task}", file=sys.stderr)
        updates = arguments.updates or UPDATES[task]
        runs = [
            [train(task, seed, updates) for seed in range(arguments.seeds)] for train in (train_widestep, train_sb3)
        ]
        for name in ("return_mean", *METRICS):
            # The axes are the library, the seed and the quarter of the run.
            means = np.array([[run[name].reshape(QUARTERS, -1).mean(axis=1) for run in side] for side in runs])
            for quarter in range(QUARTERS):
                sides, steps = means[..., quarter], (quarter + 1) * updates * ROLLOUT // QUARTERS
                p_values.append(stats.ttest_ind(*sides, equal_var=False).pvalue)
                cells = [f"{side.mean():.4g} ± {stats.sem(side):.2g}" for side in sides]
                rows.append([task, name, f"{steps:,}", *cells, f"{p_values[-1]:.2g}"])
    print(markdown_table(["Task", "Metric", "Up to step", "widestep", "Stable-Baselines3", "p"], rows))
    agree = bool(np.min(p_values) > SIGNIFICANCE_LEVEL / len(p_values))
    verdict = "agree" if agree else "DIFFER"
    print(f"The curves {verdict}: the smallest p of {len(p_values)} is {np.min(p_values):.2g}.")
    return not agree


if __name__ == "__main__":
    sys.exit(main())
