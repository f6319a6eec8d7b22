/* Each direction takes two passes: one for per-channel sums over the batch, one to write the result. */
#include <stdlib.h>

#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "../core/simd.h"
#include "net.h"

typedef enum { MEASURE, NORMALISE, MEASURE_GRADIENT, WRITE_GRADIENT } pass;

typedef struct {
    fv_layer layer;
    pass step;
    void *out;
    float *maxima;
    const void *in, *kept, *gradient;
    const float *mean, *bias;
    float *gain;   /* [channels] */
    float *totals; /* [2, channels]: the two sums' means over the batch */
    float *sums;   /* [count, 2, channels] */
} layer_job;

typedef uint16_t vh __attribute__((vector_size(2 * LANES)));

enum { AHEAD = 4096 }; /* bytes to prefetch by: every pass waits on memory */

FV_INLINE size_t value_bytes(bool bfloat16) { return bfloat16 ? sizeof(uint16_t) : sizeof(float); }

FV_INLINE vf load(const void *values, size_t at, bool bfloat16) {
    fv_will_read(values, at * value_bytes(bfloat16) + AHEAD);
    if (!bfloat16) return vf_load((const float *)values + at);
    vh halves;
    memcpy(&halves, (const uint16_t *)values + at, sizeof halves);
#if LANES == 16
    return (vf)((vu)_mm512_cvtepu16_epi32((__m256i)halves) << 16); /* GCC would widen it in two halves */
#else
    return (vf)(__builtin_convertvector(halves, vu) << 16);
#endif
}

FV_INLINE void store(void *values, size_t at, vf v, bool bfloat16) {
    fv_will_write(values, at * value_bytes(bfloat16) + AHEAD);
    vh halves = __builtin_convertvector(((vu)v + 0x8000) >> 16, vh);
    if (bfloat16) memcpy((uint16_t *)values + at, &halves, sizeof halves);
    else vf_store((float *)values + at, v);
}

/* One row of output in one vector of channels. `at` is its offset, and `source` that of the input under it. */
FV_INLINE void run_row(const layer_job *job, float *sums, size_t c, size_t at, size_t source, pass step, bool pooled,
                       bool bfloat16) {
    const size_t channels = job->layer.channels, end = at + (job->layer.width >> pooled) * channels;
    const size_t corners[4] = {0, channels, job->layer.width * channels, (job->layer.width + 1) * channels};
    const vf zero = {0}, mean = step == MEASURE ? zero : vf_load(job->mean + c), gain = vf_load(job->gain + c),
             bias = vf_load(job->bias + c);
    const vf mean_gradient = vf_load(job->totals + c), mean_product = vf_load(job->totals + channels + c);
    vf first = zero, second = zero;
    for (; at < end; at += channels, source += channels << pooled) {
        vf x = vf_splat(-INFINITY);
        if (step == MEASURE && pooled) {
#pragma GCC unroll 4
            for (int k = 0; k < 4; k++)
                x = vf_max(x, (vf)(((vi)load(job->in, source + corners[k], bfloat16) & ~3) | k));
            vf_store(job->maxima + at, x);
        } else {
            x = load(job->kept, at, bfloat16 && !pooled);
        }
        vf normal = (x - mean) * gain, active = normal + bias;
        if (step == MEASURE) {
            first += x;
            second += x * x;
            continue;
        }
        if (step == NORMALISE) {
            store(job->out, at, vf_max(zero, active), bfloat16); /* in this order NaN survives, so divergence shows */
            continue;
        }
        vf gradient = vf_select(active > 0, load(job->gradient, at, bfloat16), zero);
        if (step == MEASURE_GRADIENT) {
            first += gradient;
            second += gradient * normal;
            continue;
        }
        gradient = (gradient - mean_gradient - normal * mean_product) * gain;
#pragma GCC unroll 4
        for (int k = 0; k < 1 + 3 * pooled; k++)
            store(job->out, source + corners[k], pooled ? vf_select(((vi)x & 3) == k, gradient, zero) : gradient,
                  bfloat16);
    }
    if (step == MEASURE || step == MEASURE_GRADIENT) {
        vf_store(sums + c, vf_load(sums + c) + first);
        vf_store(sums + channels + c, vf_load(sums + channels + c) + second);
    }
}

/* Pooling passes over an odd side's last row or column, so those have no gradient. */
static void clear_odd_edges(const layer_job *job, size_t start, bool bfloat16) {
    const size_t bytes = value_bytes(bfloat16), pixel = job->layer.channels * bytes, pitch = job->layer.width * pixel;
    uint8_t *out = (uint8_t *)job->out + start * bytes;
    for (size_t y = 1; job->layer.width % 2 && y <= job->layer.height; y++) memset(out + y * pitch - pixel, 0, pixel);
    if (job->layer.height % 2) memset(out + (job->layer.height - 1) * pitch, 0, pitch);
}

