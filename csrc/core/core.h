/* Status codes, threads and the choice of instruction set. */
#ifndef FOVEAL_CORE_H
#define FOVEAL_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    FV_OK = 0,
    FV_INVALID,   /* an argument is outside its documented range */
    FV_NO_MEMORY, /* working memory could not be allocated */
} fv_status;

const char *fv_status_text(fv_status status);

/* The most threads that one call may use. 0 restores the default: every core that the process may run on. */
void fv_set_threads(int count);
int fv_threads(void);

/* FV_BASELINE is SSE2 on x86-64 and NEON on ARM64. */
typedef enum { FV_BASELINE, FV_AVX2, FV_AVX512, FV_ISA_COUNT } fv_isa;

const char *fv_isa_name(fv_isa isa);
bool fv_isa_supported(fv_isa isa);

/* Kernels run on the widest supported set, unless another is chosen. An unsupported choice is FV_INVALID. */
fv_isa fv_active_isa(void);
fv_status fv_use_isa(fv_isa isa);

#endif
