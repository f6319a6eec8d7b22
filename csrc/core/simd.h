/* Vectors as wide as the target's registers. Arithmetic and comparisons are the compiler's own operators;
 * this header holds what they lack. A comparison gives a vi mask whose lanes are -1 or 0.
 */
#ifndef FOVEAL_SIMD_H
#define FOVEAL_SIMD_H

#include <math.h>
#include <string.h>

#include "core.h"

#if defined(__AVX512F__)
#define LANES 16
#define X86(operation) _mm512_##operation
#elif defined(__AVX2__)
#define LANES 8
#define X86(operation) _mm256_##operation
#elif defined(__SSE2__)
#define LANES 4
#define X86(operation) _mm_##operation
#elif defined(__aarch64__)
#define LANES 4
#else
#error "foveal supports x86-64 and ARM64"
#endif

#ifdef X86
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

#define FV_INLINE static inline __attribute__((always_inline))

/* Stops the compiler from regrouping a running sum of whole numbers, which spills it to memory. */
#ifdef X86
#define FV_KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#else
#define FV_KEEP_IN_REGISTER(vector) __asm__("" : "+w"(vector))
#endif

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * LANES)));

FV_INLINE size_t fv_min(size_t a, size_t b) { return a < b ? a : b; }
FV_INLINE size_t fv_max(size_t a, size_t b) { return a > b ? a : b; }

/* `count` rounded up to whole vectors. */
FV_INLINE size_t fv_padded(size_t count) { return (count + LANES - 1) / LANES * LANES; }

/* Making and converting */

FV_INLINE vf vf_splat(float value) { return value - (vf){0}; }
FV_INLINE vi vi_splat(int32_t value) { return value + (vi){0}; }
FV_INLINE vf vf_from(vi v) { return __builtin_convertvector(v, vf); }
FV_INLINE vi vi_truncate(vf v) { return __builtin_convertvector(v, vi); }

/* To nearest, halves to even. */
FV_INLINE vi vi_round(vf v) {
#ifdef X86
    return (vi)X86(cvtps_epi32)(v);
#else
    return (vi)vcvtnq_s32_f32(v);
#endif
}

/* For values that fit an int32. */
FV_INLINE vf vf_floor(vf v) {
#if LANES > 4
    return X86(floor_ps)(v);
#elif defined(X86)
    vi whole = vi_truncate(v);
    return vf_from(whole + (vf_from(whole) > v));
#else
    return vrndmq_f32(v);
#endif
}

