/* A copy of the state, laid out as the two files that a checkpoint stores, headers included. It
 * leaves out the weights that LoRA has frozen. */
#ifndef CORE_CHECKPOINT_SNAPSHOT_H
#define CORE_CHECKPOINT_SNAPSHOT_H

#include "checkpoint/safetensors.h"
#include "engine/engine.h"

typedef struct file_layout {
    buffer header;
    uint64_t start; /* in the snapshot */
    uint64_t bytes;
} file_layout;

/* Zeroed, it is empty. */
typedef struct snapshot_layout {
    const variables *variables;
    file_layout model;
    file_layout optimizer;
    uint64_t *starts; /* of each variable */
    uint64_t bytes;
} snapshot_layout;

/* `metadata` goes into the model's file. */
snapshot_layout snapshot_layout_new(const variables *all, const json_t *metadata);
void snapshot_layout_free(snapshot_layout *layout);

/* The same with the model's variables alone, to take, fetch or check. It borrows from `whole`. */
snapshot_layout snapshot_layout_of_model(const snapshot_layout *whole);

/* Memory for one snapshot, with the headers in place; and the pages of its first `touched` bytes.
 * Use free(). */
th_status snapshot_allocate(const snapshot_layout *layout, uint64_t touched, char **data,
                            th_error *error);

/* A second state on a backend's device. Zeroed, it is not made yet. */
typedef struct device_copy {
    const th_backend *table; /* set by the first `device_copy_prepare` */
    void *handle;
} device_copy;

/* False where the backend has no device, or that has no room. */
bool device_copy_prepare(device_copy *copy, const engine *model);
void device_copy_free(device_copy *copy);

/* With a prepared `copy` it does not wait for the device, and `snapshot_fetch` must follow. */
th_status snapshot_take(const snapshot_layout *layout, const engine *model, const device_copy *copy,
                        char *data, th_error *error);

/* Any thread. */
th_status snapshot_fetch(const snapshot_layout *layout, const device_copy *copy, char *data,
                         th_error *error);

/* The first variable that holds a NaN or an infinity, or NULL. */
const variable *snapshot_find_nonfinite(const snapshot_layout *layout, const char *data);

#endif
