"""The envs as a Stable-Baselines3 `VecEnv`. It needs the `sb3` extra."""

from widestep._base.errors import import_extra as _import_extra

_import_extra("stable_baselines3", "sb3", "widestep.sb3")

from widestep.sb3._make import make_vec_env  # noqa: E402
from widestep.sb3._vec_env import Unset, VecEnv  # noqa: E402

__all__ = ["make_vec_env"]

_VecEnv, _Unset = VecEnv, Unset  # as pickles of the first release name them
del VecEnv, Unset
