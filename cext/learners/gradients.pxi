# The kernels that take groups of samples through PPO's actor and critic.
#
# Uses passes.pxi: backward, forward, inputs_of, take_observation
# Uses distributions.pxi: Columns
# Uses ppo.pxi: policy_loss, value_loss

from learners.jobs cimport ACTOR, FIGURES, SAMPLES_A_GROUP, TILE, Dense, GradientJob, Model, Samples, ValueJob
from libc.string cimport memset
from nn.matrices cimport ADD, REPLACE, Matrix, prefetch
from simd.lanes cimport WIDTH, load, sum_of_lanes


cdef enum:
    LOOK_AHEAD = 12  # shuffled rows lie anywhere in memory, and are asked for this many samples early


cdef void value_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    cdef const ValueJob* job = <const ValueJob*>argument
    cdef const Model* model = job.model
    cdef const Dense* layers = model.layers + model.depth
    cdef float* room = model.rooms + slot * model.room_size
    cdef Py_ssize_t i, first, count, end = min((item + 1) * SAMPLES_A_GROUP, job.count)
    cdef Matrix values
    for first from item * SAMPLES_A_GROUP <= first < end by TILE:
        if job.watch.should_stop(slot):
            return
        count = min(<Py_ssize_t>TILE, end - first)
        for i in range(count):
            take_observation(job.observations, first + i, layers.inputs, inputs_of(layers, room), i)
        values = forward(model, layers, room, count)
        for i in range(count):
            job.values[first + i] = values.data[i * values.stride]


cdef inline void gather(
    const GradientJob* job, int network, Py_ssize_t first, Py_ssize_t count, Matrix inputs
) noexcept nogil:
    """Fetch the tile's observations, and ask early for what its loss will read."""
    cdef Samples samples = job.samples
    cdef Py_ssize_t i, row, size = job.model.layers.inputs, components = job.model.components
    cdef const float* coming
    for i in range(count):
        coming = samples.observations.rows + job.minibatch[min(first + i + LOOK_AHEAD, job.count - 1)] * size
        prefetch(coming)
        prefetch(coming + size - 1)
        row = job.minibatch[first + i]
        if network == ACTOR:
            prefetch(samples.actions + row * components)
            prefetch(samples.log_probs + row)
        else:
            prefetch(samples.returns + row)
        take_observation(samples.observations, row, size, inputs, i)


cdef void gradient_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    cdef const GradientJob* job = <const GradientJob*>argument
    cdef const Model* model = job.model
    cdef int network = item // job.groups
    cdef Py_ssize_t k, first, count, group = item % job.groups
    cdef Py_ssize_t start = group * job.group_size, end = min(start + job.group_size, job.count)
    cdef const Dense* layers = model.layers + network * model.depth
    cdef const Dense* log_std = model.layers + 2 * model.depth
    cdef float* room = model.rooms + slot * model.room_size
    cdef float* gradient = model.gradients + group * model.size
    cdef float* columns = room + model.columns_at
    cdef Py_ssize_t size = model.layers[model.depth - 1].outputs * WIDTH
    cdef Columns c = Columns(columns, columns + size, columns + 2 * size, columns + 3 * size)
    cdef double[<int>FIGURES] figures
    cdef Matrix outputs

    memset(figures, 0, sizeof(figures))
    memset(c.totals, 0, size * sizeof(float))
    for first from start <= first < end by TILE:
        if job.watch.should_stop(slot):
            return
        count = min(<Py_ssize_t>TILE, end - first)
        gather(job, network, first, count, inputs_of(layers, room))
        outputs = forward(model, layers, room, count)
        if network == ACTOR:
            policy_loss(job, job.minibatch + first, count, outputs, c, figures)
        else:
            value_loss(job, job.minibatch + first, count, outputs, figures)
        backward(model, layers, room, count, gradient, REPLACE if first == start else ADD)

    if network == ACTOR:
        for k in range(log_std.outputs):
            gradient[log_std.start + k] = sum_of_lanes(load(c.totals + k * WIDTH))
    for k in range(FIGURES):
        job.figures[item * FIGURES + k] = figures[k]
