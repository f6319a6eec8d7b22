# Bindings to csrc/image/. Each kernel checks its arrays here, and returns `out` or a new array.

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.string cimport memcpy

cdef extern from "foveal.h" nogil:
    enum: FV_MAX_SIDE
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


cpdef cnp.ndarray checked_images(images):
    cdef cnp.ndarray array = images if cnp.PyArray_CheckExact(images) else np.asarray(images)
    cdef int axes = array.ndim
    if not (axes == 3 or (axes == 4 and 0 < array.shape[3] <= 4)) or not (array.shape[1] and array.shape[2]):
        raise FovealError(f"images must be [N,H,W] or [N,H,W,C] with 1 to 4 channels, not {list(np.shape(array))}")
    if cnp.PyArray_TYPE(array) == cnp.NPY_UINT8:
        return as_dense(array, cnp.NPY_UINT8)
    if not cnp.PyArray_ISFLOAT(array):
        raise FovealError(f"images must be uint8 or floating point, not {array.dtype}")
    return as_dense(array, cnp.NPY_FLOAT32)


cdef fv_images as_images(cnp.ndarray images) except *:
    cdef fv_images c
    c.pixels, c.count, c.height, c.width = address(images), images.shape[0], images.shape[1], images.shape[2]
    c.channels = images.shape[3] if images.ndim == 4 else 1
    c.type = FV_PIXEL_U8 if cnp.PyArray_ITEMSIZE(images) == 1 else FV_PIXEL_F32
    return c


cdef cnp.ndarray result_for(cnp.ndarray images, out, size=None, bint floats=False, int axes=4, other=None):
    """Like `images`, but perhaps of another size, of float32, or without its channels."""
    cdef cnp.npy_intp[4] shape
    cdef int typenum = cnp.NPY_FLOAT32 if floats else cnp.PyArray_TYPE(images)
    axes = min(axes, images.ndim)
    memcpy(shape, images.shape, axes * sizeof(cnp.npy_intp))
    if size is not None:
        height, width = size if isinstance(size, (tuple, list)) and len(size) == 2 else (size, size)
        if not (isinstance(height, (int, cnp.integer)) and isinstance(width, (int, cnp.integer)) and height > 0 < width):
            raise FovealError(f"size must be a positive whole number or (height, width), not {size!r}")
        if max(height, width) > FV_MAX_SIDE:
            raise FovealError(TOO_LARGE)
        shape[1], shape[2] = height, width
    if out is None:
        return cnp.PyArray_EMPTY(axes, shape, typenum, False)
    return output(out, tuple([shape[i] for i in range(axes)]), cnp.PyArray_DescrFromType(typenum), images, other)


cdef int set_colour(float *colour, fill, const fv_images *images) except -1:
    """A value for each of four channels."""
    cdef list values = [fill] if isinstance(fill, (int, float)) else np.ravel(fill).tolist()
    if len(values) != 1 and <size_t>len(values) != images.channels:
        raise FovealError(f"fill must be one value, or one for each channel, not {len(values)}")
    for c in range(4):
        colour[c] = values[c % len(values)]
    return 0


def resize(images, size, out):
    cdef fv_images source = as_images(images := checked_images(images))
    cdef fv_images target = as_images(out := result_for(images, out, size))
    with nogil:
        status = fv_resize(<void *>target.pixels, target.height, target.width, &source)
    check(status, TOO_LARGE)
    return out


cdef bytes with_last_rows(const double *affine, size_t count):
    """[count, 2, 3] as [count, 3, 3]. NumPy would take longer over this than a small warp does."""
    cdef bytes room = PyBytes_FromStringAndSize(NULL, 9 * count * sizeof(double))
    cdef double *square = <double *><char *>room
    cdef size_t i
    for i in range(count):
        memcpy(square + 9 * i, affine + 6 * i, 6 * sizeof(double))
        square[9 * i + 6], square[9 * i + 7], square[9 * i + 8] = 0, 0, 1
    return room


