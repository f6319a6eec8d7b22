/* A picture of a drawing, redrawn as fv_rasterize would draw its strokes.
 *
 * Blurred with a narrow Gaussian, a line fades with distance in a way that its width settles. So once the width is
 * measured, each blurred value tells how far the line's middle is, and that gives the coverage of any other pen.
 * nn/sketch_inputs.py takes the same steps, with the same constants, for the model file.
 */
#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "../core/simd_math.h"
#include "strokes.h"

enum {
    LATTICE = 9,     /* the ground is the median of LATTICE by LATTICE pixels, which reach the edges */
    FAINTEST = 16,   /* a picture with less contrast than this is blank */
    KNOTS = 5,       /* distances, across the pen's soft edge, at which the blurred line is predicted */
    PEN_SAMPLES = 16,
};
static const float NOISE = 0.1f;        /* this share of the contrast counts as nothing, at both ends of its range */
static const float THICKEST = 0.08f;    /* the widest pen believed, as a share of the drawing; wider ink is a fill */
static const float BLUR_REACH = 8.5f;   /* in standard deviations; products of farther weights would be denormal */
static const float ROOT_TAU = 2.50662827f;

typedef struct {
    float *out;
    const uint8_t *images;
    size_t height, width, channels, size;
    float pen, margin;
} job;

/* Rows of floats are `stride` long. Rows of contrast are too, and hold the picture from their second byte on, below a
 * row of zeros and above another, so that the ink has an edge where it meets the picture's.
 */
typedef struct {
    size_t stride;
    float *column_ink, *row_ink, *rows, *weights, *blurred;
    uint8_t *contrast;
    float gain, floor;
} workspace;

static size_t lay_out(workspace *w, const job *j, float *memory) {
    w->stride = fv_padded(j->width + 2) + LANES;
    size_t floats = w->stride * (2 + j->size) + j->height + 2 + fv_padded(j->size * j->size);
    if (memory) {
        w->column_ink = memory;
        w->rows = w->column_ink + w->stride;
        w->weights = w->rows + j->size * w->stride;
        w->blurred = w->weights + w->stride;
        w->row_ink = w->blurred + fv_padded(j->size * j->size);
        w->contrast = (uint8_t *)(memory + floats);
    }
    return floats * sizeof(float) + (j->height + 2) * w->stride;
}

/* Colours are multiplied by alpha, so that what is invisible has none. */
FV_INLINE uint8_t visible(const uint8_t *pixel, size_t channel, size_t channels) {
    if (channels % 2 || channel == channels - 1) return pixel[channel];
    uint16_t product = (uint16_t)(pixel[channel] * pixel[channels - 1] + 128);
    return (uint8_t)((uint16_t)(product + (product >> 8)) >> 8);
}

static uint8_t find_ground(const job *j, const uint8_t *image, size_t channel) {
    uint8_t counts[256] = {0}, value = 0;
    for (size_t row = 0; row < LATTICE; row++) {
        for (size_t column = 0; column < LATTICE; column++) {
            size_t y = row * (j->height - 1) / (LATTICE - 1), x = column * (j->width - 1) / (LATTICE - 1);
            counts[visible(image + (y * j->width + x) * j->channels, channel, j->channels)]++;
        }
    }
    for (int below = counts[0]; below <= LATTICE * LATTICE / 2;) below += counts[++value];
    return value;
}

/* Each pixel's greatest difference from the ground in any channel. Gives the greatest in the row. */
FV_INLINE uint8_t contrast_row(uint8_t *restrict out, const uint8_t *restrict row, size_t width,
                               const uint8_t *restrict ground, size_t channels) {
    uint8_t peak = 0;
    for (size_t x = 0; x < width; x++) {
        uint8_t most = 0;
        for (size_t c = 0; c < channels; c++) {
            uint8_t value = visible(row + x * channels, c, channels);
            uint8_t difference = (uint8_t)((value > ground[c] ? value : ground[c]) - (value < ground[c] ? value : ground[c]));
            most = difference > most ? difference : most;
        }
        out[x] = most;
        peak = most > peak ? most : peak;
    }
    return peak;
}

