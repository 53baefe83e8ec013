"""Tests that `Collector` records what the envs do, both in the kernel and from Python."""

import inspect
import sys
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers
from networks import forward, log_softmax, policy_for
from support import ALL_BUT_HUMANOIDS, sync_envs

import widestep
from widestep import Collector

MODES = ["NextStep", "SameStep", "Disabled"]
ENGINES = [{"backend": backend} for backend in widestep.available_backends()] + [{"exact": True}]
FIELDS = (
    "observations",
    "actions",
    "rewards",
    "terminated",
    "truncated",
    "next_observations",
    "valid",
    "episode_steps",
)


def joined(rollouts):
    return {name: np.concatenate([getattr(rollout, name) for rollout in rollouts]) for name in FIELDS}


def assert_equal_fields(found, expected):
    for name in FIELDS:
        np.testing.assert_array_equal(found[name], expected[name], err_msg=name, strict=True)


def replay(envs, mode, seed, all_actions):
    """Step the envs with these actions, and return the rollout's fields and each ended episode's (return, length)."""
    observations, _ = envs.reset(seed=seed)
    count, space, rows, episodes = envs.num_envs, envs.single_action_space, [], []
    valid, steps, returns = np.ones(count, bool), np.zeros(count, np.int32), np.zeros(count)
    for actions in all_actions:
        clipped = np.clip(actions, space.low, space.high) if isinstance(space, spaces.Box) else actions
        following, rewards, terminated, truncated, info = envs.step(clipped)
        ended, successors = terminated | truncated, following.copy()
        if mode == "SameStep" and ended.any():
            successors[ended] = np.stack(info["final_obs"][ended])
        if mode == "Disabled" and ended.any():
            following, _ = envs.reset(options={"reset_mask": ended})
        rows.append((observations, actions, rewards, terminated, truncated, successors, valid, steps))
        steps, returns = steps + valid, returns + rewards
        episodes += zip(returns[ended], steps[ended], strict=True)
        steps[ended] = returns[ended] = 0
        observations, valid = following, ~ended | (mode != "NextStep")
    return dict(zip(FIELDS, map(np.array, zip(*rows, strict=True)), strict=True)), np.array(episodes)


def check_against_replay(collector, rollouts, twin, mode):
    found = joined(rollouts)
    expected, episodes = replay(twin, mode, 4, found["actions"])
    assert_equal_fields(found, expected)
    returns, lengths = episodes.T
    metrics = {f"return_{name}": getattr(returns, name)() for name in ("mean", "std", "min", "max")}
    counts = {"episodes": len(returns), "steps": expected["valid"].sum(), "length_mean": lengths.mean()}
    assert collector.stats.summary() == pytest.approx(metrics | counts, rel=1e-12, abs=1e-12)


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", ALL_BUT_HUMANOIDS)
def test_kernel_and_python_take_turns_and_equal_a_replay(task, mode, engine):
    envs, twin = (widestep.make_vec(task, 277, autoreset_mode=mode, max_episode_steps=13, **engine) for _ in range(2))
    network, _ = policy_for(envs)
    collector, rollouts = Collector(envs, seed=4), []
    for policy, steps in [(None, 13), (network.__call__, 14), (network, 20), (network.__call__, 1), (None, 9)]:
        collector.set_policy(policy)
        rollouts.append(collector.collect(steps))
    assert [rollout.policy_version for rollout in rollouts] == [1, 2, 3, 4, 5]
    assert [rollout.log_probs is None for rollout in rollouts] == [True, True, False, True, True]
    assert collector.timers["collect"]["kernel"].count == 3
    check_against_replay(collector, rollouts, twin, mode)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("kind", ["sync", "async", "exact", "reused buffers", "wrapped"])
