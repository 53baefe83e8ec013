"""Compares distributed envs and collectors with local ones, on a real two-node cluster whose processes get killed."""

import contextlib
import copy
import inspect
import os
import pickle
import shutil
import signal
import tempfile
import threading
import time
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import user_tasks
from gymnasium.error import AlreadyPendingCallError, ClosedEnvironmentError, NoAsyncCallError, ResetNeeded
from interrupts import interrupt_often

import widestep
from widestep._env.batch import cut_episodes_short

ray = pytest.importorskip("ray")
pytestmark = pytest.mark.long

from ray.cluster_utils import Cluster  # noqa: E402

from widestep import distributed  # noqa: E402
from widestep.distributed import _cluster, _workers  # noqa: E402
from widestep.distributed._shard import Shard  # noqa: E402

N = 101  # This is a prime, so the shards never have equal sizes.
NODE = {"num_cpus": 2, "resources": {"TPU": 0}}
# Where Ray has token authentication, a test cluster would write its token to the home directory.
NO_TOKEN = {"enable_token_auth": False} if "enable_token_auth" in inspect.signature(Cluster).parameters else {}
LESSONS = """
environment_parameters:
  length:
    curriculum:
      - name: short
        value: 0.4
        completion_criteria: {measure: reward, threshold: 5, min_lesson_length: 20, require_reset: true}
      - name: long
        value: 0.9
"""


@pytest.fixture(scope="module")
def cluster():
    # The path must be short enough for Ray's sockets, and somewhere that no other Ray looks for a cluster.
    folder = tempfile.mkdtemp(prefix="ray")
    with pytest.MonkeyPatch.context() as patch, _cluster.private_nodes():
        patch.setenv("RAY_TMPDIR", folder)
        nodes = Cluster(initialize_head=True, head_node_args=NODE | {"include_dashboard": False}, **NO_TOKEN)
        try:
            nodes.add_node(**NODE)
            with pytest.MonkeyPatch.context() as address:
                address.setenv("RAY_ADDRESS", nodes.address)
                _cluster.connect()
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()
            shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def closing(cluster):
    opened = []
    yield lambda thing: opened.append(thing) or thing
    for thing in opened:
        thing.close()
    assert living_actors() == 0


@pytest.fixture
def env_pair(closing):
    def make(id, num_workers=2, timeout=60.0, max_restarts=10, **keywords):
        options = {"num_workers": num_workers, "timeout": timeout, "max_restarts": max_restarts}
        return widestep.make_vec(id, N, **keywords), closing(distributed.make_vec(id, N, **options, **keywords))

    return make


@pytest.fixture
def collector_pair(closing):
    def make(id, policy, num_workers=2, **keywords):
        local = widestep.Collector(widestep.make_vec(id, N, **keywords), policy, seed=5)
        return local, closing(distributed.Collector(id, N, policy, num_workers=num_workers, seed=5, **keywords))

    return make


def living_actors():
    return sum(actor["State"] != "DEAD" for actor in ray._private.state.actors().values())


def ask_workers(sharded, question):
    workers = sharded._sharded.workers
    return workers.run([_workers.Call(question)] * len(workers._workers))


