/* Antialiased resizing.
 *
 * Filtering down the columns is plain vector arithmetic, and comes first. A picture that widens then permutes each
 * vector's sources into place. One that narrows has too many, so LANES rows at a time are transposed, filtered as
 * columns, and transposed back.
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

/* Consecutive values of a widened row, from `at`, whose first taps lie within one vector from `start`. */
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
    int16_t *fixed; /* for bytes: the weights of `down` as whole numbers, and a factor for each output row */
    float *factors;
    span *spans; /* NULL unless the rows are widened */
    size_t span_count;
} resize_job;

static bool plan_spans(resize_job *job) {
    const size_t channels = job->in->channels, length = job->width * channels, taps = job->across.taps;
    span *s = job->spans = aligned_alloc(_Alignof(span), (length / (LANES - 3) + 2) * sizeof *s);
    if (!s) return false;
    *s = (span){0};
    for (size_t x = 0, at = 0; x < job->width; x++) {
        const size_t source = job->across.first[x] * channels;
        for (size_t c = 0; c < channels; c++, at++) {
            if (at - s->at == LANES || source + c - s->start >= LANES) *++s = (span){.at = at, .start = source};
            s->picks[at - s->at] = (int32_t)(source + c - s->start);
            for (size_t k = 0; k < taps; k++) s->weights[k][at - s->at] = job->across.weights[x * taps + k];
        }
    }
    job->span_count = (size_t)(s - job->spans) + 1;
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

/* Four vectors of weighted sums of rows that lie `pitch` apart. At most `size` bytes are read, unless that is 0. */
FV_INLINE void sum_bytes(vf *sums, const uint8_t *from, size_t size, size_t pitch, const int16_t *fixed, size_t taps,
                         float factor) {
    vi totals[4] = {{0}};
    for (size_t k = 0; k < taps; k += 2) {
        int32_t pair;
        memcpy(&pair, fixed + k, sizeof pair);
        vb upper = size ? vb_load_within(from, k * pitch, size) : vb_load(from + k * pitch);
        vb lower = size ? vb_load_within(from, (k + 1) * pitch, size) : vb_load(from + (k + 1) * pitch);
#pragma GCC unroll 4
        for (int part = 0; part < 4; part++)
            totals[part] +=
                vh_dot((vh)vb_interleave(vb_interleave(upper, lower, part / 2), (vb){0}, part % 2), (vh)vi_splat(pair));
    }
#pragma GCC unroll 4
    for (int part = 0; part < 4; part++) sums[part] = vf_from(totals[part]) * factor;
    zip_groups(sums, 4);
}

FV_INLINE void sum_floats(vf *sums, const uint8_t *from, size_t size, size_t pitch, const float *weights, size_t taps) {
#pragma GCC unroll 4
    for (int part = 0; part < 4; part++) sums[part] = (vf){0};
    for (size_t k = 0; k < taps; k++)
#pragma GCC unroll 4
        for (size_t part = 0; part < 4; part++) {
            size_t offset = k * pitch + part * sizeof(vf);
            sums[part] += weights[k] * (vf)(size ? vb_load_within(from, offset, size) : vb_load(from + offset));
        }
}

/* Output row y at the input's width, in vectors that lie `step` apart. */
FV_INLINE void filter_down(vf *out, size_t step, const resize_job *job, size_t picture, size_t y, size_t taps,
                           fv_pixel_type type) {
    const fv_images *in = job->in;
    const size_t pitch = in->width * (size_t)pixel_bytes(format_of(in));
    const size_t skipped = job->down.first[y] * pitch, size = (in->count - picture) * picture_bytes(in) - skipped;
    const size_t stride = type == FV_PIXEL_U8 ? sizeof(vb) : 4 * sizeof(vf), extent = ((taps - 1) | 1) * pitch + stride;
    const uint8_t *row = picture_at(in, picture) + skipped;
    const float *weights = job->down.weights + y * taps;
    const int16_t *fixed = type == FV_PIXEL_U8 ? job->fixed + y * (taps + 1) : NULL;
    const float factor = type == FV_PIXEL_U8 ? job->factors[y] : 1;
    for (size_t x = 0; x < pitch; x += stride, out += 4 * step) {
        vf sums[4];
        if (__builtin_expect(x + extent > size, 0)) {
            if (type == FV_PIXEL_U8) sum_bytes(sums, row + x, size - x, pitch, fixed, taps, factor);
            else sum_floats(sums, row + x, size - x, pitch, weights, taps);
        } else if (type == FV_PIXEL_U8) {
            sum_bytes(sums, row + x, 0, pitch, fixed, taps, factor);
        } else {
            sum_floats(sums, row + x, 0, pitch, weights, taps);
        }
#pragma GCC unroll 4
        for (size_t part = 0; part < 4; part++) out[part * step] = sums[part];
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

/* With room for filter_down's last four vectors, and for a span's second tap. */
static size_t band_vectors(size_t width, size_t channels) { return fv_padded(width * channels) + 6 * LANES; }

/* Output rows [top, top + count), for a count of up to LANES. */
FV_INLINE void narrow_band(const resize_job *job, size_t picture, size_t top, size_t count, vf *wide,
                           fv_pixel_type type) {
    const size_t channels = job->in->channels, length = job->width * channels, wide_length = job->in->width * channels;
    vf *narrow = wide + band_vectors(job->in->width, channels);
    for (size_t lane = 0; lane < count; lane++)
        filter_down(wide + lane, LANES, job, picture, top + lane, job->down.taps, type);
    for (size_t x = 0; x < wide_length; x += LANES) {
        for (size_t lane = count; lane < LANES; lane++) wide[x + lane] = (vf){0};
        transpose(wide + x);
    }
    WITH_FORMAT(FV_PIXEL_F32, channels, filter_across(narrow, wide, job, format.channels));
    for (size_t x = 0; x < length; x += LANES) {
        transpose(narrow + x);
        for (size_t lane = 0; lane < count; lane += ROWS)
            store_rows(job->out, (picture * job->height + top + lane) * length + x, length, narrow + x + lane,
                       count - lane, length - x, type);
    }
}

/* The same for a count of up to ROWS. */
FV_INLINE void widen_rows(const resize_job *job, size_t picture, size_t top, size_t count, vf *lines,
                          fv_pixel_type type) {
    const size_t channels = job->in->channels, length = job->width * channels,
                 first = (picture * job->height + top) * length;
    const size_t pitch = band_vectors(job->in->width, channels), second = job->across.taps > 1 ? channels : 0;
    for (size_t j = 0; j < ROWS; j++) {
        size_t y = top + fv_min(j, count - 1);
        if (job->down.taps == 2) filter_down(lines + j * pitch / LANES, 1, job, picture, y, 2, type); /* unrolled */
        else filter_down(lines + j * pitch / LANES, 1, job, picture, y, job->down.taps, type);
    }
    uint8_t *out = job->out;
    for (const span *s = job->spans, *end = s + job->span_count; s < end; s++) {
        vf values[ROWS];
#pragma GCC unroll 4
        for (size_t j = 0; j < ROWS; j++) {
            const float *from = (const float *)lines + j * pitch + s->start;
            values[j] = vf_permute(vf_load(from), s->picks) * s->weights[0] +
                        vf_permute(vf_load(from + second), s->picks) * s->weights[1];
        }
        if (count >= ROWS && s->at + LANES <= length) store_rows(out, first + s->at, length, values, ROWS, LANES, type);
        else store_rows(out, first + s->at, length, values, count, length - s->at, type);
    }
}

FV_INLINE void resize_band(const resize_job *job, size_t picture, size_t top, vf *scratch, fv_pixel_type type) {
    const size_t count = fv_min(LANES, job->height - top);
    if (!job->spans) narrow_band(job, picture, top, count, scratch, type);
    else
        for (size_t j = 0; j < count; j += ROWS)
            widen_rows(job, picture, top + j, fv_min(count - j, ROWS), scratch, type);
}

static fv_status resize_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const resize_job job = *(const resize_job *)argument;
    size_t bands = fv_padded(job.height) / LANES;
    for (size_t i = begin; i < end; i++) {
        if (job.in->type == FV_PIXEL_U8) resize_band(&job, i / bands, i % bands * LANES, scratch, FV_PIXEL_U8);
        else resize_band(&job, i / bands, i % bands * LANES, scratch, FV_PIXEL_F32);
    }
    return FV_OK;
}

FV_KERNEL(fv_resize, (void *out, size_t height, size_t width, const fv_images *in), (out, height, width, in)) {
    if (!valid_images(in) || !valid_size(height, width, format_of(in))) return FV_INVALID;
    resize_job job = {.out = out, .height = height, .width = width, .in = in};
    fv_status status = FV_NO_MEMORY;
    bool permutes = width >= in->width && SHUFFLES_BYTES;
    bool squares = height == width && in->height == in->width; /* for a small one, planning is half of the work */
    bool planned = plan_axis(&job.down, in->height, height);
    if (squares) job.across = job.down;
    else planned = planned && plan_axis(&job.across, in->width, width);
    if (planned && (!permutes || plan_spans(&job)) && (in->type != FV_PIXEL_U8 || fix_weights(&job))) {
        size_t vectors = band_vectors(in->width, in->channels) + band_vectors(width, in->channels);
        double band_ns = (double)vectors * (0.5 + 0.2 * (double)job.down.taps);
        status =
            fv_parallel(resize_range, &job, in->count * (fv_padded(height) / LANES), band_ns, vectors * sizeof(vf));
    }
    free(job.spans);
    free(job.factors);
    free(job.down.first);
    if (!squares) free(job.across.first);
    return status;
}