def test_other_vector_envs_equal_a_replay_in_gymnasium(kind, task, mode):
    def theirs(kind, mode=mode):
        return gymnasium.make_vec(task, 3, kind, {"autoreset_mode": mode}, max_episode_steps=17)

    ours = widestep.make_vec(task, 3, exact=True, autoreset_mode=mode, max_episode_steps=17, copy=kind == "exact")
    envs = theirs(kind) if "sync" in kind else wrappers.DictInfoToList(ours) if kind == "wrapped" else ours
    twin = theirs("sync")
    theirs("sync", "SameStep" if mode == "NextStep" else "NextStep")  # This may overwrite the other envs' metadata.
    network, _ = policy_for(envs)
    collector, rollouts = Collector(envs, seed=4), []
    for policy in (None, network, network.__call__):
        collector.set_policy(policy)
        rollouts.append(collector.collect(25))
    envs.close()
    check_against_replay(collector, rollouts, twin, mode)


@pytest.mark.parametrize("wrap", [lambda envs: envs, gymnasium.vector.VectorWrapper], ids=["kernel", "python"])
@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("members", [None, 7])
def test_actions_and_log_probs_are_the_networks(wrap, engine, members):
    envs = wrap(widestep.make_vec("Acrobot-v1", 300, max_episode_steps=9, **engine))
    policy, layers = policy_for(envs, members)
    rollout = Collector(envs, policy, seed=0).collect(40)
    log_probs, chosen = log_softmax(forward(layers, rollout.observations)), np.eye(3, dtype=bool)[rollout.actions]
    np.testing.assert_allclose(rollout.log_probs.ravel(), log_probs[chosen], rtol=0, atol=1e-4)
    assert np.abs((chosen - np.exp(log_probs)).mean((0, 1))).max() < 4 * 0.5 / 12_000**0.5

    envs = wrap(widestep.make_vec("Pendulum-v1", 300, max_episode_steps=9, **engine))
    policy, layers = policy_for(envs, members)
    rollout = Collector(envs, policy, seed=0).collect(40)
    noise = (rollout.actions - forward(layers, rollout.observations))[..., 0] / np.exp(0.5)
    np.testing.assert_allclose(rollout.log_probs, -(noise**2) / 2 - 0.5 - np.log(2 * np.pi) / 2, rtol=0, atol=1e-4)
    assert np.abs(rollout.actions).max() > 2  # The samples are recorded before clipping.
    assert np.mean(noise**2) == pytest.approx(1, abs=0.06)
    assert np.abs(np.corrcoef(noise) - np.eye(40)).max() < 5 / 300**0.5  # No step repeats another's noise.


@pytest.mark.parametrize("task", ["MountainCar-v0", "Pendulum-v1"])
def test_random_actions_are_uniform(task):
    actions = Collector(widestep.make_vec(task, 300), seed=0).collect(100).actions
    counts, _ = np.histogram(actions, 3, (-2, 2) if task == "Pendulum-v1" else (0, 2))
    assert counts.sum() == 30_000
    assert ((counts - 10_000) ** 2 / 10_000).sum() < 18.4  # This is chi-squared(2) at p = 1e-4.


@pytest.mark.parametrize("members", [None, 7])
def test_threads_batch_size_and_call_length_change_nothing(members):
    few, many = (widestep.make_vec("CartPole-v1", n, num_threads=threads) for n, threads in [(100, 1), (3001, 2)])
    policy, _ = policy_for(few, members)
    in_parts, whole = Collector(few, policy, seed=2), Collector(many, policy, seed=2).collect(60)
    expected = {name: getattr(whole, name)[:, :100] for name in FIELDS}
    assert_equal_fields(joined([in_parts.collect(steps) for steps in (1, 40, 19)]), expected)


def test_the_kernel_does_not_return_to_python():
    def python_calls(steps):
        collector, calls = Collector(envs, policy_for(envs)[0], seed=0), []
        sys.setprofile(lambda frame, event, argument: calls.append(event))
        try:
            collector.collect(steps)
        finally:
            sys.setprofile(None)
        return len(calls)

    envs = widestep.make_vec("CartPole-v1", 8)
    assert python_calls(5000) < python_calls(100) + 100


