# Updates a running mean and variance. The wrappers and the learners both do that here.
#
# Uses wrappers.pyx: DOUBLES_PER_MAP, count_rows, value_type_of

cimport numpy as cnp
from widestep._native.arrays cimport pointer
from wrappers.arithmetic cimport sum_deviations
from wrappers.layout cimport AffineMap


cdef inline void merge_into(
    double count, double* mean, double* variance, double added, double shift, double squares
) noexcept:
    """Add samples to a mean and variance, by Chan, Golub and LeVeque's update, which is accurate for large means.

    There are `count` old samples and `added` new ones. The mean of the new ones lies `shift` above the old mean, and
    `squares` is the sum of their squared deviations from their own mean.
    """
    cdef double total = count + added
    mean[0] += shift * added / total
    variance[0] = (variance[0] * count + squares + shift * shift * count * added / total) / total


cdef inline cnp.ndarray copy_as_doubles(values):
    return cnp.PyArray_FROM_OTF(values, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_CARRAY | cnp.NPY_ARRAY_ENSURECOPY)


def merge_sums(statistics, cnp.ndarray maps not None, sums, double count):
    """Add `count` samples to a `RunningMeanStd`, given the sums that `sum_deviations` made of them with these maps."""
    cdef cnp.ndarray means = copy_as_doubles(statistics.mean), variances = copy_as_doubles(statistics.var)
    cdef Py_ssize_t k, size = cnp.PyArray_SIZE(means)
    cdef const AffineMap* table = <AffineMap*>pointer(maps, cnp.NPY_FLOAT64, size * DOUBLES_PER_MAP, False)
    cdef const double* added = <double*>pointer(sums, cnp.NPY_FLOAT64, 2 * size, False)
    cdef double* m = <double*>cnp.PyArray_DATA(means)
    cdef double* v = <double*>pointer(variances, cnp.NPY_FLOAT64, size, True)
    cdef double squares, before = statistics.count
    if count == 0:
        return
    for k in range(size):
        squares = max(added[size + k] - added[k] * added[k] / count, 0.0)
        merge_into(before, m + k, v + k, count, table[k].shift - m[k] + added[k] / count, squares)
    statistics.mean, statistics.var, statistics.count = means, variances, before + count


def merge_rows(statistics, cnp.ndarray rows not None, Py_ssize_t size):
    """Add samples, each of which is a row of `size` numbers, to a `RunningMeanStd`."""
    cdef Py_ssize_t k, count = count_rows(rows, size)
    cdef int value_type = value_type_of(rows)
    cdef cnp.npy_intp[2] shape = [size, DOUBLES_PER_MAP]
    if count == 0:
        return
    cdef cnp.ndarray maps = cnp.PyArray_ZEROS(2, shape, cnp.NPY_FLOAT64, 0)
    shape[1] = 2
    cdef cnp.ndarray sums = cnp.PyArray_ZEROS(2, shape, cnp.NPY_FLOAT64, 0)
    cdef double* added = <double*>cnp.PyArray_DATA(sums)
    cdef AffineMap* table = <AffineMap*>cnp.PyArray_DATA(maps)
    # Deviations are measured from the first row, so that a large mean costs no precision. While the shifts are still 0,
    # summing that one row reads it as doubles.
    sum_deviations(value_type, cnp.PyArray_DATA(rows), 1, size, table, added)
    for k in range(size):
        table[k].shift, added[k], added[size + k] = added[k], 0, 0
    sum_deviations(value_type, cnp.PyArray_DATA(rows), count, size, table, added)
    merge_sums(statistics, maps, sums, count)
