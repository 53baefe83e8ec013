import contextlib
import io
import json
import os
import pickle
import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import user_tasks
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import random_layers
from support import FIXTURES, run_python

import widestep


def make_policy():
    return widestep.MLPPolicy(random_layers((3, 4, 2), members=2), "relu", log_std=[0, -1], seed=2**70)


def make_rollout():
    def policy(observations):
        return [0, 1], {"log_probs": [-1.0, -2.0], "a.b/c": {7: (observations, observations[:, 0])}}

    return widestep.Collector(widestep.make_vec("CartPole-v1", 2, max_episode_steps=2), policy, seed=0).collect(3)


def make_snapshot():
    envs = widestep.make_vec("CartPole-v1", 2, exact=True, episode_stats=True, length=widestep.Uniform(0.3, 0.7))
    envs.reset(seed=0)
    return envs.snapshot()


@pytest.fixture(scope="module", params=[make_policy, make_rollout, make_snapshot])
def saved(request, tmp_path_factory):
    """Return an object, the bytes of its file, and a path to write changed bytes to."""
    thing, path = request.param(), tmp_path_factory.mktemp("files") / "thing.npz"
    thing.save(path)
    return thing, path.read_bytes(), path


def assert_whole(found, expected):
    assert type(found) is type(expected)
    (header, arrays), (expected_header, expected_arrays) = found._parts(), expected._parts()
    assert json.dumps(header) == json.dumps(expected_header)
    assert arrays.keys() == expected_arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, expected_arrays[name], strict=True)


def load_bytes(path, data):
    path.write_bytes(data)
    return widestep.load(path)


def assert_whole_or_refused(saved, data):
    thing, _, path = saved
    try:
        found = load_bytes(path, data)
    except ValueError as error:
        found = str(error)
    if isinstance(found, str):
        assert found.startswith(f"cannot load {path}: ")
    else:
        assert_whole(found, thing)


def rewritten(data, save=np.savez, **changes):
    arrays, buffer = {**np.load(io.BytesIO(data), allow_pickle=False), **changes}, io.BytesIO()
    save(buffer, **{name: array for name, array in arrays.items() if array is not None})
    return buffer.getvalue()


def test_files_and_pickles_come_back_whole(saved):
    thing, data, path = saved
    assert_whole(load_bytes(path, data), thing)
    assert_whole(load_bytes(path, rewritten(data)), thing)  # This shows that NumPy reads it without pickle.
    assert_whole(pickle.loads(pickle.dumps(thing)), thing)


def test_a_loaded_policy_goes_on_with_the_same_draws(tmp_path):
    policy, observations = make_policy(), np.arange(15).reshape(5, 3)
    policy(observations)
    policy.save(str(tmp_path / "policy"))
    copies = [widestep.load(tmp_path / "policy"), pickle.loads(pickle.dumps(policy))]
    np.testing.assert_array_equal([copy(observations) for copy in copies], [policy(observations)] * 2)


@pytest.mark.parametrize("change", [lambda r: r, lambda r: replace(r, log_probs=None), lambda r: r.stack([r, r])])
def test_a_loaded_rollout_has_every_field(tmp_path, change):
    rollout = change(make_rollout())
    rollout.save(tmp_path / "rollout.npz")
    np.testing.assert_equal(vars(widestep.load(tmp_path / "rollout.npz")), vars(rollout))


def test_the_format_1_policy_loads_whole():
    layers = [([[1, -1], [0.5, 2]], [0, 1]), ([[2, -3]], [0.25])]
    expected, found = widestep.MLPPolicy(layers, "relu", log_std=-20, seed=7), widestep.load(FIXTURES / "policy-1.npz")
    expected([[0, 0]])
    assert_whole(found, expected)
    np.testing.assert_allclose(found([[2, 1], [0, -1]]), [[-9.75], [2.25]], atol=1e-6)


def test_the_format_1_rollout_loads_whole():
    grid = np.arange(6).reshape(3, 2)
    expected = {
        "observations": {"place": np.float32(grid[..., None]), "pair": (grid, -grid)},
        "actions": grid % 2,
        "log_probs": np.float32(-grid / 4),
        "rewards": np.float32(grid / 2),
        "terminated": grid == 2,
        "truncated": grid == 5,
        "next_observations": {"place": np.float32(grid[..., None] + 2), "pair": (grid + 2, -grid - 2)},
        "valid": grid != 4,
        "episode_steps": np.int32([[0, 0], [1, 1], [0, 2]]),
        "extras": {"value": grid / 8},
        "policy_version": 3,
    }
    found = widestep.load(FIXTURES / "rollout-1.npz")
    np.testing.assert_equal(vars(found), expected)
    assert_whole(found, widestep.Rollout(**expected))


@settings(max_examples=250, deadline=None, derandomize=True)
@given(st.data())
def test_a_mutated_file_is_whole_or_refused(saved, data):
    content = bytearray(saved[1])
    places = st.integers(0, len(content) - 1) | st.integers(content.index(b"PK\1\2"), len(content) - 1)
    for place, removed, added in data.draw(
        st.lists(st.tuples(places, st.integers(0, 2), st.binary(max_size=2)), max_size=2)
    ):
        content[place : place + removed] = added
    content[data.draw(places) % len(content)] ^= data.draw(st.integers(1, 255))
    assert_whole_or_refused(saved, content)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data())
