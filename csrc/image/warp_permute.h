/* For warp.c: AVX-512's way to sample, which picks the taps out of registers. */
#ifndef FOVEAL_WARP_PERMUTE_H
#define FOVEAL_WARP_PERMUTE_H

#include "warp_sample.h"

#if LANES == 16
/* Every second row of a window, from `row`, in two registers. */
FV_INLINE void permute_rows(vi *taps, const int32_t *row, vi at) {
    vi halves[2];
    for (int i = 0; i < 2; i++, row += 4 * PATCH)
        halves[i] = (vi)_mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_si256((const void *)row)),
                                           _mm256_loadu_si256((const void *)(row + 2 * PATCH)), 1);
    taps[0] = vi_permute2(halves[0], halves[1], at);
    taps[1] = vi_permute2(halves[0], halves[1], at + 1);
}

FV_INLINE void store_tile(int32_t *to, size_t pitch, vi words) {
    _mm_storeu_si128((void *)to, _mm512_castsi512_si128((v_raw)words));
    _mm_storeu_si128((void *)(to + pitch), _mm512_extracti32x4_epi32((v_raw)words, 1));
    _mm_storeu_si128((void *)(to + 2 * pitch), _mm512_extracti32x4_epi32((v_raw)words, 2));
    _mm_storeu_si128((void *)(to + 3 * pitch), _mm512_extracti32x4_epi32((v_raw)words, 3));
}

/* Unless the picture shrinks much, the source of a 4 × 4 tile lies in an 8 × 8 window, and permuting that is several
 * times faster than gathering. Each pixel lies between an even row and an odd one, so each tap takes one permute.
 * Returns whether every tile did fit, which tiles_fit has already settled for an affine map. */
FV_INLINE bool sample_by_permuting(canvas block, const int32_t *restrict patch, box target, mapping m, bool perspective,
                                   bool nearest, pixel_format format) {
    enum { ACROSS = BLOCK / TILE, TILES = BLOCK * BLOCK / LANES };
    const bool locates = perspective || nearest; /* whether tiles have their own shapes, or rounding must see halves */
    float shift_x[TILES], shift_y[TILES];
    int32_t corners[TILES];
    vf x, y;
    for (int i = 0; i < TILES; i += LANES) {
        vi tile = vi_iota() + i;
        locate(&x, &y, &m, vf_from(tile % ACROSS * TILE) + 1.5f, vf_from(tile / ACROSS * TILE) + 1.5f, perspective);
        vf left = vf_floor(vf_clamp(x, 0, PATCH - 2)) - 3, top = vf_floor(vf_clamp(y, 0, PATCH - 2)) - 3;
        vi_store(corners + i, vi_truncate(top * PATCH + left));
        vf_store(shift_x + i, locates ? -left : x - left), vf_store(shift_y + i, locates ? -top : y - top);
    }
    /* Under an affine map all tiles have one shape about their centres. */
    const vf across = vf_from(vi_iota() % TILE), down = vf_from(vi_iota() / TILE);
    const vf shape_x = m.x[0] * (across - 1.5f) + m.x[1] * (down - 1.5f),
             shape_y = m.y[0] * (across - 1.5f) + m.y[1] * (down - 1.5f);
    vi outside = {0};
    for (int top = 0; top < target.height; top += TILE) {
        vf u = across, v = down + (float)top;
        int32_t *to = block.words + (size_t)top * block.pitch;
        for (size_t row = 0; row < TILE; row++)
            for (size_t ahead = BLOCK; ahead < 2 * BLOCK; ahead += 16) /* the next block's, where this is the output */
                fv_will_write(to, (row * block.pitch + ahead) * sizeof *to);
        for (int left = 0, i = top / TILE * ACROSS; left < target.width; left += TILE, u += TILE, i++) {
            if (locates) locate(&x, &y, &m, u, v, perspective);
            else x = shape_x, y = shape_y;
            if (nearest) x = vf_from(vi_round(x)), y = vf_from(vi_round(y));
            x += shift_x[i], y += shift_y[i];
            if (perspective) outside |= ~((vf_min(x, y) >= 0) & (vf_max(x, y) < WINDOW - 1));
            vf column = nearest ? x : vf_floor(x), even = vf_floor(0.5f * y + 0.5f), odd = vf_floor(0.5f * y);
            vi taps[4];
            permute_rows(taps, patch + corners[i], vi_truncate((nearest ? odd : even) * WINDOW + column));
            permute_rows(taps + 2, patch + corners[i] + PATCH, vi_truncate(odd * WINDOW + column));
            store_tile(to + left, block.pitch,
                       nearest ? vi_select(even == odd, taps[0], taps[2])
                               : blend(taps, x - column, vf_abs(y - 2 * even), format));
        }
    }
    return !vi_any(outside);
}
#endif

/* Whether tiles are worth permuting: under an affine map, whether each one's source fits a window. */
static bool tiles_fit(mapping m, bool perspective) { return LANES == 16 && (perspective || widest_step(m) <= 1.99f); }

#endif
