"""Train a policy, with PPO or an evolution strategy."""

import argparse
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING

from widestep._cli import play
from widestep._cli.arguments import TASK_HELP, at_least, output_path, task_id
from widestep._cli.assignments import add_set_option, by_name, refuse_names
from widestep._cli.checkpoints import learned_without_target, planned_end, resumed_agent
from widestep._cli.job import Job
from widestep._cli.training import EvolutionTraining, PPOTraining, TrainingResult
from widestep._curriculum.curriculum import Curriculum, check_lessons, lesson_counts
from widestep._env.vector import VectorEnv
from widestep._learn.algorithms import evolution
from widestep._learn.plots import new_axes, save_plot
from widestep._learn.sweeps.runs import Run, parameter_names, warn_of_shadowed_parameters
from widestep._learn.targets import TEST_EPISODES, target_return
from widestep._rollouts.evaluate import evaluate
from widestep._tasks.registry import find_task
from widestep._video.recorder import VideoRecorder

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# People try these names with `--set`, which refuses them unless the task has such a parameter.
_OPTIONS = {"seed": "--seed", "steps": "--steps", "total_timesteps": "--steps", "target": "--target"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("task", metavar="TASK", help=TASK_HELP)
    add("--algo", choices=("ppo", "es"), help="train with PPO or an evolution strategy (default: set by the task)")
    add_set_option(parser, "a PPO setting or a physics parameter")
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
    task, keywords = task_id(arguments.task), by_name(arguments.set, "--set")
    refuse_names(keywords, "--set", {"num_threads": "a limit on the process's cores, such as taskset sets"})
    refuse_names(keywords.keys() - parameter_names(find_task(task)), "--set", _OPTIONS)
    curriculum = None if arguments.config is None else Curriculum.from_yaml(arguments.config)
    run_spec = Run(find_task(task), keywords, arguments.seed, curriculum)
    target, envs = _target(task, arguments.target), run_spec.make_envs()
    algorithm = _choose_algorithm(run_spec, envs, arguments)
    job = _checked_job(envs, curriculum, arguments)

    if algorithm == "ppo":
        warn_of_shadowed_parameters(run_spec)
        trained = _train_ppo(job, run_spec, target, arguments)
    else:
        generations = arguments.generations or evolution.GENERATIONS
        trained = _train(job, task, EvolutionTraining(run_spec, generations, target))
    if trained:
        _save_and_score(job, task, trained, target, arguments.seed)
    job.finish()


def _train(job: Job, task: str, training: EvolutionTraining | PPOTraining) -> TrainingResult | None:
    """Train until the end or until something stops it, and return the result, unless nothing was learned."""
    start = time.perf_counter()
    job.work(training.train)
    seconds, trained = time.perf_counter() - start, training.result()
    if trained:
        outcome = f"Stopped training {task} after" if job.stopped else f"Trained {task} in"
        job.say(f"{outcome} {seconds:.2f} s ({trained.duration}).")
    return trained


def _train_ppo(job: Job, run_spec: Run, target: float | None, arguments: argparse.Namespace) -> TrainingResult | None:
    """Train a new or resumed agent, and write its checkpoints."""
    resume, steps, in_place = arguments.resume, arguments.steps, _resumes_in_place(arguments)
    # With one file for both options, the same command line starts a run and continues it.
    if resume is None or (in_place and arguments.checkpoint and not resume.exists()):
        agent = run_spec.make_agent(run_spec.make_envs())
    else:
        agent = resumed_agent(resume, run_spec)
        if in_place:
            job.adopt("--checkpoint")
        if not steps and planned_end(agent) > agent.num_timesteps:
            steps = planned_end(agent)
            if arguments.target is None and learned_without_target(agent):
                target = None
    steps, steps_before = steps or run_spec.task.training.steps, agent.num_timesteps

    save = (lambda: job.save_progress("--checkpoint", agent.save)) if arguments.checkpoint or resume else None
    training = PPOTraining(agent, steps, target, save)
    if steps_before < steps:
        trained = _train(job, run_spec.task.id, training)
    else:
        job.work(lambda: job.say(f"{resume} already has {steps_before:,} steps. To train further, give more --steps."))
        trained = training.result()
    if trained and not (in_place and agent.num_timesteps == steps_before):
        job.save("--checkpoint", "the checkpoint", agent.save)
    return trained


def _save_and_score(job: Job, task: str, trained: TrainingResult, target: float | None, seed: int) -> None:
    """Write the outputs, with those that step the task last, since it may be what stopped the training."""

    def score() -> None:
        # Training draws its episode seeds at random from 2**62 values, so it has not seen the episodes of this seed.
        mean = evaluate(trained.make_envs(TEST_EPISODES), trained.policy, seed).mean()
        verdict = (
            "" if target is None else f" ({'solved' if mean >= target else 'not solved'}: the target is {target:g})"
        )
        job.say(f"Mean return over {TEST_EPISODES} fresh episodes: {mean:.1f}{verdict}")

    def record(path: Path) -> None:
        play.record(trained.make_envs(play.DEFAULT_ENVS), trained.policy, path, seed=seed)

    job.save("--out", "the policy", trained.policy.save)
    job.save("--plot", "the learning curve", lambda path: save_plot(_plot_curve(task, trained, target), path))
    if trained.curriculum:
        for name, count in lesson_counts(trained.curriculum).items():
            if count > 1:
                job.say(f"{name} reached lesson {trained.curriculum.lessons[name] + 1} of {count}.")
    if not job.stopped:
        job.run_task("the final evaluation", score)
    job.save("--video", "the video", record, steps_task=True)


def _target(task: str, given: float | None) -> float | None:
    """Return the mean return at which training stops, or None if it never stops early."""
    if given is not None and not given > -math.inf:
        raise ValueError(f"--target is {given}, but must be a return, or inf for none")
    return target_return(task) if given is None else None if given == math.inf else given


def _choose_algorithm(run_spec: Run, envs: VectorEnv, arguments: argparse.Namespace) -> str:
    """Return "ppo" or "es". Without --algo, an option that only one of them takes decides, and otherwise the task."""
    for_ppo = [f"--{name}" for name in ("steps", "checkpoint", "resume") if getattr(arguments, name)]
    ppo_only = (*run_spec.settings, "params")
    for_ppo += [f"--set {name}" for name in run_spec.keywords if name.partition(".")[0] in ppo_only]
    default = run_spec.task.training.algorithm if evolution.suits(envs) else "ppo"
    algorithm = arguments.algo or ("es" if arguments.generations else "ppo" if for_ppo else default)
    if algorithm == "es" and for_ppo:
        raise ValueError(f"{for_ppo[0]} is for --algo ppo, not for the evolution strategy")
    if algorithm == "ppo" and arguments.generations:
        raise ValueError("--generations is for --algo es; PPO takes --steps")
    return algorithm


def _checked_job(envs: VectorEnv, curriculum: Curriculum | None, arguments: argparse.Namespace) -> Job:
    """Return the job with its outputs. Raise now for any mistake that would otherwise show during or after training."""
    if curriculum:
        check_lessons(curriculum, envs)
    checkpoint = arguments.checkpoint or arguments.resume
    job = Job(
        {"--checkpoint": checkpoint, "--out": arguments.out, "--plot": arguments.plot, "--video": arguments.video},
        {"--config": arguments.config, "--resume": None if _resumes_in_place(arguments) else arguments.resume},
    )
    if arguments.video:
        # A recorder that never triggers still checks its arguments, and writes nothing.
        VideoRecorder(envs, arguments.video, step_trigger=lambda _: False)
    return job


def _resumes_in_place(arguments: argparse.Namespace) -> bool:
    """Return True if the checkpoints go to the file that `--resume` names."""
    return bool(arguments.resume and arguments.resume.resolve() == (arguments.checkpoint or arguments.resume).resolve())


def _plot_curve(task: str, trained: TrainingResult, target: float | None) -> "Axes":
    axes = new_axes("--plot")
    axes.plot(*trained.curve, marker=".", label=trained.curve_label)
    if target is not None:
        axes.axhline(target, color="grey", linestyle="--", label="target")
    axes.set(title=task, xlabel=trained.x_label, ylabel="Mean return")
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.legend()
    return axes
