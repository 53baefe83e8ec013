"""Checks that exactly the named backends run here, and that each gives the stored vectors' bits."""

import json
import platform
import runpy
import sys
from pathlib import Path

import widestep
from widestep._tasks.registry import find_task

fixtures = Path(__file__).parents[1] / "tests" / "fixtures"
digest_of_run = runpy.run_path(str(fixtures / "write.py"))["digest_of_run"]
backends = widestep.available_backends()
if backends != tuple(sys.argv[1:]):
    sys.exit(f"expected the backends {sys.argv[1:]}, but found {backends}")
try:
    widestep.make_vec("CartPole-v1", backend="avx512")
except ValueError as error:
    print(error)
# MuJoCo, which reads the 3D tasks' models, needs AVX on x86-64.
has_3d = platform.machine() != "x86_64" or "avx2" in backends
for backend in backends:
    for task, stored in json.loads((fixtures / "vectors.json").read_text()).items():
        if (has_3d or not find_task(task).family.reads_models) and digest_of_run(task, backend) != stored:
            sys.exit(f"{task} differs from its stored vector on {backend}")
    print(f"{platform.machine()} {backend}: every task{'' if has_3d else ' but the 3D ones'} gives its stored bits")
