/* Vectors as bytes and 16-bit halves of lanes, for arithmetic on pixels that need not become floats. */
#ifndef FOVEAL_SIMD_BYTES_H
#define FOVEAL_SIMD_BYTES_H

#include "simd_shuffle.h"

typedef uint8_t vb __attribute__((vector_size(sizeof(vi))));
typedef uint16_t vh __attribute__((vector_size(sizeof(vi))));
typedef long long v_raw __attribute__((vector_size(sizeof(vi)))); /* what x86's intrinsics take */

#if defined(__SSSE3__) || !defined(X86)
#define SHUFFLES_BYTES 1
#else
#define SHUFFLES_BYTES 0 /* SSE2 has no instruction for it */
#endif

FV_INLINE vb vb_load(const void *from) {
    vb v;
    memcpy(&v, from, sizeof v);
    return v;
}

/* Less than a vector, as two pieces that overlap. A call to memcpy would cost a loop its vector registers. */
FV_INLINE void copy_few(uint8_t *to, const uint8_t *from, size_t count) {
#pragma GCC unroll 5
    for (size_t piece = sizeof(vb) / 2; piece; piece /= 2)
        if (count >= piece) {
            memcpy(to, from, piece), memcpy(to + count - piece, from + count - piece, piece);
            return;
        }
}

/* Less than a vector, with zeros after it. */
#if LANES == 16
FV_INLINE vb vb_load_few(const uint8_t *from, size_t count) {
    return (vb)_mm512_maskz_loadu_epi8((1ull << count) - 1, from);
}
#else
static __attribute__((noinline, unused)) vb vb_load_few(const uint8_t *from, size_t count) {
    vb partial = {0};
    copy_few((uint8_t *)&partial, from, count);
    return partial;
}
#endif

/* A vector from `offset` bytes into a run of `size`, with zeros past its end. */
FV_INLINE vb vb_load_within(const uint8_t *run, size_t offset, size_t size) {
    if (__builtin_expect(offset + sizeof(vb) <= size, 1)) return vb_load(run + offset);
    return offset < size ? vb_load_few(run + offset, size - offset) : (vb){0};
}

FV_INLINE void vb_store_n(uint8_t *to, vb v, size_t count) {
    if (count >= sizeof v) memcpy(to, &v, sizeof v);
#if LANES == 16
    else _mm512_mask_storeu_epi8(to, (1ull << count) - 1, (v_raw)v);
#else
    else copy_few(to, (const uint8_t *)&v, count);
#endif
}

/* `v` with its ith eight bytes replaced, for a constant i. */
FV_INLINE v_raw v_raw_insert(v_raw v, long long value, int i) {
#if LANES > 4
    /* A load broadcasts for nothing, and blends are the cheapest way to merge. */
    v_raw all = value + (v_raw){0};
#if LANES == 16
    return i ? (v_raw)_mm512_mask_blend_epi64((__mmask8)(1 << i), v, all) : all;
#else
    switch (i) {
    case 0: return all;
    case 1: return _mm256_blend_epi32(v, all, 0x0C);
    case 2: return _mm256_blend_epi32(v, all, 0x30);
    default: return _mm256_blend_epi32(v, all, 0xC0);
    }
#endif
#else
    v[i] = value;
    return v;
#endif
}

/* Each byte is the one of its own group that the pick's low four bits name, or zero if its top bit is set. */
FV_INLINE vb vb_shuffle(vb v, vb picks) {
#if !SHUFFLES_BYTES
    vb picked = {0};
#pragma GCC unroll 16
    for (int i = 0; i < 16; i++) picked[i] = v[picks[i] & 15];
    return picked & (vb)(picks < 128);
#elif defined(X86)
    return (vb)X86(shuffle_epi8)((v_raw)v, (v_raw)picks);
#else
    return (vb)vqtbl1q_u8((uint8x16_t)v, (uint8x16_t)(picks & 0x8F));
#endif
}

/* In each group, the first (half = 0) or second half of a0 b0 a1 b1 ... */
FV_INLINE vb vb_interleave(vb a, vb b, int half) {
#ifdef X86
    return (vb)(half ? X86(unpackhi_epi8)((v_raw)a, (v_raw)b) : X86(unpacklo_epi8)((v_raw)a, (v_raw)b));
#else
    return (vb)(half ? vzip2q_u8((uint8x16_t)a, (uint8x16_t)b) : vzip1q_u8((uint8x16_t)a, (uint8x16_t)b));
#endif
}

