"""Tests registration, attributes and Gymnasium's vector wrappers against `SyncVectorEnv`."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers
from support import assert_same_bits, play, random_actions, run_python, sync_envs

import widestep
from widestep._base.trees import leaves
from widestep._tasks.registry import find_task

UNIT = {"min_obs": np.float32(0), "max_obs": np.float32(1)}
WRAPPERS = {
    "ClipAction": {},
    "ClipReward": {"min_reward": -3, "max_reward": -1},
    "DictInfoToList": {},
    "DtypeObservation": {"dtype": np.float64},
    "FlattenObservation": {},
    "NormalizeObservation": {},
    "NormalizeReward": {},
    "RecordEpisodeStatistics": {},
    "RescaleAction": {"min_action": np.float32(-5), "max_action": np.float32(5)},
    "RescaleObservation": UNIT,
    "ReshapeObservation": {"shape": (3, 1)},
    "TransformAction": {"func": lambda actions: -actions},
    "TransformObservation": {"func": lambda observations: 2 * observations},
    "TransformReward": {"func": lambda rewards: rewards + 1},
    "VectorizeTransformAction": {"wrapper": gymnasium.wrappers.ClipAction},
    "VectorizeTransformObservation": {"wrapper": gymnasium.wrappers.RescaleObservation, **UNIT},
    "VectorizeTransformReward": {"wrapper": gymnasium.wrappers.ClipReward, "min_reward": -2},
    "NumpyToTorch": {},
    "ArrayConversion": {"env_xp": np, "target_xp": np},
}
CONVERTERS = ("NumpyToTorch", "ArrayConversion")
ELSEWHERE = {"RecordVideo", "HumanRendering"}  # test_drawing.py covers these.
FOR_OTHER_ENVS = {"FilterObservation", "GrayscaleObservation", "ResizeObservation", "JaxToNumpy", "JaxToTorch"}


def test_every_wrapper_is_accounted_for():
    assert set(wrappers.__all__) <= WRAPPERS.keys() | ELSEWHERE | FOR_OTHER_ENVS


def wrapped_run(envs, name):
    """Run the envs under the named Gymnasium wrapper, and return the wrapped envs and all their outputs."""
    envs = getattr(wrappers, name)(envs, **WRAPPERS[name])
    outputs = [envs.reset(seed=3)[0]]
    convert = pytest.importorskip("torch").as_tensor if name == "NumpyToTorch" else np.asarray
    for actions in random_actions(envs.unwrapped, 25):
        *arrays, info = envs.step(convert(actions))
        outputs += arrays
        if name == "RecordEpisodeStatistics" and "episode" in info:
            outputs += [info["episode"]["r"], info["episode"]["l"]]
        if name == "DictInfoToList":
            outputs += leaves(tuple(info))
        if (ended := np.asarray(arrays[3])).any() and envs.metadata["autoreset_mode"] == AutoresetMode.DISABLED:
            outputs.append(envs.reset(options={"reset_mask": convert(ended)})[0])
    return envs, [np.asarray(array) for array in outputs]


def modes_of(name):
    """Return the autoreset modes in which the wrapper works on `SyncVectorEnv`."""
    if name == "NormalizeObservation":
        return ["NextStep"]
    if "Observation" in name or name in CONVERTERS:
        return ["NextStep", "Disabled"]
    return ["NextStep", "SameStep", "Disabled"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "mode"), [(name, mode) for name in WRAPPERS for mode in modes_of(name)])
def test_wrappers_act_as_on_sync_vector_env(name, mode):
    if name in CONVERTERS:
        pytest.importorskip("array_api_compat")
    theirs, expected = wrapped_run(sync_envs("Pendulum-v1", 3, mode, max_episode_steps=7), name)
    envs = widestep.make_vec("Pendulum-v1", 3, exact=True, autoreset_mode=mode, max_episode_steps=7)
    ours, outputs = wrapped_run(envs, name)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert_same_bits(outputs, expected)


def test_gymnasium_imports_us_by_the_prefixed_id():
    code = """
        import gymnasium
        envs = gymnasium.make_vec("widestep:widestep/CartPole-v1", 8, disable_env_checker=True, gravity=3)
        direct = type(envs).__bases__ == (gymnasium.vector.VectorEnv,)
        print(direct, envs.spec.max_episode_steps, envs.params["gravity"][7])
    """
    assert run_python(code) == "True 500 3.0"


@pytest.mark.parametrize(("limit", "truncates"), [(None, [199]), (-1, []), (120, [119])])
def test_gymnasium_passes_the_limit_on(limit, truncates):
    envs = gymnasium.make_vec("widestep/Pendulum-v1", max_episode_steps=limit)
    envs.reset(seed=0)
    assert list(np.flatnonzero(play(envs, random_actions(envs, 220))[3])) == truncates


def test_the_spec_makes_the_same_envs():
    envs = widestep.make_vec("Pendulum-v1", 5, g=3, max_episode_steps=4, autoreset_mode=AutoresetMode.SAME_STEP)
    again = gymnasium.make_vec(envs.spec)
    assert_same_bits(envs.reset(seed=0)[:1], again.reset(seed=0)[:1])
    actions = random_actions(envs, 10)
    assert_same_bits(play(envs, actions), play(again, actions))


def test_what_trainers_look_for(mode):
    envs, other = widestep.make_vec("CartPole-v1", autoreset_mode=mode), widestep.make_vec("CartPole-v1")
    assert envs.autoreset_mode is envs.metadata["autoreset_mode"] is AutoresetMode(mode)
    assert envs.metadata is not other.metadata
    assert not hasattr(envs, "state")
    assert isinstance(envs.observation_space, Box)


def both(task="CartPole-v1"):
    """Return our exact-mode envs and Gymnasium's, after the same seed and the same three steps."""
    pair = widestep.make_vec(task, 3, exact=True), sync_envs(task, 3)
    for envs in pair:
        envs.reset(seed=5)
        play(envs, random_actions(envs, 3))
    return pair


