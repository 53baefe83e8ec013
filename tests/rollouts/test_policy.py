"""Tests the outputs, sampling, argument checks, populations and copies of `MLPPolicy`."""

import copy
import math
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import forward, log_softmax, random_layers
from support import assert_same_bits

import widestep
from widestep import MLPPolicy

BACKENDS = widestep.available_backends()


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch):
    monkeypatch.setenv("WIDESTEP_BACKEND", request.param)


def observations(count, size):
    return np.random.default_rng(1).normal(0, 2, (count, size)).astype(np.float32)


def means(layers, activation="tanh"):
    return MLPPolicy(layers, activation, log_std=0, deterministic=True)


def constant(outputs, **keywords):
    return MLPPolicy([(np.zeros((len(outputs), 1)), outputs)], seed=0, **keywords)


@pytest.mark.parametrize("name", BACKENDS)
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 40), min_size=2, max_size=5), st.none() | st.integers(1, 70), st.integers(1, 300))
def test_any_shape(name, sizes, members, count):
    layers, inputs = random_layers(sizes, members), observations(count, sizes[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WIDESTEP_BACKEND", name)
        np.testing.assert_allclose(means(layers)(inputs), forward(layers, inputs), rtol=0, atol=1e-4)


@pytest.mark.usefixtures("backend")
def test_tanh_over_its_whole_range():
    inputs = np.float32([*np.linspace(-12, 12, 20_001), -3e38, 3e38])[:, None]
    np.testing.assert_allclose(means([([[1]], [0])] * 2)(inputs), np.tanh(np.float64(inputs)), rtol=0, atol=1e-6)


@pytest.mark.usefixtures("backend")
def test_a_deterministic_policy_takes_the_first_largest_logit():
    layers, inputs = random_layers((4, 8, 5)), observations(300, 4)
    np.testing.assert_array_equal(MLPPolicy(layers, deterministic=True)(inputs), forward(layers, inputs).argmax(1))
    assert constant([0, 3, 3], deterministic=True)([[0]]) == [1]


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("offset", [0, 1000])
def test_categorical_draws_follow_the_softmax_independently(offset):
    logits, count = np.array([-200, 0.5, -1, 2, -200, 0, -200]), 200_000
    policy, probs = constant(logits + offset), np.exp(log_softmax(logits))
    first, second = policy(np.zeros((count, 1))), policy(np.zeros((count, 1)))
    for one, other in [(first, second), (first[::2], first[1::2])]:  # Compare across calls and across envs.
        expected = len(one) * np.outer(probs, probs).ravel()
        found, possible = np.bincount(one * 7 + other, minlength=49), expected > 1
        assert not found[~possible].any()
        assert ((found - expected) ** 2 / expected)[possible].sum() < 44.3  # This is chi-squared(15) at p = 1e-4.


@pytest.mark.usefixtures("backend")
def test_gaussian_draws_are_normal_and_independent():
    mean, log_std, count = np.array([1, -2, 0, 5, 0.5]), np.array([0, -1, 1, 0.3, -3]), 50_000
    policy = constant(mean, log_std=log_std)
    noise = np.hstack([(policy(np.zeros((count, 1))) - mean) / np.exp(log_std) for _ in range(2)])
    cumulative = 0.5 + 0.5 * np.vectorize(math.erf)(np.sort(noise[:, :5], axis=0) / math.sqrt(2))
    assert np.abs(cumulative - np.linspace(0, 1, count)[:, None]).max() < 2.23 / count**0.5  # Kolmogorov, p = 1e-4
    for powers in (noise, noise**2):
        assert np.abs(np.corrcoef(powers.T) - np.eye(10)).max() < 4.5 / count**0.5


def test_the_seed_decides_the_draws_and_the_batch_size_does_not():
    layers, inputs = random_layers((4, 32, 3)), observations(20_000, 4)
    first, again, other, unseeded, unseeded_too = (MLPPolicy(layers, seed=s)(inputs) for s in (1, 1, 2, None, None))
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(first[:50], MLPPolicy(layers, seed=1)(inputs[:50]))
    assert (first != other).any()
    assert (unseeded != unseeded_too).any()


W, B = np.zeros((2, 3)), np.zeros(2)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"layers": []}, "empty"),
        ({"layers": 3}, "pairs"),
        ({"layers": [(W,)]}, "pairs"),
        ({"layers": [(B, B)]}, "layer 0's W has shape"),
        ({"layers": [(np.zeros((0, 3)), [])]}, "layer 0's W has shape"),
        ({"layers": [(W, np.zeros(3))]}, "layer 0's b has shape"),
        ({"layers": [(W, B), (W, B)]}, "cannot follow"),
        ({"layers": [(W[None], B[None]), (np.eye(2), B)]}, "cannot follow"),
        ({"layers": [(W + np.nan, B)]}, r"W\[0, 0\] is nan"),
        ({"layers": [(W, [0, np.inf])]}, r"b\[1\] is inf"),
        ({"layers": [(W + 1e300, B)]}, "finite float32"),
        ({"activation": "gleu"}, "gleu"),
        ({"log_std": [0, 0, 0]}, "log_std has shape"),
        ({"log_std": np.nan}, "log_std is nan"),
        ({"log_std": 100}, "at most 80"),
        ({"deterministic": "yes"}, "deterministic"),
        ({"seed": -1}, "seed"),
        ({"log_std": "output"}, "numbers or 'outputs'"),
        ({"layers": [(np.zeros((3, 3)), np.zeros(3))], "log_std": "outputs"}, "3 outputs"),
        ({"log_std": np.zeros((4, 2))}, "log_std has shape"),
        ({"epsilon": 1.5}, "from 0 to 1"),
        ({"epsilon": np.nan}, "epsilon is nan"),
        ({"squash": "yes"}, "squash"),
        ({"squash": True}, "continuous actions need"),
        ({"squash": True, "action_space": Discrete(2)}, "has squash=True"),
        ({"squash": True, "log_std": 0, "action_space": Box(0, np.inf, (2,))}, "bounds to scale to"),
        ({"epsilon": 0.1, "log_std": 0, "action_space": Box(0, np.inf, (2,))}, "bounds to draw within"),
        ({"action_space": 2}, "Gymnasium space"),
        ({"action_space": Discrete(3)}, r"Discrete\(3\) needs 3"),
        ({"action_space": Tuple([Discrete(2)])}, "not Tuple"),
        ({"normalize": 1}, r"\(mean, std\)"),
        ({"normalize": (0, 1, 2, 3)}, r"\(mean, std\)"),
        ({"normalize": ([0, 0], 1)}, "3 inputs"),
        ({"normalize": (0, [1, 0, 1])}, r"std\[1\] is 0"),
        ({"normalize": (0, 1, -1)}, "clip is -1"),
        ({"layer_norm": [(B, B)]}, "0 hidden layers"),
        ({"layer_norm": [(B,)]}, "pairs"),
        ({"layers": [(W, B), (W.T, [0] * 3)], "layer_norm": [(B, [0])]}, "layer_norm 0's bias has shape"),
    ],
)
def test_bad_arguments_are_refused(keywords, words):
    with pytest.raises((TypeError, ValueError), match=words):
        MLPPolicy(**{"layers": [(W, B)], **keywords})


