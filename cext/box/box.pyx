"""Checks a Box's arrays, and runs the kernels of box.h on them.

A user may change a box's attributes at any time, so every call checks them afresh. If the kernels cannot read the
arrays in place, most functions say so by their result, and spaces.py takes a slower path.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport uint8_t
from libc.string cimport memchr

from gymnasium.spaces import Box as GymnasiumBox
from numpy.random import Generator

cnp.import_array()

cdef extern from "numpy/random/bitgen.h":
    ctypedef struct bitgen_t:
        pass

cdef extern from "box/box.h" namespace "box" nogil:
    cdef struct Bounds:
        const void* low
        const void* high
        size_t period

    cdef struct Kernels:
        bint (*contains)(const void*, size_t, Bounds) noexcept nogil
        void (*contains_rows)(const void*, size_t, size_t, Bounds, uint8_t*) noexcept nogil
        void (*clip)(const void*, size_t, Bounds, void*) noexcept nogil
        void (*sample)(bitgen_t*, size_t, Bounds, void*) noexcept nogil

    const Kernels* kernels_for(char kind, size_t size)
    bint ranges_are_finite[T](Bounds)

cdef enum:
    CHUNK = 1 << 20  # A long call checks for Ctrl-C after about this many values.

cdef object gymnasium_contains = GymnasiumBox.contains
cdef object generator_type = Generator
cdef cnp.dtype BOOL = cnp.PyArray_DescrFromType(cnp.NPY_BOOL)


cdef inline bint is_plain_array(object array) noexcept:
    """Return True for an ndarray, but not for a subclass such as a masked array, which compares in its own way."""
    return cnp.PyArray_CheckExact(array)


cdef inline bint is_native_number(cnp.dtype dtype) noexcept:
    """Return True if the dtype is a bool, an integer or a float other than float16, in this machine's byte order."""
    return cnp.NPY_BOOL <= dtype.type_num <= cnp.NPY_LONGDOUBLE and cnp.PyArray_IsNativeByteOrder(dtype.byteorder)


cdef inline bint is_readable_as(cnp.ndarray array, cnp.dtype dtype) noexcept:
    """Return True if the array's values can be read as the C type of `dtype`."""
    cdef cnp.dtype actual = array.descr
    return (
        cnp.PyArray_ISALIGNED(array) and is_native_number(actual) and is_native_number(dtype)
        and actual.kind == dtype.kind and actual.itemsize == dtype.itemsize
    )


cdef inline long axis_length(object length) noexcept:
    """Return an entry of a shape as a C long. Anything but a plain int that fits gives -1, which matches no axis."""
    cdef int overflow
    return PyLong_AsLongAndOverflow(length, &overflow) if type(length) is int else -1


cdef bint ends_with(cnp.ndarray array, tuple shape) noexcept:
    """Return True if the array's last axes have this shape."""
    cdef Py_ssize_t axis, first = array.ndim - len(shape)
    if first < 0:
        return False
    for axis in range(len(shape)):
        if axis_length(shape[axis]) != array.shape[first + axis]:
            return False
    return True


cdef size_t period_of(cnp.ndarray array) noexcept:
    """Return the length of the contiguous block that the array repeats, by broadcasting, along its leading axes.

    For a contiguous array that is its size. The result is 0 for an empty array, and for any other layout.
    """
    cdef cnp.npy_intp period = 1
    cdef bint repeating = False
    cdef int axis
    for axis in range(array.ndim - 1, -1, -1):
        if array.shape[axis] == 0:
            return 0
        if array.shape[axis] == 1:
            continue
        if array.strides[axis] == 0:
            repeating = True
        elif repeating or array.strides[axis] != period * cnp.PyArray_ITEMSIZE(array):
            return 0
        else:
            period *= array.shape[axis]
    return period


cdef size_t usable_period(object array, cnp.dtype dtype, tuple shape) noexcept:
    """Return the array's period, or 0 unless it is a plain array of this dtype and shape."""
    if not is_plain_array(array) or (<cnp.ndarray>array).ndim != len(shape):
        return 0
    cdef cnp.ndarray checked = <cnp.ndarray>array
    return period_of(checked) if is_readable_as(checked, dtype) and ends_with(checked, shape) else 0


