"""Tests `simulate` against a plain loop of `step`."""

import pickle
import tracemalloc

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ALL_BUT_HUMANOIDS, BOX2D_TASKS

import widestep
from widestep import Status
from widestep._env.batch import batch_of

TASKS = ALL_BUT_HUMANOIDS
ENGINES = [{"backend": backend} for backend in widestep.available_backends()] + [{"exact": True}]
RECORD = ("observations", "rewards")
FIELDS = ("returns", "lengths", "status", "final_state", "valid", *RECORD)


def started(task, count, **keywords):
    envs = widestep.make_vec(task, count, **keywords)
    envs.reset(seed=1)
    return envs


def random_actions(envs, steps, seed=0):
    rng, space = np.random.default_rng(seed), envs.single_action_space
    if isinstance(space, gymnasium.spaces.Discrete):
        return rng.integers(space.n, size=(steps, envs.num_envs))
    return (rng.uniform(-1.5, 1.5, (steps, envs.num_envs, *space.shape)) * space.high).astype(np.float32)


def loop_of_steps(envs, actions, stride=1):
    """Return the fields that `simulate` must give, by stepping these envs, which must be in next-step mode."""
    count = envs.num_envs
    returns, lengths, status = np.zeros(count), np.zeros(count, np.int64), np.zeros(count, np.uint8)
    final_state, frames = envs.get_state(), []
    for action in actions:
        running = status == Status.RUNNING
        observations, rewards, terminated, truncated, _ = envs.step(action)
        returns[running] += rewards[running]
        lengths += running
        final_state[running] = envs.get_state()[running]
        status[running & truncated] = Status.TRUNCATED
        status[running & terminated] = Status.TERMINATED
        frames.append((running, np.where(running[:, None], observations, 0), np.where(running, rewards, 0)))
    recorded = [np.array(rows)[stride - 1 :: stride] for rows in zip(*frames, strict=True)]
    return dict(zip(FIELDS, [returns, lengths, status, final_state, *recorded], strict=True))


def assert_same_bits(result, expected, fields=FIELDS):
    for name in fields:
        np.testing.assert_array_equal(getattr(result, name), expected[name], err_msg=name, strict=True)
        assert getattr(result, name).tobytes() == expected[name].tobytes(), name


