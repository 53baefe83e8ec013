"""Tests snapshots, pickles and copies of envs that are taken in mid-episode."""

import copy
import json
import os
import pickle

import numpy as np
import pytest
from fixtures.write import digest_of_steps, patterned_actions, stored_envs
from gymnasium.error import ResetNeeded
from support import FIXTURES, assert_same_bits, play, random_actions, run_python

import widestep


def midway(task="CartPole-v1", num_envs=9, **keywords):
    """Return envs that are at different points of their episodes."""
    envs = widestep.make_vec(task, num_envs, **{"max_episode_steps": 13, **keywords})
    envs.reset(seed=[3, None, *range(num_envs - 2)])
    play(envs, random_actions(envs, 13))  # In next-step mode, an autoreset is now pending.
    envs.reset(options={"reset_mask": np.arange(num_envs) % 2 == 0})
    return envs


@pytest.mark.parametrize("exact", [False, True])
def test_every_kind_of_copy_goes_on_alike(task, mode, exact, tmp_path):
    keywords = {"exact": exact, "autoreset_mode": mode, "episode_stats": True}
    envs = midway(task, **keywords)
    snapshot, observations = envs.snapshot(), envs.set_state(envs.get_state(), np.zeros(9, bool))
    snapshot.save(tmp_path / "snapshot.npz")
    copies = [copy.copy(envs), copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))]
    for stored in (snapshot, widestep.load(tmp_path / "snapshot.npz"), pickle.loads(pickle.dumps(snapshot))):
        copies.append(widestep.make_vec(task, 9, max_episode_steps=13, backend="baseline", **keywords))
        assert_same_bits([copies[-1].restore(stored)], [observations])
    actions = random_actions(envs, 40, seed=1)
    expected = play(envs, actions)
    envs.restore(snapshot)
    for each in (envs, *copies):
        assert_same_bits(play(each, actions), expected)


def test_statistics_go_on_too():
    envs = widestep.make_vec("Pendulum-v1", 2, episode_stats=True, max_episode_steps=5)
    envs.reset(seed=0)
    play(envs, random_actions(envs, 4))
    copied, original = copy.deepcopy(envs).step([0, 0])[4]["episode"], envs.step([0, 0])[4]["episode"]
    assert_same_bits([copied["r"], copied["l"]], [original["r"], original["l"]])
    assert (copied["t"] > 0).all()


def test_a_copy_keeps_its_settings_and_its_spaces_generator():
    envs = midway("Pendulum-v1", backend="baseline", render_mode="ansi", max_torque=0.5, copy=False)
    envs.action_space.seed(1)
    envs.set_attr("label", list("abcdefghi"))
    twin = copy.deepcopy(envs)
    assert (twin.backend, twin.render_mode, twin.spec, twin.metadata) == ("baseline", "ansi", envs.spec, envs.metadata)
    assert twin.get_attr("label") == tuple("abcdefghi")
    assert twin.single_action_space.high == 0.5
    assert_same_bits([twin.action_space.sample()], [envs.action_space.sample()])


def test_a_copy_made_before_reset_needs_one():
    twin = copy.deepcopy(widestep.make_vec("CartPole-v1", 2, exact=True))
    with pytest.raises(ResetNeeded):
        twin.step([0, 0])
    assert len(np.unique(twin.reset()[0])) == 8


def test_another_process_and_backend(tmp_path):
    envs = midway("Acrobot-v1", torque_noise_max=0.5)
    (tmp_path / "envs.pickle").write_bytes(pickle.dumps(envs))
    code = """
        import pickle, sys
        envs = pickle.load(open(sys.argv[1], "rb"))
        from fixtures.write import digest_of_steps
        print(envs.backend, digest_of_steps(envs, 50))
    """
    output = run_python(
        code, tmp_path / "envs.pickle", cwd=FIXTURES.parent, env=os.environ | {"WIDESTEP_BACKEND": "baseline"}
    )
    assert output == f"baseline {digest_of_steps(envs, 50)}"


