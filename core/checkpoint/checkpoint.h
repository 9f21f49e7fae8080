/* One checkpoint's files: the tensors, and state.json with their checksums and its own. */
#ifndef CORE_CHECKPOINT_CHECKPOINT_H
#define CORE_CHECKPOINT_CHECKPOINT_H

#include "checkpoint/layout.h"
#include "checkpoint/weights.h"

/* Zeroed, it is closed. */
typedef struct checkpoint {
    char *url;            /* its folder */
    checkpoint_name name; /* zeroed where the folder was renamed */
    bool is_pointed_to;   /* by latest.json, through which it was found */
    json_t *state;
    weights model;     /* closed where it was not asked for */
    weights optimizer; /* likewise, or where it was not saved */
} checkpoint;

/* How much of a checkpoint is read. */
typedef struct reading_depth {
    bool has_model;
    engine *resumed; /* for which it reads the optimizer too, and both by `weights_preload` */
} reading_depth;

#define READ_STATE ((reading_depth){false, NULL})
#define READ_MODEL ((reading_depth){true, NULL})
#define READ_ALL(engine) ((reading_depth){true, engine})

/* Verifies all that it reads. The caller closes it, also after a failure. */
th_status checkpoint_read(checkpoint *saved, storage *stores, const char *url, reading_depth depth,
                          th_error *error);
void checkpoint_close(checkpoint *saved);

/* The bytes of its model's file, verified. */
th_status checkpoint_fetch_model(const checkpoint *saved, storage *stores, blob *file,
                                 th_error *error);

/* Writes a file of tensors into the folder `url`, and enters its size and checksum in `state`. */
th_status checkpoint_write_tensors(storage *stores, const char *url, const char *file,
                                   const void *data, uint64_t bytes, json_t *state,
                                   th_error *error);

/* Writes state.json, which completes the checkpoint. */
th_status checkpoint_write_state(storage *stores, const char *url, const json_t *state,
                                 th_error *error);

/* Removes the files that a checkpoint has, state.json first, and nothing else. */
th_status checkpoint_remove(storage *stores, const char *url, th_error *error);

#endif
