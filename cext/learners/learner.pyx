"""Holds an actor, a critic and their optimiser's state, and runs the loop over minibatches."""

cimport cython
cimport numpy as cnp
from learners.jobs cimport (
    BERNOULLI, CATEGORICAL, FIGURES, GAUSSIAN, MAX_GROUPS, SAMPLES_A_GROUP, TILE, AdamJob, Dense, GradientJob,
    LearnerKernels, Model, Objective, Observations, Samples, ValueJob,
)
from libc cimport math
from libc.stdint cimport int32_t, int64_t, uint8_t
from runtime.threads cimport Watch
from widestep._native.arrays cimport ALIGNMENT, aligned_zeros, divide_up, pointer, round_up
from widestep._native.pool cimport Pacer, begin_watch, raise_if_interrupted, run_job, run_on_pool

import numpy as np

cnp.import_array()

DISTRIBUTIONS = {"categorical": CATEGORICAL, "gaussian": GAUSSIAN, "bernoulli": BERNOULLI}


cpdef inline Py_ssize_t most_gradient_groups(Py_ssize_t samples) noexcept nogil:
    return min(divide_up(samples, SAMPLES_A_GROUP), <Py_ssize_t>MAX_GROUPS)


cdef inline float* floats(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return <float*>pointer(array, cnp.NPY_FLOAT32, size, False)


cdef void measure_advantages(GradientJob* job) noexcept nogil:
    """Advantages are normalised in each minibatch, unless it is a single sample."""
    cdef double origin = job.samples.advantages[job.minibatch[0]], offset, total = 0, squares = 0
    cdef Py_ssize_t i
    job.advantage_mean, job.advantage_scale = 0, 1
    if job.count > 1:
        for i in range(job.count):
            offset = job.samples.advantages[job.minibatch[i]] - origin
            total += offset
            squares += offset * offset
        job.advantage_mean = origin + total / job.count
        job.advantage_scale = 1 / (math.sqrt(max(squares - total * total / job.count, 0) / (job.count - 1)) + 1e-8)


@cython.final
cdef class Learner:
    """Its arrays are made once, so calls from two threads at once would garble numbers but stay within them."""

    cdef const LearnerKernels* kernels
    cdef Model model
    cdef Pacer pacer
    cdef object arrays
    cdef int threads
    cdef Py_ssize_t batch_size
    cdef readonly cnp.ndarray state  # (3, size): the weights, and Adam's first and second moments
    cdef readonly list layout  # (start, inputs, width) of each of the model's layers
    cdef public int64_t steps  # that Adam has taken

    def __init__(
        self, size_t kernels, sizes, int activation, int distribution, choices, Py_ssize_t batch_size, int threads
    ):
        """`sizes` runs from the inputs to the last hidden layer. `choices` has each action component's outputs."""
        self.kernels, self.batch_size, self.threads = <const LearnerKernels*>kernels, batch_size, threads
        cdef Model* model = &self.model
        choices = np.array(choices, np.intp)
        model.depth, model.activation, model.distribution = len(sizes), activation, distribution
        model.components, model.choices = len(choices), <Py_ssize_t*>cnp.PyArray_DATA(choices)
        layers = np.zeros((2 * model.depth + 1) * sizeof(Dense), np.uint8)
        self.lay_out(<Dense*>cnp.PyArray_DATA(layers), sizes, choices.sum())

        self.state = aligned_zeros((3, model.size), np.float32)
        working = aligned_zeros((1 + most_gradient_groups(batch_size), model.size), np.float32)
        rooms = aligned_zeros((threads, model.room_size), np.float32)
        self.arrays = choices, layers, working, rooms
        model.weights, model.transposed = <float*>cnp.PyArray_DATA(self.state), <float*>cnp.PyArray_DATA(working)
        model.first_moments, model.second_moments = model.weights + model.size, model.weights + 2 * model.size
        model.gradients, model.rooms = model.transposed + model.size, <float*>cnp.PyArray_DATA(rooms)
        cdef Dense layer
        for layer in model.layers[:2 * model.depth]:  # the input that multiplies the biases
            rooms[:, layer.inputs_at + layer.inputs:layer.sums_at:layer.input_stride] = 1

    cdef lay_out(self, Dense* layer, sizes, Py_ssize_t actor_outputs):
        cdef Model* model = &self.model
        cdef Py_ssize_t lanes = self.kernels.lanes, line = ALIGNMENT // sizeof(float)
        model.layers, model.size, model.room_size, self.layout = layer, 0, 0, []
        log_stds = model.components if model.distribution == GAUSSIAN else 0
        for widths in ([*sizes, actor_outputs], [*sizes, 1], [0, log_stds]):
            for k in range(len(widths) - 1):
                layer.passes_back = k > 0
                layer.inputs = round_up(widths[k], lanes) if layer.passes_back else widths[k]
                layer.outputs, layer.width = widths[k + 1], round_up(widths[k + 1], lanes)
                layer.start = model.size
                layer.size = round_up((layer.inputs + 1) * layer.width, max(self.kernels.width, line))
                # An odd number of cache lines spreads the rows over the cache's sets.
                layer.inputs_at, layer.input_stride = model.room_size, line * (divide_up(layer.inputs + 1, line) | 1)
                layer.sums_at = layer.inputs_at + TILE * layer.input_stride
                model.size, model.room_size = layer.start + layer.size, layer.sums_at + TILE * layer.width
                self.layout.append((layer.start, layer.inputs, layer.width))
                layer += 1
        model.columns_at = model.room_size
        model.room_size += 4 * actor_outputs * self.kernels.width

    cdef Observations observations(self, rows, normalization) except *:
        cdef Py_ssize_t size = self.model.layers.inputs
        mean, scale, limit = normalization
        return Observations(floats(rows, len(rows) * size), floats(mean, size), floats(scale, size), limit)

    def values(self, rows, tuple normalization):
        """The critic's values of (N, inputs) rows. `normalization` is (mean, scale, limit)."""
        cdef Watch watch
        values = np.empty(len(rows), np.float32)
        cdef ValueJob job = ValueJob(
            &self.model, &watch, self.observations(rows, normalization), len(rows), floats(values, len(rows))
        )
        cdef double cost = 0.01 * self.model.size * job.count
        run_job(self.kernels.values, &job, divide_up(job.count, SAMPLES_A_GROUP), self.threads, &watch, cost)
        return values

    def train(
        self, rows, tuple normalization, actions, masks, log_probs, advantages, returns, orders, *,
        double learning_rate, double clip_range, double ent_coef, double vf_coef, double max_grad_norm,
    ):
        """Take a step for each minibatch of each row of `orders`, whose entries must all be rows of the samples.

        Return the figures' means over the minibatches, or None as soon as a gradient is not finite.
        """
        cdef Model* model = &self.model
        cdef Py_ssize_t count = len(rows), layers = 2 * model.depth + 1, outputs = model.layers[model.depth - 1].outputs
        cdef Py_ssize_t epoch, first, epochs = orders.shape[0], used = orders.shape[1]
        cdef const int32_t* order = <int32_t*>pointer(orders, cnp.NPY_INT32, epochs * used, False)
        cdef Watch watch
        inverse_std, squared_norms = np.zeros(outputs, np.float32), np.zeros(layers)
        shares, totals = np.zeros((2 * MAX_GROUPS, FIGURES)), np.zeros(FIGURES)
        cdef double* sums = <double*>cnp.PyArray_DATA(totals)

        cdef GradientJob job
        job.model, job.watch, job.objective = model, &watch, Objective(clip_range, ent_coef, vf_coef)
        job.samples = Samples(
            observations=self.observations(rows, normalization),
            actions=floats(actions, count * model.components),
            masks=<uint8_t*>pointer(masks, cnp.NPY_BOOL, count * outputs, False),
            log_probs=floats(log_probs, count),
            advantages=floats(advantages, count),
            returns=floats(returns, count),
        )
        job.inverse_std, job.figures = floats(inverse_std, outputs), <double*>cnp.PyArray_DATA(shares)
        cdef AdamJob adam = AdamJob(model, 0, <double*>cnp.PyArray_DATA(squared_norms), 1, learning_rate, 0)

        cdef bint going = True
        begin_watch(&watch)
        with nogil:
            run_on_pool(self.kernels.transpose, &adam, layers, 1, &watch)  # Python may have set the weights
            for epoch in range(epochs):
                first = 0
                while going and first < used:
                    job.minibatch, job.count = order + epoch * used + first, min(self.batch_size, used - first)
                    going = self.step(&job, &adam, max_grad_norm, sums)
                    first += job.count
        raise_if_interrupted(&watch)
        return totals / (epochs * divide_up(used, self.batch_size)) if going else None

    cdef bint step(self, GradientJob* job, AdamJob* adam, double max_grad_norm, double* totals) noexcept nogil:
        """One minibatch. False if it is interrupted or its gradient is not finite. No step is ever half taken."""
        cdef Py_ssize_t k, layers = 2 * self.model.depth + 1
        cdef const Dense* log_std = self.model.layers + layers - 1
        cdef double squares = 0
        for k in range(log_std.outputs):
            job.inverse_std[k] = math.exp(-self.model.weights[log_std.start + k])
        measure_advantages(job)
        job.group_size = round_up(divide_up(job.count, most_gradient_groups(job.count)), TILE)
        job.groups = adam.groups = divide_up(job.count, job.group_size)

        cdef int threads = self.pacer.begin(self.threads)
        run_on_pool(self.kernels.gradients, job, 2 * job.groups, threads, job.watch)
        if job.watch.was_stopped():
            return False
        run_on_pool(self.kernels.sum_groups, adam, layers, threads, job.watch)
        for k in range(layers):
            squares += adam.squared_norms[k]
        if not math.isfinite(squares):
            return False
        self.steps += 1
        adam.steps, adam.gradient_scale = self.steps, min(max_grad_norm / (math.sqrt(squares) + 1e-6), 1.0)
        run_on_pool(self.kernels.adam, adam, layers, threads, job.watch)
        self.pacer.end()

        for k in range(2 * job.groups * FIGURES):
            totals[k % FIGURES] += job.figures[k]
        return not job.watch.was_stopped()
