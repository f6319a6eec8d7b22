/* Kernels that treat a picture as a flat run of pixels: luma, standardising, jitter and erasing. */
#include "tone.h"

#include "../core/dispatch.h"
#include "../core/parallel.h"

enum {
    SUM_BLOCK = 256 * sizeof(vb), /* bytes summed in lanes, which cannot overflow, before the sums move to doubles */
    STRETCH = 16,                 /* vectors of pixels that take each step of a jitter together */
    AHEAD = 2048,                 /* bytes to prefetch by, since the processor's own prefetching stops at each page */
};

typedef struct {
    uint8_t *out;
    const fv_images *in;
    const fv_tone *tones;
    const int32_t *boxes;
    const float *fill;
} tone_job;

static fv_status run(fv_range_fn *work, tone_job job) {
    if (!valid_images(job.in)) return FV_INVALID;
    return fv_parallel(work, &job, job.in->count, 0.1 * (double)(job.in->height * job.in->width * job.in->channels), 0);
}

/* In 16.16 fixed point, where green's weight is too large for one product. Grey takes the place of all three. */
FV_INLINE vi luma_of_bytes(vb run, int channels) {
    const uint32_t green = channels < 3 ? 0x80008000 : 0x80018000, blue = channels < 3 ? 0 : 2;
    vb groups = spread_pixels(run, channels);
    vi sum = vh_dot((vh)vb_shuffle(groups, pixel_picks(green, channels)), (vh)vi_splat(19235 << 16 | 19595)) +
             vh_dot((vh)vb_shuffle(groups, pixel_picks(green + blue, channels)), (vh)vi_splat(19235 << 16 | 7471));
    return (sum + (1 << 15)) >> 16;
}

/* Four vectors of pixels, or fewer at the end of the `size` bytes. */
FV_INLINE void luma_step(uint8_t *out, const uint8_t *in, size_t size, pixel_format format) {
    const size_t bytes = (size_t)pixel_bytes(format), pixels = size / bytes;
    vi whole[4];
#pragma GCC unroll 4
    for (size_t part = 0; part < 4; part++) {
        const size_t done = part * LANES;
        if (format.type == FV_PIXEL_U8) {
            whole[part] = luma_of_bytes(vb_load_within(in, done * bytes, size), format.channels);
        } else if (done < pixels) {
            vf channels[4];
            read_pixels(channels, in + done * bytes, size - done * bytes, format);
            vf_store_n((float *)out + done, luma_of(channels, format.channels), pixels - done);
        }
    }
    if (format.type == FV_PIXEL_U8) vb_store_n(out, vb_pack(whole), pixels);
}

FV_INLINE void luma_run(uint8_t *out, const uint8_t *in, size_t pixels, pixel_format format) {
    const size_t bytes = (size_t)pixel_bytes(format), out_bytes = bytes / (size_t)format.channels;
    size_t i = 0;
    /* Floats are limited by memory, which is quicker when no load spans two cache lines. */
    while (format.type == FV_PIXEL_F32 && i < fv_min(LANES, pixels) && (uintptr_t)(in + i * bytes) % sizeof(vf)) i++;
    if (i) luma_step(out, in, i * bytes, format);
    for (; i + 8 * LANES <= pixels; i += 4 * LANES)
        luma_step(out + i * out_bytes, in + i * bytes, 8 * LANES * bytes, format);
    for (; i < pixels; i += 4 * LANES) luma_step(out + i * out_bytes, in + i * bytes, (pixels - i) * bytes, format);
}

static fv_status luma_range(const void *argument, size_t begin, size_t end, void *scratch) {
    (void)scratch;
    const tone_job *job = argument;
    const fv_images *in = job->in;
    uint8_t *out = job->out + begin * picture_bytes(in) / in->channels;
    WITH_FORMAT(in->type, in->channels,
                luma_run(out, picture_at(in, begin), (end - begin) * in->height * in->width, format));
    return FV_OK;
}

FV_KERNEL(fv_luma, (void *out, const fv_images *in), (out, in)) {
    return run(luma_range, (tone_job){.out = out, .in = in});
}

