// Implements contacts between two capsules of the model. They have no friction, so each has one row. They are rare, so
// this code is written to be small rather than fast. constraints.h explains the terms and the methods.
#pragma once

#include "tasks/planar/mechanics/articulated.h"
#include "tasks/planar/mechanics/constraints.h"

namespace widestep::planar {
inline namespace {

struct Pair {
    int first, second;  // These are indices into CAPSULES.
};

// These are the pairs of capsules that can collide. As in MuJoCo, a body never collides with itself or its parent.
constexpr auto PAIRS = [] {
    struct {
        Pair list[CAPSULE_COUNT * CAPSULE_COUNT];
        int count;
    } pairs = {};
    for (int second = 0; WORLD.collides_with_itself && second < CAPSULE_COUNT; second++)
        for (int first = 0; first < second; first++) {
            int a = CAPSULES[first].body, b = CAPSULES[second].body;
            if (a != b && BODIES[b].parent != a) pairs.list[pairs.count++] = {first, second};
        }
    return pairs;
}();

static_assert(PAIRS.count <= 32, "each pair has a bit of a word");

class PairContacts {
    static constexpr int COUNT = PAIRS.count, CAPACITY = std::max(COUNT, 1);  // An array cannot be empty.

    struct Row {
        Joints jacobian;
        real D, aref;
        flag in_margin, satisfied;
    };

    Row rows[CAPACITY];
    SetBits touching;  // The pairs that touch in some lane. Only their rows are filled in.

    // Returns the product of a row of the Jacobian with the joints' velocities or accelerations.
    static INLINE real row_product(const Joints& jacobian, const Joints& rates) {
        real sum = 0.0;
        for (int j = 0; j < JOINT_COUNT; j++) sum = sum + jacobian[j] * rates[j];
        return sum;
    }

    // Fills in the row of pair k, if it touches in any lane. It can touch only in the lanes of `is_near`.
    OUT_OF_LINE void find_contact(int k, flag is_near, bool touched_before, const Frames& frames, const Joints& qvel) {
        DEBUG_ASSERT(0 <= k && k < COUNT, "the pair is in the list");
        const Capsule &a = CAPSULES[PAIRS.list[k].first], &b = CAPSULES[PAIRS.list[k].second];
        const Frame &frame_a = frames.of[a.body], &frame_b = frames.of[b.body];
        Vector start_a = frame_a.position + frame_a.rotated(a.from.x, a.from.y);
        Vector start_b = frame_b.position + frame_b.rotated(b.from.x, b.from.y);
        Vector u = frame_a.rotated(a.to.x - a.from.x, a.to.y - a.from.y);
        Vector v = frame_b.rotated(b.to.x - b.from.x, b.to.y - b.from.y), apart = start_b - start_a;

        // The nearest points of the two axes are start_a + s u and start_b + t v. Begin where their lines
        // cross, which needs a determinant that is not 0, and then clamp each point to its segment.
        real determinant = cross(u, v);
        determinant = where(absolute(determinant) < 1e-12, 1e-12, determinant);
        real s = cross(apart, v) / determinant, t = cross(apart, u) / determinant;
        // If the axes themselves cross, MuJoCo's contact normal is perpendicular to the plane, and has no effect.
        flag crossed = (absolute(s - 0.5) < 0.5) & (absolute(t - 0.5) < 0.5);
        t = clip(dot(clip(s, 0.0, 1.0) * u - apart, v) / dot(v, v), 0.0, 1.0);
        s = clip(dot(apart + t * v, u) / dot(u, u), 0.0, 1.0);
        Vector point = start_a + s * u, separation = apart + t * v - s * u;
        real distance = maximum(sqrt(dot(separation, separation)), 1e-12);
        real depth = zero_unless(unless(crossed, is_near), (a.radius + b.radius + WORLD.contact_margin) - distance);

        Row& row = rows[k];
        row.in_margin = depth > 0.0;
        if (!any_lane(row.in_margin)) return;
        touching.bits |= 1 << k;
        row.satisfied = touched_before ? row.satisfied & row.in_margin : never();
        Vector normal = (1.0 / distance) * separation;
        // A joint that moves both bodies has an entry of 0. That covers the slides, so only hinges need a formula.
        for (int j = 0; j < JOINT_COUNT; j++) {
            real moment = cross(point - frames.of[JOINTS[j].body].position, normal);
            row.jacobian[j] = double(moves(j, b.body) - moves(j, a.body)) * with_sign_of(JOINTS[j].motion, moment);
        }
        SoftConstraint soft = soft_constraint(
            WORLD.contact_impedance, depth, BODY_INVERSE_WEIGHTS[a.body] + BODY_INVERSE_WEIGHTS[b.body]
        );
        row.D = soft.D;
        row.aref = soft.spring - soft.damping * row_product(row.jacobian, qvel);
    }

    static INLINE void add_scaled(Accelerations& to, real scale, const Accelerations& from) {
        for (int j = 0; j < JOINT_COUNT; j++) to.joint[j] = to.joint[j] + scale * from.joint[j];
        for (int b = 0; b < BODY_COUNT; b++) to.body[b] = to.body[b] + scale * from.body[b];
    }

public:
    INLINE bool any() const { return COUNT && touching.bits; }

    INLINE void find(const Frames& frames, const Joints& qvel) {
        SetBits previous = std::exchange(touching, {});
        repeat<COUNT>([&](auto k) INLINED {
            constexpr Capsule a = CAPSULES[PAIRS.list[k].first], b = CAPSULES[PAIRS.list[k].second];
            // This is the broad phase: two capsules can touch only if their bounding circles do.
            constexpr double max_distance =
                (length_of(a) + length_of(b)) / 2 + a.radius + b.radius + WORLD.contact_margin;
            Vector apart = frames.of[b.body].locate(middle(b)) - frames.of[a.body].locate(middle(a));
            flag is_near = dot(apart, apart) < max_distance * max_distance;
            if (any_lane(is_near)) find_contact(k, is_near, previous.has(k), frames, qvel);
        });
    }

    INLINE void update_active_set(const Accelerations& a, ActiveSetUpdate& update) {
        if (any())
            for (int k : touching)
                update.check_row(
                    rows[k].satisfied, rows[k].in_margin, row_product(rows[k].jacobian, a.joint) - rows[k].aref
                );
    }

    // Corrects `a`, which solves the equations without these rows, to include them. A row that joins two bodies closes
    // a loop, which the articulated-body algorithm cannot handle. But each row is a change of rank one to the inertia
    // matrix, so they are added one at a time by the Sherman-Morrison formula.
    OUT_OF_LINE void correct(const Frames& frames, const Equations& equations, Accelerations& a) const {
        Accelerations responses[CAPACITY];  // The accelerations that a unit force along each row causes.
        Equations unit_force;
        unit_force.clear_additions();
        for (int b = 0; b < BODY_COUNT; b++)
            unit_force.bodies.smooth[b] = {equations.bodies[b].inertia, {0.0, 0.0, 0.0}};
        for (int k : touching) {
            for (int j = 0; j < JOINT_COUNT; j++)
                unit_force.joints.smooth[j] = {equations.joints[j].armature, rows[k].jacobian[j]};
            solve(frames, unit_force, responses[k]);
        }
        for (int k : touching) {
            const Row& row = rows[k];
            real D = zero_if(row.satisfied, row.D);
            real gain = D / (1.0 + D * row_product(row.jacobian, responses[k].joint));
            add_scaled(a, gain * (row.aref - row_product(row.jacobian, a.joint)), responses[k]);
            for (int later : touching)
                if (later > k)
                    add_scaled(
                        responses[later], -gain * row_product(row.jacobian, responses[later].joint), responses[k]
                    );
        }
    }
};

}  // namespace
}  // namespace widestep::planar
