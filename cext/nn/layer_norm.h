// Layer normalization (Ba, Kiros and Hinton, 2016) for training, with PyTorch's epsilon. Each row is one sample:
//
//   z = (x - mean(x)) / sqrt(variance(x) + 1e-5)        y = weight z + bias
#pragma once

#include <cmath>

#include "nn/matrices.h"

namespace widestep {

struct LayerNorm {
    Matrix parameters;    // Its two rows are the weights and the biases.
    Matrix normalized;    // The forward pass saves z here for the backward pass,
    float* inverse_stds;  // and each row's factor here.
    ptrdiff_t units, width;

    // Calls body(column, is_unit) for each vector of a row. The mask leaves out the padding.
    template <class Body>
    INLINE void for_each_vector(Body body) const {
        simd::Ints lanes;
        repeat<simd::LANES>([&](auto k) INLINED { lanes[int(k)] = k; });
        for (ptrdiff_t column = 0; column < width; column += simd::LANES)
            body(column, simd::less(lanes, simd::Ints{} + int(units - column)));
    }

    // Returns the mean over the units of what term(column) gives for each vector.
    template <class Term>
    INLINE float mean_of(Term term) const {
        simd::Floats sum{};
        for_each_vector([&](ptrdiff_t k, auto is_unit) INLINED { sum += simd::zero_unless(is_unit, term(k)); });
        float total = 0;
        repeat<simd::LANES>([&](auto k) INLINED { total += sum[int(k)]; });
        return total / units;
    }
};

INLINE simd::Floats vector_at(Matrix m, ptrdiff_t row, ptrdiff_t column) {
    return simd::load<simd::Floats>(m.data + row * m.stride + column);
}

// Replaces each x with y.
inline void normalize_layer(LayerNorm norm, Matrix x, ptrdiff_t rows) {
    for (ptrdiff_t row = 0; row < rows; row++) {
        // The sums are taken relative to the first unit, so that a large offset that all units share costs no
        // precision.
        const float pivot = x.data[row * x.stride];
        const float mean = norm.mean_of([&](ptrdiff_t k) INLINED { return vector_at(x, row, k) - pivot; });
        auto centred = [&](ptrdiff_t k) INLINED { return vector_at(x, row, k) - pivot - mean; };
        const float variance = norm.mean_of([&](ptrdiff_t k) INLINED { return centred(k) * centred(k); });
        const float scale = norm.inverse_stds[row] = 1 / std::sqrt(variance + 1e-5f);
        norm.for_each_vector([&](ptrdiff_t k, auto is_unit) INLINED {
            simd::Floats z = simd::zero_unless(is_unit, centred(k) * scale);
            simd::store(norm.normalized.data + row * norm.normalized.stride + k, z);
            simd::Floats y = simd::multiply_add(z, vector_at(norm.parameters, 0, k), vector_at(norm.parameters, 1, k));
            simd::store(x.data + row * x.stride + k, y);
        });
    }
}

// Writes the gradients of the weights and the biases, or adds to them, given those of y.
inline void layer_norm_gradients(LayerNorm norm, Matrix deltas, ptrdiff_t rows, Matrix gradient, int combine) {
    for (ptrdiff_t k = 0; k < norm.width; k += simd::LANES) {
        simd::Floats of_weights{}, of_biases{};
        if (combine == ADD) of_weights = vector_at(gradient, 0, k), of_biases = vector_at(gradient, 1, k);
        for (ptrdiff_t row = 0; row < rows; row++) {
            of_weights = simd::multiply_add(vector_at(deltas, row, k), vector_at(norm.normalized, row, k), of_weights);
            of_biases += vector_at(deltas, row, k);
        }
        simd::store(gradient.data + k, of_weights), simd::store(gradient.data + gradient.stride + k, of_biases);
    }
}

// Replaces the gradient of y with that of x. With g for the gradient of z, it is (g - mean(g) - z mean(g z)) / std.
inline void through_layer_norm(LayerNorm norm, Matrix deltas, ptrdiff_t rows) {
    for (ptrdiff_t row = 0; row < rows; row++) {
        auto g = [&](ptrdiff_t k) INLINED { return vector_at(deltas, row, k) * vector_at(norm.parameters, 0, k); };
        auto z = [&](ptrdiff_t k) INLINED { return vector_at(norm.normalized, row, k); };
        const float mean = norm.mean_of(g), along_z = norm.mean_of([&](ptrdiff_t k) INLINED { return g(k) * z(k); });
        norm.for_each_vector([&](ptrdiff_t k, auto is_unit) INLINED {
            simd::Floats result = (g(k) - mean - z(k) * along_z) * norm.inverse_stds[row];
            simd::store(deltas.data + row * deltas.stride + k, simd::zero_unless(is_unit, result));
        });
    }
}

}  // namespace widestep
