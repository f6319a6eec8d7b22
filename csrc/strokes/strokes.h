/* Drawings: reading them, simplifying them, and turning them into bitmaps or sequences. */
#ifndef FOVEAL_STROKES_H
#define FOVEAL_STROKES_H

#include "../core/core.h"

enum {
    FV_MAX_DRAWING_POINTS = 100000, /* in one drawing, which may have as many strokes */
    FV_MAX_BITMAP_SIZE = 8192,
};

/* A ragged batch. Drawing i has strokes [drawing_starts[i], drawing_starts[i + 1]), and stroke j has points
 * [stroke_starts[j], stroke_starts[j + 1]). y grows downwards.
 *
 * Kernels check each drawing as they reach it, so a memory-mapped batch is never scanned whole. Starts that are out of
 * order or range, an empty stroke, a coordinate that is not finite and too many points are all FV_INVALID.
 */
typedef struct {
    const float *points;           /* [point_count, 2] */
    const float *times;            /* [point_count], or NULL */
    const int64_t *stroke_starts;  /* [stroke_count + 1] */
    const int64_t *drawing_starts; /* [count + 1] */
    size_t point_count, stroke_count, count;
} fv_drawings;

/* Random changes to a drawing, in the order in which they apply. All zeros changes nothing. */
typedef struct {
    float unfinished; /* chance of keeping only the first 30% to 80% of the points */
    float drop;       /* chance that each stroke but the longest is left out */
    float mirror;     /* chance of swapping left and right */
    float bend;       /* reach of each control point of a 4 by 4 Bezier patch, as a share of the drawing's size */
    float stretch;    /* reach of the logarithm of the aspect ratio */
    float shear;      /* reach of the slope */
    float rotation;   /* reach in degrees */
    float scale;      /* reach of the logarithm of the size, after the changed drawing has been fitted to its frame */
    float shift;      /* reach as a share of the frame */
    float pen;        /* reach of the logarithm of the pen's width */
} fv_stroke_jitter;

/* Which drawings to take, and how to change them. */
typedef struct {
    const int64_t *indices; /* [count], or NULL for the first `count` */
    size_t count;
    const fv_stroke_jitter *jitter; /* or NULL */
    uint64_t seed, epoch;
} fv_stroke_batch;

/* The most points in one drawing of the batch. */
fv_status fv_longest_drawing(size_t *longest, const fv_drawings *drawings, const fv_stroke_batch *batch);

/* What a channel shows where there is ink. */
typedef enum {
    FV_CHANNEL_INK,   /* 1 */
    FV_CHANNEL_ORDER, /* k / n on the kth of n strokes */
    FV_CHANNEL_TIME,  /* from 1/4 at the first moment to 1 at the last; without times, points count as moments */
} fv_stroke_channel;

typedef struct {
    size_t size;      /* of the square bitmap */
    float pen;        /* width in pixels */
    float margin;     /* pixels between the frame, which the pen's centre stays in, and each edge */
    const float *box; /* left, top, right and bottom of what to centre in the frame; NULL for each drawing's bounds */
    bool refit;       /* even a drawing in the simplified form's frame, which is otherwise placed as Google places it */
    bool merge;       /* shade a pixel by its nearest stroke alone, not by each stroke laid over those before it */
    size_t channel_count;
    fv_stroke_channel channels[3];
} fv_bitmap_style;

/* out: [batch->count, size, size, channel_count], white on black, antialiased, with round caps and joins.
 * A pixel whose centre is d from a stroke is covered by pen / 2 + 1 / 2 - d, held between 0 and min(pen, 1).
 */
fv_status fv_rasterize(uint8_t *out, const fv_drawings *drawings, const fv_stroke_batch *batch,
                       const fv_bitmap_style *style);

typedef struct {
    float x, y, step_x, step_y, pen; /* in pixels, whose centres are at whole numbers */
} fv_segment;

/* What fv_rasterize would draw. Drawing i of the batch fills out[starts[i], starts[i + 1]), which must have a place
 * for each of its points. Places left over are zeros, and a dot is a segment of no length.
 */
fv_status fv_stroke_segments(fv_segment *out, const int64_t *starts, const fv_drawings *drawings,
                             const fv_stroke_batch *batch, const fv_bitmap_style *style);

