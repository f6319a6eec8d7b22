/* The arithmetic of the focal loss, on a tile with one sample in each lane.
 *
 * p is a class's probability and q is 1 - p. Neither is found by subtraction where that would cancel, and their
 * logarithms come from the logits, so saturated samples keep both their precision and a finite gradient.
 */
#ifndef FOVEAL_FOCAL_TERMS_H
#define FOVEAL_FOCAL_TERMS_H

#include "../core/simd_math.h"
#include "tile.h"

/* Stands in for -infinity, so that a masked class times a zero target is zero. */
#define LOWEST_LOGIT -1e30f

typedef struct {
    vf *x;                /* [classes]: logits on entry, their gradient on return */
    vf *y;                /* [classes]: multi-hot targets */
    vf *spare;            /* [classes] */
    const float *weights; /* [classes]: the factor of each class's term */
    size_t classes;
    float gamma;
    vi labelled;
    vf scale; /* the factor of each sample; zero where it is unlabelled */
} focal_tile;

/* A function's value and its derivative. */
typedef struct {
    vf value, slope;
} sloped;

/* miss^gamma, for a miss of 0 to 1. */
FV_INLINE sloped focus(vf miss, float gamma) {
    if (gamma == 2) return (sloped){miss * miss, miss + miss};
    if (gamma == 0) return (sloped){vf_splat(1), vf_splat(0)};
    if (gamma == 1) return (sloped){miss, vf_splat(1)};
    miss = vf_max(miss, vf_splat(1e-30f)); /* below gamma 1, the slope at 0 is infinite */
    vf power = vf_exp(gamma * vf_log(miss));
    return (sloped){power, gamma * power / miss};
}

/* ln((1 + s) / (1 - s)) for s of 0 to 1/3. Unlike vf_log, it keeps its precision as the result nears 0. */
FV_INLINE vf log_ratio(vf s) {
    vf s2 = s * s;
    return s * (2 + s2 * (2.f / 3 + s2 * (2.f / 5 + s2 * (2.f / 7 + s2 * (2.f / 9 + s2 * (2.f / 11 + s2 * (2.f / 13)))))));
}

/* ln(1 + u), given 1 / (1 + u). The second term restores what the addition rounded away. */
FV_INLINE vf log_one_plus(vf u, vf inverse) { return vf_log(1 + u) + (u - ((1 + u) - 1)) * inverse; }

/* A logit made safe for arithmetic. vf_exp and vf_max drop NaN, so it travels in `scale` instead. */
FV_INLINE vf admit(vf x, vi labelled, vf *scale) {
    x = only(labelled, vf_max(vf_splat(LOWEST_LOGIT), x));
    *scale += x * 0;
    return x;
}

/* A true class's loss, and its slope against -ln p. */
FV_INLINE sloped true_class(vf p, vf q, vf minus_log_p, float gamma) {
    sloped f = focus(q, gamma);
    return (sloped){f.value * minus_log_p, f.value + f.slope * p * minus_log_p};
}

/* The loss of one class's yes or no, and its slope against ln(p / q). */
FV_INLINE sloped against_rest(vf y, vf p, vf q, vf minus_log_p, vf minus_log_q, float gamma) {
    vf no = 1 - y, entropy = y * minus_log_p + no * minus_log_q;
    sloped f = focus(y * q + no * p, gamma);
    return (sloped){f.value * entropy, f.value * (no * p - y * q) + f.slope * (p * q) * ((no - y) * entropy)};
}

FV_INLINE vf sigmoid_losses(focal_tile t) {
    vf loss = {0};
    for (size_t c = 0; c < t.classes; c++) {
        vf scale = t.scale * t.weights[c], x = admit(t.x[c], t.labelled, &scale);
        vf e = vf_exp(-vf_abs(x)), inverse = 1 / ((1 + e) * (2 + e));
        vf greater = inverse * (2 + e), lesser = greater * e, log_sum = log_ratio(inverse * (1 + e) * e);
        vi positive = x > 0;
        sloped term = against_rest(t.y[c], vf_select(positive, greater, lesser), vf_select(positive, lesser, greater),
                                   log_sum - only(~positive, x), log_sum + only(positive, x), t.gamma);
        loss += scale * term.value;
        t.x[c] = scale * term.slope;
    }
    return loss;
}

