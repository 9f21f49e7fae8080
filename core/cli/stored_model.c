#include "stored_model.h"

#include "base/message.h"
#include "checkpoint/locate.h"
#include "config/transforms.h"
#include "config/url.h"
#include "ir/shapes.h"
#include "train/pitfalls.h"
#include "train/recorded_settings.h"

#include <internal/image_layout.h>

#define MOST_SHAPE_VALUES 1000

/* The run's best checkpoint, or its latest; where it has none, its final model, or else [model]
 * weights. */
static th_status find_usual(const job *work, checkpoint *saved, th_error *error)
{
    th_status status = locate_result(saved, work->stores, work->checkpoints, error);
    if (status != TH_NOT_FOUND)
        return status;
    char *final = url_join(work->config.folder, MODEL_FILE);
    status = weights_fetch(&saved->model, work->stores, final, NULL, error);
    free(final);
    if (status != TH_NOT_FOUND)
        return status;
    weights_close(&saved->model);
    const char *given = options_text(work->config.model.options, "weights");
    if (given)
        return weights_fetch(&saved->model, work->stores, given, NULL, error);
    return th_fail(error, TH_NOT_FOUND,
                   "%s: has no checkpoint; train first, or give --checkpoint or [model] weights",
                   work->config.folder);
}

th_status stored_weights_find(const job *work, const char *choice, checkpoint *saved,
                              th_error *error)
{
    if (!choice)
        return find_usual(work, saved, error);
    if (text_equal(choice, "latest"))
        return locate_latest(saved, work->stores, work->checkpoints, READ_MODEL, error);
    if (text_equal(choice, "best"))
        return locate_best(saved, work->stores, work->checkpoints, error);
    char *name = url_name(choice);
    th_object object;
    th_status file =
        text_equal(name, LATEST_FILE) || text_equal(name, STATE_FILE) || text_ends_with(choice, "/")
            ? TH_NOT_FOUND
            : storage_stat(work->stores, choice, &object, error);
    free(name);
    if (file == TH_OK)
        return weights_fetch(&saved->model, work->stores, choice, NULL, error);
    if (file == TH_NOT_FOUND)
        file = locate_url(saved, work->stores, choice, READ_MODEL, error);
    if (file != TH_NOT_FOUND || saved->url)
        return file;
    return weights_fetch_from_folder(&saved->model, work->stores, choice, error);
}

/* Weights that another program wrote say nothing of their classes or channels, so [train] is asked.
 * Its names count only where it has as many classes as the model. */
static th_status ask_data_set(job *work, int64_t stated, int64_t *channels, th_error *error)
{
    const run_config *config = &work->config;
    const th_dataset_info *info = &work->train.source.info;
    th_status status =
        source_open(&work->train.source, config, &config->train, work->stores, NULL, error);
    if (status == TH_OK && !stated && info->classes <= 0)
        status = th_fail(error, TH_INVALID, "[train]'s data set declares no classes");
    if (status != TH_OK && !stated)
        return th_fail(error, status,
                       "%s\nthe weights do not say how many classes they have; set [model] classes",
                       error->message);
    if (status != TH_OK) {
        message_warning("going on without the names of the classes: %s", error->message);
        return TH_OK;
    }
    *channels = info->channels;
    work->classes = info->classes;
    if (!stated || stated == info->classes || info->is_text)
        work->named = *info;
    return TH_OK;
}

static th_status open_transforms(stored_model *model, int64_t channels, th_error *error)
{
    const run_config *config = &model->work.config;
    model->keys = config->eval.section ? config->eval : config->train;
    model->keys.transforms = config->eval.transforms;
    const char *given = options_text(model->keys.dataset.options, "channels");
    bool grey = given ? *given == '1' : channels == 1;
    split *inputs = &model->work.eval;
    *inputs = (split){.config = &model->keys, .rules.ranks = 1, .input_count = 1};
    inputs->source.info.is_text = model->work.named.is_text;
    inputs->source.info.classes = model->work.named.classes;
    return pipeline_open(&inputs->transforms, &model->keys, grey ? 1 : 3, error);
}

/* A member that is a text of JSON, or NULL. The caller releases it. */
static json_t *parse_member(const json_t *metadata, const char *key)
{
    const char *text = json_member_text(metadata, key);
    return text && json_count_values(text, strlen(text)) <= MOST_SHAPE_VALUES
               ? json_loads(text, 0, NULL)
               : NULL;
}

/* False unless it is a list of lengths. */
static bool read_shape(const json_t *lengths, const char *type, th_shape *shape)
{
    bool found = json_is_array(lengths) && json_array_size(lengths) < TH_MAX_RANK;
    *shape = (th_shape){type && text_equal(type, INTEGER_TYPE) ? TH_INT64 : TH_FLOAT32,
                        found ? (uint32_t)json_array_size(lengths) : 0,
                        {0}};
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        shape->dims[axis] = json_integer_value(json_array_get(lengths, axis));
    return found;
}

