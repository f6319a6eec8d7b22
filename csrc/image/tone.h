/* Luma, moments and photometric changes, for tone.c and the fused batch. */
#ifndef FOVEAL_TONE_H
#define FOVEAL_TONE_H

#include "../core/simd_math.h"
#include "pixels.h"

static const float LEAST_DEVIATION = 1e-4f;

FV_INLINE vf luma_of(const vf *channels, int count) {
    return count < 3 ? channels[0] : 0.299f * channels[0] + 0.587f * channels[1] + 0.114f * channels[2];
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

FV_INLINE void apply_tone(vf *channels, int count, const fv_tone *tone, float mean_luma) {
    vf luma = luma_of(channels, count);
    const int colours = count < 3 ? 1 : 3;
#pragma GCC unroll 3
    for (int c = 0; c < colours; c++) {
        vf v = luma + (channels[c] - luma) * tone->saturation;
        v = vf_clamp((mean_luma + (v - mean_luma) * tone->contrast) * tone->gain[c], 0, 1);
        if (tone->gamma != 1) v = vf_select(v > 1e-30f, vf_exp(vf_log(v) * tone->gamma), (vf){0});
        channels[c] = v;
    }
}

#endif
