"""Train a small policy with an evolution strategy."""

import argparse
import io
import time
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from widestep._base.errors import import_extra
from widestep._base.paths import writable_target
from widestep._cli import play
from widestep._cli.arguments import TASK_HELP, at_least, task_id
from widestep._curriculum.curriculum import Curriculum, check_lessons, lesson_counts
from widestep._learn import evolution
from widestep._rollouts.evaluate import evaluate
from widestep._video.recorder import VideoRecorder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help=TASK_HELP)
    parser.add_argument("--config", type=Path, metavar="FILE.yaml", help="parameters and lessons, as for ML-Agents")
    parser.add_argument("--seed", type=at_least(0), default=0, metavar="N", help="decides the whole run (default: 0)")
    parser.add_argument(
        "--generations",
        type=at_least(1),
        default=evolution.GENERATIONS,
        metavar="N",
        help="the most to run (default: %(default)s)",
    )
    parser.add_argument("--out", type=Path, metavar="policy.npz", help="save the policy")
    parser.add_argument("--plot", type=Path, metavar="curve.png", help="save the learning curve")
    parser.add_argument("--video", type=Path, metavar="out.mp4", help="record the policy, as .mp4, .gif or .cast")


def run(arguments: argparse.Namespace) -> None:
    task = task_id(arguments.task)
    curriculum = None if arguments.config is None else Curriculum.from_yaml(arguments.config)
    _check_before_training(task, curriculum, arguments)

    start = time.perf_counter()
    champion, scores = _evolve_with_bar(task, curriculum, arguments)
    print(f"Trained {task} in {time.perf_counter() - start:.2f} s (generations: {len(scores)}).")
    if arguments.out:
        champion.policy.save(arguments.out)
        print(f"Saved the policy to {arguments.out}.")

    params, target = curriculum.params if curriculum else None, evolution.target_return(task)
    if curriculum:
        for name, count in lesson_counts(curriculum).items():
            if count > 1:
                print(f"{name} reached lesson {curriculum.lessons[name] + 1} of {count}.")
    # Training draws its seeds at random from 2**62, so it has not met this one's episodes.
    test_envs = evolution.make_limited(task, evolution.TEST_EPISODES, params=params)
    score = evaluate(test_envs, champion.policy, arguments.seed).mean()
    verdict = "" if target is None else f" ({'solved' if score >= target else 'not solved'}: the target is {target:g})"
    print(f"Mean return over {test_envs.num_envs} fresh episodes: {score:.1f}{verdict}")

    if arguments.plot:
        _curve(task, scores, target).savefig(arguments.plot, format=_plot_format(arguments.plot))
        print(f"Saved the learning curve to {arguments.plot}.")
    if arguments.video:
        envs = evolution.make_limited(task, play.ENVS, params=params)
        play.record(envs, champion.policy, arguments.video, seed=arguments.seed)


def _check_before_training(task: str, curriculum: Curriculum | None, arguments: argparse.Namespace) -> None:
    envs = evolution.make_limited(task, play.ENVS)
    if curriculum:
        check_lessons(curriculum, envs)
    outputs = [path for path in (arguments.out, arguments.plot, arguments.video) if path]
    for path in outputs:
        writable_target(path)
    paths = [path.resolve() for path in (*outputs, arguments.config) if path]
    if len(set(paths)) < len(paths):
        raise ValueError("--config, --out, --plot and --video must name different files")
    if arguments.plot:
        _curve(task, [], None).savefig(io.BytesIO(), format=_plot_format(arguments.plot))
    if arguments.video:
        VideoRecorder(envs, arguments.video, step_trigger=lambda _: False)  # makes its checks, and writes nothing


def _evolve_with_bar(
    task: str, curriculum: Curriculum | None, arguments: argparse.Namespace
) -> tuple[evolution.Champion, list[float]]:
    scores = []
    with tqdm(desc=task, total=arguments.generations, unit="gen", leave=False, disable=None) as bar:

        def note(champion: evolution.Champion) -> None:
            scores.append(champion.score)
            bar.set_postfix_str(f"return {champion.score:.1f}", refresh=False)
            bar.update()

        best = evolution.evolve(
            task, arguments.seed, generations=arguments.generations, curriculum=curriculum, on_generation=note
        )
    return best, scores


def _plot_format(path: Path) -> str:
    return path.suffix[1:] or "png"


def _curve(task: str, scores: list[float], target: float | None) -> Any:
    figure = import_extra("matplotlib.figure", "plot", "--plot").Figure(figsize=(6, 3.5), dpi=150, layout="tight")
    axes = figure.subplots()
    axes.plot(np.arange(1, len(scores) + 1), scores, marker=".", label="best member")
    if target is not None:
        axes.axhline(target, color="grey", linestyle="--", label="target")
    axes.set(title=task, xlabel="Generation", ylabel="Mean return")
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.legend()
    return figure
