# Bindings to csrc/image/. `images` is dense, [N,H,W] or [N,H,W,C], of uint8 or float32.

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.string cimport memcpy

cdef extern from "foveal.h" nogil:
    ctypedef enum fv_pixel_type:
        FV_PIXEL_U8
        FV_PIXEL_F32
    ctypedef struct fv_images:
        const void *pixels
        size_t count, height, width, channels
        fv_pixel_type type
    ctypedef enum fv_border:
        pass
    ctypedef struct fv_sampling:
        bint nearest
        fv_border border
        float fill[4]
    ctypedef struct fv_tone:
        pass
    ctypedef struct fv_picture_augmentation:
        float rotation, scale, aspect, shear, shift, perspective
        float brightness, contrast, saturation, tint, gamma, blur, erase, colourless, extreme, overlay, sharpen
    ctypedef struct fv_picture_draw:
        pass
    ctypedef struct fv_picture_features:
        bint local_contrast, standardize, colour

    fv_status fv_resize(void *, size_t, size_t, const fv_images *)
    fv_status fv_warp(void *, size_t, size_t, const fv_images *, const double *, const fv_sampling *)
    fv_status fv_blur(void *, const fv_images *, int, float)
    fv_status fv_local_contrast(float *, const fv_images *, int, float)
    fv_status fv_luma(void *, const fv_images *)
    fv_status fv_standardize(float *, const fv_images *)
    fv_status fv_jitter(void *, const fv_images *, const fv_tone *)
    fv_status fv_erase(void *, const fv_images *, const int32_t *, const float *)
    fv_status fv_picture_draws(
        fv_picture_draw *, const uint8_t *, const int64_t *, size_t, size_t, size_t,
        const fv_picture_augmentation *, size_t, uint64_t, uint64_t,
    )
    fv_status fv_picture_batch(
        float *, uint8_t *, const fv_images *, const int64_t *, size_t,
        const fv_picture_augmentation *, const fv_images *, const fv_picture_features *, uint64_t, uint64_t,
    )

cdef str TOO_LARGE = "a picture must be under 2 GiB, with sides of at most 1,048,576 pixels"


cdef fv_images as_images(images) except *:
    cdef fv_images c
    cdef tuple shape = images.shape
    c.pixels, c.count, c.height, c.width = address(images), shape[0], shape[1], shape[2]
    c.channels = shape[3] if len(shape) == 4 else 1
    c.type = FV_PIXEL_U8 if images.itemsize == 1 else FV_PIXEL_F32
    return c


def resize(out, images):
    cdef fv_images source = as_images(images), target = as_images(out)
    with nogil:
        status = fv_resize(<void *>target.pixels, target.height, target.width, &source)
    check(status, TOO_LARGE)


cdef bytes with_last_rows(const double *affine, size_t count):
    """[count, 2, 3] as [count, 3, 3]. NumPy would take longer over this than a small warp does."""
    cdef bytes room = PyBytes_FromStringAndSize(NULL, 9 * count * sizeof(double))
    cdef double *square = <double *><char *>room
    cdef size_t i
    for i in range(count):
        memcpy(square + 9 * i, affine + 6 * i, 6 * sizeof(double))
        square[9 * i + 6], square[9 * i + 7], square[9 * i + 8] = 0, 0, 1
    return room


def warp(out, images, matrices, bint nearest, int border, fill):
    cdef fv_images source = as_images(images), target = as_images(out)
    cdef const double *forward = <double *>address(matrices)
    cdef bytes squared
    if matrices.shape[1] == 2:
        squared = with_last_rows(forward, source.count)
        forward = <double *><char *>squared
    cdef fv_sampling sampling
    sampling.nearest, sampling.border, sampling.fill = nearest, <fv_border>border, fill
    with nogil:
        status = fv_warp(<void *>target.pixels, target.height, target.width, &source, forward, &sampling)
    check(status, "every matrix must be finite and invertible, and " + TOO_LARGE if status else "")


def blur(out, images, int size, float sigma):
    cdef fv_images source = as_images(images)
    cdef void *target = address(out)
    with nogil:
        status = fv_blur(target, &source, size, sigma)
    check(status, TOO_LARGE)


def local_contrast(out, images, int size, float sigma):
    cdef fv_images source = as_images(images)
    cdef float *target = <float *>address(out)
    with nogil:
        status = fv_local_contrast(target, &source, size, sigma)
    check(status, TOO_LARGE)


def luma(out, images):
    cdef fv_images source = as_images(images)
    cdef void *target = address(out)
    with nogil:
        status = fv_luma(target, &source)
    check(status, TOO_LARGE)


def standardize(out, images):
    cdef fv_images source = as_images(images)
    cdef float *target = <float *>address(out)
    with nogil:
        status = fv_standardize(target, &source)
    check(status, TOO_LARGE)


def jitter(out, images, tones):
    cdef fv_images source = as_images(images)
    cdef void *target = address(out)
    cdef const fv_tone *each = <fv_tone *>address(tones)
    with nogil:
        status = fv_jitter(target, &source, each)
    check(status, "factors must be finite and not negative, gamma above zero, and " + TOO_LARGE if status else "")


def erase(out, images, boxes, fill):
    cdef fv_images source = as_images(images)
    cdef void *target = address(out)
    cdef const int32_t *each = <int32_t *>address(boxes)
    cdef float[4] colour = fill
    with nogil:
        status = fv_erase(target, &source, each, colour)
    check(status, TOO_LARGE)


def picture_batch(
    out, mirror, images, indices, overlays, fv_picture_augmentation augmentation, fv_picture_features features,
    uint64_t seed, uint64_t epoch,
):
    cdef fv_images source = as_images(images), layers
    cdef fv_images *over = NULL
    if overlays is not None:
        layers = as_images(overlays)
        over = &layers
    cdef float *target = <float *>address(out)
    cdef uint8_t *flags = <uint8_t *>address(mirror)
    cdef const int64_t *chosen = <int64_t *>address(indices)
    cdef size_t count = len(indices)
    with nogil:
        status = fv_picture_batch(target, flags, &source, chosen, count, &augmentation, over, &features, seed, epoch)
    check(status, f"indices must lie between 0 and {source.count - 1}, and {TOO_LARGE}" if status else "")


def picture_draws(
    out, mirror, indices, size_t size, size_t overlay_count, fv_picture_augmentation augmentation,
    uint64_t seed, uint64_t epoch,
):
    assert out.itemsize == sizeof(fv_picture_draw)
    cdef fv_picture_draw *draws = <fv_picture_draw *>address(out)
    cdef const uint8_t *flags = <uint8_t *>address(mirror)
    cdef const int64_t *chosen = <int64_t *>address(indices)
    cdef size_t count = len(indices)
    with nogil:
        status = fv_picture_draws(draws, flags, chosen, count, size, size, &augmentation, overlay_count, seed, epoch)
    check(status, TOO_LARGE)
