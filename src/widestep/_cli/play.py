"""Watch a saved policy or the random policy in the terminal, in a window or as a video."""

import argparse
import warnings
from pathlib import Path
from typing import Any

from widestep._base.files import kind_of, load
from widestep._cli.arguments import TASK_HELP, at_least, output_path, task_id
from widestep._cli.assignments import add_set_option, by_name, refuse_names
from widestep._cli.job import Job
from widestep._cli.streams import complain
from widestep._cli.viewers import Size, show_in_terminal, show_in_window
from widestep._curriculum.curriculum import Curriculum, last_params
from widestep._env.batch import Batch, batch_of
from widestep._env.vector import VectorEnv, batch_behind
from widestep._learn.agent import Agent, wrappers_before_policy
from widestep._learn.sweeps.env_sources import with_params_gathered
from widestep._learn.targets import make_vec_with_step_limit, resized_copy, step_limit
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.collector import Collector
from widestep._rollouts.python_policies import require_policy
from widestep._user.robots.robot_task import PHYSICS_CHOICES
from widestep._video.camera import require_grid_fits
from widestep._video.recorder import VideoRecorder, checked_video_path

DEFAULT_ENVS = 16  # A terminal is too small for more than one env, and MuJoCo's renderer too slow.
_OPTIONS = {"id": "TASK", "num_envs": "--envs"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help=TASK_HELP)
    parser.add_argument(
        "--policy",
        type=Path,
        metavar="policy.npz",
        help="a saved policy or an agent's checkpoint (default: the random policy)",
    )
    add_set_option(parser, "a physics parameter or one of the task's keywords")
    parser.add_argument(
        "--config", type=Path, metavar="FILE.yaml", help="use the parameters of this curriculum's last lessons"
    )
    parser.add_argument(
        "--envs",
        type=at_least(1),
        metavar="N",
        help=f"the number of envs to show (default: {DEFAULT_ENVS}, or 1 in the terminal or with MuJoCo)",
    )
    parser.add_argument(
        "--steps", type=at_least(1), metavar="N", help="the number of steps (default: the task's step limit)"
    )
    parser.add_argument(
        "--seed", type=at_least(0), default=0, metavar="N", help="the seed of the episodes (default: 0)"
    )
    # Old scripts abbreviate --seed like this, which --set would have made ambiguous.
    parser.add_argument("--se", dest="seed", type=at_least(0), default=argparse.SUPPRESS, help=argparse.SUPPRESS)
    parser.add_argument(
        "--size",
        type=at_least(1),
        nargs=2,
        metavar=("HEIGHT", "WIDTH"),
        help="the size of each env in pixels (default: as large as fits, up to the task's frame size)",
    )
    parser.add_argument(
        "--physics",
        choices=PHYSICS_CHOICES,
        help="for a task of your own that has a model: with mujoco, MuJoCo itself simulates and draws it",
    )
    # Old scripts abbreviate --policy like this, which --physics would have made ambiguous.
    parser.add_argument("--p", dest="policy", type=Path, default=argparse.SUPPRESS, help=argparse.SUPPRESS)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--video", type=output_path, metavar="out.mp4", help="write a .mp4, .gif or .cast file")
    where.add_argument("--window", action="store_true", help="show the envs in a window instead of the terminal")


def run(arguments: argparse.Namespace) -> None:
    # The picture's size is checked first, because making very many envs takes time and memory.
    require_grid_fits(_env_count(arguments, arguments.physics), arguments.size and tuple(arguments.size))
    if arguments.video:
        checked_video_path(arguments.video)
    task, values = task_id(arguments.task), _given_values(arguments)
    policy, agent = (None, None) if arguments.policy is None else _load_policy(arguments.policy)
    trained_on = agent and _batch_in_checkpoint(agent, task)
    keywords = (trained_on.task.keywords if trained_on else {}) | values | values["params"]
    count = _env_count(arguments, keywords.get("physics"))
    envs = _envs_like(trained_on, count, values) if trained_on else make_vec_with_step_limit(task, count, **values)
    if policy:
        try:
            require_policy(envs, policy)
        except ValueError as error:
            raise ValueError(f"{arguments.policy} does not fit {task}: {error}") from None
    if agent and not trained_on:
        complain("warning", f"{arguments.policy} holds no envs of {task}, so the task's default parameters are used")

    if arguments.video:
        job = Job({"--video": arguments.video}, {"--policy": arguments.policy, "--config": arguments.config})
        options = {"seed": arguments.seed, "steps": arguments.steps, "size": arguments.size}
        job.work(lambda: job.write("--video", lambda path: record(envs, policy, path, **options)))
        if not job.stopped:
            job.say(f"Saved the video to {arguments.video}.")
        job.finish()
        return
    collector = Collector(envs, policy, seed=arguments.seed)
    show = show_in_window if arguments.window else show_in_terminal
    show(envs, collector, arguments.steps or _episode_steps(envs), arguments.size)
    _report(collector)


