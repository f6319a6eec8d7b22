/* For warp.c: fetching the taps, and blending them. */
#ifndef FOVEAL_WARP_SAMPLE_H
#define FOVEAL_WARP_SAMPLE_H

#include "warp_taps.h"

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
    const size_t ahead = later_source(job->in);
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
            fv_will_read(pixels, offset + ahead);
            if (fills)
                words =
                    (uint32_t)(source.top + y) < (uint32_t)height ? vi_select(wanted == columns, words, fill) : fill;
            vi_store(patch + y * PATCH + x, words);
        }
    }
}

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
                            size_t pitch, next_block next, pixel_format format) {
    for (int y = 0; y < target.height; y++) {
        prefetch_row(&next, y);
        for (int x = 0, at = y * BLOCK; x < target.width; x += LANES, at += LANES) {
            vi taps[4];
            gather_pairs(taps, pixels, work->offsets[0] + at, bytes);
            gather_pairs(taps + 2, pixels + pitch, work->offsets[0] + at, bytes);
            vi_store(block.words + (size_t)y * block.pitch + x,
                     blend(taps, vf_load(work->right + at), vf_load(work->below + at), format));
        }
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

#endif
