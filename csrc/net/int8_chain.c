/* A chain of int8 convolutions, from pixels to probabilities.
 *
 * A row of a filter's window is one run of bytes. Each step multiplies four of those by four weights for each of a
 * vector of units, which is one instruction with VNNI. Without it, most layers go to int8_winograd.h.
 */
#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "../core/simd_math.h"
#include "exact_features.h"
#include "int8_winograd.h"

enum { MOST = 1 << 16 };

#ifndef FV_TARGET
bool fv_int8_is_fast(void) { return fv_active_isa() != FV_BASELINE; }

size_t fv_int8_transform(int16_t *transformed, const fv_int8_layer *layer, size_t channels) {
    if (!suits_winograd(layer, channels) || layer->units % PANEL) return 0;
    if (transformed) transform_filters(transformed, layer, channels);
    return layer->units * TERMS * channels;
}
#endif

FV_INLINE bool has_vnni(void) {
#if LANES == 16
    return __builtin_cpu_supports("avx512vnni");
#else
    return false;
#endif
}

/* Adds to each lane the dot product of its four bytes and its four weights. */
FV_INLINE vi add_products(vi sums, vi bytes, vi weights, bool vnni) {
#if LANES == 16
    if (vnni) { /* in assembly, since the compiler must not assume VNNI elsewhere */
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(bytes), "v"(weights));
        return sums;
    }
#endif
    (void)vnni;
    typedef int16_t signed_halves __attribute__((vector_size(sizeof(vi))));
    vi even = vh_dot((vh)bytes & 255, (vh)((signed_halves)((vh)weights << 8) >> 8));
    vi odd = vh_dot((vh)bytes >> 8, (vh)((signed_halves)weights >> 8));
    return (vi)((vu)sums + (vu)(even + odd));
}

/* The side of a layer's output, or 0 if its input is too small. */
static size_t side_after(const fv_int8_layer *layer, size_t side) {
    side += 2 * layer->padding;
    return side < layer->kernel ? 0 : ((side - layer->kernel) / layer->stride + 1) >> layer->pooled;
}

/* The sums of a vector of units, or with VNNI of two, for the windows that start at `count` places. */
FV_INLINE void multiply(vi sums[][2], const uint8_t *const *windows, int count, plane in, const fv_int8_layer *layer,
                        size_t unit, int vectors, bool vnni) {
    size_t run = layer->kernel * in.channels, pitch = pitch_of(in), panel = layer->kernel * run * PANEL;
    const int8_t *weights = layer->weights + unit / PANEL * panel + unit % PANEL * 4;
    for (int i = 0; i < count; i++)
        for (int v = 0; v < vectors; v++) sums[i][v] = vi_load(layer->biases + unit + v * LANES);
    for (size_t row = 0; row < layer->kernel * pitch; row += pitch)
        for (size_t at = row; at < row + run; at += 4, weights += 4 * PANEL) {
            vi loaded[2];
            for (int v = 0; v < vectors; v++) memcpy(&loaded[v], weights + v * panel, sizeof(vi));
            for (int i = 0; i < count; i++) {
                int32_t four;
                memcpy(&four, windows[i] + at, 4);
                for (int v = 0; v < vectors; v++)
                    sums[i][v] = add_products(sums[i][v], vi_splat(four), loaded[v], vnni);
            }
        }
}

/* The same for one vector of units, 3 × 3 filters, and two blocks side by side whose first window starts at `corner`.
 * With so few units `multiply` waits on its loads, so here each pixel is loaded once for all the windows that hold it.
 */
