"""The structs and constants of cext/engine/table.pxd, field for field."""

import ctypes
from ctypes import c_int64, c_ssize_t, c_void_p

TABLE_VERSION = 1
GROUP = 64
ENDED = 7
STREAM_WORDS = 4


class Block(ctypes.Structure):
    _fields_ = (
        ("count", c_ssize_t),
        ("stride", c_ssize_t),
        ("state", c_void_p),
        ("actions", c_void_p),
        ("shared_params", c_void_p),
        ("param_rows", c_void_p),
        ("param_offsets", c_void_p),
        ("reset_options", c_void_p),
        ("steps", c_void_p),
        ("status", c_void_p),
        ("streams", c_void_p),
        ("generators", c_void_p),
        ("observations", c_void_p),
        ("rewards", c_void_p),
        ("terminated", c_void_p),
        ("failed_env", c_int64),
        ("failure_cause", c_int64),
    )


class TaskTable(ctypes.Structure):
    """The engine checks its `version` and `size`."""

    _fields_ = (
        ("version", c_int64),
        ("size", c_int64),
        ("real_size", c_int64),
        ("state_size", c_int64),
        ("observation_size", c_int64),
        ("action_size", c_int64),
        ("param_count", c_int64),
        ("option_count", c_int64),
        ("shape_count", c_int64),
        ("reset", c_void_p),
        ("step", c_void_p),
        ("observe", c_void_p),
        ("draw", c_void_p),
    )
