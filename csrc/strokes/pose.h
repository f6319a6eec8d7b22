/* One drawing, checked, jittered and fitted to a frame: the first step of every kernel that takes drawings. */
#ifndef FOVEAL_POSE_H
#define FOVEAL_POSE_H

#include <float.h>

#include "distortion.h"

/* The arrays have room to load and store whole vectors from any point on. */
typedef struct {
    float *x, *y;
    float *times;  /* as given, or the points' numbers */
    int32_t *ends; /* one past each stroke's last point */
    size_t point_count, stroke_count;
    float pen; /* a factor for the pen's width */
} pose;

/* The longer side of `box`, or of the drawing's bounds, becomes `side` long, and its middle goes to (middle, middle). */
typedef struct {
    float side, middle;
    const float *box;
    bool keep_simplified;
} frame;

/* Pixel centres are at whole numbers. */
static inline frame bitmap_frame(const fv_bitmap_style *style) {
    return (frame){(float)style->size - 2 * style->margin, ((float)style->size - 1) / 2, style->box, !style->refit};
}

FV_INLINE size_t pose_stride(size_t longest) { return fv_padded(longest) + 2 * LANES; }
FV_INLINE size_t pose_bytes(size_t longest) { return 4 * pose_stride(longest) * sizeof(float); }

FV_INLINE pose pose_in(void *memory, size_t longest) {
    float *arrays = memory;
    size_t stride = pose_stride(longest);
    return (pose){arrays, arrays + stride, arrays + 2 * stride, (int32_t *)(arrays + 3 * stride), 0, 0, 1};
}

static inline fv_status load_pose(pose *p, const fv_drawings *drawings, size_t index) {
    const int64_t *starts = drawings->stroke_starts + drawings->drawing_starts[index];
    p->stroke_count = (size_t)(drawings->drawing_starts[index + 1] - drawings->drawing_starts[index]);
    p->point_count = (size_t)(starts[p->stroke_count] - starts[0]);
    p->pen = 1;
    for (size_t s = 0; s < p->stroke_count; s++) {
        if (starts[s + 1] <= starts[s] || starts[s + 1] > starts[p->stroke_count]) return FV_INVALID;
        p->ends[s] = (int32_t)(starts[s + 1] - starts[0]);
    }
    const float *points = drawings->points + 2 * starts[0];
    vi finite = vi_splat(-1);
    for (size_t i = 0; i < p->point_count; i += LANES) {
        size_t left = p->point_count - i;
        vf low = vf_load_n(points + 2 * i, 2 * left), high = {0};
        if (2 * left > LANES) high = vf_load_n(points + 2 * i + LANES, 2 * left - LANES);
        vf times = drawings->times ? vf_load_n(drawings->times + starts[0] + i, left) : vf_iota() + (float)i;
        finite &= (vf_abs(low) <= FLT_MAX) & (vf_abs(high) <= FLT_MAX) & (vf_abs(times) <= FLT_MAX);
        vf_store(p->x + i, vf_permute2(low, high, 2 * vi_iota()));
        vf_store(p->y + i, vf_permute2(low, high, 2 * vi_iota() + 1));
        vf_store(p->times + i, times);
    }
    return vi_any(~finite) ? FV_INVALID : FV_OK;
}

/* The least and greatest of at least one value. */
FV_INLINE void find_range(float *least, float *greatest, const float *values, size_t count) {
    vf low = vf_splat(values[0]), high = low;
    for (size_t i = 0; i < count; i += LANES) {
        vf v = vf_select(vi_iota() < (int32_t)(count - i), vf_load(values + i), low);
        low = vf_min(v, low);
        high = vf_max(v, high);
    }
    *least = -vf_greatest(-low);
    *greatest = vf_greatest(high);
}

/* Simplified drawings span 0 to 255, less a few units where an outermost point was thinned away. Google's bitmaps
 * do not make up for those units, so neither does the box that this leaves.
 */
static inline void place_as_google(float box[4]) {
    const float slack = 8;
    float longer = fmaxf(box[2], box[3]);
    if (fminf(box[0], box[1]) < 0 || fmaxf(box[0], box[1]) > slack || longer > 255 || longer < 255 - slack) return;
    for (int axis = 0; axis < 2; axis++) box[axis] = (box[2 + axis] - 255) / 2, box[2 + axis] = box[axis] + 255;
}

