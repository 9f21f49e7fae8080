/* Puts stored tensors into the engine, in little more memory than that has. */
#ifndef CORE_CHECKPOINT_WEIGHTS_H
#define CORE_CHECKPOINT_WEIGHTS_H

#include "checkpoint/weights_file.h"
#include "engine/engine.h"

/* Verifies a checkpoint's file. Where it fits `model`, which may be NULL, the same pass loads it,
 * and `weights_load` then has nothing left to do. */
th_status weights_preload(weights *stored, engine *model, bool optimizer, th_error *error);

/* The others first bring the model's tensors in `file.entries` to its names: weights_names.h. They
 * merge a LoRA checkpoint's adapters, unless they resume it. */

/* Whether the file holds just the optimizer's state, or else just the model's variables, by name
 * and shape. Counters may be missing. The error lists the differences. */
th_status weights_match(weights *stored, const variables *all, bool optimizer, th_error *error);

/* Checks that they match and are finite, and writes them. The file may have further tensors that
 * [model] skip_weights names. */
th_status weights_load(weights *stored, engine *model, bool optimizer, th_error *error);

/* The same for the first start of a run. A head that is absent or of another size, and the
 * variables that [model] skip_weights names, get their first values instead, with a notice. */
th_status weights_start_from(weights *stored, engine *model, th_error *error);

/* Says for each variable whether that would give it its first values. */
th_status weights_find_fresh(weights *stored, const variables *all, text_list skipped, bool *fresh,
                             th_error *error);

#endif
