// Solves the dense equations of coupling.h, and adds the resulting free forces to those of the tree.
//
// The work grows as the cube of the rows, and one crowded env would make all the lanes pay for its rows. So the
// equations may instead be solved for one env at a time, with only its own rows. Both ways give the same bits.
#pragma once

#include <type_traits>

#include "tasks/spatial/mechanics/data.h"

namespace widestep::spatial {
inline namespace {

// These are the equations of all the lanes if Number is `real`, or those of one env if it is `scalar`.
template <class Number>
struct DenseSystem {
    int count, size;         // This many rows have `size` entries each.
    const Number* columns;   // Entry j of row i is at j * count + i.
    const Number* weights;   // Each column has one.
    Number *matrix, *y;

    static INLINE bool is_zero(const Number& x) {
        if constexpr (std::is_same_v<Number, real>) return false;
        else return x == 0;
    }

    // The matrix is symmetric, so only its entries from the diagonal down are stored, column by column.
    INLINE Number* from_diagonal(int k) const { return matrix + k * count - k * (k - 1) / 2; }

    // Writes the matrix 1 + rows diag(weights) rows', without its 1.
    INLINE void multiply_rows(Number* __restrict scaled) const {
        std::fill_n(matrix, count * (count + 1) / 2, Number(0.0));
        for (int j = 0; j < size; j++) {
            const Number* column = columns + j * count;
            for (int i = 0; i < count; i++) scaled[i] = column[i] * weights[j];
            for (int k = 0; k < count; k++) {
                const Number entry = column[k];
                if (is_zero(entry)) continue;
                Number* __restrict sums = from_diagonal(k) - k;
                for (int i = k; i < count; i++) sums[i] = sums[i] + scaled[i] * entry;
            }
        }
    }

    // Replaces y with the solution, by an L D L' factorisation. `scratch` has an entry for each row.
    OUT_OF_LINE void solve(Number* __restrict scratch) const {
        multiply_rows(scratch);
        for (int k = 0; k < count; k++) *from_diagonal(k) = 1 + *from_diagonal(k);
        for (int n = 0; n < count; n++) {
            Number* column = from_diagonal(n) - n;
            Number inverse;  // Only rounding can take a pivot below 1.
            if constexpr (std::is_same_v<Number, real>) inverse = 1.0 / maximum(column[n], 1.0);
            else inverse = 1 / (column[n] > 1 ? column[n] : 1);
            for (int i = n + 1; i < count; i++) scratch[i] = column[i], column[i] = column[i] * inverse;
            for (int k = n + 1; k < count; k++) {
                const Number multiplier = column[k];
                Number* __restrict later = from_diagonal(k) - k;
                for (int i = k; i < count; i++) later[i] = later[i] - scratch[i] * multiplier;
                y[k] = y[k] - multiplier * y[n];
            }
            y[n] = y[n] * inverse;
        }
        for (int i = count - 1; i >= 0; i--)
            for (int k = 0; k < i; k++) y[k] = y[k] - from_diagonal(k)[i - k] * y[i];
    }
};

// With more rows than this, it is cheaper to solve for the joints' forces than for the rows'.
INLINE int crowded_rows(const Model& m) { return 2 * m.nv(); }

// Solves for one env's G' y, in the form (1 + G' G) x = G' y, where G is scaled so that H is 1.
OUT_OF_LINE void solve_for_joints(const Model& m, Data& d, int lane, const int* own, int count, real* free_forces) {
    const int nv = m.nv();
    scalar *rows = lanes_of(*d.coupling_columns), *ones = lanes_of(*d.coupling_weights), *x = lanes_of(*d.lane_forces);
    scalar* roots = x + nv;
    for (int j = 0; j < nv; j++) roots[j] = std::sqrt(lanes_of(d.dofs[j].inverse_inertia)[lane]), x[j] = 0;
    for (int i = 0; i < count; i++) {
        ones[i] = 1;
        for (int j = 0; j < nv; j++) {
            rows[i * nv + j] = lanes_of(d.coupling_rows[own[i] * nv + j])[lane] * roots[j];
            x[j] += rows[i * nv + j] * lanes_of(d.coupling_forces[own[i]])[lane];
        }
    }
    DenseSystem<scalar>{nv, count, rows, ones, lanes_of(*d.coupling_matrix), x}.solve(lanes_of(*d.coupling_scratch));
    for (int j = 0; j < nv; j++) lanes_of(free_forces[j])[lane] += x[j] / roots[j];
}

// Solves for one env's y. If it is crowded, it adds its forces itself, and leaves y at zero.
OUT_OF_LINE void solve_one_env(const Model& m, Data& d, int lane, int all_rows, real* free_forces) {
    const int nv = m.nv();
    int *own = d.own_rows, count = 0;
    for (int i = 0; i < all_rows; i++)
        if (lanes_of(d.coupling_pivots[i])[lane] > 0) own[count++] = i;
    scalar *columns = lanes_of(*d.coupling_columns), *weights = lanes_of(*d.coupling_weights), *y = lanes_of(*d.lane_forces);
    if (count > crowded_rows(m)) {
        solve_for_joints(m, d, lane, own, count, free_forces);
        std::fill_n(y, count, scalar(0));
    } else if (count) {
        for (int j = 0; j < nv; j++) weights[j] = lanes_of(d.dofs[j].inverse_inertia)[lane];
        for (int i = 0; i < count; i++) {
            y[i] = lanes_of(d.coupling_forces[own[i]])[lane];
            for (int j = 0; j < nv; j++) columns[j * count + i] = lanes_of(d.coupling_rows[own[i] * nv + j])[lane];
        }
        DenseSystem<scalar>{count, nv, columns, weights, lanes_of(*d.coupling_matrix), y}.solve(lanes_of(*d.coupling_scratch));
    }
    for (int i = 0; i < count; i++) lanes_of(d.coupling_forces[own[i]])[lane] = y[i];
}

INLINE bool is_better_one_by_one(const Model& m, const Data& d, int count) {
    if (count <= std::min(6, crowded_rows(m))) return false;
    real own = 0.0;
    for (int i = 0; i < count; i++) own = own + zero_unless(d.coupling_pivots[i] > 0.0, 1.0);
    double cost = 0;
    for (int lane = 0; lane < WIDTH; lane++) cost += lanes_of(own)[lane] * (lanes_of(own)[lane] / 4 + 6);
    return cost < count * count || any_lane(own > crowded_rows(m));
}

// Adds the free forces of the first `count` rows of G to those of the tree.
OUT_OF_LINE void add_coupling_forces(const Model& m, Data& d, int count, real* free_forces) {
    const int nv = m.nv();
    real* y = d.coupling_forces;
    for (int i = 0; i < count; i++) {
        real sum = 0.0;
        for (int j = 0; j < nv; j++) sum = sum + (d.coupling_rows[i * nv + j] * d.dofs[j].inverse_inertia) * free_forces[j];
        y[i] = y[i] - sum;
    }
    if (is_better_one_by_one(m, d, count)) {
        for (int lane = 0; lane < WIDTH; lane++) solve_one_env(m, d, lane, count, free_forces);
    } else {
        for (int j = 0; j < nv; j++) {
            d.coupling_weights[j] = d.dofs[j].inverse_inertia;
            for (int i = 0; i < count; i++) d.coupling_columns[j * count + i] = d.coupling_rows[i * nv + j];
        }
        DenseSystem<real>{count, nv, d.coupling_columns, d.coupling_weights, d.coupling_matrix, y}.solve(d.coupling_scratch);
    }
    for (int i = count - 1; i >= 0; i--) {
        const real *row = d.coupling_rows + i * nv, force = y[i];
        for (int j = 0; j < nv; j++) free_forces[j] = free_forces[j] + force * row[j];
    }
}

}  // namespace
}  // namespace widestep::spatial
