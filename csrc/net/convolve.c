/* 3×3 convolutions for training. A block of tiles is transformed, multiplied at each of its 36 points as a matrix of
 * tiles by channels, and transformed back while it is still in the cache.
 */
#include <stdlib.h>

#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "net.h"
#include "winograd.h"

/* ROWS × VECTORS sums of a product stay in registers, and a BLOCK of tiles in the second cache. */
#if LANES == 16
enum { ROWS = 16, VECTORS = 1, BLOCK = 32 };
#elif defined(__aarch64__)
enum { ROWS = 8, VECTORS = 2, BLOCK = 32 };
#else
enum { ROWS = 6, VECTORS = 2, BLOCK = 24 };
#endif
enum {
    PANEL = VECTORS * LANES,
    FEWEST_ROWS = 4,
    LINE = CACHE_LINE / sizeof(float),
    MOST_PARTS = 16, /* of the filters' gradient. They do not depend on the threads, so neither does their sum. */
};

static size_t rounded_up(size_t count, size_t step) { return (count + step - 1) / step * step; }
static size_t tiles_along(size_t side) { return (side + TILE - 1) / TILE; }

/* A matrix for each point, as [POINTS][columns / PANEL][rows][PANEL], so that a product's strides are constants. */
typedef struct {
    float *values;
    size_t panel, point; /* the distance from each to the next */
} matrices;

static matrices matrices_at(float *values, size_t rows, size_t columns) {
    size_t panel = rounded_up(rows, FEWEST_ROWS) * PANEL;
    /* The spare cache line stops the points from all falling into a few of the cache's sets. */
    return (matrices){values, panel, rounded_up(columns, PANEL) / PANEL * panel + LINE};
}

static size_t floats_for(size_t rows, size_t columns) { return POINTS * matrices_at(NULL, rows, columns).point; }

FV_INLINE float *entry(matrices m, size_t point, size_t row, size_t column) {
    return m.values + point * m.point + column / PANEL * m.panel + row * PANEL + column % PANEL;
}

/* Products */

FV_INLINE void add_term(vf sums[ROWS][VECTORS], const float *a, size_t down, const float *b, int rows) {
#pragma GCC unroll 16
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < VECTORS; v++) sums[r][v] += a[r * down] * vf_load(b + v * LANES);
}

/* `rows` rows of a panel of a × b, or of aᵀ × b. Those of `a` go on in another panel after every PANEL terms. */
FV_INLINE void multiply_rows(float *out, const float *a, size_t next_panel, const float *b, size_t terms, bool add,
                             bool transposed, int rows) {
    vf sums[ROWS][VECTORS];
#pragma GCC unroll 16
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < VECTORS; v++) sums[r][v] = add ? vf_load(out + r * PANEL + v * LANES) : (vf){0};
    for (; !transposed && terms >= PANEL; terms -= PANEL, a += next_panel, b += PANEL * PANEL)
#pragma GCC unroll 16
        for (size_t k = 0; k < PANEL; k++) add_term(sums, a + k, PANEL, b + k * PANEL, rows);
#pragma GCC unroll 4
    for (size_t k = 0; k < terms; k++)
        add_term(sums, a + k * (transposed ? PANEL : 1), transposed ? 1 : PANEL, b + k * PANEL, rows);
#pragma GCC unroll 16
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < VECTORS; v++) vf_store(out + r * PANEL + v * LANES, sums[r][v]);
}

/* For any multiple of FEWEST_ROWS. */
FV_INLINE void multiply(float *out, const float *a, size_t next_panel, const float *b, size_t terms, bool add,
                        bool transposed, size_t rows) {
    size_t r = 0, down = transposed ? 1 : PANEL;
    for (; (rows - r) % ROWS; r += FEWEST_ROWS)
        multiply_rows(out + r * PANEL, a + r * down, next_panel, b, terms, add, transposed, FEWEST_ROWS);
    for (; r < rows; r += ROWS)
        multiply_rows(out + r * PANEL, a + r * down, next_panel, b, terms, add, transposed, ROWS);
}

/* Transforms */

FV_INLINE void transform_either_way(square plain, matrices m, size_t row, size_t column, transform t) {
    square points = whole_square(entry(m, 0, row, column), PATCH, m.point, LANES);
    if (t == TO_TILE || t == TO_FILTER) transform_square(plain, points, t);
    else transform_square(points, plain, t);
}

