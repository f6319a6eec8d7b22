/* Moving interleaved pixels in and out of vectors.
 *
 * In a vector a pixel is one 32-bit word in each of its layers: bytes share a single layer, and floats take a
 * layer per channel. So whatever only moves pixels about is written once for all formats.
 */
#ifndef FOVEAL_PIXELS_H
#define FOVEAL_PIXELS_H

#include "../core/simd.h"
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
    switch ((int)(type) * 4 + (int)(channels)) {                                                                       \
        FORMAT_CASES(FV_PIXEL_U8, statement) FORMAT_CASES(FV_PIXEL_F32, statement)                                     \
    }

FV_INLINE pixel_format format_of(const fv_images *in) { return (pixel_format){in->type, (int)in->channels}; }
FV_INLINE int layer_count(pixel_format format) { return format.type == FV_PIXEL_U8 ? 1 : format.channels; }
FV_INLINE int pixel_bytes(pixel_format format) { return format.channels * (format.type == FV_PIXEL_U8 ? 1 : 4); }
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

/* A vector from `offset` bytes into a run of `size`, with zeros past its end. */
FV_INLINE vi load_within(const uint8_t *run, size_t offset, size_t size) {
    vi v = {0};
    if (__builtin_expect(offset + sizeof v <= size, 1)) {
        memcpy(&v, run + offset, sizeof v);
        return v;
    }
    vi partial = {0};
    if (offset < size) memcpy(&partial, run + offset, size - offset);
    return partial;
}

FV_INLINE void store_bytes(uint8_t *to, vi v, size_t count) {
    if (count >= sizeof v) memcpy(to, &v, sizeof v);
#if LANES == 16
    else _mm512_mask_storeu_epi8(to, (1ull << count) - 1, (__m512i)v);
#else
    else memcpy(to, &v, count);
#endif
}

/* One layer of pixels `picks`, each below LANES, counted from `from`. At most `size` bytes are read.
 * Bytes of a word beyond the format's channels are unspecified. */
FV_INLINE vi read_layer(const uint8_t *from, size_t size, vi picks, int layer, pixel_format format) {
    int bytes = pixel_bytes(format);
    vi offsets = picks * bytes + 4 * layer, words = offsets >> 2, first = load_within(from, 0, size);
    if (bytes <= 4) {
        vu low = (vu)vi_permute2(first, first, words), shift = (vu)(offsets & 3) * 8;
        if (bytes != 3) return (vi)(low >> shift);
        return (vi)(low >> shift | (vu)vi_permute2(first, first, words + 1) << 8 << (24 - shift));
    }
    vi near = vi_permute2(first, load_within(from, sizeof(vi), size), words);
    if (bytes == 8) return near;
    vi third = load_within(from, 2 * sizeof(vi), size);
    vi far = vi_permute2(third, bytes == 12 ? third : load_within(from, 3 * sizeof(vi), size), words);
    return vi_select(words < 2 * LANES, near, far);
}

/* Writes min(count, LANES) pixels. Bytes of a word beyond the format's channels must be zero. */
FV_INLINE void write_layers(uint8_t *to, const vi *layers, size_t count, pixel_format format) {
    const int bytes = pixel_bytes(format), channels = format.channels;
    size_t size = fv_min(count, LANES) * (size_t)bytes;
    if (bytes == 1) {
        vf_store_u8_n(to, vf_from(layers[0]), count);
    } else if (bytes < 4) {
        vi pixel = vi_iota() * 4 / bytes;
        vu skipped = (vu)(vi_iota() * 4 % bytes) * 8;
        vu low = (vu)vi_permute2(layers[0], layers[0], pixel), high = (vu)vi_permute2(layers[0], layers[0], pixel + 1);
        vi packed = (vi)(low >> skipped | high << ((uint32_t)bytes * 8 - skipped));
        if (count >= LANES) store_bytes(to, packed, LANES * (size_t)bytes);
        else store_bytes(to, packed, size);
    } else if (bytes == 4) {
        vf_store_n((float *)to, (vf)layers[0], count);
    } else {
#pragma GCC unroll 4
        for (int part = 0; part < channels; part++) {
            vi element = vi_iota() + part * LANES, channel = element % channels;
            vi source = element / channels + (channel & 1) * LANES;
            vi words = vi_permute2(layers[0], layers[1], source);
            if (channels > 2)
                words = vi_select(channel < 2, words, vi_permute2(layers[2], layers[channels - 1], source));
            size_t done = (size_t)part * sizeof(vi);
            if (done < size) vf_store_n((float *)(to + done), (vf)words, (size - done) / 4);
        }
    }
}

FV_INLINE vf byte_of(vi words, int channel) { return vf_from(words >> 8 * channel & 255); }

/* Up to LANES pixels, as one vector of 0 to 1 per channel. */
FV_INLINE void read_channels(vf *channels, const uint8_t *from, size_t size, pixel_format format) {
#pragma GCC unroll 4
    for (int c = 0; c < format.channels; c++) {
        if (pixel_bytes(format) == 1) channels[c] = vf_load_u8_n(from, size) * (1.f / 255);
        else if (pixel_bytes(format) == 4 && format.channels == 1)
            channels[c] = vf_load_n((const float *)from, size / 4);
        else if (format.type == FV_PIXEL_F32) channels[c] = (vf)read_layer(from, size, vi_iota(), c, format);
        else channels[c] = byte_of(read_layer(from, size, vi_iota(), 0, format), c) * (1.f / 255);
    }
}

FV_INLINE void write_channels(uint8_t *to, const vf *channels, size_t count, pixel_format format) {
    vi layers[4] = {{0}};
#pragma GCC unroll 4
    for (int c = 0; c < format.channels; c++) {
        if (format.type == FV_PIXEL_F32) layers[c] = (vi)channels[c];
        else layers[0] |= (vi)((vu)vi_round(vf_clamp(channels[c] * 255, 0, 255)) << 8 * c);
    }
    write_layers(to, layers, count, format);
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