/* Each group holds that group's four lanes of v[0], then of v[1], v[2] and v[3], held to 0 to 255. */
FV_INLINE vb vb_pack_groups(const vi *v) {
#ifdef X86
    return (vb)X86(packus_epi16)(X86(packs_epi32)((v_raw)v[0], (v_raw)v[1]),
                                 X86(packs_epi32)((v_raw)v[2], (v_raw)v[3]));
#else
    int16x8_t low = vqmovn_high_s32(vqmovn_s32((int32x4_t)v[0]), (int32x4_t)v[1]);
    return (vb)vqmovun_high_s16(vqmovun_s16(low), vqmovn_high_s32(vqmovn_s32((int32x4_t)v[2]), (int32x4_t)v[3]));
#endif
}

/* All of v[0], then v[1], v[2] and v[3], held to 0 to 255. */
FV_INLINE vb vb_pack(const vi *v) {
    vb groups = vb_pack_groups(v);
    return GROUPS == 1 ? groups : (vb)vi_permute((vi)groups, vi_iota() % (int)GROUPS * 4 + vi_iota() / (int)GROUPS);
}

/* The same from floats that fit an int32, rounded. */
FV_INLINE vb vb_round(const vf *v) {
    return vb_pack((vi[]){vi_round(v[0]), vi_round(v[1]), vi_round(v[2]), vi_round(v[3])});
}

/* Sixteen bytes to as many 16-bit words, whatever the width of a vector. */
FV_INLINE void widen_16_bytes(void *words, const uint8_t *bytes) {
#if LANES > 4
    _mm256_storeu_si256(words, _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)bytes)));
#else
    vb halves[2] = {vb_interleave(vb_load(bytes), (vb){0}, 0), vb_interleave(vb_load(bytes), (vb){0}, 1)};
    memcpy(words, halves, sizeof halves);
#endif
}

/* In each lane, the sum of the products of the two signed halves. */
FV_INLINE vi vh_dot(vh a, vh b) {
#ifdef X86
    return (vi)X86(madd_epi16)((v_raw)a, (v_raw)b);
#else
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (vi)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
#endif
}

/* The upper halves of the unsigned products. */
FV_INLINE vh vh_high_product(vh a, vh b) {
#ifdef X86
    return (vh)X86(mulhi_epu16)((v_raw)a, (v_raw)b);
#else
    uint16x8_t x = (uint16x8_t)a, y = (uint16x8_t)b;
    uint32x4_t low = vmull_u16(vget_low_u16(x), vget_low_u16(y)), high = vmull_high_u16(x, y);
    return (vh)vuzp2q_u16((uint16x8_t)low, (uint16x8_t)high);
#endif
}

/* Each group holds that group's eight halves of `a`, then of `b`. None may be above 255. */
FV_INLINE vb vh_pack_groups(vh a, vh b) {
#ifdef X86
    return (vb)X86(packus_epi16)((v_raw)a, (v_raw)b);
#else
    return (vb)vuzp1q_u8((uint8x16_t)a, (uint8x16_t)b);
#endif
}

/* The same sixteen bytes in every group. */
FV_INLINE vb vb_repeat(const void *group) {
#if LANES == 16
    return (vb)_mm512_broadcast_i32x4(_mm_loadu_si128(group));
#elif LANES == 8
    return (vb)_mm256_broadcastsi128_si256(_mm_loadu_si128(group));
#else
    return vb_load(group);
#endif
}

/* That from `offset` bytes into a run of `size`, with zeros past its end. */
FV_INLINE vb vb_repeat_within(const uint8_t *run, size_t offset, size_t size) {
    if (__builtin_expect(offset + 16 <= size, 1)) return vb_repeat(run + offset);
    const vb end = vb_load_within(run, offset, size);
    return vb_repeat(&end);
}

/* Group g is the sixteen bytes at from[g] + offset. */
FV_INLINE vb vb_load_groups(const uint8_t *const *from, size_t offset) {
#if LANES == 8
    return (vb)_mm256_loadu2_m128i((const void *)(from[1] + offset), (const void *)(from[0] + offset));
#else
    vb v;
    for (int g = 0; g < GROUPS; g++) memcpy((uint8_t *)&v + 16 * g, from[g] + offset, 16);
    return v;
#endif
}

#endif
