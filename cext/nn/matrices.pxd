# The matrix arithmetic that trains a network. The two headers explain each function.

cdef extern from "nn/activations.h" namespace "widestep" nogil:
    enum: TANH, RELU

cdef extern from "nn/matrices.h" namespace "widestep" nogil:
    enum: LANES "widestep::simd::LANES"
    enum: REPLACE, ADD, RECTIFY, TIMES_GATE, THROUGH_RELU, THROUGH_TANH
    cdef struct Matrix:
        float* data
        Py_ssize_t stride
    cdef struct Product:
        Matrix left, right, out
        Py_ssize_t rows, depth, columns
        int combine
        Matrix gate
    void multiply(Product)
    void multiply_transposed(Product)
    void dot_rows(
        Matrix units, Matrix samples, Matrix out, Py_ssize_t unit_count, Py_ssize_t sample_count, Py_ssize_t length
    )
    void write_ones(Matrix, Py_ssize_t rows, Py_ssize_t column)
    void transpose(Matrix source, Matrix to, Py_ssize_t rows, Py_ssize_t columns)
    void tanh_in_place(Matrix, Py_ssize_t rows, Py_ssize_t columns)
    void activate_with_derivatives(int activation, Matrix sums, Matrix values, Py_ssize_t rows, Py_ssize_t columns)
    void standardize(const float* row, const float* mean, const float* scale, float limit, float* to, Py_ssize_t length)
    void prefetch "__builtin_prefetch"(const void*)

cdef extern from "nn/layer_norm.h" namespace "widestep" nogil:
    cdef struct LayerNorm:
        Matrix parameters, normalized
        float* inverse_stds
        Py_ssize_t units, width
    void normalize_layer(LayerNorm, Matrix sums, Py_ssize_t rows)
    void layer_norm_gradients(LayerNorm, Matrix deltas, Py_ssize_t rows, Matrix gradient, int combine)
    void through_layer_norm(LayerNorm, Matrix deltas, Py_ssize_t rows)
