"""Provides compiled versions of MuJoCo's quaternion functions, such as `mujoco.mju_mulQuat`, for users' tasks.

Each has the name and the arguments of the function that it stands for, so it writes its result into its first argument.
A quaternion is (w, x, y, z). All the inputs are read before anything is written, so the result may replace one of them.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from widestep._user.dialect.jit_options import INLINED
from widestep._user.dialect.tuples import with_one_type

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]

_TINY = 1e-15  # As in MuJoCo, a shorter vector than this has no direction.
_SUBSTITUTES: dict[str, Callable] = {}
_helper = register_jitable(**INLINED)


def mujoco_substitute(value: object) -> Callable | None:
    """Return our version of one of MuJoCo's functions, or None for any other value. This never imports MuJoCo."""
    mujoco = sys.modules.get("mujoco")
    names = [name for name in _SUBSTITUTES if callable(value) and getattr(mujoco, name, None) is value]
    return _SUBSTITUTES[names[0]] if names else None


def _stands_for(name: str) -> Callable[[Callable], Callable]:
    def register(function: Callable) -> Callable:
        function.__name__ = function.__qualname__ = name  # Errors then show the name that the user wrote.
        _SUBSTITUTES[name] = _helper(function)
        return _SUBSTITUTES[name]

    return register


# Reading and writing. Our own functions get no index checks from the compiler, so these check the lengths.


@_helper
def _entry(values: Any, index: int) -> float:
    return np.float64(with_one_type(values)[index])


@_helper
def _vector(values: Any) -> Vector:
    if len(values) != 3:
        raise TypeError("a vector for one of MuJoCo's functions must have 3 numbers")
    return _entry(values, 0), _entry(values, 1), _entry(values, 2)


@_helper
def _quaternion(values: Any) -> Quaternion:
    if len(values) != 4:
        raise TypeError("a quaternion for one of MuJoCo's functions must have 4 numbers")
    return _entry(values, 0), _entry(values, 1), _entry(values, 2), _entry(values, 3)


def _write(result: np.ndarray, values: tuple[float, ...]) -> None:
    if len(result) != len(values):
        raise TypeError("the first argument of one of MuJoCo's functions has the wrong length for its result")
    for k in range(len(values)):
        result[k] = values[k]


@overload(_write, jit_options=INLINED, strict=False)
def _overload_write(result: types.Type, values: types.Type) -> Callable | None:
    # An array of integers would silently round the result.
    is_floats = isinstance(result, types.Array) and result.ndim == 1 and isinstance(result.dtype, types.Float)
    return _write if is_floats else None


# The algebra, on tuples


@_helper
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@_helper
def _product(a: Quaternion, b: Quaternion) -> Quaternion:
    """Return Hamilton's product, which is (w1 w2 - v1 . v2, w1 v2 + w2 v1 + v1 x v2)."""
    x, y, z = _cross(a[1:], b[1:])
    w = a[0] * b[0] - (a[1] * b[1] + a[2] * b[2] + a[3] * b[3])
    return w, a[0] * b[1] + b[0] * a[1] + x, a[0] * b[2] + b[0] * a[2] + y, a[0] * b[3] + b[0] * a[3] + z


@_helper
def _conjugate(q: Quaternion) -> Quaternion:
    return q[0], -q[1], -q[2], -q[3]


@_helper
def _direction_and_length(v: Vector) -> tuple[Vector, float]:
    length = math.sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2])
    return (1.0, 0.0, 0.0) if length < _TINY else (v[0] / length, v[1] / length, v[2] / length), length


@_helper
def _unit_and_length(q: Quaternion) -> tuple[Quaternion, float]:
    length = math.sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3])
    if length < _TINY:
        return (1.0, 0.0, 0.0, 0.0), length
    return (q[0] / length, q[1] / length, q[2] / length, q[3] / length), length


@_helper
def _turn(axis: Vector, angle: float) -> Quaternion:
    sine = math.sin(0.5 * angle)
    return math.cos(0.5 * angle), sine * axis[0], sine * axis[1], sine * axis[2]


@_helper
def _velocity(q: Quaternion, seconds: float) -> Vector:
    """Return the angular velocity that makes this turn in the given time, by the shorter way round."""
    axis, sine = _direction_and_length(q[1:])
    angle = 2 * math.atan2(sine, q[0])
    speed = (angle - 2 * math.pi if angle > math.pi else angle) / seconds
    return speed * axis[0], speed * axis[1], speed * axis[2]


# MuJoCo's functions


@_stands_for("mju_rotVecQuat")
def _rotate(res: np.ndarray, vec: Any, quat: Any) -> None:
    """Rotate a vector, by v + 2 u x (u x v + w v), where u is the quaternion's vector part."""
    v, q = _vector(vec), _quaternion(quat)
    x, y, z = _cross(q[1:], v)
    x, y, z = _cross(q[1:], (x + q[0] * v[0], y + q[0] * v[1], z + q[0] * v[2]))
    _write(res, (v[0] + 2 * x, v[1] + 2 * y, v[2] + 2 * z))


@_stands_for("mju_mulQuat")
def _multiply(res: np.ndarray, quat1: Any, quat2: Any) -> None:
    _write(res, _product(_quaternion(quat1), _quaternion(quat2)))


@_stands_for("mju_negQuat")
def _invert(res: np.ndarray, quat: Any) -> None:
    _write(res, _conjugate(_quaternion(quat)))


@_stands_for("mju_axisAngle2Quat")
def _from_axis_and_angle(res: np.ndarray, axis: Any, angle: float) -> None:
    _write(res, _turn(_vector(axis), float(angle)))


@_stands_for("mju_quat2Vel")
def _to_velocity(res: np.ndarray, quat: Any, dt: float) -> None:
    _write(res, _velocity(_quaternion(quat), float(dt)))


@_stands_for("mju_subQuat")
def _subtract(res: np.ndarray, qa: Any, qb: Any) -> None:
    """Write the rotation vector, in the frame of `qb`, that takes `qb` to `qa`."""
    _write(res, _velocity(_product(_conjugate(_quaternion(qb)), _quaternion(qa)), 1.0))


@_stands_for("mju_quatIntegrate")
def _integrate(quat: np.ndarray, vel: Any, scale: float) -> None:
    """Turn a quaternion by an angular velocity in its own frame, for the time `scale`."""
    axis, speed = _direction_and_length(_vector(vel))
    _write(quat, _product(_unit_and_length(_quaternion(quat))[0], _turn(axis, scale * speed)))


@_stands_for("mju_quat2Mat")
def _to_matrix(res: np.ndarray, quat: Any) -> None:
    """Write the nine entries of the rotation matrix, row by row."""
    w, x, y, z = _quaternion(quat)
    top = w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)
    middle = 2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)
    bottom = 2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z
    _write(res, top + middle + bottom)


@_stands_for("mju_normalize3")
def _normalize_vector(vec: np.ndarray) -> float:
    direction, length = _direction_and_length(_vector(vec))
    _write(vec, direction)
    return length


@_stands_for("mju_normalize4")
def _normalize_quaternion(vec: np.ndarray) -> float:
    unit, length = _unit_and_length(_quaternion(vec))
    _write(vec, unit)
    return length


@_stands_for("mju_cross")
def _cross_product(res: np.ndarray, a: Any, b: Any) -> None:
    _write(res, _cross(_vector(a), _vector(b)))
