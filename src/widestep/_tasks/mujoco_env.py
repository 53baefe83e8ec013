"""Builds the keywords, parameters and attributes that all of Gymnasium's MuJoCo tasks share, planar or not."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from widestep._base.inputs import boolean, real_array, whole_number
from widestep._base.parameters import Choice, Formula, Parameter, require_no_string
from widestep._physics.model import MAX_FRAME_SKIP
from widestep._tasks.definition import Attribute, Keyword
from widestep._tasks.gymnasium_attributes import COMPILED, DRAWING, FOLLOWS, absent, constants, read_only

FRAME_SIZE = 480, 480
SET_STATE = "to change the state, call set_state"

EXCLUDE_POSITIONS = Keyword(
    "exclude_current_positions_from_observation", True, boolean, "whether observations leave out the distance travelled"
)
TERMINATE_WHEN_UNHEALTHY = Choice(
    "terminate_when_unhealthy", (True, False), "whether leaving a healthy range ends an episode", "survives_unhealthy"
)
CAMERA_REFUSALS = dict.fromkeys(
    ("default_camera_config", "camera_id", "camera_name", "width", "height", "max_geom", "visual_options"),
    "it is drawn without MuJoCo's camera, and envs.render_batch gives frames of any size",
)

_NUMBERS = {  # These keywords of Gymnasium's are parameters here. Each has its low, high, unit and meaning.
    "forward_reward_weight": (-1e6, 1e6, "", "reward for each m/s of forward speed"),
    "ctrl_cost_weight": (-1e6, 1e6, "", "cost of the sum of the actions' squares"),
    "contact_cost_weight": (-1e6, 1e6, "", "cost of the sum of the contact forces' squares"),
    "impact_cost_weight": (-1e6, 1e6, "", "cost of the sum of the contact forces' squares"),
    "healthy_reward": (-1e6, 1e6, "", "reward for a step that ends healthy"),
    "reward_dist_weight": (-1e6, 1e6, "", "cost of each metre that is left to the target"),
    "reward_near_weight": (-1e6, 1e6, "", "cost of each metre from the fingertip to the object"),
    "reward_control_weight": (-1e6, 1e6, "", "cost of the sum of the actions' squares"),
    "reset_noise_scale": (0, 10, "", "size of the noise in the start state"),
}
_RANGES = {
    "healthy_state_range": "bounds on every angle and every velocity",
    "healthy_z_range": "bounds on the torso's height",
    "healthy_angle_range": "bounds on the torso's angle",
    "contact_force_range": "bounds on each contact force, in the observation and in the cost",
    "contact_cost_range": "bounds on the cost of contacts",
    "impact_cost_range": "bounds on the cost of contacts",
}


def number_parameters(defaults: Mapping[str, float]) -> list[Parameter]:
    """Return the parameters that weigh a reward's terms, or size the noise of a start."""
    return [Parameter(name, default, *_NUMBERS[name]) for name, default in defaults.items()]


def frame_skip_keyword(default: int) -> Keyword:
    check = partial(whole_number, low=1, high=MAX_FRAME_SKIP)
    return Keyword("frame_skip", default, check, "physics steps in one env step")


def range_keywords(defaults: Mapping[str, tuple[float, float]]) -> list[Keyword]:
    return [Keyword(name, default, _interval, _RANGES[name]) for name, default in defaults.items()]


def _interval(given: ArrayLike, name: str) -> tuple[float, float]:
    require_no_string(given, name, "a pair of numbers (low, high)")
    ends = real_array(given, name).astype(np.float64)
    if ends.shape != (2,) or not ends[0] <= ends[1]:
        raise ValueError(f"{name} is {given!r}, but must be a pair (low, high) with low <= high")
    return float(ends[0]), float(ends[1])


def range_settings(ranges: Mapping[str, tuple[float, float]]) -> dict[str, float]:
    """Return the ends of ranges as settings, so that "healthy_z_range" gives "healthy_z_low" and "healthy_z_high"."""
    return {
        name.replace("_range", end): value
        for name, ends in ranges.items()
        for end, value in zip(("_low", "_high"), ends, strict=True)
    }


def fixed_values(values: Mapping[str, object]) -> dict[str, Formula]:
    """Return derived attributes that no parameter changes."""
    return {name: partial(constant, value) for name, value in values.items()}


def constant(value: object, parameters: object) -> object:
    """Return the value. With `partial`, this is a derived attribute that no parameter changes, and can be pickled."""
    return value


def env_attributes(
    names: Sequence[str], qpos: ArrayLike, nv: int, structure: Mapping[str, int] | None, model_advice: str
) -> dict[str, Attribute]:
    """Return the attributes of Gymnasium's `MujocoEnv`.

    Args:
        names: The names of the task's own parameters and keywords.
        qpos: The positions at which the model was defined.
        nv: The number of velocities.
        structure: The env's `observation_structure`, if it has one.
        model_advice: How to change the model.
    """
    live = {"data": SET_STATE, "model": model_advice}
    live |= dict.fromkeys(("set_state", "state_vector", "_get_obs"), COMPILED)
    if "ctrl_cost_weight" in names:
        live["control_cost"] = "set the parameter ctrl_cost_weight"
    if "healthy_z_range" in names:
        live["is_healthy"] = "give the healthy ranges as keywords when you make the envs"
    start = {"init_qpos": read_only(qpos), "init_qvel": read_only(np.zeros(nv))}
    camera = {"width": FRAME_SIZE[1], "height": FRAME_SIZE[0], "camera_id": None, "camera_name": None}
    attributes = {
        **{name: Attribute(advice, is_live=True) for name, advice in live.items()},
        **constants("to start elsewhere, call set_state after the reset", start),
        **constants(DRAWING, camera),
        **absent(DRAWING, "mujoco_renderer"),
        **absent(model_advice, "fullpath"),
        **absent(COMPILED, "do_simulation", "reset_model", "_get_rew", "_get_reset_info"),
        **absent("only the joints' positions and velocities are kept, in data.qpos and data.qvel", "get_body_com"),
    }
    if structure is not None:
        attributes["observation_structure"] = Attribute(FOLLOWS, lambda p: dict(structure))
    return attributes
