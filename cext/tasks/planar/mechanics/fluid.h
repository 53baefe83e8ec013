// Drag, by MuJoCo's inertia model: each body is taken for the box that has its mass and inertia. A body must be one
// capsule along its own x axis.
#pragma once

#include "tasks/planar/mechanics/kinematics.h"

namespace widestep::planar {
inline namespace {

constexpr bool HAS_FLUID = WORLD.fluid_density > 0 || WORLD.fluid_viscosity > 0;

// Along the body, across it, and about its centre, the drag at speed v is (viscous + quadratic |v|) v.
struct Drag {
    Spatial viscous, quadratic;
};

INLINE Drag drag_of(Solid solid, real mass) {
    real length = sqrt(6 * (2 * solid.moment - solid.axial_moment) / mass), width = sqrt(6 * solid.axial_moment / mass);
    real diameter = (length + 2.0 * width) * (1.0 / 3), stokes = PI * WORLD.fluid_viscosity * diameter;
    real pressure = 0.5 * WORLD.fluid_density * width, sweep = square(square(length)) + square(square(width));
    return {
        {3.0 * stokes, 3.0 * stokes, stokes * square(diameter)},
        {pressure * width, pressure * length, pressure * sweep * (1.0 / 32)},
    };
}

// At the body's origin. `centre` is from there to its centre of mass.
INLINE Spatial fluid_force(Drag drag, const Frame& frame, Vector centre) {
    Spatial velocity = motion_at(centre, frame.velocity), force;
    Vector axis = {frame.cosine, frame.sine};
    Spatial local = {dot(axis, velocity.linear()), cross(axis, velocity.linear()), velocity.turn};
    repeat<3>([&](auto k) INLINED {
        force[k] = -(drag.viscous[k] + drag.quadratic[k] * absolute(local[k])) * local[k];
    });
    Vector turned = frame.rotated(force.x, force.y);
    return force_from(centre, {turned.x, turned.y, force.turn});
}

}  // namespace
}  // namespace widestep::planar
