/* Says what the program is waiting for, once that has taken two seconds. While the cause stays the
 * same, also over several waits, the lines come ever more rarely, down to one a minute. Of waits
 * within each other, the latest is told. Any thread. */
#ifndef CORE_BASE_PROGRESS_H
#define CORE_BASE_PROGRESS_H

#include <trainhost/plugin.h>

typedef struct progress_note progress_note;
struct progress_note {
    const char *unit;     /* of the counts, in the plural */
    _Atomic int64_t done; /* since it began */
    _Atomic int64_t left; /* 0 where that is unknown */

    char *doing;
    double since;
    uint64_t bytes_before;
    progress_note *earlier;
};

/* The caller sets `unit` and `left`, if it counts. The wait must not move until it has ended. */
TH_PRINTF(2, 3) void progress_begin(progress_note *wait, const char *format, ...);
void progress_end(progress_note *wait);

static inline void progress_step(progress_note *wait)
{
    wait->done++;
    wait->left--;
}

/* Data has come from a store; every wait tells how much. */
void progress_add_bytes(uint64_t bytes);

#endif
