/* Strokes to bitmaps, by each pixel's distance from the nearest segment.
 *
 * The bitmap is cut into tiles of 4 by 4 pixels. Three passes keep the irregular part apart from the regular ones,
 * whose long loops have no branch to mispredict:
 *   1. list each (segment, tile) pair that is near enough to matter, testing 4 by 4 tiles at a time;
 *   2. for each pair, lower the tile's squared distances;
 *   3. turn each touched tile's distances into coverage, and lay it over the bitmap.
 */
#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "pose.h"

enum {
    TILE = 4,
    TILE_PIXELS = TILE * TILE,
    PARTS = TILE_PIXELS / LANES, /* vectors in a tile */
    MAX_PAIRS = 512,
};
static const float UNTOUCHED = 1e30f;
static const float TILE_RADIUS = 2.13f; /* from a tile's middle to the centre of a corner pixel */

typedef struct {
    uint8_t *out;
    const fv_drawings *drawings;
    const fv_stroke_batch *batch;
    const fv_bitmap_style *style;
    size_t longest, tiles_across;
} job;

/* A tile is named by its row << 16 | its column. */
typedef struct {
    pose pose;
    float *step_x, *step_y, *inverse_square; /* of the segment from each point to the next */
    float *shade;                            /* at each point */
    float *nearest, *nearest_shade;          /* [tile, TILE_PIXELS] */
    int32_t *touched, *pair_tiles, *pair_segments;
    uint8_t *is_touched, *plane;
    size_t size, tiles_across, touched_count, pair_count;
    float pen;
} canvas;

FV_INLINE void *carve(void *memory, size_t *used, size_t bytes) {
    void *piece = memory ? (char *)memory + *used : NULL;
    *used += (bytes + 63) / 64 * 64;
    return piece;
}

/* Gives the bytes needed; `memory` may be NULL to ask only that. */
static size_t lay_out(canvas *c, const job *j, void *memory) {
    size_t used = 0, tiles = j->tiles_across * j->tiles_across, per_point = pose_stride(j->longest) * sizeof(float);
    bool plain = j->style->channel_count == 1 && j->style->channels[0] == FV_CHANNEL_INK;
    *c = (canvas){.size = j->style->size, .tiles_across = j->tiles_across};
    void *pose_memory = carve(memory, &used, pose_bytes(j->longest));
    if (memory) c->pose = pose_in(pose_memory, j->longest);
    c->step_x = carve(memory, &used, per_point);
    c->step_y = carve(memory, &used, per_point);
    c->inverse_square = carve(memory, &used, per_point);
    c->shade = carve(memory, &used, per_point);
    c->pair_tiles = carve(memory, &used, (MAX_PAIRS + TILE_PIXELS) * sizeof(int32_t));
    c->pair_segments = carve(memory, &used, (MAX_PAIRS + TILE_PIXELS) * sizeof(int32_t));
    c->touched = carve(memory, &used, (tiles + 1) * sizeof(int32_t));
    c->is_touched = carve(memory, &used, tiles);
    c->nearest = carve(memory, &used, tiles * TILE_PIXELS * sizeof(float));
    c->nearest_shade = carve(memory, &used, plain ? 0 : tiles * TILE_PIXELS * sizeof(float));
    c->plane = carve(memory, &used, plain ? 0 : c->size * c->size);
    return used;
}

FV_INLINE vi lane_column(void) { return vi_iota() & (TILE - 1); }
FV_INLINE vi lane_row(int part) { return (vi_iota() + part * LANES) / TILE; }
FV_INLINE size_t tile_number(size_t across, int32_t tile) { return (size_t)(tile >> 16) * across + (tile & 0xFFFF); }

/* From (x, y) to segment i. `along` is where on the segment the nearest point lies, from 0 to 1. */
FV_INLINE vf squared_distance(const canvas *c, size_t i, vf x, vf y, vf *along) {
    x -= c->pose.x[i], y -= c->pose.y[i];
    *along = vf_clamp((x * c->step_x[i] + y * c->step_y[i]) * c->inverse_square[i], 0, 1);
    x -= *along * c->step_x[i], y -= *along * c->step_y[i];
    return x * x + y * y;
}

static void measure_segments(canvas *c) {
    pose *p = &c->pose;
    for (size_t i = 0; i < p->point_count; i += LANES) {
        vi real = vi_iota() < (int32_t)(p->point_count - i - 1);
        vf x = (vf)(real & (vi)vf_load(p->x + i + 1)) - vf_load(p->x + i);
        vf y = (vf)(real & (vi)vf_load(p->y + i + 1)) - vf_load(p->y + i);
        vf_store(c->step_x + i, x);
        vf_store(c->step_y + i, y);
        vf_store(c->inverse_square + i, 1 / (x * x + y * y + 1e-12f));
    }
    for (size_t s = 0; s < p->stroke_count; s++) c->step_x[p->ends[s] - 1] = c->step_y[p->ends[s] - 1] = 0;
}