@pytest.mark.parametrize("bad", [np.zeros(3), np.zeros((5, 4)), [[0, np.nan, 0]]])
def test_bad_observations_are_refused(bad):
    with pytest.raises(ValueError, match="observations"):
        MLPPolicy([(W, B)])(bad)


@pytest.mark.parametrize(
    ("task", "sizes", "log_std", "words"),
    [
        ("CartPole-v1", (3, 2), None, "takes 3 inputs"),
        ("CartPole-v1", (4, 3), None, "3 outputs"),
        ("CartPole-v1", (4, 2), 0, "has a log_std"),
        ("Pendulum-v1", (3, 1), None, "continuous actions need"),
    ],
)
@pytest.mark.parametrize("use", [widestep.evaluate, widestep.Collector])
def test_a_policy_that_does_not_fit_the_task_is_refused(use, task, sizes, log_std, words):
    with pytest.raises(ValueError, match=words):
        use(widestep.make_vec(task, 2), MLPPolicy(random_layers(sizes), log_std=log_std))


def test_its_weights_can_be_read_but_not_changed():
    layers, inputs = random_layers((4, 5, 2)), observations(9, 4)
    policy = MLPPolicy(layers, log_std=[0.5, -1], deterministic=True)
    for array in (*policy.layers[0], policy.log_std):
        array[...] = 0
    for read, given_layer in zip(policy.layers, layers, strict=True):
        assert_same_bits(read, given_layer)
    np.testing.assert_allclose(policy(inputs), forward(layers, inputs), atol=1e-5)
    assert policy.log_std.tolist() == [0.5, -1]
    assert [MLPPolicy(layers, log_std=kind).log_std for kind in (None, "outputs")] == [None, "outputs"]
    with pytest.raises(AttributeError, match="never changes"):
        policy.layers = layers


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("members", [1, 2, 15, 16, 18, 40])
def test_a_member_acts_as_it_does_in_its_population(members):
    rng, inputs = np.random.default_rng(0), observations(150, 3)
    population = MLPPolicy(
        random_layers((3, 6, 5, 2), members),
        "gelu",
        rng.normal(size=(members, 2)),
        seed=1,
        normalize=(rng.normal(size=(members, 3)), [1, 2, 3], 2),
        layer_norm=[(rng.normal(size=(members, 6)), rng.normal(size=6)), None],
        epsilon=0.3,
        squash=True,
    )
    alone = [member(inputs) for member in population]
    assert_same_bits([population(inputs)], [np.array([alone[env % members][env] for env in range(150)])])
    assert_same_bits(population[-1].layers[0], population[members - 1].layers[0])


