/* From sample indices to a finished training batch. Each picture passes through every step while it is in cache. */
#include "../core/dispatch.h"
#include "../core/parallel.h"
#include "../core/random.h"
#include "filters.h"
#include "tone.h"

static const pixel_format RGB = {FV_PIXEL_U8, 3}, RGBA = {FV_PIXEL_U8, 4};
static const float LEAST_COLOUR_DEVIATION = 0.02f, COLOUR_GAIN = 0.4f, EXTREME = 2.5f;

typedef struct {
    float *out;
    uint8_t *mirror;
    const fv_images *in, *overlays;
    const int64_t *indices;
    fv_picture_augmentation range;
    fv_picture_features features;
    uint64_t seed, epoch;
    gaussian contrast_window;
} batch_job;

static float random_factor(fv_random *random, float reach) { return expf(fv_random_within(random, reach)); }

static void widen(fv_picture_augmentation *range) {
    float *reaches[] = {&range->scale, &range->aspect,     &range->shear,
                        &range->shift, &range->brightness, &range->contrast};
    for (size_t i = 0; i < sizeof reaches / sizeof *reaches; i++) *reaches[i] *= EXTREME;
}

/* About the picture's centre: mirror, stretch, shear and turn, then tilt and shift. */
static void draw_matrix(double *m, fv_random *random, const fv_picture_augmentation *range, grid g, bool mirrored) {
    float angle = fv_random_within(random, range->rotation) * 0.017453293f,
          shear = fv_random_within(random, range->shear);
    float scale = random_factor(random, range->scale), aspect = random_factor(random, range->aspect / 2);
    double wide = scale * aspect * (mirrored ? -1 : 1), tall = scale / aspect, c = cosf(angle), s = sinf(angle);
    double linear[2][2] = {{c * wide, (c * shear - s) * tall}, {s * wide, (s * shear + c) * tall}};
    double side[2] = {(double)g.width, (double)g.height}, centre[2] = {(side[0] - 1) / 2, (side[1] - 1) / 2};
    for (int j = 0; j < 2; j++) m[6 + j] = fv_random_within(random, range->perspective) * 2 / side[j];
    m[8] = 1 - m[6] * centre[0] - m[7] * centre[1];
    for (int i = 0; i < 2; i++) {
        double destination = centre[i] + fv_random_within(random, range->shift) * side[i];
        for (int j = 0; j < 2; j++) m[3 * i + j] = linear[i][j] + destination * m[6 + j];
        m[3 * i + 2] = destination * m[8] - linear[i][0] * centre[0] - linear[i][1] * centre[1];
    }
}

static void draw_tone(fv_tone *tone, fv_random *random, const fv_picture_augmentation *range) {
    tone->saturation = random_factor(random, range->saturation);
    tone->contrast = random_factor(random, range->contrast);
    tone->gamma = random_factor(random, range->gamma);
    float brightness = random_factor(random, range->brightness);
    for (int c = 0; c < 3; c++) tone->gain[c] = brightness * random_factor(random, range->tint);
}

/* `least` and `span` are in 24ths of the side. */
static void draw_blur(fv_picture_draw *draw, fv_random *random, grid g, float least, float span) {
    draw->blur = (least + span * fv_random_unit(random)) * (float)fv_min(g.height, g.width) / 24;
    draw->blur_reach = (int32_t)fv_min((size_t)ceilf(2 * draw->blur), FV_MAX_WINDOW / 2);
}

/* The box is about as bright as the picture, so that it does not upset the normalisation of a dark one. */
static void draw_box(fv_picture_draw *draw, fv_random *random, grid g) {
    size_t side[2] = {g.width, g.height};
    for (int i = 0; i < 2; i++) {
        size_t length = (size_t)((0.1f + 0.3f * fv_random_unit(random)) * (float)side[i]);
        draw->box[i] = (int32_t)(fv_random_bits(random) % (side[i] - length + 1));
        draw->box[2 + i] = (int32_t)length;
    }
    draw->box_light = 2 * fv_random_unit(random);
}

static fv_picture_draw draw_changes(fv_random random, fv_picture_augmentation range, grid g, bool may_mirror,
                                    size_t overlay_count) {
    fv_picture_draw draw = {.overlay = -1, .mirrored = fv_random_chance(&random, 0.5f) && may_mirror};
    if (fv_random_chance(&random, range.extreme)) widen(&range);
    draw_matrix(draw.matrix, &random, &range, g, draw.mirrored);
    if (fv_random_chance(&random, range.overlay) && overlay_count)
        draw.overlay = (int32_t)(fv_random_bits(&random) % fv_min(overlay_count, INT32_MAX));
    draw_tone(&draw.tone, &random, &range);
    if (range.sharpen && fv_random_chance(&random, range.sharpen)) {
        draw_blur(&draw, &random, g, 0.7f, 0.5f);
        draw.sharpness = 1 + 4 * fv_random_unit(&random);
        draw.white = 2 * fv_random_unit(&random);
    } else if (fv_random_chance(&random, range.blur)) {
        draw_blur(&draw, &random, g, 0.3f, 0.7f);
    }
    if (fv_random_chance(&random, range.erase)) draw_box(&draw, &random, g);
    draw.colourless = fv_random_chance(&random, range.colourless);
    return draw;
}

