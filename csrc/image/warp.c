/* Affine and perspective warps.
 *
 * The output is made in blocks. Each block's source is first staged into a small patch, one word to a pixel and
 * with the border already applied, so that the sampling loop has no edge cases and stays in the fastest cache.
 * A block whose source is too large for the patch gathers from the picture instead.
 */
#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "pixels.h"

enum {
    BLOCK = 32,
    PATCH = 112,
    TILE_WIDTH = 4, /* a vector covers a squat tile of output, whose source is compact at any angle */
    TILE_HEIGHT = LANES / TILE_WIDTH,
    WINDOW = 8,
};
static const float FARTHEST = 0x1p23f; /* coordinates are held to this, where floats are still whole numbers */

typedef struct {
    int32_t block[4][BLOCK * BLOCK];
    int32_t slack_before[WINDOW * PATCH], patch[PATCH * PATCH], slack_after[WINDOW * PATCH]; /* windows overhang */
} workspace;

typedef struct {
    uint8_t *out;
    size_t height, width;
    const fv_images *in;
    const double *matrices;
    fv_sampling sampling;
    int32_t fill[4]; /* a word for each layer */
} warp_job;

typedef struct {
    int left, top, width, height;
} box;

/* From a block's pixels to source coordinates. */
typedef struct {
    float x[3], y[3], w[3];
} mapping;

FV_INLINE vi onto_row(vi positions, int32_t size, fv_border border) {
    if (border == FV_BORDER_REFLECT) return reflect(positions, size);
    return vi_select(positions < size, positions & (positions > 0), vi_splat(size - 1));
}

/* Taps are the pixels at the upper left, upper right, lower left and lower right. */
FV_INLINE vi blend(const vi *taps, vf right, vf down, pixel_format format) {
    vi words = {0};
    const int channels = format.channels / layer_count(format);
#pragma GCC unroll 4
    for (int c = 0; c < channels; c++) {
        vf t[4];
#pragma GCC unroll 4
        for (int k = 0; k < 4; k++) t[k] = format.type == FV_PIXEL_U8 ? byte_of(taps[k], c) : (vf)taps[k];
        vf upper = t[0] + (t[1] - t[0]) * right, lower = t[2] + (t[3] - t[2]) * right;
        vf value = upper + (lower - upper) * down;
        words |= format.type == FV_PIXEL_U8 ? (vi)((vu)vi_round(value) << 8 * c) : (vi)value;
    }
    return words;
}

FV_INLINE vi without_spare_bytes(vi words, pixel_format format) {
    return pixel_bytes(format) < 4 ? words & ((1 << 8 * pixel_bytes(format)) - 1) : words;
}

FV_INLINE void stage_patch(int32_t *restrict patch, box source, const warp_job *job, size_t picture, int layer, pixel_format format) {
    const int32_t width = (int32_t)job->in->width, height = (int32_t)job->in->height;
    const size_t bytes = (size_t)pixel_bytes(format), size = (job->in->count - picture) * picture_bytes(job->in);
    const uint8_t *pixels = picture_at(job->in, picture);
    const fv_border border = job->sampling.border;
    const vi fill = vi_splat(job->fill[layer]);
    int32_t rows[PATCH];
    for (int y = 0; y < source.height; y += LANES) vi_store(rows + y, onto_row(vi_iota() + source.top + y, height, border) * width);
    for (int x = 0; x < source.width; x += LANES) {
        /* However the border folds them, neighbouring columns stay within LANES of the least. */
        vi wanted = vi_iota() + source.left + x, columns = onto_row(wanted, width, border);
        int32_t least = -(int32_t)vf_greatest(vf_from(-columns));
        for (int y = 0; y < source.height; y++) {
            size_t offset = (size_t)(rows[y] + least) * bytes;
            vi words = read_layer(pixels + offset, size - offset, columns - least, layer, format);
            if (border == FV_BORDER_CONSTANT)
                words = (uint32_t)(source.top + y) < (uint32_t)height ? vi_select(wanted == columns, words, fill) : fill;
            vi_store(patch + y * PATCH + x, words);
        }
    }
}

