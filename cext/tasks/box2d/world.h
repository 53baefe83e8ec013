// Defines what one env keeps from step to step, and looks after its contacts.
//
// Each body has wide bounds, which are moved only once it has left them. A contact is listed for as long as those
// overlap the wide bounds of a piece of the ground, whether or not the two touch. Bodies never touch one another.
#pragma once

#include "tasks/box2d/ground.h"
#include "tasks/box2d/impact.h"
#include "tasks/box2d/joint_solver.h"

namespace widestep::box2d {
inline namespace {

// No body touches more pieces of the ground than this at once. The walker's long hull can lie on six edges.
constexpr int MAX_TOUCHES = 10;

struct Contact {
    Manifold<float> manifold;
    Feature features[2];
    uint16_t piece, body;
};

// This is an env's carried state. Snapshots hold its bytes, so a change here needs a new version of their format.
template <class Task>
struct Memory {
    JointMemory<float> joints[Task::BODIES - 1];
    Bounds wide_bounds[Task::BODIES];
    Pose<float> poses[Task::BODIES];  // These show how far a user has since moved the bodies.
    float still_seconds;
    uint32_t grounded;     // Each body has a bit, which says whether its last contact to change began or ended.
    uint32_t has_crashed;  // Body 0, the hull, has touched the ground.
    typename Task::Own own;
    uint32_t contact_count;
    Contact contacts[Task::MAX_CONTACTS];  // The oldest comes first.
};

// This is a body's frame, with its corners in the world.
struct Placement {
    Frame<float> frame;
    Point corners[MAX_CORNERS];

    INLINE void set(const Part& part, const Frame<float>& to) {
        frame = to;
        for (int k = 0; k < part.shape.count; k++) corners[k] = frame.place(part.shape.corners[k]);
    }

    INLINE Bounds bounds(const Part& part) const {
        Bounds bounds = {corners[0], corners[0]};
        for (int k = 1; k < part.shape.count; k++) bounds = bounds.with(corners[k]);
        return bounds;
    }
};

struct Body {
    Sweep sweep;  // Its end is the body's pose.
    Motion<float> motion;
    Placement at_start, now;
    bool is_asleep;
};

// This is one env in the course of a step.
template <class Task>
struct World {
    static constexpr int BODIES = Task::BODIES;

    const Part* parts;
    Memory<Task>* memory;
    const Ground<Task>* ground;
    Body bodies[BODIES];
    bool has_overflowed;  // It had more contacts than there is memory for.

    // The task sets these before each step. The force and the torque act on the hull.
    float gravity, torque;
    Point force;
    Motor<float> motors[BODIES - 1];

    // `update_contacts` fills this in for island.h.
    uint8_t touch_counts[BODIES];

    bool is_solved;  // The position iterations have left only small errors.

    INLINE const Pose<float>& pose(int b) const { return bodies[b].sweep.end; }
    INLINE bool is_grounded(int b) const { return memory->grounded >> b & 1; }
    INLINE float friction(const Contact& c) const { return sqrt(ground->friction(c.piece) * parts[c.body].friction); }

    // A vector of such envs can skip its motors, in joint_solver.h.
    INLINE bool has_full_torques() const {
        bool are_full = true;
        for (int j = 0; j < BODIES - 1; j++)
            are_full &= absolute(memory->joints[j].motor_impulse) == TIME_STEP * motors[j].max_torque;
        return are_full;
    }

    OUT_OF_LINE void place(int b) { bodies[b].now.set(parts[b], pose(b).frame(parts[b].local_centre)); }

    INLINE void note_change(const Contact& c, bool touches) {
        memory->grounded = touches ? memory->grounded | 1 << c.body : memory->grounded & ~(1 << c.body);
        memory->has_crashed |= touches && c.body == 0;
    }

    // Finds a contact's points anew. Returns whether it has any.
    OUT_OF_LINE bool update(Contact& c) {
        const Contact old = c;
        Polygon piece;
        ground->get_shape(c.piece, piece);
        ManifoldFinder(piece, parts[c.body].shape, bodies[c.body].now.frame, c.manifold, c.features)
            .find(bodies[c.body].now.corners);
        for (int k = 0; k < c.manifold.count; k++) {
            const int known = old.manifold.count > 0 && old.features[0] == c.features[k]   ? 0
                              : old.manifold.count > 1 && old.features[1] == c.features[k] ? 1
                                                                                           : -1;
            c.manifold.normal_impulses[k] = known < 0 ? 0 : old.manifold.normal_impulses[known];
            c.manifold.tangent_impulses[k] = known < 0 ? 0 : old.manifold.tangent_impulses[known];
        }
        const bool touches = c.manifold.count > 0;
        if (touches != (old.manifold.count > 0)) note_change(c, touches);
        return touches;
    }

    // Updates the contacts from the newest on, and drops those whose bounds have parted.
    OUT_OF_LINE void update_contacts() {
        Contact* contacts = memory->contacts;
        std::fill_n(touch_counts, BODIES, 0);
        for (int k = int(memory->contact_count) - 1; k >= 0; k--) {
            Contact& c = contacts[k];
            if (ground->wide_bounds(c.piece).overlap(memory->wide_bounds[c.body])) {
                if (update(c) && ++touch_counts[c.body] > MAX_TOUCHES) has_overflowed = true;
                continue;
            }
            if (c.manifold.count > 0) note_change(c, false);
            std::copy(&c + 1, contacts + memory->contact_count--, &c);
        }
    }

    // Lists the new contacts of the bodies that have a bit in `moved`, in the order of their pieces and then their
    // bodies.
    OUT_OF_LINE void list_contacts(uint32_t moved) {
        Contact *contacts = memory->contacts, *first_new = contacts + memory->contact_count;
        for (int b = 0; b < BODIES; b++) {
            if (!(moved >> b & 1)) continue;
            ground->for_each_near(memory->wide_bounds[b], [&](int piece) {
                if (std::any_of(contacts, first_new, [&](const Contact& c) { return c.piece == piece && c.body == b; }))
                    return;
                if (memory->contact_count == Task::MAX_CONTACTS) return void(has_overflowed = true);
                Contact* place = contacts + memory->contact_count++;
                for (; place != first_new && place[-1].piece > piece; place--) *place = place[-1];
                *place = {{}, {}, uint16_t(piece), uint16_t(b)};
                bodies[b].is_asleep = false;
            });
        }
    }

    // Returns a body's bit if its sweep has left its wide bounds. The new ones reach two more such sweeps ahead.
    OUT_OF_LINE uint32_t follow(int b) {
        const Body& body = bodies[b];
        const Bounds start = body.at_start.bounds(parts[b]),
                     swept = body.now.bounds(parts[b]).with(start.low).with(start.high).widened(SKIN);
        Bounds& wide = memory->wide_bounds[b];
        if (wide.hold(swept)) return 0;
        wide = swept.widened(LOOK_AHEAD);
        const Point ahead = 2.0f * (body.now.frame.origin - body.at_start.frame.origin);
        (ahead.x < 0 ? wide.low.x : wide.high.x) += ahead.x;
        (ahead.y < 0 ? wide.low.y : wide.high.y) += ahead.y;
        return 1 << b;
    }

    // As in Box2D, bodies that have all been nearly still for half a second stop, and fall asleep.
    INLINE void let_sleep() {
        constexpr float STILL_SPEED = 0.01f, STILL_SPIN = ANGULAR_SLOP, SECONDS_TO_SLEEP = 0.5f;
        const bool is_still = std::none_of(bodies, bodies + BODIES, [](const Body& body) {
            const auto [velocity, spin] = body.motion;
            return spin * spin > STILL_SPIN * STILL_SPIN || dot(velocity, velocity) > STILL_SPEED * STILL_SPEED;
        });
        float& seconds = memory->still_seconds;
        seconds = is_still ? seconds + TIME_STEP : 0;
        if (seconds < SECONDS_TO_SLEEP || !is_solved) return;
        seconds = 0;
        for (Body& body : bodies) body.motion = {}, body.is_asleep = true;
    }

    // Forgets all that the solver has learned, for bodies that have just been put in place.
    OUT_OF_LINE void begin_afresh() {
        const typename Task::Own own = memory->own;
        *memory = {}, memory->own = own;
        for (int b = 0; b < BODIES; b++)
            memory->wide_bounds[b] = bodies[b].now.bounds(parts[b]).widened(SKIN).widened(LOOK_AHEAD);
        list_contacts(~0u);
    }

    // Adding zero turns -0 into 0, as for all that is stored.
    INLINE void remember_poses() const {
        for (int b = 0; b < BODIES; b++) memory->poses[b] = {pose(b).centre + Point{0, 0}, pose(b).angle + 0.0f};
    }

    // Brings the memory up to date with a state that a user has set. As in Box2D, a push or a nudge keeps the impulses.
    // The joints would be too soft to land on if their warm start were lost on every step.
    OUT_OF_LINE void follow_user() {
        constexpr float MAX_NUDGE = 0.1f;  // This is in metres, or in radians.
        float distance = 0;
        for (int b = 0; b < BODIES; b++) {
            const Point shift = pose(b).centre - memory->poses[b].centre;
            distance = std::max({distance, absolute(shift.x), absolute(shift.y)});
            distance = std::max(distance, absolute(pose(b).angle - memory->poses[b].angle));
        }
        if (distance == 0) return;
        if (distance > MAX_NUDGE) begin_afresh();
        uint32_t moved = 0;
        for (int b = 0; b < BODIES; b++) bodies[b].at_start = bodies[b].now, moved |= follow(b);
        list_contacts(moved), update_contacts(), remember_poses();
        memory->still_seconds = 0, memory->has_crashed = touch_counts[0] > 0;
    }

    // Puts a body at rest, with the origin of its own coordinates at a point.
    void put(int b, double x, double y, double angle) {
        const Frame<float> frame = {{float(x), float(y)}, rotation_by(float(angle))};
        bodies[b].now.set(parts[b], frame);
        bodies[b].sweep.end = {frame.place(parts[b].local_centre), float(angle)}, bodies[b].motion = {};
    }
};

}  // namespace
}  // namespace widestep::box2d
