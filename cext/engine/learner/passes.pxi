# Takes a tile of samples forward through a network, and its gradients back. A sample is a row, and its units lie along
# the lanes. So all three products of a layer are of one kind, and only weights are ever transposed.

cdef enum:
    LOOK_AHEAD = 12  # shuffled rows lie anywhere in memory, and are asked for this many samples early


cdef inline Matrix inputs_of(const Dense* layer, float* room) noexcept nogil:
    return Matrix(room + layer.inputs_at, layer.input_stride)


cdef inline Matrix sums_of(const Dense* layer, float* room) noexcept nogil:
    return Matrix(room + layer.sums_at, layer.width)


cdef inline void take_observation(
    Observations seen, Py_ssize_t row, Py_ssize_t size, Matrix inputs, Py_ssize_t i
) noexcept nogil:
    standardize(seen.rows + row * size, seen.mean, seen.scale, seen.limit, inputs.data + i * inputs.stride, size)


cdef Matrix forward(const Model* model, const Dense* layers, float* room, Py_ssize_t count) noexcept nogil:
    """Return the outputs. Each hidden layer is left with its activations' slopes in place of its sums."""
    cdef const Dense* layer
    cdef Matrix sums, weights
    cdef Py_ssize_t k
    for k in range(model.depth):
        layer = layers + k
        sums, weights = sums_of(layer, room), Matrix(model.weights + layer.start, layer.width)
        multiply(Product(inputs_of(layer, room), weights, sums, count, layer.inputs + 1, layer.width, REPLACE))
        if k + 1 < model.depth:
            activate_rows(model.activation, sums, inputs_of(layer + 1, room), count, layer.width)
    return sums_of(layers + model.depth - 1, room)


cdef void backward(
    const Model* model, const Dense* layers, float* room, Py_ssize_t count, float* gradient, int combine
) noexcept nogil:
    """From the loss's gradient in place of the outputs, to its gradient by every weight."""
    cdef const Dense* layer
    cdef Matrix errors, by_weight, weights
    cdef Py_ssize_t k
    for k in range(model.depth - 1, -1, -1):
        layer = layers + k
        errors, by_weight = sums_of(layer, room), Matrix(gradient + layer.start, layer.width)
        multiply_transposed(
            Product(inputs_of(layer, room), errors, by_weight, layer.inputs + 1, count, layer.width, combine)
        )
        if layer.passes_back:
            weights = Matrix(model.transposed + layer.start, layer.inputs)
            multiply(Product(errors, weights, sums_of(layer - 1, room), count, layer.outputs, layer.inputs, SCALE))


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
