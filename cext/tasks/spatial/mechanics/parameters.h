// Derives the constants that depend on each env's parameters. A parameter acts as the same edit of an MjModel does, so
// a changed mass leaves the body's inertia about its centre of mass, and the softness of constraints, as they were.
#pragma once

#include "tasks/spatial/mechanics/data.h"

namespace widestep::spatial {
inline namespace {

INLINE int parameter_count(const Model& m) { return FIELDS<Parameters> + int(m.bodies.count) - 1; }

// Adds up the inertias of each link's bodies about its anchor, by the parallel axis theorem.
OUT_OF_LINE void sum_inertias(const Model& m, Data& d) {
    for (int l = 0; l < m.links.count; l++) d.local_inertias[l] = zeros<Inertia>();
    for (int b = 1; b < m.nbody(); b++) {
        const Body& body = m.bodies[b];
        Inertia& sum = d.local_inertias[body.link];
        Vector centre = vector_of(body.centre);
        sum.mass = sum.mass + d.body_mass[b];
        sum.moment = sum.moment + d.body_mass[b] * centre;
        sum.rotational = sum.rotational + (symmetric_of(body.inertia) + point_inertia(d.body_mass[b], centre));
    }
}

// An actuator's own armature and damping reach its joint through the square of the gear.
OUT_OF_LINE void scale_joints(const Model& m, Data& d) {
    const Parameters& p = d.parameters;
    for (int j = 0; j < m.nv(); j++)
        d.dof_constants[j] = {p.armature_scale * m.dofs[j].armature, p.damping_scale * m.dofs[j].damping};
    for (const Actuator& actuator : m.actuators) {
        if (actuator.transmission != ON_JOINT) continue;
        DofConstants& joint = d.dof_constants[actuator.target];
        real gain = square(p.gear_scale * actuator.gear);
        joint = {joint.armature + gain * actuator.armature, joint.damping + gain * actuator.damping};
    }
}

// Takes parameter number k from `parameter(k)`, for each k below `parameter_count`.
template <class Source>
INLINE void set_parameters(const Model& m, Data& d, Source parameter) {
    for (int k = 0; k < FIELDS<Parameters>; k++) field(d.parameters, k) = parameter(k);
    d.body_mass[0] = 0.0;
    for (int b = 1; b < m.nbody(); b++)
        d.body_mass[b] = d.parameters.mass_scale * parameter(FIELDS<Parameters> + b - 1);
    sum_inertias(m, d);
    scale_joints(m, d);
}

}  // namespace
}  // namespace widestep::spatial
