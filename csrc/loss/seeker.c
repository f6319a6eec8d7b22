/* The seeker loss. Which points are near depends on the prediction, so a mean's weights are known only after the
 * first pass, and a second one applies them to the gradient. */
#include <stdlib.h>

#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "loss.h"
#include "tile.h"

enum { BLOCK_TILES = 256, BLOCK_POINTS = BLOCK_TILES * LANES };
enum { NEAR, FAR, GROUP_COUNT }; /* the tiered form has one group, and calls it near */

#define SIGN_FADES 0.5f /* from here on, a target's sign matters less, or not at all */
#define FAR_AWAY 0.75f

typedef struct {
    float loss[GROUP_COUNT], count[GROUP_COUNT];
    uint16_t far_lanes[BLOCK_TILES];
} tally;

typedef struct {
    float *losses, *gradient;
    const float *prediction, *targets;
    size_t points, candidates;
    fv_seeker_form form;
    tally *tallies; /* [blocks] */
    float scale[GROUP_COUNT];
} seeker_job;

/* Sets y to the nearest candidate, clipped, and returns the lanes that have one. The first wins a tie. */
FV_INLINE vi choose_nearest(vf y[2], const vf x[2], const vf *candidates, size_t count) {
    vi found = {0};
    vf best = y[0] = y[1] = vf_splat(0);
    for (size_t i = 0; i < count; i++) {
        vf u = candidates[2 * i], v = candidates[2 * i + 1];
        vf distance = (u - x[0]) * (u - x[0]) + (v - x[1]) * (v - x[1]);
        vi take = (u == u) & (v == v) & (~found | (distance < best));
        best = vf_select(take, distance, best);
        y[0] = vf_select(take, u, y[0]);
        y[1] = vf_select(take, v, y[1]);
        found |= take;
    }
    for (int k = 0; k < 2; k++) y[k] = vf_clamp(y[k], -1, 1);
    return found;
}

/* v times the sign of x, which is 0 at 0. */
FV_INLINE vf times_sign(vf v, vf x) { return only(x != 0, (vf)((vi)v ^ ((vi)x & INT32_MIN))); }

FV_INLINE vf blended_error(vf slope[2], vi *far, const vf x[2], const vf y[2]) {
    vf x_reach = vf_max(vf_abs(x[0]), vf_abs(x[1])), y_reach = vf_max(vf_abs(y[0]), vf_abs(y[1]));
    vf shortfall = only(x_reach < FAR_AWAY, x_reach - y_reach), near_error = {0};
    vf far_slope = vf_select(vf_abs(x[0]) == vf_abs(x[1]), shortfall, 2 * shortfall); /* a tie shares it */
    *far = y_reach >= FAR_AWAY;
    for (int k = 0; k < 2; k++) {
        vf fade = vf_max((vf_abs(y[k]) - SIGN_FADES) * (1 / (FAR_AWAY - SIGN_FADES)), vf_splat(0));
        vf miss = x[k] - y[k], size_miss = vf_abs(x[k]) - vf_abs(y[k]);
        near_error += (1 - fade) * miss * miss + fade * size_miss * size_miss;
        slope[k] = vf_select(*far, times_sign(only(vf_abs(x[k]) == x_reach, far_slope), x[k]),
                             (1 - fade) * miss + times_sign(fade * size_miss, x[k]));
    }
    return vf_select(*far, shortfall * shortfall, near_error / 2);
}

FV_INLINE vf tiered_error(vf slope[2], const vf x[2], const vf y[2]) {
    vf error = {0};
    for (int k = 0; k < 2; k++) {
        vi signless = vf_abs(y[k]) >= SIGN_FADES, forgiven = (vf_abs(y[k]) >= FAR_AWAY) & (vf_abs(x[k]) > FAR_AWAY);
        vf miss = only(~forgiven, vf_select(signless, vf_abs(x[k]) - vf_abs(y[k]), x[k] - y[k]));
        error += miss * miss;
        slope[k] = vf_select(signless, times_sign(miss, x[k]), miss);
    }
    return error / 2;
}

