"""Tests that the action masks of Gymnasium's envs are obeyed in every usual form and place, and refused in others."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, flatdim
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import widestep
from widestep import Collector, MLPPolicy


class Doors(gymnasium.Env):
    """Allows one random choice in each component, and pays 1 for taking it. Its observation is that action."""

    _max_episode_steps = 4

    def __init__(self, form=list, place="action_mask", action_space=None, when=lambda steps: True):
        self.form, self.place, self.when = form, place, when
        self.action_space = action_space or Discrete(3)
        self.choices = np.ravel(getattr(self.action_space, "nvec", 3))
        self.observation_space = Box(0, 9, self.choices.shape)
        if place == "observation":
            self.observation_space = Dict(open=self.observation_space, action_mask=MultiBinary(3))
        if place == "method":
            self.action_masks = self.mask

    def mask(self):
        parts = [np.eye(count, dtype=np.int8)[index] for count, index in zip(self.choices, self.open, strict=True)]
        return self.form(parts if len(parts) > 1 else parts[0].tolist())

    def look(self):
        self.open = self.np_random.integers(self.choices)
        seen = self.open.astype(np.float32)
        if self.place == "observation":
            return {"open": seen, "action_mask": self.mask()}, {}
        return seen, {self.place: self.mask()} if self.place != "method" and self.when(self.steps) else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.length = 0, self.np_random.integers(2, 5)
        return self.look()

    def step(self, action):
        reward = float(np.array_equal(np.ravel(action), self.open))
        self.steps += 1
        seen, info = self.look()
        return seen, reward, self.steps == self.length, False, info


def doors(mode="NextStep", vector=SyncVectorEnv, **keywords):
    return vector([lambda: Doors(**keywords)] * 3, autoreset_mode=mode)


def uniform(envs, **keywords):
    outputs = int(np.sum(getattr(envs.single_action_space, "nvec", 3)))
    layer = np.zeros((outputs, flatdim(envs.single_observation_space))), np.zeros(outputs)
    return MLPPolicy([layer], **{"action_space": envs.single_action_space} | keywords)


def assert_obeyed(envs):
    rollout = Collector(envs, uniform(envs), seed=0).collect(20)
    assert rollout.rewards[rollout.valid].all()
    assert rollout.action_masks[rollout.valid].sum() == rollout.actions[rollout.valid].size
    assert widestep.evaluate(envs, uniform(envs), seed=0).min() >= 2


@pytest.mark.parametrize(
    "form", [list, tuple, np.int8, np.uint64, np.float16, np.float64, np.bool_, lambda mask: [x > 0 for x in mask]]
)
def test_every_form_of_a_discrete_mask(form, mode):
    assert_obeyed(doors(mode, form=form))


@pytest.mark.parametrize(
    ("nvec", "form"),
    [
        ([2, 3], tuple),
        ([2, 3], np.concatenate),
        ([2, 3], lambda parts: [part.tolist() for part in parts]),
        ([3, 3, 3], tuple),
        ([3, 3, 3], np.stack),
        ([[2, 3], [4, 2]], lambda parts: (tuple(parts[:2]), tuple(parts[2:]))),
    ],
)
def test_every_form_of_a_multi_discrete_mask(nvec, form, mode):
    assert_obeyed(doors(mode, form=form, action_space=MultiDiscrete(nvec)))


@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("place", ["action_mask", "action_masks", "method", "observation"])
def test_every_place(place, vector, mode):
    envs = doors(mode, vector, place=place)
    try:
        assert_obeyed(envs)
    finally:
        envs.close()


@pytest.mark.parametrize("mode", ["NextStep", "Disabled"])
def test_info_as_a_list(mode):
    assert_obeyed(gymnasium.wrappers.vector.DictInfoToList(doors(mode)))


def test_tensors():
    assert_obeyed(doors(form=pytest.importorskip("torch").tensor))


@pytest.mark.parametrize("place", ["action_mask", "method", "observation"])
def test_ppo_takes_no_forbidden_action(place, mode):
    class Strict(Doors):
        def step(self, action):
            assert action == self.open
            return super().step(action)

    envs = SyncVectorEnv([lambda: Strict(place=place)] * 3, autoreset_mode=mode)
    agent = widestep.PPO(envs, seed=0, n_steps=8, hidden=(8,))
    agent.learn(72)
    assert widestep.evaluate(envs, agent.policy(), seed=0).min() >= 2


@pytest.mark.parametrize("form", [list, np.int8])
def test_an_env_or_a_step_without_a_mask_allows_everything(form, mode):
    makers = [lambda: Doors(when=lambda steps: False), lambda: Doors(form, when=lambda steps: steps % 2 == 0)]
    envs = SyncVectorEnv(makers, autoreset_mode=mode)
    rollout = Collector(envs, uniform(envs), seed=0).collect(40)
    masked = (rollout.episode_steps % 2 == 0) & [False, True]
    np.testing.assert_array_equal(rollout.action_masks.sum(2)[rollout.valid], np.where(masked, 1, 3)[rollout.valid])
    assert rollout.rewards[masked & rollout.valid].all()


@pytest.mark.parametrize("last", [None, [], [0, 0, 0]])
def test_the_mask_at_the_end_of_an_episode_does_not_matter(last, mode):
    class Ending(Doors):
        def mask(self):
            return last if self.steps == self.length else super().mask()

    assert_obeyed(SyncVectorEnv([Ending] * 3, autoreset_mode=mode))


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"form": lambda _: [0, 2]}, r"info\['action_mask'\]\[0\] has shape \(2,\).* 3 choices"),
        ({"form": lambda _: np.ones(4)}, r"has shape \(4,\)"),
        ({"form": lambda _: [0, 1, 2]}, "is 2, but must be true or false"),
        ({"form": lambda _: np.array([0, -np.inf, 0])}, "is -inf"),
        ({"form": lambda _: [0.5, 0.5, 0]}, "is 0.5"),
        ({"form": lambda _: {0, 1}}, "is a set"),
        ({"form": lambda _: "100"}, "is a str"),
        ({"form": lambda _: 5}, r"has shape \(1,\)"),
        ({"form": lambda mask: {"move": mask}}, "must hold real numbers"),
        ({"form": lambda _: [0, 2], "place": "method"}, r"action_masks\(\)\[0\] has shape"),
        ({"form": lambda parts: parts[::-1], "action_space": MultiDiscrete([2, 3])}, r"lengths \[3, 2\]"),
        ({"action_space": Box(0, 1, (3,))}, "need Discrete or MultiDiscrete actions"),
        ({"action_space": MultiBinary(3)}, "need Discrete or MultiDiscrete actions"),
    ],
)
def test_any_other_mask_is_refused_if_the_policy_takes_masks(keywords, words):
    envs = doors(**keywords)
    with pytest.raises((TypeError, ValueError), match=words):
        widestep.PPO(envs, seed=0, n_steps=8).learn(24)
    assert Collector(envs, lambda _: envs.action_space.sample()).collect(5).action_masks is None


def test_a_function_may_name_its_parameter_as_sb3_contrib_does():
    rollout = Collector(doors("SameStep"), lambda _, action_masks: action_masks.argmax(1), seed=0).collect(10)
    assert rollout.rewards.all()


def test_a_policy_of_ours_warns_once_if_it_ignores_the_masks():
    envs = doors()
    for policy in (None, uniform(envs, action_space=None)):
        with pytest.warns(UserWarning, match="give action masks") as caught:
            Collector(envs, policy, seed=0).collect(5)
        assert len(caught) == 1


@pytest.mark.parametrize(
    ("form", "actions"), [(list, Discrete(3)), (np.int8, Discrete(3)), (tuple, MultiDiscrete([2, 3]))]
)
def test_a_direct_call_takes_masks_as_the_envs_give_them(form, actions):
    envs = doors(form=form, action_space=actions)
    for seed in range(5):
        observations, info = envs.reset(seed=seed)
        np.testing.assert_array_equal(uniform(envs)(observations, info["action_mask"]).ravel(), observations.ravel())


def test_a_direct_call_obeys_a_mask_in_the_observations():
    policy = widestep.PPO(doors(place="observation"), seed=0).policy(deterministic=False)
    observations = {"open": np.zeros((60, 1)), "action_mask": np.repeat([[0, 1, 0], [0, 0, 0]], 30, axis=0)}
    assert [set(half) for half in policy(observations).reshape(2, 30).tolist()] == [{1}, {0, 1, 2}]
    assert set(policy(observations, [[1, 0, 0]] * 60)) == {0}


@pytest.mark.parametrize("reuse", [False, True])
def test_masks_may_begin_in_the_middle_of_a_rollout(reuse, mode):
    envs = doors(mode, when=lambda steps: steps > 0)
    unmasked = doors(mode, when=lambda steps: False)
    out = Collector(unmasked, uniform(envs), seed=0).collect(10) if reuse else None
    rollout = Collector(envs, uniform(envs), seed=0).collect(10, out)
    masked = rollout.episode_steps > 0
    np.testing.assert_array_equal(rollout.action_masks.sum(2)[rollout.valid], np.where(masked, 1, 3)[rollout.valid])
    assert rollout.rewards[masked & rollout.valid].all()


@pytest.mark.parametrize("make", [lambda: doors(when=lambda steps: False), lambda: widestep.make_vec("Acrobot-v1", 3)])
def test_a_wrapper_of_the_vector_env_may_have_the_method(make):
    class Masking(gymnasium.vector.VectorWrapper):
        def action_masks(self):
            return np.eye(3)

    envs = gymnasium.vector.VectorWrapper(Masking(make()))
    assert Collector(envs, uniform(envs), seed=0).collect(5).actions.tolist() == [[0, 1, 2]] * 5


def test_a_collector_from_an_older_pickle_keeps_its_masks():
    envs = SyncVectorEnv([Doors] * 3, autoreset_mode="SameStep")
    for env in envs.envs:
        env.when = range(9).__contains__  # A lambda cannot be pickled.
    collector = Collector(envs, policy := uniform(envs), seed=0)
    stepper = collector._gatherer._stepper
    stepper._masks, stepper._caller._inspected = stepper._masks_for(policy), (policy, True)
    assert pickle.loads(pickle.dumps(collector)).collect(5).rewards.all()
