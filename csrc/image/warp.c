/* Affine and perspective warps.
 *
 * The output is made in blocks, so that their sources stay in the fastest cache. A block's positions are found first,
 * and its pixels then fetched by the quickest way that applies:
 *
 *   permuted  AVX-512 stages the source into a patch, a word to a pixel, and picks taps out of registers
 *   shuffled  AVX2 and NEON do the like for grey bytes, which is quicker even where there is AVX-512
 *   direct    where no tap meets a border, straight from the picture
 *   staged    from the patch, to which the border is already applied
 *   bordered  every tap has a position of its own; this one serves any block
 */
#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "warp_grey.h"
#include "warp_permute.h"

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
        sample_pairs(block, work, b->target, (const uint8_t *)work->patch, word, PATCH * word, (next_block){0}, format);
        return true;
    }
    place_taps(work, b);
    const int bytes = pixel_bytes(format);
    if (b->from.direct)
        sample_pairs(block, work, b->target, b->from.pixels, bytes, b->in_pitch, block_after(b, (size_t)bytes), format);
    else sample_taps(block, work, b->target, (tap_source){.pixels = b->from.pixels, .fill = b->from.fill}, format);
    return true;
}

FV_INLINE void write_words(uint8_t *out, size_t pitch, const int32_t *words, int width, int height, size_t bytes) {
    for (int y = 0; y < height; y++, out += pitch, words += BLOCK) {
        for (size_t ahead = 0; ahead < BLOCK * bytes; ahead += CACHE_LINE) fv_will_write(out, BLOCK * bytes + ahead);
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
    const next_block next = block_after(plan, bytes);
    uint8_t *out = b.out;
    for (int y = 0; y < height; y++, out += b.out_pitch) {
        prefetch_row(&next, y);
        if (nearest && is_loose) copy_taps(out, bytes, loose, work->offsets[0] + y * BLOCK, width, bytes);
        else if (nearest) copy_taps(out, bytes, exact, work->offsets[0] + y * BLOCK, width, bytes);
        else if (b.from.direct) sample_colours(out, work, y * BLOCK, width, direct, b.in_pitch, bytes);
        else if (is_loose) sample_colours(out, work, y * BLOCK, width, loose, 0, bytes);
        else sample_colours(out, work, y * BLOCK, width, exact, 0, bytes);
    }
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
            if (shuffles_grey(&plan)) shuffle_grey(&plan, scratch);
            else WITH_FORMAT(job->in->type, job->in->channels, warp_block(&plan, scratch, format));
        }
    }
    return FV_OK;
}

#if LANES == 16
__typeof__(fv_warp) fv_warp_avx2;
#endif

FV_KERNEL(fv_warp,
          (void *out, size_t height, size_t width, const fv_images *in, const double *matrices,
           const fv_sampling *sampling),
          (out, height, width, in, matrices, sampling)) {
    if (!valid_images(in) || !valid_size(height, width, format_of(in)) || sampling->border > FV_BORDER_REFLECT)
        return FV_INVALID;
#if LANES == 16
    if (pixel_bytes(format_of(in)) == 1) return fv_warp_avx2(out, height, width, in, matrices, sampling);
#endif
    warp_job job = {out, height, width, in, matrices, *sampling, {0}};
    if (in->type == FV_PIXEL_F32) memcpy(job.fill, sampling->fill, sizeof job.fill);
    else vf_store_u8_n((uint8_t *)job.fill, vf_load_n(sampling->fill, 4), in->channels);
    double band_ns = 0.4 * BLOCK * (double)(width * in->channels);
    return fv_parallel(warp_range, &job, in->count * band_count(height), band_ns, sizeof(workspace));
}
