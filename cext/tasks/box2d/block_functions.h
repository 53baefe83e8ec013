// Wraps a Box2D task as the functions over a block that the driver calls. driver/table.h says what each must do.
//
// The visible state is each body's pose and then its motion. The carried state is a Memory, and the episode's is a
// Ground. A task is a struct with the constants that those two name, and with these members:
//
//   Params, Settings                           structs of doubles
//   Own                                        what the task itself carries, which begins with SpareBits
//   parts()                                    its bodies
//   start(world, ground, p, settings, draws)   builds a new episode
//   act(world, action, p, settings, draws)     sets the forces and the motors. A reset's step has no action.
//   Outcome judge(world, before, action, ...)  gives the reward, from the `potential` before the step
//   potential(world), observe(world, out), draw(world, shapes)
#pragma once

#include <cstring>

#include "runtime/watch.h"
#include "tasks/box2d/continuous.h"
#include "tasks/box2d/draws.h"
#include "tasks/box2d/island.h"
#include "tasks/box2d/picture.h"
#include "tasks/glue/compiled_task.h"
#include "tasks/glue/fields.h"

namespace widestep::box2d {
inline namespace {

struct Outcome {
    double reward;
    bool is_terminated;
};

// These are the values of a block's `failure_cause`.
enum Failure { OVERFLOWED = 1, TOO_MANY_CONTACTS = 2 };

template <class Task>
class BlockFunctions {
    using Params = typename Task::Params;
    using Settings = typename Task::Settings;
    static constexpr int BODIES = Task::BODIES, BODY_SIZE = 6, PARAMETERS = sizeof(Params) / sizeof(double);

    // This many envs are sorted by their contacts, so that those in one vector have about the same work.
    static constexpr int BATCH = EXACT ? 1 : 1024;

    struct Workspace {
        Island<Task> island;
        World<Task> worlds[BATCH];
        double potentials[BATCH];
    };

    Block& b;
    Workspace& work = *static_cast<Workspace*>(b.workspace);
    const Settings& settings = *static_cast<const Settings*>(b.context);

    explicit BlockFunctions(Block* b) : b(*b) {}

    INLINE scalar& state(int env, int k) const { return static_cast<scalar*>(b.state)[k * b.stride + env]; }
    INLINE Ground<Task>& ground(int env) const { return static_cast<Ground<Task>*>(b.episode)[env]; }

    INLINE Params parameters(int env) const {
        double values[PARAMETERS];
        for (int k = 0; k < PARAMETERS; k++) {
            const ptrdiff_t offset = b.param_offsets[k];
            values[k] =
                offset < 0 ? scalar(b.shared_params[k]) : static_cast<const scalar*>(b.param_rows)[offset + env];
        }
        Params p;
        std::memcpy(&p, values, sizeof(p));
        return p;
    }

    INLINE void get_action(int env, float* action) const {
        for (int k = 0; k < Task::ACTIONS; k++) action[k] = k < settings.actions ? b.actions[k * b.stride + env] : 0;
    }

    INLINE void attach(World<Task>& world, int env) const {
        world.parts = Task::parts(), world.memory = static_cast<Memory<Task>*>(b.carried) + env,
        world.ground = &ground(env);
        world.has_overflowed = false, world.force = {0, 0}, world.torque = 0;
        for (Body& body : world.bodies) body.is_asleep = false;
    }

    OUT_OF_LINE void load(World<Task>& world, int env) const {
        attach(world, env);
        for (int n = 0; n < BODIES; n++) {
            auto at = [&](int k) { return float(state(env, BODY_SIZE * n + k)); };
            world.bodies[n].sweep.end = {{at(0), at(1)}, at(2)}, world.bodies[n].motion = {{at(3), at(4)}, at(5)};
            world.place(n);
        }
        // A snapshot could have been edited, and no index may reach outside the records.
        Memory<Task>& memory = *world.memory;
        memory.contact_count = std::min<uint32_t>(memory.contact_count, Task::MAX_CONTACTS);
        for (Contact* c = memory.contacts; c != memory.contacts + memory.contact_count; c++)
            if (c->body >= BODIES || c->piece >= Ground<Task>::PIECES) c->body = c->piece = 0;
    }

    INLINE void observe(const World<Task>& world, int env) const {
        if (b.observations) Task::observe(world, static_cast<float*>(b.observations) + env * Task::OBSERVATIONS);
    }

    INLINE bool fail(int env, Failure cause) { return b.failed_env = env, b.failure_cause = cause, false; }

    // Stores an env's state and its observation. Returns false if it has failed.
    OUT_OF_LINE bool store(const World<Task>& world, int env) {
        if (world.has_overflowed) return fail(env, TOO_MANY_CONTACTS);
        float values[BODIES][BODY_SIZE], size = 0;
        for (int n = 0; n < BODIES; n++) {
            std::memcpy(values[n], &world.pose(n), sizeof(Pose<float>)),
                std::memcpy(values[n] + 3, &world.bodies[n].motion, sizeof(Motion<float>));
            for (float value : values[n]) size += absolute(value);
        }
        if (!(size < 1e30f)) return fail(env, OVERFLOWED);
        for (int k = 0; k < BODIES * BODY_SIZE; k++) state(env, k) = values[k / BODY_SIZE][k % BODY_SIZE] + 0.0f;
        world.remember_poses(), observe(world, env);
        return true;
    }

    // Takes the first `count` worlds through a step of the physics.
    OUT_OF_LINE void simulate(int count) {
        uint64_t keys[BATCH];
        int kept = 0;
        for (int k = 0; k < count; k++) {
            World<Task>& world = work.worlds[k];
            world.update_contacts();
            uint64_t key = 0;
            for (uint8_t touches : world.touch_counts) key = key << 8 | touches;
            key = key << 1 | world.has_full_torques();
            if (!world.has_overflowed) keys[kept++] = key << 16 | k;
        }
        if constexpr (BATCH > 1) std::sort(keys, keys + kept);
        World<Task>* sorted[BATCH];
        for (int k = 0; k < kept; k++) sorted[k] = work.worlds + (keys[k] & 0xffff);
        for (int k = 0; k < kept; k += WIDTH) work.island.step(sorted + k, std::min(WIDTH, kept - k));

        // Gathering the unsolved envs spares the others most of the position iterations.
        const int unsolved = int(std::remove_if(sorted, sorted + kept, [](auto* w) { return w->is_solved; }) - sorted);
        for (int k = 0; k < unsolved; k += WIDTH) work.island.finish(sorted + k, std::min(WIDTH, unsolved - k));

        for (World<Task>* world = work.worlds; world != work.worlds + count; world++) {
            if (world->has_overflowed) continue;
            world->let_sleep();
            uint32_t moved = 0;
            for (int n = 0; n < BODIES; n++) moved |= world->follow(n);
            if (moved) world->list_contacts(moved);
            if (world->memory->contact_count) ImpactSolver<Task>(*world).solve();
        }
    }

    // Calls `visit` with the number of each of `count` listed envs in the list, and with its draws.
    template <int DRAWS, class Visit>
    INLINE void with_draws(const int32_t* envs, int count, Purpose purpose, Visit visit) const {
        DrawTable<DRAWS ? DRAWS : 1> table;
        for (int k = 0; k < count; k++) {
            if (DRAWS && k % WIDTH == 0) table.fill(b, envs + k, purpose);
            Draws draws = table.of_lane(b, envs[k], k % WIDTH);
            visit(k, draws);
        }
    }

    INLINE bool step_listed(const int32_t* envs, int count) {
        float action[Task::ACTIONS];
        with_draws<Task::STEP_DRAWS>(envs, count, FOR_NOISE, [&](int k, Draws& draws) {
            load(work.worlds[k], envs[k]), get_action(envs[k], action);
            work.potentials[k] = Task::potential(work.worlds[k]);
            Task::act(work.worlds[k], action, parameters(envs[k]), settings, draws);
        });
        simulate(count);
        for (int k = 0; k < count; k++) {
            if (!store(work.worlds[k], envs[k])) return false;
            get_action(envs[k], action);
            const Outcome outcome = Task::judge(work.worlds[k], work.potentials[k], action, settings);
            if (!std::isfinite(float(outcome.reward))) return fail(envs[k], OVERFLOWED);
            static_cast<scalar*>(b.rewards)[envs[k]] = scalar(outcome.reward);
            b.terminated[envs[k]] = outcome.is_terminated;
        }
        return true;
    }

    static int step(Block* b) {
        for (ptrdiff_t next = 0; next < b->count;) {
            int32_t envs[BATCH + WIDTH] = {};
            int count = 0;
            for (; next < b->count && count < BATCH; next++) {
                static_cast<scalar*>(b->rewards)[next] = 0;
                if (!(b->status[next] & ENDED)) envs[count++] = int32_t(next);
            }
            if (static_cast<Watch*>(b->watch)->should_stop(int(b->slot)) || !BlockFunctions(b).step_listed(envs, count))
                return 0;
        }
        return 1;
    }

    // As in Gymnasium, a reset ends with a step in which nothing is driven.
    INLINE bool reset_listed(const int32_t* envs, int count) {
        with_draws<Task::START_DRAWS + Task::STEP_DRAWS>(envs, count, FOR_START, [&](int k, Draws& draws) {
            World<Task>& world = work.worlds[k];
            const Params p = parameters(envs[k]);
            const float no_action[Task::ACTIONS] = {};
            attach(world, envs[k]), ground(envs[k]) = {};
            const bool is_first_of_seed = b.streams[envs[k]].episode <= FIRST_EPISODE;
            world.memory->own = {is_first_of_seed ? SpareBits{} : world.memory->own.spare};
            Task::start(world, ground(envs[k]), p, settings, draws);
            world.begin_afresh();
            Task::act(world, no_action, p, settings, draws);
        });
        simulate(count);
        for (int k = 0; k < count; k++)
            if (!store(work.worlds[k], envs[k])) return false;
        return true;
    }

    static constexpr uint32_t FIRST_EPISODE = 1;

    static int reset(Block* b, const int32_t* envs, ptrdiff_t count) {
        for (; count > 0; envs += BATCH, count -= BATCH)
            if (!BlockFunctions(b).reset_listed(envs, int(std::min<ptrdiff_t>(count, BATCH)))) return 0;
        return 1;
    }

    static int renew(Block* b, const int32_t* envs, ptrdiff_t count) {
        BlockFunctions self(b);
        World<Task>& world = self.work.worlds[0];
        for (const int32_t* env = envs; env != envs + count; env++) {
            self.load(world, *env), world.follow_user();
            if (world.has_overflowed) return self.fail(*env, TOO_MANY_CONTACTS);
        }
        return 1;
    }

    static int observe_all(Block* b) {
        BlockFunctions self(b);
        for (int env = 0; env < b->count; env++)
            self.load(self.work.worlds[0], env), self.observe(self.work.worlds[0], env);
        return 1;
    }

    static int draw(Block* b, ptrdiff_t env, float* shapes) {
        BlockFunctions self(b);
        std::fill_n(shapes, Task::SHAPES * SHAPE_SIZE, 0.0f);  // The shapes that a picture does not need have no area.
        self.load(self.work.worlds[0], int(env));
        Task::draw(self.work.worlds[0], shapes);
        return 1;
    }

public:
    static TaskFunctions table() {
        TaskFunctions functions = {};
        functions.reset = reset, functions.physics = step, functions.observe = observe_all;
        functions.renew = renew, functions.draw = draw;
        return functions;
    }

    static void describe(const Description& d) {
        d.add("parameters", Params::NAMES), d.add("settings", Settings::NAMES);
        d.add("sizes", "parameters", FIELDS<Params>), d.add("sizes", "settings", sizeof(Settings) / sizeof(double));
        d.add("sizes", "action", Task::ACTIONS);
        for (const char* lacked : {"options", "info"}) d.add(lacked, ""), d.add("sizes", lacked, 0);
        d.add("sizes", "carried_bytes", sizeof(Memory<Task>)), d.add("sizes", "episode_bytes", sizeof(Ground<Task>));
        d.add("sizes", "workspace_bytes", sizeof(Workspace)), d.add("sizes", "sorted_envs", EXACT ? 0 : BATCH);
        d.add("sizes", "state", BODIES * BODY_SIZE), d.add("sizes", "observation", Task::OBSERVATIONS);
        d.add("sizes", "shapes", Task::SHAPES), d.add("sizes", "step_cost", Task::STEP_COST * (EXACT ? 15 : 1));
    }
};

}  // namespace
}  // namespace widestep::box2d
