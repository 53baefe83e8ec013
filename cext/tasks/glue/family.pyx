"""Tells Python of the tasks that are linked into this module. Each family's module is this file and its tasks."""

from driver.table cimport TaskFunctions


cdef extern from "simd/streams.h" namespace "widestep":
    void* numpy_normal

cdef extern from "tasks/glue/compiled_task.h" namespace "widestep":
    cdef struct Description:
        void* target
        void (*receive)(void* target, const char* topic, const char* names, double value) noexcept

    cdef cppclass CompiledTask:
        const char* name
        TaskFunctions functions
        void describe(const Description&) const
        const void* engine
        const CompiledTask* next

    const CompiledTask* first_task "widestep::CompiledTask::first"


cdef const CompiledTask* find(bytes name) except NULL:
    cdef const CompiledTask* task = first_task
    while task != NULL and task.name != name:
        task = task.next
    if not task:
        raise KeyError(name)
    return task


cdef void receive(void* target, const char* topic, const char* names, double value) noexcept:
    (<list>target).append((topic, names, value))


def describe(bytes name):
    """Return what the task says about itself, as a list of (topic, names, value)."""
    entries = []
    find(name).describe(Description(<void*>entries, receive))
    return entries


def functions(bytes name):
    """Return the addresses of the task's functions, as the keywords of `TaskTable`."""
    cdef TaskFunctions f = find(name).functions
    return {
        "reset": <size_t>f.reset,
        "before_physics": <size_t>f.before_physics,
        "physics": <size_t>f.physics,
        "after_physics": <size_t>f.after_physics,
        "observe": <size_t>f.observe,
        "renew": <size_t>f.renew,
        "park": <size_t>f.park,
        "draw": <size_t>f.draw,
    }


def engine(bytes name):
    """Return the address of the task's PhysicsEngine."""
    return <size_t>find(name).engine


def set_numpy_normal(size_t address):
    """Give exact mode NumPy's own function for standard normal draws."""
    global numpy_normal
    numpy_normal = <void*>address
