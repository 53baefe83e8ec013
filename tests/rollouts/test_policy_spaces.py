"""Tests MLP and random policies in every kind of space, with masks and epsilon, in direct calls and in rollouts."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, flatdim, flatten
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import forward, log_softmax, random_layers
from support import assert_same_bits
from user_tasks import forget_tasks_afterwards

import widestep
from widestep import Collector, MLPPolicy

pytest.importorskip("numba")
own_tasks = pytest.fixture(forget_tasks_afterwards, scope="module")


def constant(outputs, **keywords):
    return MLPPolicy([(np.zeros((len(outputs), 1)), outputs)], seed=0, **keywords)


def component_probs(logits, masks, choices, deterministic):
    """Yield each component's (..., choices) probabilities under the network and under the random policy."""
    for part, allowed in zip(*(np.split(array, np.cumsum(choices)[:-1], -1) for array in (logits, masks)), strict=True):
        masked = np.where(allowed, part, -np.inf)
        own = np.eye(part.shape[-1])[masked.argmax(-1)] if deterministic else np.exp(log_softmax(masked))
        yield own, allowed / allowed.sum(-1, keepdims=True)


def action_probs(indices, logits, masks, choices, epsilon=0.0, deterministic=False):
    """Return the probabilities of (N, components) actions. Epsilon mixes whole actions, not single components."""
    rows, own, uniform = np.arange(len(indices)), 1 - epsilon, epsilon
    for k, (by_network, by_random) in enumerate(component_probs(logits, masks, choices, deterministic)):
        own, uniform = own * by_network[rows, indices[:, k]], uniform * by_random[rows, indices[:, k]]
    return own + uniform


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("epsilon", [0, 0.4, 1])
def test_choices_come_as_often_as_they_should(backend, monkeypatch, epsilon, deterministic):
    monkeypatch.setenv("WIDESTEP_BACKEND", backend)
    space, count = MultiDiscrete([4, 3], np.int8, start=[-1, 5]), 60_000
    logits, mask = np.array([1e30, 0.5, -1, 0, 1, 0, 0.3]), np.array([0, 1, 1, 1, 0, 1, 1], bool)
    policy = constant(logits, action_space=space, epsilon=epsilon, deterministic=deterministic)
    actions = policy(np.zeros((count, 1)), np.tile(mask, (count, 1)))
    every = np.argwhere(np.ones(space.nvec))
    expected = count * action_probs(
        every, *(np.tile(row, (12, 1)) for row in (logits, mask)), [4, 3], epsilon, deterministic
    )
    found, possible = np.bincount((actions - space.start) @ [3, 1], minlength=12), expected > 0
    assert actions.dtype == np.int8
    assert not found[~possible].any()
    # The limit is chi-squared(5) at p = 1e-4.
    assert ((found - expected)[possible] ** 2 / expected[possible]).sum() < 25.7


@settings(max_examples=60)
@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=4), st.sampled_from([None, 3, 20]), st.integers(1, 150), st.data()
)
def test_no_masked_action_is_taken(choices, members, count, data):
    rng = np.random.default_rng(count)
    layers = [
        (weight * 10 ** data.draw(st.integers(0, 30)), bias)
        for weight, bias in random_layers((2, sum(choices)), members)
    ]
    masks, starts = rng.random((count, sum(choices))) < 0.3, np.cumsum(choices) - choices
    np.put_along_axis(masks, starts + rng.integers(choices, size=(count, len(choices))), True, 1)
    keywords = {"epsilon": data.draw(st.sampled_from([0, 0.5])), "deterministic": data.draw(st.booleans())}
    policy = MLPPolicy(layers, seed=0, action_space=MultiDiscrete(choices), **keywords)
    assert np.take_along_axis(masks, starts + policy(rng.normal(size=(count, 2)), masks), 1).all()


def test_epsilon_and_a_full_mask_move_no_other_draw():
    inputs = np.zeros((2000, 1))
    assert_same_bits([constant([0, 1, 2])(inputs, np.ones((2000, 3), int))], [constant([0, 1, 2])(inputs)])
    own, mixed = (constant([0], log_std=0, squash=True, epsilon=epsilon)(inputs) for epsilon in (0, 0.25))
    assert np.mean(own != mixed) == pytest.approx(0.25, abs=0.04)


