/* Gaussian blur and local contrast normalisation. */
#include "filters.h"

#include "../core/dispatch.h"
#include "../core/parallel.h"

static const float LEAST_SPREAD = 1e-4f;
enum { BAND_ROWS = 64 }; /* a thread's share of a blur, and as many rows as are summed in single precision */

static filter_pass whole_picture(size_t height, size_t width, size_t channels, const gaussian *window) {
    return (filter_pass){NULL, NULL, width * channels, width * channels, 0, height, height, width, channels, window};
}

static void blur_rows(const filter_pass *pass, fv_pixel_type type) {
    if (type == FV_PIXEL_U8) run_pass(NULL, pass, SMOOTH, FV_PIXEL_U8);
    else run_pass(NULL, pass, SMOOTH, FV_PIXEL_F32);
}

/* `p.out` may be `p.in`. Each row of `detail` has room for whole vectors. */
static void local_contrast(filter_pass p, float *detail, size_t pitch, fv_pixel_type type) {
    filter_pass first = p;
    first.out = detail, first.out_pitch = pitch;
    if (type == FV_PIXEL_U8) run_pass(NULL, &first, DETAIL, FV_PIXEL_U8);
    else run_pass(NULL, &first, DETAIL, FV_PIXEL_F32);

    double totals[4] = {0};
    for (p.in = detail, p.in_pitch = pitch; p.top < p.height; p.top = p.bottom) {
        channel_sums sums = {0};
        p.bottom = fv_min(p.top + BAND_ROWS, p.height);
        run_pass(&sums, &p, SPREAD, FV_PIXEL_F32);
        for (size_t c = 0; c < p.channels; c++) totals[c] += sum_of_channel(&sums, c, p.channels);
    }
    vf means = {0};
    for (size_t c = 0; c < p.channels; c++) means[c] = (float)(totals[c] / (double)(p.height * p.width));
    channel_pattern least;
    repeat_channels(&least, vf_max(means, vf_splat(LEAST_SPREAD * full_scale(type))), p.channels);

    const size_t length = p.width * p.channels, lanes = fv_min(length, LANES), last = length - lanes;
    for (size_t y = p.height; y--;) { /* upwards, from the rows that are still in cache */
        float *row = (float *)p.out + y * p.out_pitch;
        const float *own = detail + y * pitch;
        vf end =
            vf_load_n(own + last, lanes) / vf_max(vf_load_n(row + last, lanes), pattern_at(&least, last, p.channels));
        for (size_t x = 0; x < last; x += LANES)
            vf_store(row + x, vf_load(own + x) / vf_max(vf_load(row + x), pattern_at(&least, x, p.channels)));
        vf_store_n(row + last, end, lanes);
    }
}

static filter_pass whole_plane(float *out, const float *in, const grid *g, const gaussian *window) {
    return (filter_pass){out, in, g->pitch, g->pitch, 0, g->height, g->height, g->width, 1, window};
}

FV_KERNEL(fv__blur_plane, (float *out, const float *in, const grid *g, const gaussian *window), (out, in, g, window)) {
    filter_pass pass = whole_plane(out, in, g, window);
    blur_rows(&pass, FV_PIXEL_F32);
    return FV_OK;
}

FV_KERNEL(fv__local_contrast_plane, (float *plane, float *spare, const grid *g, const gaussian *window),
          (plane, spare, g, window)) {
    local_contrast(whole_plane(plane, plane, g, window), spare, g->pitch, FV_PIXEL_F32);
    return FV_OK;
}

typedef struct {
    uint8_t *out;
    const fv_images *in;
    gaussian window;
} filter_job;

static size_t band_count(const fv_images *in) { return (in->height + BAND_ROWS - 1) / BAND_ROWS; }
static grid detail_grid(const fv_images *in) { return grid_of(in->height, in->width * in->channels); }

static fv_status blur_range(const void *argument, size_t begin, size_t end, void *scratch) {
    (void)scratch;
    const filter_job *job = argument;
    const fv_images *in = job->in;
    filter_pass pass = whole_picture(in->height, in->width, in->channels, &job->window);
    for (size_t i = begin; i < end; i++) {
        size_t picture = i / band_count(in);
        pass.out = job->out + picture * picture_bytes(in), pass.in = picture_at(in, picture);
        pass.top = i % band_count(in) * BAND_ROWS, pass.bottom = fv_min(pass.top + BAND_ROWS, in->height);
        blur_rows(&pass, in->type);
    }
    return FV_OK;
}

static fv_status local_contrast_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const filter_job *job = argument;
    const fv_images *in = job->in;
    filter_pass pass = whole_picture(in->height, in->width, in->channels, &job->window);
    for (size_t i = begin; i < end; i++) {
        pass.out = (float *)job->out + i * in->height * pass.out_pitch, pass.in = picture_at(in, i);
        local_contrast(pass, scratch, detail_grid(in).pitch, in->type);
    }
    return FV_OK;
}

static bool prepare(filter_job *job, void *out, const fv_images *in, int size, float sigma) {
    if (!valid_images(in) || size < 1 || size > FV_MAX_WINDOW || size % 2 == 0 || !(sigma > 0)) return false;
    *job = (filter_job){.out = out, .in = in};
    make_gaussian(&job->window, size, sigma);
    return true;
}

static double row_ns(const fv_images *in, int size) { return 0.03 * size * (double)(in->width * in->channels); }

FV_KERNEL(fv_blur, (void *out, const fv_images *in, int size, float sigma), (out, in, size, sigma)) {
    filter_job job;
    if (!prepare(&job, out, in, size, sigma)) return FV_INVALID;
    double band_ns = (double)fv_min(BAND_ROWS, in->height) * row_ns(in, size);
    return fv_parallel(blur_range, &job, in->count * band_count(in), band_ns, 0);
}

FV_KERNEL(fv_local_contrast, (float *out, const fv_images *in, int size, float sigma), (out, in, size, sigma)) {
    filter_job job;
    if (!prepare(&job, out, in, size, sigma)) return FV_INVALID;
    double picture_ns = 2 * (double)in->height * row_ns(in, size);
    return fv_parallel(local_contrast_range, &job, in->count, picture_ns, detail_grid(in).size * sizeof(float));
}
