"""Tests that the pickles of earlier releases still load and work, though they name modules that have moved."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from fixtures.write_pickles_2 import CASES
from support import FIXTURES, assert_same_bits, play, random_actions, run_python
from user_tasks import forget_tasks_afterwards, step

import widestep
from widestep._old_paths import OLD_PATHS

STORED = pickle.loads((FIXTURES / "pickles-1.pickle").read_bytes())
STORED_2 = pickle.loads((FIXTURES / "pickles-2.pickle").read_bytes())
SAMPLERS = {
    "length": widestep.Uniform(0.3, 0.7),
    "masspole": widestep.Normal(0.1, 0.02),
    "force_mag": widestep.MultiUniform([(7, 8), (11, 14)]),
}

own_tasks = pytest.fixture(forget_tasks_afterwards)


def stored(name):
    return pickle.loads(STORED[name])


def fresh_envs():
    envs = widestep.make_vec("CartPole-v1", 3, max_episode_steps=6, **SAMPLERS)
    envs.reset(seed=5)
    return envs


def test_envs_made_with_samplers():
    envs, actions = stored("envs"), random_actions(fresh_envs(), 20)
    assert envs.spec.kwargs["params"] == stored("samplers") == SAMPLERS
    assert_same_bits(play(envs, actions), play(fresh_envs(), actions))
    envs.restore(stored("snapshot"))
    assert_same_bits(play(envs, actions), play(fresh_envs(), actions))


def test_a_task(own_tasks):
    task = stored("task")
    assert (type(task), task.id, task.step, dict(task.params)) == (widestep.Task, "Stored-v0", step, {"dt": 0.5})
    widestep.register(task)
    envs = widestep.make_vec("Stored-v0", 2)
    envs.reset(seed=0)
    assert envs.step([1, -1])[0].tolist() == [[1.5, 1], [0.5, 1]]


def test_a_simulation_and_a_status():
    old, envs = stored("simulation"), fresh_envs()
    new = envs.simulate(np.ones((8, 3), int), record=["observations", "rewards"])
    assert type(old) is type(new)
    for name in ("returns", "lengths", "status", "final_state", "valid", "observations", "rewards"):
        assert_same_bits([getattr(old, name)], [getattr(new, name)])
    assert envs.simulate(np.ones((8, 3), int), record=["observations", "rewards"], out=old) is old
    assert stored("status") is widestep.Status.TRUNCATED


def test_timers():
    timers = stored("timers")
    assert (timers["collect"].count, list(timers["collect"])) == (1, ["kernel", "statistics"])
    with timers("collect"):
        pass
    assert timers["collect"].count == 2


def test_a_rollout_and_a_policy():
    old, new = stored("rollout"), widestep.Collector(fresh_envs(), seed=5).collect(4)
    for name in ("observations", "actions", "rewards", "next_observations", "valid", "episode_steps"):
        assert_same_bits([getattr(old, name)], [getattr(new, name)])
    policy = widestep.MLPPolicy([(np.arange(8).reshape(2, 4) / 8, [0, 0.5])], seed=3)
    assert_same_bits([stored("policy")(np.zeros((50, 4)))], [policy(np.zeros((50, 4)))])


def test_classes_and_functions():
    names = stored("public_names")
    assert names == {name: getattr(widestep, name) for name in names}
    assert stored("snapshot_class") is type(fresh_envs().snapshot())
    assert isinstance(stored("timeout"), TimeoutError)


@pytest.mark.parametrize("name", ["status", "envs"])
def test_in_a_process_that_has_not_imported_widestep(name):
    code = "import pickle, sys; print(type(pickle.loads(pickle.load(open(sys.argv[1], 'rb'))[sys.argv[2]])).__name__)"
    assert run_python(code, FIXTURES / "pickles-1.pickle", name) == type(stored(name)).__name__


def assert_close(found, expected, place):
    """Compare nested results. Floats get a tolerance, because networks round differently on each backend."""
    if isinstance(expected, dict):
        assert list(found) == list(expected), place
        for key in expected:
            assert_close(found[key], expected[key], f"{place}[{key!r}]")
    elif isinstance(expected, list | tuple):
        assert len(found) == len(expected), place
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_close(*pair, f"{place}[{index}]")
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, strict=True, err_msg=place)
    else:
        np.testing.assert_array_equal(found, expected, strict=True, err_msg=place)


@pytest.mark.parametrize("name", CASES)
def test_an_object_of_the_second_release_behaves_as_it_did_there(name, own_tasks):
    pickled, expected = STORED_2["objects"][name]
    _, use = CASES[name]
    assert_close(use(pickle.loads(pickled)), expected, name)


def test_the_table_has_every_path_that_the_second_release_wrote():
    private = {path.removeprefix("widestep.") for path in STORED_2["paths"]} - {"spaces.Box"}
    assert private - OLD_PATHS.keys() == set()


def test_every_old_path_leads_to_its_object():
    """This runs in a new process, because it imports Ray, after which forking is unsafe."""
    code = """
        import importlib.util, pickle, pkgutil
        from widestep._old_paths import OLD_PATHS

        for old, new in OLD_PATHS.items():
            if "tianshou" not in old or importlib.util.find_spec("tianshou"):
                module, _, name = f"widestep.{old}".rpartition(".")
                assert pickle.loads(f"c{module}\\n{name}\\n.".encode()) is pkgutil.resolve_name(new), old
    """
    run_python(code)


def test_an_old_package_is_found_before_widestep_is_imported_and_costs_no_optional_import():
    code = """
        import pickle, sys

        found = pickle.loads(b"cwidestep._rollouts.mlp.storage\\nunpickle_network\\n.")
        print(callable(found), {"torch", "numba", "ray", "stable_baselines3", "tianshou"} & sys.modules.keys())
    """
    assert run_python(code) == "True set()"


def test_no_stand_in_hides_a_real_module():
    package = Path(widestep.__file__).parent
    for name, module in list(sys.modules.items()):
        if name.startswith("widestep.") and module.__spec__ is None:
            path = package.joinpath(*name.split(".")[1:])
            assert not path.with_suffix(".py").exists(), name
            assert not (path / "__init__.py").exists(), name
