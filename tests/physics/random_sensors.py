"""Writes seeded random models that have sensors of every type, and a mocap body."""

import numpy as np
from random_models import Writer, element

SHAPES = ["sphere", "capsule", "ellipsoid", "cylinder", "box"]
CONTACT_DATA = ["found", "force", "torque", "dist", "pos", "normal", "tangent", "linvel", "angvel"]
ON_SITES = ["touch", "accelerometer", "velocimeter", "gyro", "force", "torque", "magnetometer"]
ON_JOINTS = ["jointpos", "jointvel", "jointactuatorfrc", "jointlimitpos", "jointlimitvel", "jointlimitfrc"]
RELATIVE = ["framepos", "framequat", "framexaxis", "frameyaxis", "framezaxis", "framelinvel", "frameangvel"]
TYPES = [
    *(*ON_SITES, *ON_JOINTS, *RELATIVE, "framelinacc", "frameangacc", "actuatorpos", "actuatorvel", "actuatorfrc"),
    *("subtreecom", "subtreelinvel", "subtreeangmom", "tendonpos", "tendonvel", "insidesite", "contact", "clock"),
]


class SensorWriter(Writer):
    """Each sensor's name begins with its type."""

    def __init__(self, seed):
        super().__init__(seed)
        self.sites = []

    def site(self):
        rng = self.rng
        self.sites.append(name := f"site{len(self.sites)}")
        pose = {"pos": rng.uniform(-0.1, 0.1, 3), "quat": rng.normal(size=4)}
        site = element("site", name=name, type=rng.choice(SHAPES), size=rng.uniform(0.05, 0.3, 3), **pose)
        return site + element("camera", name=name, pos=rng.uniform(-0.1, 0.1, 3), quat=rng.normal(size=4))

    def scenery(self):
        self.bodies.append("mocap")
        pose = {"pos": self.rng.uniform(-0.3, 0.3, 3), "quat": self.rng.normal(size=4)}
        parts = [self.geom(), self.site(), *([self.body(2)] if self.rng.random() < 0.3 else [])]
        return [*super().scenery(), self.site(), element("body", *parts, name="mocap", mocap="true", **pose)]

    def contact_rules(self):
        return []  # A pair might join two geoms that cannot move, which the contact sensor refuses.

    def frame(self, prefix):
        kind = self.rng.choice(["body", "xbody", "geom", "site", "camera"])
        names = {"geom": ["floor", *self.round_geoms], "site": self.sites, "camera": self.sites}.get(kind, self.bodies)
        return {f"{prefix}type": kind, f"{prefix}name": self.rng.choice(names)}

    def contact_query(self):
        rng, query = self.rng, {}
        for side in ("1", "2"):
            kind = rng.choice(["geom", "body", "subtree", "any", "any"])
            if kind != "any":
                query[kind + side] = rng.choice(["floor", *self.round_geoms] if kind == "geom" else self.bodies)
            elif side == "1" and rng.random() < 0.3:
                query["site"] = rng.choice(self.sites)
        reduction = rng.choice(["none", "mindist", "maxforce", "netforce"])
        data = [name for name in CONTACT_DATA[: 7 if reduction == "netforce" else 9] if rng.random() < 0.6]
        if reduction == "none":  # Unsorted contacts come in an order of each engine's own.
            data = []
        # Contacts without force have no order either, so only the strongest is compared.
        count = 1 if reduction in ("maxforce", "netforce") else rng.integers(1, 4)
        return query | {"reduce": reduction, "num": count, "data": data or ["found"]}

    def target(self, kind):
        """The attributes that say what a sensor measures, or None if the model has nothing of that kind."""
        rng = self.rng
        if kind in ON_SITES:
            return {"site": rng.choice(self.sites)}
        if kind in ON_JOINTS:
            joints = self.limited_joints if "limit" in kind else self.joints
            return {"joint": rng.choice(joints)} if joints else None
        if kind.startswith("frame"):
            return self.frame("obj") | (self.frame("ref") if kind in RELATIVE and rng.random() < 0.5 else {})
        if kind.startswith("actuator"):
            return {"actuator": rng.choice(self.actuators)} if self.actuators else None
        if kind.startswith("tendon"):
            return {"tendon": "tendon"} if self.joints else None
        if kind.startswith("subtree"):
            return {"body": rng.choice(self.bodies)}
        if kind == "insidesite":
            return self.frame("obj") | {"site": rng.choice(self.sites)}
        return self.contact_query() if kind == "contact" else {}

    def sections(self):
        sensors = []
        for number, kind in enumerate([*TYPES, *TYPES, *["contact"] * 20, *["touch"] * 5]):
            if (target := self.target(kind)) is not None:
                has_cutoff = "axis" not in kind and kind not in ("framequat", "insidesite")
                cutoff = self.maybe(0.15 * has_cutoff, self.rng.uniform(0.1, 2))
                sensors.append(element(kind, name=f"{kind} {number}", cutoff=cutoff, **target))
        terms = [element("joint", joint=joint, coef=self.rng.normal()) for joint in self.joints[:3]]
        tendons = [element("fixed", *terms, name="tendon")] if terms else []
        return [element("tendon", *tendons), element("sensor", *sensors)]


def sensor_errors(model, ours, theirs):
    """For each type of sensor, the error and the size of MuJoCo's reading, of each sensor in each state."""
    found = {}
    for index in range(model.nsensor):
        sensor = model.sensor(index)
        entries = slice(sensor.adr[0], sensor.adr[0] + sensor.dim[0])
        size = np.abs(theirs[..., entries]).max(axis=-1).ravel()
        error = np.abs(ours[..., entries] - theirs[..., entries]).max(axis=-1).ravel() / (1 + size)
        found.setdefault(sensor.name.split()[0], []).append(np.stack([error, size], axis=1))
    return found
