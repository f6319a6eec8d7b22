/* 3 × 3 convolutions by Winograd's F(2 × 2, 3 × 3) (Lavin and Gray 2016), for processors that cannot multiply bytes.
 *
 * A tile of 2 × 2 outputs takes 16 products for each channel in place of 36. With the filter's transform doubled along
 * each axis, everything is a whole number that fits 16 bits, and a sum comes out as exactly four times the direct one.
 * Private to this folder.
 */
#ifndef FOVEAL_NET_INT8_WINOGRAD_H
#define FOVEAL_NET_INT8_WINOGRAD_H

#include "int8_planes.h"

enum {
    TERMS = 16,           /* of a transformed tile or filter */
    TILES = 16,           /* that are transformed at a time, and share each load of the filters from the cache */
    TOGETHER = LANES / 2, /* tiles whose sums for a panel fill eight registers */
    VECTORS = PANEL / LANES,
    MOST_CHANNELS = 1024, /* so that four times a sum fits 32 bits */
};

/* A panel's worth of channels, whatever the width of the registers. */
typedef int16_t channel_words __attribute__((vector_size(2 * PANEL), aligned(2), may_alias));

static inline bool suits_winograd(const fv_int8_layer *layer, size_t channels) {
    return layer->kernel == 3 && layer->stride == 1 && channels % PANEL == 0 && channels <= MOST_CHANNELS;
}

static inline size_t winograd_bytes(size_t channels) {
    return TERMS * TILES * (PANEL * sizeof(int32_t) + channels * sizeof(int16_t));
}

/* Gives [units / PANEL][TERMS][channels / 2][PANEL][2]. */
static inline void transform_filters(int16_t *out, const fv_int8_layer *layer, size_t channels) {
    static const int doubled[4][3] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
    for (size_t unit = 0; unit < layer->units; unit++)
        for (size_t c = 0; c < channels; c++) {
            size_t panel = unit / PANEL * channels * PANEL, lane = unit % PANEL;
            const int8_t *filter = layer->weights + 9 * panel + (c / 4 * PANEL + lane) * 4 + c % 4;
            int16_t *terms = out + TERMS * panel + (c / 2 * PANEL + lane) * 2 + c % 2;
#pragma GCC unroll 16
            for (size_t term = 0; term < TERMS; term++) {
                int sum = 0;
                for (size_t k = 0; k < 9; k++)
                    sum += doubled[term / 4][k / 3] * doubled[term % 4][k % 3] * filter[k * channels * PANEL];
                terms[term * channels * PANEL] = (int16_t)sum;
            }
        }
}

FV_INLINE void transform_line(channel_words *v, int step) {
    channel_words a = v[0], b = v[step], c = v[2 * step], d = v[3 * step];
    v[0] = a - c, v[step] = b + c, v[2 * step] = c - b, v[3 * step] = b - d;
}

/* The 4 × 4 pixels from `corner`, to [TERMS][channels / PANEL][TILES][PANEL]. */
FV_INLINE void transform_tile(int16_t *out, const uint8_t *corner, size_t pitch, size_t channels) {
    for (size_t c = 0; c < channels; c += PANEL) {
        channel_words v[TERMS];
#pragma GCC unroll 4
        for (int y = 0; y < 4; y++) {
            for (int x = 0; x < 4; x++) widen_16_bytes(&v[4 * y + x], corner + y * pitch + x * channels + c);
            transform_line(v + 4 * y, 1);
        }
#pragma GCC unroll 4
        for (int x = 0; x < 4; x++) {
            transform_line(v + x, 4);
            for (int term = x; term < TERMS; term += 4) *(channel_words *)(out + (term * channels + c) * TILES) = v[term];
        }
    }
}

/* One term of TOGETHER tiles, for a panel of units. Sums may wrap, since only the final ones need to fit. */
FV_INLINE void multiply_term(vu sums[][TERMS][VECTORS], size_t term, const int16_t *tiles, const int16_t *filters,
                             size_t channels) {
    vu totals[TOGETHER][VECTORS] = {{{0}}};
    for (size_t c = 0; c < channels; c += PANEL, tiles += TILES * PANEL)
        for (size_t pair = 0; pair < PANEL; pair += 2, filters += 2 * PANEL)
#pragma GCC unroll 8
            for (int t = 0; t < TOGETHER; t++) {
                int32_t two;
                memcpy(&two, tiles + t * PANEL + pair, 4);
                for (int v = 0; v < VECTORS; v++) {
                    totals[t][v] += (vu)vh_dot((vh)vi_splat(two), (vh)vb_load(filters + 2 * v * LANES));
                    FV_KEEP_IN_REGISTER(totals[t][v]);
                }
            }
    for (int t = 0; t < TOGETHER; t++)
        for (int v = 0; v < VECTORS; v++) sums[t][term][v] = totals[t][v];
}

FV_INLINE void untransform_tile(vi out[4], vu terms[TERMS][VECTORS], int v, vi biases) {
    vu rows[2][4];
    for (int x = 0; x < 4; x++) {
        rows[0][x] = terms[x][v] + terms[4 + x][v] + terms[8 + x][v];
        rows[1][x] = terms[4 + x][v] - terms[8 + x][v] - terms[12 + x][v];
    }
    for (int y = 0; y < 2; y++) {
        out[2 * y] = (vi)((vu)((vi)(rows[y][0] + rows[y][1] + rows[y][2]) >> 2) + (vu)biases);
        out[2 * y + 1] = (vi)((vu)((vi)(rows[y][1] - rows[y][2] - rows[y][3]) >> 2) + (vu)biases);
    }
}

/* For an output of at least 2 × 2 before pooling. `memory` has winograd_bytes, and is aligned for vectors. */
static __attribute__((noinline)) void convolve_winograd(plane out, plane in, fv_int8_layer layer, void *memory) {
    vu(*sums)[TERMS][VECTORS] = memory;
    int16_t *tiles = (int16_t *)(sums + TILES);
    const size_t side = out.side << layer.pooled, across = (side + 1) / 2, pitch = pitch_of(out);
    for (size_t first = 0, row = 0, column = 0; first < across * across; first += TILES) {
        size_t count = fv_min(TILES, across * across - first), rounded = (count + TOGETHER - 1) / TOGETHER * TOGETHER;
        uint8_t *targets[TILES];
        for (size_t t = 0; t < rounded; t++) {
            size_t y = fv_min(row, side - 2), x = fv_min(column, side - 2); /* an odd side's last tile overlaps */
            transform_tile(tiles + t * PANEL, in.bytes + y * pitch_of(in) + x * in.channels, pitch_of(in), in.channels);
            targets[t] = first_pixel(out) + (y >> layer.pooled) * pitch + (x >> layer.pooled) * out.channels;
            if ((column += 2) >= side) column = 0, row += 2;
        }
        const int16_t *filters = layer.transformed;
        for (size_t unit = 0; unit < layer.units; unit += PANEL) {
            for (size_t term = 0; term < TERMS; term++, filters += in.channels * PANEL)
                for (size_t t = 0; t < rounded; t += TOGETHER)
                    multiply_term(sums + t, term, tiles + term * in.channels * TILES + t * PANEL, filters, in.channels);
            for (size_t t = 0; t < count; t++)
                for (int v = 0; v < VECTORS; v++) {
                    size_t at = unit + (size_t)v * LANES;
                    vi block[4];
                    untransform_tile(block, sums[t], v, vi_load(layer.biases + at));
                    store_block(targets[t] + at, out.channels, pitch, block, vf_load(layer.scales + at), layer.pooled);
                }
        }
    }
}

#endif
