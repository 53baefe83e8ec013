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

    OUT_OF_LINE void load(World<Task>& world, int lane) {
        for (int b = 0; b < BODIES; b++) {
            Motion<float> motion = world.bodies[b].motion;
            const Point force = b ? Point{0, 0} : world.force;
            motion.velocity = motion.velocity + TIME_STEP * (Point{0, world.gravity} + parts[b].inverse_mass * force);
            if (b == 0) motion.spin += TIME_STEP * parts[b].inverse_inertia * world.torque;
            put_lane(poses[b], lane, world.pose(b)), put_lane(motions[b], lane, motion);
        }
        for (int j = 0; j < JOINTS; j++)
            put_lane(joints[j].memory, lane, world.memory->joints[j]), put_lane(motors[j], lane, world.motors[j]);
        for_each_touch(world, [&](const Contact& c, int k) {
            put_lane(manifolds[c.body][k], lane, c.manifold), put_lane(frictions[c.body][k], lane, world.friction(c));
        });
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
    OUT_OF_LINE void solve_positions() {
        constexpr float SHARE = 0.2f, SMALL_DEPTH = 3 * LINEAR_SLOP;
        is_solved = 0.0f;
        for (int iteration = 0; iteration < POSITION_ITERATIONS && any(is_solved == 0.0f); iteration++) {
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

    // As in Box2D, bodies that have all been nearly still for half a second stop, and fall asleep.
    static INLINE void let_sleep(World<Task>& world, bool is_solved) {
        constexpr float STILL_SPEED = 0.01f, STILL_SPIN = ANGULAR_SLOP, SECONDS_TO_SLEEP = 0.5f;
        const bool is_still = std::none_of(world.bodies, world.bodies + BODIES, [](const Body& body) {
            const auto [velocity, spin] = body.motion;
            return spin * spin > STILL_SPIN * STILL_SPIN || dot(velocity, velocity) > STILL_SPEED * STILL_SPEED;
        });
        float& seconds = world.memory->still_seconds;
        seconds = is_still ? seconds + TIME_STEP : 0;
        if (seconds < SECONDS_TO_SLEEP || !is_solved) return;
        seconds = 0;
        for (Body& body : world.bodies) body.motion = {}, body.is_asleep = true;
    }

    OUT_OF_LINE void store(World<Task>& world, int lane) {
        for (int b = 0; b < BODIES; b++) {
            Body& body = world.bodies[b];
            Frame<float> frame;
            body.sweep.start = body.sweep.end, body.sweep.clock = 0, body.at_start = body.now;
            get_lane(body.sweep.end, poses[b], lane), get_lane(body.motion, motions[b], lane),
                get_lane(frame, frames[b], lane);
            body.now.set(parts[b], frame);
        }
        for (int j = 0; j < JOINTS; j++) get_lane(world.memory->joints[j], joints[j].memory, lane);
        for_each_touch(world, [&](Contact& c, int k) { get_lane(c.manifold, manifolds[c.body][k], lane); });
        float solved;
        get_lane(solved, is_solved, lane);
        let_sleep(world, solved > 0);
    }

public:
    // The lanes past `count` repeat the last env.
    OUT_OF_LINE void step(World<Task>* const* worlds, int count) {
        parts = worlds[0]->parts;
        for (int b = 0; b < BODIES; b++) {
            touch_counts[b] = 0;
            for (int lane = 0; lane < count; lane++)
                touch_counts[b] = std::max<int>(touch_counts[b], worlds[lane]->touch_counts[b]);
            for (int k = 0; k < touch_counts[b]; k++) manifolds[b][k] = {}, frictions[b][k] = 0.0f;
        }
        for (int lane = 0; lane < WIDTH; lane++) load(*worlds[std::min(lane, count - 1)], lane);
        prepare();
        solve_velocities();
        for (int b = 0; b < BODIES; b++) {
            for (int k = 0; k < touch_counts[b]; k++) contacts[b][k].keep_impulses(manifolds[b][k]);
            move(poses[b], motions[b], TIME_STEP);
        }
        solve_positions();
        for (int b = 0; b < BODIES; b++) frames[b] = poses[b].frame(parts[b].local_centre);
        for (int lane = 0; lane < count; lane++) store(*worlds[lane], lane);
    }
};

}  // namespace
}  // namespace widestep::box2d
