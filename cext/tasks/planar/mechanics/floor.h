// Implements contacts with the floor, which a capsule touches with the spheres at its two ends. constraints.h explains
// the terms and the methods.
//
// MuJoCo's pyramidal friction cone gives each contact four rows. Let n be the normal, t the tangent in the plane, and
// mu the coefficient of friction. Two of the rows are n + mu t and n - mu t, which are called "plus" and "minus" here.
// The other two have their tangent across the plane, where nothing moves, so both reduce to n.
#pragma once

#include "tasks/planar/mechanics/constraints.h"

namespace widestep::planar {
inline namespace {

class FloorContacts {
    static constexpr int COUNT = HAS_FLOOR ? 2 * CAPSULE_COUNT : 0;

    struct Sphere {
        int body;
        scalar x, y;  // The centre, in the body's frame.
        scalar radius, friction, inverse_weight;
    };

    static constexpr auto SPHERES = [] {
        std::array<Sphere, 2 * CAPSULE_COUNT> spheres = {};
        for (int k = 0; k < COUNT; k++) {
            Capsule capsule = CAPSULES[k / 2];
            Point end = k % 2 ? capsule.to : capsule.from;
            spheres[k] = {
                capsule.body, scalar(end.x), scalar(end.y), scalar(capsule.radius),
                scalar(std::max(capsule.friction, WORLD.floor_friction)), scalar(BODY_INVERSE_WEIGHTS[capsule.body]),
            };
        }
        return spheres;
    }();

    struct Contact {
        Vector lever;                    // The vector from the body's origin to the point of contact.
        real mu, D;                      // All four rows have the same D.
        real normal_aref, tangent_aref;  // These are for n and for mu t. A row's aref is their sum or difference.
        flag in_margin, plus_satisfied, minus_satisfied, normal_satisfied;
    };

    Contact contacts[HAS_FLOOR ? COUNT : 1];
    SetBits touching;  // The spheres that touch the floor in some lane. Only their contacts are filled in.

public:
    INLINE void find(const Frames& frames, real friction_scale) {
        SetBits touched_before = std::exchange(touching, {});
        real depths[2 * CAPSULE_COUNT];
        repeat<COUNT>([&](auto k) INLINED {
            constexpr Sphere sphere = SPHERES[k];
            depths[k] = (sphere.radius + WORLD.contact_margin) - frames.of[sphere.body].locate({sphere.x, sphere.y}).y;
            touching.bits |= any_lane(depths[k] > 0.0) << k;
        });
        for (int k : touching) {
            DEBUG_ASSERT(k < COUNT, "each contact belongs to a sphere");
            const Sphere& sphere = SPHERES[k];
            const Frame& frame = frames.of[sphere.body];
            Contact& contact = contacts[k];
            real mu = sphere.friction * friction_scale, distance = WORLD.contact_margin - depths[k];
            // MuJoCo scales the inverse weight by 1 + mu^2 for a row of the pyramid, and then scales R by 2 mu^2.
            real inverse_weight = 2.0 * square(mu) * (1.0 + square(mu)) * sphere.inverse_weight;
            SoftConstraint soft = soft_constraint(WORLD.contact_impedance, depths[k], inverse_weight);
            // The point of contact is halfway between the two surfaces.
            contact.lever = {frame.rotated(sphere.x, sphere.y).x, 0.5 * distance - frame.position.y};
            Spatial velocity = motion_at(contact.lever, frame.velocity);
            contact.mu = mu;
            contact.D = soft.D;
            contact.normal_aref = soft.spring - soft.damping * velocity.y;
            contact.tangent_aref = -soft.damping * mu * velocity.x;
            contact.in_margin = depths[k] > 0.0;
            for (flag* satisfied : {&contact.plus_satisfied, &contact.minus_satisfied, &contact.normal_satisfied})
                *satisfied = touched_before.has(k) ? *satisfied & contact.in_margin : never();
        }
    }

    INLINE void update_active_set(const Accelerations& a, ActiveSetUpdate& update) {
        if constexpr (HAS_FLOOR)
            for (int k : touching) {
                Contact& contact = contacts[k];
                Spatial acceleration = motion_at(contact.lever, a.body[SPHERES[k].body]);
                real normal = acceleration.y - contact.normal_aref;
                real tangent = contact.mu * acceleration.x - contact.tangent_aref;
                update.check_row(contact.plus_satisfied, contact.in_margin, normal + tangent);
                update.check_row(contact.minus_satisfied, contact.in_margin, normal - tangent);
                update.check_row(contact.normal_satisfied, contact.in_margin, normal);
            }
    }

    // The active rows of a contact add D J' J to its body's inertia, and D aref J' to its force. Both are summed at the
    // point of contact, and then moved to the body's origin.
    INLINE void add_to(Equations& equations) const {
        if constexpr (HAS_FLOOR)
            for (int k : touching) {
                const Contact& c = contacts[k];
                real plus_D = zero_if(c.plus_satisfied, c.D), minus_D = zero_if(c.minus_satisfied, c.D);
                real normal_D = zero_if(c.normal_satisfied, c.D + c.D);
                real sum = plus_D + minus_D, difference = plus_D - minus_D, total = sum + normal_D;
                real xx = square(c.mu) * sum, xy = c.mu * difference;
                real xa = cross(c.lever, {xx, xy}), ya = cross(c.lever, {xy, total});
                Vector force = {
                    c.mu * (difference * c.normal_aref + sum * c.tangent_aref),
                    total * c.normal_aref + difference * c.tangent_aref,
                };
                Inertia inertia = {xx, xy, total, xa, ya, cross(c.lever, {xa, ya})};
                equations.bodies.add(SPHERES[k].body, {inertia, {force.x, force.y, cross(c.lever, force)}});
            }
    }
};

}  // namespace
}  // namespace widestep::planar
