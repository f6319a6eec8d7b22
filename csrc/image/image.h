/* Pictures: resampling, filters, colour, and the fused training batch.
 *
 * A batch is [count, height, width, channels], with 1 to 4 channels and under 2^31 bytes to a picture.
 * Bytes stand for 0 to 1. Integer coordinates are pixel centres. Outputs must not overlap inputs.
 */
#ifndef FOVEAL_IMAGE_H
#define FOVEAL_IMAGE_H

#include "../core/core.h"

enum { FV_MAX_SIDE = 1 << 20 };

typedef enum { FV_PIXEL_U8, FV_PIXEL_F32 } fv_pixel_type;

typedef struct {
    const void *pixels;
    size_t count, height, width, channels;
    fv_pixel_type type;
} fv_images;

/* Resampling. `out` has the input's type and channels, at height × width. */

/* Bilinear, with the filter widened when shrinking so that nothing aliases: Pillow's BILINEAR. */
fv_status fv_resize(void *out, size_t height, size_t width, const fv_images *in);

typedef enum {
    FV_BORDER_CONSTANT,  /* ff|abcd|ff */
    FV_BORDER_REPLICATE, /* aa|abcd|dd */
    FV_BORDER_REFLECT,   /* cb|abcd|cb */
} fv_border;

typedef struct {
    bool nearest; /* otherwise bilinear */
    fv_border border;
    float fill[4]; /* per channel, in the pixels' own units */
} fv_sampling;

/* `matrices` is [count, 3, 3], from input to output pixels. One that is singular or not finite is FV_INVALID. */
fv_status fv_warp(void *out, size_t height, size_t width, const fv_images *in, const double *matrices,
                  const fv_sampling *sampling);

/* Filters. Windows are Gaussian, of odd `size`, and reflect at the borders. `out` has the input's shape. */

enum { FV_MAX_WINDOW = 255 };

/* `out` has the input's type. */
fv_status fv_blur(void *out, const fv_images *in, int size, float sigma);

/* In each channel, v = x - G*x and s = sqrt(G*v^2) give v / max(s, mean of s, 1e-4). */
fv_status fv_local_contrast(float *out, const fv_images *in, int size, float sigma);

/* Tone and colour. A second or fourth channel is alpha, which luma ignores and jitter keeps. */

/* BT.601. `out` is [count, height, width] of the input's type. */
fv_status fv_luma(void *out, const fv_images *in);

/* (x - mean) / max(deviation, 1e-4), over all the channels of each picture. */
fv_status fv_standardize(float *out, const fv_images *in);

/* Each is a factor, and 1 changes nothing. They apply in this order, with one clip to [0, 1] before the gamma. */
typedef struct {
    float saturation; /* about each pixel's luma */
    float contrast;   /* about the picture's mean luma */
    float gain[3];    /* of red, green and blue; grey takes the first */
    float gamma;
} fv_tone;

/* One tone for each picture. `out` has the input's shape and type. A factor that is negative or not finite, or a gamma
 * of 0, is FV_INVALID. */
fv_status fv_jitter(void *out, const fv_images *in, const fv_tone *tones);

/* Paints one box in each picture: `boxes` is [count, 4], as left, top, width and height, and is clipped. */
fv_status fv_erase(void *out, const fv_images *in, const int32_t *boxes, const float fill[4]);

/* The training batch */

/* How far each random change may go. All zero changes nothing. */
typedef struct {
    float rotation; /* degrees */
    float scale;    /* this and the next two: natural logarithm of the largest factor */
    float aspect;
    float shear;
    float shift;       /* fraction of the side */
    float perspective; /* relative change of scale from the centre to an edge, below 0.5 */
    float brightness;  /* this and the next four: natural logarithm of the largest factor */
    float contrast;
    float saturation;
    float tint;
    float gamma;
    float blur;       /* chance of a blur of up to 1/24 of the side */
    float erase;      /* chance of a grey box of up to 0.4 of each side */
    float colourless; /* chance that the colour channels are zero, so that shape alone must serve */
    float extreme;    /* chance that scale, aspect, shear, shift, brightness and contrast go 2.5 times as far */
    float overlay;    /* chance that one of the overlays is laid on top, dimmed to suit the picture */
    float sharpen;    /* chance of the crisp edges and flat colours of a drawing, in place of any blur */
} fv_picture_augmentation;

/* What the network sees: luma, after these steps. */
typedef struct {
    bool local_contrast; /* with a window of 9 and a sigma of 2 */
    bool standardize;
    bool colour; /* adds three channels: 0.4 (RGB - mean) / max(deviation, 0.02) + mean - 0.5 */
} fv_picture_features;

/* Augments and normalises pictures `indices` of `in`, which must be RGB bytes.
 *
 * `out` is [count, height, width, 1 or 4]. `mirror` is NULL, or a flag for each index: on entry whether the
 * picture may be mirrored, on return whether it was. `overlays` is NULL, or RGBA bytes of the pictures' size.
 */
fv_status fv_picture_batch(float *out, uint8_t *mirror, const fv_images *in, const int64_t *indices, size_t count,
                           const fv_picture_augmentation *augmentation, const fv_images *overlays,
                           const fv_picture_features *features, uint64_t seed, uint64_t epoch);

/* One picture's random changes, in the order in which they apply. */
typedef struct {
    double matrix[9]; /* as for fv_warp */
    int32_t overlay;  /* which one, or -1 */
    fv_tone tone;
    float blur;         /* sigma */
    int32_t blur_reach; /* the window's radius; 0 for no blur */
    float sharpness;    /* if not 0, the blur's change is undone so many times over, and the levels are stretched */
    float white;        /* where they then clip, in deviations above the mean */
    int32_t box[4];     /* to erase: left, top, width and height */
    float box_light;    /* as a multiple of the picture's mean */
    bool mirrored, colourless;
} fv_picture_draw;

/* What fv_picture_batch would draw for each index, for a GPU to apply. `mirror` is NULL, or says which may be. */
fv_status fv_picture_draws(fv_picture_draw *out, const uint8_t *mirror, const int64_t *indices, size_t count,
                           size_t height, size_t width, const fv_picture_augmentation *augmentation,
                           size_t overlay_count, uint64_t seed, uint64_t epoch);

#endif
