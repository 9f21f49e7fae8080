/* The engine's programs: describing them, finding them, and running one. */
#ifndef CORE_ENGINE_PROGRAMS_H
#define CORE_ENGINE_PROGRAMS_H

#include "engine/engine.h"

/* Those of a run's usual batches, and the update. */
th_status programs_describe(engine *model, th_error *error);

/* Adds those that the microbatches of a batch still lack. They are yet to be compiled. */
th_status programs_describe_batch(engine *model, uint32_t kind, int64_t count, th_error *error);

/* Compiles those that have no plan. */
th_status programs_compile(engine *model, th_error *error);

/* With the batch size 0, the first of the kind. NULL where there is none. */
const program *programs_find(const engine *model, uint32_t kind, int64_t batch_size);

th_status programs_run(const engine *model, const program *chosen, const th_run *run,
                       th_error *error);

/* For the engine's backend. */
model_recipe programs_recipe(const engine *model, uint32_t kind);

static inline const split *programs_data(const engine *model, uint32_t kind)
{
    return kind == TH_PROGRAM_TRAIN ? model->train : model->eval;
}

#endif
