/* Moving lanes about, within and between vectors. A group is four lanes, or sixteen bytes: x86 shuffles fastest
 * within groups. */
#ifndef FOVEAL_SIMD_SHUFFLE_H
#define FOVEAL_SIMD_SHUFFLE_H

#include "simd.h"

enum { GROUPS = LANES / 4 };

/* Lane i is element indices[i], counted modulo LANES. */
FV_INLINE vi vi_permute(vi v, vi indices) {
#if LANES == 16
    return (vi)_mm512_permutexvar_epi32((__m512i)indices, (__m512i)v);
#elif LANES == 8
    return (vi)_mm256_permutevar8x32_epi32((__m256i)v, (__m256i)indices);
#else
    return vi_permute2(v, v, indices);
#endif
}
FV_INLINE vf vf_permute(vf v, vi indices) { return (vf)vi_permute((vi)v, indices); }

#define FOUR_LANES(f, i) f(i), f(i + 1), f(i + 2), f(i + 3)
#if LANES == 16
#define EACH_LANE(f) FOUR_LANES(f, 0), FOUR_LANES(f, 4), FOUR_LANES(f, 8), FOUR_LANES(f, 12)
#elif LANES == 8
#define EACH_LANE(f) FOUR_LANES(f, 0), FOUR_LANES(f, 4)
#else
#define EACH_LANE(f) FOUR_LANES(f, 0)
#endif

/* Lane i is element pattern(i) of `a` followed by `b`. Constant patterns let the compiler choose the instructions. */
#ifdef __clang__
#define SHUFFLE(a, b, pattern) __builtin_shufflevector(a, b, EACH_LANE(pattern))
#else
#define SHUFFLE(a, b, pattern) __builtin_shuffle(a, b, (vi){EACH_LANE(pattern)})
#endif
#define EVENS(i) (2 * (i))
#define ODDS(i) (2 * (i) + 1)
#define ZIP_LOW(i) ((i) / 2 + (i) % 2 * LANES)
#define ZIP_HIGH(i) (ZIP_LOW(i) + LANES / 2)

/* `span` vectors of rows that are `span` wide, a power of two, become `span` columns. */
FV_INLINE void unzip(vf *v, int span) {
#pragma GCC unroll 4
    for (int done = 1; done < span; done *= 2) {
        vf next[LANES];
#pragma GCC unroll 8
        for (int i = 0; i < span / 2; i++) {
            next[i] = SHUFFLE(v[2 * i], v[2 * i + 1], EVENS);
            next[span / 2 + i] = SHUFFLE(v[2 * i], v[2 * i + 1], ODDS);
        }
#pragma GCC unroll 16
        for (int i = 0; i < span; i++) v[i] = next[i];
    }
}

/* The inverse of unzip. */
FV_INLINE void zip(vf *v, int span) {
#pragma GCC unroll 4
    for (int done = 1; done < span; done *= 2) {
        vf next[LANES];
#pragma GCC unroll 8
        for (int i = 0; i < span / 2; i++) {
            next[2 * i] = SHUFFLE(v[i], v[span / 2 + i], ZIP_LOW);
            next[2 * i + 1] = SHUFFLE(v[i], v[span / 2 + i], ZIP_HIGH);
        }
#pragma GCC unroll 16
        for (int i = 0; i < span; i++) v[i] = next[i];
    }
}

/* As zip, with whole groups for lanes. */
FV_INLINE void zip_groups(vf *v, int span) {
#define GROUP_ZIP_LOW(i) ((i) / 8 * 4 + (i) % 4 + (i) / 4 % 2 * LANES)
#define GROUP_ZIP_HIGH(i) (GROUP_ZIP_LOW(i) + LANES / 2)
#pragma GCC unroll 2
    for (int done = 1; done < span && GROUPS > 1; done *= 2) {
        vf next[4];
#pragma GCC unroll 2
        for (int i = 0; i < span / 2; i++) {
            next[2 * i] = SHUFFLE(v[i], v[span / 2 + i], GROUP_ZIP_LOW);
            next[2 * i + 1] = SHUFFLE(v[i], v[span / 2 + i], GROUP_ZIP_HIGH);
        }
#pragma GCC unroll 4
        for (int i = 0; i < span; i++) v[i] = next[i];
    }
}

/* These stay within groups. */
#define LOW_LANES(i) ((i) / 4 * 4 + (i) % 4 / 2 + (i) % 2 * LANES)
#define HIGH_LANES(i) (LOW_LANES(i) + 2)
#define EVEN_LANES(i) ((i) / 4 * 4 + (i) % 2 * 2 + (i) % 4 / 2 * LANES)
#define ODD_LANES(i) (EVEN_LANES(i) + 1)

/* Each group of four vectors, as a square of its own. The results go `step` apart. */
FV_INLINE void transpose_groups(vf *out, int step, const vf *v) {
    vf low[2] = {SHUFFLE(v[0], v[2], LOW_LANES), SHUFFLE(v[1], v[3], LOW_LANES)};
    vf high[2] = {SHUFFLE(v[0], v[2], HIGH_LANES), SHUFFLE(v[1], v[3], HIGH_LANES)};
    out[0] = SHUFFLE(low[0], low[1], LOW_LANES), out[step] = SHUFFLE(low[0], low[1], HIGH_LANES);
    out[2 * step] = SHUFFLE(high[0], high[1], LOW_LANES), out[3 * step] = SHUFFLE(high[0], high[1], HIGH_LANES);
}

/* Of LANES vectors, in place. */
FV_INLINE void transpose(vf *v) {
    vf quads[LANES];
#pragma GCC unroll 4
    for (int g = 0; g < GROUPS; g++) transpose_groups(quads + g, GROUPS, v + 4 * g);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        zip_groups(quads + i * GROUPS, GROUPS);
#pragma GCC unroll 4
        for (int g = 0; g < GROUPS; g++) v[4 * g + i] = quads[i * GROUPS + g];
    }
}

#endif
