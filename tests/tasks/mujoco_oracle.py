"""Gymnasium's MuJoCo envs as the oracle of the planar and the 3D tasks.

`PYTHONPATH=tests python tests/tasks/mujoco_oracle.py planar` prints the figures in docs/reference/planar.md, and with
`spatial` those in docs/reference/spatial.md.
"""

import functools
import sys
from dataclasses import dataclass

import gymnasium
import mujoco
import numpy as np
from physics_oracle import converge, edit_model, errors, renew_cached_masses
from support import FIXTURES, PLANAR_TASKS, SPATIAL_TASKS

import widestep

KINDS = ["random", "trained", "tumbling", "past limits", "parameters"]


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
    return widestep.load(FIXTURES / ("spatial" if task in SPATIAL_TASKS else "planar") / f"{task}.npz")


def default_params(model):
    masses = {f"{model.body(b).name or f'unnamed{b}'}_mass": model.body_mass[b] for b in range(1, model.nbody)}
    scales = ["friction", "damping", "gear", "mass", *(["armature"] if is_spatial(model) else [])]
    return {"gravity": -model.opt.gravity[2], **masses, **{f"{name}_scale": 1.0 for name in scales}}


def apply_params(model, original, params):
    edit_model(model, original, params)
    if is_spatial(model):
        renew_cached_masses(model)


def is_spatial(model):
    return has_free_root(model) or mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, "tips_arm") > 0


def has_free_root(model):
    return model.nq != model.nv


def set_state(env, state):
    env.set_state(*np.split(state.astype(np.float64), [env.model.nq]))


def scattered(env, rng, beyond):
    """A state with the joints anywhere in their ranges, widened by a fraction, and the root at any angle."""
    model, qpos = env.model, env.init_qpos + rng.uniform(-3, 3, env.model.nq)
    limited = model.jnt_limited.astype(bool)
    low, high = model.jnt_range[limited].T
    qpos[model.jnt_qposadr[limited]] = rng.uniform(low - beyond * (high - low), high + beyond * (high - low))
    if has_free_root(model):
        qpos[3:7] /= np.linalg.norm(qpos[3:7])
    elif is_spatial(model):  # Pusher's hand begins low, with the object against it.
        qpos[:7] *= (0.3, 0, 1, 0.1, 1, 1, 1)
        qpos[1] = rng.uniform(0.25, 0.4)
        env.set_state(qpos, np.zeros(model.nv))
        qpos[7:9] = (env.get_body_com("tips_arm") - model.body("object").pos)[1::-1] + rng.uniform(-0.12, 0.12, 2)
    if model.joint(0).name == "rootx" or has_free_root(model):  # with its lowest point about on the floor
        env.set_state(qpos, np.zeros(model.nv))
        upright = np.abs(env.data.geom_xmat[1:, 8])
        lowest = env.data.geom_xpos[1:, 2] - upright * model.geom_size[1:, 1] - model.geom_size[1:, 0]
        qpos[2 if has_free_root(model) else 1] -= lowest.min() + rng.uniform(-0.05, 0.02)
    return np.concatenate([qpos, rng.normal(size=model.nv)])


@functools.cache
def gymnasium_steps(task, kind, count, **keywords):
    """Steps of one kind. A 3D model's solver is run to convergence, which the planar ones' reach by themselves."""
    env, original = (gymnasium.make(task, **keywords).unwrapped for _ in range(2))
    if task in SPATIAL_TASKS:
        converge(env.model)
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
                apply_params(model, original.model, params)
            if kind not in ("random", "trained"):
                set_state(env, scattered(env, rng, 0.1 if kind == "past limits" else 0))
        state = env.state_vector().astype(np.float32)
        set_state(env, state)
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


def sensitivity(task, steps, index, noise=2e-7, trials=30):
    """How far MuJoCo's own step moves, at most, when its start is moved by about the rounding error of float32."""
    env, original = (gymnasium.make(task).unwrapped for _ in range(2))
    apply_params(converge(env.model), original.model, {name: values[index] for name, values in steps.params.items()})
    rng, state, ends = np.random.default_rng(0), steps.states[index].astype(np.float64), []
    for _ in range(trials):
        set_state(env, state + noise * (1 + np.abs(state)) * rng.normal(size=len(state)))
        env.step(steps.actions[index])
        ends.append(env.state_vector())
    return errors(np.array(ends), np.tile(steps.next_states[index], (trials, 1))).max()


def returns_here_and_there(task, episodes):
    """The trained policy's returns in widestep, and in Gymnasium."""
    policy, theirs = trained_policy(task), gymnasium.make_vec(task, episodes, vectorization_mode="sync")
    observations, returns, running = theirs.reset(seed=0)[0], np.zeros(episodes), np.ones(episodes, bool)
    while running.any():
        observations, rewards, terminated, truncated, _ = theirs.step(policy(observations.astype(np.float32)))
        returns += rewards * running
        running &= ~(terminated | truncated)
    return widestep.evaluate(widestep.make_vec(task, 16 * episodes), policy, seed=0), returns


def print_figures(tasks, count=3000, episodes=100):
    print(f"MuJoCo {mujoco.__version__}: median / 99th percentile / largest, in float32 and then in exact mode")
    outliers = []
    for task in tasks:
        for kind in KINDS:
            steps = gymnasium_steps(task, kind, count)
            found = [errors(our_steps(task, steps, exact=exact)[0], steps.next_states) for exact in (False, True)]
            cells = (" / ".join(f"{figure:.0e}" for figure in np.quantile(each, [0.5, 0.99, 1])) for each in found)
            print("|", " | ".join([task, kind, *cells]), "|")
            outliers += [found[0][k] / sensitivity(task, steps, k) for k in np.flatnonzero(found[0] > 1e-4)]
    print(
        f"{len(outliers)} errors are above 1e-4, and at most {max(outliers, default=0):.2g} times MuJoCo's sensitivity"
    )
    for task in tasks:
        both = returns_here_and_there(task, episodes)
        print("|", task, *(f"| {each.mean():.6g} ± {each.std(ddof=1) / len(each) ** 0.5:.2g}" for each in both), "|")


if __name__ == "__main__":
    print_figures({"planar": PLANAR_TASKS, "spatial": SPATIAL_TASKS}[sys.argv[1]], *map(int, sys.argv[2:]))
