# Bindings to csrc/net/.

cdef extern from "foveal.h" nogil:
    ctypedef struct fv_convolution:
        size_t count, height, width, inputs, outputs
    fv_status fv_convolve(float *, const float *, const float *, const fv_convolution *)
    fv_status fv_convolve_filter_gradient(float *, const float *, const float *, const fv_convolution *)

cdef str EMPTY_CONVOLUTION = "a convolution needs pixels, inputs and outputs"


cdef fv_convolution as_convolution(values, size_t outputs):
    cdef fv_convolution c
    c.count, c.height, c.width, c.inputs = values.shape
    c.outputs = outputs
    return c


def convolve(out, values, filters):
    cdef fv_convolution shape = as_convolution(values, out.shape[3])
    cdef void *a[3]
    a[:] = [address(out), address(values), address(filters)]
    with nogil:
        status = fv_convolve(<float *>a[0], <float *>a[1], <float *>a[2], &shape)
    check(status, EMPTY_CONVOLUTION)


def convolve_filter_gradient(out, gradient, values):
    cdef fv_convolution shape = as_convolution(values, out.shape[3])
    cdef void *a[3]
    a[:] = [address(out), address(gradient), address(values)]
    with nogil:
        status = fv_convolve_filter_gradient(<float *>a[0], <float *>a[1], <float *>a[2], &shape)
    check(status, EMPTY_CONVOLUTION)


cdef extern from "foveal.h" nogil:
    ctypedef struct fv_layer:
        size_t count, height, width, channels
        bint pooled, bfloat16
    fv_status fv_pool_norm_relu(void *, float *, float *, const void *, const float *, float, const fv_layer *)
    fv_status fv_pool_norm_relu_backward(
        void *, float *, const void *, const void *, const float *, const float *, float, const fv_layer *
    )

cdef str BAD_LAYER = "a fused layer needs samples, channels in multiples of 16, and even sides to pool"


cdef fv_layer as_layer(tuple layer):
    cdef fv_layer c
    c.count, c.height, c.width, c.channels, c.pooled, c.bfloat16 = layer
    return c


def pool_norm_relu(out, maxima, moments, values, bias, float epsilon, tuple layer):
    cdef fv_layer shape = as_layer(layer)
    cdef void *a[5]
    a[:] = [address(out), address(maxima), address(moments), address(values), address(bias)]
    with nogil:
        status = fv_pool_norm_relu(a[0], <float *>a[1], <float *>a[2], a[3], <float *>a[4], epsilon, &shape)
    check(status, BAD_LAYER)


def pool_norm_relu_backward(in_gradient, bias_gradient, out_gradient, kept, moments, bias, float epsilon, tuple layer):
    cdef fv_layer shape = as_layer(layer)
    cdef void *a[6]
    a[:] = [
        address(in_gradient), address(bias_gradient), address(out_gradient), address(kept), address(moments), address(bias)
    ]
    with nogil:
        status = fv_pool_norm_relu_backward(a[0], <float *>a[1], a[2], a[3], <float *>a[4], <float *>a[5], epsilon, &shape)
    check(status, BAD_LAYER)


cdef extern from "foveal.h" nogil:
    ctypedef struct fv_int8_layer:
        const signed char *weights
        const int32_t *biases
        const float *scales
        size_t units, kernel, stride, padding
        bint pooled
        const short *transformed
    ctypedef struct fv_int8_chain:
        const fv_int8_layer *layers
        size_t depth, size, classes
        float step
        uint8_t zero
    fv_status fv_int8_classify(float *, const uint8_t *, size_t, const fv_int8_chain *)
    size_t fv_int8_transform(short *, const fv_int8_layer *, size_t)
    bint fv_int8_is_fast()


def int8_is_fast():
    return fv_int8_is_fast()


cdef fv_int8_layer as_int8_layer(tuple layer, transformed) except *:
    weights, biases, scales, kernel, stride, padding, pooled = layer
    return fv_int8_layer(
        <signed char *>address(weights), <int32_t *>address(biases), <float *>address(scales),
        len(biases), kernel, stride, padding, pooled, <short *>address(transformed),
    )


def int8_transform(out, tuple layer, size_t channels):
    cdef fv_int8_layer c = as_int8_layer(layer, None)
    return fv_int8_transform(<short *>address(out), &c, channels)


cdef class Int8Chain:
    """Each of `layers` is a layer with its transformed weights or None, and is kept alive here."""

    cdef fv_int8_chain chain
    cdef tuple layers
    cdef bytearray memory

    def __init__(self, tuple layers, size_t size, size_t classes, float step, uint8_t zero):
        self.layers, self.memory = layers, bytearray(len(layers) * sizeof(fv_int8_layer))
        cdef fv_int8_layer *to = <fv_int8_layer *><char *>self.memory
        self.chain = fv_int8_chain(to, len(layers), size, classes, step, zero)
        for i, (layer, transformed) in enumerate(layers):
            to[i] = as_int8_layer(layer, transformed)

    def classify(self, out, pictures):
        cdef float *probabilities = <float *>address(out)
        cdef const uint8_t *pixels = <uint8_t *>address(pictures)
        cdef size_t count = len(out)
        with nogil:
            status = fv_int8_classify(probabilities, pixels, count, &self.chain)
        check(status, "the int8 layers do not fit the picture or each other")