static inline void fit_pose(pose *p, frame to) {
    float box[4];
    if (to.box) {
        memcpy(box, to.box, sizeof box);
    } else {
        find_range(&box[0], &box[2], p->x, p->point_count);
        find_range(&box[1], &box[3], p->y, p->point_count);
        if (to.keep_simplified) place_as_google(box);
    }
    /* Halved, so that no difference of finite floats overflows. */
    float half_width = box[2] / 2 - box[0] / 2, half_height = box[3] / 2 - box[1] / 2;
    float half_side = half_width > half_height ? half_width : half_height;
    float scale = half_side > 1e-30f ? to.side / half_side : 0;
    float left = to.middle - half_width * scale / 2, top = to.middle - half_height * scale / 2;
    const float far = 1e6f; /* for points outside a given box: squared distances must stay finite */
    for (size_t i = 0; i < p->point_count; i += LANES) {
        vf_store(p->x + i, vf_clamp((vf_load(p->x + i) / 2 - box[0] / 2) * scale + left, -far, far));
        vf_store(p->y + i, vf_clamp((vf_load(p->y + i) / 2 - box[1] / 2) * scale + top, -far, far));
    }
}

static inline void leave_unfinished(pose *p, float share) {
    p->point_count = fv_min(p->point_count, (size_t)(share * (float)p->point_count) + 1);
    while (p->stroke_count > 1 && (size_t)p->ends[p->stroke_count - 2] >= p->point_count) p->stroke_count--;
    p->ends[p->stroke_count - 1] = (int32_t)p->point_count;
}

static inline void drop_strokes(pose *p, fv_random *random, float chance) {
    size_t longest = 0, kept_points = 0, kept_strokes = 0;
    for (size_t s = 0, begin = 0, most = 0; s < p->stroke_count; begin = (size_t)p->ends[s++]) {
        if ((size_t)p->ends[s] - begin > most) most = (size_t)p->ends[s] - begin, longest = s;
    }
    for (size_t s = 0, begin = 0, end; s < p->stroke_count; s++, begin = end) {
        end = (size_t)p->ends[s];
        if (fv_random_chance(random, chance) && s != longest) continue;
        float *arrays[] = {p->x, p->y, p->times};
        for (int a = 0; a < 3 && kept_points != begin; a++) {
            memmove(arrays[a] + kept_points, arrays[a] + begin, (end - begin) * sizeof(float));
        }
        kept_points += end - begin;
        p->ends[kept_strokes++] = (int32_t)kept_points;
    }
    p->point_count = kept_points;
    p->stroke_count = kept_strokes;
}

/* For a pose fitted to the unit square. */
static inline void distort_pose(pose *p, const fv_distortion *d) {
    for (size_t i = 0; i < p->point_count; i += LANES) {
        vf x = vf_load(p->x + i), y = vf_load(p->y + i);
        distort(&x, &y, d);
        vf_store(p->x + i, x);
        vf_store(p->y + i, y);
    }
}

/* Item `item` of a batch that has passed fv_longest_drawing. Jitter needs a frame without a box. */
static inline fv_status take_pose(pose *p, const fv_drawings *drawings, const fv_stroke_batch *batch, size_t item,
                                  frame to) {
    size_t index = batch->indices ? (size_t)batch->indices[item] : item;
    fv_status status = load_pose(p, drawings, index);
    if (status != FV_OK || p->point_count == 0) return status;
    const fv_stroke_jitter *jitter = batch->jitter;
    if (!jitter) {
        fit_pose(p, to);
        return FV_OK;
    }
    fv_random random = fv_random_for(batch->seed, batch->epoch, index);
    if (fv_random_chance(&random, jitter->unfinished)) leave_unfinished(p, 0.3f + 0.5f * fv_random_unit(&random));
    drop_strokes(p, &random, jitter->drop);
    fit_pose(p, (frame){.side = 1, .middle = 0.5f});
    fv_distortion d = draw_distortion(&random, jitter);
    distort_pose(p, &d);
    fit_pose(p, (frame){.side = to.side * expf(fv_random_within(&random, jitter->scale)), .middle = to.middle});
    float right = to.side * fv_random_within(&random, jitter->shift);
    float down = to.side * fv_random_within(&random, jitter->shift);
    for (size_t i = 0; i < p->point_count; i += LANES) {
        vf_store(p->x + i, vf_load(p->x + i) + right);
        vf_store(p->y + i, vf_load(p->y + i) + down);
    }
    p->pen = expf(fv_random_within(&random, jitter->pen));
    return FV_OK;
}

#endif
