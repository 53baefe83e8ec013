"""Holds an actor, a critic and their optimiser's state, and runs the loop over minibatches."""

cimport cython
cimport numpy as cnp
from learners.jobs cimport (
    BERNOULLI, CATEGORICAL, GAUSSIAN, MAX_GRADIENT_GROUPS, METRIC_COUNT, SAMPLES_PER_GROUP, ActorCritic, GradientJob,
    LearnerKernels, LossSettings, Samples, ValueJob,
)
from libc cimport math
from libc.stdint cimport int32_t, int64_t, uint8_t
from nn.training cimport SAMPLES_PER_TILE, AdamJob, NetworkInputs, NetworkSet, TrainingLayer
from runtime.debug cimport ASSERTIONS_ARE_ON, debug_assert
from runtime.threads cimport Watch
from widestep._native.arrays cimport ALIGNMENT, aligned_zeros, divide_up, pointer, round_up
from widestep._native.pool cimport Pacer, begin_watch, raise_if_interrupted, run_job, run_on_pool

import numpy as np

cnp.import_array()

DISTRIBUTIONS = {"categorical": CATEGORICAL, "gaussian": GAUSSIAN, "bernoulli": BERNOULLI}


cpdef inline Py_ssize_t max_gradient_groups(Py_ssize_t samples) noexcept nogil:
    """Return an upper bound on the number of groups that a minibatch of this many samples is cut into."""
    return min(divide_up(samples, SAMPLES_PER_GROUP), <Py_ssize_t>MAX_GRADIENT_GROUPS)


cdef inline float* floats(cnp.ndarray array, Py_ssize_t size) except? NULL:
    """Return the data of a contiguous array of `size` float32 values."""
    return <float*>pointer(array, cnp.NPY_FLOAT32, size, False)


