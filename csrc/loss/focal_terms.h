/* The arithmetic of the focal loss, on a strip of tiles with one sample in each lane.
 *
 * p is a class's probability and q is 1 - p. Neither is found by subtraction where that would cancel, and their
 * logarithms come from the logits, so saturated samples keep both their precision and a finite gradient.
 *
 * Each step is a loop of its own over the whole strip. One loop through them all would be a chain of dependent
 * instructions too long for the processor to overlap with the next, and takes about twice the time.
 */
#ifndef FOVEAL_FOCAL_TERMS_H
#define FOVEAL_FOCAL_TERMS_H

#include "../core/simd_math.h"
#include "tile.h"

/* Stands in for -infinity, so that a masked class times a zero target is zero. */
#define LOWEST_LOGIT -1e30f

enum { MAX_TILES = 8 };

typedef struct {
    size_t tiles, classes;
    const float *weights; /* [classes]: the factor of each class's term */
    vf *x;                /* [tiles, classes]: logits on entry, their gradient on return */
    vf *y;                /* [tiles, classes]: multi-hot targets */
    vf *exps, *logs;      /* [tiles, classes]: working space */
    vi label[MAX_TILES];  /* index targets */
    vi labelled[MAX_TILES];
    vf scale[MAX_TILES]; /* the factor of each sample; zero where it is unlabelled */
    vf losses[MAX_TILES];
} focal_strip;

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
    vf power = vf_exp_bounded(gamma * vf_log(miss));
    return (sloped){power, gamma * power / miss};
}

/* ln((1 + s) / (1 - s)) for s of 0 to 1/3, fitted to 2e-7. Unlike vf_log, it keeps its precision near 0. */
FV_INLINE vf log_ratio(vf s) {
    vf s2 = s * s;
    return s * (2 + s2 * (0.666734844f + s2 * (0.396359295f + s2 * 0.339838735f)));
}

/* ln(1 + u), given 1 / (1 + u). The second term restores what the addition rounded away. */
FV_INLINE vf log_one_plus(vf u, vf inverse) { return vf_log(1 + u) + (u - ((1 + u) - 1)) * inverse; }

/* A logit made safe to multiply by zero. NaN passes where the sample is labelled, so that it shows in the result. */
FV_INLINE vf admit(vf x, vi labelled) { return only(labelled, vf_max(vf_splat(LOWEST_LOGIT), x)); }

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

/* Fills s->exps with the lesser of p and q, and s->logs with -ln of the greater, for `count` vectors of logits. */
FV_INLINE void sigmoid_parts(focal_strip *s, const float *logits, size_t count) {
    vf *lesser = s->exps, *log_sum = s->logs;
    for (size_t i = 0; i < count; i++) lesser[i] = vf_exp_bounded(-vf_abs(vf_load(logits + i * LANES)));
    for (size_t i = 0; i < count; i++) {
        vf e = lesser[i];
        lesser[i] = e / (1 + e);
        log_sum[i] = log_ratio(e / (2 + e));
    }
}

/* One logit's loss and its slope, from its parts. */
FV_INLINE sloped sigmoid_term(vf logit, vf y, vf lesser, vf log_sum, float gamma) {
    /* Reflected so that the logit is never positive, which makes p the lesser. */
    logit = vf_max(vf_splat(LOWEST_LOGIT), logit);
    vf flipped = vf_select(logit > 0, 1 - y, y);
    sloped term = against_rest(flipped, lesser, 1 - lesser, log_sum + vf_abs(logit), log_sum, gamma);
    return (sloped){term.value, vf_select(logit > 0, -term.slope, term.slope)};
}

FV_INLINE void sigmoid_losses(focal_strip *s, float gamma) {
    const size_t tiles = s->tiles, classes = s->classes;
    vf *x = s->x, *y = s->y, *lesser = s->exps, *log_sum = s->logs;
    const float *weights = s->weights;
    sigmoid_parts(s, (const float *)x, tiles * classes);
    for (size_t t = 0, i = 0; t < tiles; t++) {
        vf loss = {0}, scale = s->scale[t];
        vi labelled = s->labelled[t];
        for (size_t c = 0; c < classes; c++, i++) {
            sloped term = sigmoid_term(x[i], y[i], lesser[i], log_sum[i], gamma);
            loss += weights[c] * term.value;
            x[i] = only(labelled, scale * weights[c] * term.slope);
        }
        s->losses[t] = only(labelled, scale * loss);
    }
}

/* The sum of the losses of `count` vectors of logits as they lie in memory, each with its own target and factor.
 * `gradient` may be NULL. */
FV_INLINE vf sigmoid_run(focal_strip *s, float *gradient, const float *logits, const float *y, const vf *factors,
                         size_t count, float gamma) {
    const vf *lesser = s->exps, *log_sum = s->logs;
    vf loss = {0};
    sigmoid_parts(s, logits, count);
    for (size_t i = 0, at = 0; i < count; i++, at += LANES) {
        sloped term = sigmoid_term(vf_load(logits + at), vf_load(y + at), lesser[i], log_sum[i], gamma);
        loss += factors[i] * term.value;
        if (gradient) vf_store(gradient + at, factors[i] * term.slope);
    }
    return loss;
}

