#include "check.h"

enum { COUNT = 2, LARGEST = 90 };

/* Bytes may round either way. */
static void agree_pixels(const void *out, fv_pixel_type type, size_t count) {
    if (type == FV_PIXEL_U8) agree_bytes(out, count, 1);
    else agree_floats(out, count, 1e-4);
}

static void check_resampling(void *out, const fv_images *in) {
    const size_t sizes[][2] = {{7, 5}, {32, 32}, {47, LARGEST}};
    const double matrices[COUNT][9] = {{0.93, 0.21, -3.1, -0.17, 1.13, 2.3, 0, 0, 1},
                                       {1.31, -0.11, 5.7, 0.07, 0.79, -1.9, 0.0021, -0.0013, 1}};
    /* Sixteenths keep the nearest pixel clear of a tie, which could fall either way. */
    const double coarse[COUNT][9] = {{1, 0, 2.0625, 0, 1, -3.3125, 0, 0, 1}, {0, 2, -1.0625, -2, 0, 30.1875, 0, 0, 1}};
    for (size_t i = 0; i < 3; i++) {
        size_t height = sizes[i][0], width = sizes[i][1], count = COUNT * height * width * in->channels;
        describe("resize, %zu channels of type %d, to %zu x %zu", in->channels, in->type, height, width);
        require(fv_resize(out, height, width, in));
        agree_pixels(out, in->type, count);
        for (int mode = 0; mode < 6; mode++) {
            fv_sampling sampling = {mode % 2, (fv_border)(mode / 2), {1, 0, 1, 0}};
            describe("warp, %zu channels of type %d, to %zu x %zu, mode %d", in->channels, in->type, height, width,
                     mode);
            require(fv_warp(out, height, width, in, sampling.nearest ? *coarse : *matrices, &sampling));
            agree_pixels(out, in->type, count);
        }
    }
}

static void check_filters(void *out, const fv_images *in) {
    const size_t pixels = COUNT * in->height * in->width, count = pixels * in->channels;
    for (int size = 3; size < 25; size += 6) {
        describe("blur and local contrast, %zu channels of type %d, window %d", in->channels, in->type, size);
        require(fv_blur(out, in, size, (float)size / 4));
        agree_pixels(out, in->type, count);
        require(fv_local_contrast(out, in, size, (float)size / 4));
        agree_floats(out, count, 1e-4);
    }
    describe("luma and standardize, %zu channels of type %d", in->channels, in->type);
    require(fv_luma(out, in));
    agree_pixels(out, in->type, pixels);
    require(fv_standardize(out, in));
    agree_floats(out, count, 1e-4);

    describe("jitter and erase, %zu channels of type %d", in->channels, in->type);
    require(fv_jitter(out, in, (fv_tone[COUNT]){{1.3f, 0.8f, {1.1f, 1, 0.9f}, 1.4f}, {0.5f, 1.2f, {1, 1, 1}, 1}}));
    agree_pixels(out, in->type, count);
    require(fv_erase(out, in, (int32_t[4 * COUNT]){2, 3, 9, 5, -4, 6, 100, 100}, (float[4]){1, 0, 1, 0}));
    agree_pixels(out, in->type, count);
}

static void check_batch(size_t side) {
    enum { PICTURES = 5, BATCH = 12 };
    fv_images in = {random_bytes(PICTURES * side * side * 3), PICTURES, side, side, 3, FV_PIXEL_U8};
    fv_images overlays = {random_bytes(2 * side * side * 4), 2, side, side, 4, FV_PIXEL_U8};
    fv_picture_augmentation changes = {15,  .1f, .1f, .1f, .1f, .1f, .3f, .3f, .3f,
                                       .1f, .2f, .5f, .5f, .3f, .2f, .5f, 0};
    float *out = allocate(BATCH * side * side * 4, sizeof(float));
    int64_t indices[BATCH];
    uint8_t mirror[BATCH];
    for (int steps = 0; steps < 8; steps++) {
        fv_picture_features features = {steps & 1, steps & 2, steps & 4};
        for (int i = 0; i < BATCH; i++) indices[i] = i % PICTURES, mirror[i] = i % 2;
        changes.sharpen = steps == 0 ? .5f : 0;
        describe("picture batch of side %zu, steps %d", side, steps);
        require(fv_picture_batch(out, mirror, &in, indices, BATCH, &changes, &overlays, &features, 7, (uint64_t)steps));
        /* The warp rounds to bytes, either way, and the later steps amplify that level, sharpening most. */
        agree_floats(out, BATCH * side * side * (features.colour ? 4 : 1), changes.sharpen ? 6e-2 : 2e-2);
        agree_bytes(mirror, BATCH, 0);
    }
    fv_picture_draw *draws = allocate(BATCH, sizeof *draws);
    describe("picture draws of side %zu", side);
    require(fv_picture_draws(draws, mirror, indices, BATCH, side, side, &changes, 2, 7, 0));
    for (int i = 0; i < BATCH; i++) agree_floats(draws[i].tone.gain, 3, 1e-5);
}

void check_images(void) {
    const size_t sizes[][2] = {{13, 19}, {32, 32}, {45, 67}};
    void *out = allocate(COUNT * LARGEST * LARGEST * 4, sizeof(float));
    for (size_t i = 0; i < 3; i++) {
        for (size_t channels = 1; channels <= 4; channels++) {
            for (fv_pixel_type type = FV_PIXEL_U8; type <= FV_PIXEL_F32; type++) {
                size_t count = COUNT * sizes[i][0] * sizes[i][1] * channels;
                const void *pixels = type == FV_PIXEL_U8 ? (void *)random_bytes(count) : random_floats(count, 0, 1);
                fv_images in = {pixels, COUNT, sizes[i][0], sizes[i][1], channels, type};
                check_resampling(out, &in);
                check_filters(out, &in);
            }
        }
    }
    check_batch(32);
    check_batch(27);
}
