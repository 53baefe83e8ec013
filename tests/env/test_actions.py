"""Tests the forms of actions that `step` accepts and refuses, and the arrays that it returns."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import assert_same_bits, play, random_actions

import widestep

N = 70
DTYPES = [
    "?",
    "i1",
    "u1",
    "i2",
    "u2",
    "i4",
    "u4",
    "i8",
    "u8",
    "q",
    "f2",
    "f4",
    "f8",
    "g",
    ">i4",
    ">i8",
    ">f4",
    ">f8",
    "O",
]


def unaligned(array):
    """Return a copy of the array whose memory starts at an odd address."""
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype)
    moved[:] = array
    return moved


FORMS = {
    **{dtype: lambda actions, dtype=dtype: actions.astype(dtype) for dtype in DTYPES},
    "list": np.ndarray.tolist,
    "tuple": tuple,
    "column": lambda actions: actions[:, None],
    "nested list": lambda actions: actions[:, None].tolist(),
    "strided": lambda actions: np.repeat(actions, 3)[::3],
    "reversed": lambda actions: actions[::-1].copy()[::-1],
    "read-only": lambda actions: np.frombuffer(actions.tobytes(), actions.dtype),
    "unaligned": unaligned,
    "subclass": lambda actions: actions.view(np.recarray),
}


def started(task, num_envs=N, **keywords):
    envs = widestep.make_vec(task, num_envs, **keywords)
    envs.reset(seed=0)
    return envs


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_step(task, form, backend):
    actions = np.random.default_rng(0).integers(2, size=N)
    assert_same_bits(started(task, backend=backend).step(FORMS[form](actions))[:4], started(task).step(actions)[:4])


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_tensors(task):
    torch = pytest.importorskip("torch")
    actions = torch.arange(N) % 2
    for tensor in (actions, actions.bool(), actions.bfloat16(), actions.float().requires_grad_()[:, None]):
        assert_same_bits(started(task).step(tensor)[:4], started(task).step(actions.numpy())[:4])


@pytest.mark.parametrize("index", [0, 17, 1024, 2999])
@pytest.mark.parametrize(
    ("task", "value", "dtype", "words"),
    [
        ("MountainCar-v0", 100, "i8", "100, but MountainCar-v0 takes 0, 1 or 2"),
        ("CartPole-v1", -1, "i8", "-1, but CartPole-v1 takes 0 or 1"),
        ("CartPole-v1", 2**32, "i8", "4294967296,"),
        ("CartPole-v1", -(2**63), "i8", "-9223372036854775808,"),
        ("CartPole-v1", -(2**31), "i4", "-2147483648,"),
        ("CartPole-v1", 255, "u1", "255,"),
        ("CartPole-v1", 0.9, "f4", "0.9,"),
        ("CartPole-v1", 1 + 1e-12, "f8", "1.000000000001,"),
        ("CartPole-v1", np.nan, "f8", "nan,"),
        ("Pendulum-v1", np.nan, "f4", "nan, but Pendulum-v1 takes finite numbers"),
        ("Pendulum-v1", -np.inf, "f8", "-inf,"),
    ],
)
def test_a_bad_action_is_named_and_moves_nothing(task, value, dtype, words, index, backend):
    envs = started(task, 3000, backend=backend)
    actions, before = np.zeros(3000, dtype), envs.get_state()
    actions[[index, -1]] = value
    with pytest.raises(ValueError, match=rf"^actions\[{index}\] is {words}"):
        envs.step(actions)
    assert_same_bits([envs.get_state()], [before])
    assert set(envs.get_attr("_elapsed_steps")) == {0}


@pytest.mark.parametrize(
    "actions", [np.zeros(N - 1), np.zeros(N + 1), np.zeros((N, 2)), np.zeros((1, N)), np.zeros((N, 1, 1)), [], 0]
)
def test_wrong_shapes(actions):
    with pytest.raises(ValueError, match=rf"actions has shape .*, but there are {N} envs"):
        started("CartPole-v1").step(actions)


@pytest.mark.parametrize("actions", [None, "01", ["0", "1"], [1j, 0], [[0], [0, 1]], {0: 1}, [None, 0], [10**400, 0]])
def test_things_that_are_not_numbers(actions):
    with pytest.raises((TypeError, ValueError), match="actions"):
        started("CartPole-v1", 2).step(actions)


@given(arrays.arrays(st.sampled_from(["i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8"]), st.integers(1, 150)))
def test_the_first_bad_index_is_numpys(actions):
    envs, bad = started("Acrobot-v1", len(actions)), ~np.isin(actions, [0, 1, 2])
    if bad.any():
        with pytest.raises(ValueError, match=rf"actions\[{bad.argmax()}\]"):
            envs.step(actions)
    else:
        assert_same_bits(envs.step(actions)[:4], started("Acrobot-v1", len(actions)).step(actions.astype(int))[:4])


def test_continuous_actions_are_clipped():
    assert_same_bits(started("Pendulum-v1", 2).step([1e300, -7])[:4], started("Pendulum-v1", 2).step([2, -2])[:4])


def test_outputs_have_their_stated_types(task):
    for exact, real in ((False, np.float32), (True, np.float64)):
        envs = started(task, exact=exact)
        outputs = envs.step(random_actions(envs, 1)[0])[:4]
        assert [array.dtype for array in outputs] == [np.float32, real, bool, bool]
        assert [array.shape for array in outputs] == [envs.observation_space.shape, (N,), (N,), (N,)]
        assert all(array.flags.c_contiguous and array.flags.writeable for array in outputs)


@pytest.mark.parametrize("keep", [lambda array: array, lambda array: array[1:], memoryview])
def test_kept_outputs_never_change(keep):
    envs = started("CartPole-v1", autoreset_mode="SameStep", episode_stats=True, max_episode_steps=1)
    kept, copies = [], []
    for actions in random_actions(envs, 12):
        *outputs, info = envs.step(actions)
        outputs += [info["final_obs"], info["_final_obs"], info["_episode"], *info["episode"].values()]
        kept += map(keep, outputs)
        copies += [np.array(keep(array)) for array in outputs]
    del envs, outputs, info
    assert_same_bits(map(np.asarray, kept), copies)


def test_outputs_may_be_edited_and_reshaped():
    envs, reference = started("CartPole-v1"), started("CartPole-v1")
    for index, actions in enumerate(random_actions(envs, 60)):
        outputs = envs.step(actions)[:4]
        assert_same_bits(outputs, reference.step(actions)[:4])
        for array in outputs:
            assert array.flags.writeable
            array[...] = 1
            if index % 3 == 0:
                array.resize((2, array.size // 2), refcheck=False)
            array.flags.writeable = index % 3 != 1


def test_copy_false_reuses_buffers():
    envs = started("CartPole-v1", copy=False)
    actions = random_actions(envs, 40)
    assert_same_bits(play(envs, actions), play(started("CartPole-v1"), actions))
    assert all(map(np.shares_memory, envs.step(actions[0])[:4], envs.step(actions[1])[:4]))
