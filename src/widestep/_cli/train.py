"""Train a policy, with PPO, SAC, TD3, DQN or an evolution strategy."""

import argparse
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, cast

from widestep._cli import play
from widestep._cli.arguments import TASK_HELP, at_least, output_path, task_id
from widestep._cli.assignments import add_set_option, by_name, refuse_names
from widestep._cli.checkpoints import learned_without_target, load_agent, planned_end, require_same_run
from widestep._cli.job import Job
from widestep._cli.training import AgentTraining, EvolutionTraining, TrainingResult
from widestep._curriculum.curriculum import Curriculum, check_lessons, lesson_counts
from widestep._env.vector import VectorEnv
from widestep._learn.agent import Agent
from widestep._learn.algorithms import evolution
from widestep._learn.plots import new_axes, save_plot
from widestep._learn.sweeps.algorithms import AGENTS, Algorithm
from widestep._learn.sweeps.env_sources import TaskEnvs
from widestep._learn.sweeps.runs import Run, warn_of_shadowed_parameters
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
    add("--algo", choices=(*AGENTS, "es"), help="the algorithm; es is an evolution strategy (default: set by the task)")
    add_set_option(parser, "a setting of the algorithm or a physics parameter")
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
    add(
        "--steps", type=at_least(1), metavar="N", help="the maximum env steps, except for es (default: set by the task)"
    )
    add(
        "--generations",
        type=at_least(1),
        metavar="N",
        help=f"the maximum generations for the evolution strategy (default: {evolution.GENERATIONS})",
    )
    add("--checkpoint", type=output_path, metavar="agent.npz", help="save the agent's whole state while it trains")
    add("--resume", type=Path, metavar="agent.npz", help="continue from a checkpoint, and keep it up to date")
    add("--out", type=output_path, metavar="policy.npz", help="save the trained policy")
    add("--plot", type=output_path, metavar="curve.png", help="save a plot of the learning curve")
    add("--video", type=output_path, metavar="out.mp4", help="record the trained policy as .mp4, .gif or .cast")


def run(arguments: argparse.Namespace) -> None:
    task, keywords = task_id(arguments.task), by_name(arguments.set, "--set")
    refuse_names(keywords, "--set", {"num_threads": "a limit on the process's cores, such as taskset sets"})
    source = TaskEnvs(find_task(task))
    refuse_names(keywords.keys() - source.parameters, "--set", _OPTIONS)
    curriculum = None if arguments.config is None else Curriculum.from_yaml(arguments.config)
    resumed = _resumed_agent(arguments)
    agent_name = _choose_agent(task, resumed, arguments)
    run_spec = Run(source, Algorithm(AGENTS[agent_name]), keywords, arguments.seed, curriculum)
    target, envs = _target(task, arguments.target), cast(VectorEnv, run_spec.make_envs())
    evolves = _chooses_evolution(run_spec, envs, arguments)
    job = _checked_job(envs, curriculum, arguments)

    if not evolves:
        warn_of_shadowed_parameters(run_spec, envs)
        trained = _train_agent(job, run_spec, resumed, target, arguments)
    else:
        generations = arguments.generations or evolution.GENERATIONS
        trained = _train(job, task, EvolutionTraining(run_spec, generations, target))
    if trained:
        _save_and_score(job, task, trained, target, arguments.seed)
    job.finish()


def _train(job: Job, task: str, training: EvolutionTraining | AgentTraining) -> TrainingResult | None:
    """Train until the end or until something stops it, and return the result, unless nothing was learned."""
    start = time.perf_counter()
    job.work(training.train)
    seconds, trained = time.perf_counter() - start, training.result()
    if trained:
        outcome = f"Stopped training {task} after" if job.stopped else f"Trained {task} in"
        job.say(f"{outcome} {seconds:.2f} s ({trained.duration}).")
    return trained


def _train_agent(
    job: Job, run_spec: Run, agent: Agent | None, target: float | None, arguments: argparse.Namespace
) -> TrainingResult | None:
    """Train the resumed agent, or else a new one, and write its checkpoints."""
    resume, steps, in_place = arguments.resume, arguments.steps, _resumes_in_place(arguments)
    task, agent_name = run_spec.source.name, run_spec.algorithm.name.lower()
    if agent is None:
        try:
            agent = run_spec.make_agent(run_spec.make_envs())
        except TypeError as error:  # The settings have been checked, so this is about the task's spaces.
            raise TypeError(f"--algo {agent_name} cannot train {task}: {error}") from None
    else:
        require_same_run(agent, resume, run_spec)
        if in_place:
            job.adopt("--checkpoint")
        if not steps and planned_end(agent) > agent.num_timesteps:
            steps = planned_end(agent)
            if arguments.target is None and learned_without_target(agent):
                target = None
    steps, steps_before = steps or find_task(task).training.tuning(agent_name).steps, agent.num_timesteps

    save = (lambda: job.save_progress("--checkpoint", agent.save)) if arguments.checkpoint or resume else None
    training = AgentTraining(agent, steps, target, save)
    if steps_before < steps:
        trained = _train(job, task, training)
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


def _resumed_agent(arguments: argparse.Namespace) -> Agent | None:
    """Return the agent that `--resume` names, or None if the run is new."""
    if arguments.resume is None or arguments.algo == "es":
        return None
    # With one file for both options, the same command line starts a run and continues it.
    is_new = _resumes_in_place(arguments) and arguments.checkpoint and not arguments.resume.exists()
    return None if is_new else load_agent(arguments.resume)


def _choose_agent(task: str, resumed: Agent | None, arguments: argparse.Namespace) -> str:
    """Return the name of the agent to train, unless the evolution strategy is chosen."""
    if resumed is None:
        return next(name for name in (arguments.algo, find_task(task).training.algorithm, "ppo") if name in AGENTS)
    stored = next(name for name, kind in AGENTS.items() if isinstance(resumed, kind))
    if arguments.algo not in (None, stored):
        raise ValueError(f"{arguments.resume} was trained with --algo {stored}, not {arguments.algo}")
    return stored


def _chooses_evolution(run_spec: Run, envs: VectorEnv, arguments: argparse.Namespace) -> bool:
    """Return True for the evolution strategy. Without --algo, the other options decide, and otherwise the task."""
    for_agents = [f"--{name}" for name in ("steps", "checkpoint", "resume") if getattr(arguments, name)]
    agents_only = (*run_spec.settings, "params")
    for_agents += [f"--set {name}" for name in run_spec.keywords if name.partition(".")[0] in agents_only]
    by_default = find_task(run_spec.source.name).training.algorithm == "es" and evolution.suits(envs) and not for_agents
    evolves = arguments.algo == "es" if arguments.algo else bool(arguments.generations or by_default)
    if evolves and for_agents:
        raise ValueError(f"{for_agents[0]} is for --algo ppo and the other agents, not for the evolution strategy")
    if arguments.generations and not evolves:
        raise ValueError(f"--generations is for --algo es; {run_spec.algorithm.name} takes --steps")
    return evolves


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
