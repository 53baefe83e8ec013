"""Tests `MLPPolicy` against PyTorch's layers and distributions, and tests the conversions in both directions."""

import copy

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, flatten
from gymnasium.vector.utils import batch_space, iterate
from networks import random_layers

import widestep
from widestep import MLPPolicy
from widestep._policy.mlp import with_observation_space

torch = pytest.importorskip("torch")
nn = torch.nn
ACTIVATIONS = [nn.Tanh, nn.ReLU, nn.ELU, nn.SiLU, nn.GELU]


@pytest.fixture(params=widestep.available_backends())
def backend(request, monkeypatch):
    monkeypatch.setenv("WIDESTEP_BACKEND", request.param)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def observations(*shape):
    return np.random.default_rng(1).normal(0, 2, shape).astype(np.float32)


def outputs_of(network, inputs):
    return network(torch.from_numpy(inputs)).detach().numpy()


def assert_close(ours, theirs):
    assert np.shape(ours) == np.shape(theirs)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)


def assert_copied(network, **keywords):
    inputs, policy = observations(70, 4), MLPPolicy.from_torch(network, log_std=0, deterministic=True, **keywords)
    assert_close(policy(inputs), outputs_of(network, inputs))


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("activation", ["tanh", "relu", "elu", "silu", "gelu"])
@pytest.mark.parametrize("members", [None, 1, 7, 97])
def test_outputs_agree(members, activation):
    functions = torch.nn.functional
    for sizes in [(1, 1), (4, 64, 64, 2), (3, 17, 1, 33, 5), (37, 129, 19), (2, *[6] * 12, 3)]:
        layers, inputs = random_layers(sizes, members), observations(211, sizes[0])
        values, own = torch.from_numpy(inputs), np.arange(211) % members if members else None
        for index, layer in enumerate(layers):
            weight, bias = (torch.from_numpy(part[own]) for part in layer)
            values = getattr(functions, activation)(values) if index else values
            values = (weight @ values[..., None])[..., 0] + bias
        policy = MLPPolicy(layers, activation, log_std=0, deterministic=True)
        for count in (0, 1, 5, 16, 17, 33, 64, 211):
            assert_close(policy(inputs[:count]), values[:count])


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    "norm", [{}, {"eps": 0.1}, {"eps": 1e-9, "bias": False}, {"elementwise_affine": False}], ids=str
)
def test_from_torch(activation, norm):
    body = nn.Sequential(nn.Flatten(), nn.Linear(4, 13, bias=False), nn.LayerNorm(13, **norm), activation())
    network = nn.Sequential(body, nn.Identity(), nn.Linear(13, 7), activation(), nn.Dropout(), nn.Linear(7, 3)).eval()
    for parameter in network.parameters():
        nn.init.normal_(parameter)
    assert_copied(network)
    assert_copied(network.append(nn.Tanh()))


def test_from_torch_takes_a_copy_and_tensors_for_keywords():
    network, inputs = nn.Sequential(nn.Linear(4, 2), nn.Tanh()), observations(9, 4)
    expected = outputs_of(network, ((inputs - 1) / 2).clip(-1, 1))
    policy = MLPPolicy.from_torch(network, normalize=(nn.Parameter(torch.ones(4)), torch.tensor(2.0), 1))
    nn.init.zeros_(network[0].weight)
    assert_close(policy(torch.from_numpy(inputs)), expected)


def test_from_torch_takes_subclasses_and_parametrizations_that_compute_the_same():
    class Orthogonal(nn.Linear):
        def reset_parameters(self):
            nn.init.orthogonal_(self.weight)

    class Actor(nn.Sequential):
        def __init__(self):
            normed = nn.utils.parametrizations.weight_norm(nn.Linear(4, 5))
            spectral = nn.utils.parametrizations.spectral_norm(nn.Linear(5, 5))
            super().__init__(normed, nn.ELU(), spectral, nn.ELU(), Orthogonal(5, 2))

    network = Actor().eval()
    network.load_state_dict(Actor().state_dict())
    assert_copied(network)


