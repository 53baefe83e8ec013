# Assertions for the kernels. Only a debug build evaluates them.

cdef extern from "runtime/debug.h" nogil:
    enum: ASSERTIONS_ARE_ON  # Put a loop of assertions under this, so that other builds drop the loop too.
    void debug_assert "DEBUG_ASSERT"(bint condition, const char* claim)
