// The learner's arithmetic on row-major matrices, whose rows are whole vectors unless a comment says otherwise.
#pragma once

#include <cstddef>

#include "nn/activations.h"

namespace widestep {

enum Combine { REPLACE, ADD, SCALE };  // what a product does to the matrix that receives it

struct Matrix {
    float* data;
    ptrdiff_t stride;  // from one row to the next
};

// out (rows, columns) from left (rows, depth) and right (depth, columns). The rows of `left` may have any length.
struct Product {
    Matrix left, right, out;
    ptrdiff_t rows, depth, columns;
    int combine;
};

// ROWS by VECTORS of the product, summed in registers. TRANSPOSED says that `left` is stored as (depth, rows).
template <int ROWS, int VECTORS, bool TRANSPOSED>
INLINE void multiply_tile(const Product& p, ptrdiff_t row, ptrdiff_t column) {
    using simd::Floats, simd::LANES;
    const ptrdiff_t down = TRANSPOSED ? 1 : p.left.stride, along = TRANSPOSED ? p.left.stride : 1;
    const float *left = p.left.data + row * down, *right = p.right.data + column;
    Floats sums[ROWS * VECTORS] = {};
    ptrdiff_t remaining = p.depth;
    do {
        Floats factors[VECTORS];
        repeat<VECTORS>([&](auto v) INLINED { factors[v] = simd::load<Floats>(right + v * LANES); });
        repeat<ROWS>([&](auto r) INLINED {
            Floats x = simd::broadcast(left[r * down]);
            repeat<VECTORS>([&](auto v) INLINED {
                sums[r * VECTORS + v] = simd::multiply_add(x, factors[v], sums[r * VECTORS + v]);
            });
        });
        left += along, right += p.right.stride;
    } while (--remaining);

    float* out = p.out.data + row * p.out.stride + column;
    auto finish = [&](auto combine) INLINED {
        repeat<ROWS * VECTORS>([&](auto k) INLINED {
            float* at = out + k / VECTORS * p.out.stride + k % VECTORS * LANES;
            simd::store(at, combine(simd::load<Floats>(at), sums[k]));
        });
    };
    if (p.combine == REPLACE)
        finish([](Floats, Floats sum) INLINED { return sum; });
    else if (p.combine == ADD)
        finish([](Floats old, Floats sum) INLINED { return old + sum; });
    else
        finish([](Floats old, Floats sum) INLINED { return old * sum; });
}

// One strip of columns, from `row` down. What is left below the tallest tiles goes to lower ones.
template <int ROWS, int VECTORS, bool TRANSPOSED>
__attribute__((noinline)) void multiply_strip(const Product& product, ptrdiff_t row, ptrdiff_t column) {
    const Product p = product;  // a copy, which no store can change
    for (; row + ROWS <= p.rows; row += ROWS) multiply_tile<ROWS, VECTORS, TRANSPOSED>(p, row, column);
    if constexpr (ROWS > 1)
        if (row < p.rows) multiply_strip<ROWS - 1, VECTORS, TRANSPOSED>(product, row, column);
}

// Two multiply-add units with a latency of four cycles need eight sums under way, and twelve leave some slack.
template <bool TRANSPOSED>
inline void multiply_strips(const Product& p) {
    using simd::LANES;
    ptrdiff_t column = 0;
    if constexpr (LANES == 16)  // there are 32 registers
        for (; column + 4 * LANES <= p.columns; column += 4 * LANES) multiply_strip<6, 4, TRANSPOSED>(p, 0, column);
    for (; column + 2 * LANES <= p.columns; column += 2 * LANES) multiply_strip<6, 2, TRANSPOSED>(p, 0, column);
    if (column < p.columns) multiply_strip<8, 1, TRANSPOSED>(p, 0, column);
}

inline void multiply(Product p) { multiply_strips<false>(p); }
inline void multiply_transposed(Product p) { multiply_strips<true>(p); }

// Both sides of `from` are whole vectors.
inline void transpose(Matrix from, Matrix to, ptrdiff_t rows, ptrdiff_t columns) {
    using simd::Floats, simd::LANES;
    for (ptrdiff_t row = 0; row < rows; row += LANES)
        for (ptrdiff_t column = 0; column < columns; column += LANES) {
            Floats square[LANES], turned[LANES];
            repeat<LANES>([&](auto k) INLINED {
                square[k] = simd::load<Floats>(from.data + (row + k) * from.stride + column);
            });
            simd::interleave<LANES>(square, turned);
            repeat<LANES>([&](auto k) INLINED { simd::store(to.data + (column + k) * to.stride + row, turned[k]); });
        }
}

// Writes the activations of `sums` to `values`, and leaves their slopes in place of the sums.
inline void activate_rows(int activation, Matrix sums, Matrix values, ptrdiff_t rows, ptrdiff_t columns) {
    with_activation(activation, [&](auto kind) INLINED {
        for (ptrdiff_t row = 0; row < rows; row++)
            for (ptrdiff_t column = 0; column < columns; column += simd::LANES) {
                float* sum = sums.data + row * sums.stride + column;
                Activated result = activate<decltype(kind)::value>(simd::load<simd::Floats>(sum));
                simd::store(values.data + row * values.stride + column, result.value);
                simd::store(sum, result.slope);
            }
    });
}

// to = clip((from - mean) * scale), for one row of any length. It touches nothing beyond the row.
INLINE void standardize(
    const float* from, const float* mean, const float* scale, float limit, float* to, ptrdiff_t length
) {
    using simd::Floats, simd::LANES, simd::load;
    auto vector_at = [&](ptrdiff_t k) INLINED {
        simd::store(to + k, within(limit, (load<Floats>(from + k) - load<Floats>(mean + k)) * load<Floats>(scale + k)));
    };
    if (length >= LANES) {
        for (ptrdiff_t k = 0; k < length - LANES; k += LANES) vector_at(k);
        return vector_at(length - LANES);
    }
    for (ptrdiff_t k = 0; k < length; k++) {
        float x = (from[k] - mean[k]) * scale[k];
        x = -limit > x ? -limit : x;
        to[k] = limit < x ? limit : x;
    }
}

}  // namespace widestep
