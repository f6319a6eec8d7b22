/* Jitter for drawings that have no strokes. The distortion says where each pixel is read from. */
#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "distortion.h"

/* The black border around the copy of a bitmap: one pixel before, and enough after for four-byte reads. */
enum { BORDER = 6 };

typedef struct {
    uint8_t *out;
    const uint8_t *bitmaps;
    size_t count, side;
    const fv_stroke_batch *batch;
    size_t size;
} job;

/* Between the two bytes at each offset. */
FV_INLINE vf blend_pair(const uint8_t *pixels, vi offsets, vf share) {
    vi bytes = vi_gather_bytes(pixels, offsets);
    vf left = vf_from(bytes & 0xFF);
    return left + share * (vf_from(bytes >> 8 & 0xFF) - left);
}

static fv_bitmap_draw draw_one(const fv_stroke_batch *batch, size_t index, float side) {
    const fv_stroke_jitter *jitter = batch->jitter ? batch->jitter : &(fv_stroke_jitter){0};
    fv_random random = fv_random_for(batch->seed, batch->epoch, index);
    fv_bitmap_draw d = {.distortion = draw_distortion(&random, jitter)};
    d.scale = side * expf(fv_random_within(&random, jitter->scale));
    d.middle_x = side * (0.5f + fv_random_within(&random, jitter->shift)) + 0.5f;
    d.middle_y = side * (0.5f + fv_random_within(&random, jitter->shift)) + 0.5f;
    d.pen = expf(2 * fv_random_within(&random, jitter->pen));
    return d;
}

static void jitter_one(uint8_t *out, const uint8_t *bordered, const job *j, size_t index) {
    const float side = (float)j->side;
    const fv_bitmap_draw d = draw_one(j->batch, index, side);
    int32_t stride = (int32_t)j->side + BORDER;
    for (size_t row = 0; row < j->size; row++) {
        for (size_t column = 0; column < j->size; column += LANES) {
            vf x = (vf_iota() + (float)column + 0.5f) / (float)j->size,
               y = vf_splat(((float)row + 0.5f) / (float)j->size);
            distort(&x, &y, &d.distortion);
            x = vf_clamp(x * d.scale + d.middle_x, 0, side + 1), y = vf_clamp(y * d.scale + d.middle_y, 0, side + 1);
            vi left = vi_truncate(x), top = vi_truncate(y), offsets = top * stride + left;
            vf upper = blend_pair(bordered, offsets, x - vf_from(left));
            vf lower = blend_pair(bordered, offsets + stride, x - vf_from(left));
            vf ink = upper + (y - vf_from(top)) * (lower - upper);
            /* Multiplies the odds of ink, which leaves black and white as they are. */
            vf_store_u8_n(out + row * j->size + column, 255 * d.pen * ink / (255 + (d.pen - 1) * ink),
                          j->size - column);
        }
    }
}

static fv_status jitter_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const job *j = argument;
    uint8_t *bordered = scratch;
    size_t stride = j->side + BORDER;
    memset(bordered, 0, stride * stride);
    for (size_t item = begin; item < end; item++) {
        size_t index = j->batch->indices ? (size_t)j->batch->indices[item] : item;
        if (index >= j->count) return FV_INVALID;
        for (size_t row = 0; row < j->side; row++) {
            memcpy(bordered + (row + 1) * stride + 1, j->bitmaps + (index * j->side + row) * j->side, j->side);
        }
        jitter_one(j->out + item * j->size * j->size, bordered, j, index);
    }
    return FV_OK;
}

FV_KERNEL(fv_jitter_bitmaps,
          (uint8_t * out, const uint8_t *bitmaps, size_t count, size_t side, const fv_stroke_batch *batch, size_t size),
          (out, bitmaps, count, side, batch, size)) {
    if (side < 2 || side > FV_MAX_BITMAP_SIZE || size < 1 || size > FV_MAX_BITMAP_SIZE) return FV_INVALID;
    job j = {out, bitmaps, count, side, batch, size};
    return fv_parallel(jitter_range, &j, batch->count, 2.0 * (double)(size * size), (side + BORDER) * (side + BORDER));
}

FV_KERNEL(fv_bitmap_draws, (fv_bitmap_draw * out, size_t side, const fv_stroke_batch *batch), (out, side, batch)) {
    for (size_t item = 0; item < batch->count; item++)
        out[item] = draw_one(batch, batch->indices ? (size_t)batch->indices[item] : item, (float)side);
    return FV_OK;
}
