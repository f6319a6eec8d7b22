/* Drawing and applying an fv_distortion. */
#ifndef FOVEAL_DISTORTION_H
#define FOVEAL_DISTORTION_H

#include "../core/random.h"
#include "../core/simd.h"
#include "strokes.h"

static inline fv_distortion draw_distortion(fv_random *random, const fv_stroke_jitter *jitter) {
    fv_distortion d;
    for (int k = 0; k < 16; k++) {
        for (int axis = 0; axis < 2; axis++) d.pulls[k][axis] = fv_random_within(random, jitter->bend);
    }
    d.widen = expf(fv_random_within(random, jitter->stretch));
    if (fv_random_chance(random, jitter->mirror)) d.widen = -d.widen;
    d.shear = fv_random_within(random, jitter->shear);
    float angle = fv_random_within(random, jitter->rotation) * (3.14159265f / 180);
    d.cosine = cosf(angle), d.sine = sinf(angle);
    return d;
}

FV_INLINE void cubic_weights(vf weights[4], vf t) {
    vf s = 1 - t;
    weights[0] = s * s * s, weights[1] = 3 * s * s * t, weights[2] = 3 * s * t * t, weights[3] = t * t * t;
}

/* Points of the unit square, which come out around the origin. */
FV_INLINE void distort(vf *x, vf *y, const fv_distortion *d) {
    vf across[4], down[4], u = *x - 0.5f, v = *y - 0.5f;
    cubic_weights(across, *x);
    cubic_weights(down, *y);
    for (int k = 0; k < 16; k++) {
        vf weight = down[k / 4] * across[k % 4];
        u += weight * d->pulls[k][0];
        v += weight * d->pulls[k][1];
    }
    u = u * d->widen + v * d->shear;
    *x = u * d->cosine - v * d->sine;
    *y = u * d->sine + v * d->cosine;
}

#endif
