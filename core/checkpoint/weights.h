/* Puts a safetensors file's tensors into the engine. */
#ifndef CORE_CHECKPOINT_WEIGHTS_H
#define CORE_CHECKPOINT_WEIGHTS_H

#include "checkpoint/safetensors.h"
#include "engine/engine.h"

/* As Hugging Face's libraries name them in a folder. */
#define WEIGHTS_FILE "model.safetensors"
#define WEIGHTS_INDEX WEIGHTS_FILE ".index.json"
#define MAX_INDEX_VALUES 200000

/* A safetensors file from a store, or its shards as one. Zeroed, it is closed. */
typedef struct weights {
    char *url;
    blob content;
    tensor_file file;
} weights;

/* `url` is a file, an index of shards, or a folder with either. Verifies `crc32c` unless it is
 * NULL. The caller closes it, also after a failure. */
th_status weights_fetch(weights *stored, storage *stores, const char *url, const uint32_t *crc32c,
                        th_error *error);
/* The same for what is no file, as `error` says already. `stored` is closed first. */
th_status weights_fetch_from_folder(weights *stored, storage *stores, const char *folder,
                                    th_error *error);
void weights_close(weights *stored);

/* These three first take a prefix such as "module." off the names in `file.entries`, with a notice,
 * where the names then fit better. */

/* Whether the file holds just the optimizer's state, or else just the model's variables, by name
 * and shape. Counters may be missing. The error lists the differences. */
th_status weights_match(const weights *stored, const variables *all, bool optimizer,
                        th_error *error);

/* Checks that they match and are finite, and writes them. The file may have further tensors that
 * [model] skip_weights names. */
th_status weights_load(const weights *stored, engine *model, bool optimizer, th_error *error);

/* The same for the first start of a run. A head of another size, and the variables that
 * [model] skip_weights names, get their first values instead, with a notice. */
th_status weights_start_from(const weights *stored, engine *model, th_error *error);

#endif
