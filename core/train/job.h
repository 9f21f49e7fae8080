/* A run's settings made real: its data, and its model on a backend. Training and the commands that
 * look at a run take these steps in this order, as far as they need them. */
#ifndef CORE_TRAIN_JOB_H
#define CORE_TRAIN_JOB_H

#include "base/json.h"
#include "engine/engine.h"
#include "pretrained/pretrained.h"
#include "train/workspace.h"

/* It must not move while it is open. */
typedef struct job {
    storage *stores;
    registry *plugins;
    pretrained base;
    run_config config;
    char *checkpoints; /* the run's checkpoints/ */
    split train;       /* either may be closed */
    split eval;
    th_dataset_info named; /* the classes that stored weights name */
    pool names;
    int64_t classes;
    blob model_source; /* until the run has its copy: model_file.h */
    bound_task task;
    json_t *kept_class_counts;     /* of a run that has begun, or NULL */
    bool has_recomputed;           /* at its last start */
    const sample_watcher *watcher; /* for the engine; set it before job_build */
    engine engine;
    int doubts; /* the DOUBTS_VERSION that the run began under */
} job;

/* Checks all settings and reports every problem. The caller closes the job, also after a failure.
 */
th_status job_open(job *work, workspace *space, th_error *error);
void job_close(job *work);

/* For a run that has begun with this identity: reads the settings again, with its defaults. */
th_status job_keep_defaults(job *work, const json_t *stored, th_error *error);

/* Opens [train], and then [eval], as far as they are asked for and exist. `stored` is the identity
 * of an earlier start, or NULL. */
th_status job_read_data(job *work, bool train, bool eval, const json_t *stored, th_error *error);

/* Before that, to evaluate without [train]: takes the classes from a model's metadata, or else
 * those of [model] from. */
void job_take_classes(job *work, const json_t *metadata);

/* The split where it is open, else NULL. */
static inline const split *job_split(const split *data)
{
    return data->config ? data : NULL;
}

/* Compiles the model for the open splits, and refuses one that does not fit the machine's memory.
 */
th_status job_build(job *work, th_error *error);

/* The same for the model alone, on the shapes of `eval`. */
th_status job_build_to_predict(job *work, th_error *error);

/* Describes that model as an evaluation, with its layers whole, and compiles nothing. */
th_status job_describe_alone(job *work, int64_t batch_size, variables *all, model_program *made,
                             th_error *error);

int64_t job_total_steps(const job *work);

/* The threads that prepare batches beside those that compute. */
int job_loader_threads(const job *work);

/* checkpoint/identity.h; it grows as shards are read. */
json_t *job_identity(const job *work);

/* What model.safetensors says of itself: an object of texts. */
json_t *job_metadata(const job *work);

/* NULL where the classes have no names. */
const char *job_class_name(const job *work, int64_t number);

/* False where both the data and these metadata name the classes, and not alike. */
bool job_class_names_agree(const job *work, const json_t *metadata);
#define TASK_KEY "task"
#define HOLDOUT_KEY "holdout"
#define TRANSFORMS_KEY "transforms"
#define INPUT_SHAPE_KEY "input_shape"
#define TARGET_SHAPE_KEY "target_shape"
#define TARGET_TYPE_KEY "target_type"
#define INPUTS_KEY "inputs" /* a list of {"name", "type", "shape"} */
#define INTEGER_TYPE "int64"

#endif
