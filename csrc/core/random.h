/* A stream of random numbers for one sample in one epoch (SplitMix64). */
#ifndef FOVEAL_RANDOM_H
#define FOVEAL_RANDOM_H

#include "core.h"

typedef struct {
    uint64_t state;
} fv_random;

static inline uint64_t fv_random_bits(fv_random *random) {
    uint64_t z = random->state += 0x9E3779B97F4A7C15u;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9u;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBu;
    return z ^ (z >> 31);
}

/* Each key is mixed in separately, so that (epoch 1, index 0) and (epoch 0, index 1) share nothing. */
static inline fv_random fv_random_for(uint64_t seed, uint64_t epoch, uint64_t index) {
    fv_random random = {seed};
    random.state = fv_random_bits(&random) ^ epoch;
    random.state = fv_random_bits(&random) ^ index;
    random.state = fv_random_bits(&random);
    return random;
}

/* Uniform in [0, 1). */
static inline float fv_random_unit(fv_random *random) { return (float)(fv_random_bits(random) >> 40) * 0x1p-24f; }

/* Uniform in [-reach, reach). */
static inline float fv_random_within(fv_random *random, float reach) { return (2 * fv_random_unit(random) - 1) * reach; }

static inline bool fv_random_chance(fv_random *random, float probability) { return fv_random_unit(random) < probability; }

#endif
