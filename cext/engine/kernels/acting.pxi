# Takes a policy's actions to the task.

cdef inline Block view_for_actor(const Task* task, const Block* b, const Scratch* scratch) noexcept nogil:
    """The block as an actor sees it. An actor writes floats, which only a task that reads floats can share."""
    cdef Block view = b[0]
    if task.actions.item_size != sizeof(float):
        view.actions, view.stride = scratch.chosen, whole_groups(b.count)
    return view


cdef void hand_over_actions(const Task* task, const Actor* actor, Block* view, Block* b) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef double origin
    clip_actions(actor, view)
    if view.actions != b.actions:
        for k in range(task.actions.rows):
            origin = actor.components[k].origin
            for i in range(b.count):
                (<double*>b.actions)[k * b.stride + i] = view.actions[k * view.stride + i] + origin
