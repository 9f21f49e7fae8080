/* Calls the other ranks to the next meeting. Without it, one that waits for a store would learn of
 * another's signal or failure only once the store has answered. Any thread. */
#ifndef CORE_RANKS_ALARM_H
#define CORE_RANKS_ALARM_H

#include "ranks/team.h"

/* Starts a thread that listens, and that raises the alarm by itself once a signal has come.
 * `place` follows the signal's name in the cause. */
th_status alarm_start(const channel *link, phrase place, th_error *error);
void alarm_stop(void);

void alarm_raise(const char *cause);

/* The first cause that this rank has raised or heard, or NULL. */
const char *alarm_cause(void);

/* The alarm of a rank that will come to no further meeting. It cancels the others' waits for it,
 * unless another alarm has spread before. */
void alarm_raise_loss(const char *cause);

/* The first such cause that this rank has raised or heard, or NULL. */
const char *alarm_loss(void);

#endif