class Counter(gymnasium.Env):
    """An env that counts up to a random limit, and includes its last action in the observation."""

    action_space = spaces.Dict(push=spaces.Box(-1, 1, (2,)), pick=spaces.Tuple([spaces.Discrete(3, start=1)]))
    observation_space = spaces.Dict(count=spaces.Discrete(9), last=action_space)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count, self.end = 0, self.np_random.integers(1, 6)
        return {"count": 0, "last": {"push": np.zeros(2, np.float32), "pick": (1,)}}, {}

    def step(self, action):
        assert action in self.action_space
        self.count += 1
        return {"count": self.count, "last": action}, 1.0, self.count == self.end, False, {}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("random", [False, True])
def test_dict_observations_and_actions(vector, mode, random):
    def policy(observations):
        count = observations["count"]
        return {"push": np.outer(count, [0.4, -1]), "pick": (1 + count % 3,)}, {"seen": {"count": count}}

    envs = vector([Counter] * 3, autoreset_mode=mode)
    rollout = Collector(envs, None if random else policy, seed=0).collect(30)
    envs.close()
    valid, after = rollout.valid, rollout.next_observations
    assert rollout.terminated.sum() > 10
    assert valid.all() == (mode != "NextStep")
    np.testing.assert_array_equal(rollout.observations["count"][valid], rollout.episode_steps[valid])
    np.testing.assert_array_equal(after["count"][valid], rollout.episode_steps[valid] + 1)
    np.testing.assert_array_equal(after["last"]["push"][valid], rollout.actions["push"][valid].clip(-1, 1))
    np.testing.assert_array_equal(after["last"]["pick"][0][valid], rollout.actions["pick"][0][valid])
    if not random:
        np.testing.assert_array_equal(rollout.extras["seen"]["count"], rollout.observations["count"])


@pytest.mark.parametrize(
    ("actions", "words"),
    [
        ({"push": np.zeros((3, 2))}, r"actions must be a dict with the keys \['p"),
        ({"push": np.zeros((3, 2)), "pick": np.ones(3, int)}, r"actions\['pick'\] must be a tuple of 1"),
    ],
)
def test_nested_actions_of_the_wrong_structure_are_refused(actions, words):
    with pytest.raises(ValueError, match=words):
        Collector(SyncVectorEnv([Counter] * 3), lambda _: actions).collect(1)


def test_on_episode_start_is_inspected_once_for_each_policy(monkeypatch):
    class Recurrent:
        starts = 0

        def on_episode_start(self, mask):
            self.starts += 1

        def __call__(self, observations):
            return [0, 1]

    class Unrelated(Recurrent):
        def on_episode_start(self):
            pytest.fail("it was called")

    collector = Collector(widestep.make_vec("CartPole-v1", 2, max_episode_steps=1, autoreset_mode="SameStep"))
    policies, inspected, signature = [Recurrent(), Unrelated(), Recurrent()], [], inspect.signature
    monkeypatch.setattr(inspect, "signature", lambda function: inspected.append(function) or signature(function))
    for policy in policies:
        collector.set_policy(policy)
        collector.collect(5)
    assert inspected == [policy.on_episode_start for policy in policies]
    assert [policy.starts for policy in policies] == [5, 0, 5]


def test_wrappers_are_stepped_through():
    envs = wrappers.TransformReward(widestep.make_vec("CartPole-v1", 4), lambda rewards: 3 * rewards)
    rollout = Collector(wrappers.TransformObservation(envs, lambda rows: rows + 100), seed=0).collect(50)
    np.testing.assert_array_equal(rollout.rewards, 3 * rollout.valid)
    assert min(rollout.observations.min(), rollout.next_observations.min()) > 90


