// Advances the state in time, as MuJoCo's mj_step does.
#pragma once

#include "tasks/spatial/mechanics/implicit.h"
#include "tasks/spatial/mechanics/sensors.h"

namespace widestep::spatial {
inline namespace {

// Writes the positions that follow from `qpos` after moving at `rate` for a time h. `to` may be `qpos`.
OUT_OF_LINE void integrate_positions(const Model& m, real* to, const real* qpos, const real* rate, scalar h) {
    for (const Dof* dof = m.dofs.begin(); dof < m.dofs.end();) {
        if (!dof->is_free && !dof->is_ball) {
            *to++ = *qpos++ + h * *rate++, dof++;
            continue;
        }
        if (dof->is_free) {
            put(to, vector_at(qpos) + real(h) * vector_at(rate));
            to += 3, qpos += 3, rate += 3, dof += 3;
        }
        put(to, normalised(quaternion_at(qpos)) * exponential(real(h) * vector_at(rate)));
        to += 4, qpos += 4, rate += 3, dof += 3;
    }
}

INLINE void choose_present_state(const Model& m, Data& d) {
    std::copy_n(d.qpos, m.nq(), d.evaluated_qpos);
    std::copy_n(d.qvel, m.nv(), d.evaluated_qvel);
    std::copy_n(d.act, m.na(), d.evaluated_act);
}

// The semi-implicit Euler method updates the velocities first, and moves the positions at the new velocities.
INLINE void euler_step(const Model& m, Data& d) {
    const scalar h = m.option().timestep;
    if (m.option().is_implicit) make_implicit(m, d, d.summed_rate, d.summed_qacc);
    for (int j = 0; j < m.nv(); j++) d.qvel[j] = d.qvel[j] + h * d.qacc[j];
    integrate_positions(m, d.qpos, d.qpos, d.qvel, h);
    if (m.na()) advance_activations(m, d, d.act_dot);
}

// Returns how fast the rotation vector `turn` changes, for a body that spins at `spin` in its own axes. This is the
// inverse derivative of the exponential, which keeps Runge-Kutta at fourth order on rotations (Munthe-Kaas, 1998):
//
//   spin + turn x spin / 2 + c turn x (turn x spin),   where c = (1 - (angle / 2) cot(angle / 2)) / angle^2
INLINE Vector rate_of_turn(const Vector& turn, const Vector& spin) {
    real z = dot(turn, turn);
    real c = 1.0 / 12 + z * (1.0 / 720 + z * (1.0 / 30240 + z * (1.0 / 1209600 + z * (1.0 / 47900160))));
    if (flag is_large = z > 0.04; any_lane(is_large)) {
        real half = 0.5 * sqrt(z), sine, cosine;
        sincos(half, sine, cosine);
        c = where(is_large, (1.0 - half * cosine / sine) / z, c);
    }
    Vector once = cross(turn, spin);
    return spin + real(0.5) * once + c * cross(turn, once);
}

// The classic fourth-order Runge-Kutta method evaluates the dynamics three more times. Each stage goes from the start
// of the step with the derivatives of the stage before, and the step itself uses their weighted mean.
INLINE void runge_kutta_step(const Model& m, Data& d) {
    const scalar h = m.option().timestep;
    for (int j = 0; j < m.nv(); j++) d.summed_rate[j] = d.rate[j] = d.qvel[j], d.summed_qacc[j] = d.qacc[j];
    std::copy_n(d.act_dot, m.na(), d.summed_act_dot);
    for (int stage = 2; stage <= 4; stage++) {
        const scalar reach = stage == 4 ? h : h / 2, weight = stage == 4 ? 1 : 2;
        integrate_positions(m, d.evaluated_qpos, d.qpos, d.rate, reach);
        for (int j = 0; j < m.nv(); j++) d.evaluated_qvel[j] = d.qvel[j] + reach * d.qacc[j];
        for (int k = 0; k < m.na(); k++) d.evaluated_act[k] = d.act[k] + reach * d.act_dot[k];
        for (int j = 0; j < m.nv();) {
            const Dof& dof = m.dofs[j];
            if (dof.is_free) put(d.rate + j, vector_at(d.evaluated_qvel + j)), j += 3;
            if (dof.is_free || dof.is_ball)
                put(d.rate + j, rate_of_turn(real(reach) * vector_at(d.rate + j), vector_at(d.evaluated_qvel + j))),
                    j += 3;
            else
                d.rate[j] = d.evaluated_qvel[j], j++;
        }
        forward_dynamics(m, d);
        for (int k = 0; k < m.na(); k++) d.summed_act_dot[k] = d.summed_act_dot[k] + weight * d.act_dot[k];
        for (int j = 0; j < m.nv(); j++) {
            d.summed_rate[j] = d.summed_rate[j] + weight * d.rate[j];
            d.summed_qacc[j] = d.summed_qacc[j] + weight * d.qacc[j];
        }
    }
    for (int j = 0; j < m.nv(); j++) d.qvel[j] = d.qvel[j] + (h / 6) * d.summed_qacc[j];
    integrate_positions(m, d.qpos, d.qpos, d.summed_rate, h / 6);
    for (int k = 0; k < m.na(); k++) d.summed_act_dot[k] = (1.0 / 6) * d.summed_act_dot[k];
    if (m.na()) advance_activations(m, d, d.summed_act_dot);
}

// Puts the idle lanes at rest in the model's own pose, where their numbers are sure to be ordinary ones.
OUT_OF_LINE void park_idle_lanes(const Model& m, Data& d) {
    for (int k = 0; k < m.nq(); k++) d.qpos[k] = where(d.running, d.qpos[k], m.coordinates[k].initial);
    for (int j = 0; j < m.nv(); j++) d.qvel[j] = zero_unless(d.running, d.qvel[j]);
    for (int k = 0; k < m.na(); k++) d.act[k] = zero_unless(d.running, d.act[k]);
    for (int k = 0; k < m.nu(); k++) d.ctrl[k] = zero_unless(d.running, d.ctrl[k]);
}

// Makes idle each lane whose numbers have grown as large as those at which MuJoCo gives up, or that had too many
// contacts.
INLINE void stop_failed_lanes(const Model& m, Data& d) {
    constexpr double DIVERGED = 1e10;
    real size = 0.0;
    for (int k = 0; k < m.nq(); k++) size = size + absolute(d.qpos[k]);
    for (int k = 0; k < m.na(); k++) size = size + absolute(d.act[k]);
    for (int j = 0; j < m.nv(); j++) size = size + (absolute(d.qvel[j]) + absolute(d.qacc[j]));
    d.diverged = d.diverged | unless(size < DIVERGED, d.running);
    flag failed = d.running & (d.diverged | d.overflowed);
    if (!any_lane(failed)) return;
    d.running = unless(failed, d.running);
    park_idle_lanes(m, d);
}

// Prepares to step a new set of envs, of which only the `running` lanes count.
INLINE void begin_envs(const Model& m, Data& d, flag running) {
    d.running = running, d.diverged = d.overflowed = never();
    forget_solution(m, d);
}

// Takes some steps with the same controls. Returns false if the job was told to stop. If `senses`, the sensors are read
// as the last step begins, which is when MuJoCo reads them. `Data::time` must then be the time before the first.
OUT_OF_LINE bool simulate(const Model& m, Data& d, int steps, bool senses) {
    if (any_lane(negated(d.running))) park_idle_lanes(m, d);
    centre_positions(m, d);
    for (int step = 0; step < steps && any_lane(d.running); step++) {
        choose_present_state(m, d);
        if (step == 0 && !m.option().has_servos) actuate(m, d);
        forward_dynamics(m, d);
        if (senses && step == steps - 1) read_sensors(m, d, d.time + step * m.option().timestep);
        m.option().integrator == RK4 ? runge_kutta_step(m, d) : euler_step(m, d);
        if (d.watch->should_stop(d.thread)) return false;
        stop_failed_lanes(m, d);
    }
    restore_positions(m, d);
    return true;
}

// Computes all that MuJoCo's mj_forward does at the present state.
OUT_OF_LINE void evaluate_dynamics(const Model& m, Data& d, bool senses) {
    centre_positions(m, d);
    choose_present_state(m, d);
    if (!m.option().has_servos) actuate(m, d);
    forward_dynamics(m, d);
    if (senses) read_sensors(m, d, d.time);
    restore_positions(m, d);
}

// Computes the kinematics and the actuators' forces at the present state, but no contacts and no accelerations.
OUT_OF_LINE void evaluate_kinematics(const Model& m, Data& d) {
    centre_positions(m, d);
    choose_present_state(m, d);
    move_links(m, d);
    actuate(m, d);
    restore_positions(m, d);
}

}  // namespace
}  // namespace widestep::spatial
