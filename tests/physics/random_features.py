"""Writes seeded random models with the features that real robots need, and with sensors of every type."""

import numpy as np
from random_models import element
from random_sensors import SHAPES, SensorWriter

LINKAGE_SENSORS = ["ballquat", "ballangvel", "tendonactuatorfrc", "tendonlimitpos", "tendonlimitvel", "tendonlimitfrc"]


class LinkageWriter(SensorWriter):
    """It adds ball joints, tendons, equalities, activations, thrusters, a fluid, and torsional and rolling friction."""

    def __init__(self, seed):
        super().__init__(seed)
        self.balls, self.tendons, self.limited_tendons, self.has_ball = [], [], [], False
        # MuJoCo misjudges the acceleration of a connect's or a weld's anchor if a body slides after a ball joint.
        self.attaches = seed % 4 > 0

    def surface(self):
        friction = self.rng.uniform((0.2, 0.001, 0.0001), (1.5, 0.05, 0.05))
        return super().surface() | {"condim": self.rng.choice([1, 3, 4, 6]), "friction": friction}

    def joint(self, kind):
        rng, maybe = self.rng, self.maybe
        if self.has_ball and self.attaches:
            return ""
        if self.has_ball or rng.random() < 0.75:  # No joint of the same body may turn after a ball.
            return super().joint("slide" if self.has_ball else kind)
        self.has_ball = True
        self.balls.append(name := f"ball{len(self.balls)}")
        passive = {key: maybe(0.4, rng.uniform(0, 1)) for key in ("stiffness", "damping", "frictionloss")}
        limit = {"range": maybe(0.6, (0, rng.uniform(0.1, 1))), "margin": maybe(0.3, 0.05), **self.softness("limit")}
        place = maybe(0.5, rng.uniform(-0.1, 0.1, 3))
        return element("joint", name=name, type="ball", pos=place, armature=0.02, **passive, **limit)

    def site(self):
        self.has_ball = False  # A body's site follows its joints.
        return super().site()

    def option(self, **chosen):
        fluid = {"density": 500, "viscosity": 0.5, "wind": self.rng.normal(size=3)}
        return super().option(**{name: self.maybe(0.3, value) for name, value in fluid.items()} | chosen)

    def tendon(self):
        rng, maybe = self.rng, self.maybe
        self.tendons.append(name := f"tendon{len(self.tendons)}")
        joints = rng.choice(self.joints, min(rng.integers(1, 4), len(self.joints)), replace=False)
        limits = maybe(0.6, rng.uniform((-0.3, 0.02), (-0.02, 0.3)))
        self.limited_tendons += [name] * (limits is not None)
        return element(
            "fixed",
            *(element("joint", joint=joint, coef=rng.normal()) for joint in joints),
            name=name,
            range=limits,
            margin=maybe(0.3, 0.05),
            springlength=maybe(0.5, (-0.1, 0.05)),
            **{key: maybe(0.4, rng.uniform(0, 2)) for key in ("stiffness", "damping", "frictionloss")},
            **self.softness("limit"),
            **self.softness("friction"),
        )

    def equality(self):
        rng, maybe = self.rng, self.maybe
        kind = rng.choice(["connect", "weld"] * self.attaches + ["joint", "tendon"] * bool(self.joints))
        on_sites = kind in ("connect", "weld") and rng.random() < 0.3
        prefix = "site" if on_sites else "body" if kind in ("connect", "weld") else kind
        names = {"site": self.sites, "body": self.bodies, "joint": self.joints, "tendon": self.tendons}[prefix]
        ends = rng.choice(names, min(2 if on_sites else rng.integers(1, 3), len(names)), replace=False)
        attributes = {f"{prefix}{side + 1}": name for side, name in enumerate(ends)}
        if prefix == "body":
            attributes["anchor"] = rng.uniform(-0.2, 0.2, 3)
        if kind == "weld":
            attributes["torquescale"] = maybe(0.5, rng.uniform(0.1, 2))
        if kind in ("joint", "tendon"):
            attributes["polycoef"] = rng.normal(size=5) * (0.1, 1, 1, 1, 1)
        soft = self.softness() | ({"solref": (0.3, 1)} if on_sites else {})  # Two sites begin far apart.
        return element(kind, **attributes, active=maybe(0.1, "false"), **soft)

    def drive(self):
        rng, maybe = self.rng, self.maybe
        targets = [{"site": rng.choice(self.sites), "gear": rng.normal(size=6) * (1, 1, 1, 0.1, 0.1, 0.1)}]
        targets += [{"joint": name, "gear": rng.normal(size=3)} for name in self.balls[:2]]
        targets += [{"joint": name} for name in self.joints[:2]] + [{"tendon": name} for name in self.tendons]
        target = {"gear": rng.uniform(0.5, 2)} | targets[rng.integers(len(targets))]
        has_length = np.size(target["gear"]) == 1
        bias = rng.uniform((-1, -5, -0.5), (1, 0, 0)) * (1, has_length, "site" not in target)
        dynamics = rng.choice(["none", "integrator", "filter", "filterexact"])
        activation = {"actrange": maybe(0.5, (-0.3, 0.2)), "actearly": maybe(0.3, "true")} if dynamics != "none" else {}
        self.actuators += [name := f"drive{len(self.actuators)}{rng.integers(1 << 30)}"][
            : has_length or "site" in target
        ]
        return element(
            "general",
            name=name,
            **target,
            **activation,
            dyntype=dynamics,
            dynprm=rng.uniform(0.01, 0.1),
            biastype="affine",
            biasprm=bias,
            forcerange=maybe(0.3, (-1, 1)),
            group=rng.integers(3),
        )

    def sections(self):
        rng = self.rng
        tendons = [self.tendon() for _ in range(rng.integers(1, 4) if self.joints else 0)]
        equalities = [self.equality() for _ in range(rng.integers(3) if self.attaches or self.joints else 0)]
        drives = [self.drive() for _ in range(rng.integers(4))]
        sensors = [
            element(kind, name=f"{kind} {name}", **{"joint" if kind.startswith("ball") else "tendon": name})
            for kind in LINKAGE_SENSORS
            for name in (self.balls if kind.startswith("ball") else self.limited_tendons)
        ]
        parts = {"tendon": tendons, "equality": equalities, "actuator": drives, "sensor": sensors}
        return [*(element(tag, *children) for tag, children in parts.items()), *super().sections()]


