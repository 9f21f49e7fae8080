#include "train/job.h"

#include "checkpoint/identity.h"
#include "checkpoint/layout.h"
#include "config/doubt.h"
#include "config/transforms.h"
#include "config/url.h"
#include "ranks/cores.h"
#include "train/budget.h"
#include "train/model_file.h"
#include "train/monitored.h"
#include "train/recorded_settings.h"
#include "train/run_pins.h"
#include "train/task.h"

#include <internal/unicode.h>
#include <inttypes.h>

#define CLASS_NAMES_KEY "class_names"
#define VOCABULARY_KEY "vocabulary"
#define VOCABULARY_SIZE_KEY "vocabulary_size" /* stands for it where the ids have no names */

static void prepare_url(storage *stores, const options *section, const char *key)
{
    if (section && options_text(section, key))
        storage_prepare(stores, options_text(section, key), options_find(section, key)->origin);
}

th_status job_open(job *work, workspace *space, th_error *error)
{
    *work = (job){.stores = space->stores, .plugins = space->plugins, .doubts = DOUBTS_VERSION};
    const run_config *config = &work->config;
    TH_TRY(run_pins_settle(space, error));
    TH_TRY(pretrained_open(&work->base, &space->settings, work->stores, error));
    run_config_read(&work->config, &space->settings, space->plugins);
    prepare_url(work->stores, config->run, "output");
    prepare_url(work->stores, config->model.options, "weights");
    if (config->model.plugin && config->model.plugin->model.load)
        prepare_url(work->stores, config->model.options, MODEL_FILE_KEY);
    prepare_url(work->stores, config->train.dataset.options, "source");
    prepare_url(work->stores, config->eval.dataset.options, "source");
    if (config->resume_url)
        prepare_url(work->stores, config->checkpoint, "resume");
    storage_prepare_sections(work->stores, &space->settings);
    TH_TRY(settings_report(&space->settings, error));
    work->checkpoints = url_join(config->folder, CHECKPOINTS_FOLDER);
    return TH_OK;
}

th_status job_keep_defaults(job *work, const json_t *stored, th_error *error)
{
    settings *all = work->config.run->owner;
    run_pins_restore(work->stores, stored);
    json_t *kept = identity_kept(stored);
    all->kept = kept;
    run_config_read(&work->config, all, work->plugins);
    all->kept = NULL;
    json_decref(kept);
    work->kept_class_counts = json_deep_copy(identity_class_counts(stored));
    work->has_recomputed = identity_recomputes(stored);
    work->doubts = identity_doubts(stored);
    work->config.has_begun = work->doubts < DOUBTS_VERSION ? work->doubts + 1 : 0;
    return settings_report(all, error);
}

void job_close(job *work)
{
    storage_give_up(work->stores); /* shards may still be on their way */
    engine_close(&work->engine);
    model_file_close(work);
    split_close(&work->eval);
    split_close(&work->train);
    json_decref(work->kept_class_counts);
    pretrained_close(&work->base);
    pool_free(&work->names);
    free(work->checkpoints);
}

void job_take_classes(job *work, const json_t *metadata)
{
    const char *classes = json_member_text(metadata, "classes");
    if (!classes && work->base.kind && !work->base.kind->scores_tokens) {
        const text_list own = pretrained_classes(&work->base, &work->names);
        work->classes = (int64_t)own.count;
        work->named = (th_dataset_info){.classes = own.items ? work->classes : 0,
                                        .class_names = (const char *const *)own.items};
        return;
    }
    work->classes = classes ? strtoll(classes, NULL, 10) : 0;
    const char *listed_names = json_member_text(metadata, VOCABULARY_KEY);
    bool is_text = listed_names != NULL;
    if (!is_text)
        listed_names = json_member_text(metadata, CLASS_NAMES_KEY);
    text_list names = json_parse_texts(listed_names ? listed_names : "[]", &work->names);
    work->named = (th_dataset_info){.classes = (int64_t)names.count,
                                    .class_names = (const char *const *)names.items,
                                    .is_text = is_text};
    const char *size = json_member_text(metadata, VOCABULARY_SIZE_KEY);
    if (size && !is_text)
        work->named = (th_dataset_info){.classes = strtoll(size, NULL, 10), .is_text = true};
}

/* The classes by which [eval] must number its own, where it numbers them by name. */
static th_status find_named_classes(job *work, const th_dataset_info **classes, th_error *error)
{
    const run_config *config = &work->config;
    source *train = &work->train.source;
    *classes = work->named.class_names ? &work->named : &train->info;
    if (train->created || work->named.class_names || !source_finds_class_names(&config->eval))
        return TH_OK;
    return source_open(train, config, &config->train, work->stores, NULL, error);
}

