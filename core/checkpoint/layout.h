/* The names in a run's folder, and its small JSON files. */
#ifndef CORE_CHECKPOINT_LAYOUT_H
#define CORE_CHECKPOINT_LAYOUT_H

#include "base/json.h"
#include "storage/storage.h"

/* Of state.json, latest.json, heartbeat.json, stop.json and attempts/N. */
#define FORMAT_VERSION 1
#define LORA_FORMAT_VERSION 2 /* of the state.json of a checkpoint without its frozen weights */

#define CONFIG_FILE "config.ini"
#define SUMMARY_FILE "summary.json"
#define MODEL_FILE "model.safetensors"
#define OPTIMIZER_FILE "optimizer.safetensors"
#define STATE_FILE "state.json"
#define LATEST_FILE "latest.json"
#define HEARTBEAT_FILE "heartbeat.json"
#define STOP_FILE "stop.json"
#define ATTEMPTS_FOLDER "attempts"
#define CHECKPOINTS_FOLDER "checkpoints"
#define ADAPTER_FOLDER "adapter"
#define ADAPTER_CONFIG ADAPTER_FOLDER "/adapter_config.json"
#define ADAPTER_WEIGHTS ADAPTER_FOLDER "/adapter_model.safetensors"
#define LOGS_FOLDER "logs"

#define STALE_KEY "best_is_stale" /* of latest.json */

#define MAX_JSON_BYTES GIB /* for two splits of MAX_SHARDS */

/* ep2-ba938-a1: finished epochs, finished steps, and the attempt that wrote it. Zeroed, none.
 */
typedef struct checkpoint_name {
    int64_t epoch;
    int64_t step;
    int64_t attempt;
} checkpoint_name;

phrase checkpoint_name_text(checkpoint_name name);

/* Reads the name at the start of a path, up to a '/' or the end; NULL is no name. */
bool checkpoint_name_parse(const char *path, checkpoint_name *name);

static inline bool checkpoint_name_equal(checkpoint_name a, checkpoint_name b)
{
    return a.step == b.step && a.attempt == b.attempt;
}

/* A name's text, or null for none. */
json_t *checkpoint_name_json(checkpoint_name name);

typedef struct found_checkpoint {
    checkpoint_name name;
    bool complete; /* its state.json, which is written last, is there */
} found_checkpoint;

typedef LIST(found_checkpoint) found_checkpoints;

/* What a checkpoints/ folder holds, by step and then attempt, the newest first. */
th_status layout_find_checkpoints(storage *stores, const char *folder, found_checkpoints *found,
                                  th_error *error);

/* A file of a checkpoint in `folder`; with an empty `file`, its own folder. The caller frees it. */
char *layout_checkpoint_url(const char *folder, checkpoint_name name, const char *file);

/* The name of a piece of a log, which the caller frees; and the attempt in such a name, or 0. */
char *layout_log_name(const char *prefix, int64_t attempt, int64_t piece, const char *suffix);
int64_t layout_log_attempt(const char *name);

/* Reads FOLDER/NAME, an object. TH_DAMAGED where it is none, and TH_FAILED where its "format" is a
 * later one. */
th_status layout_read_json(storage *stores, const char *folder, const char *name, json_t **object,
                           th_error *error);

/* The same for bytes that came from `url`, and formats up to `newest`. */
th_status layout_parse_json(const blob *content, const char *url, int newest, json_t **object,
                            th_error *error);

/* Writes FOLDER/NAME, and frees the text. */
th_status layout_write_text(storage *stores, const char *folder, const char *name, char *text,
                            uint32_t condition, const char *version, th_error *error);

/* The same for FOLDER/NAME as storage_stat and storage_remove. */
th_status layout_stat(storage *stores, const char *folder, const char *name, th_object *object,
                      th_error *error);
th_status layout_remove(storage *stores, const char *folder, const char *name, th_error *error);

#endif
