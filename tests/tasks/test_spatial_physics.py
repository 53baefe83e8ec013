"""The 3D tasks against MuJoCo, one step at a time so that chaos cannot build up."""

from dataclasses import replace

import numpy as np
import pytest
from mujoco_oracle import KINDS, gymnasium_steps, our_steps, returns_here_and_there, sensitivity
from physics_oracle import errors
from support import SPATIAL_TASKS, assert_same_bits

STEPS = 400
pytestmark = pytest.mark.parametrize("task", SPATIAL_TASKS)


def state_errors(task, steps, **keywords):
    return errors(our_steps(task, steps, **keywords)[0], steps.next_states)


def assert_same_outputs(task, steps, **keywords):
    """Compare a step in exact mode. Our observations are float32, and so is Gymnasium's cost of the actions."""
    states, observations, rewards, terminated, _, info = our_steps(task, steps, exact=True, **keywords)
    assert {key for key in info if key[0] != "_"} == {*steps.info, "diverged"}
    # Both engines search for the normal on Pusher's cylinder, which gives only half of the digits of its distance.
    tail = 1e-5 if task == "Pusher-v5" else 1e-9
    assert np.median(errors(states, steps.next_states)) < 1e-9
    assert np.quantile(errors(states, steps.next_states), 0.99) < tail
    others = [(observations, steps.observations), (rewards, steps.rewards)]
    for ours, theirs in others + [(info[key], values) for key, values in steps.info.items()]:
        assert ours.shape == theirs.shape
        assert np.quantile(errors(ours, theirs), 0.99) < max(tail, 1e-6)
    np.testing.assert_array_equal(terminated, steps.terminated)
    assert not info["diverged"].any()


@pytest.mark.parametrize("kind", KINDS)
def test_one_step_in_exact_mode_matches_mujoco(task, kind):
    assert_same_outputs(task, gymnasium_steps(task, kind, STEPS))


def test_one_step_in_float32_matches_mujoco(task):
    by_kind = [state_errors(task, gymnasium_steps(task, kind, STEPS)) for kind in KINDS]
    assert max(map(np.median, by_kind)) < 1e-5
    assert np.quantile(by_kind, 0.99) < 1e-4


@pytest.mark.parametrize("kind", KINDS)
def test_mujoco_is_as_sensitive_at_each_outlier(task, kind):
    steps = gymnasium_steps(task, kind, STEPS)
    found = state_errors(task, steps)
    for index in np.flatnonzero(found > 1e-4):
        assert found[index] < 3 * sensitivity(task, steps, index)


@pytest.mark.parametrize("kind", ["random", "trained"])
def test_the_outputs_in_float32(task, kind):
    steps = gymnasium_steps(task, kind, STEPS)
    _, observations, rewards, terminated, _, _ = our_steps(task, steps)
    assert np.quantile(errors(observations, steps.observations), 0.95) < 1e-3  # Contact forces are the least precise.
    assert np.quantile(errors(rewards, steps.rewards), 0.99) < 1e-4
    np.testing.assert_array_equal(terminated, steps.terminated)


def test_gymnasiums_keywords(task):
    shared = {"frame_skip": 3, "ctrl_cost_weight": 0.3, "reset_noise_scale": 0.05}
    shared["exclude_current_positions_from_observation"] = False
    runner = {"forward_reward_weight": 2.5, "healthy_reward": 3.0, "contact_cost_weight": 1e-3}
    keywords = {
        "Ant-v5": runner
        | {"main_body": "front_left_leg", "contact_force_range": (-3, 20), "healthy_z_range": (0.5, 0.7)},
        "Humanoid-v5": runner
        | {"terminate_when_unhealthy": False, "contact_cost_range": (0.5, 4), "include_cvel_in_observation": False},
        "HumanoidStandup-v5": {"impact_cost_weight": 1e-4, "impact_cost_range": (1, 7)}
        | {f"include_{name}_in_observation": False for name in ("cinert", "qfrc_actuator", "cfrc_ext")},
    }.get(task)
    keywords = keywords | shared if keywords else {"frame_skip": 3, "reward_near_weight": 2, "reward_dist_weight": 3}
    assert_same_outputs(task, gymnasium_steps(task, "random", 200, **keywords), **keywords)


def test_another_model(task):
    keywords = {"xml_file": {"Ant-v5": "humanoid.xml", "Pusher-v5": "pusher.xml"}.get(task, "ant.xml")}
    assert_same_outputs(task, gymnasium_steps(task, "random", 100, **keywords), **keywords)


@pytest.mark.parametrize("kind", ["tumbling", "past limits", "parameters"])
def test_an_envs_bits_depend_on_neither_its_neighbours_nor_the_backend(task, kind, backend):
    steps = gymnasium_steps(task, kind, STEPS)
    states, *outputs, info = our_steps(task, steps, backend="baseline")
    expected = [states, *outputs, *info.values()]
    rng = np.random.default_rng(0)
    for order in (rng.permutation(STEPS), np.repeat(rng.permutation(STEPS)[:50], 16)):  # The second has no strangers.
        params = {name: values[order] for name, values in steps.params.items()}
        moved = replace(steps, states=steps.states[order], actions=steps.actions[order], params=params)
        states, *outputs, info = our_steps(task, moved, backend=backend)
        assert_same_bits([states, *outputs, *info.values()], [array[order] for array in expected])


def test_a_trained_policy_scores_as_in_gymnasium(task):
    ours, theirs = returns_here_and_there(task, 3)
    error = ours.std(ddof=1) * np.sqrt(1 / len(ours) + 1 / len(theirs))
    assert abs(ours.mean() - theirs.mean()) <= 4 * error
