/* Moving interleaved pixels in and out of vectors. */
#ifndef FOVEAL_PIXELS_H
#define FOVEAL_PIXELS_H

#include "../core/simd_bytes.h"
#include "image.h"

typedef struct {
    fv_pixel_type type;
    int channels;
} pixel_format;

/* Runs `statement` with `format` a compile-time constant, so that inlined code is specialised to it. */
#define FORMAT_CASE(type, channels, statement)                                                                         \
    case type * 4 + channels: {                                                                                        \
        const pixel_format format = {type, channels};                                                                  \
        statement;                                                                                                     \
    } break;
#define FORMAT_CASES(type, statement)                                                                                  \
    FORMAT_CASE(type, 1, statement)                                                                                    \
    FORMAT_CASE(type, 2, statement) FORMAT_CASE(type, 3, statement) FORMAT_CASE(type, 4, statement)
#define WITH_FORMAT(type, channels, statement)                                                                         \
    switch ((int)(type)*4 + (int)(channels)) {                                                                         \
        FORMAT_CASES(FV_PIXEL_U8, statement) FORMAT_CASES(FV_PIXEL_F32, statement)                                     \
    }

FV_INLINE pixel_format format_of(const fv_images *in) { return (pixel_format){in->type, (int)in->channels}; }
FV_INLINE size_t value_bytes(fv_pixel_type type) { return type == FV_PIXEL_U8 ? 1 : sizeof(float); }
FV_INLINE int pixel_bytes(pixel_format format) { return format.channels * (int)value_bytes(format.type); }
FV_INLINE size_t picture_bytes(const fv_images *in) {
    return in->height * in->width * (size_t)pixel_bytes(format_of(in));
}
FV_INLINE const uint8_t *picture_at(const fv_images *in, size_t i) {
    return (const uint8_t *)in->pixels + i * picture_bytes(in);
}

static inline bool valid_size(size_t height, size_t width, pixel_format format) {
    bool sides = height && width && height <= FV_MAX_SIDE && width <= FV_MAX_SIDE;
    return sides && (double)height * (double)width * pixel_bytes(format) < 0x1p31;
}

static inline bool valid_images(const fv_images *in) {
    return in->channels >= 1 && in->channels <= 4 && (in->type == FV_PIXEL_U8 || in->type == FV_PIXEL_F32) &&
           valid_size(in->height, in->width, format_of(in));
}

/* Values are in the pixels' own units, in which this is white. */
FV_INLINE float full_scale(fv_pixel_type type) { return type == FV_PIXEL_U8 ? 255 : 1; }

FV_INLINE const void *value_at(const void *values, size_t i, fv_pixel_type type) {
    return (const uint8_t *)values + i * value_bytes(type);
}

/* min(count, LANES) values, from the ith. */
FV_INLINE vf load_values(const void *values, size_t i, size_t count, fv_pixel_type type) {
    const void *from = value_at(values, i, type);
    return type == FV_PIXEL_U8 ? vf_load_u8_n(from, count) : vf_load_n(from, count);
}

enum { ROWS = 4 }; /* filtered together, so that they share loads, and bytes are packed together */

/* Writes `lanes` values, from the ith, to each of the first `count` of ROWS. Bytes are rounded as by write_pixels. */
FV_INLINE void store_rows(void *out, size_t i, size_t pitch, const vf *values, size_t count, size_t lanes,
                          fv_pixel_type type) {
    vb bytes = vb_round(values);
#pragma GCC unroll 4
    for (size_t j = 0; j < ROWS; j++) {
        if (j >= count) break;
        if (type == FV_PIXEL_F32) vf_store_n((float *)out + i + j * pitch, values[j], lanes);
        else if (lanes >= LANES) memcpy((uint8_t *)out + i + j * pitch, (const uint8_t *)&bytes + j * LANES, LANES);
        else vf_store_u8_n((uint8_t *)out + i + j * pitch, values[j], lanes);
    }
}

/* The channel of a row's xth value. The vector form is for x below 2^15. */
FV_INLINE size_t channel_at(size_t x, size_t channels) { return channels == 3 ? (uint32_t)x % 3 : x & (channels - 1); }
FV_INLINE vi channels_of(vi x, size_t channels) {
    return channels == 3 ? x - (x * 21846 >> 16) * 3 : x & (int32_t)(channels - 1);
}

/* Moves LANES pixels of up to four bytes so that each group starts with four of them, and back. */
FV_INLINE vb spread_pixels(vb run, int bytes) {
    return GROUPS == 1 ? run : (vb)vi_permute((vi)run, (vi_iota() >> 2) * bytes + (vi_iota() & 3));
}
FV_INLINE vb close_pixels(vb groups, int bytes) {
    return GROUPS == 1 ? groups : (vb)vi_permute((vi)groups, vi_iota() / bytes * 4 + vi_iota() % bytes);
}

/* Picks for vb_shuffle that take the same bytes of each lane's own pixel. `first` is those of a group's first. */
FV_INLINE vb pixel_picks(uint32_t first, int bytes) {
    return (vb)((vu)(vi_iota() & 3) * (0x01010101u * (uint32_t)bytes) + first);
}

/* Writes min(count, LANES) pixels, whose channel c of a group's pixel p is its byte p * pixel_step + c * channel_step.
 */