def pids(sharded):
    return ask_workers(sharded, lambda _: os.getpid())


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs.keys() - {"t"}:  # "t" is an episode's wall-clock time.
            assert_same(ours[key], theirs[key])
    elif isinstance(theirs, tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
        assert ours.flags.writeable
        assert ours.flags.c_contiguous
    else:
        assert ours == theirs


def evaluate_beside(collector, policy, seed):
    """A seeded evaluation must leave the rollouts as they would have been, so it gets a copy of the envs."""
    return widestep.evaluate(collector._envs if seed is None else copy.deepcopy(collector._envs), policy, seed)


def both(pair, method, *arguments, **keywords):
    theirs, ours = (getattr(each, method)(*arguments, **keywords) for each in pair)
    assert_same(*(vars(result) if isinstance(result, widestep.Rollout) else result for result in (ours, theirs)))
    return ours


def step_both(pair, steps):
    pair[0].action_space.seed(steps)
    return [both(pair, "step", pair[0].action_space.sample()) for _ in range(steps)]


def network(inputs, outputs, members=None, seed=0, **keywords):
    rng, lead = np.random.default_rng(seed), () if members is None else (members,)
    sizes = [(8, inputs), (outputs, 8)]
    layers = [(rng.normal(size=(*lead, *size)), rng.normal(size=(*lead, size[0]))) for size in sizes]
    return widestep.MLPPolicy(layers, **keywords)


def alternating_policy():
    """Return a policy that has state, and whose action for an env does not depend on the other envs."""
    calls = [0]

    def policy(observations):
        calls[0] += 1
        actions = (observations[:, 2] > 0) ^ (calls[0] % 3 > 0)
        return actions.astype(np.int64), {"log_probs": observations[:, 0], "calls": np.full(len(actions), calls[0])}

    return policy


@pytest.mark.parametrize(
    ("id", "num_workers", "keywords"),
    [
        ("CartPole-v1", 3, {"autoreset_mode": "SameStep", "episode_stats": True, "length": widestep.Uniform(0.3, 0.7)}),
        ("Pendulum-v1", 2, {"exact": True, "max_episode_steps": 9, "episode_stats": True, "g": np.linspace(5, 12, N)}),
        ("Hopper-v5", 2, {"autoreset_mode": "SameStep", "exclude_current_positions_from_observation": False}),
        ("Humanoid-v5", 2, {"autoreset_mode": "SameStep", "include_cinert_in_observation": False}),
        ("Acrobot-v1", 1, {"max_episode_steps": 9, "backend": "baseline", "copy": False}),
    ],
)
def test_envs_equal_one_local_env(env_pair, id, num_workers, keywords):
    local, sharded = pair = env_pair(id, num_workers, **keywords)
    assert isinstance(sharded, gymnasium.vector.VectorEnv)
    assert (sharded.observation_space, sharded.action_space) == (local.observation_space, local.action_space)
    assert sharded.metadata["autoreset_mode"] == sharded.autoreset_mode == local.autoreset_mode
    assert set(ask_workers(sharded, lambda shard: shard.envs.backend)) == {sharded.backend} == {local.backend}
    both(pair, "reset", seed=3)
    assert any((terminated | truncated).any() for _, _, terminated, truncated, _ in step_both(pair, 25))
    both(pair, "reset", seed=[None if env % 3 else 7 * env for env in range(N)])
    step_both(pair, 4)
    both(pair, "reset", seed=11, options={"reset_mask": np.arange(N) < 20})
    for envs in pair:
        cut_episodes_short(envs)
    step_both(pair, 12)
    both(pair, "reset")


def test_calls_that_are_refused_move_no_shard(env_pair):
    local, sharded = pair = env_pair("CartPole-v1", autoreset_mode="Disabled")
    right = np.ones(N, np.int64)
    with pytest.raises(ResetNeeded):
        sharded.step(right)
    with pytest.raises(ResetNeeded):
        sharded.reset(options={"reset_mask": np.arange(N) < 50})
    with pytest.raises(NoAsyncCallError):
        sharded.step_wait()
    sharded.reset_async(0, {"low": -0.01, "high": 0.02})
    with pytest.raises(AlreadyPendingCallError, match="call reset_wait first"):
        sharded.step(right)
    with pytest.raises(NoAsyncCallError):
        sharded.step_wait()
    assert_same(sharded.reset_wait(), local.reset(seed=0, options={"low": -0.01, "high": 0.02}))
    with pytest.raises(NoAsyncCallError, match="reset_async"):
        sharded.reset_wait()

    with pytest.raises(ValueError, match=r"actions\[100\] is 2"):
        sharded.step([1] * 100 + [2])
    with pytest.raises(ValueError, match="there are 101 envs"):
        sharded.step(right[1:])
    with pytest.raises(ValueError, match=r"seed\[100\] is -1"):
        sharded.reset(seed=[0] * 100 + [-1])
    with pytest.raises(ValueError, match="must be at least"):
        sharded.reset(options={"low": 1, "high": 0})
    with pytest.raises(ValueError, match=r"length\[100\]"):
        sharded.set_params(length=[0.3] * 100 + [-1])

    given = right.copy()
    sharded.step_async(given)
    given[:] = 0
    for call in (sharded.reset, lambda: sharded.step(right), lambda: sharded.set_params(length=0.1)):
        with pytest.raises(AlreadyPendingCallError):
            call()
    assert_same(sharded.step_wait(), local.step(right))

    both(pair, "set_params", length=np.where(np.arange(N) == 90, 0.05, 0.5))
    while not (ended := both(pair, "step", right)[2]).any():
        pass
    with pytest.raises(ResetNeeded, match="env 90 has ended"):
        sharded.step(right)
    both(pair, "reset", options={"reset_mask": ended})
    both(pair, "step", right)

    processes = pids(sharded)
    sharded.step_async(right)
    sharded.close()
    assert living_actors() == 0
    for call in (sharded.reset, sharded.step_wait, lambda: sharded.step(right), lambda: sharded.set_params(length=1)):
        with pytest.raises(ClosedEnvironmentError):
            call()
    deadline = time.monotonic() + 30
    while any(os.path.exists(f"/proc/{pid}") for pid in processes):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"num_workers": 0}, ValueError, "num_workers is 0"),
        ({"num_workers": N + 1}, ValueError, "from 1 to 101"),
        ({"timeout": 0}, ValueError, "timeout is 0"),
        ({"max_restarts": -1}, ValueError, "max_restarts is -1"),
        ({"render_mode": "rgb_array"}, ValueError, "do not render"),
        ({"lenght": 1}, TypeError, "did you mean 'length'"),
        ({"policy": 3}, TypeError, "policy must be callable"),
        ({"seed": -1}, ValueError, "seed is -1"),
        ({"curriculum": "lessons.yaml"}, TypeError, "must be a widestep.Curriculum"),
    ],
)
def test_bad_arguments_leave_no_actor(closing, keywords, error, message):
    with pytest.raises(error, match=message):
        distributed.Collector("CartPole-v1", N, **{"num_workers": 1} | keywords)