/* The weights of 1.0 have only the shape of their one input. */
static bool read_inputs(const json_t *metadata, split *data)
{
    json_t *listed_inputs = parse_member(metadata, INPUTS_KEY);
    if (!listed_inputs)
        listed_inputs =
            json_pack("[{ss? so?}]", "type", data->source.info.is_text ? INTEGER_TYPE : NULL,
                      "shape", parse_member(metadata, INPUT_SHAPE_KEY));
    const size_t count = json_array_size(listed_inputs);
    bool found = count > 0 && count <= MAX_INPUTS;
    for (size_t i = 0; i < count && found; i++) {
        const json_t *one = json_array_get(listed_inputs, i);
        const char *name = json_member_text(one, "name");
        snprintf(data->input_names[i], sizeof *data->input_names, "%s", name ? name : "");
        found = read_shape(json_object_get(one, "shape"), json_member_text(one, "type"),
                           &data->inputs[i]);
    }
    data->input_count = found ? (int)count : 1;
    json_decref(listed_inputs);
    return found;
}

static void read_target(const json_t *metadata, split *data)
{
    json_t *lengths = parse_member(metadata, TARGET_SHAPE_KEY);
    const char *type = json_member_text(metadata, TARGET_TYPE_KEY);
    if (!read_shape(lengths, type ? type : INTEGER_TYPE, &data->target))
        data->target = (th_shape){0};
    json_decref(lengths);
}

/* Whether the transforms bring a wide image and a tall one to the same shape. */
static bool find_forced_shape(const pipeline *line, th_shape *shape)
{
    static const int64_t sizes[2][2] = {{600, 800}, {900, 700}};
    th_shape results[2] = {{0}};
    scratch memory = {0};
    th_error ignored;
    for (int i = 0; i < 2; i++) {
        th_array image = {.shape = {TH_UINT8, 3, {sizes[i][0], sizes[i][1], line->channels}},
                          .form = TH_FORM_IMAGE};
        void *black = memory_new((size_t)th_shape_bytes(&image.shape));
        image.data = black;
        if (pipeline_apply(line, 0, &memory, &image, &ignored) == TH_OK)
            results[i] = array_model_shape(&image);
        free(black);
    }
    scratch_free(&memory);
    *shape = results[0];
    return results[0].rank && shape_equal(&results[0], &results[1]);
}

/* The stored shapes hold only under the transforms that they came from. */
static void find_shapes(stored_model *model, const json_t *metadata)
{
    split *inputs = &model->work.eval;
    const char *stored = json_member_text(metadata, TRANSFORMS_KEY);
    char *current = transforms_canonical(&model->keys.transforms);
    const bool is_stale = stored && !text_equal(stored, current);
    if (is_stale)
        message_warning("the weights were made for the transforms \"%s\", and now get \"%s\"",
                        stored, current);
    free(current);
    read_target(metadata, inputs);
    model->knows_shapes = read_inputs(metadata, inputs) && !is_stale;
    if (!model->knows_shapes && inputs->input_count == 1)
        model->knows_shapes = find_forced_shape(&inputs->transforms, &inputs->inputs[0]);
}

th_status stored_model_begin(stored_model *model, workspace *space, const arguments *given,
                             th_error *error)
{
    job *work = &model->work;
    if (given->flags[FLAG_CONFIG])
        return job_open(work, space, error);
    work->stores = space->stores;
    const char *choice = given->flags[FLAG_CHECKPOINT];
    if (text_equal(choice, "best") || text_equal(choice, "latest"))
        return th_fail(error, TH_INVALID,
                       "--checkpoint %s needs -c to say of which run; or name the run's folder",
                       choice);
    TH_TRY(settings_report(&space->settings, error));
    TH_TRY(stored_weights_find(work, choice, &model->saved, error));
    return recorded_settings_open_job(work, space, model->saved.model.file.metadata,
                                      model->saved.model.url, error);
}

th_status stored_model_open(stored_model *model, const char *choice, th_error *error)
{
    job *work = &model->work;
    if (!model->saved.model.url)
        TH_TRY(stored_weights_find(work, choice, &model->saved, error));
    message_info("using %s", model->saved.model.url);
    const json_t *metadata = model->saved.model.file.metadata;
    TH_TRY(pitfalls_of_scoring(work, metadata, model->saved.model.url, error));
    const char *stored_channels = json_member_text(metadata, "channels");
    int64_t channels = stored_channels ? strtoll(stored_channels, NULL, 10) : 0;
    job_take_classes(work, metadata);
    int64_t stated = options_integer(work->config.model.options, "classes");
    if (work->classes <= 0 && !json_object_get(metadata, TASK_KEY) && !(stated && work->base.from))
        TH_TRY(ask_data_set(work, stated, &channels, error));
    if (stated)
        work->classes = stated;
    TH_TRY(open_transforms(model, channels, error));
    find_shapes(model, metadata);
    return TH_OK;
}

void stored_model_close(stored_model *model)
{
    checkpoint_close(&model->saved);
    job_close(&model->work);
}
