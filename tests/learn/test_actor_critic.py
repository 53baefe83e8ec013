"""The compiled update against PyTorch's autograd and Adam, in float64."""

import math

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from widestep._learn.action_encoder import ActionEncoder
from widestep._learn.algorithms.ppo.actor_critic import LOSS_METRICS, ActorCritic, Samples
from widestep._learn.algorithms.ppo.settings import Settings
from widestep._policy.frozen_mlp import ACTIVATIONS
from widestep._policy.trainable import InputScaling

torch = pytest.importorskip("torch")
from torch_ppo import TorchPPO, weights_in  # noqa: E402

SPACES = {
    "discrete": spaces.Discrete(3, start=-1),
    "masked": spaces.Discrete(19),
    "multi-discrete": spaces.MultiDiscrete([2, 5, 1, 3]),
    "masked multi-discrete": spaces.MultiDiscrete([4, 3]),
    "multi-binary": spaces.MultiBinary(5),
    "gaussian": spaces.Box(-1, 1, (3, 3)),
}


class Case:
    """Both learners with the same random weights, and samples whose ratios fall on both sides of the clip."""

    def __init__(self, kind, inputs, count, seed=0, threads=1, **chosen):
        rng, space = np.random.default_rng(seed), SPACES[kind]
        encoder, self.settings = ActionEncoder(space), Settings(ent_coef=0.05, **chosen)
        self.ours = ActorCritic(inputs, encoder, self.settings, threads)
        for weight, bias in self.ours.actor + self.ours.critic:
            weight[...], bias[...] = (
                rng.normal(size=weight.shape) / math.sqrt(weight.shape[1]),
                rng.normal(size=len(bias)),
            )
        self.ours.log_std[...] = rng.uniform(-0.5, 0.5, len(self.ours.log_std))
        self.theirs = TorchPPO(weights_in(self.ours.state()), space, self.settings)

        self.scaling = InputScaling(*rng.uniform(0.5, 1.5, (2, inputs)).astype(np.float32), 2.0)
        observations = rng.normal(size=(count, inputs)).astype(np.float32)
        seen = np.clip((observations - self.scaling.mean) * self.scaling.scale, -2, 2)
        shape, masks = (count, len(encoder.outputs_per_component)), None
        if kind == "gaussian":
            means = self.theirs.actor(self.theirs.tensor(seen)).detach().numpy()
            actions = rng.normal(means, np.exp(self.ours.log_std)).astype(np.float32)
        else:
            actions = rng.integers(2 if kind == "multi-binary" else encoder.outputs_per_component, size=shape)
        if "masked" in kind:
            masks = rng.random((count, encoder.outputs_per_component.sum())) < 0.5
            np.put_along_axis(
                masks, actions + np.cumsum(encoder.outputs_per_component) - encoder.outputs_per_component, True, 1
            )
        log_probs, _ = self.theirs.likelihood(
            self.theirs.tensor(seen), self.theirs.tensor(actions), None if masks is None else torch.as_tensor(masks)
        )
        log_probs = log_probs.detach().numpy() + rng.normal(0, 0.2, count)
        rest = [array.astype(np.float32) for array in (log_probs, *rng.normal(1, 2, (2, count)))]
        self.samples = Samples(observations, actions.astype(np.float32), masks, *rest)
        self.seen = self.samples._replace(observations=seen)
        self.orders = np.array([rng.permutation(count) for _ in range(self.settings.n_epochs)], np.int32)

    def train_ours(self):
        return self.ours.train(self.samples, self.scaling, self.orders, self.settings.learning_rate)

    def train_both(self):
        expected = dict(zip(LOSS_METRICS, self.theirs.train(self.seen, self.orders), strict=True))
        assert self.train_ours() == pytest.approx(expected, rel=1e-4, abs=1e-5)


def assert_same_gradients(kind, inputs, count, **chosen):
    case = Case(kind, inputs, count, batch_size=count, n_epochs=1, max_grad_norm=math.inf, **chosen)
    case.train_both()
    moments = weights_in(case.ours.state(), "first_moments")  # after one step, a tenth of the gradient
    for name, parameter in case.theirs.parameters.items():
        expected = parameter.grad.numpy()
        np.testing.assert_allclose(
            10 * moments[name], expected, atol=2e-5 * max(np.abs(expected).max(), 0.1), err_msg=name
        )


