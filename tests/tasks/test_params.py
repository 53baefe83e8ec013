"""Physics parameters given as numbers and arrays, against Gymnasium with the same attributes set."""

import inspect
import pickle
import tracemalloc
import types
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from support import BOX2D_TASKS, MUJOCO_TASKS

import widestep
from widestep import MultiUniform, Normal, Uniform
from widestep._base.parameters import Choice, Parameter
from widestep._tasks.built_in import BUILT_IN
from widestep._tasks.definition import Definition
from widestep._tasks.describe import describe_task, tasks_page
from widestep._tasks.registered_task import RegisteredTask
from widestep._tasks.registry import _tasks, find_task

TASKS = [task.id for task in BUILT_IN]
WITH_ATTRIBUTES = [task for task in TASKS if task not in MUJOCO_TASKS + BOX2D_TASKS]  # which Gymnasium's users set
BACKENDS = widestep.available_backends()
NONZERO = {"torque_noise_max": 0.3, "goal_velocity": 0.001}  # for those whose default is 0
NEARER = {"goal_position": -0.4, "min_position": -0.65, "max_position": -0.33, "max_speed": 0.012}  # for the cars


def entries(task_id, kind=Parameter):
    return [entry for entry in find_task(task_id).definition.parameters if isinstance(entry, kind)]


def all_changed(task_id, rng, shape=()):
    """Another value for every parameter, with walls, goals and limits near enough for random actions to meet them."""
    defaults, params = widestep.make_vec(task_id, exact=True).params, {}
    for entry in entries(task_id):
        base = NONZERO.get(entry.name, defaults[entry.name][0])
        if "MountainCar" in task_id:
            base = NEARER.get(entry.name, base)
        if entry.name.startswith("MAX_VEL"):
            base /= 8
        params[entry.name] = np.clip(base * rng.uniform(0.8, 1.25, shape), entry.low, entry.high).tolist()
    for entry in entries(task_id, Choice):
        params[entry.name] = [entry.values[rng.integers(2)] for _ in range(*shape)] if shape else entry.values[1]
    return params


def with_literal_replaced(method, literal, value):
    """Gymnasium writes two of the constants into its equations, and not as attributes."""
    function = method.__func__
    assert literal in function.__code__.co_consts, inspect.getsource(function)
    constants = tuple(value if each == literal else each for each in function.__code__.co_consts)
    patched = types.FunctionType(function.__code__.replace(co_consts=constants), function.__globals__)
    return types.MethodType(patched, method.__self__)


def set_as_gymnasium_users_do(task_id, env, params):
    for name, value in params.items():
        if name == "sutton_barto_reward":
            env._sutton_barto_reward = value
        elif (task_id, name) == ("Acrobot-v1", "max_torque"):
            env.AVAIL_TORQUE = [-value, 0.0, value]
        elif (task_id, name) == ("Acrobot-v1", "g"):
            env._dsdt = with_literal_replaced(env._dsdt, 9.8, value)
        elif (task_id, name) == ("MountainCarContinuous-v0", "gravity"):
            env.step = with_literal_replaced(env.step, 0.0025, value)
        elif name != "fall_reward":
            assert hasattr(env, name)
            setattr(env, name, value)
    if "CartPole" in task_id:
        env.total_mass, env.polemass_length = env.masspole + env.masscart, env.masspole * env.length


def oracle(task_id, num_envs, params):
    theirs = gymnasium.make_vec(task_id, num_envs, vectorization_mode="sync", disable_env_checker=True)
    for index, env in enumerate(theirs.envs):
        own = {name: value[index] if isinstance(value, list) else value for name, value in params.items()}
        set_as_gymnasium_users_do(task_id, env.unwrapped, own)
    return theirs


def random_actions(envs, rng):
    space = envs.single_action_space
    if isinstance(space, Discrete):
        return rng.integers(space.n, size=envs.num_envs)
    return rng.uniform(1.3 * space.low, 1.3 * space.high, (envs.num_envs, *space.shape)).astype(np.float32)


