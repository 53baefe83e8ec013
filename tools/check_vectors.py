"""Checks that exactly the named backends run here, and that each gives the stored vectors' bits."""

import json
import platform
import runpy
import sys
from pathlib import Path

import widestep

fixtures = Path(__file__).parents[1] / "tests" / "fixtures"
digest_of_run = runpy.run_path(str(fixtures / "write.py"))["digest_of_run"]
backends = widestep.available_backends()
if backends != tuple(sys.argv[1:]):
    sys.exit(f"expected the backends {sys.argv[1:]}, but found {backends}")
try:
    widestep.make_vec("CartPole-v1", backend="avx512")
except ValueError as error:
    print(error)
for backend in backends:
    for task, stored in json.loads((fixtures / "vectors.json").read_text()).items():
        if digest_of_run(task, backend) != stored:
            sys.exit(f"{task} differs from its stored vector on {backend}")
    print(f"{platform.machine()} {backend}: every task gives its stored bits")
