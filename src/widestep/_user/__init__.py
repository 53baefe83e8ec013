"""Turns a user's own task, written as plain Python functions, into one that the engine can step.

`api` has `Task` and what its functions are given, and `check` has `check_task`. Only `codegen` and `dialect` import
Numba, and they are themselves imported only when the first task is compiled.
"""
