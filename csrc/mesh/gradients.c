/* A graph layer's gradients.
 *
 * The input's gradient would be a scatter, which threads cannot share. With the links turned round it is the forward
 * product again, on transposed weights. Links need not be mutual, so rows that share a target are summed first.
 */
#define _POSIX_C_SOURCE 200112L
#include <stdlib.h>

#include "../core/dispatch.h"
#include "gather_multiply.h"

enum {
    BATCH = 48,          /* rows gathered side by side for the weights' gradient */
    STRIPE_ROWS = 1536,  /* the least that repays a partial sum of its own */
    MAX_STRIPES = 32,    /* stripes depend on the rows alone, so the sum is the same for any number of threads */
};

#ifndef FV_TARGET
fv_status fv_graph_reverse(fv_reversed *reversed, const int32_t *neighbours, size_t rows, size_t degree) {
    if (degree > FV_MESH_MAX_DEGREE || rows > INT32_MAX / (FV_MESH_MAX_DEGREE + 1)) return FV_INVALID;
    int32_t none = (int32_t)rows, sums = 0, *terms = reversed->terms;
    for (size_t i = 0; i < rows * degree; i++) reversed->sources[i] = none;
    for (int32_t row = 0; row < none; row++)
        for (size_t slot = 0; slot < degree; slot++) {
            int32_t *source = reversed->sources + row_within(*neighbours++, rows) * degree + slot;
            if (*source == none) {
                *source = row;
                continue;
            }
            if (*source < none) {
                *terms++ = none + ++sums, *terms++ = *source;
                *source = none + sums;
            }
            *terms++ = *source, *terms++ = row;
        }
    reversed->sum_count = (size_t)sums;
    reversed->term_count = (size_t)(terms - reversed->terms) / 2;
    return FV_OK;
}
#endif

typedef struct {
    const fv_graph_layer *layer;
    const float *out_gradient, *out, *in;
    const int32_t *links;
    float *slopes;   /* [rows, units]: the gradient before the activation */
    float *partials; /* per stripe, [panel of LANES units][pair of columns][two vectors] */
    size_t rows, degree, stripe_rows;
    size_t columns; /* of a gathered row: every slot's channels, a 1 for the bias, and zeros up to a whole tile */
} weights_job;

static size_t partial_floats(const weights_job *job) { return job->columns * fv_padded(job->layer->units); }

/* Each activation's derivative follows from its output. */
FV_INLINE vf slope(vf gradient, vf y, fv_activation activation) {
    switch (activation) {
    case FV_ACT_RELU: return vf_select(y > 0, gradient, (vf){0});
    case FV_ACT_SELU: return gradient * vf_select(y > 0, vf_splat(SELU_SCALE), y - SELU_FLOOR);
    case FV_ACT_TANH: return gradient * (1 - y * y);
    case FV_ACT_SIGMOID: return gradient * y * (1 - y);
    default: return gradient;
    }
}

static void find_slopes(const weights_job *job, size_t begin, size_t end) {
    fv_activation activation = job->layer->activation;
    for (size_t i = begin; i < end; i += LANES) {
        vf gradient = vf_load_n(job->out_gradient + i, end - i), y = vf_load_n(job->out + i, end - i);
        vf_store_n(job->slopes + i, slope(gradient, y, activation), end - i);
    }
}

/* Whole vectors are stored, so each slot's spill is overwritten by the next, and the last by the bias's column. */
FV_INLINE void gather_rows(float *gathered, size_t stride, const weights_job *job, size_t first, size_t count,
                           size_t inputs) {
    size_t degree = job->degree, rows = job->rows;
    const float *in = job->in;
    const int32_t *links = job->links;
    for (size_t row = first; row < first + count; row++, gathered += stride) {
        float *to = gathered;
        for (size_t slot = 0; slot <= degree; slot++, to += inputs) {
            const float *from = in + (slot ? row_within(links[row * degree + slot - 1], rows) : row) * inputs;
            for (size_t c = 0; c < inputs; c += LANES) vf_store(to + c, vf_load_n(from + c, inputs - c));
        }
        *to = 1;
    }
}

FV_INLINE void accumulate_tile(float *partial, const float *gathered, size_t stride, const vf (*doubled)[2],
                               size_t count, int vectors) {
    vf sums[TILE][2];
    for (int p = 0; p < TILE; p++)
        for (int v = 0; v < vectors; v++) sums[p][v] = vf_load(partial + (2 * p + v) * LANES);
    for (size_t r = 0; r < count; r++, gathered += stride)
        for (int p = 0; p < TILE; p++)
            for (int v = 0; v < vectors; v++) sums[p][v] += vf_splat_pair(gathered + 2 * p) * doubled[r][v];
    for (int p = 0; p < TILE; p++)
        for (int v = 0; v < vectors; v++) vf_store(partial + (2 * p + v) * LANES, sums[p][v]);
}

static size_t gathered_stride(const weights_job *job) { return fv_padded(job->columns) + LANES; }

