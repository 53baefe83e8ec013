"""Wrapped envs in the kernel, against the same wrappers stepped by hand."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from support import FIXTURES, assert_same_bits, play, random_actions

import widestep
from widestep import Collector, MLPPolicy
from widestep.wrappers import (
    ClipAction,
    ClipReward,
    FrameStackObservation,
    NormalizeObservation,
    NormalizeReward,
    ObservationNoise,
    RecordEpisodeStatistics,
    RepeatAction,
    RescaleAction,
)

STACKS = {
    "usual": lambda e: ClipReward(NormalizeReward(NormalizeObservation(ClipAction(RecordEpisodeStatistics(e)))), -2, 2),
    "repeat": lambda e: RecordEpisodeStatistics(FrameStackObservation(RepeatAction(RescaleAction(e, 0, 1), 3), 2)),
    "repeat last": lambda e: RepeatAction(ObservationNoise(RecordEpisodeStatistics(ClipAction(e)), 0.1), 4),
    "stack first": lambda e: NormalizeObservation(
        ObservationNoise(FrameStackObservation(ObservationNoise(e, 0.3), 3, padding_type="zero"), 0.1), clip=1.5
    ),
    "stack last": lambda e: FrameStackObservation(NormalizeObservation(ClipAction(RescaleAction(e, -1, 1))), 4),
}


@pytest.fixture(params=STACKS)
def stack(request):
    return STACKS[request.param]


def layers(envs, kind=gymnasium.vector.VectorWrapper):
    return [envs] * isinstance(envs, kind) + layers(envs.env, kind) if hasattr(envs, "env") else []


def made(stack, num_envs=70, task="Pendulum-v1", **keywords):
    return stack(widestep.make_vec(task, num_envs, **{"max_episode_steps": 13} | keywords))


def policy_for(envs, **keywords):
    inputs, outputs = gymnasium.spaces.flatdim(envs.single_observation_space), envs.single_action_space.shape[0]
    return MLPPolicy([(np.random.default_rng(0).normal(size=(outputs, inputs)), np.zeros(outputs))], **keywords)


def hold_statistics(envs):
    for layer in layers(envs, NormalizeObservation | NormalizeReward):
        layer.update_running_mean = False


def by_hand(envs, actions):
    """Observations before and after each step, rewards and flags, as a rollout has them."""
    space, mode, steps = envs.single_action_space, envs.unwrapped.autoreset_mode.value, []
    observations = envs.reset(seed=0)[0]
    for action in actions:
        later, rewards, terminated, truncated, info = envs.step(np.clip(action, space.low, space.high))
        ended, after = terminated | truncated, later.copy()
        if "final_obs" in info:
            after[ended] = info["final_obs"][ended]
        if mode == "Disabled" and ended.any():
            later = envs.reset(options={"reset_mask": ended})[0]
        steps.append((observations, after, rewards, terminated, truncated))
        observations = later
    return [np.array(arrays) for arrays in zip(*steps, strict=True)]


def fields(*rollouts):
    names = ("observations", "next_observations", "rewards", "terminated", "truncated")
    return [np.concatenate([getattr(rollout, name) for rollout in rollouts]) for name in names]


@pytest.mark.parametrize("task", ["Pendulum-v1", "Hopper-v5", "Ant-v5"])
def test_the_kernel_gives_what_steps_give(stack, mode, task):
    envs = made(stack, task=task, autoreset_mode=mode, max_episode_steps=13 if task == "Pendulum-v1" else 30)
    Collector(envs, seed=1).collect(5)
    hold_statistics(envs)
    twin = copy.deepcopy(envs)
    collector = Collector(envs, policy_for(envs, log_std=0.0), seed=0)
    assert collector.runs_in_kernel
    rollouts = [collector.collect(steps) for steps in (1, 12, 25)]
    actions = np.concatenate([rollout.actions for rollout in rollouts])
    assert_same_bits(fields(*rollouts), by_hand(twin, actions))
    for one, other in zip(*(layers(each, RecordEpisodeStatistics) for each in (envs, twin)), strict=True):
        assert one.episode_count == other.episode_count > 70
        assert sorted(one.length_queue) == sorted(other.length_queue) or task != "Pendulum-v1"
        np.testing.assert_allclose(one.episode_returns, other.episode_returns, rtol=1e-6, atol=1e-6)
        np.testing.assert_array_equal(one.episode_lengths, other.episode_lengths)
    assert_same_bits(play(envs, actions[:15]), play(twin, actions[:15]))


def test_the_two_paths_can_take_turns(stack, mode):
    envs, twin = (made(stack, autoreset_mode=mode) for _ in range(2))
    hold_statistics(envs), hold_statistics(twin)
    network = policy_for(envs, log_std=0.0, deterministic=True)
    mixed, plain = Collector(envs, seed=0), Collector(twin, network, seed=0)
    for turn, steps in enumerate([3, 10, 6, 7]):
        mixed.set_policy(network if turn % 2 else lambda observations: network(observations.reshape(70, -1)))
        assert mixed.runs_in_kernel == bool(turn % 2)
        one, other = mixed.collect(steps), plain.collect(steps)
        assert_same_bits(
            [*fields(one), one.valid, one.episode_steps], [*fields(other), other.valid, other.episode_steps]
        )
    assert mixed.stats.summary() == pytest.approx(plain.stats.summary())


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_statistics_stand_still_in_a_rollout_and_then_take_it_all_in(mode):
    envs, twin = (made(lambda e: NormalizeReward(NormalizeObservation(e)), autoreset_mode=mode) for _ in range(2))
    collector, bare = Collector(envs, seed=0), Collector(made(lambda e: e, autoreset_mode=mode), seed=0)
    for _ in range(2):
        before, scale = copy.deepcopy(envs.env.obs_rms), np.sqrt(envs.return_rms.var + 1e-8)
        rollout, raw = collector.collect(20), bare.collect(20)
        expected = (raw.observations - before.mean) / np.sqrt(before.var + 1e-8)
        np.testing.assert_allclose(rollout.observations, expected, atol=1e-5)
        np.testing.assert_allclose(rollout.rewards, raw.rewards / scale, rtol=1e-6)
    assert collector.stats.summary() == bare.stats.summary()
    by_hand(twin, Collector(made(lambda e: e, autoreset_mode=mode), seed=0).collect(40).actions)
    for one, other in [(envs.env.obs_rms, twin.env.obs_rms), (envs.return_rms, twin.return_rms)]:
        for name in ("mean", "var", "count"):
            np.testing.assert_allclose(getattr(one, name), getattr(other, name), rtol=1e-9)


@pytest.mark.parametrize("python", [False, True])
def test_evaluate_gives_the_envs_own_returns_and_leaves_the_statistics(stack, python):
    envs = made(stack)
    Collector(envs, seed=1).collect(20)
    kept = ("obs_rms", "return_rms", "return_queue", "episode_count")

    def statistics():
        return pickle.dumps([getattr(layer, name, None) for layer in layers(envs) for name in kept])

    before, twin, network = statistics(), copy.deepcopy(envs), policy_for(envs, log_std=0.0, deterministic=True)
    returns = widestep.evaluate(envs, (lambda seen: network(seen.reshape(70, -1))) if python else network, seed=0)
    assert statistics() == before
    hold_statistics(twin)
    collector = Collector(twin, network, seed=0)
    rollout = collector.collect(13)
    assert returns.shape == (70,)
    first = rollout.truncated[:, 0].argmax() + 1
    again = Collector(twin, network, seed=0)
    again.collect(int(first))
    assert returns.mean() == pytest.approx(again.stats.summary()["return_mean"], rel=1e-6)
    assert returns.mean() < -30  # Pendulum's own, not clipped or scaled


def test_a_collector_sees_the_own_returns_of_any_envs():
    make = lambda: gymnasium.make_vec("Pendulum-v1", 3, vectorization_mode="sync", max_episode_steps=5)  # noqa: E731
    wrapped = gymnasium.wrappers.vector.DictInfoToList(ClipReward(NormalizeReward(make()), -0.1))
    collectors = [Collector(envs, lambda _: np.zeros(3), seed=0) for envs in (wrapped, make())]
    assert [collector.collect(12).rewards.min() >= -0.1 for collector in collectors] == [True, False]
    assert collectors[0].stats.summary() == collectors[1].stats.summary()


def test_other_orders_and_subclasses_are_stepped_from_python():
    class Doubled(ClipAction):
        def step(self, actions):
            return super().step(2 * actions)

    own = made(lambda e: RepeatAction(e, 2))
    for wrap in (lambda e: RepeatAction(NormalizeReward(e), 2), lambda e: Doubled(RepeatAction(e, 2))):
        collector, expected = (Collector(envs, lambda _: np.zeros(70), seed=0) for envs in (made(wrap), own))
        assert not Collector(made(wrap)).runs_in_kernel
        collector.collect(9), expected.collect(9)
        assert collector.stats.summary() == pytest.approx(expected.stats.summary())


def test_threads_and_backends_change_nothing(stack, backend):
    runs = []
    for keywords in ({"num_threads": 1, "backend": "baseline"}, {"backend": backend}):
        envs = made(stack, 3000, **keywords)
        collector = Collector(envs, seed=0)
        runs.append(
            fields(collector.collect(20), collector.collect(20))
            + play(envs, random_actions(made(lambda e: e, 3000), 9))
        )
    assert_same_bits(*runs)


def test_a_pickle_goes_on_bit_for_bit(stack, mode):
    envs, actions = made(stack, autoreset_mode=mode), random_actions(made(lambda e: e), 30)
    envs.reset(seed=0)
    play(envs, actions[:13])
    loaded = pickle.loads(pickle.dumps(envs))
    assert_same_bits(play(loaded, actions), play(envs, actions))


def all_nine():
    envs = made(lambda e: STACKS["usual"](ObservationNoise(STACKS["repeat"](e).env, 0.1)), 3)
    envs.reset(seed=0)
    play(envs, random_actions(made(lambda e: e, 3), 8))
    return envs


@pytest.mark.parametrize("version", [1, 2])
def test_the_stored_pickle_goes_on(version):
    stored, actions = (
        pickle.loads((FIXTURES / f"wrappers-{version}.pickle").read_bytes()),
        np.linspace(0, 1, 60).reshape(20, 3, 1),
    )
    assert {type(layer).__name__ for layer in layers(stored)} == set(widestep.wrappers.__all__)
    assert_same_bits(play(stored, actions), play(all_nine(), actions))


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_pickle_has_the_attributes_of_new_wrappers(version):
    stored = pickle.loads((FIXTURES / f"wrappers-{version}.pickle").read_bytes())
    for old, new in zip(layers(stored), layers(copy.deepcopy(all_nine())), strict=True):
        assert vars(old).keys() == vars(new).keys()


def test_a_pickle_holds_no_private_name_of_a_wrapper():
    envs = all_nine()
    assert b"widestep.wrappers._" not in pickle.dumps(envs)
    for layer in layers(envs):
        pickled = layer.__getstate__()
        assert pickled["attributes"] == {}
        assert not any(name.startswith("_") for name in pickled["state"])


class Annotated(ClipAction):
    """A user's subclass, whose attributes have names that widestep's wrappers also use in pickles."""

    def __init__(self, env):
        super().__init__(env)
        self.maps, self._std = "public", "private"


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_a_users_attributes_survive(duplicate):
    envs = made(lambda e: Annotated(NormalizeReward(e)))
    envs.env.notes = ["set", "by", "hand"]
    twin = duplicate(envs)
    assert (type(twin), twin.maps, twin._std, twin.env.notes) == (Annotated, "public", "private", envs.env.notes)
    twin.reset(seed=0)
    twin.step(np.full((70, 1), 9.0))


def test_a_users_attributes_survive_in_format_1():
    envs = made(Annotated)
    state = envs.__getstate__()["state"]
    old_names = {"env": "env", "inner_action_space": "_space", "records_raw_rewards": "_keeps_own_rewards"}
    attributes = {old_names.get(name, f"_{name}"): value for name, value in state.items()}
    attributes |= {"_own_rewards": None, "_tally": None, "maps": "public", "_std": "private"}
    loaded = Annotated.__new__(Annotated)
    loaded.__setstate__({"format_version": 1, "attributes": attributes})
    assert vars(loaded).keys() == vars(envs).keys()
    assert (loaded.maps, loaded._std) == ("public", "private")


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_envs_stepped_by_id_go_through_the_wrappers_as_all_do(stack, mode):
    envs, twin = (made(stack, autoreset_mode=mode) for _ in range(2))
    for each in (envs, twin):
        each.reset(seed=0)
        hold_statistics(each)
    rng = np.random.default_rng(0)
    for action in random_actions(made(lambda e: e), 30):
        *expected, info = twin.step(action)
        for ids in np.split(rng.permutation(70), [0, 9]):
            *found, own = envs.step(action[ids], env_ids=ids)
            assert_same_bits(found, [array[ids] for array in expected])
            if "final_obs" in own:
                np.testing.assert_array_equal(
                    *(each[own["_final_obs"]] for each in (own["final_obs"], info["final_obs"][ids]))
                )
            if "episode" in own:
                np.testing.assert_array_equal(own["episode"]["r"], info["episode"]["r"][ids])


def test_a_recurrent_policy_is_told_where_episodes_begin(mode):
    class Counting:
        steps = np.full(70, -1)

        def on_episode_start(self, mask):
            self.steps = np.where(mask, 0, self.steps)

        def __call__(self, observations):
            self.steps = self.steps + 1
            return observations[:, 2] > 1, {"memory": self.steps - 1}

    collector = Collector(widestep.make_vec("CartPole-v1", 70, autoreset_mode=mode), Counting(), seed=0)
    for rollout in (collector.collect(9), collector.collect(25)):
        np.testing.assert_array_equal(rollout.extras["memory"][rollout.valid], rollout.episode_steps[rollout.valid])
    assert rollout.terminated.any()


def test_every_step_that_another_wrapper_takes_counts_in_the_own_returns():
    class Twice(gymnasium.vector.VectorWrapper):
        def step(self, actions):
            first = self.env.step(actions)[1]
            observations, rewards, *rest = self.env.step(actions)
            return observations, first + rewards, *rest

    stacks = (Twice, lambda envs: Twice(NormalizeReward(envs)))
    plain, scaled = (widestep.evaluate(made(wrap, max_episode_steps=10), None, seed=0) for wrap in stacks)
    np.testing.assert_allclose(scaled, plain, rtol=1e-6)


def test_episodes_of_a_rollout_take_time():
    envs = made(RecordEpisodeStatistics, 2)
    Collector(envs, seed=0).collect(100)
    assert len(envs.time_queue) > 10
    assert min(envs.time_queue) > 0


def test_ppo_does_not_learn_from_a_normaliser_that_has_seen_only_starts():
    envs = NormalizeObservation(widestep.make_vec("Hopper-v5", 16))
    widestep.PPO(envs, seed=0, normalize=True)
    assert np.abs(Collector(envs, seed=0).collect(64).observations).max() < 20
