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
    TILE = 4,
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

/* Where a block's words go, in rows of whole vectors. */
typedef struct {
    int32_t *words;
    size_t pitch;
} canvas;

/* From a block's pixels to source coordinates. */
typedef struct {
    float x[3], y[3], w[3];
} mapping;

FV_INLINE vi onto_row(vi positions, int32_t size, fv_border border) {
    if (border == FV_BORDER_REFLECT) return reflect(positions, size);
    return vi_select(positions < size, positions & (positions > 0), vi_splat(size - 1));
}

/* Taps are a pixel and its right-hand neighbour in one row, then in another that has `share` of the weight. */
FV_INLINE vi blend(const vi *taps, vf right, vf share, pixel_format format) {
    const int channels = format.channels / layer_count(format);
    vi words = {0};
#pragma GCC unroll 4
    for (int c = 0; c < channels; c++) {
        vf t[4];
        const int place = format.type == FV_PIXEL_U8 && c < 3 ? 8 * c : 0; /* bytes are blended where they lie */
#pragma GCC unroll 4
        for (int k = 0; k < 4; k++)
            t[k] = format.type == FV_PIXEL_F32 ? (vf)taps[k]
                   : channels == 1             ? vf_from(taps[k])
                   : c == 3                    ? byte_of(taps[k], c)
                                               : vf_from(taps[k] & 255 << place);
        vf value = (t[0] + (t[1] - t[0]) * right) * (1 - share) + (t[2] + (t[3] - t[2]) * right) * share;
        words |= format.type == FV_PIXEL_U8 ? (vi)((vu)vi_round(value / (float)(1 << place)) << 8 * c) : (vi)value;
    }
    return words;
}

FV_INLINE vi without_spare_bytes(vi words, pixel_format format) {
    return pixel_bytes(format) < 4 ? words & ((1 << 8 * pixel_bytes(format)) - 1) : words;
}

FV_INLINE void stage_patch(int32_t *restrict patch, box source, const warp_job *job, size_t picture, int layer,
                           pixel_format format, bool fills) {
    const int32_t width = (int32_t)job->in->width, height = (int32_t)job->in->height;
    const size_t bytes = (size_t)pixel_bytes(format), size = (job->in->count - picture) * picture_bytes(job->in);
    const uint8_t *pixels = picture_at(job->in, picture);
    const fv_border border = job->sampling.border;
    const vi fill = vi_splat(job->fill[layer]);
    const size_t ahead = width > 2 * BLOCK ? 2 * BLOCK * bytes : picture_bytes(job->in); /* a later block's source */
    int32_t rows[PATCH];
    for (int y = 0; y < source.height; y += LANES)
        vi_store(rows + y, onto_row(vi_iota() + source.top + y, height, border) * width * pixel_bytes(format));
    for (int x = 0; x < source.width; x += LANES) {
        /* However the border folds them, neighbouring columns stay within LANES of the least. */
        vi wanted = vi_iota() + source.left + x, columns = onto_row(wanted, width, border);
        int32_t least = vi_any(columns != wanted) ? -(int32_t)vf_greatest(vf_from(-columns)) : source.left + x;
        const size_t start = (size_t)least * bytes;
#pragma GCC unroll 2
        for (int y = 0; y < source.height; y++) {
            const size_t offset = (size_t)rows[y] + start;
            vi words = offset + 4 * sizeof(vi) <= size
                           ? read_layer(pixels + offset, 4 * sizeof(vi), columns - least, layer, format)
                           : read_layer(pixels + offset, size - offset, columns - least, layer, format);
            __builtin_prefetch((const void *)((uintptr_t)(pixels + offset) + ahead));
            words = without_spare_bytes(words, format);
            if (fills)
                words =
                    (uint32_t)(source.top + y) < (uint32_t)height ? vi_select(wanted == columns, words, fill) : fill;
            vi_store(patch + y * PATCH + x, words);
        }
    }
}