FV_INLINE void multiply_narrow(vi sums[][2], const uint8_t *corner, plane in, const fv_int8_layer *layer, size_t unit,
                               bool vnni) {
    const int8_t *weights = layer->weights + unit / PANEL * 9 * in.channels * PANEL + unit % PANEL * 4;
    for (int i = 0; i < 8; i++) sums[i][0] = vi_load(layer->biases + unit);
    for (size_t at = 0; at < in.channels; at += 4) {
        vi taps[9];
        for (int k = 0; k < 9; k++) memcpy(&taps[k], weights + (k * in.channels + at) * PANEL, sizeof(vi));
#pragma GCC unroll 24
        for (int pixel = 0; pixel < 24; pixel++) {
            int y = pixel / 6, x = pixel % 6;
            int32_t four;
            memcpy(&four, corner + y * pitch_of(in) + x * in.channels + at, 4);
#pragma GCC unroll 8
            for (int i = 0; i < 8; i++) {
                int row = y - (i >> 1 & 1), column = x - (i >> 2) * 2 - (i & 1);
                if (row >= 0 && row < 3 && column >= 0 && column < 3)
                    sums[i][0] = add_products(sums[i][0], vi_splat(four), taps[3 * row + column], vnni);
            }
        }
    }
}

/* Two blocks of 2 × 2 places at a time. Where the side is odd, or there is no second block, places are done twice. */
FV_INLINE void convolve_units(plane out, plane in, const fv_int8_layer *layer, size_t unit, int vectors, bool narrow,
                              bool vnni) {
    const bool pooled = layer->pooled;
    size_t side = out.side << pooled, next = side > 1, last = side - 1 - next;
    size_t across = layer->stride * in.channels, down = layer->stride * pitch_of(in), pitch = pitch_of(out);
    uint8_t *first = first_pixel(out) + unit;
    vf scales[2];
    for (int v = 0; v < vectors; v++) scales[v] = vf_load(layer->scales + unit + v * LANES);
    for (size_t top = 0; top < side; top += 2)
        for (size_t left = 0; left < side; left += 4) {
            size_t y = fv_min(top, last), x[2] = {fv_min(left, last), fv_min(left + 2, last)};
            const uint8_t *windows[8];
            for (int i = 0; i < 8; i++)
                windows[i] = in.bytes + (y + (i >> 1 & 1) * next) * down + (x[i >> 2] + (i & 1) * next) * across;
            vi sums[8][2];
            if (narrow) multiply_narrow(sums, windows[0], in, layer, unit, vnni);
            else multiply(sums, windows, 8, in, layer, unit, vectors, vnni);
#pragma GCC unroll 4
            for (int k = 0; k < 2 * vectors; k++) {
                int block = k / vectors, v = k % vectors;
                vi four[4];
                for (int i = 0; i < 4; i++) four[i] = sums[4 * block + i][v];
                uint8_t *to = first + (y >> pooled) * pitch + (x[block] >> pooled) * out.channels + v * LANES;
                store_block(to, out.channels * next, pitch * next, four, scales[v], pooled);
            }
        }
}

/* Each form is a function of its own. Where they share one, GCC spills the weights and takes twice as long. */
#define FORM(name, vectors, narrow, vnni)                                                                              \
    static __attribute__((noinline)) void name(plane out, plane in, fv_int8_layer layer, size_t unit) {                \
        convolve_units(out, in, &layer, unit, vectors, narrow, vnni);                                                  \
    }
FORM(convolve_portably, 1, false, false)
FORM(convolve_one, 1, false, true)
FORM(convolve_narrow, 1, true, true)
FORM(convolve_two, 2, false, true)

FV_INLINE void convolve(plane out, plane in, fv_int8_layer layer, void *memory, bool vnni) {
    if (!vnni && layer.transformed && suits_winograd(&layer, in.channels) && out.side << layer.pooled > 1) {
        convolve_winograd(out, in, layer, memory);
        return;
    }
    bool narrow = layer.kernel == 3 && layer.stride == 1 && (out.side << layer.pooled) % 4 == 0;
    size_t unit = 0;
    for (; vnni && unit + 2 * LANES <= layer.units; unit += 2 * LANES) convolve_two(out, in, layer, unit);
    for (; unit < layer.units; unit += LANES)
        (!vnni ? convolve_portably : narrow ? convolve_narrow : convolve_one)(out, in, layer, unit);
}

static inline void keep_greater(uint8_t *restrict maxima, const uint8_t *restrict pixel, size_t channels) {
    for (size_t c = 0; c < channels; c++) maxima[c] = pixel[c] > maxima[c] ? pixel[c] : maxima[c];
}

