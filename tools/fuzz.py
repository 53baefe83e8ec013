"""Fuzz one of our parsers with atheris: python tools/fuzz.py load|yaml [SECONDS]

Any input must give a result, or a ValueError that names the file. One that does not, takes over 10 seconds or fills
the memory is left in the current folder, as crash-*, timeout-* or oom-*. Give it in place of SECONDS to repeat it.
"""

import io
import json
import pickle
import random
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["widestep", "yaml"]):
    import widestep

ROOT = Path(__file__).parents[1]
ODD_VALUES = [None, True, -1, 0, 1, 2**31, 10**30, 0.5, float("nan"), float("inf"), "", "x", [], [0], [[]], {}]
ODD_DTYPES = ["?", "u1", "i4", "i8", "f2", ">f4", "f8", "c8", "U1", "M8[s]", [("a", "f4")]]


def read_file(path):
    thing = widestep.load(path)
    pickle.loads(pickle.dumps(thing))
    repr(thing)


def read_yaml(path):
    pickle.loads(pickle.dumps(widestep.Curriculum.from_yaml(path)))


def stored_files(folder):
    widestep.Collector(widestep.make_vec("Hopper-v5", 2), seed=0).collect(2).save(folder / "info.npz")
    return [path.read_bytes() for path in (folder / "info.npz", *(ROOT / "tests" / "fixtures").glob("*.npz"))]


def mutated_archive(data, most_bytes, seed):
    """Most changes are made inside one member, under a new checksum, or the first check would refuse them all."""
    rng = random.Random(seed)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        name = rng.choice([*members, *["header.npy"] * len(members)])
        if rng.random() < 0.1:
            return atheris.Mutate(data, most_bytes)
        if rng.random() < 0.2:
            members[name] = atheris.Mutate(members[name], len(members[name]) + 16)
        else:
            np.save(member := io.BytesIO(), mutated_array(np.load(io.BytesIO(members[name])), name, rng))
            members[name] = member.getvalue()
    except Exception:  # it was damaged already
        return atheris.Mutate(data, most_bytes)
    with zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return result.getvalue()[:most_bytes]


def mutated_array(array, name, rng):
    if name == "header.npy":
        return np.array(json.dumps(mutated_json(json.loads(array.item()), rng)))
    shape = [rng.choice([side, side, 0, 1, side + 1]) for side in array.shape]
    changes = [
        lambda: array.astype(rng.choice(ODD_DTYPES)),
        lambda: np.resize(array, shape[rng.randrange(2) :] + [1] * rng.randrange(2)),
        lambda: np.full_like(array, rng.choice([-1, 0, 2**31 - 1, np.nan, np.inf])),
    ]
    return rng.choice(changes)()


def mutated_json(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = mutated_json(value[key], rng)
    return value


def main(parser, seconds_or_file="120"):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory(prefix="fuzz") as name:
        path, corpus = Path(name, "input"), Path(name, "corpus")
        corpus.mkdir()
        read, mutator = {"load": (read_file, mutated_archive), "yaml": (read_yaml, None)}[parser]
        seeds = stored_files(path.parent) if mutator else [(ROOT / "examples" / "curriculum.yaml").read_bytes()]
        for number, seed in enumerate(seed for seed in seeds if len(seed) < 2**16):
            (corpus / str(number)).write_bytes(seed)

        def try_input(data):
            path.write_bytes(data)
            try:
                read(path)
            except ValueError as error:
                if str(path) not in str(error):
                    raise

        work = [f"-max_total_time={seconds_or_file}", str(corpus)] if seconds_or_file.isdecimal() else [seconds_or_file]
        atheris.Setup([sys.argv[0], "-timeout=10", *work], try_input, **{"custom_mutator": mutator} if mutator else {})
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
