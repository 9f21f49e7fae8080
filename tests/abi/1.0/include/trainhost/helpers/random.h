/* th_host.random as a function that a compiler can inline. It is part of the stored format: a
 * resumed run must draw what the first one would have. */
#ifndef TRAINHOST_HELPERS_RANDOM_H
#define TRAINHOST_HELPERS_RANDOM_H

#include <stdint.h>

#ifdef __CUDACC__
#define TH_RANDOM_INLINE static inline __host__ __device__
#else
#define TH_RANDOM_INLINE static inline
#endif

/* SplitMix64's finaliser. */
TH_RANDOM_INLINE uint64_t th_random_mix(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    x = (x ^ x >> 27) * UINT64_C(0x94D049BB133111EB);
    return x ^ x >> 31;
}

TH_RANDOM_INLINE uint64_t th_random(uint64_t key, uint64_t counter)
{
    const uint64_t golden = UINT64_C(0x9E3779B97F4A7C15);
    return th_random_mix(th_random_mix(key + golden) + (counter + 1) * golden);
}

#endif
