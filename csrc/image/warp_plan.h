/* For warp.c: which part of the source each block of the output comes from. */
#ifndef FOVEAL_WARP_PLAN_H
#define FOVEAL_WARP_PLAN_H

#include "pixels.h"

enum {
    BLOCK = 32,
    PATCH = 112,
    TILE = 4,
    WINDOW = 8,
    WIDEST_SOURCE = 4096, /* of a direct block, within which floats place a pixel well enough to stay inside */
    OVERREAD = 16,        /* the most bytes that are loaded from where a pixel starts */
    OUTSIDE = -1,         /* the offset of a tap that takes the fill */
};
static const float FARTHEST = 0x1p23f; /* coordinates are held to this, where floats are still whole numbers */

typedef struct {
    /* For each pixel of a block: its taps' offsets in bytes, and how far it lies to the right of the first and below.
     */
    int32_t offsets[4][BLOCK * BLOCK];
    float right[BLOCK * BLOCK], below[BLOCK * BLOCK];
    int32_t block[BLOCK * BLOCK];
    /* The staged source, with room before and after for the windows that overhang it. */
    int32_t slack_before[WINDOW * PATCH], patch[PATCH * PATCH], slack_after[WINDOW * PATCH];
    uint16_t pairs[(PATCH + 2 * WINDOW) * PATCH];
} workspace;

typedef struct {
    uint8_t *out;
    size_t height, width;
    const fv_images *in;
    const double *matrices;
    fv_sampling sampling;
    int32_t fill[4]; /* as a pixel */
} warp_job;

typedef struct {
    int left, top, width, height;
} box;

/* Where a block's words go, in rows of whole vectors. */
typedef struct {
    int32_t *words;
    size_t pitch;
} canvas;

/* From a block's pixels to source coordinates. */
typedef struct {
    float x[3], y[3], w[3];
} mapping;

/* Where a block's taps are. `fill` is NULL if none is OUTSIDE. */
typedef struct {
    const uint8_t *pixels, *fill;
    bool direct;
    bool has_slack; /* OVERREAD bytes may be loaded from every tap */
} tap_source;

/* An affine inverse ends in exactly (0, 0, 1). Any other is scaled to suit floats. */
static bool invert(double *inverse, const double *m) {
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++) {
            const double *a = m + (j + 1) % 3 * 3, *b = m + (j + 2) % 3 * 3;
            inverse[3 * i + j] = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
        }
    double determinant = m[0] * inverse[0] + m[1] * inverse[3] + m[2] * inverse[6];
    double scale =
        inverse[6] == 0 && inverse[7] == 0 ? inverse[8] : fabs(inverse[6]) + fabs(inverse[7]) + fabs(inverse[8]);
    bool finite = isfinite(determinant) && determinant != 0;
    for (int i = 0; i < 9; i++) finite &= isfinite(inverse[i] /= scale) != 0;
    return finite;
}

/* The source pixels that the block's whole tiles touch, unless there are too many. */
static bool find_source(box *source, const double *inverse, box target) {
    double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    int in_front = 0;
    for (int corner = 0; corner < 4; corner++) {
        double u = target.left + corner % 2 * ((target.width - 1) | 3),
               v = target.top + corner / 2 * ((target.height - 1) | 3);
        double scale = 1 / (inverse[6] * u + inverse[7] * v + inverse[8]);
        in_front += scale > 0;
        for (int axis = 0; axis < 2; axis++) {
            double position = (inverse[3 * axis] * u + inverse[3 * axis + 1] * v + inverse[3 * axis + 2]) * scale;
            if (!(fabs(position) < FARTHEST)) return false;
            low[axis] = position < low[axis] ? position : low[axis];
            high[axis] = position > high[axis] ? position : high[axis];
        }
    }
    /* The margin absorbs rounding, and an even corner keeps halves rounding to even pixels. */
    const double margin = 0.01;
    int left = (int)floor(low[0] - margin) & ~1, top = (int)floor(low[1] - margin) & ~1;
    *source = (box){left, top, (int)floor(high[0] + margin) + 2 - left, (int)floor(high[1] + margin) + 2 - top};
    return in_front % 4 == 0 && source->width <= WIDEST_SOURCE && source->height <= WIDEST_SOURCE;
}

/* Both origins are moved in double precision, which leaves small numbers for the floats. */
static mapping map_between(const double *inverse, box target, box source) {
    double rows[3][3];
    for (int i = 0; i < 3; i++) {
        const double *row = inverse + 3 * i;
        rows[i][0] = row[0], rows[i][1] = row[1], rows[i][2] = row[0] * target.left + row[1] * target.top + row[2];
    }
    mapping m;
    for (int i = 0; i < 3; i++) {
        m.x[i] = (float)(rows[0][i] - source.left * rows[2][i]);
        m.y[i] = (float)(rows[1][i] - source.top * rows[2][i]);
        m.w[i] = (float)rows[2][i];
    }
    return m;
}

static bool fits_patch(box source) { return source.width && source.width <= PATCH && source.height <= PATCH; }

/* Under an affine map, the most that either source coordinate moves for a step across and one down. */
static float widest_step(mapping m) { return fmaxf(fabsf(m.x[0]) + fabsf(m.x[1]), fabsf(m.y[0]) + fabsf(m.y[1])); }

/* How many bytes on from a block's source to prefetch for a later block. */
static size_t later_source(const fv_images *in) {
    return in->width > 2 * BLOCK ? 2 * BLOCK * (size_t)pixel_bytes(format_of(in)) : picture_bytes(in);
}

/* One block, and what decides how it is sampled. */
typedef struct {
    const warp_job *job;
    size_t picture;
    box target, source; /* the source is empty if it is too large to say */
    mapping m;
    bool perspective;
    tap_source from; /* the source's corner if direct, or else the picture's */
    size_t in_pitch, out_pitch;
    uint8_t *out;
} block_plan;

static block_plan plan_block(const warp_job *job, size_t picture, const double *inverse, box target) {
    const fv_images *in = job->in;
    const size_t bytes = (size_t)pixel_bytes(format_of(in));
    block_plan b = {job,
                    picture,
                    target,
                    .perspective = inverse[6] != 0 || inverse[7] != 0,
                    .from = {.pixels = picture_at(in, picture)},
                    .in_pitch = in->width * bytes,
                    .out_pitch = job->width * bytes};
    b.out = job->out + (picture * job->height + (size_t)target.top) * b.out_pitch + (size_t)target.left * bytes;
    if (!find_source(&b.source, inverse, target)) b.source = (box){0};
    b.m = map_between(inverse, target, b.source);
    const box s = b.source;
    b.from.direct = s.width && s.left >= 0 && s.top >= 0 && s.left + s.width <= (int)in->width &&
                    s.top + s.height <= (int)in->height &&
                    (size_t)(s.top + s.height - 1) * b.in_pitch + (size_t)(s.left + s.width) * bytes + OVERREAD <=
                        (in->count - picture) * picture_bytes(in);
    b.from.has_slack = b.from.direct || (in->count - 1 - picture) * picture_bytes(in) >= OVERREAD;
    if (b.from.direct) b.from.pixels += (size_t)s.top * b.in_pitch + (size_t)s.left * bytes;
    else if (job->sampling.border == FV_BORDER_CONSTANT) b.from.fill = (const uint8_t *)job->fill;
    return b;
}

#endif
