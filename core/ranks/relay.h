/* One voice for all ranks: the others' warnings go to the leader with the next meeting, and it says
 * those that are new. Their other messages repeat the leader's, and are dropped. A rank that is
 * long overdue, as when it retries a store, prints its warnings itself. */
#ifndef CORE_RANKS_RELAY_H
#define CORE_RANKS_RELAY_H

#include "base/text.h"

/* A rank is overdue once its last meeting is `overdue_seconds` ago. */
void relay_begin(int rank, double overdue_seconds);

/* From now on every rank speaks for itself. */
void relay_end(void);

/* Moves the waiting warnings to the end of the buffer. */
void relay_take(buffer *into);

/* For the leader, with what another rank took. */
void relay_repeat(int rank, const char *relay, size_t bytes);

#endif
