// What the binding and the wrappers' arithmetic, stages.h, both know.
#pragma once

namespace widestep {

enum Number { AS_FLOAT32, AS_FLOAT64, AS_UINT8, AS_INT32, AS_INT64 };

// What is done to one component: clip((x - shift) / divisor, low, high), in which NaN stays NaN.
struct Map {
    double shift, divisor, low, high;
};

}  // namespace widestep