/* Fills `contrast` and `row_ink`, and gives whether there is any ink. */
static bool find_ink(workspace *w, const job *j, const uint8_t *image) {
    uint8_t ground[4];
    for (size_t c = 0; c < j->channels; c++) ground[c] = find_ground(j, image, c);
    float peak = w->row_ink[0] = w->row_ink[j->height + 1] = 0;
    for (size_t y = 0; y < j->height; y++) {
        uint8_t *out = w->contrast + (y + 1) * w->stride + 1;
        const uint8_t *row = image + y * j->width * j->channels;
        /* With a constant number of channels, the compiler vectorises the row. */
        w->row_ink[y + 1] = j->channels == 1   ? contrast_row(out, row, j->width, ground, 1)
                            : j->channels == 2 ? contrast_row(out, row, j->width, ground, 2)
                            : j->channels == 3 ? contrast_row(out, row, j->width, ground, 3)
                                               : contrast_row(out, row, j->width, ground, 4);
        if (w->row_ink[y + 1] > peak) peak = w->row_ink[y + 1];
    }
    if (peak < FAINTEST) return false;
    w->gain = 1 / (peak * (1 - 2 * NOISE));
    w->floor = NOISE / (1 - 2 * NOISE);
    for (size_t y = 0; y < j->height + 2; y++) w->row_ink[y] = vf_clamp(vf_splat(w->row_ink[y]) * w->gain - w->floor, 0, 1)[0];
    return true;
}

FV_INLINE vf ink_at(const workspace *w, size_t y, size_t x) {
    return vf_clamp(vf_load_u8_n(w->contrast + y * w->stride + x, LANES) * w->gain - w->floor, 0, 1);
}

/* A long line's area over its perimeter is half its width. Also fills `column_ink`. */
static float measure_pen_radius(const workspace *w, const job *j) {
    double area = 0, perimeter = 0;
    memset(w->column_ink, 0, w->stride * sizeof(float));
    for (size_t y = 0; y <= j->height; y++) {
        if (w->row_ink[y] == 0 && w->row_ink[y + 1] == 0) continue;
        vf row_area = {0}, row_perimeter = {0};
        for (size_t x = 0; x <= j->width; x += LANES) {
            vf ink = ink_at(w, y, x), across = ink_at(w, y, x + 1) - ink, down = ink_at(w, y + 1, x) - ink;
            row_area += ink;
            row_perimeter += vf_sqrt(across * across + down * down);
            vf_store(w->column_ink + x, vf_max(ink, vf_load(w->column_ink + x)));
        }
        area += vf_sum(row_area), perimeter += vf_sum(row_perimeter);
    }
    return (float)(area / perimeter);
}

/* Where the ink lies along one axis, to a fraction of a pixel. Pixels [first, last) hold all of it. */
typedef struct {
    float middle, length;
    size_t first, last;
} extent;

static extent find_extent(const float *ink, size_t count) {
    extent e = {0, 0, 0, count};
    while (ink[e.first] == 0) e.first++;
    while (ink[e.last - 1] == 0) e.last--;
    float low = (float)e.first, high = (float)e.last, sum = 0;
    for (size_t i = e.first; i < e.last && (sum += ink[i]) < 1; i++) low += 1 - sum;
    sum = 0;
    for (size_t i = e.last; i > e.first && (sum += ink[i - 1]) < 1; i--) high -= 1 - sum;
    e.middle = (low + high) / 2, e.length = high - low;
    return e;
}

/* For distances in standard deviations. */
FV_INLINE vf gaussian(vf distance) {
    return (vf)((vi)(vf_exp(-distance * distance / 2) / ROOT_TAU) & (vf_abs(distance) < BLUR_REACH));
}

