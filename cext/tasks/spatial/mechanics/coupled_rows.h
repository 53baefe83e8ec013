// Finds the constraints of one row that act on several joints at once, so that coupling.h must solve them:
//
//   a tendon's friction or limit   as a joint's in joint_rows.h, with the tendon's Jacobian
//   a ball joint's limit           an upper limit on the angle of its rotation, about that rotation's axis
//   an equality                    a force without bounds, which keeps some error at zero
#pragma once

#include "tasks/spatial/mechanics/joint_rows.h"
#include "tasks/spatial/mechanics/transmissions.h"

namespace widestep::spatial {
inline namespace {

// These have the values of MuJoCo's mjtEq. An equality of joints is one of tendons that have a single term.
enum EqualityType { CONNECT = 0, WELD = 1, LENGTHS = 3 };

// Puts a row on the list of those in force, and returns its Jacobian, which is cleared.
OUT_OF_LINE real* enlist(const Model& m, Data& d, CoupledRow& row) {
    row.jacobian = d.row_jacobians + (&row - d.stored_rows) * m.nv();
    std::fill_n(row.jacobian, m.nv(), real(0.0));
    d.coupled_rows[d.coupled_row_count++] = &row;
    return row.jacobian;
}

// `size` is that of the constraint's whole error, of which this row has the part `error`. `drift` is the error's second
// derivative if no joint accelerates.
OUT_OF_LINE void set_equality_row(const Model& m, const Data& d, const Equality& e, JointRow& row,
                                  scalar inverse_weight, const real& size, const Extension& error, const real& drift) {
    const Softness& soft = m.softnesses[e.softness];
    const real impedance = impedance_at(soft, size);
    row.D = zero_unless(d.running, impedance / ((1.0 - impedance) * inverse_weight));
    row.aref =
        zero_unless(d.running, -(soft.stiffness * impedance * error.length + soft.damping * error.velocity + drift));
    row.min_force = -INFINITY, row.max_force = INFINITY, row.residual = 0.0;
}

// The error is y - y0 - polynomial(x - x0), for the lengths y and x of the two tendons.
OUT_OF_LINE void equate_lengths(const Model& m, Data& d, const Equality& e, CoupledRow& row) {
    const Extension y = tendon_extension(m, d, e.object1);
    const Extension other = e.object2 < 0 ? Extension{0.0, 0.0} : tendon_extension(m, d, e.object2);
    const real x = other.length - e.rest[1];
    const scalar* a = e.polynomial;
    const real slope = a[1] + x * (2 * a[2] + x * (3 * a[3] + x * (4 * a[4])));
    const real error = (y.length - e.rest[0]) - (a[0] + x * (a[1] + x * (a[2] + x * (a[3] + x * a[4]))));
    real* jacobian = enlist(m, d, row);
    add_tendon_force(m, e.object1, 1.0, jacobian);
    if (e.object2 >= 0) add_tendon_force(m, e.object2, -slope, jacobian);
    set_equality_row(m, d, e, row, e.inverse_weight[0], absolute(error), {error, y.velocity - slope * other.velocity},
                     0.0);
}

// A connect's error is the first mount's position less the second's. A weld's also has the vector part of q2* q1, for
// their quaternions. That changes at the rate q2* (w1 - w2) q1 / 2.
class Attachment {
    const Equality& e;
    Quaternion first, inverse_second;

    INLINE Vector between(const Quaternion& middle) const {
        return real(e.torque_scale) * (inverse_second * middle * first).v;
    }

public:
    const Mount &one, &other;
    const int rows = e.type == WELD ? 6 : 3;

    OUT_OF_LINE Attachment(const Model& m, const Data& d, const Equality& e)
        : e(e), one(m.mounts[e.object1]), other(m.mounts[e.object2]) {
        if (e.type != WELD) return;
        first = d.quaternions[one.link] * quaternion_of(one.quaternion);
        inverse_second = conjugate(d.quaternions[other.link] * quaternion_of(other.quaternion));
    }

    OUT_OF_LINE Vector turning_rate(const Vector& spin) const { return between({0.0, real(0.5) * spin}); }

    // Returns what a force of 1 in row k exerts on the first mount.
    OUT_OF_LINE Spatial wrench(int k) const {
        Spatial unit = zero_spatial();
        unit[k] = 1.0;
        if (k < 3) return unit;
        const Quaternion turned = conjugate(inverse_second) * Quaternion{0.0, unit.angular} * conjugate(first);
        return {real(0.5 * e.torque_scale) * turned.v, zero_vector()};
    }

    OUT_OF_LINE void add_rows(const Model& m, Data& d, CoupledRow* stored) const {
        auto bias = [&](const Mount& at) {
            return acceleration_at(d, at.link, at.position, d.frames[at.link].acceleration);
        };
        const Spatial motion1 = velocity_at(d, one.link, one.position),
                      motion2 = velocity_at(d, other.link, other.position);
        Spatial error = {zero_vector(), locate(d, one.link, one.position) - locate(d, other.link, other.position)};
        Spatial rate = motion1 - motion2, drift = bias(one) - bias(other);
        if (e.type == WELD) {
            const Quaternion half_rate = {0.0, real(0.5) * rate.angular};
            error.angular = between({1.0, zero_vector()});
            drift.angular = turning_rate(drift.angular)
                            + between(half_rate * Quaternion{0.0, real(0.5) * motion1.angular})
                            - between(Quaternion{0.0, real(0.5) * motion2.angular} * half_rate);
            rate.angular = turning_rate(rate.angular);
        }
        const real size = sqrt(dot(error, error));
        for (int k = 0; k < rows; k++) {
            real* jacobian = enlist(m, d, stored[k]);
            add_mount_force(m, d, one, wrench(k), jacobian), add_mount_force(m, d, other, -wrench(k), jacobian);
            set_equality_row(m, d, e, stored[k], e.inverse_weight[k / 3], size, {error[k], rate[k]}, drift[k]);
        }
    }
};

// The stored rows are those of the equalities, and then one for each tendon's friction, tendon's limit and ball's
// limit.
OUT_OF_LINE void find_coupled_rows(const Model& m, Data& d) {
    if (std::any_of(m.equalities.begin(), m.equalities.end(), [](const Equality& e) { return e.type == WELD; }))
        find_link_quaternions(m, d);
    for (const Equality& e : m.equalities) {
        CoupledRow* stored = d.stored_rows + e.first_row;
        e.type == LENGTHS ? equate_lengths(m, d, e, *stored) : Attachment(m, d, e).add_rows(m, d, stored);
    }
    CoupledRow* row = d.stored_rows + m.option().equality_rows;
    for (const Friction& friction : m.tendon_frictions) {
        set_friction_row(d, friction, *row, friction.loss, tendon_extension(m, d, friction.dof).velocity);
        add_tendon_force(m, friction.dof, 1.0, enlist(m, d, *row++));
    }
    for (const Limit& limit : m.tendon_limits) {
        const Extension tendon = tendon_extension(m, d, limit.dof);
        if (set_limit_row(m, d, limit, *row, tendon.length, tendon.velocity))
            add_tendon_force(m, limit.dof, 1.0, enlist(m, d, *row));
        row++;
    }
    for (const Limit& limit : m.ball_limits) {
        const Vector turn = logarithm(ball_rotation(m, d, limit.dof));
        const real angle = length(turn);
        const Vector axis = reciprocal_above(angle, TINY) * turn;
        if (set_limit_row(m, d, limit, *row, angle, dot(axis, vector_at(d.evaluated_qvel + limit.dof))))
            put(enlist(m, d, *row) + limit.dof, axis);
        row++;
    }
}

}  // namespace
}  // namespace widestep::spatial