FV_INLINE void write_bytes(uint8_t *to, vb v, size_t count, int bytes, int pixel_step, int channel_step) {
    vi picks = {0};
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        vi place = (vi_iota() & 3) * 4 + i;
        picks |= ((place / bytes * pixel_step + place % bytes * channel_step) & 15) << 8 * i;
    }
    vb run = close_pixels(vb_shuffle(v, (vb)picks), bytes);
    if (count >= LANES) vb_store_n(to, run, LANES * (size_t)bytes);
    else vb_store_n(to, run, count * (size_t)bytes);
}

/* In three vectors of RGB floats, no channel falls in one lane twice. So blending gathers a channel, out of order. */
#define RED_IN_SECOND(i) ((i) + ((LANES + (i)) % 3 == 0) * LANES)
#define RED_IN_THIRD(i) ((i) + ((2 * LANES + (i)) % 3 == 0) * LANES)

/* `a` in the lanes where the first vector is red, `b` where the second is, and `c` where the third is. */
FV_INLINE vf blend_thirds(vf a, vf b, vf c) { return SHUFFLE(SHUFFLE(a, b, RED_IN_SECOND), c, RED_IN_THIRD); }

FV_INLINE void split_rgb(vf *v) {
    const int turn = LANES % 3; /* from one channel to the next, how far on is the vector that holds a lane's value */
    vf parts[3] = {v[0], v[1], v[2]};
#pragma GCC unroll 3
    for (int c = 0; c < 3; c++) {
        vf mixed = blend_thirds(parts[c * turn % 3], parts[(c * turn + 1) % 3], parts[(c * turn + 2) % 3]);
        v[c] = vf_permute(mixed, vi_iota() * 3 + c);
    }
}

FV_INLINE void join_rgb(vf *v) {
    vf mixed[3];
#pragma GCC unroll 3
    for (int c = 0; c < 3; c++) mixed[c] = vf_permute(v[c], (vi_iota() - c) * 11); /* 3 × 11 is 1, modulo LANES */
#pragma GCC unroll 3
    for (int part = 0; part < 3; part++)
        v[part] = blend_thirds(mixed[part * LANES % 3], mixed[(part + 2) * LANES % 3], mixed[(part + 1) * LANES % 3]);
}

/* Up to LANES pixels, as one vector of values per channel. At most `size` bytes are read; zeros stand for the rest. */
FV_INLINE void read_pixels(vf *channels, const uint8_t *from, size_t size, pixel_format format) {
    const int count = format.channels;
    if (count == 1) {
        channels[0] = load_values(from, 0, size / (size_t)pixel_bytes(format), format.type);
    } else if (format.type == FV_PIXEL_U8) {
        vb groups = spread_pixels(vb_load_within(from, 0, size), count);
#pragma GCC unroll 4
        for (int c = 0; c < count; c++)
            channels[c] = vf_from((vi)vb_shuffle(groups, pixel_picks(0x80808000u + (uint32_t)c, count)));
    } else {
#pragma GCC unroll 4
        for (int c = 0; c < count; c++) channels[c] = (vf)vb_load_within(from, (size_t)c * sizeof(vf), size);
        if (count == 3) split_rgb(channels);
        else unzip(channels, count);
    }
}

/* Writes min(count, LANES) pixels. Bytes are rounded, and held to 0 to 255 from values that fit an int32. */
FV_INLINE void write_pixels(uint8_t *to, const vf *channels, size_t count, pixel_format format) {
    const size_t parts = (size_t)format.channels, values = fv_min(count, LANES) * parts;
    vf v[4];
#pragma GCC unroll 4
    for (size_t c = 0; c < 4; c++) v[c] = channels[fv_min(c, parts - 1)];
    if (format.type == FV_PIXEL_U8) {
        vb groups = vb_pack_groups((vi[]){vi_round(v[0]), vi_round(v[1]), vi_round(v[2]), vi_round(v[3])});
        write_bytes(to, groups, count, format.channels, 1, 4);
        return;
    }
    if (parts == 3) join_rgb(v);
    else zip(v, format.channels);
#pragma GCC unroll 4
    for (size_t part = 0; part < parts; part++)
        if (part * LANES < values) vf_store_n((float *)to + part * LANES, v[part], values - part * LANES);
}

/* As read_pixels, from 0 to 1. */
FV_INLINE void read_channels(vf *channels, const uint8_t *from, size_t size, pixel_format format) {
    read_pixels(channels, from, size, format);
#pragma GCC unroll 4
    for (int c = 0; c < format.channels; c++) channels[c] *= 1 / full_scale(format.type);
}

/* Where positions fall in a row of `size` that is reflected without repeating its ends. */
FV_INLINE vi reflect(vi positions, int32_t size) {
    int32_t period = 2 * (size - 1);
    positions = vi_select(positions < 0, -positions, positions);
    if (vi_any(positions > period)) positions = period ? positions % period : positions & 0;
    return vi_select(positions < size, positions, period - positions);
}

FV_INLINE int32_t reflect_one(int32_t position, int32_t size) {
    if (__builtin_expect((uint32_t)position < (uint32_t)size, 1)) return position;
    int32_t period = 2 * (size - 1), distance = position < 0 ? -position : position;
    if (distance > period) distance = period ? distance % period : 0;
    return distance < size ? distance : period - distance;
}

#endif
