/* Stored weights, and what it takes to use them on inputs that come from no data set. */
#ifndef CORE_CLI_STORED_MODEL_H
#define CORE_CLI_STORED_MODEL_H

#include "checkpoint/checkpoint.h"
#include "cli/arguments.h"
#include "train/job.h"

/* `choice` is the value of --checkpoint, or NULL. The caller closes `saved`, also after a failure.
 */
th_status stored_weights_find(const job *work, const char *choice, checkpoint *saved,
                              th_error *error);

/* It must not move while it is open. */
typedef struct stored_model {
    job work; /* its `eval` has the transforms but no shards, and `named` the classes' names */
    checkpoint saved;
    split_config keys; /* [eval]'s, or else [train]'s without the random transforms */
    bool knows_shapes; /* `work.eval` has those that the metadata or the transforms give */
} stored_model;

/* Opens the job of a zeroed model: from -c, or without that from the weights of --checkpoint. */
th_status stored_model_begin(stored_model *model, workspace *space, const arguments *given,
                             th_error *error);

/* After that. It looks at [train]'s source only where the
 * weights have no metadata. The caller closes it, also after a failure. */
th_status stored_model_open(stored_model *model, const char *choice, th_error *error);
void stored_model_close(stored_model *model);

#endif
