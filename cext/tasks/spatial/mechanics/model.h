// Defines the tables that describe a model to the 3D engine. src/widestep/_physics/ fills them in from an MjModel, and
// finds their columns by name. All units are SI, with angles in radians.
//
// The files build on one another in this order, and use the terms of the "Computation" chapter of MuJoCo's manual:
//
//   algebra.h, model.h, data.h      vectors; what is fixed; what changes
//   parameters.h                    the constants that follow from each env's parameters
//   kinematics.h                    where the links are, and how fast they move
//   transmissions.h, actuators.h    how a force reaches the joints; the actuators
//   forces.h, fluid.h               inertia, bias forces, springs and dampers; drag
//   constraints.h, rolling.h        the soft constraint model; friction cones of three dimensions, and of six
//   joint_rows.h, coupled_rows.h    limits, dry friction and equalities
//   contacts.h                      the lists of contacts
//   colliders.h, convex_collider.h  the geometry that finds them, on lanes or with the folder convex/
//   collision.h                     which pairs of geoms to test
//   articulated.h                   the linear equations for the accelerations of the tree
//   coupling.h, woodbury.h          what closed loops add to them
//   line_search.h, solver.h         Newton's method over the constraints
//   fields.h                        the fields of MuJoCo's MjData
//   rays.h, rangefinder.h           where a ray meets a shape
//   contact_sensors.h, sensors.h    the sensors
//   implicit.h, integrators.h       a step in time
//
// The engine groups MuJoCo's bodies and joints in its own way:
//
//   A dof    is one degree of freedom, which slides along an axis or turns about it. A free joint is six of them.
//            A ball joint is three hinges about the axes of its own body.
//   A link   is some dofs that share an anchor point, with all the bodies that they move as one. Its slides come before
//            its hinges. Link 0 is the world. A link's frame has its origin at the anchor, and its z on the last axis.
//            A mocap body is a link without dofs.
//   A limb   is a chain of links without a branch.
//
// Links and limbs are numbered depth first, so a parent comes before its children and each subtree is a range.
#pragma once

#include <cstdint>

#include "runtime/debug.h"
#include "simd/real.h"

// These declare the columns of a table, and record their names for Python. The integers come first.
#define INTEGERS(...)    \
    int32_t __VA_ARGS__; \
    static constexpr const char* INTEGER_NAMES = #__VA_ARGS__
#define NUMBERS(...)    \
    scalar __VA_ARGS__; \
    static constexpr const char* NUMBER_NAMES = #__VA_ARGS__

// This gives the text of a list that a macro holds, so that Python can find the members of an enum by name.
#define TEXT_OF(...) #__VA_ARGS__
#define EXPANDED_TEXT_OF(...) TEXT_OF(__VA_ARGS__)