class ShapeWriter(SensorWriter):
    """Its geoms have every shape, and all can meet one another. Its floor may be a height field. Sites cast rays."""

    def geom(self):
        rng = self.rng
        kind = rng.choice([*SHAPES, "mesh", "mesh"])
        shape = {"mesh": f"mesh{rng.integers(2)}"} if kind == "mesh" else {"size": rng.uniform(0.04, 0.15, 3)}
        self.round_geoms.append(name := f"geom{len(self.round_geoms)}")
        place = {"pos": rng.uniform(-0.1, 0.1, 3), "quat": rng.normal(size=4), "rgba": self.maybe(0.1, (1, 1, 1, 0))}
        return element("geom", name=name, type=kind, conaffinity=rng.choice([0, 1]), **shape, **place, **self.surface())

    def scenery(self):
        ground = element("geom", type="hfield", hfield="ground", pos=(0.1, 0, 0.02), euler=(0.05, 0, 0.4))
        return [*super().scenery(), *[ground][: self.rng.integers(2)]]

    def sections(self):
        rng = self.rng
        meshes = [
            element("mesh", name=f"mesh{k}", vertex=rng.normal(size=(count, 3)) / 20) for k, count in enumerate((8, 60))
        ]
        ground = element("hfield", name="ground", nrow=7, ncol=9, size=(1.6, 1.4, 0.1, 2), elevation=rng.random(63))
        rays = [
            element("rangefinder", name=f"rangefinder {site}", site=site, cutoff=self.maybe(0.2, 0.3))
            for site in self.sites
        ]
        return [element("asset", *meshes, ground), element("sensor", *rays), *super().sections()]
