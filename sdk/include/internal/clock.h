#ifndef INTERNAL_CLOCK_H
#define INTERNAL_CLOCK_H

#include <time.h>

static inline double clock_read(clockid_t which)
{
    struct timespec now;
    clock_gettime(which, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Seconds on CLOCK_MONOTONIC, which never steps back. */
static inline double clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

static inline double clock_since_1970(void)
{
    return clock_read(CLOCK_REALTIME);
}

static inline struct timespec clock_timespec(double seconds)
{
    time_t whole = (time_t)seconds;
    return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

static inline void clock_sleep(double seconds)
{
    struct timespec pause = clock_timespec(seconds);
    if (seconds > 0)
        nanosleep(&pause, NULL);
}

#endif
