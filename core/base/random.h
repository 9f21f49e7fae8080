/* Counter-based randomness: each number is a function of a key and a counter, so there is no state
 * to save, and threads cannot change what anything gets. These functions are part of the stored
 * format: a resumed run must draw what the first one would have. */
#ifndef CORE_BASE_RANDOM_H
#define CORE_BASE_RANDOM_H

#include <trainhost/helpers/random.h>

enum random_purpose {
    RANDOM_INITIALIZE = 1,
    RANDOM_ORDER = 2,
    RANDOM_TRANSFORM = 3,
    RANDOM_MODEL = 4,
    RANDOM_PACK = 5,
    RANDOM_MIX = 6,
    RANDOM_GENERATE = 7,
    RANDOM_HOLDOUT = 8,
};

/* 64 uniform bits, which also serve as a further key. */
static inline uint64_t random_bits(uint64_t key, uint64_t counter)
{
    return th_random(key, counter);
}

/* The same for a text in place of the counter. */
static inline uint64_t random_of_text(uint64_t key, const char *text)
{
    do
        key = random_bits(key, (unsigned char)*text);
    while (*text++);
    return key;
}

#endif
