#include "train/recorded_settings.h"

#include "base/message.h"
#include "base/secret.h"
#include "checkpoint/layout.h"
#include "config/run_keys.h"
#include "config/url.h"
#include "plugin/defaults.h"
#include "train/job_tokenizer.h"
#include "train/model_file.h"

#define MOST_SETTINGS 1000
#define DATASET_SETTING "train.plugin"

/* The keys that name a file, of which a run keeps a copy. */
static const struct kept_file {
    const char *section, *key, *name;
} kept_files[] = {{"model", MODEL_FILE_KEY, MODEL_COPY_FILE},
                  {"train", TOKENIZER_KEY, TOKENIZER_FILE}};

static const struct kept_file *find_kept_file(const char *section, const char *key)
{
    for (const struct kept_file *one = kept_files; one < kept_files + TH_COUNT(kept_files); one++)
        if (text_equal(section, one->section) && text_equal(key, one->key))
            return one;
    return NULL;
}

static bool is_plugins_own(const char *section, const char *key)
{
    const th_option *const *of_host = text_equal(section, "model")   ? model_keys
                                      : text_equal(section, "task")  ? task_keys
                                      : text_equal(section, "train") ? train_keys
                                                                     : NULL;
    return of_host && !run_keys_declare(of_host, key);
}

static void record_options(json_t *recorded, const char *section, const options *all)
{
    for (const option *one = all->items; one < all->items + all->count; one++) {
        const th_option *declared = one->declared;
        if (!one->text || (declared->flags & (TH_OPTION_SECRET | TH_OPTION_PER_SPLIT)) ||
            !is_plugins_own(section, declared->name))
            continue;
        const struct kept_file *file = find_kept_file(section, declared->name);
        char *name = text_format("%s.%s", section, declared->name);
        char *text = file                                              ? text_copy(file->name)
                     : declared->type == TH_OPTION_TEXT || !one->count ? text_copy(one->text)
                                                                       : option_canonical(one);
        json_object_set_new(recorded, name, json_printable(text));
        free(text);
        free(name);
    }
}

json_t *recorded_settings_describe(const job *work, const split *data)
{
    json_t *recorded = json_object();
    record_options(recorded, "model", work->config.model.options);
    record_options(recorded, "task", work->config.task.options);
    const component *dataset = &work->config.train.dataset;
    const bool is_table = text_equal(dataset->plugin->name, TABLE_DATASET);
    const bool has_words = job_tokenizer_url(work) != NULL;
    if (is_table && data->inputs[0].rank != 3)
        record_options(recorded, "train", dataset->options);
    if (has_words || (is_table && data->inputs[0].rank != 3))
        json_object_set_new(
            recorded, DATASET_SETTING,
            json_string(data->source.info.is_text && !is_table ? TEXT_DATASET : TABLE_DATASET));
    if (has_words)
        json_object_set_new(recorded, "train." TOKENIZER_KEY, json_string(TOKENIZER_FILE));
    char *text = text_trim(json_take_text(recorded, 0));
    json_t *member = json_string(text);
    free(text);
    return member;
}

static void put_if_unset(settings *all, const char *section, const char *key, const char *text)
{
    if (text && !settings_find(all, section, key))
        settings_put(all, section, key, text, (origin){all->source, 0});
}

/* That of a checkpoint's weights lies two folders further up. */
static char *find_run_folder(const char *weights)
{
    char *own = url_parent(weights), *above = url_parent(own), *name = url_name(above);
    char *folder = text_equal(name, CHECKPOINTS_FOLDER) ? url_parent(above) : text_copy(own);
    free(name);
    free(above);
    free(own);
    return folder;
}

static th_status put_kept_file(workspace *space, const struct kept_file *file, const char *folder,
                               th_error *error)
{
    settings *all = &space->settings;
    if (settings_find(all, file->section, file->key))
        return TH_OK;
    const char *url = pool_keep(&all->memory, url_join(folder, file->name));
    put_if_unset(all, file->section, file->key, url);
    const th_status status = storage_stat(space->stores, url, &(th_object){0}, error);
    if (status != TH_NOT_FOUND)
        return status;
    return th_fail(error, TH_INVALID,
                   "%s: needs its run's %s, which is not beside it; copy that there, or give "
                   "--set %s.%s=URL",
                   all->source, file->name, file->section, file->key);
}

static th_status put_recorded(workspace *space, json_t *recorded, const char *folder,
                              th_error *error)
{
    const char *name;
    const json_t *text;
    json_object_foreach (recorded, name, text) {
        char *key = text_lower(pool_keep(&space->settings.memory, text_copy(name)));
        const char *section = strsep(&key, ".");
        if (key && find_kept_file(section, key))
            TH_TRY(put_kept_file(space, find_kept_file(section, key), folder, error));
        else if (key && is_plugins_own(section, key))
            put_if_unset(&space->settings, section, key, json_string_value(text));
    }
    const char *dataset = json_member_text(recorded, DATASET_SETTING);
    put_if_unset(&space->settings, "train", "plugin",
                 !dataset                            ? IMAGE_DATASET
                 : text_equal(dataset, TEXT_DATASET) ? TEXT_DATASET
                                                     : TABLE_DATASET);
    return TH_OK;
}

static th_status put_all(workspace *space, const json_t *metadata, const char *folder,
                         th_error *error)
{
    settings *all = &space->settings;
    const char *text = json_member_text(metadata, SETTINGS_KEY);
    json_t *recorded = text && json_count_values(text, strlen(text)) <= MOST_SETTINGS
                           ? json_loads(text, 0, NULL)
                           : NULL;
    const th_status status = put_recorded(space, recorded, folder, error);
    if (!json_is_object(recorded))
        message_info("%s does not record its model's options, so they have their defaults; if the "
                     "run had others, give its " CONFIG_FILE " with -c, or --set model.KEY=VALUE",
                     all->source);
    json_decref(recorded);
    put_if_unset(all, "model", "plugin", json_member_text(metadata, "model"));
    put_if_unset(all, "task", "plugin", json_member_text(metadata, TASK_KEY));
    put_if_unset(all, "train", "transforms", json_member_text(metadata, TRANSFORMS_KEY));
    put_if_unset(all, "train", "exif", json_member_text(metadata, "exif"));
    /* What only training needs, but the settings must have. */
    put_if_unset(all, "train", "source", folder);
    put_if_unset(all, "run", "name", "weights");
    put_if_unset(all, "run", "duration", "1ep");
    return status;
}

th_status recorded_settings_open_job(job *work, workspace *space, const json_t *metadata,
                                     const char *url, th_error *error)
{
    settings *all = &space->settings;
    if (!json_member_text(metadata, "model") || !json_member_text(metadata, "classes"))
        return th_fail(error, TH_INVALID,
                       "%s: does not say which model it is, as weights from trainhost do; give -c "
                       "with a run.ini that names the model",
                       url);
    all->source = pool_keep(&all->memory, secret_redact(url));
    char *folder = pool_keep(&all->memory, find_run_folder(url));
    TH_TRY(put_all(space, metadata, folder, error));
    TH_TRY(job_open(work, space, error));
    work->config.folder = folder;
    return TH_OK;
}
