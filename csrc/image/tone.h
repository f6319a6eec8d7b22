/* Luma, moments and photometric changes, for tone.c and the fused batch. */
#ifndef FOVEAL_TONE_H
#define FOVEAL_TONE_H

#include "../core/simd_math.h"
#include "pixels.h"

static const float LEAST_DEVIATION = 1e-4f;

static const float LUMA[3] = {0.299f, 0.587f, 0.114f};

/* How many channels are not alpha. */
FV_INLINE int colours_of(int channels) { return channels < 3 ? 1 : 3; }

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

/* The same for a vector of pixels. */
FV_INLINE void relight(vf *channels, int count, const fv_tone *tone, float mean_luma) {
    const vf luma = luma_of(channels, count);
    for (int c = 0; c < colours_of(count); c++) channels[c] = relit(channels[c], luma, tone, c, mean_luma);
}

/* On `count` vectors, which it first holds to 0 to `white`. In one loop, the chain of dependent steps would be too long
 * for the processor to overlap one vector's with the next one's. */
FV_INLINE void apply_gamma(vf *values, size_t count, float gamma, float white) {
    if (gamma == 1) return;
    for (size_t i = 0; i < count; i++) values[i] = vf_rough_log2(vf_clamp(values[i], 0, white) * (1 / white));
    for (size_t i = 0; i < count; i++) values[i] = vf_rough_exp2(values[i] * gamma) * white;
}

#endif
