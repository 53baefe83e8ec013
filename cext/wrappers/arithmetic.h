// The arithmetic of the wrappers, over rows of `size` numbers. `step` and the rollout kernels both use it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <type_traits>

#include "wrappers/map.h"
#include "simd/philox.h"

namespace widestep {

// Calls `body` with the values as a pointer of their own type.
template <class Body>
INLINE void with_type(int number, const void* values, Body body) {
    switch (number) {
        case AS_FLOAT32: return body(static_cast<const float*>(values));
        case AS_FLOAT64: return body(static_cast<const double*>(values));
        case AS_UINT8: return body(static_cast<const uint8_t*>(values));
        case AS_INT32: return body(static_cast<const int32_t*>(values));
        default: return body(static_cast<const int64_t*>(values));
    }
}

// A row is often too short to fill a vector, so the loops below lay each component's constants out for a tile of
// several rows, and run over that. The tiles do not depend on the backend, and so nor does the order of any sum.
constexpr ptrdiff_t TILE = 256;

INLINE ptrdiff_t rows_in_tile(ptrdiff_t count, ptrdiff_t size) {
    ptrdiff_t rows = 1;
    while (2 * rows * size <= TILE && 16 * rows <= count) rows *= 2;
    return rows;
}

template <class In, class Out>
void map_typed(const In* in, Out* out, ptrdiff_t count, ptrdiff_t size, const Map* maps) {
    using Real = std::conditional_t<std::is_same_v<In, float>, float, double>;
    Real shift[TILE], divisor[TILE], low[TILE], high[TILE];
    const ptrdiff_t rows = rows_in_tile(count, size), total = count * size;
    for (ptrdiff_t first = 0; first < size; first += TILE) {
        ptrdiff_t width = 0;
        for (ptrdiff_t row = 0; row < rows; row++)
            for (const Map* map = maps + first; map < maps + std::min(size, first + TILE); map++, width++) {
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

inline void map_to_floats(int number, const void* in, float* out, ptrdiff_t count, ptrdiff_t size, const Map* maps) {
    with_type(number, in, [&](auto typed) { map_typed(typed, out, count, size, maps); });
}

// Adds each component's deviations from its shift to sums[0 : size], and their squares to sums[size : 2 * size].
template <class In>
void sum_typed(const In* in, ptrdiff_t count, ptrdiff_t size, const Map* maps, double* sums) {
    double shift[TILE], plain[TILE], squares[TILE];
    const ptrdiff_t rows = rows_in_tile(count, size), total = count * size;
    for (ptrdiff_t first = 0; first < size; first += TILE) {
        const ptrdiff_t components = std::min(size - first, TILE), width = rows * components;
        for (ptrdiff_t row = 0; row < rows; row++)
            for (ptrdiff_t k = 0; k < components; k++) shift[row * components + k] = maps[first + k].shift;
        std::fill_n(plain, width, 0.0), std::fill_n(squares, width, 0.0);
        for (ptrdiff_t at = first; at < total; at += rows * size)
            for (ptrdiff_t k = 0, end = std::min(width, total - at); k < end; k++) {
                double deviation = double(in[at + k]) - shift[k];
                plain[k] += deviation, squares[k] += deviation * deviation;
            }
        for (ptrdiff_t half = width / 2; half >= components; half /= 2)
            for (ptrdiff_t k = 0; k < half; k++) plain[k] += plain[half + k], squares[k] += squares[half + k];
        for (ptrdiff_t k = 0; k < components; k++) sums[first + k] += plain[k], sums[size + first + k] += squares[k];
    }
}

inline void sum_deviations(int number, const void* in, ptrdiff_t count, ptrdiff_t size, const Map* maps, double* sums) {
    with_type(number, in, [&](auto typed) { sum_typed(typed, count, size, maps, sums); });
}

// An observation's noise follows from its env's stream and step count alone, so observing twice gives the same. The
// last observation of an episode counts as step -1, which can still be named once the next episode has begun.
template <class Real>
void add_noise_typed(
    const Real* in, Real* out, ptrdiff_t count, ptrdiff_t size, const double* std, uint32_t purpose,
    const Stream* streams, const int32_t* steps, const uint8_t* ended
) {
    Random::Storage storage{};
    int32_t moments[WIDTH] = {};
    float noise[WIDTH];
    for (ptrdiff_t first = 0; first < count; first += WIDTH) {
        const ptrdiff_t lanes = std::min<ptrdiff_t>(WIDTH, count - first);
        for (ptrdiff_t lane = 0; lane < lanes; lane++) {
            storage.streams[lane] = streams[first + lane];
            moments[lane] = ended[first + lane] ? -1 : steps[first + lane];
        }
        Random random(storage, storage.streams, nullptr, moments, purpose);
        for (ptrdiff_t k = 0; k < size; k++) {
            store(noise, random.normal());
            for (ptrdiff_t lane = 0, at = first * size + k; lane < lanes; lane++, at += size)
                out[at] = in[at] + Real(std[k]) * noise[lane];
        }
    }
}

template <class... Rest>
void add_noise(int number, const void* in, void* out, Rest... rest) {
    if (number == AS_FLOAT32)
        add_noise_typed(static_cast<const float*>(in), static_cast<float*>(out), rest...);
    else
        add_noise_typed(static_cast<const double*>(in), static_cast<double*>(out), rest...);
}

// Puts a frame on top of a stack of `depth`. The first of an episode gets the padding beneath it, or else itself.
INLINE void push_frame(
    char* stack, ptrdiff_t depth, const char* frame, ptrdiff_t bytes, bool first, const char* padding
) {
    if (first)
        for (ptrdiff_t k = 0; k < depth - 1; k++) std::memcpy(stack + k * bytes, padding ? padding : frame, bytes);
    else
        std::memmove(stack, stack + bytes, (depth - 1) * bytes);
    std::memcpy(stack + (depth - 1) * bytes, frame, bytes);
}

// One step of discounted returns, as Gymnasium's NormalizeReward takes it: a step that terminates counts alone.
// Each sample is a return, or `shift` for a step that is not valid. Returns how many are valid.
template <class Real>
ptrdiff_t discount_run(
    const Real* __restrict rewards, const uint8_t* __restrict terminated, const uint8_t* __restrict truncated,
    const uint8_t* __restrict valid, ptrdiff_t count, double gamma, double shift, double* __restrict returns,
    double* __restrict samples
) {
    int32_t taken = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        double kept = returns[i] * gamma, total = (terminated[i] ? 0 : kept) + rewards[i];
        samples[i] = valid[i] ? total : shift;
        double carried = valid[i] ? total : returns[i];
        returns[i] = (terminated[i] | truncated[i]) ? 0 : carried;
        taken += valid[i] != 0;
    }
    return taken;
}

template <class Real, class Count>
void add_steps(
    const Real* __restrict rewards, const Count* __restrict taken, ptrdiff_t count, double* __restrict returns,
    int64_t* __restrict lengths
) {
    for (ptrdiff_t i = 0; i < count; i++) {
        Real reward = rewards[i];
        returns[i] += taken[i] ? reward : 0;
        lengths[i] += taken[i];
    }
}

inline ptrdiff_t count_ends(const uint8_t* terminated, const uint8_t* truncated, ptrdiff_t count) {
    ptrdiff_t ends = 0;
    for (ptrdiff_t first = 0; first < count; first += 128) {
        uint8_t some = 0;  // bytes are summed four times as many at once as ints
        for (ptrdiff_t i = first; i < std::min(count, first + 128); i++) some += (terminated[i] | truncated[i]) != 0;
        ends += some;
    }
    return ends;
}

}  // namespace widestep
