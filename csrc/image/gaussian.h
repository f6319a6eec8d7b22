/* Gaussian filtering of interleaved pixels.
 *
 * A row is a run of values whose neighbours lie `channels` apart, so colour needs no rearranging. A few rows at a time
 * are filtered downwards into lines that stay in the fastest cache, which are given their borders and filtered across.
 */
#ifndef FOVEAL_GAUSSIAN_H
#define FOVEAL_GAUSSIAN_H

#include "pixels.h"

typedef struct {
    int radius;
    float weights[FV_MAX_WINDOW / 2 + 1]; /* from the centre outwards */
} gaussian;

static inline void make_gaussian(gaussian *window, int size, float sigma) {
    double total = 0;
    window->radius = size / 2;
    for (int k = 0; k <= window->radius; k++) {
        window->weights[k] = (float)exp(-0.5 * k * k / ((double)sigma * sigma));
        total += (k ? 2 : 1) * window->weights[k];
    }
    for (int k = 0; k <= window->radius; k++) window->weights[k] /= (float)total;
}

enum {
    STRIP = 960,                             /* values of a row that are filtered at a time */
    MARGIN = FV_MAX_WINDOW / 2 * 4 + 4 + 16, /* before a strip: the widest window's reach, and a vector */
    LINE = STRIP + 3 * MARGIN,
};

typedef enum {
    SMOOTH, /* G*x, of the input's type */
    DETAIL, /* x - G*x */
    SPREAD, /* sqrt(G*x^2) */
} filter;

/* Rows [top, bottom) of one picture. Pitches are in values. */
typedef struct {
    void *out;
    const void *in;
    size_t out_pitch, in_pitch, top, bottom;
    size_t height, width, channels;
    const gaussian *window;
} filter_pass;

/* What a pass is compiled for. */
typedef struct {
    filter kind;
    fv_pixel_type type;
    int radius, channels; /* both 0 for any */
    size_t lanes;         /* LANES, or the length of a shorter row */
} filter_form;

/* A value for each channel, repeated, so that a vector of them may start at any channel. */
typedef struct {
    float values[LANES + 4];
} channel_pattern;

/* A vector of sums for each channel that a vector may start at. */
typedef struct {
    vf from[4];
} channel_sums;

FV_INLINE void repeat_channels(channel_pattern *pattern, vf values, size_t channels) {
    vf_store(pattern->values + 4, vf_permute(values, channels_of(vi_iota() + 4, channels)));
    vf_store(pattern->values, vf_permute(values, channels_of(vi_iota(), channels)));
}

FV_INLINE vf pattern_at(const channel_pattern *pattern, size_t x, size_t channels) {
    return vf_load(pattern->values + channel_at(x, channels));
}

FV_INLINE float sum_of_channel(const channel_sums *sums, size_t channel, size_t channels) {
    vf total = {0};
    for (size_t first = 0; first < channels; first++)
        total += vf_select(channels_of(vi_iota() + (int32_t)first, channels) == (int32_t)channel, sums->from[first],
                           (vf){0});
    return vf_sum(total);
}

/* DETAIL works relative to the first pixel, so that a flat picture gives exact zeros. */
FV_INLINE vf filter_input(const void *row, size_t x, vf origin, filter_form form) {
    vf v = load_values(row, x, form.lanes, form.type);
    return form.kind == SPREAD ? v * v : form.kind == DETAIL ? v - origin : v;
}

/* `rows` is centred on the first of ROWS. */
FV_INLINE void filter_down(float *lines, const void *const *rows, size_t x, vf origin, const float *weights, int radius,
                           filter_form form) {
    vf sums[ROWS], above[ROWS], below[ROWS]; /* a step outwards brings only two new rows */
#pragma GCC unroll 4
    for (int j = 0; j < ROWS; j++)
        above[j] = below[j] = filter_input(rows[j], x, origin, form), sums[j] = above[j] * weights[0];
#pragma GCC unroll 4
    for (int k = 1; k <= radius; k++) {
#pragma GCC unroll 4
        for (int j = 1; j < ROWS; j++) above[ROWS - j] = above[ROWS - j - 1], below[j - 1] = below[j];
        above[0] = filter_input(rows[-k], x, origin, form);
        below[ROWS - 1] = filter_input(rows[ROWS - 1 + k], x, origin, form);
#pragma GCC unroll 4
        for (int j = 0; j < ROWS; j++) sums[j] += (above[j] + below[j]) * weights[k];
    }
#pragma GCC unroll 4
    for (int j = 0; j < ROWS; j++) vf_store(lines + j * LINE, sums[j]);
}

/* The vector that starts `offset` values from the aligned one at `at`. Every unaligned load of 16 lanes spans two cache
 * lines, so where the offset is a constant, shifting aligned vectors is quicker. */
FV_INLINE vf shifted(const float *at, int offset, filter_form form) {
#if LANES == 16
#define JOINED(low, n) (vf) _mm512_alignr_epi32((v_raw)vf_load(low + LANES), (v_raw)vf_load(low), n)
#define SHIFTS(n)                                                                                                      \
    case n: return JOINED(at, n);                                                                                      \
    case -n: return JOINED(at - LANES, LANES - n);
    switch (form.radius ? offset : 0) { SHIFTS(1) SHIFTS(2) SHIFTS(3) SHIFTS(4) SHIFTS(6) SHIFTS(9) SHIFTS(12) }
#undef SHIFTS
#undef JOINED
#endif
    (void)form;
    return vf_load(at + offset);
}

