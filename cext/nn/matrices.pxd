# The matrix arithmetic that trains a network. matrices.h explains each function.

cdef extern from "nn/matrices.h" namespace "widestep" nogil:
    enum: LANES "widestep::simd::LANES"
    enum: REPLACE, ADD, SCALE
    cdef struct Matrix:
        float* data
        Py_ssize_t stride
    cdef struct Product:
        Matrix left, right, out
        Py_ssize_t rows, depth, columns
        int combine
    void multiply(Product)
    void multiply_transposed(Product)
    void transpose(Matrix source, Matrix to, Py_ssize_t rows, Py_ssize_t columns)
    void activate_with_derivatives(int activation, Matrix sums, Matrix values, Py_ssize_t rows, Py_ssize_t columns)
    void standardize(const float* row, const float* mean, const float* scale, float limit, float* to, Py_ssize_t length)
    void prefetch "__builtin_prefetch"(const void*)
