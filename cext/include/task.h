// What a task's module is compiled against: the lane type, its random numbers, and structs of lanes.
#pragma once

#include <cstddef>

namespace widestep {

// NumPy's own random_standard_normal, which a task that draws normals in exact mode looks up as it is imported.
inline void* numpy_normal;

}  // namespace widestep

#if defined(WIDESTEP_EXACT)
#include <numpy/random/bitgen.h>

#include "lanes_exact.h"
#include "streams.h"

namespace widestep {

// Gymnasium's one generator an env, whatever the purpose.
class Random {
    Pcg64* generator;

public:
    struct Storage {};
    Random() = default;
    INLINE Random(Storage&, const Stream*, Pcg64* generator, const int32_t*, uint32_t) : generator(generator) {}
    static INLINE Random gathered(
        Storage& storage, const Stream*, Pcg64* generators, const int32_t* envs, int, uint32_t purpose
    ) {
        return Random(storage, nullptr, generators + *envs, nullptr, purpose);
    }
    INLINE real uniform(real low, real high) { return low + (high - low) * generator->unit(); }

    INLINE real normal() {
        auto next = [](void* pcg) { return static_cast<Pcg64*>(pcg)->next(); };
        auto unit = [](void* pcg) { return static_cast<Pcg64*>(pcg)->unit(); };
        bitgen_t bits = {generator, next, nullptr, unit, next};
        return reinterpret_cast<double (*)(bitgen_t*)>(numpy_normal)(&bits);
    }

    INLINE void within_disc(double radius, real& x, real& y) {
        do x = uniform(-radius, radius), y = uniform(-radius, radius);
        while (sqrt(square(x) + square(y)) >= radius);
    }
};

}  // namespace widestep
#else
#include "philox.h"
#endif

namespace widestep {

// A task's State, Params, Action and so on are structs with only `real` fields. These move them to and from memory.
template <class Struct>
constexpr int FIELDS = sizeof(Struct) / sizeof(real);

struct NoFields {};

template <class Struct, class Source>
INLINE void fill_fields(Struct& fields, Source source) {
    repeat<FIELDS<Struct>>([&](auto k) INLINED { reinterpret_cast<real*>(&fields)[k] = source(k); });
}

template <class Struct, class Float>
INLINE void broadcast_fields(Struct& fields, const Float* values, ptrdiff_t stride) {
    fill_fields(fields, [&](int k) INLINED { return real(values[k * stride]); });
}

template <class Struct, class Float>
INLINE void load_fields(Struct& fields, const Float* rows, ptrdiff_t stride) {
    fill_fields(fields, [&](int k) INLINED { return load(rows + k * stride); });
}

template <class Struct>
INLINE void store_fields(scalar* rows, ptrdiff_t stride, const Struct& fields) {
    repeat<FIELDS<Struct>>([&](auto k) INLINED {
        store(rows + k * stride, reinterpret_cast<const real*>(&fields)[k]);
    });
}

template <class Struct>
INLINE void store_transposed(float* rows, const Struct& fields) {
    store_rows<FIELDS<Struct>>(rows, reinterpret_cast<const real*>(&fields));
}

// Writes WIDTH rows of the struct's last `count` fields. It is slower than store_transposed, and much less code.
template <class Item, class Struct>
INLINE void store_last_fields(Item* rows, ptrdiff_t count, const Struct& fields) {
    const scalar* columns = reinterpret_cast<const scalar*>(&fields + 1) - count * WIDTH;
    for (ptrdiff_t k = 0; k < count; k++)
        repeat<WIDTH>([&](auto lane) INLINED { rows[lane * count + k] = Item(columns[k * WIDTH + lane]); });
}

INLINE real gather(const scalar* row, const int32_t* envs) {
    scalar values[WIDTH];
    for (int i = 0; i < WIDTH; i++) values[i] = row[envs[i]];
    return load(values);
}

// A parameter with a negative offset is the same for all envs; the others have a row at that offset.
// This keeps them all in memory, where a loop over envs overwrites only the others. In registers they would not fit.
template <class Struct>
class ParamRows {
    int varying[FIELDS<Struct>], count;
    const scalar* row[FIELDS<Struct>];

public:
    INLINE void point_at(const scalar* rows, const ptrdiff_t* offsets) {
        count = 0;
        for (int k = 0; k < FIELDS<Struct>; k++)
            if (offsets[k] >= 0) varying[count] = k, row[count++] = rows + offsets[k];
    }

    INLINE void load_into(Struct& params, ptrdiff_t env) const {
        for (int k = 0; k < count; k++) reinterpret_cast<real*>(&params)[varying[k]] = load(row[k] + env);
        __asm__("" : "+m"(params));  // or GCC loads them all at once, only to spill them
    }
};

template <class Struct>
INLINE void gather_params(
    Struct& params, const double* shared, const scalar* rows, const ptrdiff_t* offsets, const int32_t* envs
) {
    fill_fields(params, [&](int k) INLINED {
        return offsets[k] < 0 ? real(shared[k]) : gather(rows + offsets[k], envs);
    });
}

template <class Struct>
INLINE void broadcast_params(Struct& params, const double* shared, const scalar* rows, const ptrdiff_t* offsets) {
    fill_fields(params, [&](int k) INLINED { return real(offsets[k] < 0 ? shared[k] : rows[offsets[k]]); });
}

// Asks for the cache lines of WIDTH items, starting some turns of a loop after `first`. They need not exist.
template <class Item>
INLINE void prefetch_ahead(const Item* row, ptrdiff_t first) {
    constexpr int AHEAD = 128, LINES = (WIDTH * sizeof(Item) + 63) / 64;
    uintptr_t address = uintptr_t(row) + (first + AHEAD) * sizeof(Item);
    repeat<LINES>([&](auto k) INLINED { __builtin_prefetch(reinterpret_cast<const void*>(address + 64 * k)); });
}

// Collects the shapes of the env in the first lane, as rows of (kind, x, y, angle, width, height, r, g, b).
struct Scene {
    float* rows;  // null only counts them
    int count;

    INLINE void add(int kind, real x, real y, real angle, real width, real height, uint32_t rgb) {
        if (rows) {
            double row[] = {
                double(kind), first_lane(x), first_lane(y), first_lane(angle), first_lane(width), first_lane(height),
                (rgb >> 16) / 255.0, (rgb >> 8 & 255) / 255.0, (rgb & 255) / 255.0,
            };
            for (double value : row) *rows++ = float(value);
        }
        count++;
    }
};

}  // namespace widestep
