"""Tests that a typed task works wherever a built-in task does."""

import copy
import dataclasses
import pickle
import runpy
import tracemalloc
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Text
from support import FIXTURES
from user_tasks import dot, scratch, shop, started, walk

import widestep
from widestep._cli import main
from widestep._user.api.rng import Rng

pytest.importorskip("numba")

SHOP, WALK, DOT = shop(), walk(), dot()


def idle(s, action, p, rng):
    return 0, False


def orders(steps, num_envs):
    return np.random.default_rng(0).integers([3, 4], size=(steps, num_envs, 2))


class PlainShop(gymnasium.Env):
    """A Gymnasium env that runs the shop's functions in plain Python, with the random stream of one of our envs."""

    observation_space, action_space = SHOP.observation_space, SHOP.action_space
    p = type("Params", (), {**SHOP.params, **SHOP.tables})

    def __init__(self, index):
        self.index, self.episode = index, 0

    def shown(self):
        out = {key: np.zeros(space.shape or 1, space.dtype) for key, space in self.observation_space.items()}
        mask = np.zeros(7, bool)
        SHOP.observe(self.s, self.p, out)
        SHOP.action_mask(self.s, self.p, mask)
        info = {name: np.copy(self.s[name])[()] for name in SHOP.info}
        return out | {"weekday": out["weekday"][0]}, info | {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        self.s, self.episode = np.zeros(1, list(SHOP.state.items())).view(np.recarray)[0], self.episode + 1
        SHOP.reset(self.s, self.p, None)
        return self.shown()

    def step(self, action):
        outcome = SHOP.step(self.s, action, self.p, Rng((0, 0, self.index, self.episode), "step", int(self.s.day)))
        observation, info = self.shown()
        return observation, *outcome, info


def test_episodes_are_those_of_gymnasiums_loop_over_the_plain_functions(mode):
    ours = started(SHOP, 5, autoreset_mode=mode)
    makers = [lambda k=k: PlainShop(k) for k in range(5)]
    theirs = gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=gymnasium.vector.AutoresetMode(mode))
    np.testing.assert_equal(ours.reset(seed=0), theirs.reset())
    for actions in orders(25, 5):
        got, expected = ours.step(actions), theirs.step(actions)
        if "final_obs" in expected[4]:
            finals = expected[4]["final_obs"]
            expected[4]["final_obs"] = {key: np.array([one[key] for one in finals]) for key in finals[0]}
        np.testing.assert_equal(got, expected)
        assert got[0] in ours.observation_space
        if mode == "Disabled" and got[3].any():
            np.testing.assert_equal(*(envs.reset(options={"reset_mask": got[3]}) for envs in (ours, theirs)))


def test_taxi_has_gymnasiums_every_transition_and_mask():
    task = runpy.run_path(str(Path(__file__).parents[2] / "examples/taxi.py"))["TASK"]
    taxi = gymnasium.make(max(id for id in gymnasium.registry if id.startswith("Taxi-"))).unwrapped
    envs = started(task, 6000)
    assert set(envs.reset(seed=0)[0]) == set(np.flatnonzero(taxi.initial_state_distrib))
    states, actions = np.divmod(np.arange(6000) % 3000, 6)
    parts = np.array([list(taxi.decode(state)) for state in states.tolist()])
    assert (envs.set_state(dict(zip(task.state, parts.T, strict=True))) == states).all()
    *got, _, info = envs.step(actions)
    assert [[(1.0, *outcome)] for outcome in zip(*got, strict=True)] == [
        taxi.P[state][action] for state, action in zip(states, actions, strict=True)
    ]
    np.testing.assert_array_equal(info["action_mask"], [taxi.action_mask(state) for state in got[0].tolist()])


def test_threads_change_nothing_and_policies_keep_to_the_masks():
    layers = [(np.random.default_rng(0).normal(size=(7, 11)), np.zeros(7))]
    for policy in (None, widestep.MLPPolicy(layers, action_space=SHOP.action_space)):
        one, two = (widestep.Collector(started(SHOP, 2500, num_threads=n), policy, seed=1).collect(12) for n in (1, 2))
        np.testing.assert_equal((one.observations, one.actions, one.info), (two.observations, two.actions, two.info))
        assert not one.action_masks.all()
        assert not one.info["overflows"].any()


