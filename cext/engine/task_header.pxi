# Included at the top of every task: the names that its physics and its picture may use.

from lanes cimport *
from table cimport CAPSULE, ELLIPSE, RECTANGLE, TRIANGLE, WAVE

from widestep._tasks.definition import Choice, Definition, Option, Parameter


cdef struct Outcome:
    real reward
    flag terminated

cdef enum:
    INK = 0x263445
    GREY = 0xB4BEC9
    BLUE = 0x2B6CD4
    ORANGE = 0xF2762E
    GREEN = 0x2E9E6B
    MEADOW = 0xBFE3CB
    WHITE = 0xFFFFFF