def test_a_pytorch_policy_with_extras():
    torch = pytest.importorskip("torch")
    network = torch.nn.Linear(4, 2)

    def policy(observations):
        logits = network(torch.from_numpy(observations))
        distribution = torch.distributions.Categorical(logits=logits)
        actions = distribution.sample()
        return actions, {"logits": logits, "log_probs": distribution.log_prob(actions)}

    rollout = Collector(widestep.make_vec("CartPole-v1", 5), policy).collect(20).to_torch()
    logits = network(rollout.observations)
    assert list(rollout.extras) == ["logits"]
    torch.testing.assert_close(rollout.extras["logits"], logits)
    torch.testing.assert_close(rollout.log_probs, logits.log_softmax(2).gather(2, rollout.actions[..., None])[..., 0])


def test_a_policy_may_spoil_its_input_and_vary_its_dtype():
    answers = iter([[0, 1], np.float64([0.5, 1.5]), np.float32([[-1], [3]])])

    def policy(observations):
        observations[:] = 9
        return next(answers)

    rollout = Collector(widestep.make_vec("Pendulum-v1", 2), policy).collect(3)
    assert rollout.actions[..., 0].tolist() == [[0, 1], [0.5, 1.5], [-1, 3]]
    assert rollout.observations.max() < 9


@pytest.fixture(params=["kernel", "python"])
def cartpoles(request):
    def make(**keywords):
        envs = widestep.make_vec("CartPole-v1", 5, **keywords)
        network, _ = policy_for(envs, deterministic=True)
        return envs, Collector(envs, network if request.param == "kernel" else network.__call__, seed=0)

    return make


def test_out_is_refilled(cartpoles):
    (_, collector), (_, twin) = cartpoles(), cartpoles()
    out, _ = collector.collect(30), twin.collect(30)
    arrays = {name: getattr(out, name) for name in FIELDS}
    assert collector.collect(30, out=out) is out
    assert_equal_fields(arrays, vars(twin.collect(30)))


def test_refused_calls_move_nothing(cartpoles):
    (_, collector), (_, twin) = cartpoles(), cartpoles()
    out, _ = collector.collect(3), twin.collect(3)
    for arguments, error, words in [
        ((0,), ValueError, "steps is 0"),
        ((2.0,), TypeError, "steps"),
        ((10**14,), MemoryError, "PiB"),
        ((4, out), ValueError, "out.observations"),
        ((3, {}), TypeError, "out must be"),
    ]:
        with pytest.raises(error, match=words):
            collector.collect(*arguments)
    with pytest.raises(TypeError, match="callable"):
        collector.set_policy(3)
    assert_equal_fields(vars(collector.collect(9)), vars(twin.collect(9)))


@pytest.mark.parametrize("mode", MODES)
def test_episodes_reset_or_ended_by_hand_are_noticed(cartpoles, mode):
    envs, collector = cartpoles(autoreset_mode=mode, max_episode_steps=3)
    collector.collect(2)
    observations, _ = envs.reset(seed=8)
    np.testing.assert_array_equal(collector.collect(2).observations[0], observations)
    envs.step(np.zeros(5, int))
    rollout = collector.collect(4)
    assert rollout.valid[0].all() == (mode != "NextStep")
    assert rollout.episode_steps[rollout.valid[:, 0], 0][:3].tolist() == [0, 1, 2]
    summary = collector.stats.summary()
    assert (summary["episodes"], summary["return_min"], summary["return_max"]) == (5, 3, 3)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (np.zeros(3, int), r"shape \(3,\)"),
        ([0, 0.9], r"actions\[1\] is 0.9"),
        (([0, 0], {"value": 1.0}), r"extras\['value'\]"),
        (([0, 0], {"memory": (np.zeros(2), np.zeros(3))}), r"extras\['memory'\]"),
        (([0, 0], {"log_probs": [0.0, 0.0]}), "every step or on none"),
        (([0, 0], {"new": [0, 0]}), "keys"),
    ],
)
def test_a_bad_answer_is_an_error_and_new_episodes_follow(answer, words):
    answers = iter([[0, 1], answer, [0, 1]])
    collector = Collector(widestep.make_vec("CartPole-v1", 2), lambda _: next(answers))
    with pytest.raises(ValueError, match=words):
        collector.collect(2)
    rollout = collector.collect(1)
    assert not rollout.episode_steps.any()
    assert np.abs(rollout.observations).max() <= 0.05


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize(("task", "inputs", "outputs"), [("Pendulum-v1", 3, 1), ("CartPole-v1", 4, 2)])
def test_a_network_that_overflows_cannot_poison_the_envs(engine, task, inputs, outputs):
    huge = [(np.zeros((2, inputs)), [1e30] * 2), (1e30 * np.eye(2), [0, 0]), ([[1, -1]] * outputs, [0] * outputs)]
    envs, policy = widestep.make_vec(task, 3, **engine), widestep.MLPPolicy(huge, "relu", deterministic=True)
    for run in (lambda: Collector(envs, policy).collect(5), lambda: widestep.evaluate(envs, policy)):
        with pytest.raises(ValueError, match="env 0 overflow"):
            run()
    assert np.isfinite(envs.get_state()).all()


