/* The fused gather-and-multiply behind graph layers, forwards and backwards. Private to this folder.
 *
 * Mesh networks are narrow: eight units would fill half an AVX-512 register. So each multiply takes two input channels
 * at once. The pair is broadcast across a vector, weights are packed as (unit 0 for the first channel, unit 0 for the
 * second, unit 1 for the first, ...), and adjacent lanes are added at the end. No gathered row is ever copied.
 */
#ifndef FOVEAL_MESH_GATHER_MULTIPLY_H
#define FOVEAL_MESH_GATHER_MULTIPLY_H

#include "../core/parallel.h"
#include "../core/simd_math.h"
#include "mesh.h"

#if LANES == 16 || defined(__aarch64__)
#define TILE 8 /* rows whose sums stay in registers, two vectors each */
#else
#define TILE 6
#endif
#define CHUNK 96 /* rows that are multiplied, then activated while still in the nearest cache */

#define SELU_SCALE 1.0507009873554805f
#define SELU_FLOOR -1.7580993408473766f

FV_INLINE vf vf_splat_pair(const float *from) {
    typedef uint64_t pairs __attribute__((vector_size(sizeof(vf))));
    uint64_t pair;
    memcpy(&pair, from, sizeof pair);
    return (vf)(pair + (pairs){0});
}

/* The first (half = 0) or second half of a0 b0 a1 b1 ... */
FV_INLINE vf vf_interleave(vf a, vf b, int half) {
    return vf_permute2(a, b, (vi_iota() >> 1) + (vi_iota() & 1) * LANES + half * (LANES / 2));
}

FV_INLINE size_t row_within(int32_t link, size_t rows) { return fv_min((uint32_t)link, rows - 1); }

static inline size_t links_read(const fv_graph_layer *layer, size_t degree) { return layer->dilation ? degree : 0; }

static inline bool layer_is_valid(const fv_graph_layer *layer, size_t degree) {
    return layer->inputs && layer->units && degree <= FV_MESH_MAX_DEGREE &&
           (unsigned)layer->activation <= FV_ACT_SOFTMAX && layer->dilation <= FV_MAX_DILATION &&
           !(layer->dilation & (layer->dilation - 1));
}

/* Packed weights are panels of LANES units, each [slot][pair of channels][two vectors]. Room for any LANES. */
static inline size_t packed_floats(size_t slots, size_t inputs, size_t units) {
    return slots * (inputs + inputs % 2) * ((units + 15) / 16 * 16);
}

static inline void pack_weights(float *packed, const float *weights, size_t slots, size_t inputs, size_t units) {
    for (size_t unit = 0; unit < units; unit += LANES)
        for (size_t slot = 0; slot < slots; slot++)
            for (size_t c = 0; c < inputs; c += 2, packed += 2 * LANES) {
                const float *row = weights + (slot * inputs + c) * units + unit;
                vf first = vf_load_n(row, units - unit), second = {0};
                if (c + 1 < inputs) second = vf_load_n(row + units, units - unit);
                for (int half = 0; half < 2; half++)
                    vf_store(packed + half * LANES, vf_interleave(first, second, half));
            }
}

typedef struct {
    float *out;
    const float *in, *packed, *biases; /* biases may be NULL */
    const int32_t *links;
    size_t rows, in_rows, degree, inputs, units;
    fv_activation activation;
} product;

/* Where each slot of each row of a chunk starts. */
typedef const float *sources[FV_MESH_MAX_DEGREE + 1][CHUNK];

/* `count` rows of up to LANES units, whose packed weights fill `vectors` vectors. */
FV_INLINE void multiply_tile(float *out, const product *job, sources from, size_t first, size_t count, size_t unit,
                             size_t inputs, int vectors) {
    size_t slots = job->degree + 1, units = job->units;
    const float *weights = job->packed + unit * slots * (inputs + inputs % 2);
    vf sums[TILE][2] = {0};
    for (size_t slot = 0; slot < slots; slot++) {
        const float **rows = from[slot] + first;
        size_t c = 0;
        for (; c + 1 < inputs; c += 2, weights += 2 * LANES)
            for (int r = 0; r < TILE; r++) {
                vf pair = vf_splat_pair(rows[r] + c);
                for (int v = 0; v < vectors; v++) sums[r][v] += pair * vf_load(weights + v * LANES);
            }
        if (c < inputs) {
            for (int r = 0; r < TILE; r++)
                for (int v = 0; v < vectors; v++) sums[r][v] += rows[r][c] * vf_load(weights + v * LANES);
            weights += 2 * LANES;
        }
    }
    vf bias = job->biases ? vf_load_n(job->biases + unit, units - unit) : (vf){0};
#pragma GCC unroll 8
    for (size_t r = 0; r < TILE; r++) {
        vf total = vf_permute2(sums[r][0], sums[r][1], 2 * vi_iota()) + bias +
                   vf_permute2(sums[r][0], sums[r][1], 2 * vi_iota() + 1);
        if (r < count) vf_store_n(out + (first + r) * units + unit, total, units - unit);
    }
}

