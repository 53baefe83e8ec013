"""The parameters and keywords that the planar MuJoCo tasks share. Their physics is in cext/tasks/planar/."""

import ctypes
import importlib
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from widestep._base.inputs import boolean, real_array, whole_number
from widestep._tasks.definition import Choice, Definition, Keyword, Parameter

MAX_FRAME_SKIP = 1000

_EXCLUDE = "exclude_current_positions_from_observation"
_NUMBERS = {  # Gymnasium's keywords that may differ between envs here: low, high, unit and meaning
    "forward_reward_weight": (-1e6, 1e6, "", "reward for each m/s of forward speed"),
    "ctrl_cost_weight": (-1e6, 1e6, "", "cost of the sum of the actions' squares"),
    "healthy_reward": (-1e6, 1e6, "", "reward for a step that ends healthy"),
    "reward_dist_weight": (-1e6, 1e6, "", "cost of each metre from the fingertip to the target"),
    "reward_control_weight": (-1e6, 1e6, "", "cost of the sum of the actions' squares"),
    "reset_noise_scale": (0, 10, "", "size of the noise in the start state"),
}
_RANGES = {
    "healthy_state_range": "bounds on every angle and every velocity",
    "healthy_z_range": "bounds on the torso's height",
    "healthy_angle_range": "bounds on the torso's angle",
}
_CAMERA = ("default_camera_config", "camera_id", "camera_name", "width", "height", "max_geom", "visual_options")
_REFUSED = {
    "xml_file": "its model is compiled in, and parameters such as gravity and the masses change it",
    **dict.fromkeys(_CAMERA, "it is drawn without MuJoCo's camera, and envs.render_batch gives frames of any size"),
}


def define(
    *,
    joints: Sequence[str],
    masses: Mapping[str, float],
    controls: Sequence[tuple[float, float]],
    timestep: float,
    has_floor: bool,
    seen_from_above: bool,
    observation_size: int,
    hidden_state: int,
    frame_skip: int,
    numbers: Mapping[str, float],  # these three are in the order of the task's Params
    choices: Sequence[Choice] = (),
    ranges: Mapping[str, tuple[float, float]] = {},
    unobserved: int = 0,  # how many positions Gymnasium leaves out of an observation, unless told not to
    start_info: tuple[str, ...] = (),
    step_info: tuple[str, ...] = (),
) -> Definition:
    """A planar task's definition, with Gymnasium's keywords at their defaults."""
    no_effect = ", which has no effect here"
    parameters: tuple[Parameter | Choice, ...] = (
        Parameter("gravity", 9.81, -100, 100, "m/s^2", "downward acceleration" + no_effect * seen_from_above),
        *(
            Parameter(f"{body}_mass", mass, 1e-4, 1e3, "kg", f"mass of the body {body}")
            for body, mass in masses.items()
        ),
        Parameter("friction_scale", 1.0, 0.01, 10, "", "factor on the floor's friction" + no_effect * (not has_floor)),
        Parameter("damping_scale", 1.0, 0, 100, "", "factor on the joints' damping"),
        Parameter("gear_scale", 1.0, 0, 100, "", "factor on the motors' strength"),
        *(Parameter(name, default, *_NUMBERS[name]) for name, default in numbers.items()),
        *choices,
    )
    keywords = [
        Keyword("frame_skip", frame_skip, partial(whole_number, low=1, high=MAX_FRAME_SKIP), "time steps in a step"),
        *(Keyword(name, default, _interval, _RANGES[name]) for name, default in ranges.items()),
    ]
    if unobserved:
        keywords.append(Keyword(_EXCLUDE, True, boolean, "whether observations leave out how far it has gone"))

    def with_keywords(**chosen: Any) -> Definition:
        values = {entry.name: entry.default for entry in keywords} | chosen
        left_out = unobserved if values.get(_EXCLUDE) else 0
        dt = timestep * values["frame_skip"]
        return Definition(
            state=(*joints, *(f"{joint}_velocity" for joint in joints)),
            hidden_state=hidden_state,
            parameters=parameters,
            derived={name: partial(_constant, value) for name, value in {"dt": dt, **values}.items()},
            observation_bounds=partial(_constant, [(-math.inf, math.inf)] * (observation_size - left_out)),
            actions=partial(_constant, controls),
            frame_size=(480, 480),
            fps=max(round(1 / dt), 1),
            start_info=start_info,
            step_info=step_info,
            keywords=tuple(keywords),
            with_keywords=with_keywords,
            constants=(*(end for name in ranges for end in values[name]), values["frame_skip"], left_out),
            refused=_REFUSED,
        )

    return with_keywords()


def numpy_normal_address() -> int | None:
    """Of the C function behind `Generator.standard_normal`, which NumPy exports for extensions to call."""
    library = ctypes.CDLL(importlib.import_module("numpy.random._generator").__file__)
    return ctypes.cast(library.random_standard_normal, ctypes.c_void_p).value


def _constant(value: Any, parameters: Any) -> Any:
    return value


def _interval(given: Any, name: str) -> tuple[float, float]:
    ends = real_array(given, name).astype(np.float64)
    if ends.shape != (2,) or not ends[0] <= ends[1]:
        raise ValueError(f"{name} is {given!r}, but must be a pair (low, high) with low <= high")
    return float(ends[0]), float(ends[1])
