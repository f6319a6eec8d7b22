/* The filters of filters.c on single planes, for the fused batch. */
#ifndef FOVEAL_FILTERS_H
#define FOVEAL_FILTERS_H

#include "gaussian.h"
#include "planes.h"

fv_status fv__blur_plane(float *out, const float *in, const grid *g, const gaussian *window);

/* In place, with one spare plane. */
fv_status fv__local_contrast_plane(float *plane, float *spare, const grid *g, const gaussian *window);

#endif
