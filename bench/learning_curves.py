"""Compares our agents' learning curves with those of Stable-Baselines3, and exits with 1 if they differ.

Both use Stable-Baselines3's default settings but for a few, and train on Gymnasium's own env. It takes about half an
hour.
"""

import argparse
import sys
from typing import NamedTuple

import gymnasium
import numpy as np
import stable_baselines3
import torch
from scipy import stats
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import NormalActionNoise

import widestep
from widestep._base.tables import markdown_table

QUARTERS = 4
SIGNIFICANCE_LEVEL = 0.05  # This holds for all the t-tests together, by the Bonferroni correction.
Curves = dict[str, np.ndarray]


class Comparison(NamedTuple):
    """One algorithm on one task. Its curves have `points` points, each after `interval` more steps."""

    algorithm: str
    task: str
    interval: int
    points: int
    settings: dict
    metrics: dict[str, str]  # This maps our metrics to those of Stable-Baselines3.


# Stable-Baselines3 logs the entropy negated. Its approx_kl covers only the last epoch, so that cannot be compared.
PPO_METRICS = {"entropy": "entropy_loss", "value_loss": "value_loss", "clip_fraction": "clip_fraction"}
# These small networks learn within minutes in Stable-Baselines3 too.
SMALL = {"hidden": (64, 64), "batch_size": 64, "learning_rate": 2e-3, "learning_starts": 512, "tau": 0.02}
EAGER_DQN = SMALL | {"tau": 1.0, "target_update_interval": 256, "exploration_fraction": 0.3}
COMPARISONS = [
    Comparison("PPO", "CartPole-v1", 2048, 12, {}, PPO_METRICS),
    Comparison("PPO", "Pendulum-v1", 2048, 28, {}, PPO_METRICS),
    Comparison("SAC", "Pendulum-v1", 256, 16, SMALL, {"actor_loss": "actor_loss", "ent_coef": "ent_coef"}),
    Comparison("TD3", "Pendulum-v1", 256, 16, SMALL | {"action_noise": 0.2}, {"actor_loss": "actor_loss"}),
    Comparison("DQN", "CartPole-v1", 256, 48, EAGER_DQN, {"loss": "loss"}),
]


def train_widestep(case: Comparison, seed: int) -> Curves:
    """Train our agent, and return its history, which has a row for each interval."""
    envs = gymnasium.make_vec(case.task, 1, vectorization_mode="sync", vector_kwargs={"autoreset_mode": "SameStep"})
    agent = getattr(widestep, case.algorithm)(envs, seed=seed, num_threads=1, preset="sb3", **case.settings)
    return agent.learn(case.points * case.interval).history


def train_sb3(case: Comparison, seed: int) -> Curves:
    """Train Stable-Baselines3's agent, and return its metrics for each interval under our names."""
    curves = {name: np.full(case.points, np.nan) for name in ("return_mean", *case.metrics)}
    logged = {name: [[] for _ in range(case.points)] for name in case.metrics}

    class Record(BaseCallback):
        def _on_step(self):
            if self.num_timesteps % case.interval == 0:
                returns = [episode["r"] for episode in self.model.ep_info_buffer]
                curves["return_mean"][self.num_timesteps // case.interval - 1] = np.mean(returns)
            return True

        def _on_rollout_start(self):
            # The logger holds the metrics of the update that has just ended, if there was one.
            for name, key in case.metrics.items():
                if (value := self.logger.name_to_value.get(f"train/{key}")) is not None:
                    point = (self.model.num_timesteps - 1) // case.interval
                    logged[name][point].append(-value if name == "entropy" else value)

        _on_training_end = _on_rollout_start

    settings = dict(case.settings)
    if "hidden" in settings:
        settings["policy_kwargs"] = {"net_arch": list(settings.pop("hidden"))}
    if "action_noise" in settings:
        settings["action_noise"] = NormalActionNoise(np.zeros(1), np.full(1, settings["action_noise"]))
    agent = getattr(stable_baselines3, case.algorithm)("MlpPolicy", case.task, seed=seed, device="cpu", **settings)
    agent.learn(case.points * case.interval, Record(), log_interval=None)
    return curves | {name: np.array([np.mean(each or np.nan) for each in points]) for name, points in logged.items()}


def main() -> int:
    names = list(dict.fromkeys(case.algorithm for case in COMPARISONS))
    parser = argparse.ArgumentParser(prog="python -m bench.learning_curves", description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--algorithms", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)  # This is faster, and changes no result.

    p_values, rows = [], []
    for case in (case for case in COMPARISONS if case.algorithm in arguments.algorithms):
        print(f"training {case.algorithm} on {case.task}", file=sys.stderr)
        runs = [[train(case, seed) for seed in range(arguments.seeds)] for train in (train_widestep, train_sb3)]
        for name in ("return_mean", *case.metrics):
            # The axes are the library, the seed and the quarter of the run. A loss is NaN until the first update.
            means = np.nanmean([[run[name].reshape(QUARTERS, -1) for run in side] for side in runs], axis=-1)
            for quarter in range(QUARTERS):
                sides, steps = means[..., quarter], (quarter + 1) * case.points * case.interval // QUARTERS
                p_values.append(stats.ttest_ind(*sides, equal_var=False).pvalue)
                cells = [f"{side.mean():.4g} ± {stats.sem(side):.2g}" for side in sides]
                rows.append([case.algorithm, case.task, name, f"{steps:,}", *cells, f"{p_values[-1]:.2g}"])
    print(markdown_table(["Algorithm", "Task", "Metric", "Up to step", "widestep", "Stable-Baselines3", "p"], rows))
    agree = bool(np.min(p_values) > SIGNIFICANCE_LEVEL / len(p_values))
    verdict = "agree" if agree else "DIFFER"
    print(f"The curves {verdict}: the smallest p of {len(p_values)} is {np.min(p_values):.2g}.")
    return not agree


if __name__ == "__main__":
    sys.exit(main())
