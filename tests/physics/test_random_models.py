"""Whole steps of seeded random models, against MuJoCo and across backends, threads and neighbours."""

import copy
import functools

import numpy as np
import pytest
from physics_oracle import FIELDS, edit_model, errors, mujoco_rollout, renew_cached_masses, state_errors, visited_states
from random_models import random_model
from support import assert_same_bits

import widestep

SCALES = [f"{name}_scale" for name in ("mass", "friction", "damping", "gear", "armature", "frictionloss", "gain")]
CONES = ["pyramidal", "elliptic"]


@functools.cache
def steps_of(cone):
    """For each of many models: the model, some states, and MuJoCo's step from each."""
    models = [random_model(seed, cone=cone) for seed in range(40)]
    states = [visited_states(model, 48) for model in models]
    return [(model, start, mujoco_rollout(model, *start)) for model, start in zip(models, states, strict=True)]


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("cone", CONES)
def test_a_step_matches_mujoco(cone, exact):
    results = [
        (widestep.Physics(model, exact=exact).rollout(*start, record=FIELDS), theirs)
        for model, start, theirs in steps_of(cone)
    ]
    by_model = [state_errors(ours, theirs) for ours, theirs in results]
    median, tail = (3e-5, 1e-3) if cone == "elliptic" else (1e-5, 1e-4)
    if exact:
        median = tail = 1e-7 if cone == "elliptic" else 1e-9
    assert max(map(np.median, by_model)) < median
    assert np.quantile(by_model, 0.99) < tail
    for name in FIELDS:
        found = [errors(ours[name][0], theirs[name][0]) for ours, theirs in results]
        assert np.quantile(found, 0.9) < tail * (100 if name == "cfrc_ext" else 1), name  # Forces are hundreds of N.
        if exact:  # The quantile over all the models would let a field be wrong in a few of them.
            assert np.median(found, axis=1).max() < tail, name


@pytest.mark.parametrize("seed", range(12))
def test_many_steps_with_a_frame_skip(seed):
    model, (qpos, qvel, _), _ = steps_of("pyramidal")[seed]
    ctrl = np.random.default_rng(seed).uniform(-1, 1, (4, 48, model.nu))
    ours = widestep.Physics(model, exact=True).rollout(qpos, qvel, ctrl, frame_skip=3, record=FIELDS)
    theirs = mujoco_rollout(model, qpos, qvel, ctrl, frame_skip=3)
    for name in FIELDS:
        assert np.quantile(errors(ours[name].swapaxes(0, 1), theirs[name].swapaxes(0, 1)), 0.9) < 1e-8, name


@pytest.mark.parametrize("name", ["gravity", "body0_mass", *SCALES])
def test_a_parameter_acts_as_the_edit_of_the_model_does(name):
    effects = []
    for original, (qpos, qvel, ctrl), unedited in steps_of("pyramidal")[:10]:
        values = np.tile([0.5, 1.75], 24)
        ours = widestep.Physics(original, exact=True).rollout(qpos, qvel, ctrl, record=FIELDS, **{name: values})
        for half, value in enumerate(values[:2]):
            model = renew_cached_masses(edit_model(copy.copy(original), original, {name: value}))
            theirs = mujoco_rollout(model, qpos[half::2], qvel[half::2], ctrl[:, half::2])
            for field in FIELDS:
                assert np.quantile(errors(ours[field][0, half::2], theirs[field][0]), 0.9) < 1e-8, field
        effects.append(state_errors(ours, unedited).max())
    assert np.median(effects) > 1e-4


@pytest.mark.parametrize("cone", CONES)
def test_the_bits_depend_on_no_backend_thread_count_or_neighbour(cone, backend):
    rng = np.random.default_rng(0)
    for model, (qpos, qvel, _), _ in steps_of(cone)[:20]:
        ctrl, gravity = rng.uniform(-1, 1, (3, 48, model.nu)), rng.uniform(5, 15, 48)
        keywords = {"frame_skip": 4, "record": FIELDS}
        reference = widestep.Physics(model, backend="baseline", num_threads=1)
        expected = reference.rollout(qpos, qvel, ctrl, gravity=gravity, **keywords)
        physics = widestep.Physics(model, backend=backend, num_threads=2)
        for order in (rng.permutation(48)[:37], np.repeat(rng.permutation(48)[:6], 16)):  # The second has no strangers.
            ours = physics.rollout(qpos[order], qvel[order], ctrl[:, order], gravity=gravity[order], **keywords)
            assert_same_bits([ours[name] for name in FIELDS], [expected[name][:, order] for name in FIELDS])


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_wild_states_give_finite_results_or_diverge(seed, exact):
    model, rng = random_model(seed), np.random.default_rng(seed)

    def wild(*shape):
        return rng.normal(size=shape) * 10.0 ** rng.choice([-40, -8, 0, 0, 3, 9, 30], (*shape[:-1], 1))

    result = widestep.Physics(model, exact=exact).rollout(
        wild(64, model.nq), wild(64, model.nv), wild(3, 64, model.nu), frame_skip=2
    )
    diverged = result.pop("diverged")
    assert 0 < diverged.sum() < 64
    for values in result.values():
        assert np.isfinite(values[:, ~diverged]).all()
        assert np.isnan(values[-1, diverged]).all()
