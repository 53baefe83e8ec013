"""`widestep.Network` against PyTorch's layers, autograd and Adam, in float64."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FIXTURES, run_python
from torch import nn
from torch_ppo import ACTIVATIONS

import widestep


def pair(inputs, hidden, outputs, activation="relu", layer_norm=False, **keywords):
    """A network, and PyTorch's with the same weights."""
    net = widestep.Network(inputs, hidden, outputs, activation=activation, layer_norm=layer_norm, seed=0, **keywords)
    rng = np.random.default_rng(0)
    net.layer_norm = [rng.normal(1, 0.3, (2, len(weight))) for weight, _ in net.layer_norm]
    modules = []
    for index, (weight, bias) in enumerate(net.layers):
        modules.append(with_parameters(nn.Linear(*weight.shape[::-1]), weight, bias))
        if index < len(hidden):
            modules += [with_parameters(nn.LayerNorm(len(bias)), *net.layer_norm[index])] if layer_norm else []
            modules.append(ACTIVATIONS[activation]())
    return net, nn.Sequential(*modules).double()


def with_parameters(module, weight, bias):
    module.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return module


def assert_same_weights(net, theirs, atol):
    for kind, pairs in ((nn.Linear, net.layers), (nn.LayerNorm, net.layer_norm)):
        modules = [module for module in theirs if isinstance(module, kind)]
        for module, (weight, bias) in zip(modules, pairs, strict=True):
            np.testing.assert_allclose(weight, module.weight.detach(), atol=atol, rtol=0)
            np.testing.assert_allclose(bias, module.bias.detach(), atol=atol, rtol=0)


def assert_same_gradients(inputs, hidden, outputs, count, **keywords):
    net, theirs = pair(inputs, hidden, outputs, **keywords)
    rng = np.random.default_rng(1)
    x, dy = (rng.normal(size=(count, size)).astype(np.float32) for size in (inputs, outputs))
    y, backward = net.vjp(x)
    dx, their_x = backward(dy), torch.tensor(x, dtype=torch.float64, requires_grad=True)
    their_y = theirs(their_x)
    their_y.backward(torch.tensor(dy))
    net.step()
    # After one step, Adam's first moments are a tenth of the gradients. A file is the only place that shows them.
    moments = {
        key.partition(".layers.")[2]: 10 * value for key, value in net.__reduce__()[1][3].items() if "first" in key
    }
    found = [(y, their_y.detach()), (dx, their_x.grad)]
    for kind, prefix in ((nn.Linear, ""), (nn.LayerNorm, "norm_")):
        for index, module in enumerate(module for module in theirs if isinstance(module, kind)):
            found += [(moments[f"{index}.{prefix}{name}"], getattr(module, name).grad) for name in ("weight", "bias")]
    for ours, expected in found:
        np.testing.assert_allclose(ours, expected, atol=3e-5 * max(float(expected.abs().max()), 1))


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_outputs_and_gradients_are_autograds(backend, monkeypatch, activation, layer_norm):
    monkeypatch.setenv("WIDESTEP_BACKEND", backend)
    assert_same_gradients(35, (128, 67, 21), 19, 331, activation=activation, layer_norm=layer_norm)


@settings(max_examples=60)
@given(
    inputs=st.integers(1, 70) | st.just(127),
    hidden=st.lists(st.integers(4, 90) | st.just(256), max_size=3),
    outputs=st.integers(1, 40),
    count=st.integers(1, 300),
    activation=st.sampled_from(list(ACTIVATIONS)),
    layer_norm=st.booleans(),
)
def test_outputs_and_gradients_are_autograds_at_any_size(inputs, hidden, outputs, count, activation, layer_norm):
    assert_same_gradients(inputs, hidden, outputs, count, activation=activation, layer_norm=layer_norm)


@pytest.mark.parametrize(("hidden", "count"), [((1,), 5), ((), 1), ((8,), 5000)])
def test_the_smallest_networks_and_more_groups_than_the_most(hidden, count):
    assert_same_gradients(1, hidden, 1, count, activation="tanh")


@pytest.mark.parametrize("max_grad_norm", [0.1, math.inf])
@pytest.mark.parametrize("layer_norm", [False, True])
def test_weights_after_several_steps_with_the_network_twice_in_one_graph(layer_norm, max_grad_norm):
    net, theirs = pair(5, (33, 9), 5, "elu", layer_norm, learning_rate=0.01, max_grad_norm=max_grad_norm)
    head = nn.Linear(5, 5)
    their_head, optimizer = copy.deepcopy(head).double(), torch.optim.Adam(theirs.parameters(), 0.01)
    for step, x in enumerate(torch.randn(6, 3, 50, 5, generator=torch.Generator().manual_seed(0))):
        if step == 3:
            net.learning_rate = optimizer.param_groups[0]["lr"] = 0.003
        for module, before, inputs in ((net, head, x), (theirs, their_head, x.double())):
            (module(module(before(inputs)).tanh()) - inputs).square().mean().backward()
            module(inputs[0, 0]).sum().mul(0.1).backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), max_grad_norm)
        net.step(), optimizer.step(), optimizer.zero_grad()
    assert_same_weights(net, theirs, atol=1e-5)
    np.testing.assert_allclose(head.weight.grad, their_head.weight.grad, atol=1e-5)


def test_a_tensor_gives_a_tensor_and_anything_else_an_array():
    net, x = widestep.Network(3, (8,), 2, seed=0), np.ones((4, 3))
    assert (type(net(x.tolist())), net(x).dtype, net(x[0]).shape, net(x[:0]).shape) == (np.ndarray, "f", (2,), (0, 2))
    tensor = torch.tensor(x, requires_grad=True)
    net(tensor).sum().backward()
    np.testing.assert_array_equal(tensor.grad, net.vjp(x)[1](np.ones((4, 2))))
    with torch.no_grad():
        assert not net(tensor).requires_grad
    with pytest.raises(RuntimeError, match="second derivatives"):
        torch.autograd.grad(net(tensor).sum(), tensor, create_graph=True)


