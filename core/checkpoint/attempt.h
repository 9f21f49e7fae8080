/* Each start of a run claims the next attempts/N. N is in the name of every checkpoint and log that
 * it writes, and a start that sees a higher N gives way. */
#ifndef CORE_CHECKPOINT_ATTEMPT_H
#define CORE_CHECKPOINT_ATTEMPT_H

#include "checkpoint/layout.h"

typedef struct attempt {
    storage *stores;
    const char *folder; /* the run's */
    int64_t number;
    /* Of its claim. A run that begins after this one's folder was deleted has the same numbers. */
    phrase nonce;
    th_object claim;
} attempt;

/* The highest attempt so far; 0 for none. */
th_status attempt_find_highest(storage *stores, const char *folder, int64_t *number,
                               th_error *error);

/* The same, and the identity of the last readable one (or NULL). */
th_status attempt_find_last(storage *stores, const char *folder, int64_t *number, json_t **identity,
                            th_error *error);

/* TH_CONFLICT where another start was faster. */
th_status attempt_claim(attempt *start, const json_t *identity, th_error *error);

/* Replaces the identity in a start's own claim. */
th_status attempt_update(const attempt *start, const json_t *identity, th_error *error);

/* What tells this run from any other, even of the same name: the nonce of its oldest claim. */
th_status attempt_run_id(const attempt *start, phrase *id, th_error *error);

/* TH_CONFLICT where its claim is gone, or is another start's: then it may write nothing there. */
th_status attempt_check_claim(const attempt *start, th_error *error);

/* The same, and also where a later start has taken over. */
th_status attempt_check(const attempt *start, th_error *error);

#endif
