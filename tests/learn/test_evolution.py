"""The evolution strategy behind `widestep train`."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import widestep
from widestep._learn.algorithms.evolution import _Genome, evolve
from widestep._learn.targets import target_return

TARGETS = {
    "CartPole-v1": 475,
    "Pendulum-v1": -200,
    "Acrobot-v1": -100,
    "MountainCar-v0": -110,
    "MountainCarContinuous-v0": 90,
}

LESSONS = """
environment_parameters:
  length:
    curriculum:
      - {name: Short, value: 0.5, completion_criteria: {behavior: Pole, measure: %s, threshold: %s}}
      - {name: Long, value: 3.0}
"""


def weights(champion):
    return np.concatenate([array.ravel() for layer in champion.policy.layers for array in layer])


def curriculum_from(tmp_path, text):
    (tmp_path / "lessons.yaml").write_text(text)
    return widestep.Curriculum.from_yaml(tmp_path / "lessons.yaml")


@pytest.mark.parametrize("task", TARGETS)
def test_the_defaults_solve_four_seeds_of_five(task):
    assert target_return(task) == TARGETS[task]
    envs = widestep.make_vec(task, 100)
    scores = [widestep.evaluate(envs, evolve(task, seed).policy, seed=1000 + seed).mean() for seed in range(5)]
    assert sum(score >= TARGETS[task] for score in scores) >= 4, scores


@pytest.mark.parametrize("task", ["MountainCar-v0", "Pendulum-v1"])
def test_a_policy_solves_gymnasiums_own_env(task):
    envs = gymnasium.make_vec(task, 100, vectorization_mode="sync")
    assert widestep.evaluate(envs, evolve(task).policy, seed=0).mean() >= TARGETS[task]


def test_it_stops_once_the_task_is_solved():
    seen = []
    champion = evolve("CartPole-v1", on_generation=seen.append)
    assert champion is seen[-1]
    assert champion.generation == len(seen) <= 5
    assert champion.score >= 475


def test_an_unsolved_run_returns_its_best_champion():
    seen = []
    champion = evolve("Pendulum-v1", generations=6, on_generation=seen.append)
    assert [each.generation for each in seen] == [1, 2, 3, 4, 5, 6]
    assert champion.score == max(each.score for each in seen) < -200


def test_the_seed_decides_the_policy_and_the_threads_do_not():
    one, two = (evolve("Pendulum-v1", 3, generations=3, num_threads=threads) for threads in (1, 2))
    np.testing.assert_array_equal(weights(one), weights(two))
    assert not np.array_equal(weights(one), weights(evolve("Pendulum-v1", 4, generations=3)))


@pytest.mark.parametrize(("measure", "threshold"), [("reward", 400), ("progress", 0.2)])
def test_it_trains_through_to_the_last_lesson(tmp_path, measure, threshold):
    curriculum = curriculum_from(tmp_path, LESSONS % (measure, threshold))
    champion = evolve("CartPole-v1", generations=40, curriculum=curriculum)
    assert curriculum.lessons == {"length": 1}
    assert widestep.evaluate(widestep.make_vec("CartPole-v1", 100, length=3.0), champion.policy, seed=0).mean() >= 475


def test_a_champion_of_an_earlier_lesson_is_not_returned(tmp_path):
    hopeless = LESSONS.replace("length", "force_mag").replace("0.5", "10.0").replace("3.0", "0.001")
    curriculum, seen = curriculum_from(tmp_path, hopeless % ("progress", 0.5)), []
    champion = evolve("CartPole-v1", generations=8, curriculum=curriculum, on_generation=seen.append)
    assert max(each.score for each in seen) > 400
    assert champion.score < 100


@pytest.mark.parametrize("keywords", [{"seed": -1}, {"generations": 0}])
def test_bad_arguments_are_named(keywords):
    with pytest.raises(ValueError, match=next(iter(keywords))):
        evolve("CartPole-v1", **keywords)


@pytest.mark.parametrize(("low", "high"), [(20, np.inf), (-np.inf, -300)])
def test_actions_with_one_bound_are_searched_within_it(low, high):
    envs = widestep.make_vec("Pendulum-v1", 8)
    genome = _Genome(
        gymnasium.wrappers.vector.TransformAction(envs, np.tanh, single_action_space=Box(low, high, (1,))), 0
    )
    actions = genome.policy(np.random.default_rng(0).normal(size=(100, genome.size)))(np.zeros((100, 3)))
    assert np.ptp(actions) > min(abs(low), abs(high))
