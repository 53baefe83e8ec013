# The rasteriser, which paints a list of shapes in order on a plain background.
# docs/guides/drawing.md describes the shapes.
# For anti-aliasing, it estimates how much of a pixel a shape covers from the pixel's distance to the shape's edge.
#
# Uses blocks.pxi: attach_thread, report_failure
# Uses samplers.pxi: clamp

cimport libc.math as libm
from driver.jobs cimport Batch, DrawJob
from driver.table cimport Block
from libc.stdint cimport int32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset
from render.shapes cimport CAPSULE, ELLIPSE, RECTANGLE, SHAPE_SIZE, WAVE, Canvas
from runtime.debug cimport debug_assert
from runtime.threads cimport Watch
from simd.bytes cimport lowest_bit
from simd.lanes cimport (
    WIDTH, absolute, clip, first_lane, lane_bits, lane_numbers, maximum, real, sincos, sqrt, square, store_truncated,
)


cdef enum:
    BACKGROUND = 250  # This is the grey level of an empty image. _env/text_frames.py has the same number.

# This is a shape that has been converted to the image's coordinates, which are in pixels and have y pointing down.
cdef struct PlacedShape:
    int kind
    float x, y, cosine, sine, half_width, half_height
    Py_ssize_t left, right, top, bottom  # The pixels that the shape can touch. `right` and `bottom` are exclusive.


cdef inline Py_ssize_t clamp_to_pixel(double position, Py_ssize_t size) noexcept nogil:
    """Return the position rounded down, and clamped to the range from 0 to `size` inclusive."""
    return <Py_ssize_t>clamp(position, 0, <double>size)


cdef inline bint place_shape(const float* shape, Py_ssize_t height, Py_ssize_t width, PlacedShape* p) noexcept nogil:
    """Convert a row of shapes.h to the image's coordinates, in `p`. Return False if it is invalid or has no area."""
    cdef double scale = 0.5 * min(height, width), extent_x, extent_y
    cdef real sine, cosine
    cdef int k
    for k in range(SHAPE_SIZE):
        if not libm.fabs(shape[k]) < 1e9:  # This also rejects NaN.
            return False
    p.kind = <int>shape[0]
    p.x, p.y = 0.5 * width + scale * shape[1], 0.5 * height - scale * shape[2]
    p.half_width, p.half_height = 0.5 * scale * shape[4], 0.5 * scale * shape[5]
    if p.kind == ELLIPSE and shape[4] == shape[5]:
        p.kind = CAPSULE  # A circle is also a capsule, and a capsule's distance is exact.
    sincos(real(shape[3]), sine, cosine)
    p.sine, p.cosine = first_lane(sine), first_lane(cosine)

    extent_x = libm.fabs(p.cosine) * p.half_width + libm.fabs(p.sine) * p.half_height + 0.5
    extent_y = libm.fabs(p.sine) * p.half_width + libm.fabs(p.cosine) * p.half_height + 0.5
    p.left, p.right = clamp_to_pixel(p.x - extent_x + 0.5, width), clamp_to_pixel(p.x + extent_x + 0.5, width)
    p.top, p.bottom = clamp_to_pixel(p.y - extent_y + 0.5, height), clamp_to_pixel(p.y + extent_y + 0.5, height)
    if p.kind == WAVE:  # A wave is endless, and fills everything below it.
        p.left, p.right, p.bottom = 0, width, height
        p.top = p.top if shape[3] == 0 else 0
    return 0 <= p.kind <= WAVE and p.half_width > 1e-6 and (p.half_height > 1e-6 or p.kind == WAVE)


cdef inline void wave_surface(const PlacedShape* p, real u, real* level, real* slope_cosine) noexcept nogil:
    """Write the wave's height at `u`, and the cosine of its slope there.

    That cosine turns a vertical distance from the surface into a perpendicular one.
    """
    cdef real sine, cosine
    sincos(u * (PI / p.half_width), sine, cosine)
    level[0] = sine * p.half_height
    slope_cosine[0] = 1.0 / sqrt(1.0 + square(cosine * (PI * p.half_height / p.half_width)))


cdef inline real coverage(const PlacedShape* p, int kind, real u, real v) noexcept nogil:
    """Return the fraction of each pixel that the shape covers, for any kind but a wave.

    The pixels' centres are at (u, v) in the shape's own axes, with v pointing up. A rectangle, a capsule or an ellipse
    that is thinner than a pixel covers no more of one than its thickness.
    """
    cdef float w = p.half_width, h = p.half_height, radius = min(w, h), inverse_side
    cdef real distance, a, b
    if kind == RECTANGLE:
        return clip(w + 0.5 - absolute(u), 0.0, min(2 * w, 1)) * clip(h + 0.5 - absolute(v), 0.0, min(2 * h, 1))
    if kind == CAPSULE:
        a = maximum(absolute(u) - (w - radius), 0.0)
        b = maximum(absolute(v) - (h - radius), 0.0)
        distance = sqrt(square(a) + square(b)) - radius
    elif kind == ELLIPSE:  # To first order, the distance is the implicit function divided by its gradient's length.
        a = (absolute(u) + 1e-3) * (1 / w)
        b = (absolute(v) + 1e-3) * (1 / h)
        distance = sqrt(square(a) + square(b))
        distance = distance * (distance - 1.0) / sqrt(square(a * (1 / w)) + square(b * (1 / h)))
    else:  # This is a triangle. Near its apex, both of the sloping sides cut into the same pixel.
        inverse_side = 1 / libm.sqrt(4 * h * h + w * w)
        a = 0.5 - (v - h) * (w * inverse_side)
        b = u * (2 * h * inverse_side)
        return maximum(clip(a - b, 0.0, 1.0) + clip(a + b, 0.0, 1.0) - 1.0, 0.0) * clip(0.5 + h + v, 0.0, 1.0)
    return clip(0.5 - distance, 0.0, min(2 * radius, 1))


