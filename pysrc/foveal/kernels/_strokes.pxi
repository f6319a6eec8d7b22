cdef extern from "foveal.h" nogil:
    ctypedef struct fv_drawings:
        const float *points
        const float *times
        const int64_t *stroke_starts
        const int64_t *drawing_starts
        size_t point_count, stroke_count, count
    ctypedef struct fv_stroke_jitter:
        float unfinished, drop, mirror, bend, stretch, shear, rotation, scale, shift, pen
    ctypedef struct fv_stroke_batch:
        const int64_t *indices
        size_t count
        const fv_stroke_jitter *jitter
        uint64_t seed, epoch
    ctypedef enum fv_stroke_channel:
        pass
    ctypedef struct fv_bitmap_style:
        size_t size
        float pen, margin
        const float *box
        bint refit, merge
        size_t channel_count
        fv_stroke_channel channels[3]
    ctypedef struct fv_parsed_drawings:
        float *points
        float *times
        int64_t *stroke_starts
        int64_t *drawing_starts
        size_t point_count, stroke_count, count
        bint timed
        size_t position
        const char *fault
    ctypedef struct fv_segment:
        pass
    ctypedef struct fv_bitmap_draw:
        pass
    fv_status fv_stroke_segments(fv_segment *out, const int64_t *starts, const fv_drawings *, const fv_stroke_batch *,
                                 const fv_bitmap_style *)
    fv_status fv_bitmap_draws(fv_bitmap_draw *out, size_t side, const fv_stroke_batch *)
    fv_status fv_longest_drawing(size_t *longest, const fv_drawings *, const fv_stroke_batch *)
    fv_status fv_rasterize(uint8_t *out, const fv_drawings *, const fv_stroke_batch *, const fv_bitmap_style *)
    fv_status fv_frame_ink(float *out, const uint8_t *images, size_t count, size_t height, size_t width,
                           size_t channels, size_t size, float pen, float margin)
    fv_status fv_jitter_bitmaps(uint8_t *out, const uint8_t *, size_t count, size_t side, const fv_stroke_batch *, size_t)
    fv_status fv_stroke_sequences(float *out, const fv_drawings *, const fv_stroke_batch *, size_t length, bint offsets)
    fv_status fv_simplify(float *points, int64_t *stroke_starts, const fv_drawings *, float tolerance)
    fv_status fv_parse_drawing_lines(fv_parsed_drawings *, char *rest, size_t *rest_length, const char *text, size_t)
    fv_status fv_parse_drawing_records(fv_parsed_drawings *, uint8_t *headers, const uint8_t *data, size_t length)

cdef str BAD_DRAWINGS = (
    "a drawing has a coordinate that is not finite, an empty stroke, more than 100,000 points, "
    "or an index or start that is out of range"
)


cdef fv_drawings drawings_view(drawings) except *:
    return fv_drawings(
        <float *>address(drawings.points), <float *>address(drawings.times),
        <int64_t *>address(drawings.stroke_starts), <int64_t *>address(drawings.drawing_starts),
        len(drawings.points), len(drawings.stroke_starts) - 1, len(drawings.drawing_starts) - 1,
    )


cdef fv_stroke_batch stroke_batch(size_t count, indices, jitter, uint64_t seed, uint64_t epoch) except *:
    """`jitter` is None, or a float32 array of fv_stroke_jitter's fields."""
    return fv_stroke_batch(<int64_t *>address(indices), count, <fv_stroke_jitter *>address(jitter), seed, epoch)


def longest_drawing(drawings, count, indices):
    cdef fv_drawings view = drawings_view(drawings)
    cdef fv_stroke_batch batch = stroke_batch(count, indices, None, 0, 0)
    cdef size_t longest = 0
    check(fv_longest_drawing(&longest, &view, &batch), BAD_DRAWINGS)
    return longest


def rasterize(out, drawings, indices, jitter, seed, epoch, size_t size, float pen, float margin, box, bint refit,
              bint merge, channels):
    cdef fv_drawings view = drawings_view(drawings)
    cdef fv_stroke_batch batch = stroke_batch(len(out), indices, jitter, seed, epoch)
    cdef fv_bitmap_style style
    style.size, style.pen, style.margin, style.refit, style.merge = size, pen, margin, refit, merge
    style.box, style.channel_count = <float *>address(box), len(channels)
    for k in range(style.channel_count):
        style.channels[k] = <fv_stroke_channel><int>channels[k]
    cdef uint8_t *bitmaps = <uint8_t *>address(out)
    with nogil:
        status = fv_rasterize(bitmaps, &view, &batch, &style)
    check(status, BAD_DRAWINGS)


