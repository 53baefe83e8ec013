# The shapes that tasks draw, and the images that they are painted on.

from libc.stdint cimport uint8_t


cdef extern from "render/shapes.h" namespace "widestep" nogil:
    enum: RECTANGLE, ELLIPSE, CAPSULE, TRIANGLE, WAVE
    enum: SHAPE_SIZE

cdef struct Canvas:
    uint8_t* pixels  # (frames, height, width, 3)
    Py_ssize_t height, width
