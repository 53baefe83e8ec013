# The forward and backward passes of training, on one tile of samples.
#
# Inside the network a sample is a row, and its units lie along the lanes. One routine then does all three matrix
# products of a hidden layer, and only weights are ever transposed. The outputs come out with a sample in each lane, as
# losses need.

from libc.string cimport memcpy
from nn.matrices cimport (
    LANES, RECTIFY, RELU, REPLACE, THROUGH_RELU, THROUGH_TANH, TIMES_GATE, LayerNorm, Matrix, Product,
    activate_with_derivatives, dot_rows, layer_norm_gradients, multiply, multiply_transposed, normalize_layer,
    standardize, tanh_in_place, through_layer_norm, write_ones,
)
from nn.training cimport TILE, Mlp, NetworkInputs, TrainingLayer, last_layer
from runtime.debug cimport debug_assert


cdef inline float* own_tape(const Mlp* net, int slot) noexcept nogil:
    return net.buffers + slot * net.buffer_size


cdef inline Matrix inputs_of(const TrainingLayer* layer, float* tape) noexcept nogil:
    return Matrix(tape + layer.inputs_at, layer.input_stride)


cdef inline Matrix part_of(const TrainingLayer* layer, float* vector) noexcept nogil:
    """Return a layer's part of a parameter vector."""
    return Matrix(vector + layer.start, layer.stride)


cdef inline LayerNorm layer_norm_of(const Mlp* net, const TrainingLayer* layer, float* tape) noexcept nogil:
    cdef Matrix parameters = part_of(layer, net.weights + (layer.inputs + 1) * layer.stride)
    cdef Matrix normalized = Matrix(tape + layer.normalized_at, layer.stride)
    return LayerNorm(parameters, normalized, tape + layer.inverse_stds_at, layer.outputs, layer.width)


cdef inline Matrix gate_of(const Mlp* net, const TrainingLayer* layer, float* tape) noexcept nogil:
    """Return what the backward pass needs of a hidden layer's activation: its derivatives, or else its values."""
    return Matrix(tape + layer.derivatives_at, layer.stride) if net.saves_derivatives else inputs_of(layer + 1, tape)


cdef inline Matrix blank_inputs(const Mlp* net, float* tape, Py_ssize_t count) noexcept nogil:
    """Return the matrix in which the caller is to write the inputs of `count` samples."""
    debug_assert(0 < count <= TILE, "the samples fit in one tile")
    write_ones(inputs_of(net.layers, tape), count, net.layers.inputs)
    return inputs_of(net.layers, tape)


cdef inline void load_sample(
    NetworkInputs source, const float* row, Py_ssize_t size, Matrix tile, Py_ssize_t i
) noexcept nogil:
    """Standardize a row of `size` numbers into row `i` of a tile's inputs."""
    debug_assert(0 <= i < TILE and size < tile.stride, "a sample and its final 1 fit in the tile")
    standardize(row, source.mean, source.scale, source.limit, tile.data + i * tile.stride, size)


cdef float* forward_pass(const Mlp* net, Matrix inputs, float* tape, Py_ssize_t count) noexcept nogil:
    """Take `count` samples through the network, and return its outputs, as a row of TILE samples for each.

    The lanes past `count` may hold anything.
    """
    cdef const TrainingLayer* layer = net.layers
    cdef Matrix sums, values
    cdef int combine = RECTIFY if net.activation == RELU and not net.saves_derivatives else REPLACE
    while layer != last_layer(net):
        debug_assert(layer[1].inputs == layer.width, "a layer takes the padded outputs of the one before")
        values = inputs_of(layer + 1, tape)
        sums = Matrix(tape + layer.derivatives_at, layer.stride) if net.saves_derivatives else values
        multiply(
            Product(inputs, part_of(layer, net.weights), sums, count, layer.inputs + 1, layer.width, combine, sums)
        )
        if net.layer_norm:
            normalize_layer(layer_norm_of(net, layer, tape), sums, count)
        if net.saves_derivatives:
            activate_with_derivatives(net.activation, sums, values, count, layer.width)
        elif combine != RECTIFY:
            tanh_in_place(values, count, layer.width)
        write_ones(values, count, layer.width)
        inputs, layer = values, layer + 1
    cdef Matrix outputs = Matrix(tape + net.outputs_at, TILE)
    dot_rows(part_of(layer, net.weights), inputs, outputs, layer.outputs, count, layer.width)
    return outputs.data


