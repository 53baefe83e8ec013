"""Watch a saved policy or the random policy in the terminal, in a window or as a video."""

import argparse
import warnings
from pathlib import Path

from widestep._base.files import kind_of, load
from widestep._cli.arguments import TASK_HELP, at_least, output_path, task_id
from widestep._cli.viewers import Size, show_in_terminal, show_in_window
from widestep._curriculum.curriculum import Curriculum, last_params
from widestep._env.vector import VectorEnv, batch_behind
from widestep._learn.agent import wrappers_before_policy
from widestep._learn.algorithms.ppo import PPO
from widestep._learn.targets import make_vec_with_step_limit, step_limit
from widestep._policy.mlp import MLPPolicy
from widestep._rollouts.collector import Collector
from widestep._rollouts.python_policies import require_policy
from widestep._video.camera import require_grid_fits
from widestep._video.recorder import VideoRecorder, checked_video_path

DEFAULT_ENVS = 16
_TERMINAL_ENVS = 1  # In a terminal of 24 lines, more envs would be too small to see.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help=TASK_HELP)
    parser.add_argument(
        "--policy",
        type=Path,
        metavar="policy.npz",
        help="a saved policy or PPO checkpoint (default: the random policy)",
    )
    parser.add_argument(
        "--config", type=Path, metavar="FILE.yaml", help="use the parameters of this curriculum's last lessons"
    )
    parser.add_argument(
        "--envs",
        type=at_least(1),
        metavar="N",
        help=f"the number of envs to show (default: {DEFAULT_ENVS}, or {_TERMINAL_ENVS} in the terminal)",
    )
    parser.add_argument(
        "--steps", type=at_least(1), metavar="N", help="the number of steps (default: the task's step limit)"
    )
    parser.add_argument(
        "--seed", type=at_least(0), default=0, metavar="N", help="the seed of the episodes (default: 0)"
    )
    parser.add_argument(
        "--size",
        type=at_least(1),
        nargs=2,
        metavar=("HEIGHT", "WIDTH"),
        help="the size of each env in pixels (default: as large as fits, up to the task's frame size)",
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--video", type=output_path, metavar="out.mp4", help="write a .mp4, .gif or .cast file")
    where.add_argument("--window", action="store_true", help="show the envs in a window instead of the terminal")


def run(arguments: argparse.Namespace) -> None:
    count = arguments.envs or (DEFAULT_ENVS if arguments.video or arguments.window else _TERMINAL_ENVS)
    # The picture's size is checked first, because making very many envs takes time and memory.
    require_grid_fits(count, arguments.size and tuple(arguments.size))
    if arguments.video:
        checked_video_path(arguments.video)
    params = None if arguments.config is None else last_params(Curriculum.from_yaml(arguments.config))
    envs = make_vec_with_step_limit(task_id(arguments.task), count, params=params)
    policy = None if arguments.policy is None else _load_policy(arguments.policy, envs)
    if arguments.video:
        record(envs, policy, arguments.video, seed=arguments.seed, steps=arguments.steps, size=arguments.size)
        return
    collector = Collector(envs, policy, seed=arguments.seed)
    show = show_in_window if arguments.window else show_in_terminal
    show(envs, collector, arguments.steps or step_limit(batch_behind(envs).task.id), arguments.size)
    _report(collector)


def record(
    envs: VectorEnv,
    policy: MLPPolicy | None,
    path: Path,
    *,
    seed: int,
    steps: int | None = None,
    size: Size | None = None,
) -> None:
    """Write a video of the policy in all the envs. By default it lasts as many steps as the task's step limit."""
    steps = steps or step_limit(batch_behind(envs).task.id)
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
    print(f"Saved the video to {path}.")


def _load_policy(path: Path, envs: VectorEnv) -> MLPPolicy:
    """Load a policy, or take one from a saved agent, and raise ValueError unless it can act in the envs."""
    policy = load(path)
    if isinstance(policy, PPO):
        if wrappers := wrappers_before_policy(policy):
            raise ValueError(f"the agent in {path} learned under {wrappers[0]}, so it can be played only from Python")
        policy = policy.policy()
    if not isinstance(policy, MLPPolicy):
        raise ValueError(f"{path} holds a {kind_of(policy)}, not a policy")
    try:
        require_policy(envs, policy)
    except ValueError as error:
        raise ValueError(f"{path} does not fit {batch_behind(envs).task.id}: {error}") from None
    return policy


def _report(collector: Collector) -> None:
    summary = collector.stats.summary()
    if summary["episodes"]:
        print(f"Mean return: {summary['return_mean']:.1f} (episodes ended: {summary['episodes']})")
