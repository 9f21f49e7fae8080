/* Runs stored weights on samples that a command has made. */
#ifndef CORE_CLI_INFERENCE_H
#define CORE_CLI_INFERENCE_H

#include "stored_model.h"

/* Compiles the model anew unless it has room for `count` samples of these shapes. `work.eval` then
 * has the shapes, and in `samples` the room. */
th_status inference_fit(stored_model *model, const th_shape *shapes, int input_count, int64_t count,
                        th_error *error);

/* For a batch that fills the room. `*outputs` has a pointer for each of the model's; use free() on
 * it alone, also after a failure. */
th_status inference_run(stored_model *model, const batch *samples, float ***outputs,
                        th_error *error);

/* The length of a sample for so many tokens: less where the model takes no more, and the trained
 * length for a model that has no other. 0 where that is unknown. */
int64_t inference_length(const stored_model *model, int64_t tokens);

#endif
