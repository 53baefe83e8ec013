// Kernels trust their input. In a debug build, such as `make sanitize`, they assert what they otherwise assume.
#pragma once

#if defined(WIDESTEP_DEBUG)
#include <cstdio>
#include <cstdlib>

#define ASSERTIONS_ARE_ON true
#define DEBUG_ASSERT(condition, claim)                                                                      \
    do {                                                                                                    \
        if (!(condition)) {                                                                                 \
            std::fprintf(stderr, "widestep: %s assumes that %s, but that is false\n", __func__, claim); \
            std::abort();                                                                                   \
        }                                                                                                   \
    } while (false)
#else
#define ASSERTIONS_ARE_ON false
#define DEBUG_ASSERT(condition, claim) ((void)sizeof(condition))
#endif
