/* Raw strokes to Quick, Draw!'s simplified form. */
#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "pose.h"

typedef struct {
    float *points;
    int64_t *stroke_starts;
    const fv_drawings *drawings;
    size_t longest;
    float tolerance;
} job;

/* A stroke's samples, and the stack of those that end the spans which have yet to be thinned. */
typedef struct {
    float *x, *y;
    int32_t *pending;
    size_t count;
} samples;

FV_INLINE void add_sample(samples *s, float x, float y) { s->x[s->count] = x, s->y[s->count++] = y; }

/* Samples the stroke at every whole distance along it, and at its end. Of the samples on one straight segment, only
 * the outer two can ever be the farthest from a chord, so the rest are skipped: n points give at most 2n samples.
 */
static void resample(samples *s, const float *x, const float *y, size_t count) {
    s->count = 0;
    add_sample(s, x[0], y[0]);
    float next = 1; /* from the segment's start to the next sample */
    for (size_t i = 0; i + 1 < count; i++) {
        float step_x = x[i + 1] - x[i], step_y = y[i + 1] - y[i], length = sqrtf(step_x * step_x + step_y * step_y);
        if (next <= length) {
            float last = next + (float)(int)(length - next);
            add_sample(s, x[i] + step_x * (next / length), y[i] + step_y * (next / length));
            if (last > next) add_sample(s, x[i] + step_x * (last / length), y[i] + step_y * (last / length));
            next = last + 1;
        }
        next = next - length > 1e-6f ? next - length : 1e-6f; /* fmaxf is a call */
    }
    add_sample(s, x[count - 1], y[count - 1]);
}

/* The sample between `from` and `to` that is farthest from their chord, or 0 if all are within the tolerance. */
static int32_t farthest(const samples *s, int32_t from, int32_t to, float tolerance) {
    float chord_x = s->x[to] - s->x[from], chord_y = s->y[to] - s->y[from];
    float inverse_square = 1 / (chord_x * chord_x + chord_y * chord_y + 1e-12f);
    vf best = vf_splat(tolerance * tolerance);
    vi where = {0};
    for (int32_t i = from + 1; i < to; i += LANES) {
        vf x = vf_load_n(s->x + i, (size_t)(to - i)) - s->x[from], y = vf_load_n(s->y + i, (size_t)(to - i)) - s->y[from];
        vf along = vf_clamp((x * chord_x + y * chord_y) * inverse_square, 0, 1);
        x -= along * chord_x, y -= along * chord_y;
        vf square = x * x + y * y;
        vi better = (square > best) & (vi_iota() + i < to);
        best = vf_select(better, square, best);
        where = vi_select(better, vi_iota() + i, where);
    }
    return (int32_t)vf_greatest(vf_from(where & (best == vf_greatest(best))));
}

/* Ramer-Douglas-Peucker from left to right, so that points come out in order. Gives their number. */
static size_t thin(float (*out)[2], const samples *s, float tolerance) {
    size_t kept = 0, depth = 0;
    s->pending[depth++] = (int32_t)s->count - 1;
    for (int32_t from = 0;;) {
        out[kept][0] = (float)(int)(s->x[from] + 0.5f), out[kept++][1] = (float)(int)(s->y[from] + 0.5f);
        if (depth == 0) return kept;
        for (int32_t split; (split = farthest(s, from, s->pending[depth - 1], tolerance));) s->pending[depth++] = split;
        from = s->pending[--depth];
    }
}

/* Writes each drawing at twice its offset in the input, and each stroke's length after its place in stroke_starts. */
static fv_status simplify_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const job *j = argument;
    pose p = pose_in(scratch, j->longest);
    float *memory = (float *)((char *)scratch + pose_bytes(j->longest));
    samples s = {memory, memory + 2 * j->longest, (int32_t *)(memory + 4 * j->longest), 0};
    for (size_t index = begin; index < end; index++) {
        fv_status status = take_pose(&p, j->drawings, &(fv_stroke_batch){0}, index, (frame){.side = 255});
        if (status != FV_OK) return status;
        float *axes[] = {p.x, p.y};
        for (int axis = 0; axis < 2 && p.point_count; axis++) {
            float least, greatest;
            find_range(&least, &greatest, axes[axis], p.point_count);
            for (size_t i = 0; i < p.point_count; i++) axes[axis][i] -= least;
        }
        int64_t first_stroke = j->drawings->drawing_starts[index];
        float(*out)[2] = (float(*)[2])j->points + 2 * j->drawings->stroke_starts[first_stroke];
        for (size_t k = 0, first = 0; k < p.stroke_count; first = (size_t)p.ends[k++]) {
            resample(&s, p.x + first, p.y + first, (size_t)p.ends[k] - first);
            size_t kept = thin(out, &s, j->tolerance);
            j->stroke_starts[(size_t)first_stroke + k + 1] = (int64_t)kept;
            out += kept;
        }
    }
    return FV_OK;
}

static void close_gaps(const job *j) {
    const int64_t *drawing_starts = j->drawings->drawing_starts;
    int64_t *starts = j->stroke_starts;
    starts[0] = 0;
    for (size_t index = 0; index < j->drawings->count; index++) {
        int64_t first = drawing_starts[index], last = drawing_starts[index + 1];
        for (int64_t stroke = first; stroke < last; stroke++) starts[stroke + 1] += starts[stroke];
        memmove(j->points + 2 * starts[first], j->points + 4 * j->drawings->stroke_starts[first],
                (size_t)(starts[last] - starts[first]) * 2 * sizeof(float));
    }
}

FV_KERNEL(fv_simplify, (float *points, int64_t *stroke_starts, const fv_drawings *drawings, float tolerance),
          (points, stroke_starts, drawings, tolerance)) {
    if (drawings->drawing_starts[0] != 0 || drawings->drawing_starts[drawings->count] != (int64_t)drawings->stroke_count) {
        return FV_INVALID;
    }
    job j = {points, stroke_starts, drawings, 0, tolerance};
    fv_status status = fv_longest_drawing(&j.longest, drawings, &(fv_stroke_batch){.count = drawings->count});
    if (status != FV_OK) return status;
    size_t scratch_bytes = pose_bytes(j.longest) + 6 * j.longest * sizeof(float);
    double item_ns = 25.0 * (double)drawings->point_count / (double)fv_max(drawings->count, 1);
    status = fv_parallel(simplify_range, &j, drawings->count, item_ns, scratch_bytes);
    if (status == FV_OK) close_gaps(&j);
    return status;
}
