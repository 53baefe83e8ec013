"""Lays out the wrappers around a rollout's envs as the structs that the kernels read."""

cimport cython
cimport numpy as cnp
from driver.table cimport GROUP, whole_groups
from widestep._native.arrays cimport field_pointer, pointer
from widestep._native.envs cimport Envs
from wrappers.layout cimport (
    ADD_NOISE, AS_FLOAT32, AS_FLOAT64, AS_INT32, AS_INT64, AS_UINT8, NORMALIZE, STACK_FRAMES, Map, Stage, WrapperChain,
)

import numpy as np

cnp.import_array()

STAGE_KINDS = {"normalize": NORMALIZE, "add noise": ADD_NOISE, "stack frames": STACK_FRAMES}
NUMBERS = {
    np.dtype(np.float32): AS_FLOAT32,
    np.dtype(np.float64): AS_FLOAT64,
    np.dtype(np.uint8): AS_UINT8,
    np.dtype(np.int32): AS_INT32,
    np.dtype(np.int64): AS_INT64,
}


@cython.final
cdef class PackedWrappers:
    def __init__(self, Envs envs not None, action_maps=(), stages=(), Py_ssize_t repeats=1):
        """The stages are those of wrappers/_kernel_setup.py."""
        cdef Py_ssize_t k, size, count = whole_groups(envs.count)
        maps = np.array(action_maps, np.float64)
        cdef cnp.ndarray structs = np.zeros(len(stages) * sizeof(Stage), np.uint8)
        cdef Stage* packed = <Stage*>cnp.PyArray_DATA(structs)
        if repeats > 1:
            envs.allocate_for_repeats()
        taken = envs.fields.observations
        for k, stage in enumerate(stages):
            size = taken.size
            packed[k] = Stage(
                kind=STAGE_KINDS[stage.kind],
                number=NUMBERS.get(taken.dtype, -1) if stage.kind == "stack frames" else NUMBERS[taken.dtype],
                size=size,
                taken_bytes=taken.nbytes,
                given_bytes=stage.field.nbytes,
                given=<char*>field_pointer(stage.observations, stage.field, count),
                maps=<Map*>pointer(stage.maps, cnp.NPY_FLOAT64, size * sizeof(Map) // sizeof(double), False),
                sums=<double*>pointer(stage.sums, cnp.NPY_FLOAT64, count // GROUP * 2 * size, True),
                std=<double*>pointer(stage.std, cnp.NPY_FLOAT64, size, False),
                purpose=stage.purpose,
                padding=<char*>field_pointer(stage.padding, taken, 1),
            )
            taken = stage.field
        self.kept, self.observations = (maps, stages, structs), taken
        size = len(maps) * envs.batch.task.actions.rows * sizeof(Map) // sizeof(double)
        self.chain = WrapperChain(
            <Map*>pointer(maps, cnp.NPY_FLOAT64, size, False), len(maps), packed, len(stages), repeats
        )
