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

/* Runs a model's program on a fixed batch, and returns the sum of the losses. */
float rig_run_model(const rig *on, const model_recipe *recipe, int64_t batch_size, uint64_t key,
                    bool accumulate);

/* `got` may be off by 1e-4 of the largest expected value. */
void require_close(const char *what, const float *got, const float *expected, int64_t count);

/* The backend updates as the reference does. False where this machine cannot run it. */
bool optimizer_compare(const plugin *optimizer, const options *keys, const plugin *backend);

#endif