FV_INLINE void filter_across(vf *sums, const float *lines, int step, const float *weights, int radius,
                             filter_form form) {
#pragma GCC unroll 4
    for (int j = 0; j < ROWS; j++) sums[j] = vf_load(lines + j * LINE) * weights[0];
#pragma GCC unroll 4
    for (int k = 1; k <= radius; k++)
#pragma GCC unroll 4
        for (int j = 0; j < ROWS; j++)
            sums[j] +=
                (shifted(lines + j * LINE, -k * step, form) + shifted(lines + j * LINE, k * step, form)) * weights[k];
}

/* SPREAD adds its results to `sums`. A row's last vector overlaps the one before, so that it too is whole. */
FV_INLINE void filter_rows(channel_sums *sums, const filter_pass *pass, filter_form form) {
    filter_pass p = *pass;
    if (form.channels) p.channels = (size_t)form.channels;
    const int radius = form.radius ? form.radius : p.window->radius;
    const size_t length = p.width * p.channels, last = length - form.lanes, reach = (size_t)radius * p.channels;
    float few[5];
    const float *weights = form.radius ? memcpy(few, p.window->weights, sizeof few) : p.window->weights;
    _Alignas(vf) float lines[ROWS * LINE];
    int32_t mirrored[2][MARGIN]; /* the values that stand before a row and after it */
    for (int k = 0, i = 0; k < radius; k++)
        for (int32_t c = 0, channels = (int32_t)p.channels, width = (int32_t)p.width; c < channels; c++, i++) {
            mirrored[0][i] = reflect_one(k - radius, width) * channels + c;
            mirrored[1][i] = reflect_one(width + k, width) * channels + c;
        }
    channel_pattern origin = {0};
    if (form.kind == DETAIL) repeat_channels(&origin, load_values(p.in, 0, form.lanes, form.type), p.channels);

    for (size_t y = p.top; y < p.bottom; y += ROWS) {
        const size_t count = p.bottom - y;
        const void *window[FV_MAX_WINDOW + ROWS], **rows = window + radius;
        for (int k = -radius; k < radius + ROWS; k++)
            rows[k] = value_at(p.in, (size_t)reflect_one((int32_t)y + k, (int32_t)p.height) * p.in_pitch, form.type);
        for (size_t left = 0; left < length; left += STRIP) {
            const size_t right = fv_min(left + STRIP, length), shift = MARGIN - left; /* from a row to its line */
            for (size_t x = left ? left - fv_padded(reach) - LANES : 0; x < fv_min(right + reach, length); x += LANES) {
                size_t at = fv_min(x, last);
                filter_down(lines + (at + shift), rows, at, pattern_at(&origin, at, p.channels), weights, radius, form);
            }
            for (int side = left > 0; side <= (right + reach > length); side++) {
                float *border = lines + (side ? length + shift : shift - reach);
                for (size_t i = 0; i < reach; i++) {
                    const float *source = lines + ((size_t)mirrored[side][i] + shift);
#pragma GCC unroll 4
                    for (size_t j = 0; j < ROWS; j++) border[j * LINE + i] = source[j * LINE];
                }
            }
            for (size_t x = left; x < right; x += LANES) {
                size_t at = fv_min(x, last);
                vf values[ROWS], total = {0};
                filter_across(values, lines + (at + shift), (int)p.channels, weights, radius, form);
#pragma GCC unroll 4
                for (size_t j = 0; j < ROWS; j++) {
                    if (form.kind == DETAIL)
                        values[j] = filter_input(rows[j], at, pattern_at(&origin, at, p.channels), form) - values[j];
                    if (form.kind == SPREAD) values[j] = vf_sqrt(values[j]);
                    if (j < count) total += values[j];
                }
                store_rows(p.out, y * p.out_pitch + at, p.out_pitch, values, count, form.lanes,
                           form.kind == SMOOTH ? form.type : FV_PIXEL_F32);
                if (form.kind != SPREAD) continue;
                vi fresh = (vi_iota() >= (int32_t)(x - at)) & (vi_iota() < (int32_t)form.lanes);
                sums->from[channel_at(at, p.channels)] += vf_select(fresh, total, (vf){0});
            }
        }
    }
}

/* The usual windows are compiled in for grey and RGB, which keeps their rows and weights in registers. */
FV_INLINE void run_pass(channel_sums *sums, const filter_pass *pass, filter kind, fv_pixel_type type) {
    const size_t length = pass->width * pass->channels;
    const int radius = pass->channels % 2 ? pass->window->radius : 0;
#define FILTER(radius, channels, lanes) filter_rows(sums, pass, (filter_form){kind, type, radius, channels, lanes})
#define FIXED(radius) (pass->channels == 1 ? FILTER(radius, 1, LANES) : FILTER(radius, 3, LANES))
    if (length < LANES) FILTER(0, 0, length);
    else if (kind == SMOOTH && radius == 1) FIXED(1);
    else if (kind == SMOOTH && radius == 2) FIXED(2);
    else if (kind != SMOOTH && radius == 4) FIXED(4);
    else FILTER(0, 0, LANES);
#undef FIXED
#undef FILTER
}

#endif
