/* The focal loss in two passes. The first checks and counts the labels, which fixes every weight, so that the second
 * can write the finished gradient as it goes. */
#include <stdlib.h>

#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "focal_terms.h"
#include "loss.h"

/* Sizes in vectors. A strip of rows stays in the first cache; one of planes takes several lines from each. */
enum { ROW_STRIP = 64, PLANE_STRIP = 512, VECTORS_PER_BLOCK = 1024 };
enum { LONG_ROW = 4 * LANES };

/* A block's tally is these, then each class's count if the balance needs them. */
enum { LOSS, LABELLED, BACKGROUND, CLASS_COUNTS };

typedef struct {
    fv_focal_options options;
    float *losses, *gradient;
    const float *logits;
    const void *target;
    /* Samples lie in runs: all the rows, or one image's positions. A block is part of one run. */
    size_t run_length, block_length, blocks_per_run;
    size_t strip_tiles, counted_classes;
    double *tallies; /* [blocks, CLASS_COUNTS + counted_classes] */
    float *weights;  /* [2, classes]: each class's factor for its term, then for the samples that hold it */
    float background_weight, scale;
    bool all_labelled;
} focal_job;

/* The samples that remain in a block: the first one's number, its first logit's offset, and how many there are. */
typedef struct {
    size_t sample, offset, count;
} cursor;

FV_INLINE cursor block_start(const focal_job *job, size_t block) {
    size_t run = block / job->blocks_per_run, first = block % job->blocks_per_run * job->block_length;
    size_t classes = job->options.classes, before = run * job->run_length;
    size_t offset = before * classes + first * (job->options.positions == 1 ? classes : 1);
    return (cursor){before + first, offset, fv_min(job->block_length, job->run_length - first)};
}

FV_INLINE cursor next_tile(const fv_focal_options *o, cursor at) {
    size_t step = fv_min(at.count, LANES);
    return (cursor){at.sample + step, at.offset + step * (o->positions == 1 ? o->classes : 1), at.count - step};
}

FV_INLINE double *tally_of(const focal_job *job, size_t block) {
    return job->tallies + block * (CLASS_COUNTS + job->counted_classes);
}

/* The tiles that hold `count` samples. Planes are taken one at a time: they often lie a power of two apart, and so
 * evict each other from the cache. */
FV_INLINE void read_tiles(vf *tiles, tile_source from, const fv_focal_options *o, size_t count) {
    const size_t classes = o->classes, positions = o->positions;
    for (size_t i = 0; i < count && positions == 1; i += LANES)
        tile_read(tiles + i / LANES * classes, source_after(from, i * classes), classes, count - i);
    for (size_t c = 0; c < classes && positions > 1; c++)
        for (size_t i = 0; i < count; i += LANES)
            tiles[i / LANES * classes + c] = source_load(from, c * positions + i, count - i);
}

static void read_floats(vf *tiles, const float *from, const fv_focal_options *o, size_t count) {
    read_tiles(tiles, from_floats(from), o, count);
}

static void read_bytes(vf *tiles, const uint8_t *from, const fv_focal_options *o, size_t count) {
    read_tiles(tiles, (tile_source){from, true}, o, count);
}

static void write_floats(float *to, const vf *tiles, const fv_focal_options *o, size_t count) {
    const size_t classes = o->classes, positions = o->positions;
    for (size_t i = 0; i < count && positions == 1; i += LANES)
        tile_write(to + i * classes, tiles + i / LANES * classes, classes, count - i);
    for (size_t c = 0; c < classes && positions > 1; c++)
        for (size_t i = 0; i < count; i += LANES)
            vf_store_n(to + c * positions + i, tiles[i / LANES * classes + c], count - i);
}

/* How many samples the strip that starts at `at` holds. */
FV_INLINE size_t strip_length(const focal_job *job, cursor at) { return fv_min(at.count, job->strip_tiles * LANES); }

FV_INLINE void read_multi_hot(vf *y, const focal_job *job, cursor at) {
    const fv_focal_options *o = &job->options;
    if (o->target == FV_TARGET_FLOATS) read_floats(y, (const float *)job->target + at.offset, o, strip_length(job, at));
    else read_bytes(y, (const uint8_t *)job->target + at.offset, o, strip_length(job, at));
}

