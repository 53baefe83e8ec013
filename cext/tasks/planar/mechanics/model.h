// The words in which a planar task lists its parts. They follow MuJoCo's, in two dimensions: x is to the right, y is up
// the page, and a body's origin is at its hinge.
//
// A task includes this file, defines BODIES, JOINTS, CAPSULES and WORLD, and then includes integrators.h. So the tree
// is known at compile time, and every loop over it unrolls. The files build on one another in this order:
//
//   constants.h    what follows from the tables: masses, inertias, and how easily each part is moved
//   kinematics.h   where the bodies are, and how fast they move
//   equations.h    the form of the equations of motion
//   articulated.h  their solution
//   forces.h       gravity, motors, springs and dampers, and the drag of fluid.h
//   softness.h     what the constraints share: limits.h, floor.h and pairs.h
//   solver.h       finds which constraints push
//   integrators.h  moves the state through time
#pragma once

#include "simd/real.h"

// The large steps of the dynamics are compiled once each, however many callers they have.
#define OUT_OF_LINE inline __attribute__((noinline))

namespace widestep::planar {
inline namespace {

constexpr int GROUND = -1;  // the parent of a root
constexpr double DEGREE = PI / 180;

struct Point {
    double x, y;
};

// Parents come before their children.
struct Body {
    const char* name;
    int parent;
    Point origin;  // in the parent's frame
};

// Only a root may slide, and its hinge comes after its slides.
enum Motion { ALONG_X, ALONG_Y, ANTICLOCKWISE, CLOCKWISE };

struct Range {
    double low = 0, high = 0;  // equal for a joint with no limits
    double margin = 0;         // a limit acts from this far away
};

// In the order of qpos. The joints that have a gear take the actions, in the same order.
struct Joint {
    const char* name;
    int body;
    Motion motion;
    double armature = 0, damping = 0, stiffness = 0, gear = 0;
    Range range = {};
    double start = 0;  // MuJoCo's qpos0
};

constexpr Joint starting_at(double start, Joint joint) {
    joint.start = start;
    return joint;
}

// A sphere if its ends are the same.
struct Capsule {
    int body;
    Point from, to;
    double radius;
    double friction = 0;
};

// A capsule that leans clockwise from upright by `angle`.
constexpr Capsule leaning(int body, Point centre, double angle, double half_length, double radius) {
    Point half = {0, 0};
    double term = half_length;
    for (int n = 0; n < 40; n += 2) {  // the series of the cosine and the sine, as std's are not constexpr
        half.y += term, term *= angle / (n + 1);
        half.x += term, term *= -angle / (n + 2);
    }
    return {body, {centre.x - half.x, centre.y - half.y}, {centre.x + half.x, centre.y + half.y}, radius};
}

// MuJoCo's solimp: a constraint's impedance rises from `least` to `most` as it is violated by `width`.
struct Impedance {
    double least = 0.9, most = 0.95, width = 0.001;
};

enum Integrator { RUNGE_KUTTA, EULER };

struct World {
    double timestep;
    Integrator integrator = RUNGE_KUTTA;
    bool seen_from_above = false;  // gravity is then across the plane, and does nothing
    double sideways_gravity = 0;
    double largest_control = 1;
    double total_mass = 0;      // if given, the bodies are scaled to it from the density of water
    double floor_friction = 0;  // if given, there is a floor at y = 0
    bool collides_with_itself = false;
    double contact_margin = 0;  // the sum of two geoms' margins
    Impedance contact_impedance = {}, limit_impedance = {};
    double fluid_density = 0, fluid_viscosity = 0;
};

}  // namespace
}  // namespace widestep::planar
