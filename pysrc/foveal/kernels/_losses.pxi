# Bindings to csrc/loss/.

cdef extern from "foveal.h" nogil:
    ctypedef enum fv_reduction:
        pass
    ctypedef enum fv_focal_activation:
        pass
    ctypedef enum fv_focal_balance:
        pass
    ctypedef enum fv_focal_target:
        pass
    ctypedef enum fv_seeker_form:
        pass
    ctypedef struct fv_focal_options:
        size_t batch, classes, positions
        fv_focal_target target
        fv_focal_activation activation
        fv_focal_balance balance
        fv_reduction reduction
        float gamma
        const float *weights
        bint background
    fv_status fv_focal_loss(float *loss, float *gradient, const float *logits, const void *target,
                            const fv_focal_options *options)
    fv_status fv_seeker_loss(float *loss, float *gradient, const float *prediction, const float *targets,
                             size_t points, size_t candidates, fv_seeker_form form, fv_reduction reduction)


def focal_loss(loss, gradient, logits, target, weights, size_t batch, size_t classes, size_t positions,
               fv_focal_target kind, fv_focal_activation activation, fv_focal_balance balance, fv_reduction reduction,
               float gamma, bint background):
    cdef fv_focal_options options = fv_focal_options(
        batch, classes, positions, kind, activation, balance, reduction, gamma, <float *>address(weights), background
    )
    cdef float *loss_at = <float *>address(loss)
    cdef float *gradient_at = <float *>address(gradient)
    cdef float *logits_at = <float *>address(logits)
    cdef void *target_at = address(target)
    cdef fv_status status
    with nogil:
        status = fv_focal_loss(loss_at, gradient_at, logits_at, target_at, &options)
    check(status, "the focal loss takes fewer than 2**29 classes, and a gamma that fits float32")


def seeker_loss(loss, gradient, prediction, targets, size_t points, size_t candidates, fv_seeker_form form,
                fv_reduction reduction):
    cdef float *loss_at = <float *>address(loss)
    cdef float *gradient_at = <float *>address(gradient)
    cdef float *prediction_at = <float *>address(prediction)
    cdef float *targets_at = <float *>address(targets)
    cdef fv_status status
    with nogil:
        status = fv_seeker_loss(loss_at, gradient_at, prediction_at, targets_at, points, candidates, form, reduction)
    check(status, "invalid arguments to the seeker loss")
