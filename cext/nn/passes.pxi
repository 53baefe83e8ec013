# The forward and backward passes of training, on one tile of samples. Unlike in inference, a sample is a row and its
# units lie along the lanes. One routine then does all three matrix products of a layer, and only weights are ever
# transposed.

from nn.matrices cimport (
    REPLACE, SCALE, Matrix, Product, activate_with_derivatives, multiply, multiply_transposed, standardize,
)
from nn.training cimport SAMPLES_PER_TILE, NetworkInputs, NetworkSet, TrainingLayer
from runtime.debug cimport debug_assert


cdef inline Matrix inputs_of(const TrainingLayer* layer, float* buffer) noexcept nogil:
    return Matrix(buffer + layer.inputs_at, layer.input_stride)


cdef inline Matrix sums_of(const TrainingLayer* layer, float* buffer) noexcept nogil:
    return Matrix(buffer + layer.sums_at, layer.width)


cdef inline void load_sample(
    NetworkInputs source, Py_ssize_t row, Py_ssize_t size, Matrix tile, Py_ssize_t i
) noexcept nogil:
    """Standardize one row of the source, which has `size` numbers, into row `i` of a tile's inputs."""
    debug_assert(0 <= i < SAMPLES_PER_TILE and size < tile.stride, "a sample and its final 1 fit in the tile")
    standardize(source.rows + row * size, source.mean, source.scale, source.limit, tile.data + i * tile.stride, size)


cdef Matrix forward_pass(
    const NetworkSet* networks, const TrainingLayer* layers, float* buffer, Py_ssize_t count
) noexcept nogil:
    """Take the buffer's `count` samples through the network that begins at `layers`, and return its outputs.

    For the backward pass, each hidden layer's sums are replaced with the derivatives of its activations.
    """
    cdef const TrainingLayer* layer
    cdef Matrix sums, weights
    cdef Py_ssize_t k
    debug_assert(0 < count <= SAMPLES_PER_TILE, "the samples fit in one tile")
    for k in range(networks.depth):
        layer = layers + k
        sums, weights = sums_of(layer, buffer), Matrix(networks.weights + layer.start, layer.width)
        multiply(Product(inputs_of(layer, buffer), weights, sums, count, layer.inputs + 1, layer.width, REPLACE))
        if k + 1 < networks.depth:
            debug_assert(layers[k + 1].inputs == layer.width, "a layer takes the padded outputs of the one before")
            activate_with_derivatives(networks.activation, sums, inputs_of(layer + 1, buffer), count, layer.width)
    return sums_of(layers + networks.depth - 1, buffer)


cdef void backward_pass(
    const NetworkSet* networks, const TrainingLayer* layers, float* buffer, Py_ssize_t count, float* gradient,
    int combine,
) noexcept nogil:
    """Compute the loss's gradient with respect to every weight of the network that begins at `layers`.

    The caller has run `forward_pass`, and replaced its outputs with the loss's gradient with respect to them. The
    result replaces the network's part of the vector `gradient`, or is added to it, as `combine` says.
    """
    cdef const TrainingLayer* layer
    cdef Matrix deltas, weight_gradient, weights
    cdef Py_ssize_t k
    debug_assert(not layers.propagates, "the backward pass stops at a network's first layer")
    for k in range(networks.depth - 1, -1, -1):
        layer = layers + k
        deltas, weight_gradient = sums_of(layer, buffer), Matrix(gradient + layer.start, layer.width)
        multiply_transposed(
            Product(inputs_of(layer, buffer), deltas, weight_gradient, layer.inputs + 1, count, layer.width, combine)
        )
        if layer.propagates:  # The product scales the derivatives of the layer before, which turns them into deltas.
            weights = Matrix(networks.transposed + layer.start, layer.inputs)
            multiply(Product(deltas, weights, sums_of(layer - 1, buffer), count, layer.outputs, layer.inputs, SCALE))
