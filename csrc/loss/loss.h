/* Focal and seeker losses. Each call gives the value and its gradient together.
 *
 * `loss` is one float, or one per sample under FV_EACH; `gradient` is then that of each sample's own loss.
 * `gradient` has the shape of the first input, and may be NULL. An unlabelled sample adds neither loss nor gradient,
 * whatever was predicted for it, and a mean over nothing is 0.
 */
#ifndef FOVEAL_LOSS_H
#define FOVEAL_LOSS_H

#include "../core/core.h"

typedef enum { FV_MEAN, FV_SUM, FV_EACH } fv_reduction;

typedef enum { FV_SOFTMAX, FV_SIGMOID } fv_focal_activation;

typedef enum {
    FV_BALANCE_NONE,
    FV_BALANCE_BATCH,      /* the mean loss is the mean, over the classes present, of each one's mean */
    FV_BALANCE_VISUALMESH, /* every class is scored against the rest, and weighted by greatest count / own count */
    FV_BALANCE_WEIGHTS,    /* each class's term is multiplied by its entry in `weights` */
} fv_focal_balance;

typedef enum {
    FV_TARGET_INDICES, /* int64 [batch, positions]: a class, or -1 for unlabelled */
    FV_TARGET_BYTES,   /* uint8, shaped like the logits: 0 or 1. A sample of all zeros is unlabelled */
    FV_TARGET_FLOATS,  /* float, likewise: 0 to 1 */
} fv_focal_target;

typedef struct {
    size_t batch, classes, positions; /* the logits' shape; positions is 1 for plain rows */
    fv_focal_target target;
    fv_focal_activation activation;
    fv_focal_balance balance;
    fv_reduction reduction;
    float gamma;          /* finite, and 0 or more */
    const float *weights; /* [classes], finite and 0 or more; read only under FV_BALANCE_WEIGHTS */
    bool background;      /* a multi-hot sample of all zeros is labelled, as none of the classes */
} fv_focal_options;

/* -(1 - p)^gamma ln p, summed over the true classes under softmax and over every class's own yes or no under sigmoid.
 *
 * A logit of -infinity masks its class. After NaN or +infinity, neither loss nor gradient is finite.
 * A target out of range is FV_INVALID.
 */
fv_status fv_focal_loss(float *loss, float *gradient, const float *logits, const void *target,
                        const fv_focal_options *options);

typedef enum {
    FV_SEEKER_BLENDED, /* the sign matters less and less from 0.5 to 0.75; FV_MEAN is near mean + far mean */
    FV_SEEKER_TIERS,   /* three hard tiers for each component; FV_MEAN is the plain mean */
} fv_seeker_form;

/* The error of each prediction [points, 2] against the nearest of its targets [points, candidates, 2].
 *
 * A candidate that holds a NaN is padding, and a point with nothing else is unlabelled.
 */
fv_status fv_seeker_loss(float *loss, float *gradient, const float *prediction, const float *targets, size_t points,
                         size_t candidates, fv_seeker_form form, fv_reduction reduction);

#endif
