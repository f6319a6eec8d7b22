/* A picture's features as bytes, for an int8 network. Private to this folder.
 *
 * In single precision, a few pictures in a hundred would have a byte that differs from the model file's, and the
 * layers would spread that into a visibly different probability. So this follows nn/pixels.py in double precision.
 */
#ifndef FOVEAL_NET_EXACT_FEATURES_H
#define FOVEAL_NET_EXACT_FEATURES_H

#include "../core/simd.h"

enum { REACH = 4, BLUR_UNIT = 1 << 22, FEATURE_PLANES = 5 };

static inline size_t plane_doubles(size_t size) { return (size + 2 * REACH) * (size + 2 * REACH); }

static inline void blur_weights(double weights[REACH + 1]) {
    double total = -1;
    for (int i = 0; i <= REACH; i++) total += 2 * (weights[i] = exp(-i * i / 8.));
    for (int i = 0; i <= REACH; i++) weights[i] = rint(weights[i] / total * BLUR_UNIT) / BLUR_UNIT;
}

static inline void blur_along(double *restrict out, const double *restrict in, size_t count, ptrdiff_t step,
                              const double *restrict weights) {
    for (size_t i = 0; i < count; i++, in++) {
        double sum = weights[0] * in[0];
        for (int k = 1; k <= REACH; k++) sum += weights[k] * (in[k * step] + in[-k * step]);
        out[i] = sum;
    }
}

/* `in` needs room for REACH rows above and below. */
static inline void blur_plane(double *out, double *in, double *spare, size_t size, const double *weights) {
    size_t pitch = size + 2 * REACH, bytes = size * sizeof(double);
    for (size_t k = 1; k <= REACH; k++) {
        memcpy(in - k * size, in + k * size, bytes);
        memcpy(in + (size - 1 + k) * size, in + (size - 1 - k) * size, bytes);
    }
    spare += REACH;
    for (size_t y = 0; y < size; y++) blur_along(spare + y * pitch, in + y * size, size, (ptrdiff_t)size, weights);
    for (double *row = spare; row < spare + size * pitch; row += pitch)
        for (size_t k = 1; k <= REACH; k++) *(row - k) = row[k], row[size - 1 + k] = row[size - 1 - k];
    for (size_t y = 0; y < size; y++) blur_along(out + y * size, spare + y * pitch, size, 1, weights);
}

/* The compiler may not reorder a sum, so the partial sums for its vectors are spelt out. */
static inline double mean_over(const double *values, size_t count) {
    double sums[16] = {0}, total = 0;
    size_t i = 0;
    for (; i + 16 <= count; i += 16)
        for (int k = 0; k < 16; k++) sums[k] += values[i + k];
    for (; i < count; i++) total += values[i];
    for (int k = 0; k < 16; k++) total += sums[k];
    return total / (double)count;
}

FV_INLINE double level_of(uint8_t byte) { return (float)byte * (1.f / 255); }
FV_INLINE double at_least(double value, double least) { return value > least ? value : least; }

/* As QuantizeLinear does it. */
static inline void round_to_bytes(uint8_t *out, const float *values, size_t count, float step, uint8_t zero) {
    for (size_t i = 0; i < count; i += LANES)
        vf_store_u8_n(out + i, vf_from(vi_round(vf_load_n(values + i, count - i) / step)) + (float)zero, count - i);
}

/* Each pixel's luma, and the sum of its three levels and of their squares. */
static inline void read_pixels(double *restrict luma, double *restrict sums, double *restrict squares,
                               const uint8_t *restrict rgb, size_t pixels) {
    for (size_t i = 0; i < pixels; i++) {
        double r = level_of(rgb[3 * i]), g = level_of(rgb[3 * i + 1]), b = level_of(rgb[3 * i + 2]);
        luma[i] = 0.299f * r + 0.587f * g + 0.114f * b, sums[i] = r + g + b, squares[i] = r * r + g * g + b * b;
    }
}

/* The feature for each level of a colour channel. */
static inline void colour_table(float table[256], const double *sums, const double *squares, size_t pixels) {
    double mean = mean_over(sums, pixels) / 3, variance = mean_over(squares, pixels) / 3 - mean * mean;
    double gain = 0.4 / sqrt(at_least(variance, 0.02 * 0.02));
    for (int i = 0; i < 256; i++) table[i] = (float)((level_of((uint8_t)i) - mean) * gain + (mean - 0.5));
}

/* Overwrites `luma`, and uses three planes of `memory`. */
static inline void local_contrast(float *out, double *luma, double *memory, size_t size, const double *weights) {
    size_t pixels = size * size;
    double *detail = memory, *spread = detail + plane_doubles(size), *spare = spread + plane_doubles(size);
    double corner = luma[0];
    for (size_t i = 0; i < pixels; i++) luma[i] -= corner;
    blur_plane(detail, luma, spare, size, weights);
    for (size_t i = 0; i < pixels; i++) detail[i] = luma[i] - detail[i], luma[i] = detail[i] * detail[i];
    blur_plane(spread, luma, spare, size, weights);
    for (size_t i = 0; i < pixels; i++) spread[i] = sqrt(spread[i]);
    double least = at_least(mean_over(spread, pixels), 1e-4);
    for (size_t i = 0; i < pixels; i++) out[i] = (float)(detail[i] / at_least(spread[i], least));
}

/* Rows of four bytes a pixel, `pitch` bytes apart. `memory` has FEATURE_PLANES planes. */
static inline void exact_features(uint8_t *out, size_t pitch, const uint8_t *rgb, size_t size, float step, uint8_t zero,
                                  const double *weights, double *memory) {
    size_t pixels = size * size, plane = plane_doubles(size);
    double *luma = memory + REACH * size, *sums = memory + plane, *squares = sums + plane;
    float table[256], *contrast = (float *)(memory + 4 * plane);
    uint8_t colours[256], *bytes = (uint8_t *)memory;
    read_pixels(luma, sums, squares, rgb, pixels);
    colour_table(table, sums, squares, pixels);
    round_to_bytes(colours, table, 256, step, zero);
    local_contrast(contrast, luma, memory + plane, size, weights);
    round_to_bytes(bytes, contrast, pixels, step, zero);
    for (size_t y = 0; y < size; y++, out += pitch)
        for (size_t x = 0; x < size; x++, rgb += 3) {
            uint32_t four = *bytes++ | colours[rgb[0]] << 8 | colours[rgb[1]] << 16 | (uint32_t)colours[rgb[2]] << 24;
            memcpy(out + 4 * x, &four, 4);
        }
}

#endif