static moments moments_of_bytes(const uint8_t *in, size_t count) {
    int64_t sum = 0, squares = 0;
    for (size_t block = 0; block < count; block += SUM_BLOCK) {
        vi lane_sums = {0}, lane_squares = {0};
        for (size_t i = block; i < fv_min(block + SUM_BLOCK, count); i += sizeof(vb)) {
            vh both = (vh)vb_load_within(in, i, count), even = both & 255, odd = both >> 8;
            lane_sums += vh_dot(even + odd, (vh){0} + 1);
            lane_squares += vh_dot(even, even) + vh_dot(odd, odd);
        }
        for (int i = 0; i < LANES; i++) sum += lane_sums[i], squares += lane_squares[i];
    }
    return (moments){0, (double)sum, (double)squares};
}

static moments moments_of_floats(const float *in, size_t count) {
    const size_t step = 4 * LANES, block = SUM_BLOCK / sizeof *in;
    const float origin = in[count / 2];
    moments m = {origin, 0, 0};
    for (size_t i = 0; i < count;) {
        vf sums[4] = {{0}}, squares[4] = {{0}};
        const size_t end = fv_min(i + block, count);
        for (; i + step <= end; i += step)
#pragma GCC unroll 4
            for (size_t part = 0; part < 4; part++) {
                fv_will_read(in + i + part * LANES, AHEAD);
                vf v = vf_load(in + i + part * LANES) - origin;
                sums[part] += v, squares[part] += v * v;
            }
        for (; i < end; i += LANES) {
            vf v = vf_select(vi_iota() < (int32_t)(end - i), vf_load_n(in + i, end - i) - origin, (vf){0});
            sums[0] += v, squares[0] += v * v;
        }
        m.sum += vf_sum(sums[0] + sums[1] + (sums[2] + sums[3]));
        m.squares += vf_sum(squares[0] + squares[1] + (squares[2] + squares[3]));
    }
    return m;
}

FV_INLINE void standardize_run(float *out, const void *in, size_t count, fv_pixel_type type) {
    moments m = type == FV_PIXEL_U8 ? moments_of_bytes(in, count) : moments_of_floats(in, count);
    float mean = mean_of(m, count), gain = 1 / fmaxf(deviation_of(m, count), LEAST_DEVIATION * full_scale(type));
    size_t i = fv_min(-(uintptr_t)out % sizeof(vf) / sizeof *out, count); /* so that no store spans two cache lines */
    vf_store_n(out, (load_values(in, 0, i, type) - mean) * gain, i);
#pragma GCC unroll 4
    for (; i + LANES <= count; i += LANES) {
        fv_will_write(out + i, AHEAD), fv_will_read(in, i * value_bytes(type) + AHEAD);
        vf_store(out + i, (load_values(in, i, LANES, type) - mean) * gain);
    }
    vf_store_n(out + i, (load_values(in, i, count - i, type) - mean) * gain, count - i);
}

static fv_status standardize_range(const void *argument, size_t begin, size_t end, void *scratch) {
    (void)scratch;
    const tone_job *job = argument;
    const fv_images *in = job->in;
    size_t count = in->height * in->width * in->channels;
    for (size_t i = begin; i < end; i++) {
        float *out = (float *)job->out + i * count;
        if (in->type == FV_PIXEL_U8) standardize_run(out, picture_at(in, i), count, FV_PIXEL_U8);
        else standardize_run(out, picture_at(in, i), count, FV_PIXEL_F32);
    }
    return FV_OK;
}

FV_KERNEL(fv_standardize, (float *out, const fv_images *in), (out, in)) {
    return run(standardize_range, (tone_job){.out = (uint8_t *)out, .in = in});
}