def run(envs, steps, seed=None):
    """Everything that the envs give, as bytes."""
    rng, outputs = np.random.default_rng(0), [] if seed is None else [envs.reset(seed=seed)[0]]
    for _ in range(steps):
        outputs += envs.step(random_actions(envs, rng))[:4]
    return [array.tobytes() for array in [*outputs, *envs.params.values()]]


def assert_same_episodes(ours, theirs, params, steps):
    rng = np.random.default_rng(1)
    ours.reset(seed=5), theirs.reset(seed=5)
    for _ in range(steps):
        actions = random_actions(ours, rng)
        _, rewards, terminated, truncated, _ = ours.step(actions)
        _, expected, *flags, _ = theirs.step(actions)
        if "fall_reward" in params:
            expected = np.where(flags[0], params["fall_reward"], expected)
        np.testing.assert_array_equal(ours.get_state(), [env.unwrapped.state for env in theirs.envs])
        np.testing.assert_array_equal(rewards, expected)
        np.testing.assert_array_equal([terminated, truncated], flags)


pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")


@pytest.mark.parametrize("task_id", WITH_ATTRIBUTES)
@pytest.mark.parametrize("shape", [(), (4,)], ids=["shared", "per env"])
def test_exact_mode_with_every_parameter_changed_is_gymnasium_bit_for_bit(task_id, shape):
    params = all_changed(task_id, np.random.default_rng(2), shape)
    assert_same_episodes(widestep.make_vec(task_id, 4, exact=True, **params), oracle(task_id, 4, params), params, 230)


@pytest.mark.parametrize("task_id", WITH_ATTRIBUTES)
def test_defaults_are_gymnasiums(task_id):
    theirs, ours = gymnasium.make(task_id).unwrapped, widestep.make_vec(task_id, exact=True)
    names = [name for name in [*ours.params, *find_task(task_id).definition.derived] if hasattr(theirs, name)]
    assert len(names) >= len(ours.params) - 2
    assert {name: ours.get_attr(name)[0] for name in names} == {name: getattr(theirs, name) for name in names}


@pytest.mark.parametrize("task_id", WITH_ATTRIBUTES)
@pytest.mark.parametrize("backend", BACKENDS)
def test_one_fast_step_with_every_parameter_changed_is_near_gymnasiums(task_id, backend):
    rng = np.random.default_rng(3)
    params = all_changed(task_id, rng, (19,)) | ({"torque_noise_max": 0.0} if task_id == "Acrobot-v1" else {})
    params.pop("fall_reward", None)
    ours, theirs = widestep.make_vec(task_id, 19, backend=backend, **params), oracle(task_id, 19, params)
    ours.reset(seed=0), theirs.reset(seed=0)
    for _ in range(8):
        for env, state in zip(theirs.envs, ours.get_state(), strict=True):
            env.unwrapped.state = state.astype(np.float64)
        actions = random_actions(ours, rng)
        observations, rewards, terminated, *_ = ours.step(actions)
        expected = theirs.step(actions)
        np.testing.assert_allclose(observations, expected[0], rtol=1e-5, atol=2e-6)
        np.testing.assert_allclose(rewards, expected[1], rtol=1e-5, atol=2e-6)
        np.testing.assert_array_equal(terminated, expected[2])
        if terminated.any():
            ours.reset(), theirs.reset()


@pytest.mark.parametrize("task_id", TASKS)
def test_every_backend_gives_the_same_bits_however_a_value_is_given(task_id):
    params = all_changed(task_id, np.random.default_rng(4))
    arrays = {name: [value] * 37 for name, value in params.items()}
    points = params | {entry.name: Uniform(params[entry.name], params[entry.name]) for entry in entries(task_id)}
    expected = run(widestep.make_vec(task_id, 37, **params), 60, seed=1)
    for backend in BACKENDS:
        for form in (params, arrays, points):
            assert run(widestep.make_vec(task_id, 37, backend=backend, **form), 60, seed=1) == expected


