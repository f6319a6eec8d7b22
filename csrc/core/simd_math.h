/* Exponential and logarithm of vectors, to a few units in the last place. */
#ifndef FOVEAL_SIMD_MATH_H
#define FOVEAL_SIMD_MATH_H

#include "simd.h"

/* ln 2 in two parts, the first with so few bits that multiples of it are exact. */
#define FV_LN2_HIGH 0.693359375f
#define FV_LN2_LOW -2.12194440e-4f

/* For x up to 88. Gives 0 below about -87.7, and NaN for NaN. */
FV_INLINE vf vf_exp_bounded(vf x) {
    /* Adding 1.5 * 2^23 rounds to a whole number, left in the low bits; the 127 makes those a float's exponent. */
    const float rounder = 0x1.8p23f + 127;
    x = vf_max(vf_splat(-88), x);
    vf biased = x * 1.44269504f + rounder, twos = biased - rounder;
    vf r = x - twos * FV_LN2_HIGH - twos * FV_LN2_LOW;
    /* Fitted for the least relative error, 1e-7, and grouped in pairs to shorten the chain of dependent steps. */
    vf r2 = r * r;
    vf series = (1 + r) + r2 * ((0.499992305f + r * 0.166671151f) + r2 * (0.0418902969f + r * 0.00831252116f));
    return series * (vf)((vu)biased << 23);
}

/* Gives 0 below about -87.7 and for NaN, and stays finite above 88. */
FV_INLINE vf vf_exp(vf x) { return vf_exp_bounded(vf_clamp(x, -88, 88)); }

/* For normal, positive x. With x = m 2^e and m near 1, ln m = 2 artanh((m - 1) / (m + 1)). */
FV_INLINE vf vf_log(vf x) {
    const int32_t root_half = 0x3F3504F3;
    vi twos = (vi)((vu)x - root_half) >> 23;
    vf m = (vf)((vu)x - ((vu)twos << 23));
    vf s = (m - 1) / (m + 1), s2 = s * s;
    vf series = s * (2 + s2 * (2.f / 3 + s2 * (2.f / 5 + s2 * (2.f / 7 + s2 * (2.f / 9)))));
    return series + vf_from(twos) * FV_LN2_LOW + vf_from(twos) * FV_LN2_HIGH;
}

/* These two are within about 1e-6, need no division, and take half the steps of vf_log and vf_exp. */

/* Gives NaN for x below 1e-30. */
FV_INLINE vf vf_rough_log2(vf x) {
    const int32_t root_half = 0x3F3504F3;
    vi twos = (vi)((vu)x - root_half) >> 23;
    vf m = (vf)((vu)x - ((vu)twos << 23)) - 1;
    vf series =
        1.44269739f +
        m * (-0.721371439f +
             m * (0.48057291f + m * (-0.359091145f + m * (0.296108054f + m * (-0.271650233f + m * 0.173154387f)))));
    return (vf)((vi)(m * series + vf_from(twos)) | (x <= 1e-30f));
}

/* For x up to 0. Gives 0 for NaN. */
FV_INLINE vf vf_rough_exp2(vf x) {
    const float rounder = 0x1.8p23f + 127;
    x = vf_max(x, vf_splat(-127));
    vf biased = x + rounder, r = x - (biased - rounder);
    vf series =
        1 + r * (0.693146978f + r * (0.240222421f + r * (0.0555073375f + r * (0.00967151287f + r * 0.00132647239f))));
    return series * (vf)((vu)biased << 23);
}

#endif