cdef void move_sample(const Mlp* net, float* tape, Py_ssize_t source, Py_ssize_t place) noexcept nogil:
    """Move a sample to an earlier place on the tape, for a backward pass that gives no gradient of the weights."""
    cdef Py_ssize_t k
    cdef Matrix gate
    debug_assert(place < source and not net.layer_norm, "only the activations' gates are moved")
    for k in range(net.depth - 1):
        gate = gate_of(net, net.layers + k, tape)
        memcpy(gate.data + place * gate.stride, gate.data + source * gate.stride, net.layers[k].width * sizeof(float))


cdef Matrix backward_pass(
    const Mlp* net, Matrix inputs, float* tape, Py_ssize_t count, int slot, float* gradient, int combine
) noexcept nogil:
    """Take a loss's gradient back through the network, and return the first layer's deltas, for `input_gradients`.

    The caller has run `forward_pass`, and replaced its outputs with the loss's gradient with respect to them. Unless
    `gradient` is null, the gradient of the weights replaces that vector or is added to it, as `combine` says. A layer's
    deltas are the gradient with respect to its weighted sums.
    """
    cdef const TrainingLayer* layer = last_layer(net)
    cdef Matrix x, out, weights, gate, later, deltas = Matrix(tape + net.outputs_at, TILE)
    cdef int through = TIMES_GATE if net.saves_derivatives else THROUGH_RELU if net.activation == RELU else THROUGH_TANH
    cdef Py_ssize_t k
    if gradient:
        x, out = inputs_of(layer, tape) if net.depth > 1 else inputs, part_of(layer, gradient)
        multiply(Product(deltas, x, out, layer.outputs, count, layer.width, combine, out))
    for k in range(net.depth - 2, -1, -1):
        layer, later = net.layers + k, deltas
        deltas = Matrix(own_tape(net, slot) + net.tape_size + k % 2 * net.deltas_size, layer.stride)
        gate = gate_of(net, layer, tape)
        if layer + 1 == last_layer(net):
            weights = part_of(layer + 1, net.weights)
            multiply_transposed(Product(later, weights, deltas, count, layer[1].outputs, layer.width, through, gate))
        else:
            weights = Matrix(net.transposed + layer[1].transposed_at, layer.stride)
            multiply(Product(later, weights, deltas, count, layer[1].outputs, layer.width, through, gate))
        if net.layer_norm:
            if gradient:
                out = part_of(layer, gradient + (layer.inputs + 1) * layer.stride)
                layer_norm_gradients(layer_norm_of(net, layer, tape), deltas, count, out, combine)
            through_layer_norm(layer_norm_of(net, layer, tape), deltas, count)
        if gradient:
            x, out = inputs_of(layer, tape) if k else inputs, part_of(layer, gradient)
            multiply_transposed(Product(x, deltas, out, layer.inputs + 1, count, layer.width, combine, out))
    return deltas


cdef void input_gradients(
    const Mlp* net, Matrix deltas, Py_ssize_t count, Py_ssize_t first, Py_ssize_t inputs, float* rows
) noexcept nogil:
    """Write the loss's gradient with respect to inputs from number `first` on, as a row of TILE samples for each."""
    cdef const TrainingLayer* layer = net.layers
    cdef Matrix weights, out = Matrix(rows, TILE)
    if net.depth > 1:
        dot_rows(part_of(layer, net.weights + first * layer.stride), deltas, out, inputs, count, layer.width)
    else:
        weights, count = part_of(layer, net.weights + first), (count + LANES - 1) // LANES * LANES
        multiply_transposed(Product(weights, deltas, out, inputs, layer.outputs, count, REPLACE, out))