FV_INLINE void score_block(const seeker_job *job, size_t block, vf *candidates, size_t count) {
    tally *total = &job->tallies[block];
    vf loss[GROUP_COUNT] = {{0}};
    vi members[GROUP_COUNT] = {{0}};
    size_t end = fv_min(job->points, (block + 1) * BLOCK_POINTS);
    for (size_t first = block * BLOCK_POINTS, tile = 0; first < end; first += LANES, tile++) {
        vf x[2], y[2], slope[2];
        vi far = {0};
        tile_read(x, from_floats(job->prediction + 2 * first), 2, end - first);
        if (count) tile_read(candidates, from_floats(job->targets + 2 * count * first), 2 * count, end - first);
        vi labelled = choose_nearest(y, x, candidates, count) & tile_lanes(end - first);
        vf error = job->form == FV_SEEKER_TIERS ? tiered_error(slope, x, y) : blended_error(slope, &far, x, y);

        vf broken = x[0] * 0 + x[1] * 0; /* NaN unless the prediction is finite; comparisons would hide that */
        error = only(labelled, error + broken);
        for (int k = 0; k < 2; k++) slope[k] = only(labelled, slope[k] + broken);
        loss[NEAR] += only(~far, error);
        loss[FAR] += only(far, error);
        members[NEAR] -= labelled & ~far;
        members[FAR] -= labelled & far;
        total->far_lanes[tile] = (uint16_t)vi_bits(far);
        if (job->losses) vf_store_n(job->losses + first, error, end - first);
        if (job->gradient) tile_write(job->gradient + 2 * first, slope, 2, end - first);
    }
    for (int group = 0; group < GROUP_COUNT; group++) {
        total->loss[group] = vf_sum(loss[group]);
        total->count[group] = vf_sum(vf_from(members[group]));
    }
}

static fv_status score_blocks(const void *context, size_t begin, size_t end, void *scratch) {
    const seeker_job job = *(const seeker_job *)context;
    for (size_t block = begin; block < end; block++) {
        vf only_candidate[2]; /* the common case stays in registers */
        if (job.candidates == 1) score_block(&job, block, only_candidate, 1);
        else score_block(&job, block, scratch, job.candidates);
    }
    return FV_OK;
}

static fv_status scale_blocks(const void *context, size_t begin, size_t end, void *scratch) {
    (void)scratch;
    const seeker_job job = *(const seeker_job *)context;
    const vi point_bit = 1 << vi_iota() / 2;
    for (size_t block = begin; block < end; block++) {
        float *values = job.gradient + 2 * block * BLOCK_POINTS;
        size_t count = 2 * fv_min(BLOCK_POINTS, job.points - block * BLOCK_POINTS);
        for (size_t i = 0; i < count; i += LANES) {
            int32_t far = job.tallies[block].far_lanes[i / (2 * LANES)] >> i % (2 * LANES) / 2;
            vf scale = vf_select((far & point_bit) != 0, vf_splat(job.scale[FAR]), vf_splat(job.scale[NEAR]));
            vf_store_n(values + i, scale * vf_load_n(values + i, count - i), count - i);
        }
    }
    return FV_OK;
}

FV_KERNEL(fv_seeker_loss,
          (float *loss, float *gradient, const float *prediction, const float *targets, size_t points,
           size_t candidates, fv_seeker_form form, fv_reduction reduction),
          (loss, gradient, prediction, targets, points, candidates, form, reduction)) {
    if (reduction != FV_EACH) *loss = 0;
    if (points == 0) return FV_OK;
    size_t blocks = (points + BLOCK_POINTS - 1) / BLOCK_POINTS;
    seeker_job job = {reduction == FV_EACH ? loss : NULL, gradient, prediction, targets, points, candidates, form,
                      malloc(blocks * sizeof(tally)), {1, 1}};
    if (!job.tallies) return FV_NO_MEMORY;

    double block_ns = BLOCK_TILES * (6 + 3 * (double)candidates);
    fv_status status = fv_parallel(score_blocks, &job, blocks, block_ns, 2 * candidates * sizeof(vf));
    if (status == FV_OK && reduction != FV_EACH) {
        for (int group = 0; group < GROUP_COUNT; group++) {
            double sum = 0, count = 0;
            for (size_t block = 0; block < blocks; block++) {
                sum += job.tallies[block].loss[group];
                count += job.tallies[block].count[group];
            }
            if (reduction == FV_MEAN && count > 0) job.scale[group] = (float)(1 / count);
            *loss += (float)(sum * job.scale[group]);
        }
        if (gradient && reduction == FV_MEAN) status = fv_parallel(scale_blocks, &job, blocks, BLOCK_TILES * 2, 0);
    }
    free(job.tallies);
    return status;
}
