"""Tests the arguments of `make_vec`, and that importing the package has no side effects on the process."""

import os

import pytest
from support import run_python

import widestep
from widestep._base import backends


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"id": "Cartpole-v1"}, ValueError, "did you mean 'CartPole-v1'"),
        ({"id": None}, TypeError, "string"),
        ({"num_envs": 0}, ValueError, "num_envs is 0"),
        ({"num_envs": 2**28 + 1}, ValueError, "from 1 to 268435456"),
        ({"num_envs": 10**30}, ValueError, "num_envs"),
        ({"num_envs": 2.0}, TypeError, "num_envs"),
        ({"num_threads": 0}, ValueError, "num_threads"),
        ({"autoreset_mode": "next"}, ValueError, "'NextStep', 'SameStep', 'Disabled'"),
        ({"max_episode_steps": 0}, ValueError, "max_episode_steps"),
        ({"max_episode_steps": 2**31}, ValueError, "max_episode_steps"),
        ({"backend": "sse"}, ValueError, "avx512, avx2, baseline"),
        ({"exact": "no"}, TypeError, "exact"),
        ({"render_mode": "human"}, ValueError, "HumanRendering"),
        ({"params": [1]}, TypeError, "params"),
        ({"lenght": 1}, TypeError, "did you mean 'length'"),
    ],
)
def test_bad_arguments(keywords, error, words):
    with pytest.raises(error, match=words):
        widestep.make_vec(**{"id": "CartPole-v1", **keywords})


def test_the_best_backend_is_the_default(monkeypatch):
    monkeypatch.delenv("WIDESTEP_BACKEND", raising=False)
    assert widestep.make_vec("CartPole-v1").backend == widestep.available_backends()[0]
    assert widestep.available_backends()[-1] == "baseline"


def test_the_variable_chooses_a_backend_and_the_argument_wins(monkeypatch, backend):
    monkeypatch.setenv("WIDESTEP_BACKEND", backend)
    assert widestep.make_vec("CartPole-v1").backend == backend
    assert widestep.make_vec("CartPole-v1", backend="baseline").backend == "baseline"


def test_a_backend_that_the_cpu_lacks_is_an_error(monkeypatch):
    monkeypatch.setattr(backends, "_SUPPORTED", ("baseline",))
    with pytest.raises(ValueError, match="this CPU runs only baseline"):
        widestep.make_vec("CartPole-v1", backend="avx512")


def test_importing_loads_no_optional_package_and_no_backend():
    code = """
        import sys, widestep
        optional = {"torch", "numba", "ray", "av", "pygame", "matplotlib", "stable_baselines3"}
        print([name for name in sys.modules if name in optional or name.endswith(("_avx2", "_avx512"))])
    """
    assert run_python(code, env=os.environ | {"WIDESTEP_BACKEND": "nonsense"}) == "[]"


def test_the_floating_point_environment_is_left_alone():
    code = """
        import sys
        def probe(tiny=sys.float_info.min, one=1.0):  # This detects flushed subnormals and the rounding mode.
            return tiny / 4 * 4 == tiny, one + 2**-53, -one - 2**-53, one - 2**-54
        before = probe()
        import widestep
        for backend in widestep.available_backends():
            for task in widestep.task_ids():
                widestep.Collector(widestep.make_vec(task, 3, backend=backend)).collect(2)
        print(before == probe() == (True, 1.0, -1.0, 1.0))
    """
    assert run_python(code) == "True"
