/* A run's settings, checked, with the plugins that they name. The settings own the memory. */
#ifndef CORE_CONFIG_RUN_CONFIG_H
#define CORE_CONFIG_RUN_CONFIG_H

#include "config/backend_choice.h"
#include "config/options.h"
#include "plugin/registry.h"

#define KEEP_ALL 0
#define HOLDOUT_WHOLE 1000000

/* A plugin with its options, which for a section include the host's keys. */
typedef struct component {
    const plugin *plugin;
    options *options;
} component;

typedef struct components {
    component *items;
    size_t count;
} components;

typedef struct split_config {
    const char *section; /* "train" or "eval"; NULL for an [eval] that is absent */
    component dataset;
    const plugin *decoder; /* NULL unless the inputs may be image files */
    components transforms;
    int64_t batch_size;
    bool inherits_source; /* from [train] */
    uint32_t target_kind; /* enum th_target_kind: what the task takes */
    int64_t holdout; /* the share of the source that is [eval]'s, of HOLDOUT_WHOLE; 0 for none */
} split_config;

/* Such as "12.5%". */
phrase holdout_text(int64_t share);

/* Of a model that is read from a file, once train/model_file.h has done that; else zeroed. */
typedef struct loaded_model {
    void *model;
    th_model_info info;
    uint64_t bytes;
    uint32_t crc32c;
} loaded_model;

#define MODEL_FILE_KEY "file"

typedef struct run_config {
    options *run;
    options *checkpoint;
    options *cache;
    component model;
    loaded_model model_file;
    text_list trained_whole; /* the tensors that a LoRA run trains beside its adapters */
    component task;
    component optimizer;
    components groups; /* each [optimizer.NAME], in order */
    component schedule;
    component backend;
    component reference_backend; /* against which it is checked; absent unless it has a device */
    backend_choice automatic;    /* zeroed unless it was `auto` */

    components loggers;
    split_config train;
    split_config eval; /* even where it is absent it has the transforms that it would inherit */

    const char *folder; /* OUTPUT/NAME */
    int threads;
    quantity stop_after;
    quantity checkpoint_every[4]; /* all absent for `never` */
    int64_t keep;
    const char *resume_url; /* NULL for `auto` and `never` */
    bool never_resume;
    int has_begun; /* as in th_dataset_context; see config/doubt.h */
} run_config;

/* What is wrong becomes a problem of the settings; the config is usable only where there is none.
 */
void run_config_read(run_config *config, settings *all, registry *plugins);

/* Reads only where the run is stored and what it resumes from. */
void run_config_read_place(run_config *config, settings *all);

/* Reads [task] again, with this plugin where the section names none. */
void run_config_read_task(run_config *config, settings *all, registry *plugins, const char *usual);

/* Adds the text of config.ini, without secrets, up to the stores' sections. */
void run_config_write(const run_config *config, buffer *into);

/* Loads a plugin; a failure becomes a problem at `where`, and the result NULL. */
const plugin *run_config_load(settings *all, registry *plugins, uint32_t kind, const char *name,
                              origin where);

/* Puts the plugin and its section's place in front of the message, and returns `status`. */
th_status component_blame(const component *part, th_status status, th_error *error);

/* The backend's, in this rank. It may start them. */
th_status run_config_count_devices(const run_config *config, uint32_t *count, th_error *error);

#endif
