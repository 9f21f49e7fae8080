/* The files that only a LoRA run has. They are made from the engine's state, piece by piece. */
#ifndef CORE_CHECKPOINT_LORA_FILES_H
#define CORE_CHECKPOINT_LORA_FILES_H

#include "checkpoint/attempt.h"
#include "engine/engine.h"

/* Zeroed, the run has none. */
typedef struct frozen_file {
    uint64_t bytes;
    uint32_t crc32c;
} frozen_file;

/* Describes the file of the frozen weights, and stores it in `checkpoints` unless it `is_there`. */
th_status lora_store_frozen(const engine *model, storage *stores, const char *checkpoints,
                            bool is_there, frozen_file *file, th_error *error);

/* Make a checkpoint's metadata, and its state, refer to that file, if there is one. */
void lora_mark_metadata(json_t *metadata, const variables *all, frozen_file file);
void lora_mark_state(json_t *state, frozen_file file);

/* Sets what LoRA trains to the values in a checkpoint's verified file. */
th_status lora_restore(engine *model, const blob *file, th_error *error);

/* Writes adapter/ for PEFT, and then the merged model with these metadata. */
th_status lora_store_result(const engine *model, const attempt *start, const json_t *metadata,
                            th_error *error);

#endif
