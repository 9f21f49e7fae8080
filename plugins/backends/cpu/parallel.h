/* The backend's only use of threads. */
#ifndef CPU_PARALLEL_H
#define CPU_PARALLEL_H

#include <stdint.h>

typedef struct workers workers;

/* The caller's thread and `threads - 1` more, or as many as can be started. NULL without memory. */
workers *workers_start(int threads);

/* NULL is allowed. */
void workers_stop(workers *team);

/* Calls `work` once for each task; with a NULL team, on the caller's thread alone. Whichever thread
 * is free takes the next task, so `thread` may pick scratch memory but must not show in a result. A
 * library that `work` calls sees a single thread. */
void parallel_for(workers *team, int64_t tasks,
                  void (*work)(void *context, int64_t task, int thread), void *context);

#endif
