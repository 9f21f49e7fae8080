/* What makes a run this run: its model, task, data, seed, batch size, optimizer and schedule. Where
 * the data is stored is no part of it. */
#ifndef CORE_CHECKPOINT_IDENTITY_H
#define CORE_CHECKPOINT_IDENTITY_H

#include "base/json.h"
#include "data/plan.h"
#include "engine/engine.h"

/* Of an engine that trains. `doubts` is the DOUBTS_VERSION that the run began under. */
json_t *identity_describe(const engine *model, int doubts);
int identity_doubts(const json_t *identity);

/* The defaults that the run keeps (config/kept.h). The caller releases them. */
json_t *identity_kept(const json_t *identity);

/* What the task was told of [train]'s classes when the run began, or NULL. */
const json_t *identity_class_counts(const json_t *identity);

/* The names of the tensors that a LoRA run trains beside its adapters; NULL for another run. */
json_t *identity_trained_whole(const json_t *identity);

/* Whether that start recomputed activations. No comparison looks at it. */
bool identity_recomputes(const json_t *identity);

/* Zeroed, nothing may differ. */
typedef struct leniency {
    bool changes; /* of the optimizer and the schedule, and of what a rebuilt plugin describes */
    enum mending shards;
} leniency;

/* TH_INVALID, naming each difference, unless they agree. `where` is the stored run; a `foreign` one
 * is the checkpoint that [checkpoint] resume leads to. */
th_status identity_compare(const json_t *stored, const json_t *current, leniency allowed,
                           const char *where, bool foreign, th_error *error);

/* The plan of "train" or "eval" (data/plan.h), or NULL. */
const json_t *identity_plan(const json_t *identity, const char *section);

/* Whether that split has gained or lost samples. */
bool identity_is_resized(const json_t *stored, const json_t *current, const char *section);

/* Whether each group has the plugin that it had, or if it is new the one that [optimizer] had. */
bool identity_has_same_optimizers(const json_t *stored, const json_t *current);

/* Whether both have the same value for a key such as "optimizer.plugin". */
bool identity_agrees(const json_t *stored, const json_t *current, const char *key);

#endif
