// Computes drag with MuJoCo's inertia-based fluid model, which treats each body as the box that has the same mass and
// inertia. Each body must be a single capsule that lies along its own x axis.
#pragma once

#include "tasks/planar/mechanics/kinematics.h"

namespace widestep::planar {
inline namespace {

constexpr bool HAS_FLUID = WORLD.fluid_density > 0 || WORLD.fluid_viscosity > 0;

// The drag at velocity v is -(viscous + quadratic |v|) v. The three components are for motion along the body, motion
// across it, and rotation about its centre.
struct Drag {
    Spatial viscous, quadratic;
};

// Returns a body's drag coefficients. The box has a square cross-section. For the viscous part, MuJoCo uses Stokes's
// law for a sphere whose diameter is the mean of the box's sides.
INLINE Drag drag_coefficients(MassProperties solid, real mass) {
    real length = sqrt(6 * (2 * solid.moment - solid.axial_moment) / mass), width = sqrt(6 * solid.axial_moment / mass);
    real diameter = (length + 2.0 * width) * (1.0 / 3), stokes = PI * WORLD.fluid_viscosity * diameter;
    real pressure = 0.5 * WORLD.fluid_density * width;
    real fourth_powers = square(square(length)) + square(square(width));
    return {
        {3.0 * stokes, 3.0 * stokes, stokes * square(diameter)},
        {pressure * width, pressure * length, pressure * fourth_powers * (1.0 / 32)},
    };
}

// Returns the drag on a body, as a force at its origin. `centre` is the vector from there to its centre of mass.
INLINE Spatial fluid_force(Drag drag, const Frame& frame, Vector centre) {
    Spatial velocity = motion_at(centre, frame.velocity), force;
    Vector axis = {frame.cosine, frame.sine};
    Spatial local = {dot(axis, velocity.linear()), cross(axis, velocity.linear()), velocity.angular};
    repeat<3>([&](auto k) INLINED {
        force[k] = -(drag.viscous[k] + drag.quadratic[k] * absolute(local[k])) * local[k];
    });
    Vector in_world = frame.rotated(force.x, force.y);
    return force_at_origin(centre, {in_world.x, in_world.y, force.angular});
}

}  // namespace
}  // namespace widestep::planar
