"""Holds a network that can be trained, with the state of Adam. `Network` and every algorithm are built on it.

Nothing here has a lock, so the caller must keep two threads from using one network at once.
"""

cimport cython
cimport numpy as cnp
from libc cimport math
from libc.string cimport memset
from nn.training cimport (
    SAMPLES_PER_GROUP, TILE, CallJob, Mlp, NetworkInputs, NetworkKernels, TrainingLayer, group_size_for, last_layer,
)
from runtime.debug cimport debug_assert
from runtime.threads cimport Watch
from widestep._native.arrays cimport ALIGNMENT, aligned, aligned_zeros, divide_up, pointer, round_up
from widestep._native.pool cimport WORTH_WAKING, run_job, run_on_pool

import numpy as np

cnp.import_array()

cdef enum:
    LINE = ALIGNMENT // 4  # The floats in a cache line.

cdef double PASS_COST = 0.02  # A pass takes about this many nanoseconds for each weight and sample.


cdef float* floats(array, Py_ssize_t size) except? NULL:
    """Return the data of a contiguous array of `size` float32 values, or null for None."""
    return <float*>pointer(array, cnp.NPY_FLOAT32, size, False)


cdef inline Py_ssize_t spread(Py_ssize_t length) noexcept:
    """Return a stride for rows of this length. A multiple of eight lines would crowd a few sets of the cache."""
    return length + LINE if length % (8 * LINE) == 0 else length


def count_groups(Py_ssize_t samples):
    """Return the number of groups that a batch of this many samples is cut into."""
    return divide_up(samples, group_size_for(samples, SAMPLES_PER_GROUP))


