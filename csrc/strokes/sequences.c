/* Drawings as padded rows of points, for recurrent models and for graphs that rasterise. */
#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "pose.h"

typedef struct {
    float *out;
    const fv_drawings *drawings;
    const fv_stroke_batch *batch;
    size_t length, longest;
    bool offsets;
} job;

static fv_status sequence_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const job *j = argument;
    pose p = pose_in(scratch, j->longest);
    for (size_t item = begin; item < end; item++) {
        fv_status status = take_pose(&p, j->drawings, j->batch, item, (frame){.side = 1});
        if (status != FV_OK) return status;
        float(*rows)[3] = (float(*)[3])j->out + item * j->length;
        size_t count = fv_min(p.point_count, j->length);
        for (size_t i = 0; i < count; i++) {
            size_t before = i ? i - 1 : 0;
            rows[i][0] = j->offsets ? p.x[i] - p.x[before] : p.x[i];
            rows[i][1] = j->offsets ? p.y[i] - p.y[before] : p.y[i];
            rows[i][2] = i > 0;
        }
        for (size_t s = 0; s < p.stroke_count && (size_t)p.ends[s] < count; s++) rows[p.ends[s]][2] = 0;
        for (size_t i = count; i < j->length; i++) rows[i][0] = rows[i][1] = 0, rows[i][2] = -1;
    }
    return FV_OK;
}

FV_KERNEL(fv_stroke_sequences,
          (float *out, const fv_drawings *drawings, const fv_stroke_batch *batch, size_t length, bool offsets),
          (out, drawings, batch, length, offsets)) {
    job j = {out, drawings, batch, length, 0, offsets};
    fv_status status = fv_longest_drawing(&j.longest, drawings, batch);
    if (status != FV_OK) return status;
    return fv_parallel(sequence_range, &j, batch->count, 200 + (double)length, pose_bytes(j.longest));
}
