import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import forward, log_softmax, random_layers

import widestep
from widestep import MLPPolicy

BACKENDS = widestep.available_backends()


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch):
    monkeypatch.setenv("WIDESTEP_BACKEND", request.param)


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    return module


def observations(count, size):
    return np.random.default_rng(1).normal(0, 2, (count, size)).astype(np.float32)


def means(layers, activation="tanh"):
    return MLPPolicy(layers, activation, log_std=0, deterministic=True)


def constant(outputs, **keywords):
    return MLPPolicy([(np.zeros((len(outputs), 1)), outputs)], seed=0, **keywords)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("members", [None, 1, 7, 97])
@pytest.mark.parametrize(
    "sizes", [(1, 1), (4, 64, 64, 2), (3, 17, 1, 33, 5), (37, 129, 19), (2, *[6] * 12, 3)], ids=str
)
def test_outputs_agree_with_pytorch(torch, sizes, members, activation):
    layers, inputs = random_layers(sizes, members), observations(211, sizes[0])
    expected, period = np.empty((211, sizes[-1])), members or 1
    for member in range(period):
        values = torch.from_numpy(inputs[member::period])
        for index, layer in enumerate(layers):
            weight, bias = (torch.from_numpy(part[member] if members else part) for part in layer)
            values = torch.nn.functional.linear(getattr(torch, activation)(values) if index else values, weight, bias)
        expected[member::period] = values.numpy()
    policy = means(layers, activation)
    for count in (0, 1, 5, 16, 17, 33, 64, 211):
        np.testing.assert_allclose(policy(inputs[:count]), expected[:count], rtol=0, atol=1e-4)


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


@pytest.mark.parametrize("activation", ["Tanh", "ReLU"])
def test_from_torch(torch, activation):
    nn, kind = torch.nn, getattr(torch.nn, activation)
    body = nn.Sequential(nn.Linear(4, 13, bias=False), kind(), nn.Identity())
    network, inputs = nn.Sequential(body, nn.Linear(13, 7), kind(), nn.Linear(7, 3)), observations(50, 4)
    expected = network(torch.from_numpy(inputs)).detach().numpy()
    policy = MLPPolicy.from_torch(network, log_std=nn.Parameter(torch.zeros(3)), deterministic=True)
    nn.init.zeros_(network[-1].weight)  # the policy has a copy
    np.testing.assert_allclose(policy(torch.from_numpy(inputs)), expected, rtol=0, atol=1e-4)


def test_from_torch_refuses_what_it_cannot_copy(torch):
    nn, linear = torch.nn, torch.nn.Linear(2, 2)
    for modules, words in [
        ([], "end with a Linear"),
        ([linear, nn.ReLU()], "end with a Linear"),
        ([linear, nn.Mish(), linear], "Mish"),
        ([linear, nn.Tanh(), linear, nn.ReLU(), linear], "one kind"),
        ([nn.LayerNorm(2)], "LayerNorm"),
    ]:
        with pytest.raises(ValueError, match=words):
            MLPPolicy.from_torch(nn.Sequential(*modules))
    with pytest.raises(ValueError, match="the network has Tanh"):
        MLPPolicy.from_torch(nn.Sequential(linear, nn.Tanh(), linear), activation="relu")
    with pytest.raises(TypeError, match="Sequential"):
        MLPPolicy.from_torch([linear])


@pytest.mark.usefixtures("backend")
def test_a_deterministic_policy_takes_the_first_largest_logit():
    layers, inputs = random_layers((4, 8, 5)), observations(300, 4)
    np.testing.assert_array_equal(MLPPolicy(layers, deterministic=True)(inputs), forward(layers, inputs).argmax(1))
    assert constant([0, 3, 3], deterministic=True)([[0]]) == [1]


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("offset", [0, 1000])
def test_categorical_draws_follow_the_softmax_independently(offset):
    logits, count = np.array([-200, 0.5, -1, 2, -200, 0, -200]), 200_000
    policy, chances = constant(logits + offset), np.exp(log_softmax(logits))
    first, second = policy(np.zeros((count, 1))), policy(np.zeros((count, 1)))
    for one, other in [(first, second), (first[::2], first[1::2])]:  # across calls, and across envs
        expected = len(one) * np.outer(chances, chances).ravel()
        found, possible = np.bincount(one * 7 + other, minlength=49), expected > 1
        assert not found[~possible].any()
        assert ((found - expected) ** 2 / expected)[possible].sum() < 44.3  # chi-squared(15) at p = 1e-4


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
