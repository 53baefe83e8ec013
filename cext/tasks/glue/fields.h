// A task keeps its state, parameters, action and so on in structs whose members are all of the type `real`. These
// functions move such structs to and from memory, by treating each as an array of `real`.
#pragma once

#include <cstddef>

#include "simd/real.h"

// Declares the members of a struct, and records their names so that Python can bind values to them by name.
#define NAMED(Type, ...) \
    Type __VA_ARGS__;    \
    static constexpr const char* NAMES = #__VA_ARGS__

namespace widestep {
inline namespace {

template <class Struct>
constexpr int FIELDS = sizeof(Struct) / sizeof(real);

struct NoFields {
    static constexpr const char* NAMES = "";
};

template <class Struct>
INLINE real& field(Struct& fields, int k) {
    return reinterpret_cast<real*>(&fields)[k];
}

// Sets each field k to source(k).
template <class Struct, class Source>
INLINE void fill_fields(Struct& fields, Source source) {
    repeat<FIELDS<Struct>>([&](auto k) INLINED { field(fields, k) = source(k); });
}

// Gives every lane the same values, which lie `stride` apart.
template <class Struct, class Float>
INLINE void broadcast_fields(Struct& fields, const Float* values, ptrdiff_t stride) {
    fill_fields(fields, [&](int k) INLINED { return real(values[k * stride]); });
}

template <class Struct>
INLINE Struct zeros() {
    Struct fields;
    fill_fields(fields, [](int) INLINED { return real(0.0); });
    return fields;
}

// Writes WIDTH records, each with all of the struct's fields.
template <class Struct>
INLINE void store_transposed(float* records, const Struct& fields) {
    store_rows<FIELDS<Struct>>(records, reinterpret_cast<const real*>(&fields));
}

// Writes WIDTH records of the struct's last `count` fields. It is slower than store_transposed, but far less code.
template <class Item, class Struct>
INLINE void store_last_fields(Item* records, ptrdiff_t count, const Struct& fields) {
    const scalar* columns = reinterpret_cast<const scalar*>(&fields + 1) - count * WIDTH;
    for (ptrdiff_t k = 0; k < count; k++)
        repeat<WIDTH>([&](auto lane) INLINED { records[lane * count + k] = Item(columns[k * WIDTH + lane]); });
}

// Loads the entries of WIDTH listed envs from a row.
INLINE real gather(const scalar* row, const int32_t* envs) {
    scalar values[WIDTH];
    for (int i = 0; i < WIDTH; i++) values[i] = row[envs[i]];
    return load(values);
}

// Loads the parameters that differ between envs, and leaves the shared ones as they are. The parameters would not all
// fit in registers, so this keeps the struct in memory.
template <class Struct>
class ParamRows {
    int varying[FIELDS<Struct>], count = 0;
    const scalar* row[FIELDS<Struct>];

public:
    // A shared parameter has a negative offset.
    INLINE void point_at(const void* rows, const ptrdiff_t* offsets) {
        for (int k = 0; k < FIELDS<Struct>; k++)
            if (offsets[k] >= 0) varying[count] = k, row[count++] = static_cast<const scalar*>(rows) + offsets[k];
    }

    INLINE void load_into(Struct& params, ptrdiff_t env) const {
        for (int k = 0; k < count; k++) field(params, varying[k]) = load(row[k] + env);
        __asm__("" : "+m"(params));  // Without this, GCC loads every parameter at once, only to spill them.
    }
};

// Prefetches WIDTH items that a loop now at `first` will reach a few turns later. They may lie past the row's end.
template <int AHEAD = 128, class Item>
INLINE void prefetch_ahead(const Item* row, ptrdiff_t first) {
    constexpr int LINES = (WIDTH * sizeof(Item) + 63) / 64;
    uintptr_t address = uintptr_t(row) + (first + AHEAD) * sizeof(Item);
    repeat<LINES>([&](auto k) INLINED { __builtin_prefetch(reinterpret_cast<const void*>(address + 64 * k)); });
}

}  // namespace
}  // namespace widestep
