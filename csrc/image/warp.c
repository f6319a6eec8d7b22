/* Affine and perspective warps.
 *
 * The output is made in blocks, so that their sources stay in the fastest cache. A block's positions are found first,
 * and its pixels then fetched by the quickest way that applies:
 *
 *   permuted  AVX-512 stages the source into a patch, a word to a pixel, and picks taps out of registers
 *   direct    where no tap meets a border, straight from the picture
 *   staged    from the patch, to which the border is already applied
 *   bordered  every tap has a position of its own; this one serves any block
 */
#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "pixels.h"

enum {
    BLOCK = 32,
    PATCH = 112,
    TILE = 4,
    WINDOW = 8,
    WIDEST_SOURCE = 4096, /* of a direct block, within which floats place a pixel well enough to stay inside */
    OVERREAD = 16,        /* the most bytes that are loaded from where a pixel starts */
    OUTSIDE = -1,         /* the offset of a tap that takes the fill */
};
static const float FARTHEST = 0x1p23f; /* coordinates are held to this, where floats are still whole numbers */

typedef struct {
    /* For each pixel of a block: its taps' offsets in bytes, and how far it lies to the right of the first and below.
     */
    int32_t offsets[4][BLOCK * BLOCK];
    float right[BLOCK * BLOCK], below[BLOCK * BLOCK];
    int32_t block[BLOCK * BLOCK];
    int32_t slack_before[WINDOW * PATCH], patch[PATCH * PATCH], slack_after[WINDOW * PATCH]; /* windows overhang */
} workspace;

