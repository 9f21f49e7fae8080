/* Stored tensors, read piece by piece: a safetensors file, or its shards as one. */
#ifndef CORE_CHECKPOINT_WEIGHTS_FILE_H
#define CORE_CHECKPOINT_WEIGHTS_FILE_H

#include "checkpoint/safetensors.h"
#include "storage/window.h"

/* As Hugging Face's libraries name them in a folder. */
#define WEIGHTS_FILE "model.safetensors"
#define WEIGHTS_INDEX WEIGHTS_FILE ".index.json"
#define MAX_INDEX_VALUES 200000

/* A LoRA checkpoint's file has these in its metadata. The frozen weights become a further part. */
#define FROZEN_KEY "lora_frozen" /* the CRC-32C of their file */
#define LORA_SCALE_KEY "lora_scale"
#define TRANSPOSED_KEY                                                                             \
    "lora_transposed" /* a JSON list of the adapted weights that are [in, out]                     \
                       */
#define FROZEN_PREFIX "frozen-"
#define FROZEN_FORMAT FROZEN_PREFIX "%08x.safetensors"

/* Zeroed, it is closed. */
typedef struct weights {
    char *url;
    tensor_file file; /* the entries of all parts, and the first one's metadata */
    LIST(object_window) parts;
    size_t passed;  /* the parts that the current pass has left behind */
    bool is_loaded; /* by `weights_preload` */
} weights;

/* Reads the headers, and small files whole. `url` is a file, an index of shards, or a folder with
 * either. The file must have `crc32c`, unless that is NULL. The caller closes it, also after a
 * failure. */
th_status weights_fetch(weights *stored, storage *stores, const char *url, const uint32_t *crc32c,
                        th_error *error);
/* The same for what is no file, as `error` says already. `stored` is closed first. */
th_status weights_fetch_from_folder(weights *stored, storage *stores, const char *folder,
                                    th_error *error);
void weights_close(weights *stored);

/* Of a LoRA checkpoint: takes the adapters out of the entries, and has `weights_read` merge them.
 */
th_status weights_merge_adapters(weights *stored, th_error *error);

/* Copies `count` of an entry's values from `first` on, as `type`. A pass over the entries in the
 * order of `weights_compare_places` fetches each byte once. */
th_status weights_read(weights *stored, const json_t *tensor, int64_t first, int64_t count,
                       uint32_t type, void *values, th_error *error);
int weights_compare_places(const json_t *left, const json_t *right);

/* Ends a pass that has come to `status`. What it has read is only verified then. */
th_status weights_end_pass(weights *stored, th_status status, th_error *error);

/* Fetches all of it into memory, for reads in any order and as often as need be. */
th_status weights_hold(weights *stored, th_error *error);

#endif
