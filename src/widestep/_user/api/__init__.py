"""Defines `Task` and the arguments of its functions, and runs those functions as plain Python, without Numba."""
