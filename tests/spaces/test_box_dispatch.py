"""Gymnasium's functions on spaces give with our Box what they give with its own, alone, nested and mixed."""

import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import utils
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import utils as vector_utils
from gymnasium.wrappers.utils import create_zero_array
from hypothesis import given, settings
from hypothesis import strategies as st

from widestep.spaces import Box

# A recipe makes a space from a function that makes its boxes.
boxes = st.builds(
    lambda high, shape, dtype: lambda box: box(0, high, shape, dtype),
    st.integers(1, 9),
    st.sampled_from([(), (1,), (2,), (3,), (2, 3)]),
    st.sampled_from([np.float32, np.float64, np.int64, np.uint8]),
)
others = st.sampled_from([lambda _: spaces.Discrete(3), lambda _: spaces.MultiBinary(2), lambda _: spaces.Text(3)])


def nested(parts):
    some = st.lists(parts, min_size=1, max_size=3)
    return st.one_of(
        some.map(lambda recipes: lambda box: spaces.Tuple([recipe(box) for recipe in recipes])),
        some.map(lambda recipes: lambda box: spaces.Dict({str(at): one(box) for at, one in enumerate(recipes)})),
        some.map(lambda recipes: lambda box: spaces.OneOf([recipe(box) for recipe in recipes])),
        boxes.map(lambda recipe: lambda box: spaces.Sequence(recipe(box), stack=True)),
        boxes.map(lambda recipe: lambda box: spaces.Graph(recipe(box), None)),
    )


def through_shared_memory(space, members):
    memory = vector_utils.create_shared_memory(space, len(members))
    for index, member in enumerate(members):
        vector_utils.write_to_shared_memory(space, index, member, memory)
    return vector_utils.read_from_shared_memory(space, memory, len(members))


def results(recipe, classes, count):
    """Return each function's result, or the type of its error. The boxes take each of the classes in turn."""
    turns = itertools.cycle(classes)
    copies = [recipe(lambda *arguments: next(turns)(*arguments)) for _ in range(count)]
    space = copies[0]
    space.seed(0)
    members = [space.sample() for _ in range(count)]

    def joined():
        return vector_utils.concatenate(space, members, vector_utils.create_empty_array(space, count))

    def seen(batch):
        batch.seed(1)
        return repr(batch), list(vector_utils.iterate(batch, batch.sample()))

    calls = {
        "batch_space": lambda: seen(vector_utils.batch_space(space, n=count)),
        "batch_differing_spaces": lambda: seen(vector_utils.batch_differing_spaces(copies)),
        "concatenate": joined,
        "iterate": lambda: list(vector_utils.iterate(vector_utils.batch_space(space, count), joined())),
        "shared memory": lambda: through_shared_memory(space, members),
        "flatdim": lambda: utils.flatdim(space),
        "flatten": lambda: utils.flatten(space, members[0]),
        "unflatten": lambda: utils.unflatten(space, utils.flatten(space, members[0])),
        "flatten_space": lambda: repr(utils.flatten_space(space)),
        "equivalence": lambda: [utils.is_space_dtype_shape_equiv(*pair) for pair in itertools.permutations(copies, 2)],
        "zeros": lambda: create_zero_array(space),
        "json": lambda: space.from_jsonable(space.to_jsonable(members)),
    }
    found = {}
    for name, call in calls.items():
        try:
            found[name] = call()
        except Exception as error:
            found[name] = type(error).__name__
    return found


@settings(max_examples=60)
@given(
    st.recursive(boxes | boxes | others, nested, max_leaves=4),
    st.sampled_from([[Box], [Box], [Box, spaces.Box], [spaces.Box, Box, Box]]),
    st.integers(1, 3),
)
def test_every_function_gives_what_it_gives_for_gymnasiums_box(recipe, classes, count):
    ours, theirs = results(recipe, classes, count), results(recipe, [spaces.Box], count)
    for name, expected in theirs.items():
        assert data_equivalence(ours[name], expected, exact=True), name


def test_boxes_that_differ_are_still_told_apart():
    ours = Box(0, 1, (2,))
    for other in (spaces.Box(0, 1, (3,)), Box(0, 1, (2,), np.float64), spaces.MultiBinary(2)):
        assert not utils.is_space_dtype_shape_equiv(ours, other)
        assert not utils.is_space_dtype_shape_equiv(other, ours)
    with pytest.raises((TypeError, AssertionError), match="same type"):
        vector_utils.batch_differing_spaces([ours, spaces.Discrete(2)])
    assert type(vector_utils.batch_differing_spaces([ours, Box(0, 2, (2,))])) is Box


class Echo(gymnasium.Env):
    def __init__(self):
        self.observation_space = self.action_space = spaces.Tuple([Box(0, 9, (1,)), Box(0, 9, (1,))])

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return action, 0.0, False, False, {}


@pytest.mark.parametrize("mode", ["same", "different"])
def test_each_env_gets_its_own_part_of_a_tuple_of_actions(mode):
    envs = gymnasium.vector.SyncVectorEnv([Echo] * 2, observation_mode=mode)
    envs.reset()
    actions = np.float32([[1], [2]]), np.float32([[3], [4]])
    np.testing.assert_equal(envs.step(actions)[0], actions)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("given_dtype", [np.float16, np.float32, np.float64, np.longdouble])
@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_an_infinite_bound_of_an_integer_box_is_the_dtypes_limit(given_dtype, dtype):
    low, high = np.array([[0, 0, -np.inf, -np.inf], [1, np.inf, 5, np.inf]], given_dtype)
    box, limits = Box(low, high, dtype=dtype, seed=0), np.iinfo(dtype)
    assert (box.low.tolist(), box.high.tolist()) == ([0, 0, limits.min, limits.min], [1, limits.max, 5, limits.max])
    assert (box.bounded_below.tolist(), box.bounded_above.tolist()) == ([1, 1, 0, 0], [1, 0, 1, 0])
    assert box.sample() in box
    assert abs(box.sample_batch(50)).max() < 20


def test_finite_bounds_of_an_integer_box_never_wrap():
    assert Box(np.zeros(1), np.array([float(2**63 - 1)]), dtype=np.int64).high.tolist() == [2**63 - 1]
    assert Box(np.zeros(1), np.float32([2**32 - 1]), dtype=np.uint32).high.tolist() == [2**32 - 1]
    for low, high in [([0, 0], [300, np.inf]), ([-300, -np.inf], [0, 0]), ([0, np.inf], [1, np.inf])]:
        with pytest.raises(ValueError, match="out of bounds"):
            Box(np.array(low, float), np.array(high, float), dtype=np.int8)
