/* For resize.c: the weights of each axis. */
#ifndef FOVEAL_RESIZE_PLAN_H
#define FOVEAL_RESIZE_PLAN_H

#include <stdlib.h>

#include "pixels.h"

/* Output position i is the weighted sum of `taps` inputs from first[i]. */
typedef struct {
    size_t taps, *first;
    float *weights;
} axis;

static bool plan_axis(axis *plan, size_t from, size_t to) {
    double step = (double)from / (double)to, reach = step > 1 ? step : 1;
    plan->taps = from == to ? 1 : fv_min((size_t)ceil(2 * reach), from);
    plan->first = malloc(to * (sizeof(size_t) + plan->taps * sizeof(float)));
    if (!plan->first) return false;
    plan->weights = (float *)(plan->first + to);
    for (size_t i = 0; i < to; i++) {
        double centre = ((double)i + 0.5) * step - 0.5, total = 0;
        size_t first = plan->first[i] = fv_min(centre < reach ? 0 : (size_t)(centre - reach) + 1, from - plan->taps);
        float *weights = plan->weights + i * plan->taps;
        for (size_t k = 0; k < plan->taps; k++) {
            double weight = reach - fabs((double)(first + k) - centre);
            total += weights[k] = weight > 0 ? (float)weight : 0;
        }
        for (size_t k = 0; k < plan->taps; k++) weights[k] *= (float)(1 / total);
    }
    return true;
}

/* Consecutive values of a widened row, from `at`, whose first taps one shuffle can pick from `start`. */
typedef struct {
    vi picks;
    vf weights[2];
    size_t at, start;
} span;

typedef struct {
    uint8_t *out;
    size_t height, width;
    const fv_images *in;
    axis down, across;
    size_t band_rows; /* of the output, in a thread's least share */
    int16_t *fixed;   /* for bytes: the weights of `down` as whole numbers, and a factor for each output row */
    float *factors;
    span *spans; /* NULL unless the picture is enlarged */
    size_t span_count;
} resize_job;

static bool plan_spans(resize_job *job) {
    const size_t channels = job->in->channels, length = job->width * channels, taps = job->across.taps;
    const size_t window = job->in->type == FV_PIXEL_U8 ? 16 : LANES;
    span *s = job->spans = aligned_alloc(_Alignof(span), (length / (LANES - 3) + 3) * sizeof *s);
    if (!s) return false;
    *s = (span){0};
    for (size_t x = 0, at = 0; x < job->width; x++) {
        const size_t source = job->across.first[x] * channels;
        for (size_t c = 0; c < channels; c++, at++) {
            if (at - s->at == LANES || source + c - s->start >= window) *++s = (span){.at = at, .start = source};
            s->picks[at - s->at] = (int32_t)(source + c - s->start) | ~255; /* as a byte's pick, zeros above it */
            for (size_t k = 0; k < taps; k++) s->weights[k][at - s->at] = job->across.weights[x * taps + k];
        }
    }
    job->span_count = (size_t)(++s - job->spans);
    s->at = length; /* where the last one ends */
    return true;
}

/* Bytes are weighed in 16 bits, two rows to a product, so each output row has a spare weight of zero. Its greatest
 * takes the whole range, and its factor undoes that. */
static bool fix_weights(resize_job *job) {
    const size_t taps = job->down.taps;
    job->factors = malloc(job->height * (sizeof(float) + (taps + 1) * sizeof(int16_t)));
    if (!job->factors) return false;
    int16_t *fixed = job->fixed = (int16_t *)(job->factors + job->height);
    for (size_t y = 0; y < job->height; y++, *fixed++ = 0) {
        const float *weights = job->down.weights + y * taps;
        float greatest = 1.f / 256; /* no less, or the sum might overflow */
        for (size_t k = 0; k < taps; k++) greatest = weights[k] > greatest ? weights[k] : greatest;
        const float scale = INT16_MAX / greatest;
        int32_t total = 0;
        for (size_t k = 0; k < taps; k++) total += *fixed++ = (int16_t)(weights[k] * scale + 0.5f);
        job->factors[y] = 1 / (float)total;
    }
    return true;
}

#endif