def check_against_loop(envs, actions, stride=1):
    """Assert that `simulate` equals a loop of `step`, with and without recording, and return the recorded result."""
    recorded, bare = envs.simulate(actions, stride=stride, record=RECORD), envs.simulate(actions)
    expected = loop_of_steps(envs, actions, stride)
    assert_same_bits(recorded, expected)
    assert_same_bits(bare, expected, FIELDS[:4])
    return recorded


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("count", "threads", "limit"), [(1, 1, 50), (67, 1, -1), (531, 2, 100)])
def test_equals_a_loop_of_step(task, engine, count, threads, limit):
    envs = started(task, count, num_threads=threads, max_episode_steps=limit, **engine)
    for action in random_actions(envs, 3, seed=9):
        envs.step(action)
    envs.set_state(envs.get_state())  # Cancel pending autoresets, which the reference loop does not handle.
    check_against_loop(envs, random_actions(envs, 150))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(TASKS),
    st.sampled_from(ENGINES),
    st.integers(1, 600),
    st.integers(1, 80),
    st.integers(1, 9),
    st.integers(1, 90),
)
def test_any_size_stride_and_limit(task, engine, count, steps, stride, limit):
    envs = started(task, count, max_episode_steps=limit, **engine)
    result = check_against_loop(envs, random_actions(envs, steps), stride)
    assert result.valid.shape == (steps // stride, count)


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize(
    ("task", "params"),
    [
        ("CartPole-v1", {"length": widestep.Uniform(0.3, 0.7), "masspole": np.linspace(0.05, 0.2, 300)}),
        ("Acrobot-v1", {"torque_noise_max": 0.5}),
    ],
)
def test_parameters_and_noise_are_each_envs_own(task, params, engine):
    envs, plain = started(task, 300, params=params, **engine), started(task, 300, **engine)
    actions = random_actions(envs, 70)
    assert (check_against_loop(envs, actions).final_state != plain.simulate(actions).final_state).any(axis=1).all()


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("shared", [False, True])
def test_a_given_state_starts_at_step_zero(task, engine, shared):
    envs, twin = (started(task, 300, max_episode_steps=20, **engine) for _ in range(2))
    for action in random_actions(envs, 20):
        envs.step(action)
    state = envs.get_state()[7] if shared else envs.get_state()
    if task in BOX2D_TASKS:  # A given state leaves these as the 20 steps have made them.
        for name in ("carried", "generators") if engine.get("exact") else ("carried",):
            batch_of(twin).arrays[name][:] = batch_of(envs).arrays[name]
    twin.set_state(state)
    actions = random_actions(envs, 30, seed=2)
    assert_same_bits(envs.simulate(actions, state=state, record=RECORD), loop_of_steps(twin, actions))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("exact", [False, True])
def test_envs_are_left_as_they_were_and_never_autoreset(mode, exact):
    noisy = {"torque_noise_max": widestep.Uniform(0.1, 0.5), "max_episode_steps": 9}
    envs = started("Acrobot-v1", 70, autoreset_mode=mode, exact=exact, **noisy)
    before = pickle.dumps(envs.snapshot())
    for state in (None, np.ones(4)):
        result = envs.simulate(random_actions(envs, 30), state=state, record=RECORD)
        assert result.lengths.max() == 9
    assert pickle.dumps(envs.snapshot()) == before


def test_an_env_that_has_ended_takes_no_step():
    envs = started("Pendulum-v1", 3, max_episode_steps=1)
    envs.step(np.zeros(3))
    result = envs.simulate(np.zeros((4, 3)), record="rewards")
    assert (result.status == Status.TRUNCATED).all()
    assert not any(array.any() for array in (result.lengths, result.returns, result.valid, result.rewards))


def test_no_steps_give_the_start():
    envs = started("CartPole-v1", 3)
    result = envs.simulate(np.zeros((0, 3), int), record=RECORD)
    assert result.observations.shape == (0, 3, 4)
    assert (result.status == Status.RUNNING).all()
    np.testing.assert_array_equal(result.final_state, envs.get_state())


def test_only_what_is_asked_for_is_recorded():
    envs = started("Pendulum-v1", 3)
    bare, rewards = envs.simulate(np.zeros((4, 3))), envs.simulate(np.zeros((4, 3)), record=["rewards"])
    assert bare.valid is bare.observations is bare.rewards is bare.objects is bare.images is None
    assert rewards.observations is None
    assert rewards.rewards.shape == rewards.valid.shape == (4, 3)


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize(
    ("task", "bad"),
    [
        ("MountainCar-v0", 3),
        ("MountainCar-v0", -1),
        ("Acrobot-v1", 0.5),
        ("Acrobot-v1", np.nan),
        ("Pendulum-v1", np.nan),
        ("Pendulum-v1", -np.inf),
    ],
)
def test_a_bad_action_stops_only_its_sequence(task, bad, engine):
    envs = started(task, 300, **engine)
    good = random_actions(envs, 80)
    actions, faults = good.astype(np.result_type(good, bad)), {0: 0, 17: 5, 299: 79}
    for env, step in faults.items():
        actions[step, env] = bad
    result, expected = envs.simulate(actions, record=RECORD), vars(envs.simulate(good, record=RECORD))
    for env, step in faults.items():
        before = envs.simulate(good[:step])
        for name in ("returns", "lengths", "final_state"):
            expected[name][env] = getattr(before, name)[env]
        for name in ("valid", *RECORD):
            expected[name][step:, env] = 0
        expected["status"][env] = Status.INVALID
    assert_same_bits(result, expected)


def test_actions_after_the_end_are_not_judged():
    envs = started("CartPole-v1", 100)
    actions = random_actions(envs, 60)
    expected = envs.simulate(actions, record=RECORD)
    assert not expected.valid.all()
    assert_same_bits(envs.simulate(np.where(expected.valid, actions, -1), record=RECORD), vars(expected))


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, np.asfortranarray, np.int8, np.int32, np.bool_, np.float64, lambda a: a[..., None]]
)
def test_actions_in_any_numeric_form(form):
    envs = started("CartPole-v1", 40)
    actions = random_actions(envs, 30)
    assert_same_bits(envs.simulate(form(actions), record=RECORD), loop_of_steps(envs, actions))


