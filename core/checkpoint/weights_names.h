/* Bridges the ways in which a file's names may differ from the model's. */
#ifndef CORE_CHECKPOINT_WEIGHTS_NAMES_H
#define CORE_CHECKPOINT_WEIGHTS_NAMES_H

#include "checkpoint/weights_file.h"
#include "graph/variables.h"

/* Renames the entries to the model's names, and drops those that transformers' checkpoints hold
 * beside a model, unless `skipped` matches them. It says so once. */
void weights_adopt_names(weights *stored, const variables *all, const text_list *skipped);

/* Names of one kind, of which the first few are kept. Zeroed, it is empty. Use free(names.data). */
typedef struct name_sample {
    size_t count;
    buffer names; /* "a, b, c ..." */
} name_sample;

void name_sample_add(name_sample *sample, const char *name);

#endif
