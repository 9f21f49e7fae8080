/* trainhost export: stored weights and their model as an ONNX file. */
#include "base/message.h"
#include "commands.h"
#include "graph/model_program.h"
#include "onnx/model.h"
#include "storage/replace.h"
#include "stored_model.h"
#include "train/recorded_settings.h"

#define EXPORT_MARK "\x12\x09trainhost" /* the model's producer */

/* The model is described for both, which few of its other dimensions happen to equal. */
#define BATCH_SIZE 5
#define OTHER_BATCH_SIZE 7

/* From the data, as a last resort. */
static th_status find_shapes(stored_model *model, th_error *error)
{
    job *work = &model->work;
    split *inputs = &work->eval;
    if (model->knows_shapes)
        return TH_OK;
    const split_start start = {
        .cache_limit = (uint64_t)options_integer(work->config.cache, "limit"),
        .classes = work->config.eval.section && work->named.class_names ? &work->named : NULL};
    split data;
    th_status status = split_open(&data, &work->config, &model->keys, work->stores, &start, error);
    inputs->input_count = data.input_count;
    memcpy(inputs->inputs, data.inputs, sizeof data.inputs);
    memcpy(inputs->input_names, data.input_names, sizeof data.input_names);
    inputs->target = data.target;
    split_close(&data);
    if (status != TH_OK)
        th_error_set(error,
                     "%s\nthe data is needed for the size of the inputs, unless [eval] transforms "
                     "fix it, as resize([height, width]) does",
                     error->message);
    return status;
}

typedef struct variants {
    variables all;
    model_program usual, other_batch, other_length;
    onnx_source chosen;
} variants;

/* A model that refuses another size has that size fixed. */
static bool serves_too(job *work, variants *made, int64_t batch_size, model_program *other)
{
    th_error refusal;
    return job_describe_alone(work, batch_size, &made->all, other, &refusal) == TH_OK &&
           onnx_serves_both(made->usual.graph, other->graph);
}

static th_status describe(job *work, variants *made, th_error *error)
{
    made->chosen.model = &made->usual;
    TH_TRY(job_describe_alone(work, BATCH_SIZE, &made->all, &made->usual, error));
    if (serves_too(work, made, OTHER_BATCH_SIZE, &made->other_batch)) {
        made->chosen.other_batch = &made->other_batch;
    } else {
        message_warning("what the model computes depends on the batch size, so the file takes one "
                        "sample at a time");
        model_program_free(&made->usual);
        TH_TRY(job_describe_alone(work, 1, &made->all, &made->usual, error));
    }
    th_shape *ids = &work->eval.inputs[0];
    if (work->eval.input_count == 1 && ids->type == TH_INT64 && ids->rank == 1) {
        ids->dims[0]++;
        if (serves_too(work, made, made->usual.graph->samples, &made->other_length))
            made->chosen.other_length = &made->other_length;
        ids->dims[0]--;
    }
    return TH_OK;
}

/* The caller frees the file, also after a failure. */
static th_status encode(stored_model *model, bool preprocesses, blob *file, th_error *error)
{
    variants made = {0};
    onnx_graph out = {0};
    th_status status = describe(&model->work, &made, error);
    made.chosen.transforms = preprocesses ? &model->keys.transforms : NULL;
    made.chosen.target_kind = model->work.config.train.target_kind;
    if (status == TH_OK)
        status = weights_match(&model->saved.model, &made.all, false, error);
    if (status == TH_OK)
        status = onnx_translate(&made.chosen, &out, error);
    json_t *metadata = status == TH_OK ? job_metadata(&model->work) : NULL;
    json_object_del(metadata, "format"); /* safetensors' own */
    json_object_del(metadata, SETTINGS_KEY);
    if (preprocesses)
        json_object_set_new(metadata, "preprocessing", json_string("included"));
    if (status == TH_OK)
        status = onnx_finish(&out, &model->saved.model, metadata, file, error);
    json_decref(metadata);
    onnx_free(&out);
    model_program_free(&made.usual);
    model_program_free(&made.other_batch);
    model_program_free(&made.other_length);
    variables_free(&made.all);
    return status;
}

static th_status check_preprocessing(const stored_model *model, th_error *error)
{
    const split *data = &model->work.eval;
    th_status status =
        data->input_count > 1 || data->inputs[0].rank != 3
            ? th_fail(error, TH_INVALID, "it is for a model whose one input is an image")
            : onnx_check_preprocessing(&model->keys.transforms, error);
    return status == TH_OK ? TH_OK
                           : th_fail(error, status, "--with-preprocessing: %s", error->message);
}

static th_status export(stored_model *model, const char *url, const arguments *given,
                        th_error *error)
{
    const bool preprocesses = given->flags[FLAG_WITH_PREPROCESSING];
    storage *stores = model->work.stores;
    TH_TRY(storage_check_writable(stores, url, error));
    if (!text_ends_with(url, ".onnx"))
        TH_TRY(replace_check(stores, url, EXPORT_MARK, "earlier export", error));
    TH_TRY(stored_model_open(model, given->flags[FLAG_CHECKPOINT], error));
    TH_TRY(find_shapes(model, error));
    if (preprocesses)
        TH_TRY(check_preprocessing(model, error));
    blob file = {0};
    th_status status = encode(model, preprocesses, &file, error);
    if (status == TH_OK)
        status =
            storage_put(stores, url, file.data, file.object.bytes, TH_WRITE_ALWAYS, NULL, error);
    if (status == TH_OK)
        message_info("wrote %s (%s), for batches of %s%s", url, text_bytes(file.object.bytes).text,
                     preprocesses ? "images of any size, which become " : "inputs of ",
                     shape_text(&model->work.eval.inputs[0]).text);
    free(file.data);
    return status;
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    if (given->words.count == 0)
        return th_fail(error, TH_INVALID, "usage: trainhost %s", export_command.usage);
    const char *url = given->words.items[0];
    static const char *const not_onnx[] = {".safetensors", ".pt", ".pth", ".ini", "/"};
    for (size_t i = 0; i < TH_COUNT(not_onnx); i++)
        if (text_ends_with(url, not_onnx[i]))
            return th_fail(
                error, TH_INVALID,
                "%s: name the file to write, such as model.onnx; --checkpoint chooses the "
                "weights",
                url);
    stored_model model = {0};
    th_status status = stored_model_begin(&model, space, given, error);
    if (status == TH_OK)
        status = export(&model, url, given, error);
    stored_model_close(&model);
    return status;
}

const command export_command = {
    .name = "export",
    .usage = "export -c run.ini F.onnx",
    .summary = "write the model for serving, as ONNX",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_CHECKPOINT) | FLAG_BIT(FLAG_WITH_PREPROCESSING),
    .needs_config = true,
    .takes_weights_alone = true,
    .most_words = 1,
    .run = run,
};