@pytest.fixture
def on_backend(backend, monkeypatch):
    monkeypatch.setenv("WIDESTEP_BACKEND", backend)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("kind", SPACES)
def test_gradients_are_autograds(on_backend, kind, activation):
    assert_same_gradients(kind, 17, 331, hidden=(67, 21), activation=activation)


@settings(max_examples=40)
@given(
    kind=st.sampled_from(list(SPACES)),
    inputs=st.integers(1, 40),
    count=st.integers(1, 700),
    hidden=st.lists(st.integers(1, 90), max_size=3),
    activation=st.sampled_from(list(ACTIVATIONS)),
)
def test_gradients_are_autograds_at_any_size(kind, inputs, count, hidden, activation):
    assert_same_gradients(kind, inputs, count, hidden=tuple(hidden), activation=activation)


def test_gradients_are_autograds_with_more_groups_than_the_most():
    assert_same_gradients("gaussian", 3, 9001, hidden=(8,))


@pytest.mark.parametrize(("kind", "activation"), list(zip(SPACES, [*ACTIVATIONS, "tanh"], strict=True)))
@pytest.mark.parametrize("max_grad_norm", [0.5, 100.0])
def test_weights_after_several_updates_are_adams(on_backend, kind, activation, max_grad_norm):
    # The last minibatch of each epoch is a single sample.
    case = Case(
        kind, 5, 301, hidden=(33, 9), activation=activation, batch_size=100, n_epochs=2, max_grad_norm=max_grad_norm
    )
    before = weights_in(case.ours.state())
    for _ in range(2):
        case.train_both()
    after = weights_in(case.ours.state())
    for name, parameter in case.theirs.parameters.items():
        assert np.abs(after[name] - before[name]).max() > 1e-3
        np.testing.assert_allclose(after[name], parameter.detach().numpy(), atol=1e-5, rtol=0, err_msg=name)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_values_are_the_critics(on_backend, activation):
    case = Case("discrete", 11, 777, hidden=(50, 7), activation=activation)
    expected = case.theirs.critic(case.theirs.tensor(case.seen.observations))[:, 0].detach().numpy()
    np.testing.assert_allclose(case.ours.values(case.samples.observations, case.scaling), expected, atol=1e-5)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_activation_is_pytorchs_for_any_finite_input(on_backend, activation):
    sizes = np.concatenate([np.linspace(0, 40, 4001), np.geomspace(1e-30, 3e38, 500)])
    inputs = np.concatenate([-sizes, sizes]).astype(np.float32)[:, None]
    case = Case("discrete", 1, 1, hidden=(1,), activation=activation)
    for weight, bias in case.ours.critic:
        weight[...], bias[...] = 1, 0
    values = case.ours.values(inputs, InputScaling(np.zeros(1, np.float32), np.ones(1, np.float32), math.inf))
    np.testing.assert_allclose(values, case.theirs.critic[1](case.theirs.tensor(inputs))[:, 0], atol=2e-6, rtol=2e-7)


def test_a_component_with_no_allowed_choice_has_them_all():
    cases = [Case("masked multi-discrete", 4, 100) for _ in range(2)]
    for case, allowed in zip(cases, (False, True), strict=True):
        case.samples.masks[::2, 4:] = allowed
    assert cases[0].train_ours() == cases[1].train_ours()


@pytest.mark.parametrize("batch_size", [64, 1000])
def test_threads_change_no_bit(batch_size):
    cases = [Case("gaussian", 17, 4000, threads=threads, batch_size=batch_size) for threads in (1, 2, 5)]
    figures = [case.train_ours() for case in cases]
    assert figures[0] == figures[1] == figures[2]
    for case in cases[1:]:
        np.testing.assert_equal(case.ours.state(), cases[0].ours.state())


def test_a_gradient_that_is_not_finite_leaves_the_networks_as_they_were():
    case = Case("gaussian", 4, 500, batch_size=50)
    before = case.ours.state()
    case.samples.returns[case.orders[0, -1]] = 1e30
    with pytest.raises(FloatingPointError, match="not finite"):
        case.train_ours()
    np.testing.assert_equal(case.ours.state(), before)
