"""Compiles each of a task's functions with Numba, so that it means what it means in plain Python and NumPy.

Numba alone would read past the end of an array, wrap a value that does not fit, and ignore Ctrl-C. This package changes
such behaviour for users' tasks. It compiles functions for one env. `codegen` then builds the loops over many envs
around them, so `codegen` imports this package and never the reverse.

A function goes through these steps, which `compilation.compile_functions` starts:

1. It is copied, with the helpers that it calls, and some library functions are swapped for our own.
2. Numba turns its bytecode into Numba IR, a list of simple statements, and we rewrite some of those.
3. Numba infers a type for each variable. We add types for the state `s` and for `rng`.
4. Numba lowers the statements, which means that it translates them into LLVM IR. We add run-time checks as it does so.

The files, by step:

    All     compilation.py     The entry point, and the Numba settings that we compile with.
            pipeline.py        Adds our passes to Numba's.
            compile_errors.py  Rewords Numba's errors for users, with the help of type_names.py.
            numba_version.py   Reports a Numba that lacks the internals that we use.
            jit_options.py     The options that we give to Numba's decorators.
    1       dispatchers.py     Copies functions and their globals.
            helpers.py         The types of helper functions, which let a loop go over a list of them.
            substitutes.py     Our versions of library functions. More of them are in library.py and linalg.py.
            quaternions.py     Our versions of MuJoCo's quaternion functions.
            constants.py       The type of a global object, dict or set. Operations on the last two are in lookups.py.
    2       generators.py      Turns generator expressions into loops.
            rewrites.py        Rewrites expressions that Numba rejects or gives another meaning. Calls are in calls.py.
            statements.py      Helpers for editing Numba IR.
            variables.py       Catches variables that are read before they have a value.
    3       records.py         The type of `s`, and of `out` for a Dict observation.
            conversions.py     Converts the arguments that Numba does not take, such as a list in place of an array.
            tuples.py          `tuple(array)`, and tuples as indices and operands.
            reductions.py      Reductions along an axis.
            masks.py           Masks with several axes.
            read_only.py       Types for structured arrays that may not be changed.
            rng.py             The type of `rng`, and its two basic draws. Its methods are in rng_methods.py.
    4       lowering.py        Decides which checks each statement gets, from the five files below.
            indexing.py        Checks indices.
            assignment.py      Stores into numbers and arrays, with broadcasting and range checks.
            arithmetic.py      Checks integer powers, shifts and conversions.
            fusion.py          Computes an array expression directly into its destination.
            polling.py         Makes loops check for Ctrl-C.
            emit.py            Helpers for writing LLVM IR. Those for arrays are in arrays.py.

We rewrite Numba IR and not the source, because a function that was typed at a prompt or unpickled has no source.

Two kinds of code here do not run when a task runs. A function that takes a `builder` or an `Emitter` runs once, at
compile time, and *emits* instructions: its `ir.Value` arguments and results stand for values that exist only later. A
function under `@overload` also runs at compile time. It receives the *types* of a call's arguments, and returns the
Python function that Numba should compile for them, or None if it has none.

Throughout, `ir` is LLVM's IR, `numba_ir` is Numba's, and `types` holds Numba's types.
"""
