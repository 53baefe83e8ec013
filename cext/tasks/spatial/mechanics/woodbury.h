// Solves the dense equations of coupling.h, and adds the resulting free forces to those of the tree.
//
// The work grows as the cube of the rows, and one crowded env would make all the lanes pay for its rows. So the
// equations may instead be solved for one env at a time, with only its own rows. Both ways give the same bits.
#pragma once

#include <cmath>
#include <type_traits>

#include "tasks/spatial/mechanics/data.h"

namespace widestep::spatial {
inline namespace {

// This solves (1 + A diag(weights) A') y = b, where A has `count` rows and `size` columns. For one env, the lanes hold
// neighbouring rows. Otherwise each lane has an env of its own.
template <bool IS_ONE_ENV>
class DenseSystem {
    using Number = std::conditional_t<IS_ONE_ENV, scalar, real>;
    static constexpr int ROWS_IN_VECTOR = IS_ONE_ENV ? WIDTH : 1, GROUP = 4;

    Data& d;
    const int count, size;
    const int vectors = (count + ROWS_IN_VECTOR - 1) / ROWS_IN_VECTOR;  // A column has this many.
    real *const columns = d.coupling_columns, *const weighted = columns + size * vectors;

    static INLINE Number& entry(real* column, int row) { return reinterpret_cast<Number*>(column)[row]; }

    // The matrix is symmetric, so a column is valid only from the diagonal down.
    INLINE real* matrix_column(int k) const { return d.coupling_matrix + k * vectors; }

    // Several sums are under way at once, which hides the latency of adding.
    INLINE void multiply_rows() const {
        for (int first = 0; first < count; first += GROUP) {
            int rows[GROUP];
            for (int n = 0; n < GROUP; n++) rows[n] = std::min(first + n, count - 1);
            for (int v = first / ROWS_IN_VECTOR; v < vectors; v++) {
                real sums[GROUP] = {0.0, 0.0, 0.0, 0.0};
                for (int j = 0; j < size; j++)
                    repeat<GROUP>([&](auto n) INLINED {
                        sums[n] = sums[n] + weighted[j * vectors + v] * entry(columns + j * vectors, rows[n]);
                    });
                repeat<GROUP>([&](auto n) INLINED { matrix_column(rows[n])[v] = sums[n]; });
            }
        }
    }

public:
    INLINE DenseSystem(Data& d, int count, int size) : d(d), count(count), size(size) {}

    // Fills in column j of A, whose entry i is `value(i)`.
    template <class Value>
    INLINE void set_column(int j, const real& weight, Value value) const {
        real* column = columns + j * vectors;
        column[vectors - 1] = 0.0;
        for (int i = 0; i < count; i++) entry(column, i) = value(i);
        weighted[j * vectors] = weight;  // `solve` multiplies, by which time the entries have reached the cache.
    }

    // Replaces b with y, by an L D L' factorisation.
    OUT_OF_LINE void solve(Number* y) const {
        for (int j = 0; j < size; j++)
            for (int v = vectors - 1; v >= 0; v--)
                weighted[j * vectors + v] = columns[j * vectors + v] * weighted[j * vectors];
        multiply_rows();
        for (int k = 0; k < count; k++) entry(matrix_column(k), k) = 1 + entry(matrix_column(k), k);
        for (int n = 0; n < count; n++) {
            real *column = matrix_column(n), *unscaled = columns;
            real inverse = 1.0 / maximum(entry(column, n), 1.0);  // Only rounding can take a pivot below 1.
            for (int v = n / ROWS_IN_VECTOR; v < vectors; v++) unscaled[v] = column[v], column[v] = column[v] * inverse;
            for (int k = n + 1; k < count; k++) {
                const Number multiplier = entry(column, k);
                real* later = matrix_column(k);
                for (int v = k / ROWS_IN_VECTOR; v < vectors; v++) later[v] = later[v] - unscaled[v] * multiplier;
                y[k] = y[k] - multiplier * y[n];
            }
            y[n] = y[n] * entry(&inverse, 0);
        }
        for (int i = count - 1; i >= 0; i--)
            for (int k = 0; k < i; k++) y[k] = y[k] - entry(matrix_column(k), i) * y[i];
    }
};

// Solves for one env's G' y directly, as (1 + G' G) x = G' b, where G is scaled so that H is 1.
OUT_OF_LINE void solve_for_joints(const Model& m, Data& d, int lane, int count, real* free_forces) {
    const int nv = m.nv();
    const DenseSystem<true> system(d, nv, count);
    scalar *x = lanes_of(*d.lane_forces), *roots = x + nv;
    for (int j = 0; j < nv; j++) roots[j] = std::sqrt(lanes_of(d.dofs[j].inverse_inertia)[lane]), x[j] = 0;
    for (int i = 0; i < count; i++) {
        const real* row = d.coupling_rows + d.own_rows[i] * nv;
        scalar& force = lanes_of(d.coupling_forces[d.own_rows[i]])[lane];
        system.set_column(i, 1.0, [&](int j) {
            const scalar scaled = lanes_of(row[j])[lane] * roots[j];
            return x[j] += scaled * force, scaled;
        });
        force = 0;
    }
    system.solve(x);
    for (int j = 0; j < nv; j++) lanes_of(free_forces[j])[lane] += x[j] / roots[j];
}

// Solves for one env's y. If it is crowded, it adds its forces itself, and leaves y at zero.
OUT_OF_LINE void solve_one_env(const Model& m, Data& d, int lane, int all_rows, real* free_forces) {
    const int nv = m.nv();
    int *own = d.own_rows, count = 0;
    for (int i = 0; i < all_rows; i++) own[count] = i, count += lanes_of(d.coupling_pivots[i])[lane] > 0;
    if (count == 0) return;
    if (count > crowded_rows(m)) return solve_for_joints(m, d, lane, count, free_forces);
    const DenseSystem<true> system(d, count, nv);
    for (int j = 0; j < nv; j++)
        system.set_column(j, lanes_of(d.dofs[j].inverse_inertia)[lane],
                          [&](int i) { return lanes_of(d.coupling_rows[own[i] * nv + j])[lane]; });
    scalar* y = lanes_of(*d.lane_forces);
    for (int i = 0; i < count; i++) y[i] = lanes_of(d.coupling_forces[own[i]])[lane];
    system.solve(y);
    for (int i = 0; i < count; i++) lanes_of(d.coupling_forces[own[i]])[lane] = y[i];
}

// The costs are rough counts of products of two rows.
INLINE bool is_better_one_by_one(const Model& m, const Data& d, int count, flag lanes) {
    if (count > crowded_rows(m)) return true;
    if (count <= 6) return false;
    real own = 0.0;
    for (int i = 0; i < count; i++) own = own + zero_unless(lanes & (d.coupling_pivots[i] > 0.0), 1.0);
    double cost = 0;
    for (int lane = 0; lane < WIDTH; lane++) cost += lanes_of(own)[lane] * (lanes_of(own)[lane] / WIDTH + 8);
    return cost < count * count;
}

// Adds the free forces of the first `count` rows of G to those of the tree. Only the chosen lanes get the right sum.
OUT_OF_LINE void add_coupling_forces(const Model& m, Data& d, int count, flag lanes, real* free_forces) {
    const int nv = m.nv();
    real* y = d.coupling_forces;
    for (int i = 0; i < count; i++) {
        real sum = 0.0;
        for (int j = 0; j < nv; j++)
            sum = sum + (d.coupling_rows[i * nv + j] * d.dofs[j].inverse_inertia) * free_forces[j];
        y[i] = y[i] - sum;
    }
    if (is_better_one_by_one(m, d, count, lanes)) {
        for_each_lane(lanes, [&](int lane) { solve_one_env(m, d, lane, count, free_forces); });
    } else {
        const DenseSystem<false> system(d, count, nv);
        for (int j = 0; j < nv; j++)
            system.set_column(j, d.dofs[j].inverse_inertia, [&](int i) { return d.coupling_rows[i * nv + j]; });
        system.solve(y);
    }
    for (int i = count - 1; i >= 0; i--) {
        const real *row = d.coupling_rows + i * nv, force = y[i];
        for (int j = 0; j < nv; j++) free_forces[j] = free_forces[j] + force * row[j];
    }
}

}  // namespace
}  // namespace widestep::spatial
