# Draws the capsules of the env in the first lane, and what they move over.

from libc.math cimport atan2, fmod, hypot

cdef enum:
    MARKS = 9  # a metre apart, which is enough to cross a wide frame

cdef struct Camera:
    double x, y  # the middle of the view
    double reach  # from there to the frame's nearer edges, in metres


cdef inline Point point_of(Frames& frames, int body, Point local) noexcept nogil:
    cdef Vector place = frames.locate(body, local.x, local.y)
    return Point(first_lane(place.x), first_lane(place.y))


cdef void draw_bar(Scene& scene, Camera camera, Point start, Point end, double radius, int colour) noexcept nogil:
    cdef double dx = end.x - start.x, dy = end.y - start.y, scale = 1 / camera.reach
    scene.add(
        CAPSULE, (start.x + dx / 2 - camera.x) * scale, (start.y + dy / 2 - camera.y) * scale, atan2(dy, dx),
        (hypot(dx, dy) + 2 * radius) * scale, 2 * radius * scale, colour,
    )


cdef void draw_bodies(Scene& scene, Camera camera, Frames& frames) noexcept nogil:
    """The root is dark, and each limb has a colour of its own. A dot marks each hinge."""
    cdef int k, body, limbs = 0, colour = INK
    cdef Capsule capsule
    cdef Point start, end
    for k in range(CAPSULE_COUNT):
        capsule = CAPSULES[k]
        if capsule.body > 0 and BODIES[capsule.body].parent <= 0:
            limbs += 1
            colour = BLUE if limbs == 1 else ORANGE
        start, end = point_of(frames, capsule.body, capsule.start), point_of(frames, capsule.body, capsule.end)
        draw_bar(scene, camera, start, end, capsule.radius, colour)
    for k in range(JOINT_COUNT):
        body = JOINTS[k].body
        if BODIES[body].parent >= 0:
            start = point_of(frames, body, Point(0, 0))
            draw_bar(scene, camera, start, start, 0.4 * CAPSULES[<int>CAPSULE_COUNT - 1].radius, WHITE)


cdef inline double mark(int k, double travelled) noexcept nogil:
    """Where a mark lies, from a point that has travelled so far."""
    return k - MARKS // 2 - fmod(travelled, 1)


cdef inline void draw_on_floor(Scene& scene, State& s, double reach) noexcept nogil:
    """The camera keeps the root in the middle, and rises if it would leave the view."""
    cdef Frames frames
    place_bodies(s.qpos, s.qvel, frames)
    cdef Camera camera = Camera(0, max(0.7 * reach, point_of(frames, 0, Point(0, 0)).y - 0.7 * reach), reach)
    cdef double x
    cdef int k
    scene.add(RECTANGLE, 0.0, -camera.y / reach - 2, 0.0, 100.0, 4.0, MEADOW)
    for k in range(MARKS):
        x = mark(k, first_lane(s.qpos[0]))
        scene.add(RECTANGLE, (x + 0.25) / reach, (-0.05 - camera.y) / reach, 0.0, 0.5 / reach, 0.1 / reach, GREEN)
    draw_bodies(scene, camera, frames)


cdef inline void draw_in_water(Scene& scene, State& s, double reach) noexcept nogil:
    """The camera follows the middle of the middle body, over a grid."""
    cdef Frames frames
    place_bodies(s.qpos, s.qvel, frames)
    cdef Point centre = point_of(frames, BODY_COUNT // 2, SOLIDS[<int>BODY_COUNT // 2].centre)
    cdef int k
    for k in range(MARKS):
        scene.add(RECTANGLE, mark(k, first_lane(s.qpos[0]) + centre.x) / reach, 0.0, 0.0, 0.008, 100.0, GREY)
        scene.add(RECTANGLE, 0.0, mark(k, centre.y) / reach, 0.0, 100.0, 0.008, GREY)
    draw_bodies(scene, Camera(centre.x, centre.y, reach), frames)


cdef inline void draw_on_rail(Scene& scene, State& s, Camera camera) noexcept nogil:
    cdef Frames frames
    place_bodies(s.qpos, s.qvel, frames)
    draw_bar(scene, camera, Point(-1, 0), Point(1, 0), 0.02, GREY)
    draw_bodies(scene, camera, frames)
