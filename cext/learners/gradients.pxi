# The kernels that take groups of samples through PPO's actor and critic, one tile at a time.
#
# Uses passes.pxi: backward_pass, forward_pass, inputs_of, load_sample
# Uses distributions.pxi: LossRows
# Uses ppo.pxi: policy_loss, value_loss

from learners.jobs cimport ACTOR, CRITIC, METRIC_COUNT, SAMPLES_PER_GROUP, GradientJob, Samples, ValueJob
from libc.string cimport memset
from nn.matrices cimport ADD, REPLACE, Matrix, prefetch
from nn.training cimport SAMPLES_PER_TILE, NetworkSet, TrainingLayer
from runtime.debug cimport debug_assert
from simd.lanes cimport WIDTH, load, sum_of_lanes


cdef enum:
    PREFETCH_DISTANCE = 12  # Shuffled samples lie anywhere in memory, so each is prefetched this many samples early.


cdef void value_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Write the critic's values for one group of observations."""
    cdef const ValueJob* job = <const ValueJob*>argument
    cdef const NetworkSet* networks = &job.model.networks
    cdef const TrainingLayer* layers = networks.layers + networks.depth
    cdef float* buffer = networks.buffers + slot * networks.buffer_size
    cdef Py_ssize_t i, first, count, end = min((item + 1) * SAMPLES_PER_GROUP, job.count)
    cdef Matrix values
    for first from item * SAMPLES_PER_GROUP <= first < end by SAMPLES_PER_TILE:
        if job.watch.should_stop(slot):
            return
        count = min(<Py_ssize_t>SAMPLES_PER_TILE, end - first)
        for i in range(count):
            load_sample(job.observations, first + i, layers.inputs, inputs_of(layers, buffer), i)
        values = forward_pass(networks, layers, buffer, count)
        for i in range(count):
            job.values[first + i] = values.data[i * values.stride]


cdef inline void load_tile(
    const GradientJob* job, int network, Py_ssize_t first, Py_ssize_t count, Matrix inputs
) noexcept nogil:
    """Load the observations of `count` samples of the minibatch, and prefetch what the network's loss will read."""
    cdef Samples samples = job.samples
    cdef Py_ssize_t i, row, size = job.model.networks.layers.inputs, components = job.model.components
    cdef const float* upcoming
    for i in range(count):
        upcoming = samples.observations.rows + job.minibatch[min(first + i + PREFETCH_DISTANCE, job.count - 1)] * size
        prefetch(upcoming)
        prefetch(upcoming + size - 1)
        row = job.minibatch[first + i]
        if network == ACTOR:
            prefetch(samples.actions + row * components)
            prefetch(samples.log_probs + row)
        else:
            prefetch(samples.returns + row)
        load_sample(samples.observations, row, size, inputs, i)


cdef void gradient_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Write one network's gradient for one group of the minibatch, and that group's share of the metrics."""
    cdef const GradientJob* job = <const GradientJob*>argument
    cdef const NetworkSet* networks = &job.model.networks
    cdef int network = item // job.groups
    cdef Py_ssize_t k, first, count, group = item % job.groups
    cdef Py_ssize_t start = group * job.group_size, end = min(start + job.group_size, job.count)
    cdef const TrainingLayer* layers = networks.layers + network * networks.depth
    cdef const TrainingLayer* log_std = networks.layers + 2 * networks.depth
    cdef float* buffer = networks.buffers + slot * networks.buffer_size
    cdef float* gradient = networks.gradients + group * networks.size
    cdef float* scratch = buffer + job.model.loss_rows_at
    cdef Py_ssize_t size = networks.layers[networks.depth - 1].outputs * WIDTH
    cdef LossRows rows = LossRows(scratch, scratch + size, scratch + 2 * size, scratch + 3 * size)
    cdef double[<int>METRIC_COUNT] metrics
    cdef Matrix outputs

    debug_assert(network == ACTOR or network == CRITIC, "a job has two items for each group")
    debug_assert(start < end, "every group has a sample, so its gradient from the last minibatch is replaced")
    debug_assert(job.model.loss_rows_at + 4 * size <= networks.buffer_size, "the loss's rows fit in the buffer")
    memset(metrics, 0, sizeof(metrics))
    memset(rows.totals, 0, size * sizeof(float))
    for first from start <= first < end by SAMPLES_PER_TILE:
        if job.watch.should_stop(slot):
            return
        count = min(<Py_ssize_t>SAMPLES_PER_TILE, end - first)
        load_tile(job, network, first, count, inputs_of(layers, buffer))
        outputs = forward_pass(networks, layers, buffer, count)
        if network == ACTOR:
            policy_loss(job, job.minibatch + first, count, outputs, rows, metrics)
        else:
            value_loss(job, job.minibatch + first, count, outputs, metrics)
        backward_pass(networks, layers, buffer, count, gradient, REPLACE if first == start else ADD)

    if network == ACTOR:
        for k in range(log_std.outputs):
            gradient[log_std.start + k] = sum_of_lanes(load(rows.totals + k * WIDTH))
    for k in range(METRIC_COUNT):
        job.metrics[item * METRIC_COUNT + k] = metrics[k]
