# Turns gradients into new weights by Adam (Kingma and Ba, 2015), with the terms arranged as in PyTorch.

from libc.math cimport pow
from nn.matrices cimport Matrix, transpose
from nn.training cimport AdamJob, Mlp, TrainingLayer
from runtime.debug cimport debug_assert
from simd.lanes cimport WIDTH, absolute, load, real, sqrt, square, store, sum_of_lanes, where


cdef inline Py_ssize_t network_of(const AdamJob* job, Py_ssize_t item) noexcept nogil:
    return item // (job.networks[0].depth + 1)


cdef inline const TrainingLayer* layer_of(const AdamJob* job, Py_ssize_t item) noexcept nogil:
    return job.networks[network_of(job, item)].layers + item % (job.networks[0].depth + 1)


cdef void sum_gradients_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Add up the groups' gradients of one layer, leave the sum in the first group's, and write its squared norm.

    The groups are added in a fixed order, so the result does not depend on the number of threads.
    """
    cdef const AdamJob* job = <const AdamJob*>argument
    cdef const Mlp* net = job.networks[network_of(job, item)]
    cdef TrainingLayer layer = layer_of(job, item)[0]
    cdef float* gradients = net.gradients + layer.start
    cdef Py_ssize_t i, group, groups = job.groups, size = net.size
    cdef real total, squares = real(0.0)
    debug_assert(layer.size % WIDTH == 0 and layer.start + layer.size <= size, "a layer is padded to whole `real`s")
    for i from 0 <= i < layer.size by WIDTH:
        total = load(gradients + i)
        if groups > 1:
            for group in range(1, groups):
                total = total + load(gradients + group * size + i)
            store(gradients + i, total)
        squares = squares + square(total)
    job.squared_norms[item] = sum_of_lanes(squares)


cdef void transpose_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Update the transposed copy of one layer's weights, if the backward pass needs it."""
    cdef const AdamJob* job = <const AdamJob*>argument
    cdef const Mlp* net = job.networks[network_of(job, item)]
    cdef const TrainingLayer* layer = layer_of(job, item)
    cdef Matrix weights = Matrix(net.weights + layer.start, layer.stride)
    if layer.transposed_at >= 0:
        transpose(weights, Matrix(net.transposed + layer.transposed_at, (layer - 1).stride), layer.inputs, layer.width)


cdef void adam_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Take one step of Adam for one layer, with the gradient that `sum_gradients_kernel` left."""
    cdef const AdamJob* job = <const AdamJob*>argument
    cdef Mlp net = job.networks[network_of(job, item)][0]
    cdef Py_ssize_t i, start = layer_of(job, item).start, end = start + layer_of(job, item).size
    cdef double beta_1 = 0.9, beta_2 = 0.999, epsilon = job.epsilon
    # Moments below this become 0. Otherwise those of a dead unit would decay to subnormal numbers, which are slow.
    cdef double tiny = 1e-30
    cdef double step_size = job.learning_rate / (1 - pow(beta_1, job.steps))
    cdef double correction = pow(1 - pow(beta_2, job.steps), -0.5), scale = job.gradient_scale
    cdef real gradient, first, second
    for i from start <= i < end by WIDTH:
        gradient = load(net.gradients + i) * scale
        first = beta_1 * load(net.first_moments + i) + (1 - beta_1) * gradient
        second = beta_2 * load(net.second_moments + i) + (1 - beta_2) * square(gradient)
        first, second = where(absolute(first) < tiny, 0.0, first), where(second < tiny, 0.0, second)
        store(net.first_moments + i, first)
        store(net.second_moments + i, second)
        store(net.weights + i, load(net.weights + i) - step_size * first / (sqrt(second) * correction + epsilon))
    transpose_kernel(argument, item, slot)


cdef void blend_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Move one layer of a target network towards its own network (Polyak averaging)."""
    cdef const AdamJob* job = <const AdamJob*>argument
    cdef const float* weights = job.networks[network_of(job, item)].weights
    cdef float* target = job.targets[network_of(job, item)].weights
    cdef Py_ssize_t i, start = layer_of(job, item).start, end = start + layer_of(job, item).size
    cdef double tau = job.tau
    for i from start <= i < end by WIDTH:
        store(target + i, (1 - tau) * load(target + i) + tau * load(weights + i))
