/* A schedule gives each step's learning rate. The host multiplies it by the warm-up's ramp. */
#ifndef TRAINHOST_SCHEDULE_H
#define TRAINHOST_SCHEDULE_H

#include "options.h"

#define TH_SCHEDULE_STATE 8

typedef struct th_schedule_context {
    uint32_t size;
    uint32_t reserved;
    const th_options *options;
    double base_rate;     /* the optimizer's `lr` */
    int64_t total_steps;  /* of the whole run, warm-up included */
    int64_t warmup_steps; /* may exceed total_steps */
    double *state; /* TH_SCHEDULE_STATE finite values, 0 at first, saved with each checkpoint */
#if TH_TARGET_SDK >= 2
    int64_t higher_is_better; /* in `observe`: 1 where the task says so of the metric, else 0 */
#endif
} th_schedule_context;

typedef struct th_schedule {
    uint32_t size;
    uint32_t reserved;

    /* Main thread. The rate after `step` finished steps; it leaves the state as it is. */
    double (*rate)(const th_schedule_context *context, int64_t step);

    /* Optional; main thread, after each evaluation. `value` is the metric that the schedule's
     * option `monitor` names, and need not be finite. The host refuses a run that lacks it. */
    void (*observe)(const th_schedule_context *context, double value);
#if TH_TARGET_SDK >= 2
    /* Optional, and used where the schedule's option `cycle_momentum` is true. Like `rate`, for the
     * optimizers' momentum or first beta. */
    double (*momentum)(const th_schedule_context *context, int64_t step);
#endif
} th_schedule;

#endif
