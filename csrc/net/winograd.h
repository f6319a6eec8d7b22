/* The transforms of Winograd's F(4×4, 3×3), at the points 0, ±1, ±2 and ∞ (Lavin and Gray 2016).
 *
 * A 4×4 tile of output is Aᵀ (G filter Gᵀ ⊙ Bᵀ patch B) A, which takes 36 multiplications where the plain sum takes
 * 144. Each lane of a vector is another channel.
 */
#ifndef FOVEAL_NET_WINOGRAD_H
#define FOVEAL_NET_WINOGRAD_H

#include "../core/simd.h"

enum { FILTER = 3, TILE = 4, PATCH = 6, POINTS = PATCH * PATCH };

/* Bᵀ, G and Aᵀ. Gradients flow back through the last two transposed: A and Gᵀ. */
typedef enum { FROM_PATCH, FROM_FILTER, TO_TILE, FROM_TILE, TO_FILTER } transform;

FV_INLINE int side_before(transform t) { return t == FROM_FILTER ? FILTER : t == FROM_TILE ? TILE : PATCH; }
FV_INLINE int side_after(transform t) { return t == TO_FILTER ? FILTER : t == TO_TILE ? TILE : PATCH; }

FV_INLINE void transform_line(vf y[PATCH], const vf x[PATCH], transform t) {
    switch (t) {
    case FROM_PATCH: {
        vf even = x[4] - 4 * x[2], odd = x[3] - 4 * x[1], wide_even = x[4] - x[2], wide_odd = x[3] - x[1];
        y[0] = wide_even + 4 * (x[0] - x[2]);
        y[1] = even + odd, y[2] = even - odd;
        y[3] = wide_even + 2 * wide_odd, y[4] = wide_even - 2 * wide_odd;
        y[5] = x[5] - x[3] - 4 * wide_odd;
        break;
    }
    case FROM_FILTER: {
        vf even = (x[0] + x[2]) * (-1.0f / 6), wide_even = (x[0] + 4 * x[2]) * (1.0f / 24);
        y[0] = x[0] * 0.25f;
        y[1] = even - x[1] * (1.0f / 6), y[2] = even + x[1] * (1.0f / 6);
        y[3] = wide_even + x[1] * (1.0f / 12), y[4] = wide_even - x[1] * (1.0f / 12);
        y[5] = x[2];
        break;
    }
    case FROM_TILE: {
        vf even = x[0] + x[2], odd = x[1] + x[3], wide_even = x[0] + 4 * x[2], wide_odd = x[1] + 4 * x[3];
        y[0] = x[0];
        y[1] = even + odd, y[2] = even - odd;
        y[3] = wide_even + 2 * wide_odd, y[4] = wide_even - 2 * wide_odd;
        y[5] = x[3];
        break;
    }
    case TO_TILE:
    case TO_FILTER: {
        vf even = x[1] + x[2], odd = x[1] - x[2], wide_even = x[3] + x[4], wide_odd = x[3] - x[4];
        if (t == TO_TILE) {
            y[0] = x[0] + even + wide_even;
            y[1] = odd + 2 * wide_odd;
            y[2] = even + 4 * wide_even;
            y[3] = odd + 8 * wide_odd + x[5];
        } else {
            y[0] = (6 * x[0] - 4 * even + wide_even) * (1.0f / 24);
            y[1] = (wide_odd - 2 * odd) * (1.0f / 12);
            y[2] = (wide_even - even) * (1.0f / 6) + x[5];
        }
        break;
    }
    }
}

/* A square of vectors in memory. Only rows [top, bottom), columns [left, right) and the first `lanes` lanes exist:
 * the rest read as zero, and are not written. `corner` is the offset of row and column 0, which may lie outside. */
typedef struct {
    float *values;
    ptrdiff_t corner, down, across;
    int top, bottom, left, right;
    size_t lanes;
} square;

FV_INLINE square whole_square(const float *values, int side, size_t across, size_t lanes) {
    return (square){(float *)values, 0, side * (ptrdiff_t)across, (ptrdiff_t)across, 0, side, 0, side, lanes};
}

FV_INLINE float *cell(square s, int row, int column) {
    return s.values + (s.corner + row * s.down + column * s.across);
}

/* The outer loops stay rolled: with 72 addresses to keep, the compiler would fetch each one from the stack. */
FV_INLINE void transform_square(square to, square from, transform t) {
    vf halfway[PATCH][PATCH], before[PATCH], after[PATCH];
#pragma GCC unroll 1
    for (int row = 0; row < side_before(t); row++) {
        if (row < from.top || row >= from.bottom) {
            for (int column = 0; column < side_after(t); column++) halfway[row][column] = (vf){0};
            continue;
        }
#pragma GCC unroll 6
        for (int column = 0; column < side_before(t); column++)
            before[column] =
                column >= from.left && column < from.right ? vf_load_n(cell(from, row, column), from.lanes) : (vf){0};
        transform_line(halfway[row], before, t);
    }
#pragma GCC unroll 1
    for (int column = 0; column < to.right; column++) {
#pragma GCC unroll 6
        for (int row = 0; row < side_before(t); row++) before[row] = halfway[row][column];
        transform_line(after, before, t);
#pragma GCC unroll 6
        for (int row = 0; row < side_after(t); row++)
            if (row < to.bottom) vf_store_n(cell(to, row, column), after[row], to.lanes);
    }
}

#endif
