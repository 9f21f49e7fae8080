/* Standard error, such that a reader who has stopped reading cannot keep a run from saving. */
#ifndef CORE_BASE_STDERR_H
#define CORE_BASE_STDERR_H

/* While this is the only thread: replaces stdio's `stderr`, for the plugins too. */
void stderr_open(void);

/* From now on, what its reader does not take within a second is dropped. */
void stderr_stop_waiting(void);

/* Says the text if it can, and ends the process. It takes no lock that a stuck thread may hold. */
__attribute__((noreturn)) void stderr_exit(const char *text, int exit_status);

#endif