def warp(images, matrices, size, bint nearest, int border, fill, out):
    cdef fv_images source = as_images(images := checked_images(images))
    cdef cnp.ndarray maps = as_dense(matrices, cnp.NPY_FLOAT64)
    if not (maps.ndim == 3 and maps.shape[0] == <cnp.npy_intp>source.count and 2 <= maps.shape[1] <= 3 == maps.shape[2]):
        raise FovealError(f"matrices must be [{source.count},2,3] or [{source.count},3,3], not {list(np.shape(maps))}")
    cdef fv_images target = as_images(out := result_for(images, out, size, False, 4, maps))
    cdef const double *forward = <double *>address(maps)
    cdef bytes squared
    if maps.shape[1] == 2:
        squared = with_last_rows(forward, source.count)
        forward = <double *><char *>squared
    cdef fv_sampling sampling
    sampling.nearest, sampling.border = nearest, <fv_border>border
    set_colour(sampling.fill, fill, &source)
    with nogil:
        status = fv_warp(<void *>target.pixels, target.height, target.width, &source, forward, &sampling)
    check(status, "every matrix must be finite and invertible, and " + TOO_LARGE if status else "")
    return out


def blur(images, int size, float sigma, out):
    cdef fv_images source = as_images(images := checked_images(images))
    cdef void *target = address(out := result_for(images, out))
    with nogil:
        status = fv_blur(target, &source, size, sigma)
    check(status, TOO_LARGE)
    return out


def local_contrast(images, int size, float sigma, out):
    cdef fv_images source = as_images(images := checked_images(images))
    cdef float *target = <float *>address(out := result_for(images, out, None, True))
    with nogil:
        status = fv_local_contrast(target, &source, size, sigma)
    check(status, TOO_LARGE)
    return out


def luma(images, out):
    cdef fv_images source = as_images(images := checked_images(images))
    cdef void *target = address(out := result_for(images, out, None, False, 3))
    with nogil:
        status = fv_luma(target, &source)
    check(status, TOO_LARGE)
    return out


def standardize(images, out):
    cdef fv_images source = as_images(images := checked_images(images))
    cdef float *target = <float *>address(out := result_for(images, out, None, True))
    with nogil:
        status = fv_standardize(target, &source)
    check(status, TOO_LARGE)
    return out


cdef int set_column(cnp.ndarray table, size_t column, values, str name) except -1:
    """Of float32, from one value or from one for each row."""
    cdef float *cells = <float *>address(table)
    cdef float value
    cdef cnp.npy_intp row
    if isinstance(values, (int, float)):
        value = values
        for row in range(table.shape[0]):
            cells[row * table.shape[1] + column] = value
        return 0
    try:
        table[:, column] = values
    except (TypeError, ValueError):
        raise FovealError(f"{name} must be one for all the images or one for each, not {np.shape(values)}") from None
    return 0


def jitter(images, brightness, contrast, saturation, gamma, out):
    cdef fv_images source = as_images(images := checked_images(images))
    cdef cnp.npy_intp[2] shape = [source.count, sizeof(fv_tone) // sizeof(float)]
    tones = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT32, False)  # a column for each field
    set_column(tones, 0, saturation, "saturation")
    set_column(tones, 1, contrast, "contrast")
    for column in range(2, 5):
        set_column(tones, column, brightness, "brightness")
    set_column(tones, 5, gamma, "gamma")
    cdef void *target = address(out := result_for(images, out))
    cdef const fv_tone *each = <fv_tone *>address(tones)
    with nogil:
        status = fv_jitter(target, &source, each)
    check(status, "factors must be finite and not negative, gamma above zero, and " + TOO_LARGE if status else "")
    return out


def erase(images, boxes, fill, out):
    """`images` is already checked, and `boxes` is int32 [N,4]."""
    cdef fv_images source = as_images(images)
    cdef void *target = address(out := result_for(images, out))
    cdef const int32_t *each = <int32_t *>address(boxes)
    cdef float[4] colour
    set_colour(colour, fill, &source)
    with nogil:
        status = fv_erase(target, &source, each, colour)
    check(status, TOO_LARGE)
    return out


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
