/* Gaussian blur and local contrast normalisation. */
#include "filters.h"

#include "../core/dispatch.h"
#include "../core/parallel.h"

static const float LEAST_SPREAD = 1e-4f;

FV_KERNEL(fv__blur_plane, (float *out, const float *in, const grid *g, const gaussian *window), (out, in, g, window)) {
    filter_plane(out, in, *g, window, SMOOTH);
    return FV_OK;
}

FV_KERNEL(fv__local_contrast_plane, (float *plane, float *spare, const grid *shape, const gaussian *window),
          (plane, spare, shape, window)) {
    const grid g = *shape;
    filter_plane(spare, plane, g, window, DETAIL);
    float mean = (float)(filter_plane(plane, spare, g, window, SPREAD) / (double)(g.height * g.width));
    vf least = vf_splat(fmaxf(mean, LEAST_SPREAD));
    FOR_VECTORS(g, x, at) vf_store(plane + at, vf_load(spare + at) / vf_max(vf_load(plane + at), least));
    return FV_OK;
}

typedef struct {
    uint8_t *out;
    const fv_images *in;
    size_t band_rows;
    gaussian window;
} filter_job;

static size_t band_count(const filter_job *job) { return (job->in->height + job->band_rows - 1) / job->band_rows; }

static void load_rows(float *planes, grid g, const fv_images *in, size_t picture, size_t top) {
    size_t skipped = top * in->width * (size_t)pixel_bytes(format_of(in)),
           size = (in->count - picture) * picture_bytes(in);
    WITH_FORMAT(in->type, in->channels,
                load_planes(planes, g, picture_at(in, picture) + skipped, size - skipped, format));
}

static void store_rows(uint8_t *out, const float *planes, grid g, const fv_images *in, fv_pixel_type type, size_t row) {
    WITH_FORMAT(type, in->channels, store_planes(out + row * g.width * (size_t)pixel_bytes(format), planes, g, format));
}

/* A band is blurred with the rows around it, as a picture of its own that fits in cache. Each channel's result goes
 * to the plane before it. */
static fv_status blur_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const filter_job *job = argument;
    const fv_images *in = job->in;
    const size_t radius = (size_t)job->window.radius;
    float *planes = scratch;
    for (size_t i = begin; i < end; i++) {
        size_t picture = i / band_count(job), top = i % band_count(job) * job->band_rows, above = fv_min(top, radius);
        grid g = grid_of(above + fv_min(job->band_rows + radius, in->height - top), in->width);
        load_rows(planes + g.size, g, in, picture, top - above);
        for (size_t c = 0; c < in->channels; c++)
            fv__blur_plane(planes + c * g.size, planes + (c + 1) * g.size, &g, &job->window);
        g.height = fv_min(job->band_rows, in->height - top);
        store_rows(job->out, planes + above * g.pitch, g, in, in->type, picture * in->height + top);
    }
    return FV_OK;
}

static fv_status local_contrast_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const filter_job *job = argument;
    const fv_images *in = job->in;
    const grid g = grid_of(in->height, in->width);
    float *spare = scratch, *planes = spare + g.size;
    for (size_t i = begin; i < end; i++) {
        load_rows(planes, g, in, i, 0);
        for (size_t c = 0; c < in->channels; c++)
            fv__local_contrast_plane(planes + c * g.size, spare, &g, &job->window);
        store_rows(job->out, planes, g, in, FV_PIXEL_F32, i * in->height);
    }
    return FV_OK;
}

static fv_status run_filter(fv_range_fn *work, filter_job job, int size, float sigma) {
    const fv_images *in = job.in;
    if (!valid_images(in) || size < 1 || size > FV_MAX_WINDOW || size % 2 == 0 || !(sigma > 0)) return FV_INVALID;
    make_gaussian(&job.window, size, sigma);
    size_t plane = grid_of(fv_min(job.band_rows + (size_t)size, in->height), in->width).size;
    return fv_parallel(work, &job, in->count * band_count(&job), 0.6 * (double)(plane * in->channels),
                       (in->channels + 1) * plane * sizeof(float));
}

FV_KERNEL(fv_blur, (void *out, const fv_images *in, int size, float sigma), (out, in, size, sigma)) {
    size_t band_rows = in->width > 256 ? 6 * (size_t)size : 256;
    return run_filter(blur_range, (filter_job){.out = out, .in = in, .band_rows = band_rows}, size, sigma);
}

FV_KERNEL(fv_local_contrast, (float *out, const fv_images *in, int size, float sigma), (out, in, size, sigma)) {
    return run_filter(local_contrast_range, (filter_job){.out = (uint8_t *)out, .in = in, .band_rows = in->height},
                      size, sigma);
}
