"""What an off-policy agent learns and remembers: its networks, its replay buffer and the statistics of its inputs."""

import copy
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import Space, spaces

from widestep._base.files import Arrays, require_layout
from widestep._base.flattening import flattened
from widestep._base.inputs import whole_number
from widestep._base.memory import require_memory
from widestep._base.stored_spaces import store_space, stored_space
from widestep._base.stored_trees import under_prefix, with_prefixes
from widestep._env.step_results import Observations
from widestep._learn.algorithms.off_policy.replay import ReplayBuffer
from widestep._learn.algorithms.off_policy.settings import OffPolicySettings
from widestep._learn.algorithms.off_policy.transitions import Transitions
from widestep._learn.normalizer import UnitFreeNormalizer
from widestep._native.replay_learner import NOISE_PADDING, ReplayLearner
from widestep._policy.live import LivePolicy, is_same_space
from widestep._policy.mlp import MLPPolicy
from widestep._policy.trainable import InputScaling, TrainableMLP, learner_kernels

_SPACES = ("observation_space", "action_space")
_MEASURING_INTERVAL = 256  # The statistics of the observations are brought up to date after this many transitions.
_MAX_DRAWS_AT_ONCE = 2**16  # The samples of several gradient steps are drawn together, up to this many.


class OffPolicyModel:
    """The part of a model that SAC, TD3 and DQN share.

    A subclass names its networks in `_network_sizes`, and implements the other methods that raise NotImplementedError.

    Attributes:
        settings: The settings in force. Call `prepare` after assigning them, or the action space.
        networks: The networks by name. Each "target_" one follows the network that the rest of its name gives.
        steps_seen: The env steps that have been collected, including those that only reset an env.
    """

    METRICS: ClassVar[tuple[str, ...]]  # The learner's sums come in this order.
    ACTING_NETWORK: ClassVar[str]

    settings: Any

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        settings: OffPolicySettings,
        threads: int,
        backend: str | None,
    ) -> None:
        self.observation_space, self.action_space, self.settings = observation_space, action_space, settings
        self._inputs = whole_number(spaces.flatdim(observation_space), "the size of an observation", 1)
        self._action_size, choices = self._action_sizes()
        self.replay = ReplayBuffer(settings.buffer_size, self._inputs, self._action_size, choices)
        self.networks = {
            name: TrainableMLP(
                (inputs, *settings.hidden, outputs),
                settings.activation,
                threads,
                backend,
                batch_size=settings.batch_size,
            )
            for name, (inputs, outputs) in self._network_sizes().items()
        }
        natives = {name: network.native for name, network in self.networks.items()}
        self._learner = ReplayLearner(
            learner_kernels(backend).TABLE_ADDRESS,
            [native for name, native in natives.items() if name.startswith("critic")],
            [native for name, native in natives.items() if name.startswith("target_critic")],
            natives.get("actor"),
            natives.get("target_actor"),
        )
        self._normalizer = UnitFreeNormalizer(self._inputs, settings.gamma)
        self._rng = np.random.default_rng(0)  # It draws the batches and their noise.
        self.steps_seen = self._measured = 0
        self._live_space: Space | None = None  # This is a copy of the action space of the live policy.
        self.draws, self.noise = np.zeros((0, 0)), np.zeros(0, np.float32)

    def _action_sizes(self) -> tuple[int, int]:
        """Check the action space. Return the numbers in a stored action, and the length of a mask."""
        raise NotImplementedError

    def _network_sizes(self) -> Mapping[str, tuple[int, int]]:
        """Return the number of inputs and of outputs of each network."""
        raise NotImplementedError

    def _policy_options(self, deterministic: bool) -> dict[str, Any]:
        """Return the keywords that make an `MLPPolicy` of the acting network."""
        raise NotImplementedError

    def _critic_scaling(self, scaling: InputScaling) -> InputScaling:
        """Return the scaling of a critic's inputs, given that of the observations."""
        raise NotImplementedError

    def _values(self, rows: np.ndarray) -> np.ndarray:
        """Return the (samples,) values of flattened observations under the deterministic policy."""
        raise NotImplementedError

    def explore(self, progress: float) -> None:
        """Set how the live policy explores, once this fraction of the steps of `learn` has been taken."""
        raise NotImplementedError

    def initialize(self, rng: np.random.Generator) -> None:
        """Draw the first weights as PyTorch does, and seed the batches."""
        for name, network in self.networks.items():
            if name.startswith("target_"):
                network.native.move_toward(self.networks[name.removeprefix("target_")].native, 1)
            else:
                network.initialize_uniform(rng)
        self._rng = np.random.default_rng(rng.integers(2**62))

    def prepare(self) -> None:
        """Put the settings and the action space in force."""
        self._learner.gamma, self._learner.tau = self.settings.gamma, self.settings.tau
        if not is_same_space(self._live_space, self.action_space):
            policy = MLPPolicy(**self._policy_arguments(self._live_options()))
            self._live = LivePolicy(policy)
            self._use_statistics()
            self._live_space = copy.deepcopy(self.action_space)
        self._live.follow_weights(self.networks[self.ACTING_NETWORK].layers)

    def _live_options(self) -> dict[str, Any]:
        return self._policy_options(deterministic=True)

    @property
    def live_policy(self) -> MLPPolicy:
        return self._live.policy

    @property
    def is_warming_up(self) -> bool:
        """Whether the actions are still to be uniformly random."""
        return self.steps_seen < self.settings.learning_starts

    def _policy_arguments(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "layers": self.networks[self.ACTING_NETWORK].layers,
            "activation": self.settings.activation,
            "action_space": self.action_space,
            "normalize": self._normalizer.for_policy() if self.settings.normalize else None,
            **options,
        }

    def policy(self, deterministic: bool, seed: int) -> MLPPolicy:
        """Return a copy of the policy, which takes observations and gives actions in the envs' units."""
        return MLPPolicy(**self._policy_arguments(self._policy_options(deterministic)), seed=seed)

    def values(self, observations: Observations) -> np.ndarray:
        rows = flattened(self.observation_space, observations, "observations")
        self.prepare()
        return self._values(rows.reshape(-1, self._inputs)).reshape(rows.shape[:-1])

    def _use_statistics(self) -> None:
        normalizes = self.settings.normalize
        self._scaling = self._normalizer.input_scaling() if normalizes else InputScaling.identity(self._inputs)
        self._record_scaling = self._critic_scaling(self._scaling)
        if normalizes and (statistics := self._normalizer.for_policy()):
            self._live.normalize(*statistics[:2])

    def remember(self, transitions: Transitions, steps: int) -> None:
        """Add the transitions of this many env steps to the buffer."""
        self.replay.add(*transitions)
        self.steps_seen += steps

    def train(self, steps: int, learning_rate: float) -> None:
        """Take some gradient steps, or raise FloatingPointError at the first that is not finite."""
        replay, learner, batch_size = self.replay, self._learner, self.settings.batch_size
        if not replay.added:
            return
        if self.settings.normalize and (not self._measured or replay.added >= self._measured + _MEASURING_INTERVAL):
            later = self._normalizer.after_observations(replay.latest_observations(replay.added - self._measured))
            # If Ctrl-C comes before the new statistics are in use, the next `prepare` must put them in use.
            live_space, self._live_space = self._live_space, None
            self._normalizer, self._measured = later, replay.added
            self._use_statistics()
            self._live_space = live_space
        learner.learning_rate = learning_rate
        while steps > 0:
            self._draw(min(steps, max(_MAX_DRAWS_AT_ONCE // batch_size, 1)), batch_size)
            if not learner.train(
                replay.records, len(replay), replay.forbidden, self._record_scaling, self.draws, self.noise
            ):
                raise FloatingPointError("a loss or its gradient is not finite")
            steps -= len(self.draws)
        self._live.follow_weights(self.networks[self.ACTING_NETWORK].layers)

    def _draw(self, steps: int, batch_size: int) -> None:
        """Fill `draws` and `noise` for some gradient steps, in the form that `ReplayLearner.train` takes."""
        if self.draws.shape != (steps, batch_size):
            normals = 2 * steps * batch_size * self._action_size * ("actor" in self.networks)
            require_memory(8 * steps * batch_size + 4 * normals, f"batch_size={batch_size}")
            self.noise, self.draws = np.zeros(normals + NOISE_PADDING, np.float32), np.zeros((steps, batch_size))
        self._rng.random(out=self.draws)
        self._rng.standard_normal(dtype=np.float32, out=self.noise[:-NOISE_PADDING])

    def take_metrics(self) -> dict[str, float]:
        """Return the means of the losses since the last call. Each is NaN if there has been no step for it."""
        sums, terms = self._learner.sums.tolist(), self._learner.terms.tolist()
        self._learner.sums[:] = self._learner.terms[:] = 0
        return {name: sums[k] / terms[k] if terms[k] else math.nan for k, name in enumerate(self.METRICS)}

    def backup(self) -> list[Any]:
        """Return a copy of all that gradient steps change, for `roll_back`."""
        natives = [network.native for network in self.networks.values()]
        return [self._learner.entropy_state.copy(), *((native.state.copy(), native.steps) for native in natives)]

    def roll_back(self, backup: list[Any]) -> None:
        self._learner.entropy_state[...], *states = backup
        for network, (state, steps) in zip(self.networks.values(), states, strict=True):
            network.native.state[...], network.native.steps = state, steps
            network.native.weights_changed()

    def has_overflowed(self) -> bool:
        return any(network.has_overflowed() for network in self.networks.values())

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        """Return the header and the arrays that store the model in a file."""
        networks: Arrays = {"entropy_state": self._learner.entropy_state.copy()}
        for name, network in self.networks.items():
            networks |= network.state(name, with_moments=not name.startswith("target_"))
            networks[f"adam_steps.{name}"] = np.array(network.native.steps, np.int64)
        arrays = with_prefixes(networks=networks, normalizer=self._normalizer.state(), replay=self.replay.state())
        header = {name: store_space(getattr(self, name), name, arrays) for name in _SPACES}
        counts = {"steps_seen": self.steps_seen, "measured": self._measured}
        return header | counts | {"generator": self._rng.bit_generator.state}, arrays

    @classmethod
    def from_parts(
        cls, header: dict[str, Any], arrays: Arrays, settings: OffPolicySettings, threads: int, backend: str | None
    ) -> Self:
        """Rebuild the model that `parts` described."""
        observation_space, action_space = (stored_space(header[name], name, arrays) for name in _SPACES)
        model = cls(observation_space, action_space, settings, threads, backend)
        networks = under_prefix(arrays, "networks")
        for name, network in model.networks.items():
            network.restore(networks, name, with_moments=not name.startswith("target_"))
            network.restore_steps(networks, f"adam_steps.{name}")
        model._learner.entropy_state[...] = require_layout(networks, "entropy_state", (4,), np.float64)
        model._normalizer.restore(under_prefix(arrays, "normalizer"))
        model.replay.restore(under_prefix(arrays, "replay"))
        model.steps_seen = whole_number(header["steps_seen"], "steps_seen", 0)
        model._measured = whole_number(header["measured"], "measured", 0, model.replay.added)
        model._rng.bit_generator.state = header["generator"]
        return model