def test_binary_and_whole_actions_come_as_often_as_they_should():
    inputs, logits = np.zeros((40_000, 1)), np.array([-2, 0, 0.1, 40])
    binary = constant(logits, action_space=MultiBinary([2, 2]))(inputs)
    np.testing.assert_allclose(binary.mean(0).ravel(), 1 / (1 + np.exp(-logits)), atol=0.01)
    assert constant(logits, action_space=MultiBinary(4), deterministic=True)([[0]]).tolist() == [[0, 0, 1, 1]]
    whole = constant([0], action_space=Box(2, 5, (), np.uint8), deterministic=True, epsilon=1)(inputs)
    np.testing.assert_allclose(np.bincount(whole) / len(whole), [0, 0, 0.25, 0.25, 0.25, 0.25], atol=0.01)


@pytest.mark.parametrize(
    "space",
    [
        Discrete(3, start=10**12),
        Discrete(3, start=-2, dtype=np.int8),
        MultiDiscrete([1, 2], start=[2**24 + 1, -(2**31) - 1]),
        Box(-0.1, 0.1, (3,), np.float64),
        Box(-0.1, 0.1, (1, 3), np.float16),
        Box(np.array([0, -9, 2**40 + 1]), np.array([2**60, 3, 2**40 + 2]), dtype=np.int64),
        Box(-np.inf, 3, (3,), np.int8),
        Box(0, 1, (3,), np.bool_),
        widestep.spaces.Box(np.float32([0, 1, 2]), np.float32([0, 3, np.inf])),
    ],
    ids=str,
)
def test_direct_calls_give_members_of_the_space_before_and_after_saving(space, tmp_path):
    policy = constant([0, 0, 0], action_space=space, log_std=12 if isinstance(space, Box) else None)
    policy.save(tmp_path / "policy.npz")
    actions = policy(np.zeros((100, 1)))
    assert actions.dtype == space.dtype
    assert all(action in space for action in actions)
    assert len(np.unique(actions, axis=0)) > 1
    assert_same_bits([widestep.load(tmp_path / "policy.npz")(np.zeros((100, 1)))], [actions])


@pytest.mark.parametrize(
    ("keywords", "mask", "words"),
    [
        ({}, [[1, 0, 0], [0, 0, 0]], r"action_mask\[1\] allows env 1 no action"),
        ({"action_space": MultiDiscrete([2, 1])}, [[1, 0, 1], [1, 1, 0]], r"action_mask\[1\].* in component 1"),
        ({}, [1, 1, 1], r"need \(2, 3\)"),
        ({}, [[1, 1, 1], [1, -np.inf, 1]], r"action_mask\[1, 1\] is -inf"),
        ({"log_std": 0}, np.ones((2, 3)), "no choices"),
        ({"log_std": 0, "epsilon": 0.1}, None, "bounds to draw within"),
    ],
)
def test_a_bad_call_is_refused_and_uses_no_draws(keywords, mask, words):
    policy = constant([0, 0, 0], **keywords)
    with pytest.raises(ValueError, match=words):
        policy(np.zeros((2, 1)), mask)
    assert policy.__reduce__()[1][2]["calls"] == 0


def test_a_policy_for_another_action_space_is_refused():
    with pytest.raises(ValueError, match=r"action_space is Discrete\(2, start=1\)"):
        Collector(
            widestep.make_vec("CartPole-v1", 2), MLPPolicy(random_layers((4, 2)), action_space=Discrete(2, start=1))
        )


def through_python(envs):
    return gymnasium.vector.VectorWrapper(envs)


PATHS = pytest.mark.parametrize("path", [lambda envs: envs, through_python], ids=["kernel", "python"])


@PATHS
def test_envs_get_no_action_from_outside_the_policys_own_space(path):
    def returns(bias, **keywords):
        policy = MLPPolicy([(np.zeros((1, 3)), [bias])], deterministic=True, **keywords)
        return widestep.evaluate(path(widestep.make_vec("Pendulum-v1", 3, max_episode_steps=5)), policy, seed=0)

    assert_same_bits([returns(9, action_space=Box(-0.5, 0.5, (1,)))], [returns(0.5)])
    assert_same_bits([returns(9, action_space=Box(-5, 5, (1,)), squash=True)], [returns(2)])


