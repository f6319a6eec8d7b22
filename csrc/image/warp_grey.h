/* For warp.c: how AVX2 and NEON sample grey bytes under an affine map, by shuffling the taps out of registers.
 *
 * The 8 × 8 window of a 4 × 4 tile fills four groups, so each group of a vector works on a tile of its own. Positions
 * in a window are 16 bits, with 13 of fraction, which puts a sample within 0.1 of a level before it is rounded.
 */
#ifndef FOVEAL_WARP_GREY_H
#define FOVEAL_WARP_GREY_H

#include "warp_taps.h"

enum {
    FRACTION_BITS = 13,
    PIXEL = 1 << FRACTION_BITS,
    NO_BYTE = 0x80, /* in a pick, gives zero */
};

/* Beyond this step, a tile may overhang a window that starts at an even pixel. */
static bool shuffles_grey(const block_plan *b) {
    const bool fits = !b->perspective && b->source.width && widest_step(b->m) <= 1.82f;
    return LANES < 16 && SHUFFLES_BYTES && pixel_bytes(format_of(b->job->in)) == 1 && fits;
}

FV_INLINE vh vh_splat(int value) { return (vh){0} + (uint16_t)value; }
FV_INLINE vh halves_of(vi even, vi odd) { return (vh)(((vu)even & 0xFFFF) | (vu)odd << 16); }

/* Each place of `pairs` gets a pixel and the one two rows below it, so that one load brings two rows of a window. */
FV_INLINE void stage_pairs(uint16_t *restrict pairs, const block_plan *b, bool fills) {
    const fv_images *in = b->job->in;
    const box source = b->source;
    const fv_border border = b->job->sampling.border;
    const int32_t width = (int32_t)in->width, height = (int32_t)in->height;
    const uint8_t *pixels = picture_at(in, b->picture);
    const size_t size = (in->count - b->picture) * picture_bytes(in), ahead = later_source(in);
    const vh fill = vh_splat(*(const uint8_t *)b->job->fill << 8);
    int32_t rows[PATCH];
    for (int y = 0; y < source.height + 2; y += LANES)
        vi_store(rows + y, onto_row(vi_iota() + source.top + y, height, border) * width);
    for (int x = 0; x < source.width; x += 2 * LANES) {
        /* However the border folds them, these columns stay within a group of the least. */
        const vi wanted = 2 * vi_iota() + source.left + x;
        const vi even = onto_row(wanted, width, border), odd = onto_row(wanted + 1, width, border);
        const int32_t least = -(int32_t)vf_greatest(vf_from(-vi_select(even < odd, even, odd)));
        const vh outside = fills ? halves_of(even != wanted, odd != wanted + 1) : (vh){0};
        const vb picks = (vb)((halves_of(even - least, odd - least) | outside) << 8 | NO_BYTE);
        vh above[2] = {{0}}; /* rows are in the upper bytes */
#pragma GCC unroll 2
        for (int y = 0; y < source.height + 2; y++) {
            const size_t offset = (size_t)rows[y] + (size_t)least;
            fv_will_read(pixels, offset + ahead);
            vh row = (vh)vb_shuffle(vb_repeat_within(pixels, offset, size), picks);
            if (fills) row = (uint32_t)(source.top + y) < (uint32_t)height ? row | (fill & outside) : fill;
            const vh both = row | above[0] >> 8;
            memcpy(pairs + (y - 2) * PATCH + x, &both, sizeof both);
            above[0] = above[1], above[1] = row;
        }
    }
}

/* A window is four groups: rows 0 and 2, 1 and 3, 4 and 6, and 5 and 7. A pick is twice the column, plus 1 for a
 * group's second row, plus NO_BYTE for the lower two groups. */
FV_INLINE vb from_rows(const vb *window, int odd, vb picks) {
    return vb_shuffle(window[odd], picks) | vb_shuffle(window[2 + odd], picks ^ NO_BYTE);
}

/* The same part of a pick, from a window's row. */
FV_INLINE vb row_picks(vb rows) {
    static const uint8_t picks[16] = {0, 0, 1, 1, NO_BYTE, NO_BYTE, NO_BYTE + 1, NO_BYTE + 1};
    return vb_shuffle(vb_repeat(picks), rows);
}

/* Halves go to even, as they do in floats. */
FV_INLINE vb nearest_whole(const vh *positions) {
    vh whole[2];
    for (int half = 0; half < 2; half++) {
        const vh almost = positions[half] + (PIXEL / 2 - 1);
        whole[half] = (almost + (almost >> FRACTION_BITS & 1)) >> FRACTION_BITS;
    }
    return vh_pack_groups(whole[0], whole[1]);
}

/* Here and below, `x` and `y` are each two vectors: for the upper half of the tiles, and for the lower. */
FV_INLINE vb nearest_tiles(const vb *window, const vh *x, const vh *y) {
    const vb columns = nearest_whole(x), rows = nearest_whole(y), picks = (columns + columns) | row_picks(rows);
    const vb is_even = (vb)((rows & 1) == 0);
    return (from_rows(window, 0, picks) & is_even) | (from_rows(window, 1, picks) & ~is_even);
}

