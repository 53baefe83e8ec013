"""The options that we pass to Numba's `njit` and `overload`.

Only compiled code calls our functions, so Numba is spared the time to build wrappers for callers in Python and C.
"""

# LLVM can vectorise a loop over envs only if everything that the loop calls is inlined into it.
INLINED = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# This is for long functions, where a copy at each call would be slow to compile. LLVM may still choose to inline them.
NOT_INLINED = INLINED | {"forceinline": False}
