// Adds the contacts between links to the solution of the tree, by the Woodbury identity.
//
// Let H be the tree's matrix and b its force, from articulated.h. Factor each contact's W as L L', and let G be all the
// rows L' J. The contacts then exert the force G' y on the joints, where
//
//   (1 + G H^-1 G') y = L' aref - G H^-1 b
//
// The inward pass turns any joint forces x into free forces x~, such that x' H^-1 z is the sum over the dofs of
// x~ z~ / inertia. So each row of G needs just one inward pass of its forces, and no outward pass.
#pragma once

#include "tasks/spatial/mechanics/articulated.h"
#include "tasks/spatial/mechanics/contacts.h"

namespace widestep::spatial {
inline namespace {

// Returns the lanes in which link l is the link `other`, or one of its ancestors.
INLINE flag carries(const Model& m, int l, const real& other) { return is_among(other, l, m.links[l].end_link); }

INLINE bool reaches(const Model& m, const Slot& slot, const Limb& limb) {
    return any_lane(carries(m, limb.first_link, slot.link1) | carries(m, limb.first_link, slot.link2));
}

INLINE real* jacobian_row(const Model& m, const Data& d, int slot, int row) {
    return d.jacobians + (3 * slot + row) * m.nv();
}

// Returns J x for a slot.
OUT_OF_LINE Vector jacobian_times(const Model& m, const Data& d, int s, const real* x) {
    Vector product = zero_vector();
    for (int k = 0; k < d.slots[s].rows; k++) {
        const real* row = jacobian_row(m, d, s, k);
        real sum = 0.0;
        for (int j = 0; j < m.nv(); j++) sum = sum + row[j] * x[j];
        product[k] = sum;
    }
    return product;
}

// Fills in each slot's Jacobian and aref. A row is the motion of the point on link2 less that on link1, in one
// direction.
OUT_OF_LINE void prepare_slots(const Model& m, Data& d) {
    for (int s = 0; s < d.slot_count; s++) {
        Slot& slot = d.slots[s];
        for (int k = 0; k < slot.rows; k++) {
            real* row = jacobian_row(m, d, s, k);
            for (int l = 1; l < m.links.count; l++) {
                const Link& link = m.links[l];
                flag carries2 = carries(m, l, slot.link2), moves = carries(m, l, slot.link1) ^ carries2;
                if (!any_lane(moves)) {
                    std::fill(row + link.first_dof, row + link.end_dof, real(0.0));
                    continue;
                }
                Vector force = zero_unless(moves, where(carries2, 1.0, -1.0)) * slot.frame[k];
                Vector torque = cross(slot.point - d.frames[l].position, force);
                for (int j = link.first_dof; j < link.first_hinge; j++) row[j] = dot(d.dofs[j].axis, force);
                for (int j = link.first_hinge; j < link.end_dof; j++) row[j] = dot(d.dofs[j].axis, torque);
            }
        }
        slot.aref = reference_acceleration(slot.spring, slot.damping, slot.friction_damping,
                                           jacobian_times(m, d, s, d.evaluated_qvel));
        slot.residual = where((slot.id == slot.previous_id) & (slot.id >= 0.0), slot.residual, sticking_residual());
    }
}

// Turns the joint forces of one of a slot's rows into free forces, in place. They stay zero on limbs that it misses.
OUT_OF_LINE void pass_row_inward(const Model& m, Data& d, const Slot& slot, real* row) {
    for (int k = int(m.limbs.count) - 1; k >= 0; k--) {
        const Limb& limb = m.limbs[k];
        if (!reaches(m, slot, limb)) continue;
        Spatial force = zero_spatial();
        for (int child = limb.first_child; child >= 0; child = m.limbs[child].next_sibling)
            if (reaches(m, slot, m.limbs[child])) force = force + d.limb_forces[child];
        for (int l = limb.end_link - 1; l >= limb.first_link; l--) {
            const Link& link = m.links[l];
            auto pass = [&](int j, const Vector& part) INLINED {
                row[j] = row[j] + dot(d.dofs[j].axis, part);
                force = force - row[j] * d.dofs[j].gain;
            };
            for (int j = link.end_dof - 1; j >= link.first_hinge; j--) pass(j, force.angular);
            for (int j = link.first_hinge - 1; j >= link.first_dof; j--) pass(j, force.linear);
            if (link.parent) force = force_from(d.links[l].offset, force);
        }
        d.limb_forces[k] = force;
    }
}

// Returns the Cholesky factor of a contact's W. That may be singular, so a pivot of mere rounding error counts as 0.
INLINE Matrix cholesky(const Symmetric& W) {
    constexpr double ROUNDING = EXACT ? 1e-14 : 2e-6;
    auto inverse_root = [](real pivot, real diagonal) INLINED {
        return zero_unless(pivot > ROUNDING * diagonal, 1.0 / sqrt(pivot));
    };
    Vector first = inverse_root(W.xx, 0.0) * Vector{W.xx, W.xy, W.xz};
    real yy = W.yy - square(first.y);
    Vector second = inverse_root(yy, W.yy) * Vector{0.0, yy, W.yz - first.y * first.z};
    real zz = W.zz - square(first.z) - square(second.z);
    return {first, second, {0.0, 0.0, inverse_root(zz, W.zz) * zz}};
}

// Writes the rows of G as free forces, and L' aref beside them. Returns how many there are. Rows of zeros are left out.
OUT_OF_LINE int write_coupling_rows(const Model& m, Data& d) {
    const int nv = m.nv();
    int count = 0;
    for (int s = 0; s < d.slot_count; s++) {
        const Slot& slot = d.slots[s];
        const Matrix L = cholesky(stiffness_at(m, slot, slot.residual));
        for (int k = 0; k < slot.rows; k++) {
            if (!any_lane(L[k][k] > 0.0)) continue;
            real* row = d.coupling_rows + count * nv;
            std::fill_n(row, nv, real(0.0));
            for (int i = k; i < slot.rows; i++) {
                const real *jacobian = jacobian_row(m, d, s, i), weight = L[k][i];
                for (int j = 0; j < nv; j++) row[j] = row[j] + weight * jacobian[j];
            }
            pass_row_inward(m, d, slot, row);
            d.coupling_forces[count++] = dot(L[k], slot.aref);
        }
    }
    return count;
}

// Adds the free forces of the contacts between links to those of the tree. It solves for y by an L D L' factorisation,
// whose row i holds row i of L and then 1 / D.
OUT_OF_LINE void add_coupling_forces(const Model& m, Data& d, real* free_forces) {
    const int nv = m.nv(), count = write_coupling_rows(m, d);
    real *y = d.coupling_forces, *scaled = d.scaled_row;
    auto factor_row = [&](int i) { return d.coupling_matrix + i * (i + 1) / 2; };
    auto product = [&](const real* other) INLINED {
        real sum = 0.0;
        for (int j = 0; j < nv; j++) sum = sum + scaled[j] * other[j];
        return sum;
    };
    for (int i = 0; i < count; i++) {
        const real* row = d.coupling_rows + i * nv;
        real* factors = factor_row(i);
        for (int j = 0; j < nv; j++) scaled[j] = row[j] * d.dofs[j].inverse_inertia;
        for (int k = 0; k < i; k++) {
            real entry = product(d.coupling_rows + k * nv);
            for (int n = 0; n < k; n++) entry = entry - factors[n] * factor_row(k)[n];
            factors[k] = entry;
        }
        real pivot = 1.0 + product(row), force = y[i] - product(free_forces);
        for (int k = 0; k < i; k++) {
            real multiplier = factors[k] * factor_row(k)[k];
            pivot = pivot - multiplier * factors[k], force = force - multiplier * y[k];
            factors[k] = multiplier;
        }
        factors[i] = 1.0 / maximum(pivot, 1.0), y[i] = force;  // Only rounding can take a pivot below 1.
    }
    for (int i = 0; i < count; i++) y[i] = y[i] * factor_row(i)[i];
    for (int i = count - 1; i >= 0; i--) {
        const real *row = d.coupling_rows + i * nv, force = y[i];
        for (int k = 0; k < i; k++) y[k] = y[k] - factor_row(i)[k] * force;
        for (int j = 0; j < nv; j++) free_forces[j] = free_forces[j] + force * row[j];
    }
}

}  // namespace
}  // namespace widestep::spatial
