/* Whether another start is alive. That is judged by seeing its heartbeat change, never by the
 * beat's time, since clocks differ. */
#ifndef CORE_CHECKPOINT_WATCH_H
#define CORE_CHECKPOINT_WATCH_H

#include "checkpoint/heartbeat.h"

#define SILENCE_SECONDS 13 /* after which a start counts as dead */
#define LOOK_SECONDS 0.5   /* between two looks at one run */

/* The caller sets the first two members, and frees it with watch_end. */
typedef struct run_watch {
    storage *stores;
    const char *folder;
    json_t *beat;      /* as last read; NULL for none */
    double changed_at; /* when it was first seen so */
    double looked_at;
} run_watch;

/* Reads the heartbeat again. A missing or damaged one is no failure. */
th_status watch_look(run_watch *watch, th_error *error);
void watch_end(run_watch *watch);

static inline double watch_silence(const run_watch *watch)
{
    return watch->looked_at - watch->changed_at;
}

/* The beat may be NULL. */
bool beat_has_state(const json_t *beat, const char *state);

/* It says that its start is running, and that is not known to be a process which has ended. */
bool beat_may_live(const json_t *beat);

static inline bool watch_may_live(const run_watch *watch)
{
    return beat_may_live(watch->beat) && watch_silence(watch) < SILENCE_SECONDS;
}

/* "attempt 2 on HOST, at step 10 of 938" */
phrase beat_describe(const json_t *beat);

/* Waits while another start of the run is alive. STATUS_STOPPED where that goes on too long. */
th_status watch_await_end(storage *stores, const char *folder, th_error *error);

#endif
