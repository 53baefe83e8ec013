"""Settings for each built-in task, chosen for the time to its target on two cores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from widestep._base.inputs import whole_number
from widestep._learn.settings import NAMES, Settings, checked_settings
from widestep._tasks.registry import is_built_in


@dataclass(frozen=True)
class Recipe:
    """How `widestep train` trains a task. It stops at the target, so `steps` is the most that it takes."""

    algorithm: str = "es"
    steps: int = 1_000_000
    settings: Mapping[str, Any] = field(default_factory=dict)


def _tuned(algorithm: str, steps: int, width: int, rollout: tuple[int, int], **others: Any) -> Recipe:
    """`width` is that of both hidden layers, and `rollout` is (num_envs, n_steps)."""
    sizes = {"hidden": (width, width), "num_envs": rollout[0], "n_steps": rollout[1]}
    return Recipe(algorithm, steps, sizes | others)


# Small networks and few epochs take more steps than the usual ones, and less time.
_CART_POLE = _tuned("es", 500_000, 32, (64, 64), n_epochs=6, learning_rate=3e-3, normalize=False)
_FEW_UPDATES = {"batch_size": 512, "n_epochs": 3}
RECIPES = {
    "CartPole-v0": _CART_POLE,
    "CartPole-v1": _CART_POLE,
    "Acrobot-v1": _tuned("es", 500_000, 32, (128, 32), learning_rate=3e-3, gae_lambda=0.9),
    "MountainCar-v0": _tuned("es", 2_000_000, 32, (64, 32), learning_rate=3e-3, gae_lambda=0.98),
    "MountainCarContinuous-v0": _tuned(
        "es", 1_000_000, 32, (64, 32), learning_rate=3e-3, gamma=0.999, gae_lambda=0.98, log_std_init=1.0
    ),
    # Its episodes are in step with one another, so only a rollout of whole ones has both swinging and balancing.
    "Pendulum-v1": _tuned(
        "es", 1_000_000, 32, (32, 200),
        activation="relu", n_epochs=5, learning_rate=3e-3, gamma=0.97, ent_coef=0.02, log_std_init=0.7,
    ),
    "InvertedPendulum-v5": _tuned(
        "ppo", 500_000, 32, (128, 32), learning_rate=3e-3, gamma=0.98, gae_lambda=0.9, log_std_init=-0.5
    ),
    "InvertedDoublePendulum-v5": _tuned("ppo", 2_000_000, 32, (64, 64), ent_coef=0.005, log_std_init=-0.5),
    "Reacher-v5": _tuned(
        "ppo", 3_000_000, 32, (64, 50),
        activation="relu", learning_rate=3e-3, gamma=0.9, gae_lambda=0.9, log_std_init=-1.5,
    ),
    # A good stroke pays only much later.
    "Swimmer-v5": _tuned(
        "ppo", 4_000_000, 32, (32, 250), **_FEW_UPDATES, learning_rate=3e-3, gamma=0.9995, gae_lambda=0.995
    ),
    "Hopper-v5": _tuned("ppo", 6_000_000, 32, (64, 64), **_FEW_UPDATES, learning_rate=1.5e-3, log_std_init=-0.3),
    "Walker2d-v5": _tuned("ppo", 8_000_000, 48, (64, 64), **_FEW_UPDATES, learning_rate=1.2e-3, log_std_init=-0.7),
    "HalfCheetah-v5": _tuned(
        "ppo", 5_000_000, 48, (128, 32),
        **_FEW_UPDATES, learning_rate=1.5e-3, gamma=0.98, gae_lambda=0.9, log_std_init=-1.2,
    ),
}  # fmt: skip


def recipe(task_id: str | None) -> Recipe:
    return RECIPES.get(task_id, Recipe()) if task_id and is_built_in(task_id) else Recipe()


def settings_for(task_id: str | None, given: Mapping[str, Any]) -> Settings:
    """The given settings, then the task's tuned ones, then the general ones. One that is None counts as not given."""
    given = {name: value for name, value in given.items() if value is not None or name not in NAMES}
    usual = Settings(**recipe(task_id).settings)
    if "num_envs" in given and "n_steps" not in given:  # the other settings suit a rollout of the usual size
        num_envs = whole_number(given["num_envs"], "num_envs", 1)
        given["n_steps"] = max(usual.n_steps, usual.num_envs * usual.n_steps // num_envs)
    return checked_settings(vars(usual) | given)