FV_INLINE void gather_from_patch(vi *taps, const int32_t *patch, vi x, vi y, int count) {
    vi at = y * PATCH + x;
    if (count == 1) {
        taps[0] = vi_gather_bytes(patch, at * 4);
        return;
    }
    /* One load fetches a tap with its right-hand neighbour. */
#pragma GCC unroll 2
    for (int row = 0; row < 2; row++) {
        int64_t pairs[LANES];
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) memcpy(&pairs[i], patch + row * PATCH + at[i], sizeof *pairs);
        vi halves[2];
        memcpy(halves, pairs, sizeof halves);
        taps[2 * row] = vi_permute2((vi)halves[0], (vi)halves[1], vi_iota() * 2);
        taps[2 * row + 1] = vi_permute2((vi)halves[0], (vi)halves[1], vi_iota() * 2 + 1);
    }
}

/* Where four registers hold an 8 × 8 window, permuting it is several times faster than gathering. */
FV_INLINE void fetch_taps(vi *taps, const int32_t *patch, vi x, vi y, int centre_x, int centre_y, int count) {
#if LANES == 16
    int left = centre_x - 3, top = centre_y - 3;
    vi column = x - left, row = y - top;
    if (__builtin_expect(!_mm512_cmpgt_epu32_mask(_mm512_max_epu32((__m512i)column, (__m512i)row), _mm512_set1_epi32(WINDOW - 2)), 1)) {
        const int32_t *corner = patch + top * PATCH + left;
        vi window[4];
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++)
            window[i] = (vi)_mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_si256((const void *)(corner + 2 * i * PATCH))),
                                               _mm256_loadu_si256((const void *)(corner + (2 * i + 1) * PATCH)), 1);
#pragma GCC unroll 4
        for (int k = 0; k < count; k++) {
            vi line = row * WINDOW + column + k / 2 * WINDOW, at = line + k % 2;
            taps[k] = (vi)_mm512_mask_blend_epi32(_mm512_test_epi32_mask((__m512i)line, _mm512_set1_epi32(2 * LANES)),
                                                  (__m512i)vi_permute2(window[0], window[1], at), (__m512i)vi_permute2(window[2], window[3], at));
        }
        return;
    }
#endif
    (void)centre_x, (void)centre_y;
    gather_from_patch(taps, patch, x, y, count);
}

FV_INLINE void sample_patch(int32_t *restrict block, const int32_t *restrict patch, box target, mapping m, bool perspective,
                            bool nearest, pixel_format format) {
    const vf across = vf_from(vi_iota() % TILE_WIDTH), down = vf_from(vi_iota() / TILE_WIDTH);
    for (int top = 0; top < target.height; top += TILE_HEIGHT) {
        vf u = across, v = down + (float)top;
        vf row_x = m.x[1] * v + m.x[2], row_y = m.y[1] * v + m.y[2], row_w = m.w[1] * v + m.w[2];
        for (int left = 0; left < target.width; left += TILE_WIDTH, u += TILE_WIDTH) {
            vf x = m.x[0] * u + row_x, y = m.y[0] * u + row_y;
            if (perspective) {
                vf scale = 1 / (m.w[0] * u + row_w);
                x = vf_clamp(x * scale, 0, PATCH - 2), y = vf_clamp(y * scale, 0, PATCH - 2);
            }
            vi whole_x = nearest ? vi_round(x) : vi_truncate(x), whole_y = nearest ? vi_round(y) : vi_truncate(y), taps[4];
            const int middle = LANES / 2 - 3; /* pixel (1, 1) of a 4 × 4 tile */
            fetch_taps(taps, patch, whole_x, whole_y, whole_x[middle < 0 ? 0 : middle], whole_y[middle < 0 ? 0 : middle], nearest ? 1 : 4);
            vi words = nearest ? without_spare_bytes(taps[0], format) : blend(taps, x - vf_from(whole_x), y - vf_from(whole_y), format);
#pragma GCC unroll 4
            for (int i = 0; i < TILE_HEIGHT; i++) {
                typedef int32_t tile_row __attribute__((vector_size(4 * TILE_WIDTH), aligned(4), may_alias));
                *(tile_row *)(block + (top + i) * BLOCK + left) = (tile_row){words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]};
            }
        }
    }
}

