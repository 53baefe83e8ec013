"""Splits the records in which a task writes its info into the entries of Gymnasium's info dict.

It is compiled because the same work in NumPy takes longer than the physics of a small batch.
"""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset
from widestep._native.arrays cimport pointer

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object new_array "PyArray_Empty"(int dimensions, cnp.npy_intp* shape, cnp.dtype dtype, int fortran)


cdef inline bint any_true(const uint8_t* flags, Py_ssize_t count) noexcept:
    """Return True if any flag is set. A null pointer stands for flags that are all set."""
    cdef Py_ssize_t i
    for i in range(count):
        if not flags or flags[i]:
            return True
    return False


cdef inline void copy_strided(char* to, const char* items, Py_ssize_t stride, Py_ssize_t count, size_t size) noexcept:
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(to + i * size, items + i * stride, size)


# The constructors leave `record` untyped, as the typed accessors of its fields make GCC warn of a null pointer.
@cython.final
cdef class Entry:
    """One member of a task's record of info."""

    cdef object name, mask_name  # A name may be of a subclass of str, such as NumPy's.
    cdef cnp.dtype dtype  # For a member that is an array, this includes its shape.
    cdef Py_ssize_t offset
    cdef bint at_start  # Whether the start of an episode has this entry too.

    def __cinit__(self, record, name, bint at_start):
        self.name, self.mask_name, self.at_start = name, f"_{name}", at_start
        self.dtype, self.offset = record.fields[name][:2]

    cdef cnp.ndarray values(self, cnp.ndarray records, const uint8_t* reporting):
        """Return a copy of this member of each record. Unless `reporting` is null, the envs outside it get zeros."""
        cdef Py_ssize_t i, count = records.shape[0], stride = records.strides[0], size = self.dtype.itemsize
        if size == 0:  # PyArray_Empty would drop the shape of a member that is an empty array.
            return records[self.name].copy()
        Py_INCREF(self.dtype)  # NumPy takes over a reference.
        cdef cnp.ndarray values = new_array(1, records.shape, self.dtype, False)
        cdef char* to = cnp.PyArray_BYTES(values)
        cdef const char* members = cnp.PyArray_BYTES(records) + self.offset
        if size == 4:  # With a constant size, memcpy needs no call.
            copy_strided(to, members, stride, count, 4)
        elif size == 8:
            copy_strided(to, members, stride, count, 8)
        else:
            copy_strided(to, members, stride, count, size)
        for i in range(count if reporting else 0):
            if not reporting[i]:
                memset(to + i * size, 0, size)
        return values


cdef cnp.ndarray copy_of_flags(const uint8_t* flags, cnp.npy_intp count):
    """Return the flags as a new bool array. If they are null, it is True throughout."""
    cdef cnp.ndarray copy = cnp.PyArray_EMPTY(1, &count, cnp.NPY_BOOL, 0)
    if flags:
        memcpy(cnp.PyArray_DATA(copy), flags, count)
    else:
        memset(cnp.PyArray_DATA(copy), 1, count)
    return copy


@cython.final
cdef class InfoEntries:
    """The entries of a task's info. `start_info` names those that the start of an episode has too."""

    cdef cnp.dtype record
    cdef list entries

    def __cinit__(self, record not None, start_info):
        self.record = record
        self.entries = [Entry(record, name, name in start_info) for name in record.names]

    def add_to(self, dict info not None, cnp.ndarray records not None, stepped not None, reporting):
        """Add the entries and their masks to `info`, leaving out any entry that no env has.

        `stepped` and `reporting` are bool arrays, and None for `reporting` means all envs. The envs that report have
        the entries of the start of an episode, and those that have stepped have every entry. An env gets 0 for an entry
        that it lacks: the task itself writes that 0 for an env that reports but has not stepped.
        """
        if records.ndim != 1 or not cnp.PyArray_EquivTypes(records.descr, self.record):
            raise ValueError(f"info needs a row of records of {self.record}")
        cdef Py_ssize_t count = records.shape[0]
        cdef const uint8_t* has_stepped = <uint8_t*>pointer(stepped, cnp.NPY_BOOL, count, False)
        cdef const uint8_t* reports = <uint8_t*>pointer(reporting, cnp.NPY_BOOL, count, False)
        cdef bint any_stepped = any_true(has_stepped, count), any_reports = any_true(reports, count)
        cdef bint some_env_has_it
        cdef Entry entry
        for entry in self.entries:
            some_env_has_it = any_reports if entry.at_start else any_stepped
            if some_env_has_it:
                info[entry.name] = entry.values(records, reports)
                info[entry.mask_name] = copy_of_flags(reports if entry.at_start else has_stepped, count)
