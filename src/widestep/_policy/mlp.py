"""A multilayer perceptron that runs inside the kernels."""

import copy
import copyreg
import dataclasses
import threading
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from widestep._base.files import Arrays, Stored
from widestep._base.inputs import whole_number
from widestep._base.paths import FilePath
from widestep._env.seeding import checked_seed, philox_key
from widestep._native.engine import BoundPolicy
from widestep._policy import running
from widestep._policy.action_space import Actions
from widestep._policy.arguments import checked_network
from widestep._policy.network import Network
from widestep._policy.storage import FORMAT_VERSION, network_from_parts, network_parts
from widestep._tasks.fields import Field

_counting = threading.Lock()  # of direct calls, so that each has draws of its own


class _Copied(property):
    """Read-only, but for a subclass that keeps an attribute of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, policy: Any, owner: type | None = None) -> Any:
        own = {} if policy is None else vars(policy)
        return own[self._name] if self._name in own else super().__get__(policy, owner)

    def __set__(self, policy: Any, value: Any) -> None:
        if type(policy) is MLPPolicy:
            raise AttributeError(f"an MLPPolicy never changes: make a new one with other {self._name}")
        vars(policy)[self._name] = value


class MLPPolicy(Stored):
    """A network from observations to actions. It keeps a copy of the weights, so it never changes.

    Args:
        layers: (W, b) for each layer. W is (out, in) as in PyTorch, or (P, out, in) with b (P, out) for a
            population, of which env i uses member i % P.
        activation: "tanh", "relu", "elu", "silu" or "gelu", after every layer but the last.
        log_std: Makes the outputs the means of a diagonal Gaussian; without it they are logits. A number, (out,),
            (P, out), or "outputs" for the second half of the outputs.
        deterministic: Take the largest logit, or the mean. Continuous actions then need no `log_std`.
        seed: For direct calls. `Collector` and `evaluate` draw from their own seeds.
        action_space: Direct calls then give members of it.
        normalize: (mean, std) or (mean, std, clip), applied to the flattened observations first.
        layer_norm: A (weight, bias), or None, for each hidden layer, applied before its activation.
        epsilon: The chance of a uniformly random action.
        squash: Take the tanh of each draw, scaled to `action_space` if there is one.
    """

    _KIND = "policy"
    _FORMAT_VERSION = FORMAT_VERSION

    def __init__(
        self,
        layers: Iterable[tuple[Any, Any]],
        activation: str = "tanh",
        log_std: Any = None,
        deterministic: bool = False,
        seed: int | None = None,
        *,
        action_space: Space | None = None,
        normalize: Sequence[Any] | None = None,
        layer_norm: Iterable[tuple[Any, Any] | None] | None = None,
        epsilon: float = 0.0,
        squash: bool = False,
    ) -> None:
        self._network = checked_network(
            layers,
            activation,
            log_std,
            deterministic,
            action_space=action_space,
            normalize=normalize,
            layer_norm=layer_norm,
            epsilon=epsilon,
            squash=squash,
        )
        self._key, self._calls = philox_key(checked_seed(seed)), 0

    @classmethod
    def from_torch(cls, sequential: Any, **keywords: Any) -> Self:
        """Copy a `torch.nn.Sequential` of Linear layers, LayerNorms and one kind of activation.

        A final Tanh means `squash=True`.
        """
        from widestep._policy.from_torch import arguments_from_torch

        arguments = arguments_from_torch(sequential, keywords)
        return cls(arguments.pop("layers"), **arguments)

    def to_torch(self) -> Any:
        """A `torch.nn.Module` from a batch of raw observations to the deterministic actions."""
        from widestep._policy.to_torch import torch_module

        return torch_module(self._network)

    @_Copied
    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """A copy of each layer's (W, b)."""
        return [(weight.copy(), bias.copy()) for weight, bias in self._network.layers]

    @_Copied
    def log_std(self) -> np.ndarray | str | None:
        """A copy of its (out,) or (P, out) numbers, "outputs", or None."""
        return copy.copy(self._network.log_std)

    def __call__(self, observations: Any, action_mask: Any = None) -> np.ndarray:
        """Actions for a batch of observations. `action_mask` is (N, choices), and true where one is allowed.

        Without an `action_space` they are (N,) indices, or (N, out) floats if there is a `log_std`, a squash or a
        single output.
        """
        network, actions = self._network, self._network.direct_actions
        network.require_range_to_explore(actions)
        rows = running.input_rows(network, observations)
        if action_mask is not None:
            action_mask = actions.checked_mask(action_mask, len(rows))
            actions.require_choices(action_mask)
        with _counting:
            call, self._calls = self._calls, (self._calls + 1) % 2**64
        chosen, _ = running.act_on_rows(network, actions, rows, action_mask, self._key, call)
        return chosen if network.actions is None else actions.members(chosen)

    def __getitem__(self, index: int) -> Self:
        """One member of a population."""
        members = self._network.population
        if members is None:
            raise TypeError("this policy is a single network, and not a population")
        if not -members <= (index := whole_number(index, "a member's index", -(2**63))) < members:
            raise IndexError(f"there is no member {index} in a population of {members}")
        member = self.__new__(type(self)) if _is_plain(self) else copy.copy(self)
        member._network, member._key, member._calls = self._network.select(index), self._key, self._calls
        return member

    def __repr__(self) -> str:
        population = f", population={self._network.population}" if self._network.population else ""
        return f"MLPPolicy({'-'.join(map(str, self._network.sizes))}, {self._network.activation}{population})"

    def __reduce__(self) -> tuple[Any, ...]:
        if _is_plain(self):
            return super().__reduce__()
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def save(self, path: FilePath) -> None:
        """Write a file that `widestep.load` reads as a plain MLPPolicy. An old one is replaced whole or not at all."""
        if type(self).__call__ is not MLPPolicy.__call__:
            message = (
                f"the file will load as a plain MLPPolicy, without {type(self).__name__}'s __call__; pickle keeps it"
            )
            warnings.warn(message, stacklevel=2)
        super().save(path)

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        header, arrays = network_parts(self._network)
        return header | {"key": self._key, "calls": self._calls}, arrays

    @classmethod
    def _from_parts(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        policy = cls.__new__(cls)
        policy._network = network_from_parts(header, arrays)
        policy._key, policy._calls = (whole_number(header[name], name, 0, 2**64 - 1) for name in ("key", "calls"))
        return policy


def _is_plain(policy: MLPPolicy) -> bool:
    """Whether a file would hold all of it."""
    return type(policy) is MLPPolicy and vars(policy).keys() == {"_network", "_key", "_calls"}


def network_of(policy: MLPPolicy) -> Network:
    return policy._network


def policy_around(network: Network, seed: int | None = None) -> MLPPolicy:
    policy = MLPPolicy.__new__(MLPPolicy)
    policy._network, policy._key, policy._calls = network, philox_key(seed), 0
    return policy


def with_observation_space(policy: MLPPolicy, observation_space: Space) -> MLPPolicy:
    """The same policy, whose direct calls and `to_torch` also take members of a space that they must flatten."""
    running.require_inputs(policy._network, observation_space)
    if isinstance(observation_space, spaces.Box | spaces.MultiBinary) and observation_space.shape:  # taken as it is
        return policy
    told = policy_around(dataclasses.replace(policy._network, observation_space=observation_space))
    told._key, told._calls = policy._key, policy._calls
    return told


def require_fit(policy: MLPPolicy, observation_space: Space, action_space: Space) -> None:
    """Raise unless the policy can act in an env with these single spaces."""
    actions = Actions.of(action_space)
    running.require_inputs(policy._network, observation_space)
    policy._network.require_fit(actions)
    policy._network.require_range_to_explore(actions)


def gives_log_probs(policy: MLPPolicy | None) -> bool:
    return policy is not None and (not policy._network.deterministic or policy._network.epsilon > 0)


def knows_action_space(policy: MLPPolicy) -> bool:
    return policy._network.actions is not None


def recorded_actions(action_space: Space, policy: MLPPolicy | None = None) -> Field:
    """How the kernels give this policy's actions in this space. None acts at random."""
    return running.recorded_field(Actions.of(action_space), at_random=policy is None)


def bind_policy(policy: MLPPolicy | None, observation_space: Space, action_space: Space, threads: int) -> BoundPolicy:
    """For one job in the kernels, in these single spaces. None acts at random."""
    network = None if policy is None else policy._network
    return running.bind(network, observation_space, Actions.of(action_space), threads)


def act(
    policy: MLPPolicy,
    observations: Any,
    action_space: Space,
    key: int,
    call: int,
    *,
    observation_space: Space | None = None,
    action_mask: Any = None,
    ended: Any = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Actions as a rollout records them, and their log-probabilities. Each key and call number has its own draws.

    A row of the mask may allow nothing only where `ended`, a bool or one for each env, is true.
    """
    network, actions = policy._network, Actions.of(action_space)
    rows = running.input_rows(network, observations, observation_space)
    mask = None if action_mask is None or actions.is_box else actions.checked_mask(action_mask, len(rows))
    if mask is not None:
        actions.require_choices(mask, ended)
    return running.act_on_rows(network, actions, rows, mask, key, call)


def choose_among_allowed(
    action_space: Space, action_mask: Any, key: int, call: int, *, ended: Any = True
) -> np.ndarray:
    """Uniformly random actions under a mask, for envs that Python steps."""
    outputs = Actions.of(action_space).outputs
    indifferent, nothing = MLPPolicy([(np.zeros((outputs, 1)), np.zeros(outputs))]), np.zeros((len(action_mask), 1))
    return act(indifferent, nothing, action_space, key, call, action_mask=action_mask, ended=ended)[0]


def taken_actions(policy: MLPPolicy, action_space: Space, recorded: np.ndarray) -> np.ndarray:
    """What the envs get for the actions that `act` gave: members of their space, and within the policy's own."""
    own = policy._network.actions
    return Actions.of(action_space).members(recorded if own is None else own.members(recorded))