def test_out_is_refilled_without_allocating():
    envs = started("CartPole-v1", 30_000)
    actions, out = random_actions(envs, 40), envs.simulate(random_actions(envs, 40, seed=5), record=RECORD)
    arrays = dict(vars(out))
    tracemalloc.start()
    try:
        result = envs.simulate(actions, record=RECORD, out=out)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < out.status.nbytes  # Not even the smallest array was allocated again.
    assert result is out
    assert all(getattr(out, name) is array for name, array in arrays.items())
    assert_same_bits(out, loop_of_steps(envs, actions))


@pytest.mark.parametrize("rows", [slice(None), 0])
def test_the_start_may_lie_in_out(rows):
    envs = started("Pendulum-v1", 1000)
    actions = random_actions(envs, 10)
    out = envs.simulate(actions)
    expected = vars(envs.simulate(actions, state=out.final_state[rows].copy()))
    assert_same_bits(envs.simulate(actions, state=out.final_state[rows], out=out), expected, FIELDS[:4])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda array: array[1:], "shape"),
        (np.float64, "float64"),
        (np.asfortranarray, "contiguous"),
        (lambda array: np.broadcast_to(array, array.shape), "writable"),
        (np.ndarray.tolist, "NumPy array"),
        (lambda array: None, "lacks rewards"),
    ],
)
def test_an_unsuitable_out_is_refused_untouched(spoil, words):
    envs = started("Pendulum-v1", 5)
    out = envs.simulate(np.zeros((4, 5)), record=RECORD)
    out.rewards, out.returns[:] = spoil(out.rewards), 7
    with pytest.raises((TypeError, ValueError), match=words):
        envs.simulate(np.zeros((4, 5)), record=RECORD, out=out)
    assert (out.returns == 7).all()


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"actions": np.zeros(5)}, ValueError, r"shape \(5,\)"),
        ({"actions": np.zeros((4, 6))}, ValueError, "5 envs"),
        ({"actions": "left"}, TypeError, "actions"),
        ({"actions": np.broadcast_to(0, (2**45, 5))}, MemoryError, "1.25 PiB"),
        ({"record": ["images"], "size": (4096, 4096), "actions": np.zeros((10**5, 5))}, MemoryError, "22.89 TiB"),
        ({"stride": 0}, ValueError, "stride"),
        ({"stride": 1.5}, TypeError, "stride"),
        ({"record": ["reward"]}, ValueError, "did you mean 'rewards'"),
        ({"record": 3}, TypeError, "record"),
        ({"state": np.zeros(3)}, ValueError, "state has shape"),
        ({"state": [0, np.nan, 0, 0]}, ValueError, r"state\[1\] is nan"),
        ({"out": np.zeros(5)}, TypeError, "out must be"),
    ],
)
def test_refusals(keywords, error, words):
    with pytest.raises(error, match=words):
        started("CartPole-v1", 5).simulate(**{"actions": np.zeros((4, 5)), **keywords})


def test_calls_out_of_order():
    envs, actions = widestep.make_vec("Pendulum-v1", 2), np.zeros((3, 2))
    assert envs.simulate(actions, state=[1, 0]).lengths.tolist() == [3, 3]
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.simulate(actions)
    envs.close()
    with pytest.raises(gymnasium.error.ClosedEnvironmentError):
        envs.simulate(actions, state=[1, 0])
