"""Tests that the manual's recipe writes one ONNX file, which ONNX Runtime runs as the policy does."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatdim
from manual import function_in
from networks import random_layers

from widestep import MLPPolicy
from widestep._policy.mlp import with_observation_space

torch, runtime = pytest.importorskip("torch"), pytest.importorskip("onnxruntime")

from torch.utils._pytree import tree_leaves, tree_map  # noqa: E402

NESTED = Dict(
    [
        ("z", Box(-1, 1, (2, 2), np.float64)),
        ("image", Box(0, 9, (2, 3), np.uint8)),
        ("inner", Dict(dials=MultiDiscrete([2, 3], np.int8, start=[1, -1]), flags=MultiBinary(2))),
        ("pair", Tuple([Discrete(3, start=2), Box(-1, 1, ())])),
        ("small", Dict(a=MultiDiscrete([3], np.uint8), b=MultiDiscrete([3], np.int16), c=Box(0, 1, (2,), np.bool_))),
    ]
)
CASES = {
    "nested": (NESTED, Box(-2, 2, (4,))),
    "tuple": (Tuple([Discrete(4), Box(-1, 1, (3,))]), Box(-3, 3, (4,), np.int32)),
    "discrete": (Discrete(5), Discrete(4)),
    "float64": (Box(-1, 1, (3,), np.float64), Box(-1, 1, (4,), np.float64)),
}


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", CASES)
def test_the_file_runs_alone_at_any_batch_size(name, tmp_path):
    space, action_space = CASES[name]
    layers = random_layers((flatdim(space), 128, 4))  # The exporter moves only large weights to a second file.
    policy = with_observation_space(MLPPolicy(layers, deterministic=True, action_space=action_space), space)
    names = [f"part_{index}" for index in range(len(tree_leaves(space.sample())))]
    export = function_in("policies.md", "export", torch=torch, np=np, tree_map=tree_map)
    export(policy, space, tmp_path / "policy.onnx", names)

    (file,) = tmp_path.iterdir()
    session = runtime.InferenceSession(file.read_bytes())
    space.seed(0)
    for count in (1, 50):
        observations = tree_map(lambda *parts: np.stack(parts), *(space.sample() for _ in range(count)))
        (actions,) = session.run(None, dict(zip(names, tree_leaves(observations), strict=True)))
        assert actions.dtype == action_space.dtype
        np.testing.assert_allclose(actions, policy(observations), atol=1e-4)
