// The matrix arithmetic that trains a network. Matrices are row-major, and the length of a row is a whole number of
// vectors unless a comment says otherwise. matrices.pxd declares the same to Cython.
#pragma once

#include <cstddef>

#include "nn/activations.h"
#include "runtime/debug.h"

namespace widestep {

// This says what a product's sum becomes as it is stored. The last three multiply it by an activation's derivative,
// which they take from the product's `gate`.
enum Combine {
    REPLACE,
    ADD,           // It is added to what was there.
    RECTIFY,       // It goes through a ReLU.
    TIMES_GATE,    // The gate holds the derivatives.
    THROUGH_RELU,  // The gate holds the values of a ReLU.
    THROUGH_TANH,  // The gate holds the values of a tanh.
};

struct Matrix {
    float* data;
    ptrdiff_t stride;  // The number of floats from one row to the next.
};

// The product of `left` (rows, depth) and `right` (depth, columns), which goes into `out` (rows, columns). The rows of
// `left` may have any length.
struct Product {
    Matrix left, right, out;
    ptrdiff_t rows, depth, columns;
    int combine;
    Matrix gate;  // This has the shape of `out`. Only some kinds of `combine` read it.
};

// Computes a tile of the product that is ROWS high and VECTORS vectors wide, and keeps its sums in registers.
// TRANSPOSED says that `left` is stored as (depth, rows).
template <int ROWS, int VECTORS, bool TRANSPOSED>
INLINE void multiply_tile(const Product& p, ptrdiff_t row, ptrdiff_t column) {
    using simd::Floats, simd::LANES;
    const ptrdiff_t down = TRANSPOSED ? 1 : p.left.stride, along = TRANSPOSED ? p.left.stride : 1;
    const float *left = p.left.data + row * down, *right = p.right.data + column;
    float* out = p.out.data + row * p.out.stride + column;
    // A large gradient is seldom in the cache, and the sums leave time to fetch it.
    if (TRANSPOSED) repeat<ROWS>([&](auto r) INLINED { __builtin_prefetch(out + r * p.out.stride); });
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

    auto finish = [&](const Matrix& other, auto combine) INLINED {
        const float* from = other.data + row * other.stride + column;
        repeat<ROWS * VECTORS>([&](auto k) INLINED {
            Floats x = simd::load<Floats>(from + k / VECTORS * other.stride + k % VECTORS * LANES);
            simd::store(out + k / VECTORS * p.out.stride + k % VECTORS * LANES, combine(sums[k], x));
        });
    };
    const Floats zero{}, one = simd::broadcast(1);
    switch (p.combine) {
        case REPLACE: return finish(p.out, [](Floats sum, Floats) INLINED { return sum; });
        case ADD: return finish(p.out, [](Floats sum, Floats old) INLINED { return old + sum; });
        case RECTIFY: return finish(p.out, [&](Floats sum, Floats) INLINED { return simd::max(zero, sum); });
        case TIMES_GATE: return finish(p.gate, [](Floats sum, Floats derivative) INLINED { return derivative * sum; });
        case THROUGH_RELU:
            return finish(p.gate, [&](Floats sum, Floats y) INLINED {
                return simd::zero_unless(simd::less(zero, y), sum);
            });
        default:
            return finish(p.gate, [&](Floats sum, Floats y) INLINED { return simd::multiply_add(-y, y, one) * sum; });
    }
}

// Computes one strip of columns, from `row` down. Rows that are too few for a full tile go to a shorter one.
template <int ROWS, int VECTORS, bool TRANSPOSED>
__attribute__((noinline)) void multiply_strip(const Product& product, ptrdiff_t row, ptrdiff_t column) {
    const Product p = product;  // The compiler knows that no store can change this copy, so it stays in registers.
    for (; row + ROWS <= p.rows; row += ROWS) multiply_tile<ROWS, VECTORS, TRANSPOSED>(p, row, column);
    if constexpr (ROWS > 1)
        if (row < p.rows) multiply_strip<ROWS - 1, VECTORS, TRANSPOSED>(product, row, column);
}

// Computes the whole product, in the widest strips that fit. A tile has at least eight sums, because two multiply-add
// units with a latency of four cycles need that many under way. Twelve leave some slack.
template <bool TRANSPOSED>
inline void multiply_strips(const Product& p) {
    using simd::LANES;
    DEBUG_ASSERT(p.depth > 0, "each sum has at least one term");
    DEBUG_ASSERT(p.columns % LANES == 0, "a row of the product is a whole number of vectors");
    DEBUG_ASSERT(p.columns <= p.right.stride && p.columns <= p.out.stride, "the rows of a matrix do not overlap");
    ptrdiff_t column = 0;
    if constexpr (LANES == 16)  // AVX-512 has 32 registers, which is enough for 24 sums.
        for (; column + 4 * LANES <= p.columns; column += 4 * LANES) multiply_strip<6, 4, TRANSPOSED>(p, 0, column);
    else if (!TRANSPOSED && p.rows <= 2)  // So few rows have enough sums only in a wider strip.
        for (; column + 4 * LANES <= p.columns; column += 4 * LANES) multiply_strip<2, 4, false>(p, 0, column);
    for (; column + 2 * LANES <= p.columns; column += 2 * LANES) multiply_strip<6, 2, TRANSPOSED>(p, 0, column);
    if (column < p.columns) multiply_strip<8, 1, TRANSPOSED>(p, 0, column);
}

inline void multiply(Product p) { multiply_strips<false>(p); }

// Computes a product whose `left` is stored as (depth, rows).
inline void multiply_transposed(Product p) { multiply_strips<true>(p); }

// These two shuffles fold a pair of vectors into one. Added together, they give the sum of lanes i and i ^ STEP, from
// the first vector where i has the bit STEP clear, and from the second where it is set.
template <int STEP, int PARTNER>
struct Fold {
    static constexpr int at(int i) { return (i & STEP ? simd::LANES : 0) + (PARTNER ? i ^ STEP : i); }
};

// Returns a vector whose lane i is the sum of all the lanes of vector i, of which there are COUNT.
template <int COUNT = simd::LANES>
INLINE simd::Floats sum_each(const simd::Floats* vectors) {
    if constexpr (COUNT == 1) {
        return vectors[0];
    } else {
        simd::Floats a = sum_each<COUNT / 2>(vectors), b = sum_each<COUNT / 2>(vectors + COUNT / 2);
        return simd::shuffle<Fold<COUNT / 2, 0>>(a, b) + simd::shuffle<Fold<COUNT / 2, 1>>(a, b);
    }
}

// Sets out[i][k] to the dot product of row i of `units` and row k of `samples`, over `length` columns. Unlike
// `multiply`, it wastes nothing if there are only a few units. It rounds the number of samples up to whole vectors.
__attribute__((noinline)) inline void dot_rows(
    Matrix units, Matrix samples, Matrix out, ptrdiff_t unit_count, ptrdiff_t sample_count, ptrdiff_t length
) {
    using simd::Floats, simd::LANES;
    DEBUG_ASSERT(length > 0 && length % LANES == 0, "a row is a whole number of vectors");
    for (ptrdiff_t first = 0; first < sample_count; first += LANES)
        for (ptrdiff_t unit = 0; unit < unit_count; unit++) {
            const float *weights = units.data + unit * units.stride, *end = weights + length;
            const float* x = samples.data + first * samples.stride;
            Floats sums[LANES] = {};
            do {
                Floats w = simd::load<Floats>(weights);
                repeat<LANES>([&](auto k) INLINED {
                    sums[k] = simd::multiply_add(w, simd::load<Floats>(x + k * samples.stride), sums[k]);
                });
                weights += LANES, x += LANES;
            } while (weights != end);
            simd::store(out.data + unit * out.stride + first, sum_each(sums));
        }
}

// Writes a 1 in this column of each row, to multiply a layer's biases, and zeros in the rest of that vector.
inline void write_ones(Matrix m, ptrdiff_t rows, ptrdiff_t column) {
    simd::Floats vector{};
    vector[column % simd::LANES] = 1;
    float* at = m.data + column - column % simd::LANES;
    for (ptrdiff_t row = 0; row < rows; row++) simd::store(at + row * m.stride, vector);
}

// Writes the transpose of `from`, which is (rows, columns), to `to`.
inline void transpose(Matrix from, Matrix to, ptrdiff_t rows, ptrdiff_t columns) {
    using simd::Floats, simd::LANES;
    DEBUG_ASSERT(rows % LANES == 0 && columns % LANES == 0, "both sides of the matrix are whole vectors");
    for (ptrdiff_t row = 0; row < rows; row += LANES)
        for (ptrdiff_t column = 0; column < columns; column += LANES) {
            Floats square[LANES], flipped[LANES];
            repeat<LANES>([&](auto k) INLINED {
                square[k] = simd::load<Floats>(from.data + (row + k) * from.stride + column);
            });
            simd::interleave<LANES>(square, flipped);
            repeat<LANES>([&](auto k) INLINED { simd::store(to.data + (column + k) * to.stride + row, flipped[k]); });
        }
}

inline void tanh_in_place(Matrix m, ptrdiff_t rows, ptrdiff_t columns) {
    for (float* row = m.data; row != m.data + rows * m.stride; row += m.stride)
        for (float* at = row; at != row + columns; at += simd::LANES)
            simd::store(at, fast_tanh(simd::load<simd::Floats>(at)));
}

// Writes the activations of `sums` to `values`, and replaces each sum with the activation's derivative at that sum.
inline void activate_with_derivatives(int activation, Matrix sums, Matrix values, ptrdiff_t rows, ptrdiff_t columns) {
    DEBUG_ASSERT(columns % simd::LANES == 0 && columns <= values.stride, "a row is whole vectors that fit `values`");
    with_activation(activation, [&](auto kind) INLINED {
        for (ptrdiff_t row = 0; row < rows; row++)
            for (ptrdiff_t column = 0; column < columns; column += simd::LANES) {
                float* sum = sums.data + row * sums.stride + column;
                Activated result = activate<decltype(kind)::value>(simd::load<simd::Floats>(sum));
                simd::store(values.data + row * values.stride + column, result.value);
                simd::store(sum, result.derivative);
            }
    });
}

// Sets to = clip((from - mean) * scale, -limit, limit) for one row of any length, and touches nothing beyond the row.
INLINE void standardize(
    const float* from, const float* mean, const float* scale, float limit, float* to, ptrdiff_t length
) {
    using simd::Floats, simd::LANES, simd::load;
    auto vector_at = [&](ptrdiff_t k) INLINED {
        Floats scaled = (load<Floats>(from + k) - load<Floats>(mean + k)) * load<Floats>(scale + k);
        simd::store(to + k, clip_magnitude(limit, scaled));
    };
    if (length >= LANES) {
        for (ptrdiff_t k = 0; k < length - LANES; k += LANES) vector_at(k);
        return vector_at(length - LANES);  // The last vector may overlap the one before it.
    }
    for (ptrdiff_t k = 0; k < length; k++) {
        float x = (from[k] - mean[k]) * scale[k];
        x = -limit > x ? -limit : x;
        to[k] = limit < x ? limit : x;
    }
}

}  // namespace widestep
