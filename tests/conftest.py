import os

import pytest
from hypothesis import HealthCheck, settings

import widestep
from widestep._tasks.registry import BUILT_IN

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=[task.id for task in BUILT_IN if task.id != "CartPole-v0"])
def task(request):
    return request.param


@pytest.fixture(params=widestep.available_backends())
def backend(request):
    return request.param


@pytest.fixture(params=["NextStep", "SameStep", "Disabled"])
def mode(request):
    return request.param


def pytest_collection_modifyitems(items):
    """Ray's tests go last: a child forked after them, as by AsyncVectorEnv, can crash in Ray's native code."""
    items.sort(key=lambda item: item.path.name.startswith("test_distributed"))
