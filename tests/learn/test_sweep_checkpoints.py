"""A sweep keeps its finished runs whatever stops it, and goes on from them."""

import shutil

import numpy as np
import pytest
from support import FIXTURES

import widestep
from widestep._learn.sweeps import runs

SWEEP = {
    "id": "CartPole-v1",
    "total_timesteps": 512,
    "seeds": range(3),
    "grid": {"length": [0.5, widestep.Uniform(0.4, 1)]},
    "num_envs": 8,
    "n_steps": 16,
    "hidden": (8,),
}


def timeless(study):
    return [[row | {"time": 0} for row in rows] for rows in (study.runs, study.curves, study.evaluations)]


@pytest.fixture(scope="module")
def whole():
    return widestep.sweep(**SWEEP)


def stop_at_seed(seed, error, patch):
    """Make the runs with this seed raise as they start, and return the list of the runs that finish."""
    finished, train_run = [], runs.train_run

    def train_or_raise(run, *arguments, **keywords):
        if run.seed == seed:
            raise error
        result = train_run(run, *arguments, **keywords)
        finished.append(run)
        return result

    patch.setattr(runs, "train_run", train_or_raise)
    return finished


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("kind", [KeyboardInterrupt, ZeroDivisionError, SystemExit])
def test_a_stopped_sweep_goes_on_to_the_same_study(whole, kind, threads, tmp_path, monkeypatch):
    path = tmp_path / "study.npz"
    with monkeypatch.context() as patch:
        before = stop_at_seed(2, kind(), patch)
        with pytest.raises(kind, match="same call goes on"):
            widestep.sweep(**SWEEP, checkpoint=path, num_threads=threads)
    saved = widestep.load(path)
    assert len(saved.runs) == len(before) > 0
    assert {run["timesteps"] for run in saved.runs} == {512}

    after = stop_at_seed(None, None, monkeypatch)
    resumed = widestep.sweep(**SWEEP, checkpoint=path)
    assert len(before) + len(after) == 6
    np.testing.assert_equal(timeless(resumed), timeless(whole))
    np.testing.assert_equal(timeless(widestep.load(path)), timeless(whole))
    assert widestep.sweep(**SWEEP, checkpoint=path).runs == resumed.runs
    assert len(before) + len(after) == 6


def test_each_run_is_on_disk_before_the_next_starts(tmp_path, monkeypatch):
    path, counts, train_run = tmp_path / "study.npz", [], runs.train_run

    def count_and_train(*arguments, **keywords):
        counts.append(len(widestep.load(path).runs) if path.exists() else 0)
        return train_run(*arguments, **keywords)

    monkeypatch.setattr(runs, "train_run", count_and_train)
    widestep.sweep(**SWEEP, checkpoint=str(path), num_threads=1)
    assert counts == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("finished", [0, 2])
def test_without_a_checkpoint_the_exception_has_the_finished_runs(whole, finished, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        stop_at_seed(finished, KeyboardInterrupt(), patch)
        with pytest.raises(KeyboardInterrupt) as caught:
            widestep.sweep(**SWEEP, num_threads=1)
    study = caught.value.study
    assert [run["return"] for run in study.runs] == [run["return"] for run in whole.runs[:finished]]
    assert [row["runs"] for row in study.summary()] == ([2] if finished else [])
    assert study.best == ({"length": 0.5} if finished else None)
    study.save(tmp_path / "study.npz")
    np.testing.assert_equal(timeless(widestep.sweep(**SWEEP, checkpoint=tmp_path / "study.npz")), timeless(whole))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": "CartPole-v0"}, "the task is CartPole-v1 there and CartPole-v0 here"),
        ({"total_timesteps": 10**12}, "total_timesteps is 512 there and 1000000000000 here"),
        ({"seeds": range(4)}, r"seeds is \[0, 1, 2\] there"),
        ({"grid": {"length": [0.5, widestep.Uniform(0.4, 2)]}}, r"grid\['length'\] is"),
        ({"grid": None}, r"grid\['length'\] is .* there and not given here"),
        ({"hidden": (9,)}, r"hidden is \[8\] there and \[9\] here"),
        ({"gamma": 0.5}, "gamma is not given there and 0.5 here"),
        ({"gravity": 1}, "gravity is 9.8 there and 1 here"),
        ({"params": {"gravity": np.arange(8.0)}}, "gravity is 9.8 there"),
        ({"max_episode_steps": 7}, "max_episode_steps"),
    ],
)
def test_the_file_of_another_sweep_is_refused_and_kept(whole, change, message, tmp_path):
    whole.save(path := tmp_path / "study.npz")
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        widestep.sweep(**SWEEP | change, checkpoint=path)
    assert path.read_bytes() == before


