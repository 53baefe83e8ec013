# Declares the lane types to Cython. A `real` is one float32 for each of WIDTH envs, and a `flag` is one bool for each.
# lanes.h, lanes_math.h and philox.h explain the functions.
#
# Where a function takes `...`, each argument is a `real` or a plain number.

from libc.stdint cimport int32_t, uint32_t, uint64_t
from simd.streams cimport Pcg64, Stream


cdef extern from "simd/real.h" namespace "widestep" nogil:
    enum: WIDTH
    const double PI

    cdef cppclass flag:
        flag operator&(flag)
        flag operator|(flag)

    cdef cppclass real:
        real()
        real(double)
        real operator-()
        real operator+(real)
        real operator+(double)
        real operator-(real)
        real operator-(double)
        real operator*(real)
        real operator*(double)
        real operator/(real)
        real operator/(double)
        flag operator<(real)
        flag operator<(double)
        flag operator<=(real)
        flag operator<=(double)
        flag operator>(real)
        flag operator>(double)
        flag operator>=(real)
        flag operator>=(double)
        flag operator==(real)
        flag operator==(double)

    real operator+(double, real)
    real operator-(double, real)
    real operator*(double, real)
    real operator/(double, real)

    real load(const float*)
    void store(float*, real)
    void store_truncated(int32_t*, real)
    real lane_numbers()
    double first_lane(real)
    uint64_t lane_bits(flag)

    real where(flag, ...)
    real clip(real, ...)
    real minimum(real, ...)
    real maximum(real, ...)
    real absolute(real)
    real round_down(real)
    real square(real)
    real sqrt(real)
    real exp(real)
    real log(real)
    real erfinv(real)
    real normal_from_uniform(real unit)
    void sincos(real, real& sine, real& cosine)

    cdef cppclass RandomStorage "widestep::Random::Storage":
        pass

    cdef cppclass Random:
        Random()
        Random(RandomStorage&, const Stream*, Pcg64*, const int32_t* steps, uint32_t purpose)
        void skip_to(uint32_t draw)
        real uniform01()
        real uniform(...)  # The arguments are `low` and `high`.
        real normal()

        @staticmethod
        Random gathered(RandomStorage&, const Stream*, Pcg64*, const int32_t* envs, int count, uint32_t purpose)


cdef inline double sum_of_lanes(real x) noexcept nogil:
    """Return the sum of the lanes, which are added in order and in float64."""
    cdef float[WIDTH] lanes
    cdef double total = 0
    cdef Py_ssize_t lane
    store(lanes, x)
    for lane in range(WIDTH):
        total += lanes[lane]
    return total