def test_only_a_population_has_members():
    for policy, index, error in [
        (MLPPolicy([(W, B)]), 0, TypeError),
        (MLPPolicy([(W[None], B[None])]), 1, IndexError),
        (MLPPolicy([(W[None], B[None])]), -2, IndexError),
        (MLPPolicy([(W[None], B[None])]), 0.0, TypeError),
    ]:
        with pytest.raises(error):
            policy[index]


@pytest.mark.parametrize("members", [2, 3, 15, 16, 18, 34, 50])
def test_a_population_takes_a_few_times_its_weights(members):
    layers = random_layers((100, 200, 2), members)
    tracemalloc.start()
    try:
        MLPPolicy(layers)(np.zeros((1, 100)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5 * sum(weight.nbytes + bias.nbytes for weight, bias in layers)


def test_every_call_from_any_thread_has_draws_of_its_own():
    policy, twin, inputs = constant([0], log_std=0), constant([0], log_std=0), np.zeros((500, 1))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            drawn = list(pool.map(lambda _: policy(inputs).tobytes(), range(400)))
    finally:
        sys.setswitchinterval(interval)
    assert set(drawn) == {twin(inputs).tobytes() for _ in range(400)}


class Scaled(MLPPolicy):
    __slots__ = ("shift",)

    def __init__(self, factor, members=None):
        super().__init__(random_layers((3, 2), members), log_std=0, seed=0)
        self.factor, self.shift, self.log_std, self.itself = factor, 1, "its own", self

    def __call__(self, observations):
        return self.factor * super().__call__(observations) + self.shift


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda policy: pickle.loads(pickle.dumps(policy))])
def test_a_copy_keeps_the_class_the_attributes_and_the_place_in_the_draws(clone):
    scaled, tagged, inputs = Scaled(10), MLPPolicy([(W, B)]), observations(50, 3)
    tagged.log = "its own"
    for policy in (scaled, tagged):
        policy(inputs)
        cloned = clone(policy)
        assert type(cloned) is type(policy)
        assert_same_bits([cloned(inputs)], [policy(inputs)])
    assert clone(scaled).log_std == clone(tagged).log == "its own"


def test_a_member_keeps_the_class_and_a_file_warns_that_it_does_not(tmp_path):
    inputs = observations(1, 3)
    assert_same_bits([Scaled(10, members=2)[0](inputs)], [Scaled(10, members=2)(inputs)])
    with pytest.warns(UserWarning, match="without Scaled's __call__"):
        Scaled(10).save(tmp_path / "policy.npz")


HUGE_LAYERS = [([[1e30], [1e30]], [0, 0]), ([[1e30, 1e30]] * 2, [0, 0])]  # These overflow for any input above 0.


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize(
    "keywords",
    [
        {"layers": HUGE_LAYERS},
        {"layers": HUGE_LAYERS, "deterministic": True},
        {"layers": HUGE_LAYERS, "log_std": 0, "squash": True},
        {"layers": [([weight] * 3, [bias] * 3) for weight, bias in HUGE_LAYERS], "epsilon": 1},
        {"layers": [([[1e30], [0]], B), (np.eye(2), B)], "layer_norm": [(B + 1, B)]},
        {"layers": [([[0], [100]], B)], "log_std": "outputs"},
    ],
)
def test_sums_that_overflow_name_the_first_such_row(keywords):
    policy, inputs = MLPPolicy(activation="relu", **keywords), np.zeros((200, 1))
    assert np.isfinite(policy(inputs)).all()
    inputs[[77, 78, 190]] = 1
    with pytest.raises(ValueError, match="env 77 overflow"):
        policy(inputs)


@pytest.mark.parametrize("members", [5, 100])
@pytest.mark.parametrize("use", [widestep.evaluate, lambda envs, policy: widestep.Collector(envs, policy).collect(3)])
def test_a_rollout_names_the_env_whose_sums_overflow(use, members):
    layers = random_layers((4, 2, 2), members)
    layers[0][1][-1] = layers[1][0][-1] = 1e30
    with pytest.raises(ValueError, match=f"env {members - 1} overflow"):
        use(widestep.make_vec("CartPole-v1", 200), MLPPolicy(layers, "relu"))