def stroke_segments(out, starts, drawings, indices, jitter, seed, epoch, size_t size, float pen, float margin):
    cdef fv_drawings view = drawings_view(drawings)
    cdef fv_stroke_batch batch = stroke_batch(len(starts) - 1, indices, jitter, seed, epoch)
    cdef fv_bitmap_style style
    style.size, style.pen, style.margin, style.refit, style.box = size, pen, margin, True, NULL
    cdef fv_segment *segments = <fv_segment *>address(out)
    cdef const int64_t *places = <int64_t *>address(starts)
    with nogil:
        status = fv_stroke_segments(segments, places, &view, &batch, &style)
    check(status, BAD_DRAWINGS)


def bitmap_draws(out, size_t side, indices, jitter, seed, epoch):
    cdef fv_stroke_batch batch = stroke_batch(len(out), indices, jitter, seed, epoch)
    cdef fv_bitmap_draw *draws = <fv_bitmap_draw *>address(out)
    with nogil:
        fv_bitmap_draws(draws, side, &batch)


def frame_ink(out, images, size_t size, float pen, float margin):
    cdef size_t count, height, width, channels
    count, height, width, channels = images.shape
    cdef float *bitmaps = <float *>address(out)
    cdef const uint8_t *pixels = <uint8_t *>address(images)
    with nogil:
        status = fv_frame_ink(bitmaps, pixels, count, height, width, channels, size, pen, margin)
    check(status, "pictures need some pixels and one to four channels, and the pen must be at least 1 pixel wide")


def jitter_bitmaps(out, bitmaps, indices, jitter, seed, epoch, size_t size):
    cdef fv_stroke_batch batch = stroke_batch(len(out), indices, jitter, seed, epoch)
    cdef size_t count = len(bitmaps), side = bitmaps.shape[1]
    cdef uint8_t *changed = <uint8_t *>address(out)
    cdef const uint8_t *pixels = <uint8_t *>address(bitmaps)
    with nogil:
        status = fv_jitter_bitmaps(changed, pixels, count, side, &batch, size)
    check(status, "an index is out of range, or the bitmaps are not from 2 to 8,192 pixels wide")


def stroke_sequences(out, drawings, indices, jitter, seed, epoch, size_t length, bint offsets):
    cdef fv_drawings view = drawings_view(drawings)
    cdef fv_stroke_batch batch = stroke_batch(len(out), indices, jitter, seed, epoch)
    cdef float *rows = <float *>address(out)
    with nogil:
        status = fv_stroke_sequences(rows, &view, &batch, length, offsets)
    check(status, BAD_DRAWINGS)


def simplify(points, stroke_starts, drawings, float tolerance):
    cdef fv_drawings view = drawings_view(drawings)
    cdef float *kept = <float *>address(points)
    cdef int64_t *starts = <int64_t *>address(stroke_starts)
    with nogil:
        status = fv_simplify(kept, starts, &view, tolerance)
    check(status, BAD_DRAWINGS)


def parse_drawings(points, times, stroke_starts, drawing_starts, rest, bytes data, bint binary):
    """Gives the counts of points, strokes and drawings, `timed`, the length of `rest`, the position and the fault."""
    cdef fv_parsed_drawings out
    out.points, out.times = <float *>address(points), <float *>address(times)
    out.stroke_starts, out.drawing_starts = <int64_t *>address(stroke_starts), <int64_t *>address(drawing_starts)
    cdef char *copy = <char *>address(rest)
    cdef const char *text = data  # a bytes object always ends in the zero that the parser needs
    cdef size_t length = len(data), rest_length = 0
    with nogil:
        if binary:
            fv_parse_drawing_records(&out, <uint8_t *>copy, <const uint8_t *>text, length)
        else:
            fv_parse_drawing_lines(&out, copy, &rest_length, text, length)
    fault = None if out.fault == NULL else out.fault.decode()
    return out.point_count, out.stroke_count, out.count, out.timed, rest_length, out.position, fault
