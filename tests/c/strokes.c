#include <string.h>

#include "check.h"

enum { DRAWINGS = 12, MOST_STROKES = 5, MOST_POINTS = 40, ROOM = DRAWINGS * MOST_STROKES * MOST_POINTS };

static void agree_starts(const int64_t *starts, size_t count) {
    for (size_t i = 0; i <= count; i++) agree_count((size_t)starts[i]);
}

static fv_drawings random_walks(void) {
    float *points = random_floats(2 * ROOM, -25, 25), *times = allocate(ROOM, sizeof(float));
    int64_t *stroke_starts = allocate(DRAWINGS * MOST_STROKES + 1, sizeof(int64_t));
    int64_t *drawing_starts = allocate(DRAWINGS + 1, sizeof(int64_t));
    size_t point = 0, stroke = 0;
    for (size_t drawing = 0; drawing < DRAWINGS; drawing++) {
        float clock = 0;
        for (size_t strokes = 1 + random_below(MOST_STROKES); strokes; strokes--) {
            for (size_t first = point, end = point + 1 + random_below(MOST_POINTS); point < end; point++) {
                for (size_t k = 2 * point; k < 2 * point + 2; k++) points[k] += point == first ? 128 : points[k - 2];
                times[point] = clock += (float)random_below(30);
            }
            stroke_starts[++stroke] = (int64_t)point;
        }
        drawing_starts[drawing + 1] = (int64_t)stroke;
    }
    return (fv_drawings){points, times, stroke_starts, drawing_starts, point, stroke, DRAWINGS};
}

static void check_bitmaps(const fv_drawings *drawings, const fv_stroke_batch *batch) {
    const size_t sizes[] = {28, 37, 96};
    for (int mode = 0; mode < 12; mode++) {
        size_t size = sizes[mode % 3], channels = 1 + random_below(3);
        fv_bitmap_style style = {size, (float)size / 19, 2, NULL, mode & 1, mode & 2, channels,
                                 {FV_CHANNEL_INK, FV_CHANNEL_ORDER, FV_CHANNEL_TIME}};
        uint8_t *out = allocate(DRAWINGS * size * size, channels);
        describe("rasterize at %zu, mode %d, jitter %d", size, mode, batch->jitter != NULL);
        require(fv_rasterize(out, drawings, batch, &style));
        agree_bytes(out, DRAWINGS * size * size * channels, 1);
    }
}

static void check_jittered_bitmaps(const fv_stroke_batch *batch, size_t side, size_t size) {
    uint8_t *out = allocate(DRAWINGS, size * size);
    describe("jitter bitmaps from %zu to %zu, jitter %d", side, size, batch->jitter != NULL);
    require(fv_jitter_bitmaps(out, random_bytes(DRAWINGS * side * side), DRAWINGS, side, batch, size));
    agree_bytes(out, DRAWINGS * size * size, 1);
    fv_bitmap_draw *draws = allocate(DRAWINGS, sizeof *draws);
    require(fv_bitmap_draws(draws, side, batch));
    agree_floats((float *)draws, DRAWINGS * sizeof *draws / sizeof(float), 1e-4);
}

/* The pictures are boxes drawn here, so that every build starts from the same bytes. */
static void check_framing(size_t channels) {
    enum { HEIGHT = 70, WIDTH = 91, SIZE = 28 };
    uint8_t *picture = allocate(HEIGHT * WIDTH, channels);
    float out[SIZE * SIZE];
    for (size_t i = 0; i < HEIGHT * WIDTH * channels; i++) {
        size_t x = i / channels % WIDTH, y = i / channels / WIDTH;
        bool ink = x > 10 && x < 70 && y > 8 && y < 50 && !(x > 11 + channels && x < 66 && y > 11 && y < 47);
        bool alpha = channels % 2 == 0 && i % channels == channels - 1;
        picture[i] = ink == alpha ? 255 : 0;
    }
    describe("frame ink, %zu channels", channels);
    require(fv_frame_ink(out, picture, 1, HEIGHT, WIDTH, channels, SIZE, 1.5f, 2));
    agree_floats(out, SIZE * SIZE, 1e-3);
}

static void check_parsing(bool binary) {
    static const char text[] = "{\"word\":\"caf\xC3\xA9\",\"drawing\":[[[0,17,255,3,44,120,9,81],[5,6,7,200,13,1,0,99]]]}\n"
                               "\r\n[[[1.5, -2e1, 300.25], [0, 4, 8], [10, 20, 35]], [[7], [9], [50]]]\n";
    static const uint8_t record[] = {[FV_RECORD_HEADER] = 2, 0, 3, 0, 1, 130, 255, 4, 5, 6, 1, 0, 200, 9};
    const size_t room = sizeof text;
    fv_parsed_drawings out = {.points = allocate(room, 8), .times = allocate(room, 4),
                              .stroke_starts = allocate(room, 8), .drawing_starts = allocate(room, 8)};
    size_t rest_length = FV_RECORD_HEADER;
    void *rest = allocate(room, 1);
    describe("parsing %s", binary ? "records" : "lines");
    if (binary) require(fv_parse_drawing_records(&out, rest, record, sizeof record));
    else require(fv_parse_drawing_lines(&out, rest, &rest_length, text, strlen(text)));
    agree_floats(out.points, 2 * out.point_count, 0);
    agree_starts(out.stroke_starts, out.stroke_count);
    agree_starts(out.drawing_starts, out.count);
    agree_bytes(rest, rest_length, 0);
}

void check_strokes(void) {
    const fv_drawings drawings = random_walks();
    const fv_stroke_jitter jitter = {.3f, .2f, .5f, .1f, .2f, .2f, 17, .1f, .05f, .3f};
    for (int jittered = 0; jittered < 2; jittered++) {
        fv_stroke_batch batch = {NULL, DRAWINGS, jittered ? &jitter : NULL, 3, 1};
        check_bitmaps(&drawings, &batch);
        const size_t sides[][2] = {{28, 28}, {28, 37}, {28, 96}, {45, 23}};
        for (size_t i = 0; i < 4; i++) check_jittered_bitmaps(&batch, sides[i][0], sides[i][1]);

        size_t length;
        describe("sequences, jitter %d", jittered);
        require(fv_longest_drawing(&length, &drawings, &batch));
        float *sequences = allocate(DRAWINGS * length * 3, sizeof(float));
        for (int offsets = 0; offsets < 2; offsets++) {
            require(fv_stroke_sequences(sequences, &drawings, &batch, length, offsets));
            agree_floats(sequences, DRAWINGS * length * 3, 1e-5);
        }

        int64_t places[DRAWINGS + 1];
        for (size_t i = 0; i <= DRAWINGS; i++) places[i] = (int64_t)(i * length);
        fv_segment *segments = allocate(DRAWINGS * length, sizeof *segments);
        describe("segments, jitter %d", jittered);
        require(fv_stroke_segments(segments, places, &drawings, &batch, &(fv_bitmap_style){.size = 28, .pen = 2}));
        agree_floats((float *)segments, DRAWINGS * length * 5, 1e-3);
    }

    float *points = allocate(4 * drawings.point_count, sizeof(float));
    int64_t *starts = allocate(drawings.stroke_count + 1, sizeof(int64_t));
    describe("simplify");
    require(fv_simplify(points, starts, &drawings, 2));
    agree_starts(starts, drawings.stroke_count);
    agree_floats(points, 2 * (size_t)starts[drawings.stroke_count], 0);

    for (size_t channels = 1; channels <= 4; channels++) check_framing(channels);
    check_parsing(false);
    check_parsing(true);
}
