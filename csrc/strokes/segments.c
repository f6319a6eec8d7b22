/* Drawings as the segments that fv_rasterize would draw, for a GPU to draw instead. */
#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "pose.h"

typedef struct {
    fv_segment *out;
    const int64_t *starts;
    const fv_drawings *drawings;
    const fv_stroke_batch *batch;
    const fv_bitmap_style *style;
    size_t longest;
} job;

static fv_status segment_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const job *j = argument;
    pose p = pose_in(scratch, j->longest);
    for (size_t item = begin; item < end; item++) {
        fv_status status = take_pose(&p, j->drawings, j->batch, item, bitmap_frame(j->style));
        if (status != FV_OK) return status;
        if (j->starts[item] < 0 || j->starts[item + 1] < j->starts[item] + (int64_t)p.point_count) return FV_INVALID;
        fv_segment *out = j->out + j->starts[item];
        for (size_t s = 0, first = 0; s < p.stroke_count; first = (size_t)p.ends[s++]) {
            size_t last = (size_t)p.ends[s] - 1;
            for (size_t i = first; i < fv_max(last, first + 1); i++) {
                size_t next = fv_min(i + 1, last);
                *out++ = (fv_segment){p.x[i], p.y[i], p.x[next] - p.x[i], p.y[next] - p.y[i], j->style->pen * p.pen};
            }
        }
        while (out < j->out + j->starts[item + 1]) *out++ = (fv_segment){0};
    }
    return FV_OK;
}

FV_KERNEL(fv_stroke_segments,
          (fv_segment * out, const int64_t *starts, const fv_drawings *drawings, const fv_stroke_batch *batch,
           const fv_bitmap_style *style),
          (out, starts, drawings, batch, style)) {
    if (!(style->pen > 0) || (style->box && batch->jitter)) return FV_INVALID;
    job j = {out, starts, drawings, batch, style, 0};
    fv_status status = fv_longest_drawing(&j.longest, drawings, batch);
    if (status != FV_OK) return status;
    return fv_parallel(segment_range, &j, batch->count, 400, pose_bytes(j.longest));
}
