// Derives the constants that follow from a task's tables, as MuJoCo's model compiler does. All of this runs at compile
// time.
#pragma once

#include <algorithm>
#include <array>
#include <iterator>

#include "tasks/planar/mechanics/model.h"

namespace widestep::planar {
inline namespace {

constexpr int BODY_COUNT = std::size(BODIES), JOINT_COUNT = std::size(JOINTS), CAPSULE_COUNT = std::size(CAPSULES);
static_assert(JOINT_COUNT <= 32 && 2 * CAPSULE_COUNT <= 32, "each limit and each end of a capsule has a bit of a word");
constexpr bool HAS_FLOOR = WORLD.floor_friction > 0;

// These are the three components of a body's velocity, acceleration or force.
enum Component { X, Y, ANGULAR };

// Returns the component of its body's motion that a joint allows.
constexpr Component component_of(Joint joint) {
    return joint.motion == ALONG_X ? X : joint.motion == ALONG_Y ? Y : ANGULAR;
}

constexpr bool is_limited(Joint joint) { return joint.range.low < joint.range.high; }

// Returns true if the joint never has a force or an inertia of its own, so that its terms can be left out.
constexpr bool is_unforced(Joint joint) {
    return !is_limited(joint) && joint.armature == 0 && joint.damping == 0 && joint.stiffness == 0 && joint.gear == 0;
}

// Returns true if nothing needs to be shifted between the origins of body b and its parent. That holds for any root.
constexpr bool at_parents_origin(int b) {
    return BODIES[b].parent == GROUND || (BODIES[b].origin.x == 0 && BODIES[b].origin.y == 0);
}

// Returns true if joint j moves the body, which means that it belongs to the body or to one of its ancestors.
constexpr bool moves(int j, int body) {
    return body != GROUND && (JOINTS[j].body == body || moves(j, BODIES[body].parent));
}

// Returns true if the first `joint_count` joints can give the body's origin that component of motion. Where they
// cannot, the component is always 0, and the arithmetic on it can be left out.
constexpr bool can_move(int body, int component, int joint_count = JOINT_COUNT) {
    for (int j = 0; j < joint_count; j++) {
        // An ancestor's hinge swings the body, which moves it in all three components.
        bool swings = component_of(JOINTS[j]) == ANGULAR && JOINTS[j].body != body;
        if (moves(j, body) && (component_of(JOINTS[j]) == component || swings)) return true;
    }
    return false;
}

// Returns the number of motors on earlier joints, which is the index of this joint's control if it has a motor.
constexpr int motors_before(int joint) {
    int count = 0;
    for (int j = 0; j < joint; j++) count += JOINTS[j].gear != 0;
    return count;
}

constexpr int MOTOR_COUNT = motors_before(JOINT_COUNT);

constexpr double squared_distance(Point a, Point b) { return (a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y); }
constexpr Point middle(Capsule c) { return {(c.from.x + c.to.x) / 2, (c.from.y + c.to.y) / 2}; }

// This uses Newton's method, because std::sqrt is not constexpr.
constexpr double square_root(double x) {
    double root = 1;
    for (int n = 0; n < 60; n++) root = (root + x / root) / 2;
    return x > 0 ? root : 0;
}

constexpr double length_of(Capsule c) { return square_root(squared_distance(c.from, c.to)); }

struct MassProperties {
    double mass;
    Point centre;         // The centre of mass, in the body's frame.
    double moment;        // The moment of inertia about the centre, for rotation in the plane.
    double axial_moment;  // The moment of inertia about the long axis. It is right only for a body of one capsule.
};

// Returns the mass properties of a capsule, which is a cylinder and two hemispheres.
constexpr MassProperties capsule_mass_properties(Capsule capsule, double density) {
    double r = capsule.radius, length = length_of(capsule);
    double cylinder = density * PI * r * r * length, ends = density * 4 / 3 * PI * r * r * r;
    double moment = cylinder * (3 * r * r + length * length) / 12
                    + ends * (0.4 * r * r + length * length / 4 + 3 * r * length / 8);
    return {cylinder + ends, middle(capsule), moment, (0.5 * cylinder + 0.4 * ends) * r * r};
}

// Returns the mass properties of two parts that are fixed together.
constexpr MassProperties combined(MassProperties a, MassProperties b) {
    double mass = a.mass + b.mass, fraction = b.mass / mass;
    Point centre = {
        a.centre.x + fraction * (b.centre.x - a.centre.x),
        a.centre.y + fraction * (b.centre.y - a.centre.y),
    };
    double parallel_axis_term = a.mass * fraction * squared_distance(a.centre, b.centre);
    return {mass, centre, a.moment + b.moment + parallel_axis_term, a.axial_moment + b.axial_moment};
}

// These are the mass properties of each body.
constexpr auto MASS_PROPERTIES = [] {
    double volume = 0;
    for (Capsule capsule : CAPSULES) volume += capsule_mass_properties(capsule, 1).mass;
    double density = WORLD.total_mass > 0 ? WORLD.total_mass / volume : 1000;
    std::array<MassProperties, BODY_COUNT> solids = {};
    for (Capsule capsule : CAPSULES)
        solids[capsule.body] = combined(solids[capsule.body], capsule_mass_properties(capsule, density));
    return solids;
}();

// Returns an entry of the Jacobian of a body's centre of mass, with every hinge at 0. That is one component of the
// centre's velocity when joint j moves at unit speed.
constexpr double jacobian_at_start(int body, int component, int j) {
    if (!moves(j, body)) return 0;
    if (component_of(JOINTS[j]) != ANGULAR) return component_of(JOINTS[j]) == component;
    Point lever = MASS_PROPERTIES[body].centre;
    for (int b = body; b != JOINTS[j].body; b = BODIES[b].parent)
        lever.x += BODIES[b].origin.x, lever.y += BODIES[b].origin.y;
    return (JOINTS[j].motion == CLOCKWISE ? -1 : 1) * (component == X ? -lever.y : component == Y ? lever.x : 1);
}

// This is M^-1, the inverse of the joint-space inertia matrix, with every hinge at 0. Its diagonal holds the inverse
// weights of the joints, which are MuJoCo's dof_invweight0.
constexpr auto INVERSE_MASS_MATRIX = [] {
    std::array<std::array<double, JOINT_COUNT>, JOINT_COUNT> m = {};
    for (int i = 0; i < JOINT_COUNT; i++) {
        m[i][i] = JOINTS[i].armature;
        for (int j = 0; j < JOINT_COUNT; j++)
            for (int b = 0; b < BODY_COUNT; b++)
                for (int k : {X, Y, ANGULAR})
                    m[i][j] += (k == ANGULAR ? MASS_PROPERTIES[b].moment : MASS_PROPERTIES[b].mass)
                               * jacobian_at_start(b, k, i) * jacobian_at_start(b, k, j);
    }
    for (int pivot = 0; pivot < JOINT_COUNT; pivot++) {  // Invert it in place, by Gauss-Jordan elimination.
        double scale = 1 / m[pivot][pivot];
        m[pivot][pivot] = 1;
        for (double& entry : m[pivot]) entry *= scale;
        for (int i = 0; i < JOINT_COUNT; i++) {
            if (i == pivot) continue;
            double factor = m[i][pivot];
            m[i][pivot] = 0;
            for (int j = 0; j < JOINT_COUNT; j++) m[i][j] -= factor * m[pivot][j];
        }
    }
    return m;
}();

// These are MuJoCo's body_invweight0 for translation. Each is the acceleration of a body's centre of mass under a unit
// force, averaged over the three axes of space. The axis that leaves the plane contributes 0.
constexpr auto BODY_INVERSE_WEIGHTS = [] {
    std::array<double, BODY_COUNT> weights = {};
    for (int b = 0; b < BODY_COUNT; b++)
        for (int k : {X, Y})
            for (int i = 0; i < JOINT_COUNT; i++)
                for (int j = 0; j < JOINT_COUNT; j++)
                    weights[b] +=
                        jacobian_at_start(b, k, i) * INVERSE_MASS_MATRIX[i][j] * jacobian_at_start(b, k, j) / 3;
    return weights;
}();

}  // namespace
}  // namespace widestep::planar
