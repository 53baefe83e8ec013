// Draws the capsules of the env in the first lane, and the floor, water or rail that they move on.
#pragma once

#include <algorithm>
#include <cmath>

#include "tasks/glue/scene.h"
#include "tasks/planar/mechanics/kinematics.h"

namespace widestep::planar {
inline namespace {

constexpr int MARKS = 9;  // Marks on the ground lie a metre apart, and this many cross a wide frame.

struct Camera {
    double x, y;   // The middle of the view.
    double reach;  // The metres from the middle to the frame's nearer edges.
};

// Returns where a point of a body lies in the world.
inline Point point_of(const Frames& frames, int body, Point local) {
    Vector place = frames.locate(body, local.x, local.y);
    return {first_lane(place.x), first_lane(place.y)};
}

OUT_OF_LINE void draw_bar(Scene& scene, Camera camera, Point start, Point end, double radius, Colour colour) {
    double dx = end.x - start.x, dy = end.y - start.y, scale = 1 / camera.reach;
    scene.add(
        CAPSULE, (start.x + dx / 2 - camera.x) * scale, (start.y + dy / 2 - camera.y) * scale, std::atan2(dy, dx),
        (std::hypot(dx, dy) + 2 * radius) * scale, 2 * radius * scale, colour
    );
}

// The root is dark, and each limb has a colour of its own. A dot marks each hinge.
inline void draw_bodies(Scene& scene, Camera camera, const Frames& frames) {
    int limbs = 0;
    Colour colour = INK;
    for (Capsule capsule : CAPSULES) {
        if (capsule.body > 0 && BODIES[capsule.body].parent <= 0) colour = ++limbs == 1 ? BLUE : ORANGE;
        Point start = point_of(frames, capsule.body, capsule.from), end = point_of(frames, capsule.body, capsule.to);
        draw_bar(scene, camera, start, end, capsule.radius, colour);
    }
    for (Joint joint : JOINTS) {
        if (BODIES[joint.body].parent == GROUND) continue;
        Point hinge = point_of(frames, joint.body, {0, 0});
        draw_bar(scene, camera, hinge, hinge, 0.4 * CAPSULES[CAPSULE_COUNT - 1].radius, WHITE);
    }
}

// Returns where mark k lies, as seen from a point that is this many metres past the middle mark.
inline double mark(int k, double offset) { return k - MARKS / 2 - offset; }

// The camera keeps the root in the middle, and rises if the root would leave the view.
inline void draw_on_floor(Scene& scene, const Joints& qpos, const Joints& qvel, double reach) {
    Frames frames;
    forward_kinematics(qpos, qvel, frames);
    Camera camera = {0, std::max(0.7 * reach, point_of(frames, 0, {0, 0}).y - 0.7 * reach), reach};
    scene.add(RECTANGLE, 0.0, -camera.y / reach - 2, 0.0, 100.0, 4.0, MEADOW);
    double offset = std::fmod(first_lane(qpos[0]), 1);
    for (int k = 0; k < MARKS; k++) {
        double x = mark(k, offset);
        scene.add(RECTANGLE, (x + 0.25) / reach, (-0.05 - camera.y) / reach, 0.0, 0.5 / reach, 0.1 / reach, GREEN);
    }
    draw_bodies(scene, camera, frames);
}

// The camera follows the centre of the middle body, over a grid.
inline void draw_in_water(Scene& scene, const Joints& qpos, const Joints& qvel, double reach) {
    Frames frames;
    forward_kinematics(qpos, qvel, frames);
    Point centre = point_of(frames, BODY_COUNT / 2, MASS_PROPERTIES[BODY_COUNT / 2].centre);
    Point offset = {std::fmod(first_lane(qpos[0]) + centre.x, 1), std::fmod(centre.y, 1)};
    for (int k = 0; k < MARKS; k++) {
        scene.add(RECTANGLE, mark(k, offset.x) / reach, 0.0, 0.0, 0.008, 100.0, GREY);
        scene.add(RECTANGLE, 0.0, mark(k, offset.y) / reach, 0.0, 100.0, 0.008, GREY);
    }
    draw_bodies(scene, {centre.x, centre.y, reach}, frames);
}

inline void draw_on_rail(Scene& scene, const Joints& qpos, const Joints& qvel, Camera camera) {
    Frames frames;
    forward_kinematics(qpos, qvel, frames);
    draw_bar(scene, camera, {-1, 0}, {1, 0}, 0.02, GREY);
    draw_bodies(scene, camera, frames);
}

}  // namespace
}  // namespace widestep::planar
