// Contacts with the floor, which a capsule meets at the spheres on its two ends. MuJoCo's friction pyramid has four
// rows. With n the normal and t the tangent, in the plane they are n + mu t, n - mu t, and n twice.
#pragma once

#include "tasks/planar/mechanics/softness.h"

namespace widestep::planar {
inline namespace {

class FloorContacts {
    static constexpr int COUNT = HAS_FLOOR ? 2 * CAPSULE_COUNT : 0;

    struct Sphere {
        int body;
        scalar x, y, radius, friction, mobility;
    };

    static constexpr auto SPHERES = [] {
        std::array<Sphere, 2 * CAPSULE_COUNT> spheres = {};
        for (int k = 0; k < COUNT; k++) {
            Capsule capsule = CAPSULES[k / 2];
            Point end = k % 2 ? capsule.to : capsule.from;
            spheres[k] = {
                capsule.body, scalar(end.x), scalar(end.y), scalar(capsule.radius),
                scalar(std::max(capsule.friction, WORLD.floor_friction)), scalar(BODY_MOBILITY[capsule.body]),
            };
        }
        return spheres;
    }();

    struct Contact {
        Vector lever;  // from the body's origin
        real mu, weight;
        real normal_target, tangent_target;  // of n, and of mu t
        flag violated, forward, backward, upright;  // the last three say which rows are slack
    };

    Contact contacts[HAS_FLOOR ? COUNT : 1];
    SetBits touching;  // the spheres that touch in some lane; only their contacts are filled in

public:
    INLINE void find(const Frames& frames, real friction_scale) {
        SetBits before = std::exchange(touching, {});
        real depths[2 * CAPSULE_COUNT];
        repeat<COUNT>([&](auto k) INLINED {
            constexpr Sphere sphere = SPHERES[k];
            depths[k] = (sphere.radius + WORLD.contact_margin) - frames.of[sphere.body].locate({sphere.x, sphere.y}).y;
            touching.bits |= any_lane(depths[k] > 0.0) << k;
        });
        for (int k : touching) {
            const Sphere& sphere = SPHERES[k];
            const Frame& frame = frames.of[sphere.body];
            Contact& contact = contacts[k];
            real mu = sphere.friction * friction_scale, gap = WORLD.contact_margin - depths[k];
            real mobility = 2.0 * square(mu) * (1.0 + square(mu)) * sphere.mobility;
            Softness soft = soften(WORLD.contact_impedance, depths[k], mobility);
            // The point of contact is halfway between the two surfaces.
            contact.lever = {frame.rotated(sphere.x, sphere.y).x, 0.5 * gap - frame.position.y};
            Spatial velocity = motion_at(contact.lever, frame.velocity);
            contact.mu = mu;
            contact.weight = soft.weight;
            contact.normal_target = soft.restoring - soft.damping * velocity.y;
            contact.tangent_target = -soft.damping * mu * velocity.x;
            contact.violated = depths[k] > 0.0;
            for (flag* slack : {&contact.forward, &contact.backward, &contact.upright})
                *slack = before.has(k) ? *slack & contact.violated : never();
        }
    }

    INLINE void review(const Accelerations& a, Review& judge) {
        if constexpr (HAS_FLOOR)
            for (int k : touching) {
                Contact& contact = contacts[k];
                Spatial acceleration = motion_at(contact.lever, a.body[SPHERES[k].body]);
                real normal = acceleration.y - contact.normal_target;
                real tangent = contact.mu * acceleration.x - contact.tangent_target;
                judge(contact.forward, contact.violated, normal + tangent);
                judge(contact.backward, contact.violated, normal - tangent);
                judge(contact.upright, contact.violated, normal);
            }
    }

    INLINE void add_to(Equations& equations) const {
        if constexpr (HAS_FLOOR)
            for (int k : touching) {
                const Contact& c = contacts[k];
                real forward = zero_if(c.forward, c.weight), backward = zero_if(c.backward, c.weight);
                real upright = zero_if(c.upright, c.weight + c.weight);
                real sum = forward + backward, difference = forward - backward, all = sum + upright;
                real xx = square(c.mu) * sum, xy = c.mu * difference;
                real xt = cross(c.lever, {xx, xy}), yt = cross(c.lever, {xy, all});
                Vector force = {
                    c.mu * (difference * c.normal_target + sum * c.tangent_target),
                    all * c.normal_target + difference * c.tangent_target,
                };
                Inertia inertia = {xx, xy, all, xt, yt, cross(c.lever, {xt, yt})};
                equations.bodies.add(SPHERES[k].body, {inertia, {force.x, force.y, cross(c.lever, force)}});
            }
    }
};

}  // namespace
}  // namespace widestep::planar