def test_a_cut_off_file_is_refused(saved, data):
    _, content, path = saved
    with pytest.raises(ValueError, match="cut off"):
        load_bytes(path, content[: data.draw(st.integers(0, len(content) - 1))])


def test_one_byte_cannot_hide_the_last_array(saved):
    content = bytearray(saved[1])
    last_entry = content.rindex(b"PK\1\2")
    content[content.rindex(b"PK\1\2", 0, last_entry) + 32] = 255  # the length of the previous entry's comment
    with pytest.raises(ValueError, match="missing"):
        load_bytes(saved[2], content)


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["", "rewards", "valid", "observations"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["dict", "tuple"]), inner),
    max_leaves=4,
)
ARRAYS = st.sampled_from([None, np.zeros(0), np.zeros((3, 2)), np.full((3, 2), "a"), np.array(np.nan), np.array(-1)])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data())
def test_wrong_content_with_right_checksums_is_refused_or_usable(saved, data):
    thing, content, path = saved
    header, arrays = thing._parts()
    if data.draw(st.booleans()):
        changes = {"header": json.dumps(header | {data.draw(st.sampled_from(sorted(header))): data.draw(JSON)})}
    else:
        changes = {data.draw(st.sampled_from([*arrays, "kind", "format_version", "header"])): data.draw(ARRAYS)}
    try:
        found = load_bytes(path, rewritten(content, **changes))
    except ValueError:
        return
    assert_whole(pickle.loads(pickle.dumps(found)), found)
    if isinstance(found, widestep.Rollout):
        assert found.advantages(np.zeros((3, 2)), np.zeros((3, 2))).shape == (3, 2)
    if isinstance(found, widestep.MLPPolicy):
        assert len(found(np.zeros((5, 3)))) == 5


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format_version": 99}, "format version 99, newer than"),
        ({"format_version": 0}, "no valid format version"),
        ({"kind": "model"}, "its kind is 'model'"),
        ({"kind": None}, "not a widestep file"),
        ({"header": "[" * 100_000}, "cannot load"),
        ({"pickled": np.array([{}])}, "damaged or not a widestep file"),
        ({"header": np.uint32([0x22, 0x8000006D, 0x22]).view("U3").reshape(())}, "not Unicode"),
        ({"save": np.savez_compressed}, "compressed"),
    ],
)
def test_foreign_files_are_refused(saved, changes, words):
    with pytest.raises(ValueError, match=words):
        load_bytes(saved[2], rewritten(saved[1], **changes))


@pytest.mark.parametrize("directory_agrees", [False, True])
def test_a_small_file_that_claims_a_huge_array_is_refused_before_allocating(saved, directory_agrees):
    member, buffer = io.BytesIO(), io.BytesIO(saved[1])
    np.lib.format.write_array_header_1_0(member, {"descr": "|u1", "fortran_order": False, "shape": (2**30,)})
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.writestr("huge.npy", member.getvalue())
        archive.getinfo("huge.npy").file_size += 2**30 * directory_agrees
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="claims"):
            load_bytes(saved[2], buffer.getvalue())
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**22


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file(saved, tmp_path, monkeypatch, error):
    def fail(_):
        raise error

    path = tmp_path / "old.npz"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(error):
        saved[0].save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


def test_ctrl_c_as_an_array_is_opened_prints_no_traceback(saved, tmp_path, monkeypatch):
    open_member, streams = zipfile.ZipFile.open, []

    def open_then_interrupt(*arguments, **keywords):
        streams.append(open_member(*arguments, **keywords))
        raise KeyboardInterrupt

    monkeypatch.setattr(zipfile.ZipFile, "open", open_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        saved[0].save(tmp_path / "new.npz")
    streams[0]._zipfile.__del__()  # Python would print what this raises.
    with contextlib.suppress(ValueError):  # Its file is closed already.
        streams[0].close()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and modes")
def test_save_replaces_the_file_behind_a_link_and_keeps_its_mode(tmp_path):
    path, link = tmp_path / "old.npz", tmp_path / "latest.npz"
    path.write_bytes(b"old")
    path.chmod(0o600)
    link.symlink_to(path)
    with path.open("rb") as reader:
        make_policy().save(link)
        assert reader.read() == b"old"
    assert_whole(widestep.load(path), make_policy())
    assert path.stat().st_mode & 0o777 == 0o600


def test_bad_paths(tmp_path):
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, *tmp_path.iterdir()):
        with pytest.raises(FileExistsError, match="not a regular file"):
            make_policy().save(path)
        with pytest.raises(ValueError, match="not a regular file"):
            widestep.load(path)
    for use in (make_policy().save, widestep.load):
        with pytest.raises(FileNotFoundError):
            use(tmp_path / "nowhere" / "policy.npz")


