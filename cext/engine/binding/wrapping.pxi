# The wrappers around a rollout's envs, laid out for the kernels.

STAGE_KINDS = {"normalize": NORMALIZE, "add noise": ADD_NOISE, "stack frames": STACK_FRAMES}
NUMBERS = {
    np.dtype(np.float32): AS_FLOAT32,
    np.dtype(np.float64): AS_FLOAT64,
    np.dtype(np.uint8): AS_UINT8,
    np.dtype(np.int32): AS_INT32,
    np.dtype(np.int64): AS_INT64,
}


@cython.final
cdef class PackedWrapping:
    cdef Wrapping wrapping
    cdef object kept, observations

    def __init__(self, Envs envs not None, action_maps=(), stages=(), Py_ssize_t repeats=1):
        """The stages are those of wrappers/_stages.py."""
        cdef Py_ssize_t k, size, count = padded(envs.count)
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
        self.wrapping = Wrapping(
            <Map*>pointer(maps, cnp.NPY_FLOAT64, size, False), len(maps), packed, len(stages), repeats
        )
