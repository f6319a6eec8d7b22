/* foveal's kernels: C11, with no dependency but libm and POSIX threads. C++ may include this header too.
 *
 *     make -C csrc
 *     cc -Icsrc program.c -Lbuild/c -lfoveal -lm -pthread
 *
 * Include only this file. Each header below is the manual of its subject:
 *
 *     core/core.h        status codes, threads and instruction sets
 *     image/image.h      resizing, warping, filters, tone, and augmented batches of pictures
 *     strokes/strokes.h  reading, simplifying and rasterising drawings
 *     mesh/mesh.h        the Visual Mesh, from a trained model and a camera's frame to an answer at each node
 *     loss/loss.h        focal and seeker losses, with their gradients
 *     net/net.h          the steps between convolutions in training, and int8 networks for foveal's own predictor
 *
 * To run a picture or sketch model, a program needs none of this: only the model's file and ONNX Runtime.
 *
 * Every kernel keeps this contract:
 *   - Outputs come first. The caller owns the arrays, which are dense, row-major, and aligned only as their type needs.
 *     Shapes are given in brackets. A pointer may be NULL only where its comment says so, and is not checked.
 *   - It returns FV_OK, or the reason why its outputs are unspecified. It never aborts.
 *   - It reads no state but the two settings in core.h, so any thread may call it, before or after fork().
 *   - Large jobs are shared among threads that the call itself starts. fv_set_threads(1) prevents that.
 *   - Results are equal to the bit for any thread count, and within rounding across instruction sets.
 *   - Random draws depend only on (seed, epoch, sample index).
 *
 * For example, to shrink one RGB picture of 640 by 480 to 32 by 24:
 *
 *     uint8_t small[24][32][3];
 *     fv_images in = {.pixels = rgb, .count = 1, .height = 480, .width = 640, .channels = 3, .type = FV_PIXEL_U8};
 *     fv_status status = fv_resize(small, 24, 32, &in);
 *     if (status != FV_OK) puts(fv_status_text(status));
 */
#ifndef FOVEAL_H
#define FOVEAL_H

#ifdef __cplusplus
extern "C" {
#endif

#include "core/core.h"
#include "image/image.h"
#include "loss/loss.h"
#include "mesh/mesh.h"
#include "net/net.h"
#include "strokes/strokes.h"

#ifdef __cplusplus
}
#endif

#endif