namespace widestep::spatial {
inline namespace {

template <class Row>
struct Table {
    const Row* rows;
    int64_t count;

    INLINE const Row& operator[](int64_t k) const {
        DEBUG_ASSERT(0 <= k && k < count, "the table has the row");
        return rows[k];
    }

    INLINE const Row* begin() const { return rows; }
    INLINE const Row* end() const { return rows + count; }
};

// These have the values of MuJoCo's mjtIntegrator.
enum Integrator { EULER = 0, RK4 = 1, IMPLICIT_FAST = 3 };

// `is_implicit` says that the integrator treats some force implicitly, and `has_servos` that some actuator's force
// depends on the state. `world_points` and `slots` count the contacts that there is memory for, as contacts.h explains,
// first of the sliding kind and then of the rolling kind. `has_gravity` is 0 if the model disables it, whatever the
// parameter says. A picture follows the subtree of `followed_body`, and shows `picture_reach` metres from its middle to
// its nearer edges. Its floor is at `floor_height`.
struct Options {
    INTEGERS(integrator, is_elliptic, is_implicit, has_servos, has_multiccd, world_points[2], slots[2], na, ntendon,
             equality_rows, nsensordata, followed_body);
    NUMBERS(timestep, impratio, has_gravity, sideways_gravity[2], density, viscosity, wind[3], picture_reach,
            floor_height);
};

// A Coordinate is one entry of qpos.
struct Coordinate {
    static constexpr const char* INTEGER_NAMES = "";
    NUMBERS(initial, spring_rest);
};

// A limb has the links from `first_link` up to `end_link`. Its parent, first child and next sibling are -1 for none.
struct Limb {
    INTEGERS(parent, first_child, next_sibling, first_link, end_link);
    static constexpr const char* NUMBER_NAMES = "";
};

// A link has the dofs from `first_dof` up to `end_dof`, and its subtree has the links up to `end_link`. `offset` is the
// anchor in the parent's frame, before any sliding. `mocap` is its number among the mocap bodies, or -1.
struct Link {
    INTEGERS(parent, limb, end_link, first_dof, first_hinge, end_dof, is_free, is_ball, has_mass, mocap);
    NUMBERS(offset[3]);
};

// This is the pose that the model gives a mocap body.
struct Mocap {
    static constexpr const char* INTEGER_NAMES = "";
    NUMBERS(position[3], quaternion[4]);
};

// `turn` is the rotation from the frame before the dof to one whose z is its axis. If each new axis lies along one of
// the old frame's, `source_axes` says which. Otherwise they are all -1. `qpos` is the dof's address in qpos, which the
// dofs of a free or a ball joint share. `min_force` and `max_force` bound the sum of its actuators' forces.
struct Dof {
    INTEGERS(limb, qpos, is_free, is_ball, source_axes[3]);
    NUMBERS(turn[9], turn_quaternion[4], stiffness, damping, armature, min_force, max_force);
};

// A body's pose, centre of mass and rotational inertia about that centre are all in its link's frame. Its
// subtree has the bodies up to `end_body`, and it has the geoms from `first_geom` up to `end_geom`.
struct Body {
    INTEGERS(link, parent, root, end_body, first_geom, end_geom);
    NUMBERS(position[3], quaternion[4], rotation[9], centre[3], inertia[6]);
};

// This is a geom or a site, with its pose in its link's frame. `type` and `size` are MuJoCo's. `data` is the row of its
// hull or its height field, and `mesh_node` is the root of its mesh's nodes. A ball of this `radius` around its
// position holds it, and so does the box along its own axes. `needs_rotation` says that a collider reads all its axes.
// collision.h explains `has_odometer`.
struct Geom {
    INTEGERS(link, type, collides, has_odometer, needs_rotation, is_visible, stops_rays, data, mesh_node);
    NUMBERS(position[3], rotation[9], size[3], radius, box_centre[3], half_box[3], colour[3]);
};

// These have the values of MuJoCo's mjtGeom.
enum GeomType {
    PLANE_GEOM,
    HFIELD_GEOM,
    SPHERE_GEOM,
    CAPSULE_GEOM,
    ELLIPSOID_GEOM,
    CYLINDER_GEOM,
    BOX_GEOM,
    MESH_GEOM
};

// A hull is the convex surface of a box or a mesh. All its own numbers count from these rows of the next three tables.
// Its indices begin with a vertex for each of the directions that convex/shapes.h looks up.
struct Hull {
    INTEGERS(first_vertex, first_polygon, first_index);
    static constexpr const char* NUMBER_NAMES = "";
};

// Ranges of indices list a vertex's neighbours and its polygons. One that is no corner lies within its only polygon.
struct HullVertex {
    INTEGERS(first_neighbour, end_neighbour, first_polygon, end_polygon, is_corner);
    NUMBERS(position[3]);
};

// A range of indices lists a polygon's corners, anticlockwise as seen from outside.
struct Polygon {
    INTEGERS(first_corner, end_corner);
    NUMBERS(normal[3]);
};

struct Index {
    INTEGERS(value);
    static constexpr const char* NUMBER_NAMES = "";
};

// `size` is MuJoCo's. The heights are in metres, row by row.
struct HeightField {
    INTEGERS(rows, columns, first_height);
    NUMBERS(size[4]);
};

struct Height {
    static constexpr const char* INTEGER_NAMES = "";
    NUMBERS(value);
};

// A node is a box around some of a mesh's triangles. It has either two children, or one triangle, and -1 for the rest.
// Only a model with a rangefinder has these two tables.
struct MeshNode {
    INTEGERS(children[2], triangle);
    NUMBERS(centre[3], half_box[3]);
};

struct MeshTriangle {
    static constexpr const char* INTEGER_NAMES = "";
    NUMBERS(corners[9]);
};

// An actuator's `target` is a dof, a tendon or a mount.
enum Transmission { ON_JOINT, ON_TENDON, ON_SITE };

// actuators.h gives the force. `has_stiffness` marks a position servo, and `damping` and `armature` act on a joint.
// `wrench` is the force and then the torque on a site, in its link's frame.
//
// `act` is the address of the activation, or -1. Its rate is input_rate * ctrl - decay_rate * act, which a step applies
// for `act_step` seconds. If `is_early`, the force uses the activation that follows the step.
struct Actuator {
    INTEGERS(transmission, target, has_stiffness, act, is_early);
    NUMBERS(gear, wrench[6], gain[3], bias[3], min_control, max_control, min_force, max_force, damping, armature,
            input_rate, decay_rate, act_step, min_act, max_act);
};

// A tendon's length is a sum of terms. Its spring is slack between the two lengths of `rest`. `is_implicit` says that
// its dofs lie on one branch of the tree, for only then does MuJoCo's implicitfast treat its damping implicitly.
//
// The model's own tendons are followed by hidden ones, for equalities of joints and for motors on free or ball joints.
struct Tendon {
    INTEGERS(first_term, end_term, is_implicit);
    NUMBERS(stiffness, damping, rest[2]);
};

// A dof of a free or a ball joint has no position of its own, so it adds to the velocity but not to the length.
struct TendonTerm {
    INTEGERS(dof, has_length);
    NUMBERS(coefficient);
};

// coupled_rows.h explains an equality. Its objects are two mounts, or two tendons of which the second may be -1.
// `inverse_weight` is for its first three rows, and then for the others.
struct Equality {
    INTEGERS(type, object1, object2, softness, first_row);
    NUMBERS(inverse_weight[2], polynomial[5], rest[2], torque_scale);
};

// This is the box that stands for a body in a fluid. Its half sides are `size_by_root_mass` over the root of the mass.
struct FluidBox {
    INTEGERS(body);
    NUMBERS(rotation[9], size_by_root_mass[3]);
};

// This is MuJoCo's solref and solimp, as constraints.h uses them.
struct Softness {
    static constexpr const char* INTEGER_NAMES = "";
    NUMBERS(stiffness, damping, min_impedance, max_impedance, inverse_width, midpoint, power, low_gain, high_gain);
};

// `low` and `high` are the joint's range, narrowed by its margin. If both ends could act at once, each has its own row.
// In the tables of tendons, here and below, `dof` is the tendon. For a ball joint, it is the first of the three.
struct Limit {
    INTEGERS(dof, softness);
    NUMBERS(low, high, inverse_weight);
};

// `loss` is the largest force of a joint's dry friction. `D` and `damping` are those of constraints.h.
struct Friction {
    INTEGERS(dof);
    NUMBERS(loss, D, damping);
};

// This is a pair of geoms that may touch. geom1 has the lower type, as in MuJoCo. Pairs with the world come first, by
// rising link2, and have the world as link1 and body1. `is_flipped` says that geom1 then belongs to link2.
//
// The geoms can touch only if their centres are within `reach`, or the second centre is that near to a plane.
// `first_point` is the number of the pair's first contact with the world. contacts.h explains `max_D`, and
// collision.h explains `can_sleep`.
struct Pair {
    INTEGERS(geom1, geom2, link1, link2, body1, body2, is_flipped, can_sleep, condim, softness, first_point);
    NUMBERS(reach, margin, inverse_weight, max_D, friction[5], friction_damping);
};

constexpr int MAX_POINTS = 50;  // No pair of geoms has more points of contact. This is MuJoCo's limit too.

// A mount is a frame that a sensor measures, or that an actuator or an equality acts on. Its pose is in its link's
// frame. `type` and `size` give a site's shape.
struct Mount {
    INTEGERS(link, body, type);
    NUMBERS(position[3], quaternion[4], rotation[9], size[3]);
};

// sensors.h lists the types. A sensor writes `size` entries of sensordata from `address` on, each clipped to a range.
// `object` is the row of a mount, a dof, an actuator, a tendon, a body or a contact query, as its type needs.
// `reference` is the mount that it measures against, or -1 for the world. A magnetometer measures `field`.
struct Sensor {
    INTEGERS(type, address, size, object, reference);
    NUMBERS(low, high, field[3]);
};

// A contact sensor reports up to `count` contacts between two ranges of geoms, which lie within the mount `site` unless
// that is -1. `data` has a bit for each quantity that it reports. contact_sensors.h lists those, and the reductions.
struct ContactQuery {
    INTEGERS(first_geoms[2], second_geoms[2], site, data, reduction, count);
    static constexpr const char* NUMBER_NAMES = "";
};

// This lists each table's type and name, in the order in which Python must lay them out. `links_by_depth` has the
// world's children, then theirs, and so on.
#define MODEL_TABLES(TABLE)                                                                                       \
    TABLE(Options, options) TABLE(Coordinate, coordinates) TABLE(Limb, limbs) TABLE(Link, links) TABLE(Dof, dofs) \
    TABLE(Body, bodies) TABLE(Geom, geoms) TABLE(Geom, sites) TABLE(Actuator, actuators) TABLE(Tendon, tendons)   \
    TABLE(TendonTerm, tendon_terms) TABLE(Softness, softnesses) TABLE(Limit, limits) TABLE(Limit, tendon_limits)  \
    TABLE(Limit, ball_limits) TABLE(Friction, frictions) TABLE(Friction, tendon_frictions)                        \
    TABLE(Equality, equalities) TABLE(FluidBox, fluid_boxes) TABLE(Pair, pairs) TABLE(Mocap, mocaps)              \
    TABLE(Mount, mounts) TABLE(Sensor, sensors) TABLE(ContactQuery, contact_queries) TABLE(Hull, hulls)           \
    TABLE(HullVertex, hull_vertices) TABLE(Polygon, polygons) TABLE(Index, indices)                               \
    TABLE(HeightField, height_fields) TABLE(Height, heights) TABLE(MeshNode, mesh_nodes)                          \
    TABLE(MeshTriangle, mesh_triangles) TABLE(Index, links_by_depth)

#define DECLARE_TABLE(Row, name) Table<Row> name;

struct Model {
    MODEL_TABLES(DECLARE_TABLE)

    INLINE const Options& option() const { return options[0]; }
    INLINE int nq() const { return int(coordinates.count); }
    INLINE int nv() const { return int(dofs.count); }
    INLINE int nu() const { return int(actuators.count); }
    INLINE int nbody() const { return int(bodies.count); }
    INLINE int na() const { return option().na; }
    INLINE int ntendon() const { return option().ntendon; }

    // Returns the number of rows that coupled_rows.h stores.
    INLINE int coupled_constraints() const {
        return option().equality_rows + int(tendon_frictions.count + tendon_limits.count + ball_limits.count);
    }
};

}  // namespace
}  // namespace widestep::spatial
