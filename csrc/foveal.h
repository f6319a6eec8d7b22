/* foveal's kernels: C11, with no dependency but libm and POSIX threads.
 *
 * Every kernel keeps this contract:
 *   - Outputs come first. The caller owns all memory; arrays are dense and row-major.
 *   - It returns FV_OK, or the reason why its outputs are unspecified. It never aborts.
 *   - It keeps no state, so any thread may call it, before or after fork().
 *   - Results are equal to the bit for any thread count, and within rounding across instruction sets.
 *   - Random draws depend only on (seed, epoch, sample index).
 *
 * Each header below is the manual of its subject.
 */
#ifndef FOVEAL_H
#define FOVEAL_H

#include "core/core.h"
#include "image/image.h"
#include "loss/loss.h"
#include "mesh/mesh.h"
#include "net/net.h"
#include "strokes/strokes.h"

#endif
