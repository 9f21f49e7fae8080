/* The model and the optimizer, compiled by a backend for the batch sizes of a run. */
#ifndef CORE_ENGINE_ENGINE_H
#define CORE_ENGINE_ENGINE_H

#include "data/loader.h"
#include "engine/all_reduce.h"
#include "graph/graph.h"
#include "profile/profile.h"

typedef struct program {
    graph *graph;
    int64_t batch_size; /* 0 for the update */
    void *plan;
} program;

/* Sums over rows of scores: one for a sample, or one for each position in it. */
typedef struct tally {
    double loss;
    int64_t correct;
    int64_t in_top5; /* only where the engine has `scores` */
    int64_t rows;
    int64_t samples;
} tally;

/* Zeroed, it is closed. It must not move while it is open. */
typedef struct engine {
    const run_config *config;
    variables variables;
    int64_t classes;
    const split *train; /* either may be NULL */
    const split *eval;
    LIST(program) programs;
    uint32_t model_hash, optimizer_hash; /* of their graphs, where it trains */
    int64_t microbatch;
    int64_t *counters; /* the values of the variables that are counters */
    float *scores; /* [samples, classes] of the last batch evaluated; NULL unless a sample has one
                      class */
    const th_backend *table;
    void *backend;
    bool is_checked; /* against the processor */

    /* Of a device. */
    void *pinned;
    uint64_t pinned_bytes;
    tally totals[TH_FETCHES]; /* as a ring, which these count along: */
    int64_t requested, received, completed;

    all_reduce reduce;  /* open where several ranks train */
    profiler *profiler; /* NULL unless [run] profile */
} engine;

/* Describes and compiles, but allocates nothing large. Either split may be NULL. The caller closes
 * the engine, also after a failure. */
th_status engine_open(engine *model, const run_config *config, int64_t classes, const split *train,
                      const split *eval, th_error *error);
void engine_close(engine *model);

/* Allocates the state, which is then to be initialised or loaded. The first call is a meeting. */
th_status engine_reserve(engine *model, th_error *error);

/* Gives the optimizer's state, or else the model's variables, their first values. */
th_status engine_initialize(engine *model, bool optimizer, th_error *error);

/* Copy one variable's values: floats, or a counter's int64. */
th_status engine_read(const engine *model, const variable *stored, void *values, th_error *error);
th_status engine_write(engine *model, const variable *stored, const void *values, th_error *error);

/* Runs a batch in microbatches and adds to `total`. TH_PROGRAM_TRAIN leaves the gradients of the
 * whole batch's mean loss, and every rank must come to it; `step` is for its randomness. */
th_status engine_run(engine *model, uint32_t kind, int64_t step, const batch *samples, tally *total,
                     th_error *error);

/* A device leaves a training batch's loss and right answers out of `total`. This waits for those of
 * the oldest such batch, which cover all ranks, and puts them in. Two batches may be incomplete. */
th_status engine_complete(engine *model, tally *total, th_error *error);

/* Whether it pays to run the next batch before completing this one. */
bool engine_runs_ahead(const engine *model);

/* Lets a device read batches straight from this memory, until `engine_end_training`. Such a batch
 * is in use until `engine_release_batch` returns. */
th_status engine_pin(engine *model, void *batches, uint64_t bytes, th_error *error);
th_status engine_release_batch(const engine *model, th_error *error);
void engine_end_training(engine *model);

/* The optimizer's step `step`, from 1. */
th_status engine_update(engine *model, int64_t step, double rate, th_error *error);

/* Whether the loss takes the targets as weights, so that they need not be classes. */
bool engine_has_soft_targets(const engine *model);

int64_t engine_parameter_count(const engine *model);

#endif