cdef const Kernels* bind_bounds(Bounds* bounds, object low, object high, cnp.dtype dtype, object shape) noexcept:
    """Fill in `bounds` and return the kernels for `dtype`, or NULL if they cannot read these bounds."""
    if type(shape) is not tuple:
        return NULL
    bounds.period = usable_period(low, dtype, <tuple>shape)
    if bounds.period == 0 or bounds.period != usable_period(high, dtype, <tuple>shape):
        return NULL
    bounds.low = cnp.PyArray_DATA(<cnp.ndarray>low)
    bounds.high = cnp.PyArray_DATA(<cnp.ndarray>high)
    return kernels_for(dtype.kind, dtype.itemsize)


cdef const Kernels* bind_batch(Bounds* bounds, object batch, object low, object high, object shape) noexcept:
    """Fill in `bounds` and return the kernels for the batch's dtype, or NULL if they cannot read these arrays.

    They can read a batch that is contiguous, has the dtype of the bounds, and has the shape (..., *shape).
    """
    if not is_plain_array(batch):
        return NULL
    cdef cnp.ndarray array = <cnp.ndarray>batch
    cdef const Kernels* kernels = bind_bounds(bounds, low, high, array.descr, shape)
    if kernels and cnp.PyArray_ISCARRAY_RO(array) and ends_with(array, <tuple>shape):
        return kernels
    return NULL


cdef bint all_true(object flags, tuple shape) noexcept:
    """Return True if `flags` is a bool array of this shape that can be read in place, and has no False in it."""
    cdef size_t period = usable_period(flags, BOOL, shape)
    return period != 0 and memchr(cnp.PyArray_DATA(<cnp.ndarray>flags), 0, period) == NULL


