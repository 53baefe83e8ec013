# From envs' observations to a network's outputs.
#
# Uses blocks.pxi: offset

from cython cimport floating
from driver.table cimport Block
from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memset
from nn.actor cimport (
    FLOAT32, FLOAT64, INT16, INT32, INT8, UINT16, UINT32, UINT64, UINT8, Actor, InputPart, Network, Room,
)
from simd.lanes cimport WIDTH, absolute, flag, lane_bits, load, maximum, minimum, real, sqrt, square, store, where


cdef extern from "nn/dense.h" namespace "widestep" nogil:
    enum: LINEAR
    cdef struct Layer:
        const float* weights
        Py_ssize_t inputs, outputs, members
        int activation
    void dense(Layer layer, const float* inputs, float* outputs, Py_ssize_t lanes)

cdef extern from "nn/network_rows.h" namespace "widestep" nogil:
    void gather_rows(...)  # numbers, step, lanes, end, count, rows
    void activate_rows(int activation, float* rows, Py_ssize_t count)

ctypedef fused number:
    uint8_t
    int8_t
    uint16_t
    int16_t
    uint32_t
    int32_t
    uint64_t
    int64_t
    float
    double

# Up to WIDTH of a block's envs, which go through the network together.
cdef struct Lanes:
    Py_ssize_t first, step, count  # of the envs, in the block
    const float* parameters  # the first env's
    const uint8_t* masks  # the first env's, or null
    Py_ssize_t mask_step
    float* actions  # a row for each component
    Py_ssize_t stride


