/* The model, the task and the optimizer, compiled by a backend for the batch sizes of a run. */
#ifndef CORE_ENGINE_ENGINE_H
#define CORE_ENGINE_ENGINE_H

#include "data/loader.h"
#include "engine/all_reduce.h"
#include "graph/model_program.h"
#include "profile/profile.h"

typedef struct program {
    model_program made;         /* the update has only the graph */
    int64_t batch_size;         /* 0 for an update */
    const component *optimizer; /* of an update, but for that of the average */
    bool is_norm;               /* it is no part of the step, and finds the gradients' norm */
    void *plan;
} program;

/* Sees the model's first output for each sample that is evaluated. */
typedef struct sample_watcher {
    th_status (*see)(void *user, const batch *samples, int64_t index, const th_array *output,
                     th_error *error);
    void *user;
} sample_watcher;

/* Zeroed, it is closed. It must not move while it is open. */
typedef struct engine {
    const run_config *config;
    variables variables;
    const bound_task *task;
    const split *train; /* either may be NULL */
    const split *eval;
    bool predicts;                 /* it has the model alone, for the shapes of `eval` */
    const sample_watcher *watcher; /* or NULL */
    bool recomputes;               /* its training programs do, for their activations */
    LIST(program) programs;
    uint32_t model_hash, task_hash, optimizer_hash; /* of their graphs, where it trains */
    int64_t microbatch;                             /* on one device */
    uint32_t devices;    /* among which it divides a batch, as the ranks do */
    int64_t *counters;   /* the values of the variables that are counters */
    char *mixed_targets; /* of a training batch, where the task mixes */
    float *evaluated;    /* the sums of a microbatch, for each device */
    const th_backend *table;
    void *backend;

    all_reduce reduce;  /* open where several ranks train */
    profiler *profiler; /* NULL unless [run] profile */
} engine;

/* For the model alone, and for no backend. */
model_recipe engine_recipe(const run_config *config, const bound_task *task, const split *data);

lora_recipe engine_lora(const run_config *config);

/* "[3, 32, 32] and [5]". The caller frees it. */
char *engine_input_shapes(const split *data);

/* Says in a failed description's message which model and samples it was, and returns `status`. */
th_status engine_blame_model(const run_config *config, const split *data, th_status status,
                             th_error *error);

/* Describes and compiles, but allocates nothing large. The caller has set `config`, `task`, the
 * splits, `predicts`, `recomputes` and `watcher`, and closes the engine, also after a failure. */
th_status engine_open(engine *model, th_error *error);
void engine_close(engine *model);

/* Makes it one that `recomputes`, and compiles again. It may follow an `engine_open` that has set
 * `table`, and then failed for lack of memory. */
th_status engine_recompute(engine *model, th_error *error);

/* Allocates the state, which is then to be initialised or loaded. It is a meeting. */
th_status engine_reserve(engine *model, th_error *error);

/* Gives the optimizer's state, or else the model's variables, their first values. */
th_status engine_initialize(engine *model, bool optimizer, th_error *error);
th_status engine_initialize_one(engine *model, const variable *fresh, th_error *error);

/* Copy one variable's values: floats, or a counter's int64. Of one that is averaged, they read
 * the average, and write the value for training too. */
th_status engine_read(const engine *model, const variable *stored, void *values, th_error *error);
th_status engine_write(engine *model, const variable *stored, const void *values, th_error *error);

/* The sums and metrics of TH_PROGRAM_TRAIN or TH_PROGRAM_EVALUATE. It holds until the next batch.
 */
const objective *engine_objective(const engine *model, uint32_t kind);

/* Runs a batch in microbatches, and leaves the gradients for `engine_update`. Every rank must come
 * to it; `step` is for its randomness. To `totals` it adds only this rank's constant sums. */
th_status engine_train(engine *model, int64_t step, const batch *samples, bool wants_norm,
                       double *totals, th_error *error);

/* Waits for the other sums of the oldest training batch, which cover all ranks, and puts them in.
 * It follows the batch at once, unless the engine runs ahead: then two may be incomplete. `norm` is
 * that of the gradients before clipping, if the batch wanted it. */
th_status engine_complete(engine *model, double *totals, double *norm, th_error *error);

/* Adds this rank's sums to `totals`. */
th_status engine_evaluate(engine *model, const batch *samples, double *totals, th_error *error);

/* Where it `predicts`: fills each of the model's outputs, [samples, ...]. */
th_status engine_predict(engine *model, const batch *samples, float *const *outputs,
                         th_error *error);

/* Whether it pays to run the next batch before completing this one. */
bool engine_runs_ahead(const engine *model);

/* Whether the images of TH_PROGRAM_TRAIN or TH_PROGRAM_EVALUATE may come as bytes. */
bool engine_takes_bytes(const engine *model, uint32_t kind);

/* Lets a device read batches straight from this memory, until `engine_end_training`. Such a batch
 * is in use until `engine_release_batch` returns. */
th_status engine_pin(engine *model, void *batches, uint64_t bytes, th_error *error);
th_status engine_release_batch(const engine *model, th_error *error);
void engine_end_training(engine *model);

/* The optimizers' step `step`, from 1. `rate` is that of [optimizer]; `momentum` counts only where
 * the schedule cycles it. */
th_status engine_update(engine *model, int64_t step, double rate, double momentum, th_error *error);

bool engine_cycles_momentum(const engine *model);

int64_t engine_parameter_count(const engine *model);
int64_t engine_trained_count(const engine *model);

#endif
