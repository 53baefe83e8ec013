// Computes the drag of MuJoCo's inertia-box model, from "Fluid forces" in its manual.
//
// Each body counts as the uniform box that has its mass and inertia. With r for that box's half sides, R for their
// mean, and v and w for its motion through the fluid along its own axes, the force and the torque about axis i are
//
//   force  = -(6 pi viscosity R   + 2 density r_j r_k |v_i|) v_i
//   torque = -(8 pi viscosity R^3 + density r_i (r_j^4 + r_k^4) |w_i| / 2) w_i
#pragma once

#include "tasks/spatial/mechanics/transmissions.h"

namespace widestep::spatial {
inline namespace {

// The two terms in each bracket above are `viscous` and `quadratic`. All but the first two members are in the box's
// axes.
struct Drag {
    Matrix axes;
    Vector lever;
    Spatial motion, viscous, quadratic;
};

OUT_OF_LINE Drag drag_on(const Model& m, const Data& d, const FluidBox& box) {
    const Options& option = m.option();
    const Body& body = m.bodies[box.body];
    const Spatial motion = velocity_at(d, body.link, body.centre);
    Drag drag;
    drag.axes = d.frames[body.link].rotation * matrix_of(box.rotation);
    drag.lever = d.frames[body.link].rotation * vector_of(body.centre);
    drag.motion = {transpose_times(drag.axes, motion.angular),
                   transpose_times(drag.axes, motion.linear - vector_of(option.wind))};
    const Vector r = (1.0 / sqrt(d.body_mass[box.body])) * vector_of(box.size_by_root_mass);
    const real mean = (r.x + r.y + r.z) * (1.0 / 3);
    for (int i = 0; i < 3; i++) {
        const real &rj = r[(i + 1) % 3], &rk = r[(i + 2) % 3];
        drag.viscous.linear[i] = (6 * PI * option.viscosity) * mean;
        drag.viscous.angular[i] = (8 * PI * option.viscosity) * mean * square(mean);
        drag.quadratic.linear[i] = (2 * option.density) * rj * rk * absolute(drag.motion.linear[i]);
        drag.quadratic.angular[i] =
            (option.density / 2) * r[i] * (square(square(rj)) + square(square(rk))) * absolute(drag.motion.angular[i]);
    }
    return drag;
}

OUT_OF_LINE void add_fluid_forces(const Model& m, Data& d) {
    for (const FluidBox& box : m.fluid_boxes) {
        const Drag drag = drag_on(m, d, box);
        Spatial resistance = drag.viscous + drag.quadratic;
        for (int k = 0; k < 6; k++) resistance[k] = resistance[k] * drag.motion[k];
        Spatial& force = d.links[m.bodies[box.body].link].force;
        force = force - force_from(drag.lever, {drag.axes * resistance.angular, drag.axes * resistance.linear});
    }
}

}  // namespace
}  // namespace widestep::spatial
