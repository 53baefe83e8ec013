// Adds the coupled rows, and the contacts between links, to the solution of the tree, by the Woodbury identity.
//
// Let H be the tree's matrix and b its force, from articulated.h. Factor each constraint's W as L L', and let G be all
// the rows L' J. The constraints then exert the force G' y on the joints, where
//
//   (1 + G H^-1 G') y = L' aref - G H^-1 b
//
// The inward pass turns any joint forces x into free forces x~, such that x' H^-1 z is the sum over the dofs of
// x~ z~ / inertia. So each row of G needs just one inward pass of its forces, and no outward pass.
//
// This file writes the rows, and woodbury.h solves for y.
#pragma once

#include "tasks/spatial/mechanics/articulated.h"
#include "tasks/spatial/mechanics/contacts.h"

namespace widestep::spatial {
inline namespace {

// Returns the lanes in which link l is the link `other`, or one of its ancestors.
INLINE flag carries(const Model& m, int l, const real& other) { return is_among(other, l, m.links[l].end_link); }

// With no pair of links, a row may reach any limb.
INLINE bool reaches(const Model& m, const LinkPair* ends, const Limb& limb) {
    return !ends || any_lane(carries(m, limb.first_link, ends->link1) | carries(m, limb.first_link, ends->link2));
}

template <class Contact>
INLINE real* jacobian_row(const Model& m, const Contacts<Contact>& list, int slot, int row) {
    return list.jacobians + (Contact::ROWS * slot + row) * m.nv();
}

INLINE real row_times(const Model& m, const real* row, const real* x) {
    real sum = 0.0;
    for (int j = 0; j < m.nv(); j++) sum = sum + row[j] * x[j];
    return sum;
}

// Returns J x for a slot.
template <class Contact, class Rows = typename Contact::Residual>
OUT_OF_LINE Rows jacobian_times(const Model& m, const Contacts<Contact>& list, int s, const real* x) {
    Rows product = zeros<Rows>();
    for (int k = 0; k < list.slots[s].rows; k++) product[k] = row_times(m, jacobian_row(m, list, s, k), x);
    return product;
}

// Writes the motion of link2 less that of link1, along `direction` at a point, or about it if there is no point.
OUT_OF_LINE void write_jacobian(const Model& m, const Data& d, const LinkPair& ends, const Vector& direction,
                                const Vector* point, real* row) {
    for (int l = 1; l < m.links.count; l++) {
        const Link& link = m.links[l];
        flag carries2 = carries(m, l, ends.link2), moves = carries(m, l, ends.link1) ^ carries2;
        if (!any_lane(moves)) {
            std::fill(row + link.first_dof, row + link.end_dof, real(0.0));
            continue;
        }
        const Vector force = zero_unless(moves, where(carries2, 1.0, -1.0)) * direction;
        const Vector torque = point ? cross(*point - d.frames[l].position, force) : force;
        for (int j = link.first_dof; j < link.first_hinge; j++) row[j] = point ? dot(d.dofs[j].axis, force) : 0.0;
        for (int j = link.first_hinge; j < link.end_dof; j++) row[j] = dot(d.dofs[j].axis, torque);
    }
}

// Fills in each slot's Jacobian and aref.
template <class Contact>
OUT_OF_LINE void prepare_slots(const Model& m, Data& d, Contacts<Contact>& list) {
    for (int s = 0; s < list.slot_count; s++) {
        Slot<Contact>& slot = list.slots[s];
        for (int k = 0; k < std::min(slot.rows, 3); k++)
            write_jacobian(m, d, slot, slot.frame[k], &slot.point, jacobian_row(m, list, s, k));
        if constexpr (IS_ROLLING<Contact>)
            for (int k = 3; k < slot.rows; k++)
                write_jacobian(m, d, slot, slot.spin_frame[k - 3], nullptr, jacobian_row(m, list, s, k));
        slot.aref = reference_acceleration(slot.spring, slot.damping, slot.friction_damping,
                                           jacobian_times(m, list, s, d.evaluated_qvel));
        slot.residual =
            where((slot.id == slot.previous_id) & (slot.id >= 0.0), slot.residual, first_residual(d, slot.aref));
    }
}

// Turns the joint forces of some consecutive rows into free forces, in place. They stay zero on limbs that they miss.
// Each dof must wait for the one before it, so several rows take hardly longer than one.
template <int ROWS>
OUT_OF_LINE void pass_rows_inward(const Model& m, Data& d, const LinkPair* ends, real* rows) {
    const int nv = m.nv();
    for (int k = int(m.limbs.count) - 1; k >= 0; k--) {
        const Limb& limb = m.limbs[k];
        if (!reaches(m, ends, limb)) continue;
        Spatial forces[ROWS];
        auto for_each_row = [&](auto visit)
                                INLINED { repeat<ROWS>([&](auto n) INLINED { visit(forces[n], int(n)); }); };
        for_each_row([](Spatial& force, int) INLINED { force = zero_spatial(); });
        for (int child = limb.first_child; child >= 0; child = m.limbs[child].next_sibling)
            if (reaches(m, ends, m.limbs[child]))
                for_each_row([&](Spatial& force, int n) INLINED { force = force + d.limb_forces[ROWS * child + n]; });
        for (int l = limb.end_link - 1; l >= limb.first_link; l--) {
            const Link& link = m.links[l];
            auto pass = [&](int j, Vector Spatial::*part) INLINED {
                for_each_row([&](Spatial& force, int n) INLINED {
                    const real entry = rows[n * nv + j] = rows[n * nv + j] + dot(d.dofs[j].axis, force.*part);
                    force = force - entry * d.dofs[j].gain;
                });
            };
            for (int j = link.end_dof - 1; j >= link.first_hinge; j--) pass(j, &Spatial::angular);
            for (int j = link.first_hinge - 1; j >= link.first_dof; j--) pass(j, &Spatial::linear);
            if (link.parent)
                for_each_row([&](Spatial& force, int) INLINED { force = force_from(d.links[l].offset, force); });
        }
        for_each_row([&](Spatial& force, int n) INLINED { d.limb_forces[ROWS * k + n] = force; });
    }
}

// Does that for the rows from `first` up to `end`.
INLINE void pass_rows_inward(const Model& m, Data& d, const LinkPair* ends, int first, int end) {
    for (; first + 3 <= end; first += 3) pass_rows_inward<3>(m, d, ends, d.coupling_rows + first * m.nv());
    for (; first < end; first++) pass_rows_inward<1>(m, d, ends, d.coupling_rows + first * m.nv());
}

INLINE Vector column_of(const Symmetric& W, int k) { return W.full()[k]; }

INLINE Spatial column_of(const RollingStiffness& W, int k) {
    Spatial unit = zero_spatial();
    unit[k] = 1.0;
    return W * unit;
}

// Writes the columns of the Cholesky factor of a contact's W. That may be singular, so a pivot of mere rounding error
// counts as 0.
template <int ROWS, class Stiffness, class Rows>
INLINE void cholesky(const Stiffness& W, Rows* L) {
    constexpr double ROUNDING = EXACT ? 1e-14 : 2e-6;
    repeat<ROWS>([&](auto k) INLINED {
        Rows column = column_of(W, k);
        const real diagonal = column[k];
        for (int n = 0; n < k; n++) column = column - L[n][k] * L[n];
        for (int n = 0; n < k; n++) column[n] = 0.0;
        L[k] = zero_unless(column[k] > ROUNDING * diagonal, 1.0 / sqrt(column[k])) * column;
    });
}

// These two write rows of G as free forces, and L' aref beside them. They return how many rows there now are.
// A row is zero in the lanes where its pivot is, and is left out if that is all of the chosen `lanes`.

template <class Contact>
OUT_OF_LINE int write_slot_rows(const Model& m, Data& d, const Contacts<Contact>& list, flag lanes, int count) {
    const int nv = m.nv();
    for (int s = 0; s < list.slot_count; s++) {
        const Slot<Contact>& slot = list.slots[s];
        typename Contact::Residual L[Contact::ROWS];
        cholesky<Contact::ROWS>(stiffness_at(m, slot, slot.residual), L);
        const int first = count;
        for (int k = 0; k < slot.rows; k++) {
            const real pivot = zero_unless(slot.condim > k, L[k][k]);  // An elliptic W has rows that a lane may lack.
            if (!any_lane(lanes & (pivot > 0.0))) continue;
            real* row = d.coupling_rows + count * nv;
            std::fill_n(row, nv, real(0.0));
            for (int i = k; i < slot.rows; i++) {
                const real *jacobian = jacobian_row(m, list, s, i), weight = L[k][i];
                for (int j = 0; j < nv; j++) row[j] = row[j] + weight * jacobian[j];
            }
            d.coupling_pivots[count] = pivot, d.coupling_forces[count++] = dot(L[k], slot.aref);
        }
        pass_rows_inward(m, d, &slot, first, count);
    }
    return count;
}

OUT_OF_LINE int write_coupled_rows(const Model& m, Data& d, flag lanes) {
    int count = 0;
    for (int k = 0; k < d.coupled_row_count; k++) {
        const CoupledRow& coupled = *d.coupled_rows[k];
        const real L = sqrt(stiffness_at(m, coupled, coupled.residual));
        if (!any_lane(lanes & (L > 0.0))) continue;
        real* row = d.coupling_rows + count * m.nv();
        for (int j = 0; j < m.nv(); j++) row[j] = L * coupled.jacobian[j];
        d.coupling_pivots[count] = L, d.coupling_forces[count++] = L * coupled.aref;
    }
    pass_rows_inward(m, d, nullptr, 0, count);
    return count;
}

}  // namespace
}  // namespace widestep::spatial
