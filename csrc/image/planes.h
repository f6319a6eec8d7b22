/* A picture in working memory: one plane of floats per channel, in rows of whole vectors. */
#ifndef FOVEAL_PLANES_H
#define FOVEAL_PLANES_H

#include "pixels.h"

/* The lanes between `width` and `pitch` hold anything, and are masked out of sums. */
typedef struct {
    size_t height, width, pitch;
    size_t size; /* from one plane to the next, with room to read two vectors past the last row */
} grid;

static inline grid grid_of(size_t height, size_t width) {
    size_t pitch = fv_padded(width);
    if (pitch % 256 == 0) pitch += LANES; /* or a column would fall into a few cache sets */
    return (grid){height, width, pitch, height * pitch + 2 * LANES};
}

/* Visits every vector of a plane: `at` is its offset and `x` its column. */
#define FOR_VECTORS(g, x, at)                                                                                          \
    for (size_t row_ = 0; row_ < (g).height * (g).pitch; row_ += (g).pitch)                                            \
        for (size_t x = 0, at = row_; x < (g).width; x += LANES, at += LANES)

FV_INLINE vf within_width(vf v, grid g, size_t x) { return (vf)((vi)v & (vi_iota() < (int32_t)(g.width - x))); }

/* Rows whose first pixel is `from`, of a run that has `size` bytes left. */
FV_INLINE void load_planes(float *planes, grid g, const uint8_t *from, size_t size, pixel_format format) {
    for (size_t y = 0; y < g.height; y++)
        for (size_t x = 0; x < g.width; x += LANES) {
            size_t offset = (y * g.width + x) * (size_t)pixel_bytes(format);
            vf channels[4];
            read_channels(channels, from + offset, size - offset, format);
            for (int c = 0; c < format.channels; c++)
                vf_store(planes + (size_t)c * g.size + y * g.pitch + x, channels[c]);
        }
}

#endif
