"""Programs for the first release keep working, though widestep has since taken names that they used."""

import dataclasses
import os

import numpy as np
import pytest
from support import run_python
from user_tasks import forget_tasks_afterwards, slider

import widestep
from widestep._cli import main

own_tasks = pytest.fixture(forget_tasks_afterwards)


def test_a_task_may_have_the_id_of_a_later_built_in_one(tmp_path):
    start = f"""
        import pathlib, pickle, warnings, widestep
        from user_tasks import slider
        warnings.simplefilter("ignore")
        path, built_in = pathlib.Path({str(tmp_path / "envs")!r}), pickle.dumps(widestep.make_vec("Hopper-v5"))
    """
    end = """
        sizes = [envs.reset()[0].size for envs in (own, widestep.make_vec("Hopper-v5"), pickle.loads(built_in))]
        print(sizes, widestep.PPO("Hopper-v5").settings["hidden"])
    """
    saving = """
        widestep.register(slider(id="Hopper-v5"))
        path.write_bytes(pickle.dumps(own := widestep.make_vec("Hopper-v5")))
    """
    for middle in (saving, "\n        own = pickle.loads(path.read_bytes())"):
        assert run_python(start + middle + end, cwd=os.path.dirname(__file__)) == "[2, 2, 11] (64, 64)"


def test_rollouts_and_collectors_take_attributes_of_their_users():
    collector = widestep.Collector(widestep.make_vec("CartPole-v1", 2))
    rollout = collector.collect(1)
    rollout.action_masks, rollout.info, collector.runs_in_kernel = 1, 2, 3
    assert (rollout.action_masks, rollout.info, collector.runs_in_kernel) == (1, 2, 3)
    masked = dataclasses.make_dataclass("Masked", [("action_masks", object)], bases=(widestep.Rollout,))
    assert masked(**dataclasses.asdict(rollout), action_masks=4).action_masks == 4


def test_a_policy_may_have_another_on_episode_start():
    class Policy:
        def on_episode_start(self):
            pytest.fail("it was called")

        def __call__(self, observations):
            return observations[:, 2] > 0

    assert widestep.evaluate(widestep.make_vec("CartPole-v1", 2), Policy(), seed=0).min() > 10


def test_a_parameter_may_be_named_start_index_under_sb3(own_tasks):
    widestep.register(task := slider(params={"dt": 0.5, "start_index": 3.0}))
    for given, expected in (({}, 3), ({"start_index": 0}, 0), ({"start_index": 0.5}, 0.5)):
        assert widestep.sb3.make_vec_env(task.id, 1, **given).get_attr("start_index") == [expected]


def test_render_without_a_mode_is_none_even_when_closed():
    envs = widestep.make_vec("CartPole-v1")
    envs.close()
    with pytest.warns(UserWarning, match="needs a render_mode"):
        assert envs.render() is None


def test_short_forms_of_trains_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yaml").write_text("environment_parameters: {g: 3}")
    weights = []
    for options in ("--seed 1 --config c.yaml", "--s 1 --c c.yaml", "--se 1 --co c.yaml"):
        assert main(f"train Pendulum-v1 --generations 1 --out p.npz {options}".split()) == 0
        weights.append(widestep.load("p.npz").layers)
    np.testing.assert_equal(weights[1:], weights[:1] * 2)
