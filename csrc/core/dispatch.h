/* One source, every instruction set.
 *
 * A file that uses FV_KERNEL is compiled once per set, with FV_TARGET naming it. Write
 *
 *     FV_KERNEL(fv_scale, (float *out, size_t count), (out, count)) { ...; return FV_OK; }
 *
 * to define fv_scale_<target>. The baseline build also gets fv_scale itself, which calls the active variant.
 * Everything else in such a file must be static.
 */
#ifndef FOVEAL_DISPATCH_H
#define FOVEAL_DISPATCH_H

#include "core.h"

#define FV__PASTE(name, target) name##_##target
#define FV__VARIANT(name, target) FV__PASTE(name, target)

#if defined(FV_TARGET)
#define FV_KERNEL(name, parameters, arguments) fv_status FV__VARIANT(name, FV_TARGET) parameters
#elif defined(__x86_64__)
#define FV_KERNEL(name, parameters, arguments)                                   \
    static fv_status name##_baseline parameters;                                 \
    fv_status name##_avx2 parameters;                                            \
    fv_status name##_avx512 parameters;                                          \
    fv_status name parameters {                                                  \
        switch (fv_active_isa()) {                                               \
        case FV_AVX512: return name##_avx512 arguments;                          \
        case FV_AVX2: return name##_avx2 arguments;                              \
        default: return name##_baseline arguments;                               \
        }                                                                        \
    }                                                                            \
    static fv_status name##_baseline parameters
#else
#define FV_KERNEL(name, parameters, arguments) fv_status name parameters
#endif

#endif