@cython.final
cdef class NativeNetwork:
    """A multilayer perceptron in the layout of training.pxd."""

    def __init__(
        self, size_t kernels, sizes, int activation, *, bint layer_norm, bint saves_derivatives, Py_ssize_t extras,
        int threads,
    ):
        """Allocate a network whose weights are all 0. `sizes` has the number of inputs, and then each layer's width."""
        cdef Mlp* net = &self.mlp
        self.kernels, self.threads = <const NetworkKernels*>kernels, threads
        net.depth, net.activation = len(sizes) - 1, activation
        net.layer_norm, net.saves_derivatives = layer_norm, saves_derivatives or layer_norm
        layers = np.zeros(len(sizes) * sizeof(TrainingLayer), np.uint8)
        transposed = aligned_zeros((self.lay_out(<TrainingLayer*>cnp.PyArray_DATA(layers), sizes, extras),), np.float32)
        buffers = aligned_zeros((threads, net.buffer_size), np.float32)
        self.state, self.arrays = aligned_zeros((3, net.size), np.float32), [layers, transposed, buffers]
        net.weights, net.transposed = <float*>cnp.PyArray_DATA(self.state), <float*>cnp.PyArray_DATA(transposed)
        net.first_moments, net.second_moments = net.weights + net.size, net.weights + 2 * net.size
        net.buffers = <float*>cnp.PyArray_DATA(buffers)
        self.gradients = np.zeros((0, net.size), np.float32)

    cdef Py_ssize_t lay_out(self, TrainingLayer* layers, sizes, Py_ssize_t extras) except -1:
        """Give each layer its places in a parameter vector and in a tape. Return the size of the transposed weights."""
        cdef Mlp* net = &self.mlp
        cdef TrainingLayer* layer
        cdef Py_ssize_t k, rows, lanes = self.kernels.lanes, transposed = 0
        net.layers, self.layout = layers, []
        for k in range(net.depth + 1):
            layer = layers + k
            layer.transposed_at = -1
            if k == net.depth:
                layer.outputs, layer.width, rows = extras, extras, 1
            else:
                layer.inputs, layer.outputs = layers[k - 1].width if k else sizes[0], sizes[k + 1]
                # An odd number of cache lines spreads the rows over the cache's sets.
                layer.inputs_at, layer.input_stride = net.tape_size, LINE * (divide_up(layer.inputs + 1, LINE) | 1)
                net.tape_size += TILE * layer.input_stride
            if k == net.depth - 1:
                layer.width, rows = round_up(layer.inputs + 1, lanes), layer.outputs
            elif k < net.depth:
                layer.width, rows = round_up(layer.outputs, lanes), layer.inputs + 1 + 2 * net.layer_norm
            layer.stride, layer.start = spread(layer.width), net.size
            layer.size = round_up(rows * layer.stride, max(self.kernels.width, <Py_ssize_t>LINE))
            net.size += layer.size
            self.layout.append((layer.start, layer.inputs, layer.stride))
            if k >= net.depth - 1:
                continue
            if k:
                layer.transposed_at, transposed = transposed, transposed + layer.width * layers[k - 1].stride
            layer.derivatives_at = net.tape_size
            layer.normalized_at = layer.derivatives_at + net.saves_derivatives * TILE * layer.stride
            layer.inverse_stds_at = layer.normalized_at + net.layer_norm * TILE * layer.stride
            net.tape_size = layer.inverse_stds_at + net.layer_norm * TILE
            net.deltas_size = max(net.deltas_size, TILE * layer.stride)
        net.outputs_at = net.tape_size
        net.tape_size += TILE * last_layer(net).outputs
        net.buffer_size = net.tape_size + 2 * net.deltas_size
        return transposed

    cdef int reserve_groups(self, Py_ssize_t groups) except -1:
        """Make sure that there are this many vectors for gradients. The first keeps its contents."""
        if groups > len(self.gradients):
            larger = aligned_zeros((groups, self.mlp.size), np.float32)
            larger[:min(len(self.gradients), 1)] = self.gradients[:1]
            self.gradients, self.mlp.gradients = larger, <float*>cnp.PyArray_DATA(larger)
        return 0

    cdef NetworkInputs inputs_from(self, rows, normalization) except *:
        """Return checked pointers to (N, inputs) rows and to their (mean, scale, limit)."""
        cdef Py_ssize_t size = self.mlp.layers.inputs
        mean, scale, limit = normalization
        return NetworkInputs(floats(rows, len(rows) * size), floats(mean, size), floats(scale, size), limit)

    def tape_bytes(self, Py_ssize_t count):
        """Return the size of the buffer in which `forward` can record this many samples."""
        return divide_up(count, TILE) * self.mlp.tape_size * sizeof(float) + ALIGNMENT

    def forward(self, rows, normalization, cnp.ndarray tapes=None):
        """Return the (N, outputs) outputs for (N, inputs) rows, and record in `tapes` what `backward` needs."""
        cdef Watch watch
        cdef CallJob job
        memset(&job, 0, sizeof(job))
        outputs = np.empty((len(rows), last_layer(&self.mlp).outputs), np.float32)
        job.network, job.watch, job.count, job.group_size = &self.mlp, &watch, len(rows), SAMPLES_PER_GROUP // 2
        job.inputs, job.outputs = self.inputs_from(rows, normalization), floats(outputs, outputs.size)
        if tapes is not None:
            pointer(tapes, cnp.NPY_UINT8, self.tape_bytes(job.count), True)
            job.tapes = <float*>aligned(tapes)
        cdef double cost = PASS_COST * self.mlp.size * job.count
        run_job(self.kernels.forward, &job, divide_up(job.count, job.group_size), self.threads, &watch, cost)
        return outputs

    def backward(self, cnp.ndarray tapes not None, output_gradients, *, bint weights, bint inputs):
        """Take the outputs' gradients back through a recorded pass. Return those of the inputs, if `inputs` is set.

        If `weights` is set, add their gradient to the one that the next `step` uses.
        """
        cdef Watch watch
        cdef CallJob job
        cdef Py_ssize_t count = len(output_gradients), size = self.mlp.layers.inputs
        input_gradients = np.empty((count, size), np.float32) if inputs else None
        if not count:
            return input_gradients
        memset(&job, 0, sizeof(job))
        pointer(tapes, cnp.NPY_UINT8, self.tape_bytes(count), True)
        job.network, job.watch, job.count, job.tapes = &self.mlp, &watch, count, <float*>aligned(tapes)
        job.group_size = group_size_for(count, SAMPLES_PER_GROUP // 2)
        job.outputs = floats(output_gradients, count * last_layer(&self.mlp).outputs)
        job.input_gradients = floats(input_gradients, count * size)
        cdef Py_ssize_t groups = divide_up(count, job.group_size)
        if weights:
            self.reserve_groups(self.has_gradient + groups)
            job.gradients = self.mlp.gradients + self.has_gradient * self.mlp.size
        run_job(self.kernels.backward, &job, groups, self.threads, &watch, 2 * PASS_COST * self.mlp.size * count)
        cdef Optimizer sums
        if weights and self.has_gradient + groups > 1:
            sums = Optimizer(self, None, 0)
            sums.job.groups = self.has_gradient + groups
            run_on_pool(self.kernels.sum_gradients, &sums.job, sums.items, 1, &watch)
        self.has_gradient |= weights
        return input_gradients

    def step(self, double learning_rate, double max_norm):
        """Take a step of Adam, with PyTorch's defaults. Return False, with no step, if the gradient is not finite."""
        cdef Watch watch
        cdef Optimizer adam = Optimizer(self, None, 1e-8)
        cdef bint is_finite = True
        if self.has_gradient:
            with nogil:
                is_finite = adam.step(
                    1, learning_rate, max_norm, self.threads if self.mlp.size > WORTH_WAKING else 1, &watch
                )
        self.has_gradient = False
        return is_finite

    def move_toward(self, NativeNetwork other not None, double tau):
        """Move the weights a fraction `tau` of the way to those of a network with the same layout."""
        cdef Watch watch
        if other.layout != self.layout or other.mlp.size != self.mlp.size:
            raise ValueError("the networks have different layouts")
        Optimizer(other, None, 0).blend_into(Optimizer(self, None, 0), tau, 1, &watch)
        self.weights_changed()

    def weights_changed(self):
        """Bring the transposed weights up to date. Call this after writing to `state`."""
        cdef Watch watch
        cdef Optimizer layers = Optimizer(self, None, 0)
        run_on_pool(self.kernels.transpose, &layers.job, layers.items, 1, &watch)


@cython.final
cdef class Optimizer:
    """Adam over one network, or over two of the same depth whose gradients are clipped together."""

    def __init__(self, NativeNetwork first not None, NativeNetwork second, double epsilon):
        if second is not None and (second.mlp.depth != first.mlp.depth or second.kernels != first.kernels):
            raise ValueError("the networks differ in their depth or their backend")
        self.first, self.second, self.job.epsilon = first, second, epsilon
        self.job.networks[0] = &first.mlp
        self.job.networks[1] = &second.mlp if second is not None else NULL
        cdef cnp.npy_intp items = (first.mlp.depth + 1) * (1 + (second is not None))
        self.items, self.squared_norms = items, cnp.PyArray_ZEROS(1, &items, cnp.NPY_FLOAT64, 0)
        self.job.squared_norms = <double*>cnp.PyArray_DATA(self.squared_norms)

    cdef bint step(
        self, Py_ssize_t groups, double learning_rate, double max_norm, int threads, Watch* watch
    ) noexcept nogil:
        """Add up the gradients of some groups, clip their norm, and take a step. If it is not finite, return False."""
        cdef double squares = 0
        cdef Py_ssize_t k
        debug_assert(groups > 0 and self.first.mlp.gradients != NULL, "the gradients have been written")
        self.job.groups = groups
        run_on_pool(self.first.kernels.sum_gradients, &self.job, self.items, threads, watch)
        for k in range(self.items):
            squares += self.job.squared_norms[k]
        if not math.isfinite(squares):
            return False
        self.first.steps += 1
        if self.job.networks[1]:
            self.second.steps = self.first.steps
        self.job.steps, self.job.learning_rate = self.first.steps, learning_rate
        self.job.gradient_scale = min(max_norm / (math.sqrt(squares) + 1e-6), 1.0)
        run_on_pool(self.first.kernels.adam, &self.job, self.items, threads, watch)
        return True

    cdef void blend_into(self, Optimizer targets, double tau, int threads, Watch* watch) noexcept nogil:
        """Move the weights of the other optimiser's networks a fraction `tau` of the way to these."""
        self.job.targets, self.job.tau = targets.job.networks, tau
        run_on_pool(self.first.kernels.blend, &self.job, self.items, threads, watch)
