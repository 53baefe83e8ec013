"""One batch of envs, sharded over Ray actors, with the results of one local env."""

from widestep._base.errors import import_extra as _import_extra

_import_extra("ray", "ray", "widestep.distributed")

from widestep.distributed._collector import Collector  # noqa: E402
from widestep.distributed._env import make_vec  # noqa: E402

__all__ = ["Collector", "make_vec"]