/* Shards that were packed apart may number the same classes otherwise. A name that is not UTF-8 is
 * stored in another spelling, so it is not compared. */
static th_status check_class_names(const source *eval, const th_dataset_info *known,
                                   th_error *error)
{
    const char *const *own = eval->info.class_names, *const *names = known->class_names;
    for (int64_t i = 0; own && names && i < MIN(eval->info.classes, known->classes); i++)
        if (!unicode_equal(own[i], names[i]) && text_is_utf8(own[i]) && text_is_utf8(names[i]))
            return th_fail(error, TH_INVALID,
                           "%s: its class %" PRId64 " is \"%s\", but the model's is \"%s\"; pack "
                           "both splits from one config, the second with --split eval",
                           options_text(eval->config->dataset.options, "source"), i,
                           text_excerpt(own[i]).text, text_excerpt(names[i]).text);
    return TH_OK;
}

/* [eval] inherits `source` from a format that has splits, but this source may have none. */
static th_status check_inherited_source(const job *work, th_error *error)
{
    const options *train = work->config.train.dataset.options;
    const options *eval = work->config.eval.dataset.options;
    bool chosen = options_text(eval, "source") != options_text(train, "source"); /* else one text */
    for (const th_option *const *each = work->config.eval.dataset.plugin->options; *each; each++)
        chosen |=
            ((*each)->flags & TH_OPTION_PER_SPLIT) && options_find(eval, (*each)->name)->given;
    if (chosen ||
        !text_equal(work->train.source.shards->fingerprint,
                    work->eval.source.shards->fingerprint) ||
        !text_equal(work->train.source.shards->url, work->eval.source.shards->url))
        return TH_OK;
    return th_fail(
        error, TH_INVALID,
        "%s: [eval] needs a `source` of its own, or a `holdout`: [train]'s holds no other split",
        origin_text(eval->origin).text);
}

/* [eval] gets a quarter of the cache, or more for its window, but never what [train]'s window
 * needs. */
static th_status read_eval(job *work, uint64_t limit, const json_t *stored, th_error *error)
{
    split *train = &work->train;
    split_start start = {limit - train->window_bytes, NULL, identity_plan(stored, "eval"),
                         work->config.eval.holdout ? train->source.notes.used : NULL};
    TH_TRY(find_named_classes(work, &start.classes, error));
    if (job_split(train))
        split_set_cache_limit(train, train->window_bytes);
    TH_TRY(split_open(&work->eval, &work->config, &work->config.eval, work->stores, &start, error));
    TH_TRY(check_class_names(&work->eval.source, start.classes, error));
    if (!job_split(train))
        return TH_OK;
    TH_TRY(check_inherited_source(work, error));
    uint64_t needed = work->eval.window_bytes;
    uint64_t spare = start.cache_limit - needed;
    uint64_t share = MIN(MAX(limit / 4, needed + needed / 8), needed + spare / 2);
    split_set_cache_limit(&work->eval, share);
    split_set_cache_limit(train, limit - share);
    return TH_OK;
}

th_status job_read_data(job *work, bool train, bool eval, const json_t *stored, th_error *error)
{
    const run_config *config = &work->config;
    uint64_t limit = (uint64_t)(options_integer(config->cache, "limit") / cores_most_sharers());
    const split_start start = {limit, NULL, identity_plan(stored, "train"), NULL};
    if (train)
        TH_TRY(split_open(&work->train, config, &config->train, work->stores, &start, error));
    return eval && config->eval.section ? read_eval(work, limit, stored, error) : TH_OK;
}

static th_status open_engine(job *work, bool predicts, th_error *error)
{
    work->engine = (engine){.config = &work->config,
                            .task = &work->task,
                            .train = job_split(&work->train),
                            .eval = job_split(&work->eval),
                            .predicts = predicts,
                            .recomputes = budget_recomputes_anyway(work),
                            .watcher = work->watcher};
    return budget_make_room(work, engine_open(&work->engine, error), error);
}

th_status job_build(job *work, th_error *error)
{
    TH_TRY(task_bind(work, error));
    TH_TRY(task_plan(work, error));
    TH_TRY(open_engine(work, false, error));
    if (job_split(&work->train) && job_split(&work->eval))
        TH_TRY(check_monitored_metrics(work, error));
    TH_TRY(task_check_targets(work, error));
    return budget_check(work, error);
}

th_status job_build_to_predict(job *work, th_error *error)
{
    TH_TRY(task_bind(work, error));
    TH_TRY(open_engine(work, true, error));
    return budget_check(work, error);
}