typedef struct {
    uint8_t *out;
    size_t height, width;
    const fv_images *in;
    const double *matrices;
    fv_sampling sampling;
    int32_t fill[4]; /* as a pixel */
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

/* Taps are words: a pixel and its right-hand neighbour in one row, then in another that has `share` of the weight.
 * Bytes beyond the format's channels are unspecified, here and in the result. */
FV_INLINE vi blend(const vi *taps, vf right, vf share, pixel_format format) {
    if (format.channels == 1) {
        vf t[4];
#pragma GCC unroll 4
        for (int k = 0; k < 4; k++) t[k] = format.type == FV_PIXEL_F32 ? (vf)taps[k] : vf_from(taps[k] & 255);
        vf value = (t[0] + (t[1] - t[0]) * right) * (1 - share) + (t[2] + (t[3] - t[2]) * right) * share;
        return format.type == FV_PIXEL_F32 ? (vi)value : vi_round(value);
    }
    const vf corner = right * share, beside = right - corner,
             weights[4] = {1 - share - beside, beside, share - corner, corner};
    vu words = {0};
#pragma GCC unroll 4
    for (int c = 0; c < format.channels; c++) {
        /* Bytes are blended where they lie, but for the one with the sign. Adding `rounder` leaves a sum's whole
         * number in its lowest byte. */
        const int place = c < 3 ? 8 * c : 0;
        const float rounder = 0x1p23f * (float)(1 << place);
        vf sum = {0};
#pragma GCC unroll 4
        for (int k = 0; k < 4; k++) {
            vf term = vf_from(c < 3 ? taps[k] & 255 << place : (vi)((vu)taps[k] >> 24)) * weights[k];
            sum = k ? sum + term : term;
        }
        words |= ((vu)(sum + rounder) & (c || format.channels < 4 ? UINT32_MAX : 255)) << 8 * c;
    }
    return (vi)words;
}

/* LANES pixels of up to four bytes, as a word each. */
FV_INLINE vi as_words(vb run, int bytes) {
    if (bytes == 4) return (vi)run;
    return (vi)vb_shuffle(spread_pixels(run, bytes), pixel_picks(0x03020100, bytes));
}

FV_INLINE void stage_patch(int32_t *restrict patch, box source, const warp_job *job, size_t picture,
                           pixel_format format, bool fills) {
    const int32_t width = (int32_t)job->in->width, height = (int32_t)job->in->height;
    const size_t bytes = (size_t)pixel_bytes(format), size = (job->in->count - picture) * picture_bytes(job->in);
    const uint8_t *pixels = picture_at(job->in, picture);
    const fv_border border = job->sampling.border;
    const vi fill = vi_splat(job->fill[0]);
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
            vi words = vi_permute(as_words(vb_load_within(pixels, offset, size), (int)bytes), columns - least);
            __builtin_prefetch((const void *)((uintptr_t)(pixels + offset) + ahead));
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

/* Fills in the first tap of each pixel, within a `source` whose pixels and rows are `bytes` and `pitch` apart. */
FV_INLINE void place_within(workspace *work, box target, box source, mapping m, int32_t bytes, int32_t pitch,
                            bool perspective, bool nearest) {
    vf v = {0}, x, y;
    for (int top = 0; top < target.height; top++, v += 1) {
#pragma GCC unroll 4
        for (int left = 0; left < BLOCK; left += LANES) {
            const vf u = vf_min(vf_iota() + (float)left, vf_splat((float)target.width - 1));
            const int at = top * BLOCK + left;
            locate(&x, &y, &m, u, v, perspective);
            if (perspective) /* near the horizon, floats may stray from what find_source saw */
                x = vf_clamp(x, 0, (float)source.width - 1.005f), y = vf_clamp(y, 0, (float)source.height - 1.005f);
            vi column = nearest ? vi_round(x) : vi_truncate(x), row = nearest ? vi_round(y) : vi_truncate(y);
            vi_store(work->offsets[0] + at, row * pitch + column * bytes);
            if (!nearest) vf_store(work->right + at, x - vf_from(column)), vf_store(work->below + at, y - vf_from(row));
        }
    }
}

static void place_first_taps(workspace *work, box target, box source, mapping m, int32_t bytes, int32_t pitch,
                             bool perspective, bool nearest) {
    if (perspective) place_within(work, target, source, m, bytes, pitch, true, nearest);
    else if (nearest) place_within(work, target, source, m, bytes, pitch, false, true);
    else place_within(work, target, source, m, bytes, pitch, false, false);
}

/* Fills in every tap, from the start of the picture. `m` leads to coordinates from the corner of `source`. */
FV_INLINE void place_bordered(workspace *work, const warp_job *job, box target, box source, mapping m, bool perspective,
                              bool nearest) {
    const int32_t width = (int32_t)job->in->width, height = (int32_t)job->in->height,
                  bytes = pixel_bytes(format_of(job->in));
    const fv_border border = job->sampling.border;
    const int sides = nearest ? 1 : 2;
    for (int left = 0; left < target.width; left += LANES) {
        vf v = {0}, x, y;
        for (int at = left; at < target.height * BLOCK; at += BLOCK, v += 1) {
            locate(&x, &y, &m, vf_iota() + (float)left, v, perspective);
            x = vf_clamp(x, -FARTHEST, FARTHEST), y = vf_clamp(y, -FARTHEST, FARTHEST);
            vf whole_x = nearest ? x : vf_floor(x), whole_y = nearest ? y : vf_floor(y);
            if (!nearest) vf_store(work->right + at, x - whole_x), vf_store(work->below + at, y - whole_y);
            vi columns[2], rows[2], off_side[2], off_end[2];
#pragma GCC unroll 2
            for (int side = 0; side < sides; side++) {
                vi column = vi_round(whole_x) + (source.left + side), row = vi_round(whole_y) + (source.top + side);
                columns[side] = onto_row(column, width, border), rows[side] = onto_row(row, height, border);
                off_side[side] = columns[side] != column, off_end[side] = rows[side] != row;
            }
#pragma GCC unroll 4
            for (int k = 0; k < sides * sides; k++) {
                vi offset = rows[k / 2] * (width * bytes) + columns[k % 2] * bytes;
                if (border == FV_BORDER_CONSTANT) offset |= (off_side[k % 2] | off_end[k / 2]) & (int32_t)OUTSIDE;
                vi_store(work->offsets[k] + at, offset);
            }
        }
    }
}

static void place_every_tap(workspace *work, const warp_job *job, box target, box source, mapping m, bool perspective) {
    if (job->sampling.nearest) place_bordered(work, job, target, source, m, perspective, true);
    else place_bordered(work, job, target, source, m, perspective, false);
}

/* Where a block's taps are. `fill` is NULL if none is OUTSIDE. */
typedef struct {
    const uint8_t *pixels, *fill;
    bool direct;
    bool has_slack; /* OVERREAD bytes may be loaded from every tap */
} tap_source;

FV_INLINE const uint8_t *tap_at(tap_source from, int32_t offset) {
    return from.fill && offset == OUTSIDE ? from.fill : from.pixels + offset;
}

/* Copies `count` pixels of `bytes`, to `step` apart. */
FV_INLINE void copy_taps(uint8_t *restrict to, size_t step, tap_source from, const int32_t *offsets, int count,
                         size_t bytes) {
    const tap_source unfilled = {.pixels = from.pixels};
    const size_t rounded = bytes % 3 ? bytes : bytes / 3 * 4; /* one move, whose excess the next pixel overwrites */
    if (from.fill) {
        for (int i = 0; i < count; i++) memcpy(to + (size_t)i * step, tap_at(from, offsets[i]), bytes);
        return;
    }
    int i = 0;
    for (; i + 8 <= count; i += 8, to += 8 * step)
#pragma GCC unroll 8
        for (int j = 0; j < 8; j++) {
            memcpy(to + (size_t)j * step, tap_at(unfilled, offsets[i + j]), j < 7 && from.has_slack ? rounded : bytes);
            __asm__("" ::: "memory"); /* or the compiler builds vectors lane by lane, which is slower */
        }
    for (; i < count; i++, to += step) memcpy(to, tap_at(unfilled, offsets[i]), bytes);
}

/* One load fetches a tap together with its right-hand neighbour, which is `bytes` further on. */
FV_INLINE void gather_pairs(vi *taps, const uint8_t *pixels, const int32_t *offsets, int bytes) {
    vf halves[2];
#pragma GCC unroll 2
    for (int half = 0; half < 2; half++) {
        v_raw pairs = {0};
#pragma GCC unroll 8
        for (int i = 0; i < LANES / 2; i++) {
            long long pair;
            memcpy(&pair, pixels + offsets[i / 2 * 4 + half * 2 + i % 2], sizeof pair);
            pairs = v_raw_insert(pairs, pair, i);
        }
        halves[half] = (vf)pairs;
    }
    vu first = (vu)SHUFFLE(halves[0], halves[1], EVEN_LANES), second = (vu)SHUFFLE(halves[0], halves[1], ODD_LANES);
    taps[0] = (vi)first;
    taps[1] = (vi)(bytes == 4 ? second : bytes == 3 ? first >> 24 | second << 8 : first >> 8 * (bytes % 4));
}

/* Bilinear samples of pixels of up to four bytes, from their first taps. */
FV_INLINE void sample_pairs(canvas block, const workspace *work, box target, const uint8_t *pixels, int bytes,
                            size_t pitch, pixel_format format) {
    for (int y = 0; y < target.height; y++)
        for (int x = 0, at = y * BLOCK; x < target.width; x += LANES, at += LANES) {
            vi taps[4];
            gather_pairs(taps, pixels, work->offsets[0] + at, bytes);
            gather_pairs(taps + 2, pixels + pitch, work->offsets[0] + at, bytes);
            vi_store(block.words + (size_t)y * block.pitch + x,
                     blend(taps, vf_load(work->right + at), vf_load(work->below + at), format));
        }
}

/* The same from every tap. */
FV_INLINE void sample_taps(canvas block, const workspace *work, box target, tap_source from, pixel_format format) {
    int32_t words[4][BLOCK] = {{0}};
    for (int y = 0; y < target.height; y++) {
        for (int k = 0; k < 4; k++)
            copy_taps((uint8_t *)words[k], sizeof **words, from, work->offsets[k] + y * BLOCK, target.width,
                      (size_t)pixel_bytes(format));
        for (int x = 0, at = y * BLOCK; x < target.width; x += LANES, at += LANES) {
            vi taps[4] = {vi_load(words[0] + x), vi_load(words[1] + x), vi_load(words[2] + x), vi_load(words[3] + x)};
            vi_store(block.words + (size_t)y * block.pitch + x,
                     blend(taps, vf_load(work->right + at), vf_load(work->below + at), format));
        }
    }
}

typedef float colour __attribute__((vector_size(16)));

FV_INLINE colour load_colour(const uint8_t *from, size_t bytes) {
    typedef double two_pairs __attribute__((vector_size(16)));
    colour c = {0};
    double first;
    if (bytes == sizeof c) return memcpy(&c, from, sizeof c), c;
    memcpy(&first, from, sizeof first);
    c = (colour)(two_pairs){first, 0};
    if (bytes > sizeof first) c[2] = ((const float *)from)[2];
    return c;
}

/* A bilinear sample of several floats. Only a direct source needs its `pitch`. */
FV_INLINE colour sample_colour(const workspace *work, size_t at, tap_source from, size_t pitch, size_t bytes) {
    colour t[4];
#pragma GCC unroll 4
    for (size_t k = 0; k < 4; k++)
        t[k] = from.direct ? load_colour(from.pixels + k / 2 * pitch + work->offsets[0][at] + k % 2 * bytes, OVERREAD)
                           : load_colour(tap_at(from, work->offsets[k][at]), from.has_slack ? OVERREAD : bytes);
    colour upper = t[0] + (t[1] - t[0]) * work->right[at], lower = t[2] + (t[3] - t[2]) * work->right[at];
    return upper + (lower - upper) * work->below[at];
}

FV_INLINE void sample_colours(uint8_t *restrict out, const workspace *work, int first, int count, tap_source from,
                              size_t pitch, size_t bytes) {
    const size_t last = (size_t)(first + count - 1),
                 stored = bytes == 12 ? 16 : bytes; /* the next pixel overwrites the excess */
#pragma GCC unroll 4
    for (size_t at = (size_t)first; at < last; at++, out += bytes) {
        colour value = sample_colour(work, at, from, pitch, bytes);
        memcpy(out, &value, stored);
    }
    colour value = sample_colour(work, last, from, pitch, bytes);
    memcpy(out, &value, bytes);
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

FV_INLINE void store_tile(int32_t *to, size_t pitch, vi words) {
    _mm_storeu_si128((void *)to, _mm512_castsi512_si128((v_raw)words));
    _mm_storeu_si128((void *)(to + pitch), _mm512_extracti32x4_epi32((v_raw)words, 1));
    _mm_storeu_si128((void *)(to + 2 * pitch), _mm512_extracti32x4_epi32((v_raw)words, 2));
    _mm_storeu_si128((void *)(to + 3 * pitch), _mm512_extracti32x4_epi32((v_raw)words, 3));
}

/* Unless the picture shrinks much, the source of a 4 × 4 tile lies in an 8 × 8 window, and permuting that is several
 * times faster than gathering. Each pixel lies between an even row and an odd one, so each tap takes one permute.
 * Returns whether every tile did fit, which tiles_fit has already settled for an affine map. */
FV_INLINE bool sample_by_permuting(canvas block, const int32_t *restrict patch, box target, mapping m, bool perspective,
                                   bool nearest, pixel_format format) {
    enum { ACROSS = BLOCK / TILE, TILES = BLOCK * BLOCK / LANES };
    const bool locates = perspective || nearest; /* whether tiles have their own shapes, or rounding must see halves */
    float shift_x[TILES], shift_y[TILES];
    int32_t corners[TILES];
    vf x, y;
    for (int i = 0; i < TILES; i += LANES) {
        vi tile = vi_iota() + i;
        locate(&x, &y, &m, vf_from(tile % ACROSS * TILE) + 1.5f, vf_from(tile / ACROSS * TILE) + 1.5f, perspective);
        vf left = vf_floor(vf_clamp(x, 0, PATCH - 2)) - 3, top = vf_floor(vf_clamp(y, 0, PATCH - 2)) - 3;
        vi_store(corners + i, vi_truncate(top * PATCH + left));
        vf_store(shift_x + i, locates ? -left : x - left), vf_store(shift_y + i, locates ? -top : y - top);
    }
    /* Under an affine map all tiles have one shape about their centres. */
    const vf across = vf_from(vi_iota() % TILE), down = vf_from(vi_iota() / TILE);
    const vf shape_x = m.x[0] * (across - 1.5f) + m.x[1] * (down - 1.5f),
             shape_y = m.y[0] * (across - 1.5f) + m.y[1] * (down - 1.5f);
    vi outside = {0};
    for (int top = 0; top < target.height; top += TILE) {
        vf u = across, v = down + (float)top;
        int32_t *to = block.words + (size_t)top * block.pitch;
        for (size_t row = 0; row < TILE; row++)
            for (size_t ahead = BLOCK; ahead < 2 * BLOCK; ahead += 16) /* the next block's, where this is the output */
                __builtin_prefetch((const void *)((uintptr_t)to + (row * block.pitch + ahead) * sizeof *to), 1);
        for (int left = 0, i = top / TILE * ACROSS; left < target.width; left += TILE, u += TILE, i++) {
            if (locates) locate(&x, &y, &m, u, v, perspective);
            else x = shape_x, y = shape_y;
            if (nearest) x = vf_from(vi_round(x)), y = vf_from(vi_round(y));
            x += shift_x[i], y += shift_y[i];
            if (perspective) outside |= ~((vf_min(x, y) >= 0) & (vf_max(x, y) < WINDOW - 1));
            vf column = nearest ? x : vf_floor(x), even = vf_floor(0.5f * y + 0.5f), odd = vf_floor(0.5f * y);
            vi taps[4];
            permute_rows(taps, patch + corners[i], vi_truncate((nearest ? odd : even) * WINDOW + column));
            permute_rows(taps + 2, patch + corners[i] + PATCH, vi_truncate(odd * WINDOW + column));
            store_tile(to + left, block.pitch,
                       nearest ? vi_select(even == odd, taps[0], taps[2])
                               : blend(taps, x - column, vf_abs(y - 2 * even), format));
        }
    }
    return !vi_any(outside);
}
#endif

/* Whether tiles are worth permuting: under an affine map, whether each one's source fits a window. */
static bool tiles_fit(mapping m, bool perspective) {
    return LANES == 16 && (perspective || fmaxf(fabsf(m.x[0]) + fabsf(m.x[1]), fabsf(m.y[0]) + fabsf(m.y[1])) <= 1.99f);
}

/* The source pixels that the block's whole tiles touch, unless there are too many. */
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
    return in_front % 4 == 0 && source->width <= WIDEST_SOURCE && source->height <= WIDEST_SOURCE;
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

static bool fits_patch(box source) { return source.width && source.width <= PATCH && source.height <= PATCH; }

/* One block, and what decides how it is sampled. */
typedef struct {
    const warp_job *job;
    size_t picture;
    box target, source; /* the source is empty if it is too large to say */
    mapping m;
    bool perspective;
    tap_source from; /* the source's corner if direct, or else the picture's */
    size_t in_pitch, out_pitch;
    uint8_t *out;
} block_plan;

static block_plan plan_block(const warp_job *job, size_t picture, const double *inverse, box target) {
    const fv_images *in = job->in;
    const size_t bytes = (size_t)pixel_bytes(format_of(in));
    block_plan b = {job,
                    picture,
                    target,
                    .perspective = inverse[6] != 0 || inverse[7] != 0,
                    .from = {.pixels = picture_at(in, picture)},
                    .in_pitch = in->width * bytes,
                    .out_pitch = job->width * bytes};
    b.out = job->out + (picture * job->height + (size_t)target.top) * b.out_pitch + (size_t)target.left * bytes;
    if (!find_source(&b.source, inverse, target)) b.source = (box){0};
    b.m = map_between(inverse, target, b.source);
    const box s = b.source;
    b.from.direct = s.width && s.left >= 0 && s.top >= 0 && s.left + s.width <= (int)in->width &&
                    s.top + s.height <= (int)in->height &&
                    (size_t)(s.top + s.height - 1) * b.in_pitch + (size_t)(s.left + s.width) * bytes + OVERREAD <=
                        (in->count - picture) * picture_bytes(in);
    b.from.has_slack = b.from.direct || (in->count - 1 - picture) * picture_bytes(in) >= OVERREAD;
    if (b.from.direct) b.from.pixels += (size_t)s.top * b.in_pitch + (size_t)s.left * bytes;
    else if (job->sampling.border == FV_BORDER_CONSTANT) b.from.fill = (const uint8_t *)job->fill;
    return b;
}

/* Scattered loads give the processor no pattern to follow, so this asks for the next block's source and target. */
static void prefetch_next(const block_plan *b, size_t bytes) {
    enum { CACHE_LINE = 64 };
    const double shift = b->m.w[2] ? BLOCK / b->m.w[2] : 0;
    if (!fits_patch(b->source) || !(fabs(shift * b->m.x[0]) + fabs(shift * b->m.y[0]) < 2 * PATCH)) return;
    uintptr_t source = (uintptr_t)b->from.pixels + (uintptr_t)(intptr_t)(shift * b->m.x[0]) * bytes +
                       (uintptr_t)(intptr_t)(shift * b->m.y[0]) * b->in_pitch;
    for (int y = 0; y < b->source.height; y++, source += b->in_pitch)
        for (size_t x = 0; x < (size_t)b->source.width * bytes; x += CACHE_LINE)
            __builtin_prefetch((const void *)(source + x));
    uintptr_t target = (uintptr_t)b->out + BLOCK * bytes;
    for (int y = 0; y < b->target.height; y++, target += b->out_pitch)
        for (size_t x = 0; x < BLOCK * bytes; x += CACHE_LINE) __builtin_prefetch((const void *)(target + x), 1);
}

static void place_taps(workspace *work, const block_plan *b) {
    const int32_t bytes = pixel_bytes(format_of(b->job->in));
    if (!b->from.direct) {
        place_every_tap(work, b->job, b->target, b->source, b->m, b->perspective);
        return;
    }
    prefetch_next(b, (size_t)bytes);
    place_first_taps(work, b->target, b->source, b->m, bytes, (int32_t)b->in_pitch, b->perspective,
                     b->job->sampling.nearest);
}

/* Samples pixels of up to four bytes, as words. Returns false where nearest pixels are better copied one by one. */
FV_INLINE bool sample_words(canvas block, workspace *work, const block_plan *b, pixel_format format) {
    const bool nearest = b->job->sampling.nearest, permutes = fits_patch(b->source) && tiles_fit(b->m, b->perspective);
    const bool staged = permutes || (fits_patch(b->source) && !b->from.direct && !nearest);
    if (staged && b->job->sampling.border == FV_BORDER_CONSTANT)
        stage_patch(work->patch, b->source, b->job, b->picture, format, true);
    else if (staged) stage_patch(work->patch, b->source, b->job, b->picture, format, false);
#if LANES == 16
#define PERMUTED(perspective, nearest)                                                                                 \
    sample_by_permuting(block, work->patch, b->target, b->m, perspective, nearest, format)
    if (permutes && (nearest          ? PERMUTED(b->perspective, true)
                     : b->perspective ? PERMUTED(true, false)
                                      : PERMUTED(false, false)))
        return true;
#undef PERMUTED
#endif
    if (nearest) return false;
    if (staged) {
        const int32_t word = sizeof *work->patch;
        place_first_taps(work, b->target, b->source, b->m, word, PATCH * word, b->perspective, false);
        sample_pairs(block, work, b->target, (const uint8_t *)work->patch, word, PATCH * word, format);
        return true;
    }
    place_taps(work, b);
    if (b->from.direct) sample_pairs(block, work, b->target, b->from.pixels, pixel_bytes(format), b->in_pitch, format);
    else sample_taps(block, work, b->target, (tap_source){.pixels = b->from.pixels, .fill = b->from.fill}, format);
    return true;
}

FV_INLINE void write_words(uint8_t *out, size_t pitch, const int32_t *words, int width, int height, size_t bytes) {
    for (int y = 0; y < height; y++, out += pitch, words += BLOCK) {
        for (size_t ahead = 0; ahead < BLOCK * bytes; ahead += 64)
            __builtin_prefetch((const void *)((uintptr_t)out + BLOCK * bytes + ahead), 1);
#pragma GCC unroll 4
        for (int x = 0; x < width; x += LANES) {
            if (bytes == 4) vb_store_n(out + (size_t)x * bytes, vb_load(words + x), (size_t)(width - x) * bytes);
            else write_bytes(out + (size_t)x * bytes, vb_load(words + x), (size_t)(width - x), (int)bytes, 4, 1);
        }
    }
}

FV_INLINE void warp_block(const block_plan *plan, workspace *work, pixel_format format) {
    const block_plan b = *plan;
    const size_t bytes = (size_t)pixel_bytes(format);
    const int width = b.target.width, height = b.target.height;
    /* Grey floats are words already, and can go straight to the output wherever no tile would overhang. */
    const bool in_place = format.type == FV_PIXEL_F32 && width % LANES == 0 && height % TILE == 0;
    if (bytes <= 4 && sample_words(in_place ? (canvas){(int32_t *)b.out, b.job->width} : (canvas){work->block, BLOCK},
                                   work, plan, format)) {
        if (in_place) return;
        if (width == BLOCK) write_words(b.out, b.out_pitch, work->block, BLOCK, height, bytes);
        else write_words(b.out, b.out_pitch, work->block, width, height, bytes);
        return;
    }
    place_taps(work, plan);
    /* Each kind of source is a constant to the code that takes it. */
    const tap_source direct = {b.from.pixels, NULL, true, true}, loose = {b.from.pixels, NULL, false, true},
                     exact = {b.from.pixels, b.from.fill, false, false};
    const bool is_loose = b.from.has_slack && !b.from.fill;
    const bool nearest = bytes <= 4 || b.job->sampling.nearest;
    uint8_t *out = b.out;
    for (int y = 0; y < height; y++, out += b.out_pitch) {
        if (nearest && is_loose) copy_taps(out, bytes, loose, work->offsets[0] + y * BLOCK, width, bytes);
        else if (nearest) copy_taps(out, bytes, exact, work->offsets[0] + y * BLOCK, width, bytes);
        else if (b.from.direct) sample_colours(out, work, y * BLOCK, width, direct, b.in_pitch, bytes);
        else if (is_loose) sample_colours(out, work, y * BLOCK, width, loose, 0, bytes);
        else sample_colours(out, work, y * BLOCK, width, exact, 0, bytes);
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
            block_plan plan = plan_block(job, picture, inverse, target);
            WITH_FORMAT(job->in->type, job->in->channels, warp_block(&plan, scratch, format));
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
