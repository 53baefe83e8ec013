"""Gymnasium's MuJoCo envs as the oracle of the planar tasks.

`PYTHONPATH=tests python tests/tasks/mujoco_oracle.py` prints the figures in docs/planar.md.
"""

import functools
import sys
from dataclasses import dataclass

import gymnasium
import mujoco
import numpy as np
from support import FIXTURES, PLANAR_TASKS

import widestep

POLICIES = FIXTURES / "planar"
KINDS = ["random", "trained", "tumbling", "past limits", "parameters"]

mujoco.set_mju_user_warning(lambda message: None)  # or it writes a log file into the working directory


@dataclass
class Steps:
    """Single steps of Gymnasium's env, from states that are exactly float32."""

    states: np.ndarray
    actions: np.ndarray
    params: dict
    next_states: np.ndarray
    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    info: dict
    self_contacts: np.ndarray  # whether two of the model's own capsules touch


def trained_policy(task):
    return widestep.load(POLICIES / f"{task}.npz")


def default_params(model):
    masses = {f"{model.body(b).name}_mass": model.body_mass[b] for b in range(1, model.nbody)}
    return {"gravity": -model.opt.gravity[2], **masses, "friction_scale": 1.0, "damping_scale": 1.0, "gear_scale": 1.0}


def edit_model(model, original, params):
    model.opt.gravity[2] = -params["gravity"]
    model.body_mass[1:] = [params[f"{model.body(b).name}_mass"] for b in range(1, model.nbody)]
    model.geom_friction[:] = original.geom_friction * params["friction_scale"]
    model.dof_damping[:] = original.dof_damping * params["damping_scale"]
    model.actuator_gear[:] = original.actuator_gear * params["gear_scale"]


def scattered(env, rng, beyond):
    """A state with the joints anywhere in their ranges, widened by a fraction, and the root at any angle."""
    model, qpos = env.model, env.init_qpos + rng.uniform(-3, 3, env.model.nq)
    limited = model.jnt_limited.astype(bool)
    low, high = model.jnt_range[limited].T
    qpos[limited] = rng.uniform(low - beyond * (high - low), high + beyond * (high - low))
    if model.joint(0).name == "rootx":  # with its lowest point about on the floor
        env.set_state(qpos, np.zeros(model.nv))
        upright = np.abs(env.data.geom_xmat[1:, 8])
        lowest = env.data.geom_xpos[1:, 2] - upright * model.geom_size[1:, 1] - model.geom_size[1:, 0]
        qpos[1] -= lowest.min() + rng.uniform(-0.05, 0.02)
    return np.concatenate([qpos, rng.normal(size=model.nv)])


@functools.cache
def gymnasium_steps(task, kind, count, **keywords):
    env, original = (gymnasium.make(task, **keywords).unwrapped for _ in range(2))
    rng, model, rows = np.random.default_rng(0), env.model, []
    policy = trained_policy(task) if kind == "trained" else None
    run = {"random": 200, "trained": env.spec.max_episode_steps, "tumbling": 100, "past limits": 2, "parameters": 25}
    params, age, terminated = default_params(model), 0, True
    env.reset(seed=0)
    while len(rows) < count:
        if age == run[kind] or (terminated and (kind in ("random", "trained") or not rows)):
            observation, age = env.reset()[0], 0
            if kind == "parameters":
                defaults = default_params(original.model)
                params = {name: float(np.float32(value * 2 ** rng.uniform(-1, 1))) for name, value in defaults.items()}
                edit_model(model, original.model, params)
            if kind not in ("random", "trained"):
                env.set_state(*np.split(scattered(env, rng, 0.1 if kind == "past limits" else 0), 2))
        state = env.state_vector().astype(np.float32)
        env.set_state(*np.split(state.astype(np.float64), 2))
        touching = (model.geom_bodyid[env.data.contact.geom] > 0).all(axis=1).any()
        action = rng.uniform(-1.1, 1.1, model.nu) * env.action_space.high
        if policy:
            action = policy(observation[None].astype(np.float32))[0]
        action = action.astype(np.float32) * (kind != "tumbling" or age < 50)  # and then it comes to lie
        observation, reward, terminated, _, info = env.step(action)
        rows.append((state, action, params, env.state_vector(), observation, reward, terminated, info, touching))
        age += 1
    return Steps(*map(_stacked, zip(*rows, strict=True)))


def _stacked(column):
    if isinstance(column[0], dict):
        return {key: np.array([row[key] for row in column]) for key in column[0]}
    return np.array(column)


def our_steps(task, steps, **keywords):
    """The next states, and what `step` returns."""
    envs = widestep.make_vec(task, len(steps.states), params=steps.params, **keywords)
    envs.reset(seed=0)
    envs.set_state(steps.states)
    result = envs.step(steps.actions)
    return envs.get_state(), *result


def errors(ours, theirs):
    """For each step, the largest difference, over 1 + the value's size."""
    return (np.abs(ours - theirs) / (1 + np.abs(theirs))).reshape(len(theirs), -1).max(axis=1)


def returns_here_and_there(task, episodes):
    """The trained policy's returns in widestep, and in Gymnasium."""
    policy, theirs = trained_policy(task), gymnasium.make_vec(task, episodes, vectorization_mode="sync")
    observations, returns, running = theirs.reset(seed=0)[0], np.zeros(episodes), np.ones(episodes, bool)
    while running.any():
        observations, rewards, terminated, truncated, _ = theirs.step(policy(observations.astype(np.float32)))
        returns += rewards * running
        running &= ~(terminated | truncated)
    return widestep.evaluate(widestep.make_vec(task, 16 * episodes), policy, seed=0), returns


def print_figures(count, episodes):
    print(f"MuJoCo {mujoco.__version__}: median / 99th percentile / largest, in float32 and then in exact mode")
    for task in PLANAR_TASKS:
        for kind in KINDS:
            steps = gymnasium_steps(task, kind, count)
            found = (errors(our_steps(task, steps, exact=exact)[0], steps.next_states) for exact in (False, True))
            cells = (" / ".join(f"{figure:.0e}" for figure in np.quantile(each, [0.5, 0.99, 1])) for each in found)
            print("|", " | ".join([task, kind, *cells]), "|")
    for task in PLANAR_TASKS:
        both = returns_here_and_there(task, episodes)
        print("|", task, *(f"| {each.mean():.5g} ± {each.std(ddof=1) / len(each) ** 0.5:.2g}" for each in both), "|")


if __name__ == "__main__":
    print_figures(*map(int, sys.argv[1:] or (3000, 100)))