th_status job_describe_alone(job *work, int64_t batch_size, variables *all, model_program *made,
                             th_error *error)
{
    TH_TRY(task_bind(work, error));
    const model_recipe recipe = engine_recipe(&work->config, &work->task, &work->eval);
    th_status status =
        model_program_build(&recipe, TH_PROGRAM_EVALUATE, batch_size, all, made, error);
    return status == TH_OK ? TH_OK : engine_blame_model(&work->config, &work->eval, status, error);
}

int64_t job_total_steps(const job *work)
{
    return quantity_batches(options_quantity(work->config.run, "duration"), &work->train.pace);
}

int job_loader_threads(const job *work)
{
    if (work->config.backend.plugin->backend.probe) /* a device needs only the main thread */
        return MIN(MAX(work->config.threads - 1, 1), 64);
    return MIN(MAX(work->config.threads / 4, 1), 16);
}

json_t *job_identity(const job *work)
{
    json_t *identity = identity_describe(&work->engine, work->doubts);
    run_pins_record(work->stores, identity);
    return identity;
}

const char *job_class_name(const job *work, int64_t number)
{
    const th_dataset_info *const all[] = {
        job_split(&work->train) ? &work->train.source.info : &work->named, &work->eval.source.info};
    for (size_t i = 0; i < TH_COUNT(all); i++)
        if (all[i]->class_names)
            return number >= 0 && number < all[i]->classes ? all[i]->class_names[number] : NULL;
    return NULL;
}

bool job_class_names_agree(const job *work, const json_t *metadata)
{
    json_t *own = job_metadata(work);
    const char *key = json_object_get(own, VOCABULARY_KEY) ? VOCABULARY_KEY : CLASS_NAMES_KEY;
    const char *was = json_member_text(metadata, key), *is = json_member_text(own, key);
    bool agree = !was || !is || unicode_equal(was, is);
    json_decref(own);
    return agree;
}

static const char *type_name(const th_shape *shape)
{
    return shape->type == TH_INT64 ? INTEGER_TYPE : "float32";
}

static void describe_shapes(json_t *metadata, const job *work, const split *data)
{
    const model_recipe recipe = engine_recipe(&work->config, &work->task, data);
    json_t *inputs = json_array();
    for (const model_port *each = recipe.inputs; each < recipe.inputs + recipe.input_count; each++)
        json_array_append_new(inputs,
                              json_pack("{so ss so}", "name", json_printable(each->name), "type",
                                        type_name(&each->shape), "shape",
                                        json_loads(shape_text(&each->shape).text, 0, NULL)));
    char *text = text_trim(json_take_text(inputs, 0));
    json_object_set_new(metadata, INPUTS_KEY, json_string(text));
    free(text);
    json_object_set_new(metadata, INPUT_SHAPE_KEY, json_string(shape_text(&data->inputs[0]).text));
    if (!split_has_target(data))
        return;
    json_object_set_new(metadata, TARGET_SHAPE_KEY, json_string(shape_text(&data->target).text));
    json_object_set_new(metadata, TARGET_TYPE_KEY, json_string(type_name(&data->target)));
}

json_t *job_metadata(const job *work)
{
    const split *data = job_split(&work->eval) ? &work->eval : &work->train;
    char *transforms = transforms_canonical(&work->config.eval.transforms);
    json_t *metadata = json_pack(
        "{ss ss ss so so so}", "format", "pt", "model", work->config.model.plugin->name, TASK_KEY,
        work->config.task.plugin->name, "classes", json_sprintf("%" PRId64, work->classes),
        "channels", json_sprintf("%" PRId64, data->transforms.channels), TRANSFORMS_KEY,
        json_printable(transforms));
    free(transforms);
    if (!data->source.info.is_text)
        json_object_set_new(
            metadata, "exif",
            json_string(options_integer(data->config->dataset.options, "exif") ? "true" : "false"));
    if (work->config.train.holdout)
        json_object_set_new(metadata, HOLDOUT_KEY,
                            json_string(holdout_text(work->config.train.holdout).text));
    describe_shapes(metadata, work, data);
    json_object_set_new(metadata, SETTINGS_KEY, recorded_settings_describe(work, data));
    const th_dataset_info *info = job_split(&work->train) ? &work->train.source.info : &work->named;
    if (info->class_names) {
        json_t *names = json_array();
        for (int64_t i = 0; i < info->classes; i++)
            json_array_append_new(names, json_name(info->class_names[i]));
        char *text = text_trim(json_take_text(names, 0));
        json_object_set_new(metadata, info->is_text ? VOCABULARY_KEY : CLASS_NAMES_KEY,
                            json_string(text));
        free(text);
    } else if (info->is_text)
        json_object_set_new(metadata, VOCABULARY_SIZE_KEY, json_sprintf("%" PRId64, info->classes));
    return metadata;
}
