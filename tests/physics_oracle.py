"""MuJoCo, with its solver run to convergence, as the oracle of `widestep.Physics`."""

import copy

import mujoco
import numpy as np

FIELDS = (
    *("qpos", "qvel", "xpos", "xquat", "xmat", "xipos", "site_xpos", "site_xmat", "geom_xpos", "subtree_com"),
    *("cinert", "cvel", "cfrc_ext", "actuator_force", "qfrc_actuator", "time", "ctrl", "act"),
)

mujoco.set_mju_user_warning(lambda message: None)  # Otherwise it writes a log file into the working directory.


def converge(model):
    """Make the model's solver and its convex collider run until they can do no better. Return the model."""
    option = model.opt
    option.solver, option.iterations, option.ls_iterations = mujoco.mjtSolver.mjSOL_NEWTON, 200, 100
    option.tolerance, option.ls_tolerance = 1e-16, 1e-6
    option.ccd_tolerance, option.ccd_iterations = 1e-12, 200
    return model


def edit_model(model, original, parameters):
    """Make `model` the original with the edit that each of widestep's parameters stands for."""
    value = parameters.get
    model.opt.gravity[2] = -value("gravity", -original.opt.gravity[2])
    for body in range(1, model.nbody):
        mass = value(f"{model.body(body).name or f'unnamed{body}'}_mass", original.body_mass[body])
        model.body_mass[body] = mass * value("mass_scale", 1)
    model.opt.o_friction = original.opt.o_friction * value("friction_scale", 1)
    scaled = {"geom_friction": "friction", "pair_friction": "friction", "actuator_gear": "gear"}
    for field, name in (scaled | {f"dof_{name}": name for name in ("damping", "armature", "frictionloss")}).items():
        getattr(model, field)[:] = getattr(original, field) * value(f"{name}_scale", 1)
    is_servo = original.actuator_biasprm[:, 1] != 0
    model.actuator_gainprm[is_servo, 0] = original.actuator_gainprm[is_servo, 0] * value("gain_scale", 1)
    model.actuator_biasprm[is_servo, 1] = original.actuator_biasprm[is_servo, 1] * value("gain_scale", 1)
    return model


def renew_cached_masses(model):
    """Update two sums of masses. Left stale, they would misplace centres of mass and misweigh lone bodies."""
    renewed = copy.copy(model)
    mujoco.mj_setConst(renewed, mujoco.MjData(renewed))
    model.body_subtreemass, model.dof_M0 = renewed.body_subtreemass, renewed.dof_M0
    return model


def mujoco_rollout(model, qpos, qvel, ctrl, frame_skip=1, record=FIELDS, *, act=None):
    """What `Physics.rollout` should return. Each sequence has its own start."""
    model = converge(copy.copy(model))
    data, (steps, count) = mujoco.MjData(model), ctrl.shape[:2]
    result = {name: np.empty((steps, count, *np.shape(getattr(data, name)))) for name in record}
    for n in range(count):
        mujoco.mj_resetData(model, data)
        data.qpos, data.qvel = qpos[n], qvel[n]
        data.act = 0 if act is None else act[n]
        for t in range(steps):
            data.ctrl = ctrl[t, n]
            mujoco.mj_step(model, data, frame_skip)
            mujoco.mj_rnePostConstraint(model, data)
            for name in record:
                result[name][t, n] = getattr(data, name)
    return result


def visited_states(model, count, seed=0, gap=12):
    """The float32 qpos, qvel and ctrl of a model that is dropped now and then, and driven at random."""
    rng, data, rows = np.random.default_rng(seed), mujoco.MjData(model), []
    for index in range(count):
        if index % 16 == 0 or not np.abs(data.qvel).max() < 50:
            mujoco.mj_resetData(model, data)
            mujoco.mj_integratePos(model, data.qpos, rng.normal(size=model.nv), 0.15)
            data.qvel = rng.normal(size=model.nv)
        data.ctrl = rng.uniform(-1, 1, model.nu)
        rows.append([each.astype(np.float32) for each in (data.qpos, data.qvel, data.ctrl)])
        mujoco.mj_step(model, data, gap)
    qpos, qvel, ctrl = map(np.array, zip(*rows, strict=True))
    return qpos, qvel, ctrl[None]


def errors(ours, theirs):
    """For each entry of the first axis, the largest difference over 1 + the value's size."""
    return (np.abs(ours - theirs) / (1 + np.abs(theirs))).reshape(len(theirs), -1).max(axis=1, initial=0)


def state_errors(ours, theirs):
    """The same for each sequence of two rollouts, in their last states."""
    return np.maximum(*(errors(ours[name][-1], theirs[name][-1]) for name in ("qpos", "qvel")))