cdef inline Lanes lanes_from(const Actor* actor, const Block* b, Py_ssize_t first, Py_ssize_t step) noexcept nogil:
    cdef const uint8_t* masks = NULL
    if b.action_masks and actor.choice_count:
        masks = b.action_masks + first * actor.choice_count
    return Lanes(
        first=first,
        step=step,
        count=min(<Py_ssize_t>WIDTH, (b.count - first + step - 1) // step),
        parameters=NULL,
        masks=masks,
        mask_step=step * actor.choice_count,
        actions=b.actions + first,
        stride=b.stride,
    )


cdef inline real parameter(const Network* net, const float* parameters, Py_ssize_t index) noexcept nogil:
    return load(parameters + index * net.member_row) if net.member_row else real(parameters[index])


cdef inline void read_part(
    const InputPart* part, const number* numbers, Py_ssize_t step, Py_ssize_t lanes, const void* end, float* rows
) noexcept nogil:
    cdef Py_ssize_t lane
    cdef uint64_t lit
    if not part.one_hot:
        gather_rows(numbers, step, lanes, end, part.count, rows)
        return
    memset(rows, 0, part.one_hot * WIDTH * sizeof(float))
    if number not in floating:
        for lane in range(lanes):
            lit = <uint64_t>(<const number*>offset(numbers, lane, step))[0] - <uint64_t>part.start
            if lit < <uint64_t>part.one_hot:
                rows[lit * WIDTH + lane] = 1


cdef void read_inputs(const Actor* actor, const Block* b, const Lanes* lanes, float* rows) noexcept nogil:
    """The observations, as `gymnasium.spaces.flatten` gives them."""
    cdef Py_ssize_t k, step = lanes.step * actor.observation_bytes
    cdef const void* end = offset(b.observations, b.count, actor.observation_bytes)
    cdef const InputPart* part
    cdef const void* at
    for k in range(actor.part_count):
        part = actor.parts + k
        at = <char*>offset(b.observations, lanes.first, actor.observation_bytes) + part.offset
        if part.dtype == FLOAT32:
            read_part(part, <const float*>at, step, lanes.count, end, rows)
        elif part.dtype == FLOAT64:
            read_part(part, <const double*>at, step, lanes.count, end, rows)
        elif part.dtype == UINT8:
            read_part(part, <const uint8_t*>at, step, lanes.count, end, rows)
        elif part.dtype == INT8:
            read_part(part, <const int8_t*>at, step, lanes.count, end, rows)
        elif part.dtype == UINT16:
            read_part(part, <const uint16_t*>at, step, lanes.count, end, rows)
        elif part.dtype == INT16:
            read_part(part, <const int16_t*>at, step, lanes.count, end, rows)
        elif part.dtype == UINT32:
            read_part(part, <const uint32_t*>at, step, lanes.count, end, rows)
        elif part.dtype == INT32:
            read_part(part, <const int32_t*>at, step, lanes.count, end, rows)
        elif part.dtype == UINT64:
            read_part(part, <const uint64_t*>at, step, lanes.count, end, rows)
        else:
            read_part(part, <const int64_t*>at, step, lanes.count, end, rows)
        rows += (part.one_hot or part.count) * WIDTH


cdef void normalize_inputs(const Network* net, const float* parameters, float* rows) noexcept nogil:
    cdef Py_ssize_t k, size = net.sizes[0]
    cdef real value, limit = real(net.input_limit)
    for k in range(size):
        value = (load(rows + k * WIDTH) - parameter(net, parameters, k)) / parameter(net, parameters, size + k)
        store(rows + k * WIDTH, minimum(limit, maximum(-limit, value)))  # in this order, a NaN stays one


cdef void normalize_layer(const Network* net, const float* parameters, float* rows, Py_ssize_t size) noexcept nogil:
    """Layer normalization (Ba, Kiros and Hinton, 2016), with PyTorch's epsilon."""
    cdef Py_ssize_t k
    cdef real value, scale, mean = real(0.0), variance = real(0.0), pivot = load(rows)
    for k in range(size):  # about one of them, so that a large common part costs no precision
        mean = mean + (load(rows + k * WIDTH) - pivot)
    mean = mean / <double>size
    for k in range(size):
        variance = variance + square(load(rows + k * WIDTH) - pivot - mean)
    scale = 1.0 / sqrt(variance / <double>size + 1e-5) + (variance - variance)  # an overflow gives NaN, and not 0
    for k in range(size):
        value = (load(rows + k * WIDTH) - pivot - mean) * scale
        store(rows + k * WIDTH, value * parameter(net, parameters, k) + parameter(net, parameters, size + k))


cdef inline float* forward(const Network* net, const Lanes* lanes, const Room* room) noexcept nogil:
    """Take the room's inputs through the network. The outputs are in its first layer, and its second is free."""
    cdef Py_ssize_t k, spacing = max(net.member_row, 1)
    cdef Layer layer = Layer(lanes.parameters, 0, 0, net.member_row, LINEAR)
    cdef float* inputs = room.inputs
    cdef float* outputs = NULL

    if net.normalizes:
        normalize_inputs(net, layer.weights, inputs)
        layer.weights += 2 * net.sizes[0] * spacing
    for k in range(net.depth):
        outputs = room.layers[(net.depth - 1 - k) & 1]
        layer.inputs, layer.outputs = net.sizes[k], net.sizes[k + 1]
        layer.activation = LINEAR if net.layer_norms[k] or k + 1 == net.depth else net.activation
        dense(layer, inputs, outputs, lanes.count)
        layer.weights += (layer.inputs + 1) * layer.outputs * spacing
        if net.layer_norms[k]:
            normalize_layer(net, layer.weights, outputs, layer.outputs)
            activate_rows(net.activation, outputs, layer.outputs)
            layer.weights += 2 * layer.outputs * spacing
        inputs = outputs
    return outputs


cdef inline uint64_t clear_overflows(const Network* net, float* outputs) noexcept nogil:
    """Zero the lanes that have an output from which no action can be drawn, and return a bit for each."""
    cdef Py_ssize_t k, count = net.sizes[net.depth]
    cdef flag usable = absolute(load(outputs)) < 3.39e38  # leaves room for noise
    for k in range(1, count):
        usable = usable & (absolute(load(outputs + k * WIDTH)) < 3.39e38)
    for k in range(count // 2 if net.outputs_log_std and not net.deterministic else count, count):
        usable = usable & (load(outputs + k * WIDTH) <= 80.0)
    cdef uint64_t unusable = lane_bits(usable) ^ ((<uint64_t>1 << WIDTH) - 1)
    for k in range(count if unusable else 0):
        store(outputs + k * WIDTH, where(usable, load(outputs + k * WIDTH), 0.0))
    return unusable
