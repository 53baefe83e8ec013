"""Writes seeded random models that use every feature of the 3D engine."""

import mujoco
import numpy as np

FLAGS_ON_BY_DEFAULT = (
    *("constraint", "frictionloss", "limit", "contact", "spring", "damper", "gravity", "clampctrl", "filterparent"),
    *("actuation", "refsafe", "eulerdamp"),
)


def element(tag, *children, **attributes):
    """An XML element. Attributes that are None are left out."""
    text = " ".join(
        f'{name}="{" ".join(map(str, np.ravel(value).tolist()))}"'
        for name, value in attributes.items()
        if value is not None
    )
    return f"<{tag} {text}>{''.join(children)}</{tag}>"


class Writer:
    """Writes a model's XML. A subclass adds features, and leaves the models of this class as they are."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.bodies, self.joints, self.limited_joints, self.round_geoms, self.actuators = [], [], [], [], []

    def maybe(self, probability, value):
        return value if self.rng.random() < probability else None

    def softness(self, suffix=""):
        uniform = self.rng.uniform
        solref = (uniform(0.005, 0.05), uniform(0.5, 1.5)) if uniform() < 0.8 else -uniform((500, 20), (3000, 90))
        solimp = *uniform((0.5, 0.9, 0.001, 0.2), (0.95, 0.99, 0.05, 0.8)), self.rng.choice([1, 2, 3.5])
        return {f"solref{suffix}": self.maybe(0.4, solref), f"solimp{suffix}": self.maybe(0.4, solimp)}

    def surface(self):
        rng = self.rng
        return {
            "condim": rng.choice([1, 3, 3]),
            "friction": rng.uniform(0.2, 1.5),
            "margin": self.maybe(0.3, rng.uniform(0, 0.02)),
            "priority": self.maybe(0.2, 1),
            **self.softness(),
        }

    def geom(self):
        rng = self.rng
        kind = rng.choice(["sphere", "capsule", "capsule", "box", "cylinder", "ellipsoid"])
        name = None
        if kind in ("sphere", "capsule"):  # Only these can meet each other. The others meet just the floor.
            self.round_geoms.append(name := f"geom{len(self.round_geoms)}")
        filters = {"contype": 1, "conaffinity": rng.choice([0, 1, 1])} if name else {"contype": 2, "conaffinity": 0}
        place = {"pos": rng.uniform(-0.1, 0.1, 3), "quat": rng.normal(size=4), "size": rng.uniform(0.04, 0.15, 3)}
        return element("geom", name=name, type=kind, **place, **filters, **self.surface())

    def joint(self, kind):
        rng, maybe = self.rng, self.maybe
        self.joints.append(name := f"joint{len(self.joints)}")
        size = 0.2 if kind == "slide" else 1
        joint = element(
            "joint",
            name=name,
            type=kind,
            axis=rng.normal(size=3),
            pos=maybe(0.5, rng.uniform(-0.1, 0.1, 3)),
            range=maybe(0.6, size * rng.uniform((-1, 0.1), (-0.1, 1))),
            margin=maybe(0.3, size * rng.uniform(0, 0.3)),
            ref=maybe(0.3, size * rng.uniform(-0.1, 0.1)),
            springref=maybe(0.3, size * rng.uniform(-1, 1)),
            stiffness=maybe(0.4, rng.uniform(0, 20)),
            damping=maybe(0.6, rng.uniform(0, 1)),
            armature=rng.uniform(0.005, 0.1),
            frictionloss=maybe(0.3, rng.uniform(0, 2)),
            actuatorfrcrange=maybe(0.2, rng.uniform((-5, 1), (-1, 5))),
            **self.softness("limit"),
            **self.softness("friction"),
        )
        self.limited_joints += [name] * (" range=" in joint)
        return joint

    def site(self):
        return element("site", pos=self.rng.uniform(-0.1, 0.1, 3), quat=self.rng.normal(size=4))

    def body(self, depth):
        rng = self.rng
        self.bodies.append(name := f"body{len(self.bodies)}")
        if depth == 0 and rng.random() < 0.7:
            passive = {key: self.maybe(0.2, rng.uniform(0, 0.5)) for key in ("damping", "armature", "frictionloss")}
            joints = [element("joint", type="free", stiffness=self.maybe(0.2, 5), **passive)]
        else:
            count = rng.choice([1, 2, 3] if depth == 0 else [0, 1, 1, 1, 2, 3])
            joints = [self.joint(rng.choice(["hinge", "hinge", "slide"])) for _ in range(count)]
        parts = [*joints, *(self.geom() for _ in range(rng.integers(1, 3)))]
        parts.append(self.site())
        parts += [self.body(depth + 1) for _ in range(rng.choice([0, 1, 1, 2]) if depth < 3 else 0)]
        position = rng.uniform(-0.25, 0.25, 3) + np.array([0, 0, 0.3 * (depth == 0)])
        return element("body", *parts, name=name, pos=position, quat=rng.normal(size=4))

    def actuator(self, joint):
        rng, maybe = self.rng, self.maybe
        kind, gains = [
            ("motor", {}),
            ("position", {"kp": rng.uniform(1, 30), "kv": maybe(0.5, rng.uniform(0, 1))}),
            ("velocity", {"kv": rng.uniform(0, 1)}),
        ][rng.integers(3)]
        self.actuators.append(name := f"actuator{len(self.actuators)}")
        return element(
            kind,
            name=name,
            joint=joint,
            gear=rng.uniform(0.5, 2) * rng.choice([-1, 1]),
            ctrlrange=maybe(0.6, (-0.7, 0.8)),
            forcerange=maybe(0.4, rng.uniform((-3, 0.3), (-0.3, 3))),
            group=rng.integers(3),
            damping=maybe(0.15, rng.uniform(0, 0.3)),
            armature=maybe(0.15, rng.uniform(0, 0.03)),
            **gains,
        )

    def contact_rules(self):
        rng = self.rng
        if len(self.bodies) > 1 and rng.random() < 0.5:
            yield element("exclude", **dict(zip(("body1", "body2"), rng.choice(self.bodies, 2, False), strict=True)))
        if self.round_geoms and rng.random() < 0.5:
            one, other = rng.choice(["floor", *self.round_geoms], 2, False)
            surface = self.surface() | {"priority": None, "friction": rng.uniform(0.3, 1.5, 2)}
            yield element("pair", geom1=one, geom2=other, solreffriction=self.maybe(0.5, (0.03, 1)), **surface)

    def option(self, **chosen):
        rng, maybe = self.rng, self.maybe
        flags = {name: maybe(0.05, "disable") for name in FLAGS_ON_BY_DEFAULT} | {"override": maybe(0.05, "enable")}
        attributes = {
            "timestep": rng.uniform(0.001, 0.005),
            "integrator": rng.choice(["Euler", "RK4", "implicitfast"]),
            "cone": rng.choice(["pyramidal", "elliptic"]),
            "impratio": maybe(0.4, rng.uniform(1, 20)),
            "gravity": maybe(0.3, rng.uniform((-2, -2, -12), (2, 2, -3))),
            "actuatorgroupdisable": maybe(0.1, 1),
            "o_margin": 0.01,
        }
        return element("option", element("flag", **flags), **attributes | chosen)

    def scenery(self):
        return [self.geom() for _ in range(self.rng.integers(2))]

    def sections(self):
        return []

    def model(self, **options):
        rng = self.rng
        tilt = self.maybe(0.3, (*rng.uniform(-0.2, 0.2, 2), 1))
        world = [
            element("geom", name="floor", type="plane", size=(5, 5, 1), zaxis=tilt, conaffinity=3, **self.surface())
        ]
        world += self.scenery()
        world += [self.body(0) for _ in range(rng.choice([1, 1, 2, 3]))]
        actuators = [self.actuator(joint) for joint in self.joints for _ in range(rng.choice([0, 1, 1, 2]))]
        return element(
            "mujoco",
            element("compiler", angle="radian"),
            self.option(**options),
            element("worldbody", *world),
            element("contact", *self.contact_rules()),
            element("actuator", *actuators),
            *self.sections(),
        )


def random_model(seed, writer=Writer, **options):
    """A model of up to three trees over a floor. The keywords are attributes of its <option>."""
    model = mujoco.MjModel.from_xml_string(writer(seed).model(**options))
    rng = np.random.default_rng([seed, 1])
    model.opt.solmix, model.opt.fricmix = rng.integers(2), rng.integers(3)
    return model