def clipped(module, inputs, outputs):
    """Clamp the outputs. As a hook, this changes only large ones."""
    return outputs.clamp(-100, 100)


def doubled(kind, method="forward"):
    return type("Doubled", (kind,), {method: lambda self, inputs: 2 * getattr(kind, method)(self, inputs)})


def changed(module, change):
    change(module)
    return module


LINEAR = nn.Linear(2, 2)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("modules", "words"),
    [
        (list, "end with a Linear"),
        (lambda: [LINEAR, nn.ReLU()], "end with a Linear"),
        (lambda: [LINEAR, nn.LayerNorm(2)], "end with a Linear"),
        (lambda: [LINEAR, LINEAR], "Linear after Linear"),
        (lambda: [nn.LayerNorm(2), LINEAR], "LayerNorm first"),
        (lambda: [LINEAR, nn.ReLU(), nn.LayerNorm(2), LINEAR], "LayerNorm after ReLU"),
        (lambda: [LINEAR, nn.Mish(), LINEAR], "module 1 is Mish"),
        (lambda: [LINEAR, nn.Tanh(), LINEAR, nn.ReLU(), LINEAR], "one kind"),
        (lambda: [LINEAR, nn.ELU(0.5), LINEAR], "alpha=0.5"),
        (lambda: [LINEAR, nn.GELU("tanh"), LINEAR], "approximate"),
        (lambda: [LINEAR, nn.Dropout()], "training mode"),
        (lambda: [nn.Flatten(0), LINEAR], "other dimensions"),
        (lambda: [LINEAR, nn.LayerNorm((3, 2)), nn.ReLU(), LINEAR], "several dimensions"),
        (lambda: [nn.LazyLinear(2)], "hook"),
        (lambda: [nn.Linear(2, 2, device="meta")], "not real numbers"),
        (lambda: [doubled(nn.Linear)(2, 2)], "own forward"),
        (lambda: [doubled(nn.Linear, "__call__")(2, 2)], "own __call__"),
        (lambda: [doubled(nn.Sequential)(LINEAR)], "own forward"),
        (lambda: [LINEAR, doubled(nn.Tanh)()], "own forward"),
        (lambda: [nn.Sequential(LINEAR, doubled(nn.Identity)())], "module 0.1 is Doubled"),
        (lambda: [changed(nn.Linear(2, 2), lambda layer: setattr(layer, "forward", abs))], "own forward"),
        (lambda: [LINEAR, changed(nn.Identity(), lambda layer: layer.register_forward_hook(clipped))], "hook"),
        (lambda: [nn.utils.parametrizations.spectral_norm(nn.Linear(99, 99))], "changes on every call"),
    ],
)
def test_from_torch_refuses_what_it_cannot_copy(modules, words):
    with pytest.raises(ValueError, match=words):
        MLPPolicy.from_torch(nn.Sequential(*modules()))


def test_a_refusal_leaves_the_network_as_it_was():
    layer = nn.utils.parametrizations.spectral_norm(nn.Linear(99, 99))
    before = copy.deepcopy(layer.state_dict())
    with pytest.raises(ValueError, match="eval"):
        MLPPolicy.from_torch(layer)
    assert all(torch.equal(before[name], after) for name, after in layer.state_dict().items())


def test_from_torch_refuses_keywords_that_contradict_the_network():
    network = nn.Sequential(LINEAR, nn.LayerNorm(2), nn.ReLU(), LINEAR, nn.Tanh())
    for keywords, words in [
        ({"activation": "tanh"}, "the network has ReLU"),
        ({"squash": False}, "ends with Tanh"),
        ({"layer_norm": [None]}, "has its own"),
    ]:
        with pytest.raises(ValueError, match=words):
            MLPPolicy.from_torch(network, **keywords)
    with pytest.raises(TypeError, match="Sequential"):
        MLPPolicy.from_torch([LINEAR])
    with nn.modules.module.register_module_forward_hook(clipped), pytest.raises(ValueError, match="for all modules"):
        MLPPolicy.from_torch(network)