/* Softmax with one true class a sample needs one logarithm and one power in all. Given that class's logit and the sum
 * of the other exponentials, both relative to the top logit, this sets the losses, the true class's gradient, and the
 * factor that turns another's exponential into its gradient. */
FV_INLINE void true_class_slopes(vf *own_slope, vf *other_slope, focal_strip *s, const vf *own, const vf *rest,
                                 float gamma) {
    vf own_exp[MAX_TILES];
    for (size_t t = 0; t < s->tiles; t++) own_exp[t] = vf_exp_bounded(own[t]);
    for (size_t t = 0; t < s->tiles; t++) {
        vf inverse = 1 / (own_exp[t] + rest[t]), q = rest[t] * inverse;
        vf minus_log_p = log_one_plus(rest[t] + (own_exp[t] - 1), inverse) - own[t];
        sloped term = true_class(own_exp[t] * inverse, q, minus_log_p, gamma);
        s->losses[t] = s->scale[t] * term.value;
        own_slope[t] = -s->scale[t] * term.slope * q;
        other_slope[t] = s->scale[t] * term.slope * inverse;
    }
}

/* Ignores y and weights. */
FV_INLINE void softmax_index_losses(focal_strip *s, float gamma) {
    const size_t tiles = s->tiles, classes = s->classes;
    vf *x = s->x, top[MAX_TILES], own[MAX_TILES], rest[MAX_TILES], own_slope[MAX_TILES], other_slope[MAX_TILES];
    for (size_t t = 0, i = 0; t < tiles; t++) {
        vf greatest = vf_splat(LOWEST_LOGIT), chosen = {0};
        vi label = s->label[t], labelled = s->labelled[t], class = {0};
        for (size_t c = 0; c < classes; c++, i++, class += 1) {
            vf logit = admit(x[i], labelled);
            greatest = vf_max(logit, greatest);
            chosen = vf_select(label == class, logit, chosen);
            x[i] = vf_select(label == class, vf_splat(-INFINITY), logit);
        }
        top[t] = greatest;
        own[t] = chosen - greatest;
    }
    for (size_t t = 0, i = 0; t < tiles; t++) {
        vf sum = {0};
        for (size_t c = 0; c < classes; c++, i++) sum += x[i] = vf_exp_bounded(x[i] - top[t]);
        rest[t] = sum;
    }
    true_class_slopes(own_slope, other_slope, s, own, rest, gamma);
    for (size_t t = 0, i = 0; t < tiles; t++) {
        vi label = s->label[t], class = {0};
        for (size_t c = 0; c < classes; c++, i++, class += 1)
            x[i] = vf_select(label == class, own_slope[t], other_slope[t] * x[i]);
    }
}

/* The same for one tile's worth of rows, at least LANES long, with a class in each lane. `gradient` may be NULL. */
FV_INLINE void softmax_index_rows(focal_strip *s, float *gradient, const float *logits, size_t rows, float gamma) {
    const size_t classes = s->classes, vectors = fv_padded(classes) / LANES, last = vectors - 1;
    const vi label = s->label[0], in_last = tile_lanes(classes - last * LANES);
    vf *x = s->x, top = {0}, own = {0}, rest = {0}, own_slope, other_slope;
    for (size_t row = 0; row < rows; row++) {
        const float *from = logits + row * classes;
        vf *to = x + row * vectors, greatest = vf_splat(LOWEST_LOGIT);
        vi labelled = vi_splat(-(label[row] >= 0));
        for (size_t i = 0; i < last; i++)
            greatest = vf_max(to[i] = admit(vf_load(from + i * LANES), labelled), greatest);
        vf tail = admit(vf_load_n(from + last * LANES, classes - last * LANES), labelled);
        to[last] = vf_select(in_last, tail, vf_splat(-INFINITY));
        top[row] = vf_greatest(vf_max(to[last], greatest));
        if (label[row] < 0) continue;
        own[row] = ((float *)to)[label[row]];
        ((float *)to)[label[row]] = -INFINITY;
    }
    for (size_t row = 0, i = 0; row < rows; row++) {
        vf sum = {0}, greatest = vf_splat(top[row]);
        for (; i < (row + 1) * vectors; i++) sum += x[i] = vf_exp_bounded(x[i] - greatest);
        rest[row] = vf_sum(sum);
    }
    own -= top;
    true_class_slopes(&own_slope, &other_slope, s, &own, &rest, gamma);
    for (size_t row = 0; row < rows && gradient; row++) {
        float *to = gradient + row * classes, factor = other_slope[row];
        const vf *from = x + row * vectors;
        for (size_t i = 0; i < last; i++) vf_store(to + i * LANES, factor * from[i]);
        vf_store_n(to + last * LANES, factor * from[last], classes - last * LANES);
        if (label[row] >= 0) to[label[row]] = own_slope[row];
    }
}

