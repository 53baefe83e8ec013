// Wraps a task on the 3D engine as the functions over a block that the driver calls. driver/table.h says what each must
// do. The visible state is qpos and then qvel, and task.h describes the carried state.
#pragma once

#include <cfloat>
#include <cstring>
#include <type_traits>

#include "tasks/spatial/block_lanes.h"
#include "tasks/spatial/picture.h"
#include "tasks/spatial/task.h"

namespace widestep::spatial {
inline namespace {

// This is up to WIDTH envs of a built-in task, whose state is in rows.
class Envs : public BlockLanes {
    INLINE scalar* row(void* array, int k) const { return static_cast<scalar*>(array) + k * b.stride; }

public:
    const Context& context = *static_cast<const Context*>(b.context);
    const Model& m = context.model;
    const Settings& settings = context.settings[0];

    using BlockLanes::BlockLanes;

    INLINE real state(int k) const { return read(row(b.state, k)); }
    INLINE real carried(int k) const { return read(row(b.carried, k)); }

    // Writes row k of the state or the carried state. Envs that lie side by side are written only in the `chosen`
    // lanes.
    OUT_OF_LINE void write(void* array, int k, const real& value, flag chosen) const {
        scalar *values = row(array, k), lanes[WIDTH];
        if (!listed) {
            prefetch_ahead<2 * WIDTH>(values, first);  // There are too many rows for the CPU's own prefetcher.
            return store(values + first, where(chosen, without_negative_zero(value), load(values + first)));
        }
        store(lanes, without_negative_zero(value));
        for (int lane = 0; lane < count; lane++) values[listed[lane]] = lanes[lane];
    }

    // Copies `size` rows of an array into each env's record, from its entry `at` on.
    template <class Item>
    OUT_OF_LINE void transpose(Item* records, ptrdiff_t record_size, int at, void* array, int first_row,
                               int size) const {
        constexpr int GROUP = 8;  // Where the envs lie side by side, this many rows are transposed in registers.
        int k = 0;
        if constexpr (std::is_same_v<Item, float>) {
            for (; !listed && k + GROUP <= size; k += GROUP) {
                real columns[GROUP];
                float pieces[WIDTH][GROUP];
                repeat<GROUP>([&](auto n) INLINED { columns[n] = load(row(array, first_row + k + n) + first); });
                store_rows<GROUP>(*pieces, columns);
                repeat<WIDTH>([&](auto lane) INLINED {
                    std::memcpy(records + (first + lane) * record_size + at + k, pieces[lane], sizeof pieces[lane]);
                });
            }
        }
        for (; k < size; k++)
            for (int lane = 0; lane < count; lane++)
                records[env(lane) * record_size + at + k] = Item(row(array, first_row + k)[env(lane)]);
    }

    OUT_OF_LINE void write_observations() const {
        if (!b.observations) return;
        float* records = static_cast<float*>(b.observations);
        const int positions = settings.observed_positions[1] - settings.observed_positions[0];
        const int visible = positions + settings.observed_velocities, skipped = TRACKED_SIZE + settings.tendon_entries;
        const int size = visible + settings.carried_size - skipped;
        transpose(records, size, 0, b.state, settings.observed_positions[0], positions);
        transpose(records, size, positions, b.state, m.nq(), settings.observed_velocities);
        transpose(records, size, visible, b.carried, skipped, settings.carried_size - skipped);
    }

    // A record of info is the task's entries, those of the tendons, and a bool that is padded to the size of the
    // others.
    OUT_OF_LINE void write_info(const real* entries, int entry_count, flag diverged) const {
        if (!b.info) return;
        scalar *records = static_cast<scalar*>(b.info), values[WIDTH];
        const int size = entry_count + settings.tendon_entries + 1;
        for (int k = 0; k < entry_count; k++) {
            store(values, without_negative_zero(entries[k]));
            for (int lane = 0; lane < count; lane++) records[env(lane) * size + k] = values[lane];
        }
        transpose(records, size, entry_count, b.carried, TRACKED_SIZE, settings.tendon_entries);
        uint8_t flags[WIDTH];
        store_flags(flags, diverged);
        for (int lane = 0; lane < count; lane++) {
            scalar* last = records + (env(lane) + 1) * size - 1;
            *last = 0, std::memcpy(last, flags + lane, 1);
        }
    }

    // Returns the thread's Data, with these envs' parameters. The task's own parameters follow those of the physics.
    OUT_OF_LINE Data& load_parameters(real* own, int own_count) const {
        Data& d = data_with_parameters(m, 0);
        for (int k = 0; k < own_count; k++) own[k] = parameter(parameter_count(m) + k);
        return d;
    }

    OUT_OF_LINE void load_state(Data& d) const {
        for (int k = 0; k < m.nq(); k++) d.qpos[k] = state(k);
        for (int j = 0; j < m.nv(); j++) d.qvel[j] = state(m.nq() + j);
    }

    OUT_OF_LINE void store_state(const Data& d, flag chosen) const {
        for (int k = 0; k < m.nq(); k++) write(b.state, k, d.qpos[k], chosen);
        for (int j = 0; j < m.nv(); j++) write(b.state, m.nq() + j, d.qvel[j], chosen);
    }

    // Stores the carried state of the last evaluation. Returns the lanes in which all of it is finite.
    OUT_OF_LINE flag store_carried(Data& d, const Vector& tracked, flag chosen) const {
        int row = 0;
        real size = 0.0;
        auto keep = [&](const real& value) INLINED {
            write(b.carried, row++, value, chosen);
            size = size + absolute(value);
        };
        keep(tracked.x - d.travel.x), keep(tracked.y - d.travel.y);
        for (const KeptField& kept : context.kept_fields) {
            const real* values = compute_field(m, d, Field(kept.field)) + kept.first;
            for (int k = 0; k < kept.count; k++) keep(clip(values[k], kept.low, kept.high));
        }
        DEBUG_ASSERT(row == settings.carried_size, "the kept fields fill the carried state");
        return size < FLT_MAX;
    }

    // Evaluates a state that no step has led to. The motors are off, and as after Gymnasium's reset, cfrc_ext is zero.
    OUT_OF_LINE void evaluate_new_state(Data& d) const {
        std::fill_n(d.ctrl, m.nu(), real(0.0));
        forget_solution(m, d);
        evaluate_kinematics(m, d);
        find_centres_of_mass(m, d);
    }

    // Loads the actions as controls, and returns the sum of their squares.
    OUT_OF_LINE real load_actions(Data& d) const {
        real effort = 0.0;
        for (int k = 0; k < m.nu(); k++) {
            d.ctrl[k] = load(b.actions + k * b.stride + first);
            effort = effort + square(d.ctrl[k]);
        }
        return effort;
    }
};

template <class T>
class BlockFunctions {
    using Params = typename T::Params;
    using Info = typename T::Info;

    static INLINE Data& load_parameters(const Envs& envs, Params& p) {
        return envs.load_parameters(&field(p, 0), FIELDS<Params>);
    }

    OUT_OF_LINE static void write_records(const Envs& envs, Info info, flag diverged) {
        T::report(envs.m, {envs.state(0), envs.state(1), envs.state(2)}, info);
        envs.write_observations();
        envs.write_info(&field(info, 0), FIELDS<Info>, diverged);
    }

    // An env whose physics fails keeps the state that it had, and terminates with no reward.
    static int step(Block* b) {
        for (ptrdiff_t i = 0; i < b->count; i += WIDTH) {
            const Envs envs(*b, i);
            const Model& m = envs.m;
            const flag running = envs.running_lanes();
            store(static_cast<scalar*>(b->rewards) + i, real(0.0));
            if (!any_lane(running)) continue;

            Params p;
            Data& d = load_parameters(envs, p);
            envs.load_state(d);
            real effort = envs.load_actions(d);
            begin_envs(m, d, running);
            if (!simulate(m, d, envs.settings.frame_skip, false)) return 0;
            find_centres_of_mass(m, d);

            Info info;
            const Vector tracked = T::tracked_point(m, d, envs.settings);
            const real dt = m.option().timestep * envs.settings.frame_skip;
            const real x_velocity = (tracked.x - envs.carried(0)) / dt, y_velocity = (tracked.y - envs.carried(1)) / dt;
            StepResult result = T::step({m, d, envs.settings, d.qpos, x_velocity, y_velocity, effort}, p, info);

            const flag good = d.running & (absolute(result.reward) < FLT_MAX), failed = unless(good, running);
            if (any_lane(failed)) give_notice(d, failed);
            envs.store_state(d, good);
            envs.store_carried(d, tracked, good);
            store(static_cast<scalar*>(b->rewards) + i, without_negative_zero(zero_unless(good, result.reward)));
            store_flags(b->terminated + i, result.terminated | failed);
            fill_fields(info, [&](int k) INLINED { return zero_unless(good, field(info, k)); });
            write_records(envs, info, failed);
        }
        return 1;
    }

    // Derives the carried state of listed envs, whose visible state is in `d`. It fails if the numbers overflow.
    OUT_OF_LINE static int derive_carried(Block* b, const Envs& envs, const int32_t* listed, Data& d) {
        envs.evaluate_new_state(d);
        flag is_finite = envs.store_carried(d, T::tracked_point(envs.m, d, envs.settings), never());
        flag failed = unless(is_finite, envs.used_lanes());
        if (!any_lane(failed)) return 1;
        b->failed_env = listed[lowest_lane(failed)], b->failure_cause = STATE_OVERFLOWED;
        return 0;
    }

    static int reset(Block* b, const int32_t* listed, ptrdiff_t count) {
        for (; count > 0; listed += WIDTH, count -= WIDTH) {
            const Envs envs(*b, listed, count);
            Params p;
            Data& d = load_parameters(envs, p);
            Random::Storage storage;
            Random random = Random::gathered(storage, b->streams, b->generators, listed, envs.lanes(), FOR_START);
            T::start(envs.m, d, random, p);
            envs.store_state(d, never());
            if (!derive_carried(b, envs, listed, d)) return 0;
            write_records(envs, zeros<Info>(), never());
        }
        return 1;
    }

    static int renew(Block* b, const int32_t* listed, ptrdiff_t count) {
        for (; count > 0; listed += WIDTH, count -= WIDTH) {
            const Envs envs(*b, listed, count);
            Data& d = envs.load_parameters(nullptr, 0);
            envs.load_state(d);
            if (!derive_carried(b, envs, listed, d)) return 0;
        }
        return 1;
    }

    static int observe(Block* b) {
        for (ptrdiff_t i = 0; i < b->count; i += WIDTH) write_records(Envs(*b, i), zeros<Info>(), never());
        return 1;
    }

    static int draw(Block* b, ptrdiff_t env, float* shapes) {
        int32_t listed[WIDTH];
        std::fill_n(listed, WIDTH, int32_t(env));
        const Envs envs(*b, listed, 1);
        Data& d = envs.load_parameters(nullptr, 0);
        envs.load_state(d);
        envs.evaluate_new_state(d);
        draw_picture(envs.m, d, shapes);
        return 1;
    }

public:
    static TaskFunctions table() {
        TaskFunctions functions = {};
        functions.reset = reset, functions.physics = step, functions.observe = observe;
        functions.renew = renew, functions.draw = draw;
        return functions;
    }

    static void describe(const Description& d) {
        d.add("parameters", Params::NAMES);
        d.add("info", Info::NAMES);
    }
};

}  // namespace
}  // namespace widestep::spatial
