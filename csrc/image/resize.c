/* Antialiased resizing.
 *
 * Filtering down the columns is plain vector arithmetic, so it is done at the greater width. Along the rows, a picture
 * that grows has each vector's sources shuffled into place. One that shrinks has too many for that, so LANES rows at a
 * time are transposed, filtered as columns, and transposed back.
 */
#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "resize_enlarge.h"
#include "resize_shrink.h"

enum { ENLARGED_BAND = 32 }; /* rows; each band widens one or two again */

static size_t band_count(const resize_job *job) { return (job->height + job->band_rows - 1) / job->band_rows; }

FV_INLINE void resize_band(const resize_job *job, size_t band, vf *scratch, fv_pixel_type type) {
    const size_t picture = band / band_count(job), top = band % band_count(job) * job->band_rows;
    const size_t count = fv_min(job->band_rows, job->height - top);
    if (job->spans) enlarge_band(job, picture, top, count, type);
    else shrink_band(job, picture, top, count, scratch, type);
}

static fv_status resize_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const resize_job job = *(const resize_job *)argument;
    for (size_t i = begin; i < end; i++) {
        if (job.in->type == FV_PIXEL_U8) resize_band(&job, i, scratch, FV_PIXEL_U8);
        else resize_band(&job, i, scratch, FV_PIXEL_F32);
    }
    return FV_OK;
}

FV_KERNEL(fv_resize, (void *out, size_t height, size_t width, const fv_images *in), (out, height, width, in)) {
    if (!valid_images(in) || !valid_size(height, width, format_of(in))) return FV_INVALID;
    const bool enlarges = width >= in->width && height >= in->height && SHUFFLES_BYTES;
    resize_job job = {
        .out = out, .height = height, .width = width, .in = in, .band_rows = enlarges ? ENLARGED_BAND : LANES};
    fv_status status = FV_NO_MEMORY;
    bool squares = height == width && in->height == in->width; /* for a small one, planning is half of the work */
    bool planned = plan_axis(&job.down, in->height, height);
    if (squares) job.across = job.down;
    else planned = planned && plan_axis(&job.across, in->width, width);
    if (planned && (enlarges ? plan_spans(&job) : in->type != FV_PIXEL_U8 || fix_weights(&job))) {
        size_t vectors = band_vectors(in->width, in->channels) + band_vectors(width, in->channels);
        double band_ns = (double)vectors * (enlarges ? 2 : 0.5 + 0.2 * (double)job.down.taps);
        status =
            fv_parallel(resize_range, &job, in->count * band_count(&job), band_ns, enlarges ? 0 : vectors * sizeof(vf));
    }
    free(job.spans);
    free(job.factors);
    free(job.down.first);
    if (!squares) free(job.across.first);
    return status;
}