/* 0, 1, 2, ... */
FV_INLINE vi vi_iota(void) {
    static const int32_t steps[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vi v;
    memcpy(&v, steps, sizeof v);
    return v;
}
FV_INLINE vf vf_iota(void) { return vf_from(vi_iota()); }

/* Lane by lane */

FV_INLINE vi vi_select(vi mask, vi yes, vi no) {
#if LANES == 16
    return (mask & yes) + (~mask & no); /* GCC makes one blend of this, and two dependent XORs of the form below */
#else
    return (mask & yes) | (~mask & no);
#endif
}
FV_INLINE vf vf_select(vi mask, vf yes, vf no) { return (vf)vi_select(mask, (vi)yes, (vi)no); }
FV_INLINE vf vf_abs(vf v) { return (vf)((vi)v & INT32_MAX); }

/* Where `a` is NaN these give `b`, so clamping also removes NaN. */
#ifdef X86
FV_INLINE vf vf_min(vf a, vf b) { return X86(min_ps)(a, b); }
FV_INLINE vf vf_max(vf a, vf b) { return X86(max_ps)(a, b); }
FV_INLINE vf vf_sqrt(vf v) { return X86(sqrt_ps)(v); }
#else
FV_INLINE vf vf_min(vf a, vf b) { return vf_select(a < b, a, b); }
FV_INLINE vf vf_max(vf a, vf b) { return vf_select(a > b, a, b); }
FV_INLINE vf vf_sqrt(vf v) { return vsqrtq_f32(v); }
#endif
FV_INLINE vf vf_clamp(vf v, float low, float high) { return vf_min(vf_max(v, vf_splat(low)), vf_splat(high)); }

/* Across lanes */

FV_INLINE float vf_sum(vf v) {
#if LANES == 16
    return _mm512_reduce_add_ps(v);
#elif LANES == 8
    return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
#else
    return (v[0] + v[2]) + (v[1] + v[3]);
#endif
}

FV_INLINE float vf_greatest(vf v) {
#if LANES == 16
    return _mm512_reduce_max_ps(v);
#else
    float greatest = v[0];
    for (int i = 1; i < LANES; i++) greatest = v[i] > greatest ? v[i] : greatest;
    return greatest;
#endif
}

/* Bit i is set where lane i of the mask is. */
FV_INLINE unsigned vi_bits(vi mask) {
#if LANES == 16
    return _mm512_movepi32_mask((__m512i)mask);
#elif defined(X86)
    return (unsigned)X86(movemask_ps)((vf)mask);
#else
    return (unsigned)vaddvq_s32((int32x4_t)(mask & (vi){1, 2, 4, 8}));
#endif
}
FV_INLINE bool vi_any(vi mask) { return vi_bits(mask) != 0; }

/* Memory, at any alignment. The _n forms touch min(count, LANES) elements, and load zero into the other lanes. */

FV_INLINE vf vf_load(const float *from) {
    vf v;
    memcpy(&v, from, sizeof v);
    return v;
}
FV_INLINE void vf_store(float *to, vf v) { memcpy(to, &v, sizeof v); }
FV_INLINE vi vi_load(const int32_t *from) { return (vi)vf_load((const float *)from); }
FV_INLINE void vi_store(int32_t *to, vi v) { memcpy(to, &v, sizeof v); }

FV_INLINE vf vf_load_n(const float *from, size_t count) {
    if (count >= LANES) return vf_load(from);
#if LANES == 16
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), from);
#elif LANES == 8
    return _mm256_maskload_ps(from, (__m256i)(vi_iota() < (int32_t)count));
#else
    return (vf){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}

FV_INLINE void vf_store_n(float *to, vf v, size_t count) {
    if (count >= LANES) {
        vf_store(to, v);
        return;
    }
#if LANES == 16
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), v);
#else
    for (size_t i = 0; i < count; i++) to[i] = v[i];
#endif
}

enum { CACHE_LINE = 64 };

/* These ask for the line that lies `ahead` bytes on, which need not exist. */
FV_INLINE void fv_will_read(const void *at, size_t ahead) { __builtin_prefetch((const void *)((uintptr_t)at + ahead)); }
FV_INLINE void fv_will_write(const void *at, size_t ahead) {
    __builtin_prefetch((const void *)((uintptr_t)at + ahead), 1);
}

/* Packs the lanes where `mask` is set at the front, and gives their number. `to` needs room for a whole vector. */
FV_INLINE size_t vi_store_chosen(int32_t *to, vi v, vi mask) {
    unsigned bits = vi_bits(mask);
#if LANES == 16
    vi_store(to, (vi)_mm512_maskz_compress_epi32((__mmask16)bits, (__m512i)v));
    return (size_t)__builtin_popcount(bits);
#elif LANES == 8
    uint64_t lanes = _pext_u64(0x0706050403020100u, _pdep_u64(bits, 0x0101010101010101u) * 0xFF);
    vi_store(to, (vi)_mm256_permutevar8x32_epi32((__m256i)v, _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)lanes))));
    return (size_t)__builtin_popcount(bits);
#else
    size_t count = 0;
    for (int i = 0; i < LANES; i++) to[count] = v[i], count += bits >> i & 1;
    return count;
#endif
}

