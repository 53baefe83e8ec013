// Computes the actuators' forces, and the rates of their activations:
//
//   force = (gain_0 + gain_1 length + gain_2 velocity) input + bias_0 + bias_1 length + bias_2 velocity
//
// The input is the control, or the activation of an actuator that has one. The length is the gear times the position of
// a joint or the length of a tendon. An actuator on a site has no length, and pushes along fixed axes of that site.
#pragma once

#include "tasks/spatial/mechanics/transmissions.h"

namespace widestep::spatial {
inline namespace {

INLINE real clipped_control(const Model& m, const Data& d, int k) {
    return clip(d.ctrl[k], m.actuators[k].min_control, m.actuators[k].max_control);
}

// Returns the activation after a step at this rate.
INLINE real next_activation(const Actuator& a, const real& act, const real& rate) {
    return clip(act + a.act_step * rate, a.min_act, a.max_act);
}

INLINE real actuator_input(const Model& m, const Data& d, int k) {
    const Actuator& a = m.actuators[k];
    if (a.act < 0) return clipped_control(m, d, k);
    return a.is_early ? next_activation(a, d.evaluated_act[a.act], d.act_dot[a.act]) : d.evaluated_act[a.act];
}

// Returns what an actuator on a site exerts for a force of 1, in the world's axes.
OUT_OF_LINE Spatial site_wrench(const Model& m, const Data& d, const Actuator& a) {
    const Matrix& rotation = d.frames[m.mounts[a.target].link].rotation;
    return {rotation * vector_of(a.wrench + 3), rotation * vector_of(a.wrench)};
}

// Returns the extension of what the actuator drives, before its gear.
INLINE Extension target_extension(const Model& m, const Data& d, const Actuator& a) {
    if (a.transmission == ON_JOINT) return {d.evaluated_qpos[m.dofs[a.target].qpos], d.evaluated_qvel[a.target]};
    if (a.transmission == ON_TENDON) return tendon_extension(m, d, a.target);
    return {0.0, dot(site_wrench(m, d, a), velocity_at(d, m.mounts[a.target].link, m.mounts[a.target].position))};
}

// Computes each actuator's force, and their sum on each joint.
OUT_OF_LINE void actuate(const Model& m, Data& d) {
    for (int j = 0; j < m.nv(); j++) d.qfrc_actuator[j] = 0.0;
    for (int k = 0; k < m.nu(); k++) {
        const Actuator& a = m.actuators[k];
        if (a.act >= 0)
            d.act_dot[a.act] = a.input_rate * clipped_control(m, d, k) - a.decay_rate * d.evaluated_act[a.act];
        const Extension target = target_extension(m, d, a);
        real gear = d.parameters.gear_scale * a.gear, scale = a.has_stiffness ? d.parameters.gain_scale : 1.0;
        real length = gear * target.length, velocity = gear * target.velocity;
        real gain = scale * a.gain[0] + a.gain[1] * length + a.gain[2] * velocity;
        real bias = a.bias[0] + scale * a.bias[1] * length + a.bias[2] * velocity;
        d.actuator_force[k] = clip(gain * actuator_input(m, d, k) + bias, a.min_force, a.max_force);

        const real force = gear * d.actuator_force[k];
        if (a.transmission == ON_JOINT)
            d.qfrc_actuator[a.target] = d.qfrc_actuator[a.target] + force;
        else if (a.transmission == ON_TENDON)
            add_tendon_force(m, a.target, force, d.qfrc_actuator);
        else
            add_mount_force(m, d, m.mounts[a.target], force * site_wrench(m, d, a), d.qfrc_actuator);
    }
    for (int j = 0; j < m.nv(); j++)
        d.qfrc_actuator[j] = clip(d.qfrc_actuator[j], m.dofs[j].min_force, m.dofs[j].max_force);
}

// Takes the activations through one step, at the given rates.
OUT_OF_LINE void advance_activations(const Model& m, Data& d, const real* rates) {
    for (const Actuator& a : m.actuators)
        if (a.act >= 0) d.act[a.act] = next_activation(a, d.act[a.act], rates[a.act]);
}

}  // namespace
}  // namespace widestep::spatial