/* Lanes past the end are -1, and an index that does not fit 32 bits becomes -2. */
FV_INLINE vi read_indices(const focal_job *job, cursor at) {
    const float *halves = (const float *)((const int64_t *)job->target + at.sample);
    vf first = vf_load_n(halves, 2 * at.count);
    vf second = 2 * at.count > LANES ? vf_load_n(halves + LANES, 2 * at.count - LANES) : vf_splat(0);
    vi low = (vi)SHUFFLE(first, second, EVENS), high = (vi)SHUFFLE(first, second, ODDS);
    return vi_select(high == low >> 31, low, vi_splat(-2)) | ~tile_lanes(at.count);
}

/* A block's counts so far, lane by lane. */
typedef struct {
    vi labelled, background, invalid;
    vf *classes; /* [counted_classes] */
} census;

FV_INLINE void count_indices(census *n, const focal_job *job, cursor at) {
    const size_t counted = job->counted_classes;
    for (; at.count; at = next_tile(&job->options, at)) {
        vi label = read_indices(job, at);
        n->invalid = (label < -1) | (label >= (int32_t)job->options.classes);
        if (vi_any(n->invalid)) return;
        n->labelled -= label >= 0;
        if (counted > LANES)
            for (int i = 0; i < LANES; i++) n->classes[label[i] < 0 ? 0 : label[i]][i] += label[i] >= 0;
        else
            for (size_t c = 0; c < counted; c++) n->classes[c] += only(label == (int32_t)c, vf_splat(1));
    }
}

FV_INLINE void count_multi_hot(census *n, const focal_job *job, cursor at, vf *strip) {
    const fv_focal_options *o = &job->options;
    while (at.count) {
        read_multi_hot(strip, job, at);
        const vf *y = strip;
        for (size_t t = 0; t < job->strip_tiles && at.count; t++, at = next_tile(o, at)) {
            vf sum = {0};
            for (size_t c = 0; c < o->classes; c++, y++) {
                n->invalid |= ~((*y >= 0) & (*y <= 1));
                sum += *y;
                if (job->counted_classes) n->classes[c] += *y;
            }
            n->labelled -= sum > 0;
            if (o->background) n->background -= (sum == 0) & tile_lanes(at.count);
        }
    }
}

static fv_status count_blocks(const void *context, size_t begin, size_t end, void *scratch) {
    const focal_job *job = context;
    const size_t counted = job->counted_classes;
    for (size_t block = begin; block < end; block++) {
        census n = {.classes = memset(scratch, 0, counted * sizeof(vf))};
        if (job->options.target == FV_TARGET_INDICES) count_indices(&n, job, block_start(job, block));
        else count_multi_hot(&n, job, block_start(job, block), n.classes + counted);
        if (vi_any(n.invalid)) return FV_INVALID;
        double *tally = tally_of(job, block);
        tally[LOSS] = 0;
        tally[LABELLED] = vf_sum(vf_from(n.labelled + n.background));
        tally[BACKGROUND] = vf_sum(vf_from(n.background));
        for (size_t c = 0; c < counted; c++) tally[CLASS_COUNTS + c] = vf_sum(n.classes[c]);
    }
    return FV_OK;
}

FV_INLINE bool scores_all(const fv_focal_options *o) {
    return o->activation == FV_SIGMOID || o->balance == FV_BALANCE_VISUALMESH;
}

/* Under sigmoid, a class's equal say is its samples' whole loss, their noes included. */
FV_INLINE bool weighs_samples(const fv_focal_options *o) {
    return o->activation == FV_SIGMOID && o->balance == FV_BALANCE_BATCH;
}

/* Adds every tally to the first, and sets the weights from it. */
static fv_status choose_weights(focal_job *job, size_t blocks) {
    const fv_focal_options *o = &job->options;
    double *total = job->tallies, *counts = total + CLASS_COUNTS;
    for (size_t block = 1; block < blocks; block++)
        for (size_t i = 0; i < CLASS_COUNTS + job->counted_classes; i++) total[i] += tally_of(job, block)[i];

    double present = total[BACKGROUND] > 0, greatest = 0;
    for (size_t c = 0; c < job->counted_classes; c++) {
        present += counts[c] > 0;
        greatest = counts[c] > greatest ? counts[c] : greatest;
    }
    double share = o->balance == FV_BALANCE_BATCH && present > 0 ? total[LABELLED] / present : greatest;
    for (size_t c = 0; c < o->classes; c++) {
        float weight = o->balance == FV_BALANCE_WEIGHTS ? o->weights[c] : 1;
        if (!(weight >= 0 && weight < INFINITY)) return FV_INVALID;
        if (job->counted_classes) weight = counts[c] > 0 ? (float)(share / counts[c]) : 0;
        job->weights[c] = weighs_samples(o) ? 1 : weight;
        job->weights[o->classes + c] = weight;
    }
    job->all_labelled = total[LABELLED] == (double)(o->batch * o->positions);
    job->background_weight = total[BACKGROUND] > 0 ? (float)(share / total[BACKGROUND]) : 0;
    job->scale = o->reduction == FV_MEAN && total[LABELLED] > 0 ? (float)(1 / total[LABELLED]) : 1;
    return FV_OK;
}

