"""Builds the engine's tables of sensors, and lists the sensors that it lacks."""

from collections.abc import Iterator

import numpy as np

from widestep._physics.actuators import driven_joint_types
from widestep._physics.model import MjModel, Table, table_of
from widestep._physics.mounts import BODY, CAMERA, GEOM, JOINT, SITE, XBODY, MountTable
from widestep._physics.options import is_disabled, label_of
from widestep._physics.packing import engine_description
from widestep._physics.pairs import SDF, can_move
from widestep._physics.tendons import FIXED_TENDON
from widestep._physics.tree import BALL, Tree

_REAL, _POSITIVE = 0, 1  # A cutoff applies only to these values of mjtDataType.
_SENSOR_COLUMNS = "type", "address", "size", "object", "reference", "low", "high", "field"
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
    if any(kind == CAMERA and model.cam_mode[index] for kind, index in ends):
        return "a camera that is not fixed"
    if any(kind == SITE and model.site_dataid[index] >= 0 for kind, index in ends):
        return "a site that is a mesh"
    target = model.sensor_objid[sensor]
    if name.startswith("tendon") and model.tendon_type[target] != FIXED_TENDON:
        return "a spatial tendon"
    if (name.startswith("jointlimit") and model.jnt_type[target] == BALL) or (
        name == "actuatorpos" and driven_joint_types(model)[target] == BALL
    ):
        return "a ball joint"
    if name == "rangefinder" and (model.sensor_objtype[sensor] != SITE or model.sensor_intprm[sensor, 0] != 1):
        return "a camera, or data other than the distance"
    if name == "rangefinder" and SDF in model.geom_type:
        return "rays that may meet a signed distance field"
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


def has_rangefinder(model: MjModel) -> bool:
    """Return True if the engine will cast rays."""
    return any(_type_name(model, each) == "rangefinder" for each in _active_sensors(model))


class SensorTables:
    """Collects the rows of the sensors that the engine can compute, and of the queries that they use."""

    def __init__(self, model: MjModel, tree: Tree, mounts: MountTable) -> None:
        self._model, self._tree, self._mounts = model, tree, mounts
        self._queries: list[tuple[object, ...]] = []

    def tables(self) -> dict[str, Table]:
        sensors = [self._row(each) for each in _active_sensors(self._model) if not _obstacle(self._model, each)]
        return {
            "sensors": table_of(_SENSOR_COLUMNS, sensors),
            "contact_queries": table_of(_QUERY_COLUMNS, self._queries),
        }

    def _row(self, sensor: int) -> tuple[object, ...]:
        model, name = self._model, _type_name(self._model, sensor)
        kind, index, reference = model.sensor_objtype[sensor], model.sensor_objid[sensor], -1
        if name == "contact":
            index = self._add_query(sensor)
        elif kind == JOINT:
            index = model.jnt_dofadr[index]
        elif kind in (BODY, XBODY, GEOM, SITE, CAMERA) and not name.startswith("subtree"):
            index = self._mounts.of_element(kind, index)
            if model.sensor_refid[sensor] >= 0:
                reference = self._mounts.of_element(model.sensor_reftype[sensor], model.sensor_refid[sensor])
        datatype, cutoff = model.sensor_datatype[sensor], model.sensor_cutoff[sensor] or np.inf
        bounds = -cutoff if datatype == _REAL else -np.inf, cutoff if datatype in (_REAL, _POSITIVE) else np.inf
        if name == "actuatorvel" and is_disabled(model, "actuation"):  # MuJoCo then leaves it at zero.
            bounds = 0, 0
        number = list(engine_description()["sensors"]).index(name)
        place = model.sensor_adr[sensor], model.sensor_dim[sensor]
        return number, *place, index, reference, *bounds, model.opt.magnetic

    def _add_query(self, sensor: int) -> int:
        model = self._model
        kind, index = model.sensor_objtype[sensor], model.sensor_objid[sensor]
        first, second = self._geoms(kind, index), self._geoms(model.sensor_reftype[sensor], model.sensor_refid[sensor])
        site = self._mounts.of_element(kind, index) if kind == SITE else -1
        self._queries.append((first, second, site, *model.sensor_intprm[sensor]))
        return len(self._queries) - 1

    def _geoms(self, kind: int, index: int) -> tuple[int, int]:
        """Return the range of the geoms that one side of a contact sensor matches. An "xbody" is a whole subtree."""
        if kind == GEOM:
            return index, index + 1
        if kind not in (BODY, XBODY):
            return 0, self._model.ngeom
        end = index + 1 if kind == BODY else self._tree.subtree_ends[index]
        first_geom, end_geom = np.searchsorted(self._model.geom_bodyid, (index, end))
        return first_geom, end_geom