def test_set_attr_recomputes_derived_values():
    params = {"masspole": [0.2, 0.3, 0.7], "length": 0.9}
    envs = widestep.make_vec("CartPole-v1", 3, exact=True)
    for name, value in params.items():
        envs.set_attr(name, value)
    theirs = oracle("CartPole-v1", 3, params)
    for name in ("total_mass", "polemass_length"):
        assert envs.get_attr(name) == theirs.get_attr(name)
    assert_same_episodes(envs, theirs, params, 60)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("params", "standing", "falling"),
    [
        ({}, 1, 1),
        ({"sutton_barto_reward": True}, 0, -1),
        ({"fall_reward": -100}, 1, -100),
        ({"sutton_barto_reward": True, "fall_reward": 5}, 0, 5),
    ],
)
def test_cartpoles_reward_variants(exact, params, standing, falling):
    envs = widestep.make_vec("CartPole-v1", 2, exact=exact, **params)
    envs.reset(seed=0)
    envs.set_state([[0, 0, 0, 0], [0, 0, 0.2, 3]])
    _, rewards, terminated, *_ = envs.step([0, 0])
    assert (rewards.tolist(), terminated.tolist()) == ([standing, falling], [False, True])


def test_fall_reward_follows_the_variant_until_it_is_set():
    envs = widestep.make_vec("CartPole-v1", 2)
    for change, expected in [
        ({"sutton_barto_reward": [True, False]}, [-1, 1]),
        ({"fall_reward": -7}, [-7, -7]),
        ({"sutton_barto_reward": True}, [-7, -7]),
        ({"fall_reward": None}, [-1, -1]),
    ]:
        envs.set_params(**change)
        assert envs.params["fall_reward"].tolist() == expected


def test_torque_noise_is_uniform_fresh_on_each_step_and_only_where_asked_for():
    stats = pytest.importorskip("scipy.stats")

    def speeds(envs, action):
        envs.set_state(np.zeros(4))
        return envs.step(np.full(envs.num_envs, action))[0][:, 5]

    quiet = widestep.make_vec("Acrobot-v1", 1, dt=1e-3)
    noisy = widestep.make_vec("Acrobot-v1", 4000, dt=1e-3, torque_noise_max=[0.5, 0] * 2000)
    quiet.reset(seed=0), noisy.reset(seed=0)
    first, second = (speeds(noisy, 1) / speeds(quiet, 2) for _ in range(2))  # so short a step is linear in the torque
    assert stats.kstest(first[::2], stats.uniform(-0.5, 1).cdf).pvalue > 1e-3
    assert abs(np.corrcoef(first[::2], second[::2])[0, 1]) < 0.1
    assert np.abs(first[1::2]).max() < 1e-5


@pytest.mark.parametrize("value", [0.9, [0.7, 0.9, 1.1]])
def test_numbers_and_arrays_apply_at_once(value):
    changed = widestep.make_vec("CartPole-v1", 3, length=Uniform(0.2, 0.3))
    made_so = widestep.make_vec("CartPole-v1", 3, length=value)
    changed.reset(seed=0), made_so.reset(seed=0)
    changed.set_params(length=value)
    assert run(changed, 80) == run(made_so, 80)


def test_params_are_read_only_and_share_nothing():
    lengths = np.array([0.25, 0.5])
    envs = widestep.make_vec("CartPole-v1", 2, length=lengths)
    lengths[:] = 9
    shown = envs.params
    envs.set_params(length=1.0)
    assert shown["length"].tolist() == [0.25, 0.5]
    assert all(values.shape == (2,) and not values.flags.writeable for values in shown.values())


