#include "sagemaker_job.h"

#include "base/message.h"
#include "base/value.h"
#include "config/run_config.h"
#include "config/run_keys.h"
#include "config/syntax.h"
#include "config/url.h"
#include "ranks/launcher.h"
#include "ranks/team.h"

#include <ctype.h>
#include <unistd.h>

#define HYPERPARAMETERS "hyperparameters.json"
#define CHANNELS "inputdataconfig.json"
#define USUAL_GRACE_SECONDS 110 /* SIGKILL comes 120 s after SIGTERM */

const char *sagemaker_root(void)
{
    const char *root = getenv("SAGEMAKER_BASE_DIR");
    return root && *root ? root : "/opt/ml";
}

static const char *path_of(sagemaker_job *job, const char *folder, const char *name)
{
    return pool_keep(&job->memory, text_format("%s/%s%s", job->root, folder, name));
}

/* A file that is absent is an empty object, unless it is `needed`. */
static th_status read_object(sagemaker_job *job, const char *name, bool needed, json_t **object,
                             th_error *error)
{
    const char *path = path_of(job, "input/config/", name);
    bool absent = access(path, F_OK) != 0;
    json_error_t fault = {0};
    *object = absent ? json_object() : json_load_file(path, 0, &fault);
    if (absent && needed)
        return th_fail(error, TH_INVALID,
                       "%s: not found. `trainhost train` is SageMaker's entry; elsewhere, run "
                       "`trainhost -c run.ini`",
                       path);
    /* Jansson's own text quotes the place, which may be a secret. */
    if (!json_is_object(*object))
        return th_fail(error, TH_INVALID, "%s:%d: cannot be read as a JSON object", path,
                       MAX(fault.line, 1));
    return TH_OK;
}

/* As the training toolkit names them; a '-' would be of no use in ${NAME}. */
static void announce_channels(sagemaker_job *job)
{
    const char *name;
    json_t *described;
    json_object_foreach (job->channels, name, described) {
        char *variable = pool_keep(&job->memory, text_format("SM_CHANNEL_%s", name));
        for (char *at = variable; *at; at++)
            *at = isalnum((unsigned char)*at) ? (char)toupper((unsigned char)*at) : '_';
        setenv(variable, path_of(job, "input/data/", name), 1);
    }
}

/* Every value is a string, and SageMaker's framework estimators encode it as JSON once more. */
static char *plain_text(sagemaker_job *job, const json_t *given)
{
    json_t *decoded =
        json_is_string(given) ? json_loads(json_string_value(given), JSON_DECODE_ANY, NULL) : NULL;
    const char *text = json_string_value(json_is_string(decoded) ? decoded : given);
    char *plain =
        text ? text_copy(text) : text_trim(json_take_text(json_deep_copy(given), JSON_ENCODE_ANY));
    json_decref(decoded);
    return pool_keep(&job->memory, plain);
}

/* A relative path is sought in the job's source_dir first. */
static th_status take_config(sagemaker_job *job, const char *text, th_error *error)
{
    buffer expanded = {0};
    th_status status = syntax_expand(text, &expanded, error);
    job->config = pool_keep(&job->memory, buffer_take(&expanded));
    const char *in_code = path_of(job, "code/", job->config);
    if (!*job->config)
        job->config = NULL;
    else if (*job->config != '/' && access(in_code, F_OK) == 0)
        job->config = in_code;
    return status;
}

static th_status take_grace(sagemaker_job *job, const char *text, th_error *error)
{
    value seconds;
    TH_TRY(value_parse(TH_OPTION("grace", TH_OPTION_SECONDS, "", .range = "(0, 86400]"), text,
                       &seconds, error));
    job->grace = seconds.number.amount;
    return TH_OK;
}

