"""The planar tasks against MuJoCo, one step at a time so that chaos cannot build up."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from mujoco_oracle import KINDS, default_params, gymnasium_steps, our_steps, returns_here_and_there
from physics_oracle import errors
from support import PLANAR_TASKS, assert_same_bits

import widestep
from widestep._tasks.registry import find_task

STEPS = 600
pytestmark = pytest.mark.parametrize("task", PLANAR_TASKS)


def assert_matches(task, steps, exact, **keywords):
    states, observations, rewards, terminated, _, info = our_steps(task, steps, exact=exact, **keywords)
    assert {key for key in info if key[0] != "_"} == set(steps.info)
    median, tail = np.quantile(errors(states, steps.next_states), [0.5, 0.99])
    assert median < (1e-12 if exact else 2e-5)
    assert tail < (1e-6 if exact else 1e-3)
    others = [(observations, steps.observations), (rewards, steps.rewards)]
    for ours, theirs in others + [(info[key], values) for key, values in steps.info.items()]:
        assert ours.shape == theirs.shape
        assert np.quantile(errors(ours, theirs), 0.99) < (1e-6 if exact else 1e-3)
    np.testing.assert_array_equal(terminated, steps.terminated)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_one_step_matches_mujoco(task, kind, exact):
    steps = gymnasium_steps(task, kind, STEPS)
    assert_matches(task, steps, exact)
    if task == "Hopper-v5" and kind == "past limits":
        assert steps.self_contacts.mean() > 0.05


@pytest.mark.parametrize("exact", [False, True])
def test_gymnasiums_keywords(task, exact):
    forward = {"forward_reward_weight": 2.5, "ctrl_cost_weight": 0.3, "reset_noise_scale": 0.2}
    forward["exclude_current_positions_from_observation"] = False
    upright = forward | {
        "healthy_reward": 3.0,
        "healthy_z_range": (-np.inf, 1.3),
        "healthy_angle_range": (-0.4, np.inf),
    }
    keywords = {
        "InvertedPendulum-v5": {"reset_noise_scale": 0.1},
        "InvertedDoublePendulum-v5": {"reset_noise_scale": 0.2, "healthy_reward": 4.0},
        "Reacher-v5": {"reward_dist_weight": 3.0, "reward_control_weight": 0.1},
        "Hopper-v5": upright | {"healthy_state_range": (-5.0, 4.0)},
        "Walker2d-v5": upright | {"terminate_when_unhealthy": False},
    }.get(task, forward) | {"frame_skip": 3}
    assert_matches(task, gymnasium_steps(task, "random", 300, **keywords), exact, **keywords)

    ours = gymnasium.make_vec(f"widestep/{task}", 2, exact=exact, **keywords)
    theirs = gymnasium.make(task, **keywords)
    assert ours.single_observation_space.shape == theirs.observation_space.shape
    assert ours.metadata["render_fps"] == theirs.metadata["render_fps"]
    assert ours.get_attr("dt") == (theirs.unwrapped.dt,) * 2
    if exact:
        np.testing.assert_allclose(ours.reset(seed=3)[0][0], theirs.reset(seed=3)[0], rtol=1e-6)


def test_the_parameters_and_the_state_have_mujocos_names_and_values(task):
    model, envs = gymnasium.make(task).unwrapped.model, widestep.make_vec(task, exact=True)
    for name, value in default_params(model).items():
        np.testing.assert_allclose(envs.params[name], value, rtol=1e-12)
    state = find_task(task).definition.state
    assert list(state[: model.nq]) == [model.joint(j).name for j in range(model.njnt)]


@pytest.mark.parametrize("kind", ["tumbling", "past limits", "parameters"])
def test_an_envs_bits_depend_on_neither_its_neighbours_nor_the_backend(task, kind, backend):
    steps = gymnasium_steps(task, kind, STEPS)
    states, *outputs, info = our_steps(task, steps, backend="baseline")
    expected = [states, *outputs, *info.values()]
    rng = np.random.default_rng(0)
    for order in (rng.permutation(STEPS), np.repeat(rng.permutation(STEPS)[:100], 32)):  # the second has no strangers
        params = {name: values[order] for name, values in steps.params.items()}
        moved = replace(steps, states=steps.states[order], actions=steps.actions[order], params=params)
        states, *outputs, info = our_steps(task, moved, backend=backend)
        assert_same_bits([states, *outputs, *info.values()], [array[order] for array in expected])


def test_a_trained_policy_scores_as_in_gymnasium(task):
    ours, theirs = returns_here_and_there(task, 4)
    error = ours.std(ddof=1) * np.sqrt(1 / len(ours) + 1 / len(theirs))
    assert abs(ours.mean() - theirs.mean()) <= 4 * error