/* Bytes to floats of 0 to 255. */
FV_INLINE vf vf_load_u8_n(const uint8_t *from, size_t count) {
#if LANES == 16
    __mmask16 wanted = count >= LANES ? 0xFFFF : (__mmask16)((1u << count) - 1);
    return vf_from((vi)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(wanted, from)));
#else
    uint64_t bytes = 0;
    if (count >= LANES) memcpy(&bytes, from, LANES);
    else for (size_t i = 0; i < count; i++) bytes |= (uint64_t)from[i] << 8 * i;
#if LANES == 8
    return vf_from((vi)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes)));
#elif defined(X86)
    __m128i zero = _mm_setzero_si128();
    return vf_from((vi)_mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_cvtsi64_si128((int64_t)bytes), zero), zero));
#else
    return vf_from((vi)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes)))));
#endif
#endif
}

/* Floats to bytes, rounded and held to 0 to 255. */
FV_INLINE void vf_store_u8_n(uint8_t *to, vf v, size_t count) {
    vi whole = vi_round(vf_clamp(v, 0, 255));
#if LANES == 16
    if (count >= LANES) _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8((__m512i)whole));
    else _mm_mask_storeu_epi8(to, (__mmask16)((1u << count) - 1), _mm512_cvtepi32_epi8((__m512i)whole));
#else
#if LANES == 8
    __m128i words = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)whole), _mm256_extracti128_si256((__m256i)whole, 1));
    uint64_t bytes = (uint64_t)_mm_cvtsi128_si64(_mm_packus_epi16(words, words));
#elif defined(X86)
    __m128i words = _mm_packs_epi32((__m128i)whole, (__m128i)whole);
    uint64_t bytes = (uint64_t)_mm_cvtsi128_si64(_mm_packus_epi16(words, words));
#else
    uint16x4_t words = vmovn_u32((uint32x4_t)whole);
    uint64_t bytes = vget_lane_u64(vreinterpret_u64_u8(vmovn_u16(vcombine_u16(words, words))), 0);
#endif
    if (count >= LANES) memcpy(to, &bytes, LANES);
    else for (size_t i = 0; i < count; i++) to[i] = (uint8_t)(bytes >> 8 * i);
#endif
}

/* Four bytes from each of the byte offsets. */
FV_INLINE vi vi_gather_bytes(const void *base, vi offsets) {
#if LANES == 16
    return (vi)_mm512_i32gather_epi32((__m512i)offsets, base, 1);
#elif LANES == 8
    return (vi)_mm256_i32gather_epi32(base, (__m256i)offsets, 1);
#else
    int32_t lanes[LANES];
    for (int i = 0; i < LANES; i++) memcpy(&lanes[i], (const char *)base + offsets[i], 4);
    return vi_load(lanes);
#endif
}

/* For indices below 2^29. */
FV_INLINE vf vf_gather(const float *base, vi indices) { return (vf)vi_gather_bytes(base, indices * 4); }

/* Lane i is element indices[i] of `low` followed by `high`, counted modulo 2 * LANES. One instruction on AVX-512. */
FV_INLINE vi vi_permute2(vi low, vi high, vi indices) {
#if LANES == 16
    return (vi)_mm512_permutex2var_epi32((__m512i)low, (__m512i)indices, (__m512i)high);
#elif LANES == 8
    return (vi)_mm256_blendv_ps(_mm256_permutevar8x32_ps((vf)low, (__m256i)indices),
                                _mm256_permutevar8x32_ps((vf)high, (__m256i)indices), (vf)((vu)indices << 28));
#elif defined(X86)
    vi both[2] = {low, high};
    return vi_gather_bytes(both, (indices & 7) * 4);
#else
    uint8x16x2_t table = {{(uint8x16_t)low, (uint8x16_t)high}};
    return (vi)vqtbl2q_u8(table, (uint8x16_t)((indices & 7) * 0x04040404 + 0x03020100));
#endif
}
FV_INLINE vf vf_permute2(vf low, vf high, vi indices) { return (vf)vi_permute2((vi)low, (vi)high, indices); }

#endif
