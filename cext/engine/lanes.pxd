# The vocabulary that physics is written in. A `real` is one number for each of WIDTH envs: float32 on SIMD lanes,
# or a single float64 in exact mode. Where a function takes `...`, each argument is a `real` or a plain number.

from libc.stdint cimport int32_t, uint8_t, uint32_t
from streams cimport Pcg64, Stream


cdef extern from "task.h" namespace "widestep" nogil:
    enum: WIDTH, EXACT
    const double PI
    ctypedef float scalar  # double in exact mode

    cdef cppclass flag:
        flag operator&(flag)
        flag operator|(flag)

    cdef cppclass divisor:  # divides exactly in exact mode, and otherwise multiplies by the reciprocal
        divisor()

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
        real operator/(divisor)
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
    divisor as_divisor "widestep::divisor"(real)

    flag never()
    flag negated(flag)
    flag unless(flag veto, flag)
    bint any_lane(flag)
    int lowest_lane(flag)
    real zero_unless(flag, real)
    real where(flag, ...)
    real clip(real, ...)
    real minimum(real, ...)
    real maximum(real, ...)
    real absolute(real)
    real sqrt(real)
    real square(real)
    real sin(real)
    real cos(real)
    void sincos(real, real& sine, real& cosine)
    void sincos_of_small(real, real& sine, real& cosine)  # quicker for angles that are nearly always under 0.3

    # These differ from one another, or from doing nothing, only in exact mode.
    real pow2(real)  # x**2 on a float64
    real pow2_32(real)  # x**2 on a float32
    real round32(real)
    real round32_unless(flag, real)
    real sin_by_cos(real)  # cos(x - pi/2)
    real wrap_by_turns(real)  # into [-pi, pi], a turn at a time
    real wrap_by_modulo(real)  # into [-pi, pi), by Python's %
    real wrap_for_precision(real)  # not at all in exact mode

    cdef cppclass RandomStorage "widestep::Random::Storage":
        pass

    cdef cppclass Random:
        Random()
        Random(RandomStorage&, const Stream*, Pcg64*, const int32_t* steps, uint32_t purpose)
        real uniform(...)  # low, high
        real normal()  # in exact mode, only once `numpy_normal` has been set
        void within_disc(double radius, real& x, real& y)

        @staticmethod
        Random gathered(RandomStorage&, const Stream*, Pcg64*, const int32_t* envs, int count, uint32_t purpose)

        # The rest are for the engine: exact mode lacks them.
        void skip_to(uint32_t draw)
        real unit()

    void* numpy_normal

    cdef struct NoFields:
        pass

    cdef cppclass Scene:
        float* rows
        int count
        void add(int kind, ...)  # x, y, angle, width, height, 0xRRGGBB

    real load(const float*)
    void store(scalar*, real)
    void store_flags(uint8_t*, flag)
    flag is_zero(const int32_t*)