FV_INLINE void lower_distances(canvas *shared, bool shaded) {
    const canvas c = *shared; /* a copy, which the byte stores below cannot be suspected of changing */
    size_t touched_count = c.touched_count;
    for (size_t pair = 0; pair < c.pair_count; pair++) {
        int32_t tile = c.pair_tiles[pair];
        size_t i = (size_t)c.pair_segments[pair], number = tile_number(c.tiles_across, tile);
        vf x = vf_from(vi_splat(tile) & 0xFFFF) * TILE + vf_from(lane_column());
        for (int part = 0; part < PARTS; part++) {
            size_t at = number * TILE_PIXELS + (size_t)part * LANES;
            vf y = vf_from(vi_splat(tile) >> 16) * TILE + vf_from(lane_row(part));
            vf along, square = squared_distance(&c, i, x, y, &along), before = vf_load(c.nearest + at);
            vf_store(c.nearest + at, vf_min(square, before));
            if (!shaded) continue;
            vf shade = c.shade[i] + along * (c.shade[i + 1] - c.shade[i]);
            vf_store(c.nearest_shade + at, vf_select(square < before, shade, vf_load(c.nearest_shade + at)));
        }
        c.touched[touched_count] = tile;
        touched_count += !c.is_touched[number];
        c.is_touched[number] = true;
    }
    shared->touched_count = touched_count;
    shared->pair_count = 0;
}

/* For the segments that start at points [begin, end). */
FV_INLINE void list_pairs(canvas *c, size_t begin, size_t end, bool shaded) {
    float reach = c->pen / 2 + 0.5f, tile_reach = (reach + TILE_RADIUS) * (reach + TILE_RADIUS);
    float last_pixel = (float)(c->size - 1);
    for (size_t first = begin; first < end; first += LANES) {
        vf x = vf_load(c->pose.x + first), to_x = x + vf_load(c->step_x + first);
        vf y = vf_load(c->pose.y + first), to_y = y + vf_load(c->step_y + first);
        vi left = vi_truncate(vf_clamp(vf_min(x, to_x) - reach + 1, 0, last_pixel)) / TILE;
        vi top = vi_truncate(vf_clamp(vf_min(y, to_y) - reach + 1, 0, last_pixel)) / TILE;
        vi right = vi_truncate(vf_clamp(vf_max(x, to_x) + reach, 0, last_pixel)) / TILE;
        vi bottom = vi_truncate(vf_clamp(vf_max(y, to_y) + reach, 0, last_pixel)) / TILE;
        for (size_t lane = 0; lane < fv_min(LANES, end - first); lane++) {
            for (int32_t row = top[lane]; row <= bottom[lane]; row += TILE) {
                for (int32_t column = left[lane]; column <= right[lane]; column += TILE) {
                    size_t count = c->pair_count;
                    for (int part = 0; part < PARTS; part++) {
                        vi columns = column + lane_column(), rows = row + lane_row(part);
                        vf along, square = squared_distance(c, first + lane, vf_from(columns) * TILE + 1.5f,
                                                            vf_from(rows) * TILE + 1.5f, &along);
                        vi near = (square < tile_reach) & (columns <= right[lane]) & (rows <= bottom[lane]);
                        vi_store(c->pair_segments + count, vi_splat((int32_t)(first + lane)));
                        count += vi_store_chosen(c->pair_tiles + count, rows << 16 | columns, near);
                    }
                    c->pair_count = count;
                    if (count >= MAX_PAIRS) lower_distances(c, shaded);
                }
            }
        }
    }
}

/* A tile's bytes, a row in each element. */
typedef uint32_t tile_bytes __attribute__((vector_size(TILE_PIXELS)));

FV_INLINE tile_bytes lay_over(const canvas *c, tile_bytes pixels, size_t number, bool shaded) {
    for (int part = 0; part < PARTS; part++) {
        size_t at = number * TILE_PIXELS + (size_t)part * LANES;
        vf cover = vf_clamp(c->pen / 2 + 0.5f - vf_sqrt(vf_load(c->nearest + at)), 0, c->pen < 1 ? c->pen : 1);
        vf ink = shaded ? 255 * vf_load(c->nearest_shade + at) : vf_splat(255);
        vf under = vf_load_u8_n((uint8_t *)&pixels + part * LANES, LANES);
        vf_store_u8_n((uint8_t *)&pixels + part * LANES, under + cover * (ink - under), LANES);
        vf_store(c->nearest + at, vf_splat(UNTOUCHED));
    }
    return pixels;
}

/* For a tile that hangs over the right or bottom edge. */
static void paint_edge_tile(const canvas *c, uint8_t *corner, size_t width, size_t height, size_t number, bool shaded) {
    uint8_t bytes[TILE_PIXELS] = {0};
    tile_bytes pixels;
    for (size_t k = 0; k < TILE_PIXELS; k++) {
        if (k % TILE < width && k / TILE < height) bytes[k] = corner[k / TILE * c->size + k % TILE];
    }
    memcpy(&pixels, bytes, sizeof pixels);
    pixels = lay_over(c, pixels, number, shaded);
    memcpy(bytes, &pixels, sizeof pixels);
    for (size_t k = 0; k < TILE_PIXELS; k++) {
        if (k % TILE < width && k / TILE < height) corner[k / TILE * c->size + k % TILE] = bytes[k];
    }
}

