// Guards what Python's threads share. An ordinary Python has the GIL for that, and a free-threaded one needs atomic
// operations, so each function here has a version for both.
#pragma once

#include <Python.h>

#include <atomic>

namespace widestep {

// This is the state of a lock that refuses instead of waiting. driver/envs.pxd lists the phases. Call its methods only
// where Python code could run, since in an ordinary Python they rely on the GIL.
class Phase {
    std::atomic<int> value{0};

public:
    // Changes the phase to `to` if it is `from`. Returns the phase that it found, which is `from` on success.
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

    // Changes the phase without checking it. Only the thread that holds the lock may call this.
    void set(int to) {
#if defined(Py_GIL_DISABLED)
        value.store(to, std::memory_order_release);
#else
        value.store(to, std::memory_order_relaxed);
#endif
    }
};

// Returns true only if the caller holds the sole reference to the object.
//
// A free-threaded Python keeps a reference count in two halves, whose sum can read as 1 while other threads pass the
// object between them. So this asks Python's own test, which also says no for any object that another thread made.
// Before 3.14 there is no such test, and the answer is always no.
inline bool has_one_reference(PyObject* object) {
#if !defined(Py_GIL_DISABLED)
    return Py_REFCNT(object) == 1;
#elif PY_VERSION_HEX >= 0x030e0000
    bool is_unique = PyUnstable_Object_IsUniquelyReferenced(object);
    std::atomic_thread_fence(std::memory_order_acquire);  // The last user's reads must finish before we write.
    return is_unique;
#else
    return false;
#endif
}

}  // namespace widestep