/* Only the top class can have a q near 0. The others' exponentials are therefore taken relative to the runner-up, which
 * gives ln q of the top class, and each other's share of that q, however far ahead it is. */
typedef struct {
    vi class;
    vf logit, p, q, minus_log_p, minus_log_q;
    vf second, others; /* the runner-up's logit, and the sum of those exponentials */
    vf to_p;           /* turns one of them into a probability */
} top_class;

/* Fills `top`, and s->exps with those exponentials, or 0 for the top class. */
FV_INLINE void find_top_classes(top_class *top, focal_strip *s) {
    const size_t tiles = s->tiles, classes = s->classes;
    vf *x = s->x, *exps = s->exps;
    for (size_t t = 0, i = 0; t < tiles; t++) {
        vf first = vf_splat(LOWEST_LOGIT), second = first;
        vi labelled = s->labelled[t], class = {0}, best = {0};
        for (size_t c = 0; c < classes; c++, i++, class += 1) {
            vf logit = x[i] = admit(x[i], labelled);
            best = vi_select(logit > first, class, best);
            second = vf_max(vf_min(logit, first), second);
            first = vf_max(logit, first);
        }
        top[t].class = best;
        top[t].logit = first;
        top[t].second = second;
    }
    for (size_t t = 0, i = 0; t < tiles; t++) {
        vf sum = {0};
        vi class = {0};
        for (size_t c = 0; c < classes; c++, i++, class += 1)
            sum += exps[i] = only(top[t].class != class, vf_exp_bounded(x[i] - top[t].second));
        top[t].others = sum;
    }
    for (top_class *k = top; k < top + tiles; k++) {
        vf lead = vf_exp_bounded(k->second - k->logit);
        k->q = lead * k->others;
        k->p = 1 / (1 + k->q);
        k->to_p = lead * k->p;
    }
    for (top_class *k = top; k < top + tiles; k++) {
        k->minus_log_p = log_one_plus(k->q, k->p);
        k->q *= k->p;
        k->others = vf_max(k->others, vf_splat(1)); /* it is 0 when there is only one class */
        k->minus_log_q = (k->logit - k->second) + (k->minus_log_p - vf_log(k->others));
    }
}

/* Softmax with multi-hot targets, scoring the true classes alone or every class against the rest. */
FV_INLINE void softmax_losses(focal_strip *s, float gamma, bool score_all) {
    const size_t tiles = s->tiles, classes = s->classes;
    vf *x = s->x, *y = s->y, *exps = s->exps, *logs = s->logs, on_top[MAX_TILES], on_others[MAX_TILES];
    const float *weights = s->weights;
    top_class top[MAX_TILES];
    find_top_classes(top, s);
    for (size_t t = 0, i = 0; t < tiles && score_all; t++) {
        for (size_t c = 0; c < classes; c++, i++) {
            vf p = exps[i] * top[t].to_p;
            logs[i] = log_ratio(p / (2 - p)); /* -ln q */
        }
    }
    /* A class's pull is its slope against ln(p / q), divided by q unless it is the top class. */
    for (size_t t = 0, i = 0; t < tiles; t++) {
        const top_class *k = &top[t];
        vf loss = {0}, top_pull = {0}, other_pulls = {0};
        vi class = {0};
        for (size_t c = 0; c < classes; c++, i++, class += 1) {
            vi is_top = k->class == class;
            vf other_p = exps[i] * k->to_p, minus_log_p = k->minus_log_p + (k->logit - x[i]), pull;
            vf p = vf_select(is_top, k->p, other_p), q = vf_select(is_top, k->q, 1 - other_p);
            if (score_all) {
                sloped term = against_rest(y[i], p, q, minus_log_p, vf_select(is_top, k->minus_log_q, logs[i]), gamma);
                loss += weights[c] * term.value;
                pull = weights[c] / (1 - other_p) * term.slope;
            } else {
                sloped term = true_class(p, q, minus_log_p, gamma);
                loss += weights[c] * y[i] * term.value;
                pull = -weights[c] * y[i] * vf_select(is_top, q, vf_splat(1)) * term.slope;
            }
            top_pull = vf_select(is_top, pull, top_pull);
            other_pulls = vf_select(is_top, other_pulls, other_pulls + pull);
            x[i] = pull;
        }
        s->losses[t] = s->scale[t] * loss;
        on_top[t] = k->p * other_pulls;
        on_others[t] = k->to_p * other_pulls + top_pull / k->others;
    }
    for (size_t t = 0, i = 0; t < tiles; t++) {
        vf scale = s->scale[t];
        vi class = {0};
        for (size_t c = 0; c < classes; c++, i++, class += 1)
            x[i] = scale * (x[i] - vf_select(top[t].class == class, on_top[t], exps[i] * on_others[t]));
    }
}

#endif
