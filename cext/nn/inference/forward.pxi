# Reads the observations of up to WIDTH envs, and takes them through a policy's network. Each env has a lane, so every
# input, hidden unit and output is a row of WIDTH floats.
#
# Uses blocks.pxi: offset

from cython cimport floating
from driver.table cimport Block
from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memset
from nn.inference.policy cimport (
    FLOAT32, FLOAT64, INT16, INT32, INT8, UINT16, UINT32, UINT64, UINT8, InferenceBuffers, InputPart, Policy,
    PolicyNetwork,
)
from runtime.debug cimport debug_assert
from simd.lanes cimport WIDTH, absolute, flag, lane_bits, load, maximum, minimum, real, sqrt, square, store, where


cdef extern from "nn/dense.h" namespace "widestep" nogil:
    enum: LINEAR
    cdef struct InferenceLayer:
        const float* weights
        Py_ssize_t inputs, outputs, member_row
        int activation
    void dense(InferenceLayer layer, const float* inputs, float* outputs, Py_ssize_t lanes)

cdef extern from "nn/network_rows.h" namespace "widestep" nogil:
    void gather_rows(...)  # This is a template, which takes (numbers, step, lanes, end, count, rows).
    void activate_in_place(int activation, float* rows, Py_ssize_t count)

# These are the types of the numbers in observations and in recorded actions.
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
cdef struct EnvLanes:
    Py_ssize_t first, spacing, count  # Each of the `count` lanes holds env first + lane * spacing of the block.
    const float* parameters  # The parameters of the first env's member of the population.
    const uint8_t* masks  # The first env's action mask, or null.
    Py_ssize_t mask_spacing  # The number of bytes from one lane's mask to the next.
    float* actions  # The chosen actions go here, in a row for each component.
    Py_ssize_t stride  # The number of floats from one row of actions to the next.


