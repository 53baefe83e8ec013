// The arithmetic of the wrappers. A wrapper's `step` and the rollout kernels both use it, so they give the same bits.
// Most functions take `count` rows, each of which is one env's `size` numbers, or "components".
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <type_traits>

#include "runtime/debug.h"
#include "simd/philox.h"
#include "wrappers/map.h"

namespace widestep {

// Calls `body` with the values as a pointer of their own type.
template <class Body>
INLINE void with_type(int value_type, const void* values, Body body) {
    DEBUG_ASSERT(AS_FLOAT32 <= value_type && value_type <= AS_INT64, "the values have a dtype that can be read");
    switch (value_type) {
        case AS_FLOAT32: return body(static_cast<const float*>(values));
        case AS_FLOAT64: return body(static_cast<const double*>(values));
        case AS_UINT8: return body(static_cast<const uint8_t*>(values));
        case AS_INT32: return body(static_cast<const int32_t*>(values));
        default: return body(static_cast<const int64_t*>(values));
    }
}

// A row is often too short to fill a vector. The loops below therefore repeat each component's constants for a tile of
// several rows, and treat that tile as one long row. A row that is longer than a tile is cut into pieces instead. The
// tiles are the same on every backend, and so is the order of every sum.
constexpr ptrdiff_t VALUES_PER_TILE = 256;

// Returns the number of rows in a tile, which is a power of two. A small batch gets small tiles, since laying out the
// constants for a large one would cost more than it saves.
INLINE ptrdiff_t rows_in_tile(ptrdiff_t count, ptrdiff_t size) {
    ptrdiff_t rows = 1;
    while (2 * rows * size <= VALUES_PER_TILE && 16 * rows <= count) rows *= 2;
    return rows;
}

// Takes each component through its map. It computes in float for float inputs, and otherwise in double. `in` and `out`
// may be the same array.
template <class In, class Out>
void map_typed(const In* in, Out* out, ptrdiff_t count, ptrdiff_t size, const AffineMap* maps) {
    using Real = std::conditional_t<std::is_same_v<In, float>, float, double>;
    Real shift[VALUES_PER_TILE], divisor[VALUES_PER_TILE], low[VALUES_PER_TILE], high[VALUES_PER_TILE];
    const ptrdiff_t rows = rows_in_tile(count, size), total = count * size;
    for (ptrdiff_t first = 0; first < size; first += VALUES_PER_TILE) {
        const AffineMap* maps_end = maps + std::min(size, first + VALUES_PER_TILE);
        ptrdiff_t width = 0;
        for (ptrdiff_t row = 0; row < rows; row++)
            for (const AffineMap* map = maps + first; map < maps_end; map++, width++) {
                shift[width] = Real(map->shift), divisor[width] = Real(map->divisor);
                low[width] = Real(map->low), high[width] = Real(map->high);
            }
        for (ptrdiff_t at = first; at < total; at += rows * size)
            for (ptrdiff_t k = 0, end = std::min(width, total - at); k < end; k++) {
                Real x = (Real(in[at + k]) - shift[k]) / divisor[k];
                x = x < low[k] ? low[k] : x;
                out[at + k] = Out(x > high[k] ? high[k] : x);
            }
    }
}

// Calls `map_typed` for inputs whose dtype is known only at run time.
inline void map_to_floats(
    int value_type, const void* in, float* out, ptrdiff_t count, ptrdiff_t size, const AffineMap* maps
) {
    with_type(value_type, in, [&](auto typed) { map_typed(typed, out, count, size, maps); });
}

// Adds each component's deviations from its map's shift to sums[:size], and their squares to sums[size:].
template <class In>
void sum_typed(const In* in, ptrdiff_t count, ptrdiff_t size, const AffineMap* maps, double* sums) {
    double shift[VALUES_PER_TILE], totals[VALUES_PER_TILE], squares[VALUES_PER_TILE];
    const ptrdiff_t rows = rows_in_tile(count, size), total = count * size;
    for (ptrdiff_t first = 0; first < size; first += VALUES_PER_TILE) {
        const ptrdiff_t components = std::min(size - first, VALUES_PER_TILE), width = rows * components;
        DEBUG_ASSERT(width <= VALUES_PER_TILE && (rows & (rows - 1)) == 0, "a tile fits, and can be halved to one row");
        for (ptrdiff_t row = 0; row < rows; row++)
            for (ptrdiff_t k = 0; k < components; k++) shift[row * components + k] = maps[first + k].shift;
        std::fill_n(totals, width, 0.0), std::fill_n(squares, width, 0.0);
        for (ptrdiff_t at = first; at < total; at += rows * size)
            for (ptrdiff_t k = 0, end = std::min(width, total - at); k < end; k++) {
                double deviation = double(in[at + k]) - shift[k];
                totals[k] += deviation, squares[k] += deviation * deviation;
            }
        // Fold the tile's rows into its first row.
        for (ptrdiff_t half = width / 2; half >= components; half /= 2)
            for (ptrdiff_t k = 0; k < half; k++) totals[k] += totals[half + k], squares[k] += squares[half + k];
        for (ptrdiff_t k = 0; k < components; k++) sums[first + k] += totals[k], sums[size + first + k] += squares[k];
    }
}

// Calls `sum_typed` for inputs whose dtype is known only at run time.
inline void sum_deviations(
    int value_type, const void* in, ptrdiff_t count, ptrdiff_t size, const AffineMap* maps, double* sums
) {
    with_type(value_type, in, [&](auto typed) { sum_typed(typed, count, size, maps, sums); });
}

// Adds Gaussian noise to observations. The noise depends only on an env's stream and step count, so observing twice
// gives the same result. The last observation of an episode counts as step -1, because a same-step reset has already
// cleared the true count by the time that `step` adds noise to `final_obs`.
template <class Real>
void add_noise_typed(
    const Real* in, Real* out, ptrdiff_t count, ptrdiff_t size, const double* std, uint32_t purpose,
    const Stream* streams, const int32_t* steps, const uint8_t* ended
) {
    Random::Storage storage{};
    int32_t noise_steps[WIDTH] = {};
    float noise[WIDTH];
    for (ptrdiff_t first = 0; first < count; first += WIDTH) {
        const ptrdiff_t lanes = std::min<ptrdiff_t>(WIDTH, count - first);
        for (ptrdiff_t lane = 0; lane < lanes; lane++) {
            storage.streams[lane] = streams[first + lane];
            noise_steps[lane] = ended[first + lane] ? -1 : steps[first + lane];
        }
        Random random(storage, storage.streams, nullptr, noise_steps, purpose);
        for (ptrdiff_t k = 0; k < size; k++) {
            store(noise, random.normal());
            for (ptrdiff_t lane = 0, at = first * size + k; lane < lanes; lane++, at += size)
                out[at] = in[at] + Real(std[k]) * noise[lane];
        }
    }
}

// Calls `add_noise_typed` for floats or for doubles.
template <class... Rest>
void add_noise(int value_type, const void* in, void* out, Rest... rest) {
    DEBUG_ASSERT(value_type == AS_FLOAT32 || value_type == AS_FLOAT64, "noise is added only to floats");
    if (value_type == AS_FLOAT32)
        add_noise_typed(static_cast<const float*>(in), static_cast<float*>(out), rest...);
    else
        add_noise_typed(static_cast<const double*>(in), static_cast<double*>(out), rest...);
}

// Appends a frame to a stack of `depth` frames, and drops the oldest. For the `first` frame of an episode, the rest of
// the stack is filled with the padding, or with the frame itself if the padding is null.
INLINE void push_frame(
    char* stack, ptrdiff_t depth, const char* frame, ptrdiff_t bytes, bool first, const char* padding
) {
    DEBUG_ASSERT(depth > 0, "a stack has at least one frame");
    if (first)
        for (ptrdiff_t k = 0; k < depth - 1; k++) std::memcpy(stack + k * bytes, padding ? padding : frame, bytes);
    else
        std::memmove(stack, stack + bytes, (depth - 1) * bytes);
    std::memcpy(stack + (depth - 1) * bytes, frame, bytes);
}

// Advances the discounted returns of `count` envs by one step, and returns how many of those steps are valid. As in
// Gymnasium's NormalizeReward, the return after a step that terminates is that step's reward alone.
//
// `samples` gets each new return. For a step that is not valid it gets `shift`, which adds nothing to a sum of
// deviations from `shift`.
template <class Real>
ptrdiff_t discount_step(
    const Real* __restrict rewards, const uint8_t* __restrict terminated, const uint8_t* __restrict truncated,
    const uint8_t* __restrict valid, ptrdiff_t count, double gamma, double shift, double* __restrict returns,
    double* __restrict samples
) {
    int32_t valid_count = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        double kept = returns[i] * gamma, total = (terminated[i] ? 0 : kept) + rewards[i];
        samples[i] = valid[i] ? total : shift;
        double carried = valid[i] ? total : returns[i];
        returns[i] = (terminated[i] | truncated[i]) ? 0 : carried;
        valid_count += valid[i] != 0;
    }
    return valid_count;
}

// Adds one step to the returns and lengths of `count` running episodes. `taken` has the number of env steps that each
// reward stands for. Where that is 0, the reward is ignored.
template <class Real, class Count>
void add_step_to_episodes(
    const Real* __restrict rewards, const Count* __restrict taken, ptrdiff_t count, double* __restrict returns,
    int64_t* __restrict lengths
) {
    for (ptrdiff_t i = 0; i < count; i++) {
        Real reward = rewards[i];
        returns[i] += taken[i] ? reward : 0;
        lengths[i] += taken[i];
    }
}

// Returns how many of the steps end an episode.
inline ptrdiff_t count_ends(const uint8_t* terminated, const uint8_t* truncated, ptrdiff_t count) {
    ptrdiff_t ends = 0;
    for (ptrdiff_t first = 0; first < count; first += 128) {
        uint8_t some = 0;  // A vector sums four times as many bytes as ints, and 128 flags cannot overflow a byte.
        for (ptrdiff_t i = first; i < std::min(count, first + 128); i++) some += (terminated[i] | truncated[i]) != 0;
        ends += some;
    }
    return ends;
}

}  // namespace widestep
