// Runs one fully connected layer of a policy's network, with an env in each lane. The layer's inputs and outputs are
// rows of WIDTH floats, one row for each unit.
#pragma once

#include <algorithm>
#include <cstddef>

#include "nn/activations.h"
#include "runtime/debug.h"
#include "simd/lanes.h"

namespace widestep {

struct InferenceLayer {
    // The weights are laid out as [input][output], and the biases follow as if they belonged to one more input.
    const float* weights;
    ptrdiff_t inputs, outputs;
    // In a large population, each weight is a row of this length, from which each lane reads its own member's value.
    // This is 0 if all lanes share one value.
    ptrdiff_t member_row;
    int activation;
};

// Computes UNITS outputs, from output `first` on, and keeps their sums in registers. It covers only the first VECTORS
// vectors of each row. SHARED says that all lanes have the same weights.
template <int UNITS, int VECTORS, bool SHARED>
INLINE void dense_tile(const InferenceLayer& layer, ptrdiff_t first, const float* in, float* out) {
    using simd::Floats, simd::LANES;
    const ptrdiff_t size = SHARED ? 1 : layer.member_row, row = layer.outputs * size;
    auto weight = [&](const float* at, int unit, int part) INLINED {
        return SHARED ? simd::broadcast(at[unit]) : simd::load<Floats>(at + unit * size + part * LANES);
    };
    const float* weights = layer.weights + first * size;
    const float* biases = weights + layer.inputs * row;
    Floats sums[UNITS * VECTORS];
    repeat<UNITS * VECTORS>([&](auto k) INLINED { sums[k] = weight(biases, k / VECTORS, k % VECTORS); });
    for (; weights != biases; weights += row, in += WIDTH) {
        Floats x[VECTORS];
        repeat<VECTORS>([&](auto part) INLINED { x[part] = simd::load<Floats>(in + part * LANES); });
        repeat<UNITS * VECTORS>([&](auto k) INLINED {
            sums[k] = simd::multiply_add(weight(weights, k / VECTORS, k % VECTORS), x[k % VECTORS], sums[k]);
        });
    }
    with_activation(layer.activation, [&](auto kind) INLINED {
        repeat<UNITS * VECTORS>([&](auto k) INLINED {
            Floats value = activate<decltype(kind)::value>(sums[k]).value;
            simd::store(out + (first + k / VECTORS) * WIDTH + k % VECTORS * LANES, value);
        });
    });
}

// Computes the outputs from `first` on, in the largest tiles that fit.
template <int VECTORS, bool SHARED>
__attribute__((noinline)) void dense_tiles(InferenceLayer layer, const float* in, float* out, ptrdiff_t first = 0) {
    constexpr int UNITS = (simd::LANES == 16 && SHARED ? 16 : 8) / VECTORS;  // More sums would spill from registers.
    if constexpr (SHARED && simd::LANES == 8 && VECTORS == 2)  // Eight sums only just keep two FMA pipes full.
        for (; first + 6 <= layer.outputs; first += 6) dense_tile<6, VECTORS, SHARED>(layer, first, in, out);
    for (; first + UNITS <= layer.outputs; first += UNITS) dense_tile<UNITS, VECTORS, SHARED>(layer, first, in, out);
    for (; first + 2 <= layer.outputs; first += 2) dense_tile<2, VECTORS, SHARED>(layer, first, in, out);
    if (first < layer.outputs) dense_tile<1, VECTORS, SHARED>(layer, first, in, out);
}

// Computes the outputs of only ENVS envs, which would leave most lanes empty. So here each lane is a unit instead. Each
// sum has the same terms in the same order as in `dense_tile`, so an env's outputs do not depend on its company.
template <int ENVS>
__attribute__((noinline)) void dense_for_few(InferenceLayer layer, const float* in, float* out) {
    using simd::Floats, simd::LANES;
    constexpr int VECTORS = ENVS == 1 ? 4 : 8 / ENVS;
    const float* biases = layer.weights + layer.inputs * layer.outputs;
    ptrdiff_t first = 0;
    for (; first + VECTORS * LANES <= layer.outputs; first += VECTORS * LANES) {
        Floats sums[ENVS * VECTORS];
        repeat<ENVS * VECTORS>([&](auto k)
                                   INLINED { sums[k] = simd::load<Floats>(biases + first + k % VECTORS * LANES); });
        const float* x = in;
        for (const float* row = layer.weights; row != biases; row += layer.outputs, x += WIDTH) {
            Floats w[VECTORS];
            repeat<VECTORS>([&](auto part) INLINED { w[part] = simd::load<Floats>(row + first + part * LANES); });
            repeat<ENVS * VECTORS>([&](auto k) INLINED {
                sums[k] = simd::multiply_add(w[k % VECTORS], simd::broadcast(x[k / VECTORS]), sums[k]);
            });
        }
        float values[ENVS][VECTORS * LANES];
        with_activation(layer.activation, [&](auto kind) INLINED {
            repeat<ENVS * VECTORS>([&](auto k) INLINED {
                simd::store(values[k / VECTORS] + k % VECTORS * LANES, activate<decltype(kind)::value>(sums[k]).value);
            });
        });
        for (int unit = 0; unit < VECTORS * LANES; ++unit)
            repeat<ENVS>([&](auto env) INLINED { out[(first + unit) * WIDTH + env] = values[env][unit]; });
    }
    dense_tiles<1, true>(layer, in, out, first);
}

// Computes the layer's outputs for at least the first `lanes` lanes. The other lanes may keep their old contents.
inline void dense(InferenceLayer layer, const float* in, float* out, ptrdiff_t lanes) {
    DEBUG_ASSERT(0 < lanes && lanes <= WIDTH, "a row holds all the envs");
    DEBUG_ASSERT(in != out, "a layer does not overwrite its inputs");
    if (layer.member_row)
        dense_tiles<PARTS, false>(layer, in, out);
    else if (lanes > simd::LANES)
        dense_tiles<PARTS, true>(layer, in, out);
    else if (lanes > std::min(simd::LANES / 2, 4))
        dense_tiles<1, true>(layer, in, out);
    else if (lanes > 2)
        dense_for_few<4>(layer, in, out);
    else if (lanes == 2)
        dense_for_few<2>(layer, in, out);
    else
        dense_for_few<1>(layer, in, out);
}

}  // namespace widestep