cdef inline void blend_pixels(uint8_t* pixels, real covered, Py_ssize_t count, const uint8_t* colour) noexcept nogil:
    """Blend the colour into `count` adjacent pixels, by how much of each is covered. `colour` has `count` copies."""
    cdef int32_t[WIDTH] weights
    cdef uint64_t inside = (<uint64_t>1 << count) - 1, lanes = inside & lane_bits(covered > 1.0 / 512)
    cdef int red = colour[0], green = colour[1], blue = colour[2], lane, weight
    cdef uint8_t* pixel
    debug_assert(0 < count <= WIDTH and WIDTH < 64, "each pixel has a lane, and each lane has a bit")
    if lanes == inside and not inside & lane_bits(covered < 1.0):
        memcpy(pixels, colour, 3 * count)
        return
    store_truncated(weights, covered * 256.0 + 0.5)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        weight, pixel = weights[lane], pixels + 3 * lane
        debug_assert(0 <= weight <= 256, "the coverage is at most 1, so no channel overflows")
        pixel[0] += ((red - pixel[0]) * weight + 128) >> 8
        pixel[1] += ((green - pixel[1]) * weight + 128) >> 8
        pixel[2] += ((blue - pixel[2]) * weight + 128) >> 8


cdef inline void paint_strip(
    PlacedShape p, int kind, Py_ssize_t x, Canvas canvas, const uint8_t* colour,
) noexcept nogil:
    """Paint up to WIDTH columns of the shape, starting at column `x`, from its top to its bottom."""
    cdef real right = lane_numbers() + (x + 0.5) - p.x, u, v, level, slope_cosine, covered
    cdef Py_ssize_t y, count = min(p.right - x, <Py_ssize_t>WIDTH)
    cdef float up
    debug_assert(0 <= x and x + count <= canvas.width, "the strip's columns are in the image")
    debug_assert(0 <= p.top and p.bottom <= canvas.height, "the strip's rows are in the image")
    level = slope_cosine = real(0.0)
    for y in range(p.top, p.bottom):
        up = p.y - (y + 0.5)
        u = right * p.cosine + up * p.sine
        v = up * p.cosine - right * p.sine
        if kind == WAVE:
            if y == p.top or p.sine != 0:  # Unless the wave is rotated, its surface is the same for every row.
                wave_surface(&p, u, &level, &slope_cosine)
            covered = clip(0.5 - (v - level) * slope_cosine, 0.0, 1.0)
        else:
            covered = coverage(&p, kind, u, v)
        blend_pixels(canvas.pixels + 3 * (y * canvas.width + x), covered, count, colour)


cdef bint paint_shape(const float* shape, Canvas canvas, Watch* watch, int slot) noexcept nogil:
    """Paint one shape. Return False if the job was told to stop."""
    cdef PlacedShape p
    cdef uint8_t[3 * WIDTH] colour
    cdef Py_ssize_t x, k

    if not place_shape(shape, canvas.height, canvas.width, &p):
        return True
    for k in range(3):
        colour[k] = <uint8_t>(255 * clamp(shape[6 + k], 0, 1) + 0.5)
    # Repeat the colour, so that a run of fully covered pixels can be copied at once.
    for k in range(1, min(p.right - p.left, <Py_ssize_t>WIDTH)):
        colour[3 * k], colour[3 * k + 1], colour[3 * k + 2] = colour[0], colour[1], colour[2]
    for x from p.left <= x < p.right by WIDTH:
        if p.bottom - p.top > 256 and watch.should_stop(slot):
            return False
        # Passing a constant kind gives each common kind its own inlined loop, which does not test the kind.
        if p.kind == RECTANGLE:
            paint_strip(p, RECTANGLE, x, canvas, colour)
        elif p.kind == CAPSULE:
            paint_strip(p, CAPSULE, x, canvas, colour)
        else:
            paint_strip(p, p.kind, x, canvas, colour)
    return True


cdef inline Canvas frame_of(Canvas frames, Py_ssize_t index) noexcept nogil:
    """Return one image of an array of images."""
    return Canvas(frames.pixels + index * frames.height * frames.width * 3, frames.height, frames.width)


cdef void rasterise(const float* shapes, Py_ssize_t count, Canvas canvas, Watch* watch, int slot) noexcept nogil:
    """Clear the image, and paint `count` shapes on it in order. If the job is told to stop, it is left unfinished."""
    cdef Py_ssize_t k
    memset(canvas.pixels, BACKGROUND, canvas.height * canvas.width * 3)
    for k in range(count):
        if not paint_shape(shapes + k * SHAPE_SIZE, canvas, watch, slot):
            return


cdef void draw_kernel(const void* argument, Py_ssize_t item, int slot) noexcept nogil:
    """Ask the task for the shapes of one listed env, and paint them into that env's image."""
    cdef const DrawJob* d = <const DrawJob*>argument
    cdef const Batch* batch = d.job.batch
    cdef Block b = batch.envs
    attach_thread(&b, &d.job, slot)
    cdef float* shapes = batch.scratch[slot].shapes
    if d.job.watch.should_stop(slot):
        return
    if not batch.task.functions.draw(&b, d.envs[item], shapes):
        report_failure(&d.job, &b, 0)
        return
    rasterise(shapes, batch.task.shape_count, frame_of(d.images, item), d.job.watch, slot)