/* Between `count` tiles of the pictures, from the `first`, and as many rows of the matrices. */
FV_INLINE void transform_tiles(matrices m, const float *pictures, size_t channels, const fv_convolution *shape,
                               size_t first, size_t count, transform t) {
    const size_t columns = tiles_along(shape->width), rows = tiles_along(shape->height), border = t == FROM_PATCH;
    const int side = border ? PATCH : TILE;
    size_t x = first % columns * TILE, y = first / columns % rows * TILE, picture = first / columns / rows;
    for (size_t row = 0; row < count; row++) {
        square whole = whole_square(pictures, side, channels, LANES);
        whole.down = (ptrdiff_t)(shape->width * channels);
        whole.corner = (ptrdiff_t)(((picture * shape->height + y - border) * shape->width + x - border) * channels);
        square cut = whole;
        cut.top = border && !y, cut.bottom = (int)fv_min((size_t)side, shape->height - y + border);
        cut.left = border && !x, cut.right = (int)fv_min((size_t)side, shape->width - x + border);
        bool inside = !cut.top && !cut.left && cut.bottom == side && cut.right == side;
        size_t c = 0;
        for (; c + LANES <= channels; c += LANES, whole.corner += LANES, cut.corner += LANES) {
            if (inside) transform_either_way(whole, m, row, c, t);
            else transform_either_way(cut, m, row, c, t);
        }
        if ((cut.lanes = channels - c)) transform_either_way(cut, m, row, c, t);
        if ((x += TILE) < shape->width) continue;
        x = 0;
        if ((y += TILE) >= shape->height) y = 0, picture++;
    }
}

static void transform_patches(matrices m, const float *pictures, const fv_convolution *shape, size_t first,
                              size_t count) {
    transform_tiles(m, pictures, shape->inputs, shape, first, count, FROM_PATCH);
}

/* Between filters [3, 3, inputs, outputs] and matrices of inputs by outputs. */
FV_INLINE void transform_filters(matrices m, const float *filters, const fv_convolution *shape, transform t) {
    const size_t inputs = shape->inputs, outputs = shape->outputs;
    for (size_t panel = 0; panel < outputs; panel += PANEL)
        for (size_t i = 0; i < inputs; i++)
            for (size_t c = panel; c < fv_min(panel + PANEL, outputs); c += LANES)
                transform_either_way(whole_square(filters + i * outputs + c, FILTER, inputs * outputs, outputs - c), m,
                                     i, c, t);
}

/* Blocks of tiles */

typedef struct {
    fv_convolution shape;
    float *out;
    const float *in, *gradient;
    matrices filters;
    size_t tiles, block, items; /* the threads share out `items` */
} convolution;

/* Products also run over the padding, whose results go unused. Left as it was, it could hold slow subnormal numbers. */
static matrices take(float **memory, size_t rows, size_t columns, bool padded) {
    matrices m = matrices_at(*memory, rows, columns);
    if (padded || columns % PANEL) memset(m.values, 0, POINTS * m.point * sizeof(float));
    *memory += POINTS * m.point;
    return m;
}

/* Asks for one point's share of the pixels of a block, so that memory is busy during the products. The place is exact
 * only where blocks are whole rows of tiles. */
FV_INLINE void prefetch(const float *pictures, size_t channels, const convolution *job, size_t first, size_t point) {
    size_t share = rounded_up(job->block * TILE * TILE * channels / POINTS, LINE);
    size_t start = first * TILE * TILE * channels + point * share;
    size_t end = fv_min(start + share, job->shape.count * job->shape.height * job->shape.width * channels);
    for (size_t at = start; at < end; at += LINE) __builtin_prefetch(pictures + at, 0, 2);
}

static fv_status convolve_blocks(const void *argument, size_t begin, size_t end, void *scratch) {
    const convolution job = *(const convolution *)argument;
    const size_t inputs = job.shape.inputs, outputs = job.shape.outputs;
    float *memory = scratch;
    const matrices patches = take(&memory, job.block, inputs, job.tiles % FEWEST_ROWS),
                   products = take(&memory, job.block, outputs, false);
    for (size_t first = begin * job.block; first < end * job.block; first += job.block) {
        size_t count = fv_min(job.block, job.tiles - first);
        transform_patches(patches, job.in, &job.shape, first, count);
        for (size_t point = 0; point < POINTS; point++) {
            prefetch(job.out, outputs, &job, first, point);
            prefetch(job.in, inputs, &job, first + count, point);
            for (size_t c = 0; c < outputs; c += PANEL)
                multiply(entry(products, point, 0, c), entry(patches, point, 0, 0), patches.panel,
                         entry(job.filters, point, 0, c), inputs, false, false, rounded_up(count, FEWEST_ROWS));
        }
        transform_tiles(products, job.out, outputs, &job.shape, first, count, TO_TILE);
    }
    return FV_OK;
}