/* weights[label], where the label is not -1. */
FV_INLINE vf weights_of(const focal_job *job, vi label) {
    size_t classes = job->options.classes;
    if (classes > LANES) return vf_gather(job->weights, label & (label >= 0));
    vf table = vf_load_n(job->weights, classes);
    return vf_permute2(table, table, label);
}

/* Fills in the labels and scale of the strip's tile `t`, which starts at `at`. A multi-hot y is already there. */
FV_INLINE void weigh_tile(focal_strip *s, size_t t, const focal_job *job, cursor at) {
    const fv_focal_options *o = &job->options;
    const size_t classes = o->classes;
    vf *y = s->y + t * classes, scale = vf_splat(job->scale);
    if (o->target == FV_TARGET_INDICES) {
        vi label = s->label[t] = read_indices(job, at);
        s->labelled[t] = label >= 0;
        if (scores_all(o)) for (size_t c = 0; c < classes; c++) y[c] = only(label == (int32_t)c, vf_splat(1));
        else if (o->balance != FV_BALANCE_NONE) scale *= weights_of(job, label);
    } else {
        vf sum = {0};
        for (size_t c = 0; c < classes; c++) sum += y[c];
        s->labelled[t] = o->background ? tile_lanes(at.count) : sum > 0;
    }
    if (weighs_samples(o)) {
        vf weight = {0};
        for (size_t c = 0; c < classes; c++) weight += y[c] * job->weights[classes + c];
        scale *= vf_select(weight > 0, weight, vf_splat(job->background_weight));
    }
    s->scale[t] = only(s->labelled[t], scale);
}

FV_INLINE void score_strip(focal_strip *s, const fv_focal_options *o, float gamma) {
    if (o->activation == FV_SIGMOID) sigmoid_losses(s, gamma);
    else if (scores_all(o)) softmax_losses(s, gamma, true);
    else if (o->target == FV_TARGET_INDICES) softmax_index_losses(s, gamma);
    else softmax_losses(s, gamma, false);
}

/* Scores the strip that starts at `at`, and writes its gradient. */
FV_INLINE void score_tiles(focal_strip *s, const focal_job *job, cursor at) {
    const fv_focal_options *o = &job->options;
    const size_t count = strip_length(job, at);
    s->tiles = fv_padded(count) / LANES;
    read_floats(s->x, job->logits + at.offset, o, count);
    if (o->target != FV_TARGET_INDICES) read_multi_hot(s->y, job, at);
    cursor tile = at;
    for (size_t t = 0; t < s->tiles; t++, tile = next_tile(o, tile)) weigh_tile(s, t, job, tile);
    if (o->gamma == 2) score_strip(s, o, 2); /* the usual gamma gets code of its own */
    else score_strip(s, o, o->gamma);
    if (job->gradient) write_floats(job->gradient + at.offset, s->x, o, count);
}

/* The same for one tile of rows that are long enough to fill the lanes themselves, which saves turning them twice. */
FV_INLINE void score_long_rows(focal_strip *s, const focal_job *job, cursor at) {
    s->tiles = 1;
    weigh_tile(s, 0, job, at);
    float *gradient = job->gradient ? job->gradient + at.offset : NULL;
    softmax_index_rows(s, gradient, job->logits + at.offset, fv_min(at.count, LANES), job->options.gamma);
}

/* Under sigmoid, where no sample differs from another in its weight or is wanted alone, each logit is on its own. */
FV_INLINE bool is_elementwise(const focal_job *job) {
    const fv_focal_options *o = &job->options;
    return o->activation == FV_SIGMOID && o->target == FV_TARGET_FLOATS && o->positions == 1 && job->all_labelled &&
           !weighs_samples(o) && !job->losses;
}