def test_attributes_read_as_on_sync_vector_env(task):
    ours, theirs = both(task)
    shared = [
        name for name in [*ours.params, *find_task(task).definition.derived] if theirs.envs[0].has_wrapper_attr(name)
    ]
    assert len(shared) >= 6
    for name in (
        *shared,
        "state",
        "np_random_seed",
        "_elapsed_steps",
        "_max_episode_steps",
        "render_mode",
        "action_space",
    ):
        assert isinstance(ours.get_attr(name), tuple)
        np.testing.assert_equal(np.array(ours.call(name)), np.array(theirs.call(name)))
    assert [each.random() for each in ours.get_attr("np_random")] == [
        each.random() for each in theirs.get_attr("np_random")
    ]


def test_attributes_are_set_as_on_sync_vector_env():
    ours, theirs = both()
    for envs in (ours, theirs):
        envs.set_attr("gravity", [3.0, 9.0, 20.0])
        envs.set_attr("masscart", 2.0)
        envs.set_attr("total_mass", 2.1)
        envs.set_attr("state", np.array([0.1, 0, 0, 0]))
        envs.set_attr("doubled", lambda value: 2 * value)
        assert envs.get_attr("gravity") == (3.0, 9.0, 20.0)
        assert envs.call("doubled", 4) == (8, 8, 8)
    actions = random_actions(ours, 50)
    assert_same_bits(play(ours, actions), play(theirs, actions))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda envs: envs.get_attr("gravty"), AttributeError, "did you mean 'gravity'"),
        (lambda envs: envs.set_attr("lenght", 1), AttributeError, "did you mean 'length'"),
        (lambda envs: envs.set_attr("gravity", [1, 2]), ValueError, "length 2, but there are 3 envs"),
        (lambda envs: envs.set_attr("total_mass", 5), ValueError, "derives"),
        (lambda envs: envs.set_attr("spec", None), AttributeError, "cannot be set"),
        (lambda envs: envs.call(3), TypeError, "string"),
    ],
)
def test_bad_attributes(call, error, words):
    with pytest.raises(error, match=words):
        call(widestep.make_vec("CartPole-v1", 3))
