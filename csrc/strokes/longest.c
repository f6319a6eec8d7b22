/* The check that comes before any drawing is read. It also sizes the working memory. */
#include "strokes.h"

fv_status fv_longest_drawing(size_t *longest, const fv_drawings *drawings, const fv_stroke_batch *batch) {
    *longest = 0;
    for (size_t item = 0; item < batch->count; item++) {
        size_t index = batch->indices ? (size_t)batch->indices[item] : item;
        if (index >= drawings->count) return FV_INVALID;
        uint64_t first = (uint64_t)drawings->drawing_starts[index], last = (uint64_t)drawings->drawing_starts[index + 1];
        if (first > last || last > drawings->stroke_count) return FV_INVALID;
        uint64_t begin = (uint64_t)drawings->stroke_starts[first], end = (uint64_t)drawings->stroke_starts[last];
        if (begin > end || end > drawings->point_count || end - begin > FV_MAX_DRAWING_POINTS) return FV_INVALID;
        if (end - begin > *longest) *longest = end - begin;
    }
    return FV_OK;
}
