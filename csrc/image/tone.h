/* Luma, moments and photometric changes, for tone.c and the fused batch. */
#ifndef FOVEAL_TONE_H
#define FOVEAL_TONE_H

#include "../core/simd_math.h"
#include "pixels.h"

static const float LEAST_DEVIATION = 1e-4f;

static const float LUMA[3] = {0.299f, 0.587f, 0.114f};

FV_INLINE vf luma_of(const vf *channels, int count) {
    return count < 3 ? channels[0] : LUMA[0] * channels[0] + LUMA[1] * channels[1] + LUMA[2] * channels[2];
}

/* Sums are taken about a typical value, so that a small deviation survives a large mean. */
typedef struct {
    double origin, sum, squares;
} moments;

static inline float mean_of(moments m, size_t count) { return (float)(m.origin + m.sum / (double)count); }

static inline float deviation_of(moments m, size_t count) {
    double offset = m.sum / (double)count;
    return (float)sqrt(fmax(m.squares / (double)count - offset * offset, 0));
}

/* A colour after the tone's saturation, contrast and gain. */
FV_INLINE vf relit(vf own, vf luma, const fv_tone *tone, int channel, float mean_luma) {
    float gain = tone->gain[channel], slope = gain * tone->contrast;
    return own * (slope * tone->saturation) + (luma * (slope * (1 - tone->saturation)) + (gain - slope) * mean_luma);
}

/* Values, and the mean, run from 0 to `white`. */
FV_INLINE void apply_tone(vf *channels, int count, const fv_tone *tone, float mean_luma, float white) {
    vf luma = luma_of(channels, count);
    const int colours = count < 3 ? 1 : 3;
#pragma GCC unroll 3
    for (int c = 0; c < colours; c++) channels[c] = vf_clamp(relit(channels[c], luma, tone, c, mean_luma), 0, white);
    if (tone->gamma == 1) return;
#pragma GCC unroll 3
    for (int c = 0; c < colours; c++) channels[c] = vf_unit_power(channels[c] * (1 / white), tone->gamma) * white;
}

#endif
