/* What the int8 convolutions share: their input and output, and the rounding of sums. Private to this folder. */
#ifndef FOVEAL_NET_INT8_PLANES_H
#define FOVEAL_NET_INT8_PLANES_H

#include "../core/simd_bytes.h"
#include "net.h"

enum { PANEL = 16 }; /* units are packed in groups of this many */

/* A square of pixels with the channels last, and with its padding stored around it. */
typedef struct {
    uint8_t *bytes;
    size_t side, channels, padding; /* the side is without the padding */
} plane;

FV_INLINE size_t pitch_of(plane p) { return (p.side + 2 * p.padding) * p.channels; }
FV_INLINE size_t bytes_of(plane p) { return (p.side + 2 * p.padding) * pitch_of(p); }
FV_INLINE uint8_t *first_pixel(plane p) { return p.bytes + p.padding * (pitch_of(p) + p.channels); }

/* Rounds the sums of a vector of units at 2 × 2 places, whose outputs lie `across` and `down` apart. Pooling first
 * leaves a quarter as many to round. */
FV_INLINE void store_block(uint8_t *to, size_t across, size_t down, const vi sums[4], vf scales, bool pooled) {
    vf four[4];
    for (int i = 0; i < 4; i++) four[i] = vf_from(sums[i]);
    if (pooled) vf_store_u8_n(to, vf_max(vf_max(four[0], four[1]), vf_max(four[2], four[3])) * scales, LANES);
    else
        for (int i = 0; i < 4; i++) vf_store_u8_n(to + (i >> 1) * down + (i & 1) * across, four[i] * scales, LANES);
}

#endif