def test_another_curriculum_is_another_sweep(tmp_path):
    def sweep_with(gravity):
        (tmp_path / "c.yaml").write_text(f"environment_parameters: {{gravity: {gravity}}}")
        curriculum = widestep.Curriculum.from_yaml(tmp_path / "c.yaml")
        return widestep.sweep(**SWEEP, curriculum=curriculum, checkpoint=tmp_path / "study.npz")

    assert sweep_with(5).runs == sweep_with(5).runs  # Even the times agree, so nothing was trained again.
    with pytest.raises(ValueError, match="the curriculum is"):
        sweep_with(6)


def test_another_spelling_is_the_same_sweep(whole, tmp_path):
    whole.save(path := tmp_path / "study.npz")
    spelling = {"id": "widestep/CartPole-v1", "total_timesteps": 512.0, "seeds": np.arange(3), "hidden": [8]}
    again = widestep.sweep(**SWEEP | spelling, gamma=None, params={"gravity": 9.8}, num_threads=1, checkpoint=path)
    assert again.runs == whole.runs


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((FIXTURES / "agent-2.npz").read_bytes(), "its kind is 'agent'"),
        ((FIXTURES / "study-1.npz").read_bytes(), "format 1"),
        (b"some notes", "cannot load"),
    ],
    ids=["agent", "old study", "text"],
)
def test_a_file_of_another_kind_is_refused_and_kept(content, message, tmp_path):
    (path := tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        widestep.sweep("CartPole-v1", 10**12, checkpoint=path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("name", ["study-2.npz", "study-3.npz"])
def test_a_stored_checkpoint_is_still_recognised(name, tmp_path):
    (path := tmp_path / "study.npz").write_bytes((FIXTURES / name).read_bytes())
    grid = {"hidden": [(4,), (4, 4)], "length": [widestep.Uniform(0.4, 0.6)]}
    study = widestep.sweep("CartPole-v1", 256, seeds=[0, 1], grid=grid, num_envs=8, n_steps=16, checkpoint=path)
    assert study.runs == widestep.load(FIXTURES / name).runs


def test_a_bad_path_is_refused_before_any_run(tmp_path):
    for path in (tmp_path / "absent" / "study.npz", tmp_path, ""):
        with pytest.raises(OSError, match="cannot write"):
            widestep.sweep("CartPole-v1", 10**12, checkpoint=path)
    with pytest.raises(TypeError, match="checkpoint must be a path"):
        widestep.sweep("CartPole-v1", 10**12, checkpoint=True)


def test_a_checkpoint_that_can_no_longer_be_written_loses_no_run(tmp_path, monkeypatch):
    (folder := tmp_path / "gone").mkdir()
    train_run = runs.train_run

    def remove_and_train(*arguments, **_):
        shutil.rmtree(folder, ignore_errors=True)
        return train_run(*arguments)

    monkeypatch.setattr(runs, "train_run", remove_and_train)
    with (
        pytest.warns(UserWarning, match="The sweep goes on") as warned,
        pytest.raises(OSError, match="the checkpoint lacks some") as caught,
    ):
        widestep.sweep(**SWEEP, checkpoint=folder / "study.npz", num_threads=1)
    assert (len(warned), len(caught.value.study.runs)) == (1, 6)