/* The word at each pixel, read so as never to pass the end of the picture. */
FV_INLINE vi gather_from_picture(const warp_job *job, const uint8_t *pixels, vi x, vi y, int layer, pixel_format format) {
    const int32_t width = (int32_t)job->in->width, last = (int32_t)fv_max(picture_bytes(job->in), 4) - 4;
    vi column = onto_row(x, width, job->sampling.border), row = onto_row(y, (int32_t)job->in->height, job->sampling.border);
    vi offsets = (row * width + column) * pixel_bytes(format) + 4 * layer, excess = (offsets - last) & (offsets > last);
    vi words = (vi)((vu)vi_gather_bytes(pixels, offsets - excess) >> (vu)excess * 8);
    return job->sampling.border == FV_BORDER_CONSTANT ? vi_select((column == x) & (row == y), words, vi_splat(job->fill[layer])) : words;
}

FV_INLINE void sample_picture(int32_t *block, const warp_job *job, size_t picture, box target, mapping m, int layer, pixel_format format) {
    const uint8_t *pixels = picture_at(job->in, picture);
    uint8_t tiny[4] = {0};
    if (picture_bytes(job->in) < sizeof tiny) pixels = memcpy(tiny, pixels, picture_bytes(job->in));
    for (int top = 0; top < target.height; top++)
        for (int left = 0; left < target.width; left += LANES) {
            vf u = vf_iota() + (float)left, w = m.w[0] * u + (m.w[1] * (float)top + m.w[2]);
            vf x = vf_clamp((m.x[0] * u + (m.x[1] * (float)top + m.x[2])) / w, -FARTHEST, FARTHEST);
            vf y = vf_clamp((m.y[0] * u + (m.y[1] * (float)top + m.y[2])) / w, -FARTHEST, FARTHEST);
            vi words, taps[4];
            if (job->sampling.nearest) {
                words = without_spare_bytes(gather_from_picture(job, pixels, vi_round(x), vi_round(y), layer, format), format);
            } else {
                vf whole_x = vf_floor(x), whole_y = vf_floor(y);
                for (int k = 0; k < 4; k++)
                    taps[k] = gather_from_picture(job, pixels, vi_truncate(whole_x) + k % 2, vi_truncate(whole_y) + k / 2, layer, format);
                words = blend(taps, x - whole_x, y - whole_y, format);
            }
            vi_store(block + top * BLOCK + left, words);
        }
}

/* The source pixels that the block's whole tiles touch, unless the patch cannot hold them. */
static bool find_source(box *source, const double *inverse, box target) {
    double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    int in_front = 0;
    for (int corner = 0; corner < 4; corner++) {
        double u = target.left + corner % 2 * ((target.width - 1) | 3), v = target.top + corner / 2 * ((target.height - 1) | 3);
        double scale = 1 / (inverse[6] * u + inverse[7] * v + inverse[8]);
        in_front += scale > 0;
        for (int axis = 0; axis < 2; axis++) {
            double position = (inverse[3 * axis] * u + inverse[3 * axis + 1] * v + inverse[3 * axis + 2]) * scale;
            if (!(fabs(position) < FARTHEST)) return false;
            low[axis] = position < low[axis] ? position : low[axis];
            high[axis] = position > high[axis] ? position : high[axis];
        }
    }
    /* The margin absorbs rounding, and an even corner keeps halves rounding to even pixels. */
    const double margin = 0.01;
    int left = (int)floor(low[0] - margin) & ~1, top = (int)floor(low[1] - margin) & ~1;
    *source = (box){left, top, (int)floor(high[0] + margin) + 2 - left, (int)floor(high[1] + margin) + 2 - top};
    return in_front % 4 == 0 && source->width <= PATCH && source->height <= PATCH;
}

/* Both origins are moved in double precision, which leaves small numbers for the floats. */
static mapping map_between(const double *inverse, box target, box source) {
    double rows[3][3];
    for (int i = 0; i < 3; i++) {
        const double *row = inverse + 3 * i;
        rows[i][0] = row[0], rows[i][1] = row[1], rows[i][2] = row[0] * target.left + row[1] * target.top + row[2];
    }
    mapping m;
    for (int i = 0; i < 3; i++) {
        m.x[i] = (float)(rows[0][i] - source.left * rows[2][i]);
        m.y[i] = (float)(rows[1][i] - source.top * rows[2][i]);
        m.w[i] = (float)rows[2][i];
    }
    return m;
}

