# Takes a tile of samples forward through a network, and its gradients back. A sample is a row, and its units lie along
# the lanes. So all three products of a layer are of one kind, and only weights are ever transposed.

from learners.jobs cimport Dense, Model, Observations
from nn.matrices cimport REPLACE, SCALE, Matrix, Product, activate_rows, multiply, multiply_transposed, standardize


cdef inline Matrix inputs_of(const Dense* layer, float* room) noexcept nogil:
    return Matrix(room + layer.inputs_at, layer.input_stride)


cdef inline Matrix sums_of(const Dense* layer, float* room) noexcept nogil:
    return Matrix(room + layer.sums_at, layer.width)


cdef inline void take_observation(
    Observations seen, Py_ssize_t row, Py_ssize_t size, Matrix inputs, Py_ssize_t i
) noexcept nogil:
    standardize(seen.rows + row * size, seen.mean, seen.scale, seen.limit, inputs.data + i * inputs.stride, size)


cdef Matrix forward(const Model* model, const Dense* layers, float* room, Py_ssize_t count) noexcept nogil:
    """Return the outputs. Each hidden layer is left with its activations' slopes in place of its sums."""
    cdef const Dense* layer
    cdef Matrix sums, weights
    cdef Py_ssize_t k
    for k in range(model.depth):
        layer = layers + k
        sums, weights = sums_of(layer, room), Matrix(model.weights + layer.start, layer.width)
        multiply(Product(inputs_of(layer, room), weights, sums, count, layer.inputs + 1, layer.width, REPLACE))
        if k + 1 < model.depth:
            activate_rows(model.activation, sums, inputs_of(layer + 1, room), count, layer.width)
    return sums_of(layers + model.depth - 1, room)


cdef void backward(
    const Model* model, const Dense* layers, float* room, Py_ssize_t count, float* gradient, int combine
) noexcept nogil:
    """From the loss's gradient in place of the outputs, to its gradient by every weight."""
    cdef const Dense* layer
    cdef Matrix errors, by_weight, weights
    cdef Py_ssize_t k
    for k in range(model.depth - 1, -1, -1):
        layer = layers + k
        errors, by_weight = sums_of(layer, room), Matrix(gradient + layer.start, layer.width)
        multiply_transposed(
            Product(inputs_of(layer, room), errors, by_weight, layer.inputs + 1, count, layer.width, combine)
        )
        if layer.passes_back:
            weights = Matrix(model.transposed + layer.start, layer.inputs)
            multiply(Product(errors, weights, sums_of(layer - 1, room), count, layer.outputs, layer.inputs, SCALE))
