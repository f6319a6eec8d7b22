/* The one place where work is split between threads. */
#ifndef FOVEAL_PARALLEL_H
#define FOVEAL_PARALLEL_H

#include "core.h"

/* Does items [begin, end). `scratch` is this thread's own, aligned to 64 bytes and not cleared. */
typedef fv_status fv_range_fn(const void *job, size_t begin, size_t end, void *scratch);

/* Runs `work` over items [0, count) and returns a failure if any range failed.
 *
 * `item_ns` is a rough time per item: a job too small to repay starting a thread runs inline. Ranges vary with the
 * thread count, so a sum that must not vary is kept per item and added up afterwards.
 */
fv_status fv_parallel(fv_range_fn *work, const void *job, size_t count, double item_ns, size_t scratch_bytes);

#endif
