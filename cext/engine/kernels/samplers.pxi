# Redraws the sampled parameters of envs that start an episode. Parameter k always has draw number k.

cdef inline double between(double value, double low, double high) noexcept nogil:
    return min(max(value, low), high)


cdef void draw_params(const Batch* batch, Block* b, const int32_t* envs, Py_ssize_t count) noexcept nogil:
    cdef RandomStorage storage
    cdef Random random
    cdef real unit
    cdef float[WIDTH] drawn
    cdef double[WIDTH] results
    cdef const Sampler* sampler
    cdef const double* row
    cdef void* values
    cdef Py_ssize_t first, k, lane, lanes, piece, size = batch.task.rewards.item_size
    cdef double origin, stretch, low, high

    for first from 0 <= first < count by WIDTH:
        lanes = min(<Py_ssize_t>WIDTH, count - first)
        random = Random.gathered(storage, b.streams, NULL, envs + first, <int>lanes, FOR_PARAMETERS)
        for k in range(batch.sampler_count):
            sampler = batch.samplers + k
            row = sampler.table
            values = offset(b.param_rows, b.param_offsets[sampler.param], size)
            random.skip_to(<uint32_t>sampler.param)
            unit = random.unit()
            if sampler.normal:  # by inverting the distribution function, which truncates it with no retries
                unit = erfinv(clip(row[4] + (row[5] - row[4]) * (unit + 2.0 ** -25), -0.99999994, 0.99999994))
            store(drawn, unit)

            # The last step is in float64, so that an interval of no width gives exact mode its very value.
            if sampler.rows == 1:
                origin, stretch, low, high = row[0], row[1], row[2], row[3]
                for lane in range(WIDTH):
                    results[lane] = between(origin + stretch * drawn[lane], low, high)
            else:
                for lane in range(lanes):
                    row = sampler.table
                    for piece in range(1, sampler.rows):
                        row += SAMPLER_ROW * (drawn[lane] >= sampler.table[SAMPLER_ROW * piece + 4])
                    results[lane] = between(row[0] + row[1] * drawn[lane], row[2], row[3])
            for lane in range(lanes):
                set_real(values, envs[first + lane], results[lane], size)
