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
    bool normalise;
    gaussian window;
} filter_job;

/* Scratch is a spare plane and then one per channel. Blurring moves each channel down by one. */
static fv_status filter_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const filter_job *job = argument;
    const fv_images *in = job->in;
    const grid g = grid_of(in->height, in->width);
    float *spare = scratch, *planes = spare + g.size;
    pixel_format result = {job->normalise ? FV_PIXEL_F32 : in->type, (int)in->channels};
    for (size_t i = begin; i < end; i++) {
        WITH_FORMAT(in->type, in->channels, load_planes(planes, g, picture_at(in, i), (in->count - i) * picture_bytes(in), format));
        for (float *plane = planes; plane < planes + in->channels * g.size; plane += g.size) {
            if (job->normalise) fv__local_contrast_plane(plane, spare, &g, &job->window);
            else fv__blur_plane(plane - g.size, plane, &g, &job->window);
        }
        uint8_t *out = job->out + i * g.height * g.width * (size_t)pixel_bytes(result);
        WITH_FORMAT(result.type, result.channels, store_planes(out, job->normalise ? planes : spare, g, format));
    }
    return FV_OK;
}

static fv_status run_filter(void *out, const fv_images *in, int size, float sigma, bool normalise) {
    if (!valid_images(in) || size < 1 || size > FV_MAX_WINDOW || size % 2 == 0 || !(sigma > 0)) return FV_INVALID;
    filter_job job = {.out = out, .in = in, .normalise = normalise};
    make_gaussian(&job.window, size, sigma);
    size_t plane = grid_of(in->height, in->width).size;
    return fv_parallel(filter_range, &job, in->count, 0.6 * (double)(plane * in->channels), (in->channels + 1) * plane * sizeof(float));
}

FV_KERNEL(fv_blur, (void *out, const fv_images *in, int size, float sigma), (out, in, size, sigma)) {
    return run_filter(out, in, size, sigma, false);
}

FV_KERNEL(fv_local_contrast, (float *out, const fv_images *in, int size, float sigma), (out, in, size, sigma)) {
    return run_filter(out, in, size, sigma, true);
}
