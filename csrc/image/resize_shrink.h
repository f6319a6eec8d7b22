/* For resize.c: any change of size, by filtering down the columns and then, transposed, along the rows. */
#ifndef FOVEAL_RESIZE_SHRINK_H
#define FOVEAL_RESIZE_SHRINK_H

#include "resize_plan.h"

/* Four vectors of weighted sums of rows that lie `pitch` apart. At most `size` bytes are read, unless that is 0. */
FV_INLINE void sum_bytes(vf *sums, const uint8_t *from, size_t size, size_t pitch, const int16_t *fixed, size_t taps,
                         float factor) {
    vi totals[4] = {{0}};
    for (size_t k = 0; k < taps; k += 2) {
        int32_t pair;
        memcpy(&pair, fixed + k, sizeof pair);
        /* There may be more rows than the processor would follow by itself. */
        for (size_t row = k; row < k + 2; row++) fv_will_read(from, row * pitch + 2 * CACHE_LINE);
        vb upper = size ? vb_load_within(from, k * pitch, size) : vb_load(from + k * pitch);
        vb lower = size ? vb_load_within(from, (k + 1) * pitch, size) : vb_load(from + (k + 1) * pitch);
#pragma GCC unroll 4
        for (int part = 0; part < 4; part++)
            totals[part] +=
                vh_dot((vh)vb_interleave(vb_interleave(upper, lower, part / 2), (vb){0}, part % 2), (vh)vi_splat(pair));
    }
#pragma GCC unroll 4
    for (int part = 0; part < 4; part++) sums[part] = vf_from(totals[part]) * factor;
    zip_groups(sums, 4);
}

FV_INLINE void sum_floats(vf *sums, const uint8_t *from, size_t size, size_t pitch, const float *weights, size_t taps) {
#pragma GCC unroll 4
    for (int part = 0; part < 4; part++) sums[part] = (vf){0};
    for (size_t k = 0; k < taps; k++)
#pragma GCC unroll 4
        for (size_t part = 0; part < 4; part++) {
            size_t offset = k * pitch + part * sizeof(vf);
            sums[part] += weights[k] * (vf)(size ? vb_load_within(from, offset, size) : vb_load(from + offset));
        }
}

/* Output row y at the input's width, in vectors that lie LANES apart. */
FV_INLINE void filter_down(vf *out, const resize_job *job, size_t picture, size_t y, fv_pixel_type type) {
    const fv_images *in = job->in;
    const size_t taps = job->down.taps;
    const size_t pitch = in->width * (size_t)pixel_bytes(format_of(in));
    const size_t skipped = job->down.first[y] * pitch, size = (in->count - picture) * picture_bytes(in) - skipped;
    const size_t stride = 4 * LANES * value_bytes(type), extent = ((taps - 1) | 1) * pitch + stride;
    const uint8_t *row = picture_at(in, picture) + skipped;
    const float *weights = job->down.weights + y * taps;
    const int16_t *fixed = type == FV_PIXEL_U8 ? job->fixed + y * (taps + 1) : NULL;
    const float factor = type == FV_PIXEL_U8 ? job->factors[y] : 1;
    for (size_t x = 0; x < pitch; x += stride, out += 4 * LANES) {
        vf sums[4];
        if (__builtin_expect(x + extent > size, 0)) {
            if (type == FV_PIXEL_U8) sum_bytes(sums, row + x, size - x, pitch, fixed, taps, factor);
            else sum_floats(sums, row + x, size - x, pitch, weights, taps);
        } else if (type == FV_PIXEL_U8) {
            sum_bytes(sums, row + x, 0, pitch, fixed, taps, factor);
        } else {
            sum_floats(sums, row + x, 0, pitch, weights, taps);
        }
#pragma GCC unroll 4
        for (size_t part = 0; part < 4; part++) out[part * LANES] = sums[part];
    }
}

FV_INLINE void filter_across(vf *out, const vf *columns, axis across, size_t width, int channels) {
    for (size_t x = 0; x < width; x++) {
        const vf *source = columns + across.first[x] * (size_t)channels;
        const float *weights = across.weights + x * across.taps;
        vf sums[4] = {{0}};
        for (size_t k = 0; k < across.taps; k++)
            for (int c = 0; c < channels; c++) sums[c] += weights[k] * *source++;
        for (int c = 0; c < channels; c++) *out++ = sums[c];
    }
}

/* With room for filter_down's last four vectors. */
static size_t band_vectors(size_t width, size_t channels) { return fv_padded(width * channels) + 4 * LANES; }

/* Output rows [top, top + count), for a count of up to LANES. */
FV_INLINE void shrink_band(const resize_job *job, size_t picture, size_t top, size_t count, vf *wide,
                           fv_pixel_type type) {
    const size_t channels = job->in->channels, length = job->width * channels, wide_length = job->in->width * channels;
    vf *narrow = wide + band_vectors(job->in->width, channels);
    for (size_t lane = 0; lane < count; lane++) filter_down(wide + lane, job, picture, top + lane, type);
    for (size_t x = 0; x < wide_length; x += LANES) {
        for (size_t lane = count; lane < LANES; lane++) wide[x + lane] = (vf){0};
        transpose(wide + x);
    }
    WITH_FORMAT(FV_PIXEL_F32, channels, filter_across(narrow, wide, job->across, job->width, format.channels));
    for (size_t x = 0; x < length; x += LANES) {
        transpose(narrow + x);
        for (size_t lane = 0; lane < count; lane += ROWS)
            store_rows(job->out, (picture * job->height + top + lane) * length + x, length, narrow + x + lane,
                       count - lane, length - x, type);
    }
}

#endif
