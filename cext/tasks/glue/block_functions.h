// Wraps the functions of a built-in task, which work on one vector of envs, as the functions over a block that the
// driver calls. task.h lists what this file uses of the task T, and driver/table.h says what each function must do.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstring>

#include "runtime/debug.h"
#include "runtime/watch.h"
#include "tasks/glue/task.h"

// Adds the task to its family's module. Its specification in Python finds it by this name.
#define REGISTER_TASK(name, T) \
    static const CompiledTask COMPILED_TASK(name, BlockFunctions<T>::table(), BlockFunctions<T>::describe)

namespace widestep {
inline namespace {

template <class T>
class BlockFunctions {
    using State = typename T::State;
    using Observation = typename T::Observation;
    using Action = typename T::Action;
    using Params = typename T::Params;
    using Info = typename T::Info;
    using Settings = typename T::Settings;

    static constexpr int STATE_SIZE = FIELDS<State>, VISIBLE = STATE_SIZE - T::CARRIED, INFO_SIZE = FIELDS<Info>;

    // Access to the arrays of a block.

    static INLINE const Settings& settings_of(const Block& b) { return *static_cast<const Settings*>(b.context); }

    static INLINE scalar* state_row(const Block& b, int k) {
        bool is_carried = T::CARRIED && k >= VISIBLE;
        return static_cast<scalar*>(is_carried ? b.carried : b.state) + (is_carried ? k - VISIBLE : k) * b.stride;
    }

    static INLINE void load_state(State& s, const Block& b, ptrdiff_t first) {
        fill_fields(s, [&](int k) INLINED { return load(state_row(b, k) + first); });
    }

    static INLINE void gather_params(Params& p, const Block& b, const int32_t* envs) {
        fill_fields(p, [&](int k) INLINED {
            ptrdiff_t offset = b.param_offsets[k];
            return offset < 0 ? real(b.shared_params[k]) : gather(static_cast<scalar*>(b.param_rows) + offset, envs);
        });
    }

    static INLINE ptrdiff_t observation_size(const Block& b) {
        return FIELDS<Observation> - T::unobserved(settings_of(b));
    }

    static INLINE float* observations_from(const Block& b, ptrdiff_t env) {
        return b.observations ? static_cast<float*>(b.observations) + env * observation_size(b) : nullptr;
    }

    static INLINE scalar* infos_from(const Block& b, ptrdiff_t env) {
        return INFO_SIZE && b.info ? static_cast<scalar*>(b.info) + env * INFO_SIZE : nullptr;
    }

    // The only way for a built-in task to fail is that an env's numbers overflow.
    static INLINE int fail(Block* b, ptrdiff_t env) {
        b->failed_env = env, b->failure_cause = 1;
        return 0;
    }

    // Writes WIDTH observations of `size` floats and WIDTH records of info, unless their pointers are null.
    static INLINE void write_records(
        float* observations, ptrdiff_t size, scalar* infos, const State& s, const Params& p, Info& info
    ) {
        if constexpr (T::IS_CHEAP) {
            static_assert(INFO_SIZE == 0, "a cheap task has no info");
            if (observations) store_transposed(observations, T::observe(s, p));
        } else {
            write_long_records(observations, size, infos, s, p, info);
        }
    }

    __attribute__((noinline)) static void write_long_records(
        float* observations, ptrdiff_t size, scalar* infos, const State& s, const Params& p, Info& info
    ) {
        if (observations) store_last_fields(observations, size, T::observe(s, p));
        if (infos) T::report(s, info), store_last_fields(infos, INFO_SIZE, info);
    }

    // Stepping.

    static INLINE flag running_lanes(const Block& b, ptrdiff_t first) {
        int32_t idle[WIDTH];
        for (int lane = 0; lane < WIDTH; lane++)
            idle[lane] = (b.status[first + lane] & ENDED) | (first + lane >= b.count);
        return is_zero(idle);
    }

    // A block's rows are too short for the CPU to prefetch them by itself.
    static INLINE void prefetch_inputs(const Block& b, ptrdiff_t first) {
        for (int k = 0; k < STATE_SIZE; k++) prefetch_ahead(state_row(b, 0), k * b.stride + first);
        prefetch_ahead(b.actions, first);
        prefetch_ahead(b.steps, first);
    }

    // If SHARED, all envs have the same parameters, so whatever follows from those alone is computed only once.
    template <bool SHARED>
    static INLINE int step_vectors(Block* block) {
        const Block b = *block;  // The compiler can keep a copy in registers, since no store can change it.
        Params p;
        ParamRows<Params> param_rows;
        broadcast_fields(p, b.shared_params, 1);
        if (!SHARED) param_rows.point_at(b.param_rows, b.param_offsets);

        for (ptrdiff_t i = 0; i < b.count; i += WIDTH) {
            [[maybe_unused]] flag running;
            if constexpr (T::IS_CHEAP) {
                if (b.stride >= UNCACHED) prefetch_inputs(b, i);
                if (EXACT && b.status[i] & ENDED) continue;  // A draw would advance the env's generator.
            } else {
                running = running_lanes(b, i);
                if (!any_lane(running)) {
                    store(static_cast<scalar*>(b.rewards) + i, real(0.0));
                    continue;
                }
                if (static_cast<Watch*>(b.watch)->should_stop(int(b.slot))) return 0;
            }

            State s;
            Action a;
            Info info;
            if (!SHARED) param_rows.load_into(p, i);
            load_state(s, b, i);
            fill_fields(a, [&](int k) INLINED { return load(b.actions + k * b.stride + i); });
            if constexpr (!T::IS_CHEAP) T::park(s, running);

            Random::Storage storage;
            Random random(storage, b.streams + i, EXACT ? b.generators + i : nullptr, b.steps + i, FOR_NOISE);
            StepResult result = T::step(s, a, p, Step<T>{settings_of(b), random, info, is_zero(b.steps + i)});

            if constexpr (!T::IS_CHEAP) {
                flag failed = unless(T::is_sound(s) & (absolute(result.reward) < FLT_MAX), running);
                if (any_lane(failed)) return fail(block, i + lowest_lane(failed));
            }
            repeat<STATE_SIZE>([&](auto k) INLINED { store(state_row(b, k) + i, field(s, k)); });
            store(static_cast<scalar*>(b.rewards) + i, result.reward);
            store_flags(b.terminated + i, result.terminated);
            write_records(observations_from(b, i), observation_size(b), infos_from(b, i), s, p, info);
        }
        return 1;
    }

    // Fails for the first running env whose state or reward is not finite. A sum of them all usually rules that out.
    __attribute__((noinline)) static int check_finite(Block* b) {
        const scalar* rewards = static_cast<scalar*>(b->rewards);
        real total = 0.0;
        for (ptrdiff_t i = 0; i < b->count; i += WIDTH) {
            real part = load(rewards + i);
            for (int k = 0; k < STATE_SIZE; k++) part = part + load(state_row(*b, k) + i);
            total = total + part;
        }
        if (!any_lane(negated(total - total == 0.0))) return 1;
        for (ptrdiff_t i = 0; i < b->count; i++)
            for (int k = 0; k < STATE_SIZE; k++)
                if (!(b->status[i] & ENDED) && !(std::isfinite(rewards[i]) && std::isfinite(state_row(*b, k)[i])))
                    return fail(b, i);
        return 1;
    }

    // Zeroes the lanes of the last vector that lie past the last env.
    static INLINE void park_padding(const Block& b) {
        if (ptrdiff_t used = b.count % WIDTH) {
            flag is_env = lane_numbers() < double(used);
            for (int k = 0; k < STATE_SIZE; k++) {
                scalar* last = state_row(b, k) + b.count - used;
                store(last, zero_unless(is_env, load(last)));
            }
        }
    }

    // The functions of the table.

    static int step(Block* b) {
        DEBUG_ASSERT(b->context && b->rewards && b->terminated, "a step has its settings and its outputs");
        DEBUG_ASSERT(b->stride % GROUP == 0 && b->count <= b->stride, "each row is padded to whole groups");
        if constexpr (T::IS_CHEAP) {
            b->param_rows ? step_vectors<false>(b) : step_vectors<true>(b);
            park_padding(*b);
            return !settings_of(*b).may_overflow || check_finite(b);
        } else {
            return step_vectors<false>(b);
        }
    }

    static int reset(Block* block, const int32_t* envs, ptrdiff_t count) {
        const Block b = *block;
        const ptrdiff_t size = observation_size(b);
        typename T::Options options;
        broadcast_fields(options, b.reset_options, 1);
        for (ptrdiff_t first = 0; first < count; first += WIDTH) {
            const int32_t* listed = envs + first;
            const int lanes = int(count - first < WIDTH ? count - first : WIDTH);
            Params p;
            gather_params(p, b, listed);
            // Stores that miss the cache would wait in line, so fetch their memory while the draws are made.
            for (int lane = 0; lane < lanes; lane++) {
                for (int k = 0; k < STATE_SIZE; k++) __builtin_prefetch(state_row(b, k) + listed[lane]);
                if (b.observations) __builtin_prefetch(observations_from(b, listed[lane]));
            }

            Random::Storage storage;
            Random random = Random::gathered(storage, b.streams, b.generators, listed, lanes, FOR_START);
            State s = T::reset(p, options, random);

            // The results go through these buffers, because the listed envs do not lie side by side.
            scalar states[STATE_SIZE][WIDTH], infos[(INFO_SIZE ? INFO_SIZE : 1) * WIDTH];
            float observations[FIELDS<Observation> * WIDTH];
            Info info = zeros<Info>();
            repeat<STATE_SIZE>([&](auto k) INLINED { store(states[k], field(s, k)); });
            write_records(observations, size, infos, s, p, info);
            for (int lane = 0; lane < lanes; lane++) {
                const ptrdiff_t env = listed[lane];
                for (int k = 0; k < STATE_SIZE; k++) state_row(b, k)[env] = states[k][lane];
                if (b.observations)
                    std::memcpy(observations_from(b, env), observations + lane * size, size * sizeof(float));
                if (scalar* to = infos_from(b, env))
                    std::memcpy(to, infos + lane * INFO_SIZE, INFO_SIZE * sizeof(scalar));
            }
        }
        return 1;
    }

    static int observe(Block* b) {
        Params p;
        ParamRows<Params> param_rows;
        broadcast_fields(p, b->shared_params, 1);
        param_rows.point_at(b->param_rows, b->param_offsets);
        for (ptrdiff_t i = 0; i < b->count; i += WIDTH) {
            State s;
            Info info = zeros<Info>();
            param_rows.load_into(p, i);
            load_state(s, *b, i);
            write_records(observations_from(*b, i), observation_size(*b), infos_from(*b, i), s, p, info);
        }
        return 1;
    }

    static int renew(Block* b, const int32_t* envs, ptrdiff_t count) {
        for (ptrdiff_t first = 0; first < count; first += WIDTH) {
            Params p;
            State s;
            gather_params(p, *b, envs + first);
            for (int k = 0; k < STATE_SIZE; k++) field(s, k) = gather(state_row(*b, k), envs + first);
            T::renew(s, p);
            for (int k = VISIBLE; k < STATE_SIZE; k++) {
                scalar values[WIDTH];
                store(values, field(s, k));
                for (ptrdiff_t lane = 0; lane < WIDTH && first + lane < count; lane++) {
                    if (!std::isfinite(values[lane])) return fail(b, envs[first + lane]);
                    state_row(*b, k)[envs[first + lane]] = values[lane];
                }
            }
        }
        return 1;
    }

    static int park(Block* b, const int32_t* envs, ptrdiff_t count) {
        for (ptrdiff_t i = 0; i < count; i++) {
            DEBUG_ASSERT(b->status[envs[i]] & ENDED, "only envs that have ended are parked");
            for (int k = 0; k < STATE_SIZE; k++) state_row(*b, k)[envs[i]] = 0;
        }
        return 1;
    }

    __attribute__((noinline)) static int draw_shapes(const State& s, const Params& p, float* shapes) {
        Scene scene{shapes};
        T::draw(s, p, scene);
        return scene.count;
    }

    static int draw(Block* b, ptrdiff_t env, float* shapes) {
        DEBUG_ASSERT(0 <= env && env < b->count, "the env to draw is in the block");
        Params p;
        State s;
        fill_fields(p, [&](int k) INLINED {
            ptrdiff_t offset = b->param_offsets[k];
            return real(offset < 0 ? b->shared_params[k] : static_cast<scalar*>(b->param_rows)[offset + env]);
        });
        fill_fields(s, [&](int k) INLINED { return real(state_row(*b, k)[env]); });
        draw_shapes(s, p, shapes);
        return 1;
    }

public:
    static TaskFunctions table() {
        TaskFunctions functions = {};
        functions.reset = reset, functions.physics = step, functions.observe = observe, functions.draw = draw;
        if constexpr (T::CARRIED > 0) functions.renew = renew;
        if constexpr (T::IS_CHEAP) functions.park = park;
        return functions;
    }

    static void describe(const Description& d) {
        T::template describe<T>(d);
        d.add("options", T::Options::NAMES);
        d.add("settings", Settings::NAMES);
        d.add("info", Info::NAMES);
        d.add("sizes", "state", VISIBLE);
        d.add("sizes", "carried", T::CARRIED);
        d.add("sizes", "observation", FIELDS<Observation>);
        d.add("sizes", "action", FIELDS<Action>);
        d.add("sizes", "parameters", FIELDS<Params>);
        d.add("sizes", "options", FIELDS<typename T::Options>);
        d.add("sizes", "settings", sizeof(Settings) / sizeof(double));
        d.add("sizes", "info", INFO_SIZE);
        d.add("sizes", "shapes", draw_shapes(zeros<State>(), zeros<Params>(), nullptr));
        d.add("sizes", "step_cost", T::STEP_COST);
    }
};

}  // namespace
}  // namespace widestep