FV_INLINE void locate(vf *x, vf *y, const mapping *m, vf u, vf v, bool perspective) {
    *x = m->x[0] * u + (m->x[1] * v + m->x[2]), *y = m->y[0] * u + (m->y[1] * v + m->y[2]);
    if (!perspective) return;
    vf scale = 1 / (m->w[0] * u + (m->w[1] * v + m->w[2]));
    *x *= scale, *y *= scale;
}

/* One load fetches a tap together with its right-hand neighbour. */
FV_INLINE void gather_pairs(vi *taps, const int32_t *patch, const int32_t *at) {
    int64_t pairs[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) memcpy(&pairs[i], patch + at[i], sizeof *pairs);
    vi halves[2];
    memcpy(halves, pairs, sizeof halves);
    taps[0] = vi_permute2(halves[0], halves[1], vi_iota() * 2);
    taps[1] = vi_permute2(halves[0], halves[1], vi_iota() * 2 + 1);
}

FV_INLINE void sample_by_gathering(canvas block, const int32_t *restrict patch, box target, mapping m, bool perspective,
                                   bool nearest, pixel_format format) {
    for (int top = 0; top < target.height; top++)
        for (int left = 0; left < target.width; left += LANES) {
            vf x, y;
            locate(&x, &y, &m, vf_iota() + (float)left, vf_splat((float)top), perspective);
            x = vf_clamp(x, 0, PATCH - 2), y = vf_clamp(y, 0, PATCH - 2); /* for lanes past the block's edge */
            vi words, taps[4];
            if (nearest) {
                words = vi_gather_bytes(patch, (vi_round(y) * PATCH + vi_round(x)) * 4);
            } else {
                int32_t at[LANES];
                vi_store(at, vi_truncate(y) * PATCH + vi_truncate(x));
                gather_pairs(taps, patch, at);
                gather_pairs(taps + 2, patch + PATCH, at);
                words = blend(taps, x - vf_from(vi_truncate(x)), y - vf_from(vi_truncate(y)), format);
            }
            vi_store(block.words + (size_t)top * block.pitch + left, words);
        }
}

#if LANES == 16
/* Every second row of a window, from `row`, in two registers. */
FV_INLINE void permute_rows(vi *taps, const int32_t *row, vi at) {
    vi halves[2];
    for (int i = 0; i < 2; i++, row += 4 * PATCH)
        halves[i] = (vi)_mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_si256((const void *)row)),
                                           _mm256_loadu_si256((const void *)(row + 2 * PATCH)), 1);
    taps[0] = vi_permute2(halves[0], halves[1], at);
    taps[1] = vi_permute2(halves[0], halves[1], at + 1);
}

/* Unless the picture shrinks much, the source of a 4 × 4 tile lies in an 8 × 8 window, and permuting that is several
 * times faster than gathering. Each pixel lies between an even row and an odd one, so each tap takes one permute.
 * Returns whether every tile did fit. */