/* Into `blurred`. A pixel of the picture is `scale` pixels of the bitmap, in which `sigma` is given too. */
static void blur(const workspace *w, const job *j, extent across, extent down, float scale, float sigma) {
    float centre = ((float)j->size - 1) / 2, weight = scale / sigma;
    size_t first = across.first / LANES * LANES;
    memset(w->rows, 0, j->size * w->stride * sizeof(float));
    for (size_t y = down.first; y < down.last; y++) {
        for (size_t rows = 0; w->row_ink[y] > 0 && rows < j->size; rows += LANES) {
            vf weights = weight * gaussian((((float)y + 0.5f - down.middle) * scale + centre - (vf_iota() + (float)rows)) / sigma);
            for (unsigned near = vi_bits((weights > 0) & (vi_iota() < (int32_t)(j->size - rows))); near; near &= near - 1) {
                int lane = __builtin_ctz(near);
                float *sum = w->rows + (rows + (size_t)lane) * w->stride, share = weights[lane];
                for (size_t x = first; x < across.last; x += LANES) vf_store(sum + x, vf_load(sum + x) + share * ink_at(w, y, x));
            }
        }
    }
    for (size_t column = 0; column < j->size; column++) {
        size_t begin = across.last, end = first;
        for (size_t x = first; x < across.last; x += LANES) {
            vf place = (vf_iota() + (float)x + 0.5f - across.middle) * scale + centre;
            vf weights = weight * gaussian((place - (float)column) / sigma);
            vf_store(w->weights + x, weights);
            if (vi_any(weights > 0)) begin = fv_min(begin, x), end = x + LANES;
        }
        for (size_t row = 0; row < j->size; row++) {
            vf sum = {0};
            for (size_t x = begin; x < end; x += LANES) sum += vf_load(w->weights + x) * vf_load(w->rows + row * w->stride + x);
            w->blurred[row * j->size + column] = vf_sum(sum);
        }
    }
}

/* Coverage rises from knot to knot, linearly in the logarithm of the blurred ink. */
static void redraw(float *out, const workspace *w, const job *j, float radius, float sigma) {
    const float least = 1e-30f;
    float knots[KNOTS];
    for (int k = 0; k < KNOTS; k++) {
        float distance = j->pen / 2 + 0.5f - (float)k / (KNOTS - 1), sum = 0;
        for (int i = 0; i < PEN_SAMPLES; i += LANES) {
            vf place = ((vf_iota() + (float)i + 0.5f) * 2 / PEN_SAMPLES - 1) * radius;
            sum += vf_sum(gaussian((distance - place) / sigma));
        }
        knots[k] = logf(sum * 2 * radius / (PEN_SAMPLES * sigma) + least);
    }
    for (size_t i = 0, count = j->size * j->size; i < count; i += LANES) {
        vf level = vf_log(vf_load_n(w->blurred + i, count - i) + least), cover = {0};
        for (int k = 0; k + 1 < KNOTS; k++) cover += vf_clamp((level - knots[k]) / fmaxf(knots[k + 1] - knots[k], 1e-3f), 0, 1);
        vf_store_n(out + i, cover / (KNOTS - 1), count - i);
    }
}

static fv_status frame_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const job *j = argument;
    workspace w = {0};
    lay_out(&w, j, scratch);
    memset(w.contrast, 0, (j->height + 2) * w.stride);
    for (size_t item = begin; item < end; item++) {
        float *out = j->out + item * j->size * j->size;
        if (!find_ink(&w, j, j->images + item * j->height * j->width * j->channels)) {
            memset(out, 0, j->size * j->size * sizeof(float));
            continue;
        }
        float radius = measure_pen_radius(&w, j);
        extent across = find_extent(w.column_ink, j->width + 2), down = find_extent(w.row_ink, j->height + 2);
        float longer = fmaxf(fmaxf(across.length, down.length), 1);
        radius = fminf(radius, longer * THICKEST / 2);
        float scale = ((float)j->size - 2 * j->margin) / (longer - 2 * radius);
        /* Wide enough to reach the new pen's edge, to see into the old pen's middle, and to hide the old pixels. */
        float sigma = fmaxf((j->pen + 1) / 15, scale * fmaxf(0.3f * radius, 0.45f));
        blur(&w, j, across, down, scale, sigma);
        redraw(out, &w, j, radius * scale, sigma);
    }
    return FV_OK;
}

FV_KERNEL(fv_frame_ink,
          (float *out, const uint8_t *images, size_t count, size_t height, size_t width, size_t channels, size_t size,
           float pen, float margin),
          (out, images, count, height, width, channels, size, pen, margin)) {
    if (!height || !width || channels < 1 || channels > 4 || size < 1 || size > FV_MAX_BITMAP_SIZE || !(pen >= 1) ||
        !(2 * margin < (float)size)) {
        return FV_INVALID;
    }
    job j = {out, images, height, width, channels, size, pen, margin};
    workspace measured;
    double item_ns = (double)(height * width) * 0.4 + (double)(size * size) * 4;
    return fv_parallel(frame_range, &j, count, item_ns, lay_out(&measured, &j, NULL));
}