FV_INLINE void head(float *logits, plane in, const fv_int8_layer *layer, bool vnni) {
    uint8_t *maxima = in.bytes;
    for (size_t at = in.channels; at < bytes_of(in); at += in.channels)
        keep_greater(maxima, in.bytes + at, in.channels);
    for (size_t unit = 0; unit < layer->units; unit += LANES) {
        vi sums[1][2];
        multiply(sums, (const uint8_t *[]){maxima}, 1, in, layer, unit, 1, vnni);
        vf_store(logits + unit, vf_from(sums[0][0]) * vf_load(layer->scales + unit));
    }
}

static void softmax(float *out, const float *logits, size_t count) {
    float greatest = logits[0], total = 0;
    for (size_t i = 1; i < count; i++) greatest = logits[i] > greatest ? logits[i] : greatest;
    for (size_t i = 0; i < count; i += LANES)
        vf_store_n(out + i, vf_exp(vf_load_n(logits + i, count - i) - greatest), count - i);
    for (size_t i = 0; i < count; i++) total += out[i];
    for (size_t i = 0; i < count; i++) out[i] /= total;
}

typedef struct {
    float *out;
    const uint8_t *pictures;
    const fv_int8_chain *chain;
    size_t room; /* bytes for the largest plane */
    double blur[REACH + 1];
} chain_job;

/* Layers write to the first two thirds of `memory` in turn, and the last is theirs to work in. */
FV_INLINE void classify(const chain_job *job, size_t index, uint8_t *memory, bool vnni) {
    const fv_int8_chain *chain = job->chain;
    const fv_int8_layer *layer = chain->layers;
    plane in = {memory, chain->size, 4, layer->padding};
    uint8_t *spare = memory + job->room;
    memset(in.bytes, chain->zero, bytes_of(in));
    exact_features(first_pixel(in), pitch_of(in), job->pictures + index * in.side * in.side * 3, in.side, chain->step,
                   chain->zero, job->blur, (double *)spare);
    for (; layer < chain->layers + chain->depth - 1; layer++) {
        plane out = {spare, side_after(layer, in.side), layer->units, layer[1].padding};
        if (out.padding) memset(out.bytes, 0, bytes_of(out));
        convolve(out, in, *layer, memory + 2 * job->room, vnni);
        spare = in.bytes, in = out;
    }
    head((float *)spare, in, layer, vnni);
    softmax(job->out + index * chain->classes, (float *)spare, chain->classes);
}

static fv_status classify_range(const void *job, size_t begin, size_t end, void *scratch) {
    for (size_t index = begin; index < end; index++) classify(job, index, scratch, has_vnni());
    return FV_OK;
}

FV_KERNEL(fv_int8_classify, (float *probabilities, const uint8_t *pictures, size_t count, const fv_int8_chain *chain),
          (probabilities, pictures, count, chain)) {
    if (chain->depth < 2 || chain->size < 8 || chain->size > 512 || !(chain->step > 0)) return FV_INVALID;
    const fv_int8_layer *last = chain->layers + chain->depth - 1;
    if (last->kernel != 1 || last->padding || !chain->classes || chain->classes > last->units) return FV_INVALID;
    size_t room = fv_max(FEATURE_PLANES * plane_doubles(chain->size) * sizeof(double), last->units * sizeof(float));
    double products = 0;
    plane in = {NULL, chain->size, 4, 0};
    for (const fv_int8_layer *layer = chain->layers; layer <= last; layer++) {
        bool fits = layer->units && layer->units % PANEL == 0 && layer->units <= MOST && layer->kernel <= 512;
        if (!fits || !layer->stride || layer->padding >= layer->kernel || !in.side || in.side > MOST) return FV_INVALID;
        in.padding = layer->padding;
        room = fv_max(room, fv_max(bytes_of(in), winograd_bytes(in.channels)));
        in.side = side_after(layer, in.side);
        products += pow((double)((in.side << layer->pooled) * layer->kernel), 2) * (double)(in.channels * layer->units);
        in.channels = layer->units;
    }
    chain_job job = {probabilities, pictures, chain, (room + 63) / 64 * 64, {0}};
    blur_weights(job.blur);
    return fv_parallel(classify_range, &job, count, products / 400, 3 * job.room);
}
