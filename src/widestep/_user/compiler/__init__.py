"""Turns a Task into the table of cext/engine/table.pxd, with Numba and its LLVM."""