static fv_status accumulate_stripes(const void *argument, size_t begin, size_t end, void *scratch) {
    const weights_job *job = argument;
    size_t inputs = job->layer->inputs, units = job->layer->units, stride = gathered_stride(job);
    float *gathered = memset(scratch, 0, BATCH * stride * sizeof(float));
    for (size_t stripe = begin; stripe < end; stripe++) {
        float *partial = memset(job->partials + stripe * partial_floats(job), 0, partial_floats(job) * sizeof(float));
        size_t last = fv_min((stripe + 1) * job->stripe_rows, job->rows);
        for (size_t first = stripe * job->stripe_rows; first < last; first += BATCH) {
            size_t count = fv_min(BATCH, last - first);
            find_slopes(job, first * units, (first + count) * units);
            /* All four are equal. Each tells the compiler enough to drop the copy's loop or its mask. */
            if (inputs < LANES) gather_rows(gathered, stride, job, first, count, inputs % LANES);
            else if (inputs == LANES) gather_rows(gathered, stride, job, first, count, LANES);
            else if (inputs % LANES == 0) gather_rows(gathered, stride, job, first, count, inputs / LANES * LANES);
            else gather_rows(gathered, stride, job, first, count, inputs);
            for (size_t unit = 0; unit < units; unit += LANES) {
                vf doubled[BATCH][2];
                for (size_t r = 0; r < count; r++) {
                    vf slopes = vf_load_n(job->slopes + (first + r) * units + unit, units - unit);
                    for (int half = 0; half < 2; half++) doubled[r][half] = vf_interleave(slopes, slopes, half);
                }
                for (size_t column = 0; column < job->columns; column += 2 * TILE) {
                    float *sums = partial + unit * job->columns + column * LANES;
                    if (units - unit > LANES / 2) accumulate_tile(sums, gathered + column, stride, doubled, count, 2);
                    else accumulate_tile(sums, gathered + column, stride, doubled, count, 1);
                }
            }
        }
    }
    return FV_OK;
}

static void add_stripes(float *weight_gradient, float *bias_gradient, const weights_job *job, size_t stripes) {
    size_t size = partial_floats(job), units = job->layer->units, weights = (job->degree + 1) * job->layer->inputs;
    float *total = job->partials;
    for (size_t stripe = 1; stripe < stripes; stripe++)
        for (size_t i = 0; i < size; i++) total[i] += total[stripe * size + i];
    for (size_t unit = 0; unit < units; unit += LANES)
        for (size_t column = 0; column <= weights; column++) {
            const float *pair = total + unit * job->columns + column / 2 * 2 * LANES;
            vf sums = vf_permute2(vf_load(pair), vf_load(pair + LANES), 2 * vi_iota() + (int32_t)(column % 2));
            vf_store_n((column < weights ? weight_gradient + column * units : bias_gradient) + unit, sums,
                       units - unit);
        }
}

/* `slopes` has room after its rows for a row of zeros and for the sums. */
static fv_status gather_backwards(float *in_gradient, float *packed, float *transposed, const weights_job *job,
                                  const fv_reversed *reversed) {
    size_t inputs = job->layer->inputs, units = job->layer->units, slots = job->degree + 1;
    memset(job->slopes + job->rows * units, 0, (1 + reversed->sum_count) * units * sizeof(float));
    for (size_t term = 0; term < reversed->term_count; term++) {
        float *sum = job->slopes + (size_t)reversed->terms[2 * term] * units;
        const float *part = job->slopes + (size_t)reversed->terms[2 * term + 1] * units;
        for (size_t u = 0; u < units; u += LANES)
            vf_store_n(sum + u, vf_load_n(sum + u, units - u) + vf_load_n(part + u, units - u), units - u);
    }
    for (size_t slot = 0; slot < slots; slot++)
        for (size_t c = 0; c < inputs; c++)
            for (size_t u = 0; u < units; u++)
                transposed[(slot * units + u) * inputs + c] = job->layer->weights[(slot * inputs + c) * units + u];
    pack_weights(packed, transposed, slots, units, inputs);
    return gather_multiply(&(product){
        .out = in_gradient,
        .in = job->slopes,
        .packed = packed,
        .links = reversed->sources,
        .rows = job->rows,
        .in_rows = job->rows + 1 + reversed->sum_count,
        .degree = job->degree,
        .inputs = units,
        .units = inputs,
    });
}

FV_KERNEL(fv_graph_gradients,
          (float *in_gradient, float *weight_gradient, float *bias_gradient, const fv_graph_layer *layer,
           const float *out_gradient, const float *out, const float *in, const int32_t *neighbours,
           const fv_reversed *reversed, size_t rows, size_t degree),
          (in_gradient, weight_gradient, bias_gradient, layer, out_gradient, out, in, neighbours, reversed, rows,
           degree)) {
    if (!layer_is_valid(layer, degree) || layer->activation == FV_ACT_SOFTMAX || rows > INT32_MAX) return FV_INVALID;
    static const fv_reversed no_links;
    degree = links_read(layer, degree);
    if (!degree || !in_gradient) reversed = &no_links;

    size_t slots = degree + 1, stripes = fv_min(rows / STRIPE_ROWS + 1, MAX_STRIPES);
    weights_job job = {layer, out_gradient, out, in, neighbours, .rows = rows, .degree = degree};
    job.stripe_rows = (rows + stripes - 1) / stripes;
    job.columns = (slots * layer->inputs / (2 * TILE) + 1) * (2 * TILE);

    size_t packed = packed_floats(slots, layer->units, layer->inputs), partials = stripes * partial_floats(&job);
    size_t slopes = (rows + 1 + reversed->sum_count) * layer->units;
    void *memory;
    if (posix_memalign(&memory, 64, (2 * packed + partials + slopes) * sizeof(float))) return FV_NO_MEMORY;
    float *floats = memory;
    job.partials = floats + 2 * packed;
    job.slopes = job.partials + partials;

    double stripe_ns = (double)job.stripe_rows * row_ns(degree, layer->inputs, layer->units);
    fv_status status =
        fv_parallel(accumulate_stripes, &job, stripes, stripe_ns, BATCH * gathered_stride(&job) * sizeof(float));
    if (status == FV_OK) add_stripes(weight_gradient, bias_gradient, &job, stripes);
    if (status == FV_OK && in_gradient) status = gather_backwards(in_gradient, floats, floats + packed, &job, reversed);
    free(memory);
    return status;
}