def test_spaces_without_a_fixed_shape_are_refused():
    class Talker(Counter):
        observation_space = spaces.Dict(words=spaces.Text(5))

    with pytest.raises(TypeError, match="observations must be arrays"):
        Collector(SyncVectorEnv([Talker]))


def test_a_second_thread_is_refused():
    inside, release = threading.Event(), threading.Event()

    def policy(_):
        inside.set()
        release.wait()
        return [0]

    collector = Collector(widestep.make_vec("CartPole-v1"), policy)
    thread = threading.Thread(target=collector.collect, args=(1,))
    thread.start()
    try:
        assert inside.wait(30)
        with pytest.raises(RuntimeError, match="another thread"):
            collector.collect(1)
    finally:
        release.set()
        thread.join()
    assert collector.stats.summary()["steps"] == 1


def test_a_subclass_is_collected_through_its_own_methods():
    class Shifted(widestep.VectorEnv):
        def reset(self, **keywords):
            observations, info = super().reset(**keywords)
            return observations + 100, info

        def step(self, actions):
            observations, *rest = super().step(actions)
            return observations + 100, *rest

    collector = Collector(Shifted("CartPole-v1", 2), seed=0)
    assert all((collector.collect(3).observations > 90).all() for _ in range(2))


@pytest.mark.parametrize("policy", [None, lambda observations: [0]], ids=["kernel", "python"])
@pytest.mark.parametrize("episode_stats", [False, True])
@pytest.mark.parametrize("meddle", ["step", "restore", "restore a whole episode"])
def test_an_episode_played_partly_elsewhere_never_gets_a_wrong_return(meddle, episode_stats, policy):
    keywords = {"autoreset_mode": "SameStep", "max_episode_steps": 8, "episode_stats": episode_stats}
    envs = widestep.make_vec("Pendulum-v1", 1, **keywords)
    collector = Collector(envs, policy, seed=0)
    rewards = collector.collect(2).rewards[:, 0].tolist()
    if meddle == "step":
        rewards.append(envs.step([0])[1][0])
    else:
        snapshot = envs.snapshot()
        collector.collect(3 if meddle == "restore" else 8)
        envs.restore(snapshot)
    collector.stats.clear()
    rewards += collector.collect(16 - len(rewards)).rewards[:, 0].tolist()
    known = np.reshape(rewards, (2, 8)).sum(axis=1)[0 if episode_stats else 1 :]
    summary = collector.stats.summary()
    assert (summary["episodes"], summary["return_mean"]) == (len(known), pytest.approx(known.mean()))


def test_an_out_with_other_extras_is_refused_before_any_step():
    envs = widestep.make_vec("CartPole-v1", 2)
    collector = Collector(envs, lambda observations: ([0, 1], {"value": [0.0, 0.0]}), seed=0)
    rollout, state = collector.collect(2), envs.get_state()
    collector.set_policy(lambda observations: [0, 1])
    with pytest.raises(ValueError, match=r"out.extras has the keys \['value'\]"):
        collector.collect(2, out=rollout)
    np.testing.assert_array_equal(collector.collect(1).observations[0], state)


