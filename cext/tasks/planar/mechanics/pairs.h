// Contacts between two capsules of the model, without friction: one row each. They are rare, so this code is written
// to be small.
#pragma once

#include "tasks/planar/mechanics/articulated.h"
#include "tasks/planar/mechanics/softness.h"

namespace widestep::planar {
inline namespace {

struct Pair {
    int first, second;  // among CAPSULES
};

// As in MuJoCo, a body never collides with its parent.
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

class PairContacts {
    static constexpr int COUNT = PAIRS.count, ROOM = std::max(COUNT, 1);

    struct Row {
        Joints jacobian;
        real weight, target;
        flag violated, slack;
    };

    Row rows[ROOM];
    SetBits touching;  // the pairs that touch in some lane; only their rows are filled in

    static INLINE real along(const Joints& jacobian, const Joints& rates) {
        real sum = 0.0;
        for (int j = 0; j < JOINT_COUNT; j++) sum = sum + jacobian[j] * rates[j];
        return sum;
    }

    // Fills in the row of a pair, if it touches in any lane.
    OUT_OF_LINE void examine(int k, flag near, bool touched_before, const Frames& frames, const Joints& qvel) {
        const Capsule &a = CAPSULES[PAIRS.list[k].first], &b = CAPSULES[PAIRS.list[k].second];
        const Frame &frame_a = frames.of[a.body], &frame_b = frames.of[b.body];
        Vector start_a = frame_a.position + frame_a.rotated(a.from.x, a.from.y);
        Vector start_b = frame_b.position + frame_b.rotated(b.from.x, b.from.y);
        Vector u = frame_a.rotated(a.to.x - a.from.x, a.to.y - a.from.y);
        Vector v = frame_b.rotated(b.to.x - b.from.x, b.to.y - b.from.y), apart = start_b - start_a;

        // The nearest points of the two axes are start_a + s u and start_b + t v. Begin where their lines cross.
        real skew = cross(u, v);
        skew = where(absolute(skew) < 1e-12, 1e-12, skew);
        real s = cross(apart, v) / skew, t = cross(apart, u) / skew;
        flag crossed = (absolute(s - 0.5) < 0.5) & (absolute(t - 0.5) < 0.5);  // MuJoCo then pushes across the plane
        t = clip(dot(clip(s, 0.0, 1.0) * u - apart, v) / dot(v, v), 0.0, 1.0);
        s = clip(dot(apart + t * v, u) / dot(u, u), 0.0, 1.0);
        Vector point = start_a + s * u, between = apart + t * v - s * u;
        real distance = maximum(sqrt(dot(between, between)), 1e-12);
        real depth = zero_unless(unless(crossed, near), (a.radius + b.radius + WORLD.contact_margin) - distance);

        Row& row = rows[k];
        row.violated = depth > 0.0;
        if (!any_lane(row.violated)) return;
        touching.bits |= 1 << k;
        row.slack = touched_before ? row.slack & row.violated : never();
        Vector normal = (1.0 / distance) * between;
        for (int j = 0; j < JOINT_COUNT; j++) {  // the slides move both bodies alike
            real moment = cross(point - frames.of[JOINTS[j].body].position, normal);
            row.jacobian[j] = double(moves(j, b.body) - moves(j, a.body)) * directed(JOINTS[j].motion, moment);
        }
        Softness soft = soften(WORLD.contact_impedance, depth, BODY_MOBILITY[a.body] + BODY_MOBILITY[b.body]);
        row.weight = soft.weight;
        row.target = soft.restoring - soft.damping * along(row.jacobian, qvel);
    }

    static INLINE void add_scaled(Accelerations& to, real scale, const Accelerations& from) {
        for (int j = 0; j < JOINT_COUNT; j++) to.joint[j] = to.joint[j] + scale * from.joint[j];
        for (int b = 0; b < BODY_COUNT; b++) to.body[b] = to.body[b] + scale * from.body[b];
    }

public:
    INLINE bool any() const { return COUNT && touching.bits; }

    INLINE void find(const Frames& frames, const Joints& qvel) {
        SetBits before = std::exchange(touching, {});
        repeat<COUNT>([&](auto k) INLINED {
            constexpr Capsule a = CAPSULES[PAIRS.list[k].first], b = CAPSULES[PAIRS.list[k].second];
            constexpr double reach = (length_of(a) + length_of(b)) / 2 + a.radius + b.radius + WORLD.contact_margin;
            Vector apart = frames.of[b.body].locate(middle(b)) - frames.of[a.body].locate(middle(a));
            flag near = dot(apart, apart) < reach * reach;
            if (any_lane(near)) examine(k, near, before.has(k), frames, qvel);
        });
    }

    INLINE void review(const Accelerations& a, Review& judge) {
        if (any())
            for (int k : touching)
                judge(rows[k].slack, rows[k].violated, along(rows[k].jacobian, a.joint) - rows[k].target);
    }

    // A row that joins two bodies does not fit the tree. So take the solution without these rows, and add them one at
    // a time by the Sherman-Morrison formula.
    OUT_OF_LINE void correct(const Frames& frames, const Equations& equations, Accelerations& a) const {
        Accelerations responses[ROOM];  // to a unit force along each row
        Equations probe;
        probe.take_back();
        for (int b = 0; b < BODY_COUNT; b++) probe.bodies.free[b] = {equations.bodies[b].inertia, {0.0, 0.0, 0.0}};
        for (int k : touching) {
            for (int j = 0; j < JOINT_COUNT; j++)
                probe.joints.free[j] = {equations.joints[j].armature, rows[k].jacobian[j]};
            solve(frames, probe, responses[k]);
        }
        for (int k : touching) {
            const Row& row = rows[k];
            real weight = zero_if(row.slack, row.weight);
            real gain = weight / (1.0 + weight * along(row.jacobian, responses[k].joint));
            add_scaled(a, gain * (row.target - along(row.jacobian, a.joint)), responses[k]);
            for (int later : touching)
                if (later > k)
                    add_scaled(responses[later], -gain * along(row.jacobian, responses[later].joint), responses[k]);
        }
    }
};

}  // namespace
}  // namespace widestep::planar
