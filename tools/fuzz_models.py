"""Fuzz the reader of MuJoCo models: PYTHONPATH=tests:tests/physics python tools/fuzz_models.py [SECONDS [FIRST_SEED]]

Each case is a random model in which a few attributes have been set to odd values, chosen from MuJoCo's own schema. If
MuJoCo accepts the model, widestep must refuse it with its documented errors, or else step it as MuJoCo does. The seed
and the changes of each case that fails are printed. So is the last seed, if the process crashes or hangs.
"""

import collections
import faulthandler
import itertools
import random
import re
import sys
import time
import warnings
from xml.etree import ElementTree

import mujoco
import numpy as np
from physics_oracle import errors, mujoco_rollout, state_errors, visited_states
from random_features import LinkageWriter, ShapeWriter
from random_models import Writer
from random_sensors import SensorWriter

import widestep
from widestep._physics.pairs import BOX, CAPSULE, PLANE, is_simple_pair

NUMBERS = [0, 0, 1, 1, 2, 3, 4, 6, -1, 0.5, 0.1, 0.01, -0.3, 1e-9, 30, 1e6]
WORDS = """true false auto enable disable none fixed affine user muscle filter filterexact integrator pyramidal elliptic
    Euler RK4 implicit implicitfast PGS CG Newton sparse dense ball slide hinge free sphere capsule ellipsoid cylinder
    box plane shell convex exact degree radian body xbody geom site"""
RECORD = "qpos", "qvel", "sensordata"
STATES = 8
TOLERANCE = 1e-4  # This is for the median error of a step in float64. An ignored feature gives far more.


def schema():
    """Return the attributes of each element's tag."""
    attributes = collections.defaultdict(set)
    for line in mujoco.mj_printSchema(False, False).splitlines():
        if match := re.search(r"(\w+) \(.\)(.*)", line):
            tag, line = match.groups()
        attributes[tag].update(line.split())
    return {tag: sorted(names) for tag, names in attributes.items() if names}


def odd_value(rng, old):
    if rng.random() < 0.3:
        return rng.choice(WORDS.split())
    if old and rng.random() < 0.7:
        words = old.split()
        words[rng.randrange(len(words))] = str(rng.choice(NUMBERS))
        return " ".join(words)
    return " ".join(str(rng.choice(NUMBERS)) for _ in range(rng.choice([1, 1, 1, 2, 3, 4, 5, 6])))


def odd_model(seed, attributes):
    """Return a model that MuJoCo accepts, and a description of each change to it."""
    rng = random.Random(seed)
    root = ElementTree.fromstring(rng.choice([Writer, SensorWriter, LinkageWriter, ShapeWriter])(seed).model())
    ElementTree.SubElement(root, "compiler")
    ElementTree.SubElement(ElementTree.SubElement(root, "option"), "flag")
    by_tag = collections.defaultdict(list)
    for element in root.iter():
        by_tag[element.tag].append(element)
    tags = [tag for tag in by_tag if tag in attributes]
    model, changes = mujoco.MjModel.from_xml_string(ElementTree.tostring(root, "unicode")), []
    for _ in range(40):
        (tag,) = rng.choices(tags, [len(attributes[tag]) ** 2 for tag in tags])
        element, name = rng.choice(by_tag[tag]), rng.choice(attributes[tag])
        before = dict(element.attrib)
        element.set(name, odd_value(rng, element.get(name)))
        try:
            model = mujoco.MjModel.from_xml_string(ElementTree.tostring(root, "unicode"))
        except ValueError:
            element.attrib = before
        else:
            changes.append(f"<{tag} {name}='{element.get(name)}'>")
        if len(changes) == 3:
            break
    return model, changes


def has_doubtful_contact(model, qpos):
    """Return True if the state has a contact of the kind in which docs/reference/models.md allows us to differ."""
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_fwdPosition(model, data)
    first, second = model.geom_type[data.contact.geom].T
    is_simple = (first == PLANE) | is_simple_pair(first, second)
    return bool((data.contact.dist[~is_simple] < -0.002).any() or ((first == CAPSULE) & (second == BOX)).any())


def outcome_of(model):
    """Return what came of the model. Only an outcome that begins with "wrong" is a failure."""
    try:
        engines = [widestep.Physics(model, exact=exact, num_threads=1) for exact in (False, True)]
    except (NotImplementedError, ValueError):
        return "refused"
    for physics in engines:
        result = physics.rollout(model.qpos0, np.zeros(model.nv), np.ones((3, 2, model.nu)))
        if not np.isfinite(result["qpos"][:, ~result["diverged"]]).all():
            return "wrong: not finite, but not diverged"
    complaints = []
    mujoco.set_mju_user_warning(complaints.append)
    try:
        start = visited_states(model, STATES)
        theirs = mujoco_rollout(model, *start, record=RECORD)
    except mujoco.FatalError:
        complaints.append("fatal")
    if complaints or not np.abs(theirs["qvel"]).max(initial=0) < 1e3:
        return "unstable in MuJoCo"
    compared = [not has_doubtful_contact(model, qpos) for qpos in start[0]]
    if not model.nv or sum(compared) < STATES / 2:
        return "not compared"
    error = np.median(state_errors(engines[1].rollout(*start), theirs)[compared])
    if not error < TOLERANCE:
        return f"wrong: an error of {error:.1e}"
    try:
        ours = engines[1].rollout(*start, record=RECORD)["sensordata"][0]
    except NotImplementedError:
        return "the same, with its sensors refused"
    error = np.median(errors(ours, theirs["sensordata"][0])[compared])
    return "the same" if error < 10 * TOLERANCE else f"wrong: an error of {error:.1e} in the sensors"


def main(seconds="120", first_seed="0"):
    warnings.simplefilter("ignore")
    faulthandler.enable()
    attributes, counts, end = schema(), collections.Counter(), time.monotonic() + float(seconds)
    for seed in itertools.count(int(first_seed)):
        print(f"seed {seed}", end="\r", file=sys.stderr)
        faulthandler.dump_traceback_later(60, exit=True)
        model, changes = odd_model(seed, attributes)
        if (outcome := outcome_of(model)).startswith("wrong"):
            print(f"seed {seed}, {' '.join(changes)}, {outcome}", flush=True)
        counts[outcome.partition(":")[0]] += 1
        if time.monotonic() > end:
            break
    print(dict(counts))
    return bool(counts["wrong"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