def test_a_gaussian_in_bfloat16_gives_a_log_prob_an_env():
    torch = pytest.importorskip("torch")
    column = torch.full((3, 1), 0.5, dtype=torch.bfloat16)
    rollout = Collector(widestep.make_vec("Pendulum-v1", 3), lambda _: (column, {"log_probs": -column})).collect(2)
    assert (rollout.actions.tolist(), rollout.log_probs.tolist()) == ([[[0.5]] * 3] * 2, [[-0.5] * 3] * 2)


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("field", ["rewards", "next_observations", "episode_steps", "truncated"])
def test_an_out_of_another_dtype_is_refused_before_any_step(field, wrapped):
    envs = widestep.make_vec("CartPole-v1", 2)
    collector = Collector(gymnasium.vector.VectorWrapper(envs) if wrapped else envs, lambda _: [0, 1], seed=0)
    rollout, state = collector.collect(2), envs.get_state()
    setattr(rollout, field, getattr(rollout, field).astype(np.float64))
    with pytest.raises(ValueError, match=f"out.{field} is float64"):
        collector.collect(2, out=rollout)
    np.testing.assert_array_equal(collector.collect(1).observations[0], state)


@pytest.mark.parametrize("given_by", ["reset", "step", "both"])
def test_other_envs_masks_count_only_for_a_policy_that_asks(given_by, mode):
    class Masked(gymnasium.Wrapper):
        def reset(self, **keywords):
            return self.env.reset(**keywords)[0], {} if given_by == "step" else {"action_mask": np.int8([0, 1])}

        def step(self, action):
            return *self.env.step(action)[:4], {} if given_by == "reset" else {"action_mask": np.int8([0, 1])}

    def collected(policy, *wrappers):
        return Collector(sync_envs("CartPole-v1", 3, mode, wrappers=wrappers), policy, seed=0).collect(30)

    for policy in (None, widestep.MLPPolicy([(np.zeros((2, 4)), np.zeros(2))])):
        np.testing.assert_equal(vars(collected(policy, Masked)), vars(collected(policy)))
    rollout = collected(lambda _, action_mask=None: [0] * 3 if action_mask is None else action_mask.argmax(1), Masked)
    starts = rollout.valid & (rollout.episode_steps == 0)
    expected = {"reset": starts, "step": ~starts, "both": np.ones_like(starts)}[given_by]
    np.testing.assert_array_equal(rollout.actions, expected)


@pytest.mark.parametrize("keep", [lambda array: array, lambda array: array[3:].T, memoryview, np.from_dlpack])
def test_memory_is_used_again_only_when_nothing_refers_to_it(keep):
    collector = widestep.Collector(widestep.make_vec("CartPole-v1", 1000), seed=0)
    kept = keep(collector.collect(16).observations)
    before = np.array(kept.tolist())
    later = [collector.collect(16).observations.ctypes.data for _ in range(5)]
    assert len(set(later)) == 1
    np.testing.assert_array_equal(kept.tolist(), before)


def test_rollouts_in_used_memory_equal_those_in_fresh():
    reusing, keeping = (widestep.Collector(widestep.make_vec("Hopper-v5", 500), seed=0) for _ in range(2))
    for steps, expected in [(steps, keeping.collect(steps)) for steps in (40, 40, 40, 35, 40)]:
        rollout = reusing.collect(steps)
        np.testing.assert_equal(vars(rollout), vars(expected))
        rollout.observations.shape, rollout.rewards.flags.writeable = (-1,), False
        del rollout
    assert reusing.stats.summary() == keeping.stats.summary()


def test_a_tuple_that_is_not_actions_and_extras_is_explained():
    with pytest.raises(ValueError, match=r"a tuple of 2, but must give actions .* or those and a dict"):
        Collector(widestep.make_vec("CartPole-v1", 5), lambda seen: (seen[:, 0] > 0, None)).collect(1)