cdef inline size_t units_in_chunk(size_t unit) noexcept:
    """Return how many runs of `unit` values to process between two checks for Ctrl-C."""
    return max(<size_t>CHUNK // unit, <size_t>1)


cdef int fill_with_samples(const Kernels* kernels, Bounds bounds, object generator, cnp.ndarray out) except -1:
    """Fill `out` with uniform draws from a NumPy generator, holding its lock as NumPy's own methods do."""
    bit_generator = generator.bit_generator
    cdef bitgen_t* rng = <bitgen_t*>PyCapsule_GetPointer(bit_generator.capsule, "BitGenerator")
    cdef size_t at = 0, count = cnp.PyArray_SIZE(out), size = cnp.PyArray_ITEMSIZE(out)
    cdef size_t step = units_in_chunk(bounds.period) * bounds.period
    cdef char* samples = cnp.PyArray_BYTES(out)
    while at < count:
        with bit_generator.lock, nogil:
            kernels.sample(rng, min(step, count - at), bounds, samples + at * size)
        at += step
        PyErr_CheckSignals()
    return 0


@cython.binding(True)  # This lets spaces.py install the function as the method `Box.contains`.
def contains(self, x):
    """Return True if `x` is a member of the box.

    The answer is always that of Gymnasium's Box, which takes the dtype and the shape of `x` into account.

    Args:
        x: The value to test, which is usually an array of the box's shape.

    Returns:
        Whether `x` has the box's shape, can be cast safely to its dtype, and lies within its bounds.
    """
    cdef Bounds bounds
    cdef const Kernels* kernels
    low, high, dtype, shape = self.low, self.high, self.dtype, self._shape
    kernels = bind_batch(&bounds, x, low, high, shape)
    if kernels and (<cnp.ndarray>x).ndim == len(<tuple>shape) and isinstance(dtype, cnp.dtype):
        if is_readable_as(<cnp.ndarray>x, <cnp.dtype>dtype):
            return kernels.contains(cnp.PyArray_DATA(<cnp.ndarray>x), cnp.PyArray_SIZE(<cnp.ndarray>x), bounds) != 0
    return gymnasium_contains(self, x)


def sample(box):
    """Return the sample that Gymnasium would draw from a bounded float32 or float64 box.

    For any other box, or one whose arrays the kernels cannot read in place, draw nothing and return None.
    """
    cdef Bounds bounds
    low, high, dtype, shape, generator = box.low, box.high, box.dtype, box._shape, box.np_random
    if type(generator) is not generator_type or not isinstance(dtype, cnp.dtype):
        return None
    cdef const Kernels* kernels = bind_bounds(&bounds, low, high, <cnp.dtype>dtype, shape)
    if not (kernels and all_true(box.bounded_below, <tuple>shape) and all_true(box.bounded_above, <tuple>shape)):
        return None
    cdef int type_number = (<cnp.dtype>dtype).type_num
    if not (
        ranges_are_finite[float](bounds) if type_number == cnp.NPY_FLOAT
        else type_number == cnp.NPY_DOUBLE and ranges_are_finite[double](bounds)
    ):
        return None
    cdef cnp.ndarray out = cnp.PyArray_EMPTY((<cnp.ndarray>low).ndim, (<cnp.ndarray>low).shape, type_number, False)
    fill_with_samples(kernels, bounds, generator, out)
    return out


def contains_batch(x, low, high, shape):
    """Return a bool array that says which members of the batch `x` lie within the bounds.

    `x` has the shape (..., *shape), and the result has its leading axes. Return None if the kernels cannot read the
    arrays in place, as when their dtypes differ.
    """
    cdef Bounds bounds
    cdef const Kernels* kernels = bind_batch(&bounds, x, low, high, shape)
    if not kernels:
        return None
    cdef cnp.ndarray batch = <cnp.ndarray>x
    cdef cnp.ndarray out = cnp.PyArray_EMPTY(batch.ndim - len(<tuple>shape), batch.shape, cnp.NPY_BOOL, False)
    cdef size_t row = 0, rows = cnp.PyArray_SIZE(out), width = cnp.PyArray_SIZE(<cnp.ndarray>low)
    cdef size_t step = units_in_chunk(width), row_bytes = width * cnp.PyArray_ITEMSIZE(batch)
    cdef const char* values = cnp.PyArray_BYTES(batch)
    cdef uint8_t* results = <uint8_t*>cnp.PyArray_DATA(out)
    while row < rows:
        with nogil:
            kernels.contains_rows(values + row * row_bytes, min(step, rows - row), width, bounds, results + row)
        row += step
        PyErr_CheckSignals()
    return out


def clip_batch(x, low, high, shape, cnp.ndarray out not None):
    """Clip the batch `x` into `out`, which must either be `x` or not overlap it, and return True.

    Write nothing and return False if the kernels cannot use the arrays in place.
    """
    cdef Bounds bounds
    cdef const Kernels* kernels = bind_batch(&bounds, x, low, high, shape)
    if not (kernels and cnp.PyArray_ISCARRAY(out) and is_readable_as(<cnp.ndarray>x, out.descr)):
        return False
    if not cnp.PyArray_SAMESHAPE(<cnp.ndarray>x, out):
        return False
    cdef size_t at = 0, count = cnp.PyArray_SIZE(out), size = cnp.PyArray_ITEMSIZE(out)
    cdef size_t step = units_in_chunk(bounds.period) * bounds.period
    cdef const char* values = cnp.PyArray_BYTES(<cnp.ndarray>x)
    cdef char* clipped = cnp.PyArray_BYTES(out)
    while at < count:
        with nogil:
            kernels.clip(values + at * size, min(step, count - at), bounds, clipped + at * size)
        at += step
        PyErr_CheckSignals()
    return True


def sample_batch(generator, low, high, shape, cnp.ndarray out not None):
    """Fill the batch `out` with uniform draws between the bounds, which must have its dtype."""
    cdef Bounds bounds
    cdef const Kernels* kernels = bind_batch(&bounds, out, low, high, shape)
    if not (kernels and cnp.PyArray_ISCARRAY(out)):
        raise TypeError("out must be a writable, contiguous batch with the dtype of the bounds")
    fill_with_samples(kernels, bounds, generator, out)