FV_INLINE void multiply_tiles(float *out, const product *job, sources from, size_t rows, size_t inputs) {
    for (size_t unit = 0; unit < job->units; unit += LANES)
        for (size_t first = 0; first < rows; first += TILE) {
            if (job->units - unit > LANES / 2) multiply_tile(out, job, from, first, rows - first, unit, inputs, 2);
            else multiply_tile(out, job, from, first, rows - first, unit, inputs, 1);
        }
}

static inline void multiply_rows(const product *job, size_t first, size_t rows) {
    size_t inputs = job->inputs, degree = job->degree;
    sources from;
    for (size_t r = 0; r < rows; r++) from[0][r] = job->in + (first + r) * inputs;
    for (size_t slot = 0; slot <= degree; slot++) {
        for (size_t r = 0; slot && r < rows; r++)
            from[slot][r] = job->in + row_within(job->links[(first + r) * degree + slot - 1], job->in_rows) * inputs;
        for (size_t r = rows; r % TILE; r++) from[slot][r] = job->in;
    }
    /* With so few channels a loop over them costs as much as its work, so the usual widths are unrolled. */
    float *out = job->out + first * job->units;
    if (inputs == 3) multiply_tiles(out, job, from, rows, 3);
    else if (inputs == 8) multiply_tiles(out, job, from, rows, 8);
    else multiply_tiles(out, job, from, rows, inputs);
}

FV_INLINE vf activated(vf x, fv_activation activation) {
    switch (activation) {
    case FV_ACT_RELU: return vf_select(x < 0, (vf){0}, x);
    case FV_ACT_SELU: return vf_select(x < 0, SELU_FLOOR - SELU_FLOOR * vf_exp(x), SELU_SCALE * x);
    case FV_ACT_TANH: return vf_select(x == x, 1 - 2 / (vf_exp(2 * x) + 1), x);
    case FV_ACT_SIGMOID: return vf_select(x == x, 1 / (1 + vf_exp(-x)), x);
    default: return vf_exp(x); /* the middle step of softmax */
    }
}

FV_INLINE void activate_each(float *values, size_t count, fv_activation activation) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) vf_store(values + i, activated(vf_load(values + i), activation));
    if (i < count) vf_store_n(values + i, activated(vf_load_n(values + i, count - i), activation), count - i);
}

static inline void softmax(float *values, size_t rows, size_t units) {
    for (float *row = values; row < values + rows * units; row += units) {
        float greatest = row[0];
        for (size_t u = 1; u < units; u++) greatest = row[u] > greatest ? row[u] : greatest;
        for (size_t u = 0; u < units; u++) row[u] -= greatest;
    }
    activate_each(values, rows * units, FV_ACT_SOFTMAX); /* rows are short, so they share vectors */
    for (float *row = values; row < values + rows * units; row += units) {
        float total = 0;
        for (size_t u = 0; u < units; u++) total += row[u];
        for (size_t u = 0; u < units; u++) row[u] *= 1 / total;
    }
}

static inline fv_status multiply_chunks(const void *argument, size_t begin, size_t end, void *scratch) {
    (void)scratch;
    const product job = *(const product *)argument;
    for (size_t first = begin * CHUNK; first < fv_min(end * CHUNK, job.rows); first += CHUNK) {
        size_t rows = fv_min(CHUNK, job.rows - first);
        float *values = job.out + first * job.units;
        multiply_rows(&job, first, rows);
        switch (job.activation) {
        case FV_ACT_LINEAR: break;
        case FV_ACT_RELU: activate_each(values, rows * job.units, FV_ACT_RELU); break;
        case FV_ACT_SELU: activate_each(values, rows * job.units, FV_ACT_SELU); break;
        case FV_ACT_TANH: activate_each(values, rows * job.units, FV_ACT_TANH); break;
        case FV_ACT_SIGMOID: activate_each(values, rows * job.units, FV_ACT_SIGMOID); break;
        case FV_ACT_SOFTMAX: softmax(values, rows, job.units); break;
        }
    }
    return FV_OK;
}

static inline double row_ns(size_t degree, size_t inputs, size_t units) {
    return (double)((degree + 1) * inputs * units) / (6 * LANES);
}

static inline fv_status gather_multiply(const product *job) {
    double chunk_ns = CHUNK * row_ns(job->degree, job->inputs, job->units);
    return fv_parallel(multiply_chunks, job, (job->rows + CHUNK - 1) / CHUNK, chunk_ns, 0);
}

#endif
