/* The random numbers of one transform for one sample. A resumed run must draw what the first one
 * would have, so neither these functions nor the order of a transform's draws may change. */
#ifndef IMAGE_DRAWS_H
#define IMAGE_DRAWS_H

#include <trainhost/plugin.h>

typedef struct draws {
    const th_host *host;
    uint64_t key;
    uint64_t counter;
} draws;

typedef struct interval {
    double low, high;
} interval;

static inline draws draws_begin(const th_host *host, uint64_t key)
{
    return (draws){.host = host, .key = key};
}

/* From 0 to count - 1. */
static inline int64_t draw_index(draws *from, int64_t count)
{
    return (int64_t)(from->host->random(from->key, from->counter++) % (uint64_t)count);
}

/* Uniform, and below `high` unless that is `low`. */
static inline double draw_real(draws *from, interval range)
{
    const int64_t steps = INT64_C(1) << 53;
    return range.low + (range.high - range.low) * ((double)draw_index(from, steps) / (double)steps);
}

/* An option with two items. */
static inline th_status interval_read(const th_options *options, const char *name, interval *range,
                                      th_error *error)
{
    *range = (interval){options->real(options, name, 0), options->real(options, name, 1)};
    if (range->low > range->high)
        return th_fail(error, TH_INVALID, "%s is [%g, %g]; the lower bound goes first", name,
                       range->low, range->high);
    return TH_OK;
}

#endif