FV_INLINE void warp_block(const warp_job *job, size_t picture, const double *inverse, box target, workspace *work, pixel_format format) {
    box source;
    bool staged = find_source(&source, inverse, target), perspective = inverse[6] != 0 || inverse[7] != 0;
    mapping m = map_between(inverse, target, staged ? source : (box){0});
    for (int layer = 0; layer < layer_count(format); layer++) {
        int32_t *block = work->block[layer];
        if (!staged) {
            sample_picture(block, job, picture, target, m, layer, format);
            continue;
        }
        stage_patch(work->patch, source, job, picture, layer, format);
        if (job->sampling.nearest) sample_patch(block, work->patch, target, m, perspective, true, format);
        else if (perspective) sample_patch(block, work->patch, target, m, true, false, format);
        else sample_patch(block, work->patch, target, m, false, false, format);
    }
    const size_t bytes = (size_t)pixel_bytes(format), pitch = job->width * bytes;
    uint8_t *out = job->out + (picture * job->height + (size_t)target.top) * pitch + (size_t)target.left * bytes;
    for (int y = 0; y < target.height; y++, out += pitch)
        for (int x = 0; x < target.width; x += LANES) {
            vi layers[4];
            for (int layer = 0; layer < layer_count(format); layer++) layers[layer] = vi_load(work->block[layer] + y * BLOCK + x);
            write_layers(out + (size_t)x * bytes, layers, (size_t)(target.width - x), format);
        }
}

/* An affine inverse ends in exactly (0, 0, 1). Any other is scaled to suit floats. */
static bool invert(double *inverse, const double *m) {
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++) {
            const double *a = m + (j + 1) % 3 * 3, *b = m + (j + 2) % 3 * 3;
            inverse[3 * i + j] = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
        }
    double determinant = m[0] * inverse[0] + m[1] * inverse[3] + m[2] * inverse[6];
    double scale = inverse[6] == 0 && inverse[7] == 0 ? inverse[8] : fabs(inverse[6]) + fabs(inverse[7]) + fabs(inverse[8]);
    bool finite = isfinite(determinant) && determinant != 0;
    for (int i = 0; i < 9; i++) finite &= isfinite(inverse[i] /= scale) != 0;
    return finite;
}

static size_t band_count(size_t height) { return (height + BLOCK - 1) / BLOCK; }

static fv_status warp_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const warp_job *job = argument;
    size_t bands = band_count(job->height);
    for (size_t i = begin; i < end; i++) {
        size_t picture = i / bands, top = i % bands * BLOCK;
        double inverse[9];
        if (!invert(inverse, job->matrices + 9 * picture)) return FV_INVALID;
        for (size_t left = 0; left < job->width; left += BLOCK) {
            box target = {(int)left, (int)top, (int)fv_min(BLOCK, job->width - left), (int)fv_min(BLOCK, job->height - top)};
            WITH_FORMAT(job->in->type, job->in->channels, warp_block(job, picture, inverse, target, scratch, format));
        }
    }
    return FV_OK;
}

FV_KERNEL(fv_warp, (void *out, size_t height, size_t width, const fv_images *in, const double *matrices, const fv_sampling *sampling),
          (out, height, width, in, matrices, sampling)) {
    if (!valid_images(in) || !valid_size(height, width, format_of(in)) || sampling->border > FV_BORDER_REFLECT) return FV_INVALID;
    warp_job job = {out, height, width, in, matrices, *sampling, {0}};
    if (in->type == FV_PIXEL_F32) memcpy(job.fill, sampling->fill, sizeof job.fill);
    else vf_store_u8_n((uint8_t *)job.fill, vf_load_n(sampling->fill, 4), 4);
    double band_ns = 0.4 * BLOCK * (double)(width * in->channels);
    return fv_parallel(warp_range, &job, in->count * band_count(height), band_ns, sizeof(workspace));
}
