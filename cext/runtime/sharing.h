// What the GIL guards in an ordinary Python, and atomic operations must in a free-threaded one.
#pragma once

#include <Python.h>

#include <atomic>

namespace widestep {

// The state of a lock that refuses instead of waiting. Call it only where Python code could run.
class Phase {
    std::atomic<int> value{0};

public:
    // Returns the phase that it found, so the move was made if that is `from`.
    int move(int from, int to) {
#if defined(Py_GIL_DISABLED)
        value.compare_exchange_strong(from, to, std::memory_order_acq_rel);
        return from;
#else
        int found = value.load(std::memory_order_relaxed);
        if (found == from) set(to);
        return found;
#endif
    }

    // Only for the thread that holds the lock.
    void set(int to) {
#if defined(Py_GIL_DISABLED)
        value.store(to, std::memory_order_release);
#else
        value.store(to, std::memory_order_relaxed);
#endif
    }
};

// Whether the caller's reference is the only one. Without the GIL a count is kept in two halves, whose sum can read as
// 1 while other threads pass the object on. There the answer is also no for an object that another thread made.
inline bool has_one_reference(PyObject* object) {
#if !defined(Py_GIL_DISABLED)
    return Py_REFCNT(object) == 1;
#elif PY_VERSION_HEX >= 0x030e0000
    bool alone = PyUnstable_Object_IsUniquelyReferenced(object);
    std::atomic_thread_fence(std::memory_order_acquire);  // its last user's reads come before our writes
    return alone;
#else
    return false;
#endif
}

}  // namespace widestep