FV_INLINE void run_samples(const layer_job *job, size_t begin, size_t end, pass step, bool pooled, bool bfloat16) {
    const size_t channels = job->layer.channels, rows = job->layer.height >> pooled,
                 length = (job->layer.width >> pooled) * channels;
    const size_t pitch = job->layer.width * channels, sample = job->layer.height * pitch;
    for (size_t i = begin; i < end; i++) {
        if (step == WRITE_GRADIENT && pooled) clear_odd_edges(job, i * sample, bfloat16);
        for (size_t row = 0; row < rows; row++)
            for (size_t c = 0; c < channels; c += LANES)
                run_row(job, job->sums + i * 2 * channels, c, (i * rows + row) * length + c,
                        i * sample + (row << pooled) * pitch + c, step, pooled, bfloat16);
    }
}

FV_INLINE void run_step(const layer_job *job, size_t begin, size_t end, pass step) {
    if (job->layer.pooled && job->layer.bfloat16) run_samples(job, begin, end, step, true, true);
    else if (job->layer.pooled) run_samples(job, begin, end, step, true, false);
    else if (job->layer.bfloat16) run_samples(job, begin, end, step, false, true);
    else run_samples(job, begin, end, step, false, false);
}

static fv_status layer_range(const void *argument, size_t begin, size_t end, void *scratch) {
    (void)scratch;
    const layer_job job = *(const layer_job *)argument;
    switch (job.step) {
    case MEASURE: run_step(&job, begin, end, MEASURE); break;
    case NORMALISE: run_step(&job, begin, end, NORMALISE); break;
    case MEASURE_GRADIENT: run_step(&job, begin, end, MEASURE_GRADIENT); break;
    case WRITE_GRADIENT: run_step(&job, begin, end, WRITE_GRADIENT); break;
    }
    return FV_OK;
}

static size_t outputs_per_channel(const fv_layer *layer) {
    return layer->count * (layer->height >> layer->pooled) * (layer->width >> layer->pooled);
}

/* Passes need no scratch, so they cannot fail. The cost of bfloat16 is understated: it comes from torch's convolutions,
 * whose threads go on spinning on the other cores, which makes a new thread far dearer than usual. */
static void run_pass(layer_job *job, pass step) {
    const fv_layer *layer = &job->layer;
    job->step = step;
    double sample_ns = (layer->bfloat16 ? 0.01 : 0.15) * (double)(layer->height * layer->width * layer->channels);
    fv_parallel(layer_range, job, layer->count, sample_ns, 0);
    if (step != MEASURE && step != MEASURE_GRADIENT) return;
    for (size_t c = 0; c < 2 * layer->channels; c += LANES) {
        vf total = {0};
        for (size_t i = 0; i < layer->count; i++) total += vf_load(job->sums + i * 2 * layer->channels + c);
        vf_store(job->totals + c, total / (float)outputs_per_channel(layer));
    }
}

static fv_status allocate(layer_job *job) {
    const fv_layer *layer = &job->layer;
    if (!outputs_per_channel(layer) || !layer->channels || layer->channels % 16) return FV_INVALID;
    job->gain = calloc((3 + 2 * layer->count) * layer->channels, sizeof(float));
    if (!job->gain) return FV_NO_MEMORY;
    job->totals = job->gain + layer->channels;
    job->sums = job->totals + 2 * layer->channels;
    return FV_OK;
}

static void set_gain(layer_job *job, const float *moments, float epsilon) {
    job->mean = moments;
    for (size_t c = 0; c < job->layer.channels; c++)
        job->gain[c] = 1 / sqrtf(moments[job->layer.channels + c] + epsilon);
}

FV_KERNEL(fv_pool_norm_relu,
          (void *out, float *maxima, float *moments, const void *in, const float *bias, float epsilon,
           const fv_layer *layer),
          (out, maxima, moments, in, bias, epsilon, layer)) {
    layer_job job = {
        .layer = *layer, .out = out, .maxima = maxima, .in = in, .kept = layer->pooled ? maxima : in, .bias = bias};
    fv_status status = allocate(&job);
    if (status != FV_OK) return status;
    run_pass(&job, MEASURE);
    for (size_t c = 0, channels = layer->channels; c < channels; c++) {
        moments[c] = job.totals[c];
        moments[channels + c] = fmaxf(job.totals[channels + c] - moments[c] * moments[c], 0);
    }
    set_gain(&job, moments, epsilon);
    run_pass(&job, NORMALISE);
    free(job.gain);
    return FV_OK;
}

FV_KERNEL(fv_pool_norm_relu_backward,
          (void *in_gradient, float *bias_gradient, const void *out_gradient, const void *kept, const float *moments,
           const float *bias, float epsilon, const fv_layer *layer),
          (in_gradient, bias_gradient, out_gradient, kept, moments, bias, epsilon, layer)) {
    layer_job job = {.layer = *layer, .out = in_gradient, .kept = kept, .gradient = out_gradient, .bias = bias};
    fv_status status = allocate(&job);
    if (status != FV_OK) return status;
    set_gain(&job, moments, epsilon);
    run_pass(&job, MEASURE_GRADIENT);
    for (size_t c = 0; c < layer->channels; c++) bias_gradient[c] = job.totals[c] * (float)outputs_per_channel(layer);
    run_pass(&job, WRITE_GRADIENT);
    free(job.gain);
    return FV_OK;
}