static th_status take_hyperparameter(sagemaker_job *job, const char *name, const char *text,
                                     th_error *error)
{
    if (text_after(name, "sagemaker_") || *name == '_' || text_equal(name, "model_dir"))
        return TH_OK; /* the platform's own */
    if (text_equal(name, "config"))
        return take_config(job, text, error);
    if (text_equal(name, "grace"))
        return take_grace(job, text, error);
    if (text_equal(name, "ranks"))
        job->ranks = text;
    else if (strchr(name, '.') && !strchr(name, '='))
        *list_add(&job->overrides) = text_format("%s=%s", name, text);
    else
        return th_fail(error, TH_INVALID,
                       "write section.key, such as optimizer.lr; or config, ranks or grace");
    return TH_OK;
}

static th_status take_hyperparameters(sagemaker_job *job, json_t *all, th_error *error)
{
    const char *name;
    json_t *given;
    json_object_foreach (all, name, given)
        if (take_hyperparameter(job, name, plain_text(job, given), error) != TH_OK)
            return th_fail(error, TH_INVALID, "the hyperparameter \"%s\": %s",
                           text_excerpt(name).text, error->message);
    return TH_OK;
}

th_status sagemaker_job_read(sagemaker_job *job, th_error *error)
{
    *job = (sagemaker_job){.root = sagemaker_root(), .grace = USUAL_GRACE_SECONDS};
    TH_TRY(read_object(job, CHANNELS, false, &job->channels, error));
    announce_channels(job);

    json_t *resources;
    th_status status = read_object(job, "resourceconfig.json", false, &resources, error);
    job->hosts = json_array_size(json_object_get(resources, "hosts"));
    json_decref(resources);
    TH_TRY(status);

    json_t *hyperparameters;
    status = read_object(job, HYPERPARAMETERS, true, &hyperparameters, error);
    if (status == TH_OK)
        status = take_hyperparameters(job, hyperparameters, error);
    json_decref(hyperparameters);
    return status;
}

void sagemaker_job_free(sagemaker_job *job)
{
    spool_close(&job->pipes);
    json_decref(job->channels);
    text_list_free(&job->overrides);
    pool_free(&job->memory);
}

/* Whether the value is the config file's own, or absent: no hyperparameter's and no site's. */
static bool may_replace(const settings *all, const char *section, const char *key)
{
    const entry *found = settings_find(all, section, key);
    return !found || text_equal(found->origin.source, all->source);
}

/* What is written below the working folder would be lost with the container. */
static void place_output(sagemaker_job *job, settings *all)
{
    const char *output = settings_value(all, "run", "output");
    if (may_replace(all, "run", "output") &&
        !(output && (*output == '/' || url_scheme_bytes(output))))
        settings_put(all, "run", "output", path_of(job, "checkpoints", ""), (origin){job->root, 0});
}

static void place_source(sagemaker_job *job, settings *all, const char *section,
                         const char *const *channels)
{
    while (*channels && !json_object_get(job->channels, *channels))
        channels++;
    const char *source = settings_value(all, section, "source");
    if (!*channels || !may_replace(all, section, "source") ||
        (source && (url_scheme_bytes(source) || strstr(source, path_of(job, "input/data/", "")))))
        return;
    settings_put(all, section, "source", path_of(job, "input/data/", *channels),
                 (origin){CHANNELS, 0});
    if (launcher_find().rank == 0 && launcher_find().count == team_expected())
        message_info("[%s] reads the channel %s", section, *channels);
}

static bool member_is(const json_t *described, const char *key, const char *wanted)
{
    return json_member_text(described, key) && text_equal(json_member_text(described, key), wanted);
}

/* A Pipe channel's FIFOs are FOLDER_0, FOLDER_1 and so on. */
static bool lies_in(const char *source, const char *folder)
{
    for (const char *at = source; (at = strstr(at, folder)); at++) {
        const char *rest = at + strlen(folder);
        if (strchr("/:", *rest) || (*rest == '_' && isdigit((unsigned char)rest[1])))
            return true;
    }
    return false;
}