def test_collector_equals_a_local_one(collector_pair):
    # Each env's own torque limit widens the action space of all, which random actions are drawn from.
    keywords = {"max_episode_steps": 13, "max_torque": np.linspace(1, 3, N), "g": widestep.Normal(10, 1)}
    local, sharded = pair = collector_pair("Pendulum-v1", None, 3, **keywords)
    first = both(pair, "collect", 20)
    assert sharded.collect(20, out=first) is first
    assert_same(vars(first), vars(local.collect(20)))

    for members in (None, 7, N, N + 3):
        policy = network(3, 1, members, log_std=0.5)
        both(pair, "set_policy", policy)
        with pytest.raises(ValueError, match="out lacks log_probs"):
            sharded.collect(20, out=first)
        both(pair, "collect", 17)
        for seed in (1, list(range(N)), None):
            assert_same(sharded.evaluate(policy, seed), evaluate_beside(local, policy, seed))
        last = both(pair, "collect", 9)
    assert last.policy_version == 4
    assert_same(sharded.evaluate(None, 2), evaluate_beside(local, None, 2))
    assert sharded.stats.summary() == local.stats.summary()
    assert sharded.timers["workers"]["collect"]["kernel"].count == 3 * local.timers["collect"].count

    with widestep.prefetch({"sharded": sharded}, steps=5) as stream:
        for _ in range(3):
            assert_same(vars(next(stream)[1]), vars(local.collect(5)))
    sharded.close()
    for call in (lambda: sharded.collect(1), lambda: sharded.evaluate(None), lambda: sharded.set_policy(None)):
        with pytest.raises(ClosedEnvironmentError):
            call()


def test_a_curriculum_advances_as_it_does_locally(closing, tmp_path):
    (tmp_path / "lessons.yaml").write_text(LESSONS)
    theirs, ours = (widestep.Curriculum.from_yaml(tmp_path / "lessons.yaml") for _ in range(2))
    local = widestep.Collector(widestep.make_vec("CartPole-v1", N), seed=1, curriculum=theirs)
    sharded = closing(distributed.Collector("CartPole-v1", N, num_workers=2, seed=1, curriculum=ours))
    for _ in range(10):
        both((local, sharded), "collect", 16)
        assert ours.lessons == theirs.lessons
    assert ours.lessons == {"length": 1}
    assert sharded.stats.summary() == local.stats.summary()


