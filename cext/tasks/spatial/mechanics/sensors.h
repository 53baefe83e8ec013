// Computes sensordata from the last evaluation of the dynamics. Each sensor is as MuJoCo's XML reference defines it.
#pragma once

#include "tasks/spatial/mechanics/actuators.h"
#include "tasks/spatial/mechanics/rangefinder.h"

namespace widestep::spatial {
inline namespace {

// These are the names of MJCF. Stored models hold each one's position in this list, so a new one goes last.
#define SENSOR_LIST                                                                                                 \
    touch, accelerometer, velocimeter, gyro, force, torque, magnetometer, jointpos, jointvel, tendonpos, tendonvel, \
    actuatorpos, actuatorvel, actuatorfrc, jointactfrc, jointlimitpos, jointlimitvel, jointlimitfrc, framepos,      \
    framequat, framexaxis, frameyaxis, framezaxis, framelinvel, frameangvel, framelinacc, frameangacc, subtreecom,  \
    subtreelinvel, subtreeangmom, insidesite, contact, clock, rangefinder, ballquat, ballangvel, tendonactfrc,      \
    tendonlimitpos, tendonlimitvel, tendonlimitfrc

enum class SensorType { SENSOR_LIST };
constexpr const char* SENSOR_NAMES = EXPANDED_TEXT_OF(SENSOR_LIST);

class SensorReader {
    const Model& m;
    Data& d;
    // Several sensors may need the same pass over the model, which the first of them runs.
    bool has_quaternions = false, has_centres = false, has_accelerations = false, has_subtree_forces = false;

    static INLINE bool is_first_use(bool& has_it) { return !has_it && (has_it = true); }

    INLINE void need_centres() {
        if (is_first_use(has_centres)) find_centres_of_mass(m, d);
    }

    OUT_OF_LINE Quaternion quaternion(const Mount& mount) {
        if (is_first_use(has_quaternions)) find_link_quaternions(m, d);
        return d.quaternions[mount.link] * quaternion_of(mount.quaternion);
    }

    // The frames hold only the part of each acceleration that is due to qacc. Moving the links again gives the rest.
    OUT_OF_LINE void find_accelerations() {
        d.accelerations[0] = d.frames[0].acceleration;
        for (int l = 1; l < m.links.count; l++) d.accelerations[l] = d.frames[l].acceleration, move_link(m, d, l);
        for (int l = 1; l < m.links.count; l++) {
            const Spatial from_joints = d.accelerations[l];
            d.accelerations[l] = d.frames[l].acceleration + from_joints, d.frames[l].acceleration = from_joints;
        }
    }

    // Returns the acceleration of a point that is fixed in a link. It includes the upward one that stands for gravity.
    OUT_OF_LINE Spatial acceleration(int link, const scalar* point) {
        if (is_first_use(has_accelerations)) find_accelerations();
        return acceleration_at(d, link, point, d.accelerations[link]);
    }

    INLINE Spatial acceleration(const Mount& mount) { return acceleration(mount.link, mount.position); }

    INLINE Symmetric rotational_inertia(const Body& body) const {
        return in_world(d.frames[body.link].rotation, symmetric_of(body.inertia));
    }

    // Computes what each body's parent exerts on it, about the centre of mass of its tree. That is the force which its
    // subtree's motion needs, by Newton's and Euler's equations, less the external forces.
    OUT_OF_LINE void find_subtree_forces() {
        need_centres();
        const real* external = compute_field(m, d, Field::cfrc_ext);
        std::fill_n(d.subtree_forces, m.nbody(), zero_spatial());
        for (int b = m.nbody() - 1; b > 0; b--) {
            const Body& body = m.bodies[b];
            const Symmetric inertia = rotational_inertia(body);
            const Spatial change = acceleration(body.link, body.centre);
            const Vector& spin = d.frames[body.link].velocity.angular;
            const Spatial needed = {inertia * change.angular + cross(spin, inertia * spin),
                                    d.body_mass[b] * change.linear};
            const Vector lever = point_of(d, body.link, body.centre) - d.subtree_com[body.root];
            d.subtree_forces[b] = d.subtree_forces[b] + force_from(lever, needed)
                                  - Spatial{vector_at(external + 6 * b), vector_at(external + 6 * b + 3)};
            d.subtree_forces[body.parent] = d.subtree_forces[body.parent] + d.subtree_forces[b];
        }
    }

    OUT_OF_LINE Spatial force_from_parent(const Mount& site) {
        if (is_first_use(has_subtree_forces)) find_subtree_forces();
        const Vector lever = d.subtree_com[m.bodies[site.body].root] - point_of(d, site.link, site.position);
        return force_from(lever, d.subtree_forces[site.body]);
    }

    // Returns a subtree's angular momentum about its centre of mass, and the velocity of that centre.
    OUT_OF_LINE Spatial subtree_motion(int top) {
        need_centres();
        Spatial momentum = zero_spatial();
        real mass = 0.0;
        for (int b = top; b < m.bodies[top].end_body; b++) {
            const Body& body = m.bodies[b];
            const Spatial motion = velocity_at(d, body.link, body.centre);
            const Spatial own = {rotational_inertia(body) * motion.angular, d.body_mass[b] * motion.linear};
            momentum = momentum + force_from(point_of(d, body.link, body.centre) - d.subtree_com[top], own);
            mass = mass + d.body_mass[b];
        }
        return {momentum.angular, (1.0 / maximum(mass, TINY)) * momentum.linear};
    }

    // Returns a mount's velocity as someone who moves with the sensor's reference sees it, still in the world's axes.
    OUT_OF_LINE Spatial relative_velocity(const Sensor& s) const {
        const Mount& mount = m.mounts[s.object];
        const Spatial own = velocity_at(d, mount.link, mount.position);
        if (s.reference < 0) return own;
        const Frame& frame = d.frames[m.mounts[s.reference].link];
        const Vector lever = point_of(d, mount.link, mount.position) - frame.position;
        return own - Spatial{frame.velocity.angular, motion_at(lever, frame.velocity)};
    }

    OUT_OF_LINE Vector in_axes_of(int mount, const Vector& v) const {
        if (mount < 0) return v;
        const Vector in_link = transpose_times(d.frames[m.mounts[mount].link].rotation, v);
        return transpose_times(matrix_of(m.mounts[mount].rotation), in_link);
    }

    OUT_OF_LINE Vector relative_position(const Sensor& s) const {
        const Vector point = point_of(d, m.mounts[s.object].link, m.mounts[s.object].position);
        return s.reference < 0 ? point + d.origin : pose_of(d, m.mounts[s.reference]).local_point(point);
    }

    // Returns the distance to a limit, the speed away from it, or its force, for a `quantity` of 0, 1 or 2. Each is 0
    // unless the limit is reached.
    template <class Row>
    OUT_OF_LINE real read_limit(const Table<Limit>& limits, const Row* rows, int object, const Extension& now,
                                int quantity) const {
        real result = 0.0;
        for (int k = int(limits.count) - 1; k >= 0; k--) {
            const JointRow& row = rows[k];
            if (limits[k].dof != object || row.evaluation != d.evaluation) continue;
            real value = minimum(now.length - limits[k].low, limits[k].high - now.length);
            if (quantity == 1) value = where(row.max_force > 0.0, 1.0, -1.0) * now.velocity;
            if (quantity == 2) value = absolute(force_at(row, row.next));
            result = where(row.D > 0.0, value, result);
        }
        return result;
    }

    OUT_OF_LINE real tendon_actuator_force(int tendon) const {
        real sum = 0.0;
        for (int k = 0; k < m.nu(); k++)
            if (m.actuators[k].transmission == ON_TENDON && m.actuators[k].target == tendon)
                sum = sum + d.actuator_force[k];
        return sum;
    }

    OUT_OF_LINE real read_number(const Sensor& s, const real& time) {
        auto gear = [&] { return d.parameters.gear_scale * m.actuators[s.object].gear; };
        switch (SensorType(s.type)) {
            case SensorType::touch: return sense_touch(m, d, m.mounts[s.object]);
            case SensorType::jointpos: return d.evaluated_qpos[m.dofs[s.object].qpos];
            case SensorType::jointvel: return d.evaluated_qvel[s.object];
            case SensorType::rangefinder: return sense_range(m, d, m.mounts[s.object]);
            case SensorType::tendonpos: return tendon_extension(m, d, s.object).length;
            case SensorType::tendonvel: return tendon_extension(m, d, s.object).velocity;
            case SensorType::tendonactfrc: return tendon_actuator_force(s.object);
            case SensorType::actuatorpos: return gear() * target_extension(m, d, m.actuators[s.object]).length;
            case SensorType::actuatorvel: return gear() * target_extension(m, d, m.actuators[s.object]).velocity;
            case SensorType::actuatorfrc: return d.actuator_force[s.object];
            case SensorType::jointactfrc: return d.qfrc_actuator[s.object];
            case SensorType::clock: return time;
            case SensorType::insidesite: {
                const Mount& site = m.mounts[s.reference];
                return zero_unless(is_inside_shape(site.type, site.size, relative_position(s)), 1.0);
            }
            case SensorType::tendonlimitpos:
            case SensorType::tendonlimitvel:
            case SensorType::tendonlimitfrc:
                return read_limit(m.tendon_limits, d.stored_rows + m.option().equality_rows + m.tendon_frictions.count,
                                  s.object, tendon_extension(m, d, s.object), s.type - int(SensorType::tendonlimitpos));
            default: {
                const Extension joint = {d.evaluated_qpos[m.dofs[s.object].qpos], d.evaluated_qvel[s.object]};
                return read_limit(m.limits, d.limit_rows, s.object, joint, s.type - int(SensorType::jointlimitpos));
            }
        }
    }

    OUT_OF_LINE Vector read_vector(const Sensor& s) {
        const SensorType type = SensorType(s.type);
        auto mount = [&]() -> const Mount& { return m.mounts[s.object]; };
        switch (type) {
            case SensorType::accelerometer: return in_axes_of(s.object, acceleration(mount()).linear);
            case SensorType::velocimeter: return in_axes_of(s.object, relative_velocity(s).linear);
            case SensorType::gyro: return in_axes_of(s.object, d.frames[mount().link].velocity.angular);
            case SensorType::force: return in_axes_of(s.object, force_from_parent(mount()).linear);
            case SensorType::torque: return in_axes_of(s.object, force_from_parent(mount()).angular);
            case SensorType::magnetometer: return in_axes_of(s.object, vector_of(s.field));
            case SensorType::ballangvel: return vector_at(d.evaluated_qvel + s.object);
            case SensorType::framepos: return relative_position(s);
            case SensorType::framelinvel: return in_axes_of(s.reference, relative_velocity(s).linear);
            case SensorType::frameangvel: return in_axes_of(s.reference, relative_velocity(s).angular);
            case SensorType::framelinacc: return acceleration(mount()).linear;
            case SensorType::frameangacc: return acceleration(mount()).angular;
            case SensorType::subtreecom: return need_centres(), d.subtree_com[s.object] + d.origin;
            case SensorType::subtreelinvel: return subtree_motion(s.object).linear;
            case SensorType::subtreeangmom: return subtree_motion(s.object).angular;
            default: return in_axes_of(s.reference, pose_of(d, mount()).rotation[s.type - int(SensorType::framexaxis)]);
        }
    }

public:
    SensorReader(const Model& m, Data& d) : m(m), d(d) {}

    OUT_OF_LINE void read(const Sensor& s, const real& time, real* out) {
        if (SensorType(s.type) == SensorType::contact)
            return sense_contacts(m, d, m.contact_queries[s.object], out, s.size);
        if (s.size == 1) {
            *out = read_number(s, time);
        } else if (s.size == 3) {
            put(out, read_vector(s));
        } else if (SensorType(s.type) == SensorType::ballquat) {
            put(out, ball_rotation(m, d, s.object));
        } else {
            const Quaternion own = quaternion(m.mounts[s.object]);
            put(out, s.reference < 0 ? own : conjugate(quaternion(m.mounts[s.reference])) * own);
        }
        for (int k = 0; k < s.size; k++)
            out[k] = maximum(s.low, minimum(s.high, out[k]));  // Unlike `clip`, this keeps NaN.
    }
};

OUT_OF_LINE void read_sensors(const Model& m, Data& d, const real& time) {
    SensorReader reader(m, d);
    std::fill_n(d.sensordata, m.option().nsensordata, real(0.0));
    for (const Sensor& sensor : m.sensors) reader.read(sensor, time, d.sensordata + sensor.address);
}

}  // namespace
}  // namespace widestep::spatial