/* Three vectors hold whole pixels of any format, so each lane's sum stays with one channel. */
FV_INLINE float mean_luma_of(const uint8_t *in, size_t pixels, size_t channels, fv_pixel_type type) {
    const size_t size = pixels * channels * value_bytes(type);
    const vf weights = channels < 3 ? (vf){1} : vf_load_n(LUMA, 3);
    double total = 0;
    for (size_t block = 0; block < size; block += 3 * SUM_BLOCK) {
        vf floats[3] = {{0}}, sum = {0};
        vh halves[3][2] = {{{0}}};
        for (size_t i = block; i < fv_min(block + 3 * SUM_BLOCK, size); i += 3 * sizeof(vb))
#pragma GCC unroll 3
            for (size_t part = 0; part < 3; part++) {
                vb v = vb_load_within(in, i + part * sizeof v, size);
                if (type == FV_PIXEL_U8) halves[part][0] += (vh)v & 255, halves[part][1] += (vh)v >> 8;
                else floats[part] += (vf)v;
            }
#pragma GCC unroll 3
        for (int part = 0; part < 3; part++) {
            const vi word = vi_iota() + part * LANES;
            const int per_word = type == FV_PIXEL_U8 ? 4 : 1;
#pragma GCC unroll 4
            for (int byte = 0; byte < per_word; byte++) {
                vf weight = vf_permute(weights, channels_of(per_word * word + byte, channels));
                vf lanes =
                    type == FV_PIXEL_U8 ? vf_from((vi)halves[part][byte % 2] >> byte / 2 * 16 & 0xFFFF) : floats[part];
                sum += vf_select(weight > 0, weight * lanes, (vf){0}); /* alpha may be anything */
            }
        }
        total += vf_sum(sum);
    }
    return (float)(total / (double)pixels);
}

FV_INLINE void jitter_stretch(uint8_t *out, const uint8_t *in, size_t pixels, const fv_tone *tone, float mean_luma,
                              pixel_format format) {
    const size_t bytes = (size_t)pixel_bytes(format), count = fv_min(fv_padded(pixels) / LANES, STRETCH);
    const bool is_whole = pixels >= (STRETCH + 1) * LANES; /* so no load or store need be cut short */
    const float white = full_scale(format.type);
    vf planes[4][STRETCH], channels[4];
    for (size_t i = 0; i < count; i++) {
        read_pixels(channels, in + i * LANES * bytes, (is_whole ? 2 * LANES : pixels - i * LANES) * bytes, format);
        relight(channels, format.channels, tone, mean_luma);
        for (int c = 0; c < format.channels; c++) planes[c][i] = channels[c];
    }
    for (int c = 0; c < colours_of(format.channels); c++) apply_gamma(planes[c], count, tone->gamma, white);
    for (size_t i = 0; i < count; i++) {
        for (int c = 0; c < format.channels; c++) channels[c] = planes[c][i];
        for (int c = 0; c < colours_of(format.channels); c++) /* packing holds bytes to 0 by itself */
            channels[c] =
                format.type == FV_PIXEL_U8 ? vf_min(channels[c], vf_splat(white)) : vf_clamp(channels[c], 0, white);
        write_pixels(out + i * LANES * bytes, channels, is_whole ? LANES : pixels - i * LANES, format);
    }
}

FV_INLINE void jitter_run(uint8_t *out, const uint8_t *in, size_t pixels, fv_tone tone, float mean_luma,
                          pixel_format format) {
    const size_t bytes = (size_t)pixel_bytes(format), step = STRETCH * LANES;
    size_t i = 0;
    for (; i + step + LANES <= pixels; i += step)
        jitter_stretch(out + i * bytes, in + i * bytes, step + LANES, &tone, mean_luma, format);
    for (; i < pixels; i += step) jitter_stretch(out + i * bytes, in + i * bytes, pixels - i, &tone, mean_luma, format);
}

/* A shuffle looks up 16 entries, and gives zero once the index has fallen below zero. So each step's table holds only
 * its difference from the step before. Returns how many bytes it did. */
static size_t look_up_vectors(uint8_t *out, const uint8_t *in, size_t count, const uint8_t *table) {
    vb steps[16];
    for (int step = 0; step < 16; step++)
        for (int g = 0; g < GROUPS; g++) memcpy((uint8_t *)&steps[step] + 16 * g, table + 16 * step, 16);
    for (int step = 15; step > 0; step--)
        if (step != 8) steps[step] ^= steps[step - 1];
    size_t i = 0;
    for (; i + sizeof(vb) <= count; i += sizeof(vb)) {
        vb v = vb_load(in + i), index = v & 127, low = {0}, high = {0}, is_high = (vb)(v > 127);
#pragma GCC unroll 8
        for (int step = 0; step < 8; step++, index -= 16)
            low ^= vb_shuffle(steps[step], index), high ^= vb_shuffle(steps[step + 8], index);
        vb_store_n(out + i, (low & ~is_high) | (high & is_high), sizeof(vb));
    }
    return i;
}