static moments measure(const float *planes, size_t count, grid g) {
    float origin = planes[g.height / 2 * g.pitch + g.width / 2];
    moments m = {origin, 0, 0};
    for (const float *plane = planes; plane < planes + count * g.size; plane += g.size) {
        vf sum = {0}, squares = {0};
        FOR_VECTORS(g, x, at) {
            vf v = within_width(vf_load(plane + at) - origin, g, x);
            sum += v;
            squares += v * v;
        }
        m.sum += vf_sum(sum);
        m.squares += vf_sum(squares);
    }
    return m;
}

FV_INLINE void load_rgb(vf *channels, const float *rgb, grid g, size_t at) {
    for (size_t c = 0; c < 3; c++) channels[c] = vf_load(rgb + c * g.size + at);
}

static void jitter(float *rgb, grid g, fv_tone tone) {
    vf channels[3], sum = {0};
    FOR_VECTORS(g, x, at) {
        load_rgb(channels, rgb, g, at);
        sum += within_width(luma_of(channels, 3), g, x);
    }
    float mean_luma = vf_sum(sum) / (float)(g.height * g.width);
    FOR_VECTORS(g, x, at) {
        load_rgb(channels, rgb, g, at);
        relight(channels, 3, &tone, mean_luma);
        for (size_t c = 0; c < 3; c++) vf_store(rgb + c * g.size + at, vf_clamp(channels[c], 0, 1));
    }
    for (size_t c = 0; c < 3; c++) apply_gamma((vf *)(rgb + c * g.size), g.height * g.pitch / LANES, tone.gamma, 1);
}

static void blur(float *rgb, float *spare, grid g, const fv_picture_draw *draw) {
    gaussian window;
    make_gaussian(&window, 2 * draw->blur_reach + 1, draw->blur);
    for (float *plane = rgb; plane < rgb + 3 * g.size; plane += g.size) {
        fv__blur_plane(spare, plane, &g, &window);
        memcpy(plane, spare, g.size * sizeof(float));
    }
}

static void sharpen(float *rgb, float *spare, grid g, const fv_picture_draw *draw) {
    moments m = measure(rgb, 3, g);
    float mean = mean_of(m, 3 * g.height * g.width), deviation = deviation_of(m, 3 * g.height * g.width);
    float black = fmaxf(mean - 1.5f * deviation, 0), white = fminf(mean + draw->white * deviation, 1) + 0.01f;
    gaussian window;
    make_gaussian(&window, 2 * draw->blur_reach + 1, draw->blur);
    for (float *plane = rgb; plane < rgb + 3 * g.size; plane += g.size) {
        fv__blur_plane(spare, plane, &g, &window);
        FOR_VECTORS(g, x, at) {
            vf v = vf_load(plane + at), crisp = v + draw->sharpness * (v - vf_load(spare + at));
            vf_store(plane + at, vf_clamp((crisp - black) * (1 / (white - black)), 0, 1));
        }
    }
}

static void erase(float *rgb, grid g, const fv_picture_draw *draw) {
    const size_t left = (size_t)draw->box[0], top = (size_t)draw->box[1], width = (size_t)draw->box[2];
    vf grey = vf_splat(fminf(draw->box_light * mean_of(measure(rgb, 3, g), 3 * g.height * g.width), 1));
    for (size_t c = 0; c < 3; c++)
        for (size_t y = top; y < top + (size_t)draw->box[3]; y++)
            for (size_t x = 0; x < width; x += LANES)
                vf_store_n(rgb + c * g.size + y * g.pitch + left + x, grey, width - x);
}

/* The overlay's white becomes as bright as the picture's highlights, as if the same light fell on both. */
static void lay_over(float *rgb, grid g, const uint8_t *overlay) {
    const size_t pixels = g.height * g.width;
    moments m = measure(rgb, 3, g);
    float light = fminf(mean_of(m, 3 * pixels) + 2 * deviation_of(m, 3 * pixels), 1);
    FOR_VECTORS(g, x, at) {
        size_t offset = 4 * (at / g.pitch * g.width + x);
        vf under[3], over[4];
        load_rgb(under, rgb, g, at);
        read_channels(over, overlay + offset, 4 * pixels - offset, RGBA);
        for (size_t c = 0; c < 3; c++)
            vf_store(rgb + c * g.size + at, under[c] + (over[c] * light - under[c]) * over[3]);
    }
}

