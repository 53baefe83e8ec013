"""Holds a model for the 3D engine in plain arrays, which need no MuJoCo once they have been read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from widestep._base.parameters import Parameter

MAX_BODIES = 1024
MAX_DOFS = 256
MAX_GEOMS = 4096
MAX_PAIRS = 32_768  # These are the pairs of geoms that could touch.
MAX_CONTACTS = 128  # These are the contacts between moving bodies, in one env at one time.
MAX_FRAME_SKIP = 1000

MjModel: TypeAlias = Any  # MuJoCo is optional, and has no type stubs.
Table = Mapping[str, ArrayLike]  # A table has an array for each column, whose first axis is the rows.

# These factors are parameters of the planar tasks too. Each has its low, high and meaning.
_SCALES = {
    "mass_scale": (0.01, 100, "factor on every body's mass"),
    "friction_scale": (0.01, 10, "factor on the friction of contacts"),
    "damping_scale": (0, 100, "factor on the joints' damping"),
    "gear_scale": (0, 100, "factor on the actuators' gears"),
    "armature_scale": (0, 100, "factor on the joints' armature"),
    "frictionloss_scale": (0, 100, "factor on the joints' dry friction"),
    "gain_scale": (0, 100, "factor on the stiffness of position servos"),
}


def table_of(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> Table:
    """Return the table that has these rows."""
    return {name: np.array([row[k] for row in rows]) for k, name in enumerate(columns)}


def scale_parameter(name: str) -> Parameter:
    """Return one of the parameters that multiply a part of a model."""
    low, high, meaning = _SCALES[name]
    return Parameter(name, 1.0, low, high, "", meaning)


@dataclass(frozen=True, eq=False)
class Model:
    """A model that the engine can run.

    Attributes:
        tables: The tables of cext/tasks/spatial/mechanics/model.h, by name.
        timestep: The seconds in one step of the physics.
        gravity: The downward acceleration.
        body_names: The name of each body, with the world first. A body without one has "".
        body_mass: The mass of each body.
        qpos0: The positions at which the model was defined.
        state_names: A name for each entry of `qpos`, and then for each of `qvel`.
        ctrlrange: The (nu, 2) range of each control, as the model gives it.
        field_shapes: The shape of each field of MjData that the engine knows.
        missing_sensors: A label for each sensor that the engine cannot compute.
        spatial_tendons: A label for each tendon that the engine cannot measure.
    """

    tables: Mapping[str, Table]
    timestep: float
    gravity: float
    body_names: tuple[str, ...]
    body_mass: np.ndarray
    qpos0: np.ndarray
    state_names: tuple[str, ...]
    ctrlrange: np.ndarray
    field_shapes: Mapping[str, tuple[int, ...]]
    missing_sensors: tuple[str, ...]
    spatial_tendons: tuple[str, ...]

    @property
    def nq(self) -> int:
        return len(self.qpos0)

    @property
    def nv(self) -> int:
        return len(self.state_names) - self.nq

    @property
    def na(self) -> int:
        return self.field_shapes["act"][0]

    @property
    def nu(self) -> int:
        return len(self.ctrlrange)

    def parameters(self) -> tuple[Parameter, ...]:
        """Return the physics parameters, in the order in which the engine reads them."""
        limit = max(100.0, abs(self.gravity))
        gravity = Parameter("gravity", self.gravity, -limit, limit, "m/s^2", "downward acceleration")
        return gravity, *map(scale_parameter, _SCALES), *map(self._mass_parameter, range(1, len(self.body_names)))

    def _mass_parameter(self, body: int) -> Parameter:
        name, mass = self.body_names[body], float(self.body_mass[body])
        low, high = min(1e-4, mass / 100), max(1e3, 100 * mass)
        prefix = name or f"unnamed{body}"
        while not name and prefix in self.body_names:  # Each body needs a parameter of its own.
            prefix += "_"
        return Parameter(f"{prefix}_mass", mass, low, high, "kg", f"mass of the body {name or body}")

    def step_cost(self, exact: bool) -> int:
        """Return a rough estimate of the nanoseconds in one physics step of one env."""
        options, pairs = self.tables["options"], np.size(self.tables["pairs"]["geom1"])
        evaluations = 4 if np.array_equal(options["integrator"], [1]) else 1
        return (25 * self.nv + pairs) * evaluations * (10 if exact else 1)
