/* SIGTERM, SIGINT, SIGHUP and SIGUSR1 all mean "save and exit 75". */
#ifndef CORE_BASE_STOP_H
#define CORE_BASE_STOP_H

#include <signal.h>
#include <stdbool.h>
#include <trainhost/plugin.h>

#define STOPPED_EARLY "stopped before training began; the same command starts again"

sigset_t stop_signals(void);

/* While this is the only thread. From now on such a signal ends the process at once: there is
 * nothing to save yet. */
th_status stop_catch_signals(th_error *error);

/* From now on it is only noted, except for a second Ctrl-C. */
void stop_defer_signals(void);

/* `trainhost stop` has asked through the store, which counts as a signal of that name. */
void stop_request(void);

/* The name of the signal that came, or NULL. */
const char *stop_signal(void);

/* Whether a text starts with such a name. */
bool stop_names_signal(const char *text);

/* Any thread. A stop has a deadline, which is put off by each piece that is stored, and for as long
 * as the CPU computes, since that always ends. */
void stop_note_progress(void);
void stop_note_computing(bool is_computing);

/* When there was last such progress, on clock_now(). */
double stop_progress_time(void);

#endif