def _env_count(arguments: argparse.Namespace, physics: object) -> int:
    shows_many = (arguments.video or arguments.window) and physics != "mujoco"
    return arguments.envs or (DEFAULT_ENVS if shows_many else 1)


def record(
    envs: VectorEnv,
    policy: MLPPolicy | None,
    path: Path,
    *,
    seed: int,
    steps: int | None = None,
    size: Size | None = None,
) -> None:
    """Write a video of the policy in all the envs. By default it lasts as many steps as their step limit."""
    steps = steps or _episode_steps(envs)
    with warnings.catch_warnings():
        # The recorder only warns of a failure, so that training can go on. Here the video is the whole purpose.
        warnings.filterwarnings("error", category=RuntimeWarning, module=r"widestep\._video\.clip")
        try:
            with VideoRecorder(envs, path, range(envs.num_envs), size=size) as recorded:
                collector = Collector(recorded, policy, seed=seed)
                for _ in range(steps):
                    collector.collect(1)
        except RuntimeWarning as failure:
            raise OSError(failure) from None


def _episode_steps(envs: VectorEnv) -> int:
    batch = batch_behind(envs)
    return batch.step_limit or step_limit(batch.task.id)


def _given_values(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords for `make_vec` that `--set` and `--config` give."""
    values = with_params_gathered(by_name(arguments.set, "--set"))
    refuse_names(values, "--set", _OPTIONS)
    lessons = {} if arguments.config is None else last_params(Curriculum.from_yaml(arguments.config))
    params = dict(values.get("params") or {})
    for name in lessons:
        if name in values or name in params:
            raise ValueError(f"--set and --config both give {name}")
    if arguments.physics:
        if "physics" in values or "physics" in params:
            raise ValueError("--set and --physics both give physics")
        values["physics"] = arguments.physics
    return values | {"params": params | lessons}


def _load_policy(path: Path) -> tuple[MLPPolicy, Agent | None]:
    """Return the policy in a file, and its agent if the file is a checkpoint."""
    stored = load(path)
    if isinstance(stored, Agent):
        if wrappers := wrappers_before_policy(stored):
            raise ValueError(f"the agent in {path} learned under {wrappers[0]}, so it can be played only from Python")
        return stored.policy(), stored
    if not isinstance(stored, MLPPolicy):
        raise ValueError(f"{path} holds a {kind_of(stored)}, not a policy")
    return stored, None


def _batch_in_checkpoint(agent: Agent, task: str) -> Batch | None:
    """Return the batch that a loaded agent trained on, or None unless its file holds envs of this task."""
    try:
        batch = batch_of(agent.get_env().unwrapped)
    except ValueError:  # The envs were not widestep's, or are of a task that is not registered.
        return None
    return batch if batch and batch.task.id == task else None


def _envs_like(batch: Batch, count: int, values: dict[str, Any]) -> VectorEnv:
    """Return `count` envs with the batch's keywords and parameters, except for those that `values` gives."""
    like = batch_behind(resized_copy(batch, count))
    keywords = {name: value for name, value in like.task.keywords.items() if name not in values}
    arguments: dict[str, Any] = {"exact": like.exact, "max_episode_steps": like.step_limit}
    arguments |= values | {"params": keywords | values["params"]}
    envs = make_vec_with_step_limit(like.registered_task, count, **arguments)
    played = batch_behind(envs)
    played.use_settings(like.settings)
    played.set_params(played.first_params)
    return envs


def _report(collector: Collector) -> None:
    summary = collector.stats.summary()
    if summary["episodes"]:
        print(f"Mean return: {summary['return_mean']:.1f} (episodes ended: {summary['episodes']})")
