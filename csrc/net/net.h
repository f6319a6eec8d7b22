/* The steps between two convolutions, fused for training.
 *
 * Done one by one, pooling, batch normalisation and ReLU take longer than the convolutions of a small network.
 */
#ifndef FOVEAL_NET_H
#define FOVEAL_NET_H

#include "../core/core.h"

/* A convolution's output: [count, height, width, channels]. Channels are a multiple of 16, and the sides of a
 * pooled layer are even. */
typedef struct {
    size_t count, height, width, channels;
    bool pooled;   /* 2 × 2 maximum */
    bool bfloat16; /* otherwise float32; applies to `in`, `out` and their gradients */
} fv_layer;

/* out = max(0, (pool(in) - mean) / sqrt(variance + epsilon) + bias), with each channel's moments over the batch.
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

#endif