NUMBERS = [np.bool_, np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.uint64, np.int64, np.float64]
EVERYTHING = Dict(
    {f"box{k}": Box(-(np.dtype(kind).kind in "if"), 1, (5,), kind) for k, kind in enumerate(NUMBERS)}
    | {"image": Box(0, 9, (2, 3)), "flags": MultiBinary(3), "one": Discrete(4, start=-2)}
    | {"many": MultiDiscrete([2, 3], np.uint8, start=[7, 0])}
)
ORDERS = MultiDiscrete([3, 5], np.int32, start=[-1, 1000])


def shuffle(s, p, rng):
    s.dice[:] = rng.integers(0, 3, 8)


def roll(s, action, p, rng):
    s.taken[:] = action.ravel()
    s.dice[:] = rng.integers(0, 3, 8)
    s.over = rng.random() < 0.2
    return 1.0, s.over


def show_everything(s, p, out):
    for k in range(5):
        out["box0"][k] = out["box1"][k] = out["box3"][k] = out["box5"][k] = out["box7"][k] = s.dice[k] > 0
        out["box2"][k] = out["box4"][k] = out["box6"][k] = out["box8"][k] = out["box9"][k] = s.dice[k + 1] - 1
        out["image"][k // 3, k % 3] = s.dice[k + 2] / 3
    out["flags"][s.dice[0]], out["one"][0] = 1, s.dice[1] - 2
    out["many"][0], out["many"][1] = 7 + s.dice[2] % 2, s.dice[3]


def show_one(s, p, out):
    out[0] = s.dice[0]


def allow_some(s, p, out):
    """Allow some choices while the episode runs, and none once it is over."""
    if not s.over:
        out[:] = s.dice > 1
        out[s.dice[7]] = out[3 + s.dice[0]] = True


@functools.cache
def dice_task(name):
    """Register a task whose info reports the action that it was given, and return its id."""
    observation_space, observe, action_space, action_mask = {
        "Orders": (EVERYTHING, show_everything, ORDERS, allow_some),
        "Switches": (Discrete(3), show_one, MultiBinary(2), None),
        "Far": (Discrete(3), show_one, Box(2**40 + 1, 2**40 + 3, (2,), np.int64), None),
        "Counts": (Discrete(3), show_one, Box(-1, 2, (2, 1), np.int16), None),
    }[name]
    task = widestep.Task(
        f"{name}-v0",
        state={"dice": (int, 8), "taken": (float, 2), "over": bool},
        reset=shuffle,
        step=roll,
        observe=observe,
        action_mask=action_mask,
        observation_space=observation_space,
        action_space=action_space,
        info=("taken",),
        max_episode_steps=9,
    )
    widestep.register(task)
    return task.id


def flat_rows(space, observations):
    """Return the observations with shape (T, N, flatdim), as Gymnasium flattens them."""
    if isinstance(space, Dict):
        return np.concatenate([flat_rows(child, observations[key]) for key, child in space.items()], -1)
    return np.array([[flatten(space, one) for one in row] for row in observations], np.float64)


@PATHS
@pytest.mark.usefixtures("own_tasks")
@pytest.mark.parametrize(
    ("members", "epsilon", "deterministic"), [(None, 0, False), (3, 0.3, False), (17, 0.3, True), (None, 1e-9, True)]
)
def test_log_probs_are_of_the_masked_distribution(path, backend, members, epsilon, deterministic):
    envs = path(widestep.make_vec(dice_task("Orders"), 53, backend=backend))
    layers = random_layers((flatdim(EVERYTHING), 9, 8), members)
    policy = MLPPolicy(layers, epsilon=epsilon, deterministic=deterministic)
    rollout = Collector(envs, policy, seed=0).collect(5)
    valid, logits = rollout.valid, forward(layers, flat_rows(EVERYTHING, rollout.observations))
    indices, masks = rollout.actions[valid] - ORDERS.start, rollout.action_masks
    expected = action_probs(indices, logits[valid], masks[valid], ORDERS.nvec, epsilon, deterministic)
    np.testing.assert_allclose(rollout.log_probs[valid], np.log(expected), atol=1e-4)
    np.testing.assert_array_equal(rollout.info["taken"][valid], rollout.actions[valid])
    assert not masks[~valid].any(1).all()
    assert np.isfinite(rollout.log_probs).all()
    assert all(action in ORDERS for action in rollout.actions[~valid])
    assert (widestep.evaluate(envs, policy, seed=0) >= 1).all()


@PATHS
@pytest.mark.usefixtures("own_tasks")
def test_random_actions_are_uniform_over_what_is_allowed(path, backend):
    rollout = Collector(path(widestep.make_vec(dice_task("Orders"), 500, backend=backend)), seed=0).collect(40)
    indices, masks = rollout.actions[rollout.valid] - ORDERS.start, rollout.action_masks[rollout.valid]
    assert rollout.actions.dtype == ORDERS.dtype
    for chosen, allowed in zip(indices.T, np.split(masks, [3], 1), strict=True):
        assert allowed[np.arange(len(chosen)), chosen].all()
        expected = (allowed / allowed.sum(1, keepdims=True)).mean(0)
        np.testing.assert_allclose(np.bincount(chosen) / len(chosen), expected, atol=0.015)


@PATHS
@pytest.mark.usefixtures("own_tasks")
def test_binary_actions(path):
    envs, layers = path(widestep.make_vec(dice_task("Switches"), 300, autoreset_mode="SameStep")), random_layers((3, 2))
    rollout, at_random = (Collector(envs, policy, seed=0).collect(9) for policy in (MLPPolicy(layers), None))
    signed = forward(layers, np.eye(3)[rollout.observations]) * (2 * rollout.actions - 1)
    np.testing.assert_allclose(rollout.log_probs, -np.logaddexp(0, -signed).sum(-1), atol=1e-4)
    assert rollout.actions.dtype == at_random.actions.dtype == np.int8
    assert at_random.actions.mean() == pytest.approx(0.5, abs=0.03)
    np.testing.assert_array_equal(rollout.info["taken"], rollout.actions)


@PATHS
@pytest.mark.usefixtures("own_tasks")
def test_a_box_of_whole_numbers_gets_the_draws_rounded(path):
    envs, layers = path(widestep.make_vec(dice_task("Counts"), 300, autoreset_mode="SameStep")), random_layers((3, 2))
    rollout, at_random = (Collector(envs, one, seed=0).collect(9) for one in (MLPPolicy(layers, log_std=0), None))
    draws = rollout.actions[..., 0]
    noise = draws - forward(layers, np.eye(3)[rollout.observations])
    np.testing.assert_allclose(rollout.log_probs, -(noise**2).sum(-1) / 2 - np.log(2 * np.pi), atol=1e-4)
    np.testing.assert_array_equal(rollout.info["taken"], np.rint(draws).clip(-1, 2))
    assert at_random.actions.dtype == np.int16
    np.testing.assert_allclose(
        np.bincount(at_random.actions.ravel() + 1) / at_random.actions.size, [0.25] * 4, atol=0.03
    )


@pytest.mark.usefixtures("own_tasks")
def test_random_whole_numbers_that_no_float32_holds():
    rollout = Collector(widestep.make_vec(dice_task("Far"), 50), seed=0).collect(1)
    assert set(rollout.actions.ravel() - 2**40) == {1, 2, 3}
    np.testing.assert_array_equal(rollout.info["taken"], rollout.actions)


def test_gymnasiums_taxi():
    name = next(id for id in gymnasium.registry if id.startswith("Taxi-"))
    envs, layers = gymnasium.make_vec(name, 4, vectorization_mode="sync"), random_layers((500, 6))
    rollout = Collector(envs, MLPPolicy(layers, action_space=envs.single_action_space), seed=0).collect(50)
    logits, masks = forward(layers, np.eye(500)[rollout.observations.ravel()]), rollout.action_masks.reshape(-1, 6)
    expected = action_probs(rollout.actions.reshape(-1, 1), logits, masks, [6])
    np.testing.assert_allclose(rollout.log_probs.ravel(), np.log(expected), atol=1e-4)
    assert not masks.all()
