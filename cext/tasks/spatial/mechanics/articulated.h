// Solves the linear equations of a kinematic tree, by Featherstone's articulated-body algorithm:
//
//   (M + sum of J' W J) qacc = qfrc_smooth + sum of J' W aref
//
// The sums are over the linearised constraints that act on a single joint or a single link. The inward pass goes from
// the leaves to the root. It eliminates each dof from its link's equation, and adds what is left to the parent's. The
// outward pass then finds each dof's acceleration from that of its parent.
//
// An equation has more entries than the CPU has registers. So it stays in memory, and each operation on it is a
// function of its own. Inlined, they make the compiler shuffle the entries between places on the stack.
#pragma once

#include "tasks/spatial/mechanics/rolling.h"

namespace widestep::spatial {
inline namespace {

INLINE void add(Articulated& sum, const Articulated& more) {
    sum.angular = sum.angular + more.angular, sum.coupling = sum.coupling + more.coupling;
    sum.linear = sum.linear + more.linear, sum.force = sum.force + more.force;
}

// Writes the equation of a rigid body by itself.
INLINE void begin_with(Articulated& e, const Inertia& rigid, const Spatial& force) {
    const Vector& h = rigid.moment;
    e.angular = rigid.rotational;
    e.coupling = {{0.0, h.z, -h.y}, {-h.z, 0.0, h.x}, {h.y, -h.x, 0.0}};
    e.linear = {rigid.mass, rigid.mass, rigid.mass, 0.0, 0.0, 0.0};
    e.force = force;
}

// Adds the same equation to a sum, without its zeros.
OUT_OF_LINE void add(Articulated& sum, const Inertia& rigid, const Spatial& force) {
    const Vector& h = rigid.moment;
    Matrix& c = sum.coupling;
    sum.angular = sum.angular + rigid.rotational;
    c.x.y = c.x.y + h.z, c.x.z = c.x.z - h.y;
    c.y.x = c.y.x - h.z, c.y.z = c.y.z + h.x;
    c.z.x = c.z.x + h.y, c.z.y = c.z.y - h.x;
    for (real* diagonal : {&sum.linear.xx, &sum.linear.yy, &sum.linear.zz}) *diagonal = *diagonal + rigid.mass;
    sum.force = sum.force + force;
}

// A contact with the world acts as a point mass that differs by direction. That mass is its W, in the world's axes.
OUT_OF_LINE void add(Articulated& sum, const Model& m, const WorldContact<SlidingContact>& contact) {
    Matrix weighted = contact.frame * stiffness_at(m, contact, contact.residual).full();
    Vector force = weighted * contact.aref;
    Symmetric linear = upper(weighted * transposed(contact.frame));
    Matrix coupling = cross(contact.point, linear.full());
    Symmetric angular = upper(cross(contact.point, transposed(coupling)));
    add(sum, {angular, coupling, linear, {cross(contact.point, force), force}});
}

// Rewrites the equation about a point from which the present one lies at `offset`.
OUT_OF_LINE void shift(Articulated& e, const Vector& offset) {
    Matrix coupling = e.coupling + cross(offset, e.linear.full());
    e.angular =
        e.angular + upper(transposed(cross(offset, transposed(e.coupling))) + cross(offset, transposed(coupling)));
    e.coupling = coupling;
    e.force = force_from(offset, e.force);
}

// Returns the matrix that has these three entries on its diagonal, when it is written in the given axes.
OUT_OF_LINE Symmetric diagonal_in(const Matrix& axes, const Vector& diagonal) {
    return upper(Matrix{diagonal.x * axes.x, diagonal.y * axes.y, diagonal.z * axes.z} * transposed(axes));
}

// Returns what a rolling contact with the world adds to the equation of its link.
OUT_OF_LINE Articulated equation_of(const Model& m, const WorldContact<RollingContact>& c) {
    const RollingStiffness W = stiffness_at(m, c, c.residual);
    const Spatial mixed = from_rows(c, W.mixed), slip = from_rows(c, W.slip), against_slip = -W.along_slip * slip;
    const Vector against_normal = -c.frame.x;
    const Matrix linear = minus_outer(diagonal_in(c.frame, W.diagonal.linear).full(), against_slip.linear, slip.linear);
    Articulated e = {
        upper(minus_outer(diagonal_in(c.spin_frame, W.diagonal.angular).full(), against_slip.angular, slip.angular)),
        minus_outer(minus_outer(zeros<Matrix>(), mixed.angular, against_normal), against_slip.angular, slip.linear),
        upper(minus_outer(minus_outer(linear, mixed.linear, against_normal), against_normal, mixed.linear)),
        from_rows(c, W * c.aref),
    };
    shift(e, c.point);
    return e;
}

// Eliminates a dof whose motion is s. With A for the articulated inertia and f for the force,
//
//   U = A s        inertia = s . U + the joint's own        free_force = s . f + the joint's own
//   A becomes A - U U' / inertia, and f becomes f - U free_force / inertia
template <bool IS_HINGE>
OUT_OF_LINE void eliminate(Articulated& e, DofDynamics& dof) {
    const Vector& axis = dof.axis;
    Spatial U = IS_HINGE ? Spatial{e.angular * axis, transpose_times(e.coupling, axis)}
                         : Spatial{e.coupling * axis, e.linear * axis};
    real inverse_inertia = 1.0 / (dot(axis, IS_HINGE ? U.angular : U.linear) + dof.inertia);
    real free_force = dot(axis, IS_HINGE ? e.force.angular : e.force.linear) + dof.force;
    Spatial gain = inverse_inertia * U;
    dof.gain = gain, dof.inverse_inertia = inverse_inertia, dof.free_force = free_force;
    e.angular = upper(minus_outer(e.angular.full(), U.angular, gain.angular));
    e.coupling = minus_outer(e.coupling, U.angular, gain.linear);
    e.linear = upper(minus_outer(e.linear.full(), U.linear, gain.linear));
    e.force = e.force - free_force * gain;
}

// Does the same for a slide of a link that hangs from the world. Nothing before such a slide turns, so only the linear
// part of the equation still matters. `along` returns the component of a vector along the slide.
template <class Along>
INLINE void eliminate_root_slide(Articulated& e, DofDynamics& dof, Along along) {
    const Matrix linear = e.linear.full();
    Vector U = {along(linear.x), along(linear.y), along(linear.z)};
    real inverse_inertia = 1.0 / (along(U) + dof.inertia);
    real free_force = along(e.force.linear) + dof.force;
    Vector gain = inverse_inertia * U;
    dof.gain = {zero_vector(), gain}, dof.inverse_inertia = inverse_inertia, dof.free_force = free_force;
    e.linear = upper(minus_outer(e.linear.full(), U, gain));
    e.force.linear = e.force.linear - free_force * gain;
}

OUT_OF_LINE void eliminate_slides(Articulated& e, const Link& link, DofDynamics* dofs) {
    if (link.is_free) {  // Its slides are along the world's axes.
        eliminate_root_slide(e, dofs[link.first_dof + 2], [](const Vector& v) INLINED { return v.z; });
        eliminate_root_slide(e, dofs[link.first_dof + 1], [](const Vector& v) INLINED { return v.y; });
        eliminate_root_slide(e, dofs[link.first_dof], [](const Vector& v) INLINED { return v.x; });
        return;
    }
    for (int j = link.first_hinge - 1; j >= link.first_dof; j--) {
        auto along = [&](const Vector& v) INLINED { return dot(dofs[j].axis, v); };
        link.parent ? eliminate<false>(e, dofs[j]) : eliminate_root_slide(e, dofs[j], along);
    }
}

// Begins a limb's equation with what its children have left. It goes in two halves, which each fit in the registers.
OUT_OF_LINE void sum_children(Articulated& e, const Model& m, const Data& d, const Limb& limb) {
    auto sum = [&](auto... parts) INLINED {
        Articulated total = zeros<Articulated>();
        for (int child = limb.first_child; child >= 0; child = m.limbs[child].next_sibling)
            ((total.*parts = total.*parts + d.limb_equations[child].*parts), ...);
        ((e.*parts = total.*parts), ...);
    };
    sum(&Articulated::angular, &Articulated::linear), sum(&Articulated::coupling, &Articulated::force);
}

// Runs the inward pass over the limbs that are marked as changed, and over their ancestors. Without `link_forces`, it
// leaves out the bias forces and the contacts. `extras` may have something more to add for each link.
OUT_OF_LINE void inward_pass(const Model& m, Data& d, bool link_forces, const Articulated* extras = nullptr) {
    const Spatial no_force = zero_spatial();
    // Each list of contacts is in the order of the links.
    int sliding = link_forces ? d.sliding.world_count : 0, rolling = link_forces ? d.rolling.world_count : 0;
    for (int k = int(m.limbs.count) - 1; k >= 0; k--) {
        if (!d.limb_changed[k]) continue;
        const Limb& limb = m.limbs[k];
        d.limb_changed[k] = false;
        if (limb.parent >= 0) d.limb_changed[limb.parent] = true;
        while (sliding && d.sliding.world_contacts[sliding - 1]->link >= limb.end_link) sliding--;
        while (rolling && d.rolling.world_contacts[rolling - 1]->link >= limb.end_link) rolling--;

        Articulated& e = d.limb_equations[k];
        const bool has_children = limb.first_child >= 0;
        if (has_children) sum_children(e, m, d, limb);
        for (int l = limb.end_link - 1; l >= limb.first_link; l--) {
            const Link& link = m.links[l];
            const Spatial& force = link_forces ? d.links[l].force : no_force;
            if (!has_children && l == limb.end_link - 1)
                begin_with(e, d.links[l].inertia, force);  // A link without children always has mass.
            else if (link.has_mass)
                add(e, d.links[l].inertia, force);
            if (extras) add(e, extras[l]);
            while (sliding && d.sliding.world_contacts[sliding - 1]->link == l)
                add(e, m, *d.sliding.world_contacts[--sliding]);
            while (rolling && d.rolling.world_contacts[rolling - 1]->link == l)
                add(e, equation_of(m, *d.rolling.world_contacts[--rolling]));
            for (int j = link.end_dof - 1; j >= link.first_hinge; j--) eliminate<true>(e, d.dofs[j]);
            if (link.first_hinge > link.first_dof) eliminate_slides(e, link, d.dofs);
            if (link.parent) shift(e, d.links[l].offset);
        }
    }
}

INLINE void mark_all_limbs(const Model& m, Data& d) { std::fill_n(d.limb_changed, m.limbs.count, true); }

// Runs the outward pass. `qacc` comes in as the free forces, and goes out as the accelerations. Each link's frame gets
// the part of its acceleration that is due to `qacc`.
OUT_OF_LINE void outward_pass(const Model& m, Data& d, real* qacc) {
    // Each link must wait for its parent. In this order, the CPU can work on another limb meanwhile.
    for (const Index& index : m.links_by_depth) {
        const int l = index.value;
        const Link& link = m.links[l];
        Spatial a = zero_spatial();
        if (link.parent) a = d.frames[link.parent].acceleration, a.linear = motion_at(d.links[l].offset, a);
        auto accelerate = [&](int j, Vector& part) INLINED {
            const DofDynamics& dof = d.dofs[j];
            qacc[j] = qacc[j] * dof.inverse_inertia - dot(dof.gain, a);
            part = part + qacc[j] * dof.axis;
        };
        for (int j = link.first_dof; j < link.first_hinge; j++) accelerate(j, a.linear);
        for (int j = link.first_hinge; j < link.end_dof; j++) accelerate(j, a.angular);
        d.frames[l].acceleration = a;
    }
}

INLINE void copy_free_forces(const Model& m, const Data& d, real* to) {
    for (int j = 0; j < m.nv(); j++) to[j] = d.dofs[j].free_force;
}

}  // namespace
}  // namespace widestep::spatial