cdef inline EnvLanes env_lanes(
    const Policy* policy, const Block* b, Py_ssize_t first, Py_ssize_t spacing
) noexcept nogil:
    """Return the lanes for the envs that lie `spacing` apart, from `first` on. The caller sets their `parameters`."""
    cdef const uint8_t* masks = NULL
    debug_assert(0 <= first < b.count and spacing > 0, "the first lane holds an env of the block")
    if b.action_masks and policy.choice_count:
        masks = b.action_masks + first * policy.choice_count
    return EnvLanes(
        first=first,
        spacing=spacing,
        count=min(<Py_ssize_t>WIDTH, (b.count - first + spacing - 1) // spacing),
        parameters=NULL,
        masks=masks,
        mask_spacing=spacing * policy.choice_count,
        actions=b.actions + first,
        stride=b.stride,
    )


cdef inline real parameter(const PolicyNetwork* net, const float* parameters, Py_ssize_t index) noexcept nogil:
    """Return each lane's value of one parameter."""
    return load(parameters + index * net.member_row) if net.member_row else real(parameters[index])


cdef inline void read_part(
    const InputPart* part, const number* numbers, Py_ssize_t step, Py_ssize_t lanes, const void* end, float* rows
) noexcept nogil:
    """Write the input rows for one part of `lanes` observations, whose records lie `step` bytes apart.

    An integer that is outside its space sets none of its one-hot inputs.
    """
    cdef Py_ssize_t lane
    cdef uint64_t index
    if not part.one_hot:
        gather_rows(numbers, step, lanes, end, part.count, rows)
        return
    memset(rows, 0, part.one_hot * WIDTH * sizeof(float))
    if number not in floating:
        for lane in range(lanes):
            index = <uint64_t>(<const number*>offset(numbers, lane, step))[0] - <uint64_t>part.start
            if index < <uint64_t>part.one_hot:
                rows[index * WIDTH + lane] = 1


cdef void read_inputs(const Policy* policy, const Block* b, const EnvLanes* lanes, float* rows) noexcept nogil:
    """Write the lanes' observations as input rows, in the order and encoding of `gymnasium.spaces.flatten`."""
    cdef Py_ssize_t k, step = lanes.spacing * policy.observation_bytes
    cdef const void* end = offset(b.observations, b.count, policy.observation_bytes)
    cdef const InputPart* part
    cdef const void* at
    for k in range(policy.part_count):
        part = policy.parts + k
        at = <char*>offset(b.observations, lanes.first, policy.observation_bytes) + part.offset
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


cdef void normalize_inputs(const PolicyNetwork* net, const float* parameters, float* rows) noexcept nogil:
    """Standardize and clip the inputs. `parameters` begins with their means and standard deviations."""
    cdef Py_ssize_t k, size = net.sizes[0]
    cdef real value, limit = real(net.input_limit)
    for k in range(size):
        value = (load(rows + k * WIDTH) - parameter(net, parameters, k)) / parameter(net, parameters, size + k)
        store(rows + k * WIDTH, minimum(limit, maximum(-limit, value)))  # In this order, a NaN stays a NaN.


cdef void layer_norm(const PolicyNetwork* net, const float* parameters, float* rows, Py_ssize_t size) noexcept nogil:
    """Apply layer normalization (Ba, Kiros and Hinton, 2016) to `size` rows, with PyTorch's epsilon."""
    cdef Py_ssize_t k
    cdef real value, scale, mean = real(0.0), variance = real(0.0), pivot = load(rows)
    # The sums are taken relative to the first unit, so that a large offset that all units share costs no precision.
    for k in range(size):
        mean = mean + (load(rows + k * WIDTH) - pivot)
    mean = mean / <double>size
    for k in range(size):
        variance = variance + square(load(rows + k * WIDTH) - pivot - mean)
    # The last term makes the scale NaN if the variance has overflowed. A scale of 0 would hide the overflow.
    scale = 1.0 / sqrt(variance / <double>size + 1e-5) + (variance - variance)
    for k in range(size):
        value = (load(rows + k * WIDTH) - pivot - mean) * scale
        store(rows + k * WIDTH, value * parameter(net, parameters, k) + parameter(net, parameters, size + k))


cdef inline float* run_network(
    const PolicyNetwork* net, const EnvLanes* lanes, const InferenceBuffers* buffers
) noexcept nogil:
    """Take `buffers.inputs` through the network, and return the outputs.

    They always end up in `buffers.layers[0]`, so the caller may use `buffers.layers[1]` as scratch memory.
    """
    cdef Py_ssize_t k, parameter_size = max(net.member_row, 1)
    cdef InferenceLayer layer = InferenceLayer(lanes.parameters, 0, 0, net.member_row, LINEAR)
    cdef float* inputs = buffers.inputs
    cdef float* outputs = NULL

    debug_assert(net.depth > 0 and not net.layer_norms[net.depth - 1], "a network ends with a plain linear layer")
    if net.normalizes:
        normalize_inputs(net, layer.weights, inputs)
        layer.weights += 2 * net.sizes[0] * parameter_size
    for k in range(net.depth):
        outputs = buffers.layers[(net.depth - 1 - k) & 1]
        layer.inputs, layer.outputs = net.sizes[k], net.sizes[k + 1]
        layer.activation = LINEAR if net.layer_norms[k] or k + 1 == net.depth else net.activation
        dense(layer, inputs, outputs, lanes.count)
        layer.weights += (layer.inputs + 1) * layer.outputs * parameter_size
        if net.layer_norms[k]:
            layer_norm(net, layer.weights, outputs, layer.outputs)
            activate_in_place(net.activation, outputs, layer.outputs)
            layer.weights += 2 * layer.outputs * parameter_size
        inputs = outputs
    return outputs


cdef inline uint64_t clear_overflows(const PolicyNetwork* net, float* outputs) noexcept nogil:
    """Zero the outputs of each lane from which no action can be drawn, and return a bit for each such lane."""
    cdef Py_ssize_t k, count = net.sizes[net.depth]
    cdef flag usable = absolute(load(outputs)) < 3.39e38  # This leaves a margin below the largest float for noise.
    for k in range(1, count):
        usable = usable & (absolute(load(outputs + k * WIDTH)) < 3.39e38)
    # A larger log_std than this could overflow once it is exponentiated and multiplied by noise.
    for k in range(count // 2 if net.outputs_log_std and not net.deterministic else count, count):
        usable = usable & (minimum(load(outputs + k * WIDTH), net.max_log_std) <= 80.0)
    cdef uint64_t unusable = lane_bits(usable) ^ ((<uint64_t>1 << WIDTH) - 1)
    for k in range(count if unusable else 0):
        store(outputs + k * WIDTH, where(usable, load(outputs + k * WIDTH), 0.0))
    return unusable