/* Redraws pictures of drawings as fv_rasterize would draw their strokes with `refit` and `merge`, whatever their
 * colours, place, size and pen. Ink is whatever differs from the ground. A blank picture gives zeros.
 *
 * out: [count, size, size], from 0 to 1. images: [count, height, width, channels], with alpha last if there are 2 or 4.
 * `pen` is at least 1.
 */
fv_status fv_frame_ink(float *out, const uint8_t *images, size_t count, size_t height, size_t width, size_t channels,
                       size_t size, float pen, float margin);

/* The batch's jitter for drawings that exist only as bitmaps, white on black: [count, side, side] to
 * [batch->count, size, size], sampled linearly. There are no strokes to lose, so `unfinished` and `drop` do nothing;
 * nor is the result fitted to the frame again. `pen` moves the ink's soft edge. `side` is at least 2.
 */
fv_status fv_jitter_bitmaps(uint8_t *out, const uint8_t *bitmaps, size_t count, size_t side,
                            const fv_stroke_batch *batch, size_t size);

/* The random change of shape that strokes and bitmaps share: a smooth bend of the unit square, then a linear map. */
typedef struct {
    float pulls[16][2]; /* on the control points of a cubic Bezier patch */
    float widen, shear, cosine, sine;
} fv_distortion;

typedef struct {
    fv_distortion distortion;
    float scale, middle_x, middle_y; /* from there to the bitmap, whose first pixel's centre is (1, 1) */
    float pen;                       /* multiplies the odds of ink */
} fv_bitmap_draw;

/* What fv_jitter_bitmaps would draw for each of the batch, for a GPU to apply. */
fv_status fv_bitmap_draws(fv_bitmap_draw *out, size_t side, const fv_stroke_batch *batch);

/* out: [batch->count, length, 3]: x, y, and 0 at a stroke's first point, 1 within it or -1 for padding.
 * Each drawing is centred on the origin with a longer side of 1, then cut off after `length` points. With `offsets`,
 * x and y are the step from the point before, and zero for the first.
 */
fv_status fv_stroke_sequences(float *out, const fv_drawings *drawings, const fv_stroke_batch *batch, size_t length,
                              bool offsets);

/* Quick, Draw!'s simplified form: moved to the origin, scaled to 255, resampled at unit spacing, thinned by
 * Ramer-Douglas-Peucker to within `tolerance`, and rounded. Every stroke is kept, with at least two points.
 *
 * points: room for [2 * point_count, 2]. stroke_starts: [stroke_count + 1]. The drawings must use every stroke.
 */
fv_status fv_simplify(float *points, int64_t *stroke_starts, const fv_drawings *drawings, float tolerance);

/* Where the parsers write. For n bytes of input, give room for n / 2 + 1 points and times, n / 4 + 2 stroke starts
 * and n / 2 + 2 drawing starts.
 */
typedef struct {
    float *points, *times; /* times count from a drawing's first point */
    int64_t *stroke_starts, *drawing_starts;
    size_t point_count, stroke_count, count;
    bool timed;        /* every stroke had times */
    size_t position;   /* how far the input was read */
    const char *fault; /* with FV_INVALID, what is wrong at `position` */
} fv_parsed_drawings;

/* Reads a drawing from each line that is not blank: [[xs, ys], ...] or [[xs, ys, times], ...] in JSON, either bare or
 * as the "drawing" of an object. Empty strokes are left out. text[length] must be a zero byte.
 *
 * What surrounds the drawings is not checked. It is copied, line for line, to `rest`, for a JSON library to read:
 * the value of "drawing" becomes 0, and a bare drawing {}. `rest` needs room for `length` bytes.
 */
fv_status fv_parse_drawing_lines(fv_parsed_drawings *out, char *rest, size_t *rest_length, const char *text,
                                 size_t length);

/* Reads Quick, Draw!'s binary records, stopping before one that is incomplete.
 * headers: room for `length` bytes, which get the FV_RECORD_HEADER bytes that open each record.
 */
enum { FV_RECORD_HEADER = 15 };
fv_status fv_parse_drawing_records(fv_parsed_drawings *out, uint8_t *headers, const uint8_t *bytes, size_t length);

#endif