def test_simulate_and_evaluate_agree_with_step():
    envs, actions = started(SHOP, 70, cost=np.linspace(0, 1, 70)), orders(10, 70)
    result = envs.simulate(actions)
    np.testing.assert_allclose(result.returns, sum(envs.step(row)[1].astype(float) for row in actions))
    assert (result.final_state == envs.get_state()).all()
    assert (result.status == widestep.Status.TRUNCATED).all()
    np.testing.assert_allclose(envs.get_state()["cash"], 18_000_000 + result.returns, rtol=0, atol=1e-4)
    # This policy moves right if the mask allows it, and otherwise down.
    first = widestep.MLPPolicy([(np.zeros((4, 16)), [3, 2, 1, 0])], deterministic=True)
    walks = started(WALK, 9, prize=widestep.Uniform(20, 21))
    returns = widestep.evaluate(walks, first, seed=0)
    starts = walks.reset(seed=0)[0]
    np.testing.assert_allclose(returns, walks.params["prize"] - (5 - starts // 4 - starts % 4), rtol=1e-6)


def test_snapshots_files_and_pickles_go_on_alike(tmp_path):
    envs, actions = started(SHOP, 3, prices=SHOP.tables["prices"][:7] * 2), orders(12, 3)
    envs.step(actions[0])
    envs.snapshot().save(tmp_path / "saved.npz")
    others = [pickle.loads(pickle.dumps(envs)), copy.deepcopy(envs), envs]
    expected = [envs.step(row) for row in actions]
    envs.restore(widestep.load(tmp_path / "saved.npz"))
    for other in others:
        np.testing.assert_equal([other.step(row) for row in actions], expected)


def test_a_stored_pickle_of_a_typed_task_loads():
    task = pickle.loads((FIXTURES / "task-2.pickle").read_bytes())
    for name in ("state", "params", "tables", "info", "observation_space", "action_space", "step", "action_mask"):
        np.testing.assert_equal(
            *(dict(v) if hasattr(v, "keys") else v for v in (getattr(t, name) for t in (task, SHOP)))
        )
    assert task.reward_threshold == 12


def test_a_table_is_swapped_by_keyword_held_once_and_known_to_snapshots(tmp_path):
    np.save(tmp_path / "prices.npy", np.full((500_000, 2), 3.0))
    usual, mapped = started(SHOP, 2), np.load(tmp_path / "prices.npy", mmap_mode="r")
    tracemalloc.start()
    envs = started(SHOP, 2, prices=mapped)
    held = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert held < mapped.nbytes / 4
    assert [one.step([[0, 0]] * 2)[0]["prices"][0, 0] for one in (envs, usual)] == [3, 1.25]
    own = np.array(mapped)
    same = started(SHOP, 2, prices=own)
    same.restore(envs.snapshot())
    own[-1, 0] = 4
    for other in (usual, same):
        with pytest.raises(ValueError, match="the snapshot's table prices"):
            other.restore(envs.snapshot())
    for bad in (np.ones((5, 3)), np.ones((5, 2), np.float32)):
        with pytest.raises(ValueError, match=r"must be float64 of shape \(n, 2\)"):
            started(SHOP, 2, prices=bad)
    with pytest.raises(TypeError, match="did you mean 'prices'"):
        started(SHOP, 2, price=own)


def test_set_state_takes_what_fits_and_nothing_else():
    envs = started(WALK, 3)
    state = envs.get_state()
    assert (state.shape, state.dtype.names) == ((3,), tuple(WALK.state))
    assert envs.set_state(state[0]).tolist() == [4 * state["row"][0] + state["column"][0]] * 3
    assert envs.set_state({"row": [0, 1, 2], "column": 1, "bumps": 0}).tolist() == [1, 5, 9]
    for column in (256, -1, 0.5, np.nan):
        with pytest.raises(ValueError, match=r"state\['column'\] is .*does not fit a field of uint8"):
            envs.set_state({"row": 0, "column": column, "bumps": 0})
    with pytest.raises(TypeError, match="structured array"):
        envs.set_state(np.zeros((3, 3)))
    assert envs.get_state()["row"].tolist() == [0, 1, 2]


def test_actions_are_checked_before_any_env_moves():
    envs = started(SHOP, 3)
    with pytest.raises(ValueError, match=r"actions\[2, 0\] is 3"):
        envs.step([[0, 0], [0, 0], [3, 0]])
    assert not envs.get_state()["day"].any()


def echo(s, action, p, rng):
    s.action = action
    return 0, False


@pytest.mark.parametrize(
    ("space", "given", "seen"),
    [
        (MultiBinary((2, 2)), [[1, 0], [0, 1]], None),
        (MultiDiscrete([2, 9], start=[-5, 3]), [-4, 11], None),
        (Box(0, 2**40, (2,), np.int64), [2**40 - 1, 7], None),
        (Box(-1, 1, (2,), np.float64), [0.1, 5], [0.1, 1]),
    ],
)
def test_an_action_arrives_whole(space, given, seen):
    task = scratch(echo, state={"action": (float, space.shape)}, reset=lambda s, p, rng: None, action_space=space)
    envs = started(task, 70)
    envs.step([given] * 70)
    assert envs.get_state()["action"].tolist() == [seen or given] * 70


@pytest.fixture(scope="module")
def fragile():
    def step(s, action, p, rng):
        s.n = action
        return np.nan if action == 1 else 0.0, action == 5

    def observe(s, p, out):
        out["x"][17], out["choice"] = np.nan if s.n == 2 else 0.0, 3 if s.n == 3 else 0

    def mask(s, p, out):
        out[:] = s.n < 4

    space = gymnasium.spaces.Dict(x=Box(0, 1, (18,)), choice=Discrete(3))
    return scratch(step, observe=observe, action_mask=mask, observation_space=space, action_space=Discrete(6))


@pytest.mark.parametrize(
    ("action", "words"),
    [(1, "reward is NaN"), (2, "observation has a NaN"), (3, "outside observation_space"), (4, "allows no action")],
)
def test_what_no_learner_could_use_is_an_error_that_names_the_env(fragile, action, words):
    with pytest.raises(ValueError, match=f"failed in env 66: .*{words}"):
        started(fragile, 70).step([0] * 66 + [action] * 4)


def test_a_mask_may_be_empty_once_the_episode_is_over(fragile, mode):
    envs = started(fragile, 2, autoreset_mode=mode)
    info = envs.step([5, 0])[4]
    assert not info.get("final_info", info)["action_mask"][0].any()
    assert envs.reset(options={"reset_mask": np.array([False, True])})[1]["action_mask"][1].all()
    assert np.isfinite(widestep.evaluate(started(WALK, 100), None, seed=0)).all()


def test_images_pictures_wrappers_ppo_and_the_command_line(capsys):
    envs = started(DOT, 4)
    images = envs.step(np.zeros((4, 2)))[0]
    assert (images.dtype, images.sum((1, 2, 3)).tolist()) == (np.uint8, [3 * 255] * 4)
    assert widestep.wrappers.FrameStackObservation(envs, 2).reset(seed=0)[0].shape == (4, 2, 6, 6, 3)
    walks = started(WALK, 1)
    walks.set_state({"row": 0, "column": 0, "bumps": 0})
    assert walks.render_batch()[0, 5, 5].tolist() == [255, 0, 0]
    policy = widestep.PPO(WALK.id, seed=0, learning_rate=0.01).learn(30_000).policy()
    assert widestep.evaluate(started(WALK, 200), policy, seed=0).min() >= 5
    for task in (SHOP, DOT):
        started(task, 1)
        assert not main(["info", task.id])
    assert "cash" in capsys.readouterr().out


def test_a_subset_moves_alone():
    envs, whole = started(SHOP, 70), started(SHOP, 70)
    got, expected = envs.step([[1, 2], [2, 0]], env_ids=[69, 3]), whole.step([[2, 0]] * 69 + [[1, 2]])
    np.testing.assert_array_equal(got[4]["cash"], expected[4]["cash"][[69, 3]])
    assert np.flatnonzero(envs.get_state()["day"]).tolist() == [3, 69]


def test_fields_of_other_kinds():
    def step(s, action, p, rng):
        s.hero.health -= p.kinds[1].harm
        s.hero.place[1] += action
        s.foes[1].health = s.hero.health
        s.size, s.wave, s.awake = s.size + 2, s.wave + 1j, not s.awake
        return 0, False

    body = [("health", np.int16), ("place", ">f4", 2)]
    fields = {"hero": body, "foes": (body, 2), "size": int, "wave": complex, "awake": bool, "name": "U3"}
    kinds = np.array([(1, 2), (3, 4)], [("cost", np.int8), ("harm", int)])
    task = scratch(step, state=fields, reset=lambda s, p, rng: None, tables={"kinds": kinds}, info=("hero",))
    envs = started(task, 2)
    assert envs.step([3, 5])[4]["hero"]["place"].tolist() == [[0, 3], [0, 5]]
    state = envs.get_state()[1]
    assert (state["foes"]["health"].tolist(), *state.item()[2:]) == ([0, -4], 2, 1j, True, "")
    envs.set_state(state)
    assert (envs.get_state() == state).all()
    widestep.check_task(task)


def test_check_task_passes_them():
    for task in (SHOP, WALK, DOT):
        started(task, 1)
        assert widestep.check_task(task) is None


def test_replacing_a_task_leaves_earlier_envs_theirs():
    task = scratch(lambda s, action, p, rng: (1, False))
    old = started(task, 1)
    new = dataclasses.replace(task, step=lambda s, action, p, rng: (2, False), reward_threshold=5)
    with pytest.raises(ValueError, match="replace=True"):
        widestep.register(new)
    widestep.register(new, replace=True)
    assert [envs.step([0])[1] for envs in (old, copy.deepcopy(old), started(new, 1))] == [1, 1, 2]
    assert gymnasium.spec(f"widestep/{task.id}").reward_threshold == 5
    with pytest.raises(ValueError, match="built in"):
        widestep.register(dataclasses.replace(task, id="CartPole-v1"), replace=True)


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"state": {"x": object}}, TypeError, r"state\['x'\].*dtype of numbers"),
        ({"state": {"two words": int}}, ValueError, "must work as s.name"),
        ({"state": {"x": (float, 2**24)}}, ValueError, "at most 67,108,864"),
        ({"observation_space": MultiBinary(2**26 + 1)}, ValueError, "at most 67,108,864"),
        ({"observation_space": Text(5)}, TypeError, "or a Dict of those"),
        ({"action_space": MultiBinary(2**14 + 1)}, ValueError, "at most 16384"),
        ({"info": ("gird",)}, ValueError, "did you mean 'grid'"),
        ({"tables": {"size": [1]}}, ValueError, "both params and tables"),
        ({"action_mask": lambda s, p, out: None, "action_space": Box(0, 1, (1,))}, TypeError, "action_mask needs"),
        ({"reset": lambda p, rng: None}, TypeError, r"called as reset\(s, p, rng\)"),
    ],
)
def test_a_faulty_task_is_refused_at_once(changes, kind, words):
    with pytest.raises(kind, match=words):
        scratch(idle, **changes)


def test_a_field_of_info_may_be_named_by_a_numpy_string():
    def reset(s, p, rng):
        s.cash = 3

    def step(s, action, p, rng):
        return 0.0, False

    def observe(s, p, out):
        out[0] = s.cash

    names = np.array(["cash"])
    functions = {"reset": reset, "step": step, "observe": observe}
    spaces = {"observation_space": Box(0, 9, (1,)), "action_space": Discrete(2)}
    state = dict.fromkeys(names, float)
    widestep.register(widestep.Task("NumPyNames-v0", state=state, info=tuple(names), **functions, **spaces))
    assert widestep.make_vec("NumPyNames-v0", 2).reset(seed=0)[1]["cash"].tolist() == [3, 3]
