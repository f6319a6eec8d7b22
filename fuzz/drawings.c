/* A libFuzzer target for the drawing parsers: JSON lines, or with -DBINARY Quick, Draw!'s records.
 * Each buffer has exactly the room that strokes.h asks for, so that AddressSanitizer sees any step beyond it.
 */
#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "foveal.h"

static void check(const fv_parsed_drawings *out) {
    for (size_t i = 0; i < 2 * out->point_count; i++) assert(isfinite(out->points[i]));
    for (size_t i = 0; out->timed && i < out->point_count; i++) assert(isfinite(out->times[i]));
    for (size_t i = 0; i < out->stroke_count; i++) assert(out->stroke_starts[i] < out->stroke_starts[i + 1]);
    for (size_t i = 0; i < out->count; i++) assert(out->drawing_starts[i] <= out->drawing_starts[i + 1]);
    assert((size_t)out->stroke_starts[out->stroke_count] == out->point_count);
    assert((size_t)out->drawing_starts[out->count] == out->stroke_count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t n) {
    fv_parsed_drawings out = {
        .points = malloc((n / 2 + 1) * 2 * sizeof(float)),
        .times = malloc((n / 2 + 1) * sizeof(float)),
        .stroke_starts = malloc((n / 4 + 2) * sizeof(int64_t)),
        .drawing_starts = malloc((n / 2 + 2) * sizeof(int64_t)),
    };
    void *rest = malloc(n);
#ifdef BINARY
    fv_status status = fv_parse_drawing_records(&out, rest, data, n);
#else
    size_t rest_length;
    char *text = memcpy(calloc(n + 1, 1), data, n);
    fv_status status = fv_parse_drawing_lines(&out, rest, &rest_length, text, n);
    free(text);
#endif
    assert(out.position <= n && (status == FV_OK) == !out.fault);
    if (status == FV_OK) check(&out);
    free(out.points), free(out.times), free(out.stroke_starts), free(out.drawing_starts), free(rest);
    return 0;
}
