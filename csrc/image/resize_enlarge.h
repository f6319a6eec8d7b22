/* For resize.c: enlarging, by shuffling each row's taps into place and then mixing pairs of those rows. */
#ifndef FOVEAL_RESIZE_ENLARGE_H
#define FOVEAL_RESIZE_ENLARGE_H

#include "resize_plan.h"

enum {
    STRIP_SPANS = 128, /* few enough to stay in the fastest cache, with their lines */
    LINE = (STRIP_SPANS + 4) * LANES,
};

/* One tap of a span, from the value at `offset` bytes. At most `size` bytes are read, unless that is 0. */
FV_INLINE vf pick_tap(const uint8_t *pixels, size_t offset, size_t size, vi picks, fv_pixel_type type) {
    if (type == FV_PIXEL_F32)
        return vf_permute((vf)(size ? vb_load_within(pixels, offset, size) : vb_load(pixels + offset)), picks);
    return vf_from(
        (vi)vb_shuffle(size ? vb_repeat_within(pixels, offset, size) : vb_repeat(pixels + offset), (vb)picks));
}

/* Spans [first, end) of two rows, which share the cost of reading the spans. A second tap is `step` bytes on. */
FV_INLINE void widen_two_rows(float *restrict lines, const uint8_t *rows, size_t pitch, size_t size, const span *first,
                              const span *end, size_t step, fv_pixel_type type) {
    for (const span *s = first; s < end; s++)
#pragma GCC unroll 2
        for (size_t j = 0; j < 2; j++) {
            const size_t offset = j * pitch + s->start * value_bytes(type);
            vf_store(lines + j * LINE + (s->at - first->at),
                     pick_tap(rows, offset, size, s->picks, type) * s->weights[0] +
                         pick_tap(rows, offset + step, size, s->picks, type) * s->weights[1]);
        }
}

/* Writes min(count, 4 * LANES) values. */
FV_INLINE void mix_lines(uint8_t *out, const float *upper, const float *lower, const float *weights, size_t count,
                         fv_pixel_type type) {
    vf values[4];
#pragma GCC unroll 4
    for (size_t part = 0, x = 0; part < 4; part++, x += LANES) {
        values[part] = vf_load(upper + x) * weights[0] + vf_load(lower + x) * weights[1];
        if (type == FV_PIXEL_F32 && x < count) vf_store_n((float *)out + x, values[part], count - x);
    }
    if (type == FV_PIXEL_U8) vb_store_n(out, vb_round(values), count);
}

/* Output rows [top, top + count), in the columns of spans [first, end). */
FV_INLINE void enlarge_strip(const resize_job *job, size_t picture, size_t top, size_t count, const span *first,
                             const span *end, fv_pixel_type type) {
    const fv_images *in = job->in;
    const size_t bytes = value_bytes(type), pitch = in->width * in->channels * bytes, length = end->at - first->at;
    const size_t step = job->across.taps > 1 ? in->channels * bytes : 0, taps = job->down.taps;
    _Alignas(vf) float lines[4][LINE]; /* widened row r is line r % 4 */
    /* Mixing runs on past a line's end, where whatever the stack held could be slow subnormal numbers. */
    for (int line = 0; line < 4; line++) memset(lines[line] + length, 0, 4 * sizeof(vf));
    for (size_t y = top, next = job->down.first[top] & ~(size_t)1; y < top + count; y++) {
        const size_t row = job->down.first[y];
        for (; next < row + taps; next += 2) {
            const uint8_t *rows = picture_at(in, picture) + next * pitch;
            const size_t size = (in->count - picture) * picture_bytes(in) - next * pitch;
            if (size >= 2 * (pitch + sizeof(vb)))
                widen_two_rows(lines[next % 4], rows, pitch, 0, first, end, step, type);
            else widen_two_rows(lines[next % 4], rows, pitch, size, first, end, step, type);
        }
        const float weights[2] = {job->down.weights[y * taps], taps > 1 ? job->down.weights[y * taps + 1] : 0};
        const float *upper = lines[row % 4], *lower = lines[(row + taps - 1) % 4];
        uint8_t *out = job->out + ((picture * job->height + y) * job->width * in->channels + first->at) * bytes;
        const size_t out_pitch = job->width * in->channels * bytes, coming = (row + 3) * pitch + first->start * bytes;
        size_t x = 0;
        for (; x + 4 * LANES <= length; x += 4 * LANES) {
            /* The processor would not foresee the jump to a strip's next row. */
            for (size_t at = x * bytes; at < (x + 4 * LANES) * bytes; at += CACHE_LINE)
                fv_will_write(out, out_pitch + at), fv_will_read(picture_at(in, picture), coming + at);
            mix_lines(out + x * bytes, upper + x, lower + x, weights, 4 * LANES, type);
        }
        if (x < length) mix_lines(out + x * bytes, upper + x, lower + x, weights, length - x, type);
    }
}

FV_INLINE void enlarge_band(const resize_job *job, size_t picture, size_t top, size_t count, fv_pixel_type type) {
    for (size_t i = 0; i < job->span_count; i += STRIP_SPANS)
        enlarge_strip(job, picture, top, count, job->spans + i, job->spans + fv_min(i + STRIP_SPANS, job->span_count),
                      type);
}

#endif