def first_steps(policy):
    return widestep.Collector(widestep.make_vec("Pendulum-v1", 500), policy, seed=0).collect(1)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("space", [None, Box(-1.5, 0.5, (1,))], ids=str)
@pytest.mark.parametrize("gain", [1, 30])
def test_a_squashed_gaussian_agrees_even_where_it_saturates(space, gain):
    layers = [(np.float32([[gain, 0, 0], [0, 1, 0]]), np.zeros(2, np.float32))]
    draws = first_steps(MLPPolicy(layers, log_std="outputs"))
    squashed = first_steps(MLPPolicy(layers, log_std="outputs", squash=True, action_space=space))
    mean, log_std = torch.tensor(draws.observations[0] @ layers[0][0].T, dtype=torch.float64).T
    draw, shift = torch.tensor(draws.actions[0, :, 0], dtype=torch.float64), 0 if space is None else -0.5
    log_prob = torch.distributions.Normal(mean, log_std.exp()).log_prob(draw)
    assert_close(draws.log_probs[0], log_prob)
    assert_close(squashed.actions[0, :, 0], draw.tanh() + shift)
    log_slope = torch.distributions.TanhTransform().log_abs_det_jacobian(draw, None)
    assert_close(squashed.log_probs[0], log_prob - log_slope)
    assert (np.abs(squashed.actions - shift) == 1).any() == (gain > 1)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("squash", [False, True])
@pytest.mark.parametrize("epsilon", [0, 0.3, 1])
def test_log_probs_are_of_the_mixture_with_uniform_actions(squash, epsilon):
    policy = MLPPolicy(
        [([[0.5, 0, 0]], [0])], log_std=-0.5, action_space=Box(-0.5, 1, (1,)), epsilon=epsilon, squash=squash
    )
    rollout, kinds = first_steps(policy), torch.distributions
    actions = torch.tensor(rollout.actions[0, :, 0], dtype=torch.float64)
    own = kinds.Normal(0.5 * torch.tensor(rollout.observations[0, :, 0], dtype=torch.float64), np.exp(-0.5))
    if squash:
        own = kinds.TransformedDistribution(own, [kinds.TanhTransform(), kinds.AffineTransform(0.25, 0.75)])
    uniform = ((actions >= -0.5) & (actions <= 1)) / 1.5
    assert_close(rollout.log_probs[0], ((1 - epsilon) * own.log_prob(actions).exp() + epsilon * uniform).log())


EXPORT_CASES = {
    "indices": (3, {}),
    "discrete": (3, {"action_space": Discrete(3, start=-1), "epsilon": 0.5}),
    "multi_discrete": (9, {"action_space": MultiDiscrete([[2, 3], [3, 1]], np.int32, start=[[0, 5], [-2, 0]])}),
    "multi_binary": (4, {"action_space": MultiBinary([2, 2])}),
    "numbers": (2, {"log_std": 0}),
    "tanh": (2, {"log_std": 0, "squash": True}),
    "clipped": (2, {"log_std": 0, "action_space": Box(-0.1, np.inf, (2, 1), np.float64)}),
    "whole": (2, {"log_std": 0, "action_space": Box(0, 9, (2,), np.int16), "squash": True}),
    "squashed": (4, {"log_std": "outputs", "squash": True, "action_space": Box(np.float32([0, -3]), 2)}),
}


def policy_to_export(name, **changes):
    outputs, keywords = EXPORT_CASES[name]
    rng = np.random.default_rng(0)
    return MLPPolicy(
        random_layers((6, 8, 8, outputs)),
        "gelu",
        normalize=(rng.normal(size=(2, 3)), rng.uniform(1, 2, (2, 3)), 1.5),
        layer_norm=[None, rng.normal(size=(2, 8))],
        **keywords | changes,
    )


