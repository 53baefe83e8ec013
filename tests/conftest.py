import os

import pytest
from hypothesis import HealthCheck, settings
from support import CLASSIC_TASKS, MUJOCO_TASKS

import widestep
from widestep._cli import main
from widestep._physics.reading import has_mujoco

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
# The tests run in a process for each core, where PyTorch's own threads would only spin and wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads this on import. The docs' samples inherit it.

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


# Of the slower planar tasks, Reacher stands for those with hidden state and Hopper for those with contacts. The
# lander stands for the Box2D tasks, and Humanoid for the 3D ones, wherever MuJoCo is installed to read its model.
SLOWER_TASKS = ["Reacher-v5", "Hopper-v5", "LunarLander-v3", *(["Humanoid-v5"] if has_mujoco() else [])]


@pytest.fixture(params=[*CLASSIC_TASKS, *SLOWER_TASKS])
def task(request):
    return request.param


@pytest.fixture(params=widestep.available_backends())
def backend(request):
    return request.param


@pytest.fixture(params=["NextStep", "SameStep", "Disabled"])
def mode(request):
    return request.param


@pytest.fixture
def run(capsys):
    """What a `widestep` command prints, which must succeed."""

    def output(line):
        status = main(line.split())
        out, err = capsys.readouterr()
        assert (status, err) == (0, "")
        return out

    return output


# Tests that take the `task` fixture, and the tasks that they leave out.
LEFT_OUT = {
    "test_attributes_read_as_on_sync_vector_env": [*MUJOCO_TASKS, "LunarLander-v3"],  # These have no `state`.
    # This takes a million steps.
    "test_results_do_not_depend_on_the_thread_count": ["Hopper-v5", "Humanoid-v5", "LunarLander-v3"],
}


def is_left_out(item):
    return any(task in item.name for task in LEFT_OUT.get(item.name.partition("[")[0], ()))


def pytest_collection_modifyitems(items):
    """Ray's tests go last: a child forked after them, as by AsyncVectorEnv, can crash in Ray's native code."""
    items[:] = [item for item in items if not is_left_out(item)]
    items.sort(key=lambda item: item.path.name.startswith("test_distributed"))
