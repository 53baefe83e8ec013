"""Shards one batch of envs over Ray actors, with the same results as one local env. It needs the `ray` extra."""

from widestep._base.errors import import_extra as _import_extra
from widestep._base.public import publish as _publish

_import_extra("ray", "ray", "widestep.distributed")

from widestep.distributed._collector import Collector  # noqa: E402
from widestep.distributed._env import make_vec  # noqa: E402

__all__ = ["Collector", "make_vec"]

_publish(__name__)
