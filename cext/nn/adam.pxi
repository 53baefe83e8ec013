# From the groups' gradients to new weights, by Adam (Kingma and Ba, 2015) as PyTorch arranges it.

from learners.jobs cimport AdamJob, Dense, Model
from libc.math cimport pow
from nn.matrices cimport Matrix, transpose
from simd.lanes cimport WIDTH, absolute, load, real, sqrt, square, store, sum_of_lanes, where


cdef void sum_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Add the groups' gradients, in order, into the first's."""
    cdef const AdamJob* job = <const AdamJob*>argument
    cdef const Dense* layer = job.model.layers + item
    cdef float* gradients = job.model.gradients + layer.start
    cdef Py_ssize_t i, group, groups = job.groups, size = job.model.size
    cdef real total, squares = real(0.0)
    for i from 0 <= i < layer.size by WIDTH:
        total = load(gradients + i)
        for group in range(1, groups):
            total = total + load(gradients + group * size + i)
        store(gradients + i, total)
        squares = squares + square(total)
    job.squared_norms[item] = sum_of_lanes(squares)


cdef void transpose_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    cdef const Model* model = (<const AdamJob*>argument).model
    cdef const Dense* layer = model.layers + item
    cdef Matrix weights = Matrix(model.weights + layer.start, layer.width)
    if layer.passes_back:
        transpose(weights, Matrix(model.transposed + layer.start, layer.inputs), layer.inputs, layer.width)


cdef void adam_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    cdef const AdamJob* job = <const AdamJob*>argument
    cdef Model model = job.model[0]
    cdef Py_ssize_t i, start = model.layers[item].start, end = start + model.layers[item].size
    cdef double beta_1 = 0.9, beta_2 = 0.999, epsilon = 1e-5  # as Stable-Baselines3's PPO sets them
    cdef double tiny = 1e-30  # the moments of a dead unit would decay to subnormal numbers, which are slow
    cdef double step_size = job.learning_rate / (1 - pow(beta_1, job.steps))
    cdef double correction = pow(1 - pow(beta_2, job.steps), -0.5), scale = job.gradient_scale
    cdef real gradient, first, second
    for i from start <= i < end by WIDTH:
        gradient = load(model.gradients + i) * scale
        first = beta_1 * load(model.first_moments + i) + (1 - beta_1) * gradient
        second = beta_2 * load(model.second_moments + i) + (1 - beta_2) * square(gradient)
        first, second = where(absolute(first) < tiny, 0.0, first), where(second < tiny, 0.0, second)
        store(model.first_moments + i, first)
        store(model.second_moments + i, second)
        store(model.weights + i, load(model.weights + i) - step_size * first / (sqrt(second) * correction + epsilon))
    transpose_kernel(argument, item, slot)
