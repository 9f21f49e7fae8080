#ifndef CORE_BASE_NONCE_H
#define CORE_BASE_NONCE_H

#include "base/text.h"

#include <internal/clock.h>
#include <inttypes.h>
#include <sys/random.h>
#include <unistd.h>

/* 32 hexadecimal digits that no other process will draw. */
static inline phrase nonce_new(void)
{
    uint64_t bits[2];
    if (getrandom(bits, sizeof bits, 0) != sizeof bits) {
        bits[0] = (uint64_t)time(NULL) << 32 | (uint64_t)getpid();
        bits[1] = (uint64_t)(clock_now() * 1e9);
    }
    phrase nonce;
    snprintf(nonce.text, sizeof nonce.text, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
    return nonce;
}

#endif
