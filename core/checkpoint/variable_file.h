/* A safetensors file of some of the engine's variables, which is never in memory as a whole. */
#ifndef CORE_CHECKPOINT_VARIABLE_FILE_H
#define CORE_CHECKPOINT_VARIABLE_FILE_H

#include "checkpoint/safetensors.h"
#include "engine/engine.h"
#include "storage/storage.h"

typedef struct variable_choice {
    bool (*takes)(const variable *each);
    char *(*rename)(const engine *model, const char *name); /* for the file; may be NULL */
    bool merges;                                            /* adapters into their weights */
} variable_choice;

typedef struct placed_variable {
    const variable *stored;
    uint64_t start; /* counted from the end of the header */
} placed_variable;

typedef struct variable_file {
    const engine *model;
    bool merges;
    buffer header;
    LIST(placed_variable) tensors;
    uint64_t bytes;
} variable_file;

variable_file variable_file_new(const engine *model, variable_choice choice,
                                const json_t *metadata);
void variable_file_free(variable_file *file);

th_status variable_file_checksum(variable_file *file, uint32_t *crc32c, th_error *error);
th_status variable_file_store(variable_file *file, storage *stores, const char *folder,
                              const char *name, th_error *error);

#endif
