"""Builds the engine's tables of sensors, and lists the sensors that it lacks."""

from collections.abc import Iterator

import numpy as np

from widestep._physics.model import MjModel, Table, table_of
from widestep._physics.options import is_disabled, label_of
from widestep._physics.packing import engine_description
from widestep._physics.pairs import can_move
from widestep._physics.poses import Pose
from widestep._physics.tree import Tree

_BODY, _XBODY, _JOINT, _GEOM, _SITE, _CAMERA = 1, 2, 3, 5, 6, 7  # These are the values of MuJoCo's mjtObj.
_PREFIXES = {_GEOM: "geom", _SITE: "site", _CAMERA: "cam"}
_REAL, _POSITIVE = 0, 1  # A cutoff applies only to these values of mjtDataType.
_SENSOR_COLUMNS = "type", "address", "size", "object", "reference", "low", "high", "field"
_MOUNT_COLUMNS = "link", "body", "type", "position", "quaternion", "rotation", "size"
_QUERY_COLUMNS = "first_geoms", "second_geoms", "site", "data", "reduction", "count"


def _type_name(model: MjModel, sensor: int) -> str:
    import mujoco

    return mujoco.mjtSensor(model.sensor_type[sensor]).name.removeprefix("mjSENS_").lower()


def _active_sensors(model: MjModel) -> range:
    return range(0 if is_disabled(model, "sensor") else model.nsensor)


def _obstacle(model: MjModel, sensor: int) -> str | None:
    """Return what the engine would need in order to compute the sensor, or None if it has all of that."""
    name = _type_name(model, sensor)
    ends = (
        (model.sensor_objtype[sensor], model.sensor_objid[sensor]),
        (model.sensor_reftype[sensor], model.sensor_refid[sensor]),
    )
    if name not in engine_description()["sensors"]:
        return f"the type {name}"
    if model.sensor_delay[sensor] or model.sensor_interval[sensor].any():
        return "a delay or an interval"
    if any(kind == _CAMERA and model.cam_mode[index] for kind, index in ends):
        return "a camera that is not fixed"
    if any(kind == _SITE and model.site_dataid[index] >= 0 for kind, index in ends):
        return "a site that is a mesh"
    if name.startswith("tendon") and model.tendon_type.any():
        return "spatial tendons"
    if name == "contact" and (model.geom_gap.any() or model.pair_gap.any()):
        return "contacts within a gap"
    if name == "contact" and not can_move(model, np.stack([model.pair_geom1, model.pair_geom2], axis=1)).all():
        return "a <pair> of geoms that cannot move against each other"
    return None


def missing_sensors(model: MjModel) -> Iterator[str]:
    """Yield a label, with the reason, for each sensor that the engine cannot compute."""
    for sensor in _active_sensors(model):
        if obstacle := _obstacle(model, sensor):
            yield f"{label_of(model, 'sensor', sensor)} ({obstacle})"


class SensorTables:
    """Collects the rows of the sensors that the engine can compute, and of the mounts and queries that they use."""

    def __init__(self, model: MjModel, tree: Tree) -> None:
        self._model, self._tree = model, tree
        self._mounts: dict[tuple[int, int], int] = {}  # This has the row of each object, by its kind and index.
        self._queries: list[tuple[object, ...]] = []

    def tables(self) -> dict[str, Table]:
        sensors = [self._row(each) for each in _active_sensors(self._model) if not _obstacle(self._model, each)]
        return {
            "sensors": table_of(_SENSOR_COLUMNS, sensors),
            "mounts": table_of(_MOUNT_COLUMNS, [self._mount_row(*key) for key in self._mounts]),
            "contact_queries": table_of(_QUERY_COLUMNS, self._queries),
        }

    def _row(self, sensor: int) -> tuple[object, ...]:
        model, name = self._model, _type_name(self._model, sensor)
        kind, index, reference = model.sensor_objtype[sensor], model.sensor_objid[sensor], -1
        if name == "contact":
            index = self._add_query(sensor)
        elif kind == _JOINT:
            index = model.jnt_dofadr[index]
        elif kind in (_BODY, _XBODY, *_PREFIXES) and not name.startswith("subtree"):
            index = self._mount(kind, index)
            if model.sensor_refid[sensor] >= 0:
                reference = self._mount(model.sensor_reftype[sensor], model.sensor_refid[sensor])
        datatype, cutoff = model.sensor_datatype[sensor], model.sensor_cutoff[sensor] or np.inf
        bounds = -cutoff if datatype == _REAL else -np.inf, cutoff if datatype in (_REAL, _POSITIVE) else np.inf
        if name == "actuatorvel" and is_disabled(model, "actuation"):  # MuJoCo then leaves it at zero.
            bounds = 0, 0
        number = list(engine_description()["sensors"]).index(name)
        place = model.sensor_adr[sensor], model.sensor_dim[sensor]
        return number, *place, index, reference, *bounds, model.opt.magnetic

    def _mount(self, kind: int, index: int) -> int:
        return self._mounts.setdefault((int(kind), int(index)), len(self._mounts))

    def _mount_row(self, kind: int, index: int) -> tuple[object, ...]:
        model = self._model
        if kind in _PREFIXES:
            body, *own = (getattr(model, f"{_PREFIXES[kind]}_{name}")[index] for name in ("bodyid", "pos", "quat"))
        else:  # To a sensor, "body" means the frame of its inertia, and "xbody" its own.
            body, own = index, [model.body_ipos[index], model.body_iquat[index]] if kind == _BODY else []
        pose = self._tree.body_poses[body] @ Pose.of(*own)
        shape, size = (model.site_type[index], model.site_size[index]) if kind == _SITE else (0, np.zeros(3))
        return self._tree.body_links[body], body, shape, pose.position, pose.quaternion, pose.columns, size

    def _add_query(self, sensor: int) -> int:
        model = self._model
        kind, index = model.sensor_objtype[sensor], model.sensor_objid[sensor]
        first, second = self._geoms(kind, index), self._geoms(model.sensor_reftype[sensor], model.sensor_refid[sensor])
        site = self._mount(kind, index) if kind == _SITE else -1
        self._queries.append((first, second, site, *model.sensor_intprm[sensor]))
        return len(self._queries) - 1

    def _geoms(self, kind: int, index: int) -> tuple[int, int]:
        """Return the range of the geoms that one side of a contact sensor matches. An "xbody" is a whole subtree."""
        if kind == _GEOM:
            return index, index + 1
        if kind not in (_BODY, _XBODY):
            return 0, self._model.ngeom
        end = index + 1 if kind == _BODY else self._tree.subtree_ends[index]
        first_geom, end_geom = np.searchsorted(self._model.geom_bodyid, (index, end))
        return first_geom, end_geom
