"""Adapts widestep's envs to Stable-Baselines3's `VecEnv` interface. It needs the `sb3` extra."""

from widestep._base.errors import import_extra as _import_extra
from widestep._base.public import publish as _publish

_import_extra("stable_baselines3", "sb3", "widestep.sb3")

from widestep.sb3._make import make_vec_env  # noqa: E402
from widestep.sb3._vec_env import Unset, VecEnv  # noqa: E402

__all__ = ["make_vec_env"]

_publish(__name__)

_VecEnv, _Unset = VecEnv, Unset  # Pickles of the first release look for the classes under these names.
del VecEnv, Unset
