/* A deadline for a library's call that has none. One at a time. */
#ifndef CORE_RANKS_WATCHDOG_H
#define CORE_RANKS_WATCHDOG_H

/* Unless it is stopped in time, it says the constant text `complaint` and ends the process. */
void watchdog_start(double seconds, int exit_status, const char *complaint);

/* The same, and meanwhile its thread calls `patrol` ten times a second. A text that this returns
 * takes the complaint's place, and leaves the call at most `grace` more seconds. */
typedef const char *(*watchdog_patrol)(const void *user);
void watchdog_start_patrol(double seconds, int exit_status, const char *complaint,
                           watchdog_patrol patrol, const void *user, double grace);

void watchdog_stop(void);

#endif
