// One layer of a network, with an env in each lane. Activations are one `real` a unit.
// Weights are [input][output], with the biases as the last input. In a population each is a row of members.
#pragma once

#include <cstddef>

#include "nn/activations.h"
#include "simd/lanes.h"

namespace widestep {

struct Layer {
    const float* weights;
    ptrdiff_t inputs, outputs;
    ptrdiff_t members;  // the length of a weight's row, or 0 when all lanes share it
    int activation;
};

// TILE outputs for the first USED vectors of each real, summed in registers.
template <int TILE, int USED, bool SHARED>
INLINE void dense_tile(const Layer& layer, ptrdiff_t first, const float* in, float* out) {
    using simd::Floats, simd::LANES;
    const ptrdiff_t size = SHARED ? 1 : layer.members, row = layer.outputs * size;
    auto weight = [&](const float* at, int unit, int part) INLINED {
        return SHARED ? simd::broadcast(at[unit]) : simd::load<Floats>(at + unit * size + part * LANES);
    };
    const float* weights = layer.weights + first * size;
    const float* biases = weights + layer.inputs * row;
    Floats sums[TILE * USED];
    repeat<TILE * USED>([&](auto k) INLINED { sums[k] = weight(biases, k / USED, k % USED); });
    for (; weights != biases; weights += row, in += WIDTH) {
        Floats x[USED];
        repeat<USED>([&](auto part) INLINED { x[part] = simd::load<Floats>(in + part * LANES); });
        repeat<TILE * USED>([&](auto k) INLINED {
            sums[k] = simd::multiply_add(weight(weights, k / USED, k % USED), x[k % USED], sums[k]);
        });
    }
    with_activation(layer.activation, [&](auto kind) INLINED {
        repeat<TILE * USED>([&](auto k) INLINED {
            Floats value = activate<decltype(kind)::value>(sums[k]).value;
            simd::store(out + (first + k / USED) * WIDTH + k % USED * LANES, value);
        });
    });
}

template <int USED, bool SHARED>
__attribute__((noinline)) void dense_tiles(Layer layer, const float* in, float* out) {
    constexpr int TILE = (simd::LANES == 16 && SHARED ? 16 : 8) / USED;  // as many sums as leave registers to spare
    ptrdiff_t first = 0;
    if constexpr (SHARED && simd::LANES == 8 && USED == 2)  // eight sums only just keep two FMA pipes full
        for (; first + 6 <= layer.outputs; first += 6) dense_tile<6, USED, SHARED>(layer, first, in, out);
    for (; first + TILE <= layer.outputs; first += TILE) dense_tile<TILE, USED, SHARED>(layer, first, in, out);
    for (; first + 2 <= layer.outputs; first += 2) dense_tile<2, USED, SHARED>(layer, first, in, out);
    if (first < layer.outputs) dense_tile<1, USED, SHARED>(layer, first, in, out);
}

// Computes at least the first `lanes` lanes.
inline void dense(Layer layer, const float* in, float* out, ptrdiff_t lanes) {
    if (layer.members)
        dense_tiles<PARTS, false>(layer, in, out);
    else if (lanes > simd::LANES)
        dense_tiles<PARTS, true>(layer, in, out);
    else
        dense_tiles<1, true>(layer, in, out);
}

}  // namespace widestep
