/* Kernels that treat a picture as a flat run of pixels: luma, standardising, jitter and erasing. */
#include "tone.h"

#include "../core/dispatch.h"
#include "../core/parallel.h"

enum { SUM_BLOCK = 1024 }; /* values summed in single precision before the sum moves to a double */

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

FV_INLINE void luma_run(uint8_t *out, const uint8_t *in, size_t pixels, pixel_format format) {
    const pixel_format grey = {format.type, 1};
    const size_t bytes = (size_t)pixel_bytes(format);
    for (size_t i = 0; i < pixels; i += LANES) {
        vf channels[4];
        read_channels(channels, in + i * bytes, (pixels - i) * bytes, format);
        vf luma = luma_of(channels, format.channels);
        if (format.type == FV_PIXEL_U8) vf_store_u8_n(out + i, luma * 255, pixels - i);
        else write_channels(out + i * sizeof(float), &luma, pixels - i, grey);
    }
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

/* In the values' own units, in which bytes are exact. */
FV_INLINE vf values_at(const uint8_t *in, size_t i, size_t count, fv_pixel_type type) {
    return type == FV_PIXEL_U8 ? vf_load_u8_n(in + i, count - i) : vf_load_n((const float *)in + i, count - i);
}

FV_INLINE void standardize_run(float *out, const uint8_t *in, size_t count, fv_pixel_type type) {
    float origin = values_at(in, count / 2, count, type)[0];
    moments m = {origin, 0, 0};
    for (size_t block = 0; block < count; block += SUM_BLOCK) {
        vf sum = {0}, squares = {0};
        for (size_t i = block; i < fv_min(block + SUM_BLOCK, count); i += LANES) {
            vf v = values_at(in, i, count, type) - origin;
            if (count - i < LANES) v = vf_select(vi_iota() < (int32_t)(count - i), v, (vf){0});
            sum += v;
            squares += v * v;
        }
        m.sum += vf_sum(sum);
        m.squares += vf_sum(squares);
    }
    float mean = mean_of(m, count);
    float gain = 1 / fmaxf(deviation_of(m, count), LEAST_DEVIATION * (type == FV_PIXEL_U8 ? 255 : 1));
    for (size_t i = 0; i < count; i += LANES)
        vf_store_n(out + i, (values_at(in, i, count, type) - mean) * gain, count - i);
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

FV_INLINE void jitter_run(uint8_t *out, const uint8_t *in, size_t pixels, fv_tone tone, pixel_format format) {
    const size_t bytes = (size_t)pixel_bytes(format);
    vf channels[4];
    double total = 0;
    for (size_t block = 0; block < pixels && tone.contrast != 1; block += SUM_BLOCK) {
        vf sum = {0};
        for (size_t i = block; i < fv_min(block + SUM_BLOCK, pixels); i += LANES) {
            read_channels(channels, in + i * bytes, (pixels - i) * bytes, format);
            sum += luma_of(channels, format.channels);
        }
        total += vf_sum(sum);
    }
    for (size_t i = 0; i < pixels; i += LANES) {
        read_channels(channels, in + i * bytes, (pixels - i) * bytes, format);
        apply_tone(channels, format.channels, &tone, (float)(total / (double)pixels));
        write_channels(out + i * bytes, channels, pixels - i, format);
    }
}

static fv_status jitter_range(const void *argument, size_t begin, size_t end, void *scratch) {
    (void)scratch;
    const tone_job *job = argument;
    const fv_images *in = job->in;
    for (size_t i = begin; i < end; i++) {
        uint8_t *out = job->out + i * picture_bytes(in);
        WITH_FORMAT(in->type, in->channels,
                    jitter_run(out, picture_at(in, i), in->height * in->width, job->tones[i], format));
    }
    return FV_OK;
}

FV_KERNEL(fv_jitter, (void *out, const fv_images *in, const fv_tone *tones), (out, in, tones)) {
    return run(jitter_range, (tone_job){.out = out, .in = in, .tones = tones});
}

static size_t held_to(int64_t position, size_t size) { return position < 0 ? 0 : fv_min((size_t)position, size); }

FV_INLINE void paint_box(uint8_t *out, const fv_images *in, const int32_t *box, const float *fill,
                         pixel_format format) {
    size_t left = held_to(box[0], in->width), right = held_to((int64_t)box[0] + box[2], in->width);
    vf colour[4];
    for (int c = 0; c < format.channels; c++)
        colour[c] = vf_splat(format.type == FV_PIXEL_U8 ? fill[c] / 255 : fill[c]);
    for (size_t y = held_to(box[1], in->height); y < held_to((int64_t)box[1] + box[3], in->height); y++)
        for (size_t x = left; x < right; x += LANES)
            write_channels(out + (y * in->width + x) * (size_t)pixel_bytes(format), colour, right - x, format);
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