FV_INLINE bool sample_by_permuting(canvas block, const int32_t *restrict patch, box target, mapping m, bool perspective,
                                   pixel_format format) {
    enum { TILES = BLOCK / TILE };
    if (!perspective && fmaxf(fabsf(m.x[0]) + fabsf(m.x[1]), fabsf(m.y[0]) + fabsf(m.y[1])) > 1.99f) return false;
    float shift_x[TILES * TILES], shift_y[TILES * TILES];
    int32_t corners[TILES * TILES];
    vf x, y;
    for (int i = 0; i < TILES * TILES; i += LANES) {
        vi tile = vi_iota() + i;
        locate(&x, &y, &m, vf_from(tile % TILES * TILE) + 1.5f, vf_from(tile / TILES * TILE) + 1.5f, perspective);
        vf left = vf_floor(vf_clamp(x, 0, PATCH - 2)) - 3, top = vf_floor(vf_clamp(y, 0, PATCH - 2)) - 3;
        vi_store(corners + i, vi_truncate(top * PATCH + left));
        vf_store(shift_x + i, perspective ? -left : x - left), vf_store(shift_y + i, perspective ? -top : y - top);
    }
    /* Under an affine map all tiles have one shape about their centres. */
    const vf across = vf_from(vi_iota() % TILE), down = vf_from(vi_iota() / TILE);
    const vf shape_x = m.x[0] * (across - 1.5f) + m.x[1] * (down - 1.5f),
             shape_y = m.y[0] * (across - 1.5f) + m.y[1] * (down - 1.5f);
    vi outside = {0};
    for (int top = 0; top < target.height; top += TILE) {
        vf u = across, v = down + (float)top;
        for (int left = 0, i = top / TILE * TILES; left < target.width; left += TILE, u += TILE, i++) {
            if (perspective) locate(&x, &y, &m, u, v, true);
            else x = shape_x, y = shape_y;
            x += shift_x[i], y += shift_y[i];
            if (perspective) outside |= ~((vf_min(x, y) >= 0) & (vf_max(x, y) < WINDOW - 1));
            vf column = vf_floor(x), even = vf_floor(0.5f * y + 0.5f), odd = vf_floor(0.5f * y);
            vi taps[4];
            permute_rows(taps, patch + corners[i], vi_truncate(even * WINDOW + column));
            permute_rows(taps + 2, patch + corners[i] + PATCH, vi_truncate(odd * WINDOW + column));
            __m512i words = (__m512i)blend(taps, x - column, vf_abs(y - 2 * even), format);
            int32_t *to = block.words + (size_t)top * block.pitch + left;
            __builtin_prefetch((const void *)((uintptr_t)(to + (size_t)i % TILE * block.pitch) + BLOCK * sizeof *to),
                               1);
            _mm_storeu_si128((void *)to, _mm512_castsi512_si128(words));
            _mm_storeu_si128((void *)(to + block.pitch), _mm512_extracti32x4_epi32(words, 1));
            _mm_storeu_si128((void *)(to + 2 * block.pitch), _mm512_extracti32x4_epi32(words, 2));
            _mm_storeu_si128((void *)(to + 3 * block.pitch), _mm512_extracti32x4_epi32(words, 3));
        }
    }
    return !vi_any(outside);
}
#endif

FV_INLINE void sample_patch(canvas block, const int32_t *patch, box target, mapping m, bool perspective, bool nearest,
                            pixel_format format) {
#if LANES == 16
    if (!nearest && sample_by_permuting(block, patch, target, m, perspective, format)) return;
#endif
    sample_by_gathering(block, patch, target, m, perspective, nearest, format);
}

/* The word at each pixel, read so as never to pass the end of the picture. */
FV_INLINE vi gather_from_picture(const warp_job *job, const uint8_t *pixels, vi x, vi y, int layer,
                                 pixel_format format) {
    const int32_t width = (int32_t)job->in->width, last = (int32_t)fv_max(picture_bytes(job->in), 4) - 4;
    vi column = onto_row(x, width, job->sampling.border),
       row = onto_row(y, (int32_t)job->in->height, job->sampling.border);
    vi offsets = (row * width + column) * pixel_bytes(format) + 4 * layer, excess = (offsets - last) & (offsets > last);
    vi words = without_spare_bytes((vi)((vu)vi_gather_bytes(pixels, offsets - excess) >> (vu)excess * 8), format);
    return job->sampling.border == FV_BORDER_CONSTANT
               ? vi_select((column == x) & (row == y), words, vi_splat(job->fill[layer]))
               : words;
}

FV_INLINE void sample_picture(canvas block, const warp_job *job, size_t picture, box target, mapping m, int layer,
                              pixel_format format) {
    const uint8_t *pixels = picture_at(job->in, picture);
    uint8_t tiny[4] = {0};
    if (picture_bytes(job->in) < sizeof tiny) pixels = memcpy(tiny, pixels, picture_bytes(job->in));
    for (int top = 0; top < target.height; top++)
        for (int left = 0; left < target.width; left += LANES) {
            vf x, y;
            locate(&x, &y, &m, vf_iota() + (float)left, vf_splat((float)top), true);
            x = vf_clamp(x, -FARTHEST, FARTHEST), y = vf_clamp(y, -FARTHEST, FARTHEST);
            vi words, taps[4];
            if (job->sampling.nearest) {
                words = gather_from_picture(job, pixels, vi_round(x), vi_round(y), layer, format);
            } else {
                vf whole_x = vf_floor(x), whole_y = vf_floor(y);
                for (int k = 0; k < 4; k++)
                    taps[k] = gather_from_picture(job, pixels, vi_truncate(whole_x) + k % 2,
                                                  vi_truncate(whole_y) + k / 2, layer, format);
                words = blend(taps, x - whole_x, y - whole_y, format);
            }
            vi_store(block.words + (size_t)top * block.pitch + left, words);
        }
}

