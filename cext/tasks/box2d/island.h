// Takes up to WIDTH envs through the main part of a step, one in each lane.
//
// Gravity changes the velocities, and the constraints then correct those, joints before contacts. The bodies move, and
// the constraints correct their positions, contacts before joints. Each body's contacts go from the newest to the
// oldest.
#pragma once

#include "tasks/box2d/world.h"

namespace widestep::box2d {
inline namespace {

template <class Task>
class Island {
    static constexpr int BODIES = Task::BODIES, JOINTS = BODIES - 1;

    const Part* parts;
    int touch_counts[BODIES];  // This is the most that any lane has.
    Pose<Lanes> poses[BODIES];
    Frame<Lanes> frames[BODIES];
    Motion<Lanes> motions[BODIES];
    Motor<Lanes> motors[JOINTS];
    JointSolver<Lanes> joints[JOINTS];
    Manifold<Lanes> manifolds[BODIES][MAX_TOUCHES];
    Lanes frictions[BODIES][MAX_TOUCHES], is_solved;
    ContactSolver<Lanes> contacts[BODIES][MAX_TOUCHES];

    // Calls `visit` with each of an env's touching contacts, and its place among those of its body.
    template <class Visit>
    static INLINE void for_each_touch(World<Task>& world, Visit visit) {
        int places[BODIES] = {};
        for (int k = int(world.memory->contact_count) - 1; k >= 0; k--)
            if (Contact& c = world.memory->contacts[k]; c.manifold.count > 0) visit(c, places[c.body]++);
    }

    // The lanes past `count` repeat the last env.
    OUT_OF_LINE void load_positions(World<Task>* const* worlds, int count) {
        parts = worlds[0]->parts;
        for (int b = 0; b < BODIES; b++) {
            touch_counts[b] = 0;
            for (int lane = 0; lane < count; lane++)
                touch_counts[b] = std::max<int>(touch_counts[b], worlds[lane]->touch_counts[b]);
            for (int k = 0; k < touch_counts[b]; k++) manifolds[b][k] = {}, frictions[b][k] = 0.0f;
        }
        for (int lane = 0; lane < WIDTH; lane++) {
            World<Task>& world = *worlds[std::min(lane, count - 1)];
            for (int b = 0; b < BODIES; b++) put_lane(poses[b], lane, world.pose(b));
            for (int j = 0; j < JOINTS; j++) put_lane(joints[j].memory, lane, world.memory->joints[j]);
            for_each_touch(world, [&](const Contact& c, int k) {
                put_lane(manifolds[c.body][k], lane, c.manifold);
                put_lane(frictions[c.body][k], lane, world.friction(c));
            });
        }
    }

    OUT_OF_LINE void load_velocities(const World<Task>& world, int lane) {
        for (int b = 0; b < BODIES; b++) {
            Motion<float> motion = world.bodies[b].motion;
            const Point force = b ? Point{0, 0} : world.force;
            motion.velocity += TIME_STEP * (Point{0, world.gravity} + parts[b].inverse_mass * force);
            if (b == 0) motion.spin += TIME_STEP * parts[b].inverse_inertia * world.torque;
            put_lane(motions[b], lane, motion);
        }
        for (int j = 0; j < JOINTS; j++) put_lane(motors[j], lane, world.motors[j]);
    }

    OUT_OF_LINE void prepare() {
        for (int b = 0; b < BODIES; b++) {
            frames[b] = poses[b].frame(parts[b].local_centre);
            for (int k = 0; k < touch_counts[b]; k++) {
                contacts[b][k].prepare(parts[b], poses[b], frames[b], manifolds[b][k], frictions[b][k]);
                contacts[b][k].warm_start(parts[b], motions[b], manifolds[b][k]);
            }
        }
        for (int j : Task::JOINT_ORDER) joints[j].prepare(Task::HINGES[j], parts, poses, frames, motions, motors[j]);
    }

    OUT_OF_LINE void solve_velocities() {
        for (int iteration = 0; iteration < VELOCITY_ITERATIONS; iteration++) {
            repeat<JOINTS>([&](auto n) INLINED {
                constexpr int j = Task::JOINT_ORDER[n], a = Task::HINGES[j].a, b = Task::HINGES[j].b;
                joints[j].solve_velocity(parts[a], parts[b], motions[a], motions[b]);
            });
            for (int b = 0; b < BODIES; b++)
                for (int k = 0; k < touch_counts[b]; k++) contacts[b][k].solve_velocity(parts[b], motions[b]);
        }
    }

    // A lane stops after the first iteration in which all its errors were small.
    OUT_OF_LINE void solve_positions(int iterations) {
        constexpr float SHARE = 0.2f, SMALL_DEPTH = 3 * LINEAR_SLOP;
        is_solved = 0.0f;
        for (int iteration = 0; iteration < iterations && any(is_solved == 0.0f); iteration++) {
            Pose<Lanes> moved[BODIES];
            std::copy_n(poses, BODIES, moved);
            Lanes least_gap = 0.0f;
            for (int b = 0; b < BODIES; b++)
                for (int k = 0; k < touch_counts[b]; k++)
                    least_gap = minimum(least_gap, separate(parts[b], moved[b], manifolds[b][k], SHARE));
            Flag<Lanes> is_small = least_gap >= -SMALL_DEPTH;
            for (int j : Task::JOINT_ORDER)
                is_small = is_small & joints[j].solve_position(Task::HINGES[j], parts, moved);
            const Flag<Lanes> moves = is_solved == 0.0f;
            for (int b = 0; b < BODIES; b++)
                poses[b] = {where(moves, moved[b].centre, poses[b].centre),
                            where(moves, moved[b].angle, poses[b].angle)};
            is_solved = where(is_small, Lanes(1.0f), is_solved);
        }
    }

    OUT_OF_LINE void store_velocities(World<Task>& world, int lane) const {
        for (int b = 0; b < BODIES; b++) {
            Body& body = world.bodies[b];
            body.sweep.start = body.sweep.end, body.sweep.clock = 0, body.at_start = body.now;
            get_lane(body.motion, motions[b], lane);
        }
        for (int j = 0; j < JOINTS; j++) get_lane(world.memory->joints[j], joints[j].memory, lane);
        for_each_touch(world, [&](Contact& c, int k) { get_lane(c.manifold, manifolds[c.body][k], lane); });
    }

    OUT_OF_LINE void store_positions(World<Task>* const* worlds, int count) {
        for (int b = 0; b < BODIES; b++) frames[b] = poses[b].frame(parts[b].local_centre);
        for (int lane = 0; lane < count; lane++) {
            World<Task>& world = *worlds[lane];
            for (int b = 0; b < BODIES; b++) {
                Frame<float> frame;
                get_lane(world.bodies[b].sweep.end, poses[b], lane), get_lane(frame, frames[b], lane);
                world.bodies[b].now.set(parts[b], frame);
            }
            float solved;
            get_lane(solved, is_solved, lane);
            world.is_solved = solved > 0;
        }
    }

    // Most envs need no more position iterations than these, and most of the others need them all.
    static constexpr int FIRST_POSITION_ITERATIONS = 2;

public:
    // Solves the velocities, moves the bodies, and takes the first few position iterations.
    OUT_OF_LINE void step(World<Task>* const* worlds, int count) {
        load_positions(worlds, count);
        for (int lane = 0; lane < WIDTH; lane++) load_velocities(*worlds[std::min(lane, count - 1)], lane);
        prepare();
        solve_velocities();
        for (int b = 0; b < BODIES; b++) {
            for (int k = 0; k < touch_counts[b]; k++) contacts[b][k].keep_impulses(manifolds[b][k]);
            move(poses[b], motions[b], TIME_STEP);
        }
        solve_positions(FIRST_POSITION_ITERATIONS);
        for (int lane = 0; lane < count; lane++) store_velocities(*worlds[lane], lane);
        store_positions(worlds, count);
    }

    // Takes the remaining position iterations, for envs that `step` has left unsolved.
    OUT_OF_LINE void finish(World<Task>* const* worlds, int count) {
        load_positions(worlds, count);
        solve_positions(POSITION_ITERATIONS - FIRST_POSITION_ITERATIONS);
        store_positions(worlds, count);
    }
};

}  // namespace
}  // namespace widestep::box2d