/* The name of the channel in which the section's source lies, or NULL. */
static const char *channel_of(sagemaker_job *job, const settings *all, const char *section)
{
    const char *source = settings_value(all, section, "source");
    const char *name;
    json_t *described;
    json_object_foreach (job->channels, name, described)
        if (source && lies_in(source, path_of(job, "input/data/", name)))
            return name;
    return NULL;
}

static bool channel_has(const sagemaker_job *job, const char *name, const char *key,
                        const char *wanted)
{
    return name && member_is(json_object_get(job->channels, name), key, wanted);
}

/* A plugin that cannot be loaded is reported later. */
static bool reads_joined_shards(const settings *all, registry *plugins, const char *section)
{
    const char *name = settings_value(all, section, "plugin");
    name = name ? name : settings_value(all, "train", "plugin");
    settings scratch = {0};
    const plugin *format =
        name ? run_config_load(&scratch, plugins, TH_KIND_DATASET, name, (origin){"", 0}) : NULL;
    settings_free(&scratch);
    return !format || (format->dataset.flags & TH_DATASET_JOINS);
}

static void check_source(sagemaker_job *job, settings *all, registry *plugins, const char *section)
{
    const char *name = channel_of(job, all, section);
    const entry *source = settings_find(all, section, "source");
    if (job->hosts > 1 && channel_has(job, name, "S3DistributionType", "ShardedByS3Key"))
        settings_problem(all, source->origin,
                         "the channel %s is ShardedByS3Key, but every host must see all "
                         "shards; make it FullyReplicated in FastFile mode, or set the "
                         "hyperparameter %s.source to the data's s3:// URL",
                         name, section);
    if (!channel_has(job, name, "TrainingInputMode", "Pipe"))
        return;
    const char *rest = text_after(source->value, path_of(job, "input/data/", name));
    if (!rest || (*rest && !text_equal(rest, "/") && !text_equal(rest, "_0")))
        settings_problem(all, source->origin,
                         "the channel %s is in Pipe mode, whose objects have no names; make the "
                         "whole channel the source, " PIPE_REMEDY,
                         name);
    else if (!channel_has(job, name, "RecordWrapperType", "RecordIO") &&
             !reads_joined_shards(all, plugins, section))
        settings_problem(all, source->origin,
                         "the channel %s is in Pipe mode, and [%s]'s format must know where each "
                         "object ends; give it the RecordWrapperType RecordIO, " PIPE_REMEDY,
                         name, section);
}

static th_status read_pipe(sagemaker_job *job, settings *all, const char *section, th_error *error)
{
    const char *name = channel_of(job, all, section);
    if (!channel_has(job, name, "TrainingInputMode", "Pipe"))
        return TH_OK;
    const char *channels = path_of(job, "input/data", "");
    if (!job->pipes.folder) {
        options *cache = options_from_section(all, "cache", cache_keys, NULL, false);
        options_complete(cache);
        TH_TRY(settings_report(all, error));
        TH_TRY(spool_open(&job->pipes, channels, options_text(cache, "dir"),
                          (uint64_t)options_integer(cache, "limit"), error));
    }
    bool in_records = channel_has(job, name, "RecordWrapperType", "RecordIO");
    TH_TRY(spool_take(&job->pipes, channels, name, in_records, error));
    char *files = pool_keep(&job->memory, text_format("%s/%s/*", job->pipes.folder, name));
    settings_put(all, section, "source", files, (origin){CHANNELS, 0});
    return TH_OK;
}

th_status sagemaker_job_place(sagemaker_job *job, settings *all, registry *plugins, th_error *error)
{
    place_output(job, all);
    place_source(job, all, "train", (const char *[]){"train", "training", NULL});
    place_source(job, all, "eval", (const char *[]){"eval", "validation", "test", NULL});
    check_source(job, all, plugins, "train");
    check_source(job, all, plugins, "eval");
    TH_TRY(read_pipe(job, all, "train", error));
    TH_TRY(read_pipe(job, all, "eval", error));
    spool_share(&job->pipes);
    return TH_OK;
}
