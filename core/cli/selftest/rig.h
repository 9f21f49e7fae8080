/* One program on one backend, for the suites that compute. These fail the running check. */
#ifndef CORE_CLI_SELFTEST_RIG_H
#define CORE_CLI_SELFTEST_RIG_H

#include "graph/model_program.h"
#include "selftest.h"

typedef struct rig {
    const variables *all;
    const graph *built;
    const plugin *backend;
    void *instance;
    void *plan;
} rig;

/* An installed backend. */
const plugin *rig_backend(const char *name);

/* Compiles the program, and gives the variables their first values. False, with check_error, where
 * this machine cannot run the backend. */
bool rig_open(rig *on, const plugin *backend, const variables *all, const graph *built);
void rig_close(rig *on);

/* All of TH_PLACE_STATE or TH_PLACE_GRADIENT. The caller frees what is read. */
float *rig_read(const rig *on, uint32_t place);
void rig_write(const rig *on, uint32_t place, const float *values);

/* With one input, and as yet without a task. */
model_recipe rig_recipe(const th_model *model, th_shape sample, th_shape target, int64_t classes);

/* Gives it one. Neither may move afterwards. */
void rig_bind_task(model_recipe *recipe, bound_task *task, const plugin *part);

/* Fixed samples, from the one numbered `first`. They are kept. */
void *rig_make_input(const model_recipe *recipe, int64_t first, int64_t count);
void *rig_make_target(const model_recipe *recipe, int64_t first, int64_t count);

/* Runs the program on those, and returns its totals, which are kept. */
const double *rig_run_model(const rig *on, const model_recipe *recipe, const model_program *made,
                            int64_t first, uint64_t key, bool accumulate);

/* Moves the parameters by `length` against the gradient, and notes which variables have one. */
void rig_descend(const rig *on, double length, bool *has_gradient);

/* `got` may be off by 1e-4 of the largest expected value. */
void require_close(const char *what, const float *got, const float *expected, int64_t count);

/* The backend updates as the reference does. False where this machine cannot run it. */
bool optimizer_compare(const plugin *optimizer, const options *keys, const plugin *backend);

#endif
