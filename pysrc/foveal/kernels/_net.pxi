# Bindings to csrc/net/. `layer` is (count, height, width, channels, pooled, bfloat16).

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
