/* For warp.c: where each of a block's pixels takes its taps from. */
#ifndef FOVEAL_WARP_TAPS_H
#define FOVEAL_WARP_TAPS_H

#include "warp_plan.h"

FV_INLINE vi onto_row(vi positions, int32_t size, fv_border border) {
    if (border == FV_BORDER_REFLECT) return reflect(positions, size);
    return vi_select(positions < size, positions & (positions > 0), vi_splat(size - 1));
}

FV_INLINE void locate(vf *x, vf *y, const mapping *m, vf u, vf v, bool perspective) {
    *x = m->x[0] * u + (m->x[1] * v + m->x[2]), *y = m->y[0] * u + (m->y[1] * v + m->y[2]);
    if (!perspective) return;
    vf scale = 1 / (m->w[0] * u + (m->w[1] * v + m->w[2]));
    *x *= scale, *y *= scale;
}

/* Fills in the first tap of each pixel, within a `source` whose pixels and rows are `bytes` and `pitch` apart. */
FV_INLINE void place_within(workspace *work, box target, box source, mapping m, int32_t bytes, int32_t pitch,
                            bool perspective, bool nearest) {
    vf v = {0}, x, y;
    for (int top = 0; top < target.height; top++, v += 1) {
#pragma GCC unroll 4
        for (int left = 0; left < BLOCK; left += LANES) {
            const vf u = vf_min(vf_iota() + (float)left, vf_splat((float)target.width - 1));
            const int at = top * BLOCK + left;
            locate(&x, &y, &m, u, v, perspective);
            if (perspective) /* near the horizon, floats may stray from what find_source saw */
                x = vf_clamp(x, 0, (float)source.width - 1.005f), y = vf_clamp(y, 0, (float)source.height - 1.005f);
            vi column = nearest ? vi_round(x) : vi_truncate(x), row = nearest ? vi_round(y) : vi_truncate(y);
            vi_store(work->offsets[0] + at, row * pitch + column * bytes);
            if (!nearest) vf_store(work->right + at, x - vf_from(column)), vf_store(work->below + at, y - vf_from(row));
        }
    }
}

static void place_first_taps(workspace *work, box target, box source, mapping m, int32_t bytes, int32_t pitch,
                             bool perspective, bool nearest) {
    if (perspective) place_within(work, target, source, m, bytes, pitch, true, nearest);
    else if (nearest) place_within(work, target, source, m, bytes, pitch, false, true);
    else place_within(work, target, source, m, bytes, pitch, false, false);
}

/* Fills in every tap, from the start of the picture. `m` leads to coordinates from the corner of `source`. */
FV_INLINE void place_bordered(workspace *work, const warp_job *job, box target, box source, mapping m, bool perspective,
                              bool nearest) {
    const int32_t width = (int32_t)job->in->width, height = (int32_t)job->in->height,
                  bytes = pixel_bytes(format_of(job->in));
    const fv_border border = job->sampling.border;
    const int sides = nearest ? 1 : 2;
    for (int left = 0; left < target.width; left += LANES) {
        vf v = {0}, x, y;
        for (int at = left; at < target.height * BLOCK; at += BLOCK, v += 1) {
            locate(&x, &y, &m, vf_iota() + (float)left, v, perspective);
            x = vf_clamp(x, -FARTHEST, FARTHEST), y = vf_clamp(y, -FARTHEST, FARTHEST);
            vf whole_x = nearest ? x : vf_floor(x), whole_y = nearest ? y : vf_floor(y);
            if (!nearest) vf_store(work->right + at, x - whole_x), vf_store(work->below + at, y - whole_y);
            vi columns[2], rows[2], off_side[2], off_end[2];
#pragma GCC unroll 2
            for (int side = 0; side < sides; side++) {
                vi column = vi_round(whole_x) + (source.left + side), row = vi_round(whole_y) + (source.top + side);
                columns[side] = onto_row(column, width, border), rows[side] = onto_row(row, height, border);
                off_side[side] = columns[side] != column, off_end[side] = rows[side] != row;
            }
#pragma GCC unroll 4
            for (int k = 0; k < sides * sides; k++) {
                vi offset = rows[k / 2] * (width * bytes) + columns[k % 2] * bytes;
                if (border == FV_BORDER_CONSTANT) offset |= (off_side[k % 2] | off_end[k / 2]) & (int32_t)OUTSIDE;
                vi_store(work->offsets[k] + at, offset);
            }
        }
    }
}

static void place_every_tap(workspace *work, const warp_job *job, box target, box source, mapping m, bool perspective) {
    if (job->sampling.nearest) place_bordered(work, job, target, source, m, perspective, true);
    else place_bordered(work, job, target, source, m, perspective, false);
}

/* Scattered loads give the processor no pattern to follow, so the next block's source and target are asked for. That
 * is done a row at a time among the sampling, since the processor would wait for so many lines at once.
 */
typedef struct {
    const uint8_t *pixels;
    uint8_t *out;
    size_t shift, in_pitch, in_bytes, out_pitch, out_bytes; /* `shift` leads from this source to the next */
    int rows;
} next_block;

FV_INLINE next_block block_after(const block_plan *b, size_t bytes) {
    const double step = b->m.w[2] ? BLOCK / b->m.w[2] : 0, across = step * b->m.x[0], down = step * b->m.y[0];
    if (!b->from.direct || !fits_patch(b->source) || !(fabs(across) + fabs(down) < 2 * PATCH)) return (next_block){0};
    return (next_block){.pixels = b->from.pixels,
                        .out = b->out,
                        .shift = (size_t)(intptr_t)across * bytes + (size_t)(intptr_t)down * b->in_pitch,
                        .in_pitch = b->in_pitch,
                        .in_bytes = (size_t)b->source.width * bytes,
                        .out_pitch = b->out_pitch,
                        .out_bytes = BLOCK * bytes,
                        .rows = b->source.height};
}

FV_INLINE void prefetch_row(const next_block *next, int y) {
    for (int row = y; row < next->rows; row += BLOCK)
        for (size_t x = 0; x < next->in_bytes; x += CACHE_LINE)
            fv_will_read(next->pixels, next->shift + (size_t)row * next->in_pitch + x);
    for (size_t x = 0; x < next->out_bytes; x += CACHE_LINE)
        fv_will_write(next->out, next->out_bytes + (size_t)y * next->out_pitch + x);
}

static void place_taps(workspace *work, const block_plan *b) {
    const int32_t bytes = pixel_bytes(format_of(b->job->in));
    if (!b->from.direct) {
        place_every_tap(work, b->job, b->target, b->source, b->m, b->perspective);
        return;
    }
    place_first_taps(work, b->target, b->source, b->m, bytes, (int32_t)b->in_pitch, b->perspective,
                     b->job->sampling.nearest);
}

#endif
