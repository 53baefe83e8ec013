// The types that the wrappers' arithmetic shares with the binding. They have a header of their own so that the binding
// need not include any SIMD code.
#pragma once

namespace widestep {

// These are the dtypes that the arithmetic can read.
enum ValueType { AS_FLOAT32, AS_FLOAT64, AS_UINT8, AS_INT32, AS_INT64 };

// This maps one component x to clip((x - shift) / divisor, low, high). A NaN stays a NaN.
struct AffineMap {
    double shift, divisor, low, high;
};

}  // namespace widestep
