# The kernels that run a network's two passes on a caller's arrays, which have a row for each sample.
#
# Uses passes.pxi: backward_pass, blank_inputs, forward_pass, input_gradients, inputs_of, load_sample, own_tape

from nn.matrices cimport ADD, REPLACE, Matrix
from nn.training cimport TILE, CallJob, Mlp, last_layer


cdef enum:
    INPUTS_AT_ONCE = 32  # The gradients of this many inputs are computed together.


cdef inline void store_samples(
    const float* rows, Py_ssize_t size, Py_ssize_t count, float* samples, Py_ssize_t stride
) noexcept nogil:
    """Transpose `size` rows of a tile into `count` samples, which lie `stride` floats apart."""
    cdef Py_ssize_t i, k
    for k in range(size):
        for i in range(count):
            samples[i * stride + k] = rows[k * TILE + i]


cdef void forward_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    cdef const CallJob* job = <const CallJob*>argument
    cdef const Mlp* net = job.network
    cdef Py_ssize_t i, first, count, end = min((item + 1) * job.group_size, job.count)
    cdef Py_ssize_t size = net.layers.inputs, outputs = last_layer(net).outputs
    cdef float* tape
    cdef Matrix inputs
    for first from item * job.group_size <= first < end by TILE:
        if job.watch.should_stop(slot):
            return
        count = min(<Py_ssize_t>TILE, end - first)
        tape = job.tapes + first // TILE * net.tape_size if job.tapes else own_tape(net, slot)
        inputs = blank_inputs(net, tape, count)
        for i in range(count):
            load_sample(job.inputs, job.inputs.rows + (first + i) * size, size, inputs, i)
        store_samples(forward_pass(net, inputs, tape, count), outputs, count, job.outputs + first * outputs, outputs)


cdef void backward_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    cdef const CallJob* job = <const CallJob*>argument
    cdef const Mlp* net = job.network
    cdef Py_ssize_t start = item * job.group_size, end = min(start + job.group_size, job.count)
    cdef Py_ssize_t i, k, some, first, count
    cdef Py_ssize_t size = net.layers.inputs, outputs = last_layer(net).outputs
    cdef float* gradient = job.gradients + item * net.size if job.gradients else NULL
    cdef float* tape
    cdef float[<int>INPUTS_AT_ONCE * <int>TILE] rows
    cdef Matrix deltas
    for first from start <= first < end by TILE:
        if job.watch.should_stop(slot):
            return
        count, tape = min(<Py_ssize_t>TILE, end - first), job.tapes + first // TILE * net.tape_size
        for k in range(outputs):
            for i in range(count):
                tape[net.outputs_at + k * TILE + i] = job.outputs[(first + i) * outputs + k]
        deltas = backward_pass(
            net, inputs_of(net.layers, tape), tape, count, slot, gradient, REPLACE if first == start else ADD
        )
        for k from 0 <= k < (size if job.input_gradients else 0) by INPUTS_AT_ONCE:
            some = min(<Py_ssize_t>INPUTS_AT_ONCE, size - k)
            input_gradients(net, deltas, count, k, some, rows)
            store_samples(rows, some, count, job.input_gradients + first * size + k, size)
