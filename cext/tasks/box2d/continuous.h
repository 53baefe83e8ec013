// Keeps one env's bodies from sinking through the ground within a step.
//
// It takes the earliest impact of any listed contact, puts that body back to where it then was, and gives it a sub-step
// for the time that is left. A sub-step moves only that body, ignores its joints, and keeps no impulses. This repeats
// until there are no more impacts.
#pragma once

#include <cstring>

#include "tasks/box2d/world.h"

namespace widestep::box2d {
inline namespace {

template <class Task>
class ImpactSolver {
    static constexpr int MAX_IMPACTS = 9;  // A contact has no more than this many in a step.
    static constexpr float UNKNOWN = -1;

    // `time` is a fraction of the step, and is 1 for no impact. A contact that did not touch at its impact is `passed`.
    struct Impact {
        float time;
        int count;
        bool is_passed;
    };

    World<Task>& world;
    Memory<Task>& memory = *world.memory;
    Impact impacts[Task::MAX_CONTACTS];
    int impact_count = 0;

    // The ground has clocks too, and a body is brought up to the clock of any piece that it is tested against. The
    // lander's ground is one body of Box2D's with one clock, and each piece of the walker's has its own.
    float clocks[Task::HAS_ONE_CLOCK ? 1 : Ground<Task>::PIECES];
    bool has_clocks = false;

    INLINE float& clock_of(const Contact& c) { return clocks[Task::HAS_ONE_CLOCK ? 0 : c.piece]; }

    // Returns true if the body is sure to stay clear of the piece, which spares the search. Its corners stray from the
    // straight lines between their two places by at most reach * turn^2 / 8.
    INLINE bool stays_clear(const Polygon& piece, int b) const {
        const Body& body = world.bodies[b];
        const Part& part = world.parts[b];
        const float needed = IMPACT_GAP + GAP_TOLERANCE + 2e-4f + part.reach * turns[b] * turns[b] / 8;
        auto is_clear_along = [&](Point axis) INLINED {
            float low = INFINITY, high = -INFINITY, piece_low = INFINITY, piece_high = -INFINITY;
            for (int k = 0; k < part.shape.count; k++) {
                const float before = dot(axis, body.at_start.corners[k]), after = dot(axis, body.now.corners[k]);
                low = minimum(low, minimum(before, after)), high = maximum(high, maximum(before, after));
            }
            for (int k = 0; k < piece.count; k++)
                piece_low = minimum(piece_low, dot(axis, piece.corners[k])),
                piece_high = maximum(piece_high, dot(axis, piece.corners[k]));
            return low - piece_high > needed || piece_low - high > needed;
        };
        return is_clear_along(piece.normals[0]) || is_clear_along(piece.normals[0].to_the_left());
    }

    float turns[Task::BODIES];  // This is how far each body has turned from `at_start` to `now`.

    OUT_OF_LINE float time_of_impact(const Contact& c) {
        Sweep& sweep = world.bodies[c.body].sweep;
        if (has_clocks) {
            if (sweep.clock < clock_of(c)) sweep.advance(clock_of(c));
            clock_of(c) = sweep.clock;
        }
        Polygon piece;
        world.ground->get_shape(c.piece, piece);
        if (stays_clear(piece, c.body)) return 1;
        const float share = ImpactSearch(piece, world.parts[c.body], sweep).find();
        return share == ImpactSearch::NONE ? 1 : minimum(sweep.clock + (1 - sweep.clock) * share, 1.0f);
    }

    // Returns the contact whose impact comes first, or -1.
    OUT_OF_LINE int earliest() {
        for (; impact_count < int(memory.contact_count); impact_count++) impacts[impact_count] = {UNKNOWN, 0, false};
        int first = -1;
        float time = 1;
        for (int k = impact_count - 1; k >= 0; k--) {
            Impact& impact = impacts[k];
            if (impact.is_passed || impact.count >= MAX_IMPACTS || world.bodies[memory.contacts[k].body].is_asleep)
                continue;
            if (impact.time == UNKNOWN) impact.time = time_of_impact(memory.contacts[k]);
            if (impact.time < time) first = k, time = impact.time;
        }
        return time > 1 - 10 * FLT_EPSILON ? -1 : first;
    }

    // An iteration that changes nothing is followed by ones that change nothing, so they can be left out.
    OUT_OF_LINE static void solve_velocities(const Part& part, Motion<float>& motion, ContactSolver<float>* solvers,
                                             int count) {
        for (int iteration = 0; iteration < VELOCITY_ITERATIONS; iteration++) {
            bool has_changed = false;
            for (ContactSolver<float>* s = solvers; s != solvers + count; s++) {
                const float old[] = {s->normal_impulses[0], s->normal_impulses[1], s->tangent_impulses[0],
                                     s->tangent_impulses[1]};
                s->solve_velocity(part, motion);
                has_changed |= (old[0] != s->normal_impulses[0]) | (old[1] != s->normal_impulses[1])
                               | (old[2] != s->tangent_impulses[0]) | (old[3] != s->tangent_impulses[1]);
            }
            if (!has_changed) return;
        }
    }

    OUT_OF_LINE void sub_step(int b, const Contact* const* touches, int count, float time) {
        constexpr int MAX_ITERATIONS = 20;
        constexpr float SHARE = 0.75f, SMALL_DEPTH = 1.5f * LINEAR_SLOP;
        const Part& part = world.parts[b];
        Body& body = world.bodies[b];
        Pose<float>& pose = body.sweep.end;
        for (int iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
            float least_gap = 0;
            for (int k = 0; k < count; k++)
                least_gap = minimum(least_gap, separate(part, pose, touches[k]->manifold, SHARE));
            if (least_gap >= -SMALL_DEPTH) break;
        }
        body.sweep.start = pose, body.at_start.set(part, pose.frame(part.local_centre));
        ContactSolver<float> solvers[MAX_TOUCHES];
        for (int k = 0; k < count; k++)
            solvers[k].prepare(part, pose, body.at_start.frame, touches[k]->manifold, world.friction(*touches[k]));
        solve_velocities(part, body.motion, solvers, count);
        move(pose, body.motion, (1 - time) * TIME_STEP);
        world.place(b), turns[b] = pose.angle - body.sweep.start.angle;
    }

    OUT_OF_LINE void resolve(int first) {
        if (!has_clocks) has_clocks = true, std::memset(clocks, 0, sizeof(clocks));
        Contact& hit = memory.contacts[first];
        const int b = hit.body;
        const float time = impacts[first].time;
        Sweep &sweep = world.bodies[b].sweep, whole = sweep;
        sweep.advance(time), sweep.end = sweep.start, world.place(b);
        impacts[first].count++;
        if (!world.update(hit)) return impacts[first].is_passed = true, sweep = whole, world.place(b);

        const Contact* touches[MAX_TOUCHES] = {&hit};
        int count = 1;
        clock_of(hit) = time;
        for (int k = impact_count - 1; k >= 0; k--) {
            Contact& other = memory.contacts[k];
            if (other.body != b) continue;
            impacts[k].time = UNKNOWN, impacts[k].is_passed = false;
            if (k == first || !world.update(other)) continue;
            if (count == MAX_TOUCHES) return void(world.has_overflowed = true);
            touches[count++] = &other, clock_of(other) = time;
        }
        sub_step(b, touches, count, time);
        if (const uint32_t moved = world.follow(b)) world.list_contacts(moved);
    }

public:
    INLINE explicit ImpactSolver(World<Task>& world) : world(world) {
        for (int b = 0; b < Task::BODIES; b++) turns[b] = world.pose(b).angle - world.bodies[b].sweep.start.angle;
    }

    INLINE void solve() {
        for (int first; !world.has_overflowed && (first = earliest()) >= 0;) resolve(first);
    }
};

}  // namespace
}  // namespace widestep::box2d
