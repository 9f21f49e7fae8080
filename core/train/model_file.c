#include "train/model_file.h"

#include "base/checksum.h"
#include "base/machine.h"
#include "base/message.h"
#include "config/url.h"
#include "plugin/services.h"

static th_status hand_over(const component *model, const char *url, const blob *file, bool trains,
                           loaded_model *into, th_error *error)
{
    const th_model_file given = {.size = sizeof given,
                                 .training = trains,
                                 .host = &host_services,
                                 .options = &model->options->reader,
                                 .data = file->data,
                                 .bytes = file->object.bytes};
    loaded_model made = {.info.size = sizeof made.info,
                         .bytes = given.bytes,
                         .crc32c = checksum_crc32c(0, given.data, given.bytes)};
    const th_status status = model->plugin->model.load(&given, &made.model, &made.info, error);
    if (status != TH_OK)
        return th_fail(error, status == TH_UNSUPPORTED ? TH_INVALID : status, "%s: %s", url,
                       error->message);
    *into = made;
    return TH_OK;
}

static th_status find_url(const component *model, const char **url, th_error *error)
{
    *url = options_text(model->options, MODEL_FILE_KEY);
    if (*url && model->plugin->model.unload)
        return TH_OK;
    th_error_set(error, "it has `load`, and so needs `unload` and the option `" MODEL_FILE_KEY "`");
    return component_blame(model, TH_INVALID, error);
}

th_status model_file_read(const component *model, storage *stores, loaded_model *into,
                          th_error *error)
{
    const char *url;
    blob file = {0};
    TH_TRY(find_url(model, &url, error));
    th_status status = storage_fetch(stores, url, machine_memory(), NULL, &file, error);
    if (status == TH_OK)
        status = hand_over(model, url, &file, true, into, error);
    free(file.data);
    return status;
}

/* Where neither is there, the error is that of the one in the settings. */
static th_status fetch_either(job *work, const char *named, const char *copy, const char **found,
                              th_error *error)
{
    th_error absent;
    const bool trains = job_split(&work->train);
    for (int turn = 0; turn < 2; turn++) {
        *found = trains == (turn == 0) ? named : copy;
        const th_status status =
            storage_fetch(work->stores, *found, machine_memory(), NULL, &work->model_source, error);
        if (status != TH_NOT_FOUND)
            return status;
        if (*found == named)
            absent = *error;
    }
    *error = absent;
    return TH_NOT_FOUND;
}

th_status model_file_load(job *work, th_error *error)
{
    run_config *config = &work->config;
    if (!config->model.plugin->model.load || config->model_file.info.size)
        return TH_OK;
    const char *named, *found;
    TH_TRY(find_url(&config->model, &named, error));
    const char *copy = pool_keep(&work->names, url_join(config->folder, MODEL_COPY_FILE));
    const bool trains = job_split(&work->train);
    TH_TRY(fetch_either(work, named, copy, &found, error));
    if (trains && found == copy)
        message_info("%s is gone, so the run's copy serves", named);
    TH_TRY(
        hand_over(&config->model, found, &work->model_source, trains, &config->model_file, error));
    if (!trains || found == copy || !team_is_leader()) {
        free(work->model_source.data);
        work->model_source = (blob){0};
    }
    return TH_OK;
}

th_status model_file_keep(job *work, bool has_resumed, th_error *error)
{
    blob *file = &work->model_source;
    if (!file->data)
        return TH_OK;
    char *url = url_join(work->config.folder, MODEL_COPY_FILE);
    th_object stored;
    th_status status = has_resumed ? storage_stat(work->stores, url, &stored, error) : TH_NOT_FOUND;
    if (status == TH_NOT_FOUND || (status == TH_OK && stored.bytes != file->object.bytes))
        status = storage_put(work->stores, url, file->data, file->object.bytes, TH_WRITE_ALWAYS,
                             NULL, error);
    free(url);
    free(file->data);
    *file = (blob){0};
    return status;
}

void model_file_close(job *work)
{
    if (work->config.model_file.info.size)
        work->config.model.plugin->model.unload(work->config.model_file.model);
    free(work->model_source.data);
}