/* Such rows need no turning into tiles. Scores the block's whole strips, and leaves `at` after them. */
static vf score_elements(focal_strip *s, const focal_job *job, cursor *at) {
    const size_t classes = s->classes, samples = job->strip_tiles * LANES, vectors = job->strip_tiles * classes;
    float *factors = (float *)s->y;
    for (size_t c = 0; c < classes; c++) factors[c] = job->scale * job->weights[c];
    for (size_t done = classes; done < samples * classes; done *= 2)
        memcpy(factors + done, factors, fv_min(done, samples * classes - done) * sizeof(float));
    vf sum = {0};
    for (; at->count >= samples; at->sample += samples, at->offset += samples * classes, at->count -= samples)
        for (size_t i = 0; i < vectors; i += ROW_STRIP) {
            const size_t offset = at->offset + i * LANES, count = fv_min(vectors - i, ROW_STRIP);
            const float *logits = job->logits + offset, *y = (const float *)job->target + offset;
            const float gamma = job->options.gamma;
            float *gradient = job->gradient ? job->gradient + offset : NULL;
            sum += gamma == 2 ? sigmoid_run(s, gradient, logits, y, s->y + i, count, 2)
                              : sigmoid_run(s, gradient, logits, y, s->y + i, count, gamma);
        }
    return sum;
}

static fv_status score_blocks(const void *context, size_t begin, size_t end, void *scratch) {
    const focal_job *job = context;
    const fv_focal_options *o = &job->options;
    const bool long_rows =
        o->target == FV_TARGET_INDICES && !scores_all(o) && o->positions == 1 && o->classes >= LONG_ROW;
    const size_t vectors = job->strip_tiles * o->classes;
    vf *x = scratch;
    focal_strip s = {.classes = o->classes, .weights = job->weights, .x = x, .y = x + vectors,
                     .exps = x + 2 * vectors, .logs = x + 3 * vectors};
    for (size_t block = begin; block < end; block++) {
        cursor at = block_start(job, block);
        vf sum = is_elementwise(job) ? score_elements(&s, job, &at) : (vf){0};
        while (at.count) {
            if (long_rows) score_long_rows(&s, job, at);
            else score_tiles(&s, job, at);
            for (size_t t = 0; t < s.tiles; t++, at = next_tile(o, at)) {
                sum += s.losses[t];
                if (job->losses) vf_store_n(job->losses + at.sample, s.losses[t], at.count);
            }
        }
        tally_of(job, block)[LOSS] = vf_sum(sum);
    }
    return FV_OK;
}

FV_KERNEL(fv_focal_loss,
          (float *loss, float *gradient, const float *logits, const void *target, const fv_focal_options *options),
          (loss, gradient, logits, target, options)) {
    const fv_focal_options *o = options;
    if (o->classes == 0 || o->classes >= 1u << 29 || !(o->gamma >= 0 && o->gamma < INFINITY)) return FV_INVALID;
    if (o->reduction != FV_EACH) *loss = 0;
    if (o->batch == 0 || o->positions == 0) return FV_OK;

    focal_job job = {.options = *o, .gradient = gradient, .logits = logits, .target = target};
    job.losses = o->reduction == FV_EACH ? loss : NULL;
    job.run_length = o->positions == 1 ? o->batch : o->positions;
    job.strip_tiles = fv_min(MAX_TILES, fv_max(1, (o->positions == 1 ? ROW_STRIP : PLANE_STRIP) / o->classes));
    size_t strips = fv_max(2, VECTORS_PER_BLOCK / (job.strip_tiles * o->classes));
    job.block_length = fv_min(job.run_length, strips * job.strip_tiles * LANES);
    job.blocks_per_run = (job.run_length + job.block_length - 1) / job.block_length;
    job.counted_classes = o->balance == FV_BALANCE_BATCH || o->balance == FV_BALANCE_VISUALMESH ? o->classes : 0;
    size_t blocks = job.blocks_per_run * (o->positions == 1 ? 1 : o->batch);
    job.tallies = malloc(blocks * (CLASS_COUNTS + job.counted_classes) * sizeof(double));
    job.weights = malloc(2 * o->classes * sizeof(float));

    size_t scratch = 4 * job.strip_tiles * o->classes * sizeof(vf);
    double vectors = (double)(job.block_length * o->classes) / LANES;
    double count_ns = 2 * (o->target == FV_TARGET_INDICES ? vectors / (double)o->classes : vectors);
    fv_status status = job.tallies && job.weights ? FV_OK : FV_NO_MEMORY;
    if (status == FV_OK) status = fv_parallel(count_blocks, &job, blocks, count_ns, scratch);
    if (status == FV_OK) status = choose_weights(&job, blocks);
    if (status == FV_OK) status = fv_parallel(score_blocks, &job, blocks, 8 * vectors, scratch);
    if (status == FV_OK && !job.losses) {
        double total = 0;
        for (size_t block = 0; block < blocks; block++) total += tally_of(&job, block)[LOSS];
        *loss = (float)total;
    }
    free(job.tallies);
    free(job.weights);
    return status;
}