@pytest.mark.parametrize("task_id", TASKS)
def test_the_ends_of_each_range_are_valid_and_can_be_given_back(task_id):
    envs = widestep.make_vec(task_id, 2)
    envs.set_params(**{entry.name: [entry.low, entry.high] for entry in entries(task_id)})
    shown = envs.params
    envs.set_params(**shown)
    np.testing.assert_equal(dict(envs.params), dict(shown))
    for entry in entries(task_id):
        for outside in (np.nextafter(entry.low, -np.inf), np.nextafter(entry.high, np.inf)):
            with pytest.raises(ValueError, match=f"^{entry.name} is"):
                envs.set_params(**{entry.name: outside})


def test_plain_numbers_take_no_memory_for_each_env():
    envs, taken = widestep.make_vec("CartPole-v1", 100_000), []
    for length in (0.7, Uniform(0.3, 0.7)):
        tracemalloc.start()
        envs.set_params(gravity=9.0, masspole=0.2, length=length)
        taken.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert taken[0] < envs.num_envs <= taken[1] / 4


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        ({"lenght": 1}, TypeError, "no parameter 'lenght'; did you mean 'length'"),
        ({"total_mass": 1}, TypeError, "derives 'total_mass'"),
        ({"length": 0}, ValueError, "length is 0"),
        ({"length": np.nan}, ValueError, "length is nan"),
        ({"length": 10**400}, ValueError, "length"),
        ({"length": [1, np.inf, 1]}, ValueError, r"length\[1\] is inf"),
        ({"length": [1, 1]}, ValueError, r"length has shape \(2,\), but there are 3 envs"),
        ({"length": [1, [1], 1]}, ValueError, "length"),
        ({"length": "long"}, TypeError, "length"),
        ({"length": None}, TypeError, "length"),
        ({"length": 1j}, TypeError, "length"),
        ({"length": Uniform(-1, 1)}, ValueError, "length is Uniform"),
        ({"length": Normal(-1, 1)}, ValueError, "length is Normal"),
        ({"length": MultiUniform([(1, 2), (5, 1e9)])}, ValueError, "length is MultiUniform"),
        ({"kinematics_integrator": "rk4"}, ValueError, "kinematics_integrator is rk4.*'euler' or 'semi-implicit'"),
        ({"sutton_barto_reward": 0.5}, ValueError, "sutton_barto_reward"),
        ({"sutton_barto_reward": Uniform(0, 1)}, ValueError, "sutton_barto_reward"),
        ({"sutton_barto_reward": [np.zeros(2), 0, 1]}, ValueError, "sutton_barto_reward"),
        ({"sutton_barto_reward": [np.zeros((2, 2)), np.zeros((2, 3))]}, ValueError, "sutton_barto_reward"),
    ],
)
def test_a_bad_parameter_is_named_and_nothing_is_applied(bad, error, message):
    with pytest.raises(error, match=message):
        widestep.make_vec("CartPole-v1", 3, **bad)
    envs, untouched = (widestep.make_vec("CartPole-v1", 3) for _ in range(2))
    with pytest.raises(error, match=message):
        envs.set_params(gravity=3.0, x_threshold=50, masspole=Uniform(1, 2), **bad)
    assert envs.observation_space == untouched.observation_space
    assert run(envs, 40, seed=0) == run(untouched, 40, seed=0)


@pytest.mark.parametrize("task_id", TASKS)
@pytest.mark.parametrize("exact", [False, True])
def test_spaces_enclose_what_any_env_reaches(task_id, exact):
    rng = np.random.default_rng(5)
    params = all_changed(task_id, rng, (200,))
    for entry in entries(task_id)[::2]:
        values = params[entry.name]
        params[entry.name] = Normal(np.mean(values), np.std(values))
    envs = widestep.make_vec(task_id, 200, exact=exact, max_episode_steps=50, **params)
    assert envs.reset(seed=0)[0] in envs.observation_space
    for _ in range(160):
        assert envs.step(random_actions(envs, rng))[0] in envs.observation_space