def altered(snapshot, path, **changes):
    """Save the snapshot with some of its arrays replaced, and return the path."""
    snapshot.save(path)
    with np.load(path) as stored:
        np.savez(path, **{**stored, **changes})
    return path


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"task": "Acrobot-v1"}, "task is 'Acrobot-v1'"),
        ({"num_envs": 8}, "num_envs is 8"),
        ({"exact": True}, "exact is True"),
        ({"autoreset_mode": "SameStep"}, "autoreset_mode is 'SameStep'"),
        ({"max_episode_steps": 14}, "max_episode_steps is 14"),
        ({"episode_stats": False}, "without episode_stats"),
    ],
)
def test_a_snapshot_of_other_envs_changes_nothing(other, words):
    envs = midway(episode_stats=True)
    twin = copy.deepcopy(envs)
    with pytest.raises(ValueError, match=words):
        envs.restore(midway(**{"episode_stats": True, **other}).snapshot())
    assert digest_of_steps(envs, 30) == digest_of_steps(twin, 30)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format_version": 2}, "format version 2, newer"),
        ({"kind": "model"}, "kind is 'model'"),
        ({"state": np.zeros((3, 9), np.float32)}, "damaged"),
        ({"status": np.full(9, 200, np.uint8)}, "damaged"),
        ({"param.length": np.full(9, -1.0)}, "length"),
        ({"header": "{}"}, "damaged"),
    ],
)
def test_a_damaged_snapshot_changes_nothing(changes, words, tmp_path):
    envs = midway(length=widestep.Uniform(0.4, 0.6))
    path = altered(envs.snapshot(), tmp_path / "snapshot.npz", **changes)
    envs.reset()
    twin = copy.deepcopy(envs)
    with pytest.raises(ValueError, match=words):
        envs.restore(widestep.load(path))
    assert digest_of_steps(envs, 30) == digest_of_steps(twin, 30)


def test_restore_takes_only_snapshots():
    with pytest.raises(TypeError, match="takes a snapshot"):
        midway().restore("snapshot.npz")


def test_a_newer_pickle_is_refused():
    state = midway().__getstate__() | {"format_version": 2}
    with pytest.raises(ValueError, match="format version 2, newer"):
        widestep.VectorEnv.__new__(widestep.VectorEnv).__setstate__(state)


@pytest.mark.parametrize("name", ["fast", "exact"])
def test_format_1_still_loads(name):
    restored = stored_envs(name == "exact")
    restored.restore(widestep.load(FIXTURES / f"snapshot-{name}-v1.npz"))
    for envs in (restored, pickle.loads((FIXTURES / f"envs-{name}-v1.pickle").read_bytes())):
        steps = play(envs, patterned_actions(envs, 45))[0][::11]
        expected = json.loads((FIXTURES / f"envs-{name}-v1.json").read_text())
        # Exact mode calls the C maths library, whose last bits differ between systems.
        np.testing.assert_allclose(steps, expected, rtol=1e-6 if name == "exact" else 0)


@pytest.mark.parametrize("exact", [False, True])
def test_a_float32_at_the_end_of_a_range_survives_a_copy(exact):
    envs = widestep.make_vec("CartPole-v1", 2, exact=exact, masscart=np.float32(1e-4), masspole=np.float32([1e-4, 1]))
    envs.reset(seed=0)
    assert_same_bits(copy.deepcopy(envs).params.values(), envs.params.values())


class Sized(widestep.VectorEnv):
    def __init__(self, size):
        super().__init__("CartPole-v1", size)
        self.note = [size]


def test_a_subclass_is_copied_with_its_attributes():
    envs = Sized(3)
    envs.reset(seed=0)
    twin = pickle.loads(pickle.dumps(envs))
    assert (type(twin), twin.note, list(envs.__getstate__()["attributes"])) == (Sized, [3], ["note"])
    assert_same_bits(twin.step([0, 1, 0])[:4], envs.step([0, 1, 0])[:4])


def test_restoring_again_and_again_brings_back_the_parameters_too():
    envs = widestep.make_vec("CartPole-v1", 5, length=widestep.Uniform(0.3, 0.7), max_episode_steps=3)
    envs.reset(seed=0)
    actions, saved = random_actions(envs, 9), []
    for change in ({}, {}, {"gravity": 3}, {"length": 1.0}):
        envs.set_params(**change)
        saved.append((envs.snapshot(), dict(envs.params), play(envs, actions)))
    for index in (0, 0, 1, 0, 2, 2, 3, 3, 1, 1):
        snapshot, params, steps = saved[index]
        envs.restore(snapshot)
        np.testing.assert_equal(dict(envs.params), params)
        assert_same_bits(play(envs, actions), steps)
        if index == 2:
            envs.set_params(gravity=5)