@pytest.mark.parametrize("name", EXPORT_CASES)
def test_to_torch_gives_the_deterministic_actions(name):
    inputs, generator = observations(100, 2, 3), torch.get_rng_state()
    module, expected = policy_to_export(name).to_torch(), policy_to_export(name, deterministic=True, epsilon=0)(inputs)
    assert torch.equal(generator, torch.get_rng_state())
    for actions in (
        outputs_of(module, inputs),
        outputs_of(copy.deepcopy(module), inputs.reshape(100, 6).astype(float)),
    ):
        assert actions.dtype == expected.dtype
        assert_close(actions, expected)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_onnx_runtime_gives_them_too():
    name = "multi_discrete"  # The sample in docs/guides/policies.md already exports continuous actions.
    runtime, inputs = pytest.importorskip("onnxruntime"), observations(100, 2, 3)
    exported = torch.onnx.export(
        policy_to_export(name).to_torch(), (torch.zeros(2, 2, 3),), dynamic_shapes=[{0: "batch"}]
    )
    session = runtime.InferenceSession(exported.model_proto.SerializeToString())
    (actions,) = session.run(None, {session.get_inputs()[0].name: inputs})
    assert_close(actions, policy_to_export(name, deterministic=True)(inputs))


@pytest.mark.parametrize(
    "space", [Discrete(5, start=2), Dict(a=MultiDiscrete([2, 3], start=[1, -1]), b=Box(-1, 1, (2, 2)))], ids=str
)
def test_a_policy_that_knows_its_observation_space_takes_its_members(space, tmp_path):
    batched = batch_space(space, 20)
    batched.seed(0)
    members = batched.sample()
    rows = np.float32([flatten(space, one) for one in iterate(batched, members)])
    plain = MLPPolicy(random_layers((rows.shape[1], 2)), log_std=0, deterministic=True)
    with_observation_space(plain, space).save(tmp_path / "policy.npz")
    loaded = widestep.load(tmp_path / "policy.npz")
    tensors = {key: torch.tensor(part) for key, part in members.items()} if isinstance(space, Dict) else None
    for inputs in (members, rows):
        assert_close(loaded(inputs), plain(rows))
        assert_close(
            loaded.to_torch()(tensors if isinstance(inputs, dict) else torch.tensor(inputs)).detach(), plain(rows)
        )


def test_a_population_leaves_one_member_at_a_time():
    population, inputs = MLPPolicy(random_layers((4, 5, 2), 3), log_std=0, deterministic=True), observations(3, 4)
    with pytest.raises(ValueError, match=r"policy\[i\]"):
        population.to_torch()
    for index in range(3):
        assert_close(outputs_of(population[index].to_torch(), inputs)[index], population(inputs)[index])


class Converting(nn.Sequential):
    def forward(self, inputs):
        return super().forward(torch.as_tensor(inputs))


@pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
@pytest.mark.parametrize(
    "make",
    [
        lambda: Converting(nn.Linear(3, 1)),
        lambda: nn.Sequential(changed(nn.Linear(3, 1), lambda layer: layer.register_forward_hook(lambda *_: None))),
        lambda: nn.Sequential(nn.utils.weight_norm(nn.Linear(3, 1))),
    ],
)
def test_hooks_and_forwards_that_change_no_output_are_taken(make):
    network, inputs = make(), torch.randn(20, 3, generator=torch.Generator().manual_seed(0))
    network.load_state_dict(make().state_dict())  # This leaves weight_norm's `weight` stale.
    policy = MLPPolicy.from_torch(network, deterministic=True)
    np.testing.assert_allclose(policy(inputs), network(inputs).detach(), atol=1e-5)
