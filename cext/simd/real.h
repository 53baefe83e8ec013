// Chooses `real` and `Random` for this build: float32 on lanes with Philox, or in exact mode one float64 with PCG64.
#pragma once

#if defined(WIDESTEP_EXACT)
#include "simd/random_exact.h"
#else
#include "simd/philox.h"
#endif