/* Softmax with one true class a sample, which needs one logarithm and one power in all. Ignores y and weights. */
FV_INLINE vf softmax_index_losses(focal_tile t, vi label) {
    vf top = vf_splat(LOWEST_LOGIT), own = {0}, own_exp = {0}, rest = {0};
    for (size_t c = 0; c < t.classes; c++) {
        t.x[c] = admit(t.x[c], t.labelled, &t.scale);
        top = vf_max(t.x[c], top);
    }
    for (size_t c = 0; c < t.classes; c++) {
        vi is_own = label == (int32_t)c;
        vf shifted = t.x[c] - top, e = t.x[c] = vf_exp(shifted);
        own = vf_select(is_own, shifted, own);
        own_exp = vf_select(is_own, e, own_exp);
        rest += only(~is_own, e);
    }
    vf inverse = 1 / (own_exp + rest), q = rest * inverse;
    sloped term = true_class(own_exp * inverse, q, log_one_plus(rest + (own_exp - 1), inverse) - own, t.gamma);
    vf slope = t.scale * term.slope, own_slope = -slope * q, other_slope = slope * inverse;
    for (size_t c = 0; c < t.classes; c++) t.x[c] = vf_select(label == (int32_t)c, own_slope, other_slope * t.x[c]);
    return t.scale * term.value;
}

/* Softmax with multi-hot targets, scoring the true classes alone or every class against the rest.
 *
 * Only the top class can have a q near 0. The others' exponentials are therefore taken relative to the runner-up, which
 * gives ln q of the top class, and each other's share of that q, however far ahead it is.
 */
FV_INLINE vf softmax_losses(focal_tile t, bool score_all) {
    vf top = vf_splat(LOWEST_LOGIT), second = top, others = {0};
    vi top_class = {0};
    for (size_t c = 0; c < t.classes; c++) {
        vf x = t.x[c] = admit(t.x[c], t.labelled, &t.scale);
        top_class = vi_select(x > top, vi_splat((int32_t)c), top_class);
        second = vf_max(vf_min(x, top), second);
        top = vf_max(x, top);
    }
    for (size_t c = 0; c < t.classes; c++) others += t.spare[c] = only(top_class != (int32_t)c, vf_exp(t.x[c] - second));

    vf lead = vf_exp(second - top), top_p = 1 / (1 + lead * others), to_p = lead * top_p, top_q = to_p * others;
    vf log_sum = log_one_plus(lead * others, top_p);
    others = vf_max(others, vf_splat(1)); /* it is 0 when there is only one class */
    vf top_minus_log_q = score_all ? (top - second) + (log_sum - vf_log(others)) : log_sum;

    /* A class's pull is its slope against ln(p / q), divided by q unless it is the top class. */
    vf loss = {0}, top_pull = {0}, other_pulls = {0};
    for (size_t c = 0; c < t.classes; c++) {
        vi is_top = top_class == (int32_t)c;
        vf other_p = t.spare[c] * to_p, other_q = 1 - other_p, minus_log_p = log_sum + (top - t.x[c]);
        vf p = vf_select(is_top, top_p, other_p), q = vf_select(is_top, top_q, other_q), pull;
        if (score_all) {
            vf inverse = 1 / (other_q * (2 - other_p));
            vf minus_log_q = vf_select(is_top, top_minus_log_q, log_ratio(other_p * other_q * inverse));
            sloped term = against_rest(t.y[c], p, q, minus_log_p, minus_log_q, t.gamma);
            loss += t.weights[c] * term.value;
            pull = t.weights[c] * term.slope * ((2 - other_p) * inverse);
        } else {
            sloped term = true_class(p, q, minus_log_p, t.gamma);
            loss += t.weights[c] * t.y[c] * term.value;
            pull = -t.weights[c] * t.y[c] * term.slope * vf_select(is_top, top_q, vf_splat(1));
        }
        top_pull = vf_select(is_top, pull, top_pull);
        other_pulls += only(~is_top, pull);
        t.x[c] = pull;
    }
    vf on_top = top_p * other_pulls, on_others = to_p * other_pulls + top_pull / others;
    for (size_t c = 0; c < t.classes; c++)
        t.x[c] = t.scale * (t.x[c] - vf_select(top_class == (int32_t)c, on_top, t.spare[c] * on_others));
    return t.scale * loss;
}

#endif
