/* A compiled program, and running it. */
#ifndef PJRT_PLAN_H
#define PJRT_PLAN_H

#include "module.h"

typedef struct plan {
    struct plan *next;
    const th_program *program;
    module ports;
    PJRT_LoadedExecutable *executable;
    uint64_t work_bytes; /* on each device */

    /* Of a run; the first three by replica, and then by port. */
    PJRT_Buffer **arguments, **results;
    PJRT_Event **downloads;
    uint64_t *sample_keys;
} plan;

/* `made` is zeroed, and needs `plan_free` also after a failure. */
th_status plan_compile(plan *made, const th_program *program, stored *all, bool in_bf16,
                       th_error *error);
void plan_free(plan *made, const devices *on);

/* It waits only for outputs. */
th_status plan_run(plan *running, stored *all, const th_host *host, const th_run *first,
                   th_error *error);

#endif
