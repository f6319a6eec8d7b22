#include <string.h>

#include "check.h"

/* A bfloat16 is the upper half of a float. */
static void *random_values(size_t count, bool bfloat16) {
    float *values = random_floats(count, -2, 2);
    if (!bfloat16) return values;
    char *halves = allocate(count, 2);
    for (size_t i = 0; i < count; i++) memcpy(halves + 2 * i, (char *)&values[i] + 2, 2);
    return halves;
}

static void agree_values(const void *values, size_t count, bool bfloat16) {
    float *widened = allocate(count, sizeof(float));
    for (size_t i = 0; i < count && bfloat16; i++) memcpy((char *)&widened[i] + 2, (const char *)values + 2 * i, 2);
    agree_floats(bfloat16 ? widened : values, count, bfloat16 ? 0x1p-7 : 1e-5);
}

static void check_int8_chain(void) {
    fv_int8_layer layers[] = {
        {.units = 16, .kernel = 3, .stride = 1, .padding = 1},
        {.units = 48, .kernel = 3, .stride = 1, .padding = 1, .pooled = true},
        {.units = 32, .kernel = 2, .stride = 2},
        {.units = 32, .kernel = 1, .stride = 1},
    };
    size_t channels = 4, count = 3, size = 12, classes = 19;
    for (fv_int8_layer *layer = layers; layer < layers + 4; channels = layer++->units) {
        layer->weights = (const int8_t *)random_bytes(layer->units * layer->kernel * layer->kernel * channels);
        layer->biases = allocate(layer->units, sizeof(int32_t));
        layer->scales = random_floats(layer->units, 0, layer == layers + 3 ? 5e-5f : 2e-3f);
        size_t values = fv_int8_transform(NULL, layer, channels);
        int16_t *transformed = values ? allocate(values, sizeof(int16_t)) : NULL;
        fv_int8_transform(transformed, layer, channels);
        layer->transformed = transformed;
    }
    fv_int8_chain chain = {layers, 4, size, classes, 0.03f, 120};
    float *probabilities = allocate(count * classes, sizeof(float));
    describe("a chain of int8 layers");
    require(fv_int8_classify(probabilities, random_bytes(count * size * size * 3), count, &chain));
    agree_floats(probabilities, count * classes, 1e-5);
}

static void check_convolution(fv_convolution shape) {
    size_t pixels = shape.count * shape.height * shape.width, weights = 9 * shape.inputs * shape.outputs;
    float *in = random_floats(pixels * shape.inputs, -1, 1), *filters = random_floats(weights, -1, 1);
    float *out = allocate(pixels * shape.outputs, sizeof(float)), *gradient = allocate(weights, sizeof(float));
    describe("a convolution from %zu channels to %zu", shape.inputs, shape.outputs);
    require(fv_convolve(out, in, filters, &shape));
    agree_floats(out, pixels * shape.outputs, 5e-5);
    require(fv_convolve_filter_gradient(gradient, out, in, &shape));
    agree_floats(gradient, weights, 5e-5);
}

void check_net(void) {
    check_convolution((fv_convolution){3, 7, 10, 5, 9});
    check_convolution((fv_convolution){9, 16, 12, 32, 48});
    check_int8_chain();
    for (int mode = 0; mode < 8; mode++) {
        fv_layer layer = {3, 6, 10, mode & 4 ? 48 : 16, .pooled = mode & 1, .bfloat16 = mode & 2};
        size_t channels = layer.channels, inputs = layer.count * layer.height * layer.width * channels;
        size_t outputs = layer.pooled ? inputs / 4 : inputs;
        void *in = random_values(inputs, layer.bfloat16), *out_gradient = random_values(outputs, layer.bfloat16);
        void *out = allocate(outputs, sizeof(float)), *in_gradient = allocate(inputs, sizeof(float));
        float *maxima = allocate(outputs, sizeof(float)), *moments = allocate(2 * channels, sizeof(float));
        float *bias = random_floats(channels, -1, 1), *bias_gradient = allocate(channels, sizeof(float));

        describe("pool, normalise and ReLU, mode %d", mode);
        require(fv_pool_norm_relu(out, maxima, moments, in, bias, 1e-5f, &layer));
        agree_values(out, outputs, layer.bfloat16);
        agree_floats(moments, 2 * channels, 1e-5);
        const void *kept = layer.pooled ? maxima : in;
        require(
            fv_pool_norm_relu_backward(in_gradient, bias_gradient, out_gradient, kept, moments, bias, 1e-5f, &layer));
        agree_values(in_gradient, inputs, layer.bfloat16);
        agree_floats(bias_gradient, channels, 1e-5);
    }
}