def test_a_callable_keeps_its_state_through_a_fault_and_its_errors_arrive(collector_pair):
    _, sharded = pair = collector_pair("CartPole-v1", alternating_policy(), autoreset_mode="SameStep")
    rollout = both(pair, "collect", 20)
    os.kill(pids(sharded)[1], signal.SIGKILL)
    assert sharded.collect(20, out=rollout) is rollout
    assert_same(vars(rollout), vars(pair[0].collect(20)))

    for change, words in [
        ({"rewards": np.float64(rollout.rewards)}, "out.rewards is float64"),
        ({"actions": np.int32(rollout.actions)}, "out.actions is int32"),
        ({"valid": rollout.valid[:, 1:].copy()}, r"out.valid .* must be bool of shape \(20, 101\)"),
        ({"log_probs": None}, "out lacks log_probs"),
        ({"extras": {}}, "out.extras has the keys"),
        ({"truncated": rollout.terminated}, "share memory"),
    ]:
        for collector in pair:
            with pytest.raises(ValueError, match=words):
                collector.collect(20, out=replace(rollout, **change))
    for collector in pair:  # The two collectors may have called the old policy a different number of times.
        collector.set_policy(alternating_policy())
    assert both(pair, "collect", 5).episode_steps[0].any()

    with pytest.raises(TypeError, match="cannot be pickled"):
        sharded.set_policy(lambda observations, lock=threading.Lock(): 0)  # noqa: B008
    both(pair, "set_policy", lambda observations: 1 / 0)
    for collector in pair:
        with pytest.raises(ZeroDivisionError):
            collector.collect(3)
    both(pair, "set_policy", None)
    assert not both(pair, "collect", 30).episode_steps[0].any()
    assert sharded.stats.summary() == pair[0].stats.summary()


def test_no_exception_is_taken_for_a_lost_worker(collector_pair):
    class OutOfStockError(Exception):
        def __init__(self, item, count):
            super().__init__(f"{item}: {count} left")
            self.count = count

    class ShortError(Exception):
        def __init__(self, item, count=0):
            super().__init__(f"{item}: {count} left")

    _, sharded = pair = collector_pair("CartPole-v1", None)
    for make, arrives_as in [
        (lambda: OutOfStockError("nails", 3), OutOfStockError),
        (lambda: ShortError("nails", 3), ShortError),
        (lambda: OutOfStockError("nails", threading.Lock()), RuntimeError),
        (lambda: SystemExit("nails"), SystemExit),
        (lambda: ray.exceptions.RayError("nails"), ray.exceptions.RayError),
    ]:

        def policy(observations, make=make):
            raise make()

        sharded.set_policy(policy)
        with pytest.raises(arrives_as, match="nails") as caught:
            sharded.collect(3)
        if arrives_as is not RuntimeError:
            assert (str(caught.value), getattr(caught.value, "count", 3)) == (str(make()), 3)
    sharded.set_policy(None)
    assert sharded.collect(3).batch_shape == pair[0].collect(3).batch_shape
    assert sharded._sharded.workers.restarts == 0


def test_a_replacement_that_lacks_the_backend_goes_on(env_pair):
    _, sharded = pair = env_pair("Pendulum-v1", 1)
    if sharded.backend == "baseline":
        pytest.skip("every CPU runs this one's best backend")

    def shard_on_an_older_cpu():
        widestep._base.backends._SUPPORTED = ("baseline",)
        return Shard()

    both(pair, "reset", seed=0)
    step_both(pair, _workers.MAX_CALLS + 5)
    sharded._sharded.workers._workers[0].log[0] = _workers.Call(shard_on_an_older_cpu)
    os.kill(pids(sharded)[0], signal.SIGKILL)
    with pytest.warns(RuntimeWarning, match="uses baseline.*MLPPolicy may round differently"):
        step_both(pair, 20)
    assert ask_workers(sharded, lambda shard: shard.envs.backend) == ["baseline"]


def test_envs_and_a_collector_are_usable_after_ctrl_c(env_pair, closing):
    _, sharded = pair = env_pair("CartPole-v1")
    collector, actions = closing(distributed.Collector("CartPole-v1", N, num_workers=1)), np.ones(N, int)

    def go_on():
        both(pair, "reset", seed=1)
        both(pair, "step", actions)

    interrupt_often(lambda: (sharded.reset(), sharded.step(actions)), go_on, times=25)
    interrupt_often(lambda: collector.collect(2), lambda: collector.collect(2), times=25)
    assert set(collector.timers) == {"collect", "workers"}
    assert sharded._sharded.workers.restarts == collector._sharded.workers.restarts == 0