cdef void measure_advantages(GradientJob* job) noexcept nogil:
    """Set the mean and scale that normalise the minibatch's advantages. A single sample is left as it is."""
    # The sums are taken relative to the first advantage, so that a large mean costs no precision.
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
    """PPO's actor and critic, with the state of Adam.

    It has no lock. Its arrays are allocated only once, so calls from two threads at the same time would give wrong
    numbers, but would not touch any other memory.
    """

    cdef const LearnerKernels* kernels
    cdef ActorCritic model
    cdef Pacer pacer  # This times the minibatches, and shares them between threads only while that is faster.
    cdef object arrays  # The arrays that `model` points to, apart from `state`.
    cdef int threads
    cdef Py_ssize_t batch_size
    cdef readonly cnp.ndarray state  # Its three rows are the weights, and Adam's first and second moments.
    cdef readonly list layout  # This has the (start, inputs, width) of each layer, which locate it in a row of `state`.
    cdef public int64_t steps  # The number of steps that Adam has taken.

    def __init__(
        self, size_t kernels, sizes, int activation, int distribution, choices, Py_ssize_t batch_size, int threads
    ):
        """Allocate the networks, with all weights 0.

        `sizes` has the number of inputs and then the width of each hidden layer. `choices` has the number of actor
        outputs for each component of an action.
        """
        self.kernels, self.batch_size, self.threads = <const LearnerKernels*>kernels, batch_size, threads
        cdef ActorCritic* model = &self.model
        cdef NetworkSet* nets = &model.networks
        choices = np.array(choices, np.intp)
        nets.depth, nets.activation, model.distribution = len(sizes), activation, distribution
        model.components, model.choices = len(choices), <Py_ssize_t*>cnp.PyArray_DATA(choices)
        layers = np.zeros((2 * nets.depth + 1) * sizeof(TrainingLayer), np.uint8)
        self.lay_out(<TrainingLayer*>cnp.PyArray_DATA(layers), sizes, choices.sum())

        self.state = aligned_zeros((3, nets.size), np.float32)
        # The first row is for the transposed weights, and each of the others is for one group's gradient.
        working = aligned_zeros((1 + max_gradient_groups(batch_size), nets.size), np.float32)
        buffers = aligned_zeros((threads, nets.buffer_size), np.float32)
        self.arrays = choices, layers, working, buffers
        nets.weights, nets.transposed = <float*>cnp.PyArray_DATA(self.state), <float*>cnp.PyArray_DATA(working)
        nets.first_moments, nets.second_moments = nets.weights + nets.size, nets.weights + 2 * nets.size
        nets.gradients, nets.buffers = nets.transposed + nets.size, <float*>cnp.PyArray_DATA(buffers)
        cdef TrainingLayer layer
        for layer in nets.layers[:2 * nets.depth]:  # Each row of inputs ends in a 1, which multiplies the biases.
            buffers[:, layer.inputs_at + layer.inputs:layer.sums_at:layer.input_stride] = 1

    cdef lay_out(self, TrainingLayer* layer, sizes, Py_ssize_t actor_outputs):
        """Fill the array that begins at `layer`, giving each layer its place in the parameters and in a buffer."""
        cdef ActorCritic* model = &self.model
        cdef NetworkSet* nets = &model.networks
        cdef Py_ssize_t lanes = self.kernels.lanes, cache_line = ALIGNMENT // sizeof(float)
        nets.layers, nets.size, nets.buffer_size, self.layout = layer, 0, 0, []
        log_stds = model.components if model.distribution == GAUSSIAN else 0
        for widths in ([*sizes, actor_outputs], [*sizes, 1], [0, log_stds]):
            for k in range(len(widths) - 1):
                layer.propagates = k > 0
                layer.inputs = round_up(widths[k], lanes) if layer.propagates else widths[k]
                layer.outputs, layer.width = widths[k + 1], round_up(widths[k + 1], lanes)
                layer.start = nets.size
                layer.size = round_up((layer.inputs + 1) * layer.width, max(self.kernels.width, cache_line))
                # An odd number of cache lines spreads the rows over the cache's sets.
                layer.input_stride = cache_line * (divide_up(layer.inputs + 1, cache_line) | 1)
                layer.inputs_at = nets.buffer_size
                layer.sums_at = layer.inputs_at + SAMPLES_PER_TILE * layer.input_stride
                nets.size, nets.buffer_size = layer.start + layer.size, layer.sums_at + SAMPLES_PER_TILE * layer.width
                self.layout.append((layer.start, layer.inputs, layer.width))
                layer += 1
        model.loss_rows_at = nets.buffer_size
        nets.buffer_size += 4 * actor_outputs * self.kernels.width

    cdef NetworkInputs inputs_from(self, rows, normalization) except *:
        """Return checked pointers to (N, inputs) observations and to their (mean, scale, limit)."""
        cdef Py_ssize_t size = self.model.networks.layers.inputs
        mean, scale, limit = normalization
        return NetworkInputs(floats(rows, len(rows) * size), floats(mean, size), floats(scale, size), limit)

    def values(self, rows, tuple normalization):
        """Return the critic's (N,) values for (N, inputs) observations. `normalization` is (mean, scale, limit)."""
        cdef Watch watch
        values = np.empty(len(rows), np.float32)
        cdef ValueJob job = ValueJob(
            &self.model, &watch, self.inputs_from(rows, normalization), len(rows), floats(values, len(rows))
        )
        cdef double cost = 0.01 * self.model.networks.size * job.count
        run_job(self.kernels.values, &job, divide_up(job.count, SAMPLES_PER_GROUP), self.threads, &watch, cost)
        return values

    def train(
        self, rows, tuple normalization, actions, masks, log_probs, advantages, returns, orders, *,
        double learning_rate, double clip_range, double ent_coef, double vf_coef, double max_grad_norm,
    ):
        """Run one epoch for each row of `orders`, and take one step of Adam for each minibatch.

        A row of `orders` lists indices of samples, which are trusted to be in range. Return the means of the metrics
        over all minibatches, or None as soon as a gradient is not finite.
        """
        cdef ActorCritic* model = &self.model
        cdef NetworkSet* nets = &model.networks
        cdef Py_ssize_t count = len(rows), layers = 2 * nets.depth + 1, outputs = nets.layers[nets.depth - 1].outputs
        cdef Py_ssize_t k, epoch, first, epochs = orders.shape[0], used = orders.shape[1]
        cdef const int32_t* order = <int32_t*>pointer(orders, cnp.NPY_INT32, epochs * used, False)
        cdef Watch watch
        inverse_std, squared_norms = np.zeros(outputs, np.float32), np.zeros(layers)
        shares, totals = np.zeros((2 * MAX_GRADIENT_GROUPS, METRIC_COUNT)), np.zeros(METRIC_COUNT)
        cdef double* sums = <double*>cnp.PyArray_DATA(totals)

        if ASSERTIONS_ARE_ON:
            for k in range(epochs * used):
                debug_assert(0 <= order[k] < count, "a minibatch lists only rows of the samples")

        cdef GradientJob job
        job.model, job.watch, job.settings = model, &watch, LossSettings(clip_range, ent_coef, vf_coef)
        job.samples = Samples(
            observations=self.inputs_from(rows, normalization),
            actions=floats(actions, count * model.components),
            masks=<uint8_t*>pointer(masks, cnp.NPY_BOOL, count * outputs, False),
            log_probs=floats(log_probs, count),
            advantages=floats(advantages, count),
            returns=floats(returns, count),
        )
        job.inverse_std, job.metrics = floats(inverse_std, outputs), <double*>cnp.PyArray_DATA(shares)
        cdef AdamJob adam = AdamJob(nets, 0, <double*>cnp.PyArray_DATA(squared_norms), 1, learning_rate, 0)

        cdef bint succeeded = True
        begin_watch(&watch)
        with nogil:
            run_on_pool(self.kernels.transpose, &adam, layers, 1, &watch)  # Python may have set the weights.
            for epoch in range(epochs):
                first = 0
                while succeeded and first < used:
                    job.minibatch, job.count = order + epoch * used + first, min(self.batch_size, used - first)
                    succeeded = self.step(&job, &adam, max_grad_norm, sums)
                    first += job.count
        raise_if_interrupted(&watch)
        return totals / (epochs * divide_up(used, self.batch_size)) if succeeded else None

    cdef bint step(self, GradientJob* job, AdamJob* adam, double max_grad_norm, double* totals) noexcept nogil:
        """Train on one minibatch, and add its metrics to `totals`.

        Return False if it is interrupted or its gradient is not finite. Either all weights are updated or none are.
        """
        cdef const NetworkSet* nets = &self.model.networks
        cdef Py_ssize_t k, layers = 2 * nets.depth + 1
        cdef const TrainingLayer* log_std = nets.layers + layers - 1
        cdef double squares = 0
        for k in range(log_std.outputs):
            job.inverse_std[k] = math.exp(-nets.weights[log_std.start + k])
        measure_advantages(job)
        job.group_size = round_up(divide_up(job.count, max_gradient_groups(job.count)), SAMPLES_PER_TILE)
        job.groups = adam.groups = divide_up(job.count, job.group_size)
        debug_assert(0 < job.groups <= max_gradient_groups(self.batch_size), "each group has a vector of gradients")

        cdef int threads = self.pacer.begin(self.threads)
        run_on_pool(self.kernels.gradients, job, 2 * job.groups, threads, job.watch)
        if job.watch.was_stopped():
            return False
        run_on_pool(self.kernels.sum_gradients, adam, layers, threads, job.watch)
        for k in range(layers):
            squares += adam.squared_norms[k]
        if not math.isfinite(squares):
            return False
        self.steps += 1
        adam.steps, adam.gradient_scale = self.steps, min(max_grad_norm / (math.sqrt(squares) + 1e-6), 1.0)
        run_on_pool(self.kernels.adam, adam, layers, threads, job.watch)
        self.pacer.end()

        for k in range(2 * job.groups * METRIC_COUNT):
            totals[k % METRIC_COUNT] += job.metrics[k]
        return not job.watch.was_stopped()