/* The source pixels that the block's whole tiles touch, unless the patch cannot hold them. */
static bool find_source(box *source, const double *inverse, box target) {
    double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    int in_front = 0;
    for (int corner = 0; corner < 4; corner++) {
        double u = target.left + corner % 2 * ((target.width - 1) | 3),
               v = target.top + corner / 2 * ((target.height - 1) | 3);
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

FV_INLINE void warp_block(const warp_job *job, size_t picture, const double *inverse, box target, workspace *work,
                          pixel_format format) {
    box source;
    bool staged = find_source(&source, inverse, target), perspective = inverse[6] != 0 || inverse[7] != 0;
    mapping m = map_between(inverse, target, staged ? source : (box){0});
    const size_t bytes = (size_t)pixel_bytes(format), pitch = job->width * bytes;
    uint8_t *out = job->out + (picture * job->height + (size_t)target.top) * pitch + (size_t)target.left * bytes;
    /* Grey floats are words already, and can go straight to the output wherever no tile would overhang. */
    const bool direct =
        format.type == FV_PIXEL_F32 && format.channels == 1 && target.width % LANES == 0 && target.height % TILE == 0;
    for (int layer = 0; layer < layer_count(format); layer++) {
        canvas block = direct ? (canvas){(int32_t *)out, job->width} : (canvas){work->block[layer], BLOCK};
        if (!staged) {
            sample_picture(block, job, picture, target, m, layer, format);
            continue;
        }
        if (job->sampling.border == FV_BORDER_CONSTANT)
            stage_patch(work->patch, source, job, picture, layer, format, true);
        else stage_patch(work->patch, source, job, picture, layer, format, false);
        if (job->sampling.nearest) sample_patch(block, work->patch, target, m, perspective, true, format);
        else if (perspective) sample_patch(block, work->patch, target, m, true, false, format);
        else sample_patch(block, work->patch, target, m, false, false, format);
    }
    for (int y = 0; y < target.height && !direct; y++, out += pitch)
        for (int x = 0; x < target.width; x += LANES) {
            vi layers[4];
            for (int layer = 0; layer < layer_count(format); layer++)
                layers[layer] = vi_load(work->block[layer] + y * BLOCK + x);
            __builtin_prefetch((const void *)((uintptr_t)out + (size_t)(x + BLOCK) * bytes), 1);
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
    double scale =
        inverse[6] == 0 && inverse[7] == 0 ? inverse[8] : fabs(inverse[6]) + fabs(inverse[7]) + fabs(inverse[8]);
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
            box target = {(int)left, (int)top, (int)fv_min(BLOCK, job->width - left),
                          (int)fv_min(BLOCK, job->height - top)};
            WITH_FORMAT(job->in->type, job->in->channels, warp_block(job, picture, inverse, target, scratch, format));
        }
    }
    return FV_OK;
}

FV_KERNEL(fv_warp,
          (void *out, size_t height, size_t width, const fv_images *in, const double *matrices,
           const fv_sampling *sampling),
          (out, height, width, in, matrices, sampling)) {
    if (!valid_images(in) || !valid_size(height, width, format_of(in)) || sampling->border > FV_BORDER_REFLECT)
        return FV_INVALID;
    warp_job job = {out, height, width, in, matrices, *sampling, {0}};
    if (in->type == FV_PIXEL_F32) memcpy(job.fill, sampling->fill, sizeof job.fill);
    else vf_store_u8_n((uint8_t *)job.fill, vf_load_n(sampling->fill, 4), in->channels);
    double band_ns = 0.4 * BLOCK * (double)(width * in->channels);
    return fv_parallel(warp_range, &job, in->count * band_count(height), band_ns, sizeof(workspace));
}