def test_spaces_fit_the_first_parameters_and_then_only_widen():
    envs = widestep.make_vec("Pendulum-v1", 2, max_speed=4, max_torque=[0.5, 1])
    for change, speed, torque in [
        ({}, 4, 1),
        ({"max_speed": 2, "max_torque": 0.1}, 4, 1),
        ({"max_speed": [1, 9]}, 9, 1),
        ({"max_torque": MultiUniform([(1, 2), (3, 5)])}, 9, 5),
        ({"max_torque": Normal(4, 0.5)}, 9, 7),
        ({"max_speed": 1, "max_torque": 1}, 9, 7),
    ]:
        envs.set_params(**change)
        assert envs.single_observation_space.high[2] == speed == -envs.single_observation_space.low[2]
        assert envs.single_action_space.high[0] == torque == -envs.single_action_space.low[0]
        assert (envs.observation_space.high[:, 2] == speed).all()
        assert (envs.action_space.high == torque).all()


@pytest.mark.parametrize("task_id", TASKS)
@pytest.mark.parametrize("exact", [False, True])
def test_snapshots_and_pickles_carry_values_samplers_and_spaces(task_id, exact, tmp_path):
    params = all_changed(task_id, np.random.default_rng(6), (5,))
    spans = [(entry.name, min(params[entry.name]), max(params[entry.name])) for entry in entries(task_id)]
    envs = widestep.make_vec(task_id, 5, exact=exact, max_episode_steps=9, **params)
    envs.set_params(**{name: Uniform(low, high) for name, low, high in spans[:2]})
    run(envs, 13, seed=0)
    (first, low, high), (second, *ends), (third, value, _) = (spans * 2)[1:4]  # The walker has only two parameters.
    envs.set_params(**{third: value, first: Normal(low, high - low), second: MultiUniform([ends, ends])})  # pending

    envs.snapshot().save(tmp_path / "envs.npz")
    restored = widestep.make_vec(task_id, 5, exact=exact, max_episode_steps=9)
    restored.restore(widestep.load(tmp_path / "envs.npz"))
    copies, actions = [restored, pickle.loads(pickle.dumps(envs))], [envs.action_space.sample() for _ in range(25)]
    expected = [envs.step(each)[:4] for each in actions]
    for copy in copies:
        np.testing.assert_equal([copy.step(each)[:4] for each in actions], expected)
        np.testing.assert_equal(dict(copy.params), dict(envs.params))
        assert (copy.observation_space.high >= envs.observation_space.high).all()
        assert (copy.observation_space.low <= envs.observation_space.low).all()


def test_the_tables_in_the_docs_are_current():
    page = Path(__file__).parents[2] / "docs" / "reference" / "tasks.md"
    assert page.read_text() == tasks_page(), "run: python -m widestep._tasks.describe > docs/reference/tasks.md"


@pytest.mark.parametrize("task_id", TASKS)
def test_the_description_has_a_line_for_each_parameter(task_id):
    lines = {line.split()[0]: line for line in describe_task(task_id).splitlines() if line}
    for entry in entries(task_id, Parameter | Choice):
        assert entry.meaning
        assert lines[entry.name].endswith(entry.meaning)
    for entry in entries(task_id):
        default, low, _, high = lines[entry.name].split()[1:5]
        expected = [widestep.make_vec(task_id).params[entry.name][0], entry.low, entry.high]
        assert [float(default), float(low), float(high)] == pytest.approx(expected, rel=1e-5)


def test_a_task_with_no_parameters_options_or_limit_is_described(monkeypatch):
    class Bare(RegisteredTask):
        id, max_episode_steps, table = "Bare-v0", None, None
        definition = Definition(("x",), (), lambda p: [(-1.0, 2.0)], 3)

    monkeypatch.setitem(_tasks, "Bare-v0", Bare())
    assert " ".join(describe_task("Bare-v0").split()) == (
        "Bare-v0 Observations Box of [-1, 2] Actions Discrete(3) Step limit none State x Reset options none "
        "It has no parameters."
    )
