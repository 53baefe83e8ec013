"""Lays out the wrappers around a rollout's envs as the structs that the kernels read."""

cimport cython
cimport numpy as cnp
from driver.table cimport GROUP, whole_groups
from widestep._native.arrays cimport field_pointer, pointer
from widestep._native.envs cimport Envs
from wrappers.layout cimport (
    ADD_NOISE, AS_FLOAT32, AS_FLOAT64, AS_INT32, AS_INT64, AS_UINT8, NORMALIZE, STACK_FRAMES, AffineMap,
    ObservationTransform, WrapperChain,
)

import numpy as np

cnp.import_array()

TRANSFORM_KINDS = {"normalize": NORMALIZE, "add noise": ADD_NOISE, "stack frames": STACK_FRAMES}
# This gives the kernels' code for each dtype that they can normalize.
READABLE_DTYPES = {
    np.dtype(np.float32): AS_FLOAT32,
    np.dtype(np.float64): AS_FLOAT64,
    np.dtype(np.uint8): AS_UINT8,
    np.dtype(np.int32): AS_INT32,
    np.dtype(np.int64): AS_INT64,
}


@cython.final
cdef class PackedWrappers:
    """The wrappers of one rollout, in the form that the kernels read."""

    def __init__(self, Envs envs not None, action_maps=(), transforms=(), Py_ssize_t repeats=1):
        """Check and pack the wrappers. `transforms` lists Python's `ObservationTransform`s, innermost first."""
        cdef Py_ssize_t k, size, count = whole_groups(envs.count)
        maps = np.array(action_maps, np.float64)
        cdef cnp.ndarray structs = np.zeros(len(transforms) * sizeof(ObservationTransform), np.uint8)
        cdef ObservationTransform* packed = <ObservationTransform*>cnp.PyArray_DATA(structs)
        if repeats > 1:
            envs.allocate_for_repeats()
        field = envs.fields.observations  # This describes the input of the next transform.
        for k, transform in enumerate(transforms):
            size = field.size
            is_copy = transform.kind == "stack frames"  # A stack copies bytes, so it can take any dtype.
            packed[k] = ObservationTransform(
                kind=TRANSFORM_KINDS[transform.kind],
                value_type=READABLE_DTYPES.get(field.dtype, -1) if is_copy else READABLE_DTYPES[field.dtype],
                size=size,
                input_bytes=field.nbytes,
                output_bytes=transform.field.nbytes,
                outputs=<char*>field_pointer(transform.observations, transform.field, count),
                maps=<AffineMap*>pointer(
                    transform.maps, cnp.NPY_FLOAT64, size * sizeof(AffineMap) // sizeof(double), False
                ),
                sums=<double*>pointer(transform.sums, cnp.NPY_FLOAT64, count // GROUP * 2 * size, True),
                std=<double*>pointer(transform.std, cnp.NPY_FLOAT64, size, False),
                purpose=transform.purpose,
                padding=<char*>field_pointer(transform.padding, field, 1),
            )
            field = transform.field
        self.kept, self.observations = (maps, transforms, structs), field
        size = len(maps) * envs.batch.task.actions.rows * sizeof(AffineMap) // sizeof(double)
        self.chain = WrapperChain(
            <AffineMap*>pointer(maps, cnp.NPY_FLOAT64, size, False), len(maps), packed, len(transforms), repeats
        )