def test_only_the_gradients_that_are_kept_move_the_weights():
    net, other = (widestep.Network(3, (8,), 2, seed=0) for _ in range(2))
    x, dy = np.random.default_rng(0).normal(size=(2, 200, 3))
    backward = net.vjp(x)[1]
    backward(-dy[:, :2]), net.zero_grad(), backward(dy[:, 1:], weights=False), net.step()
    np.testing.assert_equal(net.layers, other.layers)
    backward(dy[:, :2]), other.vjp(x)[1](dy[:, :2]), net.step(), other.step(), net.step()
    np.testing.assert_equal(net.layers, other.layers)
    with pytest.raises(RuntimeError, match="weights have changed"):
        backward(dy[:, :2])


def test_a_gradient_that_overflows_changes_no_weight():
    net = widestep.Network(3, (8,), 2, seed=0)
    before = net.layers
    net.vjp(np.ones(3))[1]([3e38, 3e38])
    with pytest.raises(FloatingPointError, match="not finite"):
        net.step()
    net.step()
    np.testing.assert_equal(net.layers, before)


def trained(net, steps=3):
    for x in np.random.default_rng(0).normal(size=(steps, 700, 4)):
        y, backward = net.vjp(x)
        backward(y - 1), net.step()
    return net


def test_threads_change_no_bit():
    one, other = (trained(widestep.Network(4, (400, 400), 2, seed=0, num_threads=n)) for n in (1, 2))
    np.testing.assert_equal(one.layers, other.layers)


def test_copies_files_and_pickles_go_on_alike(tmp_path):
    def new():
        return trained(widestep.Network(4, (9, 5), 2, layer_norm=True, seed=0, learning_rate=0.01, max_grad_norm=3))

    net = new()
    net.save(tmp_path / "net.npz")
    copies = [net.copy(), copy.deepcopy(net), pickle.loads(pickle.dumps(net)), widestep.load(tmp_path / "net.npz")]
    trained(net)
    for other in map(trained, copies):
        np.testing.assert_equal((other.layers, other.layer_norm), (net.layers, net.layer_norm))
    stored = trained(widestep.load(FIXTURES / "network-1.npz"))
    np.testing.assert_allclose(stored(np.eye(4)), net(np.eye(4)), atol=1e-4)


def test_a_target_moves_toward_its_network_and_can_then_be_differentiated():
    (target, theirs), net = pair(4, (9, 5), 2), widestep.Network(4, (9, 5), 2, seed=1)
    target.move_toward(net, 0.25)
    with torch.no_grad():
        for parameter, other in zip(theirs.parameters(), (part for layer in net.layers for part in layer), strict=True):
            parameter.lerp_(torch.tensor(other).double(), 0.25)
    assert_same_weights(target, theirs, atol=1e-7)
    x = torch.ones(4, dtype=torch.float64, requires_grad=True)
    np.testing.assert_allclose(*(torch.autograd.grad(module(x).sum(), x)[0] for module in (target, theirs)), atol=1e-6)


def test_a_policy_has_the_networks_outputs():
    net, x = trained(widestep.Network(4, (9,), 2, activation="gelu", layer_norm=True, seed=0)), np.eye(4)
    np.testing.assert_allclose(net.policy(squash=True, deterministic=True)(x), np.tanh(net(x)), atol=1e-6)


def test_it_needs_no_pytorch():
    code = """
        import sys, widestep
        net = widestep.Network(1, (4,), 1)
        net.vjp(net([[1]]))[1]([[1]]), net.step()
        print("torch" in sys.modules)
    """
    assert run_python(code) == "False"


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda net: widestep.Network(3, 64, 2), TypeError, "hidden must list"),
        (lambda net: widestep.Network(0, (8,), 2), ValueError, "inputs is 0"),
        (lambda net: widestep.Network(3, (8,), 2, activation="swish"), ValueError, "activation is 'swish'"),
        (lambda net: widestep.Network(2**24, (2**14,), 2), MemoryError, "would need"),
        (lambda net: net(np.ones((5, 4))), ValueError, r"x has shape \(5, 4\), but the network takes \(..., 3\)"),
        (lambda net: net([1, np.nan, 1]), FloatingPointError, r"x\[1\] is nan"),
        (lambda net: net.vjp(np.ones(3))[1]([1, np.inf]), FloatingPointError, "the loss's gradient"),
        (lambda net: net.layers[-1][0].fill(0), ValueError, "read-only"),
        (lambda net: net.vjp(np.ones((5, 3)))[1](np.ones(5)), ValueError, r"dy has shape \(5,\)"),
        (lambda net: setattr(net, "learning_rate", -1), ValueError, "learning_rate is -1"),
        (lambda net: setattr(net, "activation", "tanh"), AttributeError, "cannot be changed"),
        (lambda net: setattr(net, "lr", 0.1), AttributeError, "has no lr: only learning_rate"),
        (lambda net: setattr(net, "layers", net.layers[::-1]), ValueError, r"layers\[0\]\[0\] has shape"),
        (lambda net: net.move_toward(widestep.Network(3, (7,), 2), 0.1), ValueError, "other is a Network.3-7-2"),
        (lambda net: net.move_toward(net, 2), ValueError, "tau is 2"),
    ],
)
def test_bad_arguments_change_nothing(call, error, words):
    net = widestep.Network(3, (8,), 2, seed=0)
    before = net.layers
    with pytest.raises(error, match=words):
        call(net)
    np.testing.assert_equal(net.layers, before)
