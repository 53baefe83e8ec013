"""Turns a user's task into the table of functions that the engine calls, by generating LLVM IR.

A user writes functions for one env. The engine calls `reset`, `step`, `observe` and `draw` on a *block* of envs,
through the task table that `cext/driver/table.h` describes. `program.Program` gets from the one to the other:

1. An adapter chooses the Numba types of the arguments, and `dialect` compiles each of the user's functions for them.
2. The functions are run a few times in plain Python, to count their random draws and the shapes that `draw` returns.
3. We generate a loop over a block for each entry of the table. It unpacks one env's arguments, calls the user's
   function, and stores the result.
4. LLVM inlines the user's functions into those loops. For a small task it also vectorises them across envs.

The files:

    program.py        Runs these steps, and keeps the compiled code alive.
    loops.py          Generates the loops over a block.
    block.py          Finds each env's data in the engine's `Block` struct.
    adapter.py        Converts between an env's data and a function's arguments and results. tuple_adapter.py does so
                      when the state is a tuple, typed_adapter.py when it is a record of typed fields, and
                      robot_adapter.py when the task has a model.
    calls.py          Calls one of the user's functions, and flattens its result.
    outputs.py        Checks the observations and action masks of a task with typed state.
    random_draws.py   Prepares the `rng` argument.
    failures.py       Carries an exception out of compiled code.
    nan_warning.py    Warns of a NaN from a task whose state is a tuple.

Nearly all of this code runs once, at compile time, and emits instructions: an `ir.Value` stands for a value that exists
only when the envs are stepped. Nothing here changes what a user's code means, which is the job of `dialect`.

Some terms:

- A function's *role* is its name in the `Task`: "reset", "control", "step", "observe", "draw" or "action_mask".
- A *group* is up to `GROUP_SIZE` consecutive envs of a block, and a *lane* is one env of a group.
- An env's *outputs* are its observation, its action mask and its info.
- A *cause* is an int64 that says why the code for an env failed, and is 0 if it did not. See `failures.py`.
"""
