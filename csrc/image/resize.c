/* Antialiased resizing.
 *
 * Filtering down the columns is plain vector arithmetic. To filter along the rows the same way, LANES output
 * rows at a time are transposed, filtered and transposed back.
 */
#include <stdlib.h>

#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "pixels.h"

/* Output position i is the weighted sum of `taps` inputs from first[i]. */
typedef struct {
    size_t taps, *first;
    float *weights;
} axis;

static bool plan_axis(axis *plan, size_t from, size_t to) {
    double step = (double)from / (double)to, reach = fmax(step, 1);
    plan->taps = from == to ? 1 : fv_min((size_t)ceil(2 * reach), from);
    plan->first = malloc(to * (sizeof(size_t) + plan->taps * sizeof(float)));
    if (!plan->first) return false;
    plan->weights = (float *)(plan->first + to);
    for (size_t i = 0; i < to; i++) {
        double centre = ((double)i + 0.5) * step - 0.5, total = 0;
        size_t first = plan->first[i] = fv_min((size_t)fmax(floor(centre - reach) + 1, 0), from - plan->taps);
        float *weights = plan->weights + i * plan->taps;
        for (size_t k = 0; k < plan->taps; k++) {
            double weight = reach - fabs((double)(first + k) - centre);
            total += weights[k] = weight > 0 ? (float)weight : 0;
        }
        for (size_t k = 0; k < plan->taps; k++) weights[k] *= (float)(1 / total);
    }
    return true;
}

/* Interleaving the two halves log2(LANES) times is a transposition. */
FV_INLINE void transpose(vf *rows) {
    const vi zip = vi_iota() / 2 + (vi_iota() & 1) * LANES;
#pragma GCC unroll 4
    for (int round = 1; round < LANES; round *= 2) {
        vf zipped[LANES];
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++)
            zipped[i] = vf_permute2(rows[i / 2], rows[i / 2 + LANES / 2], zip + i % 2 * LANES / 2);
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
    }
}

typedef struct {
    uint8_t *out;
    size_t height, width;
    const fv_images *in;
    axis down, across;
} resize_job;

/* Output rows [top, top + LANES) at the input's width, as tiles of LANES × LANES values. */
FV_INLINE void filter_down(vf *tiles, const uint8_t *picture, const resize_job *job, size_t top, fv_pixel_type type) {
    enum { GROUP = 4 }; /* independent sums in flight */
    const size_t length = job->in->width * job->in->channels, taps = job->down.taps;
    for (size_t lane = 0; lane < LANES; lane++) {
        size_t y = top + lane, used = y < job->height ? taps : 0, first = used ? job->down.first[y] : 0;
        for (size_t x = 0; x < length; x += GROUP * LANES) {
            vf sums[GROUP] = {{0}};
            bool whole = x + GROUP * LANES <= length;
            for (size_t k = 0; k < used; k++) {
                float weight = job->down.weights[y * taps + k];
#pragma GCC unroll 4
                for (size_t part = 0; part < GROUP; part++) {
                    size_t column = x + part * LANES, at = (first + k) * length + column;
                    if (!whole && column >= length) break;
                    size_t count = whole ? LANES : length - column;
                    sums[part] += weight * (type == FV_PIXEL_U8 ? vf_load_u8_n(picture + at, count)
                                                                : vf_load_n((const float *)picture + at, count));
                }
            }
#pragma GCC unroll 4
            for (size_t part = 0; part < GROUP; part++) tiles[x + part * LANES + lane] = sums[part];
        }
    }
}

FV_INLINE void filter_across(vf *out, const vf *columns, const resize_job *job, int channels) {
    for (size_t x = 0; x < job->width; x++) {
        const vf *source = columns + job->across.first[x] * (size_t)channels;
        const float *weights = job->across.weights + x * job->across.taps;
        vf sums[4] = {{0}};
        for (size_t k = 0; k < job->across.taps; k++)
            for (int c = 0; c < channels; c++) sums[c] += weights[k] * *source++;
        for (int c = 0; c < channels; c++) *out++ = sums[c];
    }
}

static size_t band_vectors(size_t width, size_t channels) { return fv_padded(width * channels) + 4 * LANES; }

FV_INLINE void resize_band(const resize_job *job, size_t picture, size_t top, vf *wide, pixel_format format) {
    const fv_images *in = job->in;
    const size_t length = job->width * in->channels;
    vf *narrow = wide + band_vectors(in->width, in->channels);
    filter_down(wide, picture_at(in, picture), job, top, format.type);
    for (size_t x = 0; x < in->width * in->channels; x += LANES) transpose(wide + x);
    filter_across(narrow, wide, job, format.channels);
    for (size_t x = 0; x < length; x += LANES) transpose(narrow + x);
    for (size_t lane = 0; lane < fv_min(LANES, job->height - top); lane++)
        for (size_t x = 0; x < length; x += LANES) {
            size_t at = (picture * job->height + top + lane) * length + x;
            if (format.type == FV_PIXEL_U8) vf_store_u8_n(job->out + at, narrow[x + lane], length - x);
            else vf_store_n((float *)job->out + at, narrow[x + lane], length - x);
        }
}

static fv_status resize_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const resize_job job = *(const resize_job *)argument;
    size_t bands = fv_padded(job.height) / LANES;
    for (size_t i = begin; i < end; i++)
        WITH_FORMAT(job.in->type, job.in->channels, resize_band(&job, i / bands, i % bands * LANES, scratch, format));
    return FV_OK;
}

FV_KERNEL(fv_resize, (void *out, size_t height, size_t width, const fv_images *in), (out, height, width, in)) {
    if (!valid_images(in) || !valid_size(height, width, format_of(in))) return FV_INVALID;
    resize_job job = {.out = out, .height = height, .width = width, .in = in};
    fv_status status = FV_NO_MEMORY;
    if (plan_axis(&job.down, in->height, height) && plan_axis(&job.across, in->width, width)) {
        size_t vectors = band_vectors(in->width, in->channels) + band_vectors(width, in->channels);
        double band_ns = (double)vectors * (1 + 0.3 * (double)job.down.taps);
        status =
            fv_parallel(resize_range, &job, in->count * (fv_padded(height) / LANES), band_ns, vectors * sizeof(vf));
    }
    free(job.down.first);
    free(job.across.first);
    return status;
}
