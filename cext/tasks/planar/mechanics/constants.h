// What follows from a task's tables, worked out by the compiler.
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

// The three components of a body's velocity, acceleration or force. Each joint frees one.
enum Component { X, Y, TURN };

constexpr Component freed_by(Joint joint) { return joint.motion == ALONG_X ? X : joint.motion == ALONG_Y ? Y : TURN; }
constexpr bool is_limited(Joint joint) { return joint.range.low < joint.range.high; }

// Nothing ever acts on such a joint itself.
constexpr bool is_loose(Joint joint) {
    return !is_limited(joint) && joint.armature == 0 && joint.damping == 0 && joint.stiffness == 0 && joint.gear == 0;
}

constexpr bool at_parents_origin(int b) {
    return BODIES[b].parent == GROUND || (BODIES[b].origin.x == 0 && BODIES[b].origin.y == 0);
}

// Whether joint j is between the body and the ground.
constexpr bool moves(int j, int body) {
    return body != GROUND && (JOINTS[j].body == body || moves(j, BODIES[body].parent));
}

// Whether the first `joints` joints can give the body's origin that component of motion.
constexpr bool can_move(int body, int component, int joints = JOINT_COUNT) {
    for (int j = 0; j < joints; j++) {
        bool swings = freed_by(JOINTS[j]) == TURN && JOINTS[j].body != body;
        if (moves(j, body) && (freed_by(JOINTS[j]) == component || swings)) return true;
    }
    return false;
}

constexpr int motors_before(int joint) {
    int count = 0;
    for (int j = 0; j < joint; j++) count += JOINTS[j].gear != 0;
    return count;
}

constexpr int MOTOR_COUNT = motors_before(JOINT_COUNT);

constexpr double squared_distance(Point a, Point b) { return (a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y); }
constexpr Point middle(Capsule c) { return {(c.from.x + c.to.x) / 2, (c.from.y + c.to.y) / 2}; }

constexpr double square_root(double x) {
    double root = 1;
    for (int n = 0; n < 60; n++) root = (root + x / root) / 2;
    return x > 0 ? root : 0;
}

constexpr double length_of(Capsule c) { return square_root(squared_distance(c.from, c.to)); }

struct Solid {
    double mass;
    Point centre;
    double moment;        // of inertia, about the centre, for turning in the plane
    double axial_moment;  // for spinning about its length; right only for a single capsule
};

// A cylinder and two hemispheres.
constexpr Solid solid_capsule(Capsule capsule, double density) {
    double r = capsule.radius, length = length_of(capsule);
    double cylinder = density * PI * r * r * length, ends = density * 4 / 3 * PI * r * r * r;
    double moment = cylinder * (3 * r * r + length * length) / 12
                    + ends * (0.4 * r * r + length * length / 4 + 3 * r * length / 8);
    return {cylinder + ends, middle(capsule), moment, (0.5 * cylinder + 0.4 * ends) * r * r};
}

constexpr Solid joined(Solid a, Solid b) {
    double mass = a.mass + b.mass, share = b.mass / mass;
    Point centre = {a.centre.x + share * (b.centre.x - a.centre.x), a.centre.y + share * (b.centre.y - a.centre.y)};
    double apart = a.mass * share * squared_distance(a.centre, b.centre);
    return {mass, centre, a.moment + b.moment + apart, a.axial_moment + b.axial_moment};
}

constexpr auto SOLIDS = [] {
    double volume = 0;
    for (Capsule capsule : CAPSULES) volume += solid_capsule(capsule, 1).mass;
    double density = WORLD.total_mass > 0 ? WORLD.total_mass / volume : 1000;
    std::array<Solid, BODY_COUNT> solids = {};
    for (Capsule capsule : CAPSULES)
        solids[capsule.body] = joined(solids[capsule.body], solid_capsule(capsule, density));
    return solids;
}();

// The velocity of a body's centre of mass for a unit speed of joint j, with every hinge at 0.
constexpr double jacobian_at_start(int body, int component, int j) {
    if (!moves(j, body)) return 0;
    if (freed_by(JOINTS[j]) != TURN) return freed_by(JOINTS[j]) == component;
    Point lever = SOLIDS[body].centre;
    for (int b = body; b != JOINTS[j].body; b = BODIES[b].parent)
        lever.x += BODIES[b].origin.x, lever.y += BODIES[b].origin.y;
    return (JOINTS[j].motion == CLOCKWISE ? -1 : 1) * (component == X ? -lever.y : component == Y ? lever.x : 1);
}

// The inverse of the mass matrix in that pose. Its diagonal is MuJoCo's dof_invweight0.
constexpr auto MOBILITY = [] {
    std::array<std::array<double, JOINT_COUNT>, JOINT_COUNT> m = {};
    for (int i = 0; i < JOINT_COUNT; i++) {
        m[i][i] = JOINTS[i].armature;
        for (int j = 0; j < JOINT_COUNT; j++)
            for (int b = 0; b < BODY_COUNT; b++)
                for (int k : {X, Y, TURN})
                    m[i][j] += (k == TURN ? SOLIDS[b].moment : SOLIDS[b].mass) * jacobian_at_start(b, k, i)
                               * jacobian_at_start(b, k, j);
    }
    for (int pivot = 0; pivot < JOINT_COUNT; pivot++) {  // Gauss-Jordan elimination, in place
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

// MuJoCo's body_invweight0: the acceleration of the centre under a unit force, averaged over the three axes of space.
constexpr auto BODY_MOBILITY = [] {
    std::array<double, BODY_COUNT> mobility = {};
    for (int b = 0; b < BODY_COUNT; b++)
        for (int k : {X, Y})
            for (int i = 0; i < JOINT_COUNT; i++)
                for (int j = 0; j < JOINT_COUNT; j++)
                    mobility[b] += jacobian_at_start(b, k, i) * MOBILITY[i][j] * jacobian_at_start(b, k, j) / 3;
    return mobility;
}();

}  // namespace
}  // namespace widestep::planar