def test_killed_workers_are_replayed_until_max_restarts(env_pair):
    local, sharded = pair = env_pair("CartPole-v1", max_restarts=2, episode_stats=True)
    both(pair, "reset", seed=2)
    both(pair, "set_params", length=widestep.Uniform(0.2, 0.8), masspole=np.linspace(0.05, 0.2, N))
    step_both(pair, 15)
    os.kill(pids(sharded)[0], signal.SIGKILL)  # There is no checkpoint yet.
    step_both(pair, 2 * _workers.MAX_CALLS)
    assert all(len(worker.log) <= _workers.MAX_CALLS for worker in sharded._sharded.workers._workers)

    victim, actions = pids(sharded)[1], np.ones(N, np.int64)
    os.kill(victim, signal.SIGSTOP)
    sharded.step_async(actions)
    with pytest.raises(TimeoutError):
        sharded.step_wait(timeout=0.05)
    os.kill(victim, signal.SIGKILL)  # The worker dies in the middle of a call.
    assert_same(sharded.step_wait(), local.step(actions))
    step_both(pair, 30)

    os.kill(pids(sharded)[1], signal.SIGKILL)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="worker 1 of 2 was lost, and max_restarts=2"):
            sharded.step(actions)
    assert living_actors() == 0


def test_an_unseeded_run_is_replayed_with_the_same_seed(env_pair):
    local, sharded = env_pair("CartPole-v1", 1)
    local.reset()
    local.set_state(sharded.reset()[0])  # CartPole's observation is its state.
    os.kill(pids(sharded)[0], signal.SIGKILL)
    step_both((local, sharded), 3)


def test_a_hung_worker_is_replaced_and_its_late_reply_is_not_used(env_pair):
    local, sharded = pair = env_pair("CartPole-v1", timeout=4.0)
    both(pair, "reset", seed=4)
    victim = pids(sharded)[0]
    os.kill(victim, signal.SIGSTOP)
    try:
        sharded.step_async(np.ones(N, np.int64))
        while not sharded._sharded.workers.restarts:
            with pytest.raises(TimeoutError):
                sharded.step_wait(timeout=0.01)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(victim, signal.SIGCONT)
    assert_same(sharded.step_wait(), local.step(np.ones(N, np.int64)))
    step_both(pair, 20)
    assert victim not in pids(sharded)


def test_a_lost_node_changes_no_result(cluster, collector_pair):
    policy = network(4, 2, N)
    local, sharded = pair = collector_pair("CartPole-v1", policy, 3)
    for _ in range(_workers.MAX_CALLS + 5):  # This passes a checkpoint, with episodes running across it.
        both(pair, "collect", 2)
    (doomed,) = cluster.worker_nodes
    assert doomed.node_id in ask_workers(sharded, lambda _: ray.get_runtime_context().get_node_id())
    cluster.add_node(**NODE)
    cluster.remove_node(doomed, allow_graceful=False)
    while not sharded._sharded.workers.restarts:  # The node's workers outlive it by a moment.
        both(pair, "collect", 2)
    both(pair, "collect", 40)
    assert_same(sharded.evaluate(policy, 1), evaluate_beside(local, policy, 1))
    assert sharded.stats.summary() == local.stats.summary()


def test_a_users_task_reaches_the_workers_and_their_replacements(collector_pair):
    pytest.importorskip("numba")

    def reset(p, rng):
        return (rng.uniform(-1.0, 1.0),)

    def step(state, action, p, rng):
        x = state[0] + p.push * (2 * action - 1) + rng.uniform(-0.1, 0.1)
        return (x,), -abs(x), abs(x) > 1.5

    def observe(state, p):
        return state

    spaces = {"observation_space": widestep.spaces.Box(-2, 2, (1,)), "action_space": gymnasium.spaces.Discrete(2)}
    functions = {"reset": reset, "step": step, "observe": observe}
    widestep.register(
        widestep.Task("ShardedWalk-v0", state=("x",), params={"push": 0.2}, max_episode_steps=15, **functions, **spaces)
    )
    local, sharded = pair = collector_pair("ShardedWalk-v0", network(1, 2), push=widestep.Uniform(0.1, 0.3))
    for _ in range(_workers.MAX_CALLS + 5):  # The replacement must restore the task from a checkpoint.
        both(pair, "collect", 2)
    os.kill(pids(sharded)[1], signal.SIGKILL)
    assert both(pair, "collect", 30).terminated.any()
    assert sharded.stats.summary() == local.stats.summary()


