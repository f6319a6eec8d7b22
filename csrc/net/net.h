/* Convolutional networks: the steps of a block for training, and whole int8 networks for prediction. */
#ifndef FOVEAL_NET_H
#define FOVEAL_NET_H

#include "../core/core.h"

/* A 3×3 convolution, padded with zeros, from [count, height, width, inputs] to [count, height, width, outputs]. */
typedef struct {
    size_t count, height, width, inputs, outputs;
} fv_convolution;

/* `filters` is [3, 3, inputs, outputs]. Rounding errors are about 1e-5 of the largest value nearby.
 *
 * The input's gradient is the same convolution of the output's, with filters that are turned by 180° and transposed.
 */
fv_status fv_convolve(float *out, const float *in, const float *filters, const fv_convolution *shape);

fv_status fv_convolve_filter_gradient(float *filter_gradient, const float *out_gradient, const float *in,
                                      const fv_convolution *shape);

/* A convolution's output: [count, height, width, channels]. Channels are a multiple of 16. */
typedef struct {
    size_t count, height, width, channels;
    bool pooled;   /* 2 × 2 maximum, which leaves out an odd side's last row or column */
    bool bfloat16; /* otherwise float32; applies to `in`, `out` and their gradients */
} fv_layer;

/* out = max(0, (pool(in) - mean) / sqrt(variance + epsilon) + bias), with each channel's moments over the batch.
 * Done one by one, these steps take longer than the convolutions of a small network.
 *
 * `moments` gets [2, channels]: the means, then the variances. A pooled layer also fills `maxima`, of the shape of
 * `out`, whose two lowest bits tell where each came from.
 */
fv_status fv_pool_norm_relu(void *out, float *maxima, float *moments, const void *in, const float *bias, float epsilon,
                            const fv_layer *layer);

/* `kept` is the forward call's `maxima` for a pooled layer, and otherwise its `in`. */
fv_status fv_pool_norm_relu_backward(void *in_gradient, float *bias_gradient, const void *out_gradient,
                                     const void *kept, const float *moments, const float *bias, float epsilon,
                                     const fv_layer *layer);

/* A convolution of bytes, then ReLU: out = round((sum of byte × weight + bias) × scale), held to 0 to 255. */
typedef struct {
    const int8_t *weights; /* [units / 16][kernel × kernel × channels / 4][16][4] */
    const int32_t *biases;
    const float *scales; /* not negative */
    size_t units;        /* a multiple of 16 */
    size_t kernel, stride, padding;
    bool pooled;                /* 2 × 2 maximum */
    const int16_t *transformed; /* from fv_int8_transform, or NULL */
} fv_int8_layer;

/* The weights of a layer on `channels` channels, in a form that is several times faster without AVX-512 VNNI and gives
 * the same answers. Returns how many values that takes, which is 0 for a layer that has no such form. With NULL for
 * `transformed`, it only counts them.
 */
size_t fv_int8_transform(int16_t *transformed, const fv_int8_layer *layer, size_t channels);

/* A picture network that is a plain chain of layers. The last has a kernel of 1, sees the maximum of each channel,
 * and gives logits, unrounded, in its first `classes` units.
 */
typedef struct {
    const fv_int8_layer *layers;
    size_t depth, size, classes;
    float step;   /* the first layer sees round(feature / step) + zero, */
    uint8_t zero; /* and is padded with `zero`, which its biases must allow for */
} fv_int8_chain;

/* Probabilities [count, classes] for RGB pictures [count, size, size, 3], of 8 to 512 pixels a side.
 *
 * The features are those of fv_picture_batch with local contrast and colour. They are computed in double precision,
 * as in an int8 model file, so that both round to the same bytes.
 */
fv_status fv_int8_classify(float *probabilities, const uint8_t *pictures, size_t count, const fv_int8_chain *chain);

/* Whether that runs on AVX2 or AVX-512. Elsewhere the answers are the same, but ONNX Runtime is likely to be faster. */
bool fv_int8_is_fast(void);

#endif
