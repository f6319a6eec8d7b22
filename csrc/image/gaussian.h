/* Gaussian filtering of a plane, and local contrast normalisation on top of it.
 *
 * Both directions are done in one pass. It walks down a column of vectors, blurs each row sideways, and keeps the
 * last few results in registers to blur downwards.
 */
#ifndef FOVEAL_GAUSSIAN_H
#define FOVEAL_GAUSSIAN_H

#include "planes.h"

enum { BAND_ROWS = 128 }; /* columns are this tall, so that the next one finds its rows still in cache */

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

typedef enum {
    SMOOTH, /* G*x */
    DETAIL, /* x - G*x */
    SPREAD, /* sqrt(G*x^2) */
} filter;

/* How a row's shifted copies are fetched. */
typedef enum {
    LOADED,   /* away from the borders */
    SHIFTED,  /* the same out of three aligned vectors, where they are too wide to load unaligned; radius <= 4 */
    PERMUTED, /* out of two vectors, which reflects at no cost; needs radius <= LANES / 2 */
    GATHERED,
} fetch;

/* DETAIL works relative to the first pixel, so that a flat picture gives exact zeros. */
FV_INLINE vf filter_input(vf v, float first, filter kind) {
    return kind == SPREAD ? v * v : kind == DETAIL ? v - first : v;
}

/* The vector that starts `offset` lanes from `middle`, for offsets of -4 to 4. */
FV_INLINE vf shifted(vf before, vf middle, vf after, int offset) {
#if LANES == 16
#define SHIFTS(n)                                                                                                      \
    case n: return (vf)_mm512_alignr_epi32((__m512i)after, (__m512i)middle, n);                                        \
    case -n: return (vf)_mm512_alignr_epi32((__m512i)middle, (__m512i)before, LANES - n);
    switch (offset) { SHIFTS(1) SHIFTS(2) SHIFTS(3) SHIFTS(4) }
#undef SHIFTS
#endif
    (void)before, (void)after, (void)offset;
    return middle;
}

FV_INLINE vf weigh(const vf *taps, const vf *weights, int radius) {
    vf sum = taps[radius] * weights[0];
#pragma GCC unroll 4
    for (int k = 1; k <= radius; k++) sum += (taps[radius - k] + taps[radius + k]) * weights[k];
    return sum;
}

/* Filters rows [top, bottom) of the column at x and returns their sum. `work` holds 4 * (2 * radius + 1) vectors. */
FV_INLINE vf filter_column(float *restrict out, const float *restrict in, grid g, int x, int top, int bottom,
                           const gaussian *window, vf *work, int radius, filter kind, fetch how) {
    const int size = 2 * radius + 1;
    vf *weights = work, *picks = work + size, *taps = work + 2 * size, *rows = work + 3 * size, total = {0};
    int start = how == SHIFTED                      ? x - LANES
                : how == PERMUTED && x >= LANES / 2 ? x - LANES / 2
                                                    : 0,
        last = (int)g.width - 1;
    vi columns = vi_select(vi_iota() + x < last, vi_iota() + x, vi_splat(last));
    float first = in[0];
#pragma GCC unroll 9
    for (int k = 0; k < size; k++) {
        if (k <= radius) weights[k] = vf_splat(window->weights[k]);
        if (how == PERMUTED || how == GATHERED) picks[k] = (vf)(reflect(columns + (k - radius), last + 1) - start);
        rows[k] = (vf){0};
    }
    for (int y = top - radius; y < bottom + radius; y++) {
        const float *row = in + (size_t)reflect_one(y, (int)g.height) * g.pitch;
        vf low = filter_input(vf_load(row + start), first, kind),
           high = filter_input(vf_load(row + start + LANES), first, kind);
        __builtin_prefetch(row + x + 48);
#pragma GCC unroll 9
        for (int k = 0; k < size; k++) {
            if (how == LOADED || k == radius) taps[k] = filter_input(vf_load(row + x + k - radius), first, kind);
            else if (how == SHIFTED)
                taps[k] = shifted(low, high, filter_input(vf_load(row + x + LANES), first, kind), k - radius);
            else if (how == PERMUTED) taps[k] = vf_permute2(low, high, (vi)picks[k]);
            else taps[k] = filter_input(vf_gather(row, (vi)picks[k]), first, kind);
            if (k) rows[k - 1] = rows[k];
        }
        rows[size - 1] = weigh(taps, weights, radius);
        if (y < top + radius) continue;

        size_t at = (size_t)(y - radius) * g.pitch + (size_t)x;
        vf result = weigh(rows, weights, radius);
        if (kind == DETAIL) result = (vf_load(in + at) - first) - result;
        if (kind == SPREAD) result = vf_sqrt(result);
        vf_store(out + at, result);
        total += result;
    }
    return total;
}

FV_INLINE double filter_bands(float *out, const float *in, grid g, const gaussian *window, vf *work, int radius,
                              filter kind) {
    const bool can_permute = radius <= LANES / 2 && LANES > 4, permutes_are_cheap = LANES == 16;
    double total = 0;
    for (int top = 0; top < (int)g.height; top += BAND_ROWS) {
        int bottom = (int)fv_min((size_t)top + BAND_ROWS, g.height);
        for (int x = 0; x < (int)g.width; x += LANES) {
            bool inside = x >= radius && x + LANES + radius <= (int)g.width;
            vf sums;
            if (permutes_are_cheap && inside && x && radius <= 4)
                sums = filter_column(out, in, g, x, top, bottom, window, work, radius, kind, SHIFTED);
            else if (can_permute && (permutes_are_cheap || !inside))
                sums = filter_column(out, in, g, x, top, bottom, window, work, radius, kind, PERMUTED);
            else if (inside) sums = filter_column(out, in, g, x, top, bottom, window, work, radius, kind, LOADED);
            else sums = filter_column(out, in, g, x, top, bottom, window, work, radius, kind, GATHERED);
            if (kind == SPREAD) total += vf_sum(within_width(sums, g, (size_t)x));
        }
    }
    return total;
}

/* Returns the sum of the result under SPREAD. A constant radius lets the compiler keep `work` in registers. */
FV_INLINE double filter_plane(float *out, const float *in, grid g, const gaussian *window, filter kind) {
#define FIXED_RADIUS(radius)                                                                                           \
    case radius: {                                                                                                     \
        vf work[4 * (2 * radius + 1)];                                                                                 \
        return filter_bands(out, in, g, window, work, radius, kind);                                                   \
    }
    switch (window->radius) { FIXED_RADIUS(1) FIXED_RADIUS(2) FIXED_RADIUS(3) FIXED_RADIUS(4) }
#undef FIXED_RADIUS
    vf work[4 * FV_MAX_WINDOW];
    return filter_bands(out, in, g, window, work, window->radius, kind);
}

#endif
