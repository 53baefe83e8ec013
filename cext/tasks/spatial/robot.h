// The physics of a user's robot, as the parts of a task table that the user's compiled functions surround.
//
// Those functions see one env at a time, so its state is in two records of float64, which _user/api/robot.py lays out:
//
//   state     qpos, qvel, act, ctrl, qfrc_applied, xfrc_applied, mocap_pos, mocap_quat, and then the task's own fields
//   carried   whether the last step diverged, the time, and then the fields of MjData that the task reads
#pragma once

#include <cfloat>
#include <cstring>

#include "tasks/spatial/block_lanes.h"
#include "tasks/spatial/picture.h"
#include "tasks/spatial/task.h"

namespace widestep::spatial {
inline namespace {

// The sizes of the two records count float64s. The physics parameters follow the task's own.
struct RobotSettings {
    INTEGERS(frame_skip, first_parameter, state_size, carried_size);
    static constexpr const char* NUMBER_NAMES = "";
};

// This is a field that the task reads, with the number of its entries.
struct ReadField {
    INTEGERS(field, count);
    static constexpr const char* NUMBER_NAMES = "";
};

#define ROBOT_TABLES(TABLE) TABLE(RobotSettings, robot_settings) TABLE(ReadField, read_fields)

struct Robot {
    Model model;
    ROBOT_TABLES(DECLARE_TABLE)
};

// A block's context begins with this. The addresses of the user's data tables follow.
struct RobotContext {
    const Robot* robot;
    double step_seconds;  // The engine's own time step is a float32, which is too coarse for `time`.
};

class RobotEnvs : public BlockLanes {
    static constexpr int DIVERGED_ENTRY = 0, TIME_ENTRY = 1, FIRST_FIELD_ENTRY = 2;

    const RobotContext& context = *static_cast<const RobotContext*>(b.context);
    const Robot& robot = *context.robot;

    INLINE double* state(int lane) const { return static_cast<double*>(b.state) + env(lane) * settings.state_size; }

    INLINE double* carried(int lane) const {
        return static_cast<double*>(b.carried) + env(lane) * settings.carried_size;
    }

    // Loads `size` entries of the state from `at` on, and moves `at` past them. The lanes that are not `chosen` get 0.
    OUT_OF_LINE void load_entries(real* to, int& at, int size, const uint8_t* chosen) const {
        for (int lane = 0; lane < WIDTH; lane++) {
            const double* from = state(lane) + at;
            for (int k = 0; k < size; k++) lanes_of(to[k])[lane] = chosen[lane] ? scalar(from[k]) : 0;
        }
        at += size;
    }

    OUT_OF_LINE static void store_entries(double* to, const real* from, int size, int lane) {
        for (int k = 0; k < size; k++) to[k] = lanes_of(from[k])[lane] + scalar(0);  // The sum turns -0 into 0.
    }

    // Most tasks apply no force on most steps, and this search is far cheaper than adding zeros.
    OUT_OF_LINE bool has_any_nonzero(int at, int size, const uint8_t* chosen) const {
        uint64_t bits = 0, entry;
        for (int lane = 0; lane < WIDTH; lane++) {
            const double* from = state(lane) + at;
            for (int k = 0, end = chosen[lane] ? size : 0; k < end; k++)
                std::memcpy(&entry, from + k, 8), bits |= entry;
        }
        return bits != 0;
    }

    // Returns the lanes in which the sum of the entries' sizes is a finite number.
    OUT_OF_LINE static flag are_finite(const real* entries, int size) {
        real sum = 0.0;
        for (int k = 0; k < size; k++) sum = sum + absolute(entries[k]);
        return sum < FLT_MAX;
    }

public:
    const Model& m = robot.model;
    const RobotSettings& settings = robot.robot_settings[0];

    using BlockLanes::BlockLanes;

    INLINE bool senses() const {
        return std::any_of(robot.read_fields.begin(), robot.read_fields.end(),
                           [](const ReadField& read) { return Field(read.field) == Field::sensordata; });
    }

    // Returns the thread's Data, ready to simulate the `chosen` lanes. One with a number that is not finite, such as a
    // control of NaN, has diverged already.
    OUT_OF_LINE Data& load(flag chosen) const {
        Data& d = data_with_parameters(m, settings.first_parameter);
        uint8_t is_chosen[WIDTH];
        store_flags(is_chosen, chosen);
        int at = 0;
        flag is_finite = chosen;
        auto take = [&](real* to, int size) {
            load_entries(to, at, size, is_chosen);
            is_finite = is_finite & are_finite(to, size);
        };
        take(d.qpos, m.nq()), take(d.qvel, m.nv()), take(d.act, m.na()), take(d.ctrl, m.nu());
        d.has_applied_forces = has_any_nonzero(at, m.nv() + 6 * m.nbody(), is_chosen);
        if (d.has_applied_forces)
            take(d.qfrc_applied, m.nv()), take(d.xfrc_applied, 6 * m.nbody());
        else
            at += m.nv() + 6 * m.nbody();
        take(d.mocap_pos, 3 * int(m.mocaps.count)), take(d.mocap_quat, 4 * int(m.mocaps.count));

        for (int lane = 0; lane < WIDTH; lane++) lanes_of(d.time)[lane] = scalar(time_after(lane, 0));
        begin_envs(m, d, is_finite);
        d.diverged = unless(is_finite, chosen);
        if (any_lane(negated(is_finite))) park_idle_lanes(m, d);
        return d;
    }

    INLINE double time_after(int lane, int more_steps) const {
        return (double(b.steps[env(lane)]) + more_steps) * context.step_seconds;
    }

    // Stores the time and the fields that the task reads, for the `chosen` lanes. Returns the lanes in which those are
    // finite. A field that is not finite is left as it was.
    OUT_OF_LINE flag store_fields(Data& d, flag chosen, int more_steps) const {
        uint8_t is_chosen[WIDTH];
        int at = FIRST_FIELD_ENTRY;
        bool has_centres = false;
        for (const ReadField& read : robot.read_fields) {
            if (needs_centres_of_mass(Field(read.field)) && !has_centres)
                find_centres_of_mass(m, d), has_centres = true;
            const real* values = compute_field(m, d, Field(read.field));
            chosen = chosen & are_finite(values, read.count);
            store_flags(is_chosen, chosen);
            for (int lane = 0; lane < count; lane++)
                if (is_chosen[lane]) store_entries(carried(lane) + at, values, read.count, lane);
            at += read.count;
        }
        DEBUG_ASSERT(at <= settings.carried_size, "the fields fit in the carried state");
        store_flags(is_chosen, chosen);
        for (int lane = 0; lane < count; lane++)
            if (is_chosen[lane]) carried(lane)[TIME_ENTRY] = time_after(lane, more_steps);
        return chosen;
    }

    // Stores the new state of the `good` lanes. The others that were `running` have diverged, and keep the state that
    // they had, except for any number that is not finite.
    OUT_OF_LINE void store_state(const Data& d, flag running, flag good) const {
        uint8_t is_running[WIDTH], is_good[WIDTH];
        store_flags(is_running, running), store_flags(is_good, good);
        const int physics_size = m.nq() + 2 * m.nv() + m.na() + m.nu() + 6 * m.nbody() + 7 * int(m.mocaps.count);
        for (int lane = 0; lane < count; lane++) {
            if (!is_running[lane]) continue;
            double* record = state(lane);
            mark(lane, !is_good[lane]);
            if (!is_good[lane]) {
                std::replace_if(record, record + physics_size, [](double x) { return !(std::fabs(x) < FLT_MAX); }, 0);
                continue;
            }
            store_entries(record, d.qpos, m.nq(), lane), store_entries(record + m.nq(), d.qvel, m.nv(), lane);
            store_entries(record + m.nq() + m.nv(), d.act, m.na(), lane);
        }
    }

    INLINE void mark(int lane, bool has_diverged) const {
        std::memcpy(carried(lane) + DIVERGED_ENTRY, &has_diverged, 1);
    }
};

inline int step_robots(Block* b) {
    for (ptrdiff_t i = 0; i < b->count; i += WIDTH) {
        const RobotEnvs envs(*b, i);
        const flag running = envs.running_lanes();
        if (!any_lane(running)) continue;
        Data& d = envs.load(running);
        if (!simulate(envs.m, d, envs.settings.frame_skip, envs.senses())) return 0;
        const flag good = any_lane(d.running) ? envs.store_fields(d, d.running, 1) : never();
        envs.store_state(d, running, good);
        if (flag failed = unless(good, running); any_lane(failed)) give_notice(d, failed);
    }
    return 1;
}

// Computes the fields for a state that a reset or the user has set. It fails if the numbers overflow.
inline int renew_robots(Block* b, const int32_t* listed, ptrdiff_t count) {
    for (; count > 0; listed += WIDTH, count -= WIDTH) {
        const RobotEnvs envs(*b, listed, count);
        Data& d = envs.load(envs.used_lanes());
        evaluate_dynamics(envs.m, d, envs.senses());
        if (d.watch->was_stopped()) return 0;
        for (int lane = 0; lane < envs.lanes(); lane++) envs.mark(lane, false);
        const flag failed = unless(envs.store_fields(d, d.running, 0), envs.used_lanes());
        if (!any_lane(failed)) continue;
        b->failed_env = listed[lowest_lane(failed)], b->failure_cause = STATE_OVERFLOWED;
        return 0;
    }
    return 1;
}

inline int draw_robot(Block* b, ptrdiff_t env, float* shapes) {
    int32_t listed[WIDTH];
    std::fill_n(listed, WIDTH, int32_t(env));
    const RobotEnvs envs(*b, listed, 1);
    Data& d = envs.load(envs.used_lanes());
    evaluate_kinematics(envs.m, d);
    find_centres_of_mass(envs.m, d);
    draw_picture(envs.m, d, shapes);
    return 1;
}

inline TaskFunctions robot_functions() {
    TaskFunctions functions = {};
    functions.physics = step_robots, functions.renew = renew_robots, functions.draw = draw_robot;
    return functions;
}

}  // namespace
}  // namespace widestep::spatial