FV_INLINE void paint_touched(canvas *shared, uint8_t *bitmap, bool shaded) {
    const canvas c = *shared;
    for (size_t k = 0; k < c.touched_count; k++) {
        size_t number = tile_number(c.tiles_across, c.touched[k]);
        size_t left = (size_t)(c.touched[k] & 0xFFFF) * TILE, top = (size_t)(c.touched[k] >> 16) * TILE;
        uint8_t *corner = bitmap + top * c.size + left;
        c.is_touched[number] = false;
        if (__builtin_expect(fv_max(left, top) + TILE > c.size, false)) {
            paint_edge_tile(shared, corner, c.size - left, c.size - top, number, shaded);
            continue;
        }
        uint32_t rows[TILE];
        for (size_t row = 0; row < TILE; row++) memcpy(&rows[row], corner + row * c.size, TILE);
        tile_bytes pixels = lay_over(&c, (tile_bytes){rows[0], rows[1], rows[2], rows[3]}, number, shaded);
        for (size_t row = 0; row < TILE; row++) memcpy(corner + row * c.size, &(uint32_t){pixels[row]}, TILE);
    }
    shared->touched_count = 0;
}

FV_INLINE void draw(canvas *c, uint8_t *bitmap, bool merge, bool shaded) {
    const pose *p = &c->pose;
    memset(bitmap, 0, c->size * c->size);
    for (size_t s = 0, begin = 0; s < p->stroke_count; begin = (size_t)p->ends[s++]) {
        /* A stroke's last point starts a segment of no length, which only a dot needs. */
        list_pairs(c, begin, fv_max((size_t)p->ends[s] - 1, begin + 1), shaded);
        if (merge && s + 1 < p->stroke_count) continue;
        lower_distances(c, shaded);
        paint_touched(c, bitmap, shaded);
    }
}

static void draw_ink(canvas *c, uint8_t *bitmap, bool merge) { draw(c, bitmap, merge, false); }

static void draw_shaded(canvas *c, uint8_t *bitmap, bool merge, fv_stroke_channel channel) {
    const pose *p = &c->pose;
    float first = 0, last = 0;
    if (p->point_count) find_range(&first, &last, p->times, p->point_count);
    double span = (double)last - first;
    for (size_t s = 0, i = 0; s < p->stroke_count; s++) {
        for (; i < (size_t)p->ends[s]; i++) {
            double elapsed = span > 0 ? ((double)p->times[i] - first) / span : 1;
            c->shade[i] = (float)(channel == FV_CHANNEL_TIME ? 0.25 + 0.75 * elapsed : (s + 1.0) / (double)p->stroke_count);
        }
    }
    c->shade[p->point_count] = 0;
    draw(c, bitmap, merge, true);
}

static fv_status rasterize_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const job *j = argument;
    const fv_bitmap_style *style = j->style;
    size_t pixels = style->size * style->size, tiles = j->tiles_across * j->tiles_across, count = style->channel_count;
    canvas c;
    lay_out(&c, j, scratch);
    memset(c.is_touched, 0, tiles);
    for (size_t i = 0; i < tiles * TILE_PIXELS; i += LANES) vf_store(c.nearest + i, vf_splat(UNTOUCHED));

    for (size_t item = begin; item < end; item++) {
        fv_status status = take_pose(&c.pose, j->drawings, j->batch, item, bitmap_frame(style));
        if (status != FV_OK) return status;
        c.pen = style->pen * c.pose.pen;
        measure_segments(&c);
        uint8_t *out = j->out + item * pixels * count, *plane = count == 1 ? out : c.plane;
        for (size_t k = 0; k < count; k++) {
            if (style->channels[k] == FV_CHANNEL_INK) draw_ink(&c, plane, style->merge);
            else draw_shaded(&c, plane, style->merge, style->channels[k]);
            for (size_t i = 0; count > 1 && i < pixels; i++) out[i * count + k] = plane[i];
        }
    }
    return FV_OK;
}

FV_KERNEL(fv_rasterize,
          (uint8_t *out, const fv_drawings *drawings, const fv_stroke_batch *batch, const fv_bitmap_style *style),
          (out, drawings, batch, style)) {
    if (style->size < 1 || style->size > FV_MAX_BITMAP_SIZE || style->channel_count < 1 || style->channel_count > 3 ||
        !(style->pen > 0) || !(2 * style->margin < (float)style->size) || (style->box && batch->jitter)) {
        return FV_INVALID;
    }
    job j = {out, drawings, batch, style, 0, (style->size + TILE - 1) / TILE};
    fv_status status = fv_longest_drawing(&j.longest, drawings, batch);
    if (status != FV_OK) return status;
    canvas measured;
    double item_ns = (600 + (double)(style->size * style->size) / 8) * (double)style->channel_count;
    return fv_parallel(rasterize_range, &j, batch->count, item_ns, lay_out(&measured, &j, NULL));
}