@pytest.mark.parametrize("extras", [{"notes": np.full((3, 2), None)}, {(1, 2): np.zeros((3, 2))}])
def test_what_could_not_be_loaded_is_not_saved(tmp_path, extras):
    with pytest.raises(TypeError, match="saved"):
        replace(make_rollout(), extras=extras).save(tmp_path / "rollout.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "dtype",
    [
        np.dtype([("θ", "f4"), ("é", "u1", (2,))]),
        np.dtype([("flag", "?"), ("inner", [("ω", ">f8")])], align=True),
        np.dtype([(f"field_{index}", "u1") for index in range(1000)]),  # past NumPy's own limit on a header
        np.dtype([(f"field_{index}", "u1") for index in range(4000)]),  # past the first .npy format's
        np.dtype("datetime64[s]"),
    ],
    ids=["greek", "padded", "long", "longer", "dates"],
)
@pytest.mark.filterwarnings("error")
def test_any_record_that_is_saved_loads_again(tmp_path, dtype):
    extra = np.frombuffer(np.random.default_rng(0).integers(2, size=6 * dtype.itemsize, dtype=np.uint8), dtype)
    replace(make_rollout(), extras={"x": extra.reshape(3, 2)}).save(tmp_path / "rollout.npz")
    np.testing.assert_array_equal(widestep.load(tmp_path / "rollout.npz").extras["x"].ravel(), extra, strict=True)


@pytest.mark.parametrize(
    "dtype",
    [
        np.dtype([]),
        np.dtype([("a", "f4"), ("b", "f4")])[["b", "a"]],
        np.dtype([(f"field_{index}", "u1") for index in range(20_000)]),
        np.dtypes.StringDType(),
    ],
    ids=["empty", "reordered", "huge", "strings"],
)
def test_a_dtype_that_could_not_be_loaded_is_not_saved(tmp_path, dtype):
    with pytest.raises(TypeError, match=r"extras.*saved"):
        replace(make_rollout(), extras={"x": np.zeros((3, 2), dtype)}).save(tmp_path / "rollout.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["new/", "new/.", "old.npz/"])
def test_a_folders_name_is_not_taken_for_a_files(tmp_path, name):
    (tmp_path / "old.npz").write_bytes(b"old")
    with pytest.raises(IsADirectoryError, match="names a folder"):
        make_policy().save(f"{tmp_path}/{name}")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
def test_permissions_are_those_of_a_renaming():
    script = """
    import errno, os, tempfile, widestep
    policy = widestep.MLPPolicy([([[1.0]], [0.0])])
    with tempfile.TemporaryDirectory() as folder:
        policy.save(f"{folder}/warm")  # while every module can still be imported
        widestep.load(f"{folder}/warm")
    if os.geteuid() == 0:  # Permissions do not stop root.
        os.seteuid(65534)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        open("kept.npz", "w").close()
        os.chmod("kept.npz", 0o444)
        policy.save("kept.npz")
        print(type(widestep.load("kept.npz")).__name__, oct(os.stat("kept.npz").st_mode & 0o777))
        os.chmod(".", 0o555)
        try:
            policy.save("new.npz")
        except PermissionError as error:
            print(error, error.errno == errno.EACCES)
    """
    assert run_python(script).splitlines() == ["MLPPolicy 0o444", "cannot save new.npz: Permission denied True"]


def test_snapshots_and_rollouts_of_records_load_whole(tmp_path):
    pytest.importorskip("numba")
    for _ in user_tasks.forget_tasks_afterwards():
        state = user_tasks.shop().state | {"θ": (np.float32, (2, 3)), "open": bool}
        widestep.register(task := user_tasks.shop(state=state))
        envs, twin = (widestep.make_vec(task.id, 3) for _ in range(2))
        rollout = widestep.Collector(envs, seed=0).collect(4)
        for thing in (rollout, envs.snapshot()):
            thing.save(tmp_path / "thing.npz")
            assert_whole(loaded := widestep.load(tmp_path / "thing.npz"), thing)
        twin.restore(loaded)
        np.testing.assert_array_equal(twin.get_state(), envs.get_state(), strict=True)
        np.testing.assert_equal(twin.step(np.zeros((3, 2), int)), envs.step(np.zeros((3, 2), int)))


@pytest.mark.parametrize("change", [{"extras": {"rate": np.array(0.1)}}, {"valid": np.ones((3, 2), int)}])
def test_a_rollout_that_load_would_call_damaged_is_not_saved(tmp_path, change):
    with pytest.raises(ValueError, match=f"cannot be saved: {next(iter(change))}"):
        replace(make_rollout(), **change).save(tmp_path / "rollout.npz")
    assert not list(tmp_path.iterdir())


def test_a_rollout_with_a_key_that_could_not_be_saved_is_refused(tmp_path):
    with np.load(FIXTURES / "rollout-1.npz") as file:
        arrays = dict(file)
    assert '"place"' in arrays["header"].item()
    np.savez(tmp_path / "odd.npz", **arrays | {"header": arrays["header"].item().replace('"place"', "null")})
    with pytest.raises(ValueError, match="no string or int"):
        widestep.load(tmp_path / "odd.npz")
