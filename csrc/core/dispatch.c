/* Which instruction sets this processor has, and which one is in use. */
#include <stdatomic.h>

#include "core.h"

static atomic_int active = FV_ISA_COUNT; /* not yet chosen */

const char *fv_isa_name(fv_isa isa) {
#if defined(__aarch64__)
    if (isa == FV_BASELINE) return "neon";
#endif
    return isa == FV_AVX512 ? "avx512" : isa == FV_AVX2 ? "avx2" : "baseline";
}

bool fv_isa_supported(fv_isa isa) {
#if defined(__x86_64__)
    __builtin_cpu_init();
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
    if (isa == FV_AVX2) return avx2;
    if (isa == FV_AVX512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
    return isa == FV_BASELINE;
}

fv_isa fv_active_isa(void) {
    int isa = atomic_load_explicit(&active, memory_order_relaxed);
    if (isa == FV_ISA_COUNT) {
        while (!fv_isa_supported((fv_isa)--isa)) {}
        atomic_store(&active, isa);
    }
    return (fv_isa)isa;
}

fv_status fv_use_isa(fv_isa isa) {
    if (!fv_isa_supported(isa)) return FV_INVALID;
    atomic_store(&active, isa);
    return FV_OK;
}
