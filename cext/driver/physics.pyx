"""Runs sequences of controls through the 3D engine, on the thread pool. physics_job.h explains the members."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from runtime.threads cimport Kernel, Watch
from widestep._native.arrays cimport aligned_zeros, divide_up, pointer
from widestep._native.pool cimport run_job

import numpy as np

cnp.import_array()


cdef extern from "driver/physics_job.h" namespace "widestep" nogil:
    enum: DIVERGED, TOO_MANY_CONTACTS
    enum: STATE_OVERFLOWED

    cdef struct RecordedField:
        int64_t field, size
        void* values

    cdef struct PhysicsJob:
        const void* model
        Watch* watch
        char* workspaces
        int64_t workspace_bytes, count, steps, frame_skip
        const void* qpos
        const void* qvel
        const void* act
        const void* ctrl
        const void* parameters
        int64_t shares_parameters
        const RecordedField* fields
        int64_t field_count
        int64_t* good_steps
        uint8_t* failures

    cdef struct PhysicsEngine:
        int64_t width
        size_t (*workspace_bytes)(const void* model) noexcept
        Kernel rollout

FAILURE_DIVERGED = DIVERGED
FAILURE_TOO_MANY_CONTACTS = TOO_MANY_CONTACTS
CAUSE_STATE_OVERFLOWED = STATE_OVERFLOWED


def workspace_bytes(size_t engine, cnp.ndarray model not None):
    """Return the scratch memory that one thread needs for a packed model."""
    return (<const PhysicsEngine*>engine).workspace_bytes(cnp.PyArray_DATA(model))


def new_workspaces(size_t engine, cnp.ndarray model not None, int threads):
    """Return scratch memory with a row for each thread."""
    return aligned_zeros((threads, workspace_bytes(engine, model)), np.uint8)


def rollout(
    size_t engine, cnp.ndarray model not None, workspaces, qpos, qvel, act, ctrl, parameters, outputs, *,
    int64_t frame_skip, double step_cost,
):
    """Fill in `outputs`, a dict from the fields' numbers to arrays. Return each sequence's good steps and its failure.

    The caller has checked the arrays' last axes against the model. `step_cost` estimates the nanoseconds in one step
    of the physics.
    """
    cdef const PhysicsEngine* e = <const PhysicsEngine*>engine
    cdef int64_t k, steps = ctrl.shape[0], count = ctrl.shape[1]
    cdef int real = ctrl.dtype.num, threads = len(workspaces)
    cdef Watch watch
    cdef PhysicsJob job
    cdef cnp.ndarray structs = np.zeros(len(outputs) * sizeof(RecordedField), np.uint8)
    cdef RecordedField* fields = <RecordedField*>cnp.PyArray_DATA(structs)
    for k, (field, values) in enumerate(outputs.items()):
        fields[k] = RecordedField(field, values.shape[2], pointer(values, real, steps * count * values.shape[2], True))
    good_steps, failures = np.zeros(count, np.int64), np.zeros(count, np.uint8)

    job.model, job.watch, job.workspace_bytes = cnp.PyArray_DATA(model), &watch, workspace_bytes(engine, model)
    job.workspaces = <char*>pointer(workspaces, cnp.NPY_UINT8, threads * job.workspace_bytes, True)
    job.count, job.steps, job.frame_skip, job.shares_parameters = count, steps, frame_skip, len(parameters) == 1
    job.qpos = pointer(qpos, real, count * qpos.shape[1], False)
    job.qvel = pointer(qvel, real, count * qvel.shape[1], False)
    job.act = pointer(act, real, count * act.shape[1], False)
    job.ctrl = pointer(ctrl, real, ctrl.size, False)
    job.parameters = pointer(parameters, real, (1 if job.shares_parameters else count) * parameters.shape[1], False)
    job.fields, job.field_count = fields, len(outputs)
    job.good_steps = <int64_t*>pointer(good_steps, cnp.NPY_INT64, count, True)
    job.failures = <uint8_t*>pointer(failures, cnp.NPY_UINT8, count, True)
    run_job(e.rollout, &job, divide_up(count, e.width), threads, &watch, step_cost * frame_skip * steps * count)
    return good_steps, failures
