// Defines the tables in which a planar task lists its parts. They follow MuJoCo's model in two dimensions: x points to
// the right, y points up the page, and a body's origin is at its hinge. All units are SI, with angles in radians.
//
// A task includes this file, defines BODIES, JOINTS, CAPSULES and WORLD, and then includes the other files through
// planar/task.h. So the kinematic tree is known at compile time, and every loop over it unrolls.
//
// That is why all of this code is in `inline namespace { }`, an unnamed namespace. It is compiled anew for each task's
// tables, and all of a family's tasks are linked into one module. If its names were visible to the linker, that would
// keep one task's `solve`, say, and use it for them all.
//
// The files build on one another in this order, and use the terms of the "Computation" chapter of MuJoCo's manual:
//
//   constants.h    derives masses, inertias and inverse weights from the tables.
//   kinematics.h   finds the bodies' positions and velocities.
//   equations.h    defines the form in which the equations of motion are kept.
//   articulated.h  solves them for the accelerations.
//   forces.h       fills in the smooth dynamics, which are all but the constraints. fluid.h adds drag to them.
//   constraints.h  defines the soft constraint model, which limits.h, floor.h and pairs.h use.
//   solver.h       finds which constraints exert a force, and so completes the forward dynamics.
//   integrators.h  advances the state through time.
#pragma once

#include "simd/real.h"

namespace widestep::planar {
inline namespace {

constexpr int GROUND = -1;  // This is MuJoCo's world body. A body that has it as its parent is a root.
constexpr double DEGREE = PI / 180;

struct Point {
    double x, y;
};

// In BODIES, parents come before their children.
struct Body {
    const char* name;
    int parent;
    Point origin;  // The position of this body's origin in its parent's frame.
};

// The first two are slide joints, and the last two are hinges. A body has at most one hinge. Only a root may slide, and
// its hinge comes after its slides.
enum Motion { ALONG_X, ALONG_Y, ANTICLOCKWISE, CLOCKWISE };

struct Range {
    double low = 0, high = 0;  // These are equal if the joint has no limits.
    double margin = 0;         // A limit begins to act at this distance.
};

// JOINTS is in the order of qpos. Each joint that has a gear has a motor, and the actions are in the same order.
struct Joint {
    const char* name;
    int body;
    Motion motion;
    double armature = 0, damping = 0, stiffness = 0, gear = 0;  // These mean what they do in MuJoCo.
    Range range = {};
    double qpos0 = 0;  // The initial position.
};

// Returns the joint with its initial position set.
constexpr Joint starting_at(double qpos0, Joint joint) {
    joint.qpos0 = qpos0;
    return joint;
}

// Capsules are the only geoms. They give a body both its shape and its mass.
struct Capsule {
    int body;
    Point from, to;  // The ends of the axis, in the body's frame. If they are the same, the capsule is a sphere.
    double radius;
    double friction = 0;  // A contact with the floor uses the larger of this and the floor's friction.
};

// Returns a capsule that leans clockwise from upright by `angle`.
constexpr Capsule tilted_capsule(int body, Point centre, double angle, double half_length, double radius) {
    Point half = {0, 0};
    double term = half_length;
    for (int n = 0; n < 40; n += 2) {  // This sums Taylor series, because std::cos and std::sin are not constexpr.
        half.y += term, term *= angle / (n + 1);
        half.x += term, term *= -angle / (n + 2);
    }
    return {body, {centre.x - half.x, centre.y - half.y}, {centre.x + half.x, centre.y + half.y}, radius};
}

// This is MuJoCo's solimp. A constraint's impedance rises from `min` to `max` as its violation grows from 0 to `width`.
// The midpoint and the power always have their defaults, 0.5 and 2.
struct Impedance {
    double min = 0.9, max = 0.95, width = 0.001;
};

enum Integrator { RUNGE_KUTTA, EULER };

// These settings hold for the whole model.
struct World {
    double timestep;
    Integrator integrator = RUNGE_KUTTA;
    bool seen_from_above = false;       // If so, gravity is perpendicular to the plane, and has no effect.
    double sideways_gravity = 0;        // The component of gravity along x.
    double max_control = 1;         // Each motor clips its control to this size.
    double total_mass = 0;              // If set, the masses are scaled to this sum, from the density of water.
    double floor_friction = 0;          // If set, there is a floor at y = 0.
    bool collides_with_itself = false;  // Whether the capsules collide with one another.
    double contact_margin = 0;          // A contact begins to act at this distance, the sum of the two geoms' margins.
    Impedance contact_impedance = {}, limit_impedance = {};
    double fluid_density = 0, fluid_viscosity = 0;  // If either is set, the bodies move through a fluid.
};

}  // namespace
}  // namespace widestep::planar
