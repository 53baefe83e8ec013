"""Trains PPO with `preset="cleanrl"` for a million steps, and prints its returns beside CleanRL's published ones."""

import argparse

import numpy as np

import widestep
from widestep._base.tables import markdown_table

# These are from the benchmark of CleanRL's ppo_continuous_action.py (Huang et al., 2022), on the v4 tasks.
PUBLISHED = {"HalfCheetah": 1443, "Hopper": 2383, "Walker2d": 2288}
STEPS = 1_000_000


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cleanrl_table", description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds, rows = range(parser.parse_args().seeds), []
    for name, published in PUBLISHED.items():
        study = widestep.sweep(f"{name}-v5", STEPS, seeds=seeds, preset="cleanrl")
        # Like CleanRL's, each figure is the mean return of the last 100 training episodes.
        returns = np.array([curve["return_mean"][-1] for curve in study.curves])
        spread = f"{returns.mean():,.0f} ± {returns.std(ddof=1):,.0f}"
        rows.append([name, f"{published:,}", spread, " ".join(f"{each:.0f}" for each in np.sort(returns))])
    print(markdown_table(["Task", "CleanRL", "widestep: mean and standard deviation", "Each seed"], rows))


if __name__ == "__main__":
    main()
