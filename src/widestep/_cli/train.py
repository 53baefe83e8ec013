"""Train a policy, with PPO or an evolution strategy."""

import argparse
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING

from widestep._cli import play, training
from widestep._cli.arguments import TASK_HELP, at_least, output_path, task_id
from widestep._cli.assignments import assignment, by_name
from widestep._cli.outputs import check_outputs
from widestep._curriculum.curriculum import Curriculum, check_lessons, lesson_counts
from widestep._env.vector import VectorEnv
from widestep._learn.algorithms import evolution
from widestep._learn.plots import new_axes, save_plot
from widestep._learn.sweeps.runs import Run
from widestep._learn.targets import TEST_EPISODES, target_return
from widestep._rollouts.evaluate import evaluate
from widestep._tasks.registry import find_task
from widestep._video.recorder import VideoRecorder

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("task", metavar="TASK", help=TASK_HELP)
    add("--algo", choices=("ppo", "es"), help="train with PPO or an evolution strategy (default: set by the task)")
    add(
        "--set",
        type=assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a PPO setting or a physics parameter; can be repeated",
    )
    add("--config", type=Path, metavar="FILE.yaml", help="read parameters and a curriculum in ML-Agents' format")
    add("--seed", type=at_least(0), default=0, metavar="N", help="the seed of the whole run (default: 0)")
    # Old scripts abbreviate --config and --seed like this, which newer options would have made ambiguous.
    add("--c", dest="config", type=Path, help=argparse.SUPPRESS)
    add("--s", "--se", dest="seed", type=at_least(0), default=argparse.SUPPRESS, help=argparse.SUPPRESS)
    add(
        "--target",
        type=float,
        metavar="RETURN",
        help="stop at this mean return, or use inf to never stop early (default: set by the task)",
    )
    add("--steps", type=at_least(1), metavar="N", help="the maximum env steps for PPO (default: set by the task)")
    add(
        "--generations",
        type=at_least(1),
        metavar="N",
        help=f"the maximum generations for the evolution strategy (default: {evolution.GENERATIONS})",
    )
    add("--checkpoint", type=output_path, metavar="agent.npz", help="save PPO's whole state while it trains")
    add("--resume", type=Path, metavar="agent.npz", help="continue from a checkpoint, and keep it up to date")
    add("--out", type=output_path, metavar="policy.npz", help="save the trained policy")
    add("--plot", type=output_path, metavar="curve.png", help="save a plot of the learning curve")
    add("--video", type=output_path, metavar="out.mp4", help="record the trained policy as .mp4, .gif or .cast")


def run(arguments: argparse.Namespace) -> None:
    task = task_id(arguments.task)
    curriculum = None if arguments.config is None else Curriculum.from_yaml(arguments.config)
    run_spec = Run(find_task(task), by_name(arguments.set, "--set"), arguments.seed, curriculum)
    target, envs = _target(task, arguments.target), run_spec.make_envs()
    algorithm = _choose_algorithm(run_spec, envs, arguments)
    _check_before_training(envs, curriculum, arguments)

    start = time.perf_counter()
    train = training.train_ppo if algorithm == "ppo" else training.train_evolution
    trained = train(run_spec, target, arguments)
    print(f"Trained {task} in {time.perf_counter() - start:.2f} s ({trained.duration}).")
    if arguments.out:
        trained.policy.save(arguments.out)
        print(f"Saved the policy to {arguments.out}.")

    if trained.curriculum:
        for name, count in lesson_counts(trained.curriculum).items():
            if count > 1:
                print(f"{name} reached lesson {trained.curriculum.lessons[name] + 1} of {count}.")
    # Training draws its episode seeds at random from 2**62 values, so it has not seen the episodes of this seed.
    score = evaluate(trained.make_envs(TEST_EPISODES), trained.policy, arguments.seed).mean()
    verdict = "" if target is None else f" ({'solved' if score >= target else 'not solved'}: the target is {target:g})"
    print(f"Mean return over {TEST_EPISODES} fresh episodes: {score:.1f}{verdict}")

    if arguments.plot:
        save_plot(_plot_curve(task, trained, target), arguments.plot)
        print(f"Saved the learning curve to {arguments.plot}.")
    if arguments.video:
        play.record(trained.make_envs(play.DEFAULT_ENVS), trained.policy, arguments.video, seed=arguments.seed)


def _target(task: str, given: float | None) -> float | None:
    """Return the mean return at which training stops, or None if it never stops early."""
    if given is not None and not given > -math.inf:
        raise ValueError(f"--target is {given}, but must be a return, or inf for none")
    return target_return(task) if given is None else None if given == math.inf else given


def _choose_algorithm(run_spec: Run, envs: VectorEnv, arguments: argparse.Namespace) -> str:
    """Return "ppo" or "es". Without --algo, an option that only one of them takes decides, and otherwise the task."""
    for_ppo = [f"--{name}" for name in ("steps", "checkpoint", "resume") if getattr(arguments, name)]
    for_ppo += [f"--set {name}" for name in run_spec.settings]
    default = run_spec.task.training.algorithm if evolution.suits(envs) else "ppo"
    algorithm = arguments.algo or ("es" if arguments.generations else "ppo" if for_ppo else default)
    if algorithm == "es" and for_ppo:
        raise ValueError(f"{for_ppo[0]} is for --algo ppo, not for the evolution strategy")
    if algorithm == "ppo" and arguments.generations:
        raise ValueError("--generations is for --algo es; PPO takes --steps")
    return algorithm


def _check_before_training(envs: VectorEnv, curriculum: Curriculum | None, arguments: argparse.Namespace) -> None:
    """Raise now for any mistake that would otherwise show only during or after training."""
    if arguments.resume and (arguments.set or arguments.config):
        raise ValueError("--resume takes no --set or --config: the checkpoint holds them")
    if curriculum:
        check_lessons(curriculum, envs)
    checkpoint = arguments.checkpoint or arguments.resume
    written = {"--checkpoint": checkpoint, "--out": arguments.out, "--plot": arguments.plot, "--video": arguments.video}
    check_outputs(
        written,
        {"--config": arguments.config, "--resume": None if arguments.resume == checkpoint else arguments.resume},
    )
    if arguments.video:
        # A recorder that never triggers still checks its arguments, and writes nothing.
        VideoRecorder(envs, arguments.video, step_trigger=lambda _: False)


def _plot_curve(task: str, trained: training.TrainingResult, target: float | None) -> "Axes":
    axes = new_axes("--plot")
    axes.plot(*trained.curve, marker=".", label=trained.curve_label)
    if target is not None:
        axes.axhline(target, color="grey", linestyle="--", label="target")
    axes.set(title=task, xlabel=trained.x_label, ylabel="Mean return")
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.legend()
    return axes
