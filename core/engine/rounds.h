/* Cuts a rank's batch into a part for each device, and those into microbatches. In a round the
 * devices whose next microbatch is the largest run it side by side. */
#ifndef CORE_ENGINE_ROUNDS_H
#define CORE_ENGINE_ROUNDS_H

#include "engine/engine.h"

typedef struct rounds {
    const engine *model;
    uint32_t kind;
    const batch *samples;
    int64_t next[TH_MAX_DEVICES], end[TH_MAX_DEVICES]; /* of each device's samples */
    float shares[TH_MAX_DEVICES];                      /* of the batch */
    int64_t done;

    /* The current round. Its runs are linked, and have their inputs and first samples. */
    const program *chosen;
    uint32_t count;
    th_run runs[TH_MAX_DEVICES];
    const void *inputs[TH_MAX_DEVICES][MAX_INPUTS + 1];
} rounds;

/* The engine has the batch's programs. */
void rounds_begin(rounds *all, const engine *model, uint32_t kind, const batch *samples);

/* Each run starts as a copy of `like`. False after the last round. */
bool rounds_next(rounds *all, const th_run *like);

/* Where in the batch a run's samples begin. */
static inline int64_t rounds_first(const rounds *all, const th_run *run)
{
    return run->first_sample - all->samples->before;
}

#endif