static fv_status sum_parts(const void *argument, size_t begin, size_t end, void *scratch) {
    const convolution job = *(const convolution *)argument;
    const size_t inputs = job.shape.inputs, outputs = job.shape.outputs;
    float *memory = scratch;
    const matrices patches = take(&memory, job.block, inputs, false),
                   gradients = take(&memory, job.block, outputs, false), sums = matrices_at(memory, inputs, outputs);
    for (size_t part = begin; part < end; part++) {
        size_t start = job.tiles * part / job.items, stop = job.tiles * (part + 1) / job.items;
        for (size_t first = start; first < stop; first += job.block) {
            size_t count = fv_min(job.block, stop - first);
            transform_patches(patches, job.in, &job.shape, first, count);
            transform_tiles(gradients, job.gradient, outputs, &job.shape, first, count, FROM_TILE);
            for (size_t point = 0; point < POINTS; point++) {
                prefetch(job.gradient, outputs, &job, first + count, point);
                prefetch(job.in, inputs, &job, first + count, point);
                for (size_t c = 0; c < outputs; c += PANEL)
                    for (size_t i = 0; i < inputs; i += PANEL)
                        multiply(entry(sums, point, i, c), entry(patches, point, 0, i), 0,
                                 entry(gradients, point, 0, c), count, first > start, true,
                                 fv_min(PANEL, rounded_up(inputs - i, FEWEST_ROWS)));
            }
        }
        transform_filters(sums, job.out + part * FILTER * FILTER * inputs * outputs, &job.shape, TO_FILTER);
    }
    return FV_OK;
}

static convolution planned(const fv_convolution *shape, size_t block) {
    size_t tiles = shape->count * tiles_along(shape->height) * tiles_along(shape->width);
    return (convolution){.shape = *shape, .tiles = tiles, .block = block, .items = (tiles + block - 1) / block};
}

static fv_status run(fv_range_fn *work, const convolution *job, size_t more_floats) {
    const size_t inputs = job->shape.inputs, outputs = job->shape.outputs;
    double tile_ns = POINTS * (double)(inputs + 8) * (double)(outputs + 8) / (6 * LANES);
    size_t floats = floats_for(job->block, inputs) + floats_for(job->block, outputs) + more_floats;
    return fv_parallel(work, job, job->items, tile_ns * (double)job->tiles / (double)job->items,
                       floats * sizeof(float));
}

FV_KERNEL(fv_convolve, (float *out, const float *in, const float *filters, const fv_convolution *shape),
          (out, in, filters, shape)) {
    convolution job = planned(shape, BLOCK);
    if (!job.tiles || !shape->inputs || !shape->outputs) return FV_INVALID;
    float *memory = aligned_alloc(64, floats_for(shape->inputs, shape->outputs) * sizeof(float));
    if (!memory) return FV_NO_MEMORY;
    job.out = out, job.in = in, job.filters = take(&memory, shape->inputs, shape->outputs, false);
    transform_filters(job.filters, filters, shape, FROM_FILTER);
    fv_status status = run(convolve_blocks, &job, 0);
    free(job.filters.values);
    return status;
}

FV_KERNEL(fv_convolve_filter_gradient,
          (float *filter_gradient, const float *out_gradient, const float *in, const fv_convolution *shape),
          (filter_gradient, out_gradient, in, shape)) {
    size_t weights = FILTER * FILTER * shape->inputs * shape->outputs;
    /* Each block reads and writes all the sums, so a wide layer does better with more tiles than stay in the cache. */
    convolution job = planned(shape, weights < 30000 ? 48 : 96);
    if (!job.tiles || !weights) return FV_INVALID;
    job.in = in, job.gradient = out_gradient, job.items = fv_min(job.items, MOST_PARTS);
    if (!(job.out = malloc(job.items * weights * sizeof(float)))) return FV_NO_MEMORY;
    fv_status status = run(sum_parts, &job, floats_for(shape->inputs, shape->outputs));
    for (size_t i = 0; status == FV_OK && i < weights; i += LANES) {
        vf total = {0};
        for (size_t part = 0; part < job.items; part++) total += vf_load_n(job.out + part * weights + i, weights - i);
        vf_store_n(filter_gradient + i, total, weights - i);
    }
    free(job.out);
    return status;
}
