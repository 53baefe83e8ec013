# Redraws the sampled parameters of the envs that start an episode. jobs.pxd explains a sampler's table.
#
# Uses blocks.pxi: offset, set_real

from driver.jobs cimport SAMPLER_ROW, Batch, Sampler
from driver.table cimport Block
from libc.stdint cimport int32_t, uint32_t
from runtime.debug cimport debug_assert
from simd.lanes cimport WIDTH, Random, RandomStorage, clip, erfinv, real, store
from simd.streams cimport FOR_PARAMETERS


cdef inline double clamp(double value, double low, double high) noexcept nogil:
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
            debug_assert(b.param_offsets[sampler.param] >= 0, "a sampled parameter has a row")
            debug_assert(k == 0 or sampler.draw > (sampler - 1).draw, "samplers come in the order of their draws")
            row = sampler.table
            values = offset(b.param_rows, b.param_offsets[sampler.param], size)
            random.skip_to(<uint32_t>sampler.draw)
            unit = random.uniform01()
            if sampler.normal:  # Inverting the distribution function truncates a normal without any retries.
                unit = erfinv(clip(row[4] + (row[5] - row[4]) * (unit + 2.0 ** -25), -0.99999994, 0.99999994))
            store(drawn, unit)

            # The last step is in float64, so that in exact mode an interval of no width gives exactly its value.
            if sampler.rows == 1:
                origin, stretch, low, high = row[0], row[1], row[2], row[3]
                for lane in range(WIDTH):
                    results[lane] = clamp(origin + stretch * drawn[lane], low, high)
            else:
                for lane in range(lanes):
                    row = sampler.table
                    for piece in range(1, sampler.rows):
                        row += SAMPLER_ROW * (drawn[lane] >= sampler.table[SAMPLER_ROW * piece + 4])
                    results[lane] = clamp(row[0] + row[1] * drawn[lane], row[2], row[3])
            for lane in range(lanes):
                set_real(values, envs[first + lane], results[lane], size)