/* Bytes that all change alike need no floats but those of a table. */
static void jitter_by_table(uint8_t *out, const uint8_t *in, size_t count, fv_tone tone, float mean_luma) {
    uint8_t table[256];
    vf levels[256 / LANES];
    for (int i = 0; i < 256 / LANES; i++) {
        const vf own = vf_iota() + (float)(i * LANES);
        levels[i] = vf_clamp(relit(own, own, &tone, 0, mean_luma), 0, 255);
    }
    apply_gamma(levels, 256 / LANES, tone.gamma, 255);
    for (int i = 0; i < 256 / LANES; i += 4) vb_store_n(table + i * LANES, vb_round(levels + i), sizeof(vb));
    for (size_t i = SHUFFLES_BYTES ? look_up_vectors(out, in, count, table) : 0; i < count; i++) out[i] = table[in[i]];
}

static fv_status jitter_range(const void *argument, size_t begin, size_t end, void *scratch) {
    (void)scratch;
    const tone_job *job = argument;
    const fv_images *in = job->in;
    for (size_t i = begin; i < end; i++) {
        const uint8_t *picture = picture_at(in, i);
        uint8_t *out = job->out + i * picture_bytes(in);
        size_t pixels = in->height * in->width, channels = in->channels;
        fv_tone tone = job->tones[i];
        float mean_luma = tone.contrast == 1        ? 0
                          : in->type == FV_PIXEL_U8 ? mean_luma_of(picture, pixels, channels, FV_PIXEL_U8)
                                                    : mean_luma_of(picture, pixels, channels, FV_PIXEL_F32);
        if (channels < 3) tone.saturation = 1;
        if (channels == 3 && tone.saturation == 1 && tone.gain[0] == tone.gain[1] && tone.gain[0] == tone.gain[2])
            pixels *= 3, channels = 1;
        if (channels == 1 && in->type == FV_PIXEL_U8) jitter_by_table(out, picture, pixels, tone, mean_luma);
        else WITH_FORMAT(in->type, channels, jitter_run(out, picture, pixels, tone, mean_luma, format));
    }
    return FV_OK;
}

static bool valid_tone(const fv_tone *tone) {
    const float factors[] = {tone->saturation, tone->contrast, tone->gain[0],
                             tone->gain[1],    tone->gain[2],  tone->gamma};
    bool valid = tone->gamma > 0;
    for (size_t i = 0; i < sizeof factors / sizeof *factors; i++) valid &= factors[i] >= 0 && factors[i] < INFINITY;
    return valid;
}

FV_KERNEL(fv_jitter, (void *out, const fv_images *in, const fv_tone *tones), (out, in, tones)) {
    for (size_t i = 0; i < in->count; i++)
        if (!valid_tone(&tones[i])) return FV_INVALID;
    return run(jitter_range, (tone_job){.out = out, .in = in, .tones = tones});
}

static size_t held_to(int64_t position, size_t size) { return position < 0 ? 0 : fv_min((size_t)position, size); }

FV_INLINE void paint_box(uint8_t *out, const fv_images *in, const int32_t *box, const float *fill,
                         pixel_format format) {
    size_t left = held_to(box[0], in->width), right = held_to((int64_t)box[0] + box[2], in->width);
    vf colour[4];
    for (int c = 0; c < format.channels; c++)
        colour[c] = format.type == FV_PIXEL_U8 ? vf_clamp(vf_splat(fill[c]), 0, 255) : vf_splat(fill[c]);
    for (size_t y = held_to(box[1], in->height); y < held_to((int64_t)box[1] + box[3], in->height); y++)
        for (size_t x = left; x < right; x += LANES)
            write_pixels(out + (y * in->width + x) * (size_t)pixel_bytes(format), colour, right - x, format);
}

static fv_status erase_range(const void *argument, size_t begin, size_t end, void *scratch) {
    (void)scratch;
    const tone_job *job = argument;
    const fv_images *in = job->in;
    for (size_t i = begin; i < end; i++) {
        uint8_t *out = memcpy(job->out + i * picture_bytes(in), picture_at(in, i), picture_bytes(in));
        WITH_FORMAT(in->type, in->channels, paint_box(out, in, job->boxes + 4 * i, job->fill, format));
    }
    return FV_OK;
}

FV_KERNEL(fv_erase, (void *out, const fv_images *in, const int32_t *boxes, const float fill[4]),
          (out, in, boxes, fill)) {
    return run(erase_range, (tone_job){.out = out, .in = in, .boxes = boxes, .fill = fill});
}