def test_a_typed_task_has_its_masks_and_info_and_sends_its_table_once(env_pair, collector_pair):
    pytest.importorskip("numba")
    prices = np.random.default_rng(0).uniform(1, 3, (50_000, 2))
    for _ in user_tasks.forget_tasks_afterwards():
        widestep.register(task := user_tasks.shop(max_episode_steps=7))
        _, sharded = pair = env_pair(task.id, autoreset_mode="SameStep", prices=prices)
        assert both(pair, "reset", seed=0)[1]["action_mask"].shape == (N, 7)
        step_both(pair, 3)
        both(pair, "reset", options={"reset_mask": np.arange(N) < 20})  # Episodes now end in one shard only.
        assert "cash" in step_both(pair, 8)[-2][4]["final_info"]
        sharded.close()

        _, sharded = pair = collector_pair(task.id, None, 1, prices=prices)
        rollout = both(pair, "collect", 20)
        assert not rollout.action_masks.all()
        assert not rollout.info["overflows"].any()
        assert_same(vars(sharded.collect(20, out=rollout)), vars(pair[0].collect(20)))
        both(pair, "set_policy", lambda seen: np.int64(seen["stock"] < 2))  # Each rollout now takes a checkpoint.
        rollout = both(pair, "collect", 20)
        (worker,) = sharded._sharded.workers._workers
        assert worker.log[-1].function is _workers._restore
        assert len(worker.log[-1].arguments[0]) < prices.nbytes / 20
        assert not any(isinstance(value, np.ndarray) for value in worker.log[1].arguments[1]["params"].values())
        os.kill(pids(sharded)[0], signal.SIGKILL)
        assert_same(vars(sharded.collect(20, out=rollout)), vars(pair[0].collect(20)))


def test_a_robot_takes_its_model_to_the_workers(env_pair):
    pytest.importorskip("numba")
    robots = pytest.importorskip("robots")

    def reset(s, p, rng):  # The workers cannot import the tests' modules, so the functions must go by value.
        s.qvel[:] = rng.normal(0, 1, 8)

    def observe(s, p, out):
        out[:9], out[9:14] = s.qpos, s.sensordata

    functions = {"reset": reset, "control": None, "step": lambda s, action, p, rng: (s.xpos[2, 2], False)}
    for _ in user_tasks.forget_tasks_afterwards():
        widestep.register(task := robots.hopper(observe=observe, max_episode_steps=7, **functions))
        pair = env_pair(task.id, mass_scale=widestep.Uniform(0.5, 2))
        both(pair, "reset", seed=0)
        assert step_both(pair, 10)[-1][1].any()


@pytest.mark.parametrize("name", distributed.__all__)
def test_public_names_pickle_as_themselves_and_their_old_paths_still_load(name):
    member, old_module = getattr(distributed, name), {"Collector": "_collector", "make_vec": "_env"}[name]
    assert pickle.dumps(member, 0).startswith(f"cwidestep.distributed\n{name}\n".encode())
    assert pickle.loads(f"cwidestep.distributed.{old_module}\n{name}\n.".encode()) is member


def test_workers_find_the_public_names(env_pair):
    _, sharded = env_pair("CartPole-v1", 1)
    members = distributed.Collector, distributed.make_vec
    assert ask_workers(sharded, lambda _: members) == [members]


def test_no_room_is_an_error_that_says_so(closing, monkeypatch):
    monkeypatch.setattr(_workers, "MIN_START_SECONDS", 1.0)
    with pytest.raises(RuntimeError, match="no room: it needs 3 CPUs on one node"):
        distributed.make_vec("CartPole-v1", N, num_workers=1, num_threads=3, timeout=1.0)


def test_everything_in_a_policy_reaches_the_workers(collector_pair):
    def policy(members):
        rng = np.random.default_rng(0)
        hidden, last = (
            (rng.normal(size=(members, *shape)), np.zeros((members, shape[0]))) for shape in ((5, 3), (1, 5))
        )
        return widestep.MLPPolicy(
            [hidden, last],
            "elu",
            rng.normal(size=(members, 1)),
            action_space=gymnasium.spaces.Box(-1, 2, (1,)),
            normalize=(rng.normal(size=(members, 3)), 2, 1),
            layer_norm=[rng.normal(size=(2, members, 5))],
            epsilon=0.2,
            squash=True,
        )

    local, sharded = collector_pair("Pendulum-v1", None)
    for members in (3, N + 2):  # The first population is sent whole, and the second in parts.
        for collector in (local, sharded):
            collector.set_policy(policy(members))
        assert_same(vars(sharded.collect(4)), vars(local.collect(4)))


def test_envs_refuse_assignments_that_would_not_reach_the_workers(closing):
    envs = closing(distributed.make_vec("CartPole-v1", 2, num_workers=1))
    for name in ("gravity", "num_envs", "max_episode_steps", "render_mode", "np_random"):
        with pytest.raises(AttributeError, match=name):
            setattr(envs, name, 5)
    envs.label = 5