/* Each pixel lies between an even row and an odd one, and takes a pair of neighbours from each. */
FV_INLINE vb linear_tiles(const vb *window, const vh *x, const vh *y) {
    typedef int16_t signed_halves __attribute__((vector_size(sizeof(vh))));
    const vb columns = vh_pack_groups(x[0] >> FRACTION_BITS, x[1] >> FRACTION_BITS);
    const vb rows = vh_pack_groups(y[0] >> FRACTION_BITS, y[1] >> FRACTION_BITS);
    const vb picks[2] = {(columns + columns) | row_picks(rows + 1), (columns + columns) | row_picks(rows)};
    vh sums[2];
#pragma GCC unroll 2
    for (int half = 0; half < 2; half++) {
        const vh right = x[half] << 3, odd_share = y[half] << 3 ^ (vh)((signed_halves)(y[half] << 2) >> 15);
        sums[half] = vh_splat(130); /* in 256ths: a half, and what the four products drop */
#pragma GCC unroll 2
        for (int odd = 0; odd < 2; odd++) {
            const vh share = odd ? odd_share : ~odd_share, right_share = vh_high_product(share, right);
            const vh pair = (vh)from_rows(window, odd, vb_interleave(picks[odd], picks[odd] + 2, half));
            sums[half] += vh_high_product(pair << 8, share - right_share) + vh_high_product(pair & 0xFF00, right_share);
        }
    }
    return vh_pack_groups(sums[0] >> 8, sums[1] >> 8);
}

FV_INLINE void shuffle_tiles(const block_plan *b, const uint16_t *pairs, bool nearest) {
    enum { ACROSS = BLOCK / TILE, TILES = ACROSS * ACROSS };
    const mapping m = b->m;
    const box target = b->target;
    int32_t corners[TILES];
    vi centres[TILES / LANES][2]; /* in their windows */
    for (int i = 0; i < TILES; i += LANES) {
        const vi tile = vi_iota() + i;
        vf centre[2], corner[2];
        locate(centre, centre + 1, &m, vf_from(tile % ACROSS * TILE) + 1.5f, vf_from(tile / ACROSS * TILE) + 1.5f,
               false);
        for (int axis = 0; axis < 2; axis++) {
            const vf held = vf_clamp(centre[axis], 0, PATCH - 2); /* tiles beyond the block may lie anywhere */
            corner[axis] = nearest ? 2 * vf_floor(0.5f * held - 1.375f) : vf_floor(held) - 3; /* even, for the halves */
            centres[i / LANES][axis] = vi_round((held - corner[axis]) * PIXEL);
        }
        vi_store(corners + i, vi_truncate(corner[1] * PATCH + corner[0]));
    }
    vh shapes[2][2]; /* all tiles have one shape about their centres */
    for (int axis = 0; axis < 2; axis++)
        for (int half = 0; half < 2; half++) {
            const float *slope = axis ? m.y : m.x;
            const vf even = slope[0] * (vf_from(vi_iota() % 2 * 2) - 1.5f) +
                            slope[1] * (vf_from(vi_iota() / 2 % 2 + 2 * half) - 1.5f);
            shapes[axis][half] = halves_of(vi_round(even * PIXEL), vi_round((even + slope[0]) * PIXEL));
        }
    uint8_t *const out = b->out;
    const size_t pitch = b->out_pitch;
    for (int top = 0; top < target.height; top += TILE)
        for (int left = 0; left < target.width; left += TILE * LANES) {
            const int first = (top * ACROSS + left) / TILE;
            vf tiles[4], rows[TILE];
#pragma GCC unroll 4
            for (int j = 0; j < 4; j++) { /* the jth of each group's four tiles */
                const uint8_t *from[GROUPS];
                for (int g = 0; g < GROUPS; g++) from[g] = (const uint8_t *)(pairs + corners[first + 4 * g + j]);
                vb window[4];
                for (size_t k = 0; k < 4; k++)
                    window[k] = vb_load_groups(from, (k / 2 * 4 + k % 2) * PATCH * sizeof *pairs);
                vh at[2][2];
                for (int axis = 0; axis < 2; axis++) {
                    const vh centre =
                        (vh)vb_shuffle((vb)centres[first / LANES][axis], (vb)vh_splat(0x0100 + 0x0404 * j));
                    at[axis][0] = centre + shapes[axis][0], at[axis][1] = centre + shapes[axis][1];
                }
                tiles[j] = (vf)(nearest ? nearest_tiles(window, at[0], at[1]) : linear_tiles(window, at[0], at[1]));
            }
            transpose_groups(rows, 1, tiles);
#pragma GCC unroll 4
            for (int y = 0; y < TILE; y++) {
                if (top + y >= target.height) break;
                uint8_t *to = out + (size_t)(top + y) * pitch + left;
                fv_will_write(to, 2 * BLOCK);
                vb_store_n(to, (vb)rows[y], (size_t)(target.width - left));
            }
        }
}

static void shuffle_grey(const block_plan *b, workspace *work) {
    uint16_t *pairs = work->pairs + WINDOW * PATCH;
    if (b->job->sampling.border == FV_BORDER_CONSTANT) stage_pairs(pairs, b, true);
    else stage_pairs(pairs, b, false);
    if (b->job->sampling.nearest) shuffle_tiles(b, pairs, true);
    else shuffle_tiles(b, pairs, false);
}

#endif