static void write_features(float *out, const float *rgb, float *luma, float *spare, grid g, const batch_job *job,
                           bool colourless) {
    const size_t pixels = g.height * g.width;
    const bool colour = job->features.colour;
    vf channels[4];
    FOR_VECTORS(g, x, at) {
        load_rgb(channels, rgb, g, at);
        vf_store(luma + at, luma_of(channels, 3));
    }
    if (job->features.local_contrast) fv__local_contrast_plane(luma, spare, &g, &job->contrast_window);

    float luma_mean = 0, luma_gain = 1, colour_mean = 0.5f, colour_gain = 0;
    if (job->features.standardize) {
        moments m = measure(luma, 1, g);
        luma_mean = mean_of(m, pixels), luma_gain = 1 / fmaxf(deviation_of(m, pixels), LEAST_DEVIATION);
    }
    if (colour && !colourless) {
        moments m = measure(rgb, 3, g);
        colour_mean = mean_of(m, 3 * pixels),
        colour_gain = COLOUR_GAIN / fmaxf(deviation_of(m, 3 * pixels), LEAST_COLOUR_DEVIATION);
    }
    FOR_VECTORS(g, x, at) {
        size_t count = fv_min(g.width - x, LANES);
        channels[0] = (vf_load(luma + at) - luma_mean) * luma_gain;
        if (colour) {
            load_rgb(channels + 1, rgb, g, at);
            for (int c = 1; c < 4; c++) channels[c] = (channels[c] - colour_mean) * colour_gain + (colour_mean - 0.5f);
            write_pixels((uint8_t *)out, channels, count, (pixel_format){FV_PIXEL_F32, 4});
        } else {
            vf_store_n(out, channels[0], count);
        }
        out += count * (colour ? 4 : 1);
    }
}

enum { PLANES = 5 }; /* red, green, blue, luma, and a spare that first holds the warped bytes */

static fv_status batch_range(const void *argument, size_t begin, size_t end, void *scratch) {
    const batch_job *job = argument;
    const grid g = grid_of(job->in->height, job->in->width);
    float *rgb = scratch, *luma = rgb + 3 * g.size, *spare = luma + g.size;
    for (size_t i = begin; i < end; i++) {
        uint64_t index = (uint64_t)job->indices[i];
        if (index >= job->in->count) return FV_INVALID;
        const fv_picture_draw draw =
            draw_changes(fv_random_for(job->seed, job->epoch, index), job->range, g, job->mirror && job->mirror[i],
                         job->overlays ? job->overlays->count : 0);
        if (job->mirror) job->mirror[i] = draw.mirrored;

        fv_images picture = {picture_at(job->in, index), 1, g.height, g.width, 3, FV_PIXEL_U8};
        fv_status status =
            fv_warp(spare, g.height, g.width, &picture, draw.matrix, &(fv_sampling){.border = FV_BORDER_REPLICATE});
        if (status != FV_OK) return status;
        load_planes(rgb, g, (const uint8_t *)spare, g.size * sizeof(float), RGB);
        if (draw.overlay >= 0) lay_over(rgb, g, picture_at(job->overlays, (size_t)draw.overlay));
        jitter(rgb, g, draw.tone);
        if (draw.blur_reach) (draw.sharpness ? sharpen : blur)(rgb, spare, g, &draw);
        if (draw.box[2]) erase(rgb, g, &draw);
        write_features(job->out + i * g.height * g.width * (job->features.colour ? 4 : 1), rgb, luma, spare, g, job,
                       draw.colourless);
    }
    return FV_OK;
}

FV_KERNEL(fv_picture_batch,
          (float *out, uint8_t *mirror, const fv_images *in, const int64_t *indices, size_t count,
           const fv_picture_augmentation *augmentation, const fv_images *overlays, const fv_picture_features *features,
           uint64_t seed, uint64_t epoch),
          (out, mirror, in, indices, count, augmentation, overlays, features, seed, epoch)) {
    if (!valid_images(in) || in->type != FV_PIXEL_U8 || in->channels != 3) return FV_INVALID;
    if (overlays && !(valid_images(overlays) && overlays->count && overlays->type == FV_PIXEL_U8 &&
                      overlays->channels == 4 && overlays->height == in->height && overlays->width == in->width))
        return FV_INVALID;
    batch_job job = {out, mirror, in, overlays, indices, *augmentation, *features, seed, epoch, {0}};
    make_gaussian(&job.contrast_window, 9, 2);
    size_t plane = grid_of(in->height, in->width).size;
    return fv_parallel(batch_range, &job, count, 3 * (double)plane, PLANES * plane * sizeof(float));
}

FV_KERNEL(fv_picture_draws,
          (fv_picture_draw * out, const uint8_t *mirror, const int64_t *indices, size_t count, size_t height,
           size_t width, const fv_picture_augmentation *augmentation, size_t overlay_count, uint64_t seed,
           uint64_t epoch),
          (out, mirror, indices, count, height, width, augmentation, overlay_count, seed, epoch)) {
    if (!height || !width || fv_max(height, width) > FV_MAX_SIDE) return FV_INVALID;
    for (size_t i = 0; i < count; i++)
        out[i] = draw_changes(fv_random_for(seed, epoch, (uint64_t)indices[i]), *augmentation, grid_of(height, width),
                              mirror && mirror[i], overlay_count);
    return FV_OK;
}
