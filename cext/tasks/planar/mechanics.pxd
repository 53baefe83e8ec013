# What a planar task's Cython uses of the mechanics. model.h is the place to start reading those.

from lanes cimport real


cdef extern from "task.h" namespace "widestep" nogil:
    double first_lane(real)

cdef extern from "planar/integrators.h" namespace "widestep::planar" nogil:
    enum: BODY_COUNT, JOINT_COUNT, CAPSULE_COUNT, MOTOR_COUNT, HAS_FLOOR

    cdef struct Point:
        double x, y

    cdef struct Body:
        const char* name
        int parent

    cdef struct Range:
        double low, high

    cdef struct Joint:
        const char* name
        int body
        Range range
        double start

    cdef struct Capsule:
        int body
        Point start "from", end "to"
        double radius

    cdef struct Solid:
        double mass
        Point centre

    cdef struct World:
        double timestep, largest_control
        bint seen_from_above

    const Body* BODIES
    const Joint* JOINTS
    const Capsule* CAPSULES
    const Solid* SOLIDS
    const World WORLD

    cdef cppclass Vector:
        real x, y
        Vector operator-(Vector)

    cdef cppclass Joints:
        real& operator[](int)

    cdef cppclass Controls:
        real& operator[](int)

    cdef cppclass Physics:
        pass

    cdef cppclass Frames:
        Vector locate(int body, double x, double y)  # a point of the body's frame, in the world

    cdef cppclass Aftermath:
        Joints mean_velocity
        Frames frames
        real first_limit_force

    void place_bodies(const Joints& qpos, const Joints& qvel, Frames&)
    void integrate(Joints& qpos, Joints& qvel, const Controls&, const Physics&, int count, Aftermath&)
